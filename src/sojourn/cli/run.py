"""sojourn run."""

from pathlib import Path
from typing import Any

import click

import sojourn
from sojourn.api.documents import is_fault_tree
from sojourn.cli.options import FILE, engine_options, set_option
from sojourn.cli.output import check_outputs, output_options, print_answers, say
from sojourn.cli.records import fleet_options
from sojourn.cli.tree import TREE_KEYS, run_tree, tree_options
from sojourn.formats.answers import to_csv, to_json


@click.command()
@click.argument("study", type=FILE)
@set_option
@engine_options
@tree_options
@output_options("the answers")
@fleet_options
def run(study: Path, as_json: bool, as_csv: bool, plot: Path | None, fleet: dict[str, Any], **options: Any) -> None:
    """Answer the queries of a study file, or with --records for every unit of a table. Report on a .dft tree."""
    check_outputs(as_json, as_csv, plot)
    flags = {key: options.pop(key) for key in TREE_KEYS}
    if is_fault_tree(study) and not fleet:
        run_tree(study, flags, "json" if as_json else "csv" if as_csv else "tables", plot, options)
        return
    settings = flags.pop("settings")
    if any(value not in (None, {}) for value in flags.values()):
        raise click.UsageError("--mission-time, --evidence and their like are for a .dft tree; a study has keys")
    loaded = sojourn.Study.load(study, set=settings)
    for note in loaded.network.notes:
        say(f"Note on {note}", error=True)
    if fleet:
        from sojourn.cli.fleet import run_fleet

        run_fleet(loaded, "json" if as_json else "csv" if as_csv else "", **fleet, **options)
        return
    answers = loaded.run(**options)
    if as_json or as_csv:
        click.echo(to_json(answers) + "\n" if as_json else to_csv(answers), nl=False)
    else:
        print_answers(answers)
    if not answers:
        say(f"{study} has no queries; add some under 'queries'", error=True)
    elif plot:
        from sojourn.plots.report import save_figure

        save_figure(answers, plot)
