"""Questions at a time about independent parts, answered from each part's own posterior.

Gates and counts that span several parts are functions of those parts' states at that time. Each part becomes one
variable, whose outcomes are the joint values of the expressions that lie within it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from itertools import chain, repeat
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from sojourn.engines.exact.circuits import Circuit
from sojourn.engines.exact.diagrams import FALSE, TRUE, Diagrams, Evaluator, Functions, TooIntricate
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.space import Recent
from sojourn.engines.exact.structure import Nodes, Structure
from sojourn.engines.exact.variables import Lone, Solved, Solvers, Variable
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
from sojourn.model.nodes import Model
from sojourn.model.symbolic import addends
from sojourn.queries.questions import AtTimes, Distribution, Mean, Probability

SHORT_TRY = 20_000
_BUILT = WeakKeyDictionary[Model, Recent]()

REGROUPED = {"and": "and", "or": "or", "+": "+", "*": "*", "min": "min", "max": "max", "count": "+"}
"""Operators whose operands may be gathered by part, and how the parts' results then combine."""
SIGNS: dict[str, tuple[int, ...]] = dict.fromkeys(("and", "or", "count", "+", "min", "max"), ())
SIGNS |= {"not": (-1,), "negative": (-1,), ">": (1, -1), ">=": (1, -1), "<": (-1, 1), "<=": (-1, 1)}
"""Operators that are monotone in each operand: rising, unless a sign is listed for it."""


class Split:
    """A measure's nodes as independent parts, and the gates that span them."""

    def __init__(self, structure: Structure, measure: AtTimes) -> None:
        self.model = structure.model
        self.measure = measure
        self.structure = structure
        relevant = structure.ancestors(measure.nodes)
        outputs = {name for name in relevant if (node := self.model.nodes[name]).immediate and node.is_certain}
        gates = outputs - structure.observed - structure.ancestors(relevant - outputs)
        parts = structure.parts(relevant - gates)
        self.homes = {name: frozenset([part]) for name, part in parts.items()}
        self.gates = [name for name in self.model.draw_order if name in gates]
        self.members = {part: set(part) for part in dict.fromkeys(parts.values())}
        self.spanning: list[str] = []
        for name in self.gates:
            self.homes[name] = self.home(self.model.nodes[name].parents)
            if len(home := self.homes[name]) == 1 and structure.coins.isdisjoint(part := min(home)):
                self.members[part].add(name)
            else:
                self.spanning.append(name)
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

    def holder(self, names: Nodes) -> Nodes | None:
        """The one part that has all these nodes among its members, if one does."""
        return part if len(home := self.home(names)) == 1 and names <= self.members[part := min(home)] else None

    def is_lone(self, part: Nodes) -> bool:
        """Whether the part is one node with a closed form, which neither evidence nor actions touch."""
        node, structure = self.model.nodes[min(part)], self.structure
        touched = node.name in structure.seen or node.name in structure.moved or structure.changing & node.parameters
        return len(self.members[part]) == 1 and not touched and Lone.fits(node)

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
                yield from ((term.when, summand) for term in self.measure.terms for summand in addends(term.value))


def combined(split: Split, solvers: Solvers, parameters: Values, times: Array) -> Result | None:
    """The measure's answer, or None if its gates are too intricate to be worth keeping the parts apart."""
    try:
        return Combination(split, solvers, parameters).at(times)
    except TooIntricate:
        return None


class Combination:
    """The parts as variables, level by level, and a diagram for each term of the measure."""

    def __init__(self, split: Split, solvers: Solvers, parameters: Values) -> None:
        self.split = split
        self.parameters = parameters
        self.functions: Functions = Diagrams()
        self.built: dict[Expression, int] = {}
        self._read: set[str] = set()
        """The spanning gates that the measure needs. One that is only listed under `parents` is not among them."""
        self.variables = [self._variable(part, list(atoms), solvers) for part, atoms in self._atoms().items()]
        self.rounding = 4 * EPS * (len(self.variables) + len(split.terms))

    def at(self, times: Array) -> Result:
        distributions, split = self.distributions(times), self.split
        if isinstance(split.measure, Distribution):
            size = math.prod(len(split.model.nodes[name].states) for name in split.measure.of)
            table = np.zeros((2, times.size, size))
            for code, mass in distributions[0].items():
                table[:, :, int(code)] = mass
            return Result(table[0], table[1] - table[0] + self.rounding * table[0] + UNDERFLOW, table[0])
        outcomes = [outcome for distribution in distributions for outcome in distribution.items()]
        sizes = reduce(np.add, (abs(value) * mass for value, mass in outcomes))
        total = reduce(np.add, (value * mass[0] for value, mass in outcomes))
        return Result(total, sizes[1] - sizes[0] + self.rounding * sizes[0] + UNDERFLOW, sizes[0])

    def distributions(self, times: Array) -> list[dict[float, Array]]:
        """For each term, the probabilities of its values over time, and then ceilings on them."""
        evaluators, chances = (
            self.evaluators,
            (variable.at(times, self.split.measure.past) for variable in self.variables),
        )
        # The same sums over probabilities raised by their errors bound the error of the result.
        bounds = [np.stack([chance.value.T, (chance.value + chance.error).T], axis=1) for chance in chances]
        return [evaluator.distribution(bounds) for evaluator in evaluators]

    @cached_property
    def evaluators(self) -> list[Evaluator]:
        """Kept with the model, since several queries often ask about one gate. So is the news that there are none."""
        outcomes = tuple((tuple(variable.atoms), variable.outcomes.tobytes()) for variable in self.variables)
        key = tuple(self.split.terms), outcomes, self.parameters
        if (found := _BUILT.setdefault(self.split.model, Recent(4)).get(key, self._smallest)) is None:
            raise TooIntricate
        return found

    def _smallest(self) -> list[Evaluator] | None:
        """Neither form is always the smaller. Diagrams usually are, and show within a little work if they are not."""
        if not self.variables:  # Its gates list the parts as parents, but read none.
            return None
        for functions in (Diagrams(SHORT_TRY), Circuit(), Diagrams()):
            with suppress(TooIntricate):
                return self._evaluators(functions)
        return None

    def _evaluators(self, functions: Functions) -> list[Evaluator]:
        self.functions, self.built = functions, {}
        for level, variable in enumerate(self.variables):
            for atom, by_outcome in zip(variable.atoms, variable.outcomes.T, strict=True):
                self.built[atom] = self.functions.branch(level, map(self.functions.leaf, by_outcome))
        with np.errstate(all="ignore"):
            evaluators = [functions.evaluator(top) for top in self.tops()]
        if not all(math.isfinite(value) for evaluator in evaluators for value in evaluator.values):
            raise TooIntricate
        return evaluators

    def lasts(self, condition: Expression) -> bool:
        """Whether the condition, one of those that the measure is made of, plainly never ceases to hold."""
        waiting, seen = [(condition, 1)], set()
        while waiting:  # Each entry must never fall, if its sign is 1, or else never rise.
            if (entry := waiting.pop()) in seen:
                continue
            seen.add(entry)
            expression, sign = entry
            if expression in self.trends:
                if -sign in self.trends[expression]:
                    return False
            elif isinstance(expression, InStates):
                table = self.split.model.nodes[expression.node].table
                signs = (sign if rule.values.index(ONE) in expression.states else -sign for rule in table)
                waiting += [(rule.when, s) for rule, s in zip(table, signs, strict=True) if rule.when]
            elif isinstance(expression, Apply) and expression.operator in SIGNS:
                signs = (sign * s for s in chain(SIGNS[expression.operator], repeat(1)))
                waiting += zip(self.operands(expression), signs, strict=False)
            elif expression.nodes:
                return False
        return True

    @cached_property
    def trends(self) -> dict[Expression, set[float]]:
        """The signs of the changes that each atom can undergo."""
        trends = {}
        for variable in self.variables:
            before, after, _ = variable.steps()
            for atom, values in zip(variable.atoms, variable.outcomes.T, strict=True):
                trends[atom] = set(np.unique(np.sign(values[after] - values[before])).tolist())
        return trends

    def _atoms(self) -> dict[Nodes, dict[Expression, None]]:
        """For each part, the largest expressions that lie within it."""
        split, atoms = self.split, defaultdict[Nodes, dict[Expression, None]](dict)
        waiting, seen = [expression for term in reversed(split.terms) for expression in term], set[Expression]()
        while waiting:  # Depth first, which puts parts that meet in a gate on neighbouring levels.
            if (expression := waiting.pop()) in seen:
                continue
            seen.add(expression)
            if part := split.holder(expression.nodes):
                atoms[part][expression] = None
            elif isinstance(expression, Apply):
                waiting += reversed(self.operands(expression))
            elif isinstance(expression, InStates | StateIndex):
                self._read.add(expression.node)
                waiting += [rule.when for rule in reversed(split.model.nodes[expression.node].table) if rule.when]
        return atoms

    def _variable(self, part: Nodes, atoms: list[Expression], solvers: Solvers) -> Variable:
        if self.split.is_lone(part):
            return Lone(atoms, self.split.model, self.split.model.nodes[min(part)], self.parameters)
        watched = frozenset[str]().union(*(atom.nodes for atom in atoms))
        return Solved(atoms, solvers(frozenset(self.split.members[part]), watched=watched), self.parameters)

    def operands(self, expression: Apply) -> Sequence[Expression]:
        if expression.operator not in REGROUPED:
            return expression.operands
        groups: dict[Any, list[Expression]] = defaultdict(list)
        for index, operand in enumerate(expression.operands):
            groups[self.split.holder(operand.nodes) or index].append(operand)
        return [group[0] if len(group) == 1 else Apply(expression.operator, tuple(group)) for group in groups.values()]

    def tops(self) -> list[int]:
        for name in filter(self._read.__contains__, self.split.spanning):
            state = self.functions.leaf(math.nan)
            for rule in reversed(self.split.model.nodes[name].table):
                chosen = self.functions.leaf(rule.values.index(ONE))
                state = self.choose(self.build(rule.when), chosen, state) if rule.when else chosen
            self.built[StateIndex(name)] = state
        return [
            self.choose(self.build(when), self.build(value), self.functions.leaf(0)) for when, value in self.split.terms
        ]

    def choose(self, condition: int, then: int, otherwise: int) -> int:
        if (then, otherwise) == (TRUE, FALSE):
            return condition
        then = self.functions.combine("then", lambda holds, value: value if holds else 0.0, condition, then)
        otherwise = self.functions.combine("else", lambda holds, value: 0.0 if holds else value, condition, otherwise)
        return self.functions.combine("+", FOLDED["+"], then, otherwise)

    def build(self, expression: Expression) -> int:
        if expression not in self.built:
            self.built[expression] = self._build(expression)
        return self.built[expression]

    def _build(self, expression: Expression) -> int:
        functions = self.functions
        if not expression.nodes:
            return functions.leaf(float(expression.evaluate({}, self.parameters)))
        if isinstance(expression, InStates):
            state, node = self.built[StateIndex(expression.node)], self.split.model.nodes[expression.node]
            if len(node.states) == 2 and expression.states == {1} and node.table[-1].when is None:
                return state
            return functions.combine(
                expression.states, lambda index, _: _member(index, expression.states), state, state
            )
        assert isinstance(expression, Apply)
        operator, operands = expression.operator, self.operands(expression)
        if operator in UNARY:
            return functions.combine(operator, lambda value, _: UNARY[operator](value), *[self.build(operands[0])] * 2)
        counted = operands[0]
        counts = isinstance(counted, Apply) and counted.operator == "count" and counted not in self.built
        if counts and operator in COMPARISONS and not operands[1].nodes:
            parts = [self.build(operand) for operand in self.operands(cast(Apply, counted))]
            return functions.compared(operator, parts, functions.values[self.build(operands[1])])
        if operator in REGROUPED:
            return functions.fold(REGROUPED[operator], map(self.build, operands))
        return reduce(
            lambda left, right: functions.combine(operator, FOLDED[operator], left, right), map(self.build, operands)
        )


def _member(index: float, states: frozenset[int]) -> bool:
    if math.isnan(index):  # A gap in a table. Solving the parts together tells whether it is ever reached.
        raise TooIntricate
    return index in states
