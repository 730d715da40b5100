"""Text to expressions. Nothing in the text is ever executed."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from sojourn.errors import shortened, unknown
from sojourn.model.expressions import COMPARISONS, Apply, Expression, InStates, Number, Parameter, negation, quoted

MAX_LENGTH = 1_000_000
MAX_NESTING = 50

FUNCTIONS = ("count", "exp", "log", "sqrt", "min", "max")

_TOKEN = re.compile(
    r"""(?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?!\w))
      | (?P<word>\w+)
      | (?P<quoted>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
      | (?P<symbol>\*\*|[=!<>]=|&&|\|\||\S)""",
    re.VERBOSE | re.DOTALL,
)
_MEANT = {"=": "==", "^": "**", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "is": "=="}


class ExpressionError(ValueError):
    pass


class Token(NamedTuple):
    kind: str
    text: str


_END = Token("end", "")


def parse(
    text: str, states: Mapping[str, Mapping[str, int]], parameters: Collection[str], condition: bool
) -> Expression:
    """A condition or a number over nodes with these `states` (name to index)."""
    return Parser(text, states, parameters).whole(condition)


def typed(expression: Expression, condition: bool) -> Expression:
    if expression.is_condition and not condition:
        raise ExpressionError("found a condition where a number is needed; count(CONDITION) is 1 where it holds")
    if condition and not expression.is_condition:
        raise ExpressionError("found a number where a condition, such as NODE == state, is needed")
    return expression


def applied(operator: str, operands: list[Expression], conditions: bool = False) -> Expression:
    return Apply(operator, tuple([typed(operand, conditions) for operand in operands]))


def _joined(operator: str, operands: list[Expression], conditions: bool = False) -> Expression:
    return operands[0] if len(operands) == 1 else applied(operator, operands, conditions)


class Parser:
    """Recursive descent, one method for each level of precedence."""

    def __init__(self, text: str, states: Mapping[str, Mapping[str, int]], parameters: Collection[str]) -> None:
        if len(text) > MAX_LENGTH:
            raise ExpressionError(f"the expression is longer than the limit of {MAX_LENGTH:,} characters")
        self.tokens = self.scanned(text) + [_END] * 3
        self.position = 0
        self.depth = 0
        self.states = states
        self.parameters = parameters

    def scanned(self, text: str) -> list[Token]:
        return [
            Token("quoted", re.sub(r"\\([\\\"'])", r"\1", match[0][1:-1]))
            if match.lastgroup == "quoted"
            else Token(match.lastgroup or "", match[0])
            for match in _TOKEN.finditer(text)
        ]

    def whole(self, condition: bool) -> Expression:
        expression = self.disjunction()
        if self.peek() is not _END:
            raise self.unexpected("an operator")
        return typed(expression, condition)

    def peek(self) -> Token:
        return self.tokens[self.position]

    def sees(self, options: Collection[str], ahead: int = 0) -> bool:
        token = self.tokens[self.position + ahead]
        return token.text in options and token.kind != "quoted"

    def takes(self, *options: str) -> str:
        kind, text = self.tokens[self.position]
        if text not in options or kind == "quoted":
            return ""
        self.position += 1
        return text

    def expect(self, symbol: str) -> None:
        if not self.takes(symbol):
            raise self.unexpected(f"'{symbol}'")

    def unexpected(self, wanted: str) -> ExpressionError:
        token = self.peek()
        if token is _END:
            return ExpressionError(f"the expression ends where {wanted} is expected")
        if token.text == "," and {self.tokens[self.position + step].kind for step in (-1, 1)} == {"number"}:
            return ExpressionError("found ',' in a number; write decimals with a point and no thousands separator")
        meant = token.text.lower() if token.text in ("AND", "OR", "NOT", "IN") else _MEANT.get(token.text)
        hint = f"did you mean '{meant}'?" if meant else "a name that is not one plain word needs quotes"
        return ExpressionError(f"found '{shortened(token.text)}' where {wanted} is expected; {hint}")

    def nested(self, part: Callable[[], Expression]) -> Expression:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise ExpressionError(f"the expression is nested more than {MAX_NESTING} levels deep, which is the limit")
        expression = part()
        self.depth -= 1
        return expression

    def disjunction(self) -> Expression:
        operands = [self.conjunction()]
        while self.takes("or"):
            operands.append(self.conjunction())
        return _joined("or", operands, conditions=True)

    def conjunction(self) -> Expression:
        operands = [self.literal()]
        while self.takes("and"):
            operands.append(self.literal())
        return _joined("and", operands, conditions=True)

    def literal(self) -> Expression:
        kind, text = self.peek()
        is_node = text in self.states and kind != "symbol"
        if is_node and (self.sees(("==", "!=", "in"), 1) or (self.sees(("not",), 1) and self.sees(("in",), 2))):
            return self.state_test()
        if self.takes("not"):
            return applied("not", [self.nested(self.literal)], conditions=True)
        left = self.sum()
        comparisons = []
        while operator := self.takes(*COMPARISONS):
            right = self.sum()
            comparisons.append(applied(operator, [left, right]))
            left = right
        return _joined("and", comparisons, conditions=True) if comparisons else left

    def state_test(self) -> Expression:
        node = self.peek().text
        self.position += 1
        negated = self.takes("not")
        if (operator := self.takes("==", "!=", "in")) == "in":
            self.expect("[")
            states = [self.state(node)]
            while self.takes(","):
                states.append(self.state(node))
            self.expect("]")
        else:
            states = [self.state(node)]
        test = InStates(node, frozenset(states))
        return negation(test) if negated or operator == "!=" else test

    def state(self, node: str) -> int:
        sign = self.takes("-", "+")
        if self.peek().kind in ("symbol", "end"):
            raise self.unexpected(f"a state of {node}")
        name = sign + self.peek().text
        self.position += 1
        if name not in self.states[node]:
            raise ExpressionError(unknown("state", name, map(quoted, self.states[node]), node))
        return self.states[node][name]

    def sum(self) -> Expression:
        terms = [self.product()]
        while sign := self.takes("+", "-"):
            term = self.product()
            terms.append(term if sign == "+" else applied("negative", [term]))
        return _joined("+", terms)

    def product(self) -> Expression:
        factors, divisors = [self.power()], list[Expression]()
        while operator := self.takes("*", "/"):
            (factors if operator == "*" else divisors).append(self.power())
        return _joined("/", [_joined("*", factors), *divisors])

    def power(self) -> Expression:
        if sign := self.takes("-", "+"):
            operand = typed(self.nested(self.power), condition=False)
            return operand if sign == "+" else applied("negative", [operand])
        base = self.atom()
        return applied("**", [base, self.nested(self.power)]) if self.takes("**") else base

    def atom(self) -> Expression:
        if self.takes("("):
            inner = self.nested(self.disjunction)
            self.expect(")")
            return inner
        kind, text = self.peek()
        if kind in ("symbol", "end"):
            raise self.unexpected("a number, a name or '('")
        self.position += 1
        if kind == "number":
            if math.isinf(float(text)):
                raise ExpressionError(f"{shortened(text)} is too large for a floating-point number")
            return Number(float(text))
        if kind == "word" and self.takes("("):
            return self.call(text)
        if text in self.parameters:
            return Parameter(text)
        raise self.misused(text)

    def call(self, function: str) -> Expression:
        if function not in FUNCTIONS:
            raise ExpressionError(unknown("function", function, FUNCTIONS))
        arguments = self.arguments()
        if function in ("exp", "log", "sqrt") and len(arguments) > 1:
            raise ExpressionError(f"{function} takes one argument, not {len(arguments)}")
        return applied(function, arguments, conditions=function == "count")

    def arguments(self) -> list[Expression]:
        arguments = [self.nested(self.disjunction)]
        while self.takes(","):
            arguments.append(self.nested(self.disjunction))
        self.expect(")")
        return arguments

    def misused(self, name: str) -> ExpressionError:
        if name in self.states:
            if self.peek().text in _MEANT:
                return self.unexpected("'==', '!=' or 'in'")
            example = f"{quoted(name)} == {quoted(next(iter(self.states[name]), 'state'))}"
            return ExpressionError(f"{name} is a node, not a number; test its state, as in {example}")
        if name == "inf":
            return ExpressionError("inf is allowed only as a whole rate, 'rate: inf', which makes an instant move")
        if self.sees(("==", "!=", "in", "not")) or self.peek().kind == "word":
            return ExpressionError(unknown("node", name, map(quoted, [*self.states, *self.parameters])))
        return ExpressionError(unknown("parameter", name, map(quoted, self.parameters)))
