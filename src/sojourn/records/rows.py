"""Whose each row of a table is, and when."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.errors import Fault, InputError, shortened
from sojourn.model.expressions import Array
from sojourn.records import cells
from sojourn.records.columns import ordered
from sojourn.records.layout import Layout, Roles, folded
from sojourn.records.tables import Block

LIKE_UNITS = r"patient|subject|participant|serial|mrn|\bpt"


class Rows(NamedTuple):
    """The rows that say something, in order of unit, then time, then their place in the table."""

    block: Block
    names: list[str]
    unit: Array
    time: Array
    until: Array
    number: Array
    faults: dict[int, Fault]
    """The first thing wrong with each unit that has any."""

    def report(self, wrong: Array, message: str, column: str | None = None) -> None:
        """Blame the units of these rows. `{}` in the message stands for the row's cell in the column."""
        wrong = np.flatnonzero(wrong) if wrong.dtype == bool else wrong
        texts = self.block.frame[column].to_numpy(object) if column and wrong.size else None
        for row in wrong[np.unique(self.unit[wrong], return_index=True)[1]].tolist():
            text = message if texts is None else message.replace("{}", shortened(str(texts[row]).strip()))
            unit = int(self.unit[row])
            self.faults.setdefault(unit, Fault(self.block.place(int(self.number[row]), self.names[unit]), text))


def read_rows(block: Block, roles: Roles, layout: Layout, time_unit: str, single: bool = False) -> Rows:
    """With `single`, the caller expects the rows of one unit."""
    ignored = block.frame.drop(columns=roles.columns)
    block = block._replace(frame=_dated(block.frame[roles.columns], roles))
    clock, dated = _clock(block, roles.time, layout)
    if (timeless := np.flatnonzero(np.isnan(clock))).size:
        cut = block.frame.iloc[timeless]
        blank = np.all([cells.is_blank(cut[name]) for name in cut], axis=0)
        repeated_header = (cut[roles.time].astype(str).str.strip() == roles.time).to_numpy(bool)
        kept = np.delete(np.arange(clock.size), timeless[blank | repeated_header])
        block, clock, ignored = block._replace(frame=block.frame.iloc[kept]), clock[kept], ignored.iloc[kept]
    frame = block.frame
    if not dated and not layout.time and folded(roles.time).startswith("date") and np.isfinite(clock).any():
        raise InputError.at(
            block.whole,
            f"the column '{roles.time}' holds numbers. If they are a spreadsheet's day numbers, format them as dates; "
            f"if they are times in the model's unit, say --time {roles.time}",
        )
    unit, names = cells.owners(frame[roles.id]) if roles.id else cells.Coded(np.zeros(len(frame), np.intp), [""])
    if not roles.id:
        _refuse_restarts(block, clock, ignored, bool(roles.wide))
        _refuse_mingling(block, ignored, single)
    order = _order(unit, clock)
    block, unit, clock = block._replace(frame=frame.iloc[order]), unit[order], clock[order]
    rows = Rows(block, names, unit, clock, np.full(clock.size, np.nan), block.frame.index.to_numpy(), {})
    if roles.id:
        nameless = ~cells.coded(block.frame[roles.id]).filled
        rows.report(nameless, f"the column '{roles.id}' is empty here; name the unit in every row")
        alike = pd.Index(list(map(cells.unit_key, names)), dtype=object).duplicated(keep=False)
        advice = "spell them alike, or rename one if they are different units"
        rows.report(alike[unit], f"'{{}}' is another unit's name but for letter case or '.0'; {advice}", roles.id)
    expected = "a date" if dated else "a number"
    rows.report(~np.isfinite(clock), f"expected {expected} in the column '{roles.time}', not '{{}}'", roles.time)
    until = rows.until
    if name := roles.keys.get("until"):
        until = cells.instants(block, block.frame[name], layout) if dated else _clock(block, name, layout)[0]
        unread = ~np.isfinite(until) & ~cells.is_blank(block.frame[name])
        rows.report(unread, f"expected {expected} in the column '{name}', not '{{}}'", name)
        rows.report(until < clock, f"this ends at {{}}, before it begins; '{name}' is the later time", name)
    origin = _origin(rows, roles, layout, dated)
    scale = cells.microseconds_in(time_unit, block) if dated or frame[roles.time].dtype.kind == "m" else 1.0
    with np.errstate(invalid="ignore"):
        rows = rows._replace(time=(clock - origin) / scale + 0.0, until=(until - origin) / scale)
    rows.report(rows.time < 0, "the time {} is before time 0, when the model starts; see --origin", roles.time)
    return rows._replace(time=np.where(np.isfinite(rows.time), rows.time, 0.0))


def _dated(frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """Times of day, joined to the dates beside them."""
    if not roles.date or not any(":" in str(cell)[:3] for cell in frame[roles.time].head(100)):
        return frame
    days, times = (cells.as_text(frame[name]) for name in (roles.date, roles.time))
    joined = days.str.removesuffix(" 00:00:00") + " " + times
    return frame.assign(**{roles.time: joined.str.strip()})


def _clock(block: Block, name: str, layout: Layout) -> tuple[Array, bool]:
    """The column as numbers or as dates, whichever reads more of it."""
    if (column := block.frame[name]).dtype.kind == "m":
        return (column / pd.Timedelta(1, "us")).to_numpy(float, na_value=np.nan), False
    values = cells.numbers(block, name, layout)
    if (read := np.isfinite(values).sum()) * 2 < values.size:
        dates = cells.instants(block, column, layout)
        if np.isfinite(dates).sum() > read:
            return dates, True
    return values, False


def _order(unit: Array, clock: Array) -> Array | slice:
    """A log with the newest row first is read from the bottom, so that its ties keep their order."""
    if isinstance(order := ordered(unit, clock), slice):
        return order
    by_unit = np.argsort(unit, kind="stable")
    with np.errstate(invalid="ignore"):
        steps = np.diff(clock[by_unit])[np.diff(unit[by_unit]) == 0]
    return np.lexsort((-np.arange(unit.size), clock, unit)) if (steps < 0).any() and not (steps > 0).any() else order


def _refuse_restarts(block: Block, clock: Array, ignored: pd.DataFrame, wide: bool) -> None:
    """Several units would otherwise be read as one whose rows are out of order."""
    falls, rises = clock[1:] < clock[:-1], clock[1:] > clock[:-1]
    for name, column in ignored.items() if falls.any() and rises.any() else ():
        codes, names = cells.coded(column)
        same = codes[1:] == codes[:-1]
        # Each of its values holds one run of rows, within which time only rises or only falls.
        is_runs = "" not in names and 2 * len(names) <= codes.size and np.count_nonzero(~same) == len(names) - 1
        if is_runs and not (falls[same].any() and rises[same].any()):
            raise InputError.at(
                block.whole,
                f"time starts again where the column '{name}' changes. If it tells units apart, say --id '{name}'; "
                "if all rows are of one unit, sort them by time",
            )
    if wide and clock.size and (again := np.flatnonzero((clock[1:] == clock[0]) & (clock[:-1] > clock[0]))).size:
        raise InputError.at(
            block.place(block.frame.index[again[0] + 1]),
            "time starts again here, as if for another unit; name the column that tells units apart with --id",
        )


def _refuse_mingling(block: Block, ignored: pd.DataFrame, single: bool) -> None:
    """Where the rows of several units are sorted by time, only a column that is full of repeated names shows it."""
    for name, column in ignored.items():
        if not single or re.search(LIKE_UNITS, folded(name)):
            codes, names = cells.coded(column)
            if "" not in names and 1 < len(names) < codes.size:
                raise InputError.at(
                    block.whole,
                    f"no column is known to tell units apart, and '{name}' could. If it does, say --id '{name}'; "
                    "if all rows are of one unit, remove that column or add one named 'id'",
                )


def _origin(rows: Rows, roles: Roles, layout: Layout, dated: bool) -> Array | float:
    """What the clock showed at each unit's time 0."""
    block, first = rows.block, layout.origin == "first" and not roles.origin
    if first or (layout.origin is None and dated):
        return pd.Series(rows.time).groupby(rows.unit).transform("min").to_numpy()
    if layout.origin is None:
        return 0.0
    given = block if roles.origin else Block(pd.DataFrame({"": [layout.origin]}))
    name = roles.origin or ""
    origin = cells.instants(given, given.frame[name], layout) if dated else cells.numbers(given, name, layout)
    if not roles.origin:
        if not np.isfinite(origin[0]):
            kind = "date" if dated else "number"
            raise InputError.at(block.whole, f"the origin '{layout.origin}' is neither a {kind}, a column nor 'first'")
        return float(origin[0])
    by_unit = pd.Series(origin).groupby(rows.unit)
    earliest = by_unit.transform("min").to_numpy()
    rows.report(
        ~np.isfinite(earliest) | (origin > earliest), f"the unit needs one origin in '{name}', not '{{}}'", name
    )
    return earliest
