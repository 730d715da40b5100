"""Vectors with a bound on the error of each entry, for methods that cannot give every entry the same digits."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.markov.numbers import Array, Estimate, LinearMap, Scaled, Tolerance


class Doubted(Scaled):
    """Each entry may also be off by the entry of `doubt`.

    Every map has no negative entry, so the doubt goes through the same maps as the values and still bounds the error.
    That way a poorly known entry spoils only the answers that rest on it.
    """

    __slots__ = ("best", "doubt")
    best: Scaled
    doubt: Scaled

    def __init__(self, best: Scaled, doubt: Scaled) -> None:
        doubt = doubt.at_most() if isinstance(doubt, Doubted) else doubt
        if doubt.error > 1e-9:
            doubt = Scaled(doubt.values * (1 + doubt.error), doubt.exponent, 0.0, doubt.slack)
        self.best, self.doubt = (best.best, best.doubt + doubt) if isinstance(best, Doubted) else (best, doubt)
        self.values, self.exponent, self.error, self.slack = best.values, best.exponent, best.error, best.slack

    def at_most(self) -> Scaled:
        return self.best + self.doubt

    def linearly(self, function: Callable[[Any], Any]) -> "Doubted":
        return Doubted(function(self.best), function(self.doubt))

    def map(self, function: LinearMap, gain: float = 1.0) -> "Doubted":
        return self.linearly(lambda part: part.map(function, gain))

    def rearranged(self, function: LinearMap) -> "Doubted":
        return self.linearly(lambda part: part.rearranged(function))

    def decayed(self, rate: float) -> "Doubted":
        return self.linearly(lambda part: part.decayed(rate))

    def without_slack(self, among: Array | None) -> "Doubted":
        return self.linearly(lambda part: part.without_slack(among))

    def __add__(self, other: Scaled) -> "Doubted":
        return Doubted(self.best + other, self.doubt)

    def __mul__(self, other: Scaled) -> "Doubted":
        return self.linearly(lambda part: part * other)

    # Python tries these before the plain operand's own, since this is a subclass.
    def __radd__(self, other: Scaled) -> "Doubted":
        return self + other

    def __rmul__(self, other: Scaled) -> "Doubted":
        return self * other

    def over(self, divisor: Scaled, tolerance: Tolerance) -> Estimate:
        value, error = self.best.over(divisor, tolerance)
        return Estimate(value, error + np.add(*self.doubt.over(divisor, Tolerance(absolute=math.inf))))

    def log(self, tolerance: Tolerance) -> Estimate:
        value, error = self.best.log(tolerance)
        return Estimate(value, error + self.inverse_error())

    def inverse_error(self) -> Array:
        share = self._share()
        return np.divide(share, 1 - share, out=np.full(share.shape, 1e100), where=share < 0.5)

    def folded(self, limit: float) -> Scaled:
        """A plain vector, if no entry's doubt is more than `limit` times the entry."""
        share = float(self._share().max())
        lost = self.doubt.slack and float(
            Scaled(np.array(self.doubt.slack), self.doubt.exponent - self.exponent).plain()
        )
        return Scaled(self.values, self.exponent, self.error + share, self.slack + lost) if share <= limit else self

    def _share(self) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            ratios = np.divide(
                self.doubt.values, self.values, out=np.zeros(self.values.shape), where=self.doubt.values > 0
            )
            return np.ldexp(ratios, max(-4000, min(self.doubt.exponent - self.exponent, 4000)))
