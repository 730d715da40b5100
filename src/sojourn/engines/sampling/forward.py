"""Whole paths, written down jump by jump."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from sojourn import memory, parallel, progress
from sojourn.engines.sampling import layout
from sojourn.engines.sampling.crowd import Crowd, explaining
from sojourn.engines.sampling.layout import Scratch
from sojourn.engines.sampling.program import READING, Assembler, Op, Program
from sojourn.engines.sampling.setting import Setting
from sojourn.model.expressions import Array

EVENTS_PER_CHUNK = 400_000
"""Enough for NumPy to ask for huge pages. Small ones would take longer to map than to fill."""
WAY_OUT = "Draw fewer paths, or shorter ones"


class Paths(NamedTuple):
    """The state of each node of each path at time 0, and every change after it, by path and then by time."""

    starts: Array
    events: Array
    log_weights: Array

    def taken(self, chosen: Array) -> "Paths":
        """Copies of these paths, numbered in their order."""
        bounds = np.searchsorted(self.events["path"], np.arange(len(self.starts) + 1))
        counts = np.diff(bounds)[chosen]
        events = self.events[np.repeat(bounds[chosen] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())]
        events["path"] = np.repeat(np.arange(chosen.size), counts)
        return Paths(self.starts[chosen], events, self.log_weights[chosen])


def recording(assembler: Assembler, until: float) -> Program:
    assembler.add(READING, Op(0.0, layout.READ_NODES, column=assembler.new_columns(len(assembler.setting.model.nodes))))
    assembler.needed_until = max(assembler.needed_until, until)
    return assembler.program()


def recorded(
    setting: Setting, program: Program, count: int, seed: np.random.SeedSequence, executor: Executor | None
) -> Paths:
    """Batches grow, so that the paths so far tell how to cut the next into chunks, and whether all will fit."""
    parts: list[Paths] = []
    done = entries = 0
    while done < count:
        each = max(entries / max(done, 1), program.machine.nodes)
        memory.require(2 * each * count * layout.EVENT.itemsize, f"{count:,} paths", WAY_OUT)
        end = min(count, max(8, 64 * done))
        size = max(1, min(int(EVENTS_PER_CHUNK / each), -(-(end - done) // 8)))
        firsts = range(done, end, size)
        pieces = zip(firsts, np.diff([*firsts, end]).tolist(), seed.spawn(len(firsts)), strict=True)
        chunk = partial(_chunk, program, max(int(1.1 * each * size), EVENTS_PER_CHUNK), memory.allowance())
        with explaining(setting):
            for part in parallel.mapped(chunk, list(pieces), executor):
                parts.append(part)
                done, entries = done + len(part.starts), entries + part.events.size
                progress.report("Drawing paths", done, count)
    return joined(parts)


def joined(parts: Sequence[Paths]) -> Paths:
    starts, events, log_weights = zip(*parts, strict=True)
    return Paths(np.concatenate(starts), _end_to_end(events), np.concatenate(log_weights))


def _end_to_end(events: Sequence[Array]) -> Array:
    """On all the cores, and as bytes, which NumPy copies several times as fast as records."""
    bounds = np.cumsum([0, *(part.size for part in events)])
    whole = np.empty(bounds[-1], layout.EVENT)

    def copy(index: int) -> None:
        whole[bounds[index] : bounds[index + 1]].view(np.uint8)[:] = events[index].view(np.uint8)

    list((parallel.mapped if whole.size > EVENTS_PER_CHUNK else map)(copy, range(len(events))))
    return whole


def _chunk(program: Program, room: int, most: float, piece: tuple[int, int, np.random.SeedSequence]) -> Paths:
    (first, count, seed), nodes = piece, program.machine.nodes
    crowd = Crowd(program, count, Scratch.of(program.machine, seed, room + 4 * nodes))
    reached = 0
    while (reached := crowd.step(reached)) < count:
        scratch = crowd.scratch
        if scratch.logged[0] + 2 * nodes > scratch.log.size:
            with memory.capped(most):
                memory.require(8 * scratch.log.nbytes, "the jumps of these paths", WAY_OUT)
            crowd.scratch = scratch._replace(log=_end_to_end([scratch.log, scratch.log]))
    events = crowd.scratch.log[: crowd.scratch.logged[0]]
    events["path"] += first
    return Paths(crowd.out[:, -nodes:].astype(np.int32), events, crowd.paths["log_weight"])
