"""A question about finite times, answered from ever larger clusters."""

import math
import time
from collections.abc import Iterator
from functools import cache, cached_property, partial

import numpy as np

from sojourn import progress
from sojourn.engines.exact.measures import Result
from sojourn.engines.isolation import differences
from sojourn.engines.isolation.cluster import Cluster, Finite
from sojourn.engines.isolation.expectations import read
from sojourn.engines.isolation.growing import Growth
from sojourn.engines.isolation.loops import Arc, Loops
from sojourn.engines.isolation.messages import Messages, NoPath
from sojourn.engines.isolation.patches import Patches
from sojourn.engines.isolation.refining import Attempt, OutOfTime
from sojourn.engines.protocol import Options
from sojourn.model.expressions import Array
from sojourn.queries.questions import AtTimes, Query

EDGE_SHARE = 0.3
"""Of the tolerance: the most that the edge of a patch may bear on a question."""


class FiniteQuestion:
    def __init__(
        self, patches: Patches, query: Query, times: Array, unseen: set[int], options: Options, deadline: float
    ) -> None:
        """`unseen` are the ancestors of its nodes that are not behind the evidence."""
        self.patches, self.units, self.unseen = patches, patches.units, unseen
        self.measure, self.names, self.times = query.measure, query.sensitivity, times
        self.asked = self.units.grouping.units_of(self.measure.nodes)
        self.most_nodes, self.deadline = options.cluster_size or math.inf, deadline
        self.faintest = EDGE_SHARE * min(1e-2, max(options.tolerance))
        self._loops = cache(self._find_loops)
        self._varied = cache(self._vary)

    def attempts(self) -> Iterator[Attempt]:
        horizon = self.patches.horizon(self.times[-1], isinstance(self.measure, AtTimes) and self.measure.past)
        self.messages = self.patches.around(self.asked, self.unseen, horizon, self.deadline, self._suits)
        growth = Growth(self.messages, self._bears, self.most_nodes, self.deadline)
        yield from growth.attempts(self.asked, self._solve, self._loops(self.messages))

    def _bears(self, unit: int) -> bool:
        return unit in self.patches.behind or unit in self.unseen

    def _find_loops(self, messages: Messages) -> Loops:
        def arcs(unit: int) -> list[Arc]:
            return [arc for arc in messages.arcs(unit) if self._bears(arc.child)]

        edge = {unit for unit, beyond in messages.edge.items() if any(map(self._bears, beyond))}
        return Loops(self.asked, arcs, self.units.pace, 1 / (messages.horizon or 1.0), edge, self.faintest)

    def _suits(self, messages: Messages) -> bool:
        return not self._loops(messages).reaches_edge

    def _solve(self, members: frozenset[int]) -> Result:
        progress.report("Nodes in the cluster", len(self.units.grouping.names(members)))
        try:
            return read(self.units.grouping.model, self.measure, self.times, partial(self._with_slopes, members))
        except NoPath:
            raise self.patches.impossible(partial(self._follow, members)) from None

    def _cluster(self, messages: Messages, members: frozenset[int]) -> Cluster:
        if time.monotonic() > self.deadline:
            raise OutOfTime
        return Cluster(messages, members, self._bears, self.most_nodes)

    def _follow(self, members: frozenset[int], horizon: float) -> None:
        messages = self.patches.settled(self.messages.whole, horizon, self.deadline)
        if not self._cluster(messages, members).log_total() > -math.inf:
            raise NoPath

    def _with_slopes(self, members: frozenset[int], measure: Finite, times: Array) -> Result:
        def value(name: str, number: float) -> Array:
            return self._cluster(self._varied(name, number), members).solve(measure, times).value

        rows = [np.array(self._cluster(self.messages, members).solve(measure, times))[:, None]]
        if self.names:
            steps = np.where(self._scales < math.inf, self._scales, 1 / (self.messages.horizon or 1.0))
            slopes = np.array(
                [
                    differences.slope(partial(value, name), self.units.parameters[name], step)
                    for name, step in zip(self.names, steps, strict=True)
                ]
            )
            sizes = differences.slope_sizes(slopes, self._scales)
            rows.append(np.array([slopes, differences.ERROR * abs(slopes), sizes]))
        return Result(*np.concatenate(rows, axis=1).swapaxes(1, 2))

    @cached_property
    def _scales(self) -> Array:
        units = (family.unit for family in self.messages.families)
        return differences.scales(units, self.names, [self.units.parameters[name] for name in self.names])

    def _vary(self, name: str, value: float) -> Messages:
        """With the same steps and rounds, so that the answer changes smoothly."""
        base = self.messages
        other = Messages(self.units.replacing(name, value), base.whole, base.horizon, self.deadline, base.pace)
        other.settle(base.rounds)
        return other
