"""Derivatives of a query for every unit of a batch, by solving it again with an imaginary step in the parameter."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from sojourn.engines.batch.batch import Solved
from sojourn.engines.batch.matrices import Matrices
from sojourn.engines.batch.measures import measure_all
from sojourn.engines.exact.measures import Result
from sojourn.markov.numbers import Array, Tolerance
from sojourn.model.derivatives import IMAGINARY
from sojourn.queries import questions as q


def with_slopes(
    solved: Solved, queries: Mapping[str, q.Query], covariates: Collection[str], offsets: Array, tolerance: Tolerance
) -> Iterator[tuple[str, Result]]:
    """The queries that a batch can answer, with each unit's values followed by their derivatives.

    No condition may read a parameter by which one is taken.
    """
    parts = {name: [measure_all(solved, query.measure, offsets, tolerance)] for name, query in queries.items()}
    slopes = {}
    for parameter in dict.fromkeys(parameter for query in queries.values() for parameter in query.sensitivity):
        nudged = _Nudged(solved, parameter, parameter in covariates)
        for name, query in queries.items():
            if parameter in query.sensitivity and (answers := parts[name][0]):
                slopes[name, parameter] = nudged.slope(query.measure, offsets, answers, tolerance)
    for name, query in queries.items():
        if all(results := parts[name] + [slopes.get((name, parameter)) for parameter in query.sensitivity]):
            yield name, Result(*np.concatenate(np.array(results), axis=-1))


class _Nudged:
    """A covariate is stepped in each unit's own value."""

    def __init__(self, solved: Solved, name: str, is_covariate: bool) -> None:
        batch, timelines = solved.batch, solved.batch.timelines
        self.original, self.refused = solved, batch.uncertain
        values = np.full(timelines.time.size, solved.parameters[name])
        if is_covariate:
            values = timelines.settings[name][timelines.setting]
            # The derivative is by the first value alone, which a step in all of them would not give.
            lowest, highest = (solved.passes.by_unit(values, extreme) for extreme in (np.minimum, np.maximum))
            self.refused = self.refused | (lowest < highest)
        self.scale = abs(values[solved.passes.first])
        self.step = IMAGINARY * (self.scale.max() or 1.0)
        step = 1j * self.step
        own = batch.values({**solved.parameters, name: solved.parameters[name] + step})
        own |= {name: own[name] + step} if is_covariate else {}
        self.solved = Solved(batch, solved.parameters, Matrices(batch.model, batch.masks, own, (batch.settings,)))

    def slope(self, measure: q.Measure, offsets: Array, answers: Result, tolerance: Tolerance) -> Result | None:
        if isinstance(measure, q.WaitQuantiles) or not (moved := measure_all(self.solved, measure, offsets, tolerance)):
            return None
        value = np.where(self.refused[:, None] | ~np.isfinite(answers.value), np.nan, moved.value.imag / self.step)
        natural = answers.size / np.where(self.scale > 0, self.scale, np.inf)[:, None]
        error = self.original.error[:, None] if isinstance(measure, q.LogLikelihood) else answers.error
        return Result(value, error * self._growth(measure, offsets)[:, None], abs(value) + natural)

    def _growth(self, measure: q.Measure, offsets: Array) -> Array:
        """How much larger than a path's weight the terms of its derivative can be, and so their rounding errors.

        Each factor of the weight adds at most the steepest relative slope of any. There is one for each tick of the
        fastest clock, and one for each state that a moment's evidence, or the long run, may force the path through.
        """
        solved, passes, matrices = self.solved, self.solved.passes, self.solved.matrices
        terms = map(matrices.earned, getattr(measure, "terms", ()))
        steepest = max(
            np.max(abs(part.imag) / abs(part.real), where=part.imag != 0, initial=0.0)
            for part in (matrices.rates, matrices.initial, passes.events, *terms)
        )
        times = np.append(measure.points, getattr(measure, "start", 0.0))
        horizon = np.maximum(passes.time[passes.last], offsets + times[np.isfinite(times)].max())
        ticks = passes.by_unit(solved.stack.pace[passes.chain], np.maximum) * horizon
        return 2 * steepest / self.step * (2 * ticks + solved.batch.size * (passes.last - passes.first + 3))
