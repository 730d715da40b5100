"""Quantiles of a first passage time, by narrowing a bracket with whole grids of times."""

import math
from typing import Protocol

import numpy as np

from sojourn.errors import ComputationError
from sojourn.markov.numbers import EPS, Array, Estimate, Tolerance, Underflow

POINTS = 128
GROWTH = 8.0


class Wait(Protocol):
    start: float
    tolerance: Tolerance

    @property
    def breaks(self) -> Array:
        """The start, and the later times at which the probability may leap."""

    @property
    def pace(self) -> float:
        """The greatest rate of jumping after the last of those."""

    def at(self, times: Array, reached: bool = True) -> Estimate: ...

    def ever(self) -> Estimate: ...


def quantiles(passage: Wait, levels: Array, fit_error: float) -> Estimate:
    search = _Search(passage, fit_error)
    return Estimate(*np.array([search.quantile(level) for level in levels]).T)


class _Search:
    def __init__(self, passage: Wait, fit_error: float) -> None:
        self.passage = passage
        self.fit_error = fit_error
        self.start = passage.start
        self.moments = passage.breaks

    def excess(self, times: Array, level: float) -> Estimate:
        """How far the probability of having passed exceeds the level."""
        value, error = self.passage.at(times, reached=level <= 0.5)
        excess = value - level if level <= 0.5 else (1 - level) - value
        return self.decisive(Estimate(excess, error + self.fit_error * value), min(level, 1 - level))

    def decisive(self, excess: Estimate, size: float) -> Estimate:
        """An excess within its error counts as none, which is right only if that error is small."""
        if ((excess.error > abs(excess.value)) & (excess.error > self.passage.tolerance.relative * size + 1e-12)).any():
            raise Underflow
        return excess

    def quantile(self, level: float) -> tuple[float, float]:
        excess, error = self.excess(self.moments, level)
        if (reached := np.flatnonzero(excess >= -error)).size:
            if reached[0] == 0:
                return 0.0, 0.0
            return self.narrowed(self.moments[reached[0] - 1], self.moments[reached[0]], level)
        ever, error = self.passage.ever()
        self.decisive(Estimate(ever - level, error), level)
        # From here on the probability only approaches its limit, so a level equal to the limit is never reached.
        if level >= ever[0] * (1 - self.fit_error) - error[0]:
            return math.inf, 0.0
        low, duration = self.moments[-1], 1 / self.passage.pace
        while self.excess(np.array([high := self.moments[-1] + duration]), level).value[0] < 0:
            low, duration = high, duration * GROWTH
            if duration > 1e300:
                raise ComputationError(f"the {level:g} quantile is finite, but too large for a floating-point number")
        return self.narrowed(low, high, level)

    def narrowed(self, low: float, high: float, level: float) -> tuple[float, float]:
        """The level is not reached at `low`, and is at `high`, which may be a time at which the probability leaps."""
        earliest, latest = low, high
        while True:
            times = np.unique(np.linspace(low, high, POINTS))
            excess, error = self.excess(times, level)
            below, above = times[excess < -error], times[excess > error]
            earliest, latest = below.max(initial=earliest), above.min(initial=latest)
            crossing = min(times[excess >= 0].min(initial=high), latest)
            spread = max(latest - crossing, crossing - earliest) + EPS * (crossing - self.start)
            good = spread <= self.passage.tolerance.allowed(np.asarray(crossing - self.start)) / 16
            if good or latest - earliest >= (high - low) / 2:
                return crossing - self.start, spread
            low, high = earliest, latest
