"""Where a chain ends up, and how long it spends on the way."""

import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from sojourn.errors import ComputationError
from sojourn.markov import elimination
from sojourn.markov.flow import Method
from sojourn.markov.generator import Generator
from sojourn.markov.numbers import EPS, Array, LinearMap, M, Underflow
from sojourn.markov.operators import Edges

MAX_DIRECT_STATES = 5000
LONGEST_MEAN_TIME = 1e40
"""Scales what underflow may have lost from a start; see `Magnitudes.map`."""


class LongRun:
    """Closed classes are found from the rates as they are, so a rate of 0 is no edge."""

    def __init__(self, generator: Generator, method: Method[Any]) -> None:
        from scipy.sparse.csgraph import connected_components

        self.generator = generator
        edges = generator.edges
        self.edges = edges if edges.rates.all() else edges.where(edges.rates > 0)
        self.leak = generator.gather(generator.leak)
        self.graph = self.edges.sparse()
        count, self.classes = connected_components(self.graph, connection="strong")
        is_open = np.zeros(count, bool)
        is_open[self.classes[self.leak > 0]] = True
        if count > 1:
            sources = self.classes[self.edges.sources]
            is_open[sources[sources != self.classes[self.edges.targets]]] = True
        self.transient = is_open[self.classes]
        self.error = 0.0
        self._stationary = np.where(np.bincount(self.classes, minlength=count)[self.classes] == 1, 1.0, np.nan)

    def occupancy(self, start: M) -> M:
        """The expected time in each state that is left for good sooner or later; 0 for the others."""
        return self._solved(start, self._occupancy, LONGEST_MEAN_TIME)

    def limit(self, start: M) -> M:
        return self._solved(start, self._limit, 1.0)

    def stays_forever(self, start: M, among: Array) -> bool:
        """Whether some paths from `start` come back to one of the marked states without end."""
        recurrent = ~self.transient & self.generator.gather(among)
        if not recurrent.any():
            return False
        if (recurrent & self._reachable(self.generator.gather(start.values))).any():
            return True
        if start.slack:
            raise Underflow
        return False

    def _solved(self, start: M, solve: LinearMap, gain: float) -> M:
        result = start.rearranged(self.generator.gather).map(solve, gain)
        if not np.isfinite(result.values).all():
            raise ComputationError("a mean time is finite, but too large for a floating-point number")
        result.error = math.hypot(result.error, EPS * 16 * math.sqrt(self.leak.size)) + self.error
        return result.rearranged(self.generator.scatter)

    def _reachable(self, start: Array) -> Array:
        return reachable(self.graph, start) if self.classes.any() else np.full(start.size, start.any())

    def _occupancy(self, start: Array) -> Array:
        times = np.zeros(start.size)
        if (states := np.flatnonzero(self.transient & self._reachable(start))).size:
            times[states] = self._times(self.edges.among(states), self._escape[states], start[states])
        return times

    @cached_property
    def _escape(self) -> Array:
        return self.leak + self.graph @ (1.0 - self.transient)

    def _limit(self, start: Array) -> Array:
        arrivals = np.where(self.transient, 0.0, start + self._occupancy(start) @ self.graph)
        mass = np.bincount(self.classes, arrivals)[self.classes]
        unsolved = np.flatnonzero((mass > 0) & np.isnan(self._stationary))
        if unsolved.size:
            states = unsolved[np.argsort(self.classes[unsolved], kind="stable")]
            blocks = (
                self.graph if states.size == start.size and not self.classes.any() else self.graph[states][:, states]
            )
            cuts = [0, *(np.flatnonzero(np.diff(self.classes[states])) + 1), states.size]
            for first, last in pairwise(cuts):
                block = (blocks if len(cuts) == 2 else blocks[first:last, first:last]).tocoo()
                self._stationary[states[first:last]] = self._balance(
                    Edges(block.shape, block.row, block.col, block.data)
                )
        return np.where(mass > 0, mass * self._stationary, 0.0)

    def _times(self, edges: Edges, leak: Array, start: Array) -> Array:
        with np.errstate(all="ignore"):
            return start @ elimination.expected_times(edges.dense(), leak)

    def _balance(self, edges: Edges) -> Array:
        return elimination.stationary(edges.dense())


def reachable(graph: Any, start: Array) -> Array:
    """Which states of a CSR graph can be reached from those where `start` is not 0."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    # One more state, which leads to all the starts.
    n, starts = start.size, np.flatnonzero(start).astype(graph.indices.dtype)
    indices, pointers = np.append(graph.indices, starts), np.append(graph.indptr, graph.nnz + starts.size)
    rooted = csr_array((np.ones(indices.size), indices, pointers.astype(indices.dtype)), (n + 1, n + 1))
    reached = np.zeros(n + 1, bool)
    reached[breadth_first_order(rooted, n, return_predecessors=False)] = True
    return reached[:n]
