"""The table by which cycles lean toward rare moves, and how it is learned."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sojourn.engines.sampling.circuit import Circuit
from sojourn.engines.sampling.cycles import Course, Cycles
from sojourn.model.expressions import Array

LEAST_CHANCE = 0.02
"""To which leaning raises each outcome of a random node."""
KEPT = 0.1
"""Of the blind leaning, so that no way of failing is lost for being unlucky once."""


def with_rare_draws(circuit: Circuit, table: Array, nodes: Sequence[int], least: float = LEAST_CHANCE) -> Array:
    """A copy of the table in which no outcome of these nodes that is possible is very unlikely."""
    table = table.copy()
    for node in nodes:
        rows = circuit.rows_in(table, circuit.starts[node])
        rows[rows > 0] = np.maximum(rows[rows > 0], least / rows.shape[-1])
        rows /= rows.sum(axis=-1, keepdims=True)
    return table


class Leaning:
    """A factor on the rate of each move. Blindly, all moves are about as likely."""

    def __init__(self, circuit: Circuit, course: Course, at_home: Array) -> None:
        """`at_home` has the index of each node's row there."""
        redrawn = sorted({node for nodes in circuit.redraws.values() for node in nodes})
        widest = max(map(len, circuit.redraws.values()))
        least = min(LEAST_CHANCE, 0.2 / max(widest, 1))
        self.course, self.base = course, with_rare_draws(circuit, course.program.machine.truth, redrawn, least)
        names, parts, count = list(circuit.model.nodes), [], 0
        for node in circuit.redraws:
            rows, size = circuit.rows[node], circuit.sizes[node]
            moves = count + size * circuit.grids[node].columns[names[node]][..., None] + np.arange(size)
            places, possible = circuit.firsts[node] + np.arange(rows.size).reshape(rows.shape), rows[..., 1:-1] > 0
            columns = np.broadcast_arrays(places[..., 1:-1], places[..., :1], moves)
            parts.append([column[possible] for column in columns])
            count += size * size
        self.entries, self.exits, moves = np.concatenate(parts, axis=1)
        self.moves, self.rates = np.unique(moves, return_inverse=True)[1], self.base[self.entries]
        self.at_home = np.isin(self.exits, at_home)
        typical = np.bincount(self.moves, np.log(self.rates)) / np.bincount(self.moves)
        typical[self.moves[self.at_home]] = np.log(self.rates[self.at_home])
        self.factors = self.blind = np.exp(-typical)

    def applied(self, learning: bool = False) -> Course:
        table = self.base.copy()
        table[self.entries], table[self.exits] = self.rates * self.factors[self.moves], 0.0
        np.add.at(table, self.exits, table[self.entries])
        return replace(self.course, leaning=table, learning=learning)

    def learn(self, cycles: Cycles) -> None:
        """A step of the cross-entropy method: each move is to be offered as often as the cycles that gain make it."""
        worth = cycles.tally.effective[0] / cycles.tally.sums[:, 0].sum()
        made, offered = (np.bincount(self.moves, counts[self.entries]) * worth + 1 for counts in cycles.lessons)
        factors = self.factors * made / offered
        scale = (factors[self.moves] * self.rates)[self.at_home].mean()
        self.factors = np.maximum(factors / scale, KEPT * self.blind)
