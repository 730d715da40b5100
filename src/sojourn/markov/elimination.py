"""Direct solutions for small chains, in the manner of Grassmann, Taksar and Heyman.

A state's total rate is always summed from its parts, never updated by subtraction, so every entry of a result is right
to nearly all its digits. Halving the states, not removing them one at a time, puts the work in matrix products.
"""

import numpy as np

from sojourn.markov.numbers import Array


def expected_times(rates: Array, leak: Array) -> Array:
    """The mean time spent in each state, from each state, until the path is lost. The diagonal is ignored.

    `leak` is a column. Both may be stacks of chains.
    """
    if rates.shape[-1] == 1:
        return 1 / leak
    half = rates.shape[-1] // 2
    within, entering, exits, rest = _censored(rates, leak, half)
    later = expected_times(rest, leak[..., half:, :] + entering @ leak[..., :half, :])
    times = np.empty_like(rates)
    times[..., half:, half:] = later
    times[..., half:, :half] = later @ entering
    times[..., :half, half:] = exits @ later
    times[..., :half, :half] = within + exits @ times[..., half:, :half]
    return times


def stationary(stack: Array) -> Array:
    """The long-run distribution of each of a stack of irreducible chains."""
    with np.errstate(all="ignore"):
        result = _stationary(stack)[:, 0]
    for i in np.flatnonzero(~np.isfinite(result).all(axis=1)):
        # Some state is more than 1e308 times likelier than the last. Find the likely ones and remove them last.
        rates = stack[i]
        order = np.argsort(expected_times(rates, np.full((len(rates), 1), 1e-200 * rates.max())).sum(axis=0))
        result[i, order] = _stationary(rates[np.ix_(order, order)])[0]
    return result


def _stationary(rates: Array) -> Array:
    if rates.shape[-1] == 1:
        return np.ones(rates.shape)
    _, entering, _, rest = _censored(rates, np.zeros_like(rates[..., :1]), rates.shape[-1] // 2)
    later = _stationary(rest)
    weights = np.concatenate([later @ entering, later], axis=-1)
    return weights / weights.sum(axis=-1, keepdims=True)


def _censored(rates: Array, leak: Array, half: int) -> tuple[Array, Array, Array, Array]:
    """Times within the first states; those per unit of time in the others; where they lead; the others' new rates."""
    leaving = rates[..., :half, half:]
    within = expected_times(rates[..., :half, :half], leak[..., :half, :] + leaving.sum(axis=-1, keepdims=True))
    entering = rates[..., half:, :half] @ within
    return within, entering, within @ leaving, rates[..., half:, half:] + entering @ leaving
