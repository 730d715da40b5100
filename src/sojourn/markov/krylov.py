"""Shift-and-invert Krylov: exp(Q t) as a polynomial in the resolvent R, at a cost that does not depend on Q's rates.

Its error is small in a norm, so the norm is chosen to hold every state to its own size. A few applications of R turn
the start into a rough picture of the answer, and the iteration begins from that and measures all vectors against it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, schur, solve_sylvester

from sojourn import progress
from sojourn.markov import bases
from sojourn.markov.balance import NOISE
from sojourn.markov.generator import Generator
from sojourn.markov.numbers import Array, Unsolved
from sojourn.markov.resolvent import Resolvent
from sojourn.markov.threads import serial_blas

STEPS_PER_DURATION = 12.0
"""The longest duration, in steps of the resolvent."""
MAX_VECTORS = 64
BEST_ACCURACY = 3e-13
BACKGROUND = 1e-262
"""Added to a start that leads to states too rare to hold."""
DEAD = 60.0
"""A mode that has decayed by this exponent against the slowest is dropped."""
STEEP = 25.0
MAX_OSCILLATION = 10.0
"""The largest ratio of frequency to decay that the error estimate looks for."""


class Expansion(NamedTuple):
    """At the k-th duration, the vector is `exp(logs[k]) * coefficients[k] @ basis` on `states`.

    It is right to within `doubts[k] * basis[0]` in the same scale, for a start that is off by a total of `slack`.
    """

    states: Array
    basis: Array
    coefficients: Array
    logs: Array
    doubts: Array
    slack: float


def expand(
    generator: Generator, states: Array, start: Array, durations: Array, backward: bool, accuracy: float, least: Array
) -> Expansion | None:
    """Follow `start` for as long as it stays among `states`, which are places among the allowed ones.

    None if the result is below `exp(least)` at each of the durations, which ascend. Raises `Unsolved` if they are too
    long for one go.
    """
    step = durations[-1] / STEPS_PER_DURATION
    # Each smoothing is a step of time, so the picture comes nearer to the last duration and further from an early one.
    smoothings = 6 if durations[0] > durations[-1] / 2 else 3
    resolvent = Resolvent(generator, states, step, backward)
    arnoldi = Arnoldi(resolvent, start, accuracy, smoothings)
    steps, shared_decay = durations / step, resolvent.shared_leak * durations
    # No entry of the first vector outlasts the one that the resolvent shrinks least, and the start is within a factor.
    excess = math.log((start / arnoldi.image).max() * start.size)
    if (excess + (1 - 1 / arnoldi.gain.max()) * steps - shared_decay < least).all():
        return None
    probes = np.unique([steps[0], math.sqrt(steps[0] * steps[-1]), steps[-1]])
    with np.errstate(all="ignore"), serial_blas:
        try:
            error = arnoldi.converge(probes, min(MAX_OSCILLATION, generator.depth / math.pi))
        except np.linalg.LinAlgError:
            raise Unsolved from None
        projection = _Projection(arnoldi.hessenberg, smoothings, steps[0])
        # The more that everything decays, the more the solves' errors are magnified.
        if not error < 1 or (error > 10 * arnoldi.accuracy and projection.slowest * steps[-1] < -STEEP):
            raise Unsolved
        coefficients = np.array([projection.at(count) for count in steps])
    doubts = error * abs(coefficients) @ arnoldi.peaks[: arnoldi.count]
    basis = arnoldi.basis[: arnoldi.count]
    key = generator, step, resolvent.shared_leak, states.size, accuracy
    is_kept = not backward and bases.offer(key, start, (arnoldi, error))
    basis = np.multiply(basis, arnoldi.scale, out=None if is_kept else basis)
    logs = arnoldi.log_scale + projection.slowest * steps - shared_decay
    return Expansion(states, basis, coefficients, logs, doubts, arnoldi.background * states.size)


class Arnoldi:
    def __init__(self, resolvent: Resolvent, start: Array, accuracy: float, smoothings: int) -> None:
        self.resolvent = resolvent
        self.smoothings = smoothings
        self.accuracy = max(accuracy, BEST_ACCURACY)
        self.solve_accuracy = max(NOISE, accuracy / 30)
        self.background = 0.0
        self.earlier: list[Array] = []
        """The start after each application of the resolvent but the last, in the units of `scale`."""
        self.scale, self.log_scale, start_error = self._smoothed(start)
        self.image, image_error, _ = resolvent.apply(self.scale, self.solve_accuracy, self.scale)
        self.basis = np.empty((MAX_VECTORS + 1, start.size))
        self.basis[0] = 1.0
        self.peaks = np.ones(MAX_VECTORS + 1)
        self.matrix = np.zeros((MAX_VECTORS + 1, MAX_VECTORS))
        self.noise = [start_error, image_error]
        """The error of the start, then that of each vector's image."""
        self.gain = self.image / self.scale
        self.count = 0
        self._orthogonalise(self.gain.copy())

    @property
    def hessenberg(self) -> Array:
        return self.matrix[: self.count, : self.count]

    @property
    def is_exhausted(self) -> bool:
        return self.count == self.scale.size or not self.matrix[self.count, self.count - 1]

    def converge(self, probes: Array, oscillation: float) -> float:
        """Add vectors until the error, relative to the largest entry, is small at each probe; and return it."""
        before, slowest = None, 0.0
        while True:
            m, peaks = self.count, self.peaks[: self.count]
            projection = _Projection(self.hessenberg, self.smoothings, probes[0])
            current = np.array([projection.at(count) for count in probes])
            sizes = abs(current) @ peaks
            moved = current.copy()
            if before is not None:
                moved[:, :-1] -= before * np.exp((slowest - projection.slowest) * probes)[:, None]
            before, slowest = current, projection.slowest
            rest = self.matrix[m, m - 1] * self.peaks[m]
            exhausted = self.is_exhausted
            error = 0.0 if exhausted else float(np.max(abs(moved) @ peaks / sizes))
            if error <= 100 * self.accuracy and not exhausted:
                hidden = [projection.worst_miss(count, oscillation) for count in probes]
                error = max(error, rest * float(np.max(hidden / sizes)))
            if error <= self.accuracy:
                return error + self._noise_effect(probes, current, projection.slowest)
            if m == MAX_VECTORS or exhausted:
                raise Unsolved
            progress.report("Solving a stiff chain", m)
            # A vector that will get a small coefficient needs few digits.
            self.extend(min(1e-2, self.solve_accuracy / min(1.0, error) if error > 0 else 0.0))

    def _smoothed(self, vector: Array) -> tuple[Array, float, float]:
        first = self.resolvent.apply(vector, self.solve_accuracy)
        if first.masses.min() < BACKGROUND * vector.max():
            self.background = BACKGROUND * vector.max()
            first = self.resolvent.apply(vector + self.background, self.solve_accuracy)
        solution, log_scale, error = first, 0.0, first.error
        for smoothing in range(1, self.smoothings + 1):
            top = solution.masses.max()
            vector, log_scale = solution.masses / top, log_scale + math.log(top)
            self.earlier = [image / top for image in self.earlier]
            if smoothing < self.smoothings:
                self.earlier.append(vector)
                solution = self.resolvent.apply(vector, self.solve_accuracy, vector)
                error += solution.error
        return vector, log_scale, error

    def extend(self, accuracy: float) -> None:
        """The resolvent takes no negative entries, so it gets the vector on top of the first, whose image is known."""
        vector, lift = self.basis[self.count], 2 * self.peaks[self.count]
        guess = self.image * (lift + vector * min(1.0, abs(self.matrix[self.count - 1, self.count - 1])))
        solution = self.resolvent.apply((lift + vector) * self.scale, accuracy / lift, guess)
        self.noise.append(lift * (solution.error + self.noise[1]))
        self._orthogonalise(solution.masses / self.scale - lift * self.gain)

    def _orthogonalise(self, vector: Array) -> None:
        m, n = self.count + 1, vector.size
        for _ in range(2):
            overlaps = self.basis[:m] @ vector / n
            vector -= overlaps @ self.basis[:m]
            self.matrix[:m, m - 1] += overlaps
        self.matrix[m, m - 1] = norm = math.sqrt(vector @ vector / n)
        np.divide(vector, norm or 1.0, out=self.basis[m])
        self.peaks[m], self.count = max(1.0, abs(self.basis[m]).max()), m

    def _noise_effect(self, probes: Array, result: Array, slowest: float) -> float:
        """How far the result moves when the small matrix and the start are disturbed as the solves may have been."""
        m, peaks, random = self.count, self.peaks[: self.count], np.random.default_rng(0)
        effects = []
        for _ in range(3):
            signs = random.choice([-1.0, 1.0], (m, m + 1)) / np.sqrt(m) / peaks[:, None]
            signs[0] = np.sign(signs[0])
            noise = signs * np.array(self.noise[: m + 1])
            disturbed = self.hessenberg + noise[:, 1:] * self.matrix[0, 0]
            other = _Projection(disturbed, self.smoothings, probes[0], noise[:, 0])
            moved = np.array([other.at(count) * math.exp((other.slowest - slowest) * count) for count in probes])
            effects.append(np.max(abs(moved - result) @ peaks / (abs(result) @ peaks)))
        return float(np.max(effects))


class _Projection:
    """The chain as the basis sees it. Time is counted in steps, and results leave out the decay of the slowest mode."""

    def __init__(
        self, hessenberg: Array, smoothings: int, fewest_steps: float, disturbance: Array | float = 0.0
    ) -> None:
        self.smoothings = smoothings
        self.hessenberg = hessenberg
        m = len(hessenberg)
        rates = (1 - 1 / np.linalg.eigvals(hessenberg)).real
        # No chain grows by much in a step, so a mode that does is an artefact of the projection.
        self.slowest = float(rates.max(initial=-1e300, where=rates < 1.0))

        def alive(real: float, imaginary: float) -> bool:
            return bool(self.slowest - DEAD / fewest_steps < 1 - real / (real**2 + imaginary**2 + 1e-300) < 1.0)

        # Dead modes are split off and not exponentiated, since their huge rates would cost the others their digits.
        form, vectors, k = schur(hessenberg, sort=alive)
        start = vectors.T @ (np.eye(m)[0] + disturbance)
        weights = start[:k]
        if 0 < k < m:
            weights = weights + solve_sylvester(form[:k, :k], -form[k:, k:], form[:k, k:]) @ start[k:]
        inverse = np.linalg.inv(form[:k, :k])
        self.vectors = vectors[:, :k]
        self.rates = (1 - self.slowest) * np.eye(k) - inverse
        self.weights = np.linalg.matrix_power(inverse, smoothings) @ weights

    def at(self, steps: float) -> Array:
        # A matrix that is exactly triangular gets a shortcut in SciPy that loses digits where eigenvalues nearly meet.
        return self.vectors @ (expm(self.rates * steps + 1e-200) @ self.weights)

    def worst_miss(self, steps: float, oscillation: float) -> float:
        """The most that a mode which the basis has not yet found could add to the error, for each unit of residual."""
        m = len(self.hessenberg)
        exponents = -np.geomspace(0.3, 30, 24) * (1 + 1j * oscillation)
        modes = 1 / (1 - self.slowest - exponents / steps)
        misses = self.at(steps) - np.outer(np.exp(exponents) / modes**self.smoothings, np.eye(m)[0])
        shifted = self.hessenberg - modes[:, None, None] * np.eye(m)
        return float(abs(np.linalg.solve(shifted, misses[:, :, None])[:, -1]).max())
