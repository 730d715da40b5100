"""The flux of a large chain that is not stiff, from the terms of both series of uniformization."""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from sojourn import memory, progress
from sojourn.markov import series
from sojourn.markov.checkpoints import Checkpoints
from sojourn.markov.flow import Flow
from sojourn.markov.flux import Factors, Flux, by_parts, slack_of
from sojourn.markov.numbers import UNDERFLOW, Array, M, Scaled

JUMPS_PER_SPAN = 80
"""The most that a series can sum without rescaling its terms."""
QUADRATURE_ERROR = 1e-14
"""Relative, for each point."""
SPARE_TERMS = 20


def by_series(flow: Flow[M], forward: M, backward: M, duration: float) -> Iterator[Flux]:
    generator, jumps = flow.generator, float(JUMPS_PER_SPAN)

    def needed(jumps: float) -> float:
        terms = series.expected_terms(jumps, 1.0) + SPARE_TERMS
        return 8 * generator.size * (2 * terms + _quadrature(2 * int(terms))[0].size)

    while jumps > 1 and needed(jumps) > min(memory.allowance() / 3, 2e9):
        jumps /= 2
    memory.require(needed(jumps), f"derivatives over {generator.size:,} states", "Ask about fewer nodes")
    # What the evidence forbids goes first. The rest may then be rescaled, and the terms of a series carry no exponent.
    forward, backward = flow.advance(forward, 0.0), flow.advance(backward, 0.0)
    count = max(1, math.ceil(generator.pace * duration / jumps))
    span, starts = duration / count, Checkpoints(forward, lambda _, vector: flow.advance(vector, duration / count))
    for i in reversed(range(count)):
        progress.report("Differentiating", count - i, count)
        is_plain, earlier = type(backward) is Scaled, list[Any]()
        yield from by_parts(starts[i], backward, partial(_span, flow, span, earlier))
        if i and is_plain and earlier:
            backward = earlier[0] * Scaled(np.ones(1), backward.exponent)
        elif i:
            backward = flow.advance(backward, span, backward=True)


def _span(flow: Flow[Any], span: float, earlier: list[Scaled], before: Scaled, after: Scaled) -> Iterator[Flux]:
    """Both vectors are polynomials in time, which quadrature integrates. `earlier` gets the backward one's start."""
    size, jumps = flow.generator.size, flow.generator.pace * span
    (ahead, end), (behind, start) = _terms(flow, before, span, False), _terms(flow, after, span, True)
    points, weights = _quadrature(len(ahead) + len(behind))

    def at_points(terms: Array, shares: Array, weights: Array | float) -> Array:
        """With a last row of zeros, for paths that are lost."""
        factor = np.zeros((size + 1, points.size))
        powers = np.exp(-jumps * shares) * shares ** np.arange(len(terms))[:, None]
        np.matmul(terms.T, powers * weights, out=factor[:-1])
        return factor

    ahead = at_points(ahead, points, weights * span)[:-1]
    behind = at_points(behind, points[::-1], 1.0)
    earlier.append(start)
    error = math.hypot(end.error, start.error) + flow.truncation + QUADRATURE_ERROR * points.size
    slack = slack_of(before, after) + (UNDERFLOW if end.slack or start.slack else 0.0)
    yield Factors(ahead, behind, error, slack=slack * span * (1 + jumps) ** 2)


def _terms(flow: Flow[Any], vector: Scaled, span: float, backward: bool) -> tuple[Array, Scaled]:
    """The terms of a series as rows, and its sum. One block of memory is far quicker to fill than many."""
    expected = series.expected_terms(flow.generator.pace, span)
    rows, count = np.empty((int(expected) + SPARE_TERMS, flow.generator.size)), 0

    def keep(term: Array) -> None:
        nonlocal rows, count
        if count == len(rows):
            rows = np.concatenate([rows, np.empty_like(rows[: count // 2])])
        rows[count], count = term, count + 1

    end = flow.by_series(vector, span, backward, keep)
    return rows[:count], end


@cache
def _quadrature(degree: int) -> tuple[Array, Array]:
    """Gauss's points and weights on [0, 1], enough for all the digits of any x**a (1 - x)**b up to this degree."""
    points, weights = np.polynomial.legendre.leggauss(min(degree // 2 + 1, math.ceil(4 * math.sqrt(degree)) + 2))
    return (points + 1) / 2, weights / 2
