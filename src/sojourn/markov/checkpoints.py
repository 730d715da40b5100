"""A sequence of large vectors, each computed from the one before, in bounded memory."""

import math
from collections.abc import Callable
from typing import Generic

from sojourn import memory
from sojourn.markov.numbers import M

SHARE_OF_MEMORY = 0.15


class Checkpoints(Generic[M]):
    """Item i is `advance(i, item i - 1)`, computed when first asked for.

    All are kept while they fit. Past that, evenly spaced ones are kept along with the run last asked about, so a pass
    in either direction computes each item about once more.
    """

    def __init__(self, first: M, advance: Callable[[int, M], M]) -> None:
        self.advance = advance
        self.kept = {0: first}
        self.run: dict[int, M] = {}
        self.stride = 1
        self.last = 0
        self.capacity = max(2, math.floor(SHARE_OF_MEMORY * memory.allowance() / (first.values.nbytes + 500)))

    def __getitem__(self, index: int) -> M:
        start = min(index, self.last)
        while start not in self.kept and start not in self.run:
            start -= 1
        item = self.kept[start] if start in self.kept else self.run[start]
        for i in range(start + 1, index + 1):
            item = self.advance(i, item)
            self._keep(i, item)
        return item

    def forget_from(self, index: int) -> None:
        """Items from `index` on, which is not 0, are to be computed anew."""
        for i in range(index, self.last + 1):
            self.kept.pop(i, None)
            self.run.pop(i, None)
        self.last = min(self.last, index - 1)

    def _keep(self, index: int, item: M) -> None:
        self.last = max(self.last, index)
        if index % self.stride:
            self.run[index] = item
            if len(self.run) > min(self.stride, self.capacity):
                del self.run[next(iter(self.run))]
            return
        self.kept[index] = item
        if len(self.kept) > self.capacity:
            self.stride *= 2
            self.kept = {i: kept for i, kept in self.kept.items() if i % self.stride == 0}
