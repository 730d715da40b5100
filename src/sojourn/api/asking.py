"""The questions that can be put to a belief or a monitor."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from sojourn import progress
from sojourn.api.builders import given as entry
from sojourn.api.reading import read_checked_query
from sojourn.document.item import Item, collecting, plain
from sojourn.engines.protocol import Reply
from sojourn.evidence.actions import Action
from sojourn.evidence.observations import Observation
from sojourn.model.reading import Definition
from sojourn.queries.answers import Answer, Axis, unboxed
from sojourn.queries.questions import AtTimes, Distribution, Query, WaitQuantiles

Times = ArrayLike | Mapping[str, float]
"""A time, several in any order, or a grid such as ``{"from": 0, "to": 10, "points": 101}``."""
Window = tuple[float, Times] | Sequence[Any]
Given = Literal["all", "past"] | None
Settings = Mapping[str, float] | None


class Questions:
    """Each method is a kind of query in a study file, and returns an `Answer`.

    All are conditioned on all the evidence. ``given="past"`` uses only what was known at each time, and ``set``
    replaces parameter values for that question alone.
    """

    _definition: Definition
    _time_unit: str
    _observations: Sequence[Observation]
    _actions: Sequence[Action]

    def _reply(self, query: Query) -> Reply:
        raise NotImplementedError

    def probability(self, condition: str, *, at: Times, given: Given = None, set: Settings = None) -> Answer:
        """P(condition holds at t). ``at=math.inf`` is the long run."""
        return self.ask(entry(probability=condition, at=at, given=given, set=set))

    def distribution(
        self, nodes: str | Sequence[str], *, at: Times, given: Given = None, set: Settings = None
    ) -> Answer:
        """The probability of each state of a node, or of each joint state of several."""
        return self.ask(entry(distribution=nodes, at=at, given=given, set=set))

    def mean(self, expression: str, *, at: Times, given: Given = None, set: Settings = None) -> Answer:
        """The expected value of an expression."""
        return self.ask(entry(mean=expression, at=at, given=given, set=set))

    def time_in(self, condition: str, *, during: Window, set: Settings = None) -> Answer:
        """The expected time for which the condition holds. Several ends of the window give a curve."""
        return self.ask(entry(time_in=condition, during=during, set=set))

    def transitions(
        self, node: str, *, during: Window, from_: Any = None, to: Any = None, set: Settings = None
    ) -> Answer:
        """The expected number of the node's jumps after the window's start and up to its end."""
        return self.ask(entry(transitions=node, during=during, from_=from_, to=to, set=set))

    def reach(self, condition: str, *, during: Window, set: Settings = None) -> Answer:
        """P(condition holds at some time in the window, ends included): unreliability."""
        return self.ask(entry(reach=condition, during=during, set=set))

    def time_until(
        self, condition: str, *, after: float | None = None, quantiles: ArrayLike | None = None, set: Settings = None
    ) -> Answer:
        """The mean time from `after` until the condition first holds, or that time's quantiles."""
        return self.ask(entry(time_until=condition, after=after, quantiles=quantiles, set=set))

    def reward(
        self,
        name: str,
        *,
        during: Window | None = None,
        at: Times | None = None,
        given: Given = None,
        set: Settings = None,
    ) -> Answer:
        """A reward's expected total over a window, or its expected rate at a time."""
        return self.ask(entry(reward=name, during=during, at=at, given=given, set=set))

    def log_likelihood(self, *, set: Settings = None) -> Answer:
        """The natural log of the evidence's probability, or of its density if it times a jump."""
        return self.ask(entry(log_likelihood=True, set=set))

    def ask(self, query: Mapping[str, Any]) -> Answer:
        """Answer a query written as in a study file."""
        with collecting() as faults:
            read = read_checked_query(self._definition, Item(plain(query), faults))
        return self._answer(read)

    def _answer(self, query: Query) -> Answer:
        with progress.shown():
            reply = self._reply(query)
        measure, axes = query.measure, []
        if measure.points.ndim:
            kind = "quantile" if isinstance(measure, WaitQuantiles) else "time"
            axes.append(Axis(kind, kind, measure.points.tolist()))
        if isinstance(measure, Distribution):
            axes += [Axis("state", name, self._definition.model.nodes[name].states) for name in measure.of]
        value, error = (unboxed(part.reshape([len(axis.labels) for axis in axes])) for part in reply[:2])
        past = isinstance(measure, AtTimes) and measure.past
        return Answer(
            value,
            error,
            reply.engine,
            query.title,
            tuple(axes),
            self._time_unit,
            self._observations,
            self._actions,
            past,
        )
