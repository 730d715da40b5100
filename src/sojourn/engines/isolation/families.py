"""A unit with its parents: where its matrices apply, and how strongly each parent bears on it."""

import math
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from sojourn.engines.exact.space import Recent
from sojourn.engines.isolation.grouping import Grouping
from sojourn.engines.isolation.units import MAX_FAMILY_STATES, TooWide, Unit
from sojourn.model.expressions import Array, Columns, Values

KEPT_LONG_RUNS = 4096


class Units(dict[int, Unit]):
    """The units under one set of parameter values, each made when first needed."""

    def __init__(self, grouping: Grouping, parameters: Values) -> None:
        self.grouping, self.parameters = grouping, parameters
        self.long_runs = Recent(KEPT_LONG_RUNS)

    def __missing__(self, index: int) -> Unit:
        self[index] = unit = Unit(self.grouping, index, self.parameters)
        return unit

    def replacing(self, name: str, value: float) -> Self:
        """With another value for one parameter. The units that do not use it are shared."""
        other = type(self)(self.grouping, self.parameters.replacing({name: value}))
        other.update({index: unit for index, unit in self.items() if name not in unit.uses})
        other.long_runs = self.long_runs
        return other

    def pace(self, index: int) -> float:
        return self[index].pace

    def columns(self, digits: dict[int, Array], names: Iterable[str], size: int) -> Columns:
        """The states of these nodes, where `digits` are those of the units."""
        names = list(names)
        return self.grouping.with_gates(
            {name: self.column(digits, name) for name in self.grouping.inputs(names)}, names, size
        )

    def column(self, digits: dict[int, Array], name: str) -> Array:
        unit = self[self.grouping.unit_of[name]]
        return unit.columns[name].take(digits[unit.index], mode="wrap")


class Family:
    """Its states run over the unit and then its parents, the last varying fastest."""

    def __init__(self, units: Units, index: int, layered: bool = True, alone: bool = False) -> None:
        """If `alone`, it has no parents, and its matrices are averaged over theirs."""
        self.alone = alone
        self.unit = unit = units[index]
        self.scope = [index, *(() if alone else units.grouping.parents[index])]
        self.shape = tuple(units[member].size if layered else units[member].joint for member in self.scope)
        if math.prod(self.shape) > MAX_FAMILY_STATES:
            raise TooWide.of(units.grouping.names(self.scope))
        digits = dict(zip(self.scope[1:], np.indices(self.shape[1:], sparse=True), strict=True))
        self.combination = np.broadcast_to(
            0 if alone else unit.combination(lambda name: units.column(digits, name)), self.shape[1:]
        )

    def tabled(self, matrices: Array, targets: Array) -> Array:
        """Matrices as rows over the family's states: the diagonal, and then a row for each row of `targets`."""
        states, matrices = np.arange(self.shape[0]), matrices.mean(axis=-3, keepdims=True) if self.alone else matrices
        entries = matrices[..., states, np.vstack([states, targets])]
        entries[..., 1:, :] *= targets != states
        return np.moveaxis(entries[..., self.combination.ravel(), :, :], -3, -1).reshape(*entries.shape[:-3], -1)

    def strengths(self, matrices: Array) -> dict[int, float]:
        """For each parent, the share by which it can change an entry of the matrices."""
        entries = abs(np.moveaxis(matrices, 0, -1)[self.combination])
        strengths = {}
        for axis, parent in enumerate(self.scope[1:]):
            most, least = entries.max(axis), entries.min(axis)
            strengths[parent] = 1 - float(np.divide(least, most, out=np.ones_like(most), where=most > 0).min())
        return strengths


def targets_of(matrices: Array) -> Array:
    """Column x lists the other states that any of the matrices leads to from x, padded with x itself."""
    size = matrices.shape[-1]
    possible = matrices.reshape(-1, size, size).any(axis=0) & ~np.eye(size, dtype=bool)
    order = np.argsort(~possible, axis=1, kind="stable")[:, : possible.sum(axis=1).max()]
    return np.where(np.take_along_axis(possible, order, 1), order, np.arange(size)[:, None]).T


def flattened(parts: Sequence[Array], dtype: type = np.int64) -> tuple[Array, Array]:
    """The parts end to end, and where each begins."""
    return np.concatenate([np.ravel(part) for part in parts]).astype(dtype), offsets([np.size(part) for part in parts])


def offsets(sizes: Iterable[int]) -> Array:
    return np.concatenate([[0], np.cumsum(np.fromiter(sizes, np.int64))])
