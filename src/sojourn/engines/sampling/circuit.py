"""A network as cells and tables.

Rules over few joint states become one table. Wide conditions and counts are first cut into counters and gates, so a
gate over 60 inputs takes 61 rows, and one input's change costs the same however many there are.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.errors import ComputationError, Fault, Place
from sojourn.model.expressions import (
    ZERO,
    Apply,
    Array,
    Columns,
    Expression,
    InStates,
    Number,
    Parameters,
    StateIndex,
    Values,
)
from sojourn.model.nodes import Model, Node, Rule
from sojourn.model.rules import ROUNDING, SUM_TOLERANCE

NARROW = 1024
"""Joint states up to which an expression is tabled whole."""
MAX_ROWS = 2**22
MAX_ENTRIES = 2**31 - 1
EPOCH = "\0epoch"
"""The cell that says which of the parameter values are in force. An action's `set` moves it like any other."""

Evaluate = Callable[[Expression], Array]


class Pool:
    """Arrays laid end to end."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.parts, self.size = dtype, [np.zeros(1, dtype)], 1

    def add(self, values: Any) -> int:
        """Returns where they begin."""
        self.parts.append(np.asarray(values, self.dtype).ravel())
        self.size += self.parts[-1].size
        if self.size > MAX_ENTRIES:
            raise ComputationError("the samplers' tables would pass 2 billion entries; simplify the widest rules")
        return self.size - self.parts[-1].size

    def span(self, values: Sequence[int]) -> tuple[int, int]:
        return (self.add(values), self.size) if len(values) else (0, 0)

    def joined(self) -> Array:
        self.parts = [np.concatenate(self.parts)]
        return self.parts[0]

    def copy(self) -> Self:
        other = copy(self)
        other.parts = [self.joined()]
        return other


class Link(NamedTuple):
    source: int
    reader: int
    shifts: int


class Grid(NamedTuple):
    """What a cell's rows were computed from."""

    simpler: dict[Expression, Expression]
    columns: Columns
    parameters: Parameters


class Circuit:
    """The nodes are the first cells, in the model's order. Every cell is in state 0 at first, but for the gates."""

    def __init__(self, model: Model, epochs: Sequence[Values]) -> None:
        self.model, self.epochs = model, list(epochs)
        self._varying = {name for name in epochs[0] if any(e[name] != epochs[0][name] for e in epochs)}
        self.table, self.ints = Pool(float), Pool(np.int32)
        self.number: dict[str, int] = {}
        self.kinds: list[int] = []
        self.sizes: list[int] = []
        self.indices: list[int] = []
        self.states: list[int] = []
        self.links: list[Link] = []
        self.inputs: list[tuple[int, ...]] = []
        self.rows: dict[int, Array] = {}
        """The table of each node, and of each start, with an axis for each input."""
        self.firsts: dict[int, int] = {}
        """Where those rows begin in the table."""
        self.grids: dict[int, Grid] = {}
        self.counted: dict[int, list[Array]] = {}
        """For each counter, the states in which each of its inputs counts."""
        self._derived: dict[Any, str] = {}
        self._strides: dict[tuple[int, int], int] = {}
        for name, node in model.nodes.items():
            self.cell(layout.DRAWN if node.immediate else layout.DELAYED, len(node.states), name)
        self.epoch = self.cell(layout.PLAIN, len(epochs), EPOCH)
        self.starts: dict[int, int] = {}
        """For each node that is not a gate, in the order of drawing, the cell that it is first drawn from."""
        for name in model.draw_order:
            self._table(model.nodes[name])
        for node in model.nodes.values():
            if not node.immediate:
                self._rates(node)
        self.draw_position = {node: position for position, node in enumerate(self.starts)}
        self.redraws = {
            self.number[name]: [self.number[other] for other in others if self.number[other] in self.starts]
            for name, others in model.redraws.items()
        }

    def fork(self) -> Self:
        """A copy that can take more cells."""
        other = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | dict | Pool):
                setattr(other, name, value.copy())
        return other

    def cell(self, kind: int, size: int, name: str = "") -> int:
        self.number[name or f"\0{len(self.kinds)}"] = len(self.kinds)
        for column, value in ((self.kinds, kind), (self.sizes, size), (self.indices, 0), (self.states, 0)):
            column.append(value)
        self.inputs.append(())
        return len(self.kinds) - 1

    def link(self, source: int, reader: int, stride: int) -> None:
        key = self.sizes[source], stride
        if key not in self._strides:
            self._strides[key] = self.ints.add(np.arange(self.sizes[source]) * stride)
        self.links.append(Link(source, reader, self._strides[key]))
        self.indices[reader] += self.states[source] * stride
        self.inputs[reader] += (source,)

    def meter(self, when: Expression, value: Expression, place: Place) -> int:
        """A cell that reads the value where the condition holds, and 0 elsewhere."""
        cell = self.cell(layout.METER, 1)
        self._tabulate(cell, [when, value], lambda at, _: [np.where(at(when), at(value), 0.0)], place)
        return cell

    def gate(self, condition: Expression, place: Place) -> int:
        return self.number[self._gate(self._narrowed(condition, place), place)]

    def _table(self, node: Node) -> None:
        number = self.number[node.name]
        source = number if node.immediate else self.cell(layout.DRAWN, 1)
        expressions = [e for rule in node.table for e in rule.expressions]

        def compute(at: Evaluate, _: Columns) -> list[Array]:
            chances = lenient_probabilities(node.table, at)
            if node.immediate and node.is_certain and node.initial_parents and not np.isnan(chances).any():
                self.kinds[number] = layout.GATE
                return [np.argmax(chances, axis=0)]
            self.starts[number] = source
            return list(chances)

        self._tabulate(source, expressions, compute, node.place)

    def _rates(self, node: Node) -> None:
        rules = [rule for rules in node.rates.values() for rule in rules]
        expressions = [*(e for rule in rules for e in rule.expressions), *(move.when for move in node.instant_moves)]

        def compute(at: Evaluate, columns: Columns) -> list[Array]:
            own, rates, instant = columns[node.name], [np.zeros(())] * len(node.states), np.asarray(-1.0)
            for (source, target), pair_rules in node.rates.items():
                rates[target] = np.where(own == source, lenient_rate(pair_rules, at), rates[target])
            for move in reversed(node.instant_moves):
                instant = np.where((own == move.source) & at(move.when), move.target, instant)
            return [reduce(np.add, rates), *rates, instant]

        self._tabulate(self.number[node.name], expressions, compute, node.place, node.name)

    def _tabulate(
        self,
        cell: int,
        expressions: Sequence[Expression],
        compute: Callable[[Evaluate, Columns], list[Array]],
        place: Place,
        *own: str,
    ) -> None:
        names = self._reads(expressions).union(own)
        simpler: dict[Expression, Expression] = {}
        if self._rows(names) > NARROW:
            simpler = {e: self._single(self._narrowed(e, place), place) for e in expressions}
            names = self._reads(simpler.values()).union(own)
        if (count := self._rows(names)) > MAX_ROWS:
            message = (
                f"this depends on more than {MAX_ROWS:,} combinations of states, too many for the samplers to table. "
                "Put terms of equal weight into one count(...), or sum up some of the parents in an immediate node"
            )
            raise ComputationError(str(Fault(place, message)))
        order = sorted(names, key=self.number.__getitem__)
        shape = [self.sizes[self.number[name]] for name in order]
        moving = [(name, size) for name, size in zip(order, shape, strict=True) if size > 1]
        columns = dict.fromkeys(order, np.zeros((), int))
        for axis, (name, size) in enumerate(moving):
            columns[name] = np.arange(size).reshape(size, *(1,) * (len(moving) - axis - 1))
        parameters: Any = self.epochs[0]
        if EPOCH in names:
            varying = {name: np.array([e[name] for e in self.epochs])[columns[EPOCH]] for name in self._varying}
            parameters = {**parameters, **varying}
        parts = compute(lambda e: (simpler[e] if simpler else e).evaluate(columns, parameters), columns)
        rows = np.empty((*(size for _, size in moving), len(parts)))
        for position, part in enumerate(parts):
            rows[..., position] = part
        self.rows[cell], self.indices[cell], stride = rows, self.table.add(rows), count * len(parts)
        start = self.firsts[cell] = self.indices[cell]
        self.grids[cell] = Grid(simpler, columns, parameters)
        for name, size in moving:
            self.link(self.number[name], cell, stride := stride // size)
        if self.kinds[cell] == layout.GATE:
            self.states[cell] = int(rows.flat[self.indices[cell] - start])

    def _reads(self, expressions: Iterable[Expression]) -> frozenset[str]:
        names: set[str] = set()
        for expression in expressions:
            names |= expression.nodes
            if self._varying and not self._varying.isdisjoint(expression.parameters):
                names.add(EPOCH)
        return frozenset(names)

    def _rows(self, names: Iterable[str]) -> int:
        return math.prod(self.sizes[self.number[name]] for name in names)

    def _narrowed(self, expression: Expression, place: Place) -> Expression:
        """The same value, with counters in place of counts and of conditions on several nodes."""
        if not isinstance(expression, Apply) or len(expression.nodes) < 2:
            return expression
        operator, operands = expression.operator, [self._narrowed(e, place) for e in expression.operands]
        if operator == "+":
            counts = [e for e in expression.operands if isinstance(e, Apply) and e.operator == "count"]
            if len(counts) > 1:
                merged = self._narrowed(Apply("count", tuple(c for e in counts for c in e.operands)), place)
                operands = [
                    merged,
                    *(new for old, new in zip(expression.operands, operands, strict=True) if old not in counts),
                ]
        if operator not in ("count", "and", "or"):
            return Apply(operator, tuple(operands))
        count = StateIndex(self._counter(tuple(self._single(e, place) for e in operands)))
        return count if operator == "count" else Apply(">=", (count, Number(len(operands) if operator == "and" else 1)))

    def _single(self, expression: Expression, place: Place) -> Expression:
        """A condition as a test of one small cell."""
        if not expression.is_condition or isinstance(expression, InStates):
            return expression
        return InStates(self._gate(expression, place), frozenset([1]))

    def _gate(self, condition: Expression, place: Place) -> str:
        if condition not in self._derived:
            cell = self.cell(layout.GATE, 2)
            self._derived[condition] = f"\0{cell}"
            inner = Apply("*", (condition, Number(1.0)))  # As a number, so that it is not made a gate again.
            self._tabulate(cell, [inner], lambda at, _: [at(inner)], place)
        return self._derived[condition]

    def _counter(self, conditions: tuple[Any, ...]) -> str:
        if conditions not in self._derived:
            cell = self.cell(layout.GATE, len(conditions) + 1)
            self._derived[conditions] = f"\0{cell}"
            for condition in conditions:
                source = self.number[condition.node]
                holds = condition.evaluate({condition.node: np.arange(self.sizes[source])}, {}).astype(int)
                self.counted.setdefault(cell, []).append(holds)
                self.links.append(Link(source, cell, self.ints.add(holds)))
                self.states[cell] += holds[self.states[source]]
            self.inputs[cell] = tuple(self.number[condition.node] for condition in conditions)
            self.indices[cell] = self.table.add(np.arange(len(conditions) + 1)) + self.states[cell]
        return self._derived[conditions]

    def rows_in(self, table: Array, cell: int) -> Array:
        """A view of the cell's rows in a copy of the table."""
        return table[self.firsts[cell] :][: self.rows[cell].size].reshape(self.rows[cell].shape)

    def indices_at(self, states: Sequence[int]) -> Array:
        """Each cell's row, given the states of the nodes and the epoch. A gate's links precede those that leave it."""
        table, ints, indices = self.table.joined(), self.ints.joined(), np.array(self.indices)
        for source, reader, shifts in self.links:
            if source < len(states) or self.kinds[source] == layout.GATE:
                state = states[source] if source < len(states) else int(table[indices[source]])
                indices[reader] += ints[shifts + state] - ints[shifts + self.states[source]]
        return indices

    def behind(self, cells: Iterable[int]) -> set[int]:
        """These cells, with all that the gates among them come down to."""
        found = set(waiting := list(cells))
        while waiting:
            if self.kinds[cell := waiting.pop()] == layout.GATE:
                waiting += (new := set(self.inputs[cell]) - found)
                found |= new
        return found


def lenient_rate(rules: Sequence[Rule], at: Evaluate) -> Array:
    """Not a number where the rules are at fault, which matters only if a path gets there: counters can be combined in
    ways that their inputs never give."""
    total, covered = np.asarray(0.0), np.asarray(False)
    for rule in rules:
        applies, value = ~covered if rule.when is None else at(rule.when), at(rule.values[0])
        total = np.where(applies, np.where((value >= 0) & (value < np.inf) & ~covered, value, np.nan), total)
        covered = covered | applies
    return total


def lenient_probabilities(rules: Sequence[Rule], at: Evaluate) -> Array:
    """States on the first axis. Not a number where the rules are at fault."""
    result = [np.asarray(np.nan)] * len(rules[0].values)
    for rule in reversed(rules):
        values = [np.asarray(0.0) if value == ZERO else at(value) for value in rule.values]
        total = reduce(np.add, values)
        valid = (abs(total - 1) <= SUM_TOLERANCE + ROUNDING) & (reduce(np.minimum, values) >= -ROUNDING)
        shares = [np.maximum(value, 0.0) / np.where(valid, total, np.nan) for value in values]
        applies = True if rule.when is None else at(rule.when)
        result = [np.where(applies, share, old) for share, old in zip(shares, result, strict=True)]
    return np.array(np.broadcast_arrays(*result))
