"""Time spent, and what accrues with it, over independent parts: the integral of what `combining` gives at each time."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from sojourn.engines.exact.combining import Combination, Split
from sojourn.engines.exact.diagrams import TooIntricate
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.structure import MAX_BREAKS, Structure
from sojourn.engines.exact.variables import Solvers
from sojourn.markov.numbers import EPS, Array, Tolerance
from sojourn.model.expressions import Values
from sojourn.queries.questions import Mean, Total

Rate = Callable[[Array], Result | Array]
"""From times to values, errors and sizes by time. Any further axes are carried along."""

WIDEST = 3.25
"""Past this, the points lie within a rounding error of a piece's ends."""
FINEST_STEP = 2**-7
QUADRATURE_COST = 4
"""As a multiple of the cost of integrating the same states directly."""
FEW_STATES = 2**16
"""Past this, listing the jumps of noisy gates costs more than the quadrature."""


def rate_split(structure: Structure, measure: Total) -> Split | None:
    """The parts of the rate of accrual, if the total is worth finding from them."""
    few = measure.times.size + len(structure.breaks) <= MAX_BREAKS and np.isfinite(measure.times).all()
    split = Split(structure.at_one_time(measure.nodes), Mean(measure.times, False, measure.terms)) if few else None
    if not (split and split.applies):
        return None
    whole, largest = structure.size(structure.bearing_on(measure.nodes)), max(map(split.structure.size, split.members))
    return None if split.structure.coins and whole <= min(QUADRATURE_COST * largest, FEW_STATES) else split


def total_by_parts(
    split: Split, measure: Total, solvers: Solvers, parameters: Values, tolerance: Tolerance, ends: Array
) -> Result | None:
    try:
        rate = Combination(split, solvers, parameters).at
        result = Result(*integrated(split.structure, measure.start, ends, rate, tolerance))
    except TooIntricate:
        return None
    return result if result.meets(tolerance) else None


def integrated(structure: Structure, start: float, ends: Array, rate: Rate, tolerance: Tolerance) -> Array:
    """The rate is smooth between observations, actions and ends, and each such piece takes the tanh-sinh rule."""
    cuts = np.unique([start, *(time for time in structure.breaks if start < time < ends[-1]), *ends])
    pieces = [_integral(rate, low, high, tolerance) for low, high in pairwise(cuts)]
    nothing = np.zeros_like(pieces[0] if pieces else np.array(rate(cuts))[:, 0])
    return np.cumsum([nothing, *pieces], axis=0)[np.searchsorted(cuts, ends)].swapaxes(0, 1)


def _integral(rate: Rate, low: float, high: float, tolerance: Tolerance) -> Array:
    """The value, error and size. The change at the last halving of the step is added to the error."""

    def weighted(u: Array) -> Array:
        share = 1 / (1 + np.exp(-math.pi * np.sinh(u)))
        times, order = np.unique(np.minimum(low + (high - low) * share, np.nextafter(high, low)), return_inverse=True)
        slopes = (high - low) * math.pi * np.cosh(u) * share / (1 + np.exp(math.pi * np.sinh(u)))
        return np.tensordot(slopes, np.array(rate(times))[:, order], (0, 1))

    step = 0.25
    found = step * weighted(np.arange(-WIDEST, WIDEST + step / 2, step))
    while True:
        middles = step * weighted(np.arange(step / 2 - WIDEST, WIDEST, step))
        change, found, step = abs(middles[0] - found[0]) / 2, (found + middles) / 2, step / 2
        if np.all(change <= tolerance.allowed(found[2]) / 4) or step < FINEST_STEP:
            found[1] += change + 16 * EPS * found[2]
            return found
