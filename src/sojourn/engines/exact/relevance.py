"""Telling which states differ only in what can no longer matter.

From a state, each node can still reach some of its states. That decides some conditions for good, and what only those
read is irrelevant. Two states with the same undecided remainder look alike to the watched nodes from then on.

Sets of the states in a batch are the bits of Python integers, so one operation serves the whole batch.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from sojourn.evidence.actions import Effect
from sojourn.model.expressions import COMPARISONS, ZERO, Apply, Array, Columns, Expression, InStates, Number
from sojourn.model.nodes import Model, Node
from sojourn.model.symbolic import TRUE, any_of, opposite

Bits = int


class _Move(NamedTuple):
    source: int
    target: int
    when: Expression
    rate_nodes: frozenset[str]


def can_merge(model: Model, watched: frozenset[str]) -> bool:
    """Whether some node is unwatched, and some node has a state that it never leaves."""
    delayed = [node for node in model.nodes.values() if not node.immediate]
    return any(node.name not in watched for node in delayed) and any(
        len({move.source for move in _moves(node)}) < len(node.states) for node in delayed
    )


def _moves(node: Node) -> Iterator[_Move]:
    for (source, target), rules in node.rates.items():
        for rule in rules:
            if rule.values[0] != ZERO:
                when = rule.when or opposite(any_of(other.when for other in rules if other.when))
                yield _Move(source, target, when, rule.values[0].nodes)
    yield from (_Move(move.source, move.target, move.when, frozenset()) for move in node.instant_moves)


class Relevance:
    def __init__(self, model: Model, watched: frozenset[str], effects: Sequence[Effect]) -> None:
        self.model = model
        self.watched = watched.union(*(effect.when.nodes for effect in effects)) & model.nodes.keys()
        self.imposed = {move for effect in effects for move in effect.do}
        self.moves = {name: list(_moves(node)) for name, node in model.nodes.items() if not node.immediate}
        self.order = [model.nodes[name] for name in model.draw_order]

    def keys(self, columns: Columns, count: int) -> Array:
        """A row of bytes for each of these tangible states. States with equal rows may be merged."""
        outlook = _Outlook(self, columns, count)
        traces = {node.name: outlook.trace(node) for node in self.order}
        needed = dict.fromkeys(self.model.nodes, 0) | dict.fromkeys(self.watched, outlook.every)
        waiting = set(self.watched)
        while waiting:
            name = waiting.pop()
            for parent, where in traces[name].reads.items():
                if (new := needed[name] & where) & ~needed[parent]:
                    needed[parent] |= new
                    waiting.add(parent)
        features = [needed[name] & bits for name, trace in traces.items() for bits in trace.features]
        packed = b"".join(bits.to_bytes((count + 7) // 8, "little") for bits in features)
        by_feature = np.frombuffer(packed, np.uint8).reshape(len(features), -1)
        return np.packbits(np.unpackbits(by_feature.T.copy(), axis=0, count=count, bitorder="little"), axis=1)


class _Trace(NamedTuple):
    features: list[Bits]
    """The node's state, and which parts of its rules are decided and how."""
    reads: dict[str, Bits]
    """Where the undecided parts read each other node."""


class _Outlook:
    """For each node and state, where the node may yet be in it. This errs only toward 'may'."""

    def __init__(self, relevance: Relevance, columns: Columns, count: int) -> None:
        self.model, self.moves = relevance.model, relevance.moves
        self.every = (1 << count) - 1
        self.now = {
            name: [_bits(columns[name] == state) for state in range(len(node.states))]
            for name, node in self.model.nodes.items()
        }
        self.may = {name: list(by_state) for name, by_state in self.now.items()}
        for name, state in relevance.imposed:
            self.may[name][state] = self.every
        stale, readers = set(self.model.nodes), self.model.children
        while stale:
            for node in relevance.order:
                if node.name in stale:
                    stale.remove(node.name)
                    if self.widen(node):
                        stale |= readers[node.name] | {node.name, *self.model.redraws.get(node.name, ())}

    def widen(self, node: Node) -> bool:
        may, before = self.may[node.name], list(self.may[node.name])
        if not node.immediate:
            for move in self.moves[node.name]:
                if new := may[move.source] & ~may[move.target]:
                    may[move.target] |= new & self.outcomes(move.when)[0]
            return may != before
        undecided = self.every
        if not node.is_certain:
            undecided = reduce(or_, map(self.changing, self.model.redrawn_by[node.name]), 0)
        for rule in node.table:
            holds, fails = self.outcomes(rule.when or TRUE)
            for state, value in enumerate(rule.values):
                may[state] |= undecided & holds if value != ZERO else 0
            undecided &= fails
        return may != before

    def changing(self, name: str) -> Bits:
        return reduce(or_, (may & ~now for may, now in zip(self.may[name], self.now[name], strict=True)))

    def outcomes(self, condition: Expression) -> tuple[Bits, Bits]:
        """Where the condition may yet hold, and where it may yet fail."""
        if isinstance(condition, InStates):
            holds = fails = 0
            for state, bits in enumerate(self.may[condition.node]):
                holds, fails = (holds | bits, fails) if state in condition.states else (holds, fails | bits)
            return holds, fails
        if condition is TRUE:
            return self.every, 0
        if not (inputs := [self.outcomes(operand) for operand in _inputs(condition)]):
            return self.every, self.every
        assert isinstance(condition, Apply)
        may_hold, may_fail = zip(*inputs, strict=True)
        match condition.operator:
            case "not":
                return may_fail[0], may_hold[0]
            case "and":
                return reduce(and_, may_hold), reduce(or_, may_fail)
            case "or":
                return reduce(or_, may_hold), reduce(and_, may_fail)
        bound = float(condition.operands[1].evaluate({}, {}))
        enough = min(len(inputs), max(0, int(bound) + 1))  # Any greater count compares as this one does.
        possible = self.at_least(enough, may_hold)
        sure = [*self.at_least(enough, (self.every & ~bits for bits in may_fail)), 0]
        found = [0, 0]
        for count in range(enough + 1):
            found[not COMPARISONS[condition.operator](count, bound)] |= possible[count] & ~sure[count + 1]
        return found[0], found[1]

    def at_least(self, most: int, sets: Iterable[Bits]) -> list[Bits]:
        """For each count up to `most`, what is in at least that many of the sets."""
        reached = [self.every] + [0] * most
        for bits in sets:
            for count in range(most, 0, -1):
                reached[count] |= reached[count - 1] & bits
        return reached

    def trace(self, node: Node) -> _Trace:
        trace, live = _Trace(list(self.now[node.name]), {}), self.changing(node.name)

        def read(names: Iterable[str], where: Bits) -> None:
            trace.reads.update({name: trace.reads.get(name, 0) | where for name in names})

        def follow(condition: Expression, where: Bits, refuted_is_absent: bool = False) -> tuple[Bits, Bits]:
            holds, fails = (where & bits for bits in self.outcomes(condition))
            trace.features.extend((holds, holds & fails if refuted_is_absent else fails))
            for operand in (inputs := _inputs(condition)):
                follow(operand, holds & fails)
            read(() if inputs else condition.nodes, holds & fails)
            return holds, fails

        for move in self.moves.get(node.name, ()):
            read(move.rate_nodes, follow(move.when, live & self.may[node.name][move.source], True)[0])
        if node.immediate:
            read(() if node.is_certain else self.model.redrawn_by[node.name], live)
            for rule in node.table:
                applies, live = follow(rule.when, live) if rule.when else (live, 0)
                read((name for value in rule.values for name in value.nodes), applies)
        return trace


def _inputs(condition: Expression) -> Sequence[Expression]:
    """Of a connective, or of a count compared with a number. Any other condition is never taken to be decided."""
    match condition:
        case Apply("and" | "or" | "not", operands) | Apply(_, (Apply("count", operands), Number())):
            return operands
    return ()


def _bits(mask: Array) -> Bits:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
