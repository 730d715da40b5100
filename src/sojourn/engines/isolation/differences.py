"""Slopes of smooth functions of one parameter, by differences."""

from collections.abc import Callable
from contextlib import suppress

from sojourn.errors import InputError
from sojourn.markov.numbers import Array

STEP = 1e-5
ERROR = 2 * STEP
"""Relative, and enough for a difference on one side."""


def slope(function: Callable[[float], Array], value: float, scale: float) -> Array:
    """`scale` stands in for a value of 0. A side on which the model is invalid is not used."""
    step, found = STEP * (abs(value) or scale), {}
    for side in (step, -step):
        with suppress(InputError):
            found[side] = function(value + side)
    if len(found) < 2:
        found[0.0] = function(value)
    if len(found) < 2:
        function(value + step)
    (first, above), (second, below) = found.items()
    return (above - below) / (first - second)
