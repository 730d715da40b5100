"""Every place where a study names a node, a state, a parameter or a reward. The study may be half written."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from sojourn.document.item import INFINITY, NUMBER
from sojourn.errors import InputError, Place
from sojourn.model import durations, gates
from sojourn.model.expressions import quoted
from sojourn.model.parser import _TOKEN as TOKEN
from sojourn.model.parser import FUNCTIONS

Visit = Callable[[Any], Any]
Within = tuple[str | int, ...]

_KEYWORDS = frozenset({"and", "or", "not", "in", *FUNCTIONS, *INFINITY})


class Name(NamedTuple):
    kind: str
    """node, state, parameter, reward or query."""
    text: str
    node: str = ""
    """Whose state it is."""


def renamed(document: Mapping[str, Any], kind: str, old: str, new: str, node: str = "") -> dict[str, Any]:
    """A copy in which a node, a state of `node`, a parameter, a reward or a query has a new name everywhere."""
    shared = [name for key in ("nodes", "places", "parameters") for name in _mapping(document.get(key))]
    rewards, queries = _mapping(document.get("rewards")), _mapping(document.get("queries"))
    taken = {"state": states_of(document).get(node, ()), "reward": rewards, "query": queries}.get(kind, shared)
    if not new.strip():
        raise InputError.at(Place(), "a name cannot be empty")
    if new != old and new in taken:
        raise InputError.at(Place(), f"the name '{new}' is taken; choose another")
    target = Name(kind, old, node if kind == "state" else "")
    return _Walk(document, lambda name, _: new if name == target else name.text).study()


def mentions(document: Mapping[str, Any]) -> dict[str, dict[str, list[Within]]]:
    """For each node, its parents, and the entries of the node that name each, such as ``("rates", 2)``."""
    found: dict[str, dict[str, dict[Within, None]]] = defaultdict(lambda: defaultdict(dict))
    nodes = _mapping(document.get("nodes"))

    def note(name: Name, within: Within) -> str:
        if name.kind == "node" and within and name.text in nodes and name.text != within[0]:
            found[str(within[0])][name.text][within[1:]] = None
        return name.text

    _Walk({key: document.get(key) for key in ("nodes", "parameters")}, note).study()
    return {child: {parent: list(places) for parent, places in parents.items()} for child, parents in found.items()}


def states_of(document: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each node's states, those that a gate has by default included."""

    def listed(node: dict[str, Any]) -> list[str]:
        states = node.get("states", [] if node.keys().isdisjoint(gates.KINDS) else list(gates.STATES))
        return list(map(str, states)) if isinstance(states, list) else []

    return {name: listed(_mapping(node)) for name, node in _mapping(document.get("nodes")).items()}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _record(value: Any, visits: Mapping[str, Visit]) -> Any:
    """Keys that have no visit stay as they are."""
    return {k: visits[k](v) if k in visits else v for k, v in value.items()} if isinstance(value, dict) else value


def _each(visit: Visit) -> Visit:
    return lambda value: [_each(visit)(entry) for entry in value] if isinstance(value, list) else visit(value)


def _named(key: Visit, entry: Callable[[str, Any], Any] = lambda _, value: value) -> Visit:
    return lambda value: {key(k): entry(k, v) for k, v in value.items()} if isinstance(value, dict) else value


class _Walk:
    """Copies a study, with each name replaced by what `replace` makes of it."""

    def __init__(self, document: Mapping[str, Any], replace: Callable[[Name, Within], str]) -> None:
        self.document = dict(document)
        self.replace = replace
        self.nodes = _mapping(document.get("nodes"))
        self.parameters = _mapping(document.get("parameters"))
        self.listed = states_of(document)
        self.within: Within = ()
        self.node, self.parameter, self.reward = (self.names(kind) for kind in ("node", "parameter", "reward"))
        self.settings = _named(self.parameter)

    def names(self, kind: str, node: Any = "") -> Visit:
        def visit(value: Any) -> Any:
            return self.replace(Name(kind, value, str(node)), self.within) if isinstance(value, str) else value

        return _each(visit)

    def states(self, node: Any) -> Visit:
        """A state, a list of them, or states to expressions."""
        names = self.names("state", node)
        return lambda value: _named(names, lambda _, entry: self.expression(entry))(names(value))

    def jump(self, node: Any) -> dict[str, Visit]:
        return {"node": self.node, "from": self.states(node), "to": self.states(node), "when": self.expression}

    def study(self) -> dict[str, Any]:
        visits = {
            "parameters": self.settings,
            "set": self.settings,
            "nodes": _named(self.node, self.definition),
            "places": _named(str, lambda _, tokens: self.expression(tokens)),
            "transitions": _named(str, lambda _, transition: self.transition(transition)),
            "rewards": _named(self.reward, lambda _, terms: _each(self.term)(terms)),
            "evidence": _each(self.observation),
            "actions": _each(self.action),
            "queries": _named(self.names("query"), lambda _, query: self.query(query)),
            "layout": lambda layout: _record(layout, {"positions": _named(self.node)}),
        }
        return _record(self.document, visits)

    def definition(self, name: str, fields: Any) -> Any:
        states, expressions = self.states(name), _each(self.expression)
        rule = {**self.jump(name), "is": states, "rate": expressions, "matrix": expressions}
        rule |= dict.fromkeys(durations.RECORDS, _named(str, lambda _, value: self.expression(value)))

        def entries(key: str, visit: Visit, otherwise: Visit) -> Visit:
            return lambda value: (
                [self.located((name, key, i), visit, entry) for i, entry in enumerate(value)]
                if isinstance(value, list)
                else self.located((name, key), otherwise, value)
            )

        visits = {
            key: entries(key, lambda entry: _record(entry, rule), states) for key in ("rates", "table", "initial")
        }
        gate_input = partial(self.gate_input, name)
        visits |= {key: entries(key, gate_input, gate_input) for key in ("and", "or", "of")}
        visits["noisy_or"] = _named(
            lambda cause: self.located((name, "noisy_or", cause), gate_input, cause),
            lambda cause, chance: self.located((name, "noisy_or", cause), self.expression, chance),
        )
        visits |= {"states": states, "parents": entries("parents", self.node, self.node), "leak": self.expression}
        copy = _record(fields, visits)
        if isinstance(fields, dict) and "states" not in fields and states(self.listed[name]) != self.listed[name]:
            return {"states": states(self.listed[name]), **copy}
        return copy

    def located(self, within: Within, visit: Visit, value: Any) -> Any:
        self.within = within
        value, self.within = visit(value), ()
        return value

    def gate_input(self, gate: str, text: Any) -> Any:
        """A bare name stands for that node being in the state that is named like the gate's second."""
        if not (isinstance(text, str) and text in self.nodes):
            return self.expression(text)
        node = self.node(text)
        for tripped in self.listed[gate][1:2]:
            if (state := self.states(text)(tripped)) != self.states(gate)(tripped):
                return f"{_spelled(node)} == {quoted(state)}"
        return node

    def transition(self, fields: Any) -> Any:
        """Of a Petri net, in which only parameters are renamed."""
        arcs = dict.fromkeys(("inputs", "outputs", "inhibitors"), _named(str, lambda _, count: self.expression(count)))
        return _record(fields, arcs | dict.fromkeys(("rate", "servers", "weight", "priority", "when"), self.expression))

    def term(self, term: Any) -> Any:
        return _record(
            term, {**self.jump(_mapping(term).get("node")), "rate": self.expression, "amount": self.expression}
        )

    def observation(self, seen: Any) -> Any:
        node = _mapping(seen).get("node")
        claims = dict.fromkeys(("is", "is_not", "likelihood"), self.states(node))
        claims["shown"] = self.states(_mapping(seen).get("reading"))
        return _record(seen, {**self.jump(node), **claims, "reading": self.node})

    def action(self, action: Any) -> Any:
        do = _named(self.node, lambda node, state: self.states(node)(state))
        return _record(action, {"do": do, "when": self.expression, "set": self.settings})

    def query(self, query: Any) -> Any:
        visits = {
            **self.jump(_mapping(query).get("transitions")),
            **dict.fromkeys(("probability", "mean", "time_in", "reach", "time_until"), self.expression),
            **dict.fromkeys(("distribution", "transitions", "throughput", "isolate"), self.node),
            "reward": self.reward,
            "set": self.settings,
            "sensitivity": lambda names: names if names in ("all", "entries") else self.parameter(names),
        }
        return _record(query, visits)

    def expression(self, text: Any) -> Any:
        if not isinstance(text, str) or NUMBER.fullmatch(text):
            return text
        parts, done = [], 0
        for name, start, end in self.names_in(text):
            if (new := self.replace(name, self.within)) != name.text:
                parts += [text[done:start], quoted(new) if name.kind == "state" else _spelled(new)]
                done = end
        return "".join(parts) + text[done:]

    def names_in(self, text: str) -> Iterator[tuple[Name, int, int]]:
        """Read from the tokens alone, so that a fault in one part does not hide the names in the rest."""
        tokens = list(TOKEN.finditer(text))
        spelt = [token[0] for token in tokens] + [""] * 3
        i = 0
        while i < len(tokens):
            token, name = tokens[i], _text(tokens[i])
            i += 1
            operator = spelt[i : i + 2] if spelt[i : i + 2] == ["not", "in"] else spelt[i : i + 1]
            if token.lastgroup == "symbol":
                continue
            if name in self.nodes and operator[-1] in ("==", "!=", "in"):
                yield Name("node", name), *token.span()
                i += len(operator)
                listing = spelt[i] == "["
                i += listing
                while (last := i + (spelt[i] in ("-", "+"))) < len(tokens) and tokens[last].lastgroup != "symbol":
                    state = "".join(spelt[i:last]) + _text(tokens[last])
                    yield Name("state", state, name), tokens[i].start(), tokens[last].end()
                    i = last + 1
                    if not (listing and spelt[i] == ","):
                        break
                    i += 1
            elif token.lastgroup == "number" or spelt[i] == "(" or token[0] in ("and", "or", "not", "in"):
                continue
            elif name in self.parameters or name in self.nodes:
                yield Name("parameter" if name in self.parameters else "node", name), *token.span()


def _spelled(name: str) -> str:
    return f'"{name}"' if name in _KEYWORDS or NUMBER.fullmatch(name) else quoted(name)


def _text(token: re.Match[str]) -> str:
    return re.sub(r"\\([\\\"'])", r"\1", token[0][1:-1]) if token.lastgroup == "quoted" else token[0]
