"""Cycles in replicates, as many as asked for."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sojourn import parallel
from sojourn.engines.sampling import layout
from sojourn.engines.sampling.budget import Budget
from sojourn.engines.sampling.crowd import JUMPS_PER_CALL, Crowd, OutOfTime, explaining
from sojourn.engines.sampling.cycling import cycle
from sojourn.engines.sampling.layout import Cycling, Ledger, Scratch
from sojourn.engines.sampling.particles import WORK_PER_CHUNK
from sojourn.engines.sampling.program import Program
from sojourn.engines.sampling.setting import Setting
from sojourn.model.expressions import Array

REPLICATES = 64
BYTES_AT_ONCE = 2**22
LONGEST_TRAIL = 256


class Sums(NamedTuple):
    """The fields of a ledger that are summed, and the work. Each may have a first axis for replicates."""

    marks: Array
    sums: Array
    slopes: Array
    work: Array

    @property
    def effective(self) -> tuple[float, float]:
        """How many equally weighted cycles the gains are worth, and how many the weights."""
        totals, squares = self.sums.reshape(-1, 2, 2).sum(axis=0).T
        gains, weights = np.divide(totals**2, squares, out=np.zeros(2), where=squares > 0)
        return gains, weights


@dataclass(frozen=True, eq=False)
class Course:
    """All that a worker needs. The program brings paths to where their first cycles begin."""

    program: Program
    plan: Cycling
    leaning: Array
    some_path: Crowd
    """One that the program has brought there, with the log weight that the others' are taken relative to."""
    varied: int
    """How many scores a path keeps."""
    learning: bool = False


class Cycles:
    def __init__(self, setting: Setting, course: Course, budget: Budget, replicates: int = REPLICATES) -> None:
        self.setting, self.course, self.budget = setting, course, budget
        shapes = (3, layout.AGES), (4,), (len(setting.varied),), ()
        self.tally = Sums(*(np.zeros((replicates, *shape)) for shape in shapes))
        self.lessons = np.zeros((2, course.leaning.size * course.learning))
        self.each, self.longest = 0, 0.0

    @property
    def work(self) -> float:
        return float(self.tally.work.sum())

    def extend(self, more: float, influences: Sequence[Array] | None = None) -> None:
        """Walk so many more cycles in each replicate. Raises `OutOfTime`, and keeps the whole rounds made by then."""
        left, replicates = math.ceil(more), len(self.tally.work)
        while left:
            count = min(left, max(1, int(WORK_PER_CHUNK * self.each * replicates / self.work)) if self.work else left)
            pieces = zip(self.budget.seeds(replicates), influences or [np.zeros((0, 0))] * replicates, strict=True)
            work, parts = partial(_chunk, self.course, count, self.budget.deadline), []
            with explaining(self.setting):
                for ledger, spent in parallel.mapped(work, pieces, self.budget.executor):
                    slopes = ledger.slopes if influences else np.zeros(len(self.setting.varied))
                    parts.append(Sums(ledger.marks, ledger.sums, slopes, np.asarray(spent)))
                    self.lessons += ledger.lessons
                    self.longest = max(self.longest, ledger.longest[0])
                    self.budget.report(count)
            for total, new in zip(self.tally, zip(*parts, strict=True), strict=True):
                total += new
            self.each, left = self.each + count, left - count


def load_cycling(course: Course) -> None:
    """Walks no cycle."""
    crowd, nothing = course.some_path, np.zeros((0, 0))
    _walk(course, _ledger(course, nothing), crowd.scratch, crowd, 0, 0)


def _ledger(course: Course, influence: Array) -> Ledger:
    lessons, slopes = (
        np.zeros((2, course.leaning.size * course.learning)),
        np.zeros(course.varied * bool(influence.size)),
    )
    return Ledger(np.zeros((3, layout.AGES)), np.zeros(4), np.zeros(1), lessons, influence, slopes)


def _walk(course: Course, ledger: Ledger, scratch: Scratch, crowd: Crowd, first: int, count: int) -> int:
    true = course.program.machine._replace(table=course.program.machine.truth, steered=False)
    machines = true, true._replace(table=course.leaning), true._replace(truth=course.leaning)
    lists = np.zeros(true.nodes + 1, np.int32), np.zeros(LONGEST_TRAIL, layout.LESSON)
    arrays = crowd.nows, crowd.trees, crowd.paths
    return cycle(*machines, scratch, course.plan, ledger, *lists, *arrays, first, count, JUMPS_PER_CALL)


def _chunk(
    course: Course, count: int, deadline: float, piece: tuple[np.random.SeedSequence, Array]
) -> tuple[Ledger, float]:
    (seed, influence), plan, program = piece, course.plan, course.program
    ledger, scratch, work = _ledger(course, influence), Scratch.of(program.machine, seed), 0.0
    most = count if plan.from_home else max(1, BYTES_AT_ONCE // program.machine.blank.nbytes)
    for size in np.diff([*range(0, count, most), count]).tolist():
        if plan.from_home:
            crowd = course.some_path.copied(0)
            crowd.paths["work"] = 0.0
        else:
            crowd = Crowd(program, size, scratch, kept=True)
            crowd.walk(None, deadline)
            crowd.paths["log_weight"] -= course.some_path.paths["log_weight"]
            work += crowd.nows.size / 4
        done = 0
        while done < size:
            if time.time() > deadline:
                raise OutOfTime
            done = _walk(course, ledger, scratch, crowd, done, size)
            crowd.check(0 if plan.from_home else done)
        work += crowd.paths["work"].sum()
    return ledger, work
