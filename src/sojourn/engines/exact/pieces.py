"""An answer as the sum or the product of the answers to smaller queries, each of which rests on fewer nodes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.structure import Nodes
from sojourn.markov.numbers import EPS, UNDERFLOW, Array
from sojourn.model.nodes import Model, RewardTerm
from sojourn.model.symbolic import addends
from sojourn.queries.questions import Distribution, Mean, Measure, Total

if TYPE_CHECKING:
    from sojourn.engines.exact.engine import ExactEngine

MAX_STATES = 2**40
"""Past this the ceilings on states say nothing of which way is cheaper."""
MOST_TO_SOLVE_WHOLE = 2**20
"""Joint states, for the sake of the digits that a sum loses where its terms cancel."""


def summands(engine: "ExactEngine", measure: Measure) -> list[Measure]:
    """The terms of an expected sum, in groups. None unless those have fewer states between them."""
    if not isinstance(measure, Mean | Total):
        return []
    terms = [replace(term, value=value) for term in measure.terms for value in addends(term.value)]
    if len(terms) < 2 or not engine.is_large(engine.bearing_on(measure)):
        return []
    groups: dict[Nodes, list[RewardTerm]] = defaultdict(list)
    left = min(engine.states(measure), MAX_STATES)
    for term in terms:
        group = groups[engine.structure.bearing_on(term.nodes)]
        group.append(term)
        if len(group) == 1 and (left := left - engine.states(replace(measure, terms=(term,)))) <= 0:
            return []
    return [replace(measure, terms=tuple(group)) for group in groups.values()] if len(groups) > 1 else []


def added(results: Sequence[Result]) -> Result:
    """Not a number where endless gains meet endless losses."""
    with np.errstate(invalid="ignore"):
        value, error, size = np.sum(results, axis=0)
    return Result(value, np.where(np.isnan(value), np.nan, error + len(results) * EPS * size), size)


def suffices(engine: "ExactEngine", measure: Measure, result: Result) -> bool:
    """A capacity less what is running cancels exactly within each joint state, but not between terms found apart."""
    if engine.structure.size(engine.bearing_on(measure)) <= MOST_TO_SOLVE_WHOLE:
        result = result._replace(size=np.minimum(result.size, abs(result.value)))
    return result.meets(engine.options.tolerance)


def factors(engine: "ExactEngine", measure: Distribution) -> list[Distribution]:
    """The independent margins of a large joint distribution, if it has several."""
    if not engine.is_large(measure.nodes):
        return []
    parts, groups = engine.structure.parts(engine.structure.ancestors(measure.of)), defaultdict(list)
    for name in measure.of:
        groups[parts[name]].append(name)
    return [replace(measure, of=tuple(names)) for names in groups.values()] if len(groups) > 1 else []


def multiplied(model: Model, of: Sequence[str], margins: Sequence[Distribution], results: Sequence[Result]) -> Result:
    """A margin lists its nodes in the order of the whole, so it needs only axes of length 1 for the others."""
    shapes = [[len(model.nodes[name].states) if name in margin.of else 1 for name in of] for margin in margins]

    def product(tables: Sequence[Array]) -> Array:
        spread = (table.reshape(-1, *shape) for table, shape in zip(tables, shapes, strict=True))
        return reduce(np.multiply, spread).reshape(len(tables[0]), -1)

    value, ceiling = product([r.value for r in results]), product([r.value + r.error for r in results])
    return Result(value, ceiling - value + 2 * len(results) * EPS * value + UNDERFLOW, value)
