"""The rates of a product space, without listing its states or its edges."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sojourn.markov import threads
from sojourn.markov.numbers import Array
from sojourn.markov.operators import Edges, Operator

LANES = 32
"""States whose sums the kernel holds in registers at once."""
MIN_TILE = 64
"""States that the kernel handles together: enough to pay for finding their rates, few enough to stay in cache."""
CACHED_STATES = 2**21
"""Beyond this the vectors come from main memory, which favours longer runs and fewer tiles."""


class Move(NamedTuple):
    """The coordinate on `axis` changes by `step`. `rates` broadcasts over the source states, and spans that axis."""

    axis: int
    step: int
    rates: Array


class Tiles(NamedTuple):
    """The moves as the kernel reads them. Each is a diagonal of the matrix, and repeats itself from tile to tile."""

    shifts: Array
    """For each move, how far from a state lies the one that it draws from."""
    kinds: Array
    """For each tile and move: 0 if it has no rate there, i for `rows[i]`, or -i for `scalars[i]` throughout."""
    rows: Array
    scalars: Array


@dataclass(frozen=True, eq=False)
class Factored(Operator):
    sizes: tuple[int, ...]
    moves: Sequence[Move]
    _tiles: dict[bool, Tiles] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", (math.prod(self.sizes),) * 2)

    @property
    def is_matrix_free(self) -> bool:
        return True

    @property
    def entries(self) -> int:
        return sum(self.shape[0] // move.rates.size * int(np.count_nonzero(move.rates)) for move in self.moves)

    def apply(self, vector: Array, backward: bool = False) -> Array:
        result, nothing = np.empty(self.shape[0]), np.zeros(0)
        self.step(np.ascontiguousarray(vector, float), result, nothing, nothing, np.zeros(0, bool), 0.0, 1.0, backward)
        return result

    def step(
        self,
        term: Array,
        out: Array,
        total: Array,
        exits: Array,
        allowed: Array,
        pace: float,
        factor: float,
        backward: bool,
    ) -> None:
        """One term of a series in one pass over memory; see `factored_kernel.step`."""
        from sojourn.markov.factored_kernel import step

        if backward not in self._tiles:
            self._tiles[backward] = self._tiled(backward)
        tiles = self._tiles[backward]
        shares = threads.ranges(len(tiles.kinds), tiles.kinds.size * tiles.rows.shape[1] / 4)
        threads.run(lambda i: step(*shares[i], *tiles, term, out, total, exits, allowed, pace, factor), len(shares))

    def edges(self) -> Edges:
        count, first = self.entries, 0
        sources, targets, rates = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
        for move in self.moves:
            every = np.broadcast_to(move.rates, self.sizes).ravel()
            states = np.flatnonzero(every != 0)
            places = slice(first, first := first + states.size)
            sources[places], targets[places], rates[places] = states, states + self._distance(move), every[states]
        return Edges(self.shape, sources, targets, rates)

    def _distance(self, move: Move) -> int:
        return move.step * math.prod(self.sizes[move.axis + 1 :])

    def _tiled(self, backward: bool) -> Tiles:
        least = MIN_TILE if self.shape[0] <= CACHED_STATES else 2 * MIN_TILE
        split = max((i for i in range(len(self.sizes)) if math.prod(self.sizes[i:]) >= least), default=0)
        high, low = self.sizes[:split], self.sizes[split:]
        kinds = np.zeros((len(self.moves), math.prod(high)), np.int32)
        rows: dict[bytes, int] = {np.zeros(low).tobytes(): 0}
        scalars = [0.0]
        for m, move in enumerate(self.moves):
            # Going forward a state gathers what flows in, so it needs the rates by target.
            rates = move.rates if backward else np.roll(move.rates, move.step, move.axis)
            outer = rates.shape[:split]
            if math.prod(rates.shape[split:]) == 1:
                numbers = np.where(rates.ravel() > 0, -len(scalars) - np.arange(rates.size), 0)
                scalars += rates.ravel().tolist()
            else:
                table = np.broadcast_to(rates, outer + low).reshape(math.prod(outer), -1)
                numbers = np.array([rows.setdefault(row.tobytes(), len(rows)) for row in table])
            kinds[m] = np.broadcast_to(numbers.reshape(outer), high).ravel()
        shifts = np.array([self._distance(move) * (1 if backward else -1) for move in self.moves], np.int64)
        table = aligned(len(rows) * math.prod(low))
        table[:] = np.frombuffer(b"".join(rows))
        return Tiles(shifts, np.ascontiguousarray(kinds.T), table.reshape(len(rows), -1), np.array(scalars))


def aligned(size: int) -> Array:
    """An empty vector that starts on a cache line, so that no vector load has to straddle two."""
    buffer = np.empty(size + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size]


def slowest_rate(jumps: Operator) -> float:
    """The least positive entry, found without listing the edges of a factored matrix."""
    tables = [move.rates for move in jumps.moves] if isinstance(jumps, Factored) else [jumps.edges().rates]
    return min((float(table.min(initial=np.inf, where=table > 0)) for table in tables), default=math.inf)
