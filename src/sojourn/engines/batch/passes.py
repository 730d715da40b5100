"""The forward and backward passes of many units, a moment of each at a time."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.markov.numbers import Array
from sojourn.markov.stack import Stack, products

ROWS_PER_CALL = 2000
"""The rows, times their states, whose work costs as much as the overhead of advancing once."""
MAX_TABLED_ENTRIES = 2**24
WORTH_CUTTING = 100


class Forward(NamedTuple):
    """Vectors that sum to 1, or are 0, with a row for each moment."""

    arriving: Array
    """Before its events, in any scale."""
    leaving: Array
    sums: Array
    logs: Array
    """With `sums`, the factor taken out of the vector since the moment before."""


class Legs(NamedTuple):
    """Runs of moments. Where records were cut, each run's whole matrix has rows that sum to 1, and their logs."""

    start: Array
    end: Array
    order: list[Array]
    matrices: Array
    logs: Array


def rounds(first: Array, last: Array) -> Iterator[Array]:
    """The first of each range, then the second, and so on. The last is left out."""
    order = np.argsort(first - last, kind="stable")
    lengths, first = (last - first)[order], first[order]
    counts = np.searchsorted(-lengths, -np.arange(lengths.max(initial=0)))
    return (first[:count] + offset for offset, count in enumerate(counts.tolist()))


def _log(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(values)


def _rescaled(rows: Array, logs: Array) -> Array:
    """The rows times exp(logs), in the scale where they sum to 1."""
    logs = _log(rows) + logs
    return normalised(np.exp(logs - logs.real.max(axis=1, keepdims=True, initial=-1e300)))[0]


def normalised(rows: Array) -> tuple[Array, Array]:
    sums = rows @ np.ones(rows.shape[1])
    return rows / np.where(sums > 0, sums, 1.0)[:, None], sums


class Passes:
    """Moment i applies `events[event[i]]` and then `weights[i]` at `time[i]`; chain `chain[i]` runs from then on."""

    def __init__(
        self, stack: Stack, chain: Array, events: Array, event: Array, weights: Array, time: Array, bounds: Array
    ) -> None:
        self.stack, self.chain, self.events, self.event, self.time = stack, chain, events, event, time
        self.weights = weights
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

    def across(self, rows: Array, moments: Array, backward: bool = False) -> tuple[Array, Array]:
        if self._tabled is None:
            return self.stack.advance(rows, self.chain[moments], self.durations[moments], backward)
        matrices, logs = self._tabled
        return np.einsum("rj,rij->ri" if backward else "ri,rij->rj", rows, matrices[moments]), logs[moments]

    def through(self, rows: Array, moments: Array, backward: bool = False) -> Array:
        if backward:
            return products(rows * self.weights[moments], self.events, self.event[moments], backward)
        return products(rows, self.events, self.event[moments]) * self.weights[moments]

    def _legs(self, first: Array) -> Legs:
        """Long records in pieces that can run side by side, so that n moments take some root of n rounds."""
        lengths, size, kind = self.last - first, self.stack.size, self.events.dtype
        if self._tabled is None or lengths.max(initial=0) <= WORTH_CUTTING:
            return Legs(first, self.last, [], np.zeros(0), np.zeros(0))
        length = math.isqrt(lengths.max())
        counts = -(-lengths // length)
        unit, ends = np.arange(first.size).repeat(counts), np.cumsum(counts)
        start = first[unit] + length * (np.arange(unit.size) - (ends - counts)[unit])
        end = np.minimum(start + length, self.last[unit])
        matrices, logs = np.tile(np.eye(size, dtype=kind), (unit.size, 1, 1)), np.zeros((unit.size, size), kind)
        for moments in rounds(start, end):
            legs = np.searchsorted(start, moments, "right") - 1
            moved = matrices[legs] @ self._tabled[0][moments] @ self.events[self.event[moments + 1]]
            rows, sums = normalised((moved * self.weights[moments + 1, None]).reshape(-1, size))
            matrices[legs] = rows.reshape(moved.shape)
            logs[legs] += _log(sums).reshape(-1, size)
        return Legs(start, end, list(rounds(ends - counts, ends)), matrices, logs)

    @cached_property
    def legs(self) -> Legs:
        """Of the whole records. Delete it on changing the weights."""
        return self._legs(self.first)

    def forward(self, start: Array, first: Array | None = None) -> Forward:
        """From the vectors before time 0, or else from those just after each unit's moment `first`."""
        arriving, leaving = np.zeros((2, self.time.size, self.stack.size), self.events.dtype)
        sums, logs = np.ones(self.time.size, self.events.dtype), np.zeros(self.time.size)
        legs = self.legs if first is None else self._legs(first)
        if first is None:
            first = self.first
            arriving[first], start = start, self.through(start, first)
        leaving[first], sums[first] = normalised(start)
        for some in legs.order:
            weights = _rescaled(leaving[legs.start[some]], legs.logs[some])
            leaving[legs.end[some]] = normalised(products(weights, legs.matrices, some))[0]
        for moments in rounds(legs.start, legs.end):
            following = moments + 1
            rows, logs[following] = self.across(leaving[moments], moments)
            arriving[following] = rows
            leaving[following], sums[following] = normalised(self.through(rows, following))
        return Forward(arriving, leaving, sums, logs)

    def backward(self) -> tuple[Array, Array]:
        """The vectors just before the events of each moment, and just after them."""
        before, after = np.ones((2, self.time.size, self.stack.size), self.events.dtype)
        legs = self.legs
        for some in reversed(legs.order):
            rows = products(after[legs.end[some]], legs.matrices, some, backward=True)
            after[legs.start[some]] = _rescaled(rows, legs.logs[some])
        for moments in reversed(list(rounds(legs.start, legs.end))):
            following = moments + 1
            before[following] = rows = self.through(after[following], following, True)
            after[moments] = normalised(self.across(rows, moments, True)[0])[0]
        before[self.first] = self.through(after[self.first], self.first, True)
        return before, after

    def by_unit(self, values: Array, combine: np.ufunc = np.add) -> Array:
        return combine.reduceat(values, self.first)

    def log_total(self, forward: Forward) -> Array:
        return self.by_unit(_log(forward.sums) + forward.logs)
