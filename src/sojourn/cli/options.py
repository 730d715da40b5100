"""Arguments that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sojourn.cli.cluster import cluster_option
from sojourn.engines.choice import ENGINES

FILE = click.Path(path_type=Path)


def engine_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The flags that become the keyword options of `Study.belief`."""
    options = [
        click.option("--engine", metavar="NAME", help=f"One of {', '.join(ENGINES)}. Default auto."),
        click.option("--tolerance", type=float, metavar="X", help="Error allowed, relative to each answer."),
        click.option("--absolute-tolerance", type=float, metavar="X", help="An error small enough for any answer."),
        click.option("--seed", type=int, metavar="N", help="For engines that sample."),
        click.option("--time-limit", type=float, metavar="SECONDS", help="For each query that is not solved exactly."),
        click.option("--cluster-size", type=int, metavar="N", help="The most nodes that isolation solves together."),
        click.option("--memory", metavar="SIZE", help="The most memory to plan for, such as 4GB."),
        cluster_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command
