"""The long run of a few units, whose other parents are averaged out."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import blake2b

import numpy as np

from sojourn.engines.exact.space import Recent
from sojourn.engines.isolation.families import Family, Units, targets_of
from sojourn.errors import ComputationError, listed
from sojourn.markov.flow import Method
from sojourn.markov.generator import Generator
from sojourn.markov.long_run import LongRun
from sojourn.markov.numbers import Array, Scaled, Tolerance
from sojourn.markov.operators import Edges
from sojourn.markov.poisson import potentials_of

ACCURACY = 1e-10
MAX_ELIMINATED = 400


class SteadyFamily(Family):
    """`rates` are by slot and by the family's states, each on an axis. `weights` is the long run of those states."""

    def __init__(self, units: Units, index: int) -> None:
        super().__init__(units, index, layered=False)
        matrices = self.unit.rates(self.unit.parameters)
        self.targets = targets_of(self.unit.possible)
        self.rates = self.shaped(matrices)
        self.pull = self.strengths(matrices[None])
        self.weights = np.ones(self.shape)

    def shaped(self, matrices: Array) -> Array:
        return self.tabled(matrices, self.targets).reshape(-1, *self.shape)[1:]

    def shares(self, outside: tuple[int, ...]) -> Array:
        """The long run of the parents on these axes given the rest, which is even where the rest is never met."""
        mass = self.weights.sum(outside, keepdims=True)
        return np.divide(self.weights, mass, out=np.full(self.shape, mass.size / self.weights.size), where=mass > 0)


class Subnetwork:
    def __init__(self, families: Mapping[int, SteadyFamily], members: Sequence[int]) -> None:
        self.members, self.families = members, [families[unit] for unit in members]
        self.shape = tuple(family.shape[0] for family in self.families)
        self.size = math.prod(self.shape)
        self.digits = dict(zip(members, np.indices(self.shape).reshape(len(members), self.size), strict=True))
        self.outside = [tuple(k for k, unit in enumerate(f.scope) if unit not in self.digits) for f in self.families]
        self.isolated = [unit for unit, outside in zip(members, self.outside, strict=True) if outside]
        """The members that lack a parent here."""
        states, ends = np.arange(self.size), []
        for k, (family, digits) in enumerate(zip(self.families, self.digits.values(), strict=True)):
            ends.append(states + (family.targets[:, digits] - digits) * math.prod(self.shape[k + 1 :]))
        self.ends = np.vstack([states, *ends])
        """Where each slot leads from each state. The first slot stays."""

    def place(self, family: Family) -> Array:
        """The family's state in each state of the subnetwork, with its units that are not here in state 0."""
        zero = np.zeros(self.size, int)
        return np.ravel_multi_index([self.digits.get(unit, zero) for unit in family.scope], family.shape)

    @cached_property
    def _places(self) -> list[Array]:
        return [self.place(family) for family in self.families]

    def solve(self, solved: Recent) -> None:
        """`solved` keeps long runs, since a perturbation or a larger size leaves many subnetworks as they were."""
        rows = [np.zeros((1, self.size))]
        for family, outside, place in zip(self.families, self.outside, self._places, strict=True):
            rows.append(self._averaged(family, outside).reshape(-1, family.weights.size)[:, place])
        self.rates = np.vstack(rows)
        key = tuple(self.members), blake2b(self.rates.tobytes()).digest()
        self.steady, self.error = solved.get(key, self._steady)

    def _long_run(self) -> LongRun:
        sources = np.broadcast_to(self.ends[0], self.ends.shape).ravel()
        edges = Edges((self.size, self.size), sources, self.ends.ravel(), self.rates.ravel())
        method = Method(Scaled, Tolerance(), ACCURACY, "stiff" if self.size > MAX_ELIMINATED else "dense")
        return LongRun(Generator(edges, self.rates.sum(axis=0)), method)

    def _steady(self) -> tuple[Array, float]:
        run = self._long_run()
        if np.unique(run.classes[~run.transient]).size > 1:
            names = listed(self.families[0].unit.grouping.names(self.members), 6)
            raise ComputationError(
                f"the long run of {names} depends on where they start, which isolation cannot follow. "
                "Ask about a finite time"
            )
        limit = run.limit(Scaled(1.0 * ~run.transient))
        return limit.values / limit.values.sum(), 2 * limit.error

    @staticmethod
    def _averaged(family: SteadyFamily, outside: tuple[int, ...]) -> Array:
        if not outside:
            return family.rates
        mean = (family.rates * family.shares(outside)).sum(tuple(axis + 1 for axis in outside), keepdims=True)
        return np.broadcast_to(mean, family.rates.shape)

    def marginal(self, family: Family) -> Array:
        return np.bincount(self.place(family), self.steady, math.prod(family.shape)).reshape(family.shape)

    def pulled_back(self, by_state: Array, by_rate: Array | float = 0.0) -> list[tuple[Array, Array | None]]:
        """Perturbation realization: from a number's slopes by `steady` and by `rates`, those by each family's own.

        A jump's rate is worth the long-run probability of its source times the potential that the jump gains.
        """
        potentials = potentials_of(self._long_run(), self.steady, by_state).value
        worth, slot = by_rate + self.steady * (potentials[self.ends] - potentials), 1
        slopes: list[tuple[Array, Array | None]] = []
        for family, outside, place in zip(self.families, self.outside, self._places, strict=True):
            rows = worth[slot : (slot := slot + len(family.rates))]
            summed = np.reshape([np.bincount(place, row, family.weights.size) for row in rows], family.rates.shape)
            if not outside:
                slopes.append((summed, None))
                continue
            summed = summed.sum(tuple(axis + 1 for axis in outside), keepdims=True)
            mass = family.weights.sum(outside, keepdims=True)
            moved = (summed * (family.rates - self._averaged(family, outside))).sum(axis=0)
            by_weight = np.divide(moved, mass, out=np.zeros(family.shape), where=mass > 0)
            slopes.append((summed * family.shares(outside), by_weight))
        return slopes
