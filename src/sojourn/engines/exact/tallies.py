"""Integrals along the path, and first passages.

Each follows a pair of vectors forward from the start of its window. The first holds the paths that can still earn
something, and feeds the second, which holds what has been earned. Later evidence weighs both alike. Once there is no
later evidence, the second shrinks to a single number.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Generic

import numpy as np

from sojourn.engines.exact.chain import Step
from sojourn.engines.exact.posterior import Posterior
from sojourn.evidence.timeline import Force, Stretch
from sojourn.markov.checkpoints import Checkpoints
from sojourn.markov.curves import trace
from sojourn.markov.flow import Flow
from sojourn.markov.generator import COUNTER, coupled
from sojourn.markov.numbers import Array, Estimate, M, stacked
from sojourn.markov.operators import Column, Identity, Operator, Part, assemble
from sojourn.markov.readout import Groups
from sojourn.model.expressions import Expression
from sojourn.model.nodes import RewardTerm


class Tally(Generic[M]):
    """With `until`, a path stops earning once that holds."""

    def __init__(self, posterior: Posterior[M], start: float, until: Expression | None, key: Hashable) -> None:
        self.posterior = posterior
        self.chain = posterior.chain
        self.tolerance = self.chain.method.tolerance
        self.start = start
        self.until = until
        self.key = key
        self.first_index = posterior.index(start)
        vector = posterior.forward_at(start)
        self.pairs = Checkpoints(self._settled(self.first_index, vector, vector.times(np.zeros(1))), self._next)

    def coupling(self, stretch: Stretch) -> Operator:
        """The rate at which each state earns, by the state that the path is then in."""
        raise NotImplementedError

    def forced_earnings(self, event: Force, first: M) -> M | None:
        return None

    def stopped_earnings(self, first: M, stopped: Array) -> M | None:
        return None

    def stopped(self, stretch: Stretch) -> Array:
        return np.zeros(self.chain.size(stretch), bool) if self.until is None else self.chain.holds(self.until, stretch)

    def rows(self, times: Array) -> Iterator[M]:
        """The weights of the two vectors at finite times, in blocks of rows."""
        for index, within in self.posterior.by_stretch(times):
            flow, size = self.flow(index), self.chain.size(self.posterior.moments[index].stretch)
            if future := self.posterior.future(index):
                both = [Part(Identity((size, size))), Part(Identity((size, size)), row=size)]
                future = replace(future, lift=assemble((2 * size, size), both))
            halves = Groups((np.arange(flow.generator.size) >= size).view(np.uint8), 2)
            yield from trace(flow, self.pairs[index - self.first_index], self.since(index), within, halves, future)

    def endless_rate(self) -> Estimate:
        """The rate of earning in the long run."""
        stretch, first, _ = self._last()
        limit = self.chain.long_run(stretch, self.until).limit(first)
        return limit.times(self.coupling(stretch).row_sums()).total().over(self.posterior.total(), self.tolerance)

    def ever(self) -> Estimate:
        """The expected total over all time."""
        stretch, first, second = self._last()
        earning, long_run = self.coupling(stretch).row_sums(), self.chain.long_run(stretch, self.until)
        if long_run.stays_forever(first, earning > 0):
            return Estimate(np.array([math.inf]), np.zeros(1))
        total = second + long_run.occupancy(first).times(earning).total()
        return total.over(self.posterior.total(), self.tolerance)

    def _last(self) -> tuple[Stretch, M, M]:
        pair = self.pairs[len(self.posterior.moments) - 1 - self.first_index]
        return self.posterior.moments[-1].stretch, pair[:-1], pair[-1:]

    def since(self, index: int) -> float:
        return max(self.start, self.posterior.times[index])

    def flow(self, index: int) -> Flow[M]:
        stretch, summed = self.posterior.moments[index].stretch, index >= self.posterior.last_informative

        def make() -> Flow[M]:
            first, coupling = self.chain.flow(stretch, self.until).generator, self.coupling(stretch)
            second = COUNTER if summed else self.chain.flow(stretch).generator
            return Flow(coupled(first, Column(coupling.row_sums()) if summed else coupling, second), self.chain.method)

        return self.chain.cached((self.key, stretch, summed), make)

    def _next(self, offset: int, pair: M) -> M:
        index, posterior = self.first_index + offset, self.posterior
        pair = self.flow(index - 1).advance(pair, posterior.times[index] - self.since(index - 1))
        size = self.chain.size(posterior.moments[index - 1].stretch)
        first, second = pair[:size], pair[size:]
        for event in posterior.moments[index].events:
            if index <= posterior.last_informative:
                second = posterior.cross(event, second)
            if isinstance(event, Force) and (earned := self.forced_earnings(event, first)):
                second = second + earned
            first = posterior.cross(event, first)
        return self._settled(index, first, second)

    def _settled(self, index: int, first: M, second: M) -> M:
        summed = index >= self.posterior.last_informative
        if summed:
            second = second.total()
        if self.until is not None:
            stopped = self.stopped(self.posterior.moments[index].stretch)
            if earned := self.stopped_earnings(first, stopped):
                second = second + (earned.total() if summed else earned)
            first = first.times(~stopped)
        return first.joined(second)


class Integral(Tally[M]):
    """The expected sum of the terms of one sign."""

    def __init__(
        self,
        posterior: Posterior[M],
        start: float,
        terms: tuple[RewardTerm, ...],
        sign: int,
        until: Expression | None = None,
    ) -> None:
        self.terms = terms
        self.sign = sign
        super().__init__(posterior, start, until, (terms, sign, until))

    def coupling(self, stretch: Stretch) -> Operator:
        return self.chain.earning(self.terms, self.sign, stretch)

    def forced_earnings(self, event: Force, first: M) -> M | None:
        def make() -> Step:
            return Step.of(self.chain.per_jump(self.terms, self.sign, event.stretch, event.jumps))

        return self.chain.cached((self.key, event), make).apply(first)

    def at(self, times: Array) -> Estimate:
        blocks = [rows[:, 1].over(rows[:, 0], self.tolerance) for rows in self.rows(times[times < math.inf])]
        return stacked(blocks + ([self.ever()] if times[-1] == math.inf else []))


class Passage(Tally[M]):
    """The probability that the condition has held."""

    def __init__(self, posterior: Posterior[M], start: float, condition: Expression) -> None:
        self.condition = condition
        super().__init__(posterior, start, condition, ("passage", condition))

    @property
    def breaks(self) -> Array:
        return np.array([self.start, *self.posterior.times[self.first_index + 1 :]])

    @property
    def pace(self) -> float:
        return self.chain.flow(self.posterior.moments[-1].stretch, self.until).generator.pace

    def coupling(self, stretch: Stretch) -> Operator:
        return self.chain.flow(stretch).generator.rates.weighted(right=self.chain.holds(self.condition, stretch))

    def stopped_earnings(self, first: M, stopped: Array) -> M | None:
        return first.times(stopped)

    def at(self, times: Array, reached: bool = True) -> Estimate:
        """Or, at finite times, the probability that it has not, which keeps its digits when the other is near 1."""
        finite = self.rows(times[times < math.inf])
        blocks = [rows[:, int(reached)].over(rows.total()[:, 0], self.tolerance) for rows in finite]
        return stacked(blocks + ([self.ever()] if times[-1] == math.inf else []))
