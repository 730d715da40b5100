"""Long-run derivatives where paths have no home, by perturbation realization.

The derivative of a long-run mean is pi dQ g. Along one path, the time spent in each state gives pi, and what accrues
in the window after each visit gives the potentials g (Sturlaugson 2013, equations 5.3 and 5.4). Here the sum over the
states is taken along the path itself, so no state is listed: dQ weights each slice of time by its score, and that is
multiplied by what accrues in the window after it. The score before the first slice adds the effect on which closed
class the path ends up in.
"""

from contextlib import suppress
from functools import partial

import numpy as np

from sojourn.engines.sampling.budget import Found, Slopes
from sojourn.engines.sampling.horizons import AGREEMENT, LENGTHENINGS, SETTLING, paces
from sojourn.engines.sampling.importance import Steering
from sojourn.engines.sampling.particles import Job
from sojourn.engines.sampling.readings import read, terms_of
from sojourn.engines.sampling.scores import covariances, products, refined
from sojourn.engines.sampling.tally import Tally
from sojourn.errors import ComputationError
from sojourn.model.expressions import Array
from sojourn.queries.questions import Measure, Total

WINDOW, SLICES = 8, 256
"""Slices in the window of a potential, and in a path."""


class _Outlasted(Exception):
    """The second half of the window adds something."""


def by_potentials(steering: Steering, goal: Measure, mean: Found) -> Slopes:
    setting, slowest = steering.setting, paces(steering.setting)[0]
    count = len(setting.varied)

    def estimator(tally: Tally) -> tuple[Array, Array]:
        value, error = covariances((1, 1, count), tally, np.arange(1))
        tail, noise = tally.pooled(tally.means[:, -count:])
        allowed = np.maximum((AGREEMENT + np.log10(count)) * noise, 0.03 * np.maximum(abs(value), 0.1 * mean.size))
        if (abs(tail) > allowed).any():
            raise _Outlasted
        return value, error

    for stretch in 3.0 ** np.arange(LENGTHENINGS + 1):
        step, assembler = stretch * SETTLING / 4 / slowest / WINDOW, steering.assembler()
        times = setting.moments[-1].time + stretch * SETTLING / slowest + step * np.arange(SLICES + 1)
        read(assembler, Total(times[0], times, tuple(terms_of(goal))))
        for time in times[:-WINDOW]:
            assembler.read_scores(time)
        digest = partial(_realized, step, float(mean.value[0]))
        with suppress(_Outlasted):
            return refined(steering.particles(assembler, partial(Job, digest=digest)), estimator, mean.size)
    raise ComputationError("the effect of a parameter outlasts every window tried; ask about a finite time")


def _realized(step: float, mean: float, out: Array) -> Array:
    """The columns that `covariances` reads, and then the part that comes from the second half of each window."""
    count = SLICES - WINDOW
    accrued = out[:, : SLICES + 1] - mean * step * np.arange(SLICES + 1)
    scores = out[:, SLICES + 1 :].reshape(len(out), count + 1, -1)
    ends, slices = accrued[:, WINDOW:SLICES], np.diff(scores, axis=1) / (count * step)
    starts = accrued[:, :count], accrued[:, WINDOW // 2 :][:, :count]
    whole, tail = (np.einsum("ps,psn->pn", ends - start, slices) for start in starts)
    average = (accrued[:, -1] - accrued[:, WINDOW]) / (count * step)
    columns = products(average[:, None, None], scores[:, :1])
    columns[:, -whole.shape[1] :] += whole
    return np.hstack([columns, tail])
