"""A timeline as steps that each concern one node, with that node's memories folded into one small state."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sojourn.errors import Place
from sojourn.evidence import timeline
from sojourn.evidence.actions import Effect
from sojourn.evidence.observations import Observation
from sojourn.evidence.timeline import Flag, Label, Moment, Stretch
from sojourn.model.expressions import ALWAYS, Array, InStates, Values
from sojourn.model.nodes import Jump, Model


@dataclass(frozen=True, eq=False)
class Restrict:
    """From now on, a move from x to y with memory m leaves the memory `table[m, x, y]`; -1 bans it."""

    node: str
    table: Array | None


@dataclass(frozen=True, eq=False)
class Weigh:
    """With memory m and state x, the alternative a has the weight `weights[m, x, a]` and leaves `onto[m, x, a]`."""

    node: str
    weights: Array
    onto: Array
    uncertain: timeline.Weigh | None = None
    """The event, if the weights of its alternatives are still to be fitted."""

    @property
    def stated(self) -> tuple[float, ...]:
        return self.uncertain.alternatives.weights if self.uncertain else ()

    def under(self, fitted: Mapping[Observation, Array]) -> Array:
        return self.weights * fitted.get(self.uncertain.causes[0], 1.0) if self.uncertain else self.weights


@dataclass(frozen=True, eq=False)
class Force:
    """One jump, which moves all these nodes."""

    nodes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Act:
    effect: Effect
    epoch: int


Step = Restrict | Weigh | Force | Act


class Script:
    def __init__(self, model: Model, parameters: Values, moments: Sequence[Moment]) -> None:
        self.model = model
        self.epochs = {parameters: 0}
        """Each set of parameter values that comes into force, numbered."""
        self.memories: dict[str, int] = {}
        """The most states that each node's memory takes."""
        self.horizon = 0.0
        """The time of the last evidence."""
        self._held: list[tuple[str, int]] = []
        self._rules: dict[str, tuple[object, ...]] = {}
        self._parameters = parameters
        self.steps: list[tuple[float, list[Step]]] = []
        for moment in moments:
            if self._rules or any(not isinstance(event, timeline.Act) for event in moment.events):
                self.horizon = moment.time
            steps = [step for event in moment.events for step in self._steps(event)]
            if moment.stretch.parameters != self._parameters:
                steps.append(self._act(Effect((), ALWAYS, Values(), Place()), moment.stretch.parameters))
            self.steps.append((moment.time, [*steps, *self._restrictions(moment.stretch)]))
        self.uncertain = [s for _, steps in self.steps for s in steps if isinstance(s, Weigh) and s.uncertain]
        events = (event for moment in moments for event in moment.events)
        self.has_densities = any(
            isinstance(e, timeline.Force) or (isinstance(e, timeline.Weigh) and max(e.alternatives.weights) > 1)
            for e in events
        )
        """Whether the evidence can add weight, so that its log is a sum of terms of both signs."""
        self.observed = {s.node for _, steps in self.steps for s in steps if isinstance(s, Weigh | Restrict)}

    def _act(self, effect: Effect, parameters: Values) -> Act:
        self._parameters = parameters
        return Act(effect, self.epochs.setdefault(parameters, len(self.epochs)))

    def _layers(self, node: str) -> list[int]:
        return [size for owner, size in self._held if owner == node]

    def _steps(self, event: timeline.Event) -> Iterator[Step]:
        match event:
            case timeline.Weigh(node=node, alternatives=alternatives):
                count, memory = len(alternatives.sets), self._memory(node)
                weights = self._members(node, alternatives.sets).T * (
                    1.0 if alternatives.stated else alternatives.weights
                )
                onto = memory * count + np.arange(count) if event.labelled else memory
                yield self._weigh(
                    node, weights, onto, count if event.labelled else 0, event if alternatives.stated else None
                )
            case timeline.Watch(causes=causes):
                yield self._weigh(causes[0].node, np.ones(()), self._memory(causes[0].node) * 2, 2)
            case timeline.Forget(position=position):
                node, size = self._held[position]
                inner = math.prod(n for owner, n in self._held[position + 1 :] if owner == node)
                memory = self._memory(node)
                weights = memory // inner % size if event.is_flag else np.ones(())
                yield self._weigh(node, weights, memory // (inner * size) * inner + memory % inner)
                del self._held[position]
            case timeline.Force():
                yield from self._restrictions(event.stretch, event.jumps)
                yield Force(tuple(sorted({jump.node for jump in event.jumps})))
            case timeline.Act():
                yield self._act(event.effect, event.parameters)
            case timeline.Confine():
                for node, parts in _by_node(event.stretch).items():
                    stays = np.diagonal(self._table(node, parts), axis1=1, axis2=2) >= 0
                    yield self._weigh(node, stays[..., None], self._memory(node))

    def _memory(self, node: str) -> Array:
        return np.arange(math.prod(self._layers(node)))[:, None, None]

    def _members(self, node: str, sets: Sequence[frozenset[int]]) -> Array:
        return np.array([[state in each for state in range(len(self.model.nodes[node].states))] for each in sets])

    def _weigh(
        self, node: str, weights: Array, onto: Array, new: int = 0, uncertain: timeline.Weigh | None = None
    ) -> Weigh:
        """`new` is the size of a memory that this adds."""
        shape = np.zeros((math.prod(self._layers(node)), len(self.model.nodes[node].states), 1))
        if new:
            self._held.append((node, new))
            self.memories[node] = max(self.memories.get(node, 1), len(shape) * new)
        weights, onto, _ = np.broadcast_arrays(weights, onto, shape)
        return Weigh(node, weights.astype(float), onto, uncertain)

    def _restrictions(self, stretch: Stretch, required: frozenset[Jump] = frozenset()) -> Iterator[Restrict]:
        rules = _by_node(stretch)
        for jump in required:
            rules[jump.node] += ([jump],)
        for node in sorted(rules.keys() | self._rules.keys()):
            if rules.get(node) != self._rules.get(node):
                yield Restrict(node, self._table(node, rules[node]) if node in rules else None)
        self._rules = dict(rules)

    def _table(self, node: str, parts: Sequence[object]) -> Array:
        size, layers = len(self.model.nodes[node].states), self._layers(node)
        memory = self._memory(node)
        after, allowed, stride = (
            memory + np.zeros((size, size), int),
            np.ones((len(memory), size, size), bool),
            len(memory),
        )
        sizes = iter(layers)
        for part in parts:
            match part:
                case Label():
                    stride //= next(sizes)
                    allowed &= self._members(node, part.sets)[memory.ravel() // stride % part.size][:, None, :]
                case Flag():
                    stride //= next(sizes)
                    seen, made = memory // stride % 2 == 1, pattern(part.jump, size)
                    after = after + stride * (made & ~seen)
                    allowed &= ~(made & seen & part.once)
                case Jump():
                    allowed &= ~pattern(part, size)
                case [Jump() as jump]:
                    allowed &= pattern(jump, size)
                case InStates():
                    allowed &= self._members(node, [part.states])
        return np.where(allowed, after, -1)


def pattern(jump: Jump, size: int) -> Array:
    """Which pairs of states are this jump."""
    states = np.arange(size)
    return np.broadcast_to(jump.matches({jump.node: states[:, None]}, {jump.node: states}), (size, size))


def _by_node(stretch: Stretch) -> dict[str, tuple[object, ...]]:
    parts: dict[str, tuple[object, ...]] = defaultdict(tuple)
    for memory in stretch.memories:
        parts[memory.node if isinstance(memory, Label) else memory.jump.node] += (memory,)
    for allowed in stretch.allowed:
        parts[allowed.node] += (allowed,)
    for jump in stretch.banned:
        parts[jump.node] += (jump,)
    return parts
