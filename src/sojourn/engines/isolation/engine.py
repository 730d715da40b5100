"""The isolation engine: picks the method for a question, and grows its clusters until the tolerance is met."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING

import numpy as np

from sojourn import memory
from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.space import Recent
from sojourn.engines.isolation import steady
from sojourn.engines.isolation.expectations import read
from sojourn.engines.isolation.families import Units
from sojourn.engines.isolation.grouping import Grouping, components
from sojourn.engines.isolation.refining import Attempt, refined
from sojourn.engines.isolation.top_down import FIRST_DEPTH, TopDown
from sojourn.engines.isolation.units import TooWide
from sojourn.engines.protocol import Options, Problem, Reply
from sojourn.errors import ComputationError, Fault, TooLarge
from sojourn.markov.numbers import Estimate
from sojourn.model.expressions import Values
from sojourn.model.thresholds import in_conditions
from sojourn.queries.questions import AtTimes, Isolated, Measure, Query, Reach, Total

if TYPE_CHECKING:
    from sojourn.engines.isolation.patches import Patches

ONE_CLUSTER = 1024
"""With no more joint states than this, all that bears on a question is solved as one cluster from the start."""
MAX_DERIVATIVES = 64
"""At finite times each takes two more sets of isolated matrices."""
LAST_RESORT_BYTES = 2e8
"""The memory in which the exact engine may try what isolation has no method for."""


class IsolationEngine:
    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options = problem, options
        self.model, self.parameters = problem.definition.model, problem.definition.parameters
        self.most_nodes = options.cluster_size or math.inf
        self._recent = Recent(4)
        self._exact = Recent(16)

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping(self.model, self.parameters, self.problem.observations, self.problem.actions)

    @cached_property
    def behind(self) -> set[int]:
        """The units that are observed, and their ancestors."""
        return self.grouping.ancestors(unit for unit, seen in enumerate(self.grouping.observations) if seen)

    @cached_property
    def _parts(self) -> dict[int, frozenset[int]]:
        """For each unit behind the evidence, all those that it is connected to."""
        arcs = [(parent, unit) for unit in self.behind for parent in self.grouping.parents[unit]]
        parts = map(frozenset, components(sorted(self.behind), [*arcs, *(arc[::-1] for arc in arcs)]))
        return {unit: part for part in parts for unit in part}

    def check(self) -> None:
        self._check(self.parameters, time.monotonic() + self.options.time_limit)

    def _check(self, parameters: Values, deadline: float) -> None:
        parts = frozenset(self._parts.values())
        if all(self._is_small([part]) for part in parts):
            self._exact_engine(parts).check_evidence(parameters)
        else:
            self._patches(parameters).check(deadline)

    def answer(self, query: Query) -> Reply:
        try:
            return self._answer(query, time.monotonic() + self.options.time_limit)
        except ComputationError as error:
            raise type(error)(str(Fault(query.place, str(error)))) from None

    def _answer(self, query: Query, deadline: float) -> Reply:
        measure, parameters = query.measure, self.parameters.replacing(query.settings)
        asked = self.grouping.units_of(measure.nodes)
        unseen = self.grouping.ancestors(asked, self.behind)
        touched = asked.union(*(self.grouping.parents[unit] for unit in unseen)) & self.behind
        parts = frozenset(self._parts[unit] for unit in (touched if measure.nodes else self.behind))

        def exactly() -> Reply:
            if len(self.behind) > sum(map(len, parts)):
                self._check(parameters, deadline)
            return self._exact_engine(parts).answer(query)._replace(engine="isolation")

        if (not asked and not parts) or self._is_small([unseen, *parts]):
            return exactly()
        try:
            self._require_method(query)
            return self._by_clusters(query, parameters, unseen, deadline)
        except TooWide as refusal:
            if self.options.cluster_size:
                raise
            try:  # Independent parts may each be small.
                with memory.capped(LAST_RESORT_BYTES):
                    return exactly()
            except TooLarge:
                raise refusal from None

    def _is_small(self, parts: Sequence[set[int] | frozenset[int]]) -> bool:
        if sum(map(len, parts)) > 4 * ONE_CLUSTER.bit_length():
            return False
        units = set[int]().union(*parts)
        return self.grouping.size(units) <= ONE_CLUSTER and len(self.grouping.names(units)) <= self.most_nodes

    def _exact_engine(self, parts: frozenset[frozenset[int]]) -> ExactEngine:
        def make() -> ExactEngine:
            names = set(self.grouping.names(unit for part in parts for unit in part))
            seen = [observation for observation in self.problem.observations if observation.node in names]
            options = replace(self.options, engine="exact", relative=min(self.options.tolerance.relative, 1e-8))
            return ExactEngine(self.problem._replace(observations=seen), options)

        return self._exact.get(parts, make)

    def _patches(self, parameters: Values) -> "Patches":
        from sojourn.engines.isolation.patches import Patches

        return self._recent.get(parameters, lambda: Patches(Units(self.grouping, parameters), self.behind))

    def _require_method(self, query: Query) -> None:
        measure, lacking = query.measure, ""
        if not isinstance(measure, AtTimes | Total | Reach | Isolated):
            lacking = f"'{query.kind}'"
        elif getattr(measure, "start", None) is not None and np.isinf(measure.points).any():
            lacking = "a window without end"
        elif deciding := query.sensitivity and sorted(self._deciding(measure).intersection(query.sensitivity)):
            lacking = f"the derivative by {deciding[0]}, which a condition reads,"
        elif len(query.sensitivity) > MAX_DERIVATIVES and (measure.points < math.inf).any():
            lacking = f"more than {MAX_DERIVATIVES} derivatives at a finite time"
        if lacking:
            raise TooWide(
                f"the isolation engine gives {lacking} only where one cluster can hold all the nodes that bear on it, "
                "and here they are too many. Use engine 'simulation'"
            )

    def _deciding(self, measure: Measure) -> set[str]:
        read = [action.effect.when for action in self.problem.actions]
        read += [part for term in getattr(measure, "terms", ()) for part in (term.when, term.value)]
        read += [measure.condition] if hasattr(measure, "condition") else []
        return in_conditions(self.model, read)

    def _by_clusters(self, query: Query, parameters: Values, unseen: set[int], deadline: float) -> Reply:
        measure, names, asked = query.measure, query.sensitivity, query.measure.points
        times, order = np.unique(asked, return_inverse=True) if asked.ndim else (asked[None], 0)
        results = []
        if (finite := times[times < math.inf]).size:
            from sojourn.engines.isolation.finite import FiniteQuestion

            # Each time of a filter has its own evidence.
            for some in finite[:, None] if isinstance(measure, AtTimes) and measure.past and self.behind else [finite]:
                question = FiniteQuestion(self._patches(parameters), query, some, unseen, self.options, deadline)
                results.append(refined(question.attempts(), self.options.tolerance))
        if finite.size < times.size:
            results.append(refined(self._in_the_long_run(query, parameters, deadline), self.options.tolerance))
        value, error, _ = (np.concatenate(parts)[order] for parts in zip(*results, strict=True))
        rows = [Estimate(value.take(row, asked.ndim), error.take(row, asked.ndim)) for row in range(1 + len(names))]
        return Reply(*rows[0], "isolation", dict(zip(names, rows[1:], strict=True)) or None)

    def _in_the_long_run(self, query: Query, parameters: Values, deadline: float) -> Iterator[Attempt]:
        """The evidence is forgotten, since every subnetwork has one long run wherever it starts."""
        self._check(parameters, deadline)
        settings = [action.effect.settings for action in self.problem.actions]
        final = reduce(Values.replacing, settings, parameters)
        grouping = self._recent.get("unobserved", lambda: Grouping(self.model, final, (), self.problem.actions))
        units = self._recent.get(("steady", final), lambda: Units(grouping, final))
        # Every ancestor has a derivative, however far away it is.
        method = TopDown(units, grouping.units_of(query.measure.nodes), math.inf if query.sensitivity else FIRST_DEPTH)
        solve = steady.solver(method, query.sensitivity, {name for changed in settings for name in changed})
        for attempt in steady.limits(method, self.most_nodes, deadline):
            yield attempt._replace(result=read(self.model, query.measure, np.array([math.inf]), solve))
