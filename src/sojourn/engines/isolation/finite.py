"""Questions about finite times: isolated matrices for the whole network, and growing clusters round each question."""

import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from sojourn import progress
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.space import Recent
from sojourn.engines.isolation import differences
from sojourn.engines.isolation.cluster import Cluster, Finite
from sojourn.engines.isolation.families import Units
from sojourn.engines.isolation.growing import Growth
from sojourn.engines.isolation.messages import Messages, NoPath
from sojourn.engines.isolation.refining import Attempt, OutOfTime
from sojourn.engines.isolation.units import TooWide
from sojourn.errors import ComputationError, InputError, SojournError, listed
from sojourn.model.expressions import Array

Solve = Callable[[Finite, Array], Result]


class FiniteTimes:
    def __init__(self, units: Units, behind: set[int]) -> None:
        """`behind` are the units that are observed, and their ancestors."""
        self.units, self.grouping, self.behind = units, units.grouping, behind
        self.observations = [observation for seen in self.grouping.observations for observation in seen]
        self.known = max((observation.end for observation in self.observations), default=0.0)
        self._recent = Recent(3)

    def check(self, deadline: float) -> None:
        try:
            self.messages(self.known, set(), deadline)
        except OutOfTime:
            raise ComputationError("the time limit was reached before the evidence was checked") from None

    def messages(self, horizon: float, unseen: set[int], deadline: float) -> Messages:
        """A first question tables only what it needs. One that needs more tables everything, so that none follows."""
        kept: list[Messages] = self._recent.get(horizon, list)
        if kept and kept[0].number.keys() >= unseen:
            return kept[0]
        try:
            if kept:
                with suppress(TooWide):
                    kept[:] = [_settled(self.units, range(len(self.grouping.members)), horizon, deadline)]
                    return kept[0]
            kept[:] = [_settled(self.units, sorted(self.behind | unseen), horizon, deadline)]
        except NoPath:
            raise self._impossible(partial(_settled, self.units, sorted(self.behind), deadline=deadline)) from None
        return kept[0]

    def attempts(
        self,
        read: Callable[[Solve], Result],
        nodes: frozenset[str],
        until: float,
        past: bool,
        unseen: set[int],
        names: Sequence[str],
        most_nodes: float,
        deadline: float,
    ) -> Iterator[Attempt]:
        """`unseen` are the nodes' ancestors that are not behind the evidence. `names` are those to differentiate by."""
        if past and self.observations:
            self.check(deadline)
        # Later times share a few horizons, so that most questions find their matrices ready.
        later = self.known + 2.0 ** math.ceil(math.log2(until - self.known)) if until > self.known else self.known
        messages = self.messages(until if past and until < self.known else later, unseen, deadline)

        values = [self.units.parameters[name] for name in names]
        scales = (
            differences.scales((family.unit for family in messages.families), names, values) if names else np.zeros(0)
        )
        steps = np.where(scales < math.inf, scales, 1 / (messages.horizon or 1.0))

        def bearing(unit: int) -> bool:
            return unit in self.behind or unit in unseen

        @cache
        def varied(name: str, value: float) -> Messages:
            other = Messages(
                self.units.replacing(name, value), messages.included, messages.horizon, deadline, messages.pace
            )
            other.settle(messages.rounds)
            return other

        def solve(members: frozenset[int], measure: Finite, times: Array) -> Result:
            def value(name: str, number: float) -> Array:
                if time.monotonic() > deadline:
                    raise OutOfTime
                return Cluster(varied(name, number), members, bearing, most_nodes).solve(measure, times).value

            rows = [np.array(Cluster(messages, members, bearing, most_nodes).solve(measure, times))[:, None]]
            if names:
                slopes = np.array(list(map(differences.slope, (partial(value, name) for name in names), values, steps)))
                rows.append(
                    np.array([slopes, differences.ERROR * abs(slopes), differences.slope_sizes(slopes, scales)])
                )
            return Result(*np.concatenate(rows, axis=1).swapaxes(1, 2))

        def solved(members: frozenset[int]) -> Result:
            progress.report("Nodes in the cluster", len(self.grouping.names(members)))
            if time.monotonic() > deadline:
                raise OutOfTime
            try:
                return read(partial(solve, members))
            except NoPath:
                raise self._impossible(partial(self._follow, messages.included, members, bearing, deadline)) from None

        yield from Growth(messages, bearing, most_nodes).attempts(self.grouping.units_of(nodes), solved)

    def _follow(
        self,
        included: Sequence[int],
        members: frozenset[int],
        bearing: Callable[[int], bool],
        deadline: float,
        horizon: float,
    ) -> None:
        cluster = Cluster(_settled(self.units, included, horizon, deadline), members, bearing, 0)
        if not cluster.log_total() > -math.inf:
            raise NoPath

    def _impossible(self, follow: Callable[[float], object]) -> SojournError:
        """Finds the first time up to which `follow` meets no path."""

        def fails(horizon: float) -> bool:
            try:
                follow(horizon)
            except NoPath:
                return True
            return False

        times = sorted({time for observation in self.observations for time in (observation.start, observation.end)})
        if (first := bisect_left(times, True, key=fails)) == len(times):
            return ComputationError(
                "the isolation engine's numbers left the range of floating point. Use engine 'gibbs' or 'exact'"
            )
        then = [each for each in self.observations if each.start <= times[first] <= each.end]
        try:
            follow(times[first])
        except NoPath as error:
            near = {name for unit in error.args for name in self.grouping.names([unit, *self.grouping.parents[unit]])}
            then = [each for each in then if each.node in near] or then
        culprit, *others = sorted(then, key=lambda each: times[first] not in (each.start, each.end) or -each.start)
        also = f" (with {listed(map(str, others), 3)})" if others else ""
        return InputError.at(
            culprit.place,
            f"'{culprit}' is impossible{also}: no path of the model meets both it and the evidence and actions up to "
            "then. Correct the observation, or the rates that rule it out",
        )


def _settled(units: Units, included: Sequence[int], horizon: float, deadline: float) -> Messages:
    messages = Messages(units, included, horizon, deadline)
    messages.settle()
    return messages
