"""The names that a model defines, and the reading of anything that refers to them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from sojourn.document.item import NUMBER, Item, Skip, each
from sojourn.errors import shortened
from sojourn.model.expressions import Expression, InStates, Number
from sojourn.model.nodes import Jump
from sojourn.model.parser import ExpressionError, parse


@dataclass(frozen=True)
class Scope:
    states: Mapping[str, Mapping[str, int]]
    """Node to state to index. A node whose states could not be read has none, and raises no further faults."""
    immediate: Collection[str]
    parameters: Collection[str]
    fleeting: Collection[tuple[str, int]] = ()
    """States that nobody can see, and so nobody may name."""
    _parsed: dict[tuple[str, bool], Expression] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", dict.fromkeys(self.parameters))  # A view of keys cannot be pickled.

    @property
    def continuous(self) -> list[str]:
        """The parameters that answers have derivatives by."""
        return list(self.parameters)

    def node(self, item: Item) -> str:
        if not self.states[name := item.choice("node", self.states)]:
            raise Skip
        return name

    def state(self, node: str, item: Item) -> int:
        state = self.states[node][item.choice("state", self.states[node], node)]
        self._refuse_fleeting(item, node, [state])
        return state

    def state_set(self, node: str, item: Item | None) -> frozenset[int]:
        """A state or a list of them; all of them where none is given."""
        if item is None:
            return frozenset(self.states[node].values())
        return frozenset(each(lambda entry: self.state(node, entry), item.one_or_more()))

    def by_state(self, node: str, item: Item) -> dict[int, Item]:
        entries = item.mapping()
        states = each(lambda key: self.state(node, key), (entry.holding(name) for name, entry in entries.items()))
        return dict(zip(states, entries.values(), strict=True))

    def jump(self, node: str, item: Item, fields: Mapping[str, Item]) -> Jump:
        jump = Jump(node, self.state_set(node, fields.get("from")), self.state_set(node, fields.get("to")))
        if "from" in fields and jump.sources == jump.targets and len(jump.sources) == 1:
            item.fail("'from' and 'to' are the same state, and a jump changes the state")
        return jump

    def counted(self, item: Item, query: Item, fields: Mapping[str, Item]) -> Jump:
        """The jumps that a query or a reward counts, of what `item` names."""
        return self.jump(self.node(item), query, fields)

    def settings(self, item: Item | None) -> dict[str, float]:
        """Values for some of the parameters."""
        entries = item.mapping() if item else {}
        names = each(lambda key: key.choice("parameter", self.parameters), (v.holding(k) for k, v in entries.items()))
        return dict(zip(names, each(Item.number, entries.values()), strict=True))

    def number(self, item: Item) -> Expression:
        return Number(item.number()) if NUMBER.fullmatch(item.text()) else self._expression(item, condition=False)

    def condition(self, item: Item) -> Expression:
        return self._expression(item, condition=True)

    def _expression(self, item: Item, condition: bool) -> Expression:
        text = item.text()
        if (expression := self._parsed.get((text, condition))) is None:
            try:
                expression = self._parse(text, condition)
            except ExpressionError as error:
                if any(not states and node in text for node, states in self.states.items()):
                    raise Skip from None
                item.fail(f"in '{shortened(text)}': {error}")
            for part in expression.walk() if self.fleeting else ():
                if isinstance(part, InStates):
                    self._refuse_fleeting(item, part.node, part.states)
            if len(self._parsed) < 10_000:
                self._parsed[text, condition] = expression
        return expression

    def _parse(self, text: str, condition: bool) -> Expression:
        return parse(text, self.states, self.parameters, condition)

    def _refuse_fleeting(self, item: Item, node: str, states: Iterable[int]) -> None:
        for state in states:
            if (node, state) in self.fleeting:
                name = list(self.states[node])[state]
                item.fail(f"{node} always leaves the state {name} at once, so it is never seen; name where it settles")
