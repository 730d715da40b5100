"""An independent part of a model as one variable, whose outcomes are the joint values of some expressions."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from sojourn.engines.exact import expectations
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.solver import Solver
from sojourn.engines.exact.structure import Nodes
from sojourn.markov.numbers import EPS, Array
from sojourn.model import rules
from sojourn.model.expressions import Columns, Expression, Values
from sojourn.model.nodes import Model, Node


class Solvers(Protocol):
    def __call__(self, nodes: Nodes, *, stop: Expression | None = None, watched: Nodes | None = None) -> Solver: ...


class Variable:
    def __init__(self, atoms: Sequence[Expression], columns: Columns, parameters: Values) -> None:
        self.atoms = atoms
        self.parameters = parameters
        values = np.broadcast_arrays(*(atom.evaluate(columns, parameters).astype(float) for atom in atoms))
        table = np.stack([value.ravel() for value in values], axis=1)
        outcomes, labels = np.unique(table, axis=0 if len(atoms) > 1 else None, return_inverse=True)
        self.outcomes = outcomes.reshape(-1, len(atoms))
        """A row for each outcome, with the value of each atom."""
        self.labels = labels.reshape(values[0].shape)
        """The outcome in each of the part's states."""

    def at(self, times: Array, past: bool) -> Result:
        """The probabilities, by time and outcome."""
        raise NotImplementedError

    def steps(self) -> tuple[Array, Array, float]:
        """The outcomes before and after each possible jump, and the greatest rate of jumping."""
        raise NotImplementedError


class Solved(Variable):
    def __init__(self, atoms: Sequence[Expression], solver: Solver, parameters: Values) -> None:
        super().__init__(atoms, solver.posterior.chain.space.columns, parameters)
        self.solver = solver

    def at(self, times: Array, past: bool) -> Result:
        def chances(posterior: Posterior[Any]) -> Result:
            posterior.prepare()
            return Result.of(expectations.distribution(posterior, self.labels, len(self.outcomes), times, past))

        return self.solver.solve(chances)

    def steps(self) -> tuple[Array, Array, float]:
        space, parameters = self.solver.posterior.chain.space, self.solver.posterior.moments[-1].stretch.parameters
        edges, labels = space.jumps(parameters).edges(), space.flat(self.labels)
        edges = edges.where(edges.rates > 0)
        return labels[edges.sources], labels[edges.targets], float(space.exits(parameters).max())


class Lone(Variable):
    """A two-state node that nothing bears on has a closed form, and large fault trees hold thousands of them."""

    def __init__(self, atoms: Sequence[Expression], model: Model, node: Node, parameters: Values) -> None:
        super().__init__(atoms, {node.name: np.arange(2)}, parameters)
        self.start = np.array(rules.probabilities(model, node, {}, parameters))
        entering = (node.rates.get((1 - state, state), ()) for state in range(2))
        self.entering = np.array([rules.rate(model, pair_rules, {}, parameters) for pair_rules in entering])

    @staticmethod
    def fits(node: Node) -> bool:
        reads = any(expression.nodes for expression in node.expressions)
        return len(node.states) == 2 and not (node.immediate or node.instant_moves or node.listed_parents or reads)

    def at(self, times: Array, past: bool) -> Result:
        pace = self.entering.sum()
        with np.errstate(over="ignore"):
            decay = pace * times[:, None] if pace else np.zeros((times.size, 1))
        remembered = self.start * np.exp(-decay)
        chances = remembered - np.expm1(-decay) * (self.entering / (pace or 1))
        errors = EPS * (4 * chances + np.where(remembered > 0, decay, 0) * remembered)
        by_outcome = np.eye(len(self.outcomes))[self.labels]
        return Result(chances @ by_outcome, errors @ by_outcome, chances @ by_outcome)

    def steps(self) -> tuple[Array, Array, float]:
        entered = np.flatnonzero(self.entering)
        return self.labels[1 - entered], self.labels[entered], float(self.entering.max())
