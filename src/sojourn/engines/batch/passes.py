"""The forward and backward passes of many units, a moment of each at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.markov.numbers import Array
from sojourn.markov.stack import Stack, products

ROWS_PER_CALL = 4000
"""The rows, times their states, whose work costs as much as the overhead of advancing once."""
MAX_TABLED_ENTRIES = 2**24


class Forward(NamedTuple):
    """Vectors that sum to 1, or are 0, with a row for each moment."""

    arriving: Array
    """Before its events, in any scale."""
    leaving: Array
    sums: Array
    logs: Array
    """With `sums`, the factor taken out of the vector since the moment before."""


def normalised(rows: Array) -> tuple[Array, Array]:
    sums = rows @ np.ones(rows.shape[1])
    return rows / np.where(sums > 0, sums, 1.0)[:, None], sums


class Passes:
    """Moment i applies `events[event[i]]` at `time[i]`, and chain `chain[i]` of the stack runs from then on."""

    def __init__(self, stack: Stack, chain: Array, events: Array, event: Array, time: Array, bounds: Array) -> None:
        self.stack, self.chain, self.events, self.event, self.time = stack, chain, events, event, time
        self.first, self.last = bounds[:-1], bounds[1:] - 1
        self.durations = np.diff(time, append=0.0)
        self.durations[self.last] = 0.0

    @cached_property
    def _tabled(self) -> tuple[Array, Array] | None:
        """Each stretch's whole matrix, where the units are too few to keep a batch busy."""
        size, count = self.stack.size, self.time.size
        if count * size**2 > min(MAX_TABLED_ENTRIES, ROWS_PER_CALL * int((self.last - self.first).max(initial=0))):
            return None
        identity = np.tile(np.eye(size), (count, 1))
        rows, logs = self.stack.advance(identity, self.chain.repeat(size), self.durations.repeat(size))
        return rows.reshape(count, size, size), logs[::size]

    def _across(self, rows: Array, moments: Array, backward: bool = False) -> tuple[Array, Array]:
        if self._tabled is None:
            return self.stack.advance(rows, self.chain[moments], self.durations[moments], backward)
        matrices, logs = self._tabled
        return np.einsum("rj,rij->ri" if backward else "ri,rij->rj", rows, matrices[moments]), logs[moments]

    def _rounds(self, first: Array) -> Iterator[Array]:
        """The first moment of each unit that has a next, then the second, and so on."""
        order = np.argsort(first - self.last, kind="stable")
        lengths, first = (self.last - first)[order], first[order]
        counts = np.searchsorted(-lengths, -np.arange(lengths.max(initial=0)))
        return (first[:count] + offset for offset, count in enumerate(counts.tolist()))

    def forward(self, start: Array, first: Array | None = None) -> Forward:
        """From the vectors before time 0, or else from those just after each unit's moment `first`."""
        arriving, leaving = np.zeros((2, self.time.size, self.stack.size))
        sums, logs = np.ones(self.time.size), np.zeros(self.time.size)
        if first is None:
            first = self.first
            arriving[first], start = start, products(start, self.events, self.event[first])
        leaving[first], sums[first] = normalised(start)
        for moments in self._rounds(first):
            following = moments + 1
            rows, logs[following] = self._across(leaving[moments], moments)
            arriving[following] = rows
            leaving[following], sums[following] = normalised(products(rows, self.events, self.event[following]))
        return Forward(arriving, leaving, sums, logs)

    def backward(self) -> tuple[Array, Array]:
        """The vectors just before the events of each moment, and just after them."""
        before, after = np.ones((2, self.time.size, self.stack.size))
        for moments in reversed(list(self._rounds(self.first))):
            following = moments + 1
            before[following] = rows = products(after[following], self.events, self.event[following], True)
            after[moments] = normalised(self._across(rows, moments, True)[0])[0]
        before[self.first] = products(after[self.first], self.events, self.event[self.first], True)
        return before, after

    def by_unit(self, values: Array, combine: np.ufunc = np.add) -> Array:
        return combine.reduceat(values, self.first)

    def log_total(self, forward: Forward) -> Array:
        with np.errstate(divide="ignore"):
            return self.by_unit(np.log(forward.sums) + forward.logs)
