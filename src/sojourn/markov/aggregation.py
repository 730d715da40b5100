"""One cycle of multilevel aggregation toward the balance of a chain's flows.

Sweeps settle what is fast and local, and cannot move mass across a bottleneck. So each state is grouped with the other
end of its heaviest flow, and the groups, which form a smaller chain, are balanced in the same way. No group spans a
bottleneck, since the flows on either side of one are heavier than those across it. Nothing subtracts, so the rarest
states converge like the likeliest, and the ratio of the rates does not matter.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from sojourn.markov import balance_kernels as kernels
from sojourn.markov.numbers import Array

MAX_SWEEPS = 3
LEAKY = 0.1
"""Where every state loses this share of its paths, there is no bottleneck to speak of, and sweeps are enough."""


class Level(NamedTuple):
    """A chain, with its edges listed by target."""

    starts: Array
    sources: Array
    rates: Array
    exits: Array
    leak: Array

    def sweep(self, inflow: Array, floor: float, x: Array) -> None:
        kernels.sweep(self.starts, self.sources, self.rates, self.exits, inflow, floor, x)


class Grouping:
    def __init__(self, level: Level, x: Array) -> None:
        n, edges = x.size, level.sources.size
        partners = np.arange(n, dtype=np.uint32)
        kernels.find_partners(level.starts, level.sources, level.rates, x, np.full(n, -1.0), partners)
        forest = csr_array((np.ones(n), partners.view(np.int32), np.arange(n + 1, dtype=np.int32)), (n, n))
        self.count, labels = connected_components(forest, connection="weak")
        self.groups = labels.view(np.uint32)
        self.starts = np.zeros(self.count + 1, np.uint32)
        sources, crossing, merged = np.empty((3, edges if self.count > 1 else 0), np.uint32)
        self.members = np.argsort(labels, kind="stable").astype(np.uint32)
        self.bounds = np.append(0, np.cumsum(np.bincount(labels)))
        links = crossings = 0
        if self.count > 1:
            latest = np.full(self.count, -1)
            links, crossings = kernels.link_groups(
                level.starts, level.sources, self.groups, self.members, latest, self.starts, sources, crossing, merged
            )
        self.sources, self.crossing, self.merged = sources[:links], crossing[:crossings], merged[:crossings]

    def coarsened(self, level: Level, x: Array, inflow: Array) -> tuple[Level, Array]:
        """The chain of the groups and its inflow. A mass of 1 there stands for what `x` gives to the group."""
        flows, sums = np.zeros(self.sources.size), np.zeros((2, self.count))
        kernels.add_members(self.members, self.bounds, x, level.leak, inflow, sums)
        exits = sums[0].copy()
        kernels.add_flows(level.sources, level.rates, x, self.crossing, self.merged, self.sources, flows, exits)
        return Level(self.starts, self.sources, flows, exits, sums[0]), sums[1]


class Hierarchy:
    """The groupings that suit masses near `x`."""

    def __init__(self, top: Level, x: Array) -> None:
        self.top = top
        self.suits = x.copy()
        self.groupings: list[Grouping] = []
        level = top
        while level.sources.size:
            self.groupings.append(Grouping(level, x))
            level = self.groupings[-1].coarsened(level, x, x)[0]
            x = np.ones(level.exits.size)
            if level.sources.size and (level.leak >= LEAKY * level.exits).all():
                break

    def improved(self, x: Array, inflow: Array, floor: float) -> Array:
        return self._cycle(self.top, 0, x, inflow, floor)

    def _cycle(self, level: Level, depth: int, x: Array, inflow: Array, floor: float) -> Array:
        if not level.sources.size:
            return np.maximum(inflow / level.exits, floor) if level.exits.any() else x.copy()
        if depth < len(self.groupings):
            grouping = self.groupings[depth]
            coarse, fed = grouping.coarsened(level, x, inflow)
            factors = self._cycle(coarse, depth + 1, np.ones(grouping.count), fed, floor)
            x = x * (factors[0] if factors.size == 1 else factors.take(grouping.groups))
        smaller = self.top.sources.size / level.sources.size
        for _ in range(min(MAX_SWEEPS, math.ceil(smaller))):
            level.sweep(inflow, floor, x)
        return x
