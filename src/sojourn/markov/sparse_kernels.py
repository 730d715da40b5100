"""Loops over some rows of a large matrix in CSR form. Indices are unsigned, which spares a test for negative ones."""

import numpy as np

from sojourn.markov.compiled import kernel
from sojourn.markov.numbers import Array


@kernel
def series_step(
    starts: Array,
    others: Array,
    rates: Array,
    diagonal: Array,
    term: Array,
    factor: float,
    total: Array,
    following: Array,
    first: int,
    last: int,
) -> None:
    for i in range(np.uint64(first), np.uint64(last)):
        gathered = diagonal[i] * term[i]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + np.uint64(1)])):
            gathered += rates[k] * term[others[k]]
        following[i] = factor * gathered
        total[i] += factor * gathered


@kernel
def sweep_up(
    starts: Array,
    sources: Array,
    rates: Array,
    exits: Array,
    inflow: Array,
    floor: float,
    x: Array,
    first: int,
    last: int,
) -> None:
    """Gauss-Seidel in the order of the states, which a search numbers along the flow."""
    for i in range(np.uint64(first), np.uint64(last)):
        gathered, stay = inflow[i], 1 / exits[i]
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + np.uint64(1)])):
            gathered += rates[k] * x[sources[k]]
        x[i] = max(gathered * stay, floor)
