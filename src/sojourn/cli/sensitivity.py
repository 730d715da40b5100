"""sojourn sensitivity."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import click

import sojourn
from sojourn.cli.options import FILE, engine_options, set_option
from sojourn.cli.output import MAX_ROWS, check_outputs, output_options, print_heading, print_notes, print_table
from sojourn.formats.answers import csv_text

MAX_BARS = 20


@click.command()
@click.argument("study", type=FILE)
@click.option("-q", "--query", multiple=True, metavar="NAME", help="Only this query. May be repeated.")
@click.option("-p", "--parameter", multiple=True, metavar="NAME", help="Only this parameter. May be repeated.")
@click.option("--entries", is_flag=True, help="Rank every single rate and table entry, and not the parameters.")
@click.option("--most", type=click.IntRange(1), metavar="N", help="Show and draw only the N most influential.")
@click.option(
    "--change",
    type=click.FloatRange(0, 100, min_open=True),
    default=10.0,
    metavar="PERCENT",
    help="How far the plot moves each one. Default 10.",
)
@set_option
@engine_options
@output_options("a tornado for each answer")
def sensitivity(
    study: Path,
    query: tuple[str, ...],
    parameter: tuple[str, ...],
    entries: bool,
    most: int | None,
    change: float,
    settings: dict[str, str],
    as_json: bool,
    as_csv: bool,
    plot: Path | None,
    **options: Any,
) -> None:
    """Rank what matters most to each answer.

    The elasticity is the percentage by which the answer rises when the parameter rises by 1%.
    """
    check_outputs(as_json, as_csv, plot)
    if entries and parameter:
        raise click.UsageError("give only one of --entries and --parameter")
    by = "entries" if entries else parameter
    rankings = sojourn.sensitivity(sojourn.Study.load(study, set=settings), query, by=by, **options)
    if as_json:
        click.echo(
            json.dumps({"results": {name: ranking.to_json() for name, ranking in rankings.items()}}, allow_nan=False)
        )
    elif as_csv:
        rows = (
            {"query": name, "answer": r.answer.value, **row._asdict()} for name, r in rankings.items() for row in r.rows
        )
        click.echo(csv_text(["query", "answer", "name", "value", "elasticity", "derivative", "error"], rows), nl=False)
    for name, ranking in rankings.items():
        if not (as_json or as_csv):
            print_heading(name, ranking.heading, ranking.answer.engine)
            print_table(ranking.table(most or MAX_ROWS))
        print_notes(ranking.answer, error=as_json or as_csv)
    if plot:
        from sojourn.plots.analyses import tornado_height
        from sojourn.plots.report import save_panels

        most = most or MAX_BARS
        panels = [
            (tornado_height(len(r.rows[:most])), partial(r.plot, change=change / 100, most=most, name=name))
            for name, r in rankings.items()
        ]
        save_panels(panels, plot)
