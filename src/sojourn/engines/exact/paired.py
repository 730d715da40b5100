"""A tally's pair of vectors as links of the adjoint."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Generic

import numpy as np

from sojourn.engines.exact.adjoint import Adjoint, Link
from sojourn.engines.exact.backlog import Pending
from sojourn.engines.exact.chain import Step
from sojourn.engines.exact.pulling import Entries
from sojourn.engines.exact.tallies import Integral, Tally
from sojourn.evidence.timeline import Force
from sojourn.markov.numbers import Array, M
from sojourn.markov.operators import Identity, Operator, Part, assemble
from sojourn.markov.potentials import Settling


def linear(operator: Operator, slopes: Callable[[Any, Any], Array] | None = None) -> Link:
    step = Step.of(operator)
    return Link(step.apply, partial(step.apply, backward=True), slopes)


class Paired(Generic[M]):
    def __init__(self, adjoint: Adjoint[M], tally: Tally[M]) -> None:
        self.adjoint = adjoint
        self.tally = tally
        self.posterior = tally.posterior
        self.chain = tally.chain
        self._links: list[Link] = []
        self._ends: list[int] = []
        """How many of the links lead to just after the events of each moment from the first."""

    def at(self, time: float, earned: bool = True) -> Pending:
        """The gradient of what has been earned by then, or of the chance that the path can still earn."""
        if time == math.inf:
            links = self._to(len(self.posterior.moments) - 1)
            return self.adjoint.expected(self.tally.start, [*links, self._ever()], 1)
        size, second = self._sizes(self.posterior.index(time))
        count = second if earned else size
        return self._read(time, assemble((size + second, count), [Part(Identity((count, count)), size * earned)]))

    def pace(self, time: float) -> Array:
        """How fast the earnings grow, and the error of that."""
        index = self.posterior.index(time)
        pair = self.tally.flow(index).advance(
            self.tally.pairs[index - self.tally.first_index], time - self.tally.since(index)
        )
        coupling = self.tally.coupling(self.posterior.moments[index].stretch)
        vector = Step.of(coupling).apply(pair[: self._sizes(index)[0]])
        if future := self.posterior.future(index):
            vector = vector * future.flow.advance(future.vector, future.end - time, backward=True)
        return np.ravel(vector.total().over(self.posterior.total(), self.tally.tolerance))

    def _read(self, time: float, half: Operator) -> Pending:
        index, onward = self.posterior.index(time), self.adjoint.onward(time)
        links = [*self._to(index), *self._flowing(index, time), linear(half), *onward]
        size = self.adjoint.last_size if onward else half.shape[1]
        return self.adjoint.expected(self.tally.start, links, size)

    def _sizes(self, index: int) -> tuple[int, int]:
        size = self.chain.size(self.posterior.moments[index].stretch)
        return size, 1 if index >= self.posterior.last_informative else size

    def _to(self, index: int) -> list[Link]:
        first = self.tally.first_index
        for i in range(first + len(self._ends), index + 1):
            if i > first:
                self._links += self._flowing(i - 1, self.posterior.times[i])
                self._links += self._events(i)
            self._links.append(self._settling(i))
            self._ends.append(len(self._links))
        return self._links[: self._ends[index - first]]

    def _entries(self, index: int) -> list[Entries]:
        moment, tally, puller = self.posterior.moments[index], self.tally, self.adjoint.puller
        size, names = self._sizes(index)[0], self.adjoint.live(moment.time)
        if isinstance(tally, Integral):
            coupling = partial(puller.earnings, tally.terms, tally.sign, moment.stretch, names)
        else:
            coupling = partial(puller.entering, moment.stretch, names, tally.stopped(moment.stretch))  # type: ignore[assignment]
        summed = index >= self.posterior.last_informative
        both = [self.adjoint.rates(index), Entries(coupling, column=size, summed=summed)]
        return both if summed else [*both, self.adjoint.rates(index, size)]

    def _flowing(self, index: int, end: float) -> list[Link]:
        flow, duration = self.tally.flow(index), end - self.tally.since(index)
        return [self.adjoint.flowing(index, flow, duration, self._entries(index))] if duration else []

    def _events(self, index: int) -> list[Link]:
        links, tally, moment = [], self.tally, self.posterior.moments[index]
        for event, link in zip(moment.events, self.adjoint.events(index), strict=True):
            earning = None
            if isinstance(event, Force) and isinstance(tally, Integral):
                names = self.adjoint.live(moment.time, before=True)
                slopes = partial(
                    self.adjoint.puller.earnings, tally.terms, tally.sign, event.stretch, names, event.jumps
                )
                operator = self.chain.per_jump(tally.terms, tally.sign, event.stretch, event.jumps)
                earning = linear(operator, self.adjoint.instant(Entries(slopes)))
            links.append(_on_pair(link, earning, summed=index > self.posterior.last_informative))
        return links

    def _settling(self, index: int) -> Link:
        """Opens the pair at the first moment, sums the second vector once it can, and stops paths."""
        size, last = self._sizes(index)[0], self.posterior.last_informative
        stopped = self.tally.stopped(self.posterior.moments[index].stretch)
        earns = stopped * (not isinstance(self.tally, Integral))
        incoming = 0 if index == self.tally.first_index else 1 if index > last else size

        def forward(pair: Array) -> Array:
            parts = [pair[:size] * earns, pair[size:]][: 1 + bool(incoming)]
            return np.append(pair[:size] * ~stopped, sum(part.sum() if index >= last else part for part in parts))

        def backward(pair: Array) -> Array:
            later = np.broadcast_to(pair[size:], size)
            return np.append(pair[:size] * ~stopped + later * earns, later[:incoming])

        return Link(lambda pair: pair.map(forward), lambda pair: pair.map(backward))

    def _ever(self) -> Link:
        index = len(self.posterior.moments) - 1
        stretch, puller = self.posterior.moments[index].stretch, self.adjoint.puller
        settling = Settling(self.chain.long_run(stretch, self.tally.until), self.tally.coupling(stretch).row_sums())

        def slopes(pair: M, _: M) -> Array:
            fluxes = (*settling.fluxes(pair[:-1]), *settling.cliffs(pair[:-1]))
            return puller.pulled(fluxes, self._entries(index))

        def worth(_: M) -> M:
            value, error = (
                np.append(settling.generator.scatter(v), end) for v, end in zip(settling.worth, (1, 0), strict=True)
            )
            return final_worth(self.posterior.number, value, error)

        return Link(lambda pair: (pair * worth(pair)).total(), worth, slopes)


def final_worth(number: type[M], value: Array, error: Array) -> M:
    """The backward vector before a link of the long run, which is always the last."""
    relative = error / np.where(value, value, 1.0)
    is_slack = relative > 1e-3
    return number(value, 0, float(relative.max(initial=0.0, where=~is_slack)), float(error.sum(where=is_slack)))


def _on_pair(link: Link, earning: Link | None, summed: bool) -> Link:
    """An event on both vectors, or if the second is `summed` on the first alone."""

    def halves(pair: Any) -> tuple[Any, Any]:
        split = pair.values.size - 1 if summed else pair.values.size // 2
        return pair[:split], pair[split:]

    def forward(pair: Any) -> Any:
        first, second = halves(pair)
        second = second if summed else link.forward(second)
        return link.forward(first).joined(second + earning.forward(first) if earning else second)

    def backward(pair: Any) -> Any:
        first, second = halves(pair)
        first = link.backward(first) + earning.backward(second) if earning else link.backward(first)
        return first.joined(second if summed else link.backward(second))

    def slopes(before: Any, after: Any) -> Array:
        (first, second), (later, earned) = halves(before), halves(after)
        parts = [(link, first, later), (None if summed else link, second, earned), (earning, first, earned)]
        return np.sum([part.slopes(*vectors) for part, *vectors in parts if part and part.slopes], axis=0)

    return Link(forward, backward, slopes if link.slopes or (earning and earning.slopes) else None)
