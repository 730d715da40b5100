"""The backward side of the long run: what each state is worth from now on, and the flux that follows from it.

Only differences between states matter to a derivative, and over many jumps they are a tiny part of the worth. So each
worth is counted only until the path next comes to a much visited state, which leaves the differences as they are.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.errors import ComputationError
from sojourn.markov import elimination
from sojourn.markov.flux import Factors, Flux, columns, plain_parts
from sojourn.markov.generator import reachable
from sojourn.markov.long_run import LongRun
from sojourn.markov.numbers import EPS, Array, Estimate, Magnitudes, Scaled, Unsolved

MARGIN = 4
"""An iteration's error is itself an estimate, and a derivative may rest on the one entry where it falls short."""
WORTH_CENTRING = 100
"""Expected visits to the most visited state."""


class Until:
    """Expected earnings until the path leaves some of the allowed states."""

    def __init__(self, long_run: LongRun, among: Array, known: tuple[Array, Array, float] | None = None) -> None:
        """`known` is an inflow to those states, the times that it spends in them, and their error."""
        self.states = np.flatnonzero(among)
        self.accuracy = long_run.method.truncation
        self.rates = long_run.among(self.states, long_run.graph)
        self.leak = (long_run.leak + long_run.graph @ (1.0 - among))[self.states]
        self.iterates = long_run.iterates(self.states.size, 1)
        self.known = known if known and known[1][self.states].min(initial=1.0) > 1e-200 else None

    def __call__(self, earning: Array) -> Estimate:
        value, error, source = np.zeros(earning.size), np.zeros(earning.size), earning[self.states]
        if not source.any():
            return Estimate(value, error)
        if self.iterates:
            try:
                found, relative, slack = self._reversed.solve(source / source.max(), self.accuracy)
            except Unsolved:
                raise ComputationError(
                    f"the potentials of these {self.states.size:,} states did not settle. Ask about a finite time"
                ) from None
            found, slack = found * source.max(), slack * source.max()
            if slack:  # The iteration holds above 0 the states that never earn.
                found, slack = (part * reachable(self.rates.T.tocsr(), source) for part in (found, slack))
        else:
            found, relative, slack = self._times @ source, 16 * EPS * math.sqrt(self.states.size), 0.0
        value[self.states], error[self.states] = found, MARGIN * relative * found + slack
        return Estimate(value, error)

    @cached_property
    def _times(self) -> Array:
        return elimination.expected_times(self.rates.toarray(), self.leak[:, None])

    @cached_property
    def _reversed(self) -> Any:
        from sojourn.markov.balance import Solution
        from sojourn.markov.reversal import Reversed

        if self.known is None:
            return Reversed(self.rates, self.leak)
        inflow, times, error = self.known
        return Reversed(self.rates, self.leak, (inflow[self.states], Solution(times[self.states], error)))


class Settling:
    """What paths earn on their way to the closed classes, and then the `final` worth of the state where they arrive.

    Fluxes have one more state, a counter of the earnings.
    """

    def __init__(self, long_run: LongRun, earning: Array, final: Estimate | None = None) -> None:
        """`earning` is by state, and `final` by allowed state."""
        self.long_run = long_run
        self.generator = long_run.generator
        self.earning = self.generator.gather(earning)
        self.final = final or Estimate(*np.zeros((2, self.earning.size)))
        self.source = self.earning + long_run.graph @ self.final.value
        self.final_error = float((self.final.error / np.where(self.final.value, self.final.value, 1.0)).max(initial=0))

    @cached_property
    def worth(self) -> Estimate:
        """By allowed state."""
        value, error = Until(self.long_run, self.long_run.transient)(self.source)
        return Estimate(value + self.final.value, error + self.final_error * value + self.final.error)

    def fluxes(self, start: Magnitudes) -> Iterator[Flux]:
        for times, is_doubt in plain_parts(self.long_run.occupancy(start)):
            visits = self.generator.gather(times.values * self.generator.exits)
            centres = visits.size and math.log2(visits.max() or 1e-300) + times.exponent > _level(start)
            worth, lost = self._centred(int(visits.argmax())) if centres else (self.worth, Estimate(*np.zeros((2, 1))))
            left, (value, error) = np.append(times.values, 0.0)[:, None], map(self._spread, worth, lost, (1.0, 0.0))
            sizes = self._spread(self.worth.value, np.zeros(1), 0.0)
            slack = times.slack * sizes.max(initial=1.0)
            yield Factors(left, value, MARGIN * times.error, (left, error), (left, sizes), slack=slack).scaled(
                times.exponent, is_doubt
            )

    def cliffs(self, start: Magnitudes) -> Iterator[Flux]:
        """A path that would stay for ever takes any way out, and one that comes to earn for ever earns without end."""
        generator, closed = self.generator, ~self.long_run.transient
        if closed.any():
            reached = generator.reachable(generator.gather(start.values))
            endless = generator.reachable(closed & (self.earning > 0), backward=True)
            left = columns(*(np.append(generator.scatter(part), 0.0) for part in (reached & closed, reached)))
            ahead = [self._spread(self.worth.value > 0, np.zeros(1), 1.0), self._spread(endless, np.zeros(1), 0.0)]
            yield Factors(left, np.hstack(ahead), is_cliff=True)

    def _centred(self, home: int) -> tuple[Estimate, Estimate]:
        """The worth of each state less that of `home`, and the same for a lost path."""
        long_run, away = self.long_run, self.long_run.transient.copy()
        away[home] = False
        until, worth, doubt = Until(long_run, away), self.worth.value[home], self.worth.error[home]
        earned, (gone, unsure) = until(self.source), until(long_run.leak + long_run.graph @ (1.0 - long_run.transient))
        gone = gone + ~long_run.transient
        value = earned.value + self.final.value - gone * worth
        error = earned.error + self.final_error * earned.value + self.final.error + gone * doubt + unsure * worth
        return Estimate(value, error), Estimate(np.array([-worth]), np.array([doubt]))

    def _spread(self, values: Array, lost: Array, counted: float) -> Array:
        factor = np.full((self.generator.size + 2, 1), lost[0], float)
        factor[self.generator.states, 0], factor[-2] = values, counted
        return factor


def _level(start: Magnitudes) -> float:
    """The binary log of the visits that are worth centring."""
    return math.log2(WORTH_CENTRING) + float(np.max(start.exponent)) + math.log2(start.values.max() or 1.0)


class Potentials:
    """For the long-run mean of `earning`, in a chain that loses no paths."""

    def __init__(self, long_run: LongRun, earning: Array) -> None:
        self.long_run = long_run
        self.earning = earning
        classes, closed = long_run.classes, ~long_run.transient
        shares = long_run.limit(Scaled(1.0 * closed))
        self.shares, self.error = shares.plain(), shares.error
        masses = np.bincount(classes, self.shares)
        means = (np.bincount(classes, self.shares * earning) / np.where(masses, masses, 1.0))[classes]
        visits = self.shares * np.where(long_run.generator.exits, long_run.generator.exits, 1.0)
        most = np.zeros(masses.size)
        np.maximum.at(most, classes, visits)
        best = np.flatnonzero(closed & (visits == most[classes]))
        self.homes = best[np.unique(classes[best], return_index=True)[1]]
        self.settling = None
        if self.homes.size == 1:
            means = np.full(means.size, means[self.homes[0]])
        elif not closed.all():
            self.settling = Settling(long_run, np.zeros(means.size), Estimate(means, 2 * self.error * means))
        self.worth = self.settling.worth if self.settling else Estimate(means, 2 * self.error * means)
        """The long-run mean from each state."""

    def fluxes(self, start: Magnitudes) -> Iterator[Flux]:
        long_run, (worth, unsure) = self.long_run, self.worth
        away = np.ones(worth.size, bool)
        away[self.homes] = False
        until = Until(long_run, away, (self.shares[self.homes] @ long_run.graph[self.homes], self.shares, self.error))
        earned, due = until(self.earning), until(worth)
        share = float((unsure / np.where(worth, worth, 1.0)).max())
        potential = columns(earned.value - due.value, lost=0.0)
        error = columns(earned.error + due.error + share * due.value, lost=0.0)
        sizes = columns(earned.value + due.value, lost=0.0)
        for limit, is_doubt in plain_parts(long_run.limit(start)):
            left, slack = columns(limit.values), limit.slack * sizes.max()
            yield Factors(left, potential, MARGIN * limit.error, (left, error), (left, sizes), slack=slack).scaled(
                limit.exponent, is_doubt
            )
            if self.homes.size > 1 and not is_doubt:
                yield Factors(left, columns(worth, lost=0.0), 0.0, (left, columns(unsure, lost=0.0)), is_cliff=True)
        if self.settling:
            yield from self.settling.fluxes(start)
