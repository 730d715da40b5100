"""sojourn run on a fault tree, which needs no study."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import sojourn
from sojourn.cli.options import FILE
from sojourn.cli.output import print_answers, print_heading, print_table, say

TREE_KEYS = ("mission_time", "test_interval", "evidence", "time_unit", "settings", "most", "layout")


def tree_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options: list[Callable[[Any], Any]] = [
        click.option("--mission-time", type=float, metavar="T", help="For a .dft tree: report on it up to this time."),
        click.option("--test-interval", type=float, metavar="T", help="For a tree: the time between proof tests."),
        click.option("--evidence", type=FILE, metavar="FILE", help="For a tree: diagnose it, from a log or YAML."),
        click.option("--time-unit", metavar="UNIT", help="What a tree's rates are per, for a log with dates."),
        click.option("--most", type=click.IntRange(1), metavar="N", help="Cut sets or orders to list. Default 10."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def run_tree(path: Path, flags: dict[str, Any], form: str, plot: Path | None, options: dict[str, Any]) -> None:
    """`form` is json, csv or tables."""
    mission_time, test_interval, evidence, time_unit, settings, most, layout = (flags[key] for key in TREE_KEYS)
    if mission_time is None and not evidence:
        raise click.UsageError("a fault tree has no queries of its own; give --mission-time T, or --evidence FILE")
    if evidence and test_interval is not None:
        raise click.UsageError("--test-interval is for the report; with --evidence, list the tests there as actions")
    tree = sojourn.FaultTree.load(path, set=settings, time_unit=time_unit)
    if evidence:
        seen = tree.read_evidence(evidence, **layout)
        report = tree.diagnose(seen, mission_time=mission_time, most=most or 10, **options)
    else:
        report = tree.report(mission_time, test_interval=test_interval, most=most or 10, **options)
    if form == "tables":
        print_answers(report.answers)
        for name, table in report.tables.items():
            print_heading(name, table.title, "ranked")
            print_table(table.table(most or 20))
    else:
        click.echo(report.to_json() + "\n" if form == "json" else report.to_csv(), nl=False)
    for note in report.notes:
        say(f"Note: {note}", error=form != "tables")
    if plot:
        report.save_figure(plot)
    if report.omitted:
        raise sojourn.ComputationError("\n".join(f"{n} was not computed: {why}" for n, why in report.omitted.items()))
