"""Arrays of non-negative numbers beyond the range of a float, which know their own error.

Nothing in the numerics subtracts, so every entry keeps its relative accuracy however small it is. What is left to go
wrong is range. `Scaled` shares one exponent among its entries and keeps account of what underflow may have cost. If
that could matter to an answer it raises `Underflow`, and the work is done again with `Wide`, which has an exponent
for each entry and loses nothing.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
LinearMap = Callable[[Array], Array]

EPS = 2.0**-52
LOG2 = math.log(2)
TINY = 1e-150
"""The product of two entries above this cannot underflow."""
UNDERFLOW = 1e-300
"""More than all that one operation can lose to underflow."""
NEGLIGIBLE = 1e-250
"""An absolute error that is accepted in any answer."""
DECAY_ERROR = 4 * EPS
"""exp(-x) inherits a relative error of x times this from the rounding of its rates."""


class Underflow(Exception):
    """What was lost to underflow could change the answer."""


class Unsolved(Exception):
    """An iteration did not settle."""


class Estimate(NamedTuple):
    value: Array
    error: Array


def stacked(blocks: list[Estimate]) -> Estimate:
    return Estimate(*map(np.concatenate, zip(*blocks, strict=True)))


class Tolerance(NamedTuple):
    """An error is small enough if it meets either bound."""

    relative: float = 1e-8
    absolute: float = 0.0

    def allowed(self, size: Array) -> Array:
        return np.maximum(self.relative * size, max(self.absolute, NEGLIGIBLE))


class Magnitudes:
    """`values` times 2 to the `exponent`, each right to a relative `error`, and all but for a total `slack`."""

    __slots__ = ("error", "exponent", "slack", "values")
    values: Array
    exponent: Any
    error: float
    slack: float

    def __init__(self, values: Array, exponent: Any = 0, error: float = 0.0, slack: float = 0.0) -> None:
        raise NotImplementedError

    def map(self, function: LinearMap, gain: float = 1.0) -> Self:
        """Apply a non-negative linear map, none of whose rows sums to more than `gain`."""
        raise NotImplementedError

    def rearranged(self, function: LinearMap) -> Self:
        """Apply a function that only picks or moves entries."""
        raise NotImplementedError

    def __add__(self, other: Self) -> Self:
        raise NotImplementedError

    def dot(self, matrix: Self, transposed: bool = False) -> Self:
        raise NotImplementedError

    def linearly(self, function: Callable[[Self], Self]) -> Self:
        """Apply a linear function that knows only plain vectors."""
        return function(self)

    def inverse_error(self) -> Any:
        """What dividing by these entries adds to a relative error, besides `error` and `slack`."""
        return 0.0

    def __getitem__(self, index: Any) -> Self:
        return self.rearranged(lambda values: values[index])

    def __mul__(self, other: Self) -> Self:
        slack = 0.0
        if self.slack or other.slack:
            slack = self.slack * _row_sum(other.values) + other.slack * _row_sum(self.values)
        error = math.hypot(self.error, other.error)
        return type(self)(self.values * other.values, self.exponent + other.exponent, error, slack)

    def times(self, weights: Array) -> Self:
        return self.map(lambda values: values * weights, float(np.max(weights)))

    def total(self) -> Self:
        """The sums along the last axis, which stays."""
        return self.map(lambda values: values.sum(axis=-1, keepdims=True))

    def decayed(self, rate: float) -> Self:
        """Times exp(-rate)."""
        shift = round(rate / LOG2)
        error = math.hypot(self.error, EPS * rate)
        factor = math.exp(shift * LOG2 - rate)
        return type(self)(self.values * factor, self.exponent - shift, error, self.slack * factor)

    def without_slack(self, among: Array | None) -> Self:
        """Only the entries `among` these can be off. If all are far above the slack, it is a rounding error."""
        if self.slack and self.slack < EPS * self.values.min(initial=np.inf, where=True if among is None else among):
            return type(self)(self.values, self.exponent, self.error + EPS)
        return self

    def joined(self, other: Self) -> Self:
        """The two vectors end to end."""
        before, after = np.zeros(self.values.size), np.zeros(other.values.size)
        return self.map(lambda v: np.concatenate([v, after])) + other.map(lambda v: np.concatenate([before, v]))

    def plain(self) -> Array:
        return _shifted(self.values, self.exponent)

    def is_zero(self) -> bool:
        """Whether every entry is exactly 0, and not merely too small to hold."""
        if self.values.any():
            return False
        if self.slack:
            raise Underflow
        return True

    def over(self, divisor: Self, tolerance: Tolerance) -> Estimate:
        """The quotient as plain numbers, with absolute errors."""
        if not divisor.values.all():
            raise Underflow
        shift = self.exponent - divisor.exponent
        value = _shifted(self.values / divisor.values, shift)
        depth = abs(np.log(np.maximum(value, UNDERFLOW))) + divisor._depth()
        error = value * (self.error + divisor.error + divisor.inverse_error() + DECAY_ERROR * (1 + depth))
        if self.slack or divisor.slack:
            with np.errstate(over="ignore", invalid="ignore"):
                lost = (_shifted(np.float64(self.slack), shift) + value * divisor.slack) / divisor.values
            if not (lost <= tolerance.allowed(value) / 4).all():
                raise Underflow
            error = error + lost
        return Estimate(value, error)

    def log(self, tolerance: Tolerance) -> Estimate:
        if not (self.slack <= tolerance.relative / 100 * self.values).all():
            raise Underflow
        value = np.log(self.values) + self.exponent * LOG2
        return Estimate(value, self.error + self.slack / self.values + DECAY_ERROR * (1 + abs(value)))

    def _depth(self) -> Any:
        """The decay whose error `error` does not yet count."""
        return 0.0


M = TypeVar("M", bound=Magnitudes)


class Scaled(Magnitudes):
    __slots__ = ()

    def __init__(self, values: Array, exponent: Any = 0, error: float = 0.0, slack: float = 0.0) -> None:
        if slack:
            slack += UNDERFLOW
        top = values.max(initial=0.0)
        if top and not 2.0**-16 < top < 2.0**16:
            shift = math.frexp(top)[1]
            values, exponent = np.ldexp(values, -shift), exponent + shift
            error = math.hypot(error, DECAY_ERROR * shift)
            slack = slack and float(_shifted(np.float64(slack), -shift)) + UNDERFLOW
        if not slack and has_tiny(values):
            slack = UNDERFLOW
        self.values, self.exponent, self.error, self.slack = values, exponent, error, slack

    def map(self, function: LinearMap, gain: float = 1.0) -> Self:
        slack = self.slack and self.slack * gain + UNDERFLOW
        return type(self)(function(self.values), self.exponent, math.hypot(self.error, 2 * EPS), slack)

    def rearranged(self, function: LinearMap) -> Self:
        values = function(self.values)
        return self if values is self.values else type(self)(values, self.exponent, self.error, self.slack)

    def __add__(self, other: Self) -> Self:
        parts = [part for part in (self, other) if part.slack or part.values.any()]
        if len(parts) < 2:
            return parts[0] if parts else self
        large, small = (self, other) if self.exponent >= other.exponent else (other, self)
        factor = 2.0 ** max(small.exponent - large.exponent, -2000)
        slack = large.slack + (small.slack and small.slack * factor + UNDERFLOW) + (UNDERFLOW if factor < TINY else 0.0)
        return type(self)(large.values + factor * small.values, large.exponent, max(self.error, other.error), slack)

    def dot(self, matrix: Self, transposed: bool = False) -> Self:
        slack = 0.0
        if self.slack or matrix.slack:
            slack = self.slack * _row_sum(matrix.values) + matrix.slack * _row_sum(self.values) + UNDERFLOW
        values = self.values @ (matrix.values.T if transposed else matrix.values)
        return type(self)(values, self.exponent + matrix.exponent, math.hypot(self.error, matrix.error), slack)


class Wide(Magnitudes):
    __slots__ = ()
    NONE = -1e300
    """The exponent of 0."""
    BAND = 200
    """Entries within this many binary places of one another are mapped together."""

    def __init__(self, values: Array, exponent: Any = 0, error: float = 0.0, slack: float = 0.0) -> None:
        self.values, shift = np.frexp(np.asarray(values, float))
        self.exponent = np.where(self.values > 0, np.add(exponent, shift, dtype=float), self.NONE)
        self.error, self.slack = error, 0.0

    def map(self, function: LinearMap, gain: float = 1.0) -> Self:
        result, exponent = None, self.exponent
        while (top := exponent.max(initial=self.NONE)) > self.NONE or result is None:
            band = exponent - top > -self.BAND
            part = type(self)(function(band * _shifted(self.values, np.minimum(exponent - top, 0))), top)
            result = part if result is None else result + part
            exponent = np.where(band, self.NONE, exponent)
        result.error = math.hypot(self.error, 2 * EPS)
        return result

    def rearranged(self, function: LinearMap) -> Self:
        return type(self)(function(self.values), function(self.exponent), self.error)

    def times(self, weights: Array) -> Self:
        return self * type(self)(weights, error=EPS)

    def total(self) -> Self:
        top = self.exponent.max(axis=-1, keepdims=True)
        values = _shifted(self.values, self.exponent - top).sum(axis=-1, keepdims=True)
        return type(self)(values, top, math.hypot(self.error, 2 * EPS))

    def __add__(self, other: Self) -> Self:
        top = np.maximum(self.exponent, other.exponent)
        values = _shifted(self.values, self.exponent - top) + _shifted(other.values, other.exponent - top)
        return type(self)(values, top, max(self.error, other.error))

    def dot(self, matrix: Self, transposed: bool = False) -> Self:
        rows = self.rearranged(np.atleast_2d)
        columns = matrix if transposed else matrix.rearranged(np.transpose)
        row_top, column_top = (part.exponent.max(axis=1, keepdims=True) for part in (rows, columns))
        values = (
            _shifted(rows.values, rows.exponent - row_top) @ _shifted(columns.values, columns.exponent - column_top).T
        )
        exponent = row_top + column_top.T
        # Where the largest entries of a row and a column miss each other, sum the terms one by one.
        unsure = np.argwhere((values < TINY) & (rows.values @ columns.values.T > 0))
        for batch in np.array_split(unsure, 1 + unsure.size * rows.values.shape[1] // 2**20):
            i, j = batch.T
            sums = (rows[i] * columns[j]).total()
            values[i, j], exponent[i, j] = sums.values[:, 0], sums.exponent[:, 0]
        shape = (*self.values.shape[:-1], -1)
        return type(self)(values.reshape(shape), exponent.reshape(shape), math.hypot(self.error, matrix.error))

    def _depth(self) -> Any:
        return abs(self.exponent) * LOG2


def has_tiny(values: Array) -> bool:
    return bool(np.count_nonzero(values) > np.count_nonzero(values > TINY))


def _shifted(values: Any, exponent: Any) -> Array:
    with np.errstate(over="ignore"):
        if isinstance(exponent, int):
            return np.ldexp(values, max(-4000, min(exponent, 4000)))
        return np.ldexp(values, np.clip(exponent, -4000, 4000).astype(np.int32))


def _row_sum(values: Array) -> float:
    return float(values.sum(axis=-1).max()) + UNDERFLOW
