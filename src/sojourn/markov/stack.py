"""Many small chains at once: each row of a batch has its own chain, start and duration.

This is the ladder's scaling and squaring, laid out for hundreds of thousands of rows. Nothing is ever subtracted.
Rates may be complex, to carry a derivative in their imaginary parts.
"""

from collections.abc import Iterator

import numpy as np

from sojourn.markov.numbers import DECAY_ERROR, EPS, Array

SHARED_ROWS = 300
"""So many rows of one matrix repay a product of their own."""
CHUNK_ENTRIES = 2**17
"""Multiplications in one product: it stays in cache, and BLAS starts no threads of its own."""
Selector = int | Array


def chunks(which: Array, size: int) -> Iterator[tuple[Array, Selector]]:
    """Rows that fit in cache, with the one matrix that they share or else the matrix of each."""
    counts = np.bincount(which)
    shared = counts * max(1, size * size // 32) >= SHARED_ROWS
    for index in np.flatnonzero(shared).tolist():
        rows, step = np.flatnonzero(which == index), max(256, CHUNK_ENTRIES // size**2)
        yield from ((rows[first : first + step], index) for first in range(0, rows.size, step))
    rows, step = np.flatnonzero(~shared[which]), max(1, CHUNK_ENTRIES // size**2)
    yield from ((part := rows[first : first + step], which[part]) for first in range(0, rows.size, step))


def _times(rows: Array, matrices: Array, backward: bool = False) -> Array:
    if matrices.ndim == 2:
        # Stored column by column, so that the arithmetic around this runs along the rows, which are many.
        return ((matrices if backward else matrices.T) @ rows.T).T
    return np.einsum("rj,rij->ri" if backward else "ri,rij->rj", rows, matrices)


def products(rows: Array, matrices: Array, which: Array, backward: bool = False) -> Array:
    """Each row times its matrix, or with `backward` its matrix times it."""
    if which.size < SHARED_ROWS and rows.shape[1] < 16:
        return _times(rows, matrices[which], backward)
    result = np.empty_like(rows)
    for chosen, selector in chunks(which, rows.shape[1]):
        result[chosen] = _times(rows[chosen], matrices[selector], backward)
    return result


def add_outer(totals: Array, selector: Selector, left: Array, right: Array) -> None:
    """Add each row's outer product to its matrix. Leading axes of the rows are summed."""
    size = left.shape[-1]
    if isinstance(selector, int):
        totals[selector] += left.reshape(-1, size).T @ right.reshape(-1, size)
    else:
        left, right = (side.reshape(-1, selector.size, size) for side in (left, right))
        places = selector[:, None] * size**2 + np.arange(size**2)
        np.add.at(totals.reshape(-1), places.ravel(), (left.transpose(1, 2, 0) @ right.transpose(1, 0, 2)).ravel())


class Stack:
    def __init__(self, rates: Array, exits: Array, leak: Array, second: int = 0) -> None:
        """As `Generator`, with a first axis for the chains. States from `second` on form a coupled block."""
        self.rates, self.exits, self.leak = rates, exits, leak
        size = self.size = exits.shape[1]
        pace = exits.real.max(axis=1)
        self.pace = np.where(pace > 0, pace, pace[pace > 0].min(initial=1.0))
        self.unit = np.ldexp(0.25, -np.frexp(self.pace)[1])
        self.step = (rates + (self.pace[:, None] - exits)[:, :, None] * np.eye(size)) * self.unit[:, None, None]
        block = np.arange(size) >= second
        self._same_block = block[:, None] == block

        # The series runs until it changes no entry, however small. The last column gathers what is lost.
        with_sink = np.zeros((len(rates), size + 1, size + 1), rates.dtype)
        with_sink[:, :size, :size], with_sink[:, :size, size] = self.step, leak * self.unit[:, None]
        with_sink[:, :size, :size] *= self._same_block
        with_sink[:, size, size] = self.pace * self.unit
        lost = _series(with_sink)[0][:, :size, size] if leak.any() else np.zeros_like(leak)
        total, self.terms = _series(self.step)
        decay = np.exp(-self.pace * self.unit)
        self._lost = lost * decay[:, None]
        self._rungs: list[Array] = []
        self._logs: list[Array] = []
        self._gains: list[Array] = []
        self._add(total, -self.pace * self.unit)

    def _add(self, matrix: Array, log: Array) -> None:
        """A row and what it has lost sum to 1, which keeps squaring from doubling the rounding errors."""
        whole = matrix.sum(axis=2, where=self._same_block) * np.exp(log)[:, None] + self._lost
        matrix, self._lost = matrix / whole[:, :, None], self._lost / whole
        largest = matrix.real.max(axis=(1, 2))
        gain = np.ldexp(1.0, np.where(largest > 0, np.minimum(1 - np.frexp(largest)[1], 1000), 0))
        self._rungs.append(matrix * gain[:, None, None])
        self._logs.append(log - np.log(gain))
        self._gains.append(gain)

    def _split(self, selector: Selector, durations: Array) -> tuple[Array, list[tuple[int, Array]]]:
        """The fraction of a unit in each duration, and the rungs that make up the rest with the rows that use them."""
        units, fraction = np.divmod(durations / self.unit[selector], 1.0)
        uses = []
        for level in range(np.frexp(units.max())[1]):
            while len(self._rungs) <= level:
                last, log = self._rungs[-1], self._logs[-1]
                self._lost = self._lost + _times(self._lost, last * self._same_block, True) * np.exp(log)[:, None]
                self._add(last @ last, 2 * log)
            half = np.floor(units * 0.5)
            if (odd := units != 2 * half).any():
                uses.append((level, odd))
            units = half
        return fraction, uses

    def _horner(self, rows: Array, step: Array, fraction: Array, backward: bool = False) -> Iterator[Array]:
        rows, step = np.asfortranarray(rows), np.asfortranarray(step)
        partial, column = rows, fraction[:, None]
        for order in range(self.terms, 0, -1):
            yield partial
            partial = _times(partial, step, backward)
            partial *= column / order
            partial += rows
        yield partial

    def advance(self, rows: Array, which: Array, durations: Array, backward: bool = False) -> tuple[Array, Array]:
        """The rows after their durations, and the log of a factor that each still lacks."""
        rows = rows.astype(self.step.dtype, copy=False)
        result, logs, moving = rows.copy(), np.zeros(len(rows)), np.flatnonzero(durations)
        for within, selector in chunks(which[moving], self.size):
            chosen = moving[within]
            fraction, uses = self._split(selector, durations[chosen])
            *_, part = self._horner(rows[chosen], self.step[selector], fraction, backward)
            log = -fraction * (self.pace * self.unit)[selector]
            for level, odd in uses:
                part = np.where(odd[:, None], _times(part, self._rungs[level][selector], backward), part)
                log += odd * self._logs[level][selector]
            result[chosen], logs[chosen] = part, log
        return result, logs

    def error(self, which: Array, durations: Array, logs: Array) -> Array:
        """A bound on the relative error that `advance` puts in each entry."""
        levels = np.maximum(np.frexp(durations / self.unit[which])[1], 0)
        return EPS * (8 + self.size + 4 * levels) + DECAY_ERROR * abs(logs)

    def slopes(self, starts: Array, ends: Array, which: Array, durations: Array) -> Array:
        """For each chain, the derivative by each entry of its matrix of the sum of log(start * exp(Q t) * end)."""
        by_step, moving = np.zeros_like(self.step), np.flatnonzero(durations)
        by_rung: dict[int, Array] = {}
        for within, selector in chunks(which[moving], self.size):
            chosen, step = moving[within], self.step[selector]
            fraction, uses = self._split(selector, durations[chosen])
            *partials, row = self._horner(starts[chosen], step, fraction)
            entering = []
            for level, odd in uses:
                entering.append(row)
                row = np.where(odd[:, None], _times(row, self._rungs[level][selector]), row)
            back = ends[chosen] / np.einsum("ri,ri->r", row, ends[chosen])[:, None]
            for (level, odd), row in zip(reversed(uses), reversed(entering), strict=True):
                add_outer(by_rung.setdefault(level, np.zeros_like(by_step)), selector, row * odd[:, None], back)
                back = np.where(odd[:, None], _times(back, self._rungs[level][selector], True), back)
            backs = [back * fraction[:, None]]
            for order in range(2, self.terms + 1):
                backs.append(_times(backs[-1], step, True) * (fraction[:, None] / order))
            add_outer(by_step, selector, np.array(partials[::-1]), np.array(backs))
        return (by_step + self._through_rungs(by_rung)) * self.unit[:, None, None]

    def _through_rungs(self, by_rung: dict[int, Array]) -> Array:
        slope = np.zeros_like(self.step)
        for level in range(max(by_rung, default=-1), -1, -1):
            slope = (slope + by_rung.get(level, 0.0)) * self._gains[level][:, None, None]
            if level:
                slope = slope @ (below := self._rungs[level - 1].mT) + below @ slope
        total = term = slope
        power = step = self.step.mT.copy()
        for order in range(2, self.terms + 1):
            term = (step @ term + slope @ power) / order
            total, power = total + term, power @ step / order
        return total


def _series(steps: Array) -> tuple[Array, int]:
    term, order = steps, 1
    total = steps + np.eye(steps.shape[1])
    while (abs(term.real) > abs(total.real) * (EPS / 8)).any():  # Two imaginary steps make a real part below 0.
        order += 1
        term = term @ steps / order
        total += term
    return total, order
