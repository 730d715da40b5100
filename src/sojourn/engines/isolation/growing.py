"""Growing a cluster round a question about finite times."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

import numpy as np

from sojourn import memory
from sojourn.engines.exact.measures import Result
from sojourn.engines.isolation.loops import Arc, Loops
from sojourn.engines.isolation.messages import Messages
from sojourn.engines.isolation.refining import Attempt
from sojourn.engines.isolation.units import TooWide

MAX_STATES = 2**18
MAX_GROWTH = 16
"""The factor by which a batch may multiply the states, unless it is a single unit or ends below `CHEAP_STATES`."""
CHEAP_STATES = 256
MAX_BATCHES = 8
BYTES_PER_RATE = 8 * 10
"""With the copies that a first passage makes."""
FAINT = 1e-3
"""Added to every link, since a parent that changes no rate may still have to be counted."""


class Growth:
    """Each step tries all of the cluster's border, in batches if need be, and keeps the batch that matters most."""

    def __init__(self, messages: Messages, bearing: Callable[[int], bool], most_nodes: float) -> None:
        self.messages, self.bearing, self.most_nodes = messages, bearing, most_nodes
        self.names = messages.units.grouping.names

    def attempts(self, seed: Iterable[int], solve: Callable[[frozenset[int]], Result]) -> Iterator[Attempt]:
        influence, solved = dict.fromkeys(seed, 1.0), cache(solve)
        if not self._fits(influence):
            raise TooWide.of(self.names(sorted(influence)))
        border, nodes = self._border(influence), len(self.names(influence))
        loops = Loops(influence, self._arcs, self.messages.units.pace, 1 / (self.messages.horizon or 1.0))
        yield Attempt(solved(frozenset(influence)), nodes, is_exact=not border)
        while batches := self._batches(members := frozenset(influence), border):
            base, tried = solved(members), [solved(members.union(batch)) for batch in batches]
            changes = abs(np.array([each.value for each in tried]) - base.value)
            best = int(np.argmax((changes / np.maximum(base.size, 1e-300)).reshape(len(tried), -1).max(axis=1)))
            covered = sum(border[unit] for batch in batches for unit in batch) / sum(border.values())
            influence.update({unit: border[unit] for unit in batches[best]})
            border = self._border(influence)
            nodes, change = len(self.names(influence)), changes.sum(axis=0) / covered
            yield Attempt(tried[best], nodes, not border, change, loops.outlook(influence))

    def _arcs(self, unit: int) -> list[Arc]:
        return [arc for arc in self.messages.arcs(unit) if self.bearing(arc.child)]

    def _size(self, units: Iterable[int]) -> int:
        return math.prod([self.messages.units[unit].size for unit in units])

    def _fits(self, units: Collection[int]) -> bool:
        net, size = self.messages.net, self._size(units)
        if size > MAX_STATES or len(self.names(units)) > self.most_nodes:
            return False
        slots = 1 + int(net.degrees[[self.messages.number[unit] for unit in units]].sum())
        return BYTES_PER_RATE * size * slots * (net.durations.size + len(units)) <= memory.allowance()

    def _border(self, influence: dict[int, float]) -> dict[int, float]:
        """The units next to these, each with the strength of its links to the question."""
        border: dict[int, float] = defaultdict(float)
        for unit, weight in influence.items():
            for other, strength in self.messages.strengths[unit].items():
                if other not in influence and self.bearing(other):
                    border[other] += weight * (min(strength, 1.0) + FAINT) / 2
        return border

    def _batches(self, members: frozenset[int], border: dict[int, float]) -> list[list[int]]:
        room, batches = max(CHEAP_STATES, MAX_GROWTH * self._size(members)), list[list[int]]()
        for unit in sorted(border, key=lambda unit: (-border[unit], unit)):
            if batches and self._size(larger := [*members, *batches[-1], unit]) <= room and self._fits(larger):
                batches[-1].append(unit)
            elif len(batches) == MAX_BATCHES:
                break
            elif self._fits([*members, unit]):
                batches.append([unit])
        return batches
