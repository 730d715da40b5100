"""The flags that say how a table of records is read."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from sojourn.cli.options import FILE


def pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    """Repeated NAME=VALUE flags."""
    found: dict[str, list[str]] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter(f"expected NAME=VALUE, not '{text}'")
        found.setdefault(name.strip(), []).append(value.strip())
    return found


_FLAGS: dict[str, dict[str, Any]] = {
    "id": {"metavar": "COLUMN", "help": "The column that tells units apart."},
    "time": {"metavar": "COLUMN", "help": "The column of times or dates. Default time."},
    "visits": {"is_flag": True, "help": "Nothing is known between rows. By default they are changes as they happen."},
    "exact_entry": {
        "metavar": "NODE=STATE",
        "multiple": True,
        "callback": pairs,
        "help": "A visit in this state times its entry exactly, as for a death.",
    },
    "noisy": {"metavar": "NODE", "multiple": True, "help": "This immediate node is drawn afresh at each reading."},
    "start": {"type": click.Choice(["model", "seen"]), "help": "Units start as the model says, or as first seen."},
    "origin": {"metavar": "WHEN", "help": "Time 0: a date or number, a column, or 'first' for each unit's first row."},
    "left": {"is_flag": True, "help": "Rows hold the state left, as pyAgrum writes them."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark, where the table does not show it."},
    "dates": {"type": click.Choice(["dmy", "mdy"]), "help": "The order in dates, where the table does not show it."},
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
}


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command one argument, `layout`, with those of the flags that were set."""

    @wraps(command)
    def gathered(**arguments: Any) -> Any:
        layout = {key: value for key in _FLAGS if (value := arguments.pop(key))}
        return command(layout=layout, **arguments)

    for key, settings in reversed(_FLAGS.items()):
        click.option("--" + key.replace("_", "-"), **settings)(gathered)
    return gathered


def fleet_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives `sojourn run` one argument, `fleet`, which is empty without --records."""

    @click.option("--records", type=FILE, metavar="FILE", help="Answer for every unit of this table.")
    @table_options
    @click.option("--relative", is_flag=True, help="Count the queries' times from each unit's last row.")
    @click.option("-o", "--output", type=FILE, metavar="FILE", help="Write the units' answers: .csv, .xlsx, .parquet.")
    @wraps(command)
    def gathered(records: Path | None, layout: dict[str, Any], relative: bool, output: Path | None, **rest: Any) -> Any:
        if not records:
            if (layout and not rest["evidence"]) or relative or output:
                flag = next(iter(layout), "relative" if relative else "output")
                hint = f". For the study's own table, write evidence: {{table: FILE, {flag}: ...}}" * bool(layout)
                raise click.UsageError(f"--{flag.replace('_', '-')} goes with --records{hint}")
            return command(fleet={}, layout=layout, **rest)
        if rest["plot"] or (output and (rest["as_json"] or rest["as_csv"])):
            raise click.UsageError("with --records, give at most one of -o, --json and --csv, and no --plot")
        refuse_overwriting(output, records, rest["study"])
        return command(fleet={"records": records, "output": output, "relative": relative, **layout}, layout={}, **rest)

    return gathered


def refuse_overwriting(output: Path | None, *inputs: Path) -> None:
    if output and output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise click.UsageError(f"{output} is also an input, which would be lost; name another file")
