"""Each kind of query, in terms of expectations, integrals and first passages."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sojourn.engines.exact import expectations, isolating
from sojourn.engines.exact.likelihood import is_probability, log_likelihood
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.quantiles import quantiles
from sojourn.engines.exact.space import Space
from sojourn.engines.exact.tallies import Integral, Passage
from sojourn.errors import ComputationError
from sojourn.markov.numbers import Array, Estimate, Tolerance
from sojourn.model.expressions import ALWAYS, ONE
from sojourn.model.nodes import Model, RewardTerm
from sojourn.queries.questions import (
    Distribution,
    Isolated,
    LogLikelihood,
    Mean,
    MeanWait,
    Measure,
    Probability,
    Reach,
    Total,
    WaitQuantiles,
)


class Result(NamedTuple):
    """A row for each of the measure's points."""

    value: Array
    error: Array
    size: Array
    """What the tolerance is relative to: the value, or the size of its terms where they have both signs."""

    @classmethod
    def of(cls, estimate: Estimate, relative_error: float = 0.0) -> "Result":
        size = np.where(np.isinf(estimate.value), 0.0, abs(estimate.value))
        return cls(estimate.value, estimate.error + relative_error * size, size)

    @classmethod
    def of_gradient(cls, table: Array, answers: Array, parameters: Sequence[float]) -> "Result":
        """A derivative is also good enough if its error is small against the answer's size over the parameter."""
        with np.errstate(over="ignore"):
            natural = answers[..., None] / np.array([abs(value) or math.inf for value in parameters])
        return cls(table[0], np.where(np.isinf(table[0]), 0.0, table[1]), table[2] + natural)

    def meets(self, tolerance: Tolerance) -> bool:
        return bool((self.error <= tolerance.allowed(self.size)).all())


def compute(model: Model, posterior: Posterior[Any], measure: Measure, points: Array) -> Result:
    """`points` are the measure's times or quantile levels, ascending and distinct."""
    fit_error = posterior.prepare()
    match measure:
        case Probability():
            return Result.of(expectations.probability(posterior, measure.condition, points, measure.past))
        case Distribution():
            labels = joint_labels(model, posterior.chain.space, measure.of)
            count = math.prod(len(model.nodes[name].states) for name in measure.of)
            return Result.of(expectations.distribution(posterior, labels, count, points, measure.past))
        case Mean():
            gains, losses = _by_sign(
                posterior,
                measure,
                points,
                lambda s: expectations.mean(posterior, measure.terms, s, points, measure.past),
            )
            return Result(gains.value - losses.value, gains.error + losses.error, gains.size + losses.size)
        case Total():
            return _total(posterior, measure, points, fit_error)
        case Reach():
            return Result.of(Passage(posterior, measure.start, measure.condition).at(points), fit_error)
        case MeanWait():
            waiting = Integral(posterior, measure.start, (RewardTerm(ALWAYS, ONE),), 1, until=measure.condition)
            return Result.of(waiting.ever(), fit_error)
        case WaitQuantiles():
            return Result.of(quantiles(Passage(posterior, measure.start, measure.condition), points, fit_error))
        case Isolated():
            node = model.nodes[measure.node]
            table = isolating.tables(node, measure, points, partial(compute, model, posterior))
            return Result(*isolating.intensities(node, measure, points, table).reshape(3, points.size, -1))
        case LogLikelihood():
            result = Result.of(log_likelihood(posterior))
            as_it_is = result.meets(posterior.chain.method.tolerance) or is_probability(posterior)
            return result if as_it_is else result._replace(size=result.size + 1)
    raise TypeError(measure)


def joint_labels(model: Model, space: Space, nodes: tuple[str, ...]) -> Array:
    """The number of each state's combination of these nodes' states."""
    sizes = [len(model.nodes[name].states) for name in nodes]
    labels = np.zeros((), np.min_scalar_type(math.prod(sizes)))
    for name, size in zip(nodes, sizes, strict=True):
        labels = labels * size + space.columns[name]
    return labels


def _by_sign(
    posterior: Posterior[Any],
    measure: Mean | Total,
    times: Array,
    part: Callable[[int], Estimate],
    fit_error: float = 0.0,
) -> list[Result]:
    first = posterior.index(measure.start if isinstance(measure, Total) else times[0])
    settings = {moment.stretch.parameters for moment in posterior.moments[first : posterior.index(times[-1]) + 1]}
    signs = set[int]().union(*(posterior.chain.signs(measure.terms, parameters) for parameters in settings))
    return [
        Result.of(part(sign), fit_error) if sign in signs else Result(*np.zeros((3, times.size))) for sign in (1, -1)
    ]


def _total(posterior: Posterior[Any], measure: Total, times: Array, fit_error: float) -> Result:
    def integral(sign: int) -> Integral[Any]:
        return Integral(posterior, measure.start, measure.terms, sign)

    gains, losses = _by_sign(posterior, measure, times, lambda sign: integral(sign).at(times), fit_error)
    if gains.value[-1] == losses.value[-1] == math.inf:
        gaining, losing = integral(1).endless_rate(), integral(-1).endless_rate()
        if abs(gaining.value - losing.value) <= gaining.error + losing.error + fit_error * (
            gaining.value + losing.value
        ):
            raise ComputationError("gains and losses both grow for ever, at the same rate; ask for a finite window")
        (losses if gaining.value > losing.value else gains).value[-1] = 0.0
    return Result(gains.value - losses.value, gains.error + losses.error, gains.size + losses.size)
