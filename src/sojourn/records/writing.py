"""Tables of results to CSV, xlsx and Parquet, a part at a time. No name becomes a formula."""

import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import pandas as pd

from sojourn.errors import InputError, Place
from sojourn.files import FORMULA, PathLike, replacing

MAX_SHEET_ROWS = 2**20


def write_table(parts: Iterable[pd.DataFrame], path: PathLike) -> None:
    """Atomically, in the format that the name ends with."""
    writers = {".csv": write_csv, ".tsv": _write_tsv, ".xlsx": _write_workbook, ".parquet": _write_parquet}
    if (write := writers.get(Path(path).suffix.lower())) is None:
        raise InputError.at(Place(), f"cannot tell the format of {path}; end its name with {', '.join(writers)}")
    with replacing(path) as file:
        write(parts, file)


def _arrow(part: pd.DataFrame) -> Any:
    import pyarrow as pa

    table = pa.Table.from_pandas(part, preserve_index=False)
    is_number = (pa.types.is_floating(f.type) or pa.types.is_integer(f.type) for f in table.schema)
    return table.cast(
        pa.schema(f if n else (f.name, pa.string()) for f, n in zip(table.schema, is_number, strict=True))
    )


def write_csv(parts: Iterable[pd.DataFrame], file: IO[bytes], separator: str = ",") -> None:
    import pyarrow as pa
    from pyarrow import compute, csv

    def inert(column: Any) -> Any:
        if not pa.types.is_string(column.type):
            return column
        column = compute.replace_substring_regex(column, FORMULA, r"'\1")
        return compute.if_else(compute.equal(column, ""), None, column)

    for number, part in enumerate(parts):
        table = _arrow(part)
        table = pa.table(list(map(inert, table.columns)), inert(pa.array(table.column_names)).to_pylist())
        csv.write_csv(table, text := io.BytesIO(), csv.WriteOptions(include_header=not number, delimiter=separator))
        file.write(text.getvalue())


def _write_tsv(parts: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    write_csv(parts, file, "\t")


def _write_parquet(parts: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = map(_arrow, parts)
    with ParquetWriter(file, (first := next(tables)).schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_workbook(parts: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell

    held, count = [], 1
    for part in parts:  # Writing is slow, so a table that is too long is found out first.
        if (count := count + len(part)) > MAX_SHEET_ROWS:
            raise InputError.at(Place(), f"a sheet holds at most {MAX_SHEET_ROWS:,} rows; write .csv or .parquet")
        held.append(part)
    sheet = (book := Workbook(write_only=True)).create_sheet("results")

    def cell(value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        if not isinstance(value, str):
            return value
        text = Cell(sheet, 1, 1, ILLEGAL_CHARACTERS_RE.sub(lambda match: ascii(match[0])[1:-1], value))
        text.data_type = "s"
        return text if value else None

    for number, part in enumerate(held):
        for row in [*[part.columns] * (not number), *part.itertuples(index=False)]:
            sheet.append(list(map(cell, row)))
    book.save(file)
