"""From fluxes between states to derivatives by parameters.

A gradient has three rows, of values, errors and the sizes of their terms, and a column for each parameter.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sojourn import memory
from sojourn.engines.exact.chain import Chain
from sojourn.engines.exact.slopes import Slopes, Weights, batched
from sojourn.engines.exact.space import Recent
from sojourn.errors import InputError
from sojourn.evidence.timeline import Flag, Stretch
from sojourn.markov.flux import LOST, Flux
from sojourn.markov.numbers import EPS, Array, Magnitudes
from sojourn.markov.operators import Edges
from sojourn.model.derivatives import derivative
from sojourn.model.expressions import Values
from sojourn.model.nodes import Jump, RewardTerm
from sojourn.petri.model import Firing

Names = tuple[str, ...]
"""The parameters by column, with "" for one that an action has replaced by then."""

VALUES = np.array([[True], [False], [False]])
BYTES_PER_KEPT_EDGE = 1000
"""Slopes are kept if the allowance is this much for each edge. Otherwise they are listed anew for each flux."""


class Entries(NamedTuple):
    """Entries of a matrix that change with the parameters."""

    slopes: Callable[[], Iterable[Slopes]]
    are_rates: bool = False
    """Whether they also take paths out of their sources."""
    row: int = 0
    column: int = 0
    summed: bool = False
    """Whether they all lead to the one state at `column`."""


class Puller:
    def __init__(self, chain: Chain[Any], parameters: Values, total: Magnitudes, width: int) -> None:
        """Gradients have `width` columns, and are divided by `total`."""
        self.chain = chain
        self.space = chain.space
        self.width = width
        self.total = float(total.values[0])
        self.exponent = int(np.max(total.exponent))
        self.error = total.error + float(np.max(total.inverse_error())) + total.slack / self.total
        self.lossy = False
        """Whether underflow has added to any error."""
        room = memory.allowance() / BYTES_PER_KEPT_EDGE / (self.space.jumps(parameters).entries + 1)
        self._kept = Recent(int(min(4096, 8 * room))) if room >= 1 else None

    def pulled(self, fluxes: Iterable[Flux], entries: Sequence[Entries]) -> Array:
        """A flux of several sums gives a gradient for each."""
        nothing = gradient = np.zeros((3, self.width))
        for flux in fluxes:
            sums = sum((self._summed(flux, part, slopes) for part in entries for slopes in part.slopes()), nothing)
            self.lossy |= bool(flux.slack)
            if flux.is_cliff:
                gradient = gradient + np.where(VALUES & (abs(sums[0]) > sums[1]), np.copysign(math.inf, sums[0]), 0.0)
            else:
                gradient = gradient + self.relative(sums, flux.exponent, flux.is_doubt)
        return gradient

    def relative(self, sums: Array, exponent: int, is_doubt: bool) -> Array:
        """Sums times 2 to the exponent, over the total."""
        with np.errstate(over="ignore"):
            shares = np.ldexp(sums / self.total, max(-4000, min(exponent - self.exponent, 4000)))
        shares[..., 1, :] += shares[..., 2, :] if is_doubt else self.error * abs(shares[..., 0, :])
        if is_doubt:
            shares[..., ::2, :] = 0.0
        return shares

    def _summed(self, flux: Flux, part: Entries, slopes: Slopes) -> Array:
        sources, targets = slopes.sources + part.row, slopes.targets
        if part.summed or part.column:
            targets = np.where(targets == LOST, LOST, part.column + (0 if part.summed else targets))
        terms = flux.across(sources, targets) if part.are_rates else flux.at(sources, targets)
        terms[..., 1, :] += EPS * (4 + math.sqrt(sources.size)) * abs(terms[..., 0, :])
        if not slopes.columns.strides[0]:
            sums = np.zeros((*terms.shape[:-1], self.width))
            sums[..., 0, slopes.columns[0]] = np.einsum("...i,i", terms[..., 0, :], slopes.values)
            sums[..., 1:, slopes.columns[0]] = np.einsum("...i,i", terms[..., 1:, :], abs(slopes.values))
            return sums
        terms *= slopes.values
        np.abs(terms[..., 1:, :], out=terms[..., 1:, :])
        rows = [np.bincount(slopes.columns, row, self.width) for row in terms.reshape(-1, sources.size)]
        return np.reshape(rows, (*terms.shape[:-1], self.width))

    def _listed(self, key: Hashable, make: Callable[[], Iterable[Slopes]]) -> Iterable[Slopes]:
        return self._kept.get(key, lambda: list(batched(make()))) if self._kept else batched(make())

    def weights(self, of: Weights, parameters: Values, names: Names, layers: int = 1) -> Iterable[Slopes]:
        """Those of the space, the same in each of some layers."""
        if layers == 1:
            return self._listed((of, parameters, names), lambda: self.space.slopes(of, parameters, names))
        return (
            part._replace(sources=part.sources + offset, targets=part.targets + offset)
            for part in self.weights(of, parameters, names)
            for offset in range(0, layers * self.space.size, self.space.size)
        )

    def jumps(self, stretch: Stretch, names: Names, required: frozenset[Jump] = frozenset()) -> Iterable[Slopes]:
        """The rates of the jumps that are all of `required`, between the states of the stretch."""
        if not (required or stretch.banned or stretch.memories):
            return self.weights("jumps", stretch.parameters, names)
        return self._listed((stretch, names, required), lambda: self._routed(stretch, names, required))

    def _routed(self, stretch: Stretch, names: Names, required: frozenset[Jump]) -> Iterator[Slopes]:
        n, layers = self.space.size, stretch.layers
        firing = next((jump for jump in required if isinstance(jump, Firing)), None)
        for part in self.weights(firing or "jumps", stretch.parameters, names):
            for jump in required - {firing}:
                part = part.where(self._matching(part, jump))
            banned = np.zeros(part.sources.size, bool)
            for jump in stretch.banned:
                banned |= self._matching(part, jump)
            flags = {
                i: (m, self._matching(part, m.jump)) for i, m in enumerate(stretch.memories) if isinstance(m, Flag)
            }
            for number, layer in enumerate(np.ndindex(layers)):
                lost, targets = banned, part.targets + number * n
                for axis, (flag, raised) in flags.items():
                    if not layer[axis]:
                        targets = targets + raised * (n * math.prod(layers[axis + 1 :]))
                    elif flag.once:
                        lost = lost | raised
                yield part._replace(sources=part.sources + number * n, targets=np.where(lost, LOST, targets))

    def _matching(self, slopes: Slopes, jump: Jump) -> Array:
        matches, n = np.zeros(slopes.sources.size, bool), self.space.size
        numbered = Edges((n, n), slopes.sources, slopes.targets, np.arange(matches.size))
        matches[self.space.split(numbered, jump)[0].edges().rates] = True
        return matches

    def entering(self, stretch: Stretch, names: Names, marked: Array) -> Iterator[Slopes]:
        """The rates of the jumps into the marked states."""
        return batched(part.where(marked[part.targets] & (part.targets != LOST)) for part in self.jumps(stretch, names))

    def earnings(
        self,
        terms: Sequence[RewardTerm],
        sign: int,
        stretch: Stretch,
        names: Names,
        forced: frozenset[Jump] | None = None,
    ) -> Iterable[Slopes]:
        """What the terms of one sign earn, from each state to the next: by the unit of time, or in a forced jump.

        A value of 0 has no sign, so the slopes of all the values count with the gains.
        """

        def make() -> Iterator[Slopes]:
            for term in terms:
                required = frozenset([term.jump, *(forced or ())]) if term.jump else None
                if required:
                    amounts = self.chain.spread(
                        np.maximum(sign * self.chain.value(term, stretch.parameters), 0.0), stretch
                    )
                    for part in self.jumps(stretch, names, required):
                        earning = part._replace(values=part.values * amounts[part.sources])
                        yield earning.where((earning.values != 0) & (part.targets != LOST))
                if sign > 0 and (required or forced is None):
                    yield from self._of_value(term, stretch, names, required)

        return self._listed((terms, sign, stretch, names, forced), make)

    def _of_value(
        self, term: RewardTerm, stretch: Stretch, names: Names, required: frozenset[Jump] | None
    ) -> Iterator[Slopes]:
        if not (used := [(column, name) for column, name in enumerate(names) if name in term.value.parameters]):
            return
        states = np.arange(self.chain.size(stretch), dtype=np.int32)
        edges = self.chain.jumps(stretch, required)[0].edges() if required else None
        sources, targets, rates = (edges.sources, edges.targets, edges.rates) if edges else (states, states, 1.0)
        for column, name in used:
            slope = derivative(term.value, name).evaluate(self.space.columns, stretch.parameters)
            slope = np.where(term.when.evaluate(self.space.columns, stretch.parameters), slope, 0.0)
            if not np.isfinite(slope).all():
                raise InputError.at(
                    term.place, f"this has no finite derivative at {name} = {stretch.parameters[name]:g}"
                )
            values = self.chain.spread(slope, stretch)[sources] * rates
            yield Slopes(sources, targets, np.full(sources.size, column), values).where(values != 0)
