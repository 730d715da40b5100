"""A network as a CTMC in the PRISM language, which PRISM and Storm read.

Each node is a module, or a formula if it is a function of others. The language has no instant steps, so a jump and all
that follows it are one action, on which the modules that change synchronise. Their rates multiply: the node that
jumps gives the rate, and each node that is drawn again gives its probabilities.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sojourn.formats.prism_syntax import TIGHT, Syntax, remark
from sojourn.model.cascades import Cascade, Cascades
from sojourn.model.expressions import ONE, ZERO, Expression, InStates, Number
from sojourn.model.nodes import Jump, Node, RewardTerm, Rule
from sojourn.model.reading import Definition
from sojourn.model.symbolic import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    by_first_rule,
    chance,
    choice,
    in_state,
    is_outright,
    opposite,
    product_of,
    rebuilt,
    substituted,
    sum_of,
)


def to_prism(definition: Definition) -> str:
    """The model, its parameters and its rewards. Raises `InputError` for a node that the language cannot express."""
    return _Program(definition).text()


class _Action(NamedTuple):
    label: str
    node: str
    source: int
    cascade: Cascade


class _Program:
    def __init__(self, definition: Definition) -> None:
        self.model, self.parameters = definition.model, definition.parameters
        self.syntax = Syntax(self.model)
        self.reward_names = Syntax(self.model)  # They are quoted, and so cannot clash with the others.
        self.jumps = [term.jump for terms in self.model.rewards.values() for term in terms if term.jump]
        self.cascades = Cascades(self.model, {jump.node for jump in self.jumps}, "PRISM has only timed jumps")
        self.variables = [node for name, node in self.model.nodes.items() if name not in self.cascades.gates]
        self.commands: dict[str, list[str]] = {node.name: [] for node in self.variables}
        self.actions: list[_Action] = []
        self.can_jump: list[Expression] = []

    def text(self) -> str:
        for name in self.model.nodes:  # Nodes have the first pick of identifiers.
            self.syntax.node(name)
        constants = [list(self._parameters()), *(list(self._states(node)) for node in self.model.nodes.values())]
        start, uncertain_start = self._start()
        for node in self.variables:
            for (source, target), rules in node.rates.items():
                self._add_jump(node, source, target, rules)
        sections = [
            ["ctmc"],
            *constants,
            [self._formula(self.model.nodes[name]) for name in self.cascades.gates],
            *(list(self._module(node, start)) for node in self.variables),
            self._idling() if self.model.rewards else [],
            uncertain_start,
            *(list(self._reward(name, terms)) for name, terms in self.model.rewards.items()),
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"

    def _parameters(self) -> Iterator[str]:
        for name, value in self.parameters.items():
            identifier = self.syntax.identifier("parameter", name)
            yield f"const double {identifier} = {float(value)!r};{remark(name, identifier)}"

    def _states(self, node: Node) -> Iterator[str]:
        prefix = self.syntax.node(node.name).rstrip("_") + "_"
        for state, name in enumerate(node.states):
            identifier = self.syntax.state(node.name, state)
            yield f"const int {identifier} = {state};{remark(name, identifier.removeprefix(prefix))}"

    def _formula(self, node: Node) -> str:
        states = [self.syntax.state(node.name, rule.values.index(ONE)) for rule in node.table]
        text = states.pop()
        for rule, state in reversed(list(zip(node.table, states, strict=False))):
            text = f"({self.syntax.text(rule.when or TRUE, TIGHT)} ? {state} : {text})"
        identifier = self.syntax.node(node.name)
        return f"formula {identifier} = {text};{remark(node.name, identifier)}"

    def _module(self, node: Node, start: Mapping[str, int]) -> Iterator[str]:
        identifier = self.syntax.node(node.name)
        initial = f" init {self.syntax.state(node.name, start[node.name])}" if start else ""
        yield f"module {self.syntax.identifier('module', f'node_{identifier}')}"
        yield f"  {identifier} : [0..{max(1, len(node.states) - 1)}]{initial};{remark(node.name, identifier)}"
        yield from self.commands[node.name]
        yield "endmodule"

    def _idling(self) -> list[str]:
        return [
            "// Storm pays no rewards in a state without a command, so absorbing states get one that changes nothing.",
            f"module {self.syntax.identifier('idling', 'absorbing')}",
            f"  [] {self.syntax.text(opposite(any_of(self.can_jump)))} -> 1.0 : true;",
            "endmodule",
        ]

    def _start(self) -> tuple[Mapping[str, int], list[str]]:
        """The one state in which the model starts, or else the lines that give several and their probabilities."""
        if self.cascades.moves or self.cascades.starts_surely():
            starts = self.cascades.of_start()
            if len(starts) == 1:
                return starts[0].after, []
            places = [all_of(in_state(*pair) for pair in start.after.items()) for start in starts]
            support = any_of(places)
            probability = sum_of(
                choice(all_of([place, *start.guards]), product_of(start.weights), ZERO)
                for place, start in zip(places, starts, strict=True)
            )
        else:
            support = all_of(map(_may_start, self.variables))
            probability = product_of(_start_chance(node) for node in self.variables if not is_outright(node))
        weight = self.syntax.identifier("start", "start_probability")
        return {}, [
            "// The start is uncertain, and the language has no initial distribution. A property has a value in each",
            f'// initial state; the answer is their weighted sum: filter(sum, {weight} * (PROPERTY), "init")',
            f"formula {weight} = {self.syntax.text(probability)};",
            f"init {self.syntax.text(support)} endinit",
        ]

    def _add_jump(self, node: Node, source: int, target: int, rules: Sequence[Rule]) -> None:
        here = {node.name: source}
        rest = opposite(any_of(rule.when for rule in rules if rule.when))
        cases = [(substituted(rule.when or rest, here), substituted(rule.values[0], here)) for rule in rules]
        cases = [(when, rate) for when, rate in cases if when != FALSE and rate != ZERO]
        if not cases:
            return
        for when, rate in cases:
            self.can_jump.append(all_of([in_state(node.name, source), when, rebuilt(">", [rate, ZERO])]))
        for cascade in self.cascades.of_jump(node, source, target, any_of(when for when, _ in cases)):
            label = ""
            if len(cascade.after) > 1 or cascade.redrawn or self.jumps:
                name = f"{self.syntax.state(node.name, source)}_to_{node.states[target]}"
                label = self.syntax.identifier(("action", len(self.actions)), name)
                self.actions.append(_Action(label, node.name, source, cascade))
            for when, rate in cases:
                guard = all_of([in_state(node.name, source), when, *cascade.guards])
                self._add(node.name, label, guard, {cascade.after[node.name]: product_of([rate, *cascade.weights])})
            for name in cascade.after.keys() - {node.name}:
                self._add(name, label, TRUE, {cascade.after[name]: ONE})
            for name in sorted(cascade.redrawn):
                drawn = self.model.nodes[name]
                chances = (chance(drawn, state) for state in range(len(drawn.states)))
                self._add(
                    name, label, TRUE, {s: self.cascades.afterwards(c, cascade.after) for s, c in enumerate(chances)}
                )

    def _add(self, node: str, label: str, guard: Expression, rates: Mapping[int, Expression]) -> None:
        updates = " + ".join(
            f"{self.syntax.text(rate, 1)} : ({self.syntax.node(node)}'={self.syntax.state(node, state)})"
            for state, rate in rates.items()
            if rate != ZERO
        )
        if updates:
            self.commands[node].append(f"  [{label}] {self.syntax.text(guard)} -> {updates};")

    def _reward(self, name: str, terms: Sequence[RewardTerm]) -> Iterator[str]:
        identifier = self.reward_names.identifier("reward", name)
        yield f'rewards "{identifier}"{remark(name, identifier)}'
        items = [item for term in terms for item in self._reward_items(term)]
        for label, guard, value in items or [("", TRUE, Number(0.0))]:
            yield f"  {label and f'[{label}] '}{self.syntax.text(guard)} : {self.syntax.text(value, 1)};"
        yield "endrewards"

    def _reward_items(self, term: RewardTerm) -> Iterator[tuple[str, Expression, Expression]]:
        if term.jump is None:
            yield "", term.when, term.value
            return
        for action in self.actions:
            guard = substituted(all_of([term.when, self._makes(action, term.jump)]), {action.node: action.source})
            if guard != FALSE:
                yield action.label, guard, term.value

    def _makes(self, action: _Action, jump: Jump) -> Expression:
        after = action.cascade.after
        if self.cascades.inputs([jump.node]).isdisjoint(after):
            return FALSE
        return any_of(
            all_of([InStates(jump.node, sources), self.cascades.afterwards(in_state(jump.node, target), after)])
            for target in sorted(jump.targets)
            if (sources := jump.sources - {target})
        )


def _may_start(node: Node) -> Expression:
    states = (frozenset(state for state, value in enumerate(rule.values) if value != ZERO) for rule in node.table)
    return by_first_rule(node.table, [InStates(node.name, possible) for possible in states])


def _start_chance(node: Node) -> Expression:
    return sum_of(choice(in_state(node.name, state), chance(node, state), ZERO) for state in range(len(node.states)))
