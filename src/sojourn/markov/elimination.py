"""Direct solutions for small chains, in the manner of Grassmann, Taksar and Heyman.

A state's total rate is always summed from its parts, never updated by subtraction, so every entry of a result is right
to nearly all its digits. Halving the states, not removing them one at a time, puts the work in matrix products.
"""

import numpy as np

from sojourn.markov.numbers import Array


def expected_times(rates: Array, leak: Array) -> Array:
    """The mean time spent in each state, from each state, until the path is lost. The diagonal is ignored."""
    if len(rates) == 1:
        return 1 / leak[:, None]
    half = len(rates) // 2
    within, entering, exits, rest = _censored(rates, leak, half)
    later = expected_times(rest, leak[half:] + entering @ leak[:half])
    times = np.empty_like(rates)
    times[half:, half:] = later
    times[half:, :half] = later @ entering
    times[:half, half:] = exits @ later
    times[:half, :half] = within + exits @ times[half:, :half]
    return times


def stationary(rates: Array) -> Array:
    """The long-run distribution of an irreducible chain."""
    with np.errstate(all="ignore"):
        result = _stationary(rates)
        if np.isfinite(result).all():
            return result
    # Some state is more than 1e308 times likelier than the last. Find the likely ones and remove them last.
    rough = expected_times(rates, np.full(len(rates), 1e-200 * rates.max())).sum(axis=0)
    order = np.argsort(rough)
    return _stationary(rates[np.ix_(order, order)])[np.argsort(order)]


def _stationary(rates: Array) -> Array:
    if len(rates) == 1:
        return np.ones(1)
    _, entering, _, rest = _censored(rates, np.zeros(len(rates)), len(rates) // 2)
    later = _stationary(rest)
    weights = np.concatenate([later @ entering, later])
    return weights / weights.sum()


def _censored(rates: Array, leak: Array, half: int) -> tuple[Array, Array, Array, Array]:
    """Times within the first states; those per unit of time in the others; where they lead; the others' new rates."""
    within = expected_times(rates[:half, :half], leak[:half] + rates[:half, half:].sum(axis=1))
    entering = rates[half:, :half] @ within
    exits = within @ rates[:half, half:]
    return within, entering, exits, rates[half:, half:] + entering @ rates[:half, half:]
