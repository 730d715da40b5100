"""Long-run answers and their derivatives from ever larger subnetworks: Sturlaugson's EstimateDerivative."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np

from sojourn.engines.exact.measures import Result
from sojourn.engines.isolation import differences
from sojourn.engines.isolation.reading import earnings, grouped, marked
from sojourn.engines.isolation.refining import Attempt
from sojourn.engines.isolation.top_down import TopDown
from sojourn.markov.numbers import EPS
from sojourn.model.expressions import Array
from sojourn.queries.questions import Distribution, Mean, Probability

Steady = Probability | Distribution | Mean

MAX_STATES = 2**16
FIRST_STATES, FIRST_TOTAL = 128, 4096
"""Where subnetworks are few, even the first are large enough to hold most shared ancestors."""
GROWTH = 4
"""Of the states that a subnetwork may have, from one attempt to the next."""
WEIGHTS = (1.0, 1.0, 0.5)
"""An attempt tries only some of what lies outside, so the one before it weighs as much in the error."""
SLOPE_ERROR = 2 * differences.STEP


def limits(method: TopDown, most_nodes: float, deadline: float) -> Iterator[Attempt]:
    """Solves with ever larger subnetworks. The attempts have no result yet."""
    before, nothing, families = None, Result(*np.zeros((3, 0))), method.families.values()
    growth = max(GROWTH, *(family.shape[0] for family in families))
    # Below the size of the families, growth would change little or nothing, and pass for convergence.
    limit = max(method.size(method.asked), *(family.weights.size for family in families))
    limit = max(limit, min(FIRST_STATES, FIRST_TOTAL // method.solves, int(2 ** min(most_nodes, 30)) // growth**2))
    while limit <= MAX_STATES:
        method.solve(limit, most_nodes, deadline)
        nodes = max(len(method.grouping.names(members)) for members in method.parts)
        if nodes > most_nodes or method.last.members == before:
            return
        yield Attempt(nothing, nodes, not method.last.isolated, outlook=method.outlook, weights=WEIGHTS)
        limit, before = limit * growth, method.last.members


def solver(method: TopDown, names: Sequence[str] = (), replaced: Collection[str] = ()) -> Callable[..., Result]:
    """`result` with an axis for its one time. Nothing depends on the first values of parameters that get `replaced`."""
    kept = np.array([1.0, *(name not in replaced for name in names)])
    return lambda measure, _: Result(*((part.T * kept).T[None] for part in result(method, measure, names)))


def result(method: TopDown, measure: Steady, names: Sequence[str] = ()) -> Result:
    """One row for the value, and then one for its derivative by each of `names`."""
    part, parameters, model = method.last, method.units.parameters, method.grouping.model
    columns = method.units.columns(part.digits, measure.nodes, part.size)
    speeds = np.vstack([np.ones(part.size), part.rates[1:]])

    def earned(name: str, value: float) -> Array:
        terms = measure.terms if isinstance(measure, Mean) else ()
        amounts = np.subtract(*earnings(terms, columns, parameters.replacing({name: value}), part.ends))
        return (amounts * speeds).sum(axis=0) @ part.steady

    # Probabilities sum to 1 whatever their errors, so only the spread about the mean counts.
    if isinstance(measure, Mean):
        both = earnings(measure.terms, columns, parameters, part.ends)
        gains, losses = (both * speeds).sum(axis=1)
        value, size = np.array((gains - losses) @ part.steady), np.array((gains + losses) @ part.steady)
        spread = abs(gains - losses - value) @ part.steady
    else:
        value = size = grouped(model, measure, columns, parameters, part.steady)
        spread = 2 * value * abs(1 - value)
    rows = np.array([value, method.error * spread + 8 * EPS * size, size])[:, None]
    if not names:
        return Result(*rows)

    if isinstance(measure, Mean):
        amounts, direct = [both[0] - both[1]], frozenset[str]().union(*(t.value.parameters for t in measure.terms))
    else:
        first_slot = np.eye(len(part.ends), 1)
        amounts, direct = [first_slot * marks for marks in marked(model, measure, columns, parameters)], frozenset()
    slopes = np.array([_slopes(method, each, names) for each in amounts]).T.reshape(len(names), *value.shape)
    for row, name in enumerate(names):
        if name in direct:
            slopes[row] += differences.slope(partial(earned, name), parameters[name], abs(parameters[name]) or 1.0)
    units = (family.unit for family in method.families.values())
    sizes = differences.slope_sizes(slopes, differences.scales(units, names, [parameters[name] for name in names]))
    return Result(*np.concatenate([rows, [slopes, SLOPE_ERROR * sizes, sizes]], axis=1))


def _slopes(method: TopDown, amounts: Array, names: Sequence[str]) -> list[float]:
    """Of the long-run rate at which `amounts` accrue, which are by slot and state of the last subnetwork."""
    part, slopes, wanted = method.last, defaultdict[str, float](float), set(names)
    by_unit = method.slopes(amounts[0] + (amounts * part.rates).sum(axis=0), amounts * part.steady)
    for index, family in method.families.items():
        for name in family.unit.uses & wanted:
            slopes[name] += float((family.shaped(differences.rate_slopes(family.unit, name)) * by_unit[index]).sum())
    return [slopes[name] for name in names]
