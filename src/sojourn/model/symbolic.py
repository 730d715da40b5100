"""Rewriting expressions, for formats that take rules and not states.

The results may hold the operator "?", a choice between two numbers, which is for writing out and cannot be evaluated.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

from sojourn.model.expressions import (
    ALWAYS,
    ONE,
    ZERO,
    Apply,
    Expression,
    InStates,
    Number,
    negation,
)
from sojourn.model.nodes import Node, Rule

TRUE: Expression = ALWAYS
FALSE = negation(ALWAYS)


def in_state(node: str, state: int) -> Expression:
    return InStates(node, frozenset([state]))


def opposite(condition: Expression) -> Expression:
    if isinstance(condition, Apply) and condition.operator == "not":
        return condition.operands[0]
    return negation(condition)


def all_of(conditions: Iterable[Expression]) -> Expression:
    return _folded("and", dict.fromkeys(conditions), TRUE, FALSE)


def any_of(conditions: Iterable[Expression]) -> Expression:
    return _folded("or", dict.fromkeys(conditions), FALSE, TRUE)


def product_of(factors: Iterable[Expression]) -> Expression:
    return _folded("*", factors, ONE, ZERO)


def sum_of(terms: Iterable[Expression]) -> Expression:
    return _folded("+", terms, ZERO, None)


def addends(value: Expression) -> list[Expression]:
    """Terms that add up to the value. Where only one varies, as in 1 - x, it stays whole and keeps its digits."""
    match value:
        case Apply("count", conditions):
            terms: list[Expression] = [Apply("count", (condition,)) for condition in conditions]
        case Apply("+", operands):
            terms = [term for operand in operands for term in addends(operand)]
        case Apply("*", operands) if len(varying := [operand for operand in operands if operand.nodes]) == 1:
            factors = [operand for operand in operands if not operand.nodes]
            terms = [product_of([*factors, term]) for term in addends(varying[0])]
        case _:
            terms = []
    return terms if sum(bool(term.nodes) for term in terms) > 1 else [value]


def _folded(
    operator: str, operands: Iterable[Expression], neutral: Expression, absorbing: Expression | None
) -> Expression:
    kept = tuple(operand for operand in operands if operand != neutral)
    if absorbing is not None and absorbing in kept:
        return absorbing
    return Apply(operator, kept) if len(kept) > 1 else kept[0] if kept else neutral


def choice(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    if condition == TRUE or then == otherwise:
        return then
    if condition == FALSE:
        return otherwise
    if not then.is_condition:
        return Apply("?", (condition, then, otherwise))
    if then == TRUE:
        return any_of([condition, otherwise])
    return any_of([all_of([condition, then]), all_of([opposite(condition), otherwise])])


def rebuilt(operator: str, operands: Sequence[Expression]) -> Expression:
    """The operator applied to the operands, less whatever their constants decide."""
    if operator in ("and", "or"):
        return (all_of if operator == "and" else any_of)(operands)
    if operator == "not":
        return opposite(operands[0])
    if operator == "?":
        return choice(*operands)
    whole = Apply(operator, tuple(operands))
    if not all(isinstance(operand, Number) or operand in (TRUE, FALSE) for operand in operands):
        return whole
    value = float(whole.evaluate({}, {}))
    if whole.is_condition:
        return TRUE if value else FALSE
    return Number(value) if math.isfinite(value) else whole


def substituted(expression: Expression, states: Mapping[str, int]) -> Expression:
    """With these nodes in these states."""
    if isinstance(expression, InStates) and expression.node in states:
        return TRUE if states[expression.node] in expression.states else FALSE
    if isinstance(expression, Apply) and not expression.nodes.isdisjoint(states):
        return rebuilt(expression.operator, [substituted(operand, states) for operand in expression.operands])
    return expression


def by_first_rule(table: Sequence[Rule], outcomes: Sequence[Expression]) -> Expression:
    """The outcome of the first rule that applies. A table covers every case, so its last rule needs no test."""
    result = outcomes[-1]
    for rule, outcome in reversed(list(zip(table[:-1], outcomes[:-1], strict=True))):
        result = choice(rule.when or TRUE, outcome, result)
    return result


def chance(node: Node, state: int) -> Expression:
    """The probability that the node's table gives this state."""
    return by_first_rule(node.table, [_rescaled(rule.values, state) for rule in node.table])


def _rescaled(values: Sequence[Expression], state: int) -> Expression:
    if values[state] == ZERO:
        return ZERO
    if any(value.nodes or value.parameters for value in values):
        given = [value for value in values if value != ZERO]
        is_complement = len(given) == 2 and any(Apply("+", (ONE, Apply("negative", (v,)))) in given for v in given)
        return values[state] if is_complement else Apply("/", (values[state], sum_of(given)))
    numbers = [max(0.0, float(value.evaluate({}, {}))) for value in values]  # 1 - 0.9 - 0.1 rounds below 0
    return Number(numbers[state] / math.fsum(numbers))


def is_outright(node: Node) -> bool:
    """Whether each rule of the node's table names one state."""
    return all(rule.is_outright for rule in node.table)
