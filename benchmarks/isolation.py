"""Node isolation and the isolation engine."""

import sys
from dataclasses import replace

import numpy as np
from harness.measuring import measure, warm
from harness.rows import Row, Target, measure_study
from harness.workloads import workload

MARGINALS = {"engine": "isolation", "tolerance": 0, "absolute_tolerance": 1e-3}
CHECKED_MARGINALS, WINDOW = 10, 8


def rows(seeds):
    for name in "synthetic", "milling":
        ours, exact = measure(_changes, name, "isolation"), measure(_changes, name, "exact")
        yield _judged(f"{name}: 4 changes", Row("", ours, Target(seconds=1), exact, "exact"), exact.answer, 0.01, True)
    # Its exact changes take minutes: see the end of this file.
    yield Row("cardiac: 4 changes", measure(_changes, "cardiac", "isolation"), Target(seconds=1))
    for seed in seeds:
        yield Row(
            f"tree of 500: 2 changes, seed {seed}", measure(_changes, "tree", "isolation", 500, seed), Target(seconds=5)
        )
        small = necklace(1000, seed)
        row = Row("", measure_study(small, repeats=1), Target(seconds=10))
        truth = measure(_windows, small).answer
        yield _judged(f"necklace 1000: all marginals, seed {seed}", row, truth, 1e-3, stride=1000 // CHECKED_MARGINALS)
        torus = workload("torus", 4, seed)
        ours = measure_study(
            torus | {"engine": "isolation", "cluster_size": 9, "tolerance": 0, "absolute_tolerance": 1e-2}
        )
        exact = measure_study(torus)
        yield _judged(
            f"torus 4 in clusters of 9, seed {seed}", Row("", ours, Target(), exact, "exact"), exact.answer, 1e-2
        )
    large = measure_study(necklace(10_000, seeds[-1]), repeats=1)
    yield Row("necklace 10,000: all marginals", large, Target(slowdown=12), row.ours, "necklace 1000")


def necklace(size, seed):
    study = workload("necklace", size, seed)
    return study | MARGINALS | {"queries": {n: {"probability": f"{n} == plus", "at": 0.5} for n in study["nodes"]}}


def _judged(what, row, truth, bound, relative=False, stride=1):
    if row.ours.failure or truth is None:
        return replace(row, what=what)
    error = (abs(np.subtract(row.ours.answer[::stride], truth)) / (np.abs(truth) if relative else 1)).max()
    return replace(row, what=f"{what}; worst {'relative ' * relative}error {error:.1e}", agrees=error <= bound)


def _changes(name, engine, *arguments):
    from harness import isolation_models

    import sojourn

    def work():
        realization = sojourn.realize(*getattr(isolation_models, name)(*arguments), engine=engine)
        return [change.value for change in realization.changes.values()]

    return warm(work)


def _windows(study):
    """Exact answers on the 17 nodes round some of them, with the two beyond held still."""
    import sojourn

    names, answers = list(study["nodes"]), []
    for middle in range(0, len(names), len(names) // CHECKED_MARGINALS):
        held = [names[(middle + step) % len(names)] for step in range(-WINDOW - 1, WINDOW + 2)]
        nodes = {name: study["nodes"][name] for name in held[1:-1]}
        nodes |= {name: {"states": ["minus", "plus"], "initial": "minus"} for name in (held[0], held[-1])}
        seen = [entry for entry in study["evidence"] if entry["node"] in held[1:-1]]
        query = study["queries"][names[middle]]
        answers.append(
            sojourn.Study({"nodes": nodes, "evidence": seen, "queries": {"main": query}}).run()["main"].value
        )
    return 0.0, answers


if __name__ == "__main__":
    if sys.argv[1:] == ["cardiac"]:
        for engine in "isolation", "exact":
            print(engine, *_changes("cardiac", engine))
    else:
        from harness.isolation_errors import lines

        for line in lines():
            print(line, flush=True)
