"""Non-negative matrices, held in whichever form suits their size."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.markov.numbers import Array


class Operator:
    shape: tuple[int, int]

    def apply(self, vector: Array, backward: bool = False) -> Array:
        """The row `vector` times the matrix, or with `backward` the matrix times the column."""
        raise NotImplementedError

    def edges(self) -> "Edges":
        raise NotImplementedError

    @property
    def entries(self) -> int:
        """About how many entries are not 0."""
        return self.shape[0]

    @property
    def is_matrix_free(self) -> bool:
        """Whether the entries are too many to list without need."""
        return False

    @property
    def parts(self) -> tuple["Part", ...]:
        return (Part(self),)

    def row_sums(self) -> Array:
        return self.apply(np.ones(self.shape[1]), backward=True)

    def weighted(self, left: Array | None = None, right: Array | None = None) -> "Operator":
        """With its rows multiplied by `left` and its columns by `right`."""
        return assemble(self.shape, [Part(self, left=left, right=right)])


@dataclass(frozen=True, eq=False)
class Edges(Operator):
    """Entries listed one by one. Those at the same place add up."""

    shape: tuple[int, int]
    sources: Array
    targets: Array
    rates: Array

    @property
    def entries(self) -> int:
        return self.rates.size

    def apply(self, vector: Array, backward: bool = False) -> Array:
        origins, ends = (self.targets, self.sources) if backward else (self.sources, self.targets)
        return np.bincount(ends, self.rates * vector[origins], self.shape[not backward]).astype(float, copy=False)

    def row_sums(self) -> Array:
        sums = np.zeros(self.shape[0], self.rates.dtype)
        np.add.at(sums, self.sources, self.rates)
        return sums.astype(float, copy=False)

    def edges(self) -> "Edges":
        return self

    def where(self, keep: Array) -> "Edges":
        return Edges(self.shape, self.sources[keep], self.targets[keep], self.rates[keep])

    def among(self, states: Array) -> "Edges":
        """The square block of these states, numbered in their order."""
        number = np.full(self.shape[0], -1, self.sources.dtype)
        number[states] = np.arange(states.size)
        sources, targets = number[self.sources], number[self.targets]
        return Edges((states.size, states.size), sources, targets, self.rates).where((sources >= 0) & (targets >= 0))

    def dense(self) -> Array:
        places = self.sources.astype(np.intp) * self.shape[1] + self.targets
        return np.bincount(places, self.rates, self.shape[0] * self.shape[1]).astype(float).reshape(self.shape)

    def sparse(self, transposed: bool = False) -> Any:
        from scipy.sparse import csr_array

        if transposed:
            return csr_array((self.rates, (self.targets, self.sources)), self.shape[::-1])
        return csr_array((self.rates, (self.sources, self.targets)), self.shape)


@dataclass(frozen=True, eq=False)
class Identity(Operator):
    shape: tuple[int, int]

    def apply(self, vector: Array, backward: bool = False) -> Array:
        return vector

    def edges(self) -> Edges:
        states = np.arange(self.shape[0], dtype=np.int32)
        return Edges(self.shape, states, states, np.ones(states.size))


@dataclass(frozen=True, eq=False)
class Column(Operator):
    weights: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", (self.weights.size, 1))

    def apply(self, vector: Array, backward: bool = False) -> Array:
        return self.weights * vector[0] if backward else np.array([vector @ self.weights])

    def edges(self) -> Edges:
        states = np.flatnonzero(self.weights).astype(np.int32)
        return Edges(self.shape, states, np.zeros_like(states), self.weights[states])


@dataclass(frozen=True, eq=False)
class Part:
    """An operator within a larger one: its first row and column there, and weights on its own rows and columns."""

    operator: Operator
    row: int = 0
    column: int = 0
    left: Array | None = None
    right: Array | None = None

    @property
    def rows(self) -> slice:
        return slice(self.row, self.row + self.operator.shape[0])

    @property
    def columns(self) -> slice:
        return slice(self.column, self.column + self.operator.shape[1])

    def within(self, outer: "Part") -> "Part":
        left = product(self.left, None if outer.left is None else outer.left[self.rows])
        right = product(self.right, None if outer.right is None else outer.right[self.columns])
        return replace(self, row=outer.row + self.row, column=outer.column + self.column, left=left, right=right)


@dataclass(frozen=True, eq=False)
class Composite(Operator):
    """A sum of parts, applied one by one."""

    shape: tuple[int, int]
    summands: tuple[Part, ...]

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.summands

    @property
    def entries(self) -> int:
        return sum(part.operator.entries for part in self.parts)

    @property
    def is_matrix_free(self) -> bool:
        return any(part.operator.is_matrix_free for part in self.parts)

    def apply(self, vector: Array, backward: bool = False) -> Array:
        result = np.zeros(self.shape[not backward])
        for part in self.parts:
            sides = (part.rows, part.left), (part.columns, part.right)
            (origin, before), (end, after) = sides[::-1] if backward else sides
            image = part.operator.apply(vector[origin] if before is None else vector[origin] * before, backward)
            result[end] += image if after is None else image * after
        return result

    def edges(self) -> Edges:
        sources, targets, rates = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)], [np.zeros(0)]
        for part in self.parts:
            edges = part.operator.edges()
            weighted = edges.rates if part.left is None else edges.rates * part.left[edges.sources]
            rates.append(weighted if part.right is None else weighted * part.right[edges.targets])
            sources.append(edges.sources + part.row)
            targets.append(edges.targets + part.column)
        merged = Edges(self.shape, np.concatenate(sources), np.concatenate(targets), np.concatenate(rates))
        return merged if merged.rates.all() else merged.where(merged.rates > 0)


def assemble(shape: tuple[int, int], parts: Iterable[Part]) -> Operator:
    """The sum of the parts."""
    flat = tuple(inner.within(outer) for outer in parts for inner in outer.operator.parts)
    if len(flat) == 1 and flat[0].operator.shape == shape and flat[0].left is None and flat[0].right is None:
        return flat[0].operator
    whole = Composite(shape, flat)
    return whole if whole.is_matrix_free else whole.edges()


def product(first: Array | None, second: Array | None) -> Array | None:
    """Of weights where None stands for all ones."""
    return second if first is None else first if second is None else first * second
