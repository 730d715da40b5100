"""What is said about a fault tree: answers, and ranked tables."""

import html
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sojourn.files import PathLike
from sojourn.formats.answers import csv_text
from sojourn.queries.answers import Answer

if TYPE_CHECKING:
    import pandas as pd

MAX_SHOWN_ROWS = 20


@dataclass(frozen=True, repr=False)
class Table:
    """Rows in order of rank. The first column names each row, and the others hold numbers."""

    title: str
    columns: tuple[str, ...]
    rows: Sequence[tuple[Any, ...]]

    def __getitem__(self, column: str) -> dict[str, float]:
        """A column, by the rows' names."""
        index = {name: index for index, name in enumerate(self.columns)}[column]
        return {row[0]: row[index] for row in self.rows}

    def to_pandas(self) -> "pd.DataFrame":
        """Indexed by the rows' names."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=self.columns).set_index(self.columns[0])

    def to_json(self) -> list[dict[str, Any]]:
        """Infinity is "inf", and an undefined number is null."""
        return [dict(zip(self.columns, (name, *map(_for_json, numbers)), strict=True)) for name, *numbers in self.rows]

    def table(self, most: int = MAX_SHOWN_ROWS) -> list[list[str]]:
        """A header and the first rows, as text."""
        lines = [
            [name, *("-" if math.isnan(x) else f"{x:.4g}" for x in numbers)] for name, *numbers in self.rows[:most]
        ]
        return [list(self.columns), *lines, *[["..."] * len(self.columns)] * (len(self.rows) > most)]

    def __repr__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.table(), strict=True)]
        return "\n".join([self.title, *("  ".join(map(str.ljust, line, widths)).rstrip() for line in self.table())])


def _for_json(number: float) -> float | str | None:
    return None if math.isnan(number) else str(number) if math.isinf(number) else number


@dataclass(repr=False)
class Report:
    """From `FaultTree.report` or `FaultTree.diagnose`. ``report[name]`` is one of its answers or tables.

    Attributes
    ----------
    answers : dict of Answer
    tables : dict of Table
    notes : list of str
        What to know in reading it.
    omitted : dict
        For each part that could not be computed, the reason.
    """

    answers: dict[str, Answer] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    omitted: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        if name in self.omitted:
            raise KeyError(f"{name} was not computed: {self.omitted[name]}")
        return {**self.answers, **self.tables}[name]

    def to_json(self) -> str:
        """One document, with the keys ``results``, ``tables``, ``notes`` and ``omitted``."""
        parts: Mapping[str, Any] = {
            "results": {name: answer.to_json() for name, answer in self.answers.items()},
            "tables": {name: table.to_json() for name, table in self.tables.items()},
        }
        return json.dumps({**parts, "notes": self.notes, "omitted": self.omitted}, allow_nan=False)

    def to_csv(self) -> str:
        """One row for each number."""
        rows = [
            (name, labels[0] if labels else "", "", value, error)
            for name, answer in self.answers.items()
            for labels, value, error in answer.rows()
        ]
        rows += [
            (name, label, column, "" if math.isnan(value) else value, "")  # type: ignore[misc]
            for name, table in self.tables.items()
            for label, *numbers in table.rows
            for column, value in zip(table.columns[1:], numbers, strict=True)
        ]
        columns = ("part", "row", "column", "value", "error")
        return csv_text(columns, (dict(zip(columns, row, strict=True)) for row in rows))

    def save_figure(self, path: PathLike) -> None:
        """Draw the curves and the leading rows of each table to a .png, .svg or .pdf file."""
        from sojourn.trees.pictures import save_figure

        save_figure(self, path)

    def __repr__(self) -> str:
        missing = (f"{name} was not computed: {reason}" for name, reason in self.omitted.items())
        return "\n\n".join([*map(repr, [*self.answers.values(), *self.tables.values()]), *self.notes, *missing])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"
