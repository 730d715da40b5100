"""Marks to observations: what is known between one row and the next."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sojourn.model.expressions import Array
from sojourn.records.columns import by_value, ordered, starts
from sojourn.records.facts import Facts
from sojourn.records.marks import Kind, Marks, support
from sojourn.records.rows import Rows
from sojourn.records.ties import untied

STATES = (Kind.WATCH, Kind.VISIT, Kind.LOST, Kind.PUT, Kind.CAME)


class Stated(NamedTuple):
    """Facts with their times, in order of unit and time. `until` is the time itself for a fact that does not last."""

    unit: Array
    time: Array
    until: Array
    fact: Array
    row: Array

    def where(self, keep: Array | slice) -> "Stated":
        return Stated(*(column[keep] for column in self))

    def joined(self, *others: "Stated") -> "Stated":
        whole = Stated(*map(np.concatenate, zip(self, *others, strict=True)))
        return whole.where(ordered(whole.unit, whole.time))


class Entered(NamedTuple):
    """States whose entry is timed exactly, and the jump that a visit in them stands for."""

    states: frozenset[int]
    node: str
    targets: frozenset[int]


def _neighbours(marks: Marks, unit: Array) -> tuple[Array, Array]:
    """Each mark's previous and next mark of the same node's state in the same unit, or -1."""
    chosen = np.flatnonzero(marks.kind <= max(STATES))
    chosen = chosen[np.argsort(marks.node[chosen].astype(np.min_scalar_type(marks.node.max(initial=0))), kind="stable")]
    linked = np.flatnonzero(~starts(marks.node[chosen], unit[chosen]))
    previous, following = np.full((2, unit.size), -1)
    previous[chosen[linked]], following[chosen[linked - 1]] = chosen[linked - 1], chosen[linked]
    return previous, following


def news(marks: Marks, rows: Rows, left: bool) -> Marks:
    """Without the marks that tell nothing new."""
    previous, following = _neighbours(marks, rows.unit[marks.row])
    if left:
        marks = marks._replace(fact=np.where((previous >= 0) & (following >= 0), marks.fact[following], marks.fact))
    keep = ~((marks.kind == Kind.CAME) & (previous >= 0))
    repeated = (previous >= 0) & (marks.fact == marks.fact[previous]) & (marks.kind == Kind.WATCH)
    return marks.where(keep & ~repeated)


def spells(marks: Marks, rows: Rows, facts: Facts, exact: Mapping[int, Entered], noisy: list[int]) -> Stated:
    """From marks that are all `news`."""
    names = list(facts.definition.model.nodes)
    unit, time, kind = rows.unit[marks.row], rows.time[marks.row], marks.kind
    previous, following = _neighbours(marks, unit)
    before = np.where(previous >= 0, marks.fact[previous], -1)

    def excluded(earlier: int, later: int) -> int:
        return min(earlier, later) >= 0 and support(facts, earlier).isdisjoint(support(facts, later))

    def entered(node: int, earlier: int, later: int) -> int:
        inside = [bool(seen := support(facts, code)) and seen <= exact[node].states for code in (earlier, later)]
        return inside[1] and (not inside[0] or excluded(earlier, later))

    same_time = (kind == Kind.VISIT) & (time == time[previous]) & ~np.isin(marks.node, noisy)
    compared = np.flatnonzero((previous >= 0) & ((kind == Kind.WATCH) | same_time))
    changes, entries = np.zeros((2, unit.size), bool)
    changes[compared] = by_value(excluded, before[compared], marks.fact[compared])
    if exact:
        timed = np.flatnonzero((kind == Kind.VISIT) & np.isin(marks.node, list(exact)) & ~changes & (time > 0))
        entries[timed] = by_value(entered, marks.node[timed], before[timed], marks.fact[timed])
    time, closes, jumps, results = untied(marks, unit, time, changes | entries | (kind == Kind.JUMP), facts)
    time[kind == Kind.CAME] = 0.0

    def stated(chosen: Array, fact: Array, start: Array = time, until: Array | None = None) -> Stated:
        end = start if until is None else until
        return Stated(unit[chosen], start[chosen], end[chosen], fact, rows.number[marks.row[chosen]])

    def lasting(chosen: Array) -> Array:
        return by_value(lambda code: facts.code(facts[code].entry, lasting=True), marks.fact[chosen])

    def change(node: int, earlier: int, later: int) -> int:
        return facts.about(names[node], from_=support(facts, earlier), to=support(facts, later))

    def entry(node: int, later: int) -> int:
        _, name, targets = exact[node]
        return facts.about(name, to=support(facts, later) if name == names[node] else targets)

    follow_up = np.zeros(len(rows.names))
    np.maximum.at(follow_up, rows.unit, rows.time)
    np.maximum.at(follow_up, unit, time)
    until = np.where(following >= 0, closes[following], follow_up[unit])
    seen = np.isin(kind, (Kind.WATCH, Kind.PUT, Kind.CAME))
    # An action puts a node in a state, but only a row of its own shows that anybody watches it.
    if (put := kind == Kind.PUT).any():
        subject = unit * len(names) + marks.node
        seen[put] = np.isin(subject[put], subject[np.isin(kind, (Kind.WATCH, Kind.JUMP))])
    stays = seen & ((until > time) | (results & (following < 0)))
    brief = (seen & ~stays & ~results) | (kind == Kind.VISIT)
    closing = stays & (following < 0) & (until > time)
    changed, began, plain = jumps & changes, jumps & entries, kind > max(STATES)
    return stated(changed, by_value(change, marks.node[changed], before[changed], marks.fact[changed])).joined(
        stated(began, by_value(entry, marks.node[began], marks.fact[began])),
        stated(brief, marks.fact[brief]),
        stated(plain, marks.fact[plain], until=np.fmax(time, np.where(kind == Kind.LITERAL, rows.until[marks.row], 0))),
        stated(stays, lasting(stays), until=until),
        stated(closing, marks.fact[closing], until),
    )
