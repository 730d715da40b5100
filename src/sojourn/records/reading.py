"""The one reader of records: from a table to the histories of its units."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sojourn.errors import InputError
from sojourn.model import rules
from sojourn.model.expressions import Array
from sojourn.model.reading import Definition
from sojourn.records import cells
from sojourn.records.columns import ends, starts
from sojourn.records.facts import NOWHERE, Facts
from sojourn.records.histories import Covariates, Histories
from sojourn.records.layout import Layout, Roles, roles_of, several
from sojourn.records.marks import read_marks
from sojourn.records.rows import Rows, read_rows
from sojourn.records.spells import Entered, news, spells
from sojourn.records.starts import started_as_seen, without_unclear_starts
from sojourn.records.tables import Block, blocks

IDLE_SHARE = 0.1
"""Of rows that show no change, beyond which a log looks like visits."""


def whole_table(source: Any, layout: Layout) -> Block:
    parts = list(blocks(source, layout))
    return parts[0] if len(parts) == 1 else parts[0]._replace(frame=pd.concat([part.frame for part in parts]))


def roles_in(block: Block, layout: Layout, definition: Definition) -> Roles:
    if hasattr(definition.model, "net"):
        raise InputError.at(block.whole, "records are read for the nodes of a network, and this model is a Petri net")
    return roles_of(list(block.frame.columns), layout, definition.model.visible, definition.parameters, block.whole)


def read_histories(
    block: Block, layout: Layout, definition: Definition, time_unit: str, single: bool = False
) -> Histories:
    facts = Facts(definition)
    layout = replace(layout, noisy=frozenset(_noisy_node(facts, name) for name in layout.noisy))
    roles = roles_in(block, layout, definition)
    exact = _exact_entries(facts, layout, roles)
    rows = read_rows(block, roles, layout, time_unit, single)
    noisy = [definition.model.position[name] for name in layout.noisy]
    marks = news(read_marks(rows, roles, layout, facts), rows, roles.left)
    stated = spells(marks, rows, facts, exact, noisy)
    covariates = _covariates(rows, roles, layout)
    if layout.start == "seen":
        stated = started_as_seen(without_unclear_starts(stated, rows, facts, layout.noisy), facts, covariates.names)
    first, last = np.zeros((2, len(rows.names)))
    opening, closing = starts(stated.unit), ends(rows.unit)
    first[stated.unit[opening]], last[rows.unit[closing]] = stated.time[opening], rows.time[closing]
    np.maximum.at(last, stated.unit, stated.until)
    sound = np.ones(len(rows.names), bool)
    sound[list(rows.faults)] = False
    stated, covariates = stated.where(sound[stated.unit]), covariates.where(sound[covariates.unit])
    source, notes = Block(pd.DataFrame(), block.file), () if layout.visits else _like_visits(rows, marks.row)
    return Histories(
        rows.names, stated, list(facts), covariates, frozenset(layout.noisy), first, last, rows.faults, source, notes
    )


def _like_visits(rows: Rows, telling: Array) -> tuple[str, ...]:
    """A log of changes needs a row without one only to end a unit's follow-up."""
    idle = np.count_nonzero((np.bincount(telling, minlength=rows.unit.size) == 0) & ~ends(rows.unit))
    if idle < IDLE_SHARE * rows.unit.size or not idle:
        return ()
    return (
        f"The rows were read as changes, seen as they happened, but {idle:,} of {rows.unit.size:,} show none. If they "
        "are visits, with nothing known between them, these rates are biased: use 'fit' with --visits.",
    )


def _noisy_node(facts: Facts, text: str) -> str:
    nodes = facts.definition.model.nodes
    node = nodes[facts.node(text)]
    is_read = any(node.name in other.parents | other.initial_parents for other in nodes.values())
    if not node.immediate or len(node.parents) != 1 or is_read:
        raise InputError.at(
            NOWHERE, f"{node.name} cannot be a noisy reading: that is a node with a 'table', one parent and no children"
        )
    return node.name


def _exact_entries(facts: Facts, layout: Layout, roles: Roles) -> dict[int, Entered]:
    """A noisy reading times its parent's entry, whichever of the two was named."""
    model, exact = facts.definition.model, dict[int, Entered]()
    for text, given in layout.exact_entry.items():
        node = model.nodes[facts.node(text)]
        states = frozenset(node.states.index(facts.state(node.name, state)) for state in several(given))
        entries = {node.name: Entered(states, node.name, states)}
        for reading in layout.noisy:
            [parent] = model.nodes[reading].parents
            size = len(model.nodes[parent].states)
            possible = rules.possible(model.nodes[reading].table, {parent: np.arange(size)})
            causes = [frozenset(np.flatnonzero(np.broadcast_to(row, size)).tolist()) for row in possible]
            sure = frozenset(shown for shown, own in enumerate(causes) if own and own <= states)
            if shown := states if reading == node.name else sure if parent == node.name else None:
                entries[reading] = Entered(shown, parent, frozenset[int]().union(*(causes[state] for state in shown)))
        if roles.wide and roles.wide.keys().isdisjoint(entries):
            raise InputError.at(
                NOWHERE, f"the entry of {node.name} is to be timed exactly, but no column shows it for certain"
            )
        exact |= {model.position[name]: entered for name, entered in entries.items()}
    return exact


def _covariates(rows: Rows, roles: Roles, layout: Layout) -> Covariates:
    """An empty cell keeps the unit's last value, or before the first takes that."""
    if not roles.covariates:
        return Covariates((), np.zeros(0, np.intp), np.zeros(0), np.zeros((0, 0)))
    columns = []
    for name in roles.covariates.values():
        values = cells.numbers(rows.block, name, layout)
        if (unread := np.flatnonzero(~np.isfinite(values))).size:
            wrong = unread[~cells.is_blank(rows.block.frame[name].iloc[unread])]
            rows.report(wrong, f"the column '{name}' sets a parameter, so it holds numbers, not '{{}}'", name)
            values = pd.Series(values).groupby(rows.unit).ffill().groupby(rows.unit).bfill().to_numpy()
            rows.report(np.isnan(values), f"the unit has no value of '{name}' in any row")
        columns.append(values)
    every = Covariates(tuple(roles.covariates), rows.unit, rows.time, np.column_stack(columns))
    every = every.where(ends(every.unit, every.time))
    changing = every.where(starts(every.unit, *every.values.T))
    return changing._replace(time=np.where(starts(changing.unit), 0.0, changing.time))
