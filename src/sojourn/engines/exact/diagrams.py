"""Decision diagrams: functions of independent variables, in a form whose distribution is cheap to find."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise, repeat
from typing import Protocol

import numpy as np

from sojourn.model.expressions import COMPARISONS, FOLDED, Array

LEAF = 2**31
"""The level of leaves, below every variable."""
FALSE, TRUE = 0, 1
"""The leaves that hold those numbers."""
MAX_WORK = 3_000_000
MAX_MASSES = 2**23

_SHORTCUTS: dict[Hashable, tuple[int, int]] = {"and": (TRUE, FALSE), "or": (FALSE, TRUE), "+": (FALSE, -1)}
"""The operand that changes nothing, and the one that decides."""


class TooIntricate(Exception):
    pass


class Evaluator(Protocol):
    """One function, ready for any probabilities of the variables: `chances[level][outcome]`, in arrays of one shape."""

    values: list[float]

    def distribution(self, chances: Sequence[Array]) -> dict[float, Array]:
        """The probability of each value."""

    def conditionals(self, chances: Sequence[Array], worth: Callable[[float], float]) -> list[Array]:
        """The expected worth of the value given each outcome of each variable, shaped like the chances (2 axes)."""


class Functions(ABC):
    """Builds functions of the variables. Each is the number of a vertex, and equal vertices are shared."""

    def __init__(self) -> None:
        self.levels: list[int] = []
        """Of the first variable that each vertex reads."""
        self.values: dict[int, float] = {}
        self._numbers: dict[Hashable, int] = {}
        self.leaf(FALSE)
        self.leaf(TRUE)

    def leaf(self, value: float) -> int:
        number = self.vertex(repr(value := float(value)), LEAF)
        self.values[number] = value
        return number

    def vertex(self, key: Hashable, level: int) -> int:
        number = self._numbers.setdefault(key, len(self.levels))
        if number == len(self.levels):
            self.levels.append(level)
        return number

    @abstractmethod
    def branch(self, level: int, children: Iterable[int]) -> int:
        """Takes the child numbered by the outcome of the variable at `level`."""

    @abstractmethod
    def combine(self, name: Hashable, function: Callable[[float, float], float], left: int, right: int) -> int:
        """The function of two others' values. Results are remembered under its `name`."""

    @abstractmethod
    def evaluator(self, top: int) -> Evaluator: ...

    def fold(self, operator: str, operands: Iterable[int]) -> int:
        """From the lowest level up, so that each operand adds to the top and leaves the rest shared."""
        result, *others = sorted(operands, key=self.levels.__getitem__, reverse=True)
        for operand in others:
            result = self.combine(operator, FOLDED[operator], operand, result)
        return result

    def compared(self, operator: str, counts: Sequence[int], bound: float) -> int:
        """A sum of counts against a bound. Counting on past that would only make the diagram larger."""
        total, enough = FALSE, math.ceil(bound) if operator in (">=", "<") else math.floor(bound) + 1
        for count in sorted(counts, key=self.levels.__getitem__, reverse=True):
            total = self.combine(("count", enough), lambda a, b: min(a + b, enough), count, total)
        return self.combine(operator, COMPARISONS[operator], total, self.leaf(bound))


class Diagrams(Functions):
    """Children come before their parents."""

    def __init__(self, work: int = MAX_WORK) -> None:
        super().__init__()
        self.children: dict[int, tuple[int, ...]] = {}
        self.work_left = work
        self._results: dict[Hashable, dict[tuple[int, int], int]] = defaultdict(dict)

    def evaluator(self, top: int) -> "Layout":
        return Layout(self, top)

    def branch(self, level: int, children: Iterable[int]) -> int:
        children = tuple(children)
        if children.count(children[0]) == len(children):
            return children[0]
        self.children[number := self.vertex((level, children), level)] = children
        return number

    def combine(self, name: Hashable, function: Callable[[float, float], float], left: int, right: int) -> int:
        results, levels, children = self._results[name], self.levels, self.children
        neutral, deciding = _SHORTCUTS.get(name, (-1, -1))
        # Stacks of our own, since a diagram can be deeper than Python's. A third number says the children are done.
        waiting: list[tuple[int, ...]] = [(left, right)]
        done: list[int] = []
        while waiting:
            if len(task := waiting.pop()) > 2:
                first, second, level, width = task
                results[first, second] = vertex = self.branch(level, done[: -width - 1 : -1])
                done[-width:] = (vertex,)
                self.spend()
                continue
            first, second = task
            if first == neutral or second == deciding or (first == second and deciding >= 0):
                done.append(second)
            elif second == neutral or first == deciding:
                done.append(first)
            elif (known := results.get((first, second))) is not None:
                done.append(known)
            elif (upper := levels[first]) < (lower := levels[second]):
                waiting.append((first, second, upper, len(children[first])))
                waiting += zip(children[first], repeat(second))
            elif upper > lower:
                waiting.append((first, second, lower, len(children[second])))
                waiting += zip(repeat(first), children[second])
            elif upper != LEAF:
                waiting.append((first, second, upper, len(children[first])))
                waiting += zip(children[first], children[second], strict=True)
            else:
                results[first, second] = vertex = self.leaf(function(self.values[first], self.values[second]))
                done.append(vertex)
        return done[0]

    def spend(self, work: int = 1) -> None:
        self.work_left -= work
        if self.work_left < 0:
            raise TooIntricate

    def at_least(self, needed: int, conditions: Sequence[int]) -> int:
        if needed in (1, len(conditions)):
            return self.fold("or" if needed == 1 else "and", conditions)
        return self.compared(">=", conditions, needed)

    def below(self, tops: Iterable[int]) -> list[int]:
        """The vertices of these diagrams, children first."""
        found = set(waiting := list(tops))
        while waiting:
            for child in self.children.get(waiting.pop(), ()):
                if child not in found:
                    found.add(child)
                    waiting.append(child)
        return sorted(found)


class Layout:
    """One diagram as arrays, for passes that take a level at a time. Vertices are renumbered from the top down."""

    def __init__(self, diagrams: Diagrams, top: int) -> None:
        vertices = sorted(diagrams.below([top]), key=diagrams.levels.__getitem__)
        number = {vertex: index for index, vertex in enumerate(vertices)}
        self.levels = np.array([diagrams.levels[vertex] for vertex in vertices])
        self.values = [diagrams.values[vertex] for vertex in vertices if vertex in diagrams.values]
        """Of the leaves, which come last."""
        edges = [(i, o, number[c]) for i, v in enumerate(vertices) for o, c in enumerate(diagrams.children.get(v, ()))]
        self.sources, self.outcomes, self.targets = np.array(edges, int).reshape(-1, 3).T
        self._bounds = [0, *(np.flatnonzero(np.diff(self.levels)) + 1).tolist(), len(vertices)]
        self._arriving = np.argsort(self.targets, kind="stable")
        self._first_in = np.searchsorted(self.targets[self._arriving], np.arange(len(vertices) + 1))
        self._first_out = np.searchsorted(self.sources, np.arange(len(vertices) + 1))

    def distribution(self, chances: Sequence[Array]) -> dict[float, Array]:
        table, rows = self.tabled(chances)
        flat, step = table.reshape(len(table), -1), max(1, MAX_MASSES // self.levels.size)
        blocks = [self.masses(flat[:, i : i + step], rows)[-len(self.values) :] for i in range(0, flat.shape[1], step)]
        return dict(zip(self.values, np.hstack(blocks).reshape(-1, *table.shape[1:]), strict=True))

    def tabled(self, chances: Sequence[Array]) -> tuple[Array, Array]:
        """The chances in one table, and each edge's row of it."""
        offsets = np.cumsum([0, *map(len, chances)])
        return np.concatenate(chances), offsets[self.levels[self.sources]] + self.outcomes

    def masses(self, table: Array, rows: Array) -> Array:
        """The probability of passing through each vertex."""
        mass = np.ones((self.levels.size, *table.shape[1:]), table.dtype)
        for start, end in pairwise(self._bounds[1:]):
            firsts = self._first_in[start : end + 1]
            edges = self._arriving[firsts[0] : firsts[-1]]
            mass[start:end] = np.add.reduceat(mass[self.sources[edges]] * table[rows[edges]], firsts[:-1] - firsts[0])
        return mass

    def conditionals(self, chances: Sequence[Array], worth: Callable[[float], float]) -> list[Array]:
        """Every path crosses each level on one edge: one that starts there, or one that skips it."""
        table, rows = self.tabled(chances)
        mass, expected = self.masses(table, rows)[self.sources], self.expectations(table, rows, worth)
        given = np.zeros_like(table)
        np.add.at(given, rows, mass * expected[self.targets])
        # Sums over ranges of levels, by halves and with no subtraction. The way in to the top skips levels too.
        count, flows = len(chances), np.vstack([mass * table[rows] * expected[self.targets], expected[:1]])
        low = np.r_[self.levels[self.sources] + 1, 0] + count
        high = np.minimum(self.levels[np.r_[self.targets, 0]], count) + count
        skipping = np.zeros((2 * count, table.shape[1]), table.dtype)
        while (unfinished := low < high).any():
            low, high, flows = low[unfinished], high[unfinished], flows[unfinished]
            np.add.at(skipping, low[low % 2 == 1], flows[low % 2 == 1])
            np.add.at(skipping, high[high % 2 == 1] - 1, flows[high % 2 == 1])
            low, high = (low + 1) // 2, high // 2
        for index in range(2, 2 * count):
            skipping[index] += skipping[index // 2]
        by_level = np.split(given, np.cumsum([len(chance) for chance in chances])[:-1])
        return [own + skipped for own, skipped in zip(by_level, skipping[count:], strict=True)]

    def expectations(self, table: Array, rows: Array, worth: Callable[[float], float]) -> Array:
        """From each vertex, the expected worth of the value that is reached."""
        expected = np.empty((self.levels.size, *table.shape[1:]), table.dtype)
        expected.T[..., -len(self.values) :] = [worth(value) for value in self.values]
        for start, end in reversed(list(pairwise(self._bounds[:-1]))):
            firsts = self._first_out[start : end + 1]
            edges = slice(firsts[0], firsts[-1])
            terms = expected[self.targets[edges]] * table[rows[edges]]
            expected[start:end] = np.add.reduceat(terms, firsts[:-1] - firsts[0])
        return expected
