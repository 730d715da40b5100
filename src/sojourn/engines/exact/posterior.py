"""The forward and backward passes along a timeline."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import add
from typing import Generic

import numpy as np

from sojourn import progress
from sojourn.engines.exact.chain import Chain
from sojourn.engines.exact.space import Recent
from sojourn.errors import ComputationError, Fault, InputError, listed
from sojourn.evidence import jeffrey
from sojourn.evidence.timeline import Act, Event, Force, Moment, Stretch, Weigh, is_uncertain
from sojourn.markov.checkpoints import Checkpoints
from sojourn.markov.curves import Future
from sojourn.markov.factored import slowest_rate
from sojourn.markov.numbers import TINY, Array, M, Underflow
from sojourn.model.expressions import Values

WIDEST_WEIGHTS = 100.0
"""Log weights within this of 0 are applied as plain numbers."""


class Impossible(InputError):
    """The evidence up to `time` has no path."""

    time = math.inf


class Posterior(Generic[M]):
    """Vectors are computed when first needed, and kept.

    The forward vector is P(state, evidence so far), and the backward one P(later evidence | state). Under Jeffrey's
    rule both include the fitted weights.
    """

    def __init__(self, chain: Chain[M], parameters: Values, moments: list[Moment]) -> None:
        self.chain = chain
        self.number = chain.method.number
        self.parameters = parameters
        self.moments: list[Moment] = []
        self.times: list[float] = []
        self.informative: list[int] = []
        self.uncertain: list[tuple[int, Weigh]] = []
        self._weights: dict[int, Array] = {}
        self._forward: Checkpoints[M] | None = None
        self.replace_from(0, moments)

    def replace_from(self, index: int, moments: list[Moment]) -> None:
        """Change the timeline from a moment on, keeping the work done before it."""
        self.moments[index:] = moments
        self.times[index:] = [moment.time for moment in moments]
        del self.informative[bisect_right(self.informative, index - 1) :]
        del self.uncertain[bisect_right(self.uncertain, index - 1, key=lambda entry: entry[0]) :]
        for i, moment in enumerate(moments, index):
            if any(not isinstance(e, Act) for e in moment.events) or (i and not self.moments[i - 1].stretch.is_free):
                self.informative.append(i)
            self.uncertain += [(i, event) for event in moment.events if is_uncertain(event)]
        if self._forward and index and not self._weights:
            self._forward.forget_from(index)
        else:
            self._forward = None
        self._weights = {}
        self._backward: Checkpoints[M] | None = None
        self._latest = Recent(1)
        self._fit_error: float | None = None
        self._noise = 0.0
        """The largest error that leaps have put into the scores of uncertain evidence."""

    @property
    def last_informative(self) -> int:
        """No evidence lies beyond the events of this moment."""
        return self.informative[-1] if self.informative else 0

    def prepare(self) -> float:
        """Refuse impossible evidence and fit uncertain evidence. Returns the relative error of the fit."""
        if self._fit_error is None:
            self.forward(self.last_informative)
            error = 0.0
            if self.uncertain:
                if self.chain.method.leapt:  # A first sweep tells how noisy they are.
                    self._sweep([np.zeros(len(e.alternatives.sets)) for _, e in self.uncertain], lambda *_: None)
                events, tolerance = [event for _, event in self.uncertain], self.chain.method.tolerance.relative
                log_weights, error = jeffrey.fit(events, self._sweep, self._noise, tolerance)
                self._use(log_weights)
            self._fit_error = error + 2 * self._noise
        return self._fit_error

    def total(self) -> M:
        """The probability, or density, of the evidence."""
        return self.forward(self.last_informative).total()

    def index(self, time: float) -> int:
        return bisect_right(self.times, time) - 1

    def by_stretch(self, times: Array) -> Iterator[tuple[int, Array]]:
        """Ascending times, split by the stretch that they fall in."""
        first = 0
        while first < times.size:
            i = self.index(times[first])
            last = int(np.searchsorted(times, self.times[i + 1])) if i + 1 < len(self.times) else times.size
            yield i, times[first:last]
            first = last

    def forward(self, index: int) -> M:
        """Just after the events of a moment."""
        if self._forward is None:
            self._forward = Checkpoints(self._after_events(0, self.initial()), self._next_forward)
        return self._forward[index]

    def forward_at(self, time: float) -> M:
        i = self.index(time)
        return self.chain.flow(self.moments[i].stretch).advance(self.forward(i), time - self.times[i])

    def future(self, index: int) -> Future[M] | None:
        """The backward vector over a stretch, or None where it is all ones."""
        if index >= self.last_informative:
            return None
        return Future(self.chain.flow(self.moments[index].stretch), self._before(index + 1), self.times[index + 1])

    def cut(self, time: float) -> "Posterior[M]":
        """The posterior given only what is known at `time`, which is to be asked about that time alone."""
        moments = self.moments[: self.index(time) + 1]
        if time > moments[-1].time:
            moments.append(Moment(time, (), moments[-1].stretch))
        return Posterior(self.chain, self.parameters, moments)

    def initial(self) -> M:
        return self.number(self.chain.space.initial(self.parameters))

    def cross(self, event: Event, vector: M, backward: bool = False) -> M:
        if not is_uncertain(event):
            return self.chain.step(event).apply(vector, backward)
        if abs(log_weights := self.log_weights(event)).max() < WIDEST_WEIGHTS:
            return self.chain.weighing(event, np.exp(log_weights)).apply(vector, backward)
        return reduce(add, (self.chosen(event, i, vector, backward) for i in range(len(event.alternatives.sets))))

    def chosen(self, event: Weigh, index: int, vector: M, backward: bool = False) -> M:
        """Across an uncertain observation, on the paths that take one alternative."""
        log_weight, only = self.log_weights(event)[index], np.eye(1, len(event.alternatives.sets), index)[0]
        crossed = self.chain.step(event, tuple(only.tolist())).apply(vector, backward)
        return crossed.decayed(-log_weight) if log_weight > -math.inf else self.number(np.zeros(crossed.values.size))

    def log_weights(self, event: Weigh) -> Array:
        """Of an uncertain observation's alternatives, as fitted so far."""
        return self._weights[id(event)] if self._weights else np.zeros(len(event.alternatives.sets))

    def across_stretch(self, index: int, vector: M, backward: bool = False) -> M:
        progress.report("Following the evidence", len(self.times) - index if backward else index, len(self.times))
        duration = self.times[index + 1] - self.times[index]
        return self.chain.flow(self.moments[index].stretch).advance(vector, duration, backward)

    def _next_forward(self, index: int, vector: M) -> M:
        return self._after_events(index, self.across_stretch(index - 1, vector))

    def _after_events(self, index: int, vector: M) -> M:
        for event in self.moments[index].events:
            before, vector = vector, self.cross(event, vector)
            if vector.is_zero():
                self._refuse_underflow(index)
                error = Impossible(self._blame(event, before, self.times[index]))
                error.time = self.times[index]
                raise error
        return vector

    def _refuse_underflow(self, index: int) -> None:
        """A jump this unlikely may have left no trace, so evidence that no path meets need not be impossible."""
        for moment, end in zip(self.moments[:index], self.times[1:], strict=False):
            jumps = self.chain.space.jumps(moment.stretch.parameters)
            if self.chain.cached(("slowest", jumps), partial(slowest_rate, jumps)) * (end - moment.time) < TINY:
                raise ComputationError(
                    f"the evidence at {self.times[index]:g} is impossible, or needs a jump whose rate times the time "
                    f"for it is below {TINY:g}, which is too small to follow. Raise such rates, or make them 0"
                )

    def _before(self, index: int) -> M:
        """The backward vector just before the events of a moment. Queries that get the same one share its flow."""
        return self._latest.get(index, lambda: self._back_through(self.moments[index].events, self._after(index))[0])

    def _after_each_event(self, index: int) -> list[M]:
        return self._back_through(self.moments[index].events[1:], self._after(index))

    def _after(self, index: int) -> M:
        """The backward vector just after the events of a moment."""
        last = self.last_informative

        def earlier(back: int, later: M) -> M:
            before = self._back_through(self.moments[last - back + 1].events, later)[0]
            return self.across_stretch(last - back, before, backward=True)

        if self._backward is None:
            self._backward = Checkpoints(self.number(np.ones(self.chain.size(self.moments[last].stretch))), earlier)
        return self._backward[last - index]

    def _back_through(self, events: Sequence[Event], vector: M) -> list[M]:
        """The backward vector before each of the events, and after the last."""
        vectors = [vector]
        for event in reversed(events):
            vectors.append(self.cross(event, vectors[-1], backward=True))
        return vectors[::-1]

    def _use(self, log_weights: list[Array]) -> None:
        self._weights = {id(event): weights for (_, event), weights in zip(self.uncertain, log_weights, strict=True)}
        self._forward = self._backward = None
        self._latest = Recent(1)

    def _sweep(self, log_weights: list[Array], visit: Callable[[int, Array], None]) -> None:
        self._use(log_weights)
        vector, visited = self.initial(), 0
        for i in range(self.uncertain[-1][0] + 1):
            if i:
                vector = self.across_stretch(i - 1, vector)
            if self.uncertain[visited][0] == i:
                later = self._after_each_event(i)
            for position, event in enumerate(self.moments[i].events):
                if is_uncertain(event):
                    visit(visited, self._scores(event, vector, later[position]))
                    visited += 1
                vector = self.cross(event, vector)

    def _scores(self, event: Weigh, vector: M, later: M) -> Array:
        totals, method = self.chain.by_alternative(event, vector, later), self.chain.method
        scores, possible = np.full(totals.values.size, -math.inf), totals.values > 0
        if not possible.all():
            totals[~possible].is_zero()  # Raises unless they are truly 0.
            totals = totals[possible]
        scores[possible], errors = totals.log(method.tolerance)
        if method.leapt:
            if errors.max(initial=0.0) > method.tolerance.relative / 30:
                raise Underflow
            self._noise = errors.max(initial=self._noise)
        return scores

    def _blame(self, event: Event, before: M, time: float) -> Fault:
        causes = event.causes
        if isinstance(event, Force) and len(causes) > 1:
            unbanned = Stretch(event.stretch.parameters, memories=event.stretch.memories)
            if self.cross(Force(causes, event.jumps, unbanned), before).is_zero():
                quoted = listed(f"'{cause}'" for cause in causes)
                return Fault(
                    causes[-1].place,
                    f"jumps at one time are one jump, and no single jump of the model is all of {quoted}, given the "
                    "evidence before it. If they were separate jumps, give them different times",
                )
        others = f" (as is {listed(map(str, causes[1:]))})" if len(causes) > 1 else ""
        remedy = "Correct the observation, or the rates that rule it out"
        if time == 0:
            remedy = (
                "To start in this state, change 'initial' or use an action; for a table, 'start: seen' or --start seen"
            )
        return Fault(
            causes[0].place,
            f"'{causes[0]}' is impossible{others}: no path of the model meets both it and the evidence and actions "
            f"up to then. {remedy}",
        )
