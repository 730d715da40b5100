"""What a question may spend, and where its random numbers come from."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from sojourn import progress
from sojourn.engines.protocol import Options
from sojourn.markov.numbers import Tolerance
from sojourn.model.expressions import Array

MOST_WORK = 1e11
"""Jumps, about an hour's worth. Without a time limit, a question that needs more is refused once that is clear."""
QUICK_WORK = 1e8
MOST_GROWTH = 7.0
NO_TIME = "the time limit ended before there were enough paths for an estimate; allow more time"


class Budget:
    """Only the deadline depends on the clock: all else is decided by counting work, so that a seed fixes the answer."""

    def __init__(self, options: Options, questions: int = 1) -> None:
        self.tolerance: Tolerance = options.tolerance
        self.executor = options.executor
        self.deadline = time.time() + options.time_limit * questions
        self._seed = np.random.SeedSequence(options.seed)
        self._drawn = 0

    def seeds(self, count: int) -> list[np.random.SeedSequence]:
        return self._seed.spawn(count)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For compiling kernels, which is no part of any question."""
        began = time.time()
        yield
        self.deadline += time.time() - began

    @property
    def is_spent(self) -> bool:
        return time.time() > self.deadline

    def forbids(self, work: float) -> bool:
        return self.deadline == math.inf and work > MOST_WORK

    def report(self, paths: int) -> None:
        self._drawn += paths
        progress.report("Paths drawn", self._drawn)


class Found(NamedTuple):
    """A number for each column of a measure."""

    value: Array
    error: Array
    size: Array
    """What the tolerance is relative to."""
    diagnostics: dict[str, float]

    @classmethod
    def of(cls, numbers: Iterable[Array], diagnostics: dict[str, float]) -> "Found":
        value, error, size = numbers
        return cls(value, error, size, diagnostics)

    def at(self, columns: Any) -> "Found":
        return Found.of((part[columns] for part in self[:3]), self.diagnostics)

    def shortfall(self, tolerance: Tolerance) -> Array:
        """How many times the paths drawn so far each number needs."""
        with np.errstate(over="ignore"):
            return (self.error / tolerance.allowed(self.size)) ** 2


class Slopes(NamedTuple):
    """Derivatives by column and parameter, each times its parameter's size, so that they are in the answer's units."""

    value: Array
    error: Array
    shortfall: float = 0.0

    @classmethod
    def judged(cls, value: Array, error: Array, sizes: Array, tolerance: Tolerance, work: float) -> "Slopes":
        """A small one is held to the tolerance of a tenth of its answer's size; or, if that is slow, of all of it."""
        allowed = (tolerance.allowed(np.maximum(abs(value), share * sizes[:, None])) for share in (0.1, 1.0))
        with np.errstate(over="ignore"):
            fine, rough = (float(((error / each) ** 2).max(initial=0.0)) for each in allowed)
        return cls(value, error, fine if fine * work < QUICK_WORK else rough)


def growth(shortfall: float) -> float:
    """A little more than seems needed, so that few runs stop just because their error happens to look small."""
    return min(MOST_GROWTH, 1.15 * shortfall - 1)
