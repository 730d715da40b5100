"""Scaling and squaring, for small chains of any stiffness."""

import math
from typing import Generic

import numpy as np

from sojourn import progress
from sojourn.markov import series
from sojourn.markov.generator import Generator
from sojourn.markov.numbers import DECAY_ERROR, EPS, Array, M

MAX_TABLED_STATES = 64
"""Up to here the terms of the first rung stay in cache, and one product with all of them beats a series."""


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
        terms: list[Array] = []
        keep = (lambda term: terms.append(term[:, :n].copy())) if n <= MAX_TABLED_STATES else None
        step = series.matrix_step(with_sinks)
        first = series.exponential(step, number(np.eye(n, n + 2)), self.pace, self.unit, each_term=keep)
        self.terms = np.array(terms) if terms and not first.slack else None
        self.first_error = first.error
        self.rungs: list[M] = []
        self.losses: list[Array] = []
        self._add(first[:, :n], first.plain()[np.arange(n), n + block])

    def apply(self, start: M, durations: Array, backward: bool) -> M:
        """A row for each duration."""
        units, remainders = np.divmod(durations, self.unit)
        rows = self._within_unit(start, remainders, backward)
        if durations.size == 1:
            count = int(units[0])
            for level in range(count.bit_length()):
                if count >> level & 1:
                    rows = rows.dot(self.rung(level), backward)
            return rows
        for level, chosen in self.uses(units).items():
            rows = self.climbed(rows, level, chosen, backward)
        return rows

    @staticmethod
    def uses(units: Array) -> dict[int, Array]:
        """For each rung that these numbers of units take, from the lowest, a column that says which of them do."""
        levels = np.arange(math.frexp(units.max())[1])
        uses = np.floor(np.ldexp(units, -levels[:, None])) % 2 == 1
        return {level: uses[level][:, None] for level in np.flatnonzero(uses.any(axis=1)).tolist()}

    def climbed(self, rows: M, level: int, chosen: Array, backward: bool = False) -> M:
        """With the chosen rows moved on by one rung."""
        if chosen.all():
            return rows.dot(self.rung(level), backward)
        return rows.times(~chosen) + rows.times(chosen).dot(self.rung(level), backward)

    def _within_unit(self, start: M, durations: Array, backward: bool) -> M:
        if self.terms is None or start.slack or not durations.any():
            rows = start.rearranged(lambda values: np.tile(values, (durations.size, 1)))
            step = series.matrix_step(self.matrix.T if backward else self.matrix)
            return series.exponential(step, rows, self.pace, durations[:, None]) if durations.any() else rows
        # Over a fraction x of the unit, term k shrinks by x**k. The later ones shrink most, so no more are needed.
        column = durations[:, None]
        weights = np.exp(-self.pace * column) * (column / self.unit) ** np.arange(len(self.terms))
        values = weights @ (self.terms @ start.values if backward else start.values @ self.terms)
        error = math.hypot(start.error, self.first_error) + 2 * EPS
        return type(start)(values, start.exponent, error)

    def rung(self, level: int) -> M:
        while len(self.rungs) <= level:
            progress.report("Solving", len(self.rungs), level + 1)
            last = self.rungs[-1]
            self._add(last.dot(last), self.losses[-1] + (last.plain() * self.same_block) @ self.losses[-1])
        return self.rungs[level]

    def _add(self, matrix: M, lost: Array) -> None:
        kept = matrix.plain().sum(axis=1, where=self.same_block)
        rung = matrix.times(1 / (kept + lost)[:, None])
        rung.error = self.first_error + 4 * EPS * len(self.rungs) + DECAY_ERROR * abs(float(np.max(rung.exponent)))
        self.rungs.append(rung)
        self.losses.append(lost / (kept + lost))


def unit_of(pace: float) -> float:
    """A power of two, so that a duration splits into units exactly, in which at most one jump is expected."""
    return 2.0 ** min(-math.frexp(pace)[1], 1023)
