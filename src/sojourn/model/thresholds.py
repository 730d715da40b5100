"""Parameters that sit at the edge of a condition, where the least change makes the answer leap."""

from collections.abc import Collection, Iterable

import numpy as np

from sojourn.model.checks import combinations
from sojourn.model.expressions import COMPARISONS, Apply, Expression, Values
from sojourn.model.nodes import Model

NUDGE = 1e-12


def at_thresholds(
    model: Model, more: Iterable[Expression], regimes: Collection[Values], names: Collection[str]
) -> set[str]:
    """Those of `names` that tip a comparison, in the model or in `more`, under one of these sets of values.

    One over too many nodes to check counts as tipped.
    """
    expressions = {*more, *(e for node in model.nodes.values() if node.parameters for e in node.expressions)}
    parts = {part for expression in expressions if expression.parameters for part in expression.walk()}
    found = set()
    for test in (part for part in parts if isinstance(part, Apply) and part.operator in COMPARISONS):
        if not (used := [name for name in test.parameters if name in names]):
            continue
        columns = combinations(model, test.nodes)
        for name in used:
            for values in regimes:
                nudged = (
                    values.replacing({name: values[name] + side * NUDGE * (abs(values[name]) or NUDGE)})
                    for side in (-1, 1)
                )
                if columns is None or any(
                    np.any(test.evaluate(columns, values) != test.evaluate(columns, other)) for other in nudged
                ):
                    found.add(name)
    return found


def in_conditions(model: Model, more: Iterable[Expression] = ()) -> set[str]:
    """The parameters that any condition reads, in the nodes or in these expressions."""
    expressions = (*(expression for node in model.nodes.values() for expression in node.expressions), *more)
    return {name for whole in expressions for part in whole.walk() if part.is_condition for name in part.parameters}
