"""Records, fleets and learning.

CAV_CSV names the `cav` data of R's msm package, for the rows that need it. causal-hub has structure learning from
0.0.6 on, which needs Python 3.12; CAUSAL_HUB_PYTHON may name another interpreter that has it.
"""

import dataclasses
import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness.measuring import Measurement, measure, once, peak_bytes, warm
from harness.rows import Row, Target
from harness.workloads import workload

import sojourn

TRANSITIONS = 260_000
PATHS = 100
CAV_RATES = {"12": 0.25, "14": 0.25, "21": 0.166, "23": 0.166, "24": 0.166, "32": 0.25, "34": 0.25}
FLEET_QUERIES = {
    "main unit up": {"probability": "A == up", "at": 0},
    "fails within a year": {"reach": "SYS == down", "during": [0, 8760]},
    "remaining life": {"time_until": "SYS == down"},
}


def rows(seeds):
    with TemporaryDirectory() as name:
        folder = Path(name)
        if "CAV_CSV" in os.environ:
            yield cav_row(folder, "cav, 7 rates: the whole command", "", 3968.798, Target(seconds=3))
            yield cav_row(folder, "cav, with sex on each rate", " * exp(b{} * sex)", 3954.777, Target())
        for seed in seeds:
            yield from ring_rows(folder, seed)
        for what, nodes, units, stated, more in (
            ("5 linked parts", 5, 10_000, False, {}),
            ("8 linked parts", 8, 500, False, {}),
            ("9 linked parts, which go unit by unit", 9, 100, False, {}),
            ("3 linked parts under Jeffrey's rule", 3, 10_000, True, {}),
            ("3 linked parts, with 2 derivatives", 3, 10_000, False, {"sensitivity": "all"}),
        ):
            yield Row(
                f"{units:,} units of {what}, 6 visits each", measure(inspected, nodes, units, stated, more, seeds[0])
            )
        small, large = (fleet(folder, units, seeds[0]) for units in (100_000, 1_000_000))
        yield Row("100,000 warm spares, 10 visits and 3 queries each: CSV to CSV", small, Target(seconds=10))
        yield Row("1,000,000 of them", large, Target(slowdown=10), small, "100,000")


def command(*arguments):
    """The whole process. The answer is its output and its peak memory."""
    line = [sys.executable, "-m", "sojourn", *map(str, arguments)]
    seconds, done = once(lambda: subprocess.run(line, check=True, capture_output=True, text=True))
    return seconds, (done.stdout, peak_bytes(resource.RUSAGE_CHILDREN))


def measure_command(*arguments):
    ours = measure(command, *arguments)
    return ours if ours.failure else dataclasses.replace(ours, answer=ours.answer[0], peak_bytes=ours.answer[1])


def cav_row(folder, what, factor, deviance, target):
    rates = [sojourn.rate(*pair, f"q{pair}" + factor.format(pair)) for pair in CAV_RATES]
    parameters = {f"q{pair}": value for pair, value in CAV_RATES.items()}
    parameters |= {"sex": 0, **{f"b{pair}": 0 for pair in CAV_RATES}} if factor else {}
    sojourn.Network({"state": sojourn.delayed(list("1234"), rates)}, parameters=parameters).save(
        model := folder / "cav.yaml"
    )
    flags = ["--id", "PTNUM", "--time", "years", "--visits", "--exact-entry", "state=4", "--json"]
    ours = measure_command("fit", model, os.environ["CAV_CSV"], *flags)
    agrees = bool(ours.failure) or abs(2 * json.loads(ours.answer)["log_likelihood"] + deviance) < 0.002
    return Row(what, ours, target, agrees=agrees)


def ring_rows(folder, seed):
    ring = sojourn.Network(workload("ring", 10, seed)["nodes"])
    pace = len(sojourn.simulate(ring, 1000, rng=seed).changes) / 1000
    paths = sojourn.simulate(ring, TRANSITIONS / PATHS / pace, PATHS, rng=seed)
    paths.to_pandas("wide").to_csv(table := folder / "ring.csv", index=False)
    arcs = sorted(ring.graph().edges)
    job = [
        os.environ.get("CAUSAL_HUB_PYTHON", sys.executable),
        "-P",
        Path(__file__).parent / "harness/causal_hub_job.py",
    ]
    done = subprocess.run([*job, table, json.dumps(arcs)], capture_output=True, text=True, check=False)
    theirs = {} if done.returncode else json.loads(done.stdout)
    peer_name = f"causal-hub {theirs.get('version', '')}"

    def peer(key):
        return Measurement(theirs[key][0]) if key in theirs else Measurement(failure="not available")

    ours = measure(learning, table, {"arcs": arcs})
    agrees = bool(ours.failure) or not theirs or same_rates(folder, ours.answer, theirs["parameters"][1])
    what = f"ring 10, {len(paths.changes):,} transitions, seed {seed}"
    yield Row(f"{what}: rates", ours, Target(ratio=3), peer("parameters"), peer_name, agrees)
    for method, key in ("bic", "cthc"), ("tests", "ctpc"):
        ours = measure(learning, table, {"method": method})
        right = bool(ours.failure) or sorted(ours.answer.graph().edges) == arcs
        yield Row(f"{what}: arcs by {method}", ours, Target(ratio=3), peer(key), f"{peer_name} {key}", right)
    yield Row(f"{what}: CSV to study file", measure_command("learn", table, "-o", folder / "learnt.yaml"))


def learning(table, options):
    """From records already loaded to the arcs and intensity matrices."""
    records = sojourn.CompleteRecords(table)
    seconds, learned = warm(lambda: sojourn.learn(records, **options))
    return seconds, learned.network


def same_rates(folder, ours, theirs):
    """To 1%, since the peer adds a small prior."""
    ours.save(path := folder / "ours.causalhub.json")
    pairs = zip(json.loads(path.read_text())["cims"], theirs["cims"], strict=True)
    return all(np.allclose(a["parameters"], b["parameters"], rtol=0.01) for a, b in pairs)


def inspected(nodes, units, stated, more, seed):
    """Each visit sees about half of the parts, and a failed part strains the next."""
    rng, parts = np.random.default_rng(seed), {}
    for i in range(nodes):
        failing = sojourn.rate("up", "down", f"fail * (1 + 2 * count(N{i - 1} == down))" if i else "fail")
        parts[f"N{i}"] = sojourn.delayed(["up", "down"], failing, sojourn.rate("down", "up", "mend"))
    query = {"probability": f"N{nodes - 1} == down", "at": 1, **more}
    study = sojourn.Study({"parameters": {"fail": 0.1, "mend": 1}, "nodes": parts, "queries": {"down": query}})
    cells = {name: rng.choice(["up", "down", ""], 6 * units, p=[0.4, 0.1, 0.5]) for name in parts}
    times = rng.exponential(2, (units, 6)).cumsum(axis=1).ravel()
    table = pd.DataFrame({"id": np.arange(units).repeat(6), "time": times, **cells})
    if stated:
        table.loc[2::6, "N1"] = "{up: 0.3, down: 0.7}"
    return warm(lambda: sojourn.run_fleet(study, table, visits=True, relative=True).value.mean())


def fleet(folder, units, seed):
    """Inspections of the main unit and the system in turn, at each unit's own times."""
    from sojourn.records.writing import write_table

    rng = np.random.default_rng(seed)

    def part(first, count=50_000):
        times = rng.exponential(3e4, (count, 10)).cumsum(axis=1).round(1) + np.arange(1, 11)
        is_main = np.arange(10) % 2 == 0
        down = is_main & (times > rng.exponential(1e6, (count, 1)))
        columns = {"node": np.tile(np.where(is_main, "A", "SYS"), count), "state": np.where(down, "down", "up").ravel()}
        return pd.DataFrame({"id": np.arange(first, first + count).repeat(10), "time": times.ravel(), **columns})

    write_table(map(part, range(0, units, 50_000)), table := folder / "fleet.csv")
    sojourn.Study({**sojourn.example("spare").network.to_dict(), "queries": FLEET_QUERIES}).save(folder / "spare.yaml")
    flags = "--records", table, "--id", "id", "--visits", "--relative", "-o", folder / "answers.csv"
    return measure_command("run", folder / "spare.yaml", *flags)
