"""All that can follow at once from a jump or from the start, worked out on the rules without listing joint states."""

import math
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace

from sojourn.errors import InputError
from sojourn.model.expressions import ONE, ZERO, Apply, Expression, InStates, grid
from sojourn.model.nodes import Model, Node
from sojourn.model.symbolic import (
    FALSE,
    TRUE,
    all_of,
    by_first_rule,
    chance,
    in_state,
    is_outright,
    opposite,
    rebuilt,
    substituted,
)

MAX_BRANCHES = 2000
"""Of one jump, or of the start."""
MAX_COMBINATIONS = 2**16
"""Conditions on more joint states than this are taken to be possible, which at worst leaves an idle branch."""
MAX_TERMS = 200_000
"""In one condition, with the gates that it reads written out."""


@dataclass(frozen=True)
class Cascade:
    """One way for things to go. Its conditions and weights are read in the state before it."""

    after: Mapping[str, int] = field(default_factory=dict)
    guards: tuple[Expression, ...] = ()
    weights: tuple[Expression, ...] = ()
    redrawn: frozenset[str] = frozenset()
    """Random nodes that nothing in the cascade reads, and that are still to be drawn, each on its own."""
    known: tuple[Expression, ...] = ()
    """What holds before it without having to be tested."""
    visited: tuple[Mapping[str, int], ...] = ()


class Cascades:
    """`watched` are the nodes whose states after a jump must be known. `purpose` begins any refusal."""

    def __init__(self, model: Model, watched: Set[str], purpose: str) -> None:
        self.model = model
        self.purpose = purpose
        self.gates: dict[str, frozenset[str]] = {}
        """The nodes that are functions of others, each with the nodes that it comes down to."""
        for name in model.draw_order:
            if (node := model.nodes[name]).immediate and node.initial_parents and is_outright(node):
                self.gates[name] = self.inputs(node.initial_parents)
        self.moves = [
            (node, move.target, all_of([in_state(node.name, move.source), move.when]))
            for node in model.nodes.values()
            for move in node.instant_moves
        ]
        drawn = (node for node in model.nodes.values() if node.immediate and node.name not in self.gates)
        self._read = self.inputs(
            set(watched).union(*(node.parents for node in drawn), *(enabled.nodes for _, _, enabled in self.moves))
        )
        self._branches = self._terms = 0

    def inputs(self, names: Iterable[str]) -> frozenset[str]:
        return frozenset[str]().union(*(self.gates.get(name, {name}) for name in names))

    def of_start(self) -> list[Cascade]:
        self._branches = 0
        names = [name for name in self.model.draw_order if name not in self.gates]
        settled = list(self._settled(self._drawn(Cascade(), names)))
        return [start for each in settled for start in self._drawn(each, sorted(each.redrawn))]

    def starts_surely(self) -> bool:
        """Whether the first draw has a single outcome, whatever the parameters are."""
        start = Cascade()
        for name in self.model.draw_order:
            if name not in self.gates:
                self._branches = 0
                start, *others = self._drawn(start, [name])
                if others:
                    return False
        return True

    def of_jump(self, node: Node, source: int, target: int, when: Expression) -> list[Cascade]:
        self._branches = 0
        start = Cascade(known=(in_state(node.name, source), when))
        return list(self._settled(self._jumped(start, node, target)))

    def afterwards(self, expression: Expression, after: Mapping[str, int] | None) -> Expression:
        """Its value once these nodes are in these states. With None, its value now, with every gate written out."""
        self._terms = 0
        return self._afterwards(expression, after)

    def _afterwards(self, expression: Expression, after: Mapping[str, int] | None) -> Expression:
        self._terms += 1
        if isinstance(expression, Apply):
            return rebuilt(expression.operator, [self._afterwards(operand, after) for operand in expression.operands])
        if not isinstance(expression, InStates) or expression.node not in self.gates:
            return substituted(expression, after or {})
        if after is not None and self.gates[expression.node].isdisjoint(after):
            return expression
        gate = self.model.nodes[expression.node]
        if self._terms > MAX_TERMS:
            raise self._refusal(gate, f"written out, the gates that it is part of have over {MAX_TERMS:,} terms")
        outcomes = [TRUE if rule.values.index(ONE) in expression.states else FALSE for rule in gate.table]
        return self._afterwards(by_first_rule(gate.table, outcomes), after)

    def _jumped(self, cascade: Cascade, node: Node, target: int) -> list[Cascade]:
        redrawn = [name for name in self.model.redraws[node.name] if name not in self.gates]
        moved = replace(
            cascade, after={**cascade.after, node.name: target}, redrawn=cascade.redrawn | (set(redrawn) - self._read)
        )
        self._count(node, 1)
        return self._drawn(moved, [name for name in redrawn if name in self._read])

    def _drawn(self, cascade: Cascade, names: Iterable[str]) -> list[Cascade]:
        cascades = [cascade]
        for name in names:
            node, before = self.model.nodes[name], len(cascades)
            chances = [chance(node, state) for state in range(len(node.states))]
            cascades = [
                replace(each, after={**each.after, name: state}, weights=(*each.weights, weight))
                for each in cascades
                for state, probability in enumerate(chances)
                if (weight := self.afterwards(probability, each.after)) != ZERO
            ]
            self._count(node, len(cascades) - before)
        return cascades

    def _settled(self, cascades: list[Cascade]) -> Iterator[Cascade]:
        waiting = cascades[::-1]
        while waiting:
            cascade = waiting.pop()
            for node, target, enabled in self.moves:
                if self.inputs(enabled.nodes).isdisjoint(cascade.after):
                    continue
                if cascade.known:  # A jump leaves a state in which no instant move was enabled.
                    cascade = replace(cascade, known=(*cascade.known, opposite(enabled)))
                now = self.afterwards(enabled, cascade.after)
                if not self._is_possible(cascade, now):
                    continue
                if cascade.after in cascade.visited:
                    raise self._refusal(node, "its instant moves can return to a state, so there is no last one")
                sure = not self._is_possible(cascade, opposite(now))
                guards = cascade.guards if sure else (*cascade.guards, now)
                taken = replace(cascade, guards=guards, visited=(*cascade.visited, cascade.after))
                waiting += self._jumped(taken, node, target)
                if sure:
                    break
                cascade = replace(cascade, guards=(*cascade.guards, opposite(now)))
            else:
                yield cascade

    def _is_possible(self, cascade: Cascade, condition: Expression) -> bool:
        """False only if it cannot hold, whatever the parameters are."""
        facts = (*cascade.known, *cascade.guards)
        if condition in (TRUE, FALSE) or opposite(condition) in facts:
            return condition == TRUE
        together = all_of([*facts, condition])
        sizes = {name: len(self.model.nodes[name].states) for name in self.inputs(together.nodes)}
        if math.prod(max(2, size) for size in sizes.values()) > MAX_COMBINATIONS:
            return True
        return not self.afterwards(together, None).vanishes(grid(sizes)).all()

    def _count(self, node: Node, branches: int) -> None:
        self._branches += branches
        if self._branches > MAX_BRANCHES:
            raise self._refusal(
                node, f"the draws and instant moves that it takes part in can go over {MAX_BRANCHES:,} ways at once"
            )

    def _refusal(self, node: Node, reason: str) -> InputError:
        return InputError.at(node.place, f"{self.purpose}, and {node.name} cannot be written as such: {reason}")
