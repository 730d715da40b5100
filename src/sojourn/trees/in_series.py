"""Diagnosis of a tree whose top is an `or`, with any repairs and replacements.

While the top is up, so is each of its independent sections, and each of its failures is a jump of just one. Once it is
settled which section failed each time, all the evidence is local. The posterior is a mixture over those explanations.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from sojourn.api.belief import Belief
from sojourn.api.builders import Entry
from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.passages import Joint, area
from sojourn.engines.exact.posterior import Impossible
from sojourn.engines.exact.quantiles import quantiles
from sojourn.errors import Fault, Place
from sojourn.evidence.observations import Interval, Observation, Point, Transition
from sojourn.evidence.times import shown
from sojourn.formats.galileo import Gate, Tree
from sojourn.formats.galileo_nodes import is_down
from sojourn.markov.numbers import EPS, Array, Estimate, Tolerance
from sojourn.model.symbolic import any_of, in_state
from sojourn.queries.answers import Answer
from sojourn.trees.diagnosis import DOWN, LEVELS, UP, Diagnosis, Unsuitable, state_seen

MAX_STORIES = 32
"""For one section. Each failure of the top that the log does not pin on a section doubles them."""

Failures = frozenset[float]
"""The times of some of the top's failures."""


class _Story(NamedTuple):
    """A section's own evidence, supposing that it caused certain failures and no others."""

    evidence: list[Entry]
    belief: Belief
    log_likelihood: float


@dataclass(eq=False)
class _Section:
    gate: str = ""
    """Down when any of the inputs is. It is a node of its own, or its evidence would join theirs and imply jumps."""
    inputs: list[str] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    seen: list[tuple[Entry, Observation]] = field(default_factory=list)
    stories: dict[Failures, _Story] = field(default_factory=dict)
    explained_to: float = 0.0
    """The latest time at which a story proved impossible."""

    @property
    def scale(self) -> float:
        return max(story.log_likelihood for story in self.stories.values())

    @property
    def weights(self) -> dict[Failures, float]:
        return {failures: math.exp(story.log_likelihood - self.scale) for failures, story in self.stories.items()}


def _jump_times(observations: Sequence[Observation]) -> set[float]:
    """Of the jumps that were seen, or that an interval and what follows it imply."""
    lasting = [seen for seen in observations if isinstance(seen, Interval) and seen.start < seen.end]
    before = {(seen.node, seen.end): seen.alternatives.support for seen in lasting}
    return {
        seen.start
        for seen in observations
        if isinstance(seen, Transition)
        or (
            isinstance(seen, Point | Interval)
            and before.get((seen.node, seen.start), seen.alternatives.support).isdisjoint(seen.alternatives.support)
        )
    }


def _joined(
    left: Mapping[Failures, Any], right: Mapping[Failures, Any], times: Callable[..., Any] = np.multiply
) -> Any:
    """The weights of two groups of sections as one, by the failures that they explain between them."""
    joined: dict[Failures, Any] = defaultdict(float)
    for first, one in left.items():
        for second, other in right.items():
            if first.isdisjoint(second):
                joined[first | second] += times(one, other)
    return joined


def _either(one: Array, other: Array) -> Array:
    """From the weights that a thing has not happened and that it has, with no subtraction."""
    return np.array([one[0] * other[0], one[1] * (other[0] + other[1]) + one[0] * other[1]])


class DiagnosisInSeries(Diagnosis):
    """Raises `Unsuitable` unless the top was only seen to be up, or to fail at known times."""

    def __init__(self, tree: Tree, network: Network, evidence: Evidence, options: Mapping[str, Any]) -> None:
        super().__init__(tree, network, evidence, options)
        self.require_splitting()
        self.options, content = {**options, "engine": "exact"}, evidence.to_dict()
        seen = list(zip(content["evidence"], self.engine.observations, strict=True))
        of_top = [observation for _, observation in seen if observation.node == tree.top]
        self.sound = [(entry, o) for entry, o in seen if o.node == tree.top and "is" in entry and state_seen(o) == UP]
        failing = [o for o in of_top if state_seen(o) == DOWN and o.start == o.end]
        self.failures = frozenset(observation.start for observation in failing)
        if len(self.sound) + len(failing) < len(of_top) or self.failures != _jump_times(of_top):
            raise Unsuitable
        is_up_now = any(state_seen(observation) == UP and observation.end == self.now for observation in of_top)
        if self.failed_by not in self.failures and (self.failures or not is_up_now):
            raise Unsuitable  # Its cause would be the first section to fail, at a time that nobody saw.
        self.actions = content["actions"]
        self.sections = self._sections([(entry, o) for entry, o in seen if o.node != tree.top])
        document = network.to_dict()
        gates = {section.gate: {"or": section.inputs} for section in self.sections}
        self.network = Network(**document | {"nodes": document["nodes"] | gates})
        self._explain()
        self._waits = cache(self._wait)

    def _inputs(self, name: str) -> list[str]:
        """The elements that it is an `or` of."""

        def opens(gate: Gate) -> bool:
            is_seen = gate.name != self.tree.top and gate.name in self.engine.structure.seen
            return gate.kind == "or" and gate.name not in self.dependents and not is_seen

        return self.tree.below(name, opens)

    def _sections(self, seen: Sequence[tuple[Entry, Observation]]) -> list[_Section]:
        local = self.belief._problem._replace(observations=[observation for _, observation in seen])
        structure, inputs = ExactEngine(local, self.engine.options).structure, self._inputs(self.tree.top)
        parts, sections = structure.parts(structure.ancestors(inputs)), defaultdict[Any, _Section](_Section)
        for name in inputs:
            sections[parts[name]].inputs.append(name)
        if self.tree.top in parts or len(sections) < 2:
            raise Unsuitable
        for event in self.events:
            sections[parts[event]].events.append(event)
        for entry, observation in seen:  # What bears on no section counts only toward the likelihood.
            section = sections.get(parts[observation.node]) or sections[parts[inputs[0]]]
            if parts[observation.node] not in sections and observation.end in self.failures:
                raise Unsuitable
            section.seen.append((entry, observation))
        for section in sections.values():
            section.gate = self.name(section.inputs[0], "or", "others")
        return list(sections.values())

    def _explain(self) -> None:
        """One failure at a time, so that a section which must have caused it spares the others that story."""
        jumps = {section: _jump_times([observation for _, observation in section.seen]) for section in self.sections}
        if sum(map(len, jumps.values())) > len(set[float]().union(*jumps.values())):
            raise Unsuitable  # Jumps at one time are one jump.
        for time in [-1.0, *sorted(self.failures)]:
            innocent = {
                s: {} if time in jumps[s] else self._told(s, s.stories or [frozenset()], time) for s in self.sections
            }
            suspects = ([s for s in self.sections if not innocent[s]] or self.sections) * (time >= 0)
            guilty = {s: self._told(s, [failures | {time} for failures in s.stories], time) for s in suspects}
            for section in self.sections:
                section.stories = innocent[section] | guilty.get(section, {})
                if len(section.stories) > MAX_STORIES:
                    raise Unsuitable
            explained = reduce(_joined, (dict.fromkeys(section.stories, 1.0) for section in self.sections))
            if frozenset(t for t in self.failures if t <= time) not in explained:
                time = min((max(time, s.explained_to) for s in self.sections if not s.stories), default=time)
                message = f"no history of the tree meets the evidence and actions up to {shown(time)}"
                error = Impossible(Fault(Place(), f"{message}. Correct them, or the rates that rule them out"))
                error.time = time
                raise error

    def _told(self, section: _Section, stories: Iterable[Failures], until: float) -> dict[Failures, _Story]:
        """Those that are possible, by the evidence up to the top's next failure."""
        end, told = min((time for time in self.failures if time > until), default=math.inf), {}
        sound = [(entry | {"node": section.gate}, observation) for entry, observation in self.sound]
        known = [entry for entry, observation in section.seen + sound if observation.start < end]
        for failures in stories:
            evidence = known + [
                {"node": section.gate, "at": time, **({"to": "down"} if time in failures else {"is": "up"})}
                for time in self.failures
                if time <= until
            ]
            belief = self.network.given(Evidence(evidence, self.actions), **self.options)
            try:
                told[failures] = _Story(evidence, belief, belief.log_likelihood().value)
            except Impossible as error:
                section.explained_to = max(section.explained_to, error.time)
        return told

    @cached_property
    def _total(self) -> float:
        return float(reduce(_joined, (section.weights for section in self.sections))[self.failures])

    def log_evidence(self) -> float:
        return math.log(self._total) + math.fsum(section.scale for section in self.sections)

    def verdicts(self) -> Iterator[tuple[str, float, float]]:
        network = self.recording(self.network, {e: section.gate for section in self.sections for e in section.events})
        weights, nothing = [section.weights for section in self.sections], {frozenset[float](): 1.0}
        before = accumulate(weights, _joined, initial=nothing)
        after = list(accumulate(reversed(weights[1:]), _joined, initial=nothing))[::-1]
        for section, own, others in zip(self.sections, weights, map(_joined, before, after), strict=False):
            found = np.zeros((2, len(section.events)))
            for failures, story in section.stories.items():
                if share := own[failures] * others[self.failures - failures] / self._total:
                    belief = network.given(Evidence(story.evidence, self.actions_as_found), **self.options)
                    found += share * self.blame(belief, section.events, with_causes=self.failed_by in failures)
            yield from zip(section.events, *found.tolist(), strict=True)

    def _any(self, chances: Callable[[_Section, Failures], Array]) -> Array:
        """From each story's probabilities that a thing has not happened and that it has, those for any section."""
        weighted = (
            {failures: weight * chances(section, failures) for failures, weight in section.weights.items()}
            for section in self.sections
        )
        return np.array(
            reduce(lambda left, right: _joined(left, right, _either), weighted)[self.failures] / self._total
        )

    def top_down(self, times: list[float]) -> Answer:
        def chances(section: _Section, failures: Failures) -> Array:
            return np.array(section.stories[failures].belief.distribution(section.gate, at=times).value).T

        down, some = self._any(chances)[1], next(iter(self.sections[0].stories.values())).belief
        answer = replace(
            some.probability(is_down(self.sections[0].gate), at=times), observations=self.engine.observations
        )
        return replace(answer, value=down, error=self._doubt * down, title=f"P({is_down(self.tree.top)})")

    @property
    def _doubt(self) -> float:
        """Each factor is held to the tolerance."""
        return self.engine.options.tolerance.relative

    def _wait(self, section: _Section, failures: Failures, inputs: tuple[str, ...]) -> Joint:
        belief = section.stories[failures].belief
        engine, condition = ExactEngine(belief._problem, belief._options), any_of(in_state(n, DOWN) for n in inputs)
        return Joint(engine.structure, self.now, condition, lambda nodes, **_: engine.solver(nodes, engine.parameters))

    def life(self, name: str, ends: list[float]) -> tuple[float, ...] | None:
        if max(self.action_times, default=0.0) > self.now:
            return super().life(name, ends)
        inputs = set(self._inputs(name))
        waits = {
            (section, failures): self._waits(section, failures, own)
            for section in self.sections
            if (own := tuple(filter(inputs.__contains__, section.inputs)))
            for failures in section.stories
        }

        def either(chances: Callable[[Joint], Any]) -> Array:
            def of(section: _Section, failures: Failures) -> Array:
                wait = waits.get((section, failures))
                return np.array(chances(wait) if wait else [[1.0], [0.0]])

            return self._any(of)

        def chances(wait: Joint, times: Array) -> list[Array]:
            reached = wait.at(times, True).value
            return [1 - reached if math.isinf(times[0]) else wait.at(times, False).value, reached]

        pace, tolerance = sum(wait.pace for wait in waits.values()), self.engine.options.tolerance
        life = _Life(self.now, lambda times: either(partial(chances, times=times)), pace, tolerance)
        may_never = either(lambda wait: [[wait.may_never()], [0]])[0].item() > 0
        return life.figures(ends, may_never) if life.up else None


class _Life:
    """The wait for an element to fail, if it is up. `chances` are those that it has not been down, and that it has."""

    def __init__(self, start: float, chances: Callable[[Array], Array], pace: float, tolerance: Tolerance) -> None:
        self.start, self.chances, self.pace, self.tolerance = start, chances, pace, tolerance
        self.breaks = np.array([start])
        self.up, self.down = chances(self.breaks)[:, 0].tolist()

    def at(self, times: Array, reached: bool = True) -> Estimate:
        lasted, failed = self.chances(times)
        # The difference is taken between the smaller pair of probabilities, which keeps more digits.
        value = lasted if not reached else failed - self.down if self.down < self.up else self.up - lasted
        return Estimate(value / self.up, np.full(times.size, 16 * EPS))

    def ever(self) -> Estimate:
        return Estimate((self.chances(np.array([math.inf]))[1] - self.down) / self.up, np.full(1, 16 * EPS / self.up))

    def figures(self, ends: list[float], may_never: bool) -> tuple[float, ...]:
        mean = math.inf
        if not may_never:
            mean = area(lambda waits: self.at(self.start + waits, False), 1 / self.pace, self.tolerance).value[0]
        levels = quantiles(self, np.array([*LEVELS.values()]), 0.0).value
        return self.up, float(mean), *levels.tolist(), *(self.at(np.array([end])).value.item() for end in ends)
