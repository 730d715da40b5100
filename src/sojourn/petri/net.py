"""A generalized stochastic Petri net. In its expressions, `StateIndex(place)` is the place's number of tokens."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from sojourn.errors import InputError, Place, listed, shortened
from sojourn.model.expressions import ONE, Apply, Expression, Number, Parameter, StateIndex
from sojourn.model.symbolic import TRUE, rebuilt

MAX_TOKENS = 2**24 - 1
INFINITE = Number(math.inf)

Arcs = Mapping[str, Expression]
"""Place to multiplicity."""
Kind = Literal["inputs", "outputs", "inhibitors"]
KINDS: tuple[Kind, ...] = ("inputs", "outputs", "inhibitors")
Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Transition:
    name: str
    rate: Expression
    """Of each server; for an immediate transition, its weight."""
    priority: int = 0
    """0 for a timed transition."""
    inputs: Arcs = field(default_factory=dict)
    outputs: Arcs = field(default_factory=dict)
    inhibitors: Arcs = field(default_factory=dict)
    guard: Expression = TRUE
    servers: Expression = ONE
    source: Place = field(default=Place())

    def arcs(self) -> Iterator[tuple[Kind, str, Expression]]:
        return ((kind, place, count) for kind in KINDS for place, count in getattr(self, kind).items())

    @property
    def conditions(self) -> list[Expression]:
        """All that decides when it is enabled and what it does."""
        return [self.guard, self.servers, *(count for _, _, count in self.arcs())]

    def rewritten(self, rewrite: Callable[[Expression], Expression], name: Callable[[str], str] = str) -> "Transition":
        inputs, outputs, inhibitors = ({name(p): rewrite(n) for p, n in getattr(self, kind).items()} for kind in KINDS)
        rate, guard, servers = map(rewrite, (self.rate, self.guard, self.servers))
        return Transition(
            name(self.name), rate, self.priority, inputs, outputs, inhibitors, guard, servers, self.source
        )


class Layout(NamedTuple):
    """Centres and bends in the units of GreatSPN's editor, where a place is 2 wide."""

    centres: Mapping[str, Point]
    bends: Mapping[tuple[Kind, str, str], list[Point]]
    """By kind, place and transition, and in order from the place."""


@dataclass(frozen=True, eq=False)
class Net:
    marking: Mapping[str, Expression]
    """Each place's first number of tokens."""
    transitions: tuple[Transition, ...]
    parameters: Mapping[str, float | None] = field(default_factory=dict)
    """None where the value is still to be given."""
    name: str = ""
    time_unit: str = ""
    legend: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """What each number of tokens stands for, in the places that hold a node's state."""
    layout: Layout | None = None
    source: Place = field(default=Place())

    @cached_property
    def values(self) -> dict[str, float]:
        return {name: value for name, value in self.parameters.items() if value is not None}

    @property
    def expressions(self) -> Iterator[Expression]:
        yield from self.marking.values()
        for transition in self.transitions:
            yield from (transition.rate, *transition.conditions)

    def rewritten(self, rewrite: Callable[[Expression], Expression]) -> "Net":
        marking = {place: rewrite(count) for place, count in self.marking.items()}
        return replace(self, marking=marking, transitions=tuple(t.rewritten(rewrite) for t in self.transitions))

    def renamed(self, names: Mapping[str, str]) -> "Net":
        """`names` has every place, transition and parameter."""

        def rewrite(expression: Expression) -> Expression:
            return filled(
                expression,
                {old: Parameter(names[old]) for old in expression.parameters},
                {old: StateIndex(names[old]) for old in expression.nodes},
            )

        return replace(
            self,
            marking={names[place]: rewrite(count) for place, count in self.marking.items()},
            transitions=tuple(transition.rewritten(rewrite, names.__getitem__) for transition in self.transitions),
            parameters={names[name]: value for name, value in self.parameters.items()},
            legend={names[place]: states for place, states in self.legend.items()},
            layout=self.layout
            and Layout(
                {names[name]: point for name, point in self.layout.centres.items()},
                {
                    (kind, names[p], names[t]): points
                    for (kind, p, t), points in self.layout.bends.items()
                    if t in names
                },
            ),
        )

    def unambiguous(self) -> "Net":
        """A network may give a parameter the name of a node, and a net may not."""
        taken = {*self.marking, *self.parameters, *(transition.name for transition in self.transitions)}
        if not (names := {name: fresh(name, taken) for name in self.parameters if name in self.marking}):
            return self
        net = self.rewritten(lambda expression: filled(expression, {old: Parameter(new) for old, new in names.items()}))
        return replace(net, parameters={names.get(name, name): value for name, value in self.parameters.items()})

    def require_values(self, values: Mapping[str, float]) -> None:
        used = set[str]().union(*(expression.parameters for expression in self.expressions))
        if unbound := sorted(used - values.keys()):
            raise InputError.at(
                self.source,
                f"the parameter {listed(unbound)} is unbound: the net gives it no value. Give one in the study, as in "
                f"set: {{{unbound[0]}: 3}}, or to convert with --set {unbound[0]}=3",
            )

    def check_names(self) -> None:
        seen: set[str] = set()
        for name in [*self.marking, *self.parameters, *(transition.name for transition in self.transitions)]:
            if name in seen:
                raise InputError.at(
                    self.source, f"'{shortened(name)}' names two places, transitions or parameters; rename one"
                )
            seen.add(name)
        if not self.marking:
            raise InputError.at(self.source, "the net has no places")


def filled(
    expression: Expression, parameters: Mapping[str, Expression], places: Mapping[str, Expression] | None = None
) -> Expression:
    """With these in place of some parameters and places, less whatever constants then decide."""
    match expression:
        case Parameter(name):
            return parameters.get(name, expression)
        case StateIndex(place) if places:
            return places.get(place, expression)
        case Apply(operator, operands):
            return rebuilt(operator, [filled(operand, parameters, places) for operand in operands])
    return expression


def numbers(values: Mapping[str, float]) -> dict[str, Expression]:
    return {name: Number(value) for name, value in values.items()}


def whole_number(expression: Expression, values: Mapping[str, float], what: str, source: Place) -> int:
    value = float(expression.evaluate({}, values))
    if not (0 <= value <= MAX_TOKENS and value.is_integer()):
        raise InputError.at(source, f"{what} is {value:.12g}; it must be a whole number from 0 to {MAX_TOKENS:,}")
    return int(value)


def tokens_are(comparison: str, place: str, count: Expression | int) -> Expression:
    return Apply(comparison, (StateIndex(place), count if isinstance(count, Expression) else Number(float(count))))


def fresh(name: str, taken: set[str]) -> str:
    """The name, or the like with a number after it, which joins those taken."""
    candidate, number = name, 1
    while candidate in taken:
        number = number + 1 if number < 8 else max(number + 1, len(taken))  # Not a search through thousands.
        candidate = f"{name}_{number}"
    taken.add(candidate)
    return candidate
