"""The expression language, evaluated on many states at once."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.model.counts import left_out

Array = NDArray[Any]
Parameters = Mapping[str, Any]
Columns = Mapping[str, Array]
"""Each node's state index, in arrays that broadcast together: a list of joint states, or the axes of a grid."""

CONNECTIVES: dict[str, Callable[..., Any]] = {"and": np.logical_and, "or": np.logical_or, "not": np.logical_not}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
UNARY: dict[str, Callable[..., Any]] = {
    "not": np.logical_not,
    "negative": np.negative,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
}
FOLDED: dict[str, Callable[..., Any]] = {
    **CONNECTIVES,
    **COMPARISONS,
    "+": np.add,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "min": np.minimum,
    "max": np.maximum,
}


class Expression:
    """A number or a condition."""

    @np.errstate(all="ignore")
    def evaluate(self, columns: Columns, parameters: Parameters) -> Array:
        """The value in each state. Undefined values come out as nan or inf, for the caller to judge."""
        return np.asarray(self._value(columns, parameters))

    def _value(self, columns: Columns, parameters: Parameters) -> Any:
        raise NotImplementedError

    def walk(self) -> Iterator["Expression"]:
        yield self

    @property
    def is_condition(self) -> bool:
        return False

    @cached_property
    def nodes(self) -> frozenset[str]:
        return frozenset([part.node for part in self.walk() if isinstance(part, (InStates, StateIndex))])

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset([part.name for part in self.walk() if isinstance(part, Parameter)])

    def vanishes(self, columns: Columns) -> Array:
        """Where this is 0, or false, whatever the parameters are."""
        return np.asarray(False) if self.parameters else self.evaluate(columns, {}) == 0

    @property
    def never_vanishes(self) -> bool:
        """Whether its form alone shows that, short of underflow, it is positive for positive parameters."""
        return False

    def surely_holds(self, columns: Columns) -> Array:
        """Where this condition is true whatever the parameters are."""
        return np.asarray(False) if self.parameters else self.evaluate(columns, {})


@dataclass(frozen=True)
class Number(Expression):
    value: float
    nodes = parameters = frozenset[str]()

    @property
    def never_vanishes(self) -> bool:
        return self.value > 0

    def _value(self, columns: Columns, parameters: Parameters) -> Any:
        return self.value


@dataclass(frozen=True)
class Parameter(Expression):
    name: str
    nodes = frozenset[str]()

    @property
    def parameters(self) -> frozenset[str]:
        return frozenset([self.name])

    @property
    def never_vanishes(self) -> bool:
        return True

    def _value(self, columns: Columns, parameters: Parameters) -> Any:
        return parameters[self.name]


@dataclass(frozen=True)
class StateIndex(Expression):
    """The tokens in a place; or, for engines alone, the position of a node's state in its list."""

    node: str

    def _value(self, columns: Columns, parameters: Parameters) -> Any:
        return columns[self.node].astype(float)


@dataclass(frozen=True)
class InStates(Expression):
    node: str
    states: frozenset[int]
    parameters = frozenset[str]()

    @property
    def nodes(self) -> frozenset[str]:
        return frozenset([self.node])

    @property
    def is_condition(self) -> bool:
        return True

    def _value(self, columns: Columns, parameters: Parameters) -> Any:
        if len(self.states) == 1:
            return columns[self.node] == min(self.states)
        if (excluded := left_out(self.states)) is not None:
            return ~np.isin(columns[self.node], list(excluded))
        member = np.zeros(max(self.states, default=0) + 2, bool)
        member[list(self.states)] = True
        return member.take(columns[self.node], mode="clip")


@dataclass(frozen=True)
class Apply(Expression):
    """An operator or function. Operands fold from the left, so that a long sum is not a deep tree."""

    operator: str
    operands: tuple[Expression, ...]

    @property
    def is_condition(self) -> bool:
        return self.operator in CONNECTIVES or self.operator in COMPARISONS

    def _value(self, columns: Columns, parameters: Parameters) -> Any:
        values = (operand._value(columns, parameters) for operand in self.operands)
        if self.operator == "count":
            narrowest = np.zeros((), np.min_scalar_type(len(self.operands)))
            return reduce(np.add, values, narrowest).astype(float)
        if self.operator == "?":
            return np.where(*values)
        if self.operator in UNARY:
            return UNARY[self.operator](next(values))
        return reduce(FOLDED[self.operator], values)

    def walk(self) -> Iterator[Expression]:
        waiting: list[Expression] = [self]
        while waiting:
            yield (part := waiting.pop())
            if isinstance(part, Apply):
                waiting += part.operands[::-1]

    @property
    def never_vanishes(self) -> bool:
        if self.operator in ("*", "/"):
            return all(operand.never_vanishes for operand in self.operands)
        if self.operator == "+":
            return any(term.never_vanishes for term in self.operands) and all(map(_is_never_negative, self.operands))
        return self.operator == "exp"

    def vanishes(self, columns: Columns) -> Array:
        if self.parameters and self.operator in ("*", "and"):
            return reduce(np.logical_or, (operand.vanishes(columns) for operand in self.operands))
        if self.parameters and self.operator in ("+", "or", "negative", "count"):
            return reduce(np.logical_and, (operand.vanishes(columns) for operand in self.operands))
        if self.parameters and self.operator == "/":
            return self.operands[0].vanishes(columns)
        return super().vanishes(columns)


def _is_never_negative(value: Expression) -> bool:
    if isinstance(value, Apply) and value.operator in ("+", "*"):
        return all(map(_is_never_negative, value.operands))
    return value.never_vanishes or (isinstance(value, Apply) and value.operator == "count")


ZERO = Number(0.0)
ONE = Number(1.0)
ALWAYS = Apply("==", (ZERO, ZERO))


def negation(condition: Expression) -> Expression:
    return Apply("not", (condition,))


def quoted(name: str) -> str:
    """The name as an expression would spell it."""
    if re.fullmatch(r"\w+", name):
        return name
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def grid(sizes: Mapping[str, int]) -> dict[str, Array]:
    """Columns that span every combination of these nodes' states, one axis for each."""
    return dict(zip(sizes, _axes(*sizes.values()), strict=True))


@lru_cache(64)
def _axes(*sizes: int) -> tuple[Array, ...]:
    axes = np.ix_(*(np.arange(n, dtype=np.min_scalar_type(n)) for n in sizes))
    for axis in axes:
        axis.flags.writeable = False
    return axes


class Values(dict[str, float]):
    """Parameter values that can key a cache. Never changed once made."""

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Values, (dict(self),)  # Without the hash, which differs from process to process.

    def replacing(self, changes: Mapping[str, float]) -> "Values":
        return Values({**self, **changes}) if changes else self
