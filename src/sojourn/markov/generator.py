"""A Markov chain under constraints, which may lose probability."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.markov.numbers import Array
from sojourn.markov.operators import Edges, Operator, Part, assemble, product


@dataclass(frozen=True, eq=False)
class Generator:
    """Paths are lost when they take a blocked jump or enter a state that is not allowed."""

    rates: Operator
    exits: Array
    """Each state's total rate of leaving, lost paths included."""
    allowed: Array | None = None
    blocked: Array | None = None
    """Each state's rate of the jumps that `rates` leaves out."""
    second: int = 0
    """Where the second block of a coupled pair begins."""
    _searches: dict[bool, tuple[Array, int]] = field(default_factory=dict, init=False, repr=False)

    @property
    def size(self) -> int:
        return self.exits.size

    @cached_property
    def pace(self) -> float:
        return float(self.exits.max(initial=0.0, where=True if self.allowed is None else self.allowed))

    @cached_property
    def leak(self) -> Array:
        """Each state's rate of loss, summed and not found as a difference, which would lose a small one."""
        leak = np.zeros(self.size) if self.blocked is None else self.blocked
        return leak if self.allowed is None else leak + self.rates.apply(1.0 - self.allowed, backward=True)

    @cached_property
    def states(self) -> Array:
        return np.arange(self.size) if self.allowed is None else np.flatnonzero(self.allowed)

    @cached_property
    def edges(self) -> Edges:
        """The rates among the allowed states, numbered in their order."""
        return self.rates.edges() if self.allowed is None else self.rates.edges().among(self.states)

    @cached_property
    def outgoing(self) -> Any:
        """The positive rates among the allowed states, as a SciPy array in CSR form."""
        edges = self.rates.edges()
        edges = edges if self.allowed is None else edges.among(self.states)
        real = (edges.rates > 0) & (edges.sources != edges.targets)
        return (edges if real.all() else edges.where(real)).sparse()

    @cached_property
    def incoming(self) -> Any:
        return self.outgoing.tocsc()

    def reachable(self, start: Array, backward: bool = False) -> Array:
        """Which allowed states lie after those where `start` is not 0, or with `backward` before them."""
        if start.all():
            return np.ones(start.size, bool)
        if start[0] and (order := self._search(backward)[0]).size == start.size:
            return np.ones(order.size, bool)
        return reachable(self.incoming.T if backward else self.outgoing, start)

    @cached_property
    def depth(self) -> int:
        """The most jumps that separate any state from the first. A cycle of likely jumps is seldom much longer."""
        return max(self._search(backward)[1] for backward in (False, True))

    def _search(self, backward: bool) -> tuple[Array, int]:
        from scipy.sparse.csgraph import breadth_first_order

        if backward not in self._searches:
            order, before = breadth_first_order(self.incoming.T if backward else self.outgoing, 0)
            state, depth = order[-1], 0
            while state:
                state, depth = before[state], depth + 1
            self._searches[backward] = order, depth
        return self._searches[backward]

    def gather(self, values: Array) -> Array:
        return values if self.allowed is None else values[..., self.states]

    def scatter(self, values: Array) -> Array:
        if self.allowed is None:
            return values
        full = np.zeros((*values.shape[:-1], self.size))
        full[..., self.states] = values
        return full

    def confined(self, allowed: Array) -> "Generator":
        return Generator(self.rates, self.exits, product(self.allowed, allowed), self.blocked)


COUNTER = Generator(assemble((1, 1), []), np.zeros(1))
"""One state that keeps whatever flows into it."""


def coupled(first: Generator, coupling: Operator, second: Generator) -> Generator:
    """The block matrix [[first, coupling], [0, second]], where the coupling takes nothing out of the first.

    The second half of its solution is the integral over s of (first until s) times coupling times (second from s), of
    which expected times, counts, rewards and first passages are all cases.
    """
    n, size = first.size, first.size + second.size
    parts = [Part(first.rates), Part(coupling, 0, n, right=second.allowed), Part(second.rates, n, n)]

    def stacked(top: Array | None, bottom: Array | None, default: bool | float) -> Array | None:
        if top is None and bottom is None:
            return None
        return np.concatenate([np.full(m, default) if v is None else v for v, m in ((top, n), (bottom, second.size))])

    allowed, blocked = stacked(first.allowed, second.allowed, True), stacked(first.blocked, second.blocked, 0.0)
    return Generator(assemble((size, size), parts), np.concatenate([first.exits, second.exits]), allowed, blocked, n)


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
