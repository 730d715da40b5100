"""Derivatives of questions about independent parts.

Such an answer is linear in each part's distribution. So its derivative is the sum, over the parts, of what each outcome
is worth to the answer times the derivative of that outcome's probability.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammainc

from sojourn.engines.exact.combining import Combination
from sojourn.engines.exact.gradients import Gradients
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.variables import Lone, Solved, Variable
from sojourn.evidence.actions import Action
from sojourn.markov.flux import SIGNS
from sojourn.markov.numbers import EPS, UNDERFLOW, Array
from sojourn.model.derivatives import rule_slopes
from sojourn.model.nodes import Node
from sojourn.queries.questions import Distribution

Worth = Callable[[float], float]


class PartSlopes:
    """Tables have values, errors and sizes first, then times, and last a column for each name."""

    def __init__(self, combination: Combination, names: Sequence[str], actions: Sequence[Action]) -> None:
        self.combination = combination
        self.split = split = combination.split
        self.names = names
        self.actions = actions
        number = {name: i for i, name in enumerate(names)}
        self.nodes = [
            [split.model.nodes[name] for name in split.members[min(split.home(variable.atoms[0].nodes))]]
            for variable in combination.variables
        ]
        self.columns = [
            sorted({number[name] for node in nodes for name in node.parameters if name in number})
            for nodes in self.nodes
        ]

    def of(self, times: Array) -> Array:
        """Of the measure, with any parameters in its own terms held fixed."""
        evaluators = self.combination.evaluators
        if (
            len(evaluators) == 1
            and set(evaluators[0].values) <= {0, 1}
            and not isinstance(self.split.measure, Distribution)
        ):
            return self.of_chance(times, self.combination.at(times).value)
        if not isinstance(self.split.measure, Distribution):
            return self._of_means(times, [float])[:, :, 0]
        chances, codes = self.combination.at(times).value, np.array(evaluators[0].values, int)
        table = np.zeros((3, *chances.shape, len(self.names)))
        table[:, :, codes] = self._of_means(times, [partial(_is, code) for code in codes])
        for point, code in np.argwhere(chances > 0.5):  # Near 1, the digits are in the chances of the others.
            table[:, point, code] = SIGNS * np.delete(table[:, point], code, axis=1).sum(axis=1)
        return table

    def of_chance(self, times: Array, chances: Array, by_time: bool = False) -> Array:
        """Of a probability, which is `chances`. With `by_time`, one more column holds its slope in time."""
        table = np.zeros((3, times.size, len(self.names) + by_time))
        for holds, chosen in ((1.0, chances <= 0.5), (0.0, chances > 0.5)):
            if chosen.any():
                found = self._of_means(times[chosen], [partial(_is, holds)], by_time)[:, :, 0]
                table[:, chosen] = found if holds else SIGNS[:, :, None] * found
        return table

    def _of_means(self, times: Array, worths: Sequence[Worth], by_time: bool = False) -> Array:
        variables = self.combination.variables
        chances = [variable.at(times, self.split.measure.past) for variable in variables]
        bounds = [np.hstack([chance.value.T, (chance.value + chance.error).T]) for chance in chances]
        by_worth = [self._conditionals(bounds, worth) for worth in worths]
        table, points = np.zeros((3, times.size, len(worths), len(self.names) + by_time)), np.arange(times.size)
        for level, variable in enumerate(variables):
            if not (columns := self.columns[level] + [len(self.names)] * by_time):
                continue
            # The probabilities sum to 1, so the likeliest outcome, which has the fewest digits to give, is left out.
            likeliest = chances[level].value.argmax(axis=1)
            value, error, size = self._slopes(level, variable, times, likeliest, by_time)
            given = np.array([found[level] for found in by_worth])
            worth, doubt, bulk = given.transpose(1, 3, 2, 0)
            base = given[:, :, likeliest, points].transpose(1, 2, 0)[:, :, None]
            gain, doubt, bulk = worth - base[0], doubt + base[1], bulk + base[2]
            table[..., columns] += [
                _summed(gain, value),
                _summed(abs(gain), error) + _summed(doubt, np.where(np.isinf(value), 0.0, abs(value))),
                _summed(bulk, size),
            ]
        table[1] += UNDERFLOW
        return table

    def _conditionals(self, bounds: list[Array], worth: Worth) -> list[Array]:
        """For each variable, the mean given each outcome, with its error and size, by outcome and time."""
        sums = [np.zeros((2, *bound.shape)) for bound in bounds]
        for evaluator in self.combination.evaluators:
            for sign, side in ((1, 0), (-1, 1)):
                if any(sign * worth(value) > 0 for value in evaluator.values):
                    found = evaluator.conditionals(bounds, partial(_part, worth, sign))
                    for total, part in zip(sums, found, strict=True):
                        total[side] += part
        tables = []
        for total in sums:
            best, ceiling = np.split(total, 2, axis=2)
            size = best.sum(axis=0)
            error = (ceiling - best).sum(axis=0) + self.combination.rounding * size
            tables.append(np.array([best[0] - best[1], error, size]))
        return tables

    def _slopes(self, level: int, variable: Variable, times: Array, skipped: Array, by_time: bool) -> Array:
        """Of each outcome's probability, by the part's own parameters; 0 for the outcome skipped at each time."""
        names = [self.names[column] for column in self.columns[level]]
        if isinstance(variable, Lone):
            entering = _of_lone(variable, self.nodes[level][0], times, names)[..., : len(names) + by_time]
            table = np.zeros((3, times.size, len(variable.outcomes), entering.shape[-1]))
            if len(variable.outcomes) > 1:
                table[:, :, variable.labels] = np.stack([SIGNS[:, :, None] * entering, entering], axis=2)
                table[:, np.arange(times.size), skipped] = 0.0
            return table
        assert isinstance(variable, Solved)
        labels, count, past = variable.labels, len(variable.outcomes), self.split.measure.past

        def by_outcome(gradients: Gradients) -> Array:
            table = np.zeros((3, times.size, count, len(names)))
            pending = {
                (point, outcome): gradients.expectation(labels == outcome, float(times[point]), past)
                for outcome, point in np.ndindex(count * bool(names), times.size)
                if outcome != skipped[point]
            }
            for (point, outcome), gradient in pending.items():
                table[:, point, outcome] = gradient()
            return table

        def slopes(posterior: Posterior[Any]) -> Result:
            gradients = Gradients(self.split.model, posterior, names, self.actions)
            return gradients.checked(partial(by_outcome, gradients), variable.at(times, past).value)

        table = np.array(variable.solver.solve(slopes))
        if by_time:
            paces = np.stack([_in_time(variable, time) for time in times], axis=1)
            paces[:, np.arange(times.size), skipped] = 0.0
            table = np.concatenate([table, paces[..., None]], axis=3)
        return table

    def openings(self) -> Iterable[tuple[Variable, Array, Array]]:
        """The outcomes before and after each jump whose rate the parameters move, and so may open."""
        for variable, nodes in zip(self.combination.variables, self.nodes, strict=True):
            if isinstance(variable, Solved):
                posterior = variable.solver.posterior
                space = posterior.chain.space
                labels = space.flat(variable.labels)
                for part in space.slopes("jumps", posterior.moments[-1].stretch.parameters, self.names):
                    yield variable, labels[part.sources], labels[part.targets]
                continue
            for (source, target), rules in nodes[0].rates.items():
                if rule_slopes(rules, False, {}, variable.parameters, self.names):
                    yield variable, variable.labels[[source]], variable.labels[[target]]


def _is(wanted: float, value: float) -> float:
    return float(value == wanted)


def _part(worth: Worth, sign: int, value: float) -> float:
    return max(sign * worth(value), 0.0)


def _summed(by_outcome: Array, slopes: Array) -> Array:
    """Over outcomes. One that is worth nothing adds nothing, even where its slope is infinite."""
    weights = by_outcome[..., None]
    return np.where(weights, weights * slopes[:, :, None], 0.0).sum(axis=1)


def _of_lone(variable: Lone, node: Node, times: Array, names: Sequence[str]) -> Array:
    """Of the second state's probability, by each name and then by time."""
    pace, start, entering = float(variable.entering.sum()), variable.start, variable.entering
    with np.errstate(all="ignore"):
        decay = pace * times if pace else np.zeros(times.size)
        kept, small = np.exp(-decay), decay < 1e-100
        waited = np.where(kept > 0, times * kept, 0.0)
        renewed = np.where(small, times**2 / 2, gammainc(2, decay) / pace / pace)
        # Raising the rate out of a state moves the time that paths have spent there, as far as it is remembered.
        held = [_times(start[state], waited) + _times(entering[state], renewed) for state in range(2)]
    terms = np.zeros((3, times.size, len(names) + 1))
    sources = [
        (node.table, True, kept),
        (node.rates.get((0, 1), ()), False, held[0]),
        (node.rates.get((1, 0), ()), False, -held[1]),
    ]
    for term, (rules, is_table, effect) in zip(terms, sources, strict=True):
        for name, slopes in rule_slopes(rules, is_table, {}, variable.parameters, names).items():
            term[:, names.index(name)] = _times(float(slopes[-1]), effect)
    terms[1, :, -1], terms[2, :, -1] = start[0] * entering[1] * kept, -start[1] * entering[0] * kept
    size = abs(terms).sum(axis=0)
    error = np.where(size < math.inf, size, 0.0) * EPS * (64 + np.minimum(decay, 750))[:, None]
    return np.array([terms.sum(axis=0), error, size])


def _times(factor: float, values: Array) -> Array:
    return factor * values if factor else np.zeros(values.size)


def _in_time(variable: Solved, time: float) -> Array:
    """How fast each outcome's probability grows, at a time after all the evidence."""
    posterior, count = variable.solver.posterior, len(variable.outcomes)
    space, vector = posterior.chain.space, posterior.forward_at(time)
    edges, labels = space.jumps(posterior.moments[-1].stretch.parameters).edges(), space.flat(variable.labels)
    edges = edges.where(labels[edges.sources] != labels[edges.targets])
    shares, errors = vector.over(posterior.total(), posterior.chain.method.tolerance)
    (gains, losses), doubts = (
        [np.bincount(labels[ends], part[edges.sources] * edges.rates, count) for ends in (edges.targets, edges.sources)]
        for part in (shares, errors)
    )
    return np.array([gains - losses, sum(doubts), gains + losses])
