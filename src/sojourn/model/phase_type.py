"""Durations as chains of exponential phases: exactly for Erlang, and by a fit for Weibull and log-normal.

A fit is a chain whose rates form a geometric series, and which may end after any phase. For given rates the chances
of ending solve a non-negative least squares problem, which leaves only two numbers to search for.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sojourn.model.expressions import Array

SIZES = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64)
GOOD_FIT = 1e-3
"""Unless told how many, a fit takes the fewest phases that keep the distribution function this close."""
EARLY = 1e-3
"""The probability at which the relative error is reported too, since reliability lives in that tail."""


class Phases(NamedTuple):
    """From each phase, the rates of going on to the next and of ending, for a duration of scale 1."""

    onward: tuple[float, ...]
    ending: tuple[float, ...]
    error: float = 0.0
    """The largest difference between the two distribution functions."""
    early_error: float = 0.0
    mean_error: float = 0.0

    @property
    def quality(self) -> str:
        return (
            f"fitted by {len(self.ending)} hidden phases; its distribution function is off by at most {self.error:.1e},"
            f" and by {self.early_error:+.1%} where it is {EARLY:g}; its mean is off by {self.mean_error:+.2%}"
        )


def erlang(count: int) -> Phases:
    return Phases((1.0,) * (count - 1), (0.0,) * (count - 1) + (1.0,))


@lru_cache(256)
def fitted(family: str, shape: float, count: int | None) -> Phases:
    """A Weibull distribution of scale 1, or a log-normal one of median 1 whose logarithm has deviation `shape`."""
    if family == "weibull" and shape == 1:
        return erlang(1)
    target = _Target(family, shape)
    for size in (count,) if count else SIZES:
        # No chain of this size varies less than Erlang's, so a much steeper target is not worth trying.
        if size in (count, SIZES[-1]) or size * target.variation >= 0.9:
            phases = target.fit(size)
            if phases.error <= GOOD_FIT:
                break
    return phases


class _Target:
    def __init__(self, family: str, shape: float) -> None:
        self.family = family
        self.shape = shape
        if family == "weibull":
            self.mean = math.gamma(1 + 1 / shape)
            self.variation = math.gamma(1 + 2 / shape) / self.mean**2 - 1
        else:
            self.mean, self.variation = math.exp(shape**2 / 2), math.expm1(shape**2)

    def quantiles(self, levels: Array) -> Array:
        from scipy.special import ndtri

        if self.family == "weibull":
            return (-np.log1p(-levels)) ** (1 / self.shape)
        return np.exp(self.shape * ndtri(levels))

    def fit(self, size: int) -> Phases:
        from scipy.optimize import minimize, nnls

        levels = _levels(48, 9.0)
        times, emphasis = self.quantiles(levels), 1 / np.sqrt(levels * (1 - levels))

        def rates_of(logs: Array) -> Array:
            return np.exp(np.linspace(logs[0], logs[1], size))

        def solve(logs: Array) -> tuple[Array, float]:
            rates = rates_of(logs)
            # The last two rows hold the chances to a sum of 1, and the mean to the target's.
            rows = [_ended(rates, times) * emphasis[:, None], np.full(size, 1e3), 3 * np.cumsum(1 / rates) / self.mean]
            return nnls(np.vstack(rows), np.r_[levels * emphasis, 1e3, 3], maxiter=100 * size)

        even, (fast, slow) = math.log(size / self.mean), -np.log(self.quantiles(np.array([0.01, 0.999])))
        starts = [(even, even), (even + 1, even - 0.5), (even + 2, even - 2), (fast, slow), (fast + 2, slow + 1)]
        start = min(np.array(starts), key=lambda logs: solve(logs)[1])
        options = {"initial_simplex": start + 0.3 * np.eye(3, 2), "xatol": 1e-2, "fatol": 1e-4, "maxfev": 60}
        logs = minimize(lambda logs: solve(logs)[1], start, method="Nelder-Mead", options=options).x
        chances = np.trim_zeros(solve(logs)[0], "b")
        return self.judged(rates_of(logs)[: chances.size], chances / chances.sum())

    def judged(self, rates: Array, chances: Array) -> Phases:
        levels = np.r_[EARLY, _levels(400, 12.0)]
        errors = _ended(rates, self.quantiles(levels)) @ chances - levels
        left = np.cumsum(chances[::-1])[::-1]
        return Phases(
            tuple((rates[:-1] * left[1:] / left[:-1]).tolist()),
            tuple((rates * chances / left).tolist()),
            float(abs(errors).max()),
            float(errors[0] / EARLY),
            float(chances @ np.cumsum(1 / rates) / self.mean - 1),
        )


def _levels(count: int, widest_log_odds: float) -> Array:
    return 1 / (1 + np.exp(np.linspace(widest_log_odds, -widest_log_odds, count)))


def _ended(rates: Array, times: Array) -> Array:
    """By time and phase, the probability of having got through that phase."""
    from scipy.linalg import expm

    generator = np.diag(rates, 1) - np.diag(np.r_[rates, 0.0])
    within = expm(times[:, None, None] * generator)[:, 0]
    return np.cumsum(within[:, :0:-1], axis=1)[:, ::-1]
