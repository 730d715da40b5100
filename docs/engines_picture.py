"""Draws the picture in engines.md: each engine's true error against the processor time that it took."""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import sojourn

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from harness.workloads import workload

ring = workload("ring", 16)
ring["evidence"] = [{"node": "X3", "at": 0.5, "is": "plus"}, {"node": "X10", "at": 1, "is": "minus"}]
ring["queries"] = {name: {"probability": f"{name} == plus", "at": 0.75} for name in ring["nodes"]}
CASES = {"Ring of 16, two observations": ring, "4 by 4 torus, every node observed": workload("torus", 4)}
TOLERANCES = {"simulation": [2e-2, 6e-3, 2e-3], "gibbs": [1e-2, 5e-3, 2e-3], "isolation": [3e-2, 1e-2, 1e-3]}


def timed(document, **options):
    study, began = sojourn.Study(document), time.process_time()
    values = np.array([answer.value for answer in study.run(**options).values()])
    return time.process_time() - began, values


figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for ax, (title, document) in zip(panels, CASES.items(), strict=True):
    timed(document, engine="exact")
    seconds, truth = timed(document, engine="exact")
    ax.axvline(seconds, color="black", linestyle=":", label="exact (to 1e-8)")
    for engine, tolerances in TOLERANCES.items():
        points = []
        for tolerance in [tolerances[0], *tolerances]:
            try:
                seconds, values = timed(document, engine=engine, seed=1, tolerance=0, absolute_tolerance=tolerance)
            except sojourn.ComputationError:
                break
            points.append((seconds, max(np.sqrt(np.mean((values - truth) ** 2)), 1e-8)))
            print(title, engine, tolerance, *points[-1], flush=True)
        ax.loglog(*np.transpose(points[1:]), "o-", label=engine)  # The first run loads the kernels.
    ax.set(title=title, xlabel="processor seconds for 16 marginals")
    ax.spines[["top", "right"]].set_visible(False)
panels[0].set_ylabel("root mean square error")
panels[0].legend(frameon=False)
figure.savefig(Path(__file__).with_name("engines.png"), dpi=100)
