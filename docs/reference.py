"""Writes reference.md from the docstrings and the commands' help."""

import inspect
import re
from pathlib import Path

import click

import sojourn
from sojourn.cli.main import main

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """\
# Reference

Every command, flag and public name, in brief. `--help` and `help()` say more, and the
[other pages](../README.md#documentation) have examples. [Study files](study-files.md) defines the file format."""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def summary(text):
    return " ".join((text or "").strip().split("\n\n")[0].split()).replace("``", "`")


def commands():
    """A flag that means the same in several commands is listed once."""
    context, usages, flags = click.Context(main), [], {}
    for name in main.list_commands(context):
        command = main.get_command(context, name)
        words = [word for word in command.collect_usage_pieces(context) if word != "[OPTIONS]"]
        usages.append([f"`{' '.join([name, *words])}`", summary(command.help)])
        for option in (each for each in command.params if isinstance(each, click.Option)):
            value = "" if option.is_flag else " " + option.make_metavar(context)
            flags.setdefault((", ".join(option.opts + option.secondary_opts) + value, option.help), []).append(name)
    rows = [[f"`{flag}`", ", ".join(names), summary(text)] for (flag, text), names in flags.items()]
    rows.sort(key=lambda row: row[0].split("--", 1)[1])
    return ["## Commands", table(["Command", "Job"], usages), table(["Flag", "Commands", "Meaning"], rows)]


def entry(name, member):
    if inspect.isroutine(member) and callable(member):
        given = inspect.signature(member).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
        name += str(inspect.Signature(bare))
    return [f"`{name}`", summary(inspect.getdoc(member))]


def attributes(cls):
    section = inspect.getdoc(cls).partition("Attributes\n----------\n")[2]
    for names, kind, text in re.findall(r"^(\w[\w, ]*?)(?: : (.*))?$((?:\n +.*)*)", section, re.MULTILINE):
        yield [f"`{names}`", summary(text) or f"`{kind}`"]


def members(cls, listed):
    """Methods and properties. One that `listed` already holds for another class is only named."""
    rows, shared = list(attributes(cls)), {}
    for name, member in inspect.getmembers(cls):
        definition = getattr(member, "fget", getattr(member, "func", member))
        if name.startswith("_") or not inspect.isroutine(definition) or f"`{name}`" in dict(rows):
            continue
        if (getattr(definition, "__module__", None) or "").startswith("sojourn") and definition.__doc__:
            if (owner := listed.setdefault(definition, cls)) is cls:
                rows.append(entry(name, member))
            else:
                shared.setdefault(owner.__name__, []).append(f"`{name}`")
    return rows + [[", ".join(names), f"As for `{owner}`."] for owner, names in shared.items()]


def names():
    public, listed = {name: getattr(sojourn, name) for name in sorted(sojourn.__all__)}, {}
    functions = [entry(name, member) for name, member in public.items() if not inspect.isclass(member)]
    parts = ["## Functions", table(["`sojourn.`", "Gives"], functions), "## Classes"]
    for name, cls in public.items():
        if inspect.isclass(cls):
            parts += [f"### {name}", summary(inspect.getdoc(cls))]
            parts += [table(["Member", "Gives"], rows)] if (rows := members(cls, listed)) else []
    return parts


def page():
    return "\n\n".join([INTRODUCTION, *commands(), *names()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
