"""Each kind of query's derivatives, in terms of the adjoint's links."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, cast

import numpy as np

from sojourn import progress
from sojourn.engines.exact import isolating
from sojourn.engines.exact.adjoint import Adjoint, Link
from sojourn.engines.exact.backlog import Pending
from sojourn.engines.exact.measures import Result, compute, joint_labels
from sojourn.engines.exact.paired import Paired, final_worth, linear
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.pulling import Entries
from sojourn.engines.exact.tallies import Integral, Passage
from sojourn.errors import ComputationError
from sojourn.evidence.actions import Action
from sojourn.evidence.timeline import Stretch
from sojourn.markov.flux import SIGNS
from sojourn.markov.numbers import NEGLIGIBLE, Array, Underflow, Wide
from sojourn.markov.operators import Column, Identity, Part, assemble
from sojourn.markov.potentials import Potentials
from sojourn.model.expressions import ALWAYS, ONE, negation
from sojourn.model.nodes import Model, RewardTerm
from sojourn.queries.questions import (
    Distribution,
    FirstPassage,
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


class Gradients:
    """The derivatives of answers about one posterior by some parameters.

    A gradient has rows of values, errors and sizes, and a column for each name.
    """

    def __init__(
        self, model: Model, posterior: Posterior[Any], names: Sequence[str], actions: Sequence[Action]
    ) -> None:
        self.model = model
        self.posterior = posterior
        self.chain = posterior.chain
        self.names = names
        self._actions = actions
        self._shares_leaps = True
        self._adjoints: dict[float | None, Adjoint[Any]] = {}

    def _given(self, time: float | None) -> Adjoint[Any]:
        """Given the evidence up to the time, or with None all of it."""
        if time not in self._adjoints:
            posterior = self.posterior if time is None else self.posterior.cut(time)
            self._adjoints[time] = Adjoint(posterior, self.names, self._actions, self._shares_leaps)
        return self._adjoints[time]

    def _at(self, time: float, past: bool) -> Adjoint[Any]:
        return self._given(time if past and self.posterior.index(time) < self.posterior.last_informative else None)

    def of(self, measure: Measure, points: Array, answers: Result) -> Result:
        """In the shape of the `answers`, with a last axis for the names."""
        with np.errstate(invalid="ignore"):
            return self.checked(partial(self._table, measure, points, answers), answers.size)

    def checked(self, table: Callable[[], Array], sizes: Array) -> Result:
        """If points that shared their leaps miss the tolerance, each takes its own.

        Raises `Underflow` if a wider range of numbers is what it would take.
        """
        values = [self.posterior.parameters[name] for name in self.names]
        for shares_leaps in True, False:
            self._shares_leaps, self._adjoints = shares_leaps, {}
            result = Result.of_gradient(table(), sizes, values)
            if result.meets(self.chain.method.tolerance):
                return result
            if not any(adjoint.backlog.has_shared for adjoint in self._adjoints.values()):
                break
        if self.posterior.number is not Wide and any(adjoint.puller.lossy for adjoint in self._adjoints.values()):
            raise Underflow
        return result

    def _table(self, measure: Measure, points: Array, answers: Result) -> Array:
        if isinstance(measure, Isolated):
            return self._isolated(measure, points)
        one, rows = self._of_point(measure), []
        for i, point in enumerate(points.tolist()):
            progress.report("Differentiating", i, points.size)
            rows.append(one(point, answers.value[i], answers.error[i]))
        return np.stack([row() for row in rows], axis=1)

    def _of_point(self, measure: Any) -> Callable[[float, Any, Any], Pending]:
        """From a time or a level, with the answer there and its error, to the gradient."""
        space = self.chain.space
        match measure:
            case Probability():

                def holds(time: float) -> Array:
                    parameters = self.posterior.moments[self.posterior.index(time)].stretch.parameters
                    return measure.condition.evaluate(space.columns, parameters)

                return lambda time, *answer: self._chance(holds(time), time, measure.past, *answer)
            case Distribution():
                labels = joint_labels(self.model, space, measure.of)

                def by_state(time: float, *answers: Array) -> Pending:
                    states = enumerate(zip(*answers, strict=True))
                    chances = [self._chance(labels == i, time, measure.past, *answer) for i, answer in states]
                    return lambda: np.stack([chance() for chance in chances], axis=1)

                return by_state
            case Mean():
                return lambda time, *_: self._by_sign(measure.terms, partial(self._accrual, measure, time))
            case Total():
                return partial(self._total, measure, cache(self._integral))
            case Reach():
                reaching = self.passage(measure)
                return lambda time, value, _: _reached(reaching, time, value)
            case MeanWait():
                waiting = Integral(self.posterior, measure.start, (RewardTerm(ALWAYS, ONE),), 1, measure.condition)
                return lambda *_: Paired(self._given(None), waiting).at(math.inf)
            case WaitQuantiles():
                passage = self.passage(measure)
                return lambda *point: partial(self._quantile, passage, *point)
            case LogLikelihood():
                return lambda *_: lambda: self._given(None).of_evidence
        raise TypeError(measure)

    def passage(self, measure: FirstPassage) -> Paired[Any]:
        return Paired(self._given(None), Passage(self.posterior, measure.start, measure.condition))

    def _chance(self, holds: Array, time: float, past: bool, value: float, error: float) -> Pending:
        """The digits are in the less likely side, unless that has died out so far that leaps could not follow it."""
        died_out = self.chain.method.leapt and (value == 1 or 0 < value + error < NEGLIGIBLE)
        if (value > 0.5) != bool(died_out):
            return _negated(self.expectation(~holds, time, past))
        return self.expectation(holds, time, past)

    def expectation(self, weights: Array, time: float, past: bool) -> Pending:
        """Of fixed weights, none negative, which broadcast against the space's columns."""
        if not weights.any():
            return lambda: np.zeros((3, len(self.names)))
        adjoint = self._at(time, past)
        vector = self.chain.spread(weights, adjoint.posterior.moments[adjoint.posterior.index(time)].stretch) * 1.0
        weigh = Link(*[lambda other: other.times(vector)] * 2)  # type: ignore[arg-type]
        return self._read(adjoint, time, [weigh], vector.size)

    def _read(self, adjoint: Adjoint[Any], time: float, links: list[Link], size: int) -> Pending:
        if time == math.inf:
            return adjoint.expected(self.posterior.times[-1], [self._limit(adjoint), *links], size)
        onward = adjoint.onward(time)
        return adjoint.expected(time, links + onward, adjoint.last_size if onward else size)

    def _limit(self, adjoint: Adjoint[Any]) -> Link:
        long_run, entries = self.chain.long_run(self.posterior.moments[-1].stretch), [adjoint.rates(-1)]
        found: list[Potentials] = []

        def slopes(before: Any, after: Any) -> Array:
            found.append(Potentials(long_run, after.plain()))
            return adjoint.puller.pulled(found[-1].fluxes(before), entries)

        return Link(long_run.limit, lambda _: final_worth(self.posterior.number, *found[-1].worth), slopes)

    def _by_sign(self, terms: Sequence[RewardTerm], part: Callable[[int], Pending]) -> Pending:
        settings = {moment.stretch.parameters for moment in self.posterior.moments}
        if not any(-1 in self.chain.signs(terms, parameters) for parameters in settings):
            return part(1)
        gains, losses = part(1), _negated(part(-1))
        return lambda: gains() + losses()

    def _accrual(self, measure: Mean, time: float, sign: int) -> Pending:
        adjoint, chain, links = self._at(time, measure.past), self.chain, list[Link]()
        stretch = adjoint.posterior.moments[index := adjoint.posterior.index(time)].stretch
        if index >= adjoint.posterior.last_informative and not stretch.is_free:  # No evidence bars the next jump.
            n, size, stretch = chain.space.size, chain.size(stretch), Stretch(stretch.parameters)
            links.append(linear(assemble((size, n), [Part(Identity((n, n)), row) for row in range(0, size, n)])))
        earning = chain.earning(measure.terms, sign, stretch)
        slopes = partial(adjoint.puller.earnings, measure.terms, sign, stretch, adjoint.live(time))
        summed = index >= adjoint.posterior.last_informative
        earning = Column(earning.row_sums()) if summed else earning
        links.append(linear(earning, adjoint.instant(Entries(slopes, summed=summed))))
        return self._read(adjoint, time, links, earning.shape[1])

    def _integral(self, start: float, terms: tuple[RewardTerm, ...], sign: int) -> Paired[Any]:
        return Paired(self._given(None), Integral(self.posterior, start, terms, sign))

    def _total(
        self, measure: Total, integral: Callable[..., Paired[Any]], time: float, value: float, _: float
    ) -> Pending:
        start, (first, *others) = measure.start, measure.terms
        if not others and not first.jump and first.value == ONE and value > (time - start) / 2:
            return _negated(integral(start, (RewardTerm(negation(first.when), ONE),), 1).at(time))
        return self._by_sign(measure.terms, lambda sign: integral(start, measure.terms, sign).at(time))

    def _quantile(self, paired: Paired[Any], level: float, value: float, error: float) -> Array:
        """The probability stays at its level, so the time moves against it. One at which it leaps past stays put."""
        passage = cast(Passage[Any], paired.tally)
        time, moments = passage.start + value, np.array(self.posterior.times)
        for leap in moments[(abs(moments - time) <= 2 * error) & (moments > passage.start)]:
            (earlier, later), doubts = passage.at(np.array([np.nextafter(leap, 0), leap]))
            value = value if later - earlier <= 2 * doubts.sum() else 0.0
        if not value:
            return np.zeros((3, len(self.names)))
        pace, unsure = paired.pace(time)
        if not pace:
            raise ComputationError(f"the {level:g} quantile has no derivative: the probability is level there")
        gradient = SIGNS * _reached(paired, time, level)() / pace
        # The quantile's own error tells, as far as the slope of the probability changes over it.
        drift = abs(paired.pace(time - min(error, value / 2))[0] / pace - 1) + 4 * error / value
        gradient[1] += (drift + unsure / pace) * abs(gradient[0])
        return gradient

    def _isolated(self, measure: Isolated, times: Array) -> Array:
        node, solved = self.model.nodes[measure.node], partial(compute, self.model, self.posterior)
        flows, errors, _ = isolating.tables(node, measure, times, solved)[..., None]
        value, error, size = isolating.tables(
            node,
            measure,
            times,
            lambda part, at: self._table(part, at, solved(part, at)),
        )
        weight, unsure, slope, slope_error, slope_size = (
            np.einsum("tiip->tip", part)[:, :, None] for part in (flows, errors, value, error, size)
        )
        rates, rate_errors = flows / weight, (errors + flows / weight * unsure) / weight
        value = (value - rates * slope) / weight
        error = (error + rates * slope_error + rate_errors * abs(slope) + unsure * abs(value)) / weight
        table = isolating.balanced(np.array([value, error, (size + rates * slope_size) / weight]))
        return table.reshape(3, times.size, -1, len(self.names))


def _reached(paired: Paired[Any], time: float, chance: float) -> Pending:
    return _negated(paired.at(time, earned=False)) if 0.5 < chance < 1 and time < math.inf else paired.at(time)


def _negated(gradient: Pending) -> Pending:
    return lambda: SIGNS * gradient()
