"""Answers from ever larger clusters, and the error that the changes between them suggest."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sojourn.engines.exact.measures import Result
from sojourn.errors import ComputationError
from sojourn.markov.numbers import Array, Tolerance

SLOWEST_DECAY = 0.75


class OutOfTime(Exception):
    pass


class Outlook(NamedTuple):
    """What lies outside a cluster."""

    missed: float = 0.0
    """The relative error that loops through it may cause."""
    coupling: float = 0.0
    """The strongest link to it, from 0 to 1."""


class Attempt(NamedTuple):
    result: Result
    nodes: int
    """In the largest cluster."""
    is_exact: bool = False
    change: Array | None = None
    """Since the attempt before, if that is known to be more than the difference of their values."""
    outlook: Outlook = Outlook()
    weights: Sequence[float] = (1.0, 0.2, 0.1)
    """Of the last changes, latest first. The earlier ones guard against a change that is small by chance."""


def remaining(attempts: Sequence[Attempt]) -> Array:
    """The error of the last attempt. Changes are taken to fall by half at each step, or less if coupling is strong."""
    last = attempts[-1]
    if last.is_exact or len(attempts) < 3:
        return last.result.error + (0.0 if last.is_exact else np.inf)
    changes = [
        abs(new.result.value - old.result.value) if new.change is None else new.change
        for old, new in pairwise(attempts[-1 - len(last.weights) :])
    ]
    recent = sum(weight * change for weight, change in zip(last.weights, changes[::-1], strict=False))
    decay = min(last.outlook.coupling, SLOWEST_DECAY)
    return last.result.error + np.maximum(recent * max(1, decay / (1 - decay)), last.outlook.missed * last.result.size)


def refined(attempts: Iterator[Attempt], tolerance: Tolerance) -> Result:
    """The first answer that meets the tolerance."""
    made, result, obstacle = (
        list[Attempt](),
        None,
        "larger clusters would pass 'cluster_size', or the limits on memory and work",
    )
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
