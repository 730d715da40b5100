"""Which part of the network passes isolated matrices for a question, and the refusal of impossible evidence.

All units of one part step through all its times of evidence. Where those are many, the network is therefore cut into
overlapping patches, which keeps the cost in proportion to the nodes.
"""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial

from sojourn.engines.exact.space import Recent
from sojourn.engines.isolation.families import Units
from sojourn.engines.isolation.messages import Messages, NoPath
from sojourn.engines.isolation.refining import OutOfTime
from sojourn.engines.isolation.units import TooWide
from sojourn.errors import ComputationError, InputError, SojournError, listed

FEW_TIMES = 48
PATCH_UNITS, CHECKED_UNITS = 48, 16
KEPT_PATCHES = 64


class Patches:
    def __init__(self, units: Units, behind: set[int]) -> None:
        """`behind` are the units that are observed, and their ancestors."""
        self.units, self.grouping, self.behind = units, units.grouping, behind
        self.observations = [observation for seen in self.grouping.observations for observation in seen]
        self.times = sorted({time for each in self.observations for time in (each.start, each.end)})
        self.known = max(self.times, default=0.0)
        self._cuts = len(self.times) > FEW_TIMES and len(behind) > 2 * PATCH_UNITS
        self._checked = False
        self._recent = Recent(3)

    def check(self, deadline: float) -> None:
        try:
            if not self._cuts:
                self._whole(self.known, set(), deadline)
            elif not self._checked:
                self._check_in_patches(deadline)
        except OutOfTime:
            raise ComputationError("the time limit was reached before the evidence was checked") from None
        self._checked = True

    def _check_in_patches(self, deadline: float) -> None:
        waiting, failing = set(self.behind), []
        for unit in sorted(self.behind):
            if unit in waiting:
                follow = partial(self.settled, near := self._near([unit], set(), CHECKED_UNITS), deadline=deadline)
                waiting -= near
                try:
                    follow(self.known)
                except NoPath:
                    failing.append(follow)
        if failing:
            raise self.impossible(lambda horizon: [follow(horizon) for follow in failing])

    def horizon(self, until: float, past: bool) -> float:
        """Times after the evidence share a few horizons, so that most questions find their matrices ready."""
        if until > self.known:
            return self.known + 2.0 ** math.ceil(math.log2(until - self.known))
        return until if past else self.known

    def around(
        self, asked: set[int], unseen: set[int], horizon: float, deadline: float, suits: Callable[[Messages], bool]
    ) -> Messages:
        """`unseen` are the ancestors of `asked` that are not behind the evidence. `suits` judges a patch's edge."""
        if not self._checked and (self._cuts or horizon < self.known):
            self.check(deadline)
        if not self._cuts:
            return self._whole(horizon, unseen, deadline)
        kept: deque[Messages] = self._recent.get(horizon, lambda: deque(maxlen=KEPT_PATCHES))
        for patch in kept:
            if patch.number.keys() >= asked and suits(patch):
                return patch
        size = PATCH_UNITS
        while not suits(patch := self._or_refused(self._near(asked, unseen, size), horizon, deadline)):
            size *= 2
        kept.appendleft(patch)
        return patch

    def _near(self, units: Iterable[int], unseen: set[int], size: int) -> set[int]:
        found = set(order := sorted(units))
        for unit in order:
            if len(order) >= size:
                break
            others = {*self.grouping.parents[unit], *self.grouping.children[unit]} - found
            order += (new := sorted(other for other in others if other in self.behind or other in unseen))
            found.update(new)
        return found

    def _whole(self, horizon: float, unseen: set[int], deadline: float) -> Messages:
        """A first question tables only what it needs. One that needs more tables everything, so that none follows."""
        kept: list[Messages] = self._recent.get(horizon, list)
        if kept and not kept[0].number.keys() >= unseen:
            with suppress(TooWide):
                kept[:] = [self._or_refused(range(len(self.grouping.members)), horizon, deadline)]
        if not kept or not kept[0].number.keys() >= unseen:
            kept[:] = [self._or_refused(self.behind | unseen, horizon, deadline)]
        return kept[0]

    def _or_refused(self, whole: Collection[int], horizon: float, deadline: float) -> Messages:
        try:
            return self.settled(whole, horizon, deadline)
        except NoPath:
            raise self.impossible(partial(self.settled, whole, deadline=deadline)) from None

    def settled(self, whole: Collection[int], horizon: float, deadline: float) -> Messages:
        messages = Messages(self.units, whole, horizon, deadline)
        messages.settle()
        return messages

    def impossible(self, follow: Callable[[float], object]) -> SojournError:
        """Finds the first time up to which `follow` meets no path."""

        def fails(horizon: float) -> bool:
            try:
                follow(horizon)
            except NoPath:
                return True
            return False

        times = self.times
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
