"""sojourn fit."""

import json
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import click

import sojourn
from sojourn.cli.cluster import cluster_option
from sojourn.cli.options import FILE, set_option
from sojourn.cli.output import print_table, say
from sojourn.cli.records import pairs, refuse_overwriting, table_options
from sojourn.formats import peers
from sojourn.learning.fitting import fit as fitted


@click.command()
@click.argument("model", type=FILE)
@click.argument("records", type=FILE)
@table_options
@click.option("--fix", "fixed", multiple=True, metavar="PARAMETER", help="Hold this one at its value.")
@click.option("--free", multiple=True, metavar="PARAMETER", help="Fit only these.")
@click.option("--prior", multiple=True, callback=pairs, metavar="NAME=FORM", help="Such as 'fail=gamma(2, 1e5)'.")
@click.option("--level", type=float, default=0.95, metavar="P", help="Of the intervals. Default 0.95.")
@set_option
@cluster_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.option("-o", "--output", type=FILE, metavar="FILE", help="Write the study with the fitted values.")
@click.option("--plot", type=FILE, metavar="FILE", help="Draw observed and expected prevalence.")
def fit(
    model: Path,
    records: Path,
    layout: dict[str, Any],
    fixed: tuple[str, ...],
    free: tuple[str, ...],
    prior: dict[str, list[str]],
    level: float,
    settings: dict[str, str],
    executor: Executor | None,
    as_json: bool,
    output: Path | None,
    plot: Path | None,
) -> None:
    """Fit a model's parameters to records."""
    refuse_overwriting(output, model, records)
    if plot:
        from sojourn.plots.report import figure_format

        figure_format(plot)
    priors = {name: forms[-1] for name, forms in prior.items()}
    study = sojourn.Study.load(model, set=settings)
    if any(study.evidence.to_dict().values()):
        say(f"Only the records count: the evidence and actions of {model} play no part in the fit.", error=True)
    options: dict[str, Any] = {
        "fixed": fixed,
        "free": free or None,
        "priors": priors,
        "level": level,
        "executor": executor,
    }
    result = fitted(study.network, records, **options, **layout)
    if as_json:
        click.echo(json.dumps(result.to_json(), allow_nan=False))
    else:
        print_table(result.table())
        say("\n".join(result.summary()))
    if output:
        is_study = output.suffix.lower() in (".yaml", ".yml", ".json") and not peers.writer(output)
        (sojourn.Study(study.to_dict() | result.network.to_dict()) if is_study else result).save(output)
    if plot:
        from sojourn.plots.prevalence import save_panels

        save_panels([result.prevalence(node).plot for node in result.changing_nodes], plot)
