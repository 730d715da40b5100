"""Exact draws from the posterior of a small model: a backward pass by uniformization, then steps forward from it."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sojourn import memory, progress
from sojourn.engines.sampling import layout
from sojourn.engines.sampling.forward import WAY_OUT, Paths
from sojourn.engines.sampling.layered import Layered, Stage
from sojourn.engines.sampling.setting import Fitted
from sojourn.errors import TooLarge
from sojourn.markov.operators import Edges
from sojourn.model.expressions import Array

MAX_ENTRIES = 5e7
"""Steps of the uniformized chain times its jumps."""
STEPS_PER_PIECE = 200
"""Long stretches are cut into pieces, so that no term of a series leaves the range of a float."""


class Piece:
    """A span of time, with the chance of all later evidence after each number of steps of the uniformized chain."""

    def __init__(self, stage: Stage, start: float, end: float, last: Array) -> None:
        self.start, self.end = start, end
        pace, states = 1.5 * stage.exits.max() or 1 / (end - start), np.arange(last.size)
        self.steps = Edges(
            stage.jumps.shape,
            np.concatenate([stage.jumps.sources, states]),
            np.concatenate([stage.jumps.targets, states]),
            np.concatenate([stage.jumps.rates / pace, 1 - stage.exits / pace]),
        )
        mean, terms = pace * (end - start), [last / last.max()]
        total = terms[0]
        while len(terms) <= 2 * mean or (terms[-1] > 1e-17 * total).any():
            terms.append(self.steps.apply(terms[-1], backward=True) * (mean / len(terms)))
            total = total + terms[-1]
        self.terms, self.first = np.array(terms), total / (total.max() or 1.0)

    def crossed(self, states: Array, rng: np.random.Generator) -> Iterator[tuple[Array, Array, Array]]:
        """Moves the states in place, and gives the paths, times and former states of each round of steps."""
        left, times = _picked(self.terms[:, states].T, rng), np.full(states.size, self.start)
        targets, rates = _by_source(self.steps)
        while (paths := np.flatnonzero(left)).size:
            times[paths] += (self.end - times[paths]) * -np.expm1(np.log1p(-rng.random(paths.size)) / left[paths])
            left[paths] -= 1
            before = states[paths]
            chosen = _picked(rates[before] * self.terms[left[paths, None], targets[before]], rng)
            states[paths] = targets[before, chosen]
            yield paths, times[paths], before


def bridged(chain: Layered, fitted: Fitted, until: float, count: int, rng: np.random.Generator) -> Paths:
    """Raises `TooLarge` if the model is too large or too stiff. The evidence must be possible."""
    stages = list(chain.stages(fitted))
    ends = [*(stage.time for stage in stages[1:]), max(until, stages[-1].time)]
    loads = [1.5 * stage.exits.max() * (end - stage.time) for stage, end in zip(stages, ends, strict=True)]
    if (
        sum((2 * load + 20) * (s.jumps.rates.size + chain.size + 200) for s, load in zip(stages, loads, strict=True))
        > MAX_ENTRIES
    ):
        raise TooLarge
    memory.require(8 * count * (3 * STEPS_PER_PIECE + len(chain.columns)), f"{count:,} paths", WAY_OUT)
    values = np.ones(chain.size)
    course: list[Piece | tuple[float, Edges, Array]] = []
    for stage, end, load in reversed(list(zip(stages, ends, loads, strict=True))):
        cuts = np.linspace(stage.time, end, 1 + max(1, math.ceil(load / STEPS_PER_PIECE)))
        for later, earlier in pairwise(cuts[::-1]):
            if later > earlier:
                course.append(piece := Piece(stage, earlier, later, values))
                values = piece.first
        for edges in reversed(stage.maps):
            course.append((stage.time, edges, values))
            values = edges.apply(values, backward=True)
            if not values.max() > 0:
                raise TooLarge  # The evidence is possible, so the numbers have underflowed.
            values = values / values.max()

    shares = chain.initial() * values
    if not shares.sum() > 0:
        raise TooLarge
    states = rng.choice(chain.size, count, p=shares / shares.sum())
    nodes = np.array(list(chain.columns.values()), np.int32).T
    starts, events = states.copy(), [np.zeros(0, layout.EVENT)]

    def note(paths: Array, times: Array, before: Array) -> None:
        moved = states[paths] != before
        paths, times, before = paths[moved], times[moved], before[moved]
        rows, changed = np.nonzero(nodes[before] != nodes[states[paths]])
        events.append(new := np.zeros(rows.size, layout.EVENT))
        new["time"], new["path"], new["node"] = times[rows], paths[rows], changed
        new["state"] = nodes[states[paths[rows]], changed]

    for done, part in enumerate(reversed(course)):
        progress.report("Drawing paths", done, len(course))
        if isinstance(part, Piece):
            for change in part.crossed(states, rng):
                note(*change)
            continue
        (time, edges, values), before = part, states.copy()
        targets, rates = _by_source(edges)
        states[:] = targets[before, _picked(rates[before] * values[targets[before]], rng)]
        if time > 0:
            note(np.arange(count), np.full(count, time), before)
        else:
            starts = states.copy()
    every = np.concatenate(events)
    return Paths(nodes[starts], every[np.argsort(every["path"], kind="stable")], np.zeros(count))


def _by_source(edges: Edges) -> tuple[Array, Array]:
    """The targets and the rates in a row for each source, padded with rates of 0."""
    order, counts = np.argsort(edges.sources, kind="stable"), np.bincount(edges.sources, minlength=edges.shape[0])
    places = edges.sources[order], np.arange(order.size) - np.repeat(np.cumsum(counts) - counts, counts)
    targets, rates = np.zeros((counts.size, counts.max()), int), np.zeros((counts.size, counts.max()))
    targets[places], rates[places] = edges.targets[order], edges.rates[order]
    return targets, rates


def _picked(weights: Array, rng: np.random.Generator) -> Array:
    """A column for each row, in proportion to its weight."""
    sums = np.cumsum(weights, axis=1)
    return (sums < (1 - rng.random((len(sums), 1))) * sums[:, -1:]).sum(axis=1)
