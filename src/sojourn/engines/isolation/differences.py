"""Slopes of smooth functions of one parameter, by differences."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from sojourn.engines.isolation.units import Unit
from sojourn.errors import InputError
from sojourn.markov.numbers import Array

STEP = 1e-5
ERROR = 10 * STEP
"""Relative, and enough for a difference on one side."""


def slope(function: Callable[[float], Array], value: float, scale: float) -> Array:
    """`scale` is a change of the parameter that would matter. A side on which the model is invalid is not used."""
    step, found = STEP * scale, {}
    for side in (step, -step):
        with suppress(InputError):
            found[side] = function(value + side)
    if len(found) < 2:
        found[0.0] = function(value)
    if len(found) < 2:
        function(value + step)
    (first, above), (second, below) = found.items()
    return (above - below) / (first - second)


def rate_slopes(unit: Unit, name: str) -> Array:
    if name not in unit.slopes:
        value = unit.parameters[name]
        unit.slopes[name] = slope(lambda x: unit.rates(unit.parameters.replacing({name: x})), value, abs(value) or 1.0)
    return unit.slopes[name]


def scales(units: Iterable[Unit], names: Sequence[str], values: Sequence[float]) -> Array:
    """The size of each parameter. For one that is 0, the change that doubles a rate or chance, if any, or inf."""
    found = {name: abs(value) or np.inf for name, value in zip(names, values, strict=True)}
    zeros = {name for name, size in found.items() if size == np.inf}
    for unit in units:
        for name in unit.uses & zeros:
            rates, slopes = unit.rates(unit.parameters), abs(rate_slopes(unit, name))
            if not slopes.any():
                starts = partial(_starts, unit, name)
                rates, slopes = starts(0.0), abs(slope(starts, 0.0, 1.0))
            both = (rates > 0) & (slopes > 0)
            found[name] = (rates[both] / slopes[both]).min(initial=found[name])
    return np.array(list(found.values()))


def _starts(unit: Unit, name: str, value: float) -> Array:
    return unit.space.initial(unit.parameters.replacing({name: value}))


def slope_sizes(slopes: Array, scales: Array) -> Array:
    """A derivative is held to the tolerance of the largest elasticity, since a slight one need not be known well."""
    known = np.where(scales < np.inf, scales, 0.0).reshape(-1, *(1,) * (slopes.ndim - 1))
    return np.divide((abs(slopes) * known).max(axis=0), known, out=abs(slopes), where=known > 0)
