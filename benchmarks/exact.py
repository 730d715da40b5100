"""Exact inference."""

import dataclasses
import itertools
import os
import resource
import subprocess
import sys
from tempfile import TemporaryDirectory

from harness.measuring import measure, once, peak_bytes, warm
from harness.rows import Row, Target, alone, beside_smaller, beside_storm
from harness.workloads import readings, record, workload

import sojourn

BATCH = 500
DRUG_EVIDENCE = {
    "no evidence": [],
    "points": [{"node": "Pain", "at": 1, "is": "yes"}, {"node": "Drowsy", "at": 4, "is": "no"}],
    "intervals": [{"node": "Pain", "during": [0, 3], "is": "yes"}, {"node": "Drowsy", "during": [1, 5], "is": "no"}],
    "a transition": [{"node": "Pain", "at": 3.5, "from": "yes", "to": "no"}],
}
DRUG_QUERIES = {
    "smoothed": {"distribution": "Concentration", "at": 2.5},
    "filtered": {"distribution": "Concentration", "at": 2.5, "given": "past"},
    "time": {"time_in": "Concentration == high", "during": [0, 6]},
    "jumps": {"transitions": "Concentration", "during": [0, 6]},
    "fit": {"log_likelihood": True},
}


def rows(seeds):
    for seed in seeds:
        yield beside_storm(f"ring 20, seed {seed}", workload("ring", 20, seed), ratio=50, memory_share=0.2)
        yield beside_storm(f"stages 10, seed {seed}", workload("stages", 10, seed), ratio=30)
    seed = seeds[0]
    yield beside_storm("ring 8", workload("ring", 8, seed))
    yield alone("torus 4: 16 smoothed queries", workload("torus", 4, seed))

    first = measure(first_command, "spare")
    yield Row("warm spare: the first command", dataclasses.replace(first, peak_bytes=first.answer), Target(seconds=1))
    yield Row("warm spare: a further query", measure(further_query), Target(seconds=1e-3))
    drug = sojourn.example("drug").to_dict()
    for kind, seen in DRUG_EVIDENCE.items():
        yield alone(f"drug network, {kind}: 5 queries", drug | {"evidence": seen, "queries": DRUG_QUERIES}, seconds=0.1)

    study = workload("ring", 18, seed)
    curve = study | {"queries": {"curve": study["queries"]["main"] | {"at": {"from": 0, "to": 1, "points": 1000}}}}
    yield beside_smaller("ring 18 at 1,000 times", curve, "one time", study, slowdown=2)
    yield alone("ring 4 smoothed under 5,000 readings", record(4, 5000, seed))
    late, early = (measure(monitoring, history, seed) for history in (10_000, 100))
    yield Row("monitor of ring 4: a reading and a query, after 10,000", late, Target(slowdown=1.5), early, "after 100")


def first_command(example):
    """The whole process, with no compiled kernel on disk. The answer is its peak memory."""
    with TemporaryDirectory() as folder:
        sojourn.example(example).save(path := os.path.join(folder, "study.yaml"))
        command, environment = [sys.executable, "-m", "sojourn", "run", path], os.environ | {"NUMBA_CACHE_DIR": folder}
        seconds, _ = once(lambda: subprocess.run(command, env=environment, check=True))
    return seconds, peak_bytes(resource.RUSAGE_CHILDREN)


def further_query():
    """Each at a new time, so that no answer can be remembered."""
    belief, times = sojourn.example("spare").belief(), itertools.count(5e5, 7.3)
    seconds, _ = warm(lambda: [belief.probability("A == up", at=next(times)) for _ in range(BATCH)])
    return seconds / BATCH, None


def monitoring(history, seed):
    monitor = sojourn.Network(workload("ring", 4, seed)["nodes"]).monitor()
    batch = 100
    stream = iter(readings(history + 4 * batch, seed))

    def follow(count):
        for reading in itertools.islice(stream, count):
            monitor.at(reading["at"], {reading["node"]: reading["is"]}).probability("X1 == plus", at=reading["at"])

    follow(history)
    return warm(lambda: follow(batch))[0] / batch, None
