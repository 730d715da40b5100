"""Arguments that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sojourn.cli.cluster import cluster_option
from sojourn.engines.choice import ENGINES

FILE = click.Path(path_type=Path)


def _settings(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if malformed := [text for text in given if "=" not in text]:
        raise click.BadParameter(f"expected NAME=VALUE, not '{malformed[0]}'")
    return {name.strip(): value.strip() for name, _, value in (text.rpartition("=") for text in given)}


set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    callback=_settings,
    metavar="NAME=VALUE",
    help="A parameter's value, in place of the file's. May be repeated.",
)
"""Becomes `settings`, which is the `set` of `Study.load`."""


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
