"""The correlation that a cluster misses: that which reaches the question by two ways, one of them from outside.

Growing a cluster shows nothing of such a loop until all of it is inside, so the changes between sizes cannot be trusted
alone. As in path analysis, a loop is taken to carry the product of the correlations along it.
"""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sojourn.engines.isolation.refining import Outlook
from sojourn.markov.numbers import TINY, Array

FAINTEST = 1e-3
"""A unit with a weaker way to the question is not followed. A loop through it would carry the square of this."""
NOWHERE = -1
EFFECT = 8.0
"""The relative error of an answer for each unit of correlation missed. On random networks it is seldom more."""


class Arc(NamedTuple):
    parent: int
    child: int
    correlation: float


class Loops:
    """Each link that is not on a strongest way to the question closes one loop.

    `pace` is how fast a unit forgets its state. `slowest` is the least frequency that the question has time for.
    Nothing is known beyond the `edge`, so it may bear on the question no more than `faintest`.
    """

    def __init__(
        self,
        asked: Iterable[int],
        arcs: Callable[[int], Iterable[Arc]],
        pace: Callable[[int], float],
        slowest: float,
        edge: Collection[int] = (),
        faintest: float = FAINTEST,
    ) -> None:
        self._pace: Callable[[int], float] = lambda unit: pace(unit) + slowest + TINY
        self._before: dict[int, int] = {}
        self._links: dict[int, dict[int, Arc]] = {}
        waiting = [(-1.0, unit, NOWHERE) for unit in sorted(asked)]
        least = min(faintest, FAINTEST) if edge else FAINTEST
        self._from_edge = 0.0
        while waiting:
            weight, unit, before = heapq.heappop(waiting)
            if unit not in self._before:
                self._before[unit] = before
                self._from_edge += -weight * (unit in edge)
                touching = sorted(arcs(unit), key=self._carried)
                self._links[unit] = {arc.parent + arc.child - unit: arc for arc in touching}
                pairs = {arc[:2] for arc in touching}
                for other, arc in self._links[unit].items():
                    # Where each follows the other, neither lags, and their correlation is all that is carried.
                    carried = arc.correlation if (arc.child, arc.parent) in pairs else self._carried(arc)
                    if other not in self._before and -weight * carried > least:
                        heapq.heappush(waiting, (weight * carried, other, unit))
        self.reaches_edge = self._from_edge > faintest
        self._frequency = self._frequencies()
        self._loops = [
            self._loop(unit, other)
            for unit, links in self._links.items()
            for other in links
            if unit < other and other in self._before and self._before[unit] != other and self._before[other] != unit
        ]

    def outlook(self, members: Collection[int]) -> Outlook:
        crossing = (arc for unit in members for other, arc in self._links.get(unit, {}).items() if other not in members)
        missed = sum(weight for units, weight in self._loops if not units.issubset(members))
        return Outlook(EFFECT * missed + self._from_edge, max(map(self._carried, crossing), default=0.0))

    def _carried(self, arc: Arc, frequency: float = 0.0) -> float:
        """A child lags behind its parent's own jumps, but follows slower swings more closely than that suggests."""
        parent, child = self._pace(arc.parent), self._pace(arc.child)
        return min(1.0, arc.correlation * (child + parent) / (child + min(frequency, parent)))

    def _frequencies(self) -> dict[int, float]:
        """How slowly each unit swings: at its own pace, or at that of a slow ancestor which it follows."""
        frequency = {unit: self._pace(unit) for unit in self._before}
        for unit in reversed(self._before):
            for arc in self._links[unit].values():
                if arc.child == unit and arc.parent in frequency:
                    share = self._carried(arc, frequency[arc.parent]) ** 2
                    frequency[unit] = min(
                        frequency[unit], self._pace(unit) ** (1 - share) * frequency[arc.parent] ** share
                    )
        return frequency

    def _loop(self, one: int, other: int) -> tuple[set[int], float]:
        arcs = [self._links[one][other]]
        for unit in (one, other):
            while (before := self._before[unit]) != NOWHERE:
                arcs.append(self._links[unit][before])
                unit = before
        units = {unit for arc in arcs for unit in arc[:2]}
        sources = units.difference(arc.child for arc in arcs) or units
        frequency = min(map(self._frequency.__getitem__, sources))
        return units, math.prod([self._carried(arc, frequency) for arc in arcs])


def arcs_into(scope: Sequence[int], masses: Array) -> list[Arc]:
    """`masses` are by time and then by each unit of a family. The time of the strongest correlation counts."""
    found = []
    for axis, parent in enumerate(scope[1:], 2):
        pairs = np.moveaxis(masses, axis, 2).reshape(len(masses), masses.shape[1], masses.shape[axis], -1)
        # A parent may matter only together with the others, as in an exclusive or.
        found.append(Arc(parent, scope[0], max(_contingency(pairs), _contingency(pairs.sum(axis=3, keepdims=True)))))
    return found


def _contingency(pairs: Array) -> float:
    """The root mean square contingency of axes 1 and 2 given axis 3, which for two states each is the correlation."""
    with np.errstate(all="ignore"):
        shares = pairs / pairs.sum(axis=(1, 2, 3), keepdims=True)
        apart = shares.sum(1, keepdims=True) * (shares.sum(2, keepdims=True) / shares.sum((1, 2), keepdims=True))
        squares = np.where(apart > 0, (shares - apart) ** 2 / apart, 0.0)
    return min(1.0, float(squares.sum(axis=(1, 2, 3)).max())) ** 0.5
