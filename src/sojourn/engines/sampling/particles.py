"""Weighted paths in chunks, as many as asked for: one by one, or in populations that are resampled on the way."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sojourn import parallel
from sojourn.engines.sampling import layout
from sojourn.engines.sampling.budget import NO_TIME, Budget
from sojourn.engines.sampling.crowd import Crowd, OutOfTime, explaining
from sojourn.engines.sampling.layout import Scratch
from sojourn.engines.sampling.program import Program
from sojourn.engines.sampling.setting import Setting
from sojourn.engines.sampling.tally import Tally, effective_size, shares_of
from sojourn.errors import ComputationError
from sojourn.model.expressions import Array

REPLICATES, POPULATIONS = 32, 8
"""In a chunk, without resampling and with it."""
FIRST_CHUNKS = 8
FEWEST_PATHS, FEWEST_POPULATIONS = 400, 25
"""Effective ones, for a standard error to be believed."""
WORK_PER_CHUNK = 1e6
NUMBERS_AT_ONCE = 2**20


class Aims(NamedTuple):
    """When paths meet their goal: at one of the `atoms`, or else anywhere from `start` to `end`."""

    atoms: Array
    start: float
    end: float

    def drawn(self, paths: Array, rng: np.random.Generator) -> None:
        share = 0.0 if not self.atoms.size else 1.0 if self.end == self.start else 0.2
        paths["atom"] = atom = rng.random(paths.size) < share
        if share:
            paths["aim"][atom] = rng.choice(self.atoms, atom.sum())
            paths["log_weight"][atom] = math.log(self.atoms.size / share)
        if share < 1:
            paths["aim"][~atom] = rng.uniform(self.start, self.end, (~atom).sum())
            paths["log_weight"][~atom] = math.log((self.end - self.start) / (1 - share))


@dataclass(frozen=True, eq=False)
class Job:
    program: Program
    aims: Aims | None = None
    """With these, the last column is the sign of what the path gained at its aim."""
    population: int = 0
    """The paths that are resampled together, at the ops `barriers`."""
    barriers: Sequence[int] = ()
    digest: Callable[[Array], Array] | None = None
    """Turns the columns that paths give into those that are tallied."""

    @property
    def bytes_per_path(self) -> int:
        machine = self.program.machine
        return 2 * (machine.blank.nbytes + 16 * layout.tree_size(machine) + 8 * self.program.columns)


class Particles:
    """Draws more paths for a job on request, and keeps their tally."""

    def __init__(self, setting: Setting, job: Job, budget: Budget) -> None:
        self.setting, self.job, self.budget = setting, job, budget
        self.group = POPULATIONS * job.population or REPLICATES
        """The fewest paths in a chunk."""
        if len(parts := self._drawn(FIRST_CHUNKS, 1)) < FIRST_CHUNKS:
            raise ComputationError(NO_TIME)
        self.tally = Tally.joined(parts)
        if not job.population and self.tally.work < WORK_PER_CHUNK / 4:
            self.extend(3.0)

    def doubt(self) -> str:
        tally = self.tally
        if tally.effective >= FEWEST_PATHS and (
            tally.effective_replicates >= FEWEST_POPULATIONS or not self.job.population
        ):
            return ""
        if self.budget.is_spent and tally.effective > tally.paths / 100:
            return NO_TIME
        return (
            f"the weights have collapsed: {tally.paths:,} paths are worth only {tally.effective:.0f}. The evidence "
            "is too much for importance sampling; try engine: gibbs, or engine: isolation"
        )

    def diagnostics(self) -> dict[str, float]:
        """Resampled paths have ancestors in common, so their weights do not tell what they are worth."""
        tally = self.tally
        worth = tally.effective_sizes(self.setting.stated).min(initial=tally.effective)
        return {"samples": tally.paths, "effective_samples": worth if self.job.population else tally.effective}

    def extend(self, growth: float) -> None:
        """Draw about so many times the paths drawn so far, unless the time runs out."""
        groups = growth * self.tally.paths / self.group
        work = self.group * self.tally.work / self.tally.paths
        each = max(1, min(int(WORK_PER_CHUNK / work), math.ceil(groups / FIRST_CHUNKS)))
        parts = self._drawn(max(2, math.ceil(groups / each)), each)
        self.tally = Tally.joined([self.tally, *parts])

    def _drawn(self, chunks: int, each: int) -> list[Tally]:
        parts, work = [], partial(_chunk, self.job, each, self.budget.deadline)
        with suppress(OutOfTime), explaining(self.setting):
            for part in parallel.mapped(work, self.budget.seeds(chunks), self.budget.executor):
                parts.append(part)
                self.budget.report(part.paths)
        return parts


def _chunk(job: Job, each: int, deadline: float, seed: np.random.SeedSequence) -> Tally:
    scratch, rng = Scratch.of(job.program.machine, seed), np.random.default_rng(seed.spawn(1)[0])
    if job.population:
        together = max(1, min(POPULATIONS, 2**25 // (job.population * job.bytes_per_path)))
        counts = np.diff([*range(0, POPULATIONS, together), POPULATIONS]).tolist()
        rounds = ([_batch(job, n, job.population, scratch, rng, deadline) for n in counts] for _ in range(each))
        return Tally.joined([Tally.joined(parts) for parts in rounds], fused=True)
    most = max(1, NUMBERS_AT_ONCE // (REPLICATES * (job.program.columns + 16)))
    sizes = np.diff([*range(0, each, most), each]).tolist()
    return Tally.joined([_batch(job, REPLICATES, size, scratch, rng, deadline) for size in sizes], fused=True)


def _batch(job: Job, replicates: int, size: int, scratch: Scratch, rng: np.random.Generator, deadline: float) -> Tally:
    crowd, work = Crowd(job.program, replicates * size, scratch, kept=bool(job.population)), 0.0
    if job.aims:
        job.aims.drawn(crowd.paths, rng)
    for barrier in job.barriers:
        crowd.walk(barrier, deadline)
        work += crowd.paths["work"].sum() + crowd.paths.size
        crowd.paths["work"] = 0.0
        resample(crowd, replicates, rng)
    crowd.walk(None, deadline)
    if job.aims:
        crowd.out[:, -1] = crowd.paths["sign"]
    out = job.digest(crowd.out) if job.digest else crowd.out
    work += crowd.paths["work"].sum() + crowd.paths.size * (crowd.nows.shape[1] + out.shape[1]) / 8
    weights = crowd.paths["log_weight"].reshape(replicates, size)
    return Tally.of(weights, out.reshape(replicates, size, out.shape[1]), job.program.uncertain, work)


def resample(crowd: Crowd, populations: int, rng: np.random.Generator) -> Array:
    """Systematically, by weight times look-ahead, wherever that is uneven. Returns each population's effective size."""
    machine = crowd.machine
    guides = crowd.nows[:, machine.cells["kind"] == layout.GUIDE]
    ahead = np.log(
        np.where(guides["rule"] >= 0, machine.factors[guides["rule"] + guides["index"] * (guides["rule"] >= 0)], 1.0)
    )
    # Look-ahead is rough, so a path that it gives no hope keeps a little.
    ahead = np.maximum(ahead, ahead.max(axis=0) - 30).sum(axis=1)
    scores = (crowd.paths["log_weight"] + ahead).reshape(populations, -1)
    size, chosen, log_weights = scores.shape[1], np.arange(scores.size), crowd.paths["log_weight"].copy()
    worth = effective_size(weights := shares_of(scores))
    uneven = np.flatnonzero((worth > 0) & (worth < 0.5 * size))
    for row in uneven:
        points, own = (np.arange(1, size + 1) - rng.random()) / size, slice(row * size, (row + 1) * size)
        sums, top = np.cumsum(weights[row]), weights[row].argmax()
        chosen[own] = row * size + np.searchsorted(sums, points * sums[-1])
        log_weights[own] = scores[row, top] - math.log(weights[row, top] * size) - ahead[chosen[own]]
    if uneven.size:
        crowd.take(chosen)
        crowd.paths["log_weight"] = log_weights
    return worth
