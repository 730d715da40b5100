"""A head start for the balance of a large chain, by plain sweeps on all the cores.

Where there is no bottleneck they finish the job at a fraction of the cost of aggregation, which then only confirms it.
"""

import math

import numpy as np

from sojourn import progress
from sojourn.markov import sparse_kernels, threads
from sojourn.markov.aggregation import Level
from sojourn.markov.anderson import Anderson
from sojourn.markov.numbers import Array

WORTH_RELAXING = 500_000
"""Edges."""
MOST_EDGES_PER_STATE = 12
"""With more, a cycle of aggregation costs little more than its own sweeps, and gains more."""
SWEEPS = 12
MAX_PIECES = 4
"""Each piece sees the others a sweep late, so more of them converge more slowly."""
ROUNDS_TO_GAIN, LEAST_GAIN = 4, 8.0


def relaxed(level: Level, x: Array, inflow: Array, accuracy: float, floor: float, anderson: Anderson) -> Array:
    """Stops at the accuracy, or as soon as a few rounds gain too little."""
    pieces = threads.ranges(x.size, min(level.rates.size, MAX_PIECES * threads.WORK_PER_THREAD))
    copies, closed, sizes = np.empty((len(pieces), x.size)), not level.leak.any(), list[float]()

    def sweep(piece: int) -> None:
        sparse_kernels.sweep_up(*level[:4], inflow, floor, copies[piece], *pieces[piece])

    while True:
        copies[:] = x
        for _ in range(SWEEPS):
            threads.run(sweep, len(pieces))
            for piece, (first, last) in enumerate(pieces):
                copies[:piece, first:last] = copies[piece + 1 :, first:last] = copies[piece, first:last]
        image = np.maximum(copies[0] / (copies[0].sum() if closed else 1.0), floor)
        change = np.log(image / x)
        sizes.append(max(change.max(), -change.min()))
        if not math.isfinite(sizes[-1]):
            return x
        stalled = len(sizes) > ROUNDS_TO_GAIN and LEAST_GAIN * min(sizes[-2:]) > sizes[-1 - ROUNDS_TO_GAIN]
        if stalled or sizes[-1] <= accuracy / 2:
            return image
        x = np.maximum(anderson.extrapolated(image, change), floor)
        progress.report("Balancing flows", len(sizes))
