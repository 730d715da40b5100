"""A node's intensity matrix from sample paths: its jumps from each state to each other, over its time in the first."""

from collections.abc import Sequence

import numpy as np

from sojourn.errors import InputError, Place
from sojourn.markov.numbers import Array, Estimate
from sojourn.queries.trajectories import Trajectories

BATCHES = 40
"""Few paths are cut into pieces to make about this many, whose scatter gives the standard errors."""


def path_estimates(paths: Trajectories, node: str, states: Sequence[str], during: Sequence[float] | None) -> Estimate:
    """Rows are sources. The errors are standard errors, which allow for the memory that the ancestors give the node."""
    if not isinstance(paths, Trajectories) or tuple(paths.states.get(node, ())) != tuple(states):
        raise InputError.at(Place(), f"'paths' must come from simulate(), for a network with the same node {node}")
    start, end = (0.0, paths.until) if during is None else map(float, during)
    if not 0 <= start < end <= paths.until:
        raise InputError.at(Place(), f"'during' must be a window of some length within [0, {paths.until:g}]")
    jumps, times = _by_batch(paths, node, start, end)
    for state in np.flatnonzero(times.sum(axis=0) == 0).tolist():
        raise InputError.at(
            Place(), f"the paths spend no time with {node} == {states[state]}, so it has no rates; draw more of them"
        )
    total, diagonal = times.sum(axis=0)[:, None], np.arange(len(states))
    jumps[:, diagonal, diagonal] = -jumps.sum(axis=2)
    rates = jumps.sum(axis=0) / total
    scatter = ((jumps - rates * times[:, :, None]) ** 2).sum(axis=0) * len(jumps) / (len(jumps) - 1)
    # A jump that was never seen has the error of one that was seen once, since the paths cannot rule it out.
    return Estimate(rates, np.sqrt(np.where(rates == 0, 1.0, scatter)) / total)


def _by_batch(paths: Trajectories, node: str, start: float, end: float) -> tuple[Array, Array]:
    """Jumps by batch, source and target, and time by batch and state."""
    column, count, size = list(paths.states).index(node), len(paths.starts), len(paths.states[node])
    changes, pieces = paths.changes[paths.changes["node"] == column], -(-BATCHES // count)
    edges = np.linspace(start, end, pieces + 1)
    # Each path's start, its changes, and then a mark at each edge, which comes after any change at the same time.
    path = np.concatenate([np.arange(count), changes["path"], np.repeat(np.arange(count), edges.size)])
    time = np.concatenate([np.zeros(count), changes["time"], np.tile(edges, count)])
    state = np.concatenate([paths.starts[:, column], changes["state"], np.full(count * edges.size, -1)])
    order = np.lexsort([time, path])
    path, time, state = path[order], time[order], state[order]
    state = state[np.maximum.accumulate(np.where(state >= 0, np.arange(state.size), 0))]
    within = (path[1:] == path[:-1]) & (time[1:] > start) & (time[1:] <= end)
    batch = (path[1:] * pieces + np.searchsorted(edges, time[1:]) - 1)[within] % min(count * pieces, 50 * BATCHES)
    before, after, batches = state[:-1][within], state[1:][within], int(batch.max()) + 1
    times = np.bincount(batch * size + before, np.diff(time)[within], batches * size)
    jumps = np.bincount((batch * size + before) * size + after, before != after, batches * size * size)
    return jumps.reshape(batches, size, size), times.reshape(batches, size)
