"""The product of a vector with a factored matrix."""

import numpy as np

from sojourn.markov.compiled import kernel
from sojourn.markov.factored import LANES
from sojourn.markov.lanes import add, load, masked, multiply, prefetch, splat, store, subtract
from sojourn.markov.numbers import Array

AHEAD = 192
"""How many states ahead to ask for memory. There are more streams than the processor follows on its own."""
NEARBY = 4096
"""States this close are in cache already."""


@kernel
def step(
    first_tile: int,
    last_tile: int,
    shifts: Array,
    kinds: Array,
    rows: Array,
    scalars: Array,
    term: Array,
    out: Array,
    total: Array,
    exits: Array,
    allowed: Array,
    pace: float,
    factor: float,
) -> None:
    """`out = factor * allowed * (term R + (pace - exits) * term)` and `total += out`, on a range of tiles.

    An empty `total` asks for `term R` alone, and an empty `allowed` allows all. A tile goes in chunks of `LANES`
    states, whose sums stay in registers through all the moves. The last chunk overlaps the one before it.
    """
    width = rows.shape[1]
    row_at, row_from = np.empty(shifts.size, np.int64), np.empty(shifts.size, np.int64)
    scalar_at, scalar_from = np.empty(shifts.size, np.int64), np.empty(shifts.size, np.int64)
    is_new = np.arange(2 * LANES) >= LANES
    for tile in range(first_tile, last_tile):
        start = tile * width
        # A move within a tile reads past its ends, where the rates are 0. The outer tiles have nothing there to read.
        if width < LANES or start == 0 or start + width == term.size:
            for state in range(start, start + width):
                value = (pace - exits[state]) * term[state] if total.size else 0.0
                for move in range(shifts.size):
                    entry = kinds[tile, move]
                    if rate := scalars[-entry] if entry < 0 else rows[entry, state - start]:
                        value += rate * term[state + shifts[move]]
                out[state] = factor * value if not allowed.size or allowed[state] else 0.0
                if total.size:
                    total[state] += out[state]
            continue

        row_count = scalar_count = np.uint64(0)
        for m in range(np.uint64(shifts.size)):  # Without branches, which the processor could not predict.
            entry = kinds[tile, m]
            row_at[row_count], row_from[row_count] = entry * width, shifts[m]
            scalar_at[scalar_count], scalar_from[scalar_count] = -entry, shifts[m]
            row_count += np.uint64(entry > 0)
            scalar_count += np.uint64(entry < 0)

        for done in range(0, width, LANES):
            j = min(done, width - LANES)
            at = start + j
            prefetch(exits, at + AHEAD)
            prefetch(total, at + AHEAD)
            prefetch(out, at + AHEAD)
            flow = multiply(subtract(splat(pace), load(exits, at)), load(term, at)) if total.size else splat(0.0)
            for m in range(row_count):
                if abs(row_from[m]) > NEARBY:
                    prefetch(term, at + row_from[m] + AHEAD)
                flow = add(flow, multiply(load(rows, row_at[m] + j), load(term, at + row_from[m])))
            for m in range(scalar_count):
                prefetch(term, at + scalar_from[m] + AHEAD)
                flow = add(flow, multiply(splat(scalars[np.uint64(scalar_at[m])]), load(term, at + scalar_from[m])))
            flow = multiply(splat(factor), masked(allowed, at, flow) if allowed.size else flow)
            store(out, at, flow)
            if total.size:
                store(total, at, add(load(total, at), masked(is_new, LANES - (done - j), flow)))
