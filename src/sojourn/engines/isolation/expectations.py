"""Measures in terms of those that a cluster gives directly."""

from collections.abc import Callable

import numpy as np

from sojourn.engines.exact import isolating
from sojourn.engines.exact.measures import Result
from sojourn.markov.numbers import Array
from sojourn.model.nodes import Model
from sojourn.queries.questions import Isolated, Measure


def read(model: Model, measure: Measure, times: Array, solve: Callable[..., Result]) -> Result:
    """`solve` gives an expectation by time, then by row (the value and each derivative), then by any states."""
    if not isinstance(measure, Isolated):
        return solve(measure, times)
    node = model.nodes[measure.node]
    table = isolating.tables(node, measure, times, solve)
    rates = isolating.intensities(node, measure, times, table[..., 0])
    states = np.arange(len(node.states))
    weights = table[0][:, states, states, None]
    slopes = (table[0, ..., 1:] - rates[0, ..., None] * weights[..., 1:]) / weights[..., :1]
    sizes = (table[2, ..., 1:] + rates[2, ..., None] * table[2][:, states, states, None, 1:]) / weights[..., :1]
    errors = (table[1, ..., 1:] + rates[2, ..., None] * table[1][:, states, states, None, 1:]) / weights[..., :1]
    both = np.concatenate([rates[..., None], isolating.balanced(np.array([slopes, errors, sizes]))], axis=-1)
    return Result(*np.moveaxis(both, -1, 2).reshape(3, times.size, both.shape[-1], -1))
