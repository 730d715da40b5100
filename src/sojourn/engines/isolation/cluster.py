"""A cluster solved exactly, with isolated matrices standing in for all that lies outside it."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate

import numpy as np

from sojourn.engines.exact.measures import Result
from sojourn.engines.isolation import assembly
from sojourn.engines.isolation.messages import Messages, NoPath, Uncertain
from sojourn.engines.isolation.reading import earnings, grouped
from sojourn.engines.isolation.schedule import INSTANT
from sojourn.engines.isolation.surroundings import surroundings
from sojourn.engines.isolation.sweeping import sweep
from sojourn.evidence import jeffrey
from sojourn.markov import threads
from sojourn.model.expressions import Array, Values
from sojourn.queries.questions import Distribution, Mean, Probability, Reach, Total

Finite = Probability | Distribution | Mean | Total | Reach

SERIES_ACCURACY = 1e-12
ROUNDING = 1e-10
"""A relative error that covers the series and the arithmetic."""
WORK_PER_RATE = 30


class Cluster:
    """Its rows are the schedule's steps, with an instant repeated for each member that moves in it."""

    def __init__(
        self, messages: Messages, members: Collection[int], bearing: Callable[[int], bool], most: float
    ) -> None:
        """Families of units for which `bearing` is false tell nothing about the question, and are left out.

        No more than `most` nodes are held together in finding the isolated matrices.
        """
        self.messages, self.members = messages, sorted(members)
        numbers = [messages.number[unit] for unit in self.members]
        self.frame = assembly.frame_of(messages.net, np.array(numbers))
        self.within, self.surroundings = surroundings(messages, frozenset(numbers), bearing, most)
        self.steps, self.ends, self.size = self.frame.steps, self.frame.ends, self.frame.ends.shape[1]
        self.starts, self.durations = messages.schedule.starts[self.steps], messages.schedule.durations[self.steps]
        self.fit_error = 0.0

    def _assemble(self) -> None:
        net = self.messages.net
        self.rates = assembly.own_rates(net, self.frame, np.array(self.within, np.int64))
        for families, kept in self.surroundings:
            assembly.absorb(
                net, self.frame, self.rates, self.messages.isolated(families, kept), np.array(kept), assembly.BY_STEP
            )

    def solve(self, measure: Finite, times: Array) -> Result:
        """`times` ascend. The error is that of the arithmetic alone."""
        uncertain = [each for each in self.messages.uncertain if each.family in self.within]
        with self.messages.reweighed(uncertain):
            if uncertain:
                self._fit(uncertain)
            self._assemble()
        units = self.messages.units
        self.columns = units.columns(dict(zip(self.members, self.frame.digits, strict=True)), measure.nodes, self.size)
        if isinstance(measure, Total | Reach):
            value, size = self._along(measure, times)
        else:
            value, size = self._at(measure, times)
        if not np.isfinite(value).all():
            raise NoPath
        return Result(value, (ROUNDING + self.fit_error) * size, size)

    def log_total(self) -> float:
        """The log of the weight of all paths, up to a constant."""
        self._assemble()
        vectors, rows = self._vectors(self.steps.size, self.size, backward=False), np.arange(self.steps.size)
        scale = sweep(self.rates, self.ends, rows, self.durations, vectors, False, SERIES_ACCURACY)
        return scale + float(np.log(vectors[-1].sum())) if scale > -np.inf else -np.inf

    def _fit(self, uncertain: Sequence[Uncertain]) -> None:
        def weigh(log_weights: Sequence[Array]) -> None:
            for each, weights in zip(uncertain, log_weights, strict=True):
                each.weigh(weights)

        def visit_all(log_weights: list[Array], visit: Callable[[int, Array], None]) -> None:
            for index, each in enumerate(uncertain):
                weigh(log_weights)
                visit(index, np.array([self.log_total() for _ in each.only()]))

        log_weights, self.fit_error = jeffrey.fit([each.event for each in uncertain], visit_all, 100 * ROUNDING)
        weigh(log_weights)

    @staticmethod
    def _vectors(pieces: int, size: int, backward: bool) -> Array:
        vectors = np.zeros((pieces + 1, size))
        vectors[(-1, slice(None)) if backward else (0, 0)] = 1.0
        return vectors

    def _cut(self, times: Array) -> tuple[Array, Array, Array]:
        """The rows cut at these times: each piece's row and duration, and the piece that begins at each time."""
        spans = np.searchsorted(self.steps, self.messages.schedule.span_at(times))
        rows = np.insert(np.arange(self.steps.size), spans + 1, spans)
        starts = np.append(np.insert(self.starts, spans + 1, times), self.messages.horizon)
        return rows, np.where(self.durations[rows] < 0, INSTANT, np.diff(starts)), spans + 1 + np.arange(times.size)

    def _passes(self, rows: Array, durations: Array, last: int, first: int) -> tuple[Array, Array]:
        """The forward vectors as far as piece `last`, and the backward ones from piece `first`, among all pieces."""
        forward, backward = (self._vectors(rows.size, self.size, way) for way in (False, True))
        tasks = [
            (rows[:last], durations[:last], forward[: last + 1], False),
            (rows[first:], durations[first:], backward[first:], True),
        ]
        shares = threads.ranges(len(tasks), WORK_PER_RATE * self.rates.size)

        def run(share: int) -> None:
            for task in tasks[slice(*shares[share])]:
                sweep(self.rates, self.ends, *task, SERIES_ACCURACY)

        threads.run(run, len(shares))
        return forward, backward

    def _parameters(self, times: Array) -> list[Values]:
        units = self.messages.units
        setting = [action for action in units.grouping.actions if action.effect.settings]
        values = list(accumulate((a.effect.settings for a in setting), Values.replacing, initial=units.parameters))
        return [values[bisect_right(setting, time, key=lambda action: action.time)] for time in times]

    def _at(self, measure: Probability | Distribution | Mean, times: Array) -> tuple[Array, Array]:
        rows, durations, pieces = self._cut(times)
        forward, backward = self._passes(rows, durations, pieces[-1], pieces[0])
        parts = []
        for piece, parameters in zip(pieces, self._parameters(times), strict=True):
            before, after = forward[piece], backward[piece]
            if not (total := before @ after) > 0:
                raise NoPath
            if isinstance(measure, Mean):
                flows = before * self.rates[rows[piece]] * after[self.ends]
                flows[0] = before * after
                parts.append((earnings(measure.terms, self.columns, parameters, self.ends) * flows).sum((1, 2)) / total)
            else:
                model = self.messages.units.grouping.model
                parts.append(grouped(model, measure, self.columns, parameters, before * after / total))
        found = np.array(parts)
        return (found[:, 0] - found[:, 1], found.sum(axis=1)) if isinstance(measure, Mean) else (found, found)

    def _along(self, measure: Total | Reach, times: Array) -> tuple[Array, Array]:
        """A second copy of the states holds what has been earned, or the paths that have met the condition."""
        rows, durations, (first, *pieces) = self._cut(np.append(measure.start, times))
        forward, backward = self._passes(rows, durations, first, pieces[0])
        rows, durations = rows[first : pieces[-1]], durations[first : pieces[-1]]
        used, rows = np.unique(rows, return_inverse=True)
        n, slots, parameters = self.size, len(self.ends), self._parameters(self.starts[used])
        ends = np.block([[self.ends, self.ends + n], [self.ends + n, self.ends + n]]).astype(np.uint32)
        rates = np.zeros((used.size, 2 * slots, 2 * n))
        rates[:, :slots, :n] = rates[:, :slots, n:] = self.rates[used]

        def read(rates: Array, rows: Array, durations: Array, reads: Array) -> Array:
            vectors = np.zeros((rows.size + 1, 2 * n))
            vectors[0, :n] = forward[first]
            sweep(rates, ends, rows, durations, vectors, False, SERIES_ACCURACY)
            return (vectors[reads].reshape(-1, 2, n) * backward[pieces][:, None]).sum(axis=2).T

        reads, is_span = np.array(pieces) - first, self.durations[used] >= 0
        if isinstance(measure, Reach):
            # Before each span, one more instant moves the paths that meet the condition as it then stands.
            tests = np.zeros_like(rates)
            for row in np.flatnonzero(is_span):
                holds = np.broadcast_to(measure.condition.evaluate(self.columns, parameters[row]), n)
                rates[row, slots + 1 :, :n] = rates[row, 1:slots, :n] * holds[self.ends[1:]]
                rates[row, 1:slots, :n] *= ~holds[self.ends[1:]]
                tests[row, 0], tests[row, slots, :n] = np.append(~holds, np.ones(n)), holds
            paired = np.stack([rows + used.size, rows], axis=1).ravel()
            lengths = np.stack([np.where(is_span[rows], INSTANT, 0.0), durations], axis=1).ravel()
            missed, met = read(np.concatenate([rates, tests]), paired, lengths, 2 * reads)
            with np.errstate(invalid="ignore"):
                return (met / (met + missed),) * 2

        amounts = {values: earnings(measure.terms, self.columns, values, self.ends) for values in set(parameters)}
        counted = is_span | self.messages.schedule.observed[self.steps[used]]
        parts = np.zeros((2, times.size))
        for sign in range(2):
            gains = rates[:, slots:, :n]
            gains[:] = self.rates[used] * counted[:, None, None]
            gains[:, 0] = is_span[:, None]
            gains *= [amounts[values][sign] for values in parameters]
            if gains.any():
                # Scaled so that large amounts do not pass for fast rates.
                scale = max(gains[is_span].max() * (times[-1] - measure.start), gains[~is_span].max(initial=0.0)) or 1
                gains /= scale
                paths, earned = read(rates, rows, durations, reads)
                with np.errstate(invalid="ignore"):
                    parts[sign] = scale * earned / paths
        return parts[0] - parts[1], parts.sum(axis=0)
