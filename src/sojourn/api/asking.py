"""The questions that can be put to a belief or a monitor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sojourn import progress
from sojourn.api.builders import given as entry
from sojourn.api.reading import read_checked_query
from sojourn.document.item import Item, collecting, plain
from sojourn.engines.protocol import Reply
from sojourn.errors import InputError, listed
from sojourn.evidence.actions import Action, released
from sojourn.evidence.observations import Observation, Point
from sojourn.markov.threads import serial_blas
from sojourn.model.entries import Entries
from sojourn.model.expressions import Values
from sojourn.model.reading import Definition
from sojourn.model.thresholds import at_thresholds
from sojourn.petri.model import NetModel
from sojourn.queries.answers import Answer, Axis, unboxed
from sojourn.queries.questions import AtTimes, Distribution, Isolated, Measure, Query, WaitQuantiles

Times = ArrayLike | Mapping[str, float]
"""A time, several in any order, or a grid such as ``{"from": 0, "to": 10, "points": 101}``."""
Window = tuple[float, Times] | Sequence[Any]
Given = Literal["all", "past"] | None
Settings = Mapping[str, float] | None
Names = str | Sequence[str] | None


class Questions:
    """Each method is a kind of query in a study file, and returns an `Answer`.

    All are conditioned on all the evidence. ``given="past"`` uses only what was known at each time, and ``set``
    replaces parameter values for that question alone. ``sensitivity`` adds derivatives: for a list of parameters,
    for ``"all"`` of them, or for the model's ``"entries"``, which are its single rates and probabilities.
    """

    _definition: Definition
    _time_unit: str
    _observations: Sequence[Observation]
    _actions: Sequence[Action]

    def _reply(self, query: Query) -> Reply:
        raise NotImplementedError

    def _about(self, definition: Definition, actions: Sequence[Action] | None = None) -> "Questions":
        """The same evidence and options, on another model with the same nodes and states, or with other actions."""
        raise NotImplementedError

    def probability(
        self, condition: str, *, at: Times, given: Given = None, set: Settings = None, sensitivity: Names = None
    ) -> Answer:
        """P(condition holds at t). ``at=math.inf`` is the long run."""
        return self.ask(entry(probability=condition, at=at, given=given, set=set, sensitivity=sensitivity))

    def distribution(
        self,
        nodes: str | Sequence[str],
        *,
        at: Times,
        given: Given = None,
        set: Settings = None,
        sensitivity: Names = None,
    ) -> Answer:
        """The probability of each state of a node, or of each joint state of several."""
        return self.ask(entry(distribution=nodes, at=at, given=given, set=set, sensitivity=sensitivity))

    def mean(
        self, expression: str, *, at: Times, given: Given = None, set: Settings = None, sensitivity: Names = None
    ) -> Answer:
        """The expected value of an expression."""
        return self.ask(entry(mean=expression, at=at, given=given, set=set, sensitivity=sensitivity))

    def time_in(self, condition: str, *, during: Window, set: Settings = None, sensitivity: Names = None) -> Answer:
        """The expected time for which the condition holds. Several ends of the window give a curve."""
        return self.ask(entry(time_in=condition, during=during, set=set, sensitivity=sensitivity))

    def transitions(
        self,
        node: str,
        *,
        during: Window,
        from_: Any = None,
        to: Any = None,
        set: Settings = None,
        sensitivity: Names = None,
    ) -> Answer:
        """The expected number of the node's jumps after the window's start and up to its end."""
        return self.ask(entry(transitions=node, during=during, from_=from_, to=to, set=set, sensitivity=sensitivity))

    def throughput(
        self, name: str, *, at: Times, given: Given = None, set: Settings = None, sensitivity: Names = None
    ) -> Answer:
        """The expected rate at which a net's transition fires, or at which a node jumps."""
        return self.ask(entry(throughput=name, at=at, given=given, set=set, sensitivity=sensitivity))

    def reach(self, condition: str, *, during: Window, set: Settings = None, sensitivity: Names = None) -> Answer:
        """P(condition holds at some time in the window, ends included): unreliability."""
        return self.ask(entry(reach=condition, during=during, set=set, sensitivity=sensitivity))

    def time_until(
        self,
        condition: str,
        *,
        after: float | None = None,
        quantiles: ArrayLike | None = None,
        set: Settings = None,
        sensitivity: Names = None,
    ) -> Answer:
        """The mean time from `after` until the condition first holds, or that time's quantiles."""
        return self.ask(entry(time_until=condition, after=after, quantiles=quantiles, set=set, sensitivity=sensitivity))

    def reward(
        self,
        name: str,
        *,
        during: Window | None = None,
        at: Times | None = None,
        given: Given = None,
        set: Settings = None,
        sensitivity: Names = None,
    ) -> Answer:
        """A reward's expected total over a window, or its expected rate at a time."""
        return self.ask(entry(reward=name, during=during, at=at, given=given, set=set, sensitivity=sensitivity))

    def log_likelihood(self, *, set: Settings = None, sensitivity: Names = None) -> Answer:
        """The natural log of the evidence's probability, or of its density if it times a jump."""
        return self.ask(entry(log_likelihood=True, set=set, sensitivity=sensitivity))

    def isolate(
        self, node: str, *, during: Window | None = None, set: Settings = None, sensitivity: Names = None
    ) -> Answer:
        """The node's unconditional intensity matrix: in the long run, or from expected counts and times in a window."""
        return self.ask(entry(isolate=node, during=during, set=set, sensitivity=sensitivity))

    def ask(self, query: Mapping[str, Any]) -> Answer:
        """Answer a query written as in a study file."""
        with collecting() as faults:
            read = read_checked_query(self._definition, Item(plain(query), faults))
        return self._answer(read)

    def _answer(self, query: Query) -> Answer:
        named = {*query.settings, *query.sensitivity}  # Without any, a monitor need not look through its history.
        if named and (
            any(effect.covariate and not named.isdisjoint(effect.settings) for _, effect in self._actions)
            or any(not named.isdisjoint(names) for _, names in self._readings())
        ):
            actions, settings = released(self._actions, query.settings, query.sensitivity)
            definition = self._definition._replace(parameters=self._definition.parameters.replacing(settings))
            return self._about(definition, actions)._labelled(replace(query, settings=settings))
        return self._labelled(query)

    def _readings(self) -> list[tuple[Point, frozenset[str]]]:
        """Those of noisy nodes, each with the parameters of its table."""
        points = (seen for seen in self._observations if isinstance(seen, Point) and seen.reading)
        return [(seen, self._definition.model.nodes[seen.reading].parameters) for seen in points]

    def _labelled(self, query: Query) -> Answer:
        query, held = self._apart_from_readings(query)
        query, left_out = self._differentiable(query)
        values = dict(self._definition.parameters.replacing(query.settings)) if query.sensitivity else {}
        with progress.shown(), serial_blas:
            if query.by_entry:
                reply, values = self._reply_by_entry(query)
            else:
                reply = self._reply(query)
        axes, gradient = self._axes(query.measure, reply.states or {}), reply.gradient or {}
        names = list(values) if query.by_entry else query.sensitivity
        weighing = {name for _, own in self._readings() for name in own} if names and reply.engine != "exact" else ()
        if missing := [name for name in names if name not in gradient or name in weighing]:
            raise InputError.at(
                query.place,
                f"the {reply.engine} engine gives no derivative of this query for {listed(missing)}; "
                "use the exact engine, or leave out 'sensitivity'",
            )

        def shaped(part: ArrayLike) -> Any:
            return unboxed(np.reshape(part, [len(axis.labels) for axis in axes]))

        return Answer(
            shaped(reply.value),
            shaped(reply.error),
            reply.engine,
            query.title,
            axes,
            self._time_unit,
            self._observations,
            self._actions,
            past=isinstance(query.measure, AtTimes) and query.measure.past,
            gradient={name: shaped(gradient[name].value) for name in names},
            gradient_error={name: shaped(gradient[name].error) for name in names},
            parameters={name: values[name] for name in names},
            caveat="; ".join(filter(None, [reply.caveat, held, left_out])),
            diagnostics=dict(reply.diagnostics or {}),
        )

    def _apart_from_readings(self, query: Query) -> tuple[Query, str]:
        """Weights follow neither the entries, nor anything without what was shown, nor a derivative from 0."""
        if not (query.settings or query.sensitivity or query.by_entry):
            return query, ""
        readings = self._readings()
        fixed = {name for seen, names in readings if not seen.shown for name in names}
        at_zero = {name for seen, _ in readings for name, slope in seen.slopes.items() if slope is None}
        named = fixed.intersection(query.settings) | (fixed | at_zero).intersection(query.sensitivity)
        if not named and not (readings and query.by_entry):
            return query, ""
        nodes = listed(sorted({seen.reading for seen, _ in readings}))
        note = f"the noisy readings of {nodes} fix {listed(sorted(named)) or 'its entries'}"
        if query.by_entry or not query.all_asked or not fixed.isdisjoint(query.settings):
            remedy = "read the records again" if named & fixed else "ask by parameters, where they rule out no state"
            raise InputError.at(query.place, f"{note}; {remedy}")
        rest = tuple(name for name in query.sensitivity if name not in named)
        return replace(query, sensitivity=rest), f"{note}, so those derivatives are left out"

    def _differentiable(self, query: Query) -> tuple[Query, str]:
        """The query without the parameters at which the answer leaps, and a note of those."""
        if not query.sensitivity:
            return query, ""
        effects = [action.effect for action in self._actions]
        first = self._definition.parameters.replacing(query.settings)
        regimes = set(accumulate((effect.settings for effect in effects), Values.replacing, initial=first))
        more = [*query.measure.expressions, *(effect.when for effect in effects)]
        if isinstance(model := self._definition.model, NetModel):
            more += model.net.expressions
        if not (edges := at_thresholds(model, more, regimes, set(query.sensitivity))):
            return query, ""
        note = f"there is no derivative by {listed(sorted(edges))}, since the least change tips a condition"
        if not query.all_asked:
            raise InputError.at(query.place, f"{note}; compare other values with 'set' or a sweep")
        return replace(query, sensitivity=tuple(name for name in query.sensitivity if name not in edges)), note

    def _reply_by_entry(self, query: Query) -> tuple[Reply, dict[str, float]]:
        """The reply, and the entries' values."""
        parameters = self._definition.parameters.replacing(query.settings)
        changing = {name for action in self._actions for name in action.effect.settings}
        entries, model = Entries(parameters, changing), self._definition.model
        if isinstance(model, NetModel):
            transitions = tuple(
                replace(t, rate=entries.rate(t.rate, f"rate of {t.name}")) for t in model.net.transitions
            )
            model = replace(model, net=replace(model.net, transitions=transitions))
        else:
            model = entries.network(model)
        if not entries.values:
            raise InputError.at(query.place, "the model has no rate or probability to take a derivative by")
        offsets = parameters.replacing(dict.fromkeys(entries.values, 0.0))
        other = self._about(self._definition._replace(model=model, parameters=offsets))
        return other._reply(replace(query, sensitivity=tuple(entries.values), by_entry=False)), entries.values

    def _axes(self, measure: Measure, counts: Mapping[str, tuple[str, ...]]) -> tuple[Axis, ...]:
        def states(name: str) -> tuple[str, ...]:
            return counts.get(name) or self._definition.model.nodes[name].states

        axes = []
        if measure.points.ndim:
            kind = "quantile" if isinstance(measure, WaitQuantiles) else "time"
            axes.append(Axis(kind, kind, measure.points.tolist()))
        if isinstance(measure, Distribution):
            axes += [Axis("state", name, states(name)) for name in measure.of]
        if isinstance(measure, Isolated):
            axes += [Axis(end, end, states(measure.node)) for end in ("from", "to")]
        return tuple(axes)
