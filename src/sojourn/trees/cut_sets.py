"""The most probable minimal cut sets, by a best-first search that never lists the others."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, combinations, count, product
from typing import NamedTuple

from sojourn.engines.exact.structure import Nodes
from sojourn.trees.logic import Logic

MAX_STEPS = 200_000
TUNING_TURNS = 40

Family = dict[Nodes, float]
"""Minimal sets of events, each with its probability, the greatest first."""
Families = Callable[[frozenset[int]], Family]
"""Those that make some leaves of one part hold together."""
Edge = tuple[int, int]
"""A gate and one of its children."""


class _Choice(NamedTuple):
    """So many more children of a gate must fail, among those from `first` on."""

    gate: int
    needed: int
    first: int


class _Partial(NamedTuple):
    leaves: frozenset[int]
    opened: frozenset[int]
    pending: tuple[_Choice, ...]


class CutSets:
    """A cost is minus the log of a probability. A part's cost is spread over its paths to the top, so that the sum
    over any way of failing the top is never too high, however often that way meets the part.
    """

    def __init__(self, logic: Logic, families: Families) -> None:
        self.logic, self.families = logic, families
        self.is_complete = True
        """Whether the search ran its course."""
        best = {leaf: max(families(frozenset([leaf])).values(), default=0.0) for leaf in logic.leaves}
        self.costs = {leaf: -math.log(chance) if chance else math.inf for leaf, chance in best.items()}
        self.leaves_of: dict[Nodes, list[int]] = defaultdict(list)
        self.paths = defaultdict(float, {logic.top: 1.0})
        for gate, vote in reversed(logic.votes.items()):
            for child in vote.children:
                self.paths[child] += self.paths[gate]
        for leaf, (part, _) in logic.leaves.items():
            self.leaves_of[part].append(leaf)
        shares = self._tuned_shares()
        self._price(shares)
        self.shared_parts = {logic.leaves[leaf].part for _, leaf in shares}
        self.shared: dict[tuple[int, int], Counter[Nodes]] = {}
        """By gate and position, the share of each part's cost that lies below the children from there on."""
        for gate, children in self.children.items():
            ahead = Counter[Nodes]()
            for position, child in reversed(list(enumerate(children))):
                if (gate, child) in shares:
                    ahead = ahead + Counter({logic.leaves[child].part: shares[gate, child]})
                elif below := self.shared.get((child, 0)):
                    ahead = ahead + below
                self.shared[gate, position] = ahead

    def _tuned_shares(self) -> dict[Edge, float]:
        """Any spread is valid, but cost that is left on paths which the leading sets avoid makes the search long."""
        groups = [
            {(gate, leaf): 1.0 for leaf in leaves for gate in self.logic.parents[leaf]}
            for leaves in self.leaves_of.values()
            if sum(map(self.paths.__getitem__, leaves)) > 1
        ]
        highest, best = 0.0, dict[Edge, float]()
        for turn in range(TUNING_TURNS if groups else 0):
            totals = [sum(self.paths[gate] * weight for (gate, _), weight in group.items()) for group in groups]
            shares = {e: weight / total for g, total in zip(groups, totals, strict=True) for e, weight in g.items()}
            if (least := self._price(shares)) >= highest:
                highest, best = least, shares
            cheapest = {self.logic.top}
            for gate, (needed, _) in reversed(self.logic.votes.items()):
                cheapest.update(self.children[gate][:needed] if gate in cheapest else ())
            for group in groups:
                for gate, leaf in group:
                    if gate in cheapest and leaf in self.children[gate][: self.logic.votes[gate].needed]:
                        group[gate, leaf] *= 1 + 8 / (4 + turn)
        return best

    def _price(self, shares: Mapping[Edge, float]) -> float:
        """Sort each gate's inputs by the least that they can cost, and return that of the top."""
        least = dict(self.costs)
        self.children: dict[int, tuple[int, ...]] = {}
        self.prices: dict[int, tuple[float, ...]] = {}
        for gate, (needed, children) in self.logic.votes.items():
            priced = sorted((least[child] * shares.get((gate, child), 1.0), child) for child in children)
            self.prices[gate], self.children[gate] = zip(*priced, strict=True)
            least[gate] = self._least(_Choice(gate, needed, 0))
        return least[self.logic.top]

    def leading(self, most: int) -> Family:
        found: Family = {}
        later = count(0, -1)  # Among equal bounds the newest goes first, which finishes one set before the next.
        start = self._taking(_Partial(frozenset(), frozenset(), ()), self.logic.top)
        heap: list[tuple[float, int, _Partial | tuple[Nodes, float]]] = [(self._bound(start), 0, start)]
        while heap and len(found) < most and heap[0][0] < math.inf:
            if next(later) < -MAX_STEPS:
                self.is_complete = False
                break
            entry = heapq.heappop(heap)[2]
            if not isinstance(entry, _Partial):
                if not any(known <= entry[0] for known in found) and self._is_minimal(entry[0]):
                    found[entry[0]] = entry[1]
            elif entry.pending:
                for partial in self._following(entry):
                    heapq.heappush(heap, (self._bound(partial), next(later), partial))
            else:
                for events, chance in self._completions(entry.leaves, most):
                    heapq.heappush(heap, (round(-math.log(chance), 9), next(later), (events, chance)))
        return dict(sorted(found.items(), key=lambda entry: (-entry[1], sorted(entry[0]))))

    def _least(self, choice: _Choice) -> float:
        cheapest = self.prices[choice.gate][choice.first : choice.first + choice.needed]
        return sum(cheapest) if len(cheapest) == choice.needed else math.inf

    def _bound(self, partial: _Partial) -> float:
        paid: dict[Nodes, float] = {}
        for leaf in partial.leaves:
            part = self.logic.leaves[leaf].part
            paid[part] = max(self.costs[leaf], paid.get(part, 0.0))
        total = sum(map(self._least, partial.pending))
        ahead = [shares for gate, _, first in partial.pending if (shares := self.shared.get((gate, first)))]
        for part, cost in paid.items():
            again = sum(shares.get(part, 0.0) for shares in ahead) if part in self.shared_parts else 0.0
            total += cost * max(0.0, 1 - again) if cost < math.inf else cost
        return round(total, 9)

    def _taking(self, partial: _Partial, element: int) -> _Partial:
        if element in self.logic.leaves:
            return partial._replace(leaves=partial.leaves | {element})
        if element in partial.opened:
            return partial
        choice = _Choice(element, self.logic.votes[element].needed, 0)
        return _Partial(partial.leaves, partial.opened | {element}, (*partial.pending, choice))

    def _following(self, partial: _Partial) -> Iterator[_Partial]:
        *others, (gate, needed, first) = partial.pending
        child = self.children[gate][first]
        if child not in partial.leaves and child not in partial.opened:  # Or it comes free, and nothing is better.
            yield partial._replace(pending=(*others, _Choice(gate, needed, first + 1)))
        rest = [_Choice(gate, needed - 1, first + 1)] * (needed > 1)
        yield self._taking(partial._replace(pending=(*others, *rest)), child)

    def _completions(self, leaves: frozenset[int], most: int) -> list[tuple[Nodes, float]]:
        sets: list[tuple[Nodes, float]] = [(frozenset(), 1.0)]
        for part in {self.logic.leaves[leaf].part for leaf in leaves}:
            family = self.families(leaves.intersection(self.leaves_of[part]))
            joined = ((events | more, p * q) for events, p in sets for more, q in family.items() if p * q > 0)
            sets = heapq.nlargest(10 * most, joined, key=lambda entry: entry[1])
        return sets

    def _is_minimal(self, events: Nodes) -> bool:
        parts = [part for part in self.leaves_of if not part.isdisjoint(events)]
        for smaller in (events - {event} for event in events):
            if any(self.logic.fails(chain(*leaves)) for leaves in product(*(self._within(p, smaller) for p in parts))):
                return False
        return True

    def _within(self, part: Nodes, events: Nodes) -> list[tuple[int, ...]]:
        """The largest groups of the part's leaves that these events can make hold together."""

        def can_hold(leaves: tuple[int, ...]) -> bool:
            return not leaves or any(needed <= events for needed in self.families(frozenset(leaves)))

        each = [leaf for leaf in self.leaves_of[part] if can_hold((leaf,))]
        groups: list[tuple[int, ...]] = []
        for size in range(len(each), -1, -1):
            fresh = (g for g in combinations(each, size) if not any(set(g) <= set(larger) for larger in groups))
            groups += list(filter(can_hold, fresh))
            if groups and len(groups[0]) == len(each):
                break
        return groups
