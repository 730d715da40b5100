"""Running GreatSPN's transient solver, DSPN-Tool, on a net."""

import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sojourn.errors import ComputationError, shortened
from sojourn.formats.net_def_writing import write_net
from sojourn.model.expressions import Array, Expression, Number, StateIndex
from sojourn.model.symbolic import product_of
from sojourn.petri.exchange import portable_names, with_numbers
from sojourn.petri.net import Layout, Net, filled
from sojourn.petri.syntax import GreatSpnSpelling

PROGRAM = "DSPN-Tool"
SETTING = "GREATSPN_BINDIR"
USUAL_FOLDER = "/usr/local/GreatSPN/bin"
MAGNIFIED = 1000.0
"""Measures are multiplied by this, since only ten decimals are printed."""
TRUNCATION = 1e-14
ERROR = 0.5e-10 / MAGNIFIED + 2 * TRUNCATION
"""In each probability that comes back, apart from what each step of the solver adds."""
ERROR_PER_STEP = 1e-15
"""Relative."""


def find_program() -> str:
    if folder := os.environ.get(SETTING):
        found, where = shutil.which(PROGRAM, path=folder), f"in {folder}, which {SETTING} names"
    else:
        found = shutil.which(PROGRAM) or shutil.which(PROGRAM, path=USUAL_FOLDER)
        where = f"on PATH or in {USUAL_FOLDER}"
    if found is None:
        raise ComputationError(
            f"the greatspn engine needs GreatSPN's {PROGRAM}, and there is none {where}. Install GreatSPN from "
            f"https://github.com/greatspn/SOURCES and set {SETTING} to the folder of its programs, or use the gspn "
            "engine, which solves the same net and needs nothing more"
        )
    return os.path.realpath(found)


def transient(program: str, net: Net, duration: float, measures: Sequence[Expression], time_limit: float) -> Array:
    """The probability of each condition, or the mean of each count, after the duration."""
    # It reads the time to six decimals, so the unit of time is the duration itself.
    transitions = (
        t if t.priority else replace(t, rate=product_of([Number(duration), t.rate])) for t in net.transitions
    )
    net = with_numbers(replace(net, transitions=tuple(transitions), legend={}, layout=None))
    nodes = [*net.marking, *(transition.name for transition in net.transitions)]
    net = replace(net, layout=Layout({name: (3.0 * i, 0.0) for i, name in enumerate(nodes)}, {}))
    places = {place: StateIndex(name) for place, name in portable_names(net).items()}
    spelling = GreatSpnSpelling((), whole=True)
    texts = [f"{MAGNIFIED} {'P' if m.is_condition else 'E'}{{{spelling(filled(m, {}, places))}}}" for m in measures]
    command = [program, "-load", "net", "-epsilon", str(TRUNCATION), "-t", "1"]
    with tempfile.TemporaryDirectory(prefix="sojourn-") as folder:
        for suffix, text in write_net(net, texts, rescale=False).texts.items():
            Path(folder, f"net{suffix}").write_text(text, "ascii", newline="\n")
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env={**os.environ, SETTING: os.path.dirname(program)},  # Where it looks for its helper.
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=time_limit if time_limit < math.inf else None,
            )
        except subprocess.TimeoutExpired:
            raise ComputationError("GreatSPN did not finish within the time limit; raise it, or use gspn") from None
        except OSError as error:
            raise ComputationError(f"cannot run {program}: {error.strerror}") from None
    return _read(done.stdout.decode("utf-8", "replace"), done.returncode, len(measures)) / MAGNIFIED


def _read(output: str, status: int, count: int) -> Array:
    """It can exit with 0 after a failure, so every measure has to be there."""
    output = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", output)
    found = dict(re.findall(r"^MEASURE: m(\d+): .* = (-?\d+\.\d{10})\s*$", output, re.MULTILINE))
    missing = [number for number in range(count) if str(number) not in found]
    if missing or status or "ERROR:" in output:
        lines = [line.strip() for line in output.splitlines() if line.strip()] or ["nothing"]
        said = shortened(next((line for line in lines if "ERROR:" in line), lines[-1]), 300)
        raise ComputationError(
            f"GreatSPN gave {count - len(missing)} of {count} measures, with exit status {status}. It said: {said}"
        )
    return np.array([float(found[str(number)]) for number in range(count)])
