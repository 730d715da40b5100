"""The flux over a stretch of time, by whichever method suits the flow."""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from sojourn import memory, progress
from sojourn.markov import series
from sojourn.markov.checkpoints import Checkpoints
from sojourn.markov.costs import CALL, PER_DENSE_MULTIPLICATION, PER_EDGE, Costs
from sojourn.markov.flow import DEEP, FIRST_DEEP_JUMPS, Flow
from sojourn.markov.flux import Factors, Flux, by_parts, slack_of
from sojourn.markov.flux_ladder import by_ladder
from sojourn.markov.numbers import UNDERFLOW, Array, M, Scaled, Unsolved

JUMPS_PER_SPAN = 80
"""The most that a series can sum without rescaling its terms."""
QUADRATURE_ERROR = 1e-14
"""Relative, for each point."""
SERIES_PENALTY = 3
"""How much more a series slows down than a leap does, when the flux is wanted."""


def over_time(flow: Flow[M], forward: M, backward: M, duration: float) -> Iterator[Flux]:
    """Parts that sum to the flux between `forward` at the start and `backward` at the end."""
    if not (duration and flow.count):
        return
    if not (flow.prefers_ladder(duration) and _is_worth_descending(flow, duration)):
        yield from _by_halves(flow, forward, backward, duration, 0.0, duration)
        return
    rest = duration % flow.ladder.unit
    if rest:
        yield from _by_series(flow, forward, flow.advance(backward, duration - rest, backward=True), rest)
    if duration > rest:
        whole, start = partial(by_ladder, flow.generator, flow.ladder, duration - rest), flow.advance(forward, rest)
        yield from by_parts(start, backward, whole) if flow.number is Scaled else whole(start, backward)


def _is_worth_descending(flow: Flow[M], duration: float) -> bool:
    """Going up the ladder multiplies vectors, but coming down it multiplies matrices."""
    if flow.method.forced or flow.number is not Scaled:
        return True
    n, generator = flow.count, flow.generator
    others = Costs(n, generator.edges.entries, generator.pace, False)
    products = 2 * math.log2(1 + generator.pace * duration) + 50
    descent = products * (CALL + PER_DENSE_MULTIPLICATION * n**3 + 4 * PER_EDGE * n * n)
    # Over many jumps the ladder keeps more digits than leaps do, which is worth some time.
    return descent < min(2 * SERIES_PENALTY * others.series(duration).seconds, 20 * others.leap().seconds)


def _by_halves(flow: Flow[M], forward: M, backward: M, whole: float, start: float, span: float) -> Iterator[Flux]:
    """Leaps over a span that begins `start` into the `whole` stretch. One that fails is halved."""
    if not flow.prefers_leap(span if flow.method.forced else SERIES_PENALTY * span):
        yield from _by_series(flow, forward, backward, span)
        return
    from sojourn.markov.flux_krylov import by_leap

    generator, longest = flow.generator, 1.01 * whole / flow.method.pieces
    if generator.depth > DEEP:
        longest = min(longest, max(FIRST_DEEP_JUMPS / generator.pace, 3 * min(start, whole - start - span)))
    if span <= longest:
        flow.method.leapt[:] = [True]
        try:
            found = list(by_parts(forward, backward, partial(by_leap, generator, span, 3 * flow.truncation)))
        except Unsolved:
            pass
        else:
            yield from found
            return
    half = span / 2
    yield from _by_halves(flow, forward, flow.advance(backward, half, backward=True), whole, start, half)
    yield from _by_halves(flow, flow.advance(forward, half), backward, whole, start + half, half)


def _by_series(flow: Flow[M], forward: M, backward: M, duration: float) -> Iterator[Flux]:
    generator, jumps = flow.generator, float(JUMPS_PER_SPAN)

    def needed(jumps: float) -> float:
        terms = series.expected_terms(jumps, 1.0) + 20
        return 8 * generator.size * (terms + 2 * _quadrature(2 * int(terms))[0].size)

    while jumps > 1 and needed(jumps) > min(memory.allowance() / 3, 2e9):
        jumps /= 2
    memory.require(needed(jumps), f"derivatives over {generator.size:,} states", "Ask about fewer nodes")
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
    factors, ends = [], []
    terms: dict[bool, list[Array]] = {False: [], True: []}
    for backward, vector in ((False, before), (True, after)):
        ends.append(flow.by_series(vector, span, backward, lambda term, to=terms[backward]: to.append(term.copy())))  # type: ignore[misc]
    points, weights = _quadrature(len(terms[False]) + len(terms[True]))
    for backward, found in terms.items():
        shares = points[::-1] if backward else points
        powers: Array = np.exp(-jumps * shares) * shares ** np.arange(len(found))[:, None]
        powers = powers if backward else powers * weights * span
        factors.append(factor := np.zeros((size + backward, points.size)))
        for start in range(0, size, 2048):
            chunk = slice(start, min(size, start + 2048))
            np.matmul(np.array([term[chunk] for term in found]).T, powers, out=factor[chunk])
        found.clear()
    earlier.append(ends[1])
    error = math.hypot(*(end.error for end in ends)) + flow.truncation + QUADRATURE_ERROR * points.size
    slack = slack_of(before, after) + (UNDERFLOW if any(end.slack for end in ends) else 0.0)
    yield Factors(factors[0], factors[1], error, slack=slack * span * (1 + jumps) ** 2)


@cache
def _quadrature(degree: int) -> tuple[Array, Array]:
    """Gauss's points and weights on [0, 1], enough for all the digits of any x**a (1 - x)**b up to this degree."""
    points, weights = np.polynomial.legendre.leggauss(min(degree // 2 + 1, math.ceil(4 * math.sqrt(degree)) + 2))
    return (points + 1) / 2, weights / 2
