"""What an answer owes to each pair of states: the forward vector at one times the backward vector at the other.

Summed over time, that is the derivative by the generator's entry for the pair, and for a state with itself the expected
time there. Times a rate, it is the expected number of those jumps.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sojourn.markov import threads
from sojourn.markov.doubted import Doubted
from sojourn.markov.numbers import EPS, Array, Magnitudes, Scaled, Wide

LOST = -1
"""The target of a jump that the evidence forbids."""
SIGNS = np.array([[-1.0], [1.0], [1.0]])
"""Negates values, and leaves their errors and sizes."""
WORTH_COMPILING = 2**21
"""Multiplications in one product that repay loading numba."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Flux:
    """Entries come as three rows: values, errors, and the sizes of the terms that went into them.

    Only differences within a row of one chain have meaning if the entries are centred. That keeps the digits which
    would cancel over many fast jumps.
    """

    exponent: int = 0
    """All three are to be multiplied by 2 to this power."""
    slack: float = 0.0
    """What underflow may have taken from any entry."""
    is_doubt: bool = False
    """Whether this is only a bound on the error of another."""
    is_cliff: bool = False
    """Whether the answer leaps at the least rate between two states whose entries differ."""
    is_shared: bool = False
    """Whether it comes from a leap that served other durations too, and so may have fewer digits."""

    def at(self, sources: Array, targets: Array) -> Array:
        raise NotImplementedError

    def across(self, sources: Array, targets: Array) -> Array:
        """The derivative by the rate of each jump, which also takes paths out of its source."""
        entries = self.at(sources, targets)
        entries += self.staying.take(sources, axis=-1) * SIGNS
        return entries

    def scaled(self, exponent: int, is_doubt: bool) -> Self:
        return replace(self, exponent=self.exponent + exponent, is_doubt=is_doubt)

    @property
    def size(self) -> int:
        raise NotImplementedError

    @cached_property
    def staying(self) -> Array:
        return self.at(states := np.arange(self.size, dtype=np.int32), states)


@dataclass(frozen=True, eq=False)
class Factors(Flux):
    """The entry for i and j is `left[i] @ right[j]`. `right` has one more row, for `LOST`."""

    left: Array
    right: Array
    error: float = 0.0
    """Relative."""
    doubt: tuple[Array, Array] | None = None
    """Factors of a further error."""
    uncentred: tuple[Array, Array] | None = None

    @property
    def size(self) -> int:
        return len(self.left)

    def at(self, sources: Array, targets: Array) -> Array:
        entries = np.empty((3, sources.size))
        entries[0] = _products(self.left, self.right, sources, targets)
        np.abs(entries[0], out=entries[2])
        np.multiply(entries[2], self.error + 4 * EPS, out=entries[1])
        if self.doubt:
            entries[1] += _products(*self.doubt, sources, targets)
        if self.slack:
            entries[1] += self.slack
        if self.uncentred:
            entries[2] += _products(*self.uncentred, sources, targets)
        return entries


@dataclass(frozen=True, eq=False)
class Table(Flux):
    """Entries for the allowed states, and then for what each half of a coupled pair has lost.

    Several fluxes at once have one more axis, before the three rows.
    """

    entries: Array
    places: Array
    """Each state's row and column."""
    second: int

    @property
    def size(self) -> int:
        return self.places.size

    def at(self, sources: Array, targets: Array) -> Array:
        columns = np.where(targets == LOST, self.entries.shape[-1] - 2 + (sources >= self.second), self.places[targets])
        return self.entries[..., self.places[sources], columns]


def columns(*vectors: Array, lost: float | None = None) -> Array:
    """Vectors as a factor. With `lost`, that is their entry for `LOST`."""
    return np.stack([vector if lost is None else np.append(vector, lost) for vector in vectors], axis=1, dtype=float)


def _products(left: Array, right: Array, sources: Array, targets: Array) -> Array:
    if left.shape[1] == 1:
        return left[:, 0].take(sources) * right[:, 0].take(targets)
    if max(8 * len(left), sources.size) * left.shape[1] < WORTH_COMPILING:
        return np.einsum("ij,ij->i", left.take(sources, axis=0), right.take(targets, axis=0))
    from sojourn.markov.flux_kernel import products

    result, shares = np.empty(sources.size), threads.ranges(sources.size, sources.size * left.shape[1])
    sources, targets = (np.ascontiguousarray(states, np.int32) for states in (sources, targets))
    threads.run(lambda i: products(*shares[i], left, right, sources, targets, result), len(shares))
    return result


def plain_parts(vector: Magnitudes) -> Iterator[tuple[Scaled, bool]]:
    """Vectors with one exponent each that sum to this one, and then any that only bounds its error."""
    if isinstance(vector, Doubted):
        yield from ((vector.best, False), (vector.doubt, True))
    elif isinstance(vector, Scaled):
        yield vector, False
    else:
        exponent = vector.exponent
        while (top := exponent.max(initial=Wide.NONE)) > Wide.NONE:
            band = exponent - top > -Wide.BAND
            values = np.ldexp(vector.values * band, np.where(band, exponent - top, 0).astype(np.int32))
            yield Scaled(values, int(top), vector.error), False
            exponent = np.where(band, Wide.NONE, exponent)


def by_parts(
    forward: Magnitudes, backward: Magnitudes, of: Callable[[Scaled, Scaled], Iterable[Flux]]
) -> Iterator[Flux]:
    """`of` knows only plain vectors, and leaves their exponents out."""
    for before, unsure in plain_parts(forward):
        for after, also_unsure in plain_parts(backward):
            if (before.slack or before.values.any()) and (after.slack or after.values.any()):
                bare = (Scaled(part.values, 0, part.error, part.slack) for part in (before, after))
                for flux in of(*bare):
                    yield flux.scaled(before.exponent + after.exponent, flux.is_doubt or unsure or also_unsure)


def slack_of(before: Scaled, after: Scaled) -> float:
    if not (before.slack or after.slack):
        return 0.0
    return (before.slack * after.values.max() + after.slack * before.values.sum()) + 1e-300


def at_once(forward: Magnitudes, backward: Magnitudes) -> Iterator[Flux]:
    """The flux of an instant, between the vectors on its two sides."""

    def of(before: Scaled, after: Scaled) -> Iterator[Flux]:
        error = math.hypot(before.error, after.error)
        yield Factors(columns(before.values), columns(after.values, lost=0.0), error, slack=slack_of(before, after))

    return by_parts(forward, backward, of)
