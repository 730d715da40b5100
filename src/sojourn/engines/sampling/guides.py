"""Look-ahead: steering paths toward what they have yet to meet.

For a small cluster, h(t, x) is the chance of its later evidence from its joint state x. A jump from x to y is made
h(t, y) / h(t, x) times as fast, which would be the posterior itself if the cluster were the whole network and time were
not cut into phases. Paths are weighted for the steering exactly, so a rough h costs time and never accuracy.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.clusters import Shares, clusters_round, relaxed, states
from sojourn.engines.sampling.layered import Layered, Stage
from sojourn.engines.sampling.program import STEERING, Assembler, Op
from sojourn.engines.sampling.setting import Fitted, Setting
from sojourn.markov.operators import Edges
from sojourn.model.expressions import Array

LARGEST_CLUSTER, LARGEST_WHOLE = 64, 256
"""Joint states. A cluster that leaves nothing out steers so well that it may be larger."""
TABLE_BUDGET = 50_000
"""A cluster's joint states, times all the observations and actions."""
FINEST = 1 / 64
"""The last phase, as a share of the stretch or of the shortest mean stay."""
DRIFT = 0.8
"""How far the log of a factor may change within a phase."""
LEAST_FACTOR = 0.01
LEAST_START, HOPELESS_START = 0.05, 1e-4
RARE_SHARE = 0.05
TINY = 1e-250


class Phase(NamedTuple):
    ahead: float
    """How long before the end of its stretch it begins."""
    values: Array


def looking_back(jumps: Edges, exits: Array, last: Array, duration: float) -> tuple[list[Phase], Array]:
    """The phases of a stretch that ends with these values of h, latest first, and h at its start, up to a factor."""
    octaves = max(2, math.ceil(math.log2(max(1.0, duration * exits.max()) / FINEST)))
    step = duration / 2 ** (octaves + 1)
    matrix = propagator(jumps, exits, step)
    values, steps = [last], []
    for octave in range(octaves):
        for _ in range(2 if octave else 4):
            values.append(_rescaled(np.einsum("ij,j->i", matrix, values[-1])))
            steps.append(step)
        matrix, step = _squared(matrix), 2 * step
    grid = np.array(values)
    middles, ahead = (grid[1:] + grid[:-1]) / 2, np.cumsum(steps)
    ahead[-1] = duration
    logs = np.log(middles + TINY)
    factors = np.maximum(logs[:, jumps.targets] - logs[:, jumps.sources], math.log(LEAST_FACTOR))
    bounds = [0]
    for index in range(1, len(steps)):
        if abs(factors[index] - factors[bounds[-1]]).max(initial=0.0) > DRIFT:
            bounds.append(index)
    phases = [
        Phase(ahead[end - 1], np.average(middles[first:end], axis=0, weights=steps[first:end]))
        for first, end in pairwise([*bounds, len(steps)])
    ]
    return phases, values[-1]


def propagator(jumps: Edges, exits: Array, duration: float) -> Array:
    """The transition matrix, up to a factor and to a few per cent in each entry: all that a guide needs."""
    squarings = 5 + max(0, math.ceil(math.log2(max(duration * exits.max(), TINY))))
    matrix = np.diag(1 - exits * duration / 2**squarings)
    np.add.at(matrix, (jumps.sources, jumps.targets), jumps.rates * duration / 2**squarings)
    for _ in range(squarings):
        matrix = _squared(matrix)
    return matrix


def _squared(matrix: Array) -> Array:
    """In strips too small for BLAS to wake its threads, which on a busy machine costs a hundred times the product."""
    return _rescaled(
        np.concatenate([rows @ matrix for rows in np.array_split(matrix, -(-(len(matrix) ** 3) // 2**18))])
    )


def _rescaled(values: Array) -> Array:
    """Only what would underflow, so that h keeps its meaning where no evidence removes paths."""
    largest = values.max()
    return values / largest if 0 < largest < 1e-30 else values


class Guide:
    """A cluster's place in a machine: a cell whose row is picked by the cluster's state."""

    def __init__(self, assembler: Assembler, chain: Layered, aiming: bool) -> None:
        self.assembler, self.chain = assembler, chain
        circuit, fields, model = assembler.circuit, assembler.fields, assembler.setting.model
        self.cell = circuit.cell(layout.GUIDE, 1)
        self.free = [name for name in chain.setting.model.nodes if circuit.kinds[circuit.number[name]] != layout.GATE]
        self.delayed = [name for name in self.free if not model.nodes[name].immediate]
        sizes = np.array([len(model.nodes[name].states) for name in self.delayed], int)
        self.slots = dict(zip(self.delayed, (1 + 2 * (np.cumsum(sizes) - sizes)).tolist(), strict=True))
        self.width = 1 + 2 * int(sizes.sum())
        inputs = {circuit.number[name]: chain.columns[name] for name in self.free}
        for name in chain.strides:
            inputs[fields["memory"][circuit.number[name]]] = chain.memory(name, np.arange(chain.size))
        self.rows, self.count = np.zeros(chain.size, int), 1
        guide, slot, stride = ("aim", "aim_slot", "aim_stride") if aiming else ("guide", "slot", "stride")
        self.strides = {}
        for cell, column in inputs.items():
            circuit.link(cell, self.cell, self.count * self.width)
            self.strides[cell] = self.count
            self.rows, self.count = self.rows + column * self.count, self.count * circuit.sizes[cell]
        for name in self.free:
            cell = circuit.number[name]
            fields[guide][cell], fields[slot][cell] = self.cell, self.slots.get(name, 0)
            fields[stride][cell] = self.strides[cell] * self.width
        members = [circuit.number[name] for name in self.delayed]
        fields["first"][self.cell], fields["last"][self.cell] = assembler.ints.span(members)

    def tables(self, phases: Sequence[Phase], allowed: Edges, every: Edges) -> list[int]:
        """Adds the phases' tables to the machine, and returns where each begins. Of every jump, some are allowed."""
        values = np.array([phase.values for phase in phases])
        table = np.zeros((len(phases), self.count, self.width))
        table[..., 0], table[..., 1::2] = values.max(axis=1)[:, None] + TINY, 1.0
        table[:, self.rows, 0] = values + TINY
        origins, landings = values[:, allowed.sources], values[:, allowed.targets]
        twisted = allowed.rates * np.divide(landings, origins, out=np.ones_like(origins), where=origins > TINY)
        size, (moves, entries) = self.count * self.width, self._entries(every)
        plain = np.bincount(entries, every.rates[moves], size)
        used, (moves, entries) = np.flatnonzero(plain), self._entries(allowed)
        wanted = np.array([np.bincount(entries, rates[moves], size)[used] for rates in twisted])
        factor = wanted / plain[used]
        # Where the nodes outside make the rate less than its average, the factor makes up for some of that.
        table.reshape(-1, size)[:, used] = np.maximum(np.maximum(factor, 3 * factor - 2), LEAST_FACTOR)
        table.reshape(-1, size)[:, used + 1] = np.maximum(wanted - plain[used], 0.0)
        first = self.assembler.factors.add(table)
        return [first + index * size for index in range(len(phases))]

    def _entries(self, jumps: Edges) -> tuple[Array, Array]:
        """For each move of a delayed node within these jumps: the jump, and the place of its factor in a table."""
        moves, entries = [np.zeros(0, int)], [np.zeros(0, int)]
        for name, slot in self.slots.items():
            column = self.chain.columns[name]
            moves.append(own := np.flatnonzero(column[jumps.sources] != column[jumps.targets]))
            entries.append(self.rows[jumps.sources[own]] * self.width + slot + 2 * column[jumps.targets[own]])
        return np.concatenate(moves), np.concatenate(entries)

    def lean(self, values: Array) -> None:
        """Steer each node's first draw by these values of h, given the nodes drawn before it."""
        prior, circuit = self.chain.initial(), self.assembler.circuit
        rows, before = np.zeros(self.chain.size, int), np.full(self.chain.size, prior @ values)
        restless = any(node.instant_moves for node in self.chain.setting.model.nodes.values())
        for name in sorted(self.free, key=lambda name: circuit.draw_position[circuit.number[name]]):
            node = circuit.number[name]
            rows = rows + self.chain.columns[name] * self.strides[node]
            shares, weighted = (np.bincount(rows, weights, self.count)[rows] for weights in (prior, prior * values))
            means = np.divide(weighted, shares, out=before.copy(), where=shares > 0)
            leans = np.divide(means, before, out=np.ones(means.size), where=before > TINY)
            table, before = np.ones((self.count, self.width)), means
            table[rows, 0] = np.where((leans > 0) | restless, np.maximum(leans, LEAST_START), HOPELESS_START)
            self.assembler.leans[node].append(Op(0.0, layout.RULE, self.cell, self.assembler.factors.add(table)))


def evidence_chains(setting: Setting, shares: Shares) -> list[Layered]:
    """The clusters round the observed nodes."""
    observed = sorted(setting.script.observed, key=setting.model.position.__getitem__)
    room = TABLE_BUDGET / (1 + len(setting.observations) + len(setting.actions))
    most = min(LARGEST_CLUSTER, room)
    if (whole := states(setting, setting.model.nodes)) > most and whole > min(LARGEST_WHOLE, room):
        whole = max(8, int(most))
    clusters = clusters_round(setting, ([name] for name in observed), whole)
    return [Layered(relaxed(setting, cluster, shares)[0]) for cluster in clusters]


def steer(assembler: Assembler, chains: Sequence[Layered], fitted: Fitted, looks: Collection[float]) -> None:
    for chain in chains:
        guide = Guide(assembler, chain, aiming=False)
        for time, first in _schedule(guide, fitted, looks):
            assembler.add(STEERING, Op(time, layout.RULE, guide.cell, first))


def _looked_at(chain: Layered, stages: list[Stage], looks: Collection[float]) -> tuple[list[Stage], dict[float, Array]]:
    """The stages, cut at the looks, and the cluster's own filter at each of those."""
    at = {stage.time: stage for stage in stages}
    cut, beliefs, belief = [stages[0]._replace(maps=[])], {}, chain.initial()
    for time in sorted(at.keys() | {time for time in looks if time < stages[-1].time}):
        belief = belief @ propagator(cut[-1].jumps, cut[-1].exits, time - cut[-1].time)
        cut.append(at.get(time) or cut[-1]._replace(time=time, maps=[]))
        for edges in cut[-1].maps:
            belief = edges.apply(belief)
        belief = belief / belief.sum() if belief.any() else np.full(chain.size, 1 / chain.size)
        if time in looks:
            beliefs[time] = belief
    return cut[1:], beliefs


def _widened(values: Array, belief: Array, mean: float) -> Array:
    """h at a look, such that paths serve both this look and the later ones, for which its `mean` was found.

    It is at least 1, so that what only later evidence rules out stays in. Likely states are then scaled back, or the
    looks would add up without end. Rare ones are not: a fault that only much later evidence reveals must be kept.
    """
    values, order = values * mean / max(float(belief @ values), TINY), np.argsort(belief)
    likely = order[np.cumsum(belief[order]) > RARE_SHARE]
    values[likely] /= max(1.0, float(np.average(values[likely], weights=belief[likely])))
    return np.maximum(values, 1.0)


def _schedule(guide: Guide, fitted: Fitted, looks: Collection[float]) -> Iterator[tuple[float, int]]:
    chain = guide.chain
    stages = [stage for stage in chain.stages(fitted) if stage.time <= chain.setting.script.horizon]
    stages, beliefs = _looked_at(chain, stages, looks) if looks else (stages, {})
    values, mean = np.ones(chain.size), 1.0
    yield stages[-1].time, -1
    for stage, later in zip(reversed(stages), [None, *stages[:0:-1]], strict=True):
        if later and later.time > stage.time:
            phases, values = looking_back(stage.jumps, stage.exits, values, later.time - stage.time)
            times = [*(later.time - phase.ahead for phase in phases[:-1]), stage.time]
            for time, first in zip(
                times, guide.tables(phases, stage.jumps, chain.jumps(stage.parameters, {})), strict=True
            ):
                if stage.time <= time < later.time:
                    yield time, first
        if stage.time in beliefs:
            values = _widened(values, beliefs[stage.time], mean)
            mean = float(beliefs[stage.time] @ values)
        for edges in reversed(stage.maps):
            values = edges.apply(values, backward=True)
        guide.assembler.hopeless |= not values.any()
        values = values / values.max() if values.any() else np.ones(chain.size)
    guide.assembler.hopeless |= not (chain.initial() * values).any()
    guide.lean(values)
