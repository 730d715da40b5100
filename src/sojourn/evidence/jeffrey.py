"""Jeffrey's rule as weights: the likelihoods under which every uncertain observation gets its stated probabilities.

The posterior closest to the model that meets the stated probabilities multiplies each path by one weight for each
observation. Iterative proportional fitting finds them at the cost of a forward and a backward pass for each sweep.
With many observations the sweeps are extrapolated. Where they crawl all the same, Newton's method takes over on the
same concave objective, each step of which costs a sweep for every weight.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sojourn import progress
from sojourn.errors import ComputationError, InputError, listed
from sojourn.evidence.timeline import Weigh
from sojourn.markov.anderson import Anderson
from sojourn.model.expressions import Array

Sweep = Callable[[list[Array], Callable[[int, Array], None]], None]
"""Given log weights, visits each observation in order of time with the log probability of all the evidence under each
of its alternatives, its own weight left out. A visit may change that observation's weights for the visits after it."""

ROUNDS = 200
GOOD_PROGRESS = 0.6
FEW_WEIGHTS = 16
"""Up to here Newton's method is cheap."""
WINDOW = 60
STALLED = 100
"""Extrapolated sweeps without progress."""
MAX_EXTRAPOLATED_ERROR = 2e-9
SHARE_OF_TOLERANCE = 0.2
NOISE = 2e-14
FLAT = 1e-14
"""Curvature below this is lost in rounding."""
HOPELESS = 1e5
"""A log weight that only a contradiction calls for."""
VANISHING = 700.0
"""A log weight that leaves nothing of a path."""


class Fit(NamedTuple):
    log_weights: list[Array]
    error: float
    """The relative error that the fit can put into an answer."""


class Contradiction(Exception):
    pass


def fit(events: Sequence[Weigh], sweep: Sweep, noise: float = 0.0, tolerance: float = 1.0) -> Fit:
    """`noise` is the error of the sweep's log probabilities, if more than rounding. `tolerance` is relative."""
    noise = max(NOISE, noise)
    try:
        return _Fitter(events, sweep, noise).solve(min(MAX_EXTRAPOLATED_ERROR, SHARE_OF_TOLERANCE * tolerance))
    except Contradiction:
        raise _earliest_contradiction(events, sweep, noise) from None


def _earliest_contradiction(events: Sequence[Weigh], sweep: Sweep, noise: float) -> InputError:
    feasible, infeasible = 1, len(events)
    while infeasible - feasible > 1:
        middle = (feasible + infeasible) // 2
        try:
            _Fitter(events, sweep, noise, middle).solve(MAX_EXTRAPOLATED_ERROR)
            feasible = middle
        except Contradiction:
            infeasible = middle
    *earlier, culprit = (event.causes[0] for event in events[:infeasible])
    others = listed((f"'{other}'" for other in reversed(earlier)), 3)
    return InputError.at(
        culprit.place,
        f"no posterior gives '{culprit}' its probabilities while also meeting {others}. Change the probabilities, or "
        "if they are the weights of a noisy reading, give them as 'likelihood'",
    )


class _Fitter:
    """Fits the first `count` observations, and leaves the others' weights at 1."""

    def __init__(self, events: Sequence[Weigh], sweep: Sweep, noise: float, count: int | None = None) -> None:
        self.noise = noise
        self.events = events
        self.sweep = sweep
        self.targets = [np.array(event.alternatives.weights) for event in events[:count]]
        self.target = np.concatenate(self.targets)
        self.bounds = np.cumsum([len(event.alternatives.weights) for event in events])
        self.weights = np.zeros(self.bounds[-1])
        self.radius = 4.0
        self.flat = FLAT

    def solve(self, allowed: float) -> Fit:
        """An extrapolated fit is kept only if its error is `allowed`, since Newton's method may leave less."""
        if self.target.size > FEW_WEIGHTS and len(self.targets) > 1 and (result := self.extrapolated(allowed)):
            return result
        previous, step = np.inf, None
        for round_ in range(ROUNDS):
            progress.report("Fitting uncertain evidence", round_)
            miss = self.proportional_sweep()
            noise = self.sweep_noise()
            if len(self.targets) == 1 and round_ == 0:
                return self.result(noise)
            if miss <= noise or (previous <= miss <= 100 * noise):
                if step is None or abs(step).max() < 0.1:
                    return self.result(4 * (miss + noise) + (0.0 if step is None else self.remaining()))
                # The weights were still on their way to infinity: the probabilities leave no room for some paths.
                self.weights[: step.size] += VANISHING * step / abs(step).max()
                self.flat = self.sweep_noise()  # Or Newton's method would chase the rounding of such large weights.
                previous, step = np.inf, None
                continue
            if miss > GOOD_PROGRESS * previous or step is not None:
                step = self.newton_step()
            if abs(self.weights).max() > HOPELESS:
                raise Contradiction
            previous = miss
        raise ComputationError(
            "the uncertain observations could not be fitted; they may only just contradict one another"
        )

    def sweep_noise(self) -> float:
        return self.noise * (len(self.targets) ** 0.5 + abs(self.weights).max())

    def extrapolated(self, allowed: float) -> Fit | None:
        """None if the sweeps stall, or if the weights are so loosely held that a small miss does not settle them."""
        anderson, sizes = Anderson(self.weights.size, WINDOW), np.diff(self.bounds, prepend=0)
        visited, best, best_at = list[tuple[Array, float]](), np.inf, 0

        def centred(weights: Array) -> Array:
            return weights - np.repeat(np.add.reduceat(weights, self.bounds - sizes) / sizes, sizes)

        while len(visited) - best_at < STALLED and abs(self.weights).max() < VANISHING:
            progress.report("Fitting uncertain evidence", len(visited))
            visited.append((centred(self.weights), miss := self.proportional_sweep()))
            weights, noise = centred(self.weights), self.sweep_noise()
            if miss <= noise or (best <= miss <= 10 * noise):
                # The way here shows how far from their end the weights can be for a given miss.
                looseness = max(abs(earlier - weights).max() / (then + noise) for earlier, then in visited)
                if (error := 4 * max(1.0, looseness) * (miss + noise)) <= max(allowed, 100 * noise):
                    return self.result(error)
                break
            if miss < best / 2:
                best, best_at = miss, len(visited)
            self.weights += anderson.leap(weights - visited[-1][0])
        self.weights[:] = 0.0
        return None

    def result(self, error: float) -> Fit:
        return Fit([part - part.max() for part in self.split(self.weights)], error)

    def split(self, weights: Array) -> list[Array]:
        return np.split(weights, self.bounds[:-1])

    def proportional_sweep(self) -> float:
        """Make each observation right in turn, and return the largest relative change that this took."""
        weights, misses = self.split(self.weights), []

        def visit(i: int, scores: Array) -> None:
            if i >= len(self.targets):
                return
            if np.isneginf(scores).any():
                culprit = self.events[i].causes[0]
                problem = "gives a probability to an alternative that the model and the other evidence rule out"
                raise InputError.at(culprit.place, f"'{culprit}' {problem}")
            joint = weights[i] + scores - scores.max()
            change = np.log(self.targets[i]) - joint + np.logaddexp.reduce(joint)
            misses.append(abs(change).max())
            weights[i] += change
            weights[i] -= weights[i].max()

        self.sweep(weights, visit)
        return float(max(misses))

    def marginals(self, weights: Array) -> tuple[Array, float]:
        """The posterior probability of each alternative, and the log of the total weight."""
        parts, joints = self.split(weights), list[Array]()
        self.sweep(parts, lambda i, scores: joints.append(parts[i] + scores))
        shares = [np.exp(joint - joint.max()) for joint in joints[: len(self.targets)]]
        return np.concatenate([share / share.sum() for share in shares]), float(np.logaddexp.reduce(joints[0]))

    def direction(self) -> tuple[Array, Array, float]:
        """Newton's step, with the marginals and the log total where it starts."""
        marginals, log_total = self.marginals(self.weights)
        covariance = np.empty((marginals.size, marginals.size))
        for group in self.split(np.arange(self.weights.size))[: len(self.targets)]:
            for index in group:
                clamped = self.weights.copy()
                clamped[group[group != index]] = -np.inf
                covariance[index] = marginals[index] * (self.marginals(clamped)[0] - marginals)
        scale = np.sqrt(np.maximum(self.target, marginals))
        curvature, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
        slope = axes.T @ ((self.target - marginals) / scale)
        slope[(curvature < self.flat) & (abs(slope) < self.flat)] = 0.0
        return axes @ (slope / np.maximum(curvature, FLAT)) / scale, marginals, log_total

    def remaining(self) -> float:
        return 2 * float(abs(self.direction()[0]).sum())

    def newton_step(self) -> Array:
        step, marginals, log_total = self.direction()
        step *= min(1.0, self.radius / max(abs(step).max(), FLAT))
        for _ in range(30):
            trial = self.weights.copy()
            trial[: step.size] += step
            new_marginals, new_total = self.marginals(trial)
            gain = self.target @ step - (new_total - log_total)
            noise = self.noise * (1 + abs(log_total))
            closer = abs(new_marginals - self.target).sum() <= abs(marginals - self.target).sum()
            if gain > noise or (gain > -noise and closer):
                self.weights = trial
                self.radius = max(4.0, 4 * abs(step).max())
                break
            step /= 4
        return step
