"""Standard errors and intervals, and plain statements where the records cannot give them."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sojourn.errors import listed
from sojourn.learning.climbing import FLAT, PROBES, Hill, Summit, directions
from sojourn.learning.scales import Scales
from sojourn.model.expressions import Array

INVOLVED = 1e-2
"""The least share of a flat direction that implicates a parameter."""
UNCHANGED = 1e-4


class Estimate(NamedTuple):
    """A fitted parameter. What the records cannot give is NaN, and `note` says why."""

    value: float
    error: float
    low: float
    high: float
    note: str = ""


def estimates(hill: Hill, summit: Summit, scales: Scales, level: float) -> tuple[dict[str, Estimate], Array]:
    """Also the covariance of the values, from the observed information."""
    names, point, curvature = scales.names, summit.point, summit.curvature
    values, jacobian, deviations = scales.values(point), scales.jacobian(point), NormalDist().inv_cdf((1 + level) / 2)
    flat = abs(np.diag(curvature)) < FLAT
    eigenvalues, vectors, floor = directions(curvature * ~flat * ~flat[:, None])
    firm = eigenvalues > floor
    spread = jacobian @ vectors[:, firm]
    covariance = spread / eigenvalues[firm] @ spread.T
    # How far each value moves along the directions that the records leave free, relative to its own scale.
    free = jacobian * ~flat @ vectors[:, ~firm] / np.maximum(abs(np.diag(jacobian)), 1e-300)[:, None]
    loose = (np.linalg.norm(free, axis=1) > INVOLVED) & ~flat

    results = {}
    for i, name in enumerate(names):
        value = float(values[i])
        if flat[i]:
            results[name] = _on_a_plain(hill, summit, scales, i, deviations**2 / 2)
        elif loose[i]:
            others = [other for j, other in enumerate(names) if j != i and loose[j] and abs(free[i] @ free[j]) > 1e-4]
            note = f"not identified: the records tell only of its combination with {listed(others) or 'others'}"
            results[name] = Estimate(value, math.nan, math.nan, math.nan, note)
        else:
            error = math.sqrt(covariance[i, i])
            results[name] = Estimate(
                value, error, *(scales.interval(name, value, deviations * error) if error else (value,) * 2)
            )
    covariance[flat | loose, :] = covariance[:, flat | loose] = math.nan
    return results, covariance


def _on_a_plain(hill: Hill, summit: Summit, scales: Scales, index: int, drop: float) -> Estimate:
    """Where the likelihood is flat, how far it stays so on either side, with the other parameters held."""
    axis, name = np.eye(summit.point.size)[index], scales.names[index]

    def fall(distance: float) -> float:
        return summit.height - hill.height(summit.point + distance * axis)

    def value(distance: float) -> float:
        return float(scales.values(summit.point + distance * axis)[index])

    def limit(side: int) -> float | None:
        near, far = 0.0, next((side * size for size in PROBES if fall(side * size) > drop), None)
        if far is None:
            return None
        for _ in range(30):
            middle = (near + far) / 2
            near, far = (near, middle) if fall(middle) > drop else (middle, far)
        return value(near)

    low, high = limit(-1), limit(1)
    kind = scales.kinds[name]
    least, most = -math.inf if kind == "plain" else 0.0, value(700.0) if kind == "logit" else math.inf
    if (low is None) == (high is None):
        back = scales.start[index] - summit.point[index]
        kept = float(f"{value(back):.12g}") if abs(fall(back)) < UNCHANGED and kind != "logit" else value(0.0)
        return Estimate(kept, math.nan, math.nan, math.nan, "not identified: the records say next to nothing about it")
    bound, interval = least if low is None else most, (least if low is None else low, most if high is None else high)
    if math.isfinite(bound) and fall(-PROBES[-1] if low is None else PROBES[-1]) < UNCHANGED:
        return Estimate(
            bound, math.nan, *interval, f"at its bound of {bound:g}; the interval is from the likelihood ratio"
        )
    side = "below" if low is None else "above"
    return Estimate(value(0.0), math.nan, *interval, f"not identified: any value far enough {side} fits as well")
