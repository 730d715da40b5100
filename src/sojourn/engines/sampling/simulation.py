"""The simulation engine, which chooses among plain paths, paths that aim at a rare answer, and cycles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sojourn.engines.sampling.budget import Budget, Found, Slopes
from sojourn.engines.sampling.converging import Judge, Unmet, converged
from sojourn.engines.sampling.engine import Piece, SamplingEngine
from sojourn.engines.sampling.filtering import filtered
from sojourn.engines.sampling.fitting import fitted_weights
from sojourn.engines.sampling.importance import Steering
from sojourn.engines.sampling.potentials import by_potentials
from sojourn.engines.sampling.rare import NO_EARNINGS, Aimer
from sojourn.engines.sampling.readings import at_points, is_endless, is_rate_of_jumps, single, width
from sojourn.engines.sampling.regenerating import Regenerator
from sojourn.engines.sampling.scores import by_paths
from sojourn.engines.sampling.setting import Setting
from sojourn.engines.sampling.support import surely_zero
from sojourn.errors import ComputationError
from sojourn.model.derivatives import derivative
from sojourn.model.expressions import ZERO, Apply, Array, Number, Parameter
from sojourn.queries.questions import (
    AtTimes,
    Isolated,
    LogLikelihood,
    Mean,
    MeanWait,
    Measure,
    Query,
    Total,
    WaitQuantiles,
)

LONG_PATH = 2000
"""Jumps, for each thing that is asked about, past which cycles are tried before any path."""
MANY_CUTS = 8
"""Fewer are run one by one, each steered toward its own evidence alone."""
FEW_JUMPS = 50
"""Paths with fewer are as good as cycles, even for a rare answer or a derivative."""


class SimulationEngine(SamplingEngine):
    name = "simulation"

    def obstacle(self, query: Query) -> str:
        measure = query.measure
        stated = next((observation for observation in self.problem.observations if observation.is_uncertain), None)
        if stated and isinstance(measure, LogLikelihood):
            return f"there is no log_likelihood under Jeffrey's rule, which '{stated}' uses; give it as 'likelihood'"
        if stated and query.sensitivity:
            return (
                f"the simulation engine gives no derivatives under Jeffrey's rule, which '{stated}' uses; give it as "
                "'likelihood', or use the exact engine"
            )
        if stated and is_rate_of_jumps(measure) and measure.points.min() < math.inf:
            return (
                "the simulation engine cannot give the rate of a reward with amounts at one time under uncertain "
                "evidence; ask for its total over a short window"
            )
        unending = is_endless(measure) and not isinstance(measure, AtTimes)
        if query.sensitivity and (unending or isinstance(measure, WaitQuantiles | Isolated)):
            return (
                "the simulation engine gives no derivatives of quantiles, of 'isolate' or over an endless window; "
                "use the exact engine"
            )
        return ""

    def alone(self, setting: Setting, budget: Budget, measure: Measure) -> Found:
        if not is_endless(measure) and not isinstance(measure, MeanWait | WaitQuantiles):
            return super().alone(setting, budget, measure)
        found = _by_cycles(Regenerator(Steering(setting, budget), math.inf), measure, 0)
        rest = _rest(measure, found)
        return _completed(measure, found, super().alone(setting, budget, rest)) if rest else found

    def in_one_pass(self, pieces: Sequence[Piece], budget: Budget) -> dict[Piece, Found]:
        if len({piece.cut for piece in pieces}) < MANY_CUTS or is_rate_of_jumps(measure := pieces[0].measure):
            return {}
        assert isinstance(measure, AtTimes)
        if (setting := self.setting(measure.nodes, *pieces[-1][1:])).script.uncertain:
            return {}  # Jeffrey's rule gives other weights at each cut.
        times = np.concatenate([piece.measure.points for piece in pieces])
        found = filtered(Steering(setting, budget, set(times.tolist())), replace(measure, times=times))
        bounds = np.cumsum([0, *(width(self.model, piece.measure) for piece in pieces)])
        parts = zip(pieces, (found.at(slice(*pair)) for pair in pairwise(bounds)), strict=True)
        return {piece: part for piece, part in parts if not np.isnan(part.value).any()}

    def run(
        self, setting: Setting, budget: Budget, measures: Sequence[Measure], judge: Judge | None = None
    ) -> list[Found]:
        if not setting.observations and any(isinstance(measure, LogLikelihood) for measure in measures):
            return [Found(np.zeros(1), np.zeros(1), np.zeros(1), {})]
        steering = Steering(setting, budget)
        regenerator = Regenerator(steering, max((measure.points.max() for measure in measures), default=0.0))
        things = sum(width(setting.model, measure) / measure.points.size for measure in measures)
        jumps = [math.inf if judge or isinstance(measure, MeanWait) else LONG_PATH * things for measure in measures]
        found = [_by_cycles(regenerator, *pair) for pair in zip(measures, jumps, strict=True)]
        rests = {index: rest for index, pair in enumerate(zip(measures, found, strict=True)) if (rest := _rest(*pair))}
        try:
            others = _by_paths(regenerator, list(rests.values()), judge) if rests or not measures else []
        except Unmet as error:
            error.position = [index for index, rest in rests.items() if not is_rate_of_jumps(rest)][error.position]
            raise
        for index, other in zip(rests, others, strict=True):
            found[index] = _completed(measures[index], found[index], other)
        return found

    def slopes(self, setting: Setting, budget: Budget, measure: Measure, found: Found) -> Slopes:
        steering, endless = Steering(setting, budget), is_endless(measure)
        regenerator = Regenerator(steering, math.inf if isinstance(measure, MeanWait) else measure.points.max())
        result, shortfall = np.zeros((2, found.value.size, len(setting.varied))), 0.0
        is_still = isinstance(measure, LogLikelihood) and not setting.observations
        left = ((found.size > 0) | (found.error > 0) | isinstance(measure, LogLikelihood)) & (not is_still)
        left &= bool(setting.slopes[0].size)
        for column, goal in _goals(setting, measure, left):
            part = regenerator.slopes(goal, FEW_JUMPS)
            if endless and not part:
                part = by_potentials(steering, goal, found.at([column]))
            if part:
                result[:, [column]], left[column], shortfall = part[:2], False, max(shortfall, part.shortfall)
        if left.any():
            points, columns = _needed(measure, left)
            part = by_paths(steering, at_points(measure, points), found.at(columns), left[columns])
            result[:, left], shortfall = np.array(part[:2])[:, left[columns]], max(shortfall, part.shortfall)
        result[..., np.setdiff1d(np.arange(len(setting.varied)), setting.slopes[0]["cell"])] = 0.0
        for index, direct in _direct_effects(setting, measure):
            extra = self.alone(replace(setting, varied=()), budget, direct)
            result[0, :, index] += setting.scales[index] * extra.value
            result[1, :, index] = np.hypot(result[1, :, index], setting.scales[index] * extra.error)
        return Slopes(result[0], result[1], shortfall)


def _direct_effects(setting: Setting, measure: Measure) -> Iterator[tuple[int, Measure]]:
    """For each parameter that a reward's values use, the measure of their derivatives, until an action sets it."""
    if isinstance(measure, Mean | Total):
        for index, name in enumerate(setting.varied):
            unset = Apply("count", (Apply("==", (Parameter(name), Number(setting.parameters[name]))),))
            pairs = ((term, derivative(term.value, name)) for term in measure.terms)
            if terms := tuple(
                replace(term, value=Apply("*", (unset, slope))) for term, slope in pairs if slope != ZERO
            ):
                yield index, replace(measure, terms=terms)


def _goals(setting: Setting, measure: Measure, wanted: Array) -> Iterator[tuple[int, Measure]]:
    """These columns, state by state, so that those which share their cycles come together."""
    for column in np.arange(wanted.size).reshape(measure.points.size, -1).T.ravel().tolist():
        if wanted[column]:
            yield column, single(setting.model, measure, column)


def _needed(measure: Measure, wanted: Array) -> tuple[Array, Array]:
    """The points that have any of these columns, and all their columns."""
    points = np.asarray(wanted.reshape(measure.points.size, -1).any(axis=1))
    return points, np.repeat(points, wanted.size // points.size)


def _by_cycles(regenerator: Regenerator, measure: Measure, jumps: float) -> Found:
    """Not a number in the columns that cycles do not find."""
    setting = regenerator.steering.setting
    numbers, notes = np.full((3, width(setting.model, measure)), np.nan), {}
    if regenerator.spares(measure, jumps):
        for column, goal in _goals(setting, measure, np.isnan(numbers[0])):
            if found := regenerator(goal, jumps):
                numbers[:, column], notes = np.ravel(found[:3]), found.diagnostics
        if notes and not isinstance(measure, WaitQuantiles) and (missing := np.flatnonzero(np.isnan(numbers[0]))).size:
            numbers[:, missing[surely_zero(setting, measure, missing)]] = 0.0
    return Found.of(numbers, notes)


def _rest(measure: Measure, found: Found) -> Measure | None:
    missing = np.isnan(found.value)
    return measure if missing.all() else at_points(measure, _needed(measure, missing)[0]) if missing.any() else None


def _completed(measure: Measure, found: Found, rest: Found) -> Found:
    numbers = np.array(found[:3])
    numbers[:, _needed(measure, np.isnan(found.value))[1]] = rest[:3]
    return Found.of(numbers, rest.diagnostics | found.diagnostics)


def _by_paths(regenerator: Regenerator, measures: Sequence[Measure], judge: Judge | None) -> list[Found]:
    steering = regenerator.steering
    setting, budget = steering.setting, steering.budget
    steering.fitted = fitted_weights(setting, budget, lambda fitted: steering.sampler([], fitted))
    plain = [measure for measure in measures if not is_rate_of_jumps(measure)]
    aimer = Aimer(steering, sampler := steering.sampler(plain))

    def rescue(goal: Measure, limit: float = math.inf) -> Found | None:
        cycled = None if isinstance(goal, MeanWait) else regenerator(goal, FEW_JUMPS, limit)
        return cycled or aimer(goal, limit)

    def rates(measure: Measure) -> Found:
        columns = np.arange(measure.points.size)
        numbers, notes = np.zeros((3, columns.size)), {}
        for column in columns[~surely_zero(setting, measure, columns)]:
            if (found := rescue(single(setting.model, measure, column))) is None:
                raise ComputationError(NO_EARNINGS)
            numbers[:, column], notes = np.ravel(found[:3]), found.diagnostics
        return Found.of(numbers, notes)

    found = iter(
        converged(sampler, setting, plain, budget, judge, None if steering.fitted else rescue) if plain else ()
    )
    return [rates(measure) if is_rate_of_jumps(measure) else next(found) for measure in measures]
