"""Expectations at given times."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from sojourn.engines.exact.posterior import Posterior
from sojourn.evidence.timeline import Stretch
from sojourn.markov.curves import trace
from sojourn.markov.numbers import Array, Estimate, M, stacked
from sojourn.markov.readout import Groups, Readout, Weights
from sojourn.model.expressions import Expression
from sojourn.model.nodes import RewardTerm


def probability(posterior: Posterior[M], condition: Expression, times: Array, past: bool) -> Estimate:
    chain = posterior.chain

    def readout(stretch: Stretch) -> Readout:
        return chain.cached(
            ("holds", condition, stretch), lambda: Groups(chain.holds(condition, stretch).view(np.uint8), 2)
        )

    return _collect(posterior, times, past, partial(_shares, readout, 1))


def distribution(posterior: Posterior[M], labels: Array, count: int, times: Array, past: bool) -> Estimate:
    """A column for each of `count` groups of states. `labels` broadcasts against the space's columns."""

    @cache
    def groups(layers: tuple[int, ...]) -> Readout:
        return Groups(np.broadcast_to(labels, (*layers, *posterior.chain.space.shape)).ravel(), count)

    return _collect(posterior, times, past, partial(_shares, lambda stretch: groups(stretch.layers), slice(None)))


def mean(posterior: Posterior[M], terms: Sequence[RewardTerm], sign: int, times: Array, past: bool) -> Estimate:
    """The rate at which the terms of one sign accrue."""
    return _collect(posterior, times, past, partial(_accrual, terms, sign))


Reader = Callable[[Posterior[M], int, Array, bool], Iterator[Estimate]]


def _collect(posterior: Posterior[M], times: Array, past: bool, read: Reader[M]) -> Estimate:
    blocks = []
    for index, within in posterior.by_stretch(times):
        for known, part in _known(posterior, index, within) if past else [(posterior, within)]:
            fit_error = known.prepare()
            blocks += [Estimate(v, e + fit_error * v) for v, e in read(known, known.index(part[0]), part, past)]
    return stacked(blocks)


def _known(posterior: Posterior[M], index: int, times: Array) -> Iterator[tuple[Posterior[M], Array]]:
    """The forward vector alone filters, unless Jeffrey's weights have to be fitted to the evidence so far."""
    if not posterior.uncertain or index < posterior.uncertain[0][0] or index >= posterior.last_informative:
        yield posterior, times
    elif posterior.moments[index].stretch.is_free:
        yield posterior.cut(posterior.times[index]), times
    else:
        yield from ((posterior.cut(time), np.array([time])) for time in times)


def _sums(posterior: Posterior[M], index: int, times: Array, past: bool, readout: Readout) -> Iterator[M]:
    stretch, vector, finite = posterior.moments[index].stretch, posterior.forward(index), times[times < math.inf]
    if finite.size:
        future = None if past else posterior.future(index)
        yield from trace(posterior.chain.flow(stretch), vector, posterior.times[index], finite, readout, future)
    if finite.size < times.size:
        yield posterior.chain.long_run(stretch).limit(vector).map(readout, readout.gain)[None]


def _shares(
    readout: Callable[[Stretch], Readout],
    columns: int | slice,
    posterior: Posterior[M],
    index: int,
    times: Array,
    past: bool,
) -> Iterator[Estimate]:
    for rows in _sums(posterior, index, times, past, readout(posterior.moments[index].stretch)):
        wanted, total = rows[:, columns], rows.total()
        yield wanted.over(total if isinstance(columns, slice) else total[:, 0], posterior.chain.method.tolerance)


def _accrual(
    terms: Sequence[RewardTerm], sign: int, posterior: Posterior[M], index: int, times: Array, past: bool
) -> Iterator[Estimate]:
    chain, stretch, tolerance = posterior.chain, posterior.moments[index].stretch, posterior.chain.method.tolerance
    size, weights = chain.size(stretch), chain.per_time(terms, sign, stretch)
    if any(term.jump for term in terms):
        if not past and (future := posterior.future(index)):
            # Later evidence changes how likely each jump is, so the backward vector is read where the jump lands.
            future = replace(future, lift=chain.earning(terms, sign, stretch))
            everything = Groups(np.zeros(size, np.uint8), 1)
            for rows in trace(future.flow, posterior.forward(index), posterior.times[index], times, everything, future):
                yield rows[:, 0].over(posterior.total(), tolerance)
            return
        unconstrained = chain.per_jump(terms, sign, Stretch(stretch.parameters)).row_sums()
        weights = weights + np.tile(unconstrained, size // unconstrained.size)
    for rows in _sums(posterior, index, times, past, Weights(weights)):
        yield rows[:, 1].over(rows[:, 0], tolerance)
