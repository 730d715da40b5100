"""Rows with the same time. They happened in the order of the rows, an instant apart, unless they are one jump."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sojourn.errors import Place
from sojourn.evidence.actions import Effect
from sojourn.model.expressions import ALWAYS, Array, Values
from sojourn.records.columns import starts
from sojourn.records.facts import Facts
from sojourn.records.marks import Kind, Marks

FIRST_INSTANT = 2.0**-200
"""Stands for the spacing of floats at time 0, which is too small to compute with."""


class Untied(NamedTuple):
    time: Array
    closes: Array
    """When the node's earlier state was last known to hold."""
    jumps: Array
    results: Array
    """Marks that show what an action left behind."""


def untied(marks: Marks, unit: Array, time: Array, jumps: Array, facts: Facts) -> Untied:
    """`jumps` are the marks that differ from the node's last, or state a jump outright."""
    tie = np.cumsum(first := starts(unit, time)) - 1
    bounds = np.append(np.flatnonzero(first), time.size)
    moving = np.bincount(tie, jumps | (marks.kind == Kind.ACTION), bounds.size - 1) > 0
    chosen = np.flatnonzero(moving & (np.diff(bounds) > 1))
    result = Untied(time.copy(), time.copy(), jumps.copy(), np.zeros(time.size, bool))
    if not chosen.size:
        return result
    members = np.flatnonzero(np.isin(tie, chosen))
    subject = np.where(marks.kind == Kind.ACTION, marks.fact, marks.node)
    symbols = ((subject * len(Kind) + marks.kind) * 2 + jumps)[members].tolist()
    edges = np.append(0, np.cumsum(np.diff(bounds)[chosen])).tolist()
    order = cache(_Order(facts).of)
    slot, closes, last, jumping, results = np.concatenate([order(tuple(symbols[a:b])) for a, b in pairwise(edges)]).T
    stated = time[members]
    for target, position in (result.time, slot), (result.closes, closes):
        # Earlier ones move back, so that a question about the stated time sees them all.
        target[members] = np.where(
            stated > 0, stated - (last - position) * np.spacing(stated), position * FIRST_INSTANT
        )
    result.jumps[members], result.results[members] = jumping, results
    return result


class _Order:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.model = facts.definition.model
        self.names = list(self.model.nodes)
        self.reach = cache(lambda effect: {self.model.position[name] for name in effect.reach(self.model)})

    def follows(self, node: int, other: int) -> bool:
        """Whether a jump of the other node can take this one with it."""
        return node != other and node in self.reach(Effect(((self.names[other], 0),), ALWAYS, Values(), Place()))

    def of(self, symbols: Sequence[int]) -> Array:
        """For each mark: its instant, the instant that closes its past, the last instant, and two flags."""
        tie = [(symbol // 2 // len(Kind), Kind(symbol // 2 % len(Kind)), bool(symbol % 2)) for symbol in symbols]
        moved = {node for node, _, jumps in tie if jumps}
        rows, slot, leaders = [], 0, set()
        leader: int | None = None
        acted, marked, awaited = False, set[int](), set[int]()
        for subject, kind, jumps in tie:
            result = subject in awaited and kind in (Kind.WATCH, Kind.PUT, Kind.LOST)
            if kind == Kind.ACTION:
                acted, awaited = True, awaited | self.reach(self.facts[subject].meaning)
            elif result:
                awaited.discard(subject)
            else:
                leads = jumps and not any(self.follows(subject, o) and not self.follows(o, subject) for o in moved)
                apart = leads and leader is not None and not self.follows(subject, leader)
                if apart or (jumps and subject in marked) or (acted and (jumps or kind == Kind.VISIT)):
                    slot, leader, acted, marked, awaited = slot + 1, None, False, set(), set()
                if leads:
                    leader = subject
                    leaders.add(slot)
                if kind not in (Kind.CAME, Kind.LITERAL):
                    marked.add(subject)
            rows.append([slot, slot, 0, jumps and not result, result])
        for row, (subject, kind, _) in zip(rows, tie, strict=True):
            row[2] = slot
            alone = sum(other == subject and k != Kind.ACTION for other, k, _ in tie) == 1
            if (
                row[3]
                and kind == Kind.WATCH
                and alone
                and sum(self.follows(subject, o) for o in moved) > 1 < len(leaders)
            ):
                # Any of several jumps may have taken this node along, so it is seen only before and after them.
                row[0], row[1], row[3] = max(leaders), min(leaders), False
        return np.array(rows)
