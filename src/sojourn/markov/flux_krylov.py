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


def by_leap(generator: Generator, duration: float, accuracy: float, before: Scaled, after: Scaled) -> Iterator[Flux]:
    """Raises `Unsolved` if the duration is too long for one leap."""
    slack, starts = slack_of(before, after), [generator.gather(vector.values) for vector in (before, after)]
    if not all(start.any() for start in starts):
        yield Factors(np.zeros((generator.size, 1)), np.zeros((generator.size + 1, 1)), slack=slack * duration)
        return
    step = duration / STEPS_PER_DURATION
    reached = [generator.reachable(start, backward) for start, backward in zip(starts, (False, True), strict=True)]
    shared_leak = float(generator.gather(generator.leak)[reached[0] | reached[1]].min())
    oscillation, converged = min(MAX_OSCILLATION, generator.depth / math.pi), dict[int, tuple[Arnoldi, float]]()

    if known := bases.taken((generator, step, shared_leak, int(reached[0].sum()), accuracy), starts[0][reached[0]]):
        converged[0] = known
    shares = [(1, 2)] if known else threads.ranges(2, 10 * generator.outgoing.nnz)

    def converge(share: int) -> None:
        for side in range(*shares[share]):
            resolvent = Resolvent(generator, np.flatnonzero(reached[side]), step, bool(side), shared_leak)
            with np.errstate(all="ignore"):
                arnoldi = Arnoldi(resolvent, starts[side][reached[side]], accuracy, SMOOTHINGS)
                converged[side] = arnoldi, arnoldi.converge(np.array([STEPS_PER_DURATION]), oscillation)

    try:
        threads.run(converge, len(shares))
        sides = [converged[0][0], converged[1][0]]
        with np.errstate(all="ignore"):
            core, doubts, slowest = _settled(sides, converged[0][1] + converged[1][1])
    except np.linalg.LinAlgError:
        raise Unsolved from None

    def spread(side: int, values: Array) -> Array:
        full = np.zeros((generator.size + side, values.shape[1]))
        full[generator.states[reached[side]]] = values
        return full

    ahead, behind = (np.vstack([*side.earlier, side.basis[: side.count] * side.scale]) for side in sides)
    log = sum(side.log_scale for side in sides) + slowest * STEPS_PER_DURATION - shared_leak * duration + math.log(step)
    exponent = round(log / LOG2)
    factor = math.exp(log - exponent * LOG2)
    pictures = [columns(np.sum(side.earlier, axis=0), side.scale) for side in sides]
    lost = slack + sum(side.background * generator.size for side in sides)
    flux = Factors(
        spread(0, ahead.T @ (factor * core)),
        spread(1, np.ascontiguousarray(behind.T)),
        math.hypot(before.error, after.error) + 4e-16 * abs(log),
        (spread(0, pictures[0] @ (factor * doubts)), spread(1, pictures[1])),
        exponent=exponent,
        slack=lost and lost * duration * 2.0 ** min(-exponent, 1000),
    )
    # The times in all the states sum to the answer times the duration, so they show whether the bases have caught it.
    value, error, _ = flux.staying.sum(axis=1)
    if (reached[0] & reached[1]).any() and not error <= (MAX_SPOILT * sides[0].accuracy + 2 * flux.error) * value:
        raise Unsolved
    yield flux


def _settled(sides: list[Arnoldi], noise: float) -> tuple[Array, Array, float]:
    """The flux in the two bases, its doubt in their two pictures, and the slowest rate, which both leave out."""
    while True:
        core, slowest = _core(sides, [side.hessenberg for side in sides])
        short = [side.count - (side.count > 1 and not side.is_exhausted) for side in sides]
        earlier, other = _core(sides, [side.hessenberg[:m, :m] for side, m in zip(sides, short, strict=True)])
        moved = core.copy()
        moved[: earlier.shape[0], : earlier.shape[1]] -= earlier * np.exp((other - slowest) * STEPS_PER_DURATION)
        left, right = (_against_pictures(side) for side in sides)
        doubts, sizes = left.T @ abs(moved) @ right, left.T @ abs(core) @ right
        if not (miss := doubts.max() / sizes.max()) < math.inf or not noise < 1:
            raise Unsolved
        if miss <= SETTLED * sides[0].accuracy:
            return core, doubts + 4 * (noise * sizes + left.T @ _shaken(sides, core, slowest) @ right), slowest
        if any(side.count == MAX_VECTORS for side in sides) or all(side.is_exhausted for side in sides):
            raise Unsolved
        for side in sides:
            if not side.is_exhausted:
                side.extend(min(1e-2, side.solve_accuracy / min(1.0, miss)))


def _shaken(sides: list[Arnoldi], core: Array, slowest: float) -> Array:
    """How far the flux moves when the small matrices are disturbed as the solves may have been."""
    random, moves = np.random.default_rng(0), []
    for _ in range(2):
        disturbed = []
        for side in sides:
            m = side.count
            signs = random.choice([-1.0, 1.0], (m, m)) / np.sqrt(m) / side.peaks[:m, None]
            disturbed.append(side.hessenberg + signs * side.noise[1 : m + 1] * side.matrix[0, 0])
        other, rate = _core(sides, disturbed)
        moves.append(abs(other * np.exp((rate - slowest) * STEPS_PER_DURATION) - core))
    return np.max(moves, axis=0)


def _against_pictures(side: Arnoldi) -> Array:
    """Each vector is at most so many times the sum of the earlier smoothings, or the first basis vector."""
    bounds = np.zeros(((earlier := len(side.earlier)) + side.count, 2))
    bounds[:earlier, 0], bounds[earlier:, 1] = 1.0, side.peaks[: side.count]
    return bounds


def _core(sides: list[Arnoldi], projections: list[Array]) -> tuple[Array, float]:
    (ahead, behind), (a, b) = projections, (len(side.earlier) for side in sides)
    m, n = len(ahead), len(behind)
    both = np.block([[ahead, np.outer(np.eye(m)[0], np.eye(n)[0])], [np.zeros((n, m)), behind.T]])
    rates = np.concatenate([(1 - 1 / np.linalg.eigvals(matrix)).real for matrix in (ahead, behind)])
    slowest = float(rates.max(initial=-1e300, where=rates < 1.0))

    def alive(real: float, imaginary: float) -> bool:
        return bool(slowest - DEAD / STEPS_PER_DURATION < 1 - real / (real**2 + imaginary**2 + 1e-300) < 1.0)

    form, vectors, k = schur(both, sort=alive)
    onto = vectors[:, :k].T
    if 0 < k < m + n:
        onto = onto + solve_sylvester(form[:k, :k], -form[k:, k:], form[:k, k:]) @ vectors[:, k:].T
    inverse = np.linalg.inv(form[:k, :k])
    # The two bases find the same modes. Given a triangular matrix, expm divides by the differences of its diagonal.
    decay = expm(STEPS_PER_DURATION * ((1 - slowest) * np.eye(k) - inverse) + 1e-200)
    h = vectors[:, :k] @ decay @ np.linalg.matrix_power(inverse, a + b) @ onto
    core = np.zeros((a + m, b + n))
    core[a:, b:] = h[:m, m:]
    for i in range(b):
        core[a:, i] = np.linalg.matrix_power(ahead, b - 1 - i) @ h[:m, 0]
    for i in range(a):
        core[i, b:] = np.linalg.matrix_power(behind, a - 1 - i) @ h[m, m:]
    return core, slowest
