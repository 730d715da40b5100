"""Solving for a column as for a row of the chain run backward in time, so that one method serves both."""

from typing import Any

import numpy as np

from sojourn.markov.balance import NOISE, Balance, Solution
from sojourn.markov.numbers import Array


class Reversed:
    """Solves (diag(leak + row sums) - rates) x = inflow, for a chain that every path leaves."""

    def __init__(self, rates: Any, leak: Array, known: tuple[Array, Solution] | None = None) -> None:
        """`rates` is a SciPy array. `known` is an inflow with the masses that it gives, none of which is 0."""
        from scipy.sparse import csc_array

        if known is None:
            inflow = np.full(leak.size, leak.min() or leak.max())
            known = inflow, Balance(rates.tocsc(), leak).solve(inflow, NOISE)
        inflow, (self.weights, self.error, _) = known
        rates = rates.tocsr()
        flows = np.repeat(self.weights, np.diff(rates.indptr)) / self.weights[rates.indices] * rates.data
        self.balance = Balance(csc_array((flows, rates.indices, rates.indptr), rates.shape), inflow / self.weights)

    def solve(self, inflow: Array, accuracy: float, guess: Array | None = None) -> Solution:
        weights = self.weights
        masses, error, slack = self.balance.solve(
            inflow * weights, accuracy, None if guess is None else guess * weights
        )
        return Solution(masses / weights, error + self.error, slack / weights.min())
