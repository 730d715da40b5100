"""The cells of a table, long or wide, as one list of marks in the order in which they happened."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.errors import InputError
from sojourn.evidence.actions import Effect
from sojourn.evidence.observations import Point, Transition
from sojourn.model.expressions import Array
from sojourn.records import cells
from sojourn.records.columns import first_of_each, groups, starts
from sojourn.records.facts import NOWHERE, Facts
from sojourn.records.layout import ACTION_KEYS, OBSERVATION_KEYS, Layout, Roles, folded
from sojourn.records.rows import Rows


class Kind(IntEnum):
    WATCH = 0
    """The node is in these states from now until its next mark."""
    VISIT = 1
    LOST = 2
    """The node is watched no longer."""
    PUT = 3
    """As WATCH, but an action or a jump that has a mark of its own brought it there."""
    CAME = 4
    """Where a jump came from: the node was there since time 0, unless it has an earlier mark."""
    JUMP = 5
    ACTION = 6
    LITERAL = 7


class Marks(NamedTuple):
    row: Array
    kind: Array
    node: Array
    fact: Array

    def where(self, keep: Array | slice) -> "Marks":
        return Marks(*(column[keep] for column in self))


Mark = tuple[Kind, int, int]


def read_marks(rows: Rows, roles: Roles, layout: Layout, facts: Facts) -> Marks:
    frame, reader = rows.block.frame, _Reader(facts, layout, roles)
    parts = [Marks(*np.zeros((4, 0), np.intp))]
    for node, column in roles.wide.items():
        codes, texts = cells.coded(frame[column])
        news = np.arange(codes.size)
        if not (layout.visits or node in layout.noisy or roles.keys or roles.left):
            news = np.flatnonzero(starts(rows.unit, codes))
        parts += reader.marks(rows, news, codes[news], [{"node": node, "state": text} for text in texts])
    columns = {key: cells.coded(frame[name]) for key, name in {"node": roles.node, **roles.keys}.items() if name}
    if "until" in columns:
        columns["until"] = cells.Coded(np.isfinite(rows.until).astype(np.intp), ["", "until"])
    if columns:
        combined = np.zeros(len(frame), np.intp)
        for codes, texts in columns.values():
            combined = pd.factorize(combined * len(texts) + codes)[0]
        examples = first_of_each(combined).tolist()
        distinct = [{key: texts[codes[row]] for key, (codes, texts) in columns.items()} for row in examples]
        parts += reader.marks(rows, np.arange(combined.size), combined, distinct)
    marks = Marks(*map(np.concatenate, zip(*parts, strict=True)))
    return marks.where(np.argsort(marks.row, kind="stable"))


class _Reader:
    def __init__(self, facts: Facts, layout: Layout, roles: Roles) -> None:
        self.facts = facts
        self.layout = layout
        self.position = facts.definition.model.position
        self.literal = layout.visits or "is" in roles.keys or folded(roles.time) == "at"
        """Whether a jump says nothing about the time around it."""

    def marks(self, rows: Rows, chosen: Array, codes: Array, distinct: list[dict[str, str]]) -> Iterator[Marks]:
        read: list[list[Mark]] = []
        problems = {}
        for code, row in enumerate(distinct):
            try:
                read.append(list(self.row({key: text for key, text in row.items() if text})))
            except InputError as error:
                read.append([])
                problems[code] = error.faults[0].message
        if problems:
            for code, where in groups(codes):
                if code in problems:
                    rows.report(chosen[where], problems[code])
        for depth in range(max(map(len, read), default=0)):
            kind, node, fact = np.array([marks[depth] if depth < len(marks) else (-1, 0, 0) for marks in read]).T
            present = codes[keep := kind[codes] >= 0]
            yield Marks(chosen[keep], kind[present], node[present], fact[present])

    def row(self, row: Mapping[str, str]) -> Iterator[Mark]:
        facts = self.facts
        node = facts.node(row["node"]) if "node" in row and row["node"].casefold() not in cells.MISSING else ""
        node = row["node"] if row.get("node") in self.position else node
        said = {
            k: t for k, t in row.items() if not (facts.is_empty(node, t) if node else t.casefold() in cells.MISSING)
        }
        if row.get("jumps", "").casefold() == "none":
            said["jumps"] = "none"
        observed = {key: said[key] for key in ("state", *OBSERVATION_KEYS) if key in said}
        if observed and not node:
            raise InputError.at(NOWHERE, "this row does not say which node it is about")
        if "state" in observed and "until" not in said:
            yield from self.state(node, observed.pop("state"))
        elif "state" in observed:
            observed["is"] = observed.pop("state")
        if observed:
            yield from self.observation(node, observed, "until" in said)
        if any(key in said for key in ACTION_KEYS):
            yield from self.action(node, said)

    def state(self, node: str, text: str) -> Iterator[Mark]:
        watched = not (self.layout.visits or node in self.layout.noisy)
        if self.facts.is_unknown(node, text):
            yield from [(Kind.LOST, self.position[node], -1)] * watched
            return
        states = self.facts.states(node, text)
        if watched and isinstance(states, dict):
            raise InputError.at(NOWHERE, "a change seen as it happens has no probabilities; use --visits, or 'is'")
        if isinstance(states, dict):
            yield from self.observation(node, {"is": text}, False)
        else:
            yield (
                Kind.WATCH if watched else Kind.VISIT,
                self.position[node],
                self.facts.code({"node": node, "is": states}),
            )

    def observation(self, node: str, observed: Mapping[str, str], lasting: bool) -> Iterator[Mark]:
        facts, position = self.facts, self.position[node]
        entry = {key: text.lower() if key == "jumps" else facts.states(node, text) for key, text in observed.items()}
        code = facts.code({"node": node, **entry}, lasting)
        if isinstance(seen := facts[code].meaning, Point) and seen.is_uncertain and node in self.layout.noisy:
            raise InputError.at(
                NOWHERE, f"a noisy reading has no probabilities; give {node} weights under 'likelihood'"
            )
        if not isinstance(seen, Transition):
            yield Kind.LITERAL, position, code
            return
        watched = not self.literal and "to" in entry and not seen.is_uncertain
        if watched and "from" in entry:
            yield Kind.CAME, position, facts.about(node, is_=seen.jump.sources)
        yield Kind.JUMP, position, code
        if watched:
            yield Kind.PUT, position, facts.about(node, is_=seen.jump.targets)

    def action(self, node: str, said: Mapping[str, str]) -> Iterator[Mark]:
        code, definition = self.facts.action(node, said), self.facts.definition
        yield Kind.ACTION, -1, code
        if isinstance(effect := self.facts[code].meaning, Effect) and not self.literal and "when" not in said:
            for name, state in effect.do:
                if name in definition.model.visible and (name, state) not in definition.scope.fleeting:
                    yield Kind.PUT, self.position[name], self.facts.about(name, is_=frozenset([state]))


def support(facts: Facts, code: int) -> frozenset[int]:
    """The states that a mark of a node's state allows."""
    return seen.alternatives.support if code >= 0 and isinstance(seen := facts[code].meaning, Point) else frozenset()
