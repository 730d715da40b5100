"""How expressions, rates and tables change with a parameter.

Conditions are held as they are. At a corner of `min` or `max` the slope is the one met on raising the parameter.
"""

from collections.abc import Container, Sequence
from functools import reduce

import numpy as np

from sojourn.errors import InputError
from sojourn.model.expressions import ONE, ZERO, Apply, Array, Columns, Expression, Parameter, Parameters
from sojourn.model.nodes import Rule
from sojourn.model.symbolic import choice, product_of, sum_of

IMAGINARY = 2.0**-300
"""The step of a complex-step derivative, which subtracts nothing and so is exact to rounding."""


def derivative(expression: Expression, name: str) -> Expression:
    if isinstance(expression, Parameter):
        return ONE if expression.name == name else ZERO
    if name not in expression.parameters or not isinstance(expression, Apply) or expression.is_condition:
        return ZERO
    operator, operands = expression.operator, expression.operands
    if operator == "count":
        return ZERO
    if operator == "+":
        return sum_of(derivative(operand, name) for operand in operands)
    if operator == "*":
        slopes = enumerate(derivative(operand, name) for operand in operands)
        return sum_of(product_of([*operands[:i], slope, *operands[i + 1 :]]) for i, slope in slopes if slope != ZERO)
    if operator == "?":
        return choice(operands[0], derivative(operands[1], name), derivative(operands[2], name))
    if len(operands) == 1:
        return _of_function(expression, derivative(operands[0], name))
    u, v = operands[0] if len(operands) == 2 else Apply(operator, operands[:-1]), operands[-1]
    du, dv = derivative(u, name), derivative(v, name)
    if operator == "/":
        return _over(sum_of([du, _negative(product_of([expression, dv]))]), v)
    if operator == "**":
        # The counts keep 0 ** 0 and 0 * log(0) from spoiling slopes that are plainly 0.
        lowered = sum_of([v, _negative(_where(Apply("and", (Apply("!=", (v, ZERO)), Apply("!=", (du, ZERO))))))])
        log = Apply("log", (sum_of([u, _where(Apply("==", (u, ZERO)))]),))
        return sum_of([product_of([du, v, Apply("**", (u, lowered))]), product_of([dv, expression, log])])
    wins = "<" if operator == "min" else ">"
    cases = ((wins, (u, v), du), (wins, (v, u), dv), ("==", (u, v), Apply(operator, (du, dv))))
    return sum_of(product_of([_where(Apply(test, pair)), slope]) for test, pair, slope in cases)


def _of_function(whole: Apply, inner: Expression) -> Expression:
    match whole.operator:
        case "negative":
            return _negative(inner)
        case "floor" | "ceil":
            return ZERO
        case "abs":
            rising = choice(Apply(">", (whole.operands[0], ZERO)), inner, Apply("abs", (inner,)))
            return choice(Apply("<", (whole.operands[0], ZERO)), _negative(inner), rising)
        case "exp":
            return product_of([whole, inner])
        case "log":
            return _over(inner, whole.operands[0])
        case "sqrt":
            return _over(inner, sum_of([whole, whole, _where(Apply("==", (inner, ZERO)))]))
    return inner


def _where(condition: Expression) -> Expression:
    return Apply("count", (condition,))


def _negative(value: Expression) -> Expression:
    return ZERO if value == ZERO else Apply("negative", (value,))


def _over(value: Expression, divisor: Expression) -> Expression:
    return ZERO if value == ZERO else Apply("/", (value, divisor))


def rule_slopes(
    rules: Sequence[Rule], is_table: bool, columns: Columns, parameters: Parameters, names: Container[str]
) -> dict[str, list[Array]]:
    """For those of `names` that the rules' values use: the slope of the rate, or of each state's probability."""
    slopes: dict[str, list[Array]] = {}
    undecided = np.asarray(True)
    for rule in rules:
        applies = undecided if rule.when is None else undecided & rule.when.evaluate(columns, parameters)
        undecided = undecided & ~applies
        for name in sorted({name for value in rule.values for name in value.parameters if name in names}):
            found = [derivative(value, name).evaluate(columns, parameters) for value in rule.values]
            if is_table:  # Its values are divided by their sum.
                values = [value.evaluate(columns, parameters) for value in rule.values]
                total, growth = reduce(np.add, values), reduce(np.add, found)
                with np.errstate(all="ignore"):
                    found = [(d - value * growth / total) / total for d, value in zip(found, values, strict=True)]
            earlier = slopes.get(name, [np.zeros(())] * len(found))
            slopes[name] = [np.where(applies, new, old) for new, old in zip(found, earlier, strict=True)]
            if not all(np.isfinite(slope).all() for slope in slopes[name]):
                raise InputError.at(rule.place, f"this has no finite derivative at {name} = {parameters[name]:g}")
    return slopes
