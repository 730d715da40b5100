"""A model as understood, in words."""

import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import cast

from sojourn.errors import listed
from sojourn.model.expressions import (
    ALWAYS,
    COMPARISONS,
    ONE,
    ZERO,
    Apply,
    Expression,
    InStates,
    Number,
    Parameter,
    Parameters,
    StateIndex,
    quoted,
)
from sojourn.model.nodes import Model, Node, RewardTerm, Rule

MAX_LINES = 200
"""In one section."""

_BINDING = {
    "or": 1,
    "and": 2,
    "not": 3,
    **dict.fromkeys(COMPARISONS, 4),
    "+": 5,
    "*": 6,
    "/": 6,
    "negative": 7,
    "**": 8,
}


def describe(model: Model, parameters: Parameters, name: str, time_unit: str) -> str:
    nodes = model.visible.values()
    combinations = math.prod(
        len(node.states) for node in model.nodes.values() if not (node.immediate and node.is_certain)
    )
    immediate = sum(node.immediate for node in nodes)
    kinds = f"{len(nodes) - immediate} delayed and {immediate} immediate nodes"
    summary = f"{kinds}; at most {counted(combinations)} joint states"
    sections = [
        "\n".join(filter(None, [name, summary + (time_unit and f"; times in {time_unit}")])),
        section("Parameters", (f"{parameter} = {value:.15g}" for parameter, value in parameters.items())),
        *(section(_heading(node), _node_lines(model, node, parameters)) for node in nodes),
        *(section(f"Reward {key}", (_term(model, term) for term in terms)) for key, terms in model.rewards.items()),
        section("Notes", model.notes),
    ]
    return "\n\n".join(filter(None, sections))


def counted(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"{Decimal(count):.2g}"


def section(heading: str, lines: Iterable[str]) -> str:
    first = list(islice(lines, MAX_LINES + 1))
    return "\n  ".join([heading, *first[:MAX_LINES], *["..."] * (len(first) > MAX_LINES)]) if first else ""


def written(expression: Expression, model: Model, within: int = 0) -> str:
    """The expression in the language that it was read from. `within` is how tightly its surroundings bind."""
    match expression:
        case Number(value):
            return f"{value:.15g}"
        case Parameter(name) | StateIndex(name):
            return quoted(name)
        case InStates(node, states) | Apply("not", (InStates(node, states),)):
            names = [quoted(model.nodes[node].states[state]) for state in sorted(states)]
            single, several = ("==", "in") if isinstance(expression, InStates) else ("!=", "not in")
            return f"{quoted(node)} " + (
                f"{single} {names[0]}" if len(names) == 1 else f"{several} [{', '.join(names)}]"
            )
        case Apply(operator, operands) if operator in _BINDING:
            parts = [written(operand, model, _BINDING[operator]) for operand in operands]
            prefix = {"not": "not ", "negative": "-"}.get(operator, "")
            text = (
                prefix
                + parts[0]
                + "".join(f" - {p[1:]}" if (operator, p[0]) == ("+", "-") else f" {operator} {p}" for p in parts[1:])
            )
            return f"({text})" if _BINDING[operator] <= within else text
        case Apply(function, operands):
            return f"{function}({', '.join(written(operand, model) for operand in operands)})"
    raise TypeError(expression)


def _heading(node: Node) -> str:
    return f"{node.name} ({'immediate' if node.immediate else 'delayed'}): {listed(node.states, 30)}"


def _node_lines(model: Model, node: Node, parameters: Parameters) -> Iterator[str]:
    def in_order(names: Iterable[str]) -> str:
        return listed(sorted(names, key=model.position.__getitem__), 30)

    def value(expression: Expression) -> str:
        fixed = not expression.nodes and not isinstance(expression, Number)
        return written(expression, model) + (f" = {float(expression.evaluate({}, parameters)):.6g}" if fixed else "")

    if parents := node.parents.difference(node.clocks):
        yield f"parents: {in_order(parents)}"
    if starting := node.initial_parents - node.parents:
        yield f"parents at time 0 only: {in_order(starting)}"
    for rule in node.table:
        chances = {state: chance for state, chance in zip(node.states, rule.values, strict=True) if chance != ZERO}
        outcome = listed((s if c == ONE else f"{s} with probability {value(c)}" for s, c in chances.items()), 30)
        yield f"{'is' if node.immediate else 'starts'} {outcome}{_condition(model, rule, len(node.table))}"
    if node.immediate and not node.is_certain:
        ancestors = model.redrawn_by[node.name]
        yield f"drawn again at every jump of: {in_order(ancestors)}" if ancestors else "drawn once, at time 0"
    for move in node.instant_moves:
        yield f"{node.states[move.source]} -> {node.states[move.target]} at once{_when(model, move.when)}"
    for (source, target), rules in node.rates.items():
        for rule in rules:
            pair = f"{node.states[source]} -> {node.states[target]}"
            rate, how = rule.values[0], "at rate"
            for clock in rate.nodes.intersection(node.clocks):  # It is a speed times the hazard of the present phase.
                rate = cast(Apply, rate).operands[0]
                how = f"through {len(model.nodes[clock].states)} hidden phases, at speed"
            yield f"{pair} {how} {value(rate)}{_condition(model, rule, len(rules))}"


def _condition(model: Model, rule: Rule, count: int) -> str:
    return _when(model, rule.when) if rule.when else ", otherwise" if count > 1 else ""


def _when(model: Model, condition: Expression) -> str:
    return "" if condition == ALWAYS else f", when {written(condition, model)}"


def _term(model: Model, term: RewardTerm) -> str:
    per = "unit of time"
    if jump := term.jump:
        states = model.nodes[jump.node].states
        ends = (
            (word, chosen)
            for word, chosen in (("from", jump.sources), ("to", jump.targets))
            if len(chosen) < len(states)
        )
        per = " ".join(
            [
                f"jump of {jump.node}",
                *(f"{word} {' or '.join(states[s] for s in sorted(chosen))}" for word, chosen in ends),
            ]
        )
    return f"{written(term.value, model)} per {per}{_when(model, term.when)}"
