"""Sampling."""

import tempfile
from importlib.metadata import version
from pathlib import Path

from harness.measuring import measure, warm
from harness.rows import Row, Target
from harness.workloads import TEN_YEARS, record, workload

JUMPS = 10**7
PEER_JUMPS = 2 * 10**6
SPAN = 100.0
PLANT_QUERIES = {
    "unreliability": {"reach": "SYS == down", "during": [0, TEN_YEARS]},
    "unavailability at ten years": {"probability": "SYS == down", "at": TEN_YEARS},
    "long-run unavailability": {"probability": "SYS == down", "at": "inf"},
    "mean time to failure": {"time_until": "SYS == down"},
    "200 derivatives of the long run": {"probability": "SYS == down", "at": "inf", "sensitivity": "all"},
}


def rows(seeds):
    for seed in seeds:
        small, large = (measure(forward, workload("ring", size, seed)) for size in (20, 2000))
        peer = measure(causal_hub, workload("ring", 20, seed))
        yield Row(f"ring 20, a million jumps, seed {seed}", small, Target(ratio=30), peer, "causal-hub")
        yield Row(f"ring 2000, a million jumps, seed {seed}", large, Target(slowdown=2), small, "ring 20")
        for what, engine, figure, count in (
            ("100,000 effective samples", "simulation", "effective_samples", 1e5),
            ("50,000 sweeps", "gibbs", "sweeps", 5e4),
        ):
            timed = measure(paced, observed_ring(seed), engine, figure, count)
            yield Row(f"ring 20 observed, {what}, seed {seed}", timed, Target(seconds=1))
        for what, query in PLANT_QUERIES.items():
            study = workload("plant", 100, seed) | {"queries": {"main": query}}
            yield solved(f"plant 100, {what} to 1%, seed {seed}", study, engine="simulation", seconds=10)
        rare = workload("plant", 6, seed)
        yield solved(
            f"plant 6, unavailability to 5%, seed {seed}", rare, engine="simulation", tolerance=0.05, seconds=10
        )
    seed = seeds[0]
    short, long = (measure(run, filtering(count, seed), {"tolerance": 0.05}, 1) for count in (25, 100))
    yield Row("ring 10, filtered at 100 readings", long, Target(slowdown=6), short, "25 readings")
    yield solved("necklace 1000, every marginal to 5e-3", necklace(1000, seed), absolute_tolerance=5e-3, seconds=30)
    small, large = (measure(run, necklace(size, seed), {"absolute_tolerance": 0.02}, 1) for size in (1000, 10_000))
    yield Row("necklace 10,000, every marginal to 0.02", large, Target(slowdown=12), small, "necklace 1000")


def observed_ring(seed):
    """The query reads every node, so that every sweep is a whole one."""
    study = workload("ring", 20, seed)
    evidence = [
        {"node": "X3", "at": 0.5, "is": "plus"},
        {"node": "X10", "at": 1, "is": "minus"},
        {"node": "X15", "during": [0.25, 0.5], "is": "plus"},
    ]
    count = ", ".join(f"{name} == plus" for name in study["nodes"])
    return study | {"evidence": evidence, "queries": {"main": {"mean": f"count({count})", "at": 0.75}}}


def filtering(count, seed):
    study = record(10, count, seed)
    query = {"probability": "X1 == plus", "at": [seen["at"] for seen in study["evidence"]], "given": "past"}
    return study | {"queries": {"main": query}, "engine": "simulation"}


def necklace(size, seed):
    study = workload("necklace", size, seed)
    queries = {name: {"probability": f"{name} == plus", "at": 0.5} for name in study["nodes"]}
    return study | {"queries": queries, "engine": "gibbs"}


def solved(what, study, seconds=None, **options):
    return Row(what, measure(run, study, options, 1), Target(seconds=seconds))


def run(study, options, repeats):
    import sojourn

    return warm(lambda: len(sojourn.Study(study).run(seed=1, **options)), repeats)


def paced(study, engine, figure, count):
    """The time for `count` of the figure, at the pace of a whole run."""
    import sojourn

    tolerance = 1e-3 if engine == "simulation" else 2e-3
    seconds, answer = warm(lambda: sojourn.Study(study).run(engine=engine, seed=1, tolerance=tolerance)["main"], 1)
    return seconds * count / answer.diagnostics[figure], answer.value


def forward(study):
    import sojourn

    network = sojourn.Study(study).network
    paths = round(JUMPS / sojourn.simulate(network, SPAN, rng=0).changes.size)
    seconds, jumps = warm(lambda: sojourn.simulate(network, SPAN, paths, rng=1).changes.size)
    return seconds * 1e6 / jumps, jumps


def causal_hub(study):
    """On all the cores too."""
    from causal_hub.models import CatCTBN

    import sojourn

    network = sojourn.Study(study).network
    with tempfile.TemporaryDirectory() as folder:
        ending = "causalhub4" if version("causal-hub") == "0.0.4" else "causalhub"
        network.save(path := Path(folder) / f"ring.{ending}.json")
        model = CatCTBN.from_json_file(str(path))
    paths = round(PEER_JUMPS / sojourn.simulate(network, SPAN, rng=0).changes.size)
    seconds, sampled = warm(lambda: model.sample(paths, max_time=SPAN, parallel=True), 1)
    jumps = sum(len(path.times()) - 1 for path in sampled.values())
    return seconds * 1e6 / jumps, jumps
