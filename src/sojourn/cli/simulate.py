"""sojourn simulate."""

import io
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import click

import sojourn
from sojourn.cli.cluster import cluster_option
from sojourn.cli.options import FILE, set_option
from sojourn.cli.output import say
from sojourn.files import write_atomically
from sojourn.formats.answers import inert
from sojourn.queries.trajectories import LAYOUTS, Trajectories


@click.command()
@click.argument("study", type=FILE)
@click.option("--until", type=float, required=True, metavar="TIME", help="Where the paths end.")
@click.option("-n", "--paths", type=int, default=1, metavar="N", help="How many to draw. Default 1.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Makes the paths repeatable.")
@click.option("--prior", is_flag=True, help="Leave out the study's evidence, and keep its actions.")
@click.option(
    "--layout", type=click.Choice(LAYOUTS), default="long", help="A row for each node's change, or each jump."
)
@click.option("-o", "--output", type=FILE, metavar="FILE", help="Write the CSV table here, and do not print it.")
@click.option("--plot", type=FILE, metavar="FILE", help="Also draw the first path to a .png, .svg or .pdf file.")
@set_option
@cluster_option
def simulate(
    study: Path,
    until: float,
    paths: int,
    seed: int | None,
    prior: bool,
    layout: Any,
    output: Path | None,
    plot: Path | None,
    settings: dict[str, str],
    executor: Executor | None,
) -> None:
    """Draw paths of a study's model, given its evidence and actions, as a table."""
    if any(target and target.exists() and study.exists() and target.samefile(study) for target in (output, plot)):
        raise click.UsageError("that would overwrite the study; name another file")
    loaded = sojourn.Study.load(study, set=settings)
    if plot:
        from sojourn.plots.report import figure_format

        figure_format(plot)  # Before the work, not after it.
    evidence = sojourn.Evidence((), loaded.evidence.to_dict()["actions"]) if prior else None
    drawn = sojourn.simulate(loaded, until, paths, evidence=evidence, rng=seed, executor=executor)
    table = drawn.to_pandas(layout)
    for column in table.select_dtypes("category"):
        table[column] = table[column].cat.rename_categories(inert)
    text = table.rename(columns=inert).to_csv(index=False, lineterminator="\n")
    if output:
        write_atomically(output, text)
        say(f"Wrote {len(table):,} rows of {paths:,} path{'s' * (paths > 1)} to {output}", error=True)
    else:
        click.echo(text, nl=False)
    if not drawn.exact:
        say("The model is too large for exact draws, so these were resampled from weighted paths.", error=True)
    if plot:
        _save_plot(drawn, plot)


def _save_plot(drawn: Trajectories, path: Path) -> None:
    from matplotlib.figure import Figure

    from sojourn.plots.answers import WIDTH
    from sojourn.plots.report import DOTS_PER_INCH, figure_format
    from sojourn.plots.trajectories import height

    figure, picture = Figure(figsize=(WIDTH, height(len(drawn.states))), layout="constrained"), io.BytesIO()
    drawn.plot(figure.subplots())
    figure.savefig(picture, format=figure_format(path), dpi=DOTS_PER_INCH)
    write_atomically(path, picture.getvalue())
