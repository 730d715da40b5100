"""Many units under one small model: their likelihoods, and the exact gradient of the sum."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sojourn.engines.batch.matrices import Masks, Matrices
from sojourn.engines.batch.passes import Passes
from sojourn.engines.batch.timelines import UNSET, Happening, Timelines, compile_timelines, with_shared
from sojourn.engines.batch.uncertain import Claim, fit_weights
from sojourn.engines.exact.explored import ExploredSpace
from sojourn.engines.exact.explorer import Explorer, TooMany, deciding_parameters
from sojourn.engines.protocol import Problem
from sojourn.evidence.actions import Effect
from sojourn.evidence.observations import Observation, Point
from sojourn.evidence.timeline import Act, Force
from sojourn.markov.numbers import EPS, Array
from sojourn.markov.stack import Stack, add_outer, chunks
from sojourn.model.derivatives import IMAGINARY
from sojourn.model.expressions import Parameters, Values
from sojourn.model.nodes import Model
from sojourn.records.columns import first_of_each, groups
from sojourn.records.histories import Histories

MAX_STATES = 256
MAX_ENTRIES = 2**22
"""In one array of vectors or matrices. The ladder holds a few dozen."""
WORK_ALONE = 50_000
"""The cube of the states of a chain whose ladder costs what one moment costs in the ordinary engine."""
SMALLEST = 1e-200
"""Above this, whatever has underflowed is of no account."""


class Crowded(Exception):
    """The units need too much memory together."""


def batch_of(problem: Problem, histories: Histories, parameters: Values, asked: frozenset[str]) -> "Batch | None":
    """None if the nodes that are seen or `asked` about, with their ancestors, have too many states to repay it."""
    model = problem.definition.model
    if any(isinstance(seen, Point) and seen.reading for seen in problem.observations):
        return None  # Their weights would not follow a unit's covariates.
    stated, meanings = with_shared(histories, problem.observations, problem.actions)
    used = [meanings[code] for code in np.flatnonzero(np.bincount(stated.fact)).tolist()]
    effects = [meaning for meaning in used if isinstance(meaning, Effect)]
    seen = {meaning.node for meaning in used if isinstance(meaning, Observation)}
    # A noisy node that is asked about needs states of its own, though its readings never look at them.
    nodes = model.ancestors(seen.union(asked, *(effect.when.nodes for effect in effects))) - (histories.noisy - asked)
    part = model.restricted_to(nodes)
    changed, covariates = {name for effect in effects for name in effect.settings}, set(histories.covariates.names)
    effects = [effect.restricted_to(nodes) for effect in dict.fromkeys(effects) if not effect.settings]
    if not nodes or changed & covariates or (changed | covariates).intersection(deciding_parameters(part, effects)):
        return None
    try:
        space = ExploredSpace(Explorer(part, list(dict.fromkeys(effects)), parameters, None, 8 * MAX_STATES))
    except TooMany:
        return None
    if space.size > MAX_STATES:
        return None
    timelines = compile_timelines(
        part.restricted_to(nodes - histories.noisy),
        parameters,
        stated,
        meanings,
        histories.covariates,
        len(histories.names),
    )
    batch, moments = Batch(model, space, timelines), timelines.time.size
    if batch.chain_setting.size * space.size**3 > WORK_ALONE * moments:
        return None
    if max(moments, (batch.chain.max() + batch.event.max()) * space.size) * space.size > MAX_ENTRIES:
        raise Crowded
    return batch


class Batch:
    """What does not depend on the values of the parameters."""

    def __init__(self, model: Model, space: ExploredSpace, timelines: Timelines) -> None:
        self.model, self.timelines, self.masks, self.size = model, timelines, Masks(space), space.size
        self.bounds = np.searchsorted(timelines.unit, np.arange(timelines.unsupported.size + 1))
        self.settings = max((values.size for values in timelines.settings.values()), default=1)
        after, before = timelines.setting, np.roll(timelines.setting, 1)
        before[self.bounds[:-1]] = after[self.bounds[:-1]]

        number = {stretch: i for i, stretch in enumerate(dict.fromkeys(h.stretch for h in timelines.happenings))}
        stretch = np.array([number[happening.stretch] for happening in timelines.happenings])[timelines.happening]
        self.chain, keys = pd.factorize(stretch * self.settings + after)
        self._stretches, (self._kinds, self.chain_setting) = list(number), np.divmod(keys, self.settings)

        varies = np.array([_varies(happening) for happening in timelines.happenings])[timelines.happening]
        pair = pd.factorize((before * self.settings + after) * varies)[0]
        self.event = pd.factorize(timelines.happening * (pair.max() + 1) + pair)[0]
        examples = first_of_each(self.event)
        self.groups = [
            (timelines.happenings[code], events, before[examples[events]], after[examples[events]])
            for code, events in groups(timelines.happening[examples])
        ]
        """Each happening, with its events and their settings before and after."""
        self.claims = [
            Claim(
                np.isin(np.arange(after.size), moments), self.masks.members(seen), np.array(seen.alternatives.weights)
            )
            for seen, moments in timelines.glances
            if seen.is_uncertain
        ]
        self.uncertain = np.zeros(timelines.unsupported.size, bool)
        """The units that follow Jeffrey's rule."""
        for claim in self.claims:
            self.uncertain[timelines.unit[claim.made]] = True

    @cached_property
    def allowed(self) -> Array:
        """The states of each chain."""
        return np.array([self.masks.allowed(stretch) for stretch in self._stretches])[self._kinds]

    @cached_property
    def kept(self) -> Array:
        """The jumps of each chain."""
        permitted = np.array([self.masks.permitted(stretch) for stretch in self._stretches])[self._kinds]
        return permitted & self.allowed[:, :, None] & self.allowed[:, None, :]

    @cached_property
    def weights(self) -> Array:
        """What the glances of each moment make of each state."""
        weights = np.ones((self.timelines.time.size, self.size))
        for seen, moments in self.timelines.glances:
            moments, repeats = np.unique(moments, return_counts=True)
            factors = self.masks.weights(seen)
            weights[moments] *= factors if repeats.max() == 1 else factors ** repeats[:, None]
        return weights

    def values(self, parameters: Parameters) -> dict[str, Any]:
        """With a value for each setting, of those that covariates and actions replace."""
        own = {n: np.where(v == UNSET, parameters[n], v) for n, v in self.timelines.settings.items()}
        return {**parameters, **own}

    def matrices(self, parameters: Parameters, *leading: int) -> Matrices:
        return Matrices(self.model, self.masks, self.values(parameters), (*leading, self.settings))

    def events(self, matrices: Matrices, amounts: Array | None = None) -> Array:
        """With `amounts`, what the forced jumps earn."""
        events = np.zeros((self.event.max() + 1, self.size, self.size), matrices.rates.dtype)
        for happening, chosen, before, after in self.groups:
            if amounts is None or any(isinstance(event, Force) for event in happening.events):
                events[chosen] = matrices.event(happening, before, after, amounts)
        return events

    def passes(self, stack: Stack, events: Array, weights: Array, time: Array) -> Passes:
        return Passes(stack, self.chain, events, self.event, weights, time, self.bounds)


def _varies(happening: Happening) -> bool:
    return bool(happening.readings) or any(isinstance(event, Force | Act) for event in happening.events)


def confined(rates: Array, exits: Array, kept: Array, allowed: Array) -> tuple[Array, Array, Array]:
    """Rates, exits and leak. A state that is not allowed empties as fast as any, so that it never sets the scale."""
    pace = (exits.real * allowed).max(axis=1, keepdims=True)
    return rates * kept, np.where(allowed, exits, pace), np.where(allowed, (rates * ~kept).sum(axis=2), pace)


class Solved:
    """The passes of a batch under one set of values."""

    def __init__(self, batch: Batch, parameters: Values, nudged: Matrices | None = None) -> None:
        """`nudged` matrices are complex, and so is then all that follows from them."""
        self.batch, self.parameters = batch, parameters
        self.matrices = nudged or batch.matrices(parameters)
        self.rates = self.matrices.rates[batch.chain_setting]
        self.stack = Stack(*confined(self.rates, self.rates.sum(axis=2), batch.kept, batch.allowed))
        weights = batch.weights.copy() if batch.claims else batch.weights
        self.passes = batch.passes(self.stack, batch.events(self.matrices), weights, batch.timelines.time)
        self.start = self.matrices.initial[batch.timelines.setting[self.passes.first]]
        self.misfit = fit_weights(self.passes, self.start, batch.claims) if batch.claims and not nudged else 0.0
        self.forward = self.passes.forward(self.start)
        self.log_likelihood = self.passes.log_total(self.forward)

    @cached_property
    def backward(self) -> tuple[Array, Array]:
        return self.passes.backward()

    @cached_property
    def doubtful(self) -> Array:
        """The units whose records are impossible, or so unlikely that what underflowed may matter."""
        overlap = np.einsum("ri,ri->r", self.forward.leaving, self.backward[1])
        return ~(self.passes.by_unit(np.minimum(overlap, self.forward.sums), np.minimum) > SMALLEST)

    @property
    def sound(self) -> Array:
        """The units whose records these passes follow in full."""
        return ~self.doubtful & ~self.batch.timelines.unsupported & np.isfinite(self.misfit)

    @cached_property
    def error(self) -> Array:
        """For each unit, a bound on the relative error of any entry of its vectors."""
        passes, logs = self.passes, np.roll(self.forward.logs, -1)
        logs = abs(logs) + abs(np.log(np.maximum(np.roll(self.forward.sums, -1), SMALLEST))) * (passes.durations > 0)
        rounding = passes.by_unit(self.stack.error(passes.chain, passes.durations, logs) + EPS * self.batch.size)
        return rounding * (1 + 4 * self.batch.uncertain) + self.misfit

    def gradient(self, names: Sequence[str]) -> Array:
        """Of the sum of the log likelihoods. The expected jumps and times of an E step are its ingredients."""
        batch, passes, (before, after) = self.batch, self.passes, self.backward
        flux = self.stack.slopes(self.forward.leaving, np.roll(before, -1, axis=0), passes.chain, passes.durations)
        by_rate, by_event = np.zeros_like(self.matrices.rates), np.zeros_like(passes.events)
        staying = np.diagonal(flux, axis1=1, axis2=2) * batch.allowed
        np.add.at(by_rate, batch.chain_setting, flux * batch.kept - staying[:, :, None])
        totals = np.einsum("ri,ri->r", self.forward.arriving, before)[:, None]
        after = after * passes.weights / totals
        for rows, selector in chunks(passes.event, batch.size):
            add_outer(by_event, selector, self.forward.arriving[rows], after[rows])
        by_start = np.zeros_like(self.matrices.initial)
        np.add.at(by_start, batch.timelines.setting[passes.first], before[passes.first] / totals[passes.first])

        slopes = []
        for count, nudged in nudges(self.parameters, names, max(by_rate.size, by_event.size)):
            matrices = batch.matrices(nudged, count)
            slope = np.tensordot(matrices.rates.imag, by_rate, 3) + np.tensordot(matrices.initial.imag, by_start)
            for happening, chosen, earlier, later in batch.groups:
                if _varies(happening):
                    slope += (matrices.event(happening, earlier, later).imag * by_event[chosen]).sum(axis=(-3, -2, -1))
            slopes.append(slope / IMAGINARY)
        return np.concatenate(slopes)


def nudges(parameters: Values, names: Sequence[str], size: int) -> Iterator[tuple[int, dict[str, object]]]:
    """The parameters as columns, where row k has an imaginary step in the k-th name; a few names at a time."""
    step = max(1, MAX_ENTRIES // 4 // size)
    for first in range(0, len(names), step):
        some = names[first : first + step]
        columns = 1j * IMAGINARY * np.eye(len(some))[:, :, None]
        yield len(some), {**parameters, **{n: parameters[n] + column for n, column in zip(some, columns, strict=True)}}
