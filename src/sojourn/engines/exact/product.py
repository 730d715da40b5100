"""The space of every combination of the nodes' states, which needs no search and no list of states."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from sojourn.engines.exact.slopes import Slopes, Weights
from sojourn.engines.exact.space import Space
from sojourn.evidence.actions import Effect
from sojourn.markov.factored import Factored, Move
from sojourn.markov.operators import Composite, Edges, Operator, Part, product
from sojourn.model import rules
from sojourn.model.derivatives import rule_slopes
from sojourn.model.expressions import Array, Columns, InStates, Values, grid
from sojourn.model.nodes import Jump, Model, mentioned


def axes_of(model: Model) -> dict[str, int] | None:
    """The nodes whose states span the product, or None if a jump can change more than one of them.

    Immediate nodes that are functions of their parents need no axis. A random one can have one if it is never redrawn.
    """
    sizes = {}
    for name, node in model.nodes.items():
        if node.instant_moves or (node.immediate and not node.is_certain and model.redrawn_by[name]):
            return None
        if len(node.states) > 1 and not (node.immediate and node.is_certain):
            sizes[name] = len(node.states)
    return sizes


class ProductSpace(Space):
    def __init__(self, model: Model, matrix_free: bool) -> None:
        self.model = model
        self.matrix_free = matrix_free
        sizes = axes_of(model) or {}
        if matrix_free:  # With even sizes last, strides are whole cache lines, and few vector loads straddle two.
            sizes = dict(sorted(sizes.items(), key=lambda axis: math.gcd(axis[1], 8)))
        self.axis = {name: axis for axis, name in enumerate(sizes)}
        shape = tuple(sizes.values()) or (1,)
        columns = grid(sizes)
        for name in model.draw_order:
            if name not in columns:
                state = rules.decided(model, node, columns) if len((node := model.nodes[name]).states) > 1 else 0
                columns[name] = state + np.zeros((1,) * len(shape), np.uint8)
        super().__init__(shape, columns)

    def initial(self, parameters: Values) -> Array:
        return self.flat(math.prod(self._starts(parameters).values(), start=np.ones(())))

    def _starts(self, parameters: Values) -> dict[str, Array]:
        nodes = (self.model.nodes[name] for name in self.axis)
        return {
            n.name: self._chosen(n.name, rules.probabilities(self.model, n, self.columns, parameters)) for n in nodes
        }

    def _chosen(self, node: str, by_state: list[Array]) -> Array:
        chosen = (value * (self.columns[node] == state) for state, value in enumerate(by_state) if value.any())
        return sum(chosen, np.zeros(()))

    def slopes(self, of: Weights, parameters: Values, names: Sequence[str]) -> Iterator[Slopes]:
        number, states = {name: i for i, name in enumerate(names)}, np.arange(self.size, dtype=np.int32)
        states, starts = states.reshape(self.shape), cache(lambda: self._starts(parameters))

        def listed(places: Array, distance: int | None, name: str, values: Array) -> Slopes:
            places, values = places.ravel(), np.broadcast_to(values, places.shape).ravel()
            places, values = (places, values) if values.all() else (places[values != 0], values[values != 0])
            ends = (np.zeros_like(places), places) if distance is None else (places, places + distance)
            return Slopes(*ends, np.broadcast_to(np.int32(number[name]), places.shape), values)

        for node, axis in self.axis.items():
            table, rates = self.model.nodes[node].table, self.model.nodes[node].rates
            if of == "initial":
                for name, by_state in rule_slopes(table, True, self.columns, parameters, number.keys()).items():
                    factors = starts() | {node: self._chosen(node, by_state)}
                    yield listed(states, None, name, math.prod(factors.values(), start=np.ones(())))
            for (source, target), pair_rules in rates.items() if of == "jumps" else ():
                columns, stride = self.held(mentioned(pair_rules), node, source), math.prod(self.shape[axis + 1 :])
                for name, (slope,) in rule_slopes(pair_rules, False, columns, parameters, number.keys()).items():
                    yield listed(states[_slice(axis, source)], (target - source) * stride, name, slope)

    def _jumps(self, parameters: Values) -> Operator:
        moves = []
        for name, axis in self.axis.items():
            by_step: dict[int, dict[int, Array]] = defaultdict(dict)
            for (source, target), pair_rules in self.model.nodes[name].rates.items():
                columns = self.held(mentioned(pair_rules), name, source)
                by_step[target - source][source] = rules.rate(self.model, pair_rules, columns, parameters)
            for step, by_source in by_step.items():
                table = np.zeros(np.broadcast_shapes(self.columns[name].shape, *{r.shape for r in by_source.values()}))
                for source, rate in by_source.items():
                    table[_slice(axis, source)] = rate
                moves.append(Move(axis, step, table))
        factored = Factored(self.shape, moves)
        return factored if self.matrix_free else factored.edges()

    def held(self, names: Iterable[str], node: str, state: int) -> Columns:
        """The columns of these nodes where `node` is in `state`."""
        axis = self.axis[node]
        return {n: c[_slice(axis, state)] if (c := self.columns[n]).shape[axis] > 1 else c for n in names}

    def action(self, effect: Effect, parameters: Values) -> Operator:
        distances = (
            (state - self.columns[name].astype(np.int32)) * math.prod(self.shape[self.axis[name] + 1 :])
            for name, state in effect.do
            if name in self.axis
        )
        distance = sum(distances, np.zeros((), np.int32)) * effect.when.evaluate(self.columns, parameters)
        states = np.arange(self.size, dtype=np.int32)
        return Edges((self.size, self.size), states, states + self.flat(distance), np.broadcast_to(1.0, self.size))

    def split(self, jumps: Operator, jump: Jump) -> tuple[Operator, Operator]:
        if not jumps.is_matrix_free:
            return super().split(jumps, jump)
        if isinstance(jumps, Factored) and jump.node in self.axis:
            return self._split_moves(jumps, jump)
        matching, others = list[Part](), list[Part]()
        for part in jumps.parts:
            if jump.node in self.axis:
                for side, half in zip((matching, others), self.split(part.operator, jump), strict=True):
                    side.append(replace(part, operator=half))
                continue
            # An immediate node has no moves of its own: its jumps are told by the states before and after.
            for sources, targets in self._classes(jump):
                before, after = (
                    self.flat(InStates(jump.node, s).evaluate(self.columns, {})) for s in (sources, targets)
                )
                for side, ends in ((matching, after), (others, ~after)):
                    left, right = product(part.left, before), product(part.right, ends)
                    if before.any() and ends.any():
                        side.append(replace(part, left=left, right=right))
        return Composite(jumps.shape, tuple(matching)), Composite(jumps.shape, tuple(others))

    def _classes(self, jump: Jump) -> list[tuple[frozenset[int], frozenset[int]]]:
        """The node's states, grouped by the states into which a step from them is the jump."""
        groups: dict[frozenset[int], set[int]] = defaultdict(set)
        for state in range(len(self.model.nodes[jump.node].states)):
            groups[jump.targets - {state} if state in jump.sources else frozenset()].add(state)
        return [(frozenset(sources), targets) for targets, sources in groups.items()]

    def _split_moves(self, jumps: Factored, jump: Jump) -> tuple[Operator, Operator]:
        matching, others = [], []
        states = self.columns[jump.node].astype(int)
        for move in jumps.moves:
            if move.axis != self.axis[jump.node]:
                others.append(move)
                continue
            matches = jump.matches({jump.node: states}, {jump.node: states + move.step})
            matching.append(move._replace(rates=move.rates * matches))
            others.append(move._replace(rates=move.rates * ~matches))
        return Factored(self.shape, matching), Factored(self.shape, others)


def _slice(axis: int, state: int) -> tuple[slice, ...]:
    return (slice(None),) * axis + (slice(state, state + 1),)
