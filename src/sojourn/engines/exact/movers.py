"""A node's rules as the moves that it can make in any list of states, and as the numbers that weigh those moves."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from sojourn.engines.exact.moves import FEW_CASES, Mover, Moves, together
from sojourn.engines.exact.tape import UNIT, Lookup, Tape
from sojourn.model import rules
from sojourn.model.derivatives import rule_slopes
from sojourn.model.expressions import Array, Columns, Parameters
from sojourn.model.nodes import Model, Node, Rule, mentioned

MAX_REGIMES = 2**16


class Movers:
    """`in_regimes` gives the parameters that decide instant moves, from the last column of the states."""

    def __init__(self, model: Model, tape: Tape, in_regimes: Callable[[Array], Parameters]) -> None:
        self.model = model
        self.tape = tape
        self.in_regimes = in_regimes
        self.regime = "'" * (1 + max(map(len, model.nodes), default=0))
        """A name for that column, which no node has."""
        self.position = {**model.position, self.regime: -1}
        self._lookups: dict[tuple[str, tuple[int, int] | None], Lookup] = {}

    def timed(self, node: Node) -> Mover:
        targets = defaultdict(list)
        for source, target in node.rates:
            targets[source].append(target)

        def moves(columns: Columns, count: int) -> Moves:
            pairs = ((cases, (source, t)) for source, cases in _groups(columns[node.name]) for t in targets[source])
            return together([self._jumps(node, pair, columns, cases) for cases, pair in pairs])

        return Mover(self._sizes({node.name} | mentioned(rule for pair in node.rates.values() for rule in pair)), moves)

    def instant(self, node: Node) -> Mover:
        """The first of its instant moves that is enabled, if any."""
        by_source = defaultdict(list)
        for move in node.instant_moves:
            by_source[move.source].append(move)
        reads = self._sizes({node.name}.union(*(move.when.nodes for move in node.instant_moves)))
        if any(move.when.parameters for move in node.instant_moves):
            reads[self.regime] = MAX_REGIMES

        def moves(columns: Columns, count: int) -> Moves:
            own, targets = columns[node.name], np.full(count, -1)
            parameters = self.in_regimes(columns[self.regime]) if self.regime in reads else {}
            for source in set(own.tolist()):
                for move in reversed(by_source[source]):
                    targets[(own == source) & move.when.evaluate(columns, parameters)] = move.target
            cases = np.flatnonzero(targets >= 0)
            column, slots = np.full(cases.size, self.position[node.name]), np.full(cases.size, UNIT, np.int32)
            return Moves(cases, column, targets[cases], slots)

        return Mover(reads, moves)

    def lookup(self, node: Node, pair: tuple[int, int] | None = None) -> Lookup:
        """Of the rate between a pair of the node's states, or else of its table."""
        if (node.name, pair) not in self._lookups:
            read = node.rates[pair] if pair else node.table
            compute = partial(_rate, self.model, read) if pair else partial(rules.probabilities, self.model, node)
            slopes = partial(rule_slopes, read, pair is None)
            lookup = Lookup(self.tape, self._sizes(mentioned(read)), len(read[0].values), compute, slopes)
            self._lookups[node.name, pair] = lookup
        return self._lookups[node.name, pair]

    def _jumps(self, node: Node, pair: tuple[int, int], columns: Columns, cases: Array) -> Moves:
        lookup = self.lookup(node, pair)
        if not rules.surely_possible(node.rates[pair]):
            possible = rules.possible(node.rates[pair], {name: columns[name][cases] for name in lookup.sizes})[0]
            cases = cases[np.broadcast_to(possible, cases.shape)]
        if cases.size <= FEW_CASES:
            slots = lookup.add(columns, cases)
        else:
            slots = lookup.first_slots({name: columns[name][cases] for name in lookup.sizes}, cases.size)
        return Moves(cases, np.full(cases.size, self.position[node.name]), np.full(cases.size, pair[1]), slots)

    def _sizes(self, names: Iterable[str]) -> dict[str, int]:
        return {name: len(self.model.nodes[name].states) for name in sorted(names)}


def _groups(column: Array) -> Iterator[tuple[int, Array]]:
    """Each state that occurs, and where."""
    order = column.argsort(kind="stable")
    states = column[order]
    for first, last in pairwise([0, *((states[1:] != states[:-1]).nonzero()[0] + 1).tolist(), column.size]):
        yield int(states[first]), order[first:last]


def _rate(model: Model, pair_rules: Sequence[Rule], columns: Columns, parameters: Parameters) -> list[Array]:
    return [rules.rate(model, pair_rules, columns, parameters)]
