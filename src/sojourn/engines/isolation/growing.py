"""Growing a cluster round a question about finite times."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

import numpy as np

from sojourn import memory
from sojourn.engines.exact.measures import Result
from sojourn.engines.isolation.loops import Loops
from sojourn.engines.isolation.messages import MAX_WORK, Messages
from sojourn.engines.isolation.refining import Attempt, OutOfTime
from sojourn.engines.isolation.units import TooWide

MAX_STATES = 2**18
MAX_GROWTH = 16
"""The factor by which a batch may multiply the states, unless it is a single unit or ends below `CHEAP_STATES`."""
CHEAP_STATES = 256
MAX_BATCHES = 8
BYTES_PER_RATE = 8 * 10
"""With the copies that a first passage makes."""
MOST_PER_SECOND = 3e9
"""Multiplications. A step that could not end within the time limit is not begun."""
FAINT = 1e-3
"""Added to every link, since a parent that changes no rate may still have to be counted."""


class Growth:
    """Each step tries all of the cluster's border, in batches if need be, and keeps the batch that matters most."""

    def __init__(self, messages: Messages, bearing: Callable[[int], bool], most_nodes: float, deadline: float) -> None:
        self.messages, self.bearing, self.most_nodes = messages, bearing, most_nodes
        self.deadline = deadline
        self.names = messages.units.grouping.names

    def attempts(
        self, seed: Iterable[int], solve: Callable[[frozenset[int]], Result], loops: Loops
    ) -> Iterator[Attempt]:
        influence, solved = dict.fromkeys(seed, 1.0), cache(solve)
        if not self._fits(influence):
            raise TooWide.of(self.names(sorted(influence)))
        border, nodes = self._border(influence), len(self.names(influence))
        yield Attempt(solved(frozenset(influence)), nodes, is_exact=not border and not self._meets_edge(influence))
        while batches := self._batches(members := frozenset(influence), border):
            if self.deadline < time.monotonic() + self.messages.work([*members, *batches[0]]) / MOST_PER_SECOND:
                raise OutOfTime
            base, tried = solved(members), [solved(members.union(batch)) for batch in batches]
            changes = abs(np.array([each.value for each in tried]) - base.value)
            best = int(np.argmax((changes / np.maximum(base.size, 1e-300)).reshape(len(tried), -1).max(axis=1)))
            covered = sum(border[unit] for batch in batches for unit in batch) / sum(border.values())
            influence.update({unit: border[unit] for unit in batches[best]})
            border = self._border(influence)
            nodes, change = len(self.names(influence)), changes.sum(axis=0) / covered
            yield Attempt(
                tried[best], nodes, not border and not self._meets_edge(influence), change, loops.outlook(influence)
            )

    def _meets_edge(self, units: Iterable[int]) -> bool:
        return any(self.bearing(beyond) for unit in units for beyond in self.messages.edge.get(unit, ()))

    def _size(self, units: Iterable[int]) -> int:
        return math.prod([self.messages.units[unit].size for unit in units])

    def _fits(self, units: Collection[int]) -> bool:
        net, size = self.messages.net, self._size(units)
        if size > MAX_STATES or len(self.names(units)) > self.most_nodes:
            return False
        if size > CHEAP_STATES and self.messages.work(units) > MAX_WORK:
            return False
        slots = 1 + int(net.degrees[[self.messages.number[unit] for unit in units]].sum())
        return BYTES_PER_RATE * size * slots * (net.durations.size + len(units)) <= memory.allowance()

    def _affords(self, members: Collection[int], larger: Collection[int]) -> bool:
        """Stiff rates make the work grow as the cube of the states, so there it limits a batch too."""
        work = self.messages.work
        return self._fits(larger) and not (self.messages.is_stiff and work(larger) > MAX_GROWTH**2 * work(members))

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
            if (
                batches
                and self._size(larger := [*members, *batches[-1], unit]) <= room
                and self._affords(members, larger)
            ):
                batches[-1].append(unit)
            elif len(batches) == MAX_BATCHES:
                break
            elif self._fits([*members, unit]):
                batches.append([unit])
        return batches
