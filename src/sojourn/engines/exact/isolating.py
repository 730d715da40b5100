"""A node's unconditional intensity matrix: its flow from each state to each other, over the weight of the first."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from sojourn.errors import InputError
from sojourn.evidence.times import shown
from sojourn.markov.numbers import Array
from sojourn.model.counts import Counts
from sojourn.model.expressions import ALWAYS, ONE, InStates
from sojourn.model.nodes import Jump, Node, RewardTerm
from sojourn.queries.questions import Isolated, Mean, Total

Solve = Callable[[Mean | Total, Array], tuple[Array, Array, Array] | Array]
"""The value, error and size of a measure at some times. Axes after the first are carried along."""


def ingredients(node: Node, measure: Isolated, times: Array) -> Iterator[tuple[int, int, Mean | Total]]:
    """For each pair of states, the flow between them; and for a state with itself, its weight."""

    def accrued(term: RewardTerm) -> Mean | Total:
        return Mean(times, False, (term,)) if measure.start is None else Total(measure.start, times, (term,))

    count = len(node.states)
    any_way = node.immediate or node.instant_moves or isinstance(node.states, Counts)
    for source in range(count):
        yield source, source, accrued(RewardTerm(InStates(node.name, frozenset([source])), ONE))
        for target in range(count):
            if target != source and (any_way or (source, target) in node.rates):
                jump = Jump(node.name, frozenset([source]), frozenset([target]))
                yield source, target, accrued(RewardTerm(ALWAYS, ONE, jump))


def tables(node: Node, measure: Isolated, times: Array, solve: Solve) -> Array:
    """The ingredients' values, errors and sizes, each by (time, from, to)."""
    found = {(i, j): np.array(solve(part, times)) for i, j, part in ingredients(node, measure, times)}
    result = np.zeros((3, times.size, len(node.states), len(node.states), *found[0, 0].shape[2:]))
    for (source, target), numbers in found.items():
        result[:, :, source, target] = numbers
    return result


def intensities(node: Node, measure: Isolated, times: Array, table: Array) -> Array:
    """The matrices' values, errors and sizes, from the `tables`."""
    (flows, errors, _), states = table, np.arange(len(node.states))
    weights, weight_errors = (part[:, states, states, None] for part in (flows, errors))
    for point, state, _ in np.argwhere(weights == 0):
        where = f"{node.name} == {node.states[state]}"
        if measure.start is None:
            cause, remedy = f"{where} has no probability in the long run", "add during: [a, b] to use expected times"
        else:
            cause, remedy = f"no time is spent with {where} up to {shown(times[point])}", "choose another window"
        raise InputError.at(measure.place, f"{cause}, so it has no rates of leaving; {remedy}")
    if math.isinf(times[-1]) and measure.start is not None and np.isinf(weights).any():
        raise InputError.at(measure.place, "the time in some state is infinite; end the window, or leave it out")
    rates = flows / weights
    return balanced(np.array([rates, (errors + rates * weight_errors) / weights, rates]))


def balanced(matrices: Array) -> Array:
    """Values, errors and sizes by (time, from, to), with diagonals that make the rows of values sum to 0."""
    for state in range(matrices.shape[2]):
        matrices[:, :, state, state] = 0.0
        matrices[:, :, state, state] = matrices[:, :, state].sum(axis=2)
        matrices[0, :, state, state] = 0.0 - matrices[0, :, state, state]
    return matrices
