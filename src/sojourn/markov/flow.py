"""Moving vectors through time, by whichever method costs least."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Generic, Literal, cast

import numpy as np

from sojourn.errors import ComputationError
from sojourn.markov import series
from sojourn.markov.costs import MAX_TERMS, Costs
from sojourn.markov.doubted import Doubted
from sojourn.markov.generator import Generator
from sojourn.markov.ladder import Ladder
from sojourn.markov.leaps import Leap
from sojourn.markov.numbers import EPS, Array, M, Scaled, Tolerance, Unsolved

DEEP = 64
"""A chain deeper than this may ring for long, at frequencies that one leap would take for modes that have died."""
FIRST_DEEP_JUMPS = 500
"""Over so few jumps nothing rings for long. Later leaps are at most three times the time that has passed."""
MAX_REMEMBERED_STATES = 2**23

Forced = Literal["dense", "series", "stiff"] | None


@dataclass(frozen=True)
class Method(Generic[M]):
    number: type[M]
    tolerance: Tolerance
    truncation: float = EPS
    """The relative error that one series, leap or iteration may leave."""
    forced: Forced = None
    pieces: int = 1
    """Leaps to a stretch of time. More of them hold more entries to their own size."""
    leapt: list[bool] = field(default_factory=list, init=False, compare=False)
    """Not empty once any flow has leapt."""


class Flow(Generic[M]):
    def __init__(self, generator: Generator, method: Method[M]) -> None:
        self.generator = generator
        self.method = method
        self.number = method.number
        self.truncation = method.truncation
        self.count = generator.size if generator.allowed is None else int(np.count_nonzero(generator.allowed))
        self._spent = 0.0
        self._steps: dict[bool, series.Step] = {}
        self._latest: dict[bool, tuple[M, float, M]] = {}

    def advance(self, vector: M, duration: float, backward: bool = False) -> M:
        """The vector `duration` later, or with `backward` that much earlier."""
        if not duration:
            return vector if self.generator.allowed is None else vector.times(self.generator.allowed)
        if (latest := self._latest.get(backward)) and latest[0] is vector and latest[1] == duration:
            return latest[2]
        if self.prefers_ladder(duration):
            result = self.rows(vector, np.array([duration]), backward)[0]
        elif self.prefers_leap(duration / self.method.pieces):
            result = self._by_leaps(vector, duration, backward)
        else:
            result = vector.linearly(lambda part: self.by_series(part, duration, backward))
        if isinstance(result, Doubted):
            result = cast(M, result.folded(self.truncation))
        else:
            result = result.without_slack(self.generator.allowed)
        if self.count <= MAX_REMEMBERED_STATES:  # Queries often share their time.
            self._latest[backward] = vector, duration, result
        return result

    def rows(self, vector: M, durations: Array, backward: bool = False) -> M:
        """The vector after each of the durations, by the ladder."""
        inner = vector.rearranged(self.generator.gather)
        return inner.linearly(lambda v: self.ladder.apply(v, durations, backward)).rearranged(self.generator.scatter)

    def leap(self, vector: M, durations: Array, backward: bool = False) -> Leap:
        """Raises `Unsolved` if the durations are too long for one."""
        self.method.leapt[:] = [True]
        self._spent += self._leap_cost
        thorough = self.method.pieces > 1
        return Leap.of(self.generator, cast(Scaled, vector), durations, backward, 3 * self.truncation, thorough)

    @property
    def leaps_at_once(self) -> bool:
        return self.method.pieces == 1 and self.generator.depth <= DEEP

    def _by_leaps(self, vector: M, duration: float, backward: bool) -> M:
        """A leap that fails is shortened, until the series is the cheaper way."""
        left, span, deep = duration, math.inf, self.generator.depth > DEEP
        while left > 0:
            done = duration - left
            longest = max(FIRST_DEEP_JUMPS / self.generator.pace, 3 * done) if deep else math.inf
            span = min(span, longest, duration / self.method.pieces)
            span = left if left < 1.01 * span else span
            if self.prefers_leap(span) and span > duration / MAX_TERMS**2:
                try:
                    vector = cast(M, self.leap(vector, np.array([span]), backward).last(self.truncation))
                except Unsolved:
                    span /= 8
                    continue
            else:
                span = min(left, max(span, done, 1 / self.generator.pace))
                vector = vector.linearly(partial(self.by_series, duration=span, backward=backward))
            left, span = left - span, 4 * span
        return vector

    def by_series(
        self, vector: M, duration: float, backward: bool, each_term: Callable[[Array], None] | None = None
    ) -> M:
        generator = self.generator
        if series.expected_terms(generator.pace, duration) > MAX_TERMS:
            raise ComputationError(
                f"{self.count:,} states with rates up to {generator.pace:.3g} over a time of {duration:.3g} take too "
                "many steps. Ask about a shorter time or about the long run (inf), or make the fastest nodes immediate"
            )
        if not self.count:
            return vector.times(np.zeros(1))
        if backward not in self._steps:
            make = series.matrix_free_step if generator.rates.is_matrix_free else series.listed_step
            self._steps[backward] = make(generator, backward)
        self._spent += self._series_cost(duration)
        if generator.rates.is_matrix_free:
            start = vector if generator.allowed is None else vector.times(generator.allowed)
            return self._sum(start, duration, backward, each_term)
        observer = each_term and (lambda term: each_term(generator.scatter(term)))
        return self._sum(vector.rearranged(generator.gather), duration, backward, observer).rearranged(
            generator.scatter
        )

    def prefers_ladder(self, duration: float, points: int = 1) -> bool:
        """Whether the ladder is cheaper, counting what the other methods have cost so far toward building it."""
        cost, building = self._costs.ladder(duration, points, len(self.ladder.rungs) if "ladder" in vars(self) else 0)
        if self.method.forced:
            return self.method.forced == "dense" and building < math.inf
        using = cost.seconds_if_it_fits
        alternative = min(self._series_cost(duration), self._leap_cost * self.method.pieces) * (1 if points == 1 else 3)
        return using < alternative and building + using < alternative + self._spent

    def prefers_leap(self, duration: float) -> bool:
        """Whether one leap is cheaper than the series."""
        if self.method.forced == "stiff" and self.number is Scaled and self.method.pieces < 100:
            return duration * self.generator.pace > 1
        return self._series_cost(duration) > self._leap_cost

    @cached_property
    def _costs(self) -> Costs:
        rates = self.generator.rates
        if rates.is_matrix_free:
            return Costs(self.count, rates.entries, self.generator.pace, True)
        return Costs(self.count, self.generator.edges.entries, self.generator.pace, False)

    @cached_property
    def _leap_cost(self) -> float:
        can_leap = self.number is Scaled and self.method.forced != "series"
        return self._costs.leap().seconds_if_it_fits if can_leap else math.inf

    @cached_property
    def ladder(self) -> Ladder[M]:
        return Ladder(self.generator, self.number)

    def _series_cost(self, duration: float) -> float:
        return self._costs.series(duration).seconds

    def _sum(self, start: M, duration: float, backward: bool, each_term: Callable[[Array], None] | None) -> M:
        if not duration and not each_term:
            return start
        return series.exponential(
            self._steps[backward], start, self.generator.pace, duration, self.truncation, each_term
        )
