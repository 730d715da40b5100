"""Finding a maximum by quasi-Newton steps in a trust region, and making sure that it is one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn import progress
from sojourn.model.expressions import Array

MAX_STEPS = 2000
MAX_RESTARTS = 12
RADIUS = 3.0
DIFFERENCE = 1e-4
FLAT = 1e-4
"""A curvature that puts the standard error of a log at 100."""
NOISE = 1e-7
"""The relative error of a differenced curvature."""
PROBES = (2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 45.0)


class Hill(NamedTuple):
    """Either gives -inf where the function is not defined. `slope` gives the height and then the gradient."""

    height: Callable[[Array], float]
    slope: Callable[[Array], Array]


class Summit(NamedTuple):
    point: Array
    height: float
    curvature: Array
    """Minus the Hessian."""
    reached: bool


def curvature_at(hill: Hill, point: Array, gradient: Array, central: bool) -> Array:
    rows = []
    for step in np.eye(point.size) * DIFFERENCE:
        above = hill.slope(point + step)[1:]
        below = hill.slope(point - step)[1:] if central or not np.isfinite(above).all() else above * np.nan
        sides = [(gradient - above) / DIFFERENCE, (below - gradient) / DIFFERENCE]
        rows.append(np.mean([side for side in sides if np.isfinite(side).all()] or [0 * gradient], axis=0))
    return (np.array(rows) + np.array(rows).T) / 2


def directions(curvature: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues, the eigenvectors as columns, and the size below which each value is as good as 0."""
    values, vectors = np.linalg.eigh(curvature)
    return values, vectors, FLAT + NOISE * (abs(np.diag(curvature)) @ vectors**2)


def _step(curvature: Array, gradient: Array, radius: float) -> tuple[Array, float]:
    """The Newton step, damped until it is within the radius, and the gain that it promises."""
    values, vectors = np.linalg.eigh(curvature)
    along, values = gradient @ vectors, abs(values)
    damping = 1e-12 * abs(along).max() + 1e-13 * values.max() + 1e-300
    while abs(step := vectors @ (along / (values + damping))).max() > radius:
        damping *= 2
    moved = step @ vectors
    return step, float(along @ moved - values @ moved**2 / 2)


def _ascend(hill: Hill, point: Array, curvature: Array) -> Array:
    here, radius = hill.slope(point), RADIUS
    values, vectors = np.linalg.eigh(curvature)
    curvature = (vectors * abs(values)) @ vectors.T
    for count in range(MAX_STEPS):
        progress.report("Fitting, steps", count)
        step, gain = _step(curvature, here[1:], radius)
        if gain < _resolution(here[0]):
            break
        there = hill.slope(point + step)
        if np.isfinite(there).all() and (change := here[1:] - there[1:]) @ step > 0 and there[0] > here[0] - gain:
            pushed = curvature @ step
            curvature = curvature + np.outer(change, change) / (change @ step)
            curvature -= np.outer(pushed, pushed) / ((pushed @ step) or 1.0)
        if there[0] > here[0] and np.isfinite(there).all():
            point, here, radius = point + step, there, min(RADIUS, 2 * radius)
        else:
            radius = abs(step).max() / 3
    return point


def _resolution(height: float) -> float:
    return 1e-10 + 1e-14 * abs(height)


def climb(hill: Hill, point: Array) -> Summit:
    curvature = curvature_at(hill, point, hill.slope(point)[1:], central=False)
    for _ in range(MAX_RESTARTS):
        point = _ascend(hill, point, curvature)
        here = hill.slope(point)
        curvature = curvature_at(hill, point, here[1:], central=True)
        values, vectors, floor = directions(curvature)
        # The gradient vanishes at a saddle too, and wherever a rate has grown too small or too large to matter.
        moves = [size * axis for axis in np.eye(point.size)[abs(np.diag(curvature)) < FLAT] for size in PROBES]
        moves += [size * axis for axis in vectors.T[values < -floor] for size in (0.05, 0.5)]
        tried = [(hill.height(other), other) for move in moves for other in (point + move, point - move)]
        best = max(tried, key=lambda trial: trial[0], default=(-np.inf, point))
        if best[0] > here[0] + 1e4 * _resolution(here[0]):
            point = best[1]
            curvature = curvature_at(hill, point, hill.slope(point)[1:], central=False)
        elif _step(curvature, here[1:], RADIUS)[1] < 100 * _resolution(here[0]):
            # Heights can no longer tell points apart, but the gradient still can.
            firm = vectors[:, values > floor]
            polished = point + firm @ (here[1:] @ firm / values[values > floor])
            if (height := hill.height(polished)) > here[0] - _resolution(here[0]):
                return Summit(polished, height, curvature, True)
            return Summit(point, here[0], curvature, True)
    return Summit(point, hill.height(point), curvature, False)
