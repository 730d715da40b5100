"""sojourn learn and sojourn classify."""

import json
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import click

import sojourn
from sojourn.cli.cluster import cluster_option
from sojourn.cli.fleet import show_table
from sojourn.cli.options import FILE, set_option
from sojourn.cli.output import say
from sojourn.cli.records import refuse_overwriting, table_options


def _arcs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, ...]]:
    arcs = [tuple(name.strip() for name in text.split("->" if "->" in text else ":")) for text in given]
    if any(len(arc) != 2 for arc in arcs):
        raise click.BadParameter("write an arc as PARENT:CHILD")
    return arcs


def _arc_option(flag: str, name: str, text: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(flag, name, multiple=True, callback=_arcs, metavar="PARENT:CHILD", help=text)


@click.command()
@click.argument("records", type=FILE)
@table_options
@click.option("--node", "nodes", multiple=True, metavar="NAME", help="Use only these nodes.")
@click.option("--time-unit", metavar="UNIT", help="Labels the model, and converts dates.")
@click.option("--method", default="bic", metavar="NAME", help="bic (the default), bayes or tests.")
@_arc_option("--arc", "arcs", "The structure is just these arcs.")
@_arc_option("--require", "required", "An arc that must be there; * is every node.")
@_arc_option("--forbid", "forbidden", "An arc that may not be there.")
@click.option("--max-parents", type=click.IntRange(min=0), metavar="N", help="Of any one node.")
@click.option("--significance", type=float, default=1e-3, metavar="P", help="Of each test. Default 0.001.")
@click.option("--prior", type=(float, float), metavar="JUMPS TIME", help="Imagined data, added to each rate's.")
@click.option("--level", type=float, default=0.95, metavar="P", help="Of the intervals. Default 0.95.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.option("-o", "--output", type=FILE, metavar="FILE", help="Write the network as a study file.")
def learn(records: Path, layout: dict[str, Any], as_json: bool, output: Path | None, **options: Any) -> None:
    """Learn a network's arcs and rates from complete records."""
    from sojourn.learning.learned import learn as learnt

    refuse_overwriting(output, records)
    options |= {key: options[key] or None for key in ("nodes", "arcs")}
    result = learnt(records, **options, **layout)
    if as_json:
        click.echo(json.dumps(result.to_json()))
    else:
        say("Arcs: " + (", ".join(f"{parent} -> {child}" for parent, child in result.arcs) or "none") + "\n")
        show_table([result.rates], digits=4, more="--json gives every row.")
        for note in result.notes:
            say(note)
    if output:
        result.save(output)


@click.command()
@click.argument("model", type=FILE)
@click.argument("records", type=FILE)
@click.option("--class", "classes", multiple=True, required=True, metavar="NODE", help="The class node.")
@table_options
@set_option
@cluster_option
@click.option("-o", "--output", type=FILE, metavar="FILE", help="Write a .csv, .tsv, .xlsx or .parquet file.")
def classify(
    model: Path,
    records: Path,
    classes: tuple[str, ...],
    layout: dict[str, Any],
    settings: dict[str, str],
    executor: Executor | None,
    output: Path | None,
) -> None:
    """Give each unit's likeliest class, and the probability of each."""
    from sojourn.learning.classifying import classify as classified
    from sojourn.records.writing import write_table

    refuse_overwriting(output, model, records)
    table = classified(sojourn.load(model, set=settings), records, classes, executor=executor, **layout)
    labels = [", ".join(label) if isinstance(label, tuple) else label for label in table.columns]
    likeliest = table.set_axis(labels, axis=1).idxmax(axis=1)
    table = table.set_axis([f"P({label})" for label in labels], axis=1)
    table.insert(0, "class", likeliest)
    if output:
        write_table([table.reset_index()], output)
    else:
        show_table([table.reset_index()], digits=4, more="-o FILE gives every row.")
