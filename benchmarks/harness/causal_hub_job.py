"""Times causal-hub on a table of trajectories. Run as a script, so that it may use another interpreter."""

import json
import sys
import time
from importlib.metadata import version

import pandas as pd
from causal_hub import estimators
from causal_hub.datasets import CatTrjs
from causal_hub.models import CatCTBN, DiGraph


def timed(work):
    times = []
    for _ in range(4):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return sorted(times[1:])[1], result


def main(table, arcs):
    frame = pd.read_csv(table, dtype={name: "category" for arc in arcs for name in arc})
    data = CatTrjs.from_pandas([part.drop(columns="id").reset_index(drop=True) for _, part in frame.groupby("id")])
    graph = DiGraph.empty(data.labels())
    for arc in arcs:
        graph.add_edge(*arc)
    results = {"version": version("causal-hub")}
    seconds, model = timed(lambda: CatCTBN.fit(data, graph))
    results["parameters"] = seconds, json.loads(model.to_json_string())
    for name in ("cthc", "ctpc"):
        if hasattr(estimators, name):
            seconds, found = timed(lambda name=name: getattr(estimators, name)(data))
            results[name] = seconds, (found.graph() if hasattr(found, "graph") else found).edges()
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
