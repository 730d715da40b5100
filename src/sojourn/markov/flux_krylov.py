"""The flux of a large stiff chain, from one Krylov basis in each direction.

With x and y the resolvent acting on the forward and the backward vector, and f(z) the exponential as a function of it,
the flux is step * x y f[x, y], where the brackets are a divided difference. If the bases begin s and t resolvents in,
and f(z) = z**(s + t - 2) h(z), that is

    x**s y**t h[x, y] + sum over 0 < i < s of x**i y**(s + t - 1 - i) h(y) + the same with the sides exchanged,

and one function of the two small projected matrices gives all the parts.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import expm, schur, solve_sylvester

from sojourn.markov import bases, threads
from sojourn.markov.flux import Factors, Flux, columns, slack_of
from sojourn.markov.generator import Generator
from sojourn.markov.krylov import DEAD, MAX_OSCILLATION, MAX_VECTORS, STEPS_PER_DURATION, Arnoldi
from sojourn.markov.numbers import LOG2, Array, Scaled, Unsolved
from sojourn.markov.resolvent import Resolvent

SMOOTHINGS = 3
SETTLED = 10.0
"""The flux has settled once a new pair of vectors moves it by less than this many times the accuracy."""
MAX_SPOILT = 2e3
"""How many times the accuracy the error of the whole span may be, against the answer itself."""


def by_leap(generator: Generator, durations: Array, accuracy: float, before: Scaled, after: Scaled) -> Iterator[Flux]:
    """A flux for each of the durations, which descend. Raises `Unsolved` at the first that one leap cannot give."""
    slack, starts = slack_of(before, after), [generator.gather(vector.values) for vector in (before, after)]
    if not all(start.any() for start in starts):
        nothing = np.zeros((generator.size, 1)), np.zeros((generator.size + 1, 1))
        yield from (Factors(*nothing, slack=slack * duration) for duration in durations)
        return
    step, steps = durations[0] / STEPS_PER_DURATION, STEPS_PER_DURATION * (durations / durations[0])
    probes = np.unique([steps[-1], steps[steps.size // 2], steps[0]])
    reached = [generator.reachable(start, backward) for start, backward in zip(starts, (False, True), strict=True)]
    shared_leak = float(generator.gather(generator.leak)[reached[0] | reached[1]].min())
    oscillation, converged = min(MAX_OSCILLATION, generator.depth / math.pi), dict[int, tuple[Arnoldi, float]]()

    key = generator, step, shared_leak, int(reached[0].sum()), accuracy
    if known := bases.taken(key, starts[0][reached[0]]) if durations.size == 1 else None:
        converged[0] = known
    shares = [(1, 2)] if known else threads.ranges(2, 10 * generator.outgoing.nnz)

    def converge(share: int) -> None:
        for side in range(*shares[share]):
            resolvent = Resolvent(generator, np.flatnonzero(reached[side]), step, bool(side), shared_leak)
            with np.errstate(all="ignore"):
                arnoldi = Arnoldi(resolvent, starts[side][reached[side]], accuracy, SMOOTHINGS)
                converged[side] = arnoldi, arnoldi.converge(probes, oscillation)

    try:
        with np.errstate(all="ignore"), threads.serial_blas:
            threads.run(converge, len(shares))
            sides = [converged[0][0], converged[1][0]]
            cores, doubts, slowest = _settled(sides, converged[0][1] + converged[1][1], probes, steps)
    except np.linalg.LinAlgError:
        raise Unsolved from None

    def spread(side: int, values: Array) -> Array:
        full = np.zeros((generator.size + side, values.shape[1]))
        full[generator.states[reached[side]]] = values
        return full

    ahead, behind = (np.vstack([*side.earlier, side.basis[: side.count] * side.scale]) for side in sides)
    pictures = [columns(np.sum(side.earlier, axis=0), side.scale) for side in sides]
    right, right_pictures = spread(1, np.ascontiguousarray(behind.T)), spread(1, pictures[1])
    lost = slack + sum(side.background * generator.size for side in sides)
    for duration, count, core, doubt in zip(durations.tolist(), steps, cores, doubts, strict=True):
        log = sum(side.log_scale for side in sides) + slowest * count - shared_leak * duration + math.log(step)
        exponent = round(log / LOG2)
        factor = math.exp(log - exponent * LOG2)
        flux = Factors(
            spread(0, ahead.T @ (factor * core)),
            right,
            math.hypot(before.error, after.error) + 4e-16 * abs(log),
            (spread(0, pictures[0] @ (factor * doubt)), right_pictures),
            exponent=exponent,
            is_shared=durations.size > 1,
            slack=lost and lost * duration * 2.0 ** min(-exponent, 1000),
        )
        # The times in all the states sum to the answer times the duration, so they show whether the bases caught it.
        value, error, _ = flux.staying.sum(axis=1)
        if (reached[0] & reached[1]).any() and not error <= (MAX_SPOILT * sides[0].accuracy + 2 * flux.error) * value:
            raise Unsolved
        yield flux


def _settled(sides: list[Arnoldi], noise: float, probes: Array, steps: Array) -> tuple[Array, Array, float]:
    """The fluxes in the two bases, their doubts in the two pictures, and the slowest rate, which both leave out.

    The bases grow until the flux has settled at the `probes`, and then at all the `steps`.
    """
    while True:
        cores, slowest = _cores(sides, [side.hessenberg for side in sides], probes)
        short = [side.count - (side.count > 1 and not side.is_exhausted) for side in sides]
        earlier, _ = _cores(sides, [s.hessenberg[:m, :m] for s, m in zip(sides, short, strict=True)], probes, slowest)
        moved = cores.copy()
        moved[:, : earlier.shape[1], : earlier.shape[2]] -= earlier
        left, right = (_against_pictures(side) for side in sides)
        doubts, sizes = left.T @ abs(moved) @ right, left.T @ abs(cores) @ right
        if not (miss := np.max(doubts.max(axis=(1, 2)) / sizes.max(axis=(1, 2)))) < math.inf or not noise < 1:
            raise Unsolved
        if miss <= SETTLED * sides[0].accuracy:
            if not np.array_equal(probes, steps):
                probes = steps
                continue
            shaken = left.T @ _shaken(sides, cores, steps, slowest) @ right
            return cores, doubts + 4 * (noise * sizes + shaken), slowest
        if any(side.count == MAX_VECTORS for side in sides) or all(side.is_exhausted for side in sides):
            raise Unsolved
        for side in sides:
            if not side.is_exhausted:
                side.extend(min(1e-2, side.solve_accuracy / min(1.0, miss)))


def _shaken(sides: list[Arnoldi], cores: Array, steps: Array, slowest: float) -> Array:
    """How far the fluxes move when the small matrices are disturbed as the solves may have been."""
    random, moves = np.random.default_rng(0), []
    for _ in range(2):
        disturbed = []
        for side in sides:
            m = side.count
            signs = random.choice([-1.0, 1.0], (m, m)) / np.sqrt(m) / side.peaks[:m, None]
            disturbed.append(side.hessenberg + signs * side.noise[1 : m + 1] * side.matrix[0, 0])
        moves.append(abs(_cores(sides, disturbed, steps, slowest)[0] - cores))
    return np.max(moves, axis=0)


def _against_pictures(side: Arnoldi) -> Array:
    """Each vector is at most so many times the sum of the earlier smoothings, or the first basis vector."""
    bounds = np.zeros(((earlier := len(side.earlier)) + side.count, 2))
    bounds[:earlier, 0], bounds[earlier:, 1] = 1.0, side.peaks[: side.count]
    return bounds


def _cores(
    sides: list[Arnoldi], projections: list[Array], steps: Array, left_out: float | None = None
) -> tuple[Array, float]:
    """The flux after each number of steps, less the decay at the rate `left_out` or else the slowest; and that rate."""
    (ahead, behind), (a, b) = projections, (len(side.earlier) for side in sides)
    m, n = len(ahead), len(behind)
    both = np.block([[ahead, np.outer(np.eye(m)[0], np.eye(n)[0])], [np.zeros((n, m)), behind.T]])
    rates = np.concatenate([(1 - 1 / np.linalg.eigvals(matrix)).real for matrix in (ahead, behind)])
    slowest = float(rates.max(initial=-1e300, where=rates < 1.0))

    def alive(real: float, imaginary: float) -> bool:
        return bool(slowest - DEAD / steps.min() < 1 - real / (real**2 + imaginary**2 + 1e-300) < 1.0)

    form, vectors, k = schur(both, sort=alive)
    onto = vectors[:, :k].T
    if 0 < k < m + n:
        onto = onto + solve_sylvester(form[:k, :k], -form[k:, k:], form[:k, k:]) @ vectors[:, k:].T
    inverse = np.linalg.inv(form[:k, :k])
    # The two bases find the same modes. Given a triangular matrix, expm divides by the differences of its diagonal.
    decay = expm(steps[:, None, None] / (a + b) * ((1 - slowest) * np.eye(k) - inverse) + 1e-200)
    # Each inverse is tamed by its share of the decay. Their power alone would magnify the rounding of the fast modes.
    h = vectors[: m + 1, :k] @ np.linalg.matrix_power(decay @ inverse, a + b) @ onto
    cores = np.zeros((steps.size, a + m, b + n))
    cores[:, a:, b:] = h[:, :m, m:]
    for i in range(b):
        cores[:, a:, i] = h[:, :m, 0] @ np.linalg.matrix_power(ahead, b - 1 - i).T
    for i in range(a):
        cores[:, i, b:] = h[:, m, m:] @ np.linalg.matrix_power(behind, a - 1 - i).T
    return cores if left_out is None else cores * np.exp((slowest - left_out) * steps)[:, None, None], slowest
