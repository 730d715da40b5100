"""A timeline's stretches and events as matrices over a space.

A vector of a stretch has one layer of the space's states for each combination of the stretch's memories.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from sojourn import memory
from sojourn.engines.exact.space import Recent, Space
from sojourn.errors import InputError
from sojourn.evidence.timeline import Act, Confine, Event, Flag, Force, Forget, Label, Stretch, Watch, Weigh
from sojourn.markov.flow import Flow, Method
from sojourn.markov.generator import Generator
from sojourn.markov.long_run import LongRun
from sojourn.markov.numbers import Array, LinearMap, M
from sojourn.markov.operators import Identity, Operator, Part, assemble
from sojourn.model.expressions import Expression, InStates, Values
from sojourn.model.nodes import Jump, RewardTerm

T = TypeVar("T")

BYTES_PER_LAYERED_STATE = 400
MAX_LAYERS = 2**12


class Step(NamedTuple):
    """An event as a linear map, in each direction."""

    forward: LinearMap
    backward: LinearMap
    gain: float = 1.0
    is_mask: bool = False
    """Whether it only scales each entry, so that nothing can have been lost from those that it sets to 0."""

    @classmethod
    def of(cls, operator: Operator) -> "Step":
        return cls(
            operator.apply, lambda vector: operator.apply(vector, backward=True), float(operator.row_sums().max())
        )

    def apply(self, vector: M, backward: bool = False) -> M:
        result = vector.map(self.backward if backward else self.forward, self.gain)
        if self.is_mask and result.slack:  # Or it would grow with every observation, as their probability shrinks.
            return result.without_slack(self.forward(np.ones(result.values.size)) > 0)
        return result


class Chain(Generic[M]):
    def __init__(self, space: Space, method: Method[M]) -> None:
        self.space = space
        self.method = method
        self._recent = Recent(min(4096, max(6, 2**22 // space.size)))

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        return self._recent.get(key, make)

    def size(self, stretch: Stretch) -> int:
        return math.prod(stretch.layers) * self.space.size

    def spread(self, values: Array, stretch: Stretch) -> Array:
        """Values by joint state, as a vector of the stretch."""
        return np.broadcast_to(values, (*stretch.layers, *self.space.shape)).ravel()

    def holds(self, condition: Expression, stretch: Stretch) -> Array:
        return self.spread(condition.evaluate(self.space.columns, stretch.parameters), stretch)

    def flow(self, stretch: Stretch, until: Expression | None = None) -> Flow[M]:
        """With `until`, paths are lost once that holds."""
        return self.cached((stretch, until), lambda: Flow(self._generator(stretch, until), self.method))

    def long_run(self, stretch: Stretch, until: Expression | None = None) -> LongRun:
        return self.cached(
            ("long run", stretch, until), lambda: LongRun(self.flow(stretch, until).generator, self.method)
        )

    def _generator(self, stretch: Stretch, until: Expression | None) -> Generator:
        if until is not None:
            return self.flow(stretch).generator.confined(~self.holds(until, stretch))
        rates, blocked = self.jumps(stretch, ())
        exits = self.space.exits(stretch.parameters).reshape(self.space.shape)
        return Generator(rates, self.spread(exits, stretch), self._allowed(stretch), blocked)

    def _allowed(self, stretch: Stretch) -> Array | None:
        masks = [condition.evaluate(self.space.columns, {}) for condition in stretch.allowed]
        for axis, label in enumerate(stretch.memories):
            if isinstance(label, Label):
                by_label = self._members(label.node, label.sets)
                masks.append(by_label.reshape(-1, *(1,) * (len(stretch.layers) - axis - 1), *by_label.shape[1:]))
        return self.spread(reduce(np.logical_and, masks), stretch) if masks else None

    def _members(self, node: str, sets: tuple[frozenset[int], ...]) -> Array:
        columns = self.space.columns
        return self.cached((node, sets), lambda: np.stack([InStates(node, s).evaluate(columns, {}) for s in sets]))

    def jumps(self, stretch: Stretch, required: Iterable[Jump]) -> tuple[Operator, Array | None]:
        """The jumps that are all of `required` and that the stretch permits; and each state's rate of those it bans."""
        n, size, jumps = self.space.size, self.size(stretch), self.space.jumps(stretch.parameters)
        self._require_room(stretch)
        for jump in required:
            jumps = self.space.split(jumps, jump)[0]
        if not (stretch.banned or stretch.memories):
            return jumps, None
        blocked = np.zeros((*stretch.layers, n))
        for jump in stretch.banned:
            banned, jumps = self.space.split(jumps, jump)
            blocked += banned.row_sums()

        flags = {axis: flag for axis, flag in enumerate(stretch.memories) if isinstance(flag, Flag)}
        kinds: list[tuple[tuple[int, ...], Operator]] = [((), jumps)]
        for axis, flag in flags.items():
            halves = ((raised, self.space.split(kind, flag.jump)) for raised, kind in kinds)
            kinds = [
                kind
                for raised, (yes, no) in halves
                for kind in (((*raised, axis), yes), (raised, no))
                if kind[1].entries
            ]
        offsets = n * np.arange(size // n).reshape(stretch.layers)
        parts = []
        for layer in np.ndindex(stretch.layers):
            for raised, kind in kinds:
                if any(flags[axis].once and layer[axis] for axis in raised):
                    blocked[layer] += kind.row_sums()
                else:
                    after = tuple(1 if axis in raised else value for axis, value in enumerate(layer))
                    parts.append(Part(kind, int(offsets[layer]), int(offsets[after])))
        return assemble((size, size), parts), blocked.ravel()

    def _require_room(self, stretch: Stretch) -> None:
        if (layers := math.prod(stretch.layers)) > 1:
            what = f"{len(stretch.layers)} overlapping windows or uncertain intervals"
            needed = layers * max(self.space.size * BYTES_PER_LAYERED_STATE, memory.allowance() / MAX_LAYERS)
            memory.require(min(needed, 1e300), what, "Shorten them so that fewer overlap, or leave some out")

    def step(self, event: Event, weights: tuple[float, ...] | None = None) -> Step:
        """`weights` replace those of the event's alternatives."""
        return self.cached((event, weights), lambda: self._step(event, weights))

    def _step(self, event: Event, weights: tuple[float, ...] | None) -> Step:
        n = self.space.size
        match event:
            case Weigh():
                return self.weighing(event, weights or event.alternatives.weights)
            case Force():
                return Step.of(self.jumps(event.stretch, event.jumps)[0])
            case Watch():
                return Step(
                    lambda v: np.stack([v.reshape(-1, n), np.zeros((v.size // n, n))], axis=1).ravel(),
                    lambda v: v.reshape(-1, 2, n)[:, 0].ravel(),
                )
            case Forget():
                before, count = math.prod(event.layers[: event.position]), event.layers[event.position]
                kept = np.array([0.0, 1.0]) if event.is_flag else np.ones(count)
                return Step(
                    lambda v: (kept @ v.reshape(before, count, -1)).ravel(),
                    lambda v: (kept[:, None] * v.reshape(before, 1, -1)).ravel(),
                )
            case Act():
                action = self.space.action(event.effect, event.parameters)
                return Step(
                    lambda v: np.concatenate([action.apply(layer) for layer in v.reshape(-1, n)]),
                    lambda v: np.concatenate([action.apply(layer, backward=True) for layer in v.reshape(-1, n)]),
                )
            case Confine() if (allowed := self._allowed(event.stretch)) is not None:
                return Step(lambda v: v * allowed, lambda v: v * allowed)
        return Step(lambda v: v, lambda v: v)

    def weighing(self, event: Weigh, weights: Sequence[float] | Array) -> Step:
        members, shape = self._members(event.node, event.alternatives.sets), self.space.shape
        by_label = (members.T * weights).T
        if event.labelled:
            return Step(
                lambda v: (v.reshape(-1, 1, *shape) * by_label).ravel(),
                lambda v: (v.reshape(-1, len(weights), *shape) * by_label).sum(axis=1).ravel(),
                sum(weights),
            )
        combined = by_label.sum(axis=0)

        def weigh(vector: Array) -> Array:
            return (vector.reshape(-1, *shape) * combined).ravel()

        return Step(weigh, weigh, float(combined.max()), is_mask=True)

    def by_alternative(self, event: Weigh, before: M, after: M) -> M:
        """For each alternative, the weight of the paths that take it, from the vectors on either side of the event."""
        count, n = len(event.alternatives.sets), self.space.size
        if event.labelled:
            labelled = self.step(event, (1.0,) * count).apply(before)
            return (labelled * after).map(lambda v: v.reshape(-1, count, n).sum(axis=(0, 2)))
        members = self._members(event.node, event.alternatives.sets)
        unread = (0, *(axis for axis, size in enumerate(members.shape[1:], 1) if size == 1))
        return (before * after).map(
            lambda v: members.reshape(count, -1) @ v.reshape(-1, *self.space.shape).sum(axis=unread).ravel(), count
        )

    def signs(self, terms: Sequence[RewardTerm], parameters: Values) -> set[int]:
        """Which of +1 and -1 the terms take. Each is summed apart, since vectors hold no negative numbers."""
        values = [self._dwelling(terms, parameters), *(self.value(term, parameters) for term in terms if term.jump)]
        return {sign for sign in (1, -1) for value in values if (sign * value > 0).any()}

    def per_time(self, terms: Sequence[RewardTerm], sign: int, stretch: Stretch) -> Array:
        """What each state earns for each unit of time spent in it."""
        return self.spread(np.maximum(sign * self._dwelling(terms, stretch.parameters), 0.0), stretch)

    def per_jump(
        self, terms: Sequence[RewardTerm], sign: int, stretch: Stretch, forced: Iterable[Jump] = ()
    ) -> Operator:
        """The rate of each jump times what it earns."""
        parts = []
        for term in terms:
            if term.jump and (amounts := np.maximum(sign * self.value(term, stretch.parameters), 0.0)).any():
                parts.append(Part(self.jumps(stretch, (*forced, term.jump))[0], left=self.spread(amounts, stretch)))
        return assemble((self.size(stretch),) * 2, parts)

    def earning(self, terms: Sequence[RewardTerm], sign: int, stretch: Stretch) -> Operator:
        """The rate at which each state earns, by the state that the path is then in."""
        shape = (self.size(stretch),) * 2
        dwelling = Part(Identity(shape), left=self.per_time(terms, sign, stretch))
        return assemble(shape, [dwelling, Part(self.per_jump(terms, sign, stretch))])

    def _dwelling(self, terms: Sequence[RewardTerm], parameters: Values) -> Array:
        return reduce(np.add, (self.value(term, parameters) for term in terms if not term.jump), np.zeros(()))

    def value(self, term: RewardTerm, parameters: Values) -> Array:
        columns = self.space.columns
        value = np.where(term.when.evaluate(columns, parameters), term.value.evaluate(columns, parameters), 0.0)
        if not np.isfinite(value).all():
            worst = value[~np.isfinite(value)].flat[0]
            raise InputError.at(term.place, f"this is {worst} in some of the model's states; it must be finite in all")
        return value
