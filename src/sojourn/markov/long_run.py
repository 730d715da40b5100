"""Where a chain ends up, and how long it spends on the way."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from sojourn import memory
from sojourn.errors import ComputationError
from sojourn.markov import elimination
from sojourn.markov.costs import MAX_DENSE_STATES, Costs
from sojourn.markov.flow import Method
from sojourn.markov.generator import Generator
from sojourn.markov.numbers import EPS, Array, LinearMap, M, Underflow, Unsolved

MAX_STACK_ENTRIES = 2**22
LONGEST_MEAN_TIME = 1e40
"""Scales what underflow may have lost from a start; see `Magnitudes.map`."""


class LongRun:
    """Closed classes are found from the rates as they are, so a rate of 0 is no edge."""

    def __init__(self, generator: Generator, method: Method[Any]) -> None:
        from scipy.sparse.csgraph import connected_components

        memory.require(
            Costs(generator.size, generator.rates.entries, 0.0, False).long_run().bytes,
            f"the long run of {generator.size:,} states",
            "Ask about a finite time, which needs no list of the jumps, or about fewer nodes",
        )
        self.generator = generator
        self.method = method
        self.leak = generator.gather(generator.leak)
        self.graph = generator.outgoing
        count, self.classes = connected_components(self.graph, connection="strong")
        is_open = np.zeros(count, bool)
        is_open[self.classes[self.leak > 0]] = True
        if count > 1:
            sources = np.repeat(self.classes, np.diff(self.graph.indptr))
            is_open[sources[sources != self.classes[self.graph.indices]]] = True
        self.transient = is_open[self.classes]
        self.error = self.slack = 0.0
        """The worst of the iterations so far."""
        self._sizes = np.bincount(self.classes, minlength=count)[self.classes]
        self._stationary = np.where(self._sizes == 1, 1.0, np.nan)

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
        def solved(part: M) -> M:
            result = part.map(solve, gain)
            if not np.isfinite(result.values).all():
                raise ComputationError("a mean time is finite, but too large for a floating-point number")
            result.error = math.hypot(result.error, EPS * 16 * math.sqrt(self.leak.size)) + 2 * self.error
            result.slack += self.slack
            return result

        return start.rearranged(self.generator.gather).linearly(solved).rearranged(self.generator.scatter)

    def _reachable(self, start: Array) -> Array:
        return self.generator.reachable(start) if self.classes.any() else np.full(start.size, start.any())

    def _occupancy(self, start: Array) -> Array:
        times = np.zeros(start.size)
        if not self.transient.any() or not (states := np.flatnonzero(self.transient & self._reachable(start))).size:
            return times
        if self.iterates(states.size, 1):
            times[states] = self._iterated(states, self._escape[states], start[states])
        else:
            with np.errstate(all="ignore"):
                rates = self.among(states, self.graph).toarray()
                times[states] = start[states] @ elimination.expected_times(rates, self._escape[states, None])
        return times

    @cached_property
    def _escape(self) -> Array:
        return self.leak + self.graph @ (1.0 - self.transient)

    def _limit(self, start: Array) -> Array:
        arrivals = np.where(self.transient, 0.0, start + self._occupancy(start) @ self.graph)
        mass = np.bincount(self.classes, arrivals)[self.classes]
        unsolved = np.flatnonzero((mass > 0) & np.isnan(self._stationary))
        unsolved = unsolved[np.argsort(self.classes[unsolved], kind="stable")]
        for size in np.unique(self._sizes[unsolved]).tolist():
            self._balance(unsolved[self._sizes[unsolved] == size].reshape(-1, size))
        return np.where(mass > 0, mass * self._stationary, 0.0)

    def _balance(self, classes: Array) -> None:
        """Find the distribution within each of these closed classes, which are rows of states."""
        count, size = classes.shape
        if self.iterates(size, count):
            for states in classes:
                masses = self._iterated(states, np.zeros(size), np.zeros(size))
                self._stationary[states] = masses / masses.sum()
            return
        for some in np.array_split(classes, min(count, 1 + count * size * size // MAX_STACK_ENTRIES)):
            edges, stack = self.among(some.ravel(), self.graph).tocoo(), np.zeros((some.size, size))
            stack[edges.row, edges.col % size] = edges.data
            self._stationary[some] = elimination.stationary(stack.reshape(-1, size, size))

    def iterates(self, size: int, count: int) -> bool:
        if self.method.forced in ("dense", "stiff"):
            return self.method.forced == "stiff" or size > MAX_DENSE_STATES
        return Costs(size, 0, 0.0, False).long_run(count).method != "elimination"

    def _iterated(self, states: Array, leak: Array, inflow: Array) -> Array:
        from sojourn.markov.balance import Balance

        try:
            solution = Balance(self.among(states, self.generator.incoming), leak).solve(inflow, self.method.truncation)
        except Unsolved:
            raise ComputationError(
                f"the long run of these {states.size:,} states did not settle, and they are too many to eliminate. "
                "Ask about a finite time, or loosen the tolerance"
            ) from None
        self.error, self.slack = max(self.error, solution.error), max(self.slack, solution.slack * states.size)
        return solution.masses

    @staticmethod
    def among(states: Array, rates: Any) -> Any:
        if states.size == rates.shape[0] and (np.diff(states) > 0).all():
            return rates
        return rates[states][:, states] if rates.format == "csr" else rates[:, states][states]
