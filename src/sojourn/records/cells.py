"""Columns of cells as names, numbers and dates, however a spreadsheet spelt them."""

import datetime
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sojourn.errors import InputError, listed, shortened
from sojourn.model.expressions import Array
from sojourn.records.layout import Layout, folded
from sojourn.records.tables import Block

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", ".", "-"})
"""Cells that say nothing, unless the node has a state of that name."""

_DAY = 86400.0
SECONDS = {
    name: seconds
    for names, seconds in (
        ("ms millisecond", 1e-3),
        ("s sec second", 1.0),
        ("min minute", 60.0),
        ("h hr hour", 3600.0),
        ("d day", _DAY),
        ("wk week", 7 * _DAY),
        ("mo month", 365.25 / 12 * _DAY),
        ("a y yr year", 365.25 * _DAY),
    )
    for name in names.split()
}

_SPACERS = "' \xa0\u202f"
_NUMBER = f"[-+]?(?:[0-9][0-9.,{_SPACERS}]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMERIC_DATE = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})(?!\d)"


class Coded(NamedTuple):
    """Each cell as an index into the distinct texts."""

    codes: Array
    texts: list[str]

    @property
    def filled(self) -> Array:
        return np.array([bool(text) for text in self.texts], bool)[self.codes]


def coded(column: pd.Series) -> Coded:
    codes, values = pd.factorize(column)
    if codes.min(initial=0) < 0:  # Looking for gaps first would take as long again.
        codes, values = pd.factorize(column, use_na_sentinel=False)
    texts = [value.strip() if type(value) is str else _text(value) for value in values.tolist()]
    if len(set(texts)) == len(texts):
        return Coded(codes, texts)
    merged, distinct = pd.factorize(np.array(texts, object))
    return Coded(merged[codes], distinct.tolist())


def owners(column: pd.Series) -> Coded:
    """The unit of each row. One that names none is taken with the row above, which it most likely continues."""
    codes, names = units = coded(column)
    if "" not in names:
        return units
    codes, used = pd.factorize(codes[np.maximum.accumulate(np.where(units.filled, np.arange(codes.size), 0))])
    return Coded(codes, [names[code] for code in used.tolist()])


def unit_key(name: str) -> str:
    """The same for names that are probably one unit's."""
    return name.casefold().removesuffix(".0")


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # A column of whole numbers with a gap in it.
        return str(int(value))
    return "" if pd.isna(value) is True else str(value).strip()


def as_text(column: pd.Series) -> pd.Series:
    """With what says nothing left empty."""
    cells = coded(column)
    texts = np.array(["" if text.casefold() in MISSING else text for text in cells.texts], object)
    return pd.Series(texts[cells.codes], column.index, dtype="string")


def is_blank(column: pd.Series) -> Array:
    return (as_text(column) == "").to_numpy(bool)


def numbers(block: Block, name: str, layout: Layout) -> Array:
    """NaN for a cell that is empty or holds no number."""
    column = block.frame[name]
    if column.dtype.kind in "mM":
        return np.full(len(column), np.nan)
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)
    if block.separator != ";" and layout.decimal != ",":
        try:
            return column.to_numpy(object).astype(float)
        except (ValueError, TypeError):
            pass
    # A workbook may mix numbers with numbers typed as text, and only the text has a spelling.
    is_number = np.array([type(cell) in (float, int) for cell in column.tolist()], bool)
    texts = as_text(column.mask(is_number, ""))
    texts = texts.where(texts.str.fullmatch(_NUMBER), "")
    mark = layout.decimal or _decimal_mark(block, name, texts)
    grouping = f"[{'.' if mark == ',' else ','}{_SPACERS}]"
    whole = f"(?:[0-9]+|[0-9]{{1,3}}(?:{grouping}[0-9]{{3}})+)"
    valid = texts.str.fullmatch(f"[-+]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?")
    digits = texts.where(valid, "nan").str.replace(grouping, "", regex=True).str.replace(mark, ".")
    return np.where(is_number, column.to_numpy(object), digits.to_numpy(object)).astype(float)


def _decimal_mark(block: Block, name: str, texts: pd.Series) -> str:
    """A mark is surely decimal where it cannot be grouping thousands."""
    holds = {mark: texts.str.contains(mark, regex=False) for mark in ".,"}
    grouped = {
        mark: texts.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d\d\d)+(?:[^{mark}\d]\d*)?") for mark in ".,"
    }
    last = {mark: texts.str.contains(rf"^[^{mark}]*[{mark}]\d*(?:[eE][-+]?\d+)?$") for mark in ".,"}
    sure = {mark: int((last[mark] & ~grouped[mark]).sum()) for mark in ".,"}
    if any(sure.values()):
        return max(sure, key=sure.__getitem__)
    doubtful = last[","] | (last["."] & (block.separator == ";"))
    if doubtful.any() and not (grouped[","] & ~last[","]).any() and not (grouped["."] & ~last["."]).any():
        row = int(np.argmax(doubtful))
        raise InputError.at(
            block.place(texts.index[row]),
            f"'{texts.iloc[row]}' in the column '{name}' may have decimals or thousands; give the mark: --decimal",
        )
    return "," if (holds["."] & ~last["."]).any() and not (holds[","] & ~last[","]).any() else "."


def instants(block: Block, column: pd.Series, layout: Layout) -> Array:
    """Dates in microseconds, as floats; NaN for a cell that holds none."""
    if column.dtype.kind != "M":
        cells = coded(column)
        texts = pd.Series(cells.texts, dtype="string")
        parts = texts.str.extract(_NUMERIC_DATE).astype(float)
        if parts[0].notna().any():
            day_first = _is_day_first(block, column, cells, parts, layout)
            texts = texts.str.replace(_NUMERIC_DATE, r"\2/\1/\3" if day_first else r"\1/\2/\3", regex=True)
            texts = texts.mask(parts[int(day_first)] > 12, "")
        # A bare number or a time of day is no date, though a lenient parser would make it one.
        texts = texts.where(texts.str.contains(r"\d[-/.]\d+[-/.]\d|\d.*[A-Za-z]{3}.*\d|[A-Za-z]{3}.*\d\W+\d"), "")
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
            for spelling in (None, "mixed"):
                if (rest := dates.isna() & (texts != "")).any():
                    dates[rest] = pd.to_datetime(texts[rest], format=spelling, errors="coerce", utc=True)
        column = dates.iloc[cells.codes]
    elapsed = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz=datetime.UTC).as_unit("us")
    return (elapsed / pd.Timedelta(1, "us").as_unit("us")).to_numpy(float, na_value=np.nan)


def _is_day_first(block: Block, column: pd.Series, cells: Coded, parts: pd.DataFrame, layout: Layout) -> bool:
    if layout.dates:
        return layout.dates == "dmy"
    days, months = (parts[0] > 12).any(), (parts[1] > 12).any()
    differing = np.flatnonzero(parts[0].notna() & (parts[0] != parts[1]))
    if days != months or not differing.size:
        return bool(days)
    if not months and all(re.match(r"\d+\.", cells.texts[code]) for code in differing):
        return True  # Nobody writes the month first with points.
    raise InputError.at(
        block.place(column.index[np.argmax(cells.codes == differing[0])]),
        f"in '{shortened(cells.texts[differing[0]])}' the day may come first or second; give --dates dmy or mdy",
    )


def microseconds_in(time_unit: str, block: Block) -> float:
    """The unit may be a multiple, as in "1000 hours"."""
    multiple = re.match(r"[1-9][0-9]{0,15}(?:e[0-9]{1,2})? ?", name := folded(time_unit))
    count, name = (float(multiple[0]), name[multiple.end() :]) if multiple else (1.0, name)
    if seconds := SECONDS.get(name) or SECONDS.get(name.removesuffix("s")):
        return count * seconds * 1e6
    known = listed(unit for unit in SECONDS if len(unit) > 3 or unit == "day")
    has = f"'{time_unit}' is not a length of time" if time_unit else "there is none"
    message = f"dates are converted by the model's 'time_unit' (for a fault tree, --time-unit), and {has}"
    raise InputError.at(block.whole, f"{message}; use one of {known}, or a multiple such as '1000 hours'")
