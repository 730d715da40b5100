"""Dense matrix functions. Most only add and multiply positive numbers, so zeros stay zero and tiny entries exact."""

import math

import mpmath
import numpy as np

EPSILON = np.finfo(float).eps


def fastest_rate(generator):
    return -generator.diagonal().min() or 1.0


def expm(generator, duration):
    shift = fastest_rate(generator)
    squarings = math.ceil(math.log2(max(2 * shift * duration, 1)))
    step = duration / 2**squarings
    term = total = np.eye(len(generator))
    shifted = (generator + shift * total) * step
    order = 0
    while (abs(term) > EPSILON * abs(total)).any():
        order += 1
        term = term @ shifted / order
        total = total + term
    return np.linalg.matrix_power(total * math.exp(-shift * step), 2**squarings)


def convolution(first, between, second, duration):
    """The integral of expm(first, s) @ between @ expm(second, duration - s) over s, by Van Loan's block matrix."""
    size = len(first)
    return expm(np.block([[first, between], [np.zeros_like(first), second]]), duration)[:size, size:]


def as_generator(rates):
    jumps = rates - np.diag(rates.diagonal())
    return jumps - np.diag(jumps.sum(axis=1))


def long_run(generator):
    """The limit of expm(generator, t). After 2**100 steps, whatever is transient has underflowed to exactly 0."""
    steps = np.eye(len(generator)) + generator / (2 * fastest_rate(generator))
    for _ in range(100):
        steps = steps @ steps
        steps /= steps.sum(axis=1, keepdims=True)
    return steps


def total_forever(start, generator, rates):
    """The integral of start @ expm(generator, t) @ rates over all t."""
    scale, limit = fastest_rate(generator), long_run(generator)
    drift = start @ limit @ rates
    if abs(drift) > 1e-12 * (start @ limit @ abs(rates)):
        return math.copysign(math.inf, drift)
    # States that are never visited would only add rounding noise to an answer that may be exactly 0.
    rates = rates * (start @ expm(generator, 1 / scale) > 0)
    return start @ np.linalg.solve(scale * limit - generator, rates - limit @ rates)


def precise_expm(generator, t, digits=120):
    """exp(generator * t) as an array of floats, worked out to `digits` decimal places."""
    generator = np.asarray(generator, dtype=float)
    with mpmath.workdps(digits):
        matrix = mpmath.matrix(generator.tolist())
        for row, rates in enumerate(generator.tolist()):
            # Over a long time, the rounding of a diagonal entry would act as a real leak.
            leak = mpmath.fsum(rates)
            if abs(leak) <= len(rates) * EPSILON * abs(rates[row]):
                matrix[row, row] -= leak
        return np.array(mpmath.expm(matrix * mpmath.mpf(t)).tolist(), dtype=float)
