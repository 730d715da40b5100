"""What independent replicates say together: weighted means, their standard errors, and Jeffrey's correction."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn.model.expressions import Array


class Tally(NamedTuple):
    """The weighted paths of some replicates, summed up. The first columns may indicate uncertain alternatives."""

    log_weights: Array
    """Each replicate's total weight."""
    means: Array
    """By replicate and column."""
    sizes: Array
    """The mean of each column's absolute value."""
    squares: Array
    products: Array
    """The mean of each indicator times each column."""
    lowest: Array
    highest: Array
    log_square: float
    """The sum of the squares of the paths' weights."""
    counts: Array
    """Each replicate's number of paths."""
    work: float

    @classmethod
    def of(cls, log_weights: Array, out: Array, indicators: int, work: float) -> "Tally":
        """The weights go by replicate and path, and so does `out`, which then has its columns."""
        tops = np.nan_to_num(log_weights.max(axis=1, keepdims=True), neginf=0.0)
        weights = np.exp(log_weights - tops)
        totals = weights.sum(axis=1)
        flat, living = out.reshape(weights.size, -1), log_weights.ravel() > -math.inf
        flat[~living] = 0.0
        endless = np.isinf(flat).any(axis=0)
        seen = flat if living.all() else flat[living]
        lowest, highest = seen.min(axis=0, initial=math.inf), seen.max(axis=0, initial=-math.inf)
        flat[:, endless] = 0.0
        means = np.einsum("rp,rpc->rc", weights, flat.reshape(out.shape)) / np.maximum(totals, 1.0)[:, None]
        with np.errstate(divide="ignore"):
            logs = tops[:, 0] + np.log(totals)
            shares = shares_of(log_weights.ravel())
            log_square = 2 * np.logaddexp.reduce(logs) + np.log((shares**2).sum())
        counts = np.full(len(weights), weights.shape[1])
        # Not BLAS, whose threads would compete with the chunks' and could change the last digits.
        products = np.einsum("pi,pc->ic", flat[:, :indicators] * shares[:, None], flat)
        sizes, squares = np.einsum("p,pc->c", shares, abs(flat)), np.einsum("p,pc,pc->c", shares, flat, flat)
        return cls(logs, means, sizes, squares, products, lowest, highest, log_square, counts, work)

    @classmethod
    def joined(cls, parts: Sequence["Tally"], fused: bool = False) -> "Tally":
        """With `fused`, the parts hold more paths of the same replicates."""
        logs, means, *averages, lowest, highest, log_squares, counts, work = zip(*parts, strict=True)
        shares = shares_of(np.array([part.log_total for part in parts]))
        if fused:
            totals = np.logaddexp.reduce(logs)
            together = totals, np.einsum("pr,prc->rc", np.exp(logs - np.nan_to_num(totals, neginf=0.0)), means)
        else:
            together = np.concatenate(logs), np.concatenate(means)
        sizes, squares, products = (np.einsum("p,p...->...", shares, average) for average in averages)
        paths = np.sum(counts, axis=0) if fused else np.concatenate(counts)
        extremes = np.min(lowest, axis=0), np.max(highest, axis=0)
        return cls(*together, sizes, squares, products, *extremes, np.logaddexp.reduce(log_squares), paths, sum(work))

    @property
    def paths(self) -> int:
        return int(self.counts.sum())

    @property
    def log_total(self) -> float:
        return float(np.logaddexp.reduce(self.log_weights))

    @property
    def effective(self) -> float:
        """How many equally weighted paths these are worth."""
        return math.exp(2 * self.log_total - self.log_square) if self.log_total > -math.inf else 0.0

    @property
    def effective_replicates(self) -> float:
        return float(effective_size(shares_of(self.log_weights)))

    def log_mean_weight(self) -> tuple[float, float]:
        """With its standard error."""
        misses = shares_of(self.log_weights) - self.counts / self.paths
        return self.log_total - math.log(self.paths), math.sqrt(misses @ misses / (1 - 1 / misses.size))

    @property
    def mean(self) -> Array:
        return shares_of(self.log_weights) @ self.means

    def slopes(self) -> tuple[Array, Array]:
        """The inverse covariance of the indicators, and their covariance with every column."""
        count, mean = len(self.products), self.mean
        covariance = self.products - np.outer(mean[:count], mean)
        scale = np.sqrt(np.outer(mean[:count], mean[:count])) + 1e-300
        return np.linalg.pinv(covariance[:, :count] / scale, 1e-9, hermitian=True) / scale, covariance

    def corrected(self, stated: Array) -> Array:
        """The replicates' means, moved as they would be if the weights gave the alternatives exactly these shares."""
        if not stated.size:
            return self.means
        inverse, covariance = self.slopes()
        return self.means - (self.means[:, : stated.size] - stated) @ (inverse @ covariance)

    def estimate(self, stated: Array) -> tuple[Array, Array]:
        """Each column's mean and standard error."""
        (value, error), constant = self.pooled(self.corrected(stated)), self.lowest == self.highest
        return np.where(constant | np.isinf(self.highest), self.highest, value), np.where(constant, 0.0, error)

    def pooled(self, means: Array) -> tuple[Array, Array]:
        """The weighted mean of these, which go by replicate, and its standard error."""
        shares = shares_of(self.log_weights)
        value = np.einsum("r,r...->...", shares, means)
        spread = np.einsum("r,r...->...", shares**2, (means - value) ** 2)
        return value, np.sqrt(spread / max(1 - shares @ shares, 1e-300))

    @property
    def leeway(self) -> Array:
        """A spread that rests on a few paths is itself uncertain, by about what two more such paths would add."""
        extent = np.subtract(self.highest, self.lowest, out=np.zeros(self.sizes.size), where=self.highest < np.inf)
        return 2 * extent / self.effective

    @property
    def variances(self) -> Array:
        return np.maximum(self.squares - self.mean**2, 0.0)

    def effective_sizes(self, stated: Array) -> Array:
        """For each column, the independent draws that would give its standard error; infinite if it does not vary."""
        error = self.estimate(stated)[1]
        error[: stated.size] = 0.0
        return np.divide(self.variances, error**2, out=np.full(error.size, np.inf), where=error > 0)


def effective_size(shares: Array) -> Array:
    """Along the last axis."""
    return shares.sum(axis=-1) / np.maximum((shares**2).sum(axis=-1), 1e-300)


def shares_of(log_weights: Array) -> Array:
    """Along the last axis. They are all 0 if the weights are."""
    tops = log_weights.max(axis=-1, keepdims=True)
    weights = np.exp(log_weights - np.where(tops > -math.inf, tops, 0.0))
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1.0)
