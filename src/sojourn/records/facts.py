"""What cells say, apart from when. Each distinct statement is read and checked once, as a study's evidence is."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sojourn.document import yaml
from sojourn.document.item import NUMBER, Item, collecting
from sojourn.errors import Fault, InputError, Place
from sojourn.evidence.actions import Effect, read_actions
from sojourn.evidence.observations import Observation, read_observation
from sojourn.model.reading import Definition
from sojourn.records.cells import MISSING
from sojourn.records.layout import matching, named

NOWHERE = Place()
UNKNOWN = "?"
Entry = dict[str, Any]


class Fact(NamedTuple):
    entry: Entry
    """As in a study file, less `at` or `during`."""
    lasting: bool
    meaning: Observation | Effect


class Facts(list[Fact]):
    def __init__(self, definition: Definition) -> None:
        super().__init__()
        self.definition = definition
        self._codes: dict[tuple[str, bool], int] = {}

    def code(self, entry: Entry, lasting: bool = False) -> int:
        """The position of the fact, which is added if it is new."""
        if (key := (repr(entry), lasting)) not in self._codes:
            scope, when = self.definition.scope, {"during": ["0", "1"]} if lasting else {"at": "0"}
            with collecting() as faults:
                item = Item(entry | when, faults)
                meaning = (
                    read_observation(scope, item)
                    if "node" in entry
                    else read_actions(self.definition.model, scope, item)[0].effect
                )
            self._codes[key] = len(self)
            self.append(Fact(entry, lasting, meaning))
        return self._codes[key]

    def about(self, node: str, lasting: bool = False, **sets: frozenset[int]) -> int:
        """The code of a plain observation, such as ``about("A", is_={0})``."""
        names = self.definition.model.nodes[node].states
        words = {key.removesuffix("_"): [names[state] for state in sorted(states)] for key, states in sets.items()}
        return self.code({"node": node} | {key: w[0] if len(w) == 1 else w for key, w in words.items()}, lasting)

    def node(self, text: str) -> str:
        return named("node", text, self.definition.model.visible, NOWHERE)

    def is_empty(self, node: str, text: str) -> bool:
        return text.casefold() in MISSING and not (text and self._state(node, text))

    def is_unknown(self, node: str, text: str) -> bool:
        return text == UNKNOWN and not self._state(node, text)

    def states(self, node: str, text: str) -> Any:
        """A state, several as `a|b` or `[a, b]`, or weights as `{a: 0.2, b: 0.8}`."""
        if state := self._state(node, text):
            return state
        value = _structure(text) if text[:1] in "[{" else text.split("|") if "|" in text else text
        if isinstance(value, dict):
            return {self.state(node, key): weight for key, weight in value.items()}
        return [self.state(node, name) for name in value] if isinstance(value, list) else self.state(node, value)

    def state(self, node: str, text: object) -> str:
        options = self.definition.model.nodes[node].states
        return self._state(node, str(text).strip()) or named("state", str(text), options, NOWHERE, node)

    def _state(self, node: str, text: str) -> str | None:
        options = self.definition.model.nodes[node].states
        if (state := matching(text, options, NOWHERE)) is None and NUMBER.fullmatch(number := text.replace(",", ".")):
            # Spreadsheets write the state 1 as 1.0, and 1.10 as 1.1.
            equal = [option for option in options if NUMBER.fullmatch(option) and float(option) == float(number)]
            return equal[0] if len(equal) == 1 else None
        return state

    def action(self, node: str, cells: Mapping[str, str]) -> int:
        """`do` is a state of the row's node, or pairs; `set` is pairs."""
        entry: Entry = {}
        if do := cells.get("do"):
            moves = {node: do} if node and self._state(node, do) else _pairs(do, node)
            entry["do"] = {(name := self.node(key)): self.state(name, state) for key, state in moves.items()}
        if "when" in cells:
            entry["when"] = cells["when"]
        if "set" in cells:
            entry["set"] = _pairs(cells["set"])
        return self.code(entry)


def _structure(text: str) -> Any:
    def refuse(fault: Fault) -> None:
        raise InputError(fault)

    return yaml.parse(text, "", refuse)


def _pairs(text: str, default: str = "") -> dict[str, str]:
    """`A=up, B=up` or `{A: up, B: up}`."""
    if text.startswith("{") and isinstance(value := _structure(text), dict):
        return {str(key): entry for key, entry in value.items()}
    pairs = [[word.strip() for word in re.split("[=:]", part, maxsplit=1)] for part in re.split("[,;]", text)]
    if all(len(pair) == 2 for pair in pairs):
        return {key: value for key, value in pairs}
    if default:
        return {default: text}
    raise InputError.at(NOWHERE, f"expected pairs such as A=up, B=up, not '{text}'")
