"""Reducing a vector over states to the few sums that a question needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.markov.numbers import Array

CHUNK = 2**14
MAX_MATRIX_ENTRIES = 2**23


class Readout:
    count: int
    gain: float = 1.0

    def __call__(self, values: Array) -> Array:
        """The sums of each row. Long rows go in chunks, which keeps rounding and temporary arrays small."""
        if values.shape[-1] <= CHUNK:
            return self._sums(values, slice(0, CHUNK))
        return np.stack([self._sums(values[..., chunk], chunk) for chunk in _chunks(values)], axis=-1).sum(axis=-1)

    def pairs(self, rows: Array, others: Array) -> Array:
        """The sums of `rows[j] * others[k]`, by (sum, j, k)."""
        result = np.zeros((self.count, len(rows), len(others)))
        for chunk in _chunks(rows):
            self._add_pairs(result, rows[:, chunk], others[:, chunk], chunk)
        return result

    def _sums(self, values: Array, chunk: slice) -> Array:
        raise NotImplementedError

    def _add_pairs(self, result: Array, rows: Array, others: Array, chunk: slice) -> None:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Groups(Readout):
    """The sum over each group of states."""

    labels: Array
    count: int

    @cached_property
    def _members(self) -> Array | None:
        small = self.count <= 16 and self.count * self.labels.size <= MAX_MATRIX_ENTRIES
        return np.equal.outer(np.arange(self.count), self.labels).astype(float) if small else None

    def _sums(self, values: Array, chunk: slice) -> Array:
        if self._members is not None:
            return values @ self._members[:, chunk].T
        return np.apply_along_axis(lambda row: np.bincount(self.labels[chunk], row, self.count), -1, values)

    def _add_pairs(self, result: Array, rows: Array, others: Array, chunk: slice) -> None:
        labels = self.labels[chunk]
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            result[label] += rows.take(members, axis=1) @ others.take(members, axis=1).T


@dataclass(frozen=True, eq=False)
class Weights(Readout):
    """The plain sum, and the weighted one."""

    weights: Array
    count = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "gain", max(1.0, float(self.weights.max())))

    def _sums(self, values: Array, chunk: slice) -> Array:
        # BLAS would wake its threads for each chunk, which on a busy machine costs far more than the product.
        return np.stack([values.sum(axis=-1), np.einsum("...i,i", values, self.weights[chunk])], axis=-1)

    def _add_pairs(self, result: Array, rows: Array, others: Array, chunk: slice) -> None:
        result[0] += rows @ others.T
        result[1] += (rows * self.weights[chunk]) @ others.T


def _chunks(values: Array) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, values.shape[-1], CHUNK)]
