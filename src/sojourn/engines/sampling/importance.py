"""Importance sampling toward the evidence, with resampling where the weights need it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from sojourn import memory
from sojourn.engines.sampling import layout
from sojourn.engines.sampling.budget import Budget
from sojourn.engines.sampling.crowd import load_kernel
from sojourn.engines.sampling.glances import shares
from sojourn.engines.sampling.guides import evidence_chains, steer
from sojourn.engines.sampling.layered import Layered
from sojourn.engines.sampling.particles import Job, Particles
from sojourn.engines.sampling.program import LEAVING, Assembler, Op, Program
from sojourn.engines.sampling.readings import read
from sojourn.engines.sampling.setting import Fitted, Setting
from sojourn.errors import ComputationError
from sojourn.model.expressions import Array
from sojourn.queries.questions import Measure

EVEN_ENOUGH = 0.03
"""The share of the paths that is effective, below which resampling is tried."""
POPULATION_SIZES = (64, 256, 1024, 4096, 16384)
MOST_TRIAL_WORK = 2e9
FEASIBLE_WITHIN = 3e7
SPLITS = 32


class Collapse(ComputationError):
    """The evidence is too much for importance sampling."""


class Steering:
    """The guides of one setting, which all its runs share."""

    def __init__(self, setting: Setting, budget: Budget, looks: Collection[float] = ()) -> None:
        """At the `looks`, paths are to show what was known by then."""
        self.setting, self.budget, self.looks = setting, budget, looks
        self.fitted: Fitted = {}
        with budget.paused():
            load_kernel()

    @cached_property
    def _chains(self) -> list[Layered]:
        return evidence_chains(self.setting, partial(shares, self.setting, self.setting.script.horizon))

    @property
    def splits(self) -> Array:
        """The times at which to resample."""
        script = self.setting.script
        times = np.union1d([time for time, _ in script.steps], np.linspace(0, script.horizon, SPLITS + 1))
        return times[times < script.horizon]

    def assembler(self, fitted: Fitted | None = None) -> Assembler:
        fitted = self.fitted if fitted is None else fitted
        assembler = Assembler(self.setting, fitted)
        steer(assembler, self._chains, fitted, self.looks)
        return assembler

    def sampler(self, measures: Sequence[Measure], fitted: Fitted | None = None) -> Particles:
        assembler = self.assembler(fitted)
        for measure in measures:
            read(assembler, measure)
        return self.particles(assembler, Job)

    def particles(self, assembler: Assembler, job_for: Callable[..., Job]) -> Particles:
        """Paths one by one if their weights are even enough; or else the smallest populations that agree."""
        setting, budget = self.setting, self.budget
        plain = Particles(setting, job_for(assembler.program()), budget)
        if plain.tally.effective > EVEN_ENOUGH * plain.tally.paths or not setting.script.observed:
            return plain
        if assembler.hopeless and not plain.tally.effective:
            raise Collapse(NO_PATH)
        program, barriers = with_barriers(assembler, self.splits)
        feasible, work = plain.tally.effective > 0, 0.0
        for size in POPULATION_SIZES if barriers else ():
            job = replace(job_for(program), population=size, barriers=barriers)
            if 4 * work > MOST_TRIAL_WORK or 4 * size * job.bytes_per_path > memory.allowance():
                break
            populations = Particles(setting, job, budget)
            tally, work = populations.tally, populations.tally.work
            feasible |= tally.effective > 0
            if tally.effective_replicates > 0.4 * tally.counts.size:
                return populations
            if (tally.effective == 0 and work > FEASIBLE_WITHIN) or _spread(tally.log_weights) > 8:
                break
        while plain.tally.work < FEASIBLE_WITHIN and plain.doubt() and not budget.is_spent:
            plain.extend(7.0)
        if not plain.doubt():
            return plain
        raise Collapse(plain.doubt() if feasible or plain.tally.effective else NO_PATH)


def with_barriers(assembler: Assembler, times: Array) -> tuple[Program, list[int]]:
    """With the op at which paths wait for one another after each of these times."""
    for time in times.tolist():
        assembler.add(LEAVING, Op(time, layout.COMMIT, first=1))
    ops = (program := assembler.program()).machine.ops
    return program, (1 + np.flatnonzero((ops["kind"] == layout.COMMIT) & (ops["first"] == 1))).tolist()


NO_PATH = (
    "no path was found that meets the evidence. It may be impossible, or too much for importance sampling; "
    "try engine: gibbs"
)


def _spread(log_weights: Array) -> float:
    living = log_weights[log_weights > -np.inf]
    return float(living.std()) if living.size else 0.0
