"""Node isolation: unconditional intensity matrices, and the smaller network that they make."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from sojourn import progress
from sojourn.analysis.paths import path_estimates
from sojourn.analysis.perturbations import definition_of
from sojourn.api import builders
from sojourn.api.belief import Belief
from sojourn.api.network import Network
from sojourn.document.item import Item, collecting, each, plain
from sojourn.engines.isolation import steady
from sojourn.engines.isolation.expectations import read
from sojourn.engines.isolation.families import Units
from sojourn.engines.isolation.grouping import Grouping
from sojourn.engines.isolation.refining import Attempt, refined
from sojourn.engines.isolation.top_down import FIRST_DEPTH, Convergence, TopDown
from sojourn.errors import InputError, Place, listed, unknown
from sojourn.model.nodes import Model
from sojourn.queries.answers import Answer, Axis
from sojourn.queries.questions import Isolated

Method = Literal["closed", "iterate", "path"]
METHODS = ("closed", "iterate", "path")


@dataclass(frozen=True, eq=False, repr=False)
class Isolation:
    """From `isolate`.

    Attributes
    ----------
    matrices : dict
        For each isolated node, an `Answer` that holds its unconditional intensity matrix, rows as sources.
    convergence : tuple
        For each set of cycles that was iterated: its ``nodes``, and the ``changes``, which are the largest relative
        change of a probability in each round. An iteration that does not settle is an error.
    """

    matrices: Mapping[str, Answer]
    convergence: tuple[Convergence, ...]
    _whole: Network
    _belief: Belief
    _keep: tuple[str, ...]

    @property
    def matrix(self) -> Answer:
        """That of the only isolated node."""
        if len(self.matrices) > 1:
            raise TypeError(f"{listed(self.matrices)} were all isolated; choose one from .matrices")
        return next(iter(self.matrices.values()))

    @cached_property
    def network(self) -> Network:
        """The network with each isolated node freed from its parents, and without the ancestors that nothing needs."""
        content, kept = self._whole.to_dict(), self._kept
        nodes = {name: node for name, node in content["nodes"].items() if name in kept}
        for name, answer in self.matrices.items():
            start = self._start(name, nodes[name])
            nodes[name] = builders.delayed(self._model.nodes[name].states, builders.matrix(answer.value), initial=start)
        rewards = {name: terms for name, terms in content.get("rewards", {}).items() if name not in self._lost_rewards}
        content.update(nodes=nodes, rewards=rewards or None)
        return Network(**content)

    @property
    def dropped(self) -> dict[str, list[str]]:
        """The nodes and the rewards that `network` lacks."""
        return {
            "nodes": [name for name in self._model.visible if name not in self._kept],
            "rewards": self._lost_rewards,
        }

    @property
    def _model(self) -> Model:
        return self._whole._source.definition.model

    @cached_property
    def _kept(self) -> set[str]:
        nodes, ancestors = self._model.nodes, self._model.ancestors(self.matrices)
        kept = {*(name for name in self._model.visible if name not in ancestors), *self._keep}
        waiting = list(kept.difference(self.matrices))
        kept.update(self.matrices)
        while waiting:
            node = nodes[waiting.pop()]
            waiting += (new := (node.parents | node.initial_parents) - kept)
            kept |= new
        return kept

    @property
    def _lost_rewards(self) -> list[str]:
        return [name for name, terms in self._model.rewards.items() if not all(t.nodes <= self._kept for t in terms)]

    def _start(self, name: str, written: Mapping[str, Any]) -> Any:
        node = self._model.nodes[name]
        if not (node.immediate or node.instant_moves or node.initial_parents):
            return written.get("initial")
        return dict(zip(node.states, self._belief.distribution(name, at=0).value, strict=True))

    def __repr__(self) -> str:
        rounds = [f"{listed(nodes, 6)} settled in {len(changes)} rounds" for nodes, changes in self.convergence]
        return "\n".join([*map(repr, self.matrices.values()), *rounds])


def isolate(
    network: Network,
    nodes: str | Sequence[str],
    *,
    method: Method = "closed",
    during: Sequence[float] | None = None,
    paths: Any = None,
    subnetwork_states: int | None = None,
    keep: str | Sequence[str] = (),
    **options: Any,
) -> Isolation:
    """Give nodes unconditional intensity matrices, so that their ancestors can be left out.

    The rate from x to y is the flow from x to y over the weight of x.

    Parameters
    ----------
    method
        ``"closed"`` solves the node with all its ancestors. ``"iterate"`` isolates from the top down, and round and
        round the cycles, in small subnetworks. ``"path"`` counts jumps and times in `paths`.
    during
        A window, in place of the long run, for a node with a state that it ends up never being in.
    paths
        Trajectories from `simulate`.
    subnetwork_states
        For ``"iterate"``: one size of subnetwork, in place of growing them to the tolerance. The error is then
        unknown, and infinite. With 1, a subnetwork is just a node and its parents.
    keep
        Ancestors that the smaller network is to keep.
    options
        Those of `Network.given`.
    """
    scope = definition_of(network).scope
    with collecting() as faults:
        names, kept = (
            tuple(dict.fromkeys(each(scope.node, Item(plain(_listed(given)), faults, path=key).entries())))
            for key, given in (("nodes", nodes), ("keep", keep))
        )
        limit = subnetwork_states and Item(plain(subnetwork_states), faults, path="subnetwork_states").whole(1, 2**14)
    problems = {
        unknown("method", str(method), METHODS): method not in METHODS,
        "name at least one node to isolate": not names,
        "give 'paths' with method='path', and only then": (paths is None) == (method == "path"),
        "'subnetwork_states' is for method='iterate' in the long run": limit and (method != "iterate" or during),
        "'during' is a start and one end": during is not None and np.shape(np.array(during, object)) != (2,),
    }
    for problem in filter(problems.get, problems):
        raise InputError.at(Place(), problem)

    if method == "iterate":
        options.setdefault("engine", "isolation")
    belief, rounds = network.given(**options), []
    if method == "path":
        matrices = {
            name: _labelled(network, name, *path_estimates(paths, name, network.states[name], during), "simulation")
            for name in names
        }
    elif method == "closed" or during is not None:
        matrices = {name: belief.isolate(name, during=during) for name in names}
    else:
        matrices = {}
        for name in names:
            matrices[name], convergence = _iterated(network, belief, name, limit)
            rounds += convergence
    return Isolation(matrices, tuple(dict.fromkeys(rounds)), network, belief, kept)


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _labelled(network: Network, name: str, value: Any, error: Any, engine: str) -> Answer:
    states = network.states[name]
    axes, shape = (Axis("from", name, states), Axis("to", name, states)), (len(states),) * 2
    return Answer(
        np.reshape(value, shape), np.reshape(error, shape), engine, f"rates of {name}", axes, network.time_unit
    )


def _iterated(network: Network, belief: Belief, name: str, limit: int | None) -> tuple[Answer, list[Convergence]]:
    (model, parameters, _), options = network._source.definition, belief._options
    grouping, forever = Grouping(model, parameters, (), ()), np.array([math.inf])
    method, measure = (
        TopDown(Units(grouping, parameters), grouping.units_of([name]), FIRST_DEPTH),
        Isolated(name, None, forever, Place()),
    )
    most, deadline = options.cluster_size or math.inf, time.monotonic() + options.time_limit

    def attempts() -> Iterator[Attempt]:
        for attempt in steady.limits(method, most, deadline):
            yield attempt._replace(result=read(model, measure, forever, steady.solver(method)))

    with progress.shown():
        if limit:
            method.solve(limit, most)
            result = read(model, measure, forever, steady.solver(method))
            result = result._replace(error=result.error + (math.inf if method.last.isolated else 0.0))
        else:
            result = refined(attempts(), options.tolerance)
    return _labelled(network, name, result.value, result.error, "isolation"), method.convergence
