"""The product of a vector with a factored matrix."""

import numpy as np

from sojourn.markov.compiled import kernel
from sojourn.markov.numbers import Array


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

    An empty `total` asks for `term R` alone, and an empty `allowed` allows all. Every inner loop is contiguous and
    unsigned, so that it compiles to vector instructions, and takes four moves at a time to save on stores.
    """
    width = np.uint64(rows.shape[1])
    table = rows.reshape(-1)
    row_at, row_from = np.empty(shifts.size + 4, np.uint64), np.empty(shifts.size + 4, np.uint64)
    scalar, scalar_from = np.empty(shifts.size + 4), np.empty(shifts.size + 4, np.uint64)
    buffer = np.empty(rows.shape[1] + 8)
    flow = buffer[(64 - np.int64(buffer.ctypes.data % 64)) // 8 :]
    for tile in range(first_tile, last_tile):
        start = tile * rows.shape[1]
        base = np.uint64(start)
        if total.size:
            for j in range(width):
                flow[j] = (pace - exits[base + j]) * term[base + j]
        else:
            for j in range(width):
                flow[j] = 0.0

        row_count = scalar_count = 0
        for move in range(shifts.size):
            entry, origin = kinds[tile, move], start + shifts[move]
            if entry < 0:
                scalar[scalar_count], scalar_from[scalar_count] = scalars[-entry], origin
                scalar_count += 1
            elif entry > 0 and 0 <= origin <= term.size - rows.shape[1]:
                row_at[row_count], row_from[row_count] = entry * rows.shape[1], origin
                row_count += 1
            elif entry > 0:
                for i in range(max(0, -origin), min(rows.shape[1], term.size - origin)):
                    flow[i] += rows[entry, i] * term[origin + i]
        for spare in range(3):
            row_at[row_count + spare], row_from[row_count + spare] = 0, base
            scalar[scalar_count + spare], scalar_from[scalar_count + spare] = 0.0, base

        for m in range(0, row_count, 4):
            r0, r1, r2, r3 = row_at[m], row_at[m + 1], row_at[m + 2], row_at[m + 3]
            v0, v1, v2, v3 = row_from[m], row_from[m + 1], row_from[m + 2], row_from[m + 3]
            for j in range(width):
                pair = table[r0 + j] * term[v0 + j] + table[r1 + j] * term[v1 + j]
                flow[j] += pair + table[r2 + j] * term[v2 + j] + table[r3 + j] * term[v3 + j]
        for m in range(0, scalar_count, 4):
            s0, s1, s2, s3 = scalar[m], scalar[m + 1], scalar[m + 2], scalar[m + 3]
            v0, v1, v2, v3 = scalar_from[m], scalar_from[m + 1], scalar_from[m + 2], scalar_from[m + 3]
            for j in range(width):
                flow[j] += s0 * term[v0 + j] + s1 * term[v1 + j] + s2 * term[v2 + j] + s3 * term[v3 + j]

        if allowed.size:
            for j in range(width):
                flow[j] = flow[j] if allowed[base + j] else 0.0
        for j in range(width):
            out[base + j] = factor * flow[j]
        if total.size:
            for j in range(width):
                total[base + j] += factor * flow[j]
