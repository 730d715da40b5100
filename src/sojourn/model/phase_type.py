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
TAIL = 1e-4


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

    def grid(self, count: int, tail: float) -> tuple[Array, Array]:
        """About `count` times in geometric series, one of them at `EARLY`, and the distribution function at them."""
        from scipy.special import ndtr

        low, early, high = np.log2(self.quantiles(np.array([tail, EARLY, 1 - tail])))
        width = math.ceil(count / max(1, high - low))
        first = early - math.ceil((early - low) * width) / width
        times = 2.0 ** (first + np.arange(math.ceil(high - first))[:, None] + np.arange(width) / width)
        flat = times.ravel()
        return times, -np.expm1(-(flat**self.shape)) if self.family == "weibull" else ndtr(np.log(flat) / self.shape)

    def fit(self, size: int) -> Phases:
        from scipy.optimize import minimize, nnls

        times, levels = self.grid(60, TAIL)
        emphasis = 1 / np.sqrt(np.maximum(levels * (1 - levels), TAIL))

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
        times, levels = self.grid(600, TAIL**2)
        errors = _ended(rates, times) @ chances - levels
        left = np.cumsum(chances[::-1])[::-1]
        return Phases(
            tuple((rates[:-1] * left[1:] / left[:-1]).tolist()),
            tuple((rates * chances / left).tolist()),
            float(abs(errors).max()),
            float(errors[abs(levels - EARLY).argmin()] / EARLY),
            float(chances @ np.cumsum(1 / rates) / self.mean - 1),
        )


def _ended(rates: Array, times: Array) -> Array:
    """By time and phase, the probability of having got through that phase.

    Each row of `times` is twice the one before, so one squaring of the transition matrices gives the next.
    """
    fastest = rates.max()
    halvings = max(0, math.ceil(math.log2(4 * fastest * times[0, -1])))
    steps, identity = times[0, :, None, None] / 2.0**halvings, np.eye(rates.size + 1)
    shifted = steps * (np.diag(rates, 1) + np.diag(fastest - np.r_[rates, 0.0]))
    matrices, rows = identity, []
    for power in range(12, 0, -1):
        matrices = identity + shifted @ matrices / power
    for _ in range(halvings + len(times)):
        matrices /= matrices.sum(axis=2, keepdims=True)
        rows.append(matrices[:, 0])
        matrices = matrices @ matrices
    return np.cumsum(np.concatenate(rows[halvings:])[:, :0:-1], axis=1)[:, ::-1]
