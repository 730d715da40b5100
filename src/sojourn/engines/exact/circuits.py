"""Functions of independent variables as circuits, whose distribution is found by summing out one wire at a time.

A decision diagram grows with all the shared inputs that cross one cut through the gates. This grows only with the
treewidth, which is far smaller when inputs are shared between distant gates.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sojourn.engines.exact.diagrams import LEAF, Functions, TooIntricate
from sojourn.model.expressions import Array

MAX_VALUES = 128
"""On one wire."""
MAX_ENTRIES = 2**25
"""In all the tables of one pass."""

Wires = tuple[int, ...]
"""Numbers from 0 are vertices, and ~level is a variable."""


class Circuit(Functions):
    def __init__(self) -> None:
        self.domains: dict[int, tuple[float, ...]] = {}
        self.gates: dict[int, tuple[Wires, Array]] = {}
        """A vertex's inputs, and the position of its value in its domain for each combination of theirs."""
        super().__init__()

    def leaf(self, value: float) -> int:
        self.domains[number := super().leaf(value)] = (value,)
        return number

    def branch(self, level: int, children: Iterable[int]) -> int:
        values = np.array([self.values[child] for child in children])
        self.domains[~level] = tuple(range(values.size))
        return self._gate((level, values.tobytes()), level, (~level,), values)

    def combine(self, name: Hashable, function: Callable[[float, float], float], left: int, right: int) -> int:
        first, second = self.domains[left], self.domains[right]
        values = np.array([[function(a, b) for b in second] for a in first], float)
        inputs = (left,) if left == right else (left, right)
        level = min(self.levels[left], self.levels[right])
        return self._gate((name, left, right), level, inputs, values.diagonal() if left == right else values)

    def _gate(self, key: Hashable, level: int, inputs: Wires, values: Array) -> int:
        domain, positions = np.unique(values, return_inverse=True)
        if domain.size == 1:
            return self.leaf(domain[0])
        if domain.size > MAX_VALUES:
            raise TooIntricate
        number, varying = self.vertex(key, level), tuple(w for w in inputs if w < 0 or self.levels[w] != LEAF)
        self.domains[number] = tuple(domain.tolist())
        self.gates[number] = varying, positions.reshape([len(self.domains[wire]) for wire in varying])
        return number

    def evaluator(self, top: int) -> "Elimination":
        return Elimination(self, top)


class _Product(NamedTuple):
    """Of two earlier tables, summed over what `kept` leaves out. Axes are numbered afresh, as einsum needs."""

    left: int
    right: int
    left_axes: list[int]
    right_axes: list[int]
    kept: list[int]


class Elimination:
    def __init__(self, circuit: Circuit, top: int) -> None:
        self.values = list(circuit.domains[top])
        found = set(waiting := [top] * (top in circuit.gates))
        while waiting:
            inputs = circuit.gates[waiting.pop()][0]
            waiting += [wire for wire in inputs if wire >= 0 and wire not in found]
            found.update(inputs)
        self.sizes = {wire: len(circuit.domains[wire]) for wire in found}
        self.levels = sorted(~wire for wire in found if wire < 0)
        gates = sorted(wire for wire in found if wire >= 0)
        self.indicators = [np.eye(self.sizes[gate])[circuit.gates[gate][1]][..., None] for gate in gates]
        self.scopes = [(~level,) for level in self.levels] + [(*circuit.gates[gate][0], gate) for gate in gates]
        self.products: list[_Product] = []
        self.entries = 1
        self._holding = defaultdict[int, set[int]](set, {top: {-1}})
        """The tables yet to be used that hold each wire. The top is never summed out."""
        for index, scope in enumerate(self.scopes):
            for wire in scope:
                self._holding[wire].add(index)
        for wire in _order(self.scopes, self.sizes, top):
            if tables := sorted(self._holding[wire] - {-1}, key=lambda index: (len(self.scopes[index]), index)):
                reduce(self._multiply, tables)

    def _multiply(self, left: int, right: int) -> int:
        axes = {wire: axis for axis, wire in enumerate(sorted({*self.scopes[left], *self.scopes[right]}), 1)}
        for wire in axes:
            self._holding[wire] -= {left, right}
            self._holding[wire] |= {len(self.scopes)} if self._holding[wire] else set()
        self.entries += math.prod(self.sizes[wire] for wire in axes)
        if self.entries > MAX_ENTRIES:
            raise TooIntricate
        self.scopes.append(tuple(wire for wire in axes if self._holding[wire]))
        numbered = ([*(axes[wire] for wire in self.scopes[index]), 0] for index in (left, right, -1))
        self.products.append(_Product(left, right, *numbered))
        return len(self.scopes) - 1

    def distribution(self, chances: Sequence[Array]) -> dict[float, Array]:
        shape, flat = chances[0].shape[1:], [chance.reshape(len(chance), -1) for chance in chances]
        if not self.products:
            return {self.values[0]: np.ones(shape)}
        step = max(1, MAX_ENTRIES // self.entries)
        blocks = [self._tables([c[:, i : i + step] for c in flat])[-1] for i in range(0, flat[0].shape[1], step)]
        return dict(zip(self.values, np.hstack(blocks).reshape(-1, *shape), strict=True))

    def conditionals(self, chances: Sequence[Array], worth: Callable[[float], float]) -> list[Array]:
        """The result is linear in each variable's chances, so these are its derivatives, from one pass back."""
        mean = sum(worth(value) * mass for value, mass in self.distribution(chances).items())
        found = [np.full(chance.shape, mean) for chance in chances]
        step = max(1, MAX_ENTRIES // self.entries // 2)
        for start in range(0, chances[0].shape[1] if self.products else 0, step):
            tables = self._tables([chance[:, start : start + step] for chance in chances])
            slopes = {len(tables) - 1: np.array([[worth(value)] for value in self.values], float)}
            for index, (left, right, left_axes, right_axes, kept) in enumerate(reversed(self.products), 1):
                slope = slopes.pop(len(tables) - index)
                slopes[left] = np.einsum(slope, kept, tables[right], right_axes, left_axes)
                slopes[right] = np.einsum(slope, kept, tables[left], left_axes, right_axes)
            for index, level in enumerate(self.levels):
                found[level][:, start : start + step] = slopes[index]
        return found

    def _tables(self, chances: Sequence[Array]) -> list[Array]:
        tables = [*(chances[level] for level in self.levels), *self.indicators]
        for left, right, left_axes, right_axes, kept in self.products:
            tables.append(np.einsum(tables[left], left_axes, tables[right], right_axes, kept))
        return tables


def _order(scopes: Iterable[Wires], sizes: dict[int, int], last: int) -> Iterable[int]:
    """Next is always the wire whose removal ties the fewest others together that were not tied before."""
    neighbours: dict[int, set[int]] = {wire: set() for wire in sizes}
    for scope in scopes:
        for first, second in combinations(scope, 2):
            neighbours[first].add(second)
            neighbours[second].add(first)

    def cost(wire: int) -> tuple[float, int, int]:
        if len(around := neighbours[wire]) > math.log2(MAX_ENTRIES):
            return math.inf, len(around), wire
        untied = sum(sizes[a] * sizes[b] for a, b in combinations(around, 2) if b not in neighbours[a])
        return untied, math.prod(sizes[other] for other in around), wire

    costs = {wire: cost(wire) for wire in sizes if wire != last}
    heap = sorted(costs.values())
    while heap:
        if costs.get(wire := (entry := heapq.heappop(heap))[2]) == entry:
            del costs[wire]
            yield wire
            around = neighbours.pop(wire)
            # Others' costs change only if they are next to both ends of a new tie.
            ties = [(a, b) for a, b in combinations(around, 2) if b not in neighbours[a]]
            affected = around.union(*(neighbours[a] & neighbours[b] for a, b in ties)) - {last, wire}
            for other in around:
                neighbours[other].update(around)
                neighbours[other] -= {other, wire}
            for other in affected:
                costs[other] = cost(other)
                heapq.heappush(heap, costs[other])
    yield from [last] * (last in sizes)
