"""Diagnosis of a large tree from its independent parts, which evidence on the top would otherwise tie together.

If the top never recovers, all that such evidence says is when it failed: at a time, or within a window. Given one
part's outcome, the probability that the top is down comes from the other parts alone. So each part is followed on its
own, with its paths weighted by that probability.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.engines.exact.combining import Combination, Split
from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.structure import Nodes
from sojourn.engines.exact.totals import integrated
from sojourn.engines.exact.variables import Solved, Solvers
from sojourn.evidence.observations import Interval, Observation, Point, Transition, Window
from sojourn.formats.galileo import Tree
from sojourn.formats.galileo_nodes import is_down, is_up
from sojourn.model.expressions import Array, Expression
from sojourn.model.symbolic import in_state
from sojourn.queries.answers import Answer
from sojourn.queries.questions import Probability
from sojourn.trees.diagnosis import NARROWEST, Diagnosis, Unsuitable
from sojourn.trees.states import state_chances

COMPLEX_STEP = 1e-100


class _Failure(NamedTuple):
    """The top was up at `after`, if that is not negative, and down by `by`."""

    after: float
    by: float


def _failure(observations: Sequence[Observation]) -> _Failure:
    after, by = -1.0, math.inf
    for seen in observations:
        if (
            isinstance(seen, Point | Interval)
            and seen.alternatives.weights == (1,)
            and len(states := seen.alternatives.support) == 1
        ):
            after, by = (max(after, seen.end), by) if 0 in states else (after, min(by, seen.start))
        elif isinstance(seen, Transition | Window) and 0 in seen.jump.sources and 1 in seen.jump.targets:
            if isinstance(seen, Window) and seen.count == "none":
                raise Unsuitable
            after, by = max(after, seen.start), min(by, seen.end)
        else:
            raise Unsuitable
    if after > by or (
        after == by and any(isinstance(o, Point) and o.end == by and 0 in o.alternatives.support for o in observations)
    ):
        raise Unsuitable
    return _Failure(after, by)


class _Part(Solved):
    """With all its states apart, and free of evidence from some time on."""

    def __init__(
        self, atoms: Sequence[Expression], solvers: Solvers, nodes: Nodes, own: Mapping[str, Expression]
    ) -> None:
        solver = solvers(nodes)
        super().__init__(atoms, solver, solver.posterior.parameters)
        space, self.events = solver.posterior.chain.space, list(own)
        self.edges, self.outcome = space.jumps(self.parameters).edges(), space.flat(self.labels)
        self.down = np.array([space.flat(space.columns[event] == 1) for event in own])
        failed = np.array([space.flat(condition.evaluate(space.columns, {})) for condition in own.values()])
        self.failing = failed[:, self.edges.targets] & ~failed[:, self.edges.sources]
        self.by_outcome = np.eye(len(self.outcomes))[self.outcome]

    def flows(self, states: Array) -> Array:
        return states[..., self.edges.sources] * self.edges.rates

    def gains(self, worth: Array) -> Array:
        """What each jump adds to a worth that goes by outcome, in the first axis."""
        return worth[self.outcome[self.edges.targets]] - worth[self.outcome[self.edges.sources]]

    def advanced(self, vector: Array, duration: float) -> Array:
        def later(posterior: Posterior[Any]) -> Result:
            flow = posterior.chain.flow(posterior.moments[-1].stretch)
            moved = flow.advance(posterior.number(vector / vector.sum()), duration)
            return Result.of(moved.over(moved.total(), posterior.chain.method.tolerance))

        return self.solver.solve(later).value * vector.sum() if vector.any() else vector


class _Parts(Combination):
    variables: list[_Part]  # type: ignore[assignment]

    def __init__(self, engine: ExactEngine, split: Split, own: Mapping[str, Expression]) -> None:
        self.engine, self.own = engine, own
        super().__init__(split, lambda nodes, **_: engine.solver(nodes, engine.parameters), engine.parameters)

    def _variable(self, part: Nodes, atoms: list[Expression], solvers: Solvers) -> _Part:
        own = {event: self.own[event] for event in sorted(part) if event in self.own}
        nodes = self.engine.structure.ancestors(self.split.members[part].union(*(c.nodes for c in own.values())))
        return _Part(atoms, solvers, nodes, own)


class DiagnosisByParts(Diagnosis):
    """Raises `Unsuitable` unless other nodes were seen only while the top was up, and nothing was done."""

    def __init__(self, tree: Tree, network: Network, evidence: Evidence, options: Mapping[str, Any]) -> None:
        super().__init__(tree, network, evidence, options)
        observations, top = self.engine.observations, tree.top
        self.require_splitting()
        self.after, self.by = _failure([seen for seen in observations if seen.node == top])
        others = [seen for seen in observations if seen.node != top]
        too_late = any(seen.end > max(0, self.after) for seen in others) or self.now not in (self.after, self.by)
        if too_late or self.engine.actions:
            raise Unsuitable
        seen_up = any(isinstance(seen, Point) and (seen.node, seen.end) == (top, self.after) for seen in observations)
        latest = [seen for seen in others if seen.end == self.after]
        if latest and (self.after == self.by or not (seen_up or all(isinstance(seen, Point) for seen in latest))):
            raise Unsuitable  # What was seen then may be the very jump that took the top down.
        local = Evidence(entry for entry in evidence.to_dict()["evidence"] if entry["node"] != top)
        self.local = self.recording(network, {}).given(local, **options)
        engine = ExactEngine(self.local._problem, self.local._options)
        split = Split(engine.structure, Probability(np.zeros(1), False, in_state(top, 1)))
        if not split.applies:
            raise Unsuitable
        engine.check_evidence(engine.parameters)
        own = {e: in_state(self.name(e, "failure"), 2) if e in self.dependents else in_state(e, 1) for e in self.events}
        self.parts = _Parts(engine, split, own)
        if not self.parts.lasts(in_state(top, 1)):
            raise Unsuitable
        # Of "down" and "up", the less probable keeps more digits in a difference.
        self.side = int(self.by < math.inf and self._chances([self.by], 1)[0] < 0.5)
        first, last = self._chances([self.after, self.by], self.side)
        self.likelihood = self._densities(np.array([self.by])).sum() if self.after == self.by else abs(last - first)
        if not self.likelihood > (0 if self.after == self.by else NARROWEST * max(first, last)):
            raise Unsuitable

    def _chances(self, times: Sequence[float], state: int) -> Array:
        """That the top is in this state, by the other nodes' evidence. It is up before time 0, and down at infinity."""
        points, order = np.unique(np.clip(times, 0, self.now if math.inf in times else None), return_inverse=True)
        found = self.parts.distributions(points)[0].get(float(state), np.zeros((1, points.size)))[0][order]
        return np.where(np.less(times, 0), 1 - state, np.where(np.isinf(times), state, found))

    def _given(self, chances: Sequence[Array]) -> list[Array]:
        return self.parts.evaluators[0].conditionals(chances, float(self.side).__eq__)

    def _states(self, times: Array) -> Iterator[tuple[_Part, Array, Array]]:
        """Each part, its states' probabilities by time, and by outcome and time those of the top's `side`."""
        states = [state_chances(part.solver, times) for part in self.parts.variables]
        chances = [(found @ part.by_outcome).T for part, found in zip(self.parts.variables, states, strict=True)]
        return zip(self.parts.variables, states, self._given(chances), strict=True)

    def _densities(self, times: Array) -> Array:
        """By time, of each event's taking the top down."""
        found = [
            (part.flows(states) * part.gains(given).T) @ part.failing.T for part, states, given in self._states(times)
        ]
        return abs(np.hstack(found))

    def verdicts(self) -> Iterator[tuple[str, float, float]]:
        def rate(times: Array) -> Result:
            densities = self._densities(times)
            return Result(densities, 0 * densities, densities.sum(axis=1, keepdims=True) + 0 * densities)

        if self.after == self.by:
            causes, down = self._densities(np.array([self.by]))[0], self._down_at_the_failure()
        else:
            down = abs(self._down_with(self.by) - self._down_with(self.after))
            start, end, engine = max(0.0, self.after), np.array([self.now]), self.parts.engine
            causes = integrated(engine.structure, start, end, rate, engine.options.tolerance)[0, 0]
        events = [event for part in self.parts.variables for event in part.events]
        return zip(events, (causes / self.likelihood).tolist(), (down / self.likelihood).tolist(), strict=True)

    def _down_with(self, time: float) -> Array:
        """That each event is down now, and that the top was on its `side` at `time`."""
        is_fixed, found = not 0 <= time < math.inf, []
        time, sure = (self.now, float(self.side == (time > 0))) if is_fixed else (time, 0.0)
        for part, states, given in self._states(np.array([time])):
            found.append(
                part.down @ part.advanced(states[0] * (sure if is_fixed else given[part.outcome, 0]), self.now - time)
            )
        return np.concatenate(found)

    def _down_at_the_failure(self) -> Array:
        """The failure is a jump of the event's own part, or else of another, whose effect a complex step gives."""
        parts = list(self._states(np.array([self.by])))
        slopes = [part.gains(np.eye(len(part.outcomes))).T @ part.flows(states[0]) for part, states, _ in parts]
        chances = [states[0] @ part.by_outcome for part, states, _ in parts]
        moved = self._given(
            [(p + 1j * COMPLEX_STEP * slope)[:, None] for p, slope in zip(chances, slopes, strict=True)]
        )
        found = [
            part.down[:, part.edges.targets] @ (part.flows(states[0]) * part.gains(given[:, 0]))
            + part.down @ (states[0] * growth.imag[part.outcome, 0] / COMPLEX_STEP)
            for (part, states, given), growth in zip(parts, moved, strict=True)
        ]
        return abs(np.concatenate(found))

    def top_down(self, times: list[float]) -> Answer:
        within = np.clip(times, self.after, self.by).tolist()
        first, *chances = self._chances([self.after, *within], self.side)
        shares = (
            np.greater_equal(times, self.by) * 1.0 if self.after == self.by else abs(chances - first) / self.likelihood
        )
        answer = self.local.probability(is_down(self.tree.top), at=times)
        error = 0 * shares if self.after == self.by else 4 * answer.error.max() / self.likelihood + 0 * shares
        return replace(answer, value=shares, error=error, observations=self.engine.observations)

    def log_evidence(self) -> float:
        return self.local.log_likelihood().value + math.log(self.likelihood)

    def life(self, name: str, ends: list[float]) -> tuple[float, ...] | None:
        """A child that shares nothing with its siblings learns only from its own evidence, given that it is up."""
        top, home = self.tree.top, self.parts.split.homes
        siblings = (other for other in self.tree.gates[top].children if other != name)
        if self.by < math.inf and not self.local.probability(f"{is_down(top)} and {is_up(name)}", at=self.now).value:
            return None
        if name != top and not (
            self.parts.lasts(in_state(name, 1)) and all(home[name].isdisjoint(home[o]) for o in siblings)
        ):
            self.notes.append(f"The remaining life of {name} is left out, since it depends on its siblings.")
            return None
        life = self.life_if_up(self.local, name, ends)
        return life and (1.0 if name == top else math.nan, *life[1:])
