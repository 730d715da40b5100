"""Scaling and squaring, for small chains of any stiffness."""

import math
from typing import Generic

import numpy as np

from sojourn import progress
from sojourn.markov import series
from sojourn.markov.generator import Generator
from sojourn.markov.numbers import DECAY_ERROR, EPS, Array, M


class Ladder(Generic[M]):
    """The transition matrices over a short unit of time and its doublings. Any duration is a few of them in a row.

    Squaring doubles a rounding error, which would make it grow as rate times time. So each rung is renormalised: a
    row and the probability lost from it, which is carried apart, sum to 1.
    """

    def __init__(self, generator: Generator, number: type[M]) -> None:
        self.pace = generator.pace
        self.unit = unit_of(self.pace)
        self.matrix = generator.edges.dense() + np.diag(self.pace - generator.gather(generator.exits))
        n = len(self.matrix)
        block = (generator.states >= generator.second).astype(int)
        self.same_block = block[:, None] == block

        with_sinks = np.diag(np.full(n + 2, self.pace))
        with_sinks[:n, :n] = self.matrix
        with_sinks[np.arange(n), n + block] = generator.gather(generator.leak)
        first = series.exponential(series.matrix_step(with_sinks), number(np.eye(n, n + 2)), self.pace, self.unit)
        self.first_error = first.error
        self.rungs: list[M] = []
        self._add(first[:, :n], first.plain()[np.arange(n), n + block])

    def apply(self, start: M, durations: Array, backward: bool) -> M:
        """A row for each duration."""
        units, remainders = np.divmod(durations, self.unit)
        rows = start.rearranged(lambda values: np.tile(values, (durations.size, 1)))
        if remainders.any():
            step = series.matrix_step(self.matrix.T if backward else self.matrix)
            rows = series.exponential(step, rows, self.pace, remainders[:, None])
        levels = np.arange(math.frexp(units.max())[1])
        uses = np.floor(np.ldexp(units, -levels[:, None])) % 2 == 1
        for level in np.flatnonzero(uses.any(axis=1)).tolist():
            rung, chosen = self._rung(level), uses[level][:, None]
            if durations.size == 1 or chosen.all():
                rows = rows.dot(rung, backward)
            else:
                rows = rows.times(~chosen) + rows.times(chosen).dot(rung, backward)
        return rows

    def _rung(self, level: int) -> M:
        while len(self.rungs) <= level:
            progress.report("Solving", len(self.rungs), level + 1)
            last = self.rungs[-1]
            self._add(last.dot(last), self.lost + (last.plain() * self.same_block) @ self.lost)
        return self.rungs[level]

    def _add(self, matrix: M, lost: Array) -> None:
        kept = matrix.plain().sum(axis=1, where=self.same_block)
        rung = matrix.times(1 / (kept + lost)[:, None])
        rung.error = self.first_error + 4 * EPS * len(self.rungs) + DECAY_ERROR * abs(float(np.max(rung.exponent)))
        self.rungs.append(rung)
        self.lost = lost / (kept + lost)


def unit_of(pace: float) -> float:
    """A power of two, so that a duration splits into units exactly, in which at most one jump is expected."""
    return 2.0 ** min(-math.frexp(pace)[1], 1023)
