"""Expressions over tokens, as a study spells them and as GreatSPN does."""

import math
import re
from collections.abc import Collection, Mapping

import numpy as np

from sojourn.errors import shortened, unknown
from sojourn.model.expressions import COMPARISONS, ONE, ZERO, Apply, Expression, Number, Parameter, StateIndex, quoted
from sojourn.model.parser import FUNCTIONS, ExpressionError, Parser, Token, applied, typed
from sojourn.model.symbolic import FALSE, TRUE, any_of, opposite
from sojourn.petri.net import tokens_are

_OUR_WORDS = ("and", "or", "not", "in")
_ARITIES = {"abs": 1, "floor": 1, "ceil": 1, "mod": 2, "pow": 2, "if": 3}
_GREATSPN_FUNCTIONS = ("Min", "Max", "Mod", "Pow", "Abs", "Exp", "Log", "Sqrt", "Ceil", "Floor", "If")
_GREATSPN_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<word>\w+)|(?P<symbol>[=!<>/]=|&&|\|\||\S)"
)
_GREATSPN_SYMBOLS = {"=": "==", "/=": "!=", "[": "(", "]": ")", "~": "not", "!": "not"}
_GREATSPN_SYMBOLS |= {"&": "and", "&&": "and", "|": "or", "||": "or"}


class NetParser(Parser):
    """The language of studies, where a place's name is its number of tokens."""

    def __init__(self, text: str, places: Collection[str], parameters: Collection[str]) -> None:
        self.places = places
        super().__init__(text, {}, parameters)

    def literal(self) -> Expression:
        listing = self.sees(("in",), 1) or (self.sees(("not",), 1) and self.sees(("in",), 2))
        if not (listing and self.peek().text in self.places):
            return super().literal()
        place = self.peek().text
        self.position += 1
        negated = self.takes("not")
        self.expect("in")
        self.expect("[")
        counts = [self.sum()]
        while self.takes(","):
            counts.append(self.sum())
        self.expect("]")
        test = any_of(tokens_are("==", place, typed(count, condition=False)) for count in counts)
        return opposite(test) if negated else test

    def atom(self) -> Expression:
        kind, text = self.peek()
        if kind in ("word", "quoted") and text in self.places and not self.sees(("(",), 1):
            self.position += 1
            return StateIndex(text)
        return super().atom()

    def call(self, function: str) -> Expression:
        if function in FUNCTIONS:
            return super().call(function)
        if function not in _ARITIES:
            raise ExpressionError(unknown("function", function, [*FUNCTIONS, *_ARITIES]))
        if len(arguments := self.arguments()) != _ARITIES[function]:
            raise ExpressionError(f"{function} takes {_ARITIES[function]} arguments, not {len(arguments)}")
        if function == "if":
            return _choice(*arguments)
        if function == "mod":
            multiple = Apply("*", (arguments[1], Apply("floor", (applied("/", arguments),))))
            return Apply("+", (arguments[0], Apply("negative", (multiple,))))
        return applied("**" if function == "pow" else function, arguments)

    def misused(self, name: str) -> ExpressionError:
        return ExpressionError(unknown("place or parameter", name, map(quoted, [*self.places, *self.parameters])))


class GreatSpnParser(NetParser):
    """Both solvers' dialects. `whole_names` are the parameters of integer type."""

    def __init__(
        self, text: str, places: Collection[str], parameters: Collection[str], whole_names: Collection[str]
    ) -> None:
        self.whole_names = whole_names
        self.reals: set[int] = set()
        super().__init__(text.strip().rstrip("; \t"), places, parameters)

    def scanned(self, text: str) -> list[Token]:
        tokens: list[Token] = []
        for match in _GREATSPN_TOKEN.finditer(text):
            kind, word = match.lastgroup or "", match[0]
            if tokens and tokens[-1].text == "#":
                tokens[-1] = Token("place", word)
            elif word == "o" and tokens and (tokens[-1].kind != "symbol" or tokens[-1].text == ")"):
                tokens.append(Token("symbol", "or"))
            elif kind == "word" and word in _OUR_WORDS:
                tokens.append(Token("quoted", word))
            else:
                tokens.append(Token(kind, _GREATSPN_SYMBOLS.get(word, word)))
        return tokens

    def sees(self, options: Collection[str], ahead: int = 0) -> bool:
        return self.tokens[self.position + ahead].kind != "place" and super().sees(options, ahead)

    def count(self) -> Expression:
        """The whole text as a number of tokens."""
        return self._in_integers(self.whole(condition=False))

    def literal(self) -> Expression:
        found = super().literal()
        if isinstance(found, Apply) and found.operator in COMPARISONS:
            return Apply(found.operator, tuple(map(self._in_integers, found.operands)))
        return found

    def product(self) -> Expression:
        """From the left, since whole numbers lose their remainders on the way."""
        result, depth = self.power(), self.depth
        while operator := self.takes("*", "/"):
            factor = self.nested(self.power)
            if isinstance(result, Apply) and result.operator == operator == "*":
                result = applied("*", [*result.operands, factor])
            else:
                result, self.depth = applied(operator, [result, factor]), self.depth + 1
        self.depth = depth
        return result

    def atom(self) -> Expression:
        kind, text = self.peek()
        if kind == "place":
            if text not in self.places:
                raise ExpressionError(unknown("place", text, self.places))
            self.position += 1
            return StateIndex(text)
        if truth := self.takes("True", "False"):
            return TRUE if truth == "True" else FALSE
        if self.sees(("when", "ever")):
            return self._cases()
        atom = Parser.atom(self)
        if kind == "number" and not text.isdigit():
            self.reals.add(id(atom))
        return atom

    def call(self, function: str) -> Expression:
        if function not in _GREATSPN_FUNCTIONS:
            raise ExpressionError(unknown("function", function, _GREATSPN_FUNCTIONS))
        return super().call(function.lower())

    def misused(self, name: str) -> ExpressionError:
        if name in self.places:
            return ExpressionError(f"{shortened(name)} is a place; its number of tokens is #{shortened(name)}")
        return ExpressionError(unknown("parameter", name, self.parameters))

    def _cases(self) -> Expression:
        if self.takes("ever"):
            value = self.nested(self.sum)
            self.takes(";")
            return value
        self.expect("when")
        condition = self.nested(self.disjunction)
        self.expect(":")
        value = self.nested(self.sum)
        self.expect(";")
        return _choice(condition, value, self.nested(self._cases))

    def _in_integers(self, expression: Expression) -> Expression:
        if not isinstance(expression, Apply) or expression.is_condition or expression.operator == "floor":
            return expression
        operands = tuple(map(self._in_integers, expression.operands))
        exact = expression.parameters.difference(self.whole_names) or any(
            id(p) in self.reals for p in expression.walk()
        )
        result = Apply(expression.operator, operands)
        return Apply("floor", (result,)) if expression.operator == "/" and not exact else result


def _choice(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    return Apply("?", (typed(condition, True), typed(then, False), typed(otherwise, False)))


_BINDING = {"or": 1, "and": 2, "not": 3, **dict.fromkeys(COMPARISONS, 4), "+": 5, "*": 6, "/": 6, "negative": 7}


def shown(value: float) -> str:
    return f"{value:.0f}" if float(value).is_integer() and abs(value) < 1e9 else repr(float(value))


class Spelling:
    """The language of studies."""

    symbols: Mapping[str, str] = {"not": "not ", "negative": "-", "?": "if", "**": "pow"}

    def __call__(self, expression: Expression, within: int = 0) -> str:
        match expression:
            case Number(value):
                return f"({self.number(value)})" if value < 0 and within else self.number(value)
            case Parameter(name):
                return self.name(name)
            case StateIndex(place):
                return self.place(place)
            case Apply(operator, operands) if operator in _BINDING:
                text = self.operation(operator, operands)
                return f"({text})" if _BINDING[operator] <= within else text
            case Apply(function, operands):
                return self.call(function, operands)
        raise TypeError(expression)

    def number(self, value: float) -> str:
        return shown(value)

    def name(self, name: str) -> str:
        return f'"{name}"' if name in _OUR_WORDS or re.fullmatch(r"\d\w*", name) else quoted(name)

    def place(self, place: str) -> str:
        return self.name(place)

    def operation(self, operator: str, operands: tuple[Expression, ...]) -> str:
        symbol, binding = self.symbols.get(operator, operator), _BINDING[operator]
        if operator in ("not", "negative"):
            return symbol + self(operands[0], 7)
        text = self(operands[0], binding)
        for operand in operands[1:]:
            if operator == "+" and isinstance(operand, Apply) and operand.operator == "negative":
                text += f" - {self(operand.operands[0], binding)}"
            else:
                text += f" {symbol} {self(operand, binding)}"
        return text

    def call(self, function: str, operands: tuple[Expression, ...]) -> str:
        return f"{self.symbols.get(function, function)}({', '.join(map(self, operands))})"


class GreatSpnSpelling(Spelling):
    """For the editor and DSPN-Tool. `whole` is for where they compute in whole numbers."""

    symbols = {"not": "!", "negative": "-", "and": "&&", "or": "||", "?": "If", "**": "Pow"}  # noqa: RUF012

    def __init__(self, whole_names: Collection[str], whole: bool = False) -> None:
        self.whole_names = whole_names
        self.whole = whole

    def number(self, value: float) -> str:
        if not math.isfinite(value) or (self.whole and not value.is_integer()):
            raise ExpressionError(f"GreatSPN compares and counts in whole numbers only, and {value:g} is not one")
        return np.format_float_positional(value, trim="-" if self.whole else "0")

    def name(self, name: str) -> str:
        if self.whole and name not in self.whole_names:
            raise ExpressionError(f"GreatSPN compares and counts in whole numbers only, and {name} is not one")
        return name

    def place(self, place: str) -> str:
        return f"#{place}"

    def operation(self, operator: str, operands: tuple[Expression, ...]) -> str:
        if operator in COMPARISONS and not self.whole:
            return type(self)(self.whole_names, whole=True).operation(operator, operands)
        if operator == "/" and self.whole:
            raise ExpressionError("GreatSPN drops the remainder of a division in a condition or a count")
        return super().operation(operator, operands)

    def call(self, function: str, operands: tuple[Expression, ...]) -> str:
        first = operands[0]
        if function == "count":
            return self(Apply("+", tuple(Apply("?", (each, ONE, ZERO)) for each in operands)), 7)
        if function in ("min", "max") and len(operands) != 2:
            return self(Apply(function, (first, Apply(function, operands[1:]))) if operands[1:] else first, 7)
        if function == "floor" and self.whole and isinstance(first, Apply) and first.operator == "/":
            return f"({Spelling.operation(self, '/', first.operands)})"
        if self.whole and function not in ("min", "max", "abs", "?"):
            raise ExpressionError(f"GreatSPN has no {function} in a condition or a count")
        return f"{self.symbols.get(function, function.capitalize())}[{', '.join(map(self, operands))}]"


spelled = Spelling()
