"""The flux over a stretch of time, by whichever method suits the flow."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sojourn import memory
from sojourn.markov.costs import CALL, MAX_DENSE_STATES, PER_DENSE_MULTIPLICATION, PER_EDGE, Costs
from sojourn.markov.curves import LEAP_RANGE
from sojourn.markov.flow import DEEP, FIRST_DEEP_JUMPS, Flow
from sojourn.markov.flux import Flux, by_parts
from sojourn.markov.flux_ladder import WORTH_CENTRING, by_ladder
from sojourn.markov.flux_series import by_series
from sojourn.markov.numbers import Array, M, Scaled, Unsolved

SERIES_PENALTY = 3
"""How much more a series slows down than a leap does, when the flux is wanted."""
WORTH_DIGITS = 0.5
"""Seconds. Over many jumps the ladder keeps more digits than leaps do, and it needs no compiled code."""
BATCH = 2**16
"""Numbers in one array of the sums that descend side by side, which is to stay in the cache."""
MAX_BYTES = 2.5e8
EXPONENT_RANGE = 128
"""Binary places. The rows of a batch share one exponent, so theirs must be alike."""

T = TypeVar("T")


class Span(NamedTuple):
    """The forward vector at the start of a duration and the backward one at its end, and which sum they add to."""

    forward: Any
    backward: Any
    duration: float
    owner: int

    @property
    def is_plain(self) -> bool:
        return type(self.forward) is Scaled and type(self.backward) is Scaled


Shares = Iterator[tuple[list[int], Flux]]
"""Fluxes, each with the sum that it adds to. A flux of several sums has a first axis for them."""


def over_time(flow: Flow[M], spans: Sequence[Span], shares_leaps: bool) -> Shares:
    """Spans share what work they can: those of a sum one descent of the ladder, and those of a curve their leaps."""
    if not flow.count:
        return
    curves = _grouped(spans, _ends if shares_leaps and len(spans) > 1 else id)
    bands = [band for curve in curves for band in _bands(curve)]
    if _is_worth_descending(flow, spans, bands):
        yield from _by_descents(flow, spans)
        return
    for band in bands:
        yield from _by_shared_leap(flow, band)


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _ends(span: Span) -> Hashable:
    if not span.is_plain:
        return id(span)
    return tuple((blake2b(v.values.tobytes()).digest(), v.exponent, v.error, v.slack) for v in span[:2])


def _bands(curve: list[Span]) -> list[list[Span]]:
    """Longest first, in runs that one leap can serve."""
    bands: list[list[Span]] = []
    for span in sorted(curve, key=lambda span: -span.duration):
        if bands and bands[-1][0].duration < LEAP_RANGE * span.duration:
            bands[-1].append(span)
        else:
            bands.append([span])
    return bands


def _is_worth_descending(flow: Flow[M], spans: Sequence[Span], bands: list[list[Span]]) -> bool:
    """Going up the ladder multiplies vectors, but coming down it multiplies matrices."""
    n, generator, longest = flow.count, flow.generator, max(span.duration for span in spans)
    if flow.method.forced or flow.number is not Scaled or n > MAX_DENSE_STATES:
        return flow.prefers_ladder(longest)
    costs, jumps = Costs(n, generator.edges.entries, generator.pace, False), generator.pace * longest
    using, building = costs.ladder(longest)
    products, sums = 2 * math.log2(1 + jumps) + 50, len({span.owner for span in spans})
    runs = max(sums, len(spans) / _most_rows(n)) * (4 if jumps > WORTH_CENTRING else 1)
    descent = products * (4 * CALL + n * n * (PER_DENSE_MULTIPLICATION * (runs * n + len(spans)) + 2 * PER_EDGE * runs))
    leap, others = costs.leap().seconds * flow.method.pieces, 0.0
    for band in bands:
        by_terms = 2 * SERIES_PENALTY * sum(costs.series(span.duration).seconds for span in band)
        others += min(by_terms, leap + WORTH_DIGITS * (others < leap))
    return using.seconds_if_it_fits + descent + (0.0 if flow.prefers_ladder(longest) else building) < others


def _by_descents(flow: Flow[M], spans: Sequence[Span]) -> Shares:
    descend, n = partial(by_ladder, flow.generator, flow.ladder), flow.count
    for span in (span for span in spans if not span.is_plain):
        rows, one = (span.forward[None], span.backward[None]), partial(descend, np.array([span.duration]))
        yield from (([span.owner], flux) for flux in (by_parts(*rows, one) if flow.number is Scaled else one(*rows)))
    plain = [span for span in spans if span.is_plain]
    for alike in _grouped(plain, lambda span: round((_exponent(span) - _exponent(plain[0])) / EXPONENT_RANGE)):
        sums = [part for whole in _grouped(alike, attrgetter("owner")) for part in _cut(whole, _most_rows(n))]
        for equals in _grouped(sums, len):
            for batch in _cut(equals, max(1, BATCH // n // max(n, len(equals[0])))):
                durations = np.array([[span.duration for span in part] for part in batch])
                fluxes = descend(durations, *_as_rows([span for part in batch for span in part]))
                yield from (([part[0].owner for part in batch], flux) for flux in fluxes)


def _most_rows(states: int) -> int:
    """For one descent, which holds some 200 vectors for each row: the terms of two series, and three at each rung."""
    return max(1, int(min(memory.allowance() / 4, MAX_BYTES) / (8 * 200 * states)))


def _cut(items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _exponent(span: Span) -> int:
    return int(span.forward.exponent + span.backward.exponent)


def _as_rows(spans: list[Span]) -> tuple[Any, Any]:
    """Only the product of a span's two vectors matters, so the backward one takes both exponents."""
    exponents = np.array([_exponent(span) for span in spans])
    top = int(exponents.max())

    def stacked(vectors: list[Scaled], shifts: Array, exponent: int) -> Scaled:
        values = np.ldexp([vector.values for vector in vectors], shifts[:, None])
        return Scaled(values, exponent, max(v.error for v in vectors), max(v.slack for v in vectors))

    forwards, backwards = [span.forward for span in spans], [span.backward for span in spans]
    return stacked(forwards, 0 * exponents, 0), stacked(backwards, exponents - top, top)


def _by_shared_leap(flow: Flow[M], band: list[Span]) -> Shares:
    """Those that the leap does not catch are tried again in two narrower bands."""
    durations, done = np.array([span.duration for span in band]), 0
    if len(band) < 2 or not flow.prefers_leap(SERIES_PENALTY * durations.sum()) or flow.generator.depth > DEEP:
        for forward, backward, duration, owner in band:
            yield from (([owner], flux) for flux in _by_halves(flow, forward, backward, duration, 0.0, duration))
        return
    with suppress(Unsolved):
        for flux in _leapt(flow, band[0].forward, band[0].backward, durations):
            yield [band[done].owner], flux
            done += 1
        return
    for half in _cut(band[done:], (len(band) - done + 1) // 2):
        yield from _by_shared_leap(flow, half)


def _leapt(flow: Flow[M], forward: M, backward: M, durations: Array) -> Iterator[Flux]:
    from sojourn.markov.flux_krylov import by_leap

    flow.method.leapt[:] = [True]
    # The shorter durations lose digits, and those of a shared leap come cheap.
    accuracy = flow.truncation * (3 if durations.size == 1 else 0.1)
    return by_parts(forward, backward, partial(by_leap, flow.generator, durations, accuracy))


def _by_halves(flow: Flow[M], forward: M, backward: M, whole: float, start: float, span: float) -> Iterator[Flux]:
    """Leaps over a span that begins `start` into the `whole` stretch. One that fails is halved."""
    if not flow.prefers_leap(span if flow.method.forced else SERIES_PENALTY * span):
        yield from by_series(flow, forward, backward, span)
        return
    generator, longest = flow.generator, 1.01 * whole / flow.method.pieces
    if generator.depth > DEEP:
        longest = min(longest, max(FIRST_DEEP_JUMPS / generator.pace, 3 * min(start, whole - start - span)))
    if span <= longest:
        try:
            found = list(_leapt(flow, forward, backward, np.array([span])))
        except Unsolved:
            pass
        else:
            yield from found
            return
    half = span / 2
    yield from _by_halves(flow, forward, flow.advance(backward, half, backward=True), whole, start, half)
    yield from _by_halves(flow, flow.advance(forward, half), backward, whole, start + half, half)
