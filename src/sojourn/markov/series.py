"""Uniformization: exp(Q t) as exp(-pace t) times the Taylor series of the non-negative matrix (Q + pace) t.

The series stops when its last term is small against the sum in every entry, however small that entry is. If term k is
at most d times the sum so far, then everything after it is at most (k + 1) d times the whole sum. So one result
serves any later question, and any later evidence, to the same relative accuracy.
"""

import math
from collections.abc import Callable
from itertools import count
from typing import Any, cast

import numpy as np

from sojourn import progress
from sojourn.errors import ComputationError
from sojourn.markov import threads
from sojourn.markov.factored import Factored, aligned
from sojourn.markov.generator import Generator
from sojourn.markov.numbers import EPS, LOG2, UNDERFLOW, Array, M, Scaled, has_tiny

Step = Callable[[Array, Any, Array, Array], Array]
"""(term, factor, total, spare) to the next term, which it adds to `total` and may write in `spare`."""

MAX_JUMPS = 1e307
RESCALE_ABOVE = 2.0**128
DENSE_STEP_STATES = 150
WORTH_COMPILING = 1_000_000
"""Edges."""


def expected_terms(pace: float, duration: float) -> float:
    if (jumps := float(pace) * float(duration)) > MAX_JUMPS:
        raise ComputationError(
            f"a rate of {pace:.3g} times a time of {duration:.3g} is too large for a floating-point number; "
            "ask about the long run (inf)"
        )
    return jumps + 8 * math.sqrt(jumps) + 15


def exponential(
    step: Step,
    start: M,
    pace: float,
    duration: Any,
    truncation: float = EPS,
    each_term: Callable[[Array], None] | None = None,
) -> M:
    """`start` times exp(Q duration). Short durations may come as a column, one for each row of `start`.

    `each_term` sees every term, in the scale of `start`; it suits a duration too short to need rescaling.
    """
    if isinstance(start, Scaled):
        total, terms = _sum_scaled(step, start, pace * float(np.max(duration)), duration, truncation, each_term)
        result = cast(M, total)
    else:
        result, terms = _sum_wide(step, start, duration, truncation)
    result = result.times(np.exp(-pace * duration)) if np.ndim(duration) else result.decayed(pace * duration)
    result.error = math.hypot(start.error, result.error, 2 * EPS * terms) + truncation
    return result


def _sum_scaled(
    step: Step, start: Scaled, mean: float, duration: Any, truncation: float, each_term: Callable[[Array], None] | None
) -> tuple[Scaled, int]:
    term, total, spare = (aligned(start.values.size).reshape(start.values.shape) for _ in range(3))
    term[...] = total[...] = start.values
    shift, growth, lossy, laggard = 0, 1.0, bool(start.slack), 0
    for k in count(1):
        if each_term:
            each_term(term)
        term, spare = step(term, duration / k, total, spare), term
        # Looking at the entry that was furthest behind is enough until it has caught up.
        bound = truncation / (k + 1)
        if term.flat[laggard] <= bound * (total.flat[laggard] + UNDERFLOW):
            laggard, ratio = _largest_ratio(term, total)
            if not ratio > bound:
                break
        if (growth := growth * mean / k) > RESCALE_ABOVE:
            places = math.frexp(total.max())[1]
            term *= 2.0**-places
            total *= 2.0**-places
            shift, growth = shift + places, 1.0
            lossy = lossy or has_tiny(total)
        if k % 16 == 0 or total.size > 10**6:
            progress.report("Solving", k, expected_terms(mean, 1.0))
    # A lost path may have been one that would never have been dropped, and so have gained on the others.
    gain = math.exp(excess) if (excess := mean - shift * LOG2) < 700 else math.inf
    slack = (start.slack + k * UNDERFLOW) * gain if lossy else 0.0
    del term, spare  # Rescaling copies the total, which would otherwise set the peak of memory.
    return Scaled(total, start.exponent + shift, 0.0, slack), k


def _sum_wide(step: Step, start: M, duration: Any, truncation: float) -> tuple[M, int]:
    term = total = start
    scratch = np.zeros(start.values.shape)
    for k in count(1):
        term = term.map(lambda values: step(values, 1.0, scratch, np.empty_like(values))).times(
            np.asarray(duration / k)
        )
        total = total + term
        behind = term.exponent - total.exponent + 1 > math.log2(truncation / (k + 1))
        if not term.values[behind].any():
            break
        progress.report("Solving with extended range", k)
    total.error = 0.0
    return total, k


def _largest_ratio(term: Array, total: Array) -> tuple[int, float]:
    term, total, size = term.reshape(-1), total.reshape(-1), 2**16
    place, largest = 0, 0.0
    for start in range(0, term.size, size):
        ratios = term[start : start + size] / (total[start : start + size] + UNDERFLOW)
        if ratios[i := int(ratios.argmax())] > largest:
            place, largest = start + i, ratios[i]
    return place, largest


def matrix_step(matrix: Array) -> Step:
    def step(term: Array, factor: Any, total: Array, spare: Array) -> Array:
        np.dot(term, matrix, out=spare)
        spare *= factor
        total += spare
        return spare

    return step


def listed_step(generator: Generator, backward: bool) -> Step:
    """A step on vectors over the allowed states alone."""
    diagonal = generator.pace - generator.gather(generator.exits)
    if diagonal.size <= DENSE_STEP_STATES:
        matrix = generator.edges.dense() + np.diag(diagonal)
        return matrix_step(matrix.T if backward else matrix)
    if generator.edges.entries > WORTH_COMPILING:
        return _compiled_step(generator.edges.sparse(transposed=not backward), diagonal)
    from scipy.sparse import diags_array

    whole = generator.edges.sparse(transposed=not backward) + diags_array(diagonal)
    shares = [slice(*share) for share in threads.ranges(diagonal.size, whole.nnz)]
    blocks = [whole[share] for share in shares] if len(shares) > 1 else [whole]

    def step(term: Array, factor: Any, total: Array, spare: Array) -> Array:
        def block(i: int) -> None:
            total[shares[i]] += np.multiply(blocks[i] @ term, factor, out=spare[shares[i]])

        threads.run(block, len(shares))
        return spare

    return step


def _compiled_step(matrix: Any, diagonal: Array) -> Step:
    from sojourn.markov.sparse_kernels import series_step

    starts, others = (part.view(f"u{part.itemsize}") for part in (matrix.indptr, matrix.indices))
    shares = threads.ranges(diagonal.size, matrix.nnz)

    def step(term: Array, factor: Any, total: Array, spare: Array) -> Array:
        arguments = starts, others, matrix.data, diagonal, term, float(factor), total, spare
        threads.run(lambda i: series_step(*arguments, *shares[i]), len(shares))
        return spare

    return step


def matrix_free_step(generator: Generator, backward: bool) -> Step:
    """A step on vectors over all states, which are 0 where not allowed."""
    rates, pace, allowed = generator.rates, generator.pace, generator.allowed

    def step(term: Array, factor: Any, total: Array, spare: Array) -> Array:
        if isinstance(rates, Factored):
            mask = np.zeros(0, bool) if allowed is None else allowed
            rates.step(term, spare, total, generator.exits, mask, pace, float(factor), backward)
            return spare
        np.subtract(pace, generator.exits, out=spare)
        spare *= term
        spare += rates.apply(term, backward)
        spare *= factor
        if allowed is not None:
            spare *= allowed
        total += spare
        return spare

    return step
