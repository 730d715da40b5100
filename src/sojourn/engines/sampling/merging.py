"""Kernels that put several nodes' changes into one list, in order of time."""

from typing import Any

from sojourn.engines.sampling.compiling import inlined
from sojourn.engines.sampling.layout import Chain
from sojourn.model.expressions import Array


@inlined
def gathered(chain: Chain, merged: Array, count: int, cell: Any) -> int:
    """Add the cell's changes to the first `count` of `merged`. Returns the new count, even if they do not fit."""
    track = chain.tracks[cell]
    if count + track.count <= merged.size:
        for k in range(1, track.count):
            merged[count + k - 1] = chain.changes[track.first + k]
    return count + track.count - 1


@inlined
def sort(merged: Array, count: int) -> None:
    """Shell's method, since most lists are very short."""
    gap = 1
    while gap < count // 9:
        gap = 3 * gap + 1
    while gap:
        for k in range(gap, count):
            time, stage, cell, state = merged[k].time, merged[k].stage, merged[k].cell, merged[k].state
            while k >= gap and (merged[k - gap].time, merged[k - gap].stage) > (time, stage):
                merged[k] = merged[k - gap]
                k -= gap
            merged[k].time, merged[k].stage, merged[k].cell, merged[k].state = time, stage, cell, state
        gap //= 3


@inlined
def group_end(merged: Array, first: int, count: int) -> int:
    """Of the changes that are one jump or one action."""
    end = first + 1
    while end < count and merged[end].time == merged[first].time and merged[end].stage == merged[first].stage:
        end += 1
    return end
