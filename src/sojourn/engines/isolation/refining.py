"""Answers from ever larger clusters, and the error that the changes between them suggest."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sojourn.engines.exact.measures import Result
from sojourn.errors import ComputationError
from sojourn.markov.numbers import Array, Tolerance

SAFETY = 2.0
FASTEST_DECAY, SLOWEST_DECAY = 0.1, 0.9
"""The least and the most that one change is taken to be of the change before it."""


class OutOfTime(Exception):
    pass


class Attempt(NamedTuple):
    result: Result
    nodes: int
    """In the largest cluster."""
    share: float = 1.0
    """How much of what bordered on the cluster before was taken in."""
    is_exact: bool = False


def remaining(attempts: Sequence[Attempt]) -> Array:
    """The changes still to come, as a geometric series. A last change that is small by chance is not believed."""
    last = attempts[-1].result
    if attempts[-1].is_exact or len(attempts) < 3:
        return last.error + (0.0 if attempts[-1].is_exact else np.inf)
    earlier, later = (
        abs(new.result.value - old.result.value) / new.share for old, new in (attempts[-3:-1], attempts[-2:])
    )
    with np.errstate(all="ignore"):
        decay = np.fmin(np.fmax(later / earlier, FASTEST_DECAY), SLOWEST_DECAY)
    return last.error + SAFETY * np.maximum(later, FASTEST_DECAY * earlier) * np.maximum(1, decay / (1 - decay))


def refined(attempts: Iterator[Attempt], tolerance: Tolerance) -> Result:
    """The first answer that meets the tolerance."""
    made, result, obstacle = list[Attempt](), None, "no larger cluster fits in 'cluster_size' or in memory"
    try:
        for attempt in attempts:
            made.append(attempt)
            result = attempt.result._replace(error=remaining(made))
            if result.meets(tolerance):
                return result
            obstacle = "the arithmetic allows no better" if attempt.is_exact else obstacle
    except OutOfTime:
        obstacle = "the time limit is reached"
    remedy = "Loosen 'tolerance', set 'absolute_tolerance', raise the limit, or use engine 'gibbs' or 'simulation'"
    if result is None or len(made) < 3:
        raise ComputationError(
            f"isolation needs three sizes of cluster to judge its error, and after {len(made)}, {obstacle}. "
            "Raise the limit, or use engine 'gibbs' or 'simulation'"
        )
    worst = np.argmax(result.error / tolerance.allowed(result.size))
    raise ComputationError(
        f"with clusters of {made[-1].nodes} nodes, isolation gives {result.value.flat[worst]:.6g} with an error of "
        f"about {result.error.flat[worst]:.2g}, which misses the tolerance, and {obstacle}. {remedy}"
    )
