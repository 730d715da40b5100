"""Questions at a time about independent parts, answered from each part's own posterior.

Gates and counts that span several parts are functions of those parts' states at that time. Each part becomes one
variable, whose outcomes are the joint values of the expressions that lie within it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np

from sojourn.engines.exact import expectations
from sojourn.engines.exact.diagrams import Diagrams, TooIntricate
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.solver import Solver
from sojourn.engines.exact.structure import Nodes, Structure
from sojourn.markov.numbers import EPS, UNDERFLOW, Array
from sojourn.model.expressions import (
    COMPARISONS,
    FOLDED,
    ONE,
    UNARY,
    Apply,
    Expression,
    InStates,
    Number,
    StateIndex,
    Values,
)
from sojourn.queries.questions import AtTimes, Distribution, Mean, Probability

REGROUPED = {"and": "and", "or": "or", "+": "+", "*": "*", "min": "min", "max": "max", "count": "+"}
"""Operators whose operands may be gathered by part, and how the parts' results then combine."""


class Split:
    """A measure's nodes as independent parts, and the gates that span them."""

    def __init__(self, structure: Structure, measure: AtTimes) -> None:
        self.model = structure.model
        self.measure = measure
        relevant = structure.ancestors(measure.nodes)
        outputs = {name for name in relevant if (node := self.model.nodes[name]).immediate and node.is_certain}
        gates = outputs - structure.observed - structure.ancestors(relevant - outputs)
        self.homes = {name: frozenset([part]) for name, part in structure.parts(relevant - gates).items()}
        self.gates = [name for name in self.model.draw_order if name in gates]
        self.members: dict[Nodes, set[str]] = {
            part: set(part) for name in relevant - gates for part in self.homes[name]
        }
        for name in self.gates:
            self.homes[name] = self.home(self.model.nodes[name].parents)
            for part in self.homes[name] if len(self.homes[name]) == 1 else ():
                self.members[part].add(name)
        self.spanning = [name for name in self.gates if len(self.homes[name]) != 1]
        for part, members in self.members.items():  # A gate with no inputs belongs wherever it is read.
            self.members[part] = set(structure.ancestors(members))
        self.terms = list(self._terms())
        self.applies = (
            len(self.home(measure.nodes)) > 1
            and not (isinstance(measure, Mean) and any(term.jump for term in measure.terms))
            and all(structure.changing.isdisjoint(when.parameters | value.parameters) for when, value in self.terms)
        )

    def home(self, names: Nodes) -> frozenset[Nodes]:
        return frozenset[Nodes]().union(*(self.homes[name] for name in names))

    def _terms(self) -> Iterator[tuple[Expression, Expression]]:
        """Pairs of a condition and a value. The summands of a mean stay apart, since their sums can be legion."""
        match self.measure:
            case Probability():
                yield self.measure.condition, ONE
            case Distribution():
                code: Expression = Number(0.0)
                for name in self.measure.of:
                    code = Apply(
                        "+", (Apply("*", (code, Number(len(self.model.nodes[name].states)))), StateIndex(name))
                    )
                yield ONE, code
            case Mean():
                yield from ((term.when, summand) for term in self.measure.terms for summand in _summands(term.value))


def _summands(value: Expression) -> Sequence[Expression]:
    if isinstance(value, Apply) and value.operator == "count":
        return [Apply("count", (condition,)) for condition in value.operands]
    if isinstance(value, Apply) and value.operator == "+":
        return [summand for operand in value.operands for summand in _summands(operand)]
    return [value]


def combined(split: Split, solver: Callable[[Nodes], Solver], parameters: Values, times: Array) -> Result | None:
    """The measure's answer, or None if its gates are too intricate to be worth keeping the parts apart."""
    builder = _Builder(split, parameters)
    chances = [builder.variable(part, solver(frozenset(split.members[part])), times) for part in builder.atoms]
    try:
        with np.errstate(all="ignore"):
            tops = builder.tops()
    except TooIntricate:
        return None
    # The same sums over probabilities raised by their errors bound the error of the result.
    bounds = [np.stack([chance.value.T, (chance.value + chance.error).T], axis=1) for chance in chances]
    distributions = [builder.diagrams.distribution(top, bounds) for top in tops]
    outcomes = [outcome for distribution in distributions for outcome in distribution.items()]
    if not all(math.isfinite(value) for value, _ in outcomes):
        return None
    rounding = 4 * EPS * (len(chances) + len(tops))
    if isinstance(split.measure, Distribution):
        table = np.zeros((2, times.size, math.prod(len(split.model.nodes[name].states) for name in split.measure.of)))
        for code, mass in distributions[0].items():
            table[:, :, int(code)] = mass
        return Result(table[0], table[1] - table[0] + rounding * table[0] + UNDERFLOW, table[0])
    size = reduce(np.add, (abs(value) * mass for value, mass in outcomes))
    total = reduce(np.add, (value * mass[0] for value, mass in outcomes))
    return Result(total, size[1] - size[0] + rounding * size[0] + UNDERFLOW, size[0])


class _Builder:
    def __init__(self, split: Split, parameters: Values) -> None:
        self.split = split
        self.parameters = parameters
        self.diagrams = Diagrams()
        self.built: dict[Expression, int] = {}
        self.atoms: dict[Nodes, dict[Expression, None]] = defaultdict(dict)
        self.levels = 0
        tables = {name: split.model.nodes[name].table for name in split.spanning}
        waiting, seen = [expression for term in reversed(split.terms) for expression in term], set[Expression]()
        while waiting:  # Depth first, which puts parts that meet in a gate on neighbouring levels.
            if (expression := waiting.pop()) in seen:
                continue
            seen.add(expression)
            if len(home := split.home(expression.nodes)) == 1:
                self.atoms[min(home)][expression] = None
            elif isinstance(expression, Apply):
                waiting += reversed(self.operands(expression))
            elif isinstance(expression, InStates | StateIndex):
                waiting += [rule.when for rule in reversed(tables[expression.node]) if rule.when]

    def operands(self, expression: Apply) -> Sequence[Expression]:
        if expression.operator not in REGROUPED:
            return expression.operands
        groups: dict[Any, list[Expression]] = defaultdict(list)
        for index, operand in enumerate(expression.operands):
            groups[home if len(home := self.split.home(operand.nodes)) == 1 else index].append(operand)
        return [group[0] if len(group) == 1 else Apply(expression.operator, tuple(group)) for group in groups.values()]

    def variable(self, part: Nodes, solver: Solver, times: Array) -> Result:
        """Make the part the next variable, and return the probabilities of its outcomes."""
        columns = solver.posterior.chain.space.columns
        values = np.broadcast_arrays(
            *(atom.evaluate(columns, self.parameters).astype(float) for atom in self.atoms[part])
        )
        outcomes, labels = np.unique(np.stack([value.ravel() for value in values], axis=1), axis=0, return_inverse=True)
        for atom, by_outcome in zip(self.atoms[part], outcomes.T, strict=True):
            self.built[atom] = self.diagrams.branch(self.levels, map(self.diagrams.leaf, by_outcome))
        self.levels += 1

        def chances(posterior: Posterior[Any]) -> Result:
            posterior.prepare()
            shaped = labels.reshape(values[0].shape)
            return Result.of(
                expectations.distribution(posterior, shaped, len(outcomes), times, self.split.measure.past)
            )

        return solver.solve(chances)

    def tops(self) -> list[int]:
        for name in self.split.spanning:
            state = self.diagrams.leaf(math.nan)
            for rule in reversed(self.split.model.nodes[name].table):
                chosen = self.diagrams.leaf(rule.values.index(ONE))
                state = self.choose(self.build(rule.when), chosen, state) if rule.when else chosen
            self.built[StateIndex(name)] = state
        return [
            self.choose(self.build(when), self.build(value), self.diagrams.leaf(0)) for when, value in self.split.terms
        ]

    def choose(self, condition: int, then: int, otherwise: int) -> int:
        then = self.diagrams.combine("then", lambda holds, value: value if holds else 0.0, condition, then)
        otherwise = self.diagrams.combine("else", lambda holds, value: 0.0 if holds else value, condition, otherwise)
        return self.diagrams.combine("+", FOLDED["+"], then, otherwise)

    def build(self, expression: Expression) -> int:
        if expression not in self.built:
            self.built[expression] = self._build(expression)
        return self.built[expression]

    def _build(self, expression: Expression) -> int:
        diagrams = self.diagrams
        if not expression.nodes:
            return diagrams.leaf(float(expression.evaluate({}, self.parameters)))
        if isinstance(expression, InStates):
            state = self.built[StateIndex(expression.node)]
            return diagrams.combine(expression.states, lambda index, _: _member(index, expression.states), state, state)
        assert isinstance(expression, Apply)
        operator, operands = expression.operator, self.operands(expression)
        if operator in UNARY:
            return diagrams.combine(operator, lambda value, _: UNARY[operator](value), *[self.build(operands[0])] * 2)
        counted = operands[0]
        counts = isinstance(counted, Apply) and counted.operator == "count" and counted not in self.built
        if counts and operator in COMPARISONS and not operands[1].nodes:
            # Counting on past the threshold would only make the diagram larger.
            enough = diagrams.values[threshold := self.build(operands[1])] + 1
            count = self._fold(("count", enough), lambda a, b: min(a + b, enough), self.operands(cast(Apply, counted)))
            return diagrams.combine(operator, FOLDED[operator], count, threshold)
        if operator in REGROUPED:
            return self._fold(REGROUPED[operator], FOLDED[REGROUPED[operator]], operands)
        return reduce(
            lambda left, right: diagrams.combine(operator, FOLDED[operator], left, right), map(self.build, operands)
        )

    def _fold(self, name: Any, function: Callable[[float, float], float], operands: Sequence[Expression]) -> int:
        """From the lowest level up, so that each operand adds to the top and leaves the rest shared."""
        parts = sorted(map(self.build, operands), key=self.diagrams.levels.__getitem__, reverse=True)
        return reduce(lambda rest, first: self.diagrams.combine(name, function, first, rest), parts)


def _member(index: float, states: frozenset[int]) -> bool:
    if math.isnan(index):  # A gap in a table. Solving the parts together tells whether it is ever reached.
        raise TooIntricate
    return index in states
