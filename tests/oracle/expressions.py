"""Expressions, parsed into functions of a joint state and the parameters."""

import math
import operator
import re

TOKEN = re.compile(r""""[^"]*"|'[^']*'|[\d.]+[eE][+-]\d+|[\w.]+|\*\*|[=!<>]=|\S""")
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
FUNCTIONS = {
    "exp": math.exp,
    "log": math.log,
    "sqrt": math.sqrt,
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "count": lambda *conditions: sum(conditions),
}


def applied(function, *operands):
    return lambda state, parameters: function(*(operand(state, parameters) for operand in operands))


def unquoted(token):
    return token[1:-1] if token[0] in "\"'" else token


class Expression:
    """Nodes are known by their position in `names`, and a joint state is a tuple of state names in that order."""

    def __init__(self, text, names):
        self.names = names
        self.mentions = set()
        self.tokens = TOKEN.findall(str(text))
        self.evaluate = self.disjunction()
        if self.tokens:
            raise ValueError(f"unexpected {self.tokens[0]!r} in {text!r}")

    def __call__(self, state, parameters):
        return self.evaluate(state, parameters)

    def take(self, *wanted):
        return self.tokens.pop(0) if self.tokens and self.tokens[0] in wanted else None

    def expect(self, wanted):
        if not self.take(wanted):
            raise ValueError(f"expected {wanted!r} before {self.tokens}")

    def chain(self, operand, operators):
        left = operand()
        while symbol := self.take(*operators):
            left = applied(operators[symbol], left, operand())
        return left

    def items(self, item, closer):
        found = [item()]
        while self.take(","):
            found.append(item())
        self.expect(closer)
        return found

    def name(self):
        return unquoted(self.tokens.pop(0))

    def disjunction(self):
        return self.chain(self.conjunction, {"or": operator.or_})

    def conjunction(self):
        return self.chain(self.negation, {"and": operator.and_})

    def negation(self):
        if self.take("not"):
            return applied(operator.not_, self.negation())
        if unquoted(self.tokens[0]) in self.names:
            return self.state_test()
        return self.chain(self.sum, COMPARISONS)

    def state_test(self):
        node = self.names.index(self.name())
        self.mentions.add(node)
        if symbol := self.take("==", "!="):
            negated, states = symbol == "!=", [self.name()]
        else:
            negated = bool(self.take("not"))
            self.expect("in")
            self.expect("[")
            states = self.items(self.name, "]")
        return lambda state, parameters: (state[node] in states) != negated

    def sum(self):
        return self.chain(self.product, {"+": operator.add, "-": operator.sub})

    def product(self):
        return self.chain(self.factor, {"*": operator.mul, "/": operator.truediv})

    def factor(self):
        if self.take("-"):
            return applied(operator.neg, self.factor())
        base = self.atom()
        return applied(operator.pow, base, self.factor()) if self.take("**") else base

    def atom(self):
        if self.take("("):
            inner = self.disjunction()
            self.expect(")")
            return inner
        token = self.tokens.pop(0)
        if self.take("("):
            return applied(FUNCTIONS[token], *self.items(self.disjunction, ")"))
        if token[0] in "0123456789.":
            return lambda state, parameters: float(token)
        return lambda state, parameters: parameters[unquoted(token)]
