"""Answers as JSON and as CSV."""

import csv
import io
import json
import re
from collections.abc import Mapping

from sojourn.evidence.times import shown
from sojourn.queries.answers import Answer

COLUMNS = ("query", "time", "quantile", "state", "value", "error", "engine")


def to_json(answers: Mapping[str, Answer]) -> str:
    return json.dumps({"results": {name: answer.to_json() for name, answer in answers.items()}}, allow_nan=False)


def to_csv(answers: Mapping[str, Answer]) -> str:
    """One row for each number."""
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for name, answer in answers.items():
        for labels, value, error in answer.rows():
            labelled = list(zip(answer.axes, labels, strict=True))
            row = {axis.kind: shown(label) for axis, label in labelled if axis.kind != "state"}
            state = " and ".join(f"{axis.name} == {label}" for axis, label in labelled if axis.kind == "state")
            writer.writerow(
                {
                    **row,
                    "query": _inert(name),
                    "state": _inert(state),
                    "value": value,
                    "error": error,
                    "engine": answer.engine,
                }
            )
    return text.getvalue()


def _inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return "'" + text if re.match(r"\s*[=+\-@]|[\t\r]", text) else text
