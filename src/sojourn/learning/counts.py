"""Sufficient statistics of any family of nodes, from complete trajectories."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sojourn.learning.paths import Paths
from sojourn.model.expressions import Array

MAX_MERGED_CELLS = 2**20
INSTANT = 1e-14
"""A share of the whole time that only the rounding of times can make up."""


class Family(NamedTuple):
    """The first axis runs over the parents' joint states, the last parent fastest."""

    times: Array
    """By the node's state."""
    jumps: Array
    """By the state left and the state entered."""

    @property
    def timed(self) -> Array:
        """Where any time passed. Tied rows pass through states in an instant, which tells nothing of their rates."""
        return self.times > INSTANT * self.times.sum()

    def rates(self) -> Array:
        """Those that fit best. Where no time passed, the rates over all states of the parents stand in."""
        pooled = self.jumps.sum(axis=0) / np.maximum(self.times.sum(axis=0), 1e-300)[:, None]
        timed = self.timed[:, :, None]
        return np.where(timed, self.jumps / np.where(timed, self.times[:, :, None], 1.0), pooled)


def codes(columns: Mapping[str, Array], sizes: Mapping[str, int], names: Sequence[str], count: int) -> Array:
    code = np.zeros(count, np.min_scalar_type(math.prod(sizes[name] for name in names)))
    for name in names:
        code *= sizes[name]
        code += columns[name].astype(code.dtype, copy=False)
    return code.astype(np.intp)


class Counts:
    """Where the joint states are few, equal rows are merged first, and then no family costs a pass over the data."""

    def __init__(self, paths: Paths, sizes: Mapping[str, int]) -> None:
        self.sizes = sizes
        names, cells, widest = list(sizes), math.prod(sizes.values()), max(sizes.values())
        self.jumps: dict[str, tuple[dict[str, Array], Array, Array | None]] = {}
        if cells * len(names) * widest > min(MAX_MERGED_CELLS, 8 * paths.dwell.size):
            self.columns, self.dwell = paths.columns, paths.dwell
            for position, name in enumerate(names):
                rows = np.flatnonzero(paths.mover == position)
                self.jumps[name] = {n: column[rows] for n, column in paths.columns.items()}, paths.target[rows], None
            return
        joint = codes(paths.columns, sizes, names, paths.dwell.size)
        self.dwell = np.bincount(joint, paths.dwell, cells)
        self.columns = dict(zip(names, np.unravel_index(np.arange(cells), list(sizes.values())), strict=True))
        joint += ((paths.mover + 1) * widest + paths.target) * cells
        merged = np.bincount(joint, minlength=(len(names) + 1) * widest * cells).reshape(-1, widest, cells)
        for name, counts in zip(names, merged[1:], strict=True):
            targets, rows = np.nonzero(counts)
            self.jumps[name] = {n: column[rows] for n, column in self.columns.items()}, targets, counts[targets, rows]

    def family(self, node: str, parents: Sequence[str]) -> Family:
        names, size = [*parents, node], self.sizes[node]
        cells, (columns, targets, weights) = math.prod(self.sizes[name] for name in names), self.jumps[node]
        times = np.bincount(codes(self.columns, self.sizes, names, self.dwell.size), self.dwell, cells)
        jumps = np.bincount(codes(columns, self.sizes, names, targets.size) * size + targets, weights, cells * size)
        return Family(times.reshape(-1, size), jumps.reshape(-1, size, size).astype(float))
