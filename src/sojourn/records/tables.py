"""Files and DataFrames as blocks of cells under a header. A block's index holds the numbers of its rows."""

import csv
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sojourn.errors import InputError, Place, listed, shortened
from sojourn.files import permitted, read_bytes
from sojourn.records.layout import ID_NAMES, Layout, folded, named

BLOCK_ROWS = 100_000
MAX_TITLE_ROWS = 50
MAX_LINE = 2**20
SEPARATORS = ",;\t|"
TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet", ".json")


class Block(NamedTuple):
    frame: pd.DataFrame
    file: str = ""
    separator: str = ""

    def place(self, row: int = 0, unit: str = "") -> Place:
        """Rows of a file are numbered as an editor shows them, and those of a DataFrame from 0."""
        path = f"row {row}" if row >= 0 and not self.file else ""
        return Place(self.file, max(row, 0), ", ".join(filter(None, [unit and f"unit {shortened(unit)}", path])))

    @property
    def whole(self) -> Place:
        return Place(self.file)


def blocks(source: Any, layout: Layout) -> Iterator[Block]:
    """At least one block. A folder, a list or a mapping of tables holds a unit in each."""
    if isinstance(source, Block):
        yield source
    elif hasattr(source, "to_pandas"):
        yield from blocks(source.to_pandas(), layout)
    elif isinstance(source, pd.DataFrame):
        yield Block(_headed(source.reset_index(drop=not any(source.index.names)), None))
    elif isinstance(source, str | os.PathLike) and not os.path.isdir(permitted(source)):
        yield from _file(Path(source), layout)
    elif isinstance(source, str | os.PathLike):
        paths = sorted(path for path in Path(source).iterdir() if path.suffix.lower() in SUFFIXES)
        yield _stacked({path.stem: path for path in paths}, layout, str(source))
    elif isinstance(source, dict | list | tuple):
        yield _stacked(source if isinstance(source, dict) else dict(enumerate(source)), layout, "")
    else:
        raise TypeError(f"records are a path, a DataFrame or a list of them, not {type(source).__name__}")


def _stacked(tables: dict[Any, Any], layout: Layout, folder: str) -> Block:
    parts = [(name, block) for name, table in tables.items() for block in blocks(table, layout)]
    if not parts:
        raise InputError.at(Place(folder), f"there are no tables here; they end with {listed(SUFFIXES)}")
    frame = pd.concat([block.frame for _, block in parts])
    if not layout.id and not any(folded(column) in ID_NAMES for column in frame):
        frame["id"] = pd.Index([str(name) for name, _ in parts]).repeat([len(block.frame) for _, block in parts])
    return Block(frame, folder, parts[0][1].separator)


def _file(path: Path, layout: Layout) -> Iterator[Block]:
    suffix = path.suffix.lower()
    read = _workbook if suffix in WORKBOOK_SUFFIXES else {".parquet": _parquet, ".json": _pyctbn}.get(suffix, _text)
    try:
        yield from read(path, layout)
    except UnicodeError:
        raise InputError.at(Place(str(path)), "this is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx") from None
    except InputError:
        raise
    except (OSError, ValueError, csv.Error) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise InputError.at(Place(), f"cannot read {path}: {reason}") from None


def _headed(frame: pd.DataFrame, header: Sequence[Any] | None) -> pd.DataFrame:
    return frame.set_axis([str(name).strip() for name in (frame.columns if header is None else header)], axis=1)


def _header_row(rows: Iterable[Sequence[Any]], layout: Layout) -> tuple[int, Sequence[Any]] | None:
    """The first row that names the time and something else, which passes over any title."""
    for number, row in enumerate(islice(rows, MAX_TITLE_ROWS)):
        if len(names := {folded(cell) for cell in row} - {""}) > 1 and not names.isdisjoint(layout.time_names):
            return number, row
    return None


def _headless(path: Path, layout: Layout, first: str) -> InputError:
    seen = f"it begins '{shortened(first)}'" if first else "it is empty"
    wanted = f"no header in its first {MAX_TITLE_ROWS} rows names a column '{layout.time or 'time'}' beside others"
    return InputError.at(
        Place(str(path)), f"{wanted}, and {seen}" + ". Name the column of times with --time" * bool(first)
    )


def _text(path: Path, layout: Layout) -> Iterator[Block]:
    with open(path, encoding="utf-8-sig") as file:
        head = file.read(MAX_LINE).split("\n")[:MAX_TITLE_ROWS]
    found = [
        (header[0], separator, header[1])
        for separator in SEPARATORS
        if (header := _header_row((_cells(line, separator) for line in head), layout))
    ]
    if not found:
        raise _headless(path, layout, next(filter(str.strip, head), ""))
    number, separator, names = min(found, key=lambda candidate: (candidate[0], -len(candidate[2])))
    with open(path, encoding="utf-8-sig") as file:
        for _ in range(number):
            file.readline()
        # The header is read as a row too, and a spare column takes a trailing separator.
        options = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        for frame in pd.read_csv(file, sep=separator, names=range(len(names) + 1), chunksize=BLOCK_ROWS, **options):
            frame = frame.set_axis(frame.index + number + 1).loc[number + 2 :]
            if (extra := [cell for cell in frame[len(names)].unique() if cell.strip()]) != []:
                raise InputError.at(
                    Place(str(path), int((frame[len(names)] == extra[0]).idxmax())),
                    f"this row has more cells than the header; put quotes around a cell that holds '{separator}'",
                )
            yield Block(_headed(frame.iloc[:, :-1], names), str(path), separator)


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _workbook(path: Path, layout: Layout) -> Iterator[Block]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = [named("sheet", layout.sheet, book.sheet_names, Place(str(path)))] if layout.sheet else book.sheet_names
        sheets = {name: _sheet_rows(book, name, path) for name in names}
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook ({error})") from None
    headers = {name: found for name, rows in sheets.items() if (found := _header_row(rows, layout))}
    if not headers:
        rows = (" ".join(map(str, row)).strip() for sheet in sheets.values() for row in sheet)
        raise _headless(path, layout, next(filter(None, rows), ""))
    if len(headers) > 1:
        raise InputError.at(Place(str(path)), f"the sheets {listed(headers)} all hold records; choose one with --sheet")
    [(name, (number, header))] = headers.items()
    body = sheets[name][number + 1 :]
    frame = pd.DataFrame(body, range(number + 2, number + 2 + len(body)), range(len(header)), dtype=object)
    yield Block(_headed(frame, header), str(path))


def _sheet_rows(book: Any, name: str, path: Path) -> list[list[Any]]:
    """As they are shown: an error such as #REF! is no empty cell, and a merged cell stands in each of its rows."""
    from python_calamine import CellError

    sheet = book.get_sheet_by_name(name, load_merged_cells=(merges := path.suffix.lower() != ".ods"))
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for row in (row for row in rows if CellError in map(type, row)):
        row[:] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _parquet(path: Path, _: Layout) -> Iterator[Block]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        done = 1
        for batch in file.iter_batches(BLOCK_ROWS) if file.metadata.num_rows else [file.read()]:
            frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
            yield Block(_headed(frame.set_axis(range(done, done + len(frame))), None), str(path))
            done += len(frame)


def _pyctbn(path: Path, _: Layout) -> Iterator[Block]:
    """Its trajectories close with a row of -1, which only marks their end."""
    text = read_bytes(path)
    try:
        [content] = json.loads(text)
        rows = [{"id": unit, **row} for unit, trajectory in enumerate(content["samples"]) for row in trajectory]
    except (KeyError, TypeError, ValueError, RecursionError):
        raise ValueError("records in JSON are one PyCTBN data set, with 'samples'") from None
    frame = pd.DataFrame(rows, range(1, len(rows) + 1))
    yield Block(frame.mask(frame == -1), str(path))
