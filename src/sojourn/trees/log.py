"""A maintenance log as a technician keeps it: what was found at each component, and what was done to it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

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
from sojourn.trees.log_history import Row, history

COMPONENT_WORDS = ("component", "part", "equipment", "item", "element")
FINDING_WORDS = ("status", "state", "condition", "finding", "findings", "result", "outcome", "action", "actions")
FINDING_COLUMNS = ("work", "work done", "event")
"""Whole names, since a "work order" or an "event number" is something else."""
REMARK_WORDS = ("comment", "comments", "remark", "remarks", "note", "notes", "recommendation", "planned", "next")
ANY_WORK = re.compile(r"\b(replac|renew|overhaul|repair|swap|exchang|fixed)")
WORK_DONE = re.compile(r"\b(replaced|renewed|overhauled|repaired|swapped|exchanged|fixed)\b")
MEANINGS = {
    word: meaning
    for meaning, words in {
        "new": "commissioned, installed, new",
        "up": "ok, up, good, working, running, pass, passed, started, restarted, in service",
        "failed": "failed, fail, failure, tripped",
        "down": "down, fault, faulty, broken, defective, not ok, nok",
        "still down": "still down",
        "renewed": "replaced, replacement, renewed, overhauled",
        "repaired": "repaired, repair, fixed",
        "": "inspected, inspection, checked, check, tested, test, note",
    }.items()
    for word in words.split(", ")
}


class Log(Evidence):
    """Evidence that remembers the rows from which it came."""

    rows: Sequence[Row] = ()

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
    headings = [name or f"column {number}" for number, name in enumerate(block.frame, 1)]
    columns, taken = {folded(column): column for column in headings}, {*map(folded, network.states), *NODE_NAMES}
    findings = [name for name in columns if name in FINDING_COLUMNS or _has_word(name, FINDING_WORDS)]
    components = [name for name in COMPONENT_WORDS if name in columns]
    components += [name for name in columns if _has_word(name, COMPONENT_WORDS) and name not in findings]
    if not components or not taken.isdisjoint(columns):
        return read_evidence(network, block, **options)
    if len(columns) < len(headings):
        raise InputError.at(block.whole, "two columns have the same name; rename or remove one")
    block = block._replace(frame=block.frame.set_axis(headings, axis=1))
    others = [name for name in columns if name not in (components[0], *findings)]
    findings += [name for name in others if not _has_word(name, REMARK_WORDS) and _has_findings(block, columns[name])]
    if not findings:
        raise InputError.at(block.whole, f"a log needs a column 'status' or 'action', and has {listed(block.frame)}")
    worded = [columns[name] for name in (components[0], *findings)]
    rows = list(_rows(tree, _timed(block, columns, worded, layout, network.time_unit), worded, layout))
    _refuse_unread_work(tree, block, [column for column in headings if column not in worded], rows)
    log = Log(*history(tree, rows, watched=not layout.visits))
    log.rows = rows
    return log


def _has_word(name: str, words: Sequence[str]) -> bool:
    return not set(re.split(r"[\W_]+", name)).isdisjoint(words)


def _words(cell: str) -> list[str]:
    return [word for word in re.split(r" ?[,;+&] ?| and ", folded(cell).rstrip(".")) if word not in cells.MISSING]


def _has_findings(block: Block, column: str) -> bool:
    """Whether any cell says something in the words of a log, and in no others."""
    by_cell = ({MEANINGS.get(word) for word in _words(text)} for text in cells.coded(block.frame[column]).texts)
    return any(None not in meanings and any(meanings) for meanings in by_cell)


def _refuse_unread_work(tree: Tree, block: Block, unread: list[str], rows: Sequence[Row]) -> None:
    """Free text cannot be trusted to mean a renewal, nor be passed over if it may."""
    worked = {(row.time, name) for row in rows if "renewed" in row.meanings for name in tree.above(row.element)}
    logged = {row.place for row in rows if (row.time, row.element) in worked}
    for column in unread:
        # Remarks often speak of work that is still to come.
        pattern = WORK_DONE if _has_word(folded(column), REMARK_WORDS) else ANY_WORK
        is_tick_box = WORK_DONE.search(folded(column))
        for number, text in zip(block.frame.index, cells.as_text(block.frame[column]), strict=True):
            is_ticked = is_tick_box and folded(text) not in ("", "no", "n", "false", "0", folded(column))
            if (is_ticked or pattern.search(folded(text))) and block.place(number) not in logged:
                raise InputError.at(
                    block.place(number),
                    f"'{shortened(text)}' in the column '{column}' may be work that this row does not log. If the "
                    "part was renewed, write 'replaced' in a column 'action'; if not, reword or remove this",
                )


def _timed(block: Block, columns: Mapping[str, str], worded: list[str], layout: Layout, time_unit: str) -> Rows:
    """In order of time."""
    for key in filter(layout.__getattribute__, ("exact_entry", "noisy", "start", "left")):
        raise InputError.at(block.whole, f"the option '{key}' is for records with nodes and states, and not for a log")
    time, date = _time_columns(block, columns, layout)
    for name in [folded(layout.id)] if layout.id else [*ID_NAMES, "asset", "system"]:
        if name in columns:
            column = cells.coded(block.frame[columns[name]])
            units = list(filter(None, column.texts))
            if len(units) > 1 and (name != "id" or len(units) < column.filled.sum()):  # Or it numbers the rows.
                remedy = "keep the rows of one, or rename the column if it means something else"
                raise InputError.at(block.whole, f"'{columns[name]}' names several systems ({listed(units)}); {remedy}")
    origin = columns.get(folded(layout.origin))
    roles = Roles(time, None, worded[0], {}, {name: name for name in worded}, {}, origin, False, date)
    return read_rows(block, roles, layout, time_unit, single=True)


def _time_columns(block: Block, columns: Mapping[str, str], layout: Layout) -> tuple[str, str | None]:
    """The column of times, and that of their dates if they are times of day."""
    names = [name for name in layout.time_names if name in columns]
    names = [name for name in names if not cells.is_blank(block.frame[columns[name]]).all()] or names
    if "date" in columns and set(names) - {"date"} == {"time"}:
        days, clock = (cells.as_text(block.frame[columns[name]]) for name in ("date", "time"))
        for number in days.index[(clock == "") & days.isin(days[clock != ""])]:  # Midnight would put it first.
            raise InputError.at(block.place(number), "other rows of this date have a time of day; give this one too")
        if clock.str.match(r"\d\d?:").any():
            return columns["time"], columns["date"]
    if len(times := [columns[name] for name in names]) != 1:
        raise InputError.at(block.whole, f"say with --time which of {listed(times or block.frame)} holds the time")
    return times[0], None


def _rows(tree: Tree, rows: Rows, worded: list[str], layout: Layout) -> Iterator[Row]:
    faults, block = list(rows.faults.values()), rows.block
    texts = [cells.coded(block.frame[name]) for name in worded]
    is_numbered = bool(np.isfinite(cells.numbers(block, block.frame.columns[0], layout)).any())
    has_start = is_numbered or layout.origin is not None
    for index, (time, number) in enumerate(zip(rows.time.tolist(), rows.number.tolist(), strict=True)):
        (name, *words), place = (column.texts[column.codes[index]] for column in texts), block.place(number)
        try:
            if meanings := {
                meaning for cell in zip(words, worded[1:], strict=True) for meaning in _meanings(*cell, place)
            }:
                element = named("component", name, tree.parents, place)
                has_start |= not time and element == tree.top and not meanings.isdisjoint(["new", "renewed"])
                yield Row(time, element, _plain(meanings, element in tree.events, time, place), place)
        except InputError as error:
            faults += error.faults
    if not faults and not has_start:
        remedy = f"begin with a row '{tree.top}, commissioned', or give that date as --origin"
        faults.append(Fault(block.whole, f"the log does not say when the system was new; {remedy}"))
    if faults:
        raise InputError(*faults)


def _meanings(cell: str, column: str, place: Place) -> Iterator[str]:
    for word in _words(cell):
        if word not in MEANINGS:
            fault = f"'{shortened(word)}' does not say whether the component works"
            remedy = f"under '{column}' write ok, failed, replaced or inspected, and move the rest to 'comments'"
            raise InputError.at(place, f"{fault}; {remedy}")
        yield from filter(None, [MEANINGS[word]])


def _plain(meanings: set[str], is_event: bool, time: float, place: Place) -> set[str]:
    """To repair a gate is to get it working, which says nothing of what was done to the events under it."""
    if not meanings.isdisjoint(["failed", "still down"]):
        meanings = meanings | {"down"}
    if meanings - {"failed", "still down"} == {"up", "down"}:
        raise InputError.at(place, "this row says both up and down; give each a row of its own")
    same = {"new": "renewed" if time else "up", "repaired": "renewed" if is_event else "up"}
    return {same.get(meaning, meaning) for meaning in meanings}
