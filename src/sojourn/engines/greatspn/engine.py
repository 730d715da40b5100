"""The loop of Codetta-Raiteri and Portinale: solve up to the next observation, condition on it, and start again.

Each start is from the joint distribution. Smoothing follows each value of the query on its own to the last observation.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sojourn import progress
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.solver import Solver, prepared
from sojourn.engines.greatspn import tool
from sojourn.engines.gspn.engine import GspnEngine
from sojourn.engines.gspn.spaces import translation_of
from sojourn.engines.protocol import Options, Problem, Reply
from sojourn.errors import ComputationError, InputError, Place
from sojourn.evidence.timeline import Stretch
from sojourn.markov.numbers import Scaled
from sojourn.model.expressions import ALWAYS, ONE, ZERO, Array, Expression, Number
from sojourn.model.parser import ExpressionError
from sojourn.model.symbolic import all_of
from sojourn.petri.net import Net, Transition, filled, fresh, numbers, tokens_are
from sojourn.petri.translation import on_tokens
from sojourn.queries.plans import Plan
from sojourn.queries.questions import AtTimes, Distribution, LogLikelihood, Mean, Probability, Query

TOO_UNLIKELY = "the evidence is too unlikely for the digits that GreatSPN gives; use the gspn engine"
FITTED = 1e-10
"""The tolerance for the weights of uncertain observations, which Sojourn fits."""
MAX_STEPS = 1e6
"""Of one run. GreatSPN takes about a second for every ten thousand."""
MAX_JOINT = 3000
"""Markings. Each is a measure, which GreatSPN evaluates in every marking."""


class _Masses(NamedTuple):
    """The weight of each marking and a bound on its error, both times exp(log_scale)."""

    values: Array
    errors: Array
    log_scale: float = 0.0

    def times(self, weights: Array) -> "_Masses":
        return self._replace(values=self.values * weights, errors=self.errors * weights)


class GreatSpnEngine(GspnEngine):
    """Sojourn lists the markings, applies the evidence and carries the errors. GreatSPN moves the probabilities."""

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        self.program = tool.find_program()
        self.deadline = math.inf
        self._runs: dict[tuple[Any, ...], Array] = {}

    def answer(self, query: Query) -> Reply:
        measure = query.measure
        if not isinstance(measure, AtTimes | LogLikelihood) or np.isinf(measure.points).any() or query.sensitivity:
            _refuse(query.place, "answers only values at finite times and the log likelihood, without derivatives")
        self.deadline = time.monotonic() + self.options.time_limit
        return super().answer(query)

    def plan(self, query: Query) -> Plan:
        return Plan(query.title, "greatspn")

    def _result(self, query: Query, points: Array) -> Result:
        measure, parameters = query.measure, self.parameters.replacing(query.settings)
        nodes = self.whole
        if self.reduces and (bearing := self.structure.bearing_on(measure.nodes) | self.structure.observed):
            nodes = bearing
        listed = self.solver(nodes, parameters).posterior
        tight = replace(self.options, relative=FITTED)
        solver = Solver(listed.chain.space, parameters, listed.moments, tight, len(listed.moments))
        solver.solve(prepared)
        posterior = solver.posterior
        if posterior.number is not Scaled:
            raise ComputationError(TOO_UNLIKELY)
        if any(moment.stretch.banned or moment.stretch.memories for moment in posterior.moments):
            _refuse(query.place, "takes no window of jumps and no uncertain interval")
        net = translation_of(self.model.restricted_to(nodes), parameters).net
        if isinstance(measure, LogLikelihood):
            walk = _Walk(self, net, posterior, query)
            values, errors, log_scale = walk.carried(walk.start(), 0.0, posterior.times[posterior.last_informative])
            value = math.log(values.sum()) + log_scale
            return Result(*np.array([[value], [walk.doubt(values, errors)], [abs(value) + 1]]))
        assert isinstance(measure, AtTimes)
        walks = (_Walk(self, net, posterior.cut(t) if measure.past else posterior, query) for t in points.tolist())
        rows = np.stack([walk.expectations(t) for walk, t in zip(walks, points.tolist(), strict=True)], axis=1)
        return Result(*(rows if isinstance(measure, Distribution) else rows[..., 0]))

    def run(self, net: Net, key: tuple[Any, ...], duration: float, measures: list[Expression]) -> Array:
        progress.report("Running GreatSPN", len(self._runs))
        if (key := (*key, duration, *measures)) not in self._runs:
            left = max(0.0, self.deadline - time.monotonic())
            self._runs[key] = tool.transient(self.program, net, duration, measures, left)
        return self._runs[key]


def _refuse(place: Place, limit: str) -> NoReturn:
    raise InputError.at(place, f"the greatspn engine {limit}; use the gspn engine, which solves the same net")


class _Walk:
    def __init__(self, engine: GreatSpnEngine, net: Net, posterior: Posterior[Any], query: Query) -> None:
        self.engine, self.net, self.posterior, self.query = engine, net, posterior, query
        self.chain, self.space = posterior.chain, posterior.chain.space
        self.fit_error = posterior.prepare() + FITTED * bool(posterior.uncertain)

    def start(self) -> _Masses:
        return self._across(0, _Masses(self.space.initial(self.posterior.parameters), np.zeros(self.space.size)))

    def expectations(self, at: float) -> Array:
        """Values, errors and sizes, with a column for each state of a distribution."""
        posterior = self.posterior
        index, end = posterior.index(at), posterior.times[posterior.last_informative]
        since, stretch = posterior.times[index], posterior.moments[index].stretch
        smooths = index < posterior.last_informative
        asked = list(self._asked(stretch, smooths))
        masses = self.carried(self.start(), 0.0, since)
        if self.space.size > MAX_JOINT and not smooths and at > since:
            return self._directly(masses, stretch, at - since, asked)
        masses = self.carried(masses, since, at)
        whole = self.carried(masses, at, end) if smooths else masses
        doubt, columns = self.doubt(whole.values, whole.errors), []
        for _, weights in asked:
            sums = []
            for sign in (1, -1):
                part = masses.times(np.maximum(sign * weights, 0.0))
                part = self.carried(part, at, end) if smooths else part
                scale = math.exp(part.log_scale - whole.log_scale) / whole.values.sum()
                sums.append((scale * part.values.sum(), scale * part.errors.sum()))
            (gain, gain_error), (loss, loss_error) = sums
            columns.append((gain - loss, (gain_error + loss_error) * (1 + doubt) + doubt * (gain + loss), gain + loss))
        return np.array(columns).T

    def doubt(self, values: Array, errors: Array) -> float:
        """A bound on the relative error of the evidence's probability, either way."""
        if not values.sum() > 2 * errors.sum():
            raise ComputationError(TOO_UNLIKELY)
        return errors.sum() / (values.sum() - errors.sum()) + self.fit_error

    def carried(self, masses: _Masses, since: float, until: float) -> _Masses:
        posterior = self.posterior
        for index in range(posterior.index(since), posterior.index(until) + 1):
            if posterior.times[index] > since:
                masses = self._across(index, masses)
            end = min([until, *posterior.times[index + 1 : index + 2]])
            if (duration := end - max(since, posterior.times[index])) > 0:
                masses = self._advanced(masses, posterior.moments[index].stretch, duration)
        return masses

    def _asked(self, stretch: Stretch, smooths: bool) -> Iterator[tuple[Expression | None, Array]]:
        """What to take the mean of: as an expression if GreatSPN might read it, and in each marking."""
        measure, columns = self.query.measure, self.space.columns
        if isinstance(measure, Mean):
            terms, plain = measure.terms, not any(term.jump for term in measure.terms)
            if smooths and not plain:
                _refuse(self.query.place, "gives no rate of jumps before the last observation")
            gains, losses = (
                self.chain.per_time(terms, sign, stretch)
                + self.chain.per_jump(terms, sign, Stretch(stretch.parameters)).row_sums()
                for sign in (1, -1)
            )
            yield terms[0].value if plain and len(terms) == 1 and terms[0].when == ALWAYS else None, gains - losses
        elif isinstance(measure, Probability):
            yield measure.condition, self.chain.holds(measure.condition, stretch)
        elif isinstance(measure, Distribution):
            for states in product(*(range(len(self.engine.model.nodes[name].states)) for name in measure.of)):
                condition = all_of(tokens_are("==", *pair) for pair in zip(measure.of, states, strict=True))
                yield condition, condition.evaluate(columns, {})

    def _directly(
        self, masses: _Masses, stretch: Stretch, duration: float, asked: list[tuple[Expression | None, Array]]
    ) -> Array:
        values = numbers(stretch.parameters)
        wanted = [filled(on_tokens(e, self.engine.model), values) for e, _ in asked if e is not None]
        try:
            if len(wanted) < len(asked) or not stretch.is_free:
                raise ExpressionError("this needs the joint distribution")
            found = self._run(masses.values, stretch, duration, wanted)
        except ExpressionError as error:
            _refuse(self.query.place, f"reads the joint distribution of at most {MAX_JOINT:,} markings, and {error}")
        errors = (tool.ERROR + 2 * self.doubt(*masses[:2])) * np.array([abs(1.0 * w).max() for _, w in asked])
        return np.array([found, errors + self._rounding(stretch, duration) * abs(found), abs(found)])

    def _across(self, index: int, masses: _Masses) -> _Masses:
        for event in self.posterior.moments[index].events:
            crossed = [self.posterior.cross(event, Scaled(part)) for part in masses[:2]]
            exponent = max((int(part.exponent) for part in crossed if part.values.any()), default=0)
            values, errors = (np.ldexp(part.values, int(part.exponent) - exponent) for part in crossed)
            masses = _Masses(values, errors, masses.log_scale + exponent * math.log(2))
        return masses

    def _advanced(self, masses: _Masses, stretch: Stretch, duration: float) -> _Masses:
        if self.space.size > MAX_JOINT:
            _refuse(self.query.place, f"restarts from at most {MAX_JOINT:,} markings, and this has {self.space.size:,}")
        flow, total, columns = self.chain.flow(stretch), masses.values.sum(), self.space.columns
        carried = flow.advance(Scaled(masses.errors), duration)
        errors = np.ldexp(carried.values, int(carried.exponent)) * (1 + carried.error)
        values = np.zeros(self.space.size)
        if total:
            states = np.flatnonzero(
                flow.generator.scatter(flow.generator.reachable(flow.generator.gather(masses.values)))
            )
            markings = [all_of(tokens_are("==", p, int(columns[p][i])) for p in self.net.marking) for i in states]
            values[states] = total * abs(self._run(masses.values, stretch, duration, markings))
            errors[states] += total * tool.ERROR + self._rounding(stretch, duration) * values[states]
        return _Masses(values, errors, masses.log_scale)

    def _rounding(self, stretch: Stretch, duration: float) -> float:
        return tool.ERROR_PER_STEP * (100 + self._steps(stretch, duration))

    def _steps(self, stretch: Stretch, duration: float) -> float:
        return duration * float(self.space.exits(stretch.parameters).max())

    def _run(self, masses: Array, stretch: Stretch, duration: float, measures: list[Expression]) -> Array:
        """From these masses. Markings that an observed interval rules out are never left, and never asked about."""
        net, columns = self.net, self.space.columns
        taken = {*net.marking, *net.parameters, *(transition.name for transition in net.transitions)}
        start, top = fresh("restart", taken), 1 + max((t.priority for t in net.transitions), default=0)
        if np.count_nonzero(masses) > MAX_JOINT:
            _refuse(self.query.place, f"starts from at most {MAX_JOINT:,} markings")
        if (steps := self._steps(stretch, duration)) > MAX_STEPS:
            _refuse(self.query.place, f"takes at most {MAX_STEPS:,.0f} steps at a time, and this needs {steps:.3g}")
        draws = [
            Transition(
                fresh(f"restart_{i}", taken),
                Number(float(masses[i] / masses.max())),
                top,
                {start: ONE},
                {place: Number(float(columns[place][i])) for place in net.marking},
            )
            for i in np.flatnonzero(masses)
        ]
        allowed = all_of(on_tokens(condition, self.engine.model) for condition in stretch.allowed)
        held = [t if t.priority else replace(t, guard=all_of([t.guard, allowed])) for t in net.transitions]
        marking = {**dict.fromkeys(net.marking, ZERO), start: ONE}
        net = replace(net, marking=marking, transitions=(*held, *draws), parameters=stretch.parameters).unambiguous()
        return self.engine.run(net, (self.space, stretch, masses.tobytes()), duration, measures)
