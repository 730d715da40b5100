"""How the weights of a space's edges change with the parameters."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from sojourn.engines.exact.tape import Tape
from sojourn.errors import ComputationError
from sojourn.evidence.actions import Effect
from sojourn.model.expressions import Array, Values
from sojourn.petri.model import Firing

Weights = Literal["jumps", "initial"] | Effect | Firing
"""The rates, the probabilities at the start (as edges from state 0), those of an action, or a net's firings."""

BATCH = 2**16


class Slopes(NamedTuple):
    """Edges, each with the derivative of its weight by the parameter numbered in `columns`. They may repeat."""

    sources: Array
    targets: Array
    columns: Array
    values: Array

    def where(self, keep: Array) -> "Slopes":
        return Slopes(*(part[keep] for part in self))


def batched(parts: Iterable[Slopes]) -> Iterator[Slopes]:
    """Small parts joined, so that each is worth a call."""
    waiting, count = list[Slopes](), 0
    for part in parts:
        if part.sources.size >= BATCH // 4:
            yield part
        elif part.sources.size:
            waiting.append(part)
            if (count := count + part.sources.size) >= BATCH:
                yield Slopes(*map(np.concatenate, zip(*waiting, strict=True)))
                waiting, count = [], 0
    if waiting:
        yield Slopes(*map(np.concatenate, zip(*waiting, strict=True)))


class TapeSlopes:
    """The derivatives of every slot of a tape. Few parameters reach any one slot, so each has a short run of them."""

    def __init__(self, tape: Tape, parameters: Values, names: Sequence[str]) -> None:
        self.names = names
        self.starts, self.counts = np.zeros((2, tape.size), np.int64)
        self.columns, self.values, self.used = np.empty(64, np.int32), np.empty(64), 0
        number, values = {name: i for i, name in enumerate(names)}, tape.values(parameters)
        for lookup in tape.lookups:
            found = [
                (slots + offset, np.full(slots.size, number[name]), np.broadcast_to(slope, slots.shape))
                for slots, by_name in lookup.slopes(parameters, number.keys())
                for name, slopes in by_name.items()
                for offset, slope in enumerate(slopes)
            ]
            self._record(found)
        with np.errstate(all="ignore"):
            for operation, results, left, right in tape.steps if self.used else ():
                slots = np.arange(results.start, results.stop)
                if operation is np.add:
                    terms = [(slots[right], left, np.ones(left.size))]
                elif operation is np.multiply:
                    terms = [(slots, left, values[right]), (slots, right, values[left])]
                else:
                    terms = [(slots, left, 1 / values[right]), (slots, right, -values[slots] / values[right])]
                self._record([self._chained(*term) for term in terms])

    def along(self, sources: Array, targets: Array, slots: Array) -> Iterator[Slopes]:
        for start in range(0, slots.size, 4 * BATCH):
            which, places = self._runs(slots[start : start + 4 * BATCH])
            slopes = Slopes(sources[start + which], targets[start + which], self.columns[places], self.values[places])
            for column in slopes.columns[~np.isfinite(slopes.values)][:1]:
                raise ComputationError(f"with any change in {self.names[column]}, instant moves may never settle")
            yield slopes

    def _runs(self, slots: Array) -> tuple[Array, Array]:
        """For each derivative of these slots, whose it is and where it is kept."""
        counts = self.counts[slots]
        which = np.repeat(np.arange(slots.size), counts)
        return which, (self.starts[slots] - np.cumsum(counts) + counts)[which] + np.arange(which.size)

    def _chained(self, results: Array, operands: Array, factors: Array) -> tuple[Array, Array, Array]:
        which, places = self._runs(operands)
        return results[which], self.columns[places], np.where(factors[which], factors[which] * self.values[places], 0.0)

    def _record(self, parts: Sequence[tuple[Array, Array, Array]]) -> None:
        if not any(part[0].size for part in parts):
            return
        slots, columns, values = map(np.concatenate, zip(*parts, strict=True))
        keys, groups = np.unique(slots.astype(np.int64) * len(self.names) + columns, return_inverse=True)
        values = np.bincount(groups, values)
        (slots, columns), values = np.divmod(keys[values != 0], len(self.names)), values[values != 0]
        slots, starts, counts = np.unique(slots, return_index=True, return_counts=True)
        self.starts[slots], self.counts[slots] = self.used + starts, counts
        if (end := self.used + values.size) > self.values.size:
            self.columns, self.values = np.resize(self.columns, 2 * end), np.resize(self.values, 2 * end)
        self.columns[self.used : end], self.values[self.used : end], self.used = columns, values, end
