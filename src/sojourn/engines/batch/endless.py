"""The long run of a stack of small chains."""

from collections.abc import Iterator

import numpy as np

from sojourn.markov import elimination
from sojourn.markov.numbers import Array
from sojourn.records.columns import groups


def _alike(rates: Array, leak: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Chains with the same jumps: which, what reaches what, the transient states, and the time spent in those."""
    pattern = np.packbits(np.concatenate([rates.reshape(len(rates), -1), leak], axis=1) > 0, axis=1)
    codes = np.unique(pattern.view(f"V{pattern.shape[1]}").ravel(), return_inverse=True)[1]
    for _, chosen in groups(codes):
        reach = (rates[chosen[0]] > 0) | np.eye(leak.shape[1], dtype=bool)
        for _ in range(leak.shape[1].bit_length()):
            reach = reach.astype(np.float32) @ reach > 0
        transient = (reach & ~reach.T).any(axis=1) | reach @ (leak[chosen[0]] > 0)
        leaving = rates[chosen][:, transient]
        escape = (leak[chosen][:, transient] + leaving @ ~transient)[..., None]
        within = leaving[:, :, transient]
        yield chosen, reach, transient, elimination.expected_times(within, escape) if transient.any() else within


def totals(rates: Array, leak: Array, earning: Array) -> Array:
    """What a path from each state earns over all time, until it is lost."""
    result = np.zeros_like(earning)
    for chosen, reach, transient, times in _alike(rates, leak):
        own, total = earning[chosen], result[chosen]
        total[:, transient] = (times @ own[:, transient, None])[..., 0]
        result[chosen] = np.where(((own > 0) & ~transient) @ reach.T, np.inf, total)
    return result


def limits(rates: Array) -> Array:
    """The distribution in the long run, from each state."""
    result = np.zeros_like(rates)
    for chosen, reach, transient, times in _alike(rates, np.zeros(rates.shape[:2])):
        own, limit = rates[chosen], result[chosen]
        for members in np.unique(reach[~transient], axis=0):
            rows, columns = np.ix_(members, members)
            limit[:, rows, columns] = elimination.stationary(own[:, rows, columns])[:, None, :]
        limit[:, transient] = times @ own[:, transient] @ limit
        result[chosen] = limit
    return result
