"""What a measure reads in each state of a cluster, and on each jump."""

import math
from collections.abc import Sequence

import numpy as np

from sojourn.errors import InputError
from sojourn.model.expressions import Array, Columns, Values
from sojourn.model.nodes import Model, RewardTerm
from sojourn.queries.questions import Distribution, Probability


def grouped(
    model: Model, measure: Probability | Distribution, columns: Columns, parameters: Values, mass: Array
) -> Array:
    """The mass in the states where the condition holds, or in each joint state of the nodes."""
    if isinstance(measure, Probability):
        return (mass * measure.condition.evaluate(columns, parameters)).sum()
    labels, count = _labels(model, measure, columns)
    return np.bincount(labels, mass, count)


def marked(model: Model, measure: Probability | Distribution, columns: Columns, parameters: Values) -> list[Array]:
    """For each number that `grouped` gives, the states that count toward it."""
    if isinstance(measure, Probability):
        return [measure.condition.evaluate(columns, parameters)]
    labels, count = _labels(model, measure, columns)
    return [labels == label for label in range(count)]


def _labels(model: Model, measure: Distribution, columns: Columns) -> tuple[Array, int]:
    sizes = [len(model.nodes[name].states) for name in measure.of]
    return np.asarray(np.ravel_multi_index([columns[name] for name in measure.of], sizes)), math.prod(sizes)


def earnings(terms: Sequence[RewardTerm], columns: Columns, parameters: Values, ends: Array) -> Array:
    """By sign, slot and state: what accrues in a unit of time (slot 0), or on the jump to `ends`. None is negative."""
    result = np.zeros((2, *ends.shape))
    for term in terms:
        value = np.where(term.when.evaluate(columns, parameters), term.value.evaluate(columns, parameters), 0.0)
        if not np.isfinite(value).all():
            worst = value[~np.isfinite(value)].flat[0]
            raise InputError.at(term.place, f"this is {worst} in some of the model's states; it must be finite in all")
        if term.jump:
            column = columns[term.jump.node]
            value = value * term.jump.matches({term.jump.node: column}, {term.jump.node: column[ends]})
            result += [np.maximum(value, 0), np.maximum(-value, 0)]
        else:
            result[0, 0] += value
    result[:, 0] = np.maximum(result[0, 0], 0), np.maximum(-result[0, 0], 0)
    return result
