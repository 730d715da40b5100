"""Moving vectors through time, by whichever method costs least."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import numpy as np

from sojourn import memory
from sojourn.errors import ComputationError
from sojourn.markov import series
from sojourn.markov.generator import Generator
from sojourn.markov.ladder import Ladder, unit_of
from sojourn.markov.numbers import EPS, Array, M, Tolerance

MAX_DENSE_STATES = 5000
MAX_TERMS = 5e7
"""Past this many terms, rounding alone would cost a series the default tolerance."""

# Rough timings, in seconds. Only their ratios matter, and only to speed.
CALL = 5e-6
PER_EDGE = 8e-10
PER_FACTORED_EDGE = 1e-10
PER_DENSE_MULTIPLICATION = 3e-11


@dataclass(frozen=True)
class Method(Generic[M]):
    number: type[M]
    tolerance: Tolerance
    truncation: float = EPS
    """The relative error that one series may leave."""
    dense: bool | None = None
    """Forces the choice for or against dense matrices."""


class Flow(Generic[M]):
    def __init__(self, generator: Generator, method: Method[M]) -> None:
        self.generator = generator
        self.number = method.number
        self.truncation = method.truncation
        self.dense = method.dense
        self.count = generator.size if generator.allowed is None else int(np.count_nonzero(generator.allowed))
        self._series_seconds = 0.0
        self._steps: dict[bool, series.Step] = {}

    def advance(self, vector: M, duration: float, backward: bool = False) -> M:
        """The vector `duration` later, or with `backward` that much earlier."""
        if duration and self.prefers_ladder(duration):
            result = self.rows(vector, np.array([duration]), backward)[0]
        else:
            result = self.by_series(vector, duration, backward)
        if result.slack and result.slack < EPS * self.generator.gather(result.values).min(initial=np.inf):
            # Every state has since gained far more than was lost, so the loss need not be carried on.
            return self.number(result.values, result.exponent, result.error + EPS)
        return result

    def rows(self, vector: M, durations: Array, backward: bool = False) -> M:
        """The vector after each of the durations, by the ladder."""
        inner = self._ladder.apply(vector.rearranged(self.generator.gather), durations, backward)
        return inner.rearranged(self.generator.scatter)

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
        self._series_seconds += self._series_cost(duration)
        if generator.rates.is_matrix_free:
            start = vector if generator.allowed is None else vector.times(generator.allowed)
            return self._sum(start, duration, backward, each_term)
        observer = each_term and (lambda term: each_term(generator.scatter(term)))
        return self._sum(vector.rearranged(generator.gather), duration, backward, observer).rearranged(
            generator.scatter
        )

    def prefers_ladder(self, duration: float, points: int = 1) -> bool:
        """Whether the ladder is cheaper, counting what the series has cost so far toward building it."""
        n, pace = self.count, self.generator.pace
        if not (n and pace) or n > MAX_DENSE_STATES:
            return False
        if self.dense is not None:
            return self.dense
        rungs = max(0.0, math.log2(max(duration, 1e-300)) - math.log2(unit_of(pace))) + 1
        if 8 * n * n * (rungs + 8) > memory.allowance():
            return False
        missing = max(0.0, rungs - len(self._ladder.rungs)) if "_ladder" in self.__dict__ else rungs + 30
        building = missing * (4 * CALL + PER_DENSE_MULTIPLICATION * n**3 + 4 * PER_EDGE * n * n)
        using = (20 + rungs) * (1.5 * CALL + n * n * (PER_EDGE / 4 + PER_DENSE_MULTIPLICATION * points))
        alternative = self._series_cost(duration) * (1 if points == 1 else 3)
        return using < alternative and building + using < alternative + self._series_seconds

    @cached_property
    def _ladder(self) -> Ladder[M]:
        return Ladder(self.generator, self.number)

    @cached_property
    def _step_cost(self) -> float:
        rates = self.generator.rates
        if rates.is_matrix_free:
            return 4 * CALL + PER_FACTORED_EDGE * rates.entries
        return (1 if self.count <= series.DENSE_STEP_STATES else 2.5) * CALL + PER_EDGE * self.generator.edges.entries

    def _series_cost(self, duration: float) -> float:
        return series.expected_terms(self.generator.pace, duration) * self._step_cost

    def _sum(self, start: M, duration: float, backward: bool, each_term: Callable[[Array], None] | None) -> M:
        if not duration and not each_term:
            return start
        return series.exponential(
            self._steps[backward], start, self.generator.pace, duration, self.truncation, each_term
        )
