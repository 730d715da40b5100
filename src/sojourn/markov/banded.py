"""Elimination without subtraction within a band: exact, and cheap for the long thin chains where iteration crawls."""

import math
from typing import Any

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from sojourn import progress
from sojourn.markov.compiled import kernel
from sojourn.markov.numbers import Array

MULTIPLICATIONS_PER_REPORT = 2**28


class Band:
    """The states in an order that keeps every edge short."""

    def __init__(self, rates: Any, leak: Array) -> None:
        self.order = reverse_cuthill_mckee((rates + rates.T).tocsr(), symmetric_mode=True)
        self.position = np.argsort(self.order)
        self.edges = rates.tocoo()
        self.width = int(abs(self.position[self.edges.row] - self.position[self.edges.col]).max(initial=1))
        self.leak = leak
        self.multiplications = leak.size * self.width**2
        self.bytes = 8 * leak.size * (2 * self.width + 1)
        self._factors: tuple[Array, Array] | None = None

    def solve(self, inflow: Array) -> Array:
        """As `Balance.solve`."""
        if self._factors is None:
            self._factors = self._factored()
        x, exponents = inflow[self.order], np.zeros(inflow.size, np.int64)
        closed = not self.leak.any()
        _substitute(*self._factors, x, exponents, closed)
        return np.ldexp(x, np.maximum(exponents - exponents.max(), -4000))[self.position]

    def _factored(self) -> tuple[Array, Array]:
        n, width = self.leak.size, self.width
        rows, columns = self.position[self.edges.row], self.position[self.edges.col]
        band, exits = np.zeros((n, 2 * width + 1)), self.leak[self.order]
        band[rows, width + columns - rows] = self.edges.data
        chunk = 1 + MULTIPLICATIONS_PER_REPORT // width**2
        for first in range(0, n, chunk):
            progress.report("Eliminating states", first, n)
            _eliminate(band, exits, first, min(n, first + chunk))
        return band, exits


@kernel
def _eliminate(band: Array, exits: Array, first: int, last: int) -> None:
    """Reroute the edges into each state along its edges to later ones. `exits` holds a state's leak until its turn."""
    width = band.shape[1] // 2
    for k in range(first, last):
        leak, onward = exits[k], band[k, width + 1 :]
        for rate in onward:
            exits[k] += rate
        for i in range(k + 1, min(k + width + 1, exits.size)):
            if band[i, width + k - i]:
                share, row = band[i, width + k - i] / exits[k], band[i, width + k - i + 1 :]
                exits[i] += share * leak
                for j in range(np.uint64(width)):
                    row[j] += share * onward[j]


@kernel
def _substitute(band: Array, exits: Array, x: Array, exponents: Array, closed: bool) -> None:
    """From the inflow in `x` to the masses. A closed chain's can span any range, so they carry exponents."""
    width, n, exponent = band.shape[1] // 2, x.size, 0
    for k in range(n):
        for j in range(k + 1, min(k + width + 1, n)):
            x[j] += x[k] / exits[k] * band[k, width + j - k]
    x[n - 1] = 1.0 if closed else x[n - 1] / exits[n - 1]
    for k in range(n - 2, -1, -1):
        largest, end = 0.0, min(k + width + 1, n)
        for i in range(k + 1, end):
            x[k] += x[i] * band[i, width + k - i]
            largest = max(largest, x[i])
        x[k] /= exits[k]
        exponents[k] = exponent
        if closed and not 2.0**-32 < largest < 2.0**32:
            shift = math.frexp(largest)[1]
            exponent += shift
            for i in range(k, end):
                x[i] *= 2.0**-shift
                exponents[i] = exponent
