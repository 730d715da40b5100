"""The --cluster flag."""

from concurrent.futures import Executor

import click

from sojourn.parallel import connected


def _connect(context: click.Context, _: click.Parameter, address: str | None) -> Executor | None:
    return context.with_resource(connected(address))


cluster_option = click.option(
    "--cluster",
    "executor",
    metavar="ADDRESS",
    callback=_connect,
    help="Share the work among the workers of this dask.distributed scheduler.",
)
