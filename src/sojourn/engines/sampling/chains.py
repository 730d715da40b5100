"""One Gibbs chain: finding it a start, and sweeping it."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from sojourn import memory
from sojourn.engines.sampling import layout
from sojourn.engines.sampling.crowd import Crowd, OutOfTime
from sojourn.engines.sampling.layout import Bench, Chain, Schedule, Scratch
from sojourn.engines.sampling.program import Program
from sojourn.engines.sampling.sweeping import sweep
from sojourn.engines.sampling.tally import Tally
from sojourn.errors import ComputationError

SOFT = (1e-30, 1e-10, 1e-60)
ATTEMPTS = 90
WARMING = 12
"""Whole sweeps from a feasible start, before any is counted."""
BYTES_AT_ONCE = 2**22
STIFF = "The model is too stiff for the gibbs engine over this time; try engine: simulation"


@dataclass(frozen=True, eq=False)
class Sweeper:
    program: Program
    plan: Schedule
    horizon: float
    deadline: float = math.inf
    memory: float = math.inf


class _Run:
    def __init__(self, sweeper: Sweeper, chain: Chain, seed: np.random.SeedSequence) -> None:
        self.sweeper, self.machine = sweeper, sweeper.program.machine
        self.chain = Chain(*(part.copy() for part in chain))
        self.scratch, self.now = Scratch.of(self.machine, seed), self.machine.blank.copy()
        self.largest = max(64, sweeper.plan.blocks["size"].max())
        self.bench = Bench.of(self.machine, self.largest, 256 + 2 * int(chain.tracks["count"].sum()))
        self.work = 0.0

    def sweeps(self, program: Program, count: int, offset: int, soft: float = 0.0) -> tuple[Crowd, int]:
        """The paths visited, and how many blocks had no possible path."""
        if time.time() > self.sweeper.deadline:
            raise OutOfTime
        plan, place, failures = self.sweeper.plan, np.zeros(1, layout.PLACE), 0
        crowd = Crowd(program, count, self.scratch, kept=plan.goes_on)
        place["soft"], place["horizon"] = soft, self.sweeper.horizon
        while True:
            arrays = self.now, place, crowd.nows, crowd.trees, crowd.paths, crowd.out
            failures += sweep(self.machine, self.scratch, self.bench, plan, self.chain, *arrays, offset)
            if not (fault := place["fault"][0]):
                self.work += place["work"][0]
                return crowd, failures
            place["fault"] = 0
            with memory.capped(self.sweeper.memory):
                self._make_room(fault)

    def _make_room(self, fault: int) -> None:
        if fault == layout.FULL:
            memory.require(2e4 * self.bench.merged.size, "the grid of one block", STIFF)
            self.bench = Bench.of(self.machine, self.largest, 2 * self.bench.merged.size)
            return
        old, changes, taken = self.chain
        memory.require(500 * changes.nbytes, "the paths of all the chains", STIFF)
        tracks = old.copy()
        tracks["room"] = np.where(3 * old["count"] > old["room"], 2 * old["room"], old["room"] + old["room"] // 4)
        tracks["first"] = np.cumsum(tracks["room"]) - tracks["room"]
        wider = np.zeros(tracks["room"].sum(), layout.CHANGE)
        wider[np.arange(changes.size) + np.repeat(tracks["first"] - old["first"], old["room"])] = changes
        self.chain = Chain(tracks, wider, taken)


def started(sweeper: Sweeper, seed: np.random.SeedSequence) -> Chain | None:
    """A feasible chain, if one is found, from nodes that stay in random states."""
    machine, rng = sweeper.program.machine, np.random.default_rng(seed.spawn(1)[0])
    stages = np.flatnonzero((machine.ops["kind"] == layout.ACT) & (machine.ops["time"] <= sweeper.horizon))
    epochs = machine.ints[machine.ops["first"][stages] + 1]
    stages, epochs = (part[np.diff(epochs, prepend=0) != 0] for part in (stages, epochs))
    tracks = np.zeros(machine.nodes + 1, layout.TRACK)
    tracks["count"], tracks["room"] = 1, 16
    tracks["count"][-1] = tracks["room"][-1] = 1 + stages.size
    tracks["first"] = 16 * np.arange(tracks.size)
    changes = np.zeros(tracks["room"].sum(), layout.CHANGE)
    changes["state"][tracks["first"][:-1]] = rng.integers(machine.cells["size"][: machine.nodes])
    tail = changes[tracks["first"][-1] + 1 :]
    tail["time"], tail["stage"], tail["cell"], tail["state"] = (
        machine.ops["time"][stages],
        stages,
        machine.nodes,
        epochs,
    )
    run, unread = _Run(sweeper, Chain(tracks, changes, np.zeros(sweeper.program.uncertain)), seed), _unread(sweeper)
    for attempt in range(ATTEMPTS):
        run.sweeps(unread, 2, 0, SOFT[attempt % len(SOFT)])
        if not run.sweeps(unread, 1, 0)[1]:
            run.sweeps(unread, WARMING, 0)
            return run.chain
    return None


def _unread(sweeper: Sweeper) -> Program:
    return replace(sweeper.program, columns=0)


def advanced(
    sweeper: Sweeper, count: int, offset: int, piece: tuple[Chain, np.random.SeedSequence]
) -> tuple[Chain, Tally]:
    """The chain after so many more sweeps, and their tally as one replicate."""
    run, program, tallies = _Run(sweeper, *piece), sweeper.program, []
    each = 8 * program.columns + 100 + sweeper.plan.goes_on * 2 * program.machine.blank.nbytes
    for first in range(0, count, most := max(1, BYTES_AT_ONCE // each)):
        run.work = 0.0
        crowd, failures = run.sweeps(program, min(most, count - first), offset + first)
        if failures:
            raise ComputationError(f"the chance of a path was lost in rounding. {STIFF}")
        if sweeper.plan.goes_on:
            crowd.walk(None, sweeper.deadline)
        work = run.work + crowd.paths["work"].sum() + crowd.out.size / 8
        tallies.append(Tally.of(np.zeros((1, crowd.paths.size)), crowd.out[None], program.uncertain, work))
    return run.chain, Tally.joined(tallies, fused=True)
