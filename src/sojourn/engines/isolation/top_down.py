"""The long run by isolation from the top down, with iteration round the cycles that are too large to collapse."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from sojourn import progress
from sojourn.engines.isolation.families import Units
from sojourn.engines.isolation.grouping import components
from sojourn.engines.isolation.loops import Arc, Loops, arcs_into
from sojourn.engines.isolation.refining import Outlook, OutOfTime
from sojourn.engines.isolation.subnetwork import SteadyFamily, Subnetwork
from sojourn.engines.isolation.units import MAX_FAMILY_STATES, TooWide
from sojourn.errors import ComputationError, listed
from sojourn.model.expressions import Array

SETTLED = 1e-7
UNDAMPED_ROUNDS, MAX_ROUNDS = 30, 300
SEARCHED_ANCESTORS = 48
FIRST_DEPTH, FAINTEST_EDGE = 12, 1e-5
USUAL_ROUNDS, LONG_CYCLE = 10, 16
SHARED_PRIORITY = 8.0

Members = tuple[int, ...]


class Convergence(NamedTuple):
    """Of the iteration round one set of cycles: the largest relative change of a probability in each round."""

    nodes: tuple[str, ...]
    changes: tuple[float, ...]


class _Families(dict[int, SteadyFamily]):
    def __init__(self, units: Units) -> None:
        self.units = units

    def __missing__(self, unit: int) -> SteadyFamily:
        self[unit] = family = SteadyFamily(self.units, unit)
        return family


class TopDown:
    """Solves the `asked` units, holding no subnetwork of more than `limit` states unless one family is larger.

    Only those units are isolated that some subnetwork holds without all their parents.
    """

    def __init__(self, units: Units, asked: Iterable[int], depth: float = math.inf) -> None:
        """Ancestors over `depth` arcs away are averaged, not solved. The depth grows until they do not matter."""
        self.units, self.grouping, self.asked = units, units.grouping, sorted(asked)
        included = sorted(self.grouping.ancestors(self.asked))
        cycles = components(included, [(parent, unit) for unit in included for parent in self.grouping.parents[unit]])
        self._cycle = {unit: cycle for cycle in cycles for unit in cycle}
        self.families = _Families(units)
        self._deepen(depth)
        if self.size(self.asked) > MAX_FAMILY_STATES:
            raise TooWide.of(self.grouping.names(self.asked))

    def _deepen(self, depth: float) -> None:
        self._depth, self._near, layer = depth, set[int](), set(self.asked)
        while layer and (depth := depth - 1) >= 0:
            self._near |= layer
            layer = {parent for unit in sorted(layer) for parent in self.families[unit].scope} - self._near

    @property
    def solves(self) -> int:
        """About how many subnetworks an attempt solves, with the rounds of cycles too long to collapse."""
        return sum(USUAL_ROUNDS if len(self._cycle[unit]) > LONG_CYCLE else 1 for unit in self.families)

    def size(self, units: Iterable[int]) -> int:
        return math.prod(self.families[unit].shape[0] for unit in units)

    def solve(self, limit: int, most_nodes: float = math.inf, deadline: float = math.inf) -> None:
        self._limit, self._most_nodes, self._deadline = limit, most_nodes, deadline
        self._solve()
        while self._edge and self._loops_round().reaches_edge:
            self._deepen(2 * self._depth)
            self._solve()

    def _solve(self) -> None:
        self._edge: set[int] = set()
        self.parts: dict[Members, Subnetwork] = {}
        self._serves: dict[Members, list[int]] = defaultdict(list)
        self._home: dict[int, Members] = {}
        self.last = self._part(self._chosen(self.asked))
        waiting = list(self.last.isolated)
        while waiting:
            if (unit := waiting.pop()) not in self._near:
                self._edge.add(unit)
            elif unit not in self._home:
                self._home[unit] = members = self._chosen([unit], with_parents=True)
                self._serves[members].append(unit)
                waiting += self._part(members).isolated
        needs = {
            members: {self._home[unit] for unit in part.isolated if unit in self._home}
            for members, part in self.parts.items()
        }
        loops = components(sorted(needs), [(first, then) for then in needs for first in needs[then]])
        loop_of = {members: index for index, loop in enumerate(loops) for members in loop}
        before = {i: {loop_of[first] for then in loop for first in needs[then]} - {i} for i, loop in enumerate(loops)}
        self._loops = [loops[index] for index in TopologicalSorter(before).static_order()]
        self.convergence: list[Convergence] = []
        for done, loop in enumerate(self._loops):
            progress.report(f"Isolating subnetworks of {self._limit:,} states", done, len(loops))
            self._settle(loop)

    @property
    def error(self) -> float:
        """Relative, in the last subnetwork's probabilities, from the arithmetic and from stopping the iterations."""
        return sum(part.error for part in self.parts.values()) + 10 * SETTLED * len(self.convergence)

    @property
    def outlook(self) -> Outlook:
        return self._loops_round().outlook(self.last.members)

    def _loops_round(self) -> Loops:
        holders = {unit: part for part in self.parts.values() for unit in part.members if unit not in part.isolated}

        @cache
        def into(unit: int) -> list[Arc]:
            return arcs_into(self.families[unit].scope, holders[unit].marginal(self.families[unit])[None])

        def touching(unit: int) -> list[Arc]:
            return [
                arc
                for child in (unit, *self.grouping.children[unit])
                if child in holders
                for arc in into(child)
                if unit in arc[:2]
            ]

        return Loops(self.asked, touching, self.units.pace, 0.0, self._edge, FAINTEST_EDGE)

    def _part(self, members: Members) -> Subnetwork:
        if members not in self.parts:
            self.parts[members] = Subnetwork(self.families, members)
        return self.parts[members]

    def _fits(self, units: Iterable[int]) -> bool:
        units = set(units)
        return self.size(units) <= self._limit and len(self.grouping.names(units)) <= self._most_nodes

    def _chosen(self, seed: Sequence[int], with_parents: bool = False) -> Members:
        """The seed, its cycles if they fit, and then the ancestors that pull hardest on it, the shared ones first."""
        parents = self.grouping.parents
        held = {*seed, *(parents[seed[0]] if with_parents else ())}
        if all(len(self._cycle[unit]) <= math.log2(self._limit) for unit in seed):
            collapsed = {other for unit in seed for member in self._cycle[unit] for other in (member, *parents[member])}
            held = collapsed if self._fits(collapsed) else held
        shared, pulls = self._shared(held), defaultdict[int, float](float)

        def take(unit: int, weight: float) -> None:
            held.add(unit)
            for parent, strength in self.families[unit].pull.items():
                pulls[parent] += weight * strength / 2

        for unit in sorted(held):
            take(unit, 1.0)
        while fitting := [unit for unit in pulls if unit not in held and self._fits([*held, unit])]:
            best = max(fitting, key=lambda unit: pulls[unit] * (SHARED_PRIORITY if unit in shared else 1))
            take(best, pulls[best])
        return tuple(sorted(held))

    def _shared(self, held: set[int]) -> set[int]:
        """The near ancestors that reach these units by two ways, and those on the ways."""
        order, ways = sorted(held), Counter(held)
        for unit in order:
            for parent in self.grouping.parents[unit] if len(order) < SEARCHED_ANCESTORS else ():
                order += [parent] * (parent not in ways)
                ways[parent] += parent not in held or unit not in held
        shared = {unit for unit, count in ways.items() if count > 1}
        for unit in reversed(order):
            if not (shared - held).isdisjoint(self.grouping.parents[unit]):
                shared.add(unit)
        return shared

    def _settle(self, loop: Sequence[Members]) -> None:
        changes: list[float] = []
        for round_ in range(MAX_ROUNDS):
            changes.append(max([self._update(members, round_ >= UNDAMPED_ROUNDS) for members in loop]))
            if len(loop) == 1:
                return
            if changes[-1] < SETTLED:
                names = self.grouping.names(sorted({unit for members in loop for unit in self._serves[members]}))
                self.convergence.append(Convergence(tuple(names), tuple(changes)))
                return
        raise ComputationError(
            f"isolation round the cycles of {listed(self.grouping.names(loop[0]), 6)} did not settle: after "
            f"{MAX_ROUNDS} rounds it still changes by {changes[-1]:.2g}. Use engine 'simulation'"
        )

    def _update(self, members: Members, damped: bool) -> float:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        part, change = self.parts[members], 0.0
        part.solve(self.units.long_runs)
        for family in (self.families[unit] for unit in self._serves[members]):
            new, old = part.marginal(family), family.weights
            change = max(change, float((abs(new - old) / np.maximum(np.maximum(new, old), 1e-100)).max()))
            family.weights = (new + old) / 2 if damped else new
        return change

    def slopes(self, by_state: Array, by_rate: Array) -> dict[int, Array]:
        """From a number's slopes in the last subnetwork, those by every unit's rates, going from the bottom up."""
        by_unit = {unit: np.zeros(family.rates.shape) for unit, family in self.families.items()}
        owed: dict[int, Array] = {}

        def pull_back(part: Subnetwork, by_state: Array, by_rate: Array | float = 0.0) -> None:
            for unit, (by_own, by_weight) in zip(part.members, part.pulled_back(by_state, by_rate), strict=True):
                by_unit[unit] += by_own
                if by_weight is not None:
                    owed[unit] = owed.get(unit, 0.0) + by_weight

        pull_back(self.last, by_state, by_rate)
        for loop in reversed(self._loops):
            first = 0.0
            for _ in range(2 * MAX_ROUNDS):
                served = (unit for members in loop for unit in self._serves[members] if unit in owed)
                left = sum(float(abs(owed[unit] * self.families[unit].weights).sum()) for unit in served)
                if left <= SETTLED * (first := first or left):
                    break
                for members in reversed(loop):
                    part, due = self.parts[members], [unit for unit in self._serves[members] if unit in owed]
                    if due:
                        pull_back(part, sum(owed.pop(u).ravel()[part.place(self.families[u])] for u in due))  # type: ignore[arg-type]
            else:
                raise ComputationError("the derivatives round a cycle did not settle. Use engine 'simulation'")
        return by_unit
