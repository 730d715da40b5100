"""Answers as JSON and as CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress, product
from typing import Any

import numpy as np

from sojourn.files import FORMULA
from sojourn.queries.answers import STATE_KINDS, Answer, Axis, cells

COLUMNS = ("query", "time", "quantile", "state", "value", "error", "engine")
_FORMULA = re.compile(FORMULA)


def to_json(answers: Mapping[str, Answer]) -> str:
    return json.dumps({"results": {name: answer.to_json() for name, answer in answers.items()}}, allow_nan=False)


def to_csv(answers: Mapping[str, Answer]) -> str:
    """One row for each number. The columns `derivative`, which names its parameter, and `caveat` come if needed."""
    more = {"derivative": any(a.gradient for a in answers.values()), "caveat": any(a.caveat for a in answers.values())}
    lines = [csv_table([*COLUMNS, *compress(more, more.values())], [])]
    for name, answer in answers.items():
        for part, by in [(answer, ""), *((answer.derivative(by), by) for by in answer.gradient)]:
            lines += _lines(name, part, [part.engine, *compress([by, part.caveat], more.values())])
    return "".join(lines)


def _lines(name: str, answer: Answer, last_cells: Sequence[str]) -> list[str]:
    """Each label is quoted once, however many rows repeat it."""
    points = sum(axis.kind not in STATE_KINDS for axis in answer.axes)
    places = [_joined([name, at.get("time", ""), at.get("quantile", "")]) for at in _labels(answer.axes[:points])]
    states = [_joined(["", of.get("state", ""), ""]) for of in _labels(answer.axes[points:])]
    numbers, end = (np.ravel(part).tolist() for part in (answer.value, answer.error)), _joined(["", *last_cells])
    rows = zip(product(places, states), *numbers, strict=True)
    return [f"{place}{state}{value!r},{error!r}{end}\n" for (place, state), value, error in rows]


def _labels(axes: Sequence[Axis]) -> list[dict[str, str]]:
    return [cells(axes, labels) for labels in product(*(axis.labels for axis in axes))]


def _joined(row: Sequence[str]) -> str:
    return csv_table(row, []).removesuffix("\n")


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    return csv_table(columns, ([row.get(column, "") for column in columns] for row in rows))


def csv_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in chain([header], rows))
    return text.getvalue()


def inert(cell: Any) -> Any:
    """Text that a spreadsheet will not take for a formula."""
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell
