"""sojourn sweep."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import click

import sojourn
from sojourn.analysis.swept import checked_percentiles
from sojourn.cli.options import FILE, engine_options, set_option
from sojourn.cli.output import MAX_ROWS, check_outputs, output_options, print_heading, print_notes, print_table
from sojourn.formats.answers import csv_table
from sojourn.queries.answers import cells


def _percentiles(_: click.Context, __: click.Parameter, text: str) -> list[float]:
    try:
        return checked_percentiles([float(part) for part in text.split(",")])
    except ValueError:
        raise click.BadParameter("expected numbers from 0 to 100, such as 5,50,95") from None


@click.command()
@click.argument("study", type=FILE)
@click.argument("variations", nargs=-1, metavar="NAME=VALUES...")
@click.option("-q", "--query", multiple=True, metavar="NAME", help="Only this query. May be repeated.")
@click.option("--draws", type=int, default=1000, metavar="N", help="From the distributions. Default 1000.")
@click.option("--percentiles", default="5,50,95", callback=_percentiles, metavar="P,...", help="Default 5,50,95.")
@set_option
@engine_options
@output_options("curves, bands or a histogram for each query")
def sweep(
    study: Path,
    variations: tuple[str, ...],
    query: tuple[str, ...],
    draws: int,
    percentiles: list[float],
    settings: dict[str, str],
    as_json: bool,
    as_csv: bool,
    plot: Path | None,
    **options: Any,
) -> None:
    """Answer the queries over a grid of parameter values, or over draws of them.

    \b
    mu=0.01,0.02,0.05                  these values
    mu=0:0.1:11  or  mu=1e-3:1:7:log   a grid, ends included
    "mu=lognormal(error_factor=3)"     with median= or mean=; by default the model's value is the median
    "mu=gamma(shape=2, rate=100)"      or mean=; by default the model's value is the mean
    "c=beta(9, 1)"   "c=uniform(0.8, 1)"   "mu=loguniform(1e-3, 1)"
    """
    check_outputs(as_json, as_csv, plot)
    vary = dict(_split(variation) for variation in variations)
    if len(vary) < len(variations):
        raise click.UsageError("a parameter is varied more than once")
    found = sojourn.sweep(sojourn.Study.load(study, set=settings), vary, query=query, draws=draws, **options)
    if as_json:
        click.echo(json.dumps(found.to_json(percentiles), allow_nan=False))
    elif as_csv:
        click.echo(_csv(found, percentiles), nl=False)
    for name, answer in found._answers.items():
        if not (as_json or as_csv):
            print_heading(name, answer.title + (f", over {draws:,} draws" if found.drawn else ""), answer.engine)
            print_table(found.table(name, percentiles, MAX_ROWS))
        print_notes(answer, error=as_json or as_csv)
    if plot:
        from sojourn.plots.analyses import SWEEP_HEIGHT
        from sojourn.plots.report import save_panels

        save_panels([(SWEEP_HEIGHT, partial(found.plot, name, percentiles=percentiles)) for name in found.values], plot)


def _split(variation: str) -> tuple[str, str]:
    name, equals, values = variation.partition("=")
    if not equals:
        raise click.UsageError(f"expected NAME=VALUES, such as mu=0.01,0.02, not '{variation}'")
    return name.strip(), values


def _csv(found: sojourn.Sweep, percentiles: list[float]) -> str:
    kinds, summaries = ("time", "quantile", "state"), {name: found.summary(name, percentiles) for name in found.values}

    def rows(name: str) -> Iterator[list[Any]]:
        axes = found.axes(name)[len(found.grid) :]
        within = (cells(axes, labels) for labels in product(*(axis.labels for axis in axes)))
        places = [[place.get(kind, "") for kind in kinds] for place in within]
        points = product(*(values.tolist() for values in found.grid.values()), places)
        numbers = zip(*(column.ravel().tolist() for column in summaries[name].values()), strict=True)
        return ([name, *point, *place, *row] for (*point, place), row in zip(points, numbers, strict=True))

    header = ["query", *found.grid, *kinds, *next(iter(summaries.values()))]
    return csv_table(header, chain.from_iterable(map(rows, summaries)))
