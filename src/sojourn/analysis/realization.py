"""What changes to the intensity matrices do to a long-run performance measure."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import tee
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn import memory, progress
from sojourn.analysis.perturbations import definition_of, perturbed
from sojourn.analysis.realizing import JointRealization
from sojourn.api.network import Network
from sojourn.api.reading import read_checked_query
from sojourn.document.item import Item, collecting, plain
from sojourn.engines.exact.measures import Result
from sojourn.engines.isolation import steady
from sojourn.engines.isolation.families import Units
from sojourn.engines.isolation.grouping import Grouping
from sojourn.engines.isolation.refining import Attempt, Outlook, refined
from sojourn.engines.isolation.top_down import TopDown
from sojourn.engines.protocol import EXACT_ENGINES
from sojourn.errors import ComputationError, InputError, Place
from sojourn.markov.threads import serial_blas
from sojourn.queries.answers import Answer
from sojourn.queries.questions import Mean, Query

if TYPE_CHECKING:
    import pandas as pd

MAX_JOINT = 2**12


class Realization:
    """From `realize`. Each part is computed when first read."""

    def __init__(self, network: Network, performance: str, perturbations: Mapping[str, Any], **options: Any) -> None:
        self._definition, self._labels = perturbed(definition_of(network), perturbations)
        self._belief = network.given(**options)._about(self._definition)
        self._options = self._belief._options
        self._query = _query(network, performance)
        assert isinstance(self._query.measure, Mean)
        self._measure = self._query.measure
        self._title = f"long-run {performance}"
        self._unperturbed: Iterator[Attempt] | None = None

    @contextmanager
    def _working(self) -> Iterator[None]:
        with progress.shown(), memory.capped(self._options.memory), serial_blas:
            yield

    @cached_property
    def _is_joint(self) -> bool:
        """Whether one set of potentials gives the answers. Many independent parts are quicker apart."""
        if self._options.engine not in EXACT_ENGINES:
            return False
        plan = self._belief._plan(self._query)
        return bool(plan.obstacle) or len(plan.jobs) < 2 or math.prod(job.states for job in plan.jobs) <= MAX_JOINT

    @cached_property
    def _joint(self) -> JointRealization:
        with self._working():
            return JointRealization(self._definition, self._measure, list(self._labels.values()))

    @cached_property
    def _by_engine(self) -> Answer:
        labels = tuple(self._labels.values())
        if self._options.engine != "isolation":
            return self._belief._answer(replace(self._query, title=self._title, sensitivity=labels))
        with self._working():
            result = refined(self._isolated(self._units, labels), self._options.tolerance)
        (value, *slopes), (error, *errors) = result.value.tolist(), result.error.tolist()
        gradient, doubts = dict(zip(labels, slopes, strict=True)), dict(zip(labels, errors, strict=True))
        return Answer(value, error, "isolation", self._title, gradient=gradient, gradient_error=doubts)

    @cached_property
    def performance(self) -> Answer:
        """The long-run rate at which the performance function accrues."""
        if self._is_joint:
            return self._exact_answer(self._joint.performance, self._title)
        return replace(self._by_engine, gradient={}, gradient_error={}, parameters={})

    @cached_property
    def steady_state(self) -> "pd.Series":
        """The long-run probability of each joint state of the nodes that bear on the measure. It is always exact."""
        return self._series(self._joint.steady.value, "steady state")

    @cached_property
    def potentials(self) -> "pd.Series":
        """What a start in each of those states earns over all time, beyond what a start in the steady state does."""
        with self._working():
            relative = self._joint.potentials.value
        return self._series(relative - self._joint.steady.value @ relative, "potential")

    @cached_property
    def derivatives(self) -> dict[str, Answer]:
        """For each perturbation Q, the derivative of the performance along A + d Q at d = 0. One solve gives all."""

        def derivative(label: str, title: str) -> Answer:
            if self._is_joint:
                return self._exact_answer(self._joint.effect(label, finite=False), title)
            return replace(self._by_engine.derivative(label), title=title)

        return self._for_each("derivative", derivative)

    @cached_property
    def changes(self) -> dict[str, Answer]:
        """For each perturbation Q, the performance under A + Q less that under A."""

        def change(label: str, title: str) -> Answer:
            if self._is_joint:
                return self._exact_answer(self._joint.effect(label, finite=True), title)
            if self._options.engine == "isolation":
                result = refined(self._isolated_changes(label), self._options.tolerance)
                return Answer(result.value.item(), result.error.item(), "isolation", title)
            after = self._belief._answer(replace(self._query, settings=self._query.settings.replacing({label: 1.0})))
            before = self.performance
            # The two share their seed, so their errors may not be independent.
            value, error = after.value - before.value, after.error + before.error
            if after.engine in EXACT_ENGINES and error > self._options.tolerance.allowed(abs(value)):
                return self._exact_answer(self._joint.effect(label, finite=True), title)  # It takes no difference.
            return Answer(value, error, after.engine, title)

        return self._for_each("change", change)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each perturbation."""
        import pandas as pd

        rows = {
            name: [self.derivatives[name].value, self.derivatives[name].error, change.value, change.error]
            for name, change in self.changes.items()
        }
        columns = ["derivative", "derivative_error", "change", "change_error"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("perturbation")

    def __repr__(self) -> str:
        return f"<Realization of {self._title} with {len(self._labels)} perturbations>"

    def _for_each(self, what: str, answer: Callable[[str, str], Answer]) -> dict[str, Answer]:
        with self._working():
            return {name: answer(label, f"{what} of {self._title} by {name}") for name, label in self._labels.items()}

    def _exact_answer(self, result: Result, title: str) -> Answer:
        if not Result(*map(np.asarray, result)).meets(self._options.tolerance):
            raise ComputationError(
                f"the {title} is {result.value:.10g} with an error of up to {result.error:.2g}, which misses the "
                "tolerance. Loosen 'tolerance', or set 'absolute_tolerance'"
            )
        return Answer(float(result.value), float(result.error), "exact", title)

    def _series(self, values: Any, name: str) -> "pd.Series":
        import pandas as pd

        joint, model = self._joint, self._definition.model
        names = [node for node in model.nodes if node in joint.nodes]
        codes = [joint.space.flat(joint.space.columns[node])[joint.states] for node in names]
        index = pd.MultiIndex([model.nodes[node].states for node in names], codes, names=names)
        return pd.Series(values, index, name=name).iloc[np.lexsort(codes[::-1])]

    @cached_property
    def _units(self) -> Units:
        parameters = self._definition.parameters
        return Units(Grouping(self._definition.model, parameters, (), ()), parameters)

    def _isolated(self, units: Units, labels: Sequence[str] = ()) -> Iterator[Attempt]:
        method = TopDown(units, units.grouping.units_of(self._measure.nodes))
        deadline = time.monotonic() + self._options.time_limit
        for attempt in steady.limits(method, self._options.cluster_size or math.inf, deadline):
            yield attempt._replace(result=steady.result(method, self._measure, labels))

    def _isolated_changes(self, label: str) -> Iterator[Attempt]:
        """Both networks are solved at each size, so that the tolerance holds for their difference."""
        grouping = self._units.grouping
        if all(
            label not in self._units[unit].uses for unit in grouping.ancestors(grouping.units_of(self._measure.nodes))
        ):
            yield Attempt(Result(*np.zeros((3, 1))), 0, is_exact=True)
        self._unperturbed, before = tee(self._unperturbed or self._isolated(self._units))
        for old, new in zip(before, self._isolated(self._units.replacing(label, 1.0)), strict=False):
            change = new.result.value - old.result.value
            result = Result(change, new.result.error + old.result.error, abs(change))
            nodes, outlook = max(old.nodes, new.nodes), Outlook(*map(max, old.outlook, new.outlook))
            yield Attempt(result, nodes, old.is_exact and new.is_exact, outlook=outlook)


def _query(network: Network, performance: str) -> Query:
    definition = network._source.definition
    if not isinstance(performance, str):
        raise InputError.at(Place(), "the performance function is the name of a reward, a condition or an expression")
    if performance in definition.model.rewards:
        kind, text = "reward", performance
    else:
        kind, text = "mean", f"count({performance})" if _is_condition(network, performance) else performance
    with collecting() as faults:
        return read_checked_query(definition, Item(plain({kind: text, "at": "inf"}), faults, path="performance"))


def _is_condition(network: Network, text: str) -> bool:
    try:
        with collecting() as faults:
            network._source.definition.scope.number(Item(text, faults))
    except InputError:
        return True
    return False


def realize(
    network: Network, performance: str, perturbations: Mapping[str, Any] | None = None, **options: Any
) -> Realization:
    """Perturbation realization: how changes to the intensity matrices move a long-run performance measure.

    Parameters
    ----------
    performance
        The name of a reward, a condition (for its probability), or an expression (for its mean).
    perturbations
        Name to perturbation, which maps each node that it changes to a matrix or to a list of rules. A rule is
        ``matrix(rows)``, ``rate(from_, to, amount)`` or ``{"from": x, "to": y, "factor": 10}``, with an optional
        ``when``. Matrices and amounts are added to the node's rates, and may be negative.
    options
        Those of `Network.given`. With ``engine="isolation"``, only bounded subnetworks are ever solved.

    References
    ----------
    L. E. Sturlaugson, Extending Inference in Continuous Time Bayesian Networks (2013), chapter 5.
    """
    return Realization(network, performance, perturbations or {}, **options)
