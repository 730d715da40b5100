"""The moves that all the nodes can make out of a batch of states, in as many calls for any number of nodes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sojourn.model.expressions import Array, Columns

MAX_TABLED_CASES = 2**14
FEW_CASES = 128
"""So few cost mostly calls, and are worked out together when the first is met."""


class Moves(NamedTuple):
    """In each of `cases`, the node in that column of the state goes to that target, with the weight in that slot."""

    cases: Array
    columns: Array
    targets: Array
    slots: Array

    def where(self, keep: Array | slice) -> "Moves":
        return Moves(self.cases[keep], self.columns[keep], self.targets[keep], self.slots[keep])


NO_MOVES = Moves(*np.zeros((4, 0), np.int32))


def together(parts: Sequence[Moves]) -> Moves:
    return parts[0] if len(parts) == 1 else Moves(*map(np.concatenate, zip(NO_MOVES, *parts, strict=True)))


class Mover(NamedTuple):
    reads: Mapping[str, int]
    """The columns that its moves depend on, with their sizes."""
    moves: Callable[[Columns, int], Moves]
    """In so many cases."""


class MoveTable:
    """Remembers each mover's moves by the states of the nodes that it reads, where those have few combinations."""

    def __init__(self, movers: Sequence[Mover], position: Mapping[str, int]) -> None:
        self.position = position
        self.tabled = [mover for mover in movers if math.prod(mover.reads.values()) <= MAX_TABLED_CASES]
        self.others = [mover for mover in movers if math.prod(mover.reads.values()) > MAX_TABLED_CASES]
        columns, strides, bounds, offsets = list[int](), [], [], [0]
        for mover in self.tabled:
            bounds.append(len(columns))
            stride = 1
            for name, size in mover.reads.items():
                columns.append(position[name])
                strides.append(stride)
                stride *= size
            offsets.append(offsets[-1] + stride)
        self.columns, self.bounds = np.array(columns, np.intp), np.array(bounds, np.intp)
        self.strides, self.offsets = np.array(strides, np.int16)[:, None], np.array(offsets)
        self.firsts, self.counts = np.zeros((2, offsets[-1]), np.int32)
        """For each case of each mover, its run within `known`. A first of 0 marks a case that has not been met."""
        self.known, self.used = np.zeros((3, 64), np.int32), 1

    def of(self, rows: Array) -> Moves:
        """The cases are the numbers of these rows."""
        parts = [self._looked_up(rows)] if self.tabled else []
        for mover in self.others:
            parts.append(mover.moves({name: rows[:, self.position[name]] for name in mover.reads}, len(rows)))
        return together(parts)

    def _looked_up(self, rows: Array) -> Moves:
        digits = rows.T[self.columns].astype(np.int16) * self.strides
        codes = (np.add.reduceat(digits, self.bounds, dtype=np.int16) + self.offsets[:-1, None]).ravel()
        if not (firsts := self.firsts[codes]).all():
            self._learn(np.unique(codes[firsts == 0]))
            firsts = self.firsts[codes]
        counts = self.counts[codes]
        which = np.repeat(np.arange(codes.size), counts)
        places = (firsts - np.cumsum(counts) + counts)[which] + np.arange(which.size)
        return Moves(which % len(rows), *self.known.take(places, axis=1))

    def _learn(self, codes: Array) -> None:
        bounds, offsets = np.searchsorted(codes, self.offsets), self.offsets.tolist()
        met, parts = [], []
        for index in np.flatnonzero(np.diff(bounds)).tolist():
            mover, first, last = self.tabled[index], offsets[index], offsets[index + 1]
            met.append(
                np.arange(first, last) if last - first <= FEW_CASES else codes[bounds[index] : bounds[index + 1]]
            )
            columns, rest = {}, met[-1] - first
            for name, size in mover.reads.items():
                rest, columns[name] = np.divmod(rest, size)
            moves = mover.moves(columns, rest.size)
            parts.append(moves._replace(cases=met[-1][moves.cases]))
        codes, moves = np.concatenate(met), together(parts)
        moves = moves.where(np.argsort(moves.cases, kind="stable"))
        firsts = np.searchsorted(moves.cases, codes)
        self.firsts[codes], self.counts[codes] = (
            self.used + firsts,
            np.searchsorted(moves.cases, codes, "right") - firsts,
        )
        if (end := self.used + moves.cases.size) > self.known.shape[1]:
            self.known = np.hstack([self.known, np.zeros((3, end), np.int32)])
        self.known[:, self.used : end], self.used = moves[1:], end
