"""A small space's rates, actions and events as dense matrices, for many settings of the parameters at once."""

from collections.abc import Iterable, Mapping
from functools import cached_property, reduce

import numpy as np

from sojourn.engines.batch.timelines import Happening
from sojourn.engines.exact.explored import ExploredSpace
from sojourn.engines.exact.vanishing import Links
from sojourn.errors import InputError, Place
from sojourn.evidence.actions import Effect
from sojourn.evidence.observations import Point
from sojourn.evidence.readings import chances
from sojourn.evidence.timeline import Act, Confine, Event, Force, Stretch, Weigh
from sojourn.model.expressions import Array, Expression, InStates, Parameters
from sojourn.model.nodes import Jump, Model, RewardTerm


class Masks:
    """Which states and jumps meet a condition, whatever the parameters are."""

    def __init__(self, space: ExploredSpace) -> None:
        self.space = space
        self._weights: dict[Event | Point, Array] = {}

    def matching(self, jump: Jump) -> Array:
        column = self.space.columns[jump.node]
        return jump.matches({jump.node: column[:, None]}, {jump.node: column})

    def allowed(self, stretch: Stretch) -> Array:
        masks = (condition.evaluate(self.space.columns, {}) for condition in stretch.allowed)
        return reduce(np.logical_and, masks, np.ones(self.space.size, bool))

    def permitted(self, stretch: Stretch, required: Iterable[Jump] = ()) -> Array:
        masks = [*map(self.matching, required), *(~self.matching(jump) for jump in stretch.banned)]
        return reduce(np.logical_and, masks, np.ones((self.space.size,) * 2, bool))

    def members(self, seen: Weigh | Point) -> Array:
        """The states that meet each alternative."""
        return np.array([InStates(seen.node, own).evaluate(self.space.columns, {}) for own in seen.alternatives.sets])

    def weights(self, event: Weigh | Point | Confine) -> Array:
        if event not in self._weights:
            self._weights[event] = (
                self.allowed(event.stretch)
                if isinstance(event, Confine)
                else np.array(event.alternatives.weights) @ self.members(event)
            )
        return self._weights[event]


class Matrices:
    """Parameters are numbers or arrays that broadcast to `shape`, whose last axis is that of the settings.

    Complex parameters carry derivatives in their imaginary parts.
    """

    def __init__(self, model: Model, masks: Masks, parameters: Parameters, shape: tuple[int, ...]) -> None:
        self.model, self.masks, self.space, self.shape = model, masks, masks.space, shape
        self.parameters = {name: np.asarray(value)[..., None] for name, value in parameters.items()}
        tape = self.space.tape
        values = self._values = np.ones((*shape, tape.size), np.result_type(float, *self.parameters.values()))
        for lookup in (lookup for lookup in tape.lookups if lookup.slots):
            slots, columns = np.concatenate(lookup.slots), {n: np.concatenate(c) for n, c in lookup.cases.items()}
            for offset, numbers in enumerate(lookup.compute(columns, self.parameters)):
                values[..., slots + offset] = numbers
        with np.errstate(invalid="ignore"):
            for operation, results, left, right in tape.steps:
                if operation is np.add:
                    values[..., results] = 0
                    np.add.at(values[..., results].T, right, values[..., left].T)
                else:
                    values[..., results] = operation(values[..., left], values[..., right])
                if operation is np.multiply:
                    values[..., results][values[..., left] == 0] = 0
        self._actions: dict[Effect, Array] = {}

    def _dense(self, links: Links, rows: int) -> Array:
        matrix = np.zeros((*self.shape, rows * self.space.size), self._values.dtype)
        order = np.argsort(places := links.sources * self.space.size + links.targets, kind="stable")
        distinct, firsts = np.unique(places[order], return_index=True)
        weights = self._values[..., links.slots[order]]
        matrix[..., distinct] = weights if distinct.size == order.size else np.add.reduceat(weights, firsts, axis=-1)
        if np.isnan(weights).any():
            raise InputError.at(Place(), "instant moves never settle with these values of the parameters")
        return matrix.reshape(*self.shape, rows, -1)

    @cached_property
    def initial(self) -> Array:
        return self._dense(self.space.start, 1)[..., 0, :]

    @cached_property
    def rates(self) -> Array:
        return self._dense(self.space.timed, self.space.size)

    def action(self, effect: Effect) -> Array:
        if effect not in self._actions:
            self._actions[effect] = self._dense(self.space.acted[effect], self.space.size)
        return self._actions[effect]

    def _by_state(self, values: Array) -> Array:
        return np.broadcast_to(values, (*self.shape, self.space.size))

    def value(self, expression: Expression) -> Array:
        return self._by_state(expression.evaluate(self.space.columns, self.parameters))

    def earned(self, term: RewardTerm) -> Array:
        earned = np.where(self.value(term.when), self.value(term.value), 0.0)
        if not np.isfinite(earned).all():
            raise InputError.at(term.place, "this must be finite in all of the model's states")
        return earned

    def event(self, happening: Happening, before: Array, after: Array, amounts: Array | None = None) -> Array:
        """All that happens at a moment, between each pair of settings. `amounts` weigh its forced jump."""
        matrix = np.eye(self.space.size)
        unread = list(happening.readings)
        for event in (*happening.events, None):
            while unread and (event is None or isinstance(event, Act)):
                seen = unread.pop()
                weights = chances(self.model, seen.node, seen.alternatives, self.space.columns, self._settings(after))
                matrix = matrix * np.atleast_1d(weights)[..., None, :]
            if isinstance(event, Weigh | Confine):
                matrix = matrix * self.masks.weights(event)
            elif isinstance(event, Force):
                jumps = self.rates[..., before, :, :] * self.masks.permitted(event.stretch, event.jumps)
                matrix = matrix @ (jumps if amounts is None else jumps * amounts[before])
            elif isinstance(event, Act) and event.effect.do:
                matrix = matrix @ self.action(event.effect)[..., before, :, :]
        return matrix

    def _settings(self, chosen: Array) -> Mapping[str, Array]:
        return {n: v[..., chosen, :] if v.ndim > 1 and v.shape[-2] > 1 else v for n, v in self.parameters.items()}
