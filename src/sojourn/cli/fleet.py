"""sojourn run --records."""

import json
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import click
import pandas as pd

from sojourn import Study
from sojourn.api.fleet import fleet_tables
from sojourn.cli.output import MAX_ROWS, print_table, say
from sojourn.records.writing import write_csv, write_table

MAX_FAULTS_SHOWN = 20


def run_fleet(
    study: Study,
    form: str,
    records: Path,
    output: Path | None,
    relative: bool,
    executor: Executor | None = None,
    **options: Any,
) -> None:
    """`form` is json, csv, or nothing for a table to read. Faults come last, and set the exit status."""
    faults: dict[str, None] = {}
    failed = 0

    def parts() -> Iterator[pd.DataFrame]:
        nonlocal failed
        for part in fleet_tables(study, records, relative, executor, options):
            failed += part["unit"][part["fault"] != ""].nunique()
            faults.update(dict.fromkeys(part["fault"].cat.categories[1 : 1 + MAX_FAULTS_SHOWN - len(faults)]))
            yield part

    if output:
        write_table(parts(), output)
    elif form == "csv":
        write_csv(parts(), sys.stdout.buffer)
    elif form == "json":
        _print_json(parts())
    else:
        show_table((part.drop(columns="fault") for part in parts()), 9, "--csv, --json and -o give every row.")
    if failed:
        sys.stdout.flush()
        say("\n".join([*faults, f"Units that lack answers: {failed:,}. The column 'fault' says why."]), error=True)
        sys.exit(2)


def _print_json(parts: Iterable[pd.DataFrame]) -> None:
    """The rows of the table under "results", without their empty cells."""
    opening = '{"results": ['
    for part in parts:
        rows = (
            {
                key: str(cell) if cell in (float("inf"), -float("inf")) else cell
                for key, cell in row.items()
                if cell == cell != ""
            }
            for row in part.to_dict("records")
        )
        if len(part):
            click.echo(opening + json.dumps(list(rows))[1:-1], nl=False)
            opening = ", "
    click.echo("]}" if opening == ", " else opening + "]}")


def show_table(parts: Iterable[pd.DataFrame], digits: int, more: str) -> None:
    """The first rows, without the columns that are empty there."""
    rows, count = [], 0
    for part in parts:
        rows += part.head(max(0, MAX_ROWS - count)).to_dict("records")
        count += len(part)

    def shown(key: str, cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return "" if cell != cell else f"{cell:.{2 if key == 'error' else digits}g}"

    columns = [[key, *(shown(key, row[key]) for row in rows)] for key in (rows[0] if rows else ())]
    if not columns:
        say("The records hold no units.", error=True)
        return
    print_table(list(zip(*(column for column in columns if any(column[1:])), strict=True)))
    if count > len(rows):
        say(f"These are the first {len(rows)} of {count:,} rows. {more}")
