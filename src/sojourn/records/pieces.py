"""A table of any length in pieces, each with all the rows of some units."""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd

from sojourn import progress
from sojourn.model.reading import Definition
from sojourn.records import cells
from sojourn.records.layout import Layout
from sojourn.records.reading import roles_in
from sojourn.records.tables import BLOCK_ROWS, Block, blocks

PIECE_UNITS = 10_000


def pieces(source: Any, layout: Layout, definition: Definition) -> Iterator[Block]:
    """Blocks that each hold all the rows of some units. A long file waits on disk, however its rows are mixed."""
    stream = blocks(source, layout)
    opening = list(islice(stream, 2))
    roles = roles_in(first := opening[0], layout, definition)
    if not roles.id:
        yield first._replace(frame=pd.concat([block.frame for block in chain(opening, stream)]))
        return
    dealer = _Dealer(roles.id)
    if len(opening) == 1:
        yield from [first._replace(frame=frame) for _, frame in dealer.deal(first.frame)] or [first]
        return
    with TemporaryFile() as store:
        offsets = defaultdict(list)
        for block in chain(opening, stream):
            progress.report("Reading rows", block.frame.index[-1])
            for piece, frame in dealer.deal(block.frame):
                offsets[piece].append(store.tell())
                pickle.dump(frame, store)
        for piece in sorted(offsets):
            frames = []
            for offset in offsets[piece]:
                store.seek(offset)
                frames.append(pickle.load(store))
            yield first._replace(frame=pd.concat(frames))


class _Dealer:
    """Gives each unit, when it first appears, to the piece that is being filled."""

    def __init__(self, column: str) -> None:
        self.column = column
        self.latest = ""
        self.piece_of: dict[str, int] = {}
        self.piece = self.units = self.rows = 0

    def deal(self, frame: pd.DataFrame) -> Iterator[tuple[int, pd.DataFrame]]:
        codes, names = cells.owners(frame[self.column])
        names = [cells.unit_key(name) or self.latest for name in names]
        self.latest = names[codes[-1]] if names else self.latest
        for name, count in zip(names, np.bincount(codes).tolist(), strict=True):
            if name not in self.piece_of:
                if self.units >= PIECE_UNITS or self.rows >= BLOCK_ROWS:
                    self.piece, self.units, self.rows = self.piece + 1, 0, 0
                self.piece_of[name] = self.piece
                self.units, self.rows = self.units + 1, self.rows + count
        return iter(frame.groupby(np.array([self.piece_of[name] for name in names], int)[codes]))
