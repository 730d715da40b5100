"""Printing for people. Names come from users' files, so they are shown as text and never as markup or control codes."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from sojourn import Answer

MAX_ROWS = 120


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def say(text: str, error: bool = False) -> None:
    click.echo(printable(text), err=error)


def output_options(picture: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The flags that become `as_json`, `as_csv` and `plot`."""
    as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
    as_csv = click.option("--csv", "as_csv", is_flag=True, help="Print CSV, a row for each number.")
    about = f"Also draw {picture} to a .png, .svg or .pdf file."
    plot = click.option("--plot", type=click.Path(path_type=Path), metavar="FILE", help=about)
    return lambda command: as_json(as_csv(plot(command)))


def check_outputs(as_json: bool, as_csv: bool, plot: Path | None) -> None:
    """Before the work, not after it."""
    if as_json and as_csv:
        raise click.UsageError("give only one of --json and --csv")
    if plot:
        from sojourn.plots.report import figure_format

        figure_format(plot)


def print_answers(answers: Mapping[str, Answer]) -> None:
    for name, answer in answers.items():
        print_heading(name, answer.title, answer.engine)
        print_table(answer.table(MAX_ROWS))
        if answer.gradient:
            print_table(answer.gradient_table(MAX_ROWS))
        print_notes(answer)


def print_notes(answer: Answer, error: bool = False) -> None:
    for note in answer.notes:
        say(f" {note}\n", error)


def print_heading(name: str, title: str, engine: str) -> None:
    from rich.console import Console
    from rich.text import Text

    heading = Text.assemble((printable(name), "bold"), printable(f": {title}"), (f"  [{engine}]", "dim"))
    Console(highlight=False).print(heading)


def print_table(lines: Sequence[Sequence[str]]) -> None:
    """A header and rows."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    (header, *rows), console = lines, Console(highlight=False)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in header:
        table.add_column(Text(printable(heading)), style="dim" if heading.endswith("error") else None, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(table)
    if any(row[-1] == "..." for row in rows):
        console.print(" --csv and --json give every row.", style="dim")
    console.print()
