"""Perturbation realization on the joint chain: one steady state and one set of potentials for all perturbations."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.engines.exact.chain import Chain
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.spaces import Spaces
from sojourn.errors import ComputationError
from sojourn.evidence.timeline import Stretch
from sojourn.markov.flow import Method
from sojourn.markov.generator import Generator, reachable
from sojourn.markov.long_run import LongRun
from sojourn.markov.numbers import EPS, Array, Estimate, Scaled, Tolerance
from sojourn.markov.operators import Edges
from sojourn.markov.poisson import potentials_of
from sojourn.model.expressions import Values
from sojourn.model.reading import Definition
from sojourn.queries.questions import Mean

ACCURACY = 1e-12


class JointRealization:
    """Over the states that the measure's nodes and their ancestors reach, with or without any perturbation."""

    def __init__(self, definition: Definition, measure: Mean, labels: Sequence[str]) -> None:
        self.parameters, self.terms = definition.parameters, measure.terms
        self.nodes = definition.model.ancestors(measure.nodes)
        self.space = Spaces(definition.model).of(self.nodes, (), self.parameters, "auto")
        self._method = Method(Scaled, Tolerance(), ACCURACY, None)
        self._chain = Chain(self.space, self._method)
        either = sum((self._rates(self._with(label)) for label in labels), self._rates(self.parameters))
        either.eliminate_zeros()
        self.states = np.flatnonzero(reachable(either, self.space.initial(self.parameters)))
        self.rates, self.earning = self._model(self.parameters)
        self._long_run, self.steady = self._solved(self.rates)

    def _with(self, label: str) -> Values:
        return self.parameters.replacing({label: 1.0})

    def _rates(self, parameters: Values) -> Any:
        return self.space.jumps(parameters).edges().sparse()

    def _model(self, parameters: Values) -> tuple[Any, Array]:
        """The rates, and the rate of earning in each state."""
        rates, stretch = self._rates(parameters), Stretch(parameters)
        gains, losses = (
            self._chain.per_time(self.terms, sign, stretch) + self._chain.per_jump(self.terms, sign, stretch).row_sums()
            for sign in (1, -1)
        )
        whole = self.states.size == self.space.size
        return rates if whole else rates[self.states][:, self.states], (gains - losses)[self.states]

    def _solved(self, rates: Any) -> tuple[LongRun, Estimate]:
        listed = rates.tocoo()
        edges = Edges(rates.shape, listed.row, listed.col, listed.data)
        long_run = LongRun(Generator(edges, edges.row_sums()), self._method)
        if np.unique(long_run.classes[~long_run.transient]).size > 1:
            raise ComputationError(
                "perturbation realization needs one long run, whatever the path, and this model can end up in several. "
                "Ask for the query's 'sensitivity', or for a what-if with 'set'"
            )
        limit = long_run.limit(Scaled(1.0 * ~long_run.transient))
        steady = limit.values / limit.values.sum()
        return long_run, Estimate(steady, 2 * limit.error * steady)

    @cached_property
    def potentials(self) -> Estimate:
        """Relative to the most visited state."""
        return potentials_of(self._long_run, self.steady.value, self.earning)

    @property
    def performance(self) -> Result:
        return _mean(self.steady, Estimate(self.earning, EPS * abs(self.earning)), abs(self.earning))

    def effect(self, label: str, finite: bool) -> Result:
        """The derivative is pi Q g. With the perturbed steady state in place of pi, that is exactly the change."""
        rates, earning = self._model(self._with(label))
        change, (potentials, doubt) = (rates - self.rates).tocoo(), self.potentials
        gained = change.data * (potentials[change.col] - potentials[change.row])
        unsure = abs(change.data) * (doubt[change.col] + doubt[change.row])
        value, error, size = (np.bincount(change.row, part, earning.size) for part in (gained, unsure, abs(gained)))
        direct = earning - self.earning
        steady = self._solved(rates)[1] if finite else self.steady
        return _mean(steady, Estimate(value + direct, error), size + abs(direct))


def _mean(steady: Estimate, values: Estimate, sizes: Array) -> Result:
    return Result(steady.value @ values.value, steady.value @ values.error + steady.error @ sizes, steady.value @ sizes)
