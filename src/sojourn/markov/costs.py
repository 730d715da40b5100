"""What each method would take on a chain, in seconds and bytes. Choices rest on the ratios, and plans on the sizes."""

import math
from typing import NamedTuple

from sojourn import memory
from sojourn.markov import series
from sojourn.markov.factored import CACHED_STATES
from sojourn.markov.ladder import MAX_TABLED_STATES, unit_of

MAX_DENSE_STATES = 5000
MAX_TERMS = 5e7
"""Past this many terms, rounding alone would cost a series the default tolerance."""

CALL = 5e-6
PER_EDGE = 8e-10
PER_FACTORED_EDGE = 5e-11
PER_DENSE_MULTIPLICATION = 3e-11
PER_LEAP = 0.05
PER_LEAP_EDGE = 3e-7
PER_BALANCE_EDGE = 1e-7


class Cost(NamedTuple):
    seconds: float
    bytes: float
    method: str

    @property
    def seconds_if_it_fits(self) -> float:
        return self.seconds if self.bytes <= memory.allowance() else math.inf


class Costs(NamedTuple):
    states: int
    edges: int
    pace: float
    matrix_free: bool

    def series(self, duration: float) -> Cost:
        if self.matrix_free:
            step = 4 * CALL + PER_FACTORED_EDGE * self.edges * (1 if self.states <= CACHED_STATES else 3)
            size = 48 * self.states
        else:
            step = (1 if self.states <= series.DENSE_STEP_STATES else 2.5) * CALL + PER_EDGE * self.edges
            size = 48 * self.states + 40 * self.edges
        terms = series.expected_terms(self.pace, duration)
        name = "matrix-free uniformization" if self.matrix_free else "sparse uniformization"
        return Cost(terms * step if terms <= MAX_TERMS else math.inf, size, name)

    def leap(self) -> Cost:
        seconds = PER_LEAP + PER_LEAP_EDGE * (self.edges + 4 * self.states) if self.edges < 2**31 else math.inf
        return Cost(seconds, 50 * self.edges + 600 * self.states, "shift-and-invert Krylov")

    def ladder(self, duration: float, points: int = 1, built: int = 0) -> tuple[Cost, float]:
        """The cost of using the ladder, and the seconds to build it on from the `built` rungs that it has."""
        n = self.states
        if not (n and self.pace) or n > MAX_DENSE_STATES:
            return Cost(math.inf, 0, ""), math.inf
        rungs = max(0.0, math.log2(max(duration, 1e-300)) - math.log2(unit_of(self.pace))) + 1
        missing = max(0.0, rungs - built) if built else rungs + 30
        calls = (4 if n <= MAX_TABLED_STATES else 20) + rungs
        using = calls * 1.5 * CALL + (20 + rungs) * n * n * (PER_EDGE / 4 + PER_DENSE_MULTIPLICATION * points)
        building = missing * (4 * CALL + PER_DENSE_MULTIPLICATION * n**3 + 4 * PER_EDGE * n * n)
        return Cost(using, 8 * n * n * (rungs + 8), "dense scaling and squaring"), building

    def long_run(self, classes: int = 1) -> Cost:
        """For `classes` chains of this size. Elimination needs no compiled code, so it is kept while it is quick."""
        n = self.states
        if n <= 300 or classes * n**3 <= 3e9:
            return Cost(classes * PER_DENSE_MULTIPLICATION * n**3 + 5 * CALL * n, 32 * n * n, "elimination")
        seconds = PER_LEAP + PER_BALANCE_EDGE * (self.edges + 4 * n)
        return Cost(classes * seconds, 50 * self.edges + 300 * n, "multilevel aggregation")

    def cheapest(self, durations: list[float]) -> Cost:
        """For all of these stretches of time together."""
        leap, (using, building) = self.leap(), self.ladder(max(durations))
        options = [min(self.series(d), leap._replace(seconds=leap.seconds_if_it_fits)) for d in durations]
        stepwise = max(options)._replace(seconds=sum(cost.seconds for cost in options))
        return min(stepwise, using._replace(seconds=using.seconds_if_it_fits * len(durations) + building))
