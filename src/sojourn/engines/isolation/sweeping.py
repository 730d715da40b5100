"""Moving a vector through rates that change from row to row, in the layout of `assembly`."""

import math

import numpy as np

from sojourn.markov.compiled import kernel
from sojourn.markov.numbers import Array

LONGEST_SERIES = 60.0
"""The most of rate times time that one series covers, so that its terms cannot overflow."""
MAX_DENSE = 1024


@kernel
def _multiply(rates: Array, ends: Array, shift: float, vector: Array, out: Array, backward: bool) -> None:
    for z in range(vector.size):
        out[z] = (rates[0, z] + shift) * vector[z]
    for slot in range(1, ends.shape[0]):
        row, end = rates[slot], ends[slot]
        if backward:
            for z in range(vector.size):
                out[z] += row[z] * vector[end[z]]
        else:
            for z in range(vector.size):
                out[end[z]] += row[z] * vector[z]


@kernel
def rescale(vector: Array) -> float:
    """Brings the largest entry to 1, and returns the log of what it was."""
    top = 0.0
    for value in vector:
        top = max(top, value)
    if top > 0:
        for z in range(vector.size):
            vector[z] /= top
    return np.log(top)


@kernel
def _series(
    rates: Array, ends: Array, shift: float, time: float, vector: Array, backward: bool, accuracy: float, work: Array
) -> float:
    """Uniformization, which goes on until each entry is right however small it is."""
    term, following, order, unsettled = work[0], work[1], 0, True
    for z in range(vector.size):
        term[z] = vector[z]
    while unsettled:
        order += 1
        _multiply(rates, ends, shift, term, following, backward)
        factor, unsettled = time / order, False
        for z in range(vector.size):
            term[z] = following[z] * factor
            vector[z] += term[z]
            unsettled |= term[z] > accuracy * vector[z]
    return rescale(vector) - shift * time


@kernel
def _weigh(vector: Array, scales: Array, out: Array) -> float:
    """`out` is `vector` times exp(`scales`), over the exponential of what is returned."""
    top = -np.inf
    for z in range(vector.size):
        out[z] = np.log(vector[z]) + scales[z]
        top = max(top, out[z])
    for z in range(vector.size):
        out[z] = np.exp(out[z] - top) if top > -np.inf else 0.0
    return top


@kernel
def _squared(
    rates: Array, ends: Array, shift: float, time: float, halvings: int, vector: Array, backward: bool, work: Array
) -> float:
    """Scaling and squaring, for spans that hold very many jumps."""
    n = vector.size
    matrix, weights, scales, added = np.zeros((n, n)), np.empty((n, n)), np.empty(n), np.empty(n)
    for z in range(n):
        matrix[z, z] = 1.0
        scales[z] = _series(rates, ends, shift, time / 2.0**halvings, matrix[z], False, 1e-17, work)
    for _ in range(halvings):
        for z in range(n):
            added[z] = _weigh(matrix[z], scales, weights[z])
        matrix = np.dot(weights, matrix)
        for z in range(n):
            scales[z] += added[z] + rescale(matrix[z])
    for z in range(n):
        added[z] = 0.0
    if backward:
        for z in range(n):
            for y in range(n):
                added[z] += matrix[z, y] * vector[y]
        return _weigh(added, scales, vector)
    top = _weigh(vector, scales, weights[0])
    for y in range(n):
        vector[y] = 0.0
        for z in range(n):
            vector[y] += weights[0, z] * matrix[z, y]
    return top + rescale(vector)


@kernel
def sweep(
    rates: Array, ends: Array, rows: Array, durations: Array, vectors: Array, backward: bool, accuracy: float
) -> float:
    """Fills `vectors` from its first row, or its last, through these rows of `rates`. Returns the log of the scale."""
    slots, n = ends.shape
    work, scale = np.empty((2, n)), 0.0
    for k in range(rows.size):
        i = rows.size - 1 - k if backward else k
        given, vector = (vectors[i + 1], vectors[i]) if backward else (vectors[i], vectors[i + 1])
        row, time = rates[rows[i]], durations[i]
        if time < 0:
            _multiply(row, ends, 0.0, given, vector, backward)
            scale += rescale(vector)
            continue
        shift, reach = -np.inf, -np.inf
        for z in range(n):
            vector[z] = given[z]
            total = 0.0
            for slot in range(slots):
                total += row[slot, z]
            shift, reach = max(shift, -row[0, z]), max(reach, total)
        load = (reach + shift) * time
        if not load < np.inf:
            return np.nan
        halvings = math.frexp(load)[1]
        if load > LONGEST_SERIES and n <= MAX_DENSE and load * slots > n * (12 * slots + halvings * (12 + n / 12)):
            scale += _squared(row, ends, shift, time, halvings, vector, backward, work)
        elif time > 0:
            pieces = 1 + int(load / LONGEST_SERIES)
            for _ in range(pieces):
                scale += _series(row, ends, shift, time / pieces, vector, backward, accuracy, work)
    return scale
