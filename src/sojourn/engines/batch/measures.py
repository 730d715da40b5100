"""Each kind of query for every unit of a batch. What is left as NaN goes to the ordinary engine."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sojourn.engines.batch import endless
from sojourn.engines.batch.batch import SMALLEST, Solved, confined
from sojourn.engines.batch.passes import normalised
from sojourn.engines.exact.measures import Result
from sojourn.evidence.timeline import Act, Force, Weigh
from sojourn.markov.numbers import EPS, Array, Tolerance
from sojourn.markov.stack import Stack, products
from sojourn.model.expressions import Expression
from sojourn.model.nodes import RewardTerm
from sojourn.queries import questions as q

GROWTH = 16.0
MAX_GROWTHS = 25


def measure_all(solved: Solved, measure: q.Measure, offsets: Array, tolerance: Tolerance) -> Result | None:
    """A row for each unit, whose times are later by its offset."""
    view, count = _View(solved), offsets.size
    points = np.ravel(measure.points)
    units, times = np.arange(count).repeat(points.size), (offsets[:, None] + points).ravel()
    match measure:
        case q.Probability() | q.Distribution() | q.Mean():
            parts = view.expectations(measure, units, times)
        case q.Total():
            tallies = (_Tally(view, offsets + measure.start, earning=e) for e in view.earnings(measure.terms))
            parts = [tally.at(units, times) for tally in tallies]
        case q.Reach():
            parts = [_Tally(view, offsets + measure.start, measure.condition).at(units, times)]
        case q.MeanWait():
            clock = np.ones(solved.matrices.initial.shape), np.zeros(solved.matrices.rates.shape)
            parts = [_Tally(view, offsets + measure.start, measure.condition, clock).ever()]
        case q.WaitQuantiles():
            passage = _Tally(view, offsets + measure.start, measure.condition)
            value = np.stack([passage.quantiles(level, tolerance.relative / 4) for level in points.tolist()], axis=1)
            size = np.where(np.isinf(value), 0.0, value)
            return Result(value, size * (tolerance.relative / 4), size)
        case q.LogLikelihood():
            value, error, size = _log_likelihood(solved, tolerance)
            return Result(np.where(solved.batch.uncertain, np.nan, value)[:, None], error[:, None], size[:, None])
        case _:
            return None
    gains, losses = (np.reshape(part, (count, -1)) for part in (*parts, np.zeros_like(parts[0]))[:2])
    size = np.where(np.isinf(gains + losses), 0.0, gains + losses)
    error = np.where((size > 0) & (size < SMALLEST), np.nan, view.error()[:, None] * size)
    return Result(gains - losses, error, size)


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("ri,ri->r", left, right)


class _View:
    """The posterior of any units at any times."""

    def __init__(self, solved: Solved) -> None:
        self.solved, self.batch, self.passes, self.matrices = solved, solved.batch, solved.passes, solved.matrices
        self.timelines = solved.batch.timelines
        self._keys = self.timelines.unit + 1j * self.timelines.time  # Complex numbers sort by unit, then by time.
        self.further = np.zeros(self.passes.first.size)
        """The largest error of any one step that the question added to the passes."""

    def error(self) -> Array:
        return 2 * (self.solved.error + 2 * self.further) + EPS * 16 * self.batch.size

    def moment(self, units: Array, times: Array) -> Array:
        return np.searchsorted(self._keys, units + 1j * np.minimum(times, 1e308), "right") - 1

    def advanced(self, stack: Stack, rows: Array, moments: Array, durations: Array, backward: bool = False) -> Array:
        chains = self.passes.chain[moments]
        rows, logs = stack.advance(rows, chains, durations, backward)
        np.maximum.at(self.further, self.timelines.unit[moments], stack.error(chains, durations, logs))
        rows, sums = normalised(rows)
        return np.where((sums > SMALLEST)[:, None], rows, np.nan)

    def forward(self, moments: Array, times: Array) -> Array:
        durations = np.where(endless_ := np.isinf(times), 0.0, times - self.timelines.time[moments])
        rows = self.advanced(self.solved.stack, self.solved.forward.leaving[moments], moments, durations)
        if endless_.any():
            settings = self.timelines.setting[moments[endless_]]
            rows[endless_] = products(rows[endless_], endless.limits(self.matrices.rates), settings)
        return rows

    def backward(self, units: Array, moments: Array, times: Array) -> Array:
        rows, inner = (
            np.ones((units.size, self.batch.size), self.passes.events.dtype),
            moments < self.passes.last[units],
        )
        following = moments[inner] + 1
        later, durations = self.solved.backward[0][following], self.timelines.time[following] - times[inner]
        rows[inner] = self.advanced(self.solved.stack, normalised(later)[0], following - 1, durations, True)
        return rows

    def earnings(self, terms: Sequence[RewardTerm]) -> list[tuple[Array, Array]]:
        """By setting, what each state earns in a unit of time and what each jump earns: gains, then any losses."""
        matrices, masks = self.matrices, self.batch.masks
        dwelling = sum((matrices.earned(t) for t in terms if not t.jump), np.zeros(matrices.initial.shape))
        amounts = [matrices.earned(t)[:, :, None] * masks.matching(t.jump) for t in terms if t.jump]
        parts = [
            (np.maximum(s * dwelling, 0), sum((np.maximum(s * a, 0) for a in amounts), np.zeros(matrices.rates.shape)))
            for s in (1, -1)
        ]
        return parts if any(part.any() for part in parts[1]) else parts[:1]

    def coupling(self, earning: tuple[Array, Array], rates: Array) -> Array:
        dwelling, amounts = (part[self.batch.chain_setting] for part in earning)
        return amounts * rates + (dwelling * self.batch.allowed)[:, :, None] * np.eye(self.batch.size)

    def expectations(self, measure: q.Probability | q.Distribution | q.Mean, units: Array, times: Array) -> list[Array]:
        moments = self.moment(units, times)
        forward = self.forward(moments, times)
        backward = np.ones_like(forward) if measure.past else self.backward(units, moments, times)
        posterior, total = normalised(forward * backward)
        # The weights of Jeffrey's rule were fitted to the whole record, and a part of it has others.
        refitted = measure.past & self.batch.uncertain[units] & (moments < self.passes.last[units])
        total = np.where((total > SMALLEST) & ~refitted, total, np.nan)
        if isinstance(measure, q.Mean):
            rates, chains = self.solved.rates if measure.past else self.solved.stack.rates, self.passes.chain[moments]
            couplings = (self.coupling(earning, rates) for earning in self.earnings(measure.terms))
            return [_dot(products(forward, coupling, chains), backward) / total for coupling in couplings]
        posterior[np.isnan(total)] = np.nan
        if isinstance(measure, q.Probability):
            return [_dot(posterior, self.matrices.value(measure.condition)[self.timelines.setting[moments]])]
        sizes = [len(self.batch.model.nodes[name].states) for name in measure.of]
        labels = np.ravel_multi_index([self.matrices.space.columns[name] for name in measure.of], sizes)
        return [posterior @ (labels[:, None] == np.arange(math.prod(sizes)))]


class _Tally:
    """As in the ordinary engine, a pair of vectors from `start` on: paths that can still earn, and what was earned.

    Paths stop once `until` holds. With no `earning`, stopping is what earns.
    """

    def __init__(
        self, view: _View, start: Array, until: Expression | None = None, earning: tuple[Array, Array] | None = None
    ) -> None:
        self.view, self.start, self.is_passage = view, start, earning is None
        batch, solved, whole, size = view.batch, view.solved, view.solved.stack, view.batch.size
        stopped = view.matrices.value(until) if until else np.zeros(view.matrices.initial.shape, bool)
        going = ~stopped[batch.chain_setting] & batch.allowed
        kept = batch.kept & going[:, :, None] & going[:, None, :]
        self.first = confined(solved.rates, solved.rates.sum(axis=2), kept, going)
        coupling = view.coupling(earning, whole.rates) if earning else whole.rates * ~kept
        self.coupling = coupling * going[:, :, None]
        rates = np.block([[self.first[0], self.coupling], [np.zeros_like(coupling), whole.rates]])
        self.stack = Stack(rates, np.hstack([self.first[1], whole.exits]), np.hstack([self.first[2], whole.leak]), size)

        # A change of covariates can make the condition hold, so here an event is told apart by its setting too.
        keys, event = np.unique(batch.event * batch.settings + view.timelines.setting, return_inverse=True)
        plain, stops = solved.passes.events[keys // batch.settings], stopped[keys % batch.settings][:, None, :]
        earned = batch.events(view.matrices, earning[1])[keys // batch.settings] if earning else plain * stops
        events = np.block([[plain * ~stops, earned], [np.zeros_like(plain), plain]])
        time = np.maximum(view.timelines.time, start[view.timelines.unit])
        self.passes = batch.passes(self.stack, events, np.tile(solved.passes.weights, 2), time)
        self.passes.event = event

        self.moments = view.moment(np.arange(start.size), start)
        self.opening = view.forward(self.moments, start)
        stops = stopped[view.timelines.setting[self.moments]]
        pair = np.hstack([self.opening * ~stops, self.opening * stops * self.is_passage])
        self.forward = self.passes.forward(pair, self.moments)
        errors = self.stack.error(batch.chain, self.passes.durations, np.roll(self.forward.logs, -1))
        view.further += self.passes.by_unit(errors * (self.passes.durations > 0))

    def at(self, units: Array, times: Array, remaining: bool = False) -> Array:
        """What has been earned, or for a passage the probability `remaining`."""
        view, size, endless_ = self.view, self.view.batch.size, np.isinf(times)
        moments = view.moment(units, times)
        durations = np.where(endless_, 0.0, times - self.passes.time[moments])
        pair = view.advanced(self.stack, self.forward.leaving[moments], moments, durations)
        backward = view.backward(units, moments, times)
        first, second = _dot(pair[:, :size], backward), _dot(pair[:, size:], backward)
        total = first + second if self.is_passage else first
        value = (first if remaining else second) / np.where(total > SMALLEST, total, np.nan)
        return np.where(endless_, self.ever()[units], value) if endless_.any() else value

    def ever(self) -> Array:
        view, size, last = self.view, self.view.batch.size, self.passes.last
        chains, chain = np.unique(view.batch.chain[last], return_inverse=True)
        future = endless.totals(self.first[0][chains], self.first[2][chains], self.coupling[chains].sum(axis=2))[chain]
        first, second = np.hsplit(self.forward.leaving[last], [size])
        earned = second.sum(axis=1) + _dot(first, np.where(first > 0, future, 0.0))
        whole = view.batch.passes(view.solved.stack, view.passes.events, view.passes.weights, self.passes.time)
        log_ratio = self.passes.log_total(self.forward) - whole.log_total(whole.forward(self.opening, self.moments))
        return np.where(np.isinf(earned), earned, earned * np.exp(log_ratio))

    def quantiles(self, level: float, precision: float) -> Array:
        """Each is bracketed to within `precision` of itself, errors included, or else is NaN."""
        from scipy.optimize.elementwise import find_root

        def excess(durations: Array, units: Array) -> Array:
            value = self.at(units := units.astype(np.intp), self.start[units] + durations, remaining=level > 0.5)
            return (1 - level) - value if level > 0.5 else value - level

        every, result = np.arange(self.start.size), np.full(self.start.size, np.nan)
        at_once, ever = excess(np.zeros(every.size), every), self.ever()
        margin = self.view.error() * min(level, 1 - level)
        result[ever * (1 + self.view.error()) < level] = math.inf
        result[(at_once > margin) | (level == 0)] = 0.0
        units = every[(at_once < -margin) & (ever * (1 - self.view.error()) > level)]
        low, high = np.zeros(units.size), 1 / self.stack.pace[self.view.batch.chain[self.passes.last[units]]]
        short = np.arange(units.size)
        for _ in range(MAX_GROWTHS):
            if (short := short[excess(high[short], units[short]) < 0]).size:
                low[short], high[short] = high[short], high[short] * GROWTH
        if units.size:
            root = find_root(excess, (low, high), args=(units,), tolerances={"xrtol": precision / 4}).x
            units, root = units[np.isfinite(root)], root[np.isfinite(root)]
            below, above = (excess(root * (1 + side * precision), units) for side in (-1, 1))
            margin = self.view.error()[units] * min(level, 1 - level)
            result[units] = np.where((below < -margin) & (above > margin), root, np.nan)
        return result


def _log_likelihood(solved: Solved, tolerance: Tolerance) -> tuple[Array, Array, Array]:
    batch, passes, value, error = solved.batch, solved.passes, solved.log_likelihood, solved.error

    def having(test: Callable[[object], bool], readings: bool = False) -> Array:
        found = [any(map(test, h.events)) or (readings and bool(h.readings)) for h in batch.timelines.happenings]
        return passes.by_unit(np.array(found)[batch.timelines.happening], np.logical_or)

    is_density = having(lambda e: isinstance(e, Force) or (isinstance(e, Weigh) and max(e.alternatives.weights) > 1))
    is_density |= passes.by_unit(passes.weights.max(axis=1) > 1, np.logical_or)
    if (certain := ~is_density & (value > -0.5) & (error > tolerance.allowed(abs(value)))).any():
        # The evidence is nearly certain, so the digits are in the chance that it fails: a last state gathers that.
        def widened(matrices: Array, column: Array, corner: float) -> Array:
            result = np.pad(matrices, ((0, 0), (0, 1), (0, 1)))
            result[:, :-1, -1], result[:, -1, -1] = column, corner
            return result

        exits = np.pad(solved.stack.exits, ((0, 0), (0, 1)))
        stack = Stack(widened(solved.stack.rates, solved.stack.leak, 0), exits, np.zeros_like(exits))
        events = widened(passes.events, np.maximum(1 - passes.events.sum(axis=2), 0), 1)
        weights = np.pad(passes.weights, ((0, 0), (0, 1)), constant_values=1)
        counted = batch.passes(stack, events, weights, passes.time).forward(np.pad(solved.start, ((0, 0), (0, 1))))
        # What a glance takes is not gathered, but known as a share of what arrived.
        taken = _dot(normalised(products(counted.arriving, events, passes.event))[0], 1 - weights)
        kept = np.log1p(-counted.leaving[passes.last, -1]) + passes.by_unit(np.log1p(-taken))
        rounded = having(lambda e: isinstance(e, Act), readings=True) * EPS * (passes.last - passes.first + 1)
        value = np.where(certain, kept + 0.0, value)
        error = np.where(certain, 4 * error * abs(kept) + rounded, error)
    return value, error, abs(value) + is_density
