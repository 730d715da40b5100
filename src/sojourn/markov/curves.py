"""A readout of the forward vector times the backward vector, at many times for about the cost of one."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, cast

import numpy as np

from sojourn import memory
from sojourn.markov import series
from sojourn.markov.checkpoints import Checkpoints
from sojourn.markov.doubted import Doubted
from sojourn.markov.flow import Flow
from sojourn.markov.leaps import Leap, read
from sojourn.markov.numbers import EPS, UNDERFLOW, Array, M, Scaled, Unsolved
from sojourn.markov.operators import Operator
from sojourn.markov.readout import Readout

JUMPS_PER_GROUP = 64
"""Times this close, in expected jumps, share the terms of one series."""
MIN_GROUP = 4
MAX_ROW_ENTRIES = 2**21
LEAP_RANGE = 6.0
"""The longest duration that one leap serves, over the shortest."""


@dataclass(frozen=True)
class Future(Generic[M]):
    """The backward vector is `vector` at the time `end`, and follows `flow` before it.

    `lift` takes it to the states of the forward vector, where those differ.
    """

    flow: Flow[M]
    vector: M
    end: float
    lift: Operator | None = None

    def lifted(self, rows: M) -> M:
        return (
            rows if self.lift is None else rows.map(self.lift_values, rows.slack and float(self.lift.row_sums().max()))
        )

    def lift_values(self, values: Array) -> Array:
        return values if self.lift is None else np.apply_along_axis(self.lift.apply, -1, values, backward=True)


def trace(
    flow: Flow[M], vector: M, start: float, times: Array, readout: Readout, future: Future[M] | None
) -> Iterator[M]:
    """Blocks of rows, one row for each of `times`, which ascend from `start`. No future means a vector of ones."""
    dense = flow.prefers_ladder(times[-1] - start, times.size) if times.size > 1 else False
    if dense and (future is None or future.flow.prefers_ladder(future.end - times[0], times.size)):
        for block in np.array_split(times, min(times.size, 1 + times.size * vector.values.size // MAX_ROW_ENTRIES)):
            rows = flow.rows(vector, block - start)
            if future:
                rows = rows * future.lifted(future.flow.rows(future.vector, future.end - block, backward=True))
            yield rows.map(readout, readout.gain)
    elif times.size > 1 and flow.prefers_leap((times[-1] - times[0]) / flow.method.pieces):
        for run in _runs(times, start, flow, future):
            yield from _by_leaps(flow, vector, start, run, readout, future)
    else:
        yield from _by_steps(flow, vector, start, times, readout, future)


def _runs(times: Array, start: float, flow: Flow[M], future: Future[M] | None) -> list[Array]:
    """Times whose distances from each end are alike enough for one leap to serve them all."""
    ratio, span = LEAP_RANGE if flow.leaps_at_once else 2.0, times[-1] - start
    distances = [times - start, *([future.end - times] if future else [])]
    with np.errstate(divide="ignore"):
        bands = [np.floor(np.log(distance.max() / distance) / math.log(ratio)) for distance in distances]
    bands.append(np.floor((times[-1] - times) / span * flow.method.pieces))
    return np.split(times, 1 + np.flatnonzero(np.any([band[1:] != band[:-1] for band in bands], axis=0)))


def _by_leaps(
    flow: Flow[M], vector: M, start: float, times: Array, readout: Readout, future: Future[M] | None
) -> Iterator[M]:
    def leap(flow: Flow[M], vector: M, durations: Array, backward: bool) -> Leap:
        lead = 0.0 if flow.leaps_at_once else max(0.0, durations[0] - (durations[-1] - durations[0]) / (LEAP_RANGE - 1))
        return flow.leap(flow.advance(vector, lead, backward), durations - lead, backward)

    if times.size > 1 and flow.prefers_leap(times[-1] - times[0]):
        with suppress(Unsolved):
            past = leap(flow, vector, times - start, False)
            later = leap(future.flow, future.vector, future.end - times[::-1], True).reversed() if future else None
            return cast(Iterator[M], read(past, later, readout, future.lift_values if future else np.asarray))
    return _by_steps(flow, vector, start, times, readout, future)


def _by_steps(
    flow: Flow[M], vector: M, start: float, times: Array, readout: Readout, future: Future[M] | None
) -> Iterator[M]:
    groups = _groups(times, flow, future)
    ahead = _at_group_ends(groups, future) if future else None
    for i, group in enumerate(groups):
        vector = flow.advance(vector, group[0] - start)
        later = ahead[len(groups) - 1 - i] if ahead else None
        if group.size == 1:
            both = vector * future.lifted(later) if future and later else vector
            yield both.map(readout, readout.gain)[None]
        else:
            rows, vector = _with_doubts(partial(_from_terms, flow, group, readout, future), vector, later)
            yield rows
        start = group[-1]


def _groups(times: Array, flow: Flow[M], future: Future[M] | None) -> list[Array]:
    if times.size < MIN_GROUP or flow.number is not Scaled:
        return list(times[:, None])
    jumps: float = JUMPS_PER_GROUP
    if future:  # Then every term of both series is held at once.
        room = min(memory.allowance() / 4, 1e9) / (16 * flow.generator.size)
        while jumps > 8 and series.expected_terms(jumps, 1.0) > room:
            jumps /= 2
        if 32 * flow.generator.size * series.expected_terms(jumps, 1.0) > memory.allowance():
            return list(times[:, None])
    pace = max(flow.generator.pace, future.flow.generator.pace if future else 0.0)
    groups, first = [], 0
    while first < times.size:
        last = int(np.searchsorted(times, times[first] + (jumps / pace if pace else math.inf), side="right"))
        last = last if last - first >= MIN_GROUP else first + 1
        groups.append(times[first:last])
        first = last
    return groups


def _at_group_ends(groups: list[Array], future: Future[M]) -> Checkpoints[M]:
    """The backward vector at the end of each group, last group first."""
    ends = [group[-1] for group in reversed(groups)]
    last = future.flow.advance(future.vector, future.end - ends[0], backward=True)
    return Checkpoints(last, lambda i, later: future.flow.advance(later, ends[i - 1] - ends[i], backward=True))


def _with_doubts(from_terms: Callable[[Any, Any], tuple[Any, Any]], vector: Any, later: Any) -> tuple[Any, Any]:
    """The rows are linear in each of the two vectors, so they take their doubts one at a time."""
    if isinstance(vector, Doubted):
        best, doubt = (_with_doubts(from_terms, part, later) for part in (vector.best, vector.doubt))
        return Doubted(best[0], doubt[0]), Doubted(best[1], doubt[1])
    if isinstance(later, Doubted):
        rows, end = from_terms(vector, later.best)
        return Doubted(rows, from_terms(vector, later.doubt)[0]), end
    return from_terms(vector, later)


def _from_terms(
    flow: Flow[M], times: Array, readout: Readout, future: Future[M] | None, vector: M, later: M | None
) -> tuple[M, M]:
    """The rows, and the forward vector at the last time. Term k over a fraction x of the span is x**k times term k."""
    span = times[-1] - times[0]
    terms: list[Array] = []
    end = flow.by_series(vector, span, False, lambda term: terms.append(term.copy() if future else readout(term)))
    weights = _powers(times - times[0], span, flow, len(terms))
    if future is None or later is None:
        values, exponent, error, slack = weights @ np.array(terms), vector.exponent, end.error, vector.slack
    else:
        back: list[Array] = []
        first = future.flow.by_series(later, span, True, lambda term: back.append(np.array(future.lift_values(term))))
        back_weights = _powers(times[-1] - times, span, future.flow, len(back))
        pairs = readout.pairs(_stacked(terms), _stacked(back))
        values = np.stack([((weights @ pair) * back_weights).sum(axis=1) for pair in pairs], axis=1)
        exponent, error = vector.exponent + later.exponent, math.hypot(end.error, first.error)
        slack = (vector * future.lifted(later)).slack
    slack = (slack + UNDERFLOW) * readout.gain * (1 + flow.generator.pace * span)
    return flow.number(values, exponent, error + flow.truncation + 100 * EPS, slack), end


def _powers(durations: Array, span: float, flow: Flow[M], count: int) -> Array:
    return np.exp(-flow.generator.pace * durations)[:, None] * (durations / span)[:, None] ** np.arange(count)


def _stacked(rows: list[Array]) -> Array:
    """Empties the list as it goes, so that the rows are never held twice."""
    stack = np.empty((len(rows), rows[0].size))
    while rows:
        stack[len(rows) - 1] = rows[-1]
        rows.pop()
    return stack
