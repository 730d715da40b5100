"""Answers as JSON and as CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from sojourn.files import FORMULA
from sojourn.queries.answers import Answer, cells

COLUMNS = ("query", "time", "quantile", "state", "value", "error", "engine")


def to_json(answers: Mapping[str, Answer]) -> str:
    return json.dumps({"results": {name: answer.to_json() for name, answer in answers.items()}}, allow_nan=False)


def to_csv(answers: Mapping[str, Answer]) -> str:
    """One row for each number. The columns `derivative`, which names its parameter, and `caveat` come if needed."""
    rows = (
        {
            "query": name,
            **cells(part.axes, labels),
            "value": value,
            "error": error,
            "engine": part.engine,
            "derivative": by,
            "caveat": part.caveat,
        }
        for name, answer in answers.items()
        for part, by in [(answer, ""), *((answer.derivative(by), by) for by in answer.gradient)]
        for labels, value, error in part.rows()
    )
    more = {"derivative": any(a.gradient for a in answers.values()), "caveat": any(a.caveat for a in answers.values())}
    return csv_text([*COLUMNS, *(column for column, needed in more.items() if needed)], rows)


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    return csv_table(columns, ([row.get(column, "") for column in columns] for row in rows))


def csv_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in chain([header], rows))
    return text.getvalue()


def inert(cell: Any) -> Any:
    """Text that a spreadsheet will not take for a formula."""
    return "'" + cell if isinstance(cell, str) and re.match(FORMULA, cell) else cell
