"""A filter's whole curve in one pass: populations of paths are read at each time, as they are weighted then.

Each population counts equally, since their total weights would drift apart along a long record. That leaves a bias of
the order of one path in a population, so a finer tolerance gets larger populations before it gets more of them.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from sojourn import parallel
from sojourn.engines.sampling import layout
from sojourn.engines.sampling.budget import Found
from sojourn.engines.sampling.crowd import Crowd, OutOfTime, explaining
from sojourn.engines.sampling.importance import Steering, with_barriers
from sojourn.engines.sampling.layout import Scratch
from sojourn.engines.sampling.particles import Job, resample
from sojourn.engines.sampling.readings import read, width
from sojourn.engines.sampling.support import surely_zero
from sojourn.engines.sampling.tally import effective_size, shares_of
from sojourn.model.expressions import Array
from sojourn.queries.questions import AtTimes

POPULATIONS, SMALLEST, LARGEST = 48, 256, 8192
PATHS_AT_ONCE, BYTES_AT_ONCE = 2048, 2**26
MOST_PATHS = 2**22
"""A number that needs more is left to a run of its own, which can aim at it."""
FEWEST_EFFECTIVE = 50
"""In a population, at every step so far."""


def filtered(steering: Steering, measure: AtTimes) -> Found:
    """Not a number in the columns that miss the tolerance, unless the time ran out."""
    setting, budget, assembler = steering.setting, steering.budget, steering.assembler()
    read(assembler, measure)
    states = width(setting.model, measure) // measure.times.size
    times = np.union1d(steering.splits, measure.times)
    program, barriers = with_barriers(assembler, times[times <= measure.times[-1]])
    ops = program.machine.ops
    ops["column"][ops["kind"] >= layout.READ_VALUE] %= states
    job = Job(replace(program, columns=states), population=SMALLEST, barriers=barriers)
    largest = max(SMALLEST, min(LARGEST, BYTES_AT_ONCE // job.bytes_per_path))
    looks, count, zero = np.searchsorted(times, measure.times), POPULATIONS, None
    numbers, notes = np.full((3, looks.size * states), np.nan), {}
    with suppress(OutOfTime):
        while True:
            found, doubts = _passed(steering, job, count, looks)
            if zero is None:
                zero = found.size == 0
                zero[zero] = surely_zero(setting, measure, np.flatnonzero(zero)) if zero.any() else False
            found.error[zero] = 0.0
            notes, paths = found.diagnostics, count * job.population
            needed = np.maximum(found.shortfall(budget.tolerance), doubts)
            numbers[:, doubts <= 1] = np.array(found[:3])[:, doubts <= 1]
            chased = (needed * paths <= MOST_PATHS) & ((doubts <= 1) | (job.population < largest))
            if (most := needed[chased].max(initial=0.0)) <= 1:
                numbers[:, ~(needed <= 1)] = np.nan
                break
            paths = math.ceil(paths * max(1.5, 1.2 * most))
            job = replace(job, population=min(largest, paths // POPULATIONS))
            count = paths // job.population
    return Found.of(numbers, notes)


def _passed(steering: Steering, job: Job, count: int, looks: Array) -> tuple[Found, Array]:
    """With how many times as large the populations must be for each column to be believed."""
    budget, together, parts = steering.budget, max(1, PATHS_AT_ONCE // job.population), []
    chunk = partial(_chunk, job, together, budget.deadline)
    with explaining(steering.setting):
        for part in parallel.mapped(chunk, budget.seeds(math.ceil(count / together)), budget.executor):
            parts.append(part)
            budget.report(together * job.population)
    means, sizes, squares, largest, worth, surviving = (
        np.concatenate(column, axis=1) for column in zip(*parts, strict=True)
    )
    count, effective = worth.shape[1], np.maximum(worth.sum(axis=1), 1e-9)
    value, between = means.mean(axis=1), means.var(axis=1, ddof=1)
    spread = squares.mean(axis=1) - value**2
    own = np.divide(spread, between, out=np.full(value.shape, np.inf), where=between > 1e-20 * value**2)
    # What is lost in resampling stays lost. Where a population has died out, the others are too small as well.
    fewest = np.minimum.accumulate(np.where(surviving.all(axis=1), surviving.mean(axis=1), FEWEST_EFFECTIVE / 4))
    doubts = FEWEST_EFFECTIVE / np.maximum(np.minimum(own, np.minimum(fewest, effective / count)[:, None]), 1e-9)
    # What few paths have done, or none, may still be worth two of them.
    leeway = 2 * np.where(largest.any(axis=1), largest.max(axis=1), 1.0) / effective[:, None]
    numbers = value, np.sqrt(between / count + leeway**2), sizes.mean(axis=1)
    notes = {"samples": count * job.population, "effective_samples": float(effective[looks].min())}
    return Found.of((part[looks].ravel() for part in numbers), notes), doubts[looks].ravel()


def _chunk(job: Job, count: int, deadline: float, seed: np.random.SeedSequence) -> list[Array]:
    """By barrier and population: each column's mean, mean size, mean square and greatest size; and what the paths
    are worth, now and for what lies ahead."""
    crowd = Crowd(job.program, count * job.population, Scratch.of(job.program.machine, seed), kept=True)
    rng, rows = np.random.default_rng(seed.spawn(1)[0]), []
    for barrier in job.barriers:
        crowd.out[:], crowd.paths["work"] = 0.0, 0.0
        crowd.walk(barrier, deadline)
        shares, out = (
            shares_of(crowd.paths["log_weight"].reshape(count, -1)),
            crowd.out.reshape(count, job.population, -1),
        )
        moments = (np.einsum("rp,rpc->rc", shares, each) for each in (out, abs(out), out**2))
        rows.append((*moments, abs(out).max(axis=1), effective_size(shares), resample(crowd, count, rng)))
    return [np.array(column) for column in zip(*rows, strict=True)]
