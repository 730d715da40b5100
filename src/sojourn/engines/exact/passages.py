"""First passages of conditions over independent parts, without the parts' joint states.

The first of several independent things to happen has a survival function that is a product. And a condition that
never ceases to hold has held by a time just when it holds at that time, which `combining` answers.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from sojourn.engines.exact.combining import Combination, Split
from sojourn.engines.exact.diagrams import TooIntricate
from sojourn.engines.exact.measures import Result, compute
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.quantiles import quantiles
from sojourn.engines.exact.structure import Nodes, Structure
from sojourn.engines.exact.tallies import Passage
from sojourn.engines.exact.variables import Solvers
from sojourn.markov.numbers import EPS, UNDERFLOW, Array, Estimate, Tolerance, Underflow
from sojourn.model.expressions import ONE, Apply, Expression, InStates, Values
from sojourn.model.symbolic import any_of
from sojourn.queries.questions import FirstPassage, MeanWait, Probability, Reach

NEGLIGIBLE = 1e-20
"""A mean's integral ends where the time times the probability of surviving it is this share of the whole."""
FINEST_STEP = 2**-10


def passage_split(structure: Structure, measure: FirstPassage) -> Split | None:
    """The parts of the condition, if the passage may be found from them."""
    if not (isinstance(measure, Reach) or structure.last_time <= measure.start) or measure.condition.parameters:
        return None
    return split if (split := _split(structure, measure.condition)).applies else None


def passage_by_parts(
    split: Split, measure: FirstPassage, solvers: Solvers, parameters: Values, tolerance: Tolerance, points: Array
) -> Result | None:
    """The measure's answer, or None where it is better found from the joint states."""
    try:
        race = Race(split, measure, solvers, parameters, tolerance)
        if not race.is_split:
            return None
        if isinstance(measure, Reach):
            return Result.of(race.at(points))
        return Result.of(race.mean() if isinstance(measure, MeanWait) else quantiles(race, points, 0.0))
    except (TooIntricate, Underflow):
        return None


def _split(structure: Structure, condition: Expression) -> Split:
    return Split(structure, Probability(np.zeros(1), False, condition))


def _alternatives(split: Split, condition: Expression) -> Iterator[Expression]:
    """Conditions of which the given one is the disjunction, as small as the gates that span parts allow."""
    waiting, seen, spanning = [condition], {condition}, set(split.spanning)
    while waiting:
        inner: Sequence[Expression] = ()
        match condition := waiting.pop():
            case Apply("or", operands):
                inner = operands
            case InStates(name, states) if name in spanning:
                *tests, last = table = split.model.nodes[name].table
                meets = [rule.values.index(ONE) in states for rule in table]
                if last.when is None and meets == [True] * len(tests) + [False] and all(rule.when for rule in tests):
                    inner = [rule.when for rule in tests if rule.when]
        if not inner:
            yield condition
        waiting += [operand for operand in reversed(inner) if operand not in seen]
        seen.update(inner)


def _independent(split: Split, condition: Expression) -> list[Expression]:
    """Conditions that share no part, of which the given one is the disjunction."""
    groups: dict[Nodes, tuple[set[Nodes], list[Expression]]] = {}
    for alternative in _alternatives(split, condition):
        parts, members = set(split.home(alternative.nodes) or [frozenset()]), [alternative]
        for others, more in {id(groups[part]): groups[part] for part in parts if part in groups}.values():
            parts, members = parts | others, more + members
        groups.update(dict.fromkeys(parts, (parts, members)))
    return [any_of(members) for _, members in {id(group): group for group in groups.values()}.values()]


class Joint:
    """A condition whose nodes are solved together."""

    def __init__(self, structure: Structure, start: float, condition: Expression, solvers: Solvers) -> None:
        self.model, self.start, self.condition = structure.model, start, condition
        nodes = structure.bearing_on(condition.nodes)
        self.solver = solvers(nodes, stop=structure.stop(start, condition, nodes), watched=condition.nodes)
        posterior = self.solver.posterior
        self.pace = float(posterior.chain.space.exits(posterior.moments[-1].stretch.parameters).max())

    def at(self, times: Array, reached: bool) -> Result:
        def chances(posterior: Posterior[Any]) -> Result:
            fit_error = posterior.prepare()
            return Result.of(Passage(posterior, self.start, self.condition).at(times, reached), fit_error)

        return self.solver.solve(chances)

    def may_never(self) -> bool:
        wait = MeanWait(self.start, self.condition)
        return math.isinf(self.solver.solve(partial(compute, self.model, measure=wait, points=np.zeros(1))).value[0])


class Lasting:
    """A condition that never ceases to hold."""

    def __init__(self, combination: Combination) -> None:
        self.combination = combination
        self.pace = sum(variable.steps()[2] for variable in combination.variables)

    def at(self, times: Array, reached: bool) -> Result:
        low, high = self.combination.distributions(times)[0].get(float(reached), np.zeros((2, times.size)))
        return Result(low, high - low + self.combination.rounding * low, low)

    def may_never(self) -> bool:
        return bool(self.at(np.array([math.inf]), False).value[0] > 0)


class Race:
    """The time until the first of several independent conditions holds."""

    def __init__(
        self, split: Split, measure: FirstPassage, solvers: Solvers, parameters: Values, tolerance: Tolerance
    ) -> None:
        self.start, self.tolerance = measure.start, tolerance
        self.breaks = np.array([self.start])
        self.runners: list[Joint | Lasting] = []
        structure, conditions = split.structure, _independent(split, measure.condition)
        # A single part of some size is better solved alone, since its search can then stop where its condition holds.
        pooled = [c for c in conditions if len(home := split.home(c.nodes)) > 1 or all(map(split.is_lone, home))]
        if pooled and structure.last_action <= self.start:
            combination = Combination(_split(structure, any_of(pooled)), solvers, parameters)
            if lasting := [condition for condition in pooled if combination.lasts(condition)]:
                if len(lasting) < len(pooled):
                    combination = Combination(_split(structure, any_of(lasting)), solvers, parameters)
                self.runners.append(Lasting(combination))
                settled = set(lasting)
                conditions = [condition for condition in conditions if condition not in settled]
        self.is_split = bool(self.runners) or len(conditions) > 1
        if self.is_split:
            self.runners += [Joint(structure, self.start, condition, solvers) for condition in conditions]
        self.pace = sum(runner.pace for runner in self.runners)

    def at(self, times: Array, reached: bool = True) -> Estimate:
        """The probability that one of them has held, or that none has."""
        value, error = np.full(times.size, float(not reached)), np.zeros(times.size)
        for runner in self.runners:
            chance, doubt, _ = runner.at(times, reached)
            if reached:
                value, error = value + (1 - value) * chance, error * abs(1 - chance) + doubt * abs(1 - value + error)
            else:
                value, error = value * chance, error * (chance + doubt) + doubt * value
        return Estimate(value, error + 2 * EPS * len(self.runners) * value + UNDERFLOW)

    def ever(self) -> Estimate:
        return self.at(np.array([math.inf]))

    def mean(self) -> Estimate:
        if all(runner.may_never() for runner in self.runners):
            return Estimate(np.array([math.inf]), np.zeros(1))
        if not self.pace or not self.at(self.breaks, reached=False).value[0]:
            return Estimate(np.zeros(1), np.zeros(1))
        return area(lambda waits: self.at(self.start + waits, reached=False), 1 / self.pace, self.tolerance)


def area(survival: Callable[[Array], Estimate], unit: float, tolerance: Tolerance) -> Estimate:
    """The integral over all time, by the trapezoidal rule in u, where the time is unit * exp(u - exp(-u)).

    A mixture of exponentials then dies out doubly exponentially at both ends, and each halving of the step about
    squares the error. The change at the last halving is taken as the error.
    """

    def terms(u: Array) -> Array:
        times = unit * np.exp(u - np.exp(-u))
        return np.array(survival(times)) * times * (1 + np.exp(-u))

    step, first, last = 0.25, -4.0, 4.0
    found = terms(np.arange(first, last, step))
    while found[0, -1] > NEGLIGIBLE * found[0].sum():
        if math.log(unit) + last > 690:
            raise Underflow
        found, last = np.hstack([found, terms(np.arange(last, last + 2, step))]), last + 2
    last = first + step * (np.flatnonzero(found[0] > NEGLIGIBLE * found[0].sum())[-1] + 1)
    area, doubt = step * found.sum(axis=1)
    while True:
        middles = step * terms(np.arange(first + step / 2, last, step)).sum(axis=1)
        change, step = abs(middles[0] - area) / 2, step / 2
        area, doubt = (area + middles[0]) / 2, (doubt + middles[1]) / 2
        if change <= tolerance.allowed(np.asarray(area)) / 4 or step < FINEST_STEP:
            return Estimate(np.array([area]), np.array([doubt + change + 16 * EPS * area]))
