"""Chosen entries of a product of two tall matrices."""

from sojourn.markov.compiled import kernel
from sojourn.markov.numbers import Array


@kernel
def products(first: int, last: int, left: Array, right: Array, sources: Array, targets: Array, out: Array) -> None:
    width = left.shape[1]
    for entry in range(first, last):
        row, other = left[sources[entry]], right[targets[entry]]
        a = b = c = d = 0.0  # Four sums, so that no addition waits for the one before.
        for k in range(width // 4):
            a += row[4 * k] * other[4 * k]
            b += row[4 * k + 1] * other[4 * k + 1]
            c += row[4 * k + 2] * other[4 * k + 2]
            d += row[4 * k + 3] * other[4 * k + 3]
        for k in range(width - width % 4, width):
            a += row[k] * other[k]
        out[entry] = a + b + c + d
