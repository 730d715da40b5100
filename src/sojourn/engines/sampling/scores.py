"""Derivatives at a finite time: the covariance, over paths, of an answer with each parameter's score."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from sojourn.engines.sampling.budget import NO_TIME, Found, Slopes, growth
from sojourn.engines.sampling.converging import LONG_TRY
from sojourn.engines.sampling.importance import Steering
from sojourn.engines.sampling.particles import Job, Particles
from sojourn.engines.sampling.rare import NO_EARNINGS, Aimer
from sojourn.engines.sampling.readings import is_rate_of_jumps, read, single
from sojourn.engines.sampling.tally import Tally
from sojourn.errors import ComputationError
from sojourn.model.expressions import Apply, Array
from sojourn.queries.questions import Distribution, LogLikelihood, MeanWait, Measure, Probability

RARE = 0.02
"""The share of the paths that an answer rests on, below which paths aim at it."""

Estimator = Callable[[Tally], tuple[Array, Array]]


def refined(sampler: Particles, estimator: Estimator, sizes: Array, base: Particles | None = None) -> Slopes:
    """More paths until the derivatives meet the tolerance; and as many more in the `base`, if they rest on one."""
    budget = sampler.budget
    while True:
        tally, doubt = sampler.tally, (base or sampler).doubt()
        found = Slopes.judged(*estimator(tally), sizes, budget.tolerance, tally.work)
        if doubt and (budget.is_spent or tally.work > LONG_TRY):
            raise ComputationError(doubt)
        if (found.shortfall <= 1 and not doubt) or budget.is_spent:
            return found
        if budget.forbids(cost := found.shortfall * tally.work) and tally.work > LONG_TRY / 10:
            raise ComputationError(
                f"the derivatives would take about {cost:.0e} more jumps to meet the tolerance. Loosen 'tolerance', "
                "or give a time limit to get the best estimates by then"
            )
        for each in filter(None, (sampler, base)):
            each.extend(max(growth(found.shortfall), 0.5 if doubt else 0.0))


def products(values: Array, scores: Array) -> Array:
    """Values go by path, point and state, and scores by path, point and parameter. `covariances` reads the result."""
    parts = values, scores, values[..., None] * scores[:, :, None]
    return np.concatenate([part.reshape(len(values), -1) for part in parts], axis=1)


def covariances(shape: tuple[int, int, int], tally: Tally, columns: Array) -> tuple[Array, Array]:
    """For these columns, by parameter, with standard errors. `shape` counts points, states and parameters."""
    points, states, count = shape
    cuts = np.cumsum([points * states, points * count, points * states * count])

    def parts(numbers: Array) -> list[Array]:
        shapes = (points, states, 1), (points, 1, count), shape
        return [part.reshape(-1, *each) for part, each in zip(np.split(numbers, cuts, axis=-1), shapes, strict=False)]

    (values, scores, both), (value, score, _) = parts(tally.means), parts(tally.mean)
    slope, error = tally.pooled(both - value * scores - score * values + value * score)
    # What no path has shown may still be worth about one path.
    leeway = parts(np.maximum(tally.leeway, tally.sizes / tally.effective))[0][0]
    return slope.reshape(-1, count)[columns], np.hypot(error, leeway).reshape(-1, count)[columns]


def by_paths(steering: Steering, measure: Measure, found: Found, wanted: Array) -> Slopes:
    """Only the `wanted` columns are held to the tolerance."""
    setting, assembler = steering.setting, steering.assembler()
    if isinstance(measure, LogLikelihood):
        return refined(_scoring(steering), lambda tally: tally.pooled(tally.means[:, None]), np.ones(1))
    shape = measure.points.size, wanted.size // measure.points.size, len(setting.varied)
    sizes, result, shortfall = found.size, np.zeros((2, wanted.size, shape[2])), 0.0
    if is_chance := isinstance(measure, Probability | Distribution):
        sizes = np.minimum(sizes, np.maximum(1 - found.value, found.error))
    sampler, rare = None, wanted
    if not is_rate_of_jumps(measure):
        read(assembler, measure)
        for time in [math.inf] if isinstance(measure, MeanWait) else measure.points.tolist():
            assembler.read_scores(max(time, setting.script.horizon))
        sampler = steering.particles(assembler, partial(Job, digest=partial(_digest, shape)))
        squares = sampler.tally.squares[: sizes.size]
        rare = wanted & (sizes <= RARE if is_chance else (sizes**2 <= RARE * squares) | (squares == 0))
    left = wanted.copy()
    for column in np.flatnonzero(rare).tolist():
        goal, sign = single(setting.model, measure, column), 1
        if isinstance(goal, Probability) and found.value[column] > 0.5:
            goal, sign = replace(goal, condition=Apply("not", (goal.condition,))), -1
        if aimed := _by_aiming(steering, goal):
            result[:, column], left[column] = (sign * aimed.value[0], aimed.error[0]), False
            shortfall = max(shortfall, aimed.shortfall)
    if left.any():
        if not sampler:
            raise ComputationError(NO_TIME if steering.budget.is_spent else NO_EARNINGS)
        plain = refined(sampler, lambda tally: covariances(shape, tally, left), sizes[left])
        result[:, left], shortfall = plain[:2], max(shortfall, plain.shortfall)
    return Slopes(result[0], result[1], shortfall)


def _digest(shape: tuple[int, int, int], out: Array) -> Array:
    points, states, count = shape
    values, scores = np.split(out, [points * states], axis=1)
    return products(values.reshape(-1, points, states), scores.reshape(-1, points, count))


def _scoring(steering: Steering) -> Particles:
    """Paths through the evidence, whose mean scores are the derivatives of its log likelihood."""
    assembler = steering.assembler()
    assembler.read_scores(steering.setting.script.horizon)
    return steering.particles(assembler, Job)


def _by_aiming(steering: Steering, goal: Measure) -> Slopes | None:
    base, observed = _scoring(steering), bool(steering.setting.script.observed)
    if not (aimed := Aimer(steering, base).aimed(goal)):
        return None

    def estimator(tally: Tally) -> tuple[Array, Array]:
        """The mean weight times the mean signed score, less what the evidence alone would score."""
        (below, doubt), (usual, wobble) = (0.0, 0.0), np.zeros((2, 1))
        if observed:
            (below, doubt), (usual, wobble) = base.tally.log_mean_weight(), base.tally.pooled(base.tally.means)
        weights = np.exp(tally.log_weights - below)[:, None]
        sums = weights * (tally.means[:, :-1] - tally.means[:, -1:] * usual) / tally.paths
        slope = sums.sum(axis=0)
        variance = ((sums - np.outer(tally.counts / tally.paths, slope)) ** 2).sum(axis=0) / (1 - 1 / len(sums))
        return slope[None], np.sqrt(variance + (slope * doubt) ** 2 + (aimed[0].value * wobble) ** 2)[None]

    return refined(aimed[1], estimator, aimed[0].size, base if observed else None)
