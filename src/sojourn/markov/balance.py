"""The masses at which a large chain's flows balance, right in every entry however small."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sojourn import memory, progress
from sojourn.markov.aggregation import Hierarchy, Level
from sojourn.markov.anderson import Anderson
from sojourn.markov.banded import Band
from sojourn.markov.numbers import EPS, Array, Unsolved
from sojourn.markov.relaxing import MOST_EDGES_PER_STATE, WORTH_RELAXING, relaxed

FLOOR = 1e-290
"""Masses are held at or above this while iterating, so that their ratios exist. `Solution.slack` accounts for it."""
NOISE = 16 * EPS
"""A change that rounding alone can cause."""
REGROUP_AT = 100.0
"""Groups are found anew once two masses have moved by this factor against each other."""
PATIENCE = 40
"""Cycles before elimination is considered."""
MAX_CYCLES = 20_000
STALLED = 400
"""Cycles without progress."""
MULTIPLICATIONS_PER_EDGE = 20
"""What one edge costs in a cycle, in the multiplications of an elimination."""
MAX_MULTIPLICATIONS = 2e12


class Solution(NamedTuple):
    masses: Array
    error: float
    """Relative, in every entry."""
    slack: float = 0.0
    """An absolute error in every entry, for those too small to hold."""


class Balance:
    """Solves x (diag(leak + row sums) - rates) = inflow, where the inflow reaches every state.

    With no leak, the chain must be irreducible, the inflow is 0, and x is its stationary distribution up to a factor.
    """

    def __init__(self, rates: Any, leak: Array) -> None:
        """`rates` is a SciPy array in CSC form."""
        self.rates = rates
        self.leak = leak
        self.closed = not leak.any()
        starts, sources = (np.asarray(part, np.int32).view(np.uint32) for part in (rates.indptr, rates.indices))
        self.top = Level(starts, sources, rates.data, leak + rates @ np.ones(leak.size), leak)
        self.hierarchy: Hierarchy | None = None
        self.cycles = 0
        self.eliminates = False

    def solve(self, inflow: Array, accuracy: float, guess: Array | None = None) -> Solution:
        if not self.rates.nnz:
            return Solution(np.ones(1) if self.closed else inflow / self.leak, EPS)
        with np.errstate(all="ignore"):
            if not self.eliminates and (solution := self._iterated(inflow, accuracy, guess)):
                return solution
            if not self._elimination_within(MAX_MULTIPLICATIONS):
                raise Unsolved
            self.eliminates = True
            masses = self._band.solve(inflow)
            return Solution(masses, NOISE * math.sqrt(inflow.size), FLOOR if masses.min() < FLOOR else 0.0)

    @cached_property
    def _band(self) -> Band:
        return Band(self.rates, self.leak)

    @cached_property
    def _anderson(self) -> Anderson:
        return Anderson(self.leak.size, 8 if self.leak.size > 50_000 else 16)

    def _elimination_within(self, multiplications: float) -> bool:
        return self._band.multiplications <= multiplications and self._band.bytes <= memory.allowance() / 2

    def _iterated(self, inflow: Array, accuracy: float, guess: Array | None) -> Solution | None:
        if guess is None:
            guess = self._first_guess(inflow)
            if WORTH_RELAXING < self.rates.nnz <= MOST_EDGES_PER_STATE * inflow.size:
                self._anderson.restart()
                guess = relaxed(self.top, guess, inflow, accuracy, FLOOR, self._anderson)
        solution = self._settled(guess, inflow, accuracy, FLOOR)
        if solution is None or solution.masses.min() > 1e10 * FLOOR:
            return solution
        # The floor feeds whatever lies beyond it. Raising it shows whether that matters.
        x, slack = solution.masses, 1e25 * FLOOR
        if (raised := self._settled(np.maximum(x, 1e5 * FLOOR), inflow, accuracy, 1e5 * FLOOR)) is None:
            return None
        moved = float((abs(raised.masses - x) / (x + slack / EPS)).max())
        return Solution(x, solution.error + moved, slack) if moved <= 10 * (accuracy + solution.error) else None

    def _first_guess(self, inflow: Array) -> Array:
        """From below, since a sweep fills a rare state at once but empties it only by degrees."""
        x, unreached = np.full(inflow.size, FLOOR), inflow.size
        if self.closed:
            inflow = np.zeros(x.size)
            inflow[0] = self.top.exits[0]
        for _ in range(PATIENCE):
            self.top.sweep(inflow, FLOOR, x)
            before, unreached = unreached, int(np.count_nonzero(x < 1e30 * FLOOR))
            if unreached in (0, before):
                break
        return x

    def _settled(self, x: Array, inflow: Array, accuracy: float, floor: float) -> Solution | None:
        self._anderson.restart()
        self.hierarchy = self.hierarchy or Hierarchy(self.top, x)
        best = first = math.inf
        best_at = began = 0
        for cycle in range(1, MAX_CYCLES):
            self.cycles += 1
            image = self.hierarchy.improved(x, inflow, floor)
            if self.closed:
                np.maximum(image / image.sum(), floor, out=image)
            change = np.log(image / x)
            size = max(change.max(), -change.min(), EPS)
            if not math.isfinite(size):
                return None
            if first > 0.1:
                first, began = size, cycle
            if size < best / 2:
                best, best_at = size, cycle
            # A mode that took many cycles to shrink is that much larger than the change that it makes in one.
            slowness = max(1.0, (cycle - began) / max(1.0, math.log(first / size)))
            error = 2 * size * slowness**2
            done = error <= accuracy or size <= NOISE or (size < 1e-12 and cycle - best_at > 4 * slowness)
            if (done or (cycle >= 4 and cycle.bit_count() == 1)) and self._regrouped(image):
                x, best, best_at = image, math.inf, cycle
            elif done:
                return Solution(image, error + NOISE)
            elif cycle - best_at > STALLED or self._prefers_elimination(cycle):
                return None
            else:
                x = np.maximum(self._anderson.extrapolated(image, change), floor)
            progress.report("Balancing flows", self.cycles)
        return None

    def _prefers_elimination(self, cycle: int) -> bool:
        spent = self.cycles * MULTIPLICATIONS_PER_EDGE * (self.rates.nnz + 4 * self.leak.size + 50_000)
        return cycle > PATIENCE and self._elimination_within(spent)

    def _regrouped(self, x: Array) -> bool:
        assert self.hierarchy
        ratios = x / self.hierarchy.suits
        if ratios.max() <= REGROUP_AT * ratios.min():
            return False
        self.hierarchy = Hierarchy(self.top, x)
        self._anderson.restart()
        return True
