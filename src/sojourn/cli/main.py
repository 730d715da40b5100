"""The commands, and how their failures reach the user."""

import gc
import json
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

import sojourn
from sojourn.api.documents import is_fault_tree
from sojourn.api.examples import example_path, tree_names
from sojourn.cli.options import FILE, engine_options, set_option
from sojourn.cli.output import say
from sojourn.files import write_atomically

BAD_INPUT, NOT_COMPUTED, INTERRUPTED = 2, 1, 130

COMMANDS = {
    "run": "sojourn.cli.run:run",
    "edit": "sojourn.cli.edit:edit",
    "report": "sojourn.cli.report:report",
    "sensitivity": "sojourn.cli.sensitivity:sensitivity",
    "sweep": "sojourn.cli.sweep:sweep",
    "simulate": "sojourn.cli.simulate:simulate",
    "fit": "sojourn.cli.fit:fit",
    "learn": "sojourn.cli.learn:learn",
    "classify": "sojourn.cli.learn:classify",
}
"""Those with modules of their own, which are imported when called."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(COMMANDS[cmd_name]) if cmd_name in COMMANDS else self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except sojourn.InputError as error:
            message, status = str(error), BAD_INPUT
        except sojourn.ComputationError as error:
            message, status = str(error), NOT_COMPUTED
        except MemoryError:
            message, status = "ran out of memory; close other programs, or ask about fewer nodes", NOT_COMPUTED
        except KeyboardInterrupt:
            message, status = "interrupted", INTERRUPTED
        say(message, error=True)
        sys.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(sojourn.__version__, prog_name="sojourn")
def main() -> None:
    """Answer questions about continuous time Bayesian networks under evidence.

    Start with: sojourn example spare && sojourn run spare.yaml
    """
    # Large studies and answers are millions of small objects, which the collector would keep walking through.
    gc.set_threshold(50_000)


@main.command()
@click.argument("study", type=FILE)
@set_option
def check(study: Path, settings: dict[str, str]) -> None:
    """Validate a study, and show it as understood."""
    loaded = sojourn.Study.load(study, set=settings)
    belief = loaded.belief()
    say(loaded.describe())
    try:
        belief.check()
    except sojourn.ComputationError as error:
        say(f"\nThe file is valid, but whether its evidence is possible could not be checked: {error}")
    else:
        say("\nNo faults found.")


@main.command()
@click.argument("study", type=FILE)
@set_option
@engine_options
def explain(study: Path, settings: dict[str, str], **options: Any) -> None:
    """Say what each query would take, without solving it."""
    plans = sojourn.Study.load(study, set=settings).explain(**options)
    say("\n\n".join(f"{name}: {plan}" for name, plan in plans.items()) or f"{study} has no queries")


@main.command()
@click.argument("name", required=False)
@click.option("-o", "--output", type=FILE, metavar="FILE", help="Where to write it; - prints it. Default NAME.yaml.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def example(name: str | None, output: Path | None, force: bool) -> None:
    """Write out an example study, or list them."""
    if name is None:
        for known in sojourn.example_names():
            say(f"{known:<14}{sojourn.example(known).network.name}")
        for known in tree_names():
            say(f"{known:<14}A dynamic fault tree")
        return
    text, path = sojourn.example_text(name), output or Path(example_path(name).name)
    if str(path) == "-":
        click.echo(text, nl=False)
        return
    if path.is_file() and not force and path.read_bytes() != text.encode():
        raise click.UsageError(f"{path} exists; name another file with -o, or replace it with --force")
    write_atomically(path, text)
    say(f"Wrote {path}. Next: sojourn run {path}" + " --mission-time 5" * is_fault_tree(example_path(name)))


@main.command()
@click.argument("source", type=FILE)
@click.argument("target", type=FILE)
@click.option("--net", is_flag=True, help="Draw the model's Petri net, or write that as a study.")
@set_option
def convert(source: Path, target: Path, net: bool, settings: dict[str, str]) -> None:
    """Write a study in the format that TARGET's name ends with.

    .yaml and .json give the whole study in one file. .sm gives its model for PRISM and Storm.
    .net (with its .def), .PNPRO and .pnml give its Petri net, and .svg and .dot a drawing.
    GreatSPN's results, .sta, become .json or .csv.
    """
    if target.exists() and source.exists() and target.samefile(source):
        raise click.UsageError("the target is the source, whose comments would be lost; name another file")
    from sojourn.cli.converting import converted

    for note in converted(source, target, net, settings):
        say(f"Note: {note}.", error=True)


@main.command()
def schema() -> None:
    """Print the JSON Schema of study files."""
    click.echo(json.dumps(sojourn.json_schema(), indent=1))
