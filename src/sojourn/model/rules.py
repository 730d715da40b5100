"""What a node's rules give in a set of states.

Validation calls these on every combination of a node's parents, and the engines on the states that they reach, so a
check that is too much work to do in advance is still done.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np

from sojourn.errors import InputError, listed
from sojourn.model.expressions import Array, Columns, Parameters, quoted
from sojourn.model.nodes import Model, Node, Rule, mentioned

SUM_TOLERANCE = 1e-3
ROUNDING = 1e-15
"""How far below 0 rounding can put a probability such as 1 - 0.9 - 0.1."""

HOW_TO_ADD = (
    "Rate rules never add up: make the conditions exclude one another, or write the sum as one rule, "
    "such as rate: r1 * count(CONDITION1) + r2 * count(CONDITION2)"
)


_EVERYWHERE = np.asarray(True)


def rate(model: Model, rules: Sequence[Rule], columns: Columns, parameters: Parameters) -> Array:
    """The rate that one pair of states' rules give."""
    total, covered = np.asarray(0.0), np.asarray(False)
    for index, rule in enumerate(rules):
        if rule.when is None and not index:
            return _checked(model, rule, 0, _EVERYWHERE, columns, parameters, "rate")
        if rule.when is None:
            applies = ~covered
        else:
            applies = rule.when.evaluate(columns, parameters)
            if index and np.count_nonzero(overlap := applies & covered):
                where = situation(model, mentioned(rules), columns, overlap)
                raise InputError.at(
                    rule.place, f"this rule overlaps an earlier one for the same states{where}. {HOW_TO_ADD}"
                )
            covered = covered | applies if index else applies
        total = np.where(applies, _checked(model, rule, 0, applies, columns, parameters, "rate"), total)
    return total


def probabilities(model: Model, node: Node, columns: Columns, parameters: Parameters) -> list[Array]:
    """The probability that the node's table gives to each of its states."""
    result = [np.asarray(0.0)] * len(node.states)
    for rule, applies in _first_applicable(model, node, columns, parameters):
        if rule.is_outright:
            result[rule.given[0]] = np.where(applies, 1.0, result[rule.given[0]])
            continue
        values = [_checked(model, rule, state, applies, columns, parameters, "probability") for state in rule.given]
        total = reduce(np.add, values, np.asarray(0.0))
        if (wrong := applies & (abs(total - 1) > SUM_TOLERANCE + ROUNDING)).any():
            where = situation(model, mentioned([rule]), columns, wrong)
            raise InputError.at(rule.place, f"the probabilities sum to {first(total, wrong):.6g}{where}, not to 1")
        for state, value in zip(rule.given, values, strict=True):
            result[state] = np.where(applies, value / np.where(applies, total, 1.0), result[state])
    return result


def decided(model: Model, node: Node, columns: Columns) -> Array:
    """The state of a node whose table leaves nothing to chance."""
    state = np.zeros((), np.min_scalar_type(len(node.states)))
    for rule, applies in _first_applicable(model, node, columns, {}):
        state = state + applies * state.dtype.type(rule.given[0])
    return state


def _first_applicable(
    model: Model, node: Node, columns: Columns, parameters: Parameters
) -> Iterator[tuple[Rule, Array]]:
    """Each rule of the node's table, with where it is the first to apply."""
    undecided = _EVERYWHERE
    for rule in node.table:
        if rule.when is None:
            yield rule, undecided
            return
        applies = undecided & rule.when.evaluate(columns, parameters)
        undecided = undecided & ~applies
        yield rule, applies
    if undecided.any():
        where = situation(model, mentioned(node.table), columns, undecided)
        raise InputError.at(node.place, f"no rule gives {node.name} a state{where}; add a last rule without 'when'")


def possible(rules: Sequence[Rule], columns: Columns) -> list[Array]:
    """Where each value of the rules could be positive, for some values of the parameters."""
    result = [np.asarray(False)] * len(rules[0].values)
    undecided = _EVERYWHERE
    for rule in rules:
        may_apply = undecided if rule.when is None else undecided & ~rule.when.vanishes(columns)
        for index in rule.given:
            result[index] = result[index] | (may_apply & ~rule.values[index].vanishes(columns))
        if rule.when is None:
            break
        undecided = undecided & ~rule.when.surely_holds(columns)
    return result


def surely_possible(rules: Sequence[Rule]) -> bool:
    """Whether the form of a jump's rules alone shows that it is `possible` in every state."""
    return rules[-1].when is None and all(rule.values[0].never_vanishes for rule in rules)


def _checked(
    model: Model, rule: Rule, index: int, applies: Array, columns: Columns, parameters: Parameters, what: str
) -> Array:
    expression = rule.values[index]
    value = expression.evaluate(columns, parameters)
    least, most = (value.min(initial=math.inf), value.max(initial=0.0)) if value.ndim else (value.item(),) * 2
    if least > 0 and most < math.inf:
        return value
    valid = np.isfinite(value) & (value >= (-ROUNDING if what == "probability" else 0.0))
    if (wrong := applies & ~valid).any():
        where = situation(model, mentioned([rule]), columns, wrong)
        names = sorted(expression.parameters)
        settings = listed(f"{name} = {first(np.asarray(parameters[name]), wrong):g}" for name in names)
        message = f"the {what} is {first(value, wrong):g}{where}{settings and ' with ' + settings}"
        raise InputError.at(rule.place, f"{message}; it must be finite and not negative")
    return np.where(value > 0, value, 0.0)


def first(values: Array, where: Array) -> float:
    """The value in the first state that `where` marks."""
    return float(_at(values, np.unravel_index(np.argmax(where), where.shape)))


def situation(model: Model, names: Iterable[str], columns: Columns, where: Array) -> str:
    """The first state that `where` marks, as a phrase for a message."""
    index = np.unravel_index(np.argmax(where), where.shape)
    states = (
        f"{quoted(name)} == {quoted(model.nodes[name].states[_at(columns[name], index)])}" for name in sorted(names)
    )
    phrase = listed(states)
    return phrase and f" when {phrase}"


def _at(values: Array, index: tuple[np.intp, ...]) -> Array:
    padded = (0,) * values.ndim + index
    return values[tuple(min(i, n - 1) for i, n in zip(padded[len(index) :], values.shape, strict=True))]
