"""The families of a network, passing isolated matrices to one another until they agree."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sojourn import memory, progress
from sojourn.engines.exact.space import Recent
from sojourn.engines.isolation import passing
from sojourn.engines.isolation.assembly import Net, frame_of, scope_of
from sojourn.engines.isolation.families import Family, Units, flattened, offsets, targets_of
from sojourn.engines.isolation.loops import Arc, arcs_into
from sojourn.engines.isolation.refining import OutOfTime
from sojourn.engines.isolation.schedule import Schedule
from sojourn.engines.isolation.sweeping import MAX_DENSE
from sojourn.engines.isolation.units import TooWide
from sojourn.errors import ComputationError
from sojourn.evidence.timeline import Stretch, Weigh, is_uncertain
from sojourn.markov import threads
from sojourn.model.expressions import Array

SETTLED = 1e-3
"""A relative change in the marginals. What is left of it shows in the change between cluster sizes."""
UNDAMPED_ROUNDS, MAX_ROUNDS = 20, 400
WORK_PER_ENTRY = 400
MAX_WORK = 3e10
"""Multiplications in one pass over a cluster, which cannot be interrupted."""
STIFF_JUMPS = 1000
KEPT_STEPS = 20_000
WORK_PER_BATCH = 4e8
"""Multiplications between two looks at the clock."""


class NoPath(Exception):
    """No path meets the evidence. The arguments are the units whose families have none, where that is known."""


class Uncertain(NamedTuple):
    """An observation under Jeffrey's rule. Its table is a weighted sum of one for each alternative."""

    family: int
    event: Weigh
    table: Array
    alternatives: Array
    log_weights: Array

    def weigh(self, log_weights: Array) -> None:
        self.table[:] = np.exp(log_weights) @ self.alternatives

    def only(self) -> Iterator[None]:
        """Puts each alternative in the table in turn, and then what was there."""
        before = self.table.copy()
        for alternative in self.alternatives:
            self.table[:] = alternative
            yield
        self.table[:] = before


class Messages:
    """Covers time up to `horizon`, with no later evidence. Here units are numbered by their place in `units`."""

    def __init__(
        self, units: Units, whole: Collection[int], horizon: float, deadline: float, pace: float | None = None
    ) -> None:
        """Parents of the `whole` units that are not among them come in with their rates averaged over their own."""
        grouping, self.units, self.whole, self.horizon = units.grouping, units, whole, horizon
        self.included = included = sorted(set(whole).union(*(grouping.parents[unit] for unit in whole)))
        self._deadline = deadline
        self.number = {unit: number for number, unit in enumerate(included)}
        self.edge = {
            unit: beyond
            for unit in included
            if (
                beyond := [child for child in grouping.children[unit] if child not in whole]
                + [unit] * (unit not in whole and bool(grouping.parents[unit]))
            )
        }
        """For the units that lack some of their families, the units that those belong to."""
        self.families, flows = list[Family](), list[list[Array]]()
        for unit in included:
            progress.report("Tabling the nodes", len(flows), len(included))
            self._look_at_clock()
            self.families.append(Family(units, unit, alone=unit not in whole))
            flows.append(self._flows(unit))
        self._fastest = {unit: -min(m.min() for m in each) for unit, each in zip(included, flows, strict=True)}
        self.pace = float(max(self._fastest.values())) if pace is None else pace
        self.is_stiff = self.pace * horizon > STIFF_JUMPS
        self.schedule = Schedule(self.families, horizon, self.pace)
        self.strengths: dict[int, dict[int, float]] = defaultdict(dict)
        """How strongly each unit is linked to each that shares a family with it."""
        self.uncertain: list[Uncertain] = []
        self.net = self._net(flows)
        if any(self.work(family.scope) > MAX_WORK for family in self.families if math.prod(family.shape) > 64):
            raise TooWide.of(grouping.names(max((family.scope for family in self.families), key=grouping.size)))
        self.scopes = [frozenset(map(self.number.__getitem__, family.scope)) for family in self.families]
        self.holding = [links.tolist() for links in np.split(self.net.holders[self.net.links], self.net.links_at[1:-1])]
        """For each unit, the families that it is in."""
        self.rounds = 0
        self._arcs_into = cache(self._find_arcs_into)
        self._isolated = Recent(max(8, KEPT_STEPS // self.net.durations.size))

    def _look_at_clock(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def _flows(self, index: int) -> list[Array]:
        """The intensities after each moment, and last at the horizon, where nothing is ruled out any more."""
        unit, found = self.units[index], dict[Stretch, Array]()
        stretches = [moment.stretch for moment in unit.moments if moment.time <= self.horizon]
        stretches.append(Stretch(stretches[-1].parameters))
        for stretch in stretches:
            if stretch not in found:
                found[stretch] = unit.intensities(stretch)
        return [found[stretch] for stretch in stretches]

    def _net(self, flows: Sequence[list[Array]]) -> Net:
        schedule, steps = self.schedule, self.schedule.durations.size
        entries = sum(8 * sum(f.shape) + 2 for f in self.families)
        memory.require(
            8 * steps * entries,
            f"isolating {len(flows):,} nodes over {steps:,} steps of time",
            "Round the times of the evidence so that fewer are distinct, or use engine 'gibbs'",
        )
        versions = np.full((len(flows), steps), -1, np.int64)
        tables, targets, uncertain = [], [], []
        for number, (family, matrices) in enumerate(zip(self.families, flows, strict=True)):
            self._look_at_clock()
            times = [moment.time for moment in family.unit.moments]
            distinct = {id(matrix): matrix for matrix in matrices}
            position = {key: place for place, key in enumerate(distinct)}
            version, stack = np.array([position[id(matrix)] for matrix in matrices]), list(distinct.values())
            versions[number, schedule.spans] = version[
                np.searchsorted(times, schedule.starts[schedule.spans], "right") - 1
            ]
            versions[number, -1] = version[-1]
            for step, change in schedule.changes[number]:
                if change.event and is_uncertain(change.event):
                    uncertain.append((number, len(stack), change.event, change.matrices))
                versions[number, step] = len(stack)
                stack.append(change.matrices.sum(axis=0))
            stacked = np.array(stack)
            targets.append(targets_of(stacked))
            tables.append(family.tabled(stacked, targets[-1]))
            self._link(family, family.strengths(stacked))

        scopes, scopes_at = flattened([np.array([self.number[unit] for unit in f.scope]) for f in self.families])
        sizes = np.array([family.shape[0] for family in self.families])
        degrees = np.array([len(each) for each in targets])
        (flat_tables, tables_at), (flat_targets, targets_at) = flattened(tables, float), flattened(targets)
        for number, row, event, unweighted in uncertain:
            alternatives = self.families[number].tabled(unweighted, targets[number])
            table = flat_tables[tables_at[number] : tables_at[number + 1]].reshape(-1, alternatives.shape[1])[row]
            self.uncertain.append(Uncertain(number, event, table, alternatives, np.zeros(len(alternatives))))
        self.uncertain.sort(key=lambda each: each.event.causes[0].start)
        messages_at = offsets(steps * (1 + degrees[scopes]) * sizes[scopes])
        return Net(
            sizes,
            degrees,
            flat_targets,
            targets_at,
            scopes,
            scopes_at,
            np.repeat(np.arange(len(flows)), np.diff(scopes_at)),
            np.argsort(scopes, kind="stable"),
            offsets(np.bincount(scopes)),
            flat_tables,
            tables_at,
            versions,
            schedule.moving,
            schedule.durations,
            np.ones(messages_at[-1]),
            np.ones(messages_at[-1]),
            messages_at,
        )

    def work(self, units: Collection[int]) -> float:
        """About how many multiplications a pass over these units takes."""
        size = math.prod([self.units[unit].size for unit in units])
        slots = 1 + int(self.net.degrees[[self.number[unit] for unit in units]].sum())
        loads = np.maximum(self.net.durations, 0) * sum(self._fastest[unit] for unit in units)
        series = size * slots * (20 + 2 * loads)
        dense = size**2 * (12 * slots + np.log2(2 + loads) * (12 + size / 12)) if size <= MAX_DENSE else np.inf
        return float(np.minimum(series, dense).sum())

    def _link(self, family: Family, strengths: dict[int, float]) -> None:
        child = family.unit.index
        for parent, strength in strengths.items():
            for one, other in ((child, parent), (parent, child)):
                self.strengths[one][other] = self.strengths[one].get(other, 0.0) + strength

    def settle(self, rounds: int | None = None) -> None:
        """Every family works from the messages of the round before, so the number of threads changes nothing."""
        net, marginals = self.net, np.zeros(self.net.sent.size)
        work = WORK_PER_ENTRY * net.durations.size * sum(math.prod(family.shape) for family in self.families)
        count = len(self.families)
        edges = np.linspace(0, count, min(count, math.ceil(work / WORK_PER_BATCH)) + 1).astype(int).tolist()
        batches = [
            [(first + low, first + high) for low, high in threads.ranges(last - first, work / len(edges))]
            for first, last in pairwise(edges)
        ]

        def send(ranges: list[tuple[int, int]], piece: int) -> None:
            (first, last), keep = ranges[piece], 0.5 * (self.rounds > UNDAMPED_ROUNDS)
            changes.append(passing.send(net, first, last, self.rounds > 0, keep, marginals))

        for self.rounds in range(MAX_ROUNDS):
            progress.report("Passing isolated matrices", self.rounds)
            changes = [self._refit() if self.rounds else math.inf]
            for ranges in batches:
                threads.run(partial(send, ranges), len(ranges))
                self._look_at_clock()
            if np.isnan(changes).any():
                totals = map(self._log_total, range(count))
                raise NoPath(*(unit for unit, total in zip(self.included, totals, strict=True) if not total > -np.inf))
            passing.receive(net, 0, count)
            if self.rounds == rounds or (rounds is None and max(changes) < SETTLED):
                return
        raise ComputationError(
            f"the isolated matrices did not settle in {MAX_ROUNDS} rounds: the marginals still change by "
            f"{max(changes):.2g}. The nodes are too strongly coupled for this engine; use 'gibbs' or 'simulation'"
        )

    def _passes(self, family: int) -> tuple[Array, Array, float]:
        return passing.passes(self.net, frame_of(self.net, scope_of(self.net, family)), np.array([family]))

    def _log_total(self, family: int) -> float:
        return self._passes(family)[2]

    def arcs(self, unit: int) -> list[Arc]:
        """Those into and out of the unit, with the correlation of their ends in the posterior."""
        into = (self._arcs_into(family) for family in self.holding[self.number[unit]])
        return [arc for arcs in into for arc in arcs if unit in (arc.parent, arc.child)]

    def _find_arcs_into(self, number: int) -> list[Arc]:
        family, (forward, backward, _) = self.families[number], self._passes(number)
        return arcs_into(family.scope, (forward * backward)[2 * self.schedule.spans + 1].reshape(-1, *family.shape))

    def isolated(self, families: tuple[int, ...], kept: tuple[int, ...]) -> Array:
        """These families, solved together and isolated to some of their units, as a flat table."""

        def make() -> Array:
            chosen, units = np.array(families), frozenset[int]().union(*(self.scopes[f] for f in families))
            frame = frame_of(self.net, np.array(sorted(units)))
            forward, backward, _ = passing.passes(self.net, frame, chosen)
            return passing.isolated(self.net, frame, chosen, np.array(kept), forward, backward).ravel()

        return self._isolated.get((families, kept), make)

    def _refit(self) -> float:
        """One step of proportional fitting for each uncertain observation. Returns the largest."""
        largest = 0.0
        for each in self.uncertain:
            scores = np.array([self._log_total(each.family) for _ in each.only()])
            if not (scores > -np.inf).all():
                raise NoPath(self.included[each.family])
            fitted = np.log(each.event.alternatives.weights) - scores
            change = fitted - fitted.max() - each.log_weights
            each.log_weights[:] += change / (2 if self.rounds > UNDAMPED_ROUNDS else 1)
            each.weigh(each.log_weights)
            largest = max(largest, abs(change).max())
        return largest

    @contextmanager
    def reweighed(self, chosen: Sequence[Uncertain]) -> Iterator[None]:
        try:
            yield
        finally:
            for each in chosen:
                each.weigh(each.log_weights)
