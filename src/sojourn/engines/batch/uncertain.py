"""Jeffrey's rule for many units at once, by iterative proportional fitting."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn.engines.batch.passes import Passes, normalised, rounds
from sojourn.evidence.jeffrey import GOOD_PROGRESS, NOISE
from sojourn.markov.numbers import Array


class Claim(NamedTuple):
    """Stated probabilities of some alternatives."""

    made: Array
    """A mask of the moments."""
    members: Array
    """Of the states, for each alternative."""
    probabilities: Array


def fit_weights(passes: Passes, start: Array, claims: Sequence[Claim]) -> Array:
    """Changes the weights of the passes until the claims hold, and gives the error that each unit is left with.

    That is infinite where the fit crawls or fails, which the ordinary engine can mend or explain.
    """
    counts = passes.by_unit(np.sum([claim.made for claim in claims], axis=0))
    noise, previous = NOISE * np.sqrt(counts), np.full(counts.size, np.inf)
    failed = np.zeros(counts.size, bool)
    while True:
        miss = passes.by_unit(_sweep(passes, start, claims), np.maximum)
        failed |= ~(miss <= noise) & ~(miss < GOOD_PROGRESS * previous)
        if (failed | (miss <= noise)).all():
            return np.where(failed, np.inf, 4 * (miss + noise))
        previous = miss


def _sweep(passes: Passes, start: Array, claims: Sequence[Claim]) -> Array:
    """Makes each claim right in order of time, and gives the largest relative change that each moment took."""
    after, misses = passes.backward()[1], np.zeros(passes.time.size)
    leaving = np.zeros_like(after)
    for step, moments in enumerate(rounds(passes.first, passes.last + 1)):
        if step:
            arriving = passes.across(leaving[moments - 1], moments - 1)[0]
        else:
            arriving = start[np.searchsorted(passes.first, moments)]
        leaving[moments] = normalised(passes.through(arriving, moments))[0]
        for made, members, probabilities in claims:
            own = moments[made[moments]]
            factors = probabilities / normalised((leaving[own] * after[own]) @ members.T)[0]
            misses[own] = np.maximum(misses[own], abs(np.log(factors)).max(axis=1))
            change = np.where(np.isfinite(misses[own, None]), factors, 1.0) @ members
            passes.weights[own] = normalised(passes.weights[own] * change)[0]
            leaving[own] = normalised(leaving[own] * change)[0]
    del passes.legs
    return misses
