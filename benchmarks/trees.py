"""Fault trees: large static ones with their whole report, and dynamic ones beside Storm.

SOJOURN_TREES may name more Galileo files, separated as in PATH. Each is solved for its unreliability at time 1.
"""

import math
import multiprocessing
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.measuring import Measurement, measure, once, warm
from harness.rows import Row, Target

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from random_dfts import static_tree

STORM_PATIENCE = 45.0


def rows(seeds):
    with TemporaryDirectory() as folder:

        def saved(text):
            (path := Path(folder) / "tree.dft").write_text(text)
            return path

        for seed in seeds:
            for shared in 10, 30:
                path = saved(static_tree(seed, 1000, shared)[0])
                what = f"static tree of 1,000 events, {shared} shared, whole report, seed {seed}"
                yield Row(what, measure(_report, path), Target(seconds=5))
        yield Row("static tree of 200 events, diagnosis", measure(_diagnose, saved(static_tree(seeds[0], 200, 5)[0])))
        yield Row(
            "20 pairs in series, diagnosis from a log of 60 entries", measure(_from_log, saved(series(20)), 20, 60)
        )
        yield beside_storm("3 voting banks on shared buses", saved(banks(3)))
        yield beside_storm("12 pairs with shared spares", saved(pairs(12)))
    for path in filter(None, os.environ.get("SOJOURN_TREES", "").split(os.pathsep)):
        yield beside_storm(Path(path).name, path, seconds=10)


def banks(count):
    """Banks of three units and a cold spare, of which two must work. Each bus feeds one unit in every bank."""
    lines = [f"toplevel Top; Top or {' '.join(f'Bank{b}' for b in range(count))};"]
    for b in range(count):
        lines += [f"Bank{b} 2of3 Slot{b}_0 Slot{b}_1 Slot{b}_2;"]
        lines += [f"Slot{b}_{u} csp Unit{b}_{u} Unit{b}_3;" for u in range(3)]
        lines += [f"Unit{b}_{u} lambda={0.1 + 0.01 * (b + u):.2f} dorm=0;" for u in range(4)]
    for u in range(4):
        lines += [f"Bus{u} lambda=0.02 dorm=1; Feed{u} fdep Bus{u} {' '.join(f'Unit{b}_{u}' for b in range(count))};"]
    return "\n".join(lines).replace("; ", ";\n")


def pairs(count):
    """Modules that each fail when both of their sides have, of which three must fail."""
    lines = [f"toplevel Top; Top vot3 {' '.join(f'Pair{p}' for p in range(count))};"]
    for p in range(count):
        lines += [f"Pair{p} and Left{p} Right{p}; Left{p} wsp A{p} S{p}; Right{p} wsp B{p} S{p};"]
        lines += [f"{unit}{p} lambda={0.5 + 0.01 * p + 0.1 * i:.2f} dorm=0.3;" for i, unit in enumerate("ABS")]
    return "\n".join(lines).replace("; ", ";\n")


def series(count):
    """Units with a warm spare each, all of which are needed."""
    lines = [f"toplevel Top; Top or {' '.join(f'Pair{p}' for p in range(count))};"]
    for p in range(count):
        lines += [f"Pair{p} wsp A{p} B{p}; A{p} lambda={0.01 + 0.001 * p:.3f}; B{p} lambda=0.02 dorm=0.5;"]
    return "\n".join(lines)


def beside_storm(what, path, **target):
    ours, theirs = measure(_unreliability, path), _measure_storm(path)
    agrees = bool(ours.failure or theirs.failure) or math.isclose(
        ours.answer, theirs.answer, rel_tol=1e-4, abs_tol=1e-6
    )
    return Row(what, ours, Target(**target), theirs, "Storm", agrees)


def _unreliability(path):
    import sojourn

    def solve():
        tree = sojourn.FaultTree.load(path)
        return tree.network.given(engine="exact").reach(f'"{tree.top}" == down', during=(0, 1)).value

    return warm(solve)


def _report(path):
    import sojourn

    return warm(lambda: sojourn.FaultTree.load(path).report(1)["importance"].rows[0], 1)


def _diagnose(path):
    import sojourn

    def solve():
        tree = sojourn.FaultTree.load(path)
        return tree.diagnose(sojourn.Evidence().at(1, {tree.top: "up"}).at(2, {tree.top: "down"}))["culprits"].rows[0]

    return warm(solve, 1)


def _from_log(path, count, entries):
    """Inspections and replacements go round the pairs, and every tenth entry is an outage."""
    import pandas as pd

    import sojourn

    rows = []
    for time in range(1, entries + 1):
        pair = 7 * time % count
        outage = [("Top", "failed"), (f"Pair{pair}", "failed, replaced"), ("Top", "restarted")]
        routine = [(f"A{pair}", "ok" if time % 3 else "replaced")]
        rows += [(time, *row) for row in (routine if time % 10 else outage)]
    log = pd.DataFrame([*rows, (entries + 1, "Top", "failed")], columns=["time", "component", "status"])

    def solve():
        tree = sojourn.FaultTree.load(path)
        return tree.diagnose(tree.read_evidence(log))["culprits"].rows[0]

    return warm(solve, 1)


def _measure_storm(path):
    """In a process that can be ended, since Storm has no time limit of its own."""
    if find_spec("stormpy") is None:
        return Measurement(failure="stormpy is not installed")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            seconds, answer = pool.apply_async(_storm, [str(path)]).get(STORM_PATIENCE)
        except multiprocessing.TimeoutError:
            return Measurement(failure=f"no answer in {STORM_PATIENCE:g} s")
    return Measurement(seconds, None, answer)


def _storm(path):
    """With its modularisation and symmetry reduction on."""
    import stormpy
    from stormpy import dft

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    environment = dft.DftEnvironment()
    environment.analysis_environment.use_modularisation = True
    environment.model_builder_environment.use_symmetry_reduction = True
    formula = stormpy.parse_properties('Pmin=? [F<=1 "failed"]')
    return once(
        lambda: dft.analyze_dft(
            dft.prepare_for_analysis(dft.load_dft_galileo_file(path)), formula, environment=environment
        )[0]
    )
