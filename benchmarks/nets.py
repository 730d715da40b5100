"""Petri nets, beside GreatSPN.

SOJOURN_NETS may list more .net files, separated as in PATH. GreatSPN is found as the greatspn engine finds it.
"""

import math
import os
import random
import re
import resource
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from harness.measuring import Measurement, measure, once, peak_bytes, warm
from harness.rows import Row, Target, measure_study
from harness.workloads import workload

PLACES_ASKED = 4
CLASSIC_STEPS = ("pinvar", "struct", "grg_prep", "grg_stndrd", "gmt_prep", "gmt_stndrd")


def rows(seeds):
    import sojourn

    for path in map(Path, filter(None, os.environ.get("SOJOURN_NETS", "").split(os.pathsep))):
        yield beside_greatspn(f"{path.name}, mean tokens at 10", path, 10, seconds=4)
        yield beside_greatspn(f"{path.name}, long run", path, math.inf, seconds=5)
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            sojourn.Network(**workshop(30, seed)).save(path := Path(folder, "workshop.net"))
            yield beside_greatspn(f"workshop with 30 jobs, mean tokens at 10, seed {seed}", path, 10)
            yield beside_greatspn(f"workshop with 30 jobs, long run, seed {seed}", path, math.inf)
        study = workload("ring", 16, seed)
        through_net = measure_study(study | {"engine": "gspn"})
        yield Row(f"ring 16 through its net, seed {seed}", through_net, Target(), measure_study(study), "exact engine")


def workshop(jobs, seed, stations=5):
    """Jobs go round the stations, or back for rework. The first two break down, and share a fitter."""
    dice = random.Random(seed)
    places, transitions = {}, {}
    for i in range(stations):
        places |= {f"Queue{i}": jobs * (i == 0), f"Done{i}": 0}
        work = {"rate": round(dice.uniform(1, 3), 2), "servers": dice.choice([1, 2]), "inputs": f"Queue{i}"}
        transitions[f"work{i}"] = work | {"outputs": f"Done{i}"}
        for name, weight, step in ("accept", 9, 1), ("rework", dice.randint(1, 3), -1):
            move = {"weight": weight, "inputs": f"Done{i}", "outputs": f"Queue{(i + step) % stations}"}
            transitions[f"{name}{i}"] = move
    for i in range(2):
        places[f"Broken{i}"] = 0
        transitions[f"work{i}"]["inhibitors"] = f"Broken{i}"
        transitions[f"break{i}"] = {"rate": 0.05, "outputs": f"Broken{i}", "inhibitors": f"Broken{i}"}
        transitions[f"mend{i}"] = {"rate": 0.5, "inputs": f"Broken{i}", "inhibitors": ["Broken0"] * i}
    return {"places": places, "transitions": transitions}


def beside_greatspn(what, path, time, **target):
    import sojourn

    places = list(sojourn.load(path).states)[:PLACES_ASKED]
    ours, theirs = measure(_ours, path, places, time), measure(_dspn, path, places, time)
    if theirs.failure:
        return Row(what, ours, Target(**target), Measurement(failure=theirs.failure), "GreatSPN")
    means, peak = theirs.answer
    agrees = bool(ours.failure) or all(abs(a - b) <= 1e-4 * (1 + a) for a, b in zip(ours.answer, means, strict=True))
    peers = {"GreatSPN (DSPN-Tool)": replace(theirs, peak_bytes=peak)}
    if not (classic := measure(_classic, path, time)).failure:
        peers["GreatSPN (classic)"] = replace(classic, peak_bytes=classic.answer)
    fastest = min(peers, key=lambda name: peers[name].seconds)
    return Row(what, ours, Target(**target), peers[fastest], fastest, agrees)


def _ours(path, places, time):
    """From the file to the answers, with nothing kept from one run to the next."""
    import sojourn

    def answers():
        belief = sojourn.load(path).given()
        return [belief.mean(place, at=time).value for place in places]

    return warm(answers)


def _dspn(path, places, time):
    """DSPN-Tool, without its record of the paths through vanishing markings."""
    from sojourn.engines.greatspn.tool import SETTING, find_program

    program = find_program()
    measures = [word for i, place in enumerate(places) for word in ("-measure", f"m{i}", f"E{{#{place}}}")]
    solve = ["-s"] if math.isinf(time) else ["-t", str(time)]
    command = [program, "-load", path.resolve().with_suffix(""), "-epsilon", "1e-8", *measures, "-no-vpaths", *solve]
    environment = os.environ | {SETTING: os.path.dirname(program)}
    seconds, done = once(lambda: subprocess.run(command, capture_output=True, text=True, env=environment))
    means = [float(value) for value in re.findall(r"MEASURE: m\d+: .* = (\S+)", done.stdout)]
    if len(means) < len(places):
        raise RuntimeError("GreatSPN gave no answer")
    return seconds, (means, peak_bytes(resource.RUSAGE_CHILDREN))


def _classic(path, time):
    """The classic chain of programs, up to its vector of probabilities. Its answers are too rough to compare."""
    from sojourn.engines.greatspn.tool import find_program

    programs = Path(find_program()).parent
    solve = ["ggsc", "net", "-e0.000001", "-i10000"] if math.isinf(time) else ["ntrs", "net", str(time), "-e0.000001"]
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ".net", ".def":
            shutil.copy(path.with_suffix(suffix), Path(folder, f"net{suffix}"))

        def chain():
            for program, *arguments in [*([step, "net"] for step in CLASSIC_STEPS), solve]:
                subprocess.run(
                    [programs / program, *arguments], cwd=folder, capture_output=True, check=True, timeout=60
                )

        return once(chain)[0], peak_bytes(resource.RUSAGE_CHILDREN)
