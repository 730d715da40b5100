"""What sojourn convert writes."""

import json
from collections.abc import Mapping
from pathlib import Path

import click

import sojourn
from sojourn.api.documents import NET_FILES
from sojourn.files import write_atomically
from sojourn.formats import peers
from sojourn.formats.answers import csv_table

STUDY_FILES = (".yaml", ".yml", ".json")


def converted(source: Path, target: Path, net: bool, settings: Mapping[str, str]) -> list[str]:
    """Returns what the user must know about the files written."""
    suffix = target.suffix.lower()
    if source.suffix.lower() == ".sta":
        _write_results(source, target)
        return []
    study = sojourn.Study.load(source, set=settings)
    network = study.network
    if suffix in NET_FILES or (net and suffix not in STUDY_FILES):
        unheld = ["rewards", "evidence", "actions", "queries", *["time_unit"] * (suffix == ".pnml")]
        left_out = ", ".join(key for key in unheld if suffix in NET_FILES and key in study.to_dict())
        return network.petri_net().save(target) + [f"the file holds the net alone, without {left_out}"] * bool(left_out)
    if net:
        sojourn.Network(**network.petri_net().to_dict()).save(target)
    elif suffix in STUDY_FILES and not peers.writer(target):
        study.save(target)
    else:
        network.save(target)
    return ["PyCTBN numbers the states from 0, and keeps no start"] * target.name.lower().endswith(".pyctbn.json")


def _write_results(source: Path, target: Path) -> None:
    results = sojourn.read_sta(source)
    if target.suffix.lower() == ".json":
        write_atomically(target, json.dumps(results, indent=1) + "\n")
    elif target.suffix.lower() == ".csv":
        write_atomically(target, csv_table(["measure", "value"], results.items()))
    else:
        raise click.UsageError("a .sta file holds results and no model; end the target with .json or .csv")
