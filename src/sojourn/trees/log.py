"""A maintenance log as a technician keeps it: what was found at each component, and what was done to it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from sojourn.api.builders import Entry
from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.api.records import read_evidence
from sojourn.engines.exact.posterior import Impossible
from sojourn.errors import Fault, InputError, Place, listed, shortened
from sojourn.formats.galileo import Tree
from sojourn.records import cells
from sojourn.records.layout import ID_NAMES, NODE_NAMES, Layout, Roles, folded, named
from sojourn.records.reading import whole_table
from sojourn.records.rows import Rows, read_rows
from sojourn.records.tables import Block
from sojourn.trees.diagnosis import just_after

COMPONENT_WORDS = ("component", "part", "equipment", "item", "element")
FINDING_WORDS = ("status", "state", "condition", "finding", "findings", "result", "outcome", "action", "actions")
FINDING_COLUMNS = ("work", "work done", "event")
"""Whole names, since a "work order" or an "event number" is something else."""
MEANINGS = {
    word: meaning
    for meaning, words in {
        "new": "commissioned, installed, new",
        "up": "ok, up, good, working, running, pass, passed, started, restarted, in service",
        "down": "failed, down, fail, failure, fault, faulty, broken, defective, tripped, not ok, nok",
        "renewed": "replaced, replacement, renewed, overhauled",
        "repaired": "repaired, repair, fixed",
        "": "inspected, inspection, checked, check, tested, test, note",
    }.items()
    for word in words.split(", ")
}


class _Row(NamedTuple):
    time: float
    element: str
    meanings: set[str]
    """Some of up, down and renewed."""
    place: Place


class Log(Evidence):
    """Evidence that remembers the rows from which it came."""

    rows: Sequence[_Row] = ()

    def blamed(self, error: Impossible) -> InputError:
        """In the log's own terms, at the rows of the first time that the tree cannot explain."""
        time = max((row.time for row in self.rows if row.time <= error.time), default=None)
        if not (rows := [row for row in self.rows if row.time == time]):
            return error
        elements = listed(dict.fromkeys(row.element for row in rows))
        message = (
            f"the tree cannot explain what is logged at this time for {elements}. "
            "Each failure and restart of the whole system needs a row, unless --visits is given, and so does each "
            "replacement, even of a part that another's failure took down"
        )
        return InputError.at(rows[0].place, message)


def table_evidence(tree: Tree, network: Network, source: Any, options: Mapping[str, Any]) -> Evidence:
    """A table with a column of components is a log. Any other holds records, as for any network."""
    block = whole_table(source, layout := Layout.of(options))
    columns, taken = {folded(column): column for column in block.frame}, {*map(folded, network.states), *NODE_NAMES}
    findings = [name for name in columns if name in FINDING_COLUMNS or _has_word(name, FINDING_WORDS)]
    components = [name for name in COMPONENT_WORDS if name in columns]
    components += [name for name in columns if _has_word(name, COMPONENT_WORDS) and name not in findings]
    if not components or not taken.isdisjoint(columns):
        return read_evidence(network, block, **options)
    if not findings:
        raise InputError.at(block.whole, f"a log needs a column 'status' or 'action', and has {listed(block.frame)}")
    worded = [columns[name] for name in (components[0], *findings)]
    rows = list(_rows(tree, _timed(block, columns, worded, layout, network.time_unit), worded, layout))
    log = Log(*_history(tree, rows, watched=not layout.visits))
    log.rows = rows
    return log


def _has_word(name: str, words: Sequence[str]) -> bool:
    return not set(re.split(r"[\W_]+", name)).isdisjoint(words)


def _timed(block: Block, columns: Mapping[str, str], worded: list[str], layout: Layout, time_unit: str) -> Rows:
    """In order of time."""
    for key in filter(layout.__getattribute__, ("exact_entry", "noisy", "start", "left")):
        raise InputError.at(block.whole, f"the option '{key}' is for records with nodes and states, and not for a log")
    if len(columns) < block.frame.shape[1] - sum(not name for name in block.frame):
        raise InputError.at(block.whole, "two columns have the same name; rename or remove one")
    if len(times := [columns[name] for name in layout.time_names if name in columns]) != 1:
        raise InputError.at(block.whole, f"say with --time which of {listed(times or block.frame)} holds the time")
    for name in [folded(layout.id)] if layout.id else [*ID_NAMES, "asset", "system"]:
        if name in columns:
            column = cells.coded(block.frame[columns[name]])
            units = list(filter(None, column.texts))
            if len(units) > 1 and (name != "id" or len(units) < column.filled.sum()):  # Or it numbers the rows.
                remedy = "keep the rows of one, or rename the column if it means something else"
                raise InputError.at(block.whole, f"'{columns[name]}' names several systems ({listed(units)}); {remedy}")
    origin = columns.get(folded(layout.origin))
    roles = Roles(times[0], None, worded[0], {}, {name: name for name in worded}, {}, origin, False)
    return read_rows(block, roles, layout, time_unit)


def _rows(tree: Tree, rows: Rows, worded: list[str], layout: Layout) -> Iterator[_Row]:
    faults, block = list(rows.faults.values()), rows.block
    texts = [cells.coded(block.frame[name]) for name in worded]
    is_numbered = bool(np.isfinite(cells.numbers(block, block.frame.columns[0], layout)).any())
    has_start = is_numbered or layout.origin is not None
    for index, (time, number) in enumerate(zip(rows.time.tolist(), rows.number.tolist(), strict=True)):
        (name, *words), place = (column.texts[column.codes[index]] for column in texts), block.place(number)
        try:
            if meanings := {meaning for text in words for meaning in _meanings(text, place)}:
                element = named("component", name, tree.parents, place)
                has_start |= not time and element == tree.top and not meanings.isdisjoint(["new", "renewed"])
                yield _Row(time, element, _plain(meanings, element in tree.events, time, place), place)
        except InputError as error:
            faults += error.faults
    if not faults and not has_start:
        remedy = f"begin with a row '{tree.top}, commissioned', or give that date as --origin"
        faults.append(Fault(block.whole, f"the log does not say when the system was new; {remedy}"))
    if faults:
        raise InputError(*faults)


def _meanings(cell: str, place: Place) -> Iterator[str]:
    for word in re.split(r" ?[,;+&] ?| and ", folded(cell).rstrip(".")):
        if word not in MEANINGS and word not in cells.MISSING:
            remedy = "write ok, failed, replaced or inspected, and move the rest to a column of comments"
            raise InputError.at(place, f"'{shortened(word)}' does not say whether the component works; {remedy}")
        yield from filter(None, [MEANINGS.get(word)])


def _plain(meanings: set[str], is_event: bool, time: float, place: Place) -> set[str]:
    """To repair a gate is to get it working, which says nothing of what was done to the events under it."""
    if meanings == {"up", "down"}:
        raise InputError.at(place, "this row says both up and down; give each a row of its own")
    same = {"new": "renewed" if time else "up", "repaired": "renewed" if is_event else "up"}
    return {same.get(meaning, meaning) for meaning in meanings}


def _history(tree: Tree, rows: Sequence[_Row], watched: bool) -> tuple[list[Entry], list[Entry]]:
    """The observations and the actions."""
    by_element, actions, renewed_at = defaultdict[str, list[_Row]](list), [], dict[str, float]()
    for row in rows:
        shows_result = row.meanings == {"up"} and renewed_at.get(row.element) == row.time
        later = just_after(just_after(row.time))  # The diagnosis may put the work itself off by an instant.
        by_element[row.element].append(row._replace(time=later) if shows_result else row)
        if "renewed" in row.meanings:
            events = list(tree.events) if row.element == tree.top else tree.below(row.element)
            actions.append({"at": row.time, "do": dict.fromkeys(events, "up")})
            renewed_at |= {name: row.time for event in events for name in tree.above(event)}
    seen = list(_watched(tree.top, by_element.pop(tree.top, []), rows[-1].time)) if watched and rows else []
    return seen + [entry for own in by_element.values() for entry in _inspected(own)], actions


def _inspected(rows: Sequence[_Row]) -> Iterator[Entry]:
    """Seen only at its rows, except that what was found down stays so until the renewal that its next row logs."""
    for (time, element, meanings, _), following in zip_longest(rows, rows[1:]):
        if meanings == {"up"} or "down" in meanings:
            yield {"node": element, "at": time, "is": "down" if "down" in meanings else "up"}
        waits = meanings == {"down"} and following and "renewed" in following.meanings
        if waits and following.time > just_after(time):
            yield {"node": element, "during": [just_after(time), following.time], "is": "down"}


def _watched(top: str, rows: Sequence[_Row], end: float) -> Iterator[Entry]:
    """The system is up from time 0 until a row says that it failed, and again from one that says that it works."""
    up_since: float | None = 0.0
    failed_at = None
    for time, _, meanings, _ in rows:
        if "down" in meanings:
            if up_since is not None and up_since < time:
                yield {"node": top, "during": [up_since, time], "is": "up"}
                yield {"node": top, "at": time, "to": "down"}
            elif time != failed_at:
                yield {"node": top, "at": time, "is": "down"}
            up_since, failed_at = None, time
        if up_since is None and meanings != {"down"}:
            up_since = just_after(time) if time == failed_at else time
    if up_since is not None:
        yield {"node": top, "during": [up_since, max(up_since, end)], "is": "up"}
