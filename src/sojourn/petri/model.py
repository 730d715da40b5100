"""A net as a study's model: its places stand where a network has nodes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

from sojourn.document.item import Item
from sojourn.errors import InputError, Place, shortened, unknown
from sojourn.model.counts import COUNTS, every
from sojourn.model.expressions import Apply, Expression, Parameter, StateIndex
from sojourn.model.nodes import InstantMove, Jump, Model, Node
from sojourn.model.scope import Scope
from sojourn.petri.net import MAX_TOKENS, Net
from sojourn.petri.structure import nonzero
from sojourn.petri.syntax import NetParser


@dataclass(frozen=True)
class Firing(Jump):
    """Each firing of the transition `node`, whether or not it changes the marking."""

    sources: frozenset[int] = frozenset()
    targets: frozenset[int] = frozenset()


class PlaceNode(Node):
    """It has no rules, and says so to whatever works from them. Its one instant move only names what can set it off."""

    def __init__(self, name: str, causes: Expression | None, source: Place, states: tuple[str, ...] = COUNTS) -> None:
        moves = (InstantMove(0, 1, causes, source),) if causes else ()
        nothing = dict.fromkeys(("parents", "initial_parents", "listed_parents", "parameters"), frozenset[str]())
        vars(self).update(nothing, name=name, states=states, immediate=False, instant_moves=moves, place=source)

    def __repr__(self) -> str:
        return f"PlaceNode({self.name!r})"

    def __getattr__(self, name: str) -> NoReturn:
        if name not in ("table", "rates", "matrix_rows"):
            raise AttributeError(name)
        raise InputError.at(self.place, "this works from a network's nodes and rules, and the model is a Petri net")


@dataclass(frozen=True, eq=False)
class NetModel(Model):
    net: Net

    @cached_property
    def instant_parameters(self) -> frozenset[str]:
        return deciding(self.net, decided=True)


def deciding(net: Net, decided: bool) -> frozenset[str]:
    """The parameters that decide which firings happen, and not merely how likely they are."""
    conditions = (condition for t in net.transitions for condition in (*t.conditions, nonzero(t.rate, decided)))
    return frozenset[str]().union(*(condition.parameters for condition in conditions))


def place_nodes(net: Net) -> dict[str, Node]:
    causes: dict[str, dict[Expression, None]] = {place: {} for place in net.marking}
    for t in (t for t in net.transitions if t.priority):
        parts = (part for expression in (t.rate, *t.conditions) for part in expression.walk())
        read = [
            *map(StateIndex, [*t.inputs, *t.inhibitors]),
            *(p for p in parts if isinstance(p, StateIndex | Parameter)),
        ]
        for place in (place for place in [*t.inputs, *t.outputs] if t.inputs.get(place) != t.outputs.get(place)):
            causes[place].update(dict.fromkeys(read))
    return {place: PlaceNode(place, Apply("+", tuple(c)) if c else None, net.source) for place, c in causes.items()}


@dataclass(frozen=True)
class NetScope(Scope):
    transitions: Collection[str] = ()
    counts: Collection[str] = field(default=())
    """The parameters that are numbers of tokens or of servers."""

    @property
    def continuous(self) -> list[str]:
        return [name for name in self.parameters if name not in self.counts]

    def node(self, item: Item) -> str:
        if item.text() in self.transitions:
            item.fail(f"{item.text()} is a transition, and a place is needed here")
        return item.choice("place", self.states)

    def state(self, node: str, item: Item) -> int:
        text = item.text().strip()
        if not (text.isascii() and text.isdigit() and len(text) < 9 and int(text) <= MAX_TOKENS):
            item.fail(f"the state of {node} is its number of tokens, from 0 to {MAX_TOKENS:,}, not '{shortened(text)}'")
        return int(text)

    def state_set(self, node: str, item: Item | None) -> frozenset[int]:
        return every(COUNTS) if item is None else super().state_set(node, item)

    def counted(self, item: Item, query: Item, fields: Mapping[str, Item]) -> Jump:
        if item.text() in self.states:
            return super().counted(item, query, fields)
        if item.text() not in self.transitions:
            item.fail(unknown("place or transition", item.text(), [*self.states, *self.transitions]))
        query.forbid(fields, ("from", "to"), "goes with a place, not with a transition")
        return Firing(item.text())

    def _parse(self, text: str, condition: bool) -> Expression:
        return NetParser(text, self.states, self.parameters).whole(condition)
