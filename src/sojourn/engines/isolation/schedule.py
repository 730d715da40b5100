"""Time cut into steps that all units share: spans in which they move freely, and instants at which events apply."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import count, pairwise

import numpy as np

from sojourn.engines.isolation.families import Family
from sojourn.engines.isolation.units import OBSERVED, START, Change
from sojourn.model.expressions import Array

INSTANT = -1.0
"""The duration of a step that applies events."""
JUMPS_PER_SPAN = 0.4
MIN_SPANS, MAX_SPANS = 8, 24
GRADING = 2.0
"""Where spans are long beside the fastest rate, they shrink by this factor toward each event."""


class Schedule:
    """At one instant, at most one unit of any family moves, and nothing that reads it does anything.

    The last step is a span of no length at the horizon.
    """

    def __init__(self, families: Sequence[Family], horizon: float, pace: float) -> None:
        self.changes: list[list[tuple[int, Change]]] = [[] for _ in families]
        """For each family, the steps at which its unit changes."""
        self._families = families
        self._holding: dict[int, list[int]] = defaultdict(list)
        for number, family in enumerate(families):
            for unit in family.scope:
                self._holding[unit].append(number)
        due: dict[float, dict[tuple[int, ...], list[tuple[int, Change]]]] = defaultdict(lambda: defaultdict(list))
        depth = self._start_depths()
        for number, family in enumerate(families):
            for change in family.unit.changes:
                if change.time <= horizon and not _is_identity(change.matrices):
                    rank = (START, depth[family.unit.index]) if change.event is None else change.rank
                    due[change.time][rank].append((number, change))
        times = {0.0, horizon, *(m.time for family in families for m in family.unit.moments if m.time <= horizon)}

        starts, durations, observed = list[float](), list[float](), list[bool]()
        movers: list[tuple[int, int]] = []
        for time, following in pairwise([*sorted(times), horizon]):
            for rank, changes in sorted(due[time].items()):
                for moves, together in self._rounds(changes):
                    for number, change in together:
                        self.changes[number].append((len(starts), change))
                        movers += [(number, len(starts))] * moves
                    starts.append(time)
                    durations.append(INSTANT)
                    observed.append(rank[0] == OBSERVED)
            edges = _edges(time, following, horizon, pace)
            starts += edges[:-1]
            durations += np.diff(edges).tolist()
            observed += [False] * (len(edges) - 1)
        self.starts, self.durations, self.observed = np.array(starts), np.array(durations), np.array(observed)
        self.moving = np.zeros((len(families), len(starts)), bool)
        self.moving[tuple(np.array(movers, int).reshape(-1, 2).T)] = True
        self.moves = [np.flatnonzero(row).tolist() for row in self.moving]
        self.spans = np.flatnonzero(self.durations != INSTANT)

    def span_at(self, times: Array) -> Array:
        return self.spans[np.searchsorted(self.starts[self.spans], times, side="right") - 1]

    def _start_depths(self) -> Mapping[int, int]:
        parents = {}
        for family in self._families:
            grouping, unit = family.unit.grouping, family.unit.index
            drawn_after = (grouping.model.nodes[name].initial_parents for name in grouping.members[unit])
            parents[unit] = grouping.units_of(frozenset[str]().union(*drawn_after)).intersection(family.scope[1:])
        depth: dict[int, int] = {}
        for unit in TopologicalSorter(parents).static_order():
            depth[unit] = 1 + max((depth[parent] for parent in parents[unit]), default=0)
        return depth

    def _rounds(self, changes: Sequence[tuple[int, Change]]) -> Iterator[tuple[bool, list[tuple[int, Change]]]]:
        """Weights all at once, and then moves in as few rounds as a greedy colouring finds."""
        weights, rounds = [], defaultdict(list)
        taken: dict[int, set[int]] = defaultdict(set)
        for number, change in changes:
            if not (change.matrices * (1 - np.eye(change.matrices.shape[-1]))).any():
                weights.append((number, change))
                continue
            holding = self._holding[self._families[number].unit.index]
            used = set[int]().union(*(taken[family] for family in holding))
            rounds[free := next(colour for colour in count() if colour not in used)].append((number, change))
            for family in holding:
                taken[family].add(free)
        if weights:
            yield False, weights
        yield from ((True, together) for together in rounds.values())


def _is_identity(matrices: Array) -> bool:
    return len(matrices) == 1 and bool((matrices == np.eye(matrices.shape[-1])).all())


def _edges(start: float, end: float, horizon: float, pace: float) -> list[float]:
    """The ends of the spans between two moments."""
    if start == end:
        return [start, end]
    spans = math.ceil((end - start) / horizon * min(MAX_SPANS, max(MIN_SPANS, horizon * pace / JUMPS_PER_SPAN)))
    width, edges = (end - start) / spans, np.linspace(start, end, spans + 1).tolist()
    while width * pace > 1.25 * JUMPS_PER_SPAN:
        width /= GRADING
        edges += [start + width, end - width]
    return sorted(set(edges))
