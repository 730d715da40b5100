"""Questions with no last time, as questions that have one: the long run, endless windows and quantiles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.budget import Budget, Found
from sojourn.engines.sampling.converging import Judge
from sojourn.engines.sampling.glances import is_passing
from sojourn.engines.sampling.readings import single, terms_of, width
from sojourn.engines.sampling.setting import Setting
from sojourn.errors import ComputationError
from sojourn.markov.numbers import Tolerance
from sojourn.model.expressions import Array
from sojourn.queries.questions import AtTimes, Measure, Reach, Total, WaitQuantiles

Run = Callable[[Sequence[Measure], Judge | None], list[Found]]

SETTLING = 10.0
"""Mean waits for the slowest move, after which the start is first taken to be forgotten."""
LENGTHENINGS = 4
AGREEMENT = 3.5
"""Standard errors."""
GRID = 40


def paces(setting: Setting) -> tuple[float, float]:
    """The least rate of any move, and the greatest of leaving any node's state."""
    circuit = setting.circuit
    tables = [rows for cell, rows in circuit.rows.items() if circuit.kinds[cell] == layout.DELAYED]
    slowest = min((t[..., 1:-1].min(initial=np.inf, where=t[..., 1:-1] > 0) for t in tables), default=np.inf)
    fastest = max((t[..., 0].max(initial=0.0, where=t[..., 0] > 0) for t in tables), default=0.0)
    return (float(slowest), float(fastest)) if fastest else (1.0, 1.0)


def endless(run: Run, setting: Setting, measure: Measure, budget: Budget) -> Found:
    """A measure at infinity, from windows so late, or so long, that four times the length changes nothing."""
    origin = max(setting.moments[-1].time, getattr(measure, "start", 0.0))
    length = SETTLING / paces(setting)[0]
    for _ in range(LENGTHENINGS):
        if isinstance(measure, AtTimes):
            early, late = _averages(run, setting, measure, origin, length)
        else:
            assert isinstance(measure, Total | Reach)
            both = run([replace(measure, times=origin + length * np.array([1.0, 4.0]))], None)[0]
            early, late = both.at([0]), both.at([1])
        gap, noise = abs(late.value - early.value), np.hypot(early.error, late.error)
        if (gap <= (AGREEMENT + math.log10(gap.size)) * noise).all() and not is_passing(
            setting, origin, 2 * length, 4 * length
        ):
            return late
        if budget.is_spent:
            break
        length *= 4
    raise ComputationError(
        f"the answer was still changing at time {origin + length:.3g}, so it may be infinite or settle only very "
        "late. Ask about a finite time"
    )


def _averages(run: Run, setting: Setting, measure: AtTimes, origin: float, length: float) -> list[Found]:
    parts = [terms_of(single(setting.model, measure, column)) for column in range(width(setting.model, measure))]
    windows = (length, 2 * length), (2 * length, 4 * length)
    totals = [Total(origin + a, np.array([origin + b]), tuple(terms)) for a, b in windows for terms in parts]
    found = run(totals, None)
    numbers = np.reshape([each[:3] for each in found], (2, len(parts), 3))
    return [Found.of(numbers[i].T / (b - a), found[-1].diagnostics) for i, (a, b) in enumerate(windows)]


def quantiles(run: Run, setting: Setting, measure: WaitQuantiles, budget: Budget) -> Found:
    """From the curve of `reach`: coarsely to bracket each level, and then finely within the brackets."""
    levels, (slowest, fastest) = measure.levels, paces(setting)
    if levels.max() == 1:
        raise ComputationError("sampling cannot find the longest possible wait, the quantile 1; ask for a lower one")
    leaps = np.array([moment.time - measure.start for moment in setting.moments if moment.time > measure.start])
    settled = leaps.max(initial=0.0) + 4**LENGTHENINGS * SETTLING / slowest

    def curve(waits: Array, judge: Judge) -> Found:
        return run([Reach(measure.start, measure.condition, measure.start + waits)], judge)[0]

    longest = 1 / fastest
    while True:
        waits = np.array([0.0, *(longest * 2.0 ** np.arange(-GRID, 1))])
        coarse = curve(waits, partial(_bracketing, levels))
        margin = 2 * AGREEMENT * coarse.error[-1]
        if coarse.value[-1] - margin > levels.max() or longest > settled or budget.is_spent:
            break
        longest *= 8
    never = levels > coarse.value[-1] - margin
    if never.any() and (coarse.value[-1] > coarse.value[-3] or (levels[never] < coarse.value[-1] + margin).any()):
        raise ComputationError(
            f"the chance of having waited long enough is {coarse.value[-1]:.3g} after {longest:.3g}, so it is not "
            f"clear whether it ever reaches {levels[never][0]:g}. Ask for a lower quantile"
        )
    value, error = np.where(never, np.inf, 0.0), np.zeros(levels.size)
    if (sought := ~never & (levels > 0)).any():
        crossings = np.maximum(waits[np.searchsorted(coarse.value, levels[sought])], waits[1])
        grid = np.outer(crossings, np.geomspace(1 / 8, 8, 2 * GRID)).ravel()
        leaps = leaps[leaps <= grid.max()]
        waits = np.unique([0.0, *grid, *leaps, *(leaps * (1 - 1e-12))])
        fine = curve(waits, partial(_locating, waits, levels[sought], budget.tolerance))
        value[sought], error[sought] = _inverted(waits, levels[sought], fine)
        coarse = fine
    return Found(value, error, np.where(never, 0.0, value), coarse.diagnostics)


def _bracketing(levels: Array, curve: Found) -> Array:
    """Each level is to be ten standard errors from 0 and from 1."""
    levels = levels[levels > 0]
    errors = curve.error[np.minimum(np.searchsorted(curve.value, levels), curve.value.size - 1)]
    return np.full(curve.value.size, ((10 * errors / np.minimum(levels, 1 - levels)) ** 2).max(initial=0.0))


def _locating(waits: Array, levels: Array, tolerance: Tolerance, curve: Found) -> Array:
    value, error = _inverted(waits, levels, curve)
    return np.full(curve.value.size, ((error / tolerance.allowed(value)) ** 2).max())


def _inverted(waits: Array, levels: Array, curve: Found) -> tuple[Array, Array]:
    """The error is read from where the curve crosses each level less and plus two standard errors (Woodruff)."""
    chances = np.maximum.accumulate(curve.value)

    def wait_for(wanted: Array) -> Array:
        after = np.clip(np.searchsorted(chances, wanted), 1, waits.size - 1)
        rise = chances[after] - chances[after - 1]
        share = np.divide(wanted - chances[after - 1], rise, out=1.0 * (wanted > chances[after]), where=rise > 0)
        return waits[after - 1] + np.clip(share, 0, 1) * (waits[after] - waits[after - 1])

    value = wait_for(levels)
    spread = 2 * np.interp(value, waits, curve.error)
    return value, (wait_for(levels + spread) - wait_for(levels - spread)) / 4
