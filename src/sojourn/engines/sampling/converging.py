"""Drawing more until every number meets the tolerance, and saying what is wrong when that cannot be."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from sojourn.engines.sampling.budget import Budget, Found, growth
from sojourn.engines.sampling.magnitudes import magnitude
from sojourn.engines.sampling.readings import single, width
from sojourn.engines.sampling.setting import Setting
from sojourn.engines.sampling.support import surely_zero
from sojourn.engines.sampling.tally import Tally
from sojourn.errors import ComputationError
from sojourn.model.expressions import Array
from sojourn.queries.questions import LogLikelihood, Mean, MeanWait, Measure, Total

RARE_ABOVE = 1e8
"""The work, in jumps, past which a number is worth a run of its own that aims at it."""
FAIR_TRY = 2e6
LONG_TRY = 3e8
"""The work after which something never seen, or a sampler still not to be trusted, is given up."""

Judge = Callable[[Found], Array]
"""Gives each column's shortfall, in place of the tolerance."""
Rescue = Callable[[Measure, float], Found | None]
"""Finds one number another way, if that takes less than this work."""


class Sampler(Protocol):
    tally: Tally

    def extend(self, growth: float) -> None: ...

    def doubt(self) -> str:
        """Why the errors cannot be trusted yet, if so."""

    def diagnostics(self) -> dict[str, float]: ...


class Focus(Protocol):
    """A sampler that is quicker for attending to fewer columns. The others then keep the values that they have."""

    def doubtful(self) -> Array:
        """The columns whose errors cannot be trusted yet."""

    def narrow(self, columns: Array, measures: Sequence[Measure]) -> None: ...


class Unmet(ComputationError):
    """The measure at this position cannot meet the tolerance."""

    position = 0


class _Column(NamedTuple):
    position: int
    within: int


def converged(
    sampler: Sampler,
    setting: Setting,
    measures: Sequence[Measure],
    budget: Budget,
    judge: Judge | None = None,
    rescue: Rescue | None = None,
    focus: Focus | None = None,
) -> list[Found]:
    widths = [width(setting.model, measure) for measure in measures]
    bounds = np.cumsum([0, *widths])
    settled = np.full((3, bounds[-1]), np.nan)
    examined, tried = np.zeros((2, bounds[-1]), bool)
    notes: dict[int, dict[str, float]] = {}

    def locate(column: Any) -> _Column:
        position = int(np.searchsorted(bounds, column, side="right")) - 1
        return _Column(position, column - bounds[position])

    while True:
        tally, doubt = sampler.tally, sampler.doubt()
        found = _found(tally, setting, measures, bounds)
        unseen = (found.size == 0) & (found.error > 0)
        for position in {locate(column).position for column in np.flatnonzero(unseen & ~examined)} if not judge else ():
            first, end = bounds[position : position + 2]
            columns = np.flatnonzero((unseen & ~examined)[first:end])
            settled[:, first + columns[surely_zero(setting, measures[position], columns)]] = 0.0
        examined |= unseen
        known = ~np.isnan(settled[0])
        found = Found.of(np.where(known, settled, found[:3]), {})
        shortfall = np.where(known, 0.0, judge(found) if judge else found.shortfall(budget.tolerance))
        costs = shortfall * tally.work
        hard = np.flatnonzero((costs > RARE_ABOVE) & (shortfall > 1) & ~tried)
        if rescue and not judge and hard.size and tally.work > FAIR_TRY and not doubt and not budget.is_spent:
            for column in hard:
                position, within = locate(column)
                if rescued := rescue(single(setting.model, measures[position], within), costs[column]):
                    settled[:, column], notes[position] = np.ravel(rescued[:3]), rescued.diagnostics
                tried[column] = True
            continue
        worst = int(np.argmax(shortfall))
        if doubt and (budget.is_spent or (tally.work > 3 * LONG_TRY and budget.deadline == math.inf)):
            raise ComputationError(doubt)
        if (shortfall[worst] <= 1 and not doubt) or budget.is_spent:
            common = sampler.diagnostics()
            return [
                Found.of((part[bounds[i] : bounds[i + 1]] for part in found[:3]), notes.get(i, common))
                for i in range(len(measures))
            ]
        if budget.forbids(costs[worst]) and tally.work > LONG_TRY / (1 if unseen[worst] else 10):
            error = Unmet(_hopeless(found, worst, tally, costs[worst]))
            error.position = locate(worst).position
            raise error
        needed = shortfall[worst]
        if focus and not judge and (wanted := ~known & ((shortfall > 1) | focus.doubtful())).any():
            settled[:, ~wanted] = np.array(found[:3])[:, ~wanted]
            focus.narrow(wanted, [measures[i] for i in {locate(column).position for column in np.flatnonzero(wanted)}])
            needed = min(needed, max(1.2, np.median(shortfall[wanted])))
        sampler.extend(max(growth(needed), 0.5 if doubt else 0.0))


def _found(tally: Tally, setting: Setting, measures: Sequence[Measure], bounds: Array) -> Found:
    skip = setting.stated.size
    if not tally.effective:
        return Found(np.zeros(bounds[-1]), np.full(bounds[-1], np.inf), np.ones(bounds[-1]), {})
    value, error = (part[skip:] for part in tally.estimate(setting.stated))
    size, constant = tally.sizes[skip:].copy(), (tally.lowest == tally.highest)[skip:]
    error = np.hypot(error, tally.leeway[skip:])
    for measure, first, end in zip(measures, bounds, bounds[1:], strict=False):
        own, scale = slice(first, end), 1.0
        if isinstance(measure, LogLikelihood):
            value[own], error[own] = tally.log_mean_weight()
            size[own], constant[own] = abs(value[own]) + setting.script.has_densities, error[own] < 1e-13
        elif isinstance(measure, MeanWait):
            value[own] -= measure.start
            size[own] = value[own]
        elif isinstance(measure, Mean | Total):
            scale = max((magnitude(term.value, setting.parameters) for term in measure.terms), default=0.0) or 1.0
            scale *= max(1.0, measure.times.max() - measure.start) if isinstance(measure, Total) else 1.0
        # What no path has done may still have about the chance of one path.
        floor = np.where(size[own] > 0, 1.0 if isinstance(measure, LogLikelihood) else size[own], scale)
        floor = np.maximum(floor, scale) if isinstance(measure, Mean | Total) else floor
        error[own] = np.where(constant[own], floor / tally.effective, error[own])
    endless = np.isinf(value)
    return Found(value, np.where(endless, 0.0, error), np.where(endless, 1.0, size), {})


def _hopeless(found: Found, column: int, tally: Tally, work: float) -> str:
    if found.size[column] == 0:
        return (
            f"none of {tally.paths:,} paths gave anything but 0, and it could not be shown that none can. If an "
            f"error of {found.error[column]:.1g} will do, set 'absolute_tolerance' above that; or try another engine"
        )
    return (
        f"the estimate is {found.value[column]:.4g} with a standard error of {found.error[column]:.2g}, and to meet "
        f"the tolerance would take about {work:.0e} more jumps. Loosen 'tolerance', set 'absolute_tolerance', or give "
        "a time limit to get the best estimate by then"
    )
