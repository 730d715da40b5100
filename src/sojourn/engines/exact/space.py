"""A model's joint states and the rates between them."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from sojourn.engines.exact.slopes import Slopes, Weights
from sojourn.evidence.actions import Effect
from sojourn.markov.operators import Operator
from sojourn.model.expressions import Array, Columns, Values
from sojourn.model.nodes import Jump

T = TypeVar("T")

WAY_OUT = (
    "Only the nodes that bear on the query and the evidence count, so ask about or observe fewer nodes, merge states, "
    "or replace identical parts by one node that counts them"
)


class Recent:
    """Keeps the results most recently used."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.items: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        item = self.items.pop(key) if key in self.items else make()
        self.items[key] = item
        if len(self.items) > self.capacity:
            del self.items[next(iter(self.items))]
        return item


class Space:
    """A vector over the states is flat. Reshaped to `shape`, it broadcasts against the `columns`."""

    shape: tuple[int, ...]
    columns: Columns

    def __init__(self, shape: tuple[int, ...], columns: Columns) -> None:
        self.shape = shape
        self.size = math.prod(shape)
        self.columns = columns
        self._recent = Recent(4)

    def flat(self, values: Array) -> Array:
        return np.broadcast_to(values, self.shape).ravel()

    def jumps(self, parameters: Values) -> Operator:
        """The rate from each state to each other state."""
        return self._recent.get(("jumps", parameters), lambda: self._jumps(parameters))

    def exits(self, parameters: Values) -> Array:
        return self._recent.get(("exits", parameters), lambda: self.jumps(parameters).row_sums())

    def initial(self, parameters: Values) -> Array:
        raise NotImplementedError

    def action(self, effect: Effect, parameters: Values) -> Operator:
        """The probability that the effect takes each state to each state."""
        raise NotImplementedError

    def slopes(self, of: Weights, parameters: Values, names: Sequence[str]) -> Iterable[Slopes]:
        """The derivatives by these parameters, those of edges whose weight is now 0 included."""
        raise NotImplementedError

    def split(self, jumps: Operator, jump: Jump) -> tuple[Operator, Operator]:
        """Those of `jumps` that are `jump`, and the others."""
        edges, column = jumps.edges(), self.flat(self.columns[jump.node])
        matches = jump.matches({jump.node: column[edges.sources]}, {jump.node: column[edges.targets]})
        return edges.where(matches), edges.where(~matches)

    def _jumps(self, parameters: Values) -> Operator:
        raise NotImplementedError
