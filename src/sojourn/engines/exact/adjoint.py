"""Derivatives by all parameters from one pass back along the timeline.

Every answer is a weight of paths over the weight of the evidence, and each weight is a chain of linear links. The pass
carries the backward vector through them, and each link adds what its own entries are owed.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, cached_property, partial
from typing import Any, Generic, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sojourn.engines.exact.backlog import Backlog, Flowing, Pending
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.pulling import Entries, Names, Puller
from sojourn.evidence.actions import Action
from sojourn.evidence.observations import Point
from sojourn.evidence.timeline import Act, Event, Force, Weigh, is_uncertain
from sojourn.markov.checkpoints import Checkpoints
from sojourn.markov.flow import Flow
from sojourn.markov.flux import SIGNS, at_once, plain_parts
from sojourn.markov.numbers import Array, M
from sojourn.markov.operators import Column

FLAT = 1e-12
"""Uncertain observations that differ by less than this share of their variance say the same thing."""

_of_evidence = WeakKeyDictionary[Posterior[Any], dict[Hashable, tuple[Array, bool]]]()
"""Every query about a posterior needs this gradient, and whether underflow is in its error."""


class Link(NamedTuple):
    """A linear map. `slopes` takes the forward vector before it and the backward one after it to a gradient.

    A time spent under a flow has `flowing` in its place.
    """

    forward: Callable[[Any], Any]
    backward: Callable[[Any], Any]
    slopes: Callable[[Any, Any], Array] | None = None
    flowing: Flowing | None = None


class Run(NamedTuple):
    """Links, and how to get the forward vector before the first."""

    start: Callable[[], Any]
    links: list[Link]


class Adjoint(Generic[M]):
    """Gradients here have a column for each name, and then one for each log weight of Jeffrey's rule."""

    def __init__(
        self, posterior: Posterior[M], names: Sequence[str], actions: Sequence[Action], shares_leaps: bool
    ) -> None:
        self.fit_error = posterior.prepare()
        self.posterior = posterior
        self.chain = posterior.chain
        self.names = tuple(names)
        self.actions = actions
        self._set_at = {name: time for time, effect in reversed(actions) for name in effect.settings}
        self._columns: dict[int, int] = {}
        width = len(names)
        for _, event in posterior.uncertain:
            self._columns[id(event)], width = width, width + len(event.alternatives.sets)
        self.puller = Puller(self.chain, posterior.parameters, posterior.total(), width)
        self.backlog = Backlog(self.puller, shares_leaps)
        self._prefix: list[Run] = []

    def live(self, time: float, before: bool = False) -> Names:
        """The names that no action has set by then, or with `before` just earlier."""
        gone = {name for name, at in self._set_at.items() if at < time or (at == time and not before)}
        return tuple("" if name in gone else name for name in self.names) if gone else self.names

    def flowing(self, index: int, flow: Flow[M], duration: float, entries: Sequence[Entries]) -> Link:
        """Within the stretch of a moment."""
        return Link(
            lambda vector: flow.advance(vector, duration),
            lambda vector: flow.advance(vector, duration, backward=True),
            flowing=Flowing(flow, duration, self.live(self.posterior.times[index]), entries),
        )

    def rates(self, index: int, offset: int = 0) -> Entries:
        """Those of a moment's stretch, in a block that begins at `offset`."""
        moment = self.posterior.moments[index]
        return Entries(partial(self.puller.jumps, moment.stretch, self.live(moment.time)), True, offset, offset)

    def instant(self, *entries: Entries) -> Callable[[Any, Any], Array] | None:
        if not any(True for part in entries for _ in part.slopes()):
            return None
        return lambda before, after: self.puller.pulled(at_once(before, after), entries)

    def events(self, index: int) -> list[Link]:
        moment, links = self.posterior.moments[index], []
        names = self.live(moment.time, before=True)
        done = iter(self.actions[bisect_left(self.actions, moment.time, key=lambda action: action.time) :])
        for event in moment.events:
            slopes: Callable[[Any, Any], Array] | None = None
            if isinstance(event, Force):
                slopes = self.instant(Entries(partial(self.puller.jumps, event.stretch, names, event.jumps)))
            elif isinstance(event, Act):
                for _, effect in done:  # One that only sets parameters leaves no event.
                    names = tuple("" if name in effect.settings else name for name in names)
                    if effect.settings == event.effect.settings and set(event.effect.do) <= set(effect.do):
                        break
                slopes = self._of_action(event, names)
            elif is_uncertain(event):
                slopes = partial(self._of_weights, event, range(len(event.alternatives.sets)))
            elif isinstance(event, Weigh) and isinstance(seen := event.causes[0], Point) and seen.slopes:
                slopes = partial(self._of_reading, event, seen)
            cross = partial(self.posterior.cross, event)
            links.append(Link(cross, partial(cross, backward=True), slopes))
        return links

    def _of_action(self, event: Act, names: Names) -> Callable[[Any, Any], Array] | None:
        weights = partial(self.puller.weights, event.effect, event.parameters, names)

        def slopes(before: M, after: M) -> Array:
            layered = partial(weights, before.values.size // self.chain.space.size)
            return self.puller.pulled(at_once(before, after), [Entries(layered)])

        return slopes if self.instant(Entries(weights)) else None

    def _of_weights(self, event: Weigh, alternatives: Iterable[int], before: M, after: M) -> Array:
        gradient = np.zeros((3, self.puller.width))
        for i in alternatives:
            gradient[:, self._columns[id(event)] + i] = self._share(self.posterior.chosen(event, i, before) * after)
        return gradient

    def _of_reading(self, event: Weigh, seen: Point, before: M, after: M) -> Array:
        gradient = np.zeros((3, self.puller.width))
        for i, only in enumerate(np.eye(len(event.alternatives.sets)).tolist()):
            share = self._share(self.chain.step(event, tuple(only)).apply(before) * after)
            for column, name in enumerate(self.names):
                if (slopes := seen.slopes.get(name)) is not None:
                    gradient[:, column] += share * [slopes[i], abs(slopes[i]), abs(slopes[i])]
        return gradient

    def _share(self, vector: M) -> Array:
        """The sum, over the weight of the evidence."""
        shares = np.zeros(3)
        for part, is_doubt in plain_parts(vector.total()):
            sums = part.values[0] * np.array([1.0, part.error, 1.0]) + [0.0, part.slack, 0.0]
            shares += self.puller.relative(sums[:, None], part.exponent, is_doubt)[:, 0]
        return shares

    def stretch(self, index: int, duration: float) -> list[Link]:
        flow = self.chain.flow(self.posterior.moments[index].stretch)
        return [self.flowing(index, flow, duration, [self.rates(index)])] if duration else []

    def onward(self, time: float) -> list[Link]:
        """From just after the events at a time, to the end of the evidence."""
        links, times = list[Link](), self.posterior.times
        for index in range(self.posterior.index(time), self.posterior.last_informative):
            links += [*self.stretch(index, times[index + 1] - max(time, times[index])), *self.events(index + 1)]
        return links

    def prefix(self, index: int) -> list[Run]:
        """To just after the events of a moment, with a run for each moment."""
        posterior = self.posterior
        if not self._prefix:
            initial = Column(self.chain.space.initial(posterior.parameters))
            start = Link(
                lambda vector: vector * posterior.initial(),
                lambda vector: vector.map(initial.apply),
                self.instant(Entries(partial(self.puller.weights, "initial", posterior.parameters, self.names))),
            )
            self._prefix.append(Run(lambda: posterior.number(np.ones(1)), [start, *self.events(0)]))
        for i in range(len(self._prefix) - 1, index):
            links = [*self.stretch(i, posterior.times[i + 1] - posterior.times[i]), *self.events(i + 1)]
            self._prefix.append(Run(partial(posterior.forward, i), links))
        return self._prefix[: index + 1]

    def expected(self, time: float, links: list[Link], size: int) -> Pending:
        """The gradient by the names of a posterior mean: the sum of what `links` make of the forward vector at `time`.

        They run at least to the end of the evidence, and leave a vector of this `size`.
        """
        index = self.posterior.index(time)
        lead = self.stretch(index, time - self.posterior.times[index])
        runs = [*self.prefix(index), Run(partial(self.posterior.forward, index), lead + links)]
        gradient = self._conditional(runs, size)
        return lambda: self._refitted(self._settled(gradient))

    @property
    def of_evidence(self) -> Array:
        """The gradient of the log of the evidence's weight."""
        if not self.posterior.informative:
            return np.zeros((3, self.puller.width))
        known, key = _of_evidence.setdefault(self.posterior, {}), (self.names, self.backlog.shares_leaps)
        if key not in known:
            gradient, _ = self._back(self.prefix(self.posterior.last_informative), self.last_size, whole=False)
            known[key] = self._settled(gradient), self.puller.lossy
        self.puller.lossy |= known[key][1]
        return known[key][0]

    @property
    def last_size(self) -> int:
        return self.chain.size(self.posterior.moments[self.posterior.last_informative].stretch)

    def _settled(self, gradient: Array) -> Array:
        self.backlog.settle()
        return gradient

    def _conditional(self, runs: list[Run], size: int) -> Array:
        moves = bool(self.of_evidence.any())
        gradient, weight = self._back(runs, size, whole=moves)
        if moves:
            value, error, _ = self._share(weight)
            gradient += value * SIGNS * self.of_evidence
            gradient[1] += error * abs(self.of_evidence[0])
        return gradient

    def _back(self, runs: list[Run], size: int, whole: bool) -> tuple[Array, M]:
        """The gradient, less what is in the backlog, and if `whole` the weight of the paths."""
        gradient, after = np.zeros((3, self.puller.width)), self.posterior.number(np.ones(size))
        owing = sum(bool(link.slopes or link.flowing) for run in runs for link in run.links)
        for run in reversed(runs):
            befores = cache(partial(_befores, run))
            for i, link in reversed(list(enumerate(run.links))):
                if link.slopes:
                    gradient += link.slopes(befores()[i], after)
                elif link.flowing:
                    self.backlog.add(link.flowing, befores()[i], after, gradient)
                owing -= bool(link.slopes or link.flowing)
                if not (owing or whole):
                    return gradient, after
                after = link.backward(after)
        return gradient, after

    def _refitted(self, gradient: Array) -> Array:
        """The weights move with the parameters, so as to keep the stated probabilities where they are."""
        count = len(self.names)
        if not self.posterior.uncertain:
            return gradient
        columns, stated = self._stated
        (covariance, unsure, _), (slopes, errors, sizes) = stated[:, :, columns], stated[:, :, :count]
        scale = np.sqrt(np.outer(*[np.diag(stated[2][:, columns])] * 2))
        inverse = (
            np.linalg.pinv(covariance / scale, rcond=FLAT + 4 * (unsure / scale).sum(axis=1).max(initial=0)) / scale
        )
        pull = inverse @ gradient[0, columns]
        doubt = abs(inverse) @ (gradient[1, columns] + (unsure + self.fit_error * scale) @ abs(pull))
        value, error, size = gradient[:, :count]
        size = size + abs(inverse) @ gradient[2, columns] @ sizes
        error = error + abs(pull) @ errors + doubt @ abs(slopes)
        return np.array([value - pull @ slopes, error + self.fit_error * (abs(value) + abs(pull) @ abs(slopes)), size])

    @cached_property
    def _stated(self) -> tuple[list[int], Array]:
        """The columns of each observation's alternatives but the likeliest, and their probabilities' gradients."""
        posterior, columns, gradients = self.posterior, [], []
        for index, event in posterior.uncertain:
            for i in np.argsort(event.alternatives.weights)[:-1].tolist():
                runs, chosen = self.prefix(posterior.last_informative), partial(posterior.chosen, event, i)
                links = [*runs[index].links]
                links[_from_end(posterior.moments[index].events, event)] = Link(
                    chosen, partial(chosen, backward=True), partial(self._of_weights, event, [i])
                )
                later = [*links, *(link for run in runs[index + 1 :] for link in run.links)]
                gradients.append(self._conditional([*runs[:index], Run(runs[index].start, later)], self.last_size))
                columns.append(self._columns[id(event)] + i)
        self.backlog.settle()
        return columns, np.reshape(gradients, (-1, 3, self.puller.width)).swapaxes(0, 1)


def _befores(run: Run) -> Checkpoints[Any]:
    return Checkpoints(run.start(), lambda i, vector: run.links[i - 1].forward(vector))


def _from_end(events: Sequence[Event], event: Event) -> int:
    return next(i for i, other in enumerate(events) if other is event) - len(events)
