"""How each rate of an explored space follows from the parameters, so that new values need no new search."""

import math
from collections.abc import Callable, Container, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.model.expressions import Array, Columns, Parameters

UNIT = 0
"""The slot that holds 1."""

MAX_INDEXED_COMBINATIONS = 2**16


Differentiate = Callable[[Columns, Parameters, Container[str]], Mapping[str, list[Array]]]
"""For those of some parameters that the numbers use, the derivative of each number."""


class Lookup:
    """Numbers, `width` at a time, that depend on the parameters and on the states of some nodes."""

    def __init__(
        self,
        tape: "Tape",
        sizes: Mapping[str, int],
        width: int,
        compute: Callable[[Columns, Parameters], list[Array]],
        differentiate: Differentiate,
    ) -> None:
        self.tape = tape
        self.sizes = sizes
        self.width = width
        self.compute = compute
        self.differentiate = differentiate
        self.slots: list[Array] = []
        self.cases: dict[str, list[Array]] = {name: [] for name in sizes}
        tape.lookups.append(self)

    def add(self, columns: Columns, rows: Array) -> Array:
        """For each of these states, the first of `width` new slots that will hold its numbers."""
        if not rows.size:
            return np.zeros(0, np.int32)
        self.slots.append(self.tape.allocate(rows.size * self.width)[:: self.width])
        for name, cases in self.cases.items():
            cases.append(columns[name][rows])
        return self.slots[-1]

    def first_slots(self, columns: Columns, count: int) -> Array:
        """As `add` for all `count` states, but those that are alike to the rules share their slots."""
        if (known := self._known) is None:
            return self.add(columns, np.arange(count))
        codes = np.zeros(count, np.int32)
        for name, size in self.sizes.items():
            codes = codes * size + columns[name]
        if (unseen := np.flatnonzero(known[codes] < 0)).size:
            known[codes[unseen]] = unseen  # Of the states with one code, one is left standing.
            examples = unseen[known[codes[unseen]] == unseen]
            known[codes[examples]] = self.add(columns, examples)
        return known[codes]

    @cached_property
    def _known(self) -> Array | None:
        combinations = math.prod(self.sizes.values())
        return np.full(combinations, -1, np.int32) if combinations <= MAX_INDEXED_COMBINATIONS else None

    def fill(self, values: Array, parameters: Parameters) -> None:
        for slots, columns in self._met():
            for offset, numbers in enumerate(self.compute(columns, parameters)):
                values[slots + offset] = numbers

    def slopes(
        self, parameters: Parameters, names: Container[str]
    ) -> Iterator[tuple[Array, Mapping[str, list[Array]]]]:
        """First slots, and the derivatives of their numbers."""
        return ((slots, self.differentiate(columns, parameters, names)) for slots, columns in self._met())

    def _met(self) -> Iterator[tuple[Array, Columns]]:
        if self.slots:
            yield np.concatenate(self.slots), {name: np.concatenate(cases) for name, cases in self.cases.items()}


class _Step(NamedTuple):
    operation: np.ufunc
    results: slice
    left: Array
    right: Array
    """For a sum, `left` holds the terms and `right` the result that each belongs to."""


class Tape:
    """A numbered slot for every number needed: looked up in the rules, or computed from earlier slots."""

    def __init__(self) -> None:
        self.size = 1
        self.lookups: list[Lookup] = []
        self.steps: list[_Step] = []

    def allocate(self, count: int) -> Array:
        self.size += count
        return np.arange(self.size - count, self.size, dtype=np.int32)

    def products(self, left: Array, right: Array) -> Array:
        slots = np.maximum(left, right)
        both = np.flatnonzero((left != UNIT) & (right != UNIT))
        slots[both] = self._record(np.multiply, both.size, left[both], right[both])
        return slots

    def quotients(self, left: Array, right: Array) -> Array:
        return self._record(np.divide, left.size, left, right)

    def sums(self, terms: Array, groups: Array, count: int) -> Array:
        """A slot for each of `count` groups, none of which is empty."""
        slots = np.empty(count, np.int32)
        slots[groups] = terms
        several = np.bincount(groups, minlength=count) > 1
        members = several[groups]
        slots[several] = self._record(
            np.add, int(several.sum()), terms[members], (np.cumsum(several) - 1)[groups[members]]
        )
        return slots

    def values(self, parameters: Parameters) -> Array:
        values = np.ones(self.size)
        for lookup in self.lookups:
            lookup.fill(values, parameters)
        with np.errstate(invalid="ignore"):
            for operation, results, left, right in self.steps:
                if operation is np.add:
                    values[results] = np.bincount(right, values[left])
                else:
                    values[results] = operation(values[left], values[right])
                if operation is np.multiply:  # A path that is never taken has no weight, wherever it leads.
                    values[results][values[left] == 0] = 0.0
        return values

    def _record(self, operation: np.ufunc, count: int, left: Array, right: Array) -> Array:
        if count:
            self.steps.append(_Step(operation, slice(self.size, self.size + count), left, right))
        return self.allocate(count)
