"""Runs, orders and groups in columns of codes."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from sojourn.model.expressions import Array


def starts(*keys: Array) -> Array:
    """Where sorted keys take a new value."""
    new = np.zeros(keys[0].size, bool)
    new[:1] = True
    for key in keys:
        new[1:] |= key[1:] != key[:-1]
    return new


def ends(*keys: Array) -> Array:
    return np.roll(starts(*keys), -1)


def ordered(unit: Array, time: Array) -> Array | slice:
    """The stable order by unit and time."""
    later = (unit[1:] > unit[:-1]) | ((unit[1:] == unit[:-1]) & (time[1:] >= time[:-1]))
    return slice(None) if later.all() else np.lexsort((time, unit))


def first_of_each(codes: Array) -> Array:
    """Where each code first appears, for codes numbered in order of appearance."""
    return np.flatnonzero(starts(np.maximum.accumulate(codes)))


def by_value(function: Callable[..., int], *columns: Array) -> Array:
    """The function of each row of codes, called once for each distinct row."""
    width = max(int(column.max(initial=0)) for column in columns) + 2
    codes, distinct = pd.factorize(np.ravel_multi_index([column + 1 for column in columns], [width] * len(columns)))
    arguments = np.array(np.unravel_index(distinct, [width] * len(columns))).T - 1
    return np.array([function(*row) for row in arguments.tolist()], np.intp)[codes]


def groups(codes: Array) -> Iterable[tuple[int, Array]]:
    """Each distinct code, with where it stands."""
    return pd.Series(codes).groupby(codes).indices.items()
