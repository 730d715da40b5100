"""Decision diagrams: functions of independent variables, in a form whose distribution is cheap to find."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from sojourn.model.expressions import Array

LEAF = 2**31
"""The level of leaves, below every variable."""
MAX_WORK = 3_000_000


class TooIntricate(Exception):
    pass


class Diagrams:
    """A diagram is the number of its top vertex. Equal vertices are shared, and children come before their parents."""

    def __init__(self) -> None:
        self.levels: list[int] = []
        self.children: list[tuple[int, ...]] = []
        self.values: dict[int, float] = {}
        self._numbers: dict[Hashable, int] = {}
        self._results: dict[tuple[Hashable, ...], int] = {}

    def leaf(self, value: float) -> int:
        number = self._vertex(repr(value := float(value)), LEAF, ())
        self.values[number] = value
        return number

    def branch(self, level: int, children: Iterable[int]) -> int:
        """Takes the child numbered by the outcome of the variable at `level`."""
        children = tuple(children)
        return children[0] if len(set(children)) == 1 else self._vertex((level, children), level, children)

    def combine(self, name: Hashable, function: Callable[[float, float], float], left: int, right: int) -> int:
        """The function of two diagrams' values. Results are remembered under its `name`."""
        results, levels, waiting = self._results, self.levels, [(left, right)]
        while waiting:  # A stack of our own, since a diagram can be deeper than Python's.
            first, second = waiting[-1]
            if (name, first, second) in results:
                waiting.pop()
            elif (level := min(levels[first], levels[second])) == LEAF:
                results[name, first, second] = self.leaf(function(self.values[first], self.values[second]))
            else:
                width = len(self.children[first if levels[first] == level else second])
                pairs = list(
                    zip(
                        *(self.children[v] if levels[v] == level else (v,) * width for v in (first, second)),
                        strict=True,
                    )
                )
                if missing := [pair for pair in pairs if (name, *pair) not in results]:
                    waiting += missing
                else:
                    results[name, first, second] = self.branch(level, (results[name, *pair] for pair in pairs))
            if len(results) > MAX_WORK:
                raise TooIntricate
        return results[name, left, right]

    def distribution(self, top: int, chances: Sequence[Array]) -> dict[float, Array]:
        """The probability of each value, where `chances[level][outcome]` are those of the variables."""
        below, waiting = {top}, [top]
        while waiting:
            waiting += (new := set(self.children[waiting.pop()]) - below)
            below |= new
        mass: dict[int, Array] = defaultdict(lambda: np.zeros(()), {top: np.ones(chances[0].shape[1:])})
        for vertex in sorted(below - self.values.keys(), reverse=True):
            reaching = mass.pop(vertex)
            for child, chance in zip(self.children[vertex], chances[self.levels[vertex]], strict=True):
                mass[child] = mass[child] + reaching * chance
        return {self.values[leaf]: reaching for leaf, reaching in mass.items()}

    def _vertex(self, key: Hashable, level: int, children: tuple[int, ...]) -> int:
        number = self._numbers.setdefault(key, len(self.levels))
        if number == len(self.levels):
            self.levels.append(level)
            self.children.append(children)
        return number
