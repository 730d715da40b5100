"""From the marks that cycles leave to an answer, by the renewal equation.

Marks go by class of cycle (the first, and those from home), by kind and by age. With an answer comes the influence of
each mark on it, which gives standard errors and derivatives.
"""

import math
from typing import NamedTuple

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.layout import AMOUNTS, ENDS, LEVELS
from sojourn.model.expressions import Array

FIRST, LATER = range(2)
PADDING, ALIASING, ROUNDING = 4, 1e-13, 1e-9
OVERSHOOT = 1.1
"""Times the span: the age up to which marks bear on an answer."""
FINE_AGES = 300
"""Below this one, the gaps are not yet in proportion to the ages."""


class Renewed(NamedTuple):
    value: float
    influence: Array
    grid_error: float = 0.0


def ages_in(unit: float) -> Array:
    """All but the infinite one."""
    return unit * np.expm1(layout.AGEING * np.arange(layout.AGES - 1))


def long_run(marks: Array, ages: Array) -> Renewed:
    """What a cycle gains, over its length."""
    later, influence = marks[LATER, :, :-1], np.zeros(marks.shape)
    length = later[ENDS] @ ages
    value = (later[AMOUNTS].sum() - later[LEVELS] @ ages) / length
    influence[LATER, :, :-1] = np.array([-value * ages, -ages, np.ones(ages.size)]) / length
    return Renewed(value, influence)


def mean_wait(marks: Array, ages: Array) -> Renewed:
    """From home, it is the length of a cycle over its chance of meeting the goal."""
    lengths, influence = (marks[:, ENDS, :-1] + marks[:, AMOUNTS, :-1]) @ ages, np.zeros(marks.shape)
    starts, returns, arrivals = marks[FIRST, ENDS].sum(), marks[FIRST, ENDS, :-1].sum(), marks[LATER, AMOUNTS].sum()
    from_home = lengths[LATER] / arrivals
    value = (lengths[FIRST] + returns * from_home) / starts
    influence[FIRST, [ENDS, AMOUNTS], :-1] = np.array([ages + from_home, ages]) / starts
    influence[FIRST, ENDS] -= value / starts
    influence[LATER, [ENDS, AMOUNTS], :-1] = np.array([ages, ages - from_home]) * (returns / starts / arrivals)
    return Renewed(value, influence)


def quantile(marks: Array, ages: Array, level: float, steps: int) -> Renewed:
    """The wait by which the goal is met with this chance. It is not a number if that is met from the start."""
    from scipy.optimize import brentq

    def miss(log: float) -> float:
        return after(marks, ages, math.exp(log), True, steps).value - level

    # Markov's inequality bounds it from above.
    high = low = math.log(max(2 * mean_wait(marks, ages).value / (1 - level), ages[1]))
    while miss(low := low - 3) >= 0:
        if (high := low) < math.log(ages[FINE_AGES]):
            return Renewed(math.nan, np.zeros(marks.shape))
    log = brentq(miss, low, high, xtol=1e-3 / steps)
    _, influence, grid_error = after(marks, ages, wait := math.exp(log), True, steps)
    density = (miss(log + 0.05) - miss(log - 0.05)) / (0.1 * wait)
    return Renewed(wait, -influence / density, grid_error / density)


def after(marks: Array, ages: Array, span: float, summed: bool, steps: int) -> Renewed:
    """The rate of gain after this span, or all that is gained within it. Two grids give the error of the finer."""
    coarse, fine = (_on_grid(marks, ages, span, summed, steps // gaps, gaps) for gaps in (2, 1))
    error = abs(fine.value - coarse.value) + ROUNDING * abs(fine.value)
    return Renewed(2 * fine.value - coarse.value, 2 * fine.influence - coarse.influence, error)


def _on_grid(marks: Array, ages: Array, span: float, summed: bool, steps: int, gaps: int) -> Renewed:
    """Each mark is shared between two points of the grid, and the convolutions are products of power series in z.

    A cycle may be far shorter than a step, so its end and its levels enter as 1 - z**age, in which nothing cancels.
    Marks lie at the ages alone, which makes the curve a staircase, so it is averaged over so many gaps between them.
    """
    margin = steps // 32
    size, step, points = PADDING * steps, span / (steps - margin), np.arange(steps + 2)
    blur = np.diff(np.clip((points - margin - 0.5) / (gaps * layout.AGEING * (steps - margin)), -0.5, 0.5))
    places = np.append(np.minimum(ages / step, steps + 1), steps + 1)
    lower, share = np.minimum(places.astype(int), steps), places - np.minimum(places.astype(int), steps)
    damping = ALIASING ** (points[:-1] / size)

    def series(masses: Array, lagging: bool = False) -> Array:
        terms = np.bincount(lower, masses * (1 - share), steps + 2) + np.bincount(lower + 1, masses * share, steps + 2)
        if lagging:
            terms = np.append(terms[1:].sum(), -terms[1:])
        return np.fft.rfft(terms[:-1] * damping, size)

    def last_terms(factor: Array) -> Array:
        return (np.fft.irfft(factor, size)[: steps + 1] / damping)[::-1]

    def by_age(factor: Array, lagging: bool = False) -> Array:
        """The last term of the factor times the series of a mark at each age."""
        terms = (
            np.append(0.0, last_terms(factor * difference).cumsum()) if lagging else np.append(last_terms(factor), 0)
        )
        return np.interp(places, points, terms)

    difference = 1 - damping[1] * np.exp(-2j * np.pi * np.arange(size // 2 + 1) / size)
    per_level = np.fft.rfft(blur * damping, size) * (step / difference**2 if summed else 1 / difference)
    per_amount = per_level * difference / step
    first, later = (series(m[AMOUNTS]) * per_amount - series(m[LEVELS], lagging=True) * per_level for m in marks)
    starts, lengths = marks[FIRST, ENDS].sum(), series(marks[LATER, ENDS], lagging=True)
    renewals, from_home = series(marks[FIRST, ENDS]) / lengths, later / lengths
    value = last_terms(first + renewals * later)[0] / starts
    influence = [
        [by_age(from_home) - value, -by_age(per_level, lagging=True), by_age(per_amount)],
        [
            -by_age(renewals * from_home, lagging=True),
            -by_age(renewals * per_level, lagging=True),
            by_age(renewals * per_amount),
        ],
    ]
    return Renewed(value, np.array(influence) / starts)
