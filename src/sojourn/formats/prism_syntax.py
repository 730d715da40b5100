"""Names and expressions as the PRISM language spells them."""

import json
import math
import re
import unicodedata
from collections.abc import Hashable

from sojourn.model.expressions import COMPARISONS, Apply, Expression, InStates, Number, Parameter
from sojourn.model.nodes import Model
from sojourn.model.symbolic import FALSE, TRUE

_RESERVED = """
    A C E F G I P R S T U W X Pmax Pmin Pmaxmax Pmaxmin Pminmax Pminmin Rmax Rmin Rmaxmax Rmaxmin Rminmax Rminmin Smax
    Smin Tmax Tmin LRA LRAmax LRAmin MP atLeastOneOf atMostOneOf array bool ceil clock const cos csg ctmc ctmdp
    deadlock double dtmc endinit endinvariant endmodule endobservables endplayer endrewards endsystem exactlyOneOf
    false filter floor formula func global idtmc imdp init int invariant ipomdp label log lts ma max mdp min mod
    module multi maxmax maxmin minmax minmin nondeterministic observable observables of player pomdp popta pow prob
    probabilistic pta quantile rate rewards round sin smg stochastic system true
"""
_INFIX = {"or": "|", "and": "&", "==": "="}
_BINDING = {"?": 1, "or": 2, "and": 3, **dict.fromkeys(COMPARISONS, 4), "+": 5, "count": 5, "*": 6, "/": 6}
TIGHT = 7
"""Binds more tightly than any operator."""
MAX_NAME = 60


class Syntax:
    """Gives everything one identifier of its own, which is its name where the language allows that."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._taken = set(_RESERVED.split())
        self._identifiers: dict[Hashable, str] = {}

    def identifier(self, kind: Hashable, name: str) -> str:
        if (kind, name) not in self._identifiers:
            letters = unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore").decode()
            stem = re.sub(r"\W+", "_", letters)[:MAX_NAME]
            # Storm sees the keyword that ends a block even within a word, and a truth value at the start of one.
            stem = re.sub(r"end(?=module|rewards|init|system)", "end_", stem)
            word = stem = stem if re.match(r"(?!true|false)[A-Za-z]", stem) else f"n{stem}"
            attempt = 0
            while word in self._taken:
                attempt += 1
                word = f"{stem}_{attempt if attempt > 1 else ''}"
            self._taken.add(word)
            self._identifiers[kind, name] = word
        return self._identifiers[kind, name]

    def node(self, name: str) -> str:
        return self.identifier("node", name)

    def state(self, node: str, state: int) -> str:
        return self.identifier((node, state), f"{self.node(node).rstrip('_')}_{self.model.nodes[node].states[state]}")

    def text(self, expression: Expression, within: int = 0) -> str:
        """`within` is how tightly the surroundings bind. Every number is a double, so that no division truncates."""
        text, binding = self._spelled(expression)
        return f"({text})" if binding <= within else text

    def _spelled(self, expression: Expression) -> tuple[str, int]:
        atom = TIGHT + 1
        match expression:
            case _ if expression in (TRUE, FALSE):
                return str(expression == TRUE).lower(), atom
            case Number(value):
                return repr(float(value)), 1 if value < 0 else atom
            case Parameter(name):
                return self.identifier("parameter", name), atom
            case InStates(node, states):
                tests = [f"{self.node(node)}={self.state(node, state)}" for state in sorted(states)]
                return " | ".join(tests) or "false", _BINDING["==" if len(tests) == 1 else "or"]
            case Apply("not", (InStates(node, states),)) if len(states) == 1:
                return f"{self.node(node)}!={self.state(node, min(states))}", _BINDING["!="]
            case Apply("not", (operand,)):
                return f"!({self.text(operand)})", _BINDING["=="]
            case Apply("negative", (operand,)):
                return f"(-{self.text(operand, TIGHT)})", atom
            case Apply("?", operands):
                return "{} ? {} : {}".format(*(self.text(part, _BINDING["?"]) for part in operands)), _BINDING["?"]
            case Apply("count", operands):
                return " + ".join(f"({self.text(part)} ? 1.0 : 0.0)" for part in operands), _BINDING["+"]
            case Apply("+", (first, *rest)):
                return self.text(first, _BINDING["+"]) + "".join(map(self._summand, rest)), _BINDING["+"]
            case Apply(operator, operands) if operator in _BINDING:
                parts = (self.text(operand, _BINDING[operator]) for operand in operands)
                return f" {_INFIX.get(operator, operator)} ".join(parts), _BINDING[operator]
            case Apply(function, operands):
                return _call(function, [self.text(operand) for operand in operands]), atom
        raise TypeError(expression)

    def _summand(self, term: Expression) -> str:
        if isinstance(term, Apply) and term.operator == "negative":
            return f" - {self.text(term.operands[0], _BINDING['+'])}"
        return f" + {self.text(term, _BINDING['+'])}"


def _call(function: str, arguments: list[str]) -> str:
    first, *rest = arguments
    if rest:
        for argument in rest:
            first = f"{'pow' if function == '**' else function}({first}, {argument})"
        return first
    spellings = {"exp": f"pow({math.e!r}, {first})", "log": f"log({first}, {math.e!r})", "sqrt": f"pow({first}, 0.5)"}
    return spellings.get(function, first)


def remark(name: str, identifier: str) -> str:
    """A comment with the name, if the identifier differs. It is escaped to one line of ASCII."""
    return "" if name == identifier else f" // {json.dumps(name)}"
