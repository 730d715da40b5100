"""What sojourn convert writes."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path

import click

import sojourn
from sojourn.api.documents import NET_FILES
from sojourn.files import write_atomically
from sojourn.formats import peers

STUDY_FILES = (".yaml", ".yml", ".json")


def converted(source: Path, target: Path, net: bool, settings: Sequence[str]) -> list[str]:
    """Returns what the user must know about the files written."""
    suffix = target.suffix.lower()
    if source.suffix.lower() == ".sta":
        _write_results(source, target)
        return []
    if malformed := [setting for setting in settings if "=" not in setting]:
        raise click.UsageError(f"--set takes NAME=VALUE, not '{malformed[0]}'")
    study = sojourn.Study.load(source)
    values = {name.strip(): value for name, _, value in (setting.rpartition("=") for setting in settings)}
    network = study.network.with_parameters(values)  # type: ignore[arg-type]
    if suffix in NET_FILES or (net and suffix not in STUDY_FILES):
        unheld = ["rewards", "evidence", "actions", "queries", *["time_unit"] * (suffix == ".pnml")]
        left_out = ", ".join(key for key in unheld if suffix in NET_FILES and key in study.to_dict())
        return network.petri_net().save(target) + [f"the file holds the net alone, without {left_out}"] * bool(left_out)
    if net:
        sojourn.Network(**network.petri_net().to_dict()).save(target)
    elif suffix in STUDY_FILES and not peers.writer(target):
        (sojourn.Study(study.to_dict() | network.to_dict(), path=source) if values else study).save(target)
    else:
        network.save(target)
    return ["PyCTBN numbers the states from 0, and keeps no start"] * target.name.lower().endswith(".pyctbn.json")


def _write_results(source: Path, target: Path) -> None:
    from sojourn.formats.net_def import read_sta

    results, text = read_sta(source), io.StringIO()
    if target.suffix.lower() == ".json":
        print(json.dumps(results, indent=1), file=text)
    elif target.suffix.lower() == ".csv":
        safe = ("'" * name.startswith(("=", "+", "-", "@")) + name for name in results)  # Not a spreadsheet's formula.
        csv.writer(text, lineterminator="\n").writerows(
            [("measure", "value"), *zip(safe, results.values(), strict=True)]
        )
    else:
        raise click.UsageError("a .sta file holds results and no model; end the target with .json or .csv")
    write_atomically(target, text.getvalue())
