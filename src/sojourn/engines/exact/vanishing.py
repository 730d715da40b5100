"""Removing the states that are left at once, loops among them included."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sojourn.engines.exact.tape import Tape
from sojourn.model.expressions import Array


class Links(NamedTuple):
    """Edges whose weights are slots of a tape."""

    sources: Array
    targets: Array
    slots: Array

    def where(self, keep: Array) -> "Links":
        return Links(self.sources[keep], self.targets[keep], self.slots[keep])


class Trap(Exception):
    """From the state `args[0]`, instant moves go on for ever."""


def joined(parts: Iterable[Links]) -> Links:
    return Links(*map(np.concatenate, zip(Links(*np.zeros((3, 0), np.int32)), *parts, strict=True)))


def resolved(tape: Tape, instant: Links, size: int, tallies_from: float = math.inf) -> Links:
    """From each vanishing state, the probability of settling in each tangible one.

    This is Gaussian elimination without subtraction, on many states at a time: any that no edge joins to each other.
    Links to states from `tallies_from` on take no probability from the others, and so come out as expected counts.
    """
    vanishing = np.zeros(size, bool)
    vanishing[instant.sources] = True
    priority = np.arange(size, dtype=np.uint32) * np.uint32(2654435761)  # Scattered, so that long chains halve.
    while True:
        instant = _without_loops(tape, instant, size, tallies_from)
        chosen = np.zeros(size, bool)
        chosen[instant.targets] = vanishing[instant.targets]
        if not chosen.any():
            return instant
        first, second, _ = instant.where(chosen[instant.sources] & chosen[instant.targets])
        chosen[np.where(priority[first] < priority[second], first, second)] = False
        instant = followed(tape, instant, instant.where(chosen[instant.sources]), size)


def followed(tape: Tape, links: Links, onward: Links, size: int) -> Links:
    """`links`, where each that ends at a source of `onward` goes on along those."""
    counts = np.bincount(onward.sources, minlength=size)
    continues = counts[links.targets] > 0
    going = links.where(continues)
    fan = counts[going.targets]
    which = np.repeat(np.arange(fan.size), fan)
    firsts = (np.cumsum(counts) - counts)[going.targets] - (np.cumsum(fan) - fan)
    after = onward.where(np.argsort(onward.sources, kind="stable")[firsts[which] + np.arange(which.size)])
    slots = tape.products(going.slots[which], after.slots)
    pairs, groups = np.unique(going.sources[which].astype(np.int64) * size + after.targets, return_inverse=True)
    merged = Links(
        (pairs // size).astype(np.int32), (pairs % size).astype(np.int32), tape.sums(slots, groups, pairs.size)
    )
    return joined([links.where(~continues), merged])


def _without_loops(tape: Tape, links: Links, size: int, tallies_from: float) -> Links:
    loops = links.sources == links.targets
    if not loops.any():
        return links
    looping = np.zeros(size, bool)
    looping[links.sources[loops]] = True
    leaving = links.where(looping[links.sources] & ~loops)
    states, groups = np.unique(leaving.sources, return_inverse=True)
    if states.size < looping.sum():
        raise Trap(np.setdiff1d(np.flatnonzero(looping), states)[0])
    real = leaving.targets < tallies_from
    totals = tape.sums(leaving.slots[real], groups[real], states.size)
    rescaled = leaving._replace(slots=tape.quotients(leaving.slots, totals[groups]))
    return joined([links.where(~looping[links.sources]), rescaled])
