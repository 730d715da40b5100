"""Long-run answers and their derivatives from ever larger subnetworks: Sturlaugson's EstimateDerivative."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from sojourn.engines.exact.measures import Result
from sojourn.engines.isolation import differences
from sojourn.engines.isolation.reading import earnings, grouped
from sojourn.engines.isolation.refining import Attempt
from sojourn.engines.isolation.subnetwork import Subnetwork
from sojourn.engines.isolation.top_down import SETTLED, TopDown
from sojourn.model.expressions import Array, Values
from sojourn.queries.questions import Distribution, Mean, Probability

Steady = Probability | Distribution | Mean

MAX_STATES = 2**14
ROUNDING = 1e-9


def limits(method: TopDown, most_nodes: float, deadline: float) -> Iterator[Attempt]:
    """Solves with ever larger subnetworks. The attempts have no result yet."""
    limit, before, nothing = method.size(method.asked), None, Result(*np.zeros((3, 0)))
    while limit <= MAX_STATES:
        method.solve(limit, most_nodes, deadline)
        nodes = max(len(method.grouping.names(members)) for members in method.parts)
        if nodes > most_nodes:
            return
        if method.last.members != before:
            yield Attempt(nothing, nodes, is_exact=not method.last.isolated)
        if not method.last.isolated or len(method.grouping.names(method.last.members)) == most_nodes:
            return
        limit, before = limit * 4, method.last.members


def result(method: TopDown, measure: Steady, names: Sequence[str] = ()) -> Result:
    """One row for the value, and then one for its derivative by each of `names`."""
    part, parameters = method.last, method.units.parameters
    columns = method.units.columns(part.digits, measure.nodes, part.size)

    def earned(parameters: Values) -> Array:
        """By sign, answer, slot and state."""
        assert isinstance(measure, Mean)
        return earnings(measure.terms, columns, parameters, part.ends)[:, None]

    weights = part.steady * np.vstack([np.ones(part.size), part.rates[1:]])
    read = partial(grouped, method.grouping.model, columns=columns, parameters=parameters)
    if isinstance(measure, Mean):
        gains, losses = (earned(parameters) * weights).sum(axis=(1, 2, 3))
        value, size = np.array(gains - losses), np.array(gains + losses)
    else:
        value = size = read(measure, mass=part.steady)
    error = (10 * SETTLED if method.convergence else ROUNDING) * size
    if not names:
        return Result(value[None], error[None], size[None])

    if isinstance(measure, Mean):
        amounts = np.subtract(*earned(parameters))
    else:
        amounts = np.zeros((value.size, *part.ends.shape))
        amounts[:, 0] = _marks(measure, method, columns)
    slopes = np.array([_slopes(method, part, each, names) for each in amounts]).T.reshape(len(names), *value.shape)
    direct = frozenset[str]().union(*(term.value.parameters for term in getattr(measure, "terms", ())))
    for row, name in enumerate(names):
        if name in direct:
            slopes[row] += differences.slope(
                lambda x, name=name: (np.subtract(*earned(parameters.replacing({name: x}))) * weights).sum(),  # type: ignore[misc]
                parameters[name],
                1.0,
            )
    sizes = slope_sizes(slopes, [parameters[name] for name in names])
    return Result(
        *map(
            np.concatenate, [(value[None], slopes), (error[None], differences.ERROR * abs(slopes)), (size[None], sizes)]
        )
    )


def slope_sizes(slopes: Array, values: Sequence[float]) -> Array:
    """A derivative is held to the tolerance of the largest elasticity, since a slight one need not be known well."""
    scales = np.abs(values).reshape(-1, *(1,) * (slopes.ndim - 1))
    largest = (abs(slopes) * scales).max(axis=0)
    return np.divide(largest, scales, out=abs(slopes), where=scales > 0)


def _marks(measure: Probability | Distribution, method: TopDown, columns: dict[str, Array]) -> Array:
    """For each number of the answer, the states that count toward it."""
    if isinstance(measure, Probability):
        return measure.condition.evaluate(columns, method.units.parameters)
    sizes = [len(method.grouping.model.nodes[name].states) for name in measure.of]
    return np.ravel_multi_index([columns[name] for name in measure.of], sizes) == np.arange(np.prod(sizes))[:, None]


def _slopes(method: TopDown, part: Subnetwork, amounts: Array, names: Sequence[str]) -> list[float]:
    by_unit = method.slopes(amounts[0] + (amounts * part.rates).sum(axis=0), amounts * part.steady)
    slopes, wanted = defaultdict[str, float](float), set(names)
    for index, family in method.families.items():
        unit = family.unit
        for name in unit.uses & wanted:
            change = differences.slope(
                lambda x, unit=unit, name=name: unit.rates(unit.parameters.replacing({name: x})),  # type: ignore[misc]
                unit.parameters[name],
                1.0,
            )
            slopes[name] += float((family.shaped(change) * by_unit[index]).sum())
    return [slopes[name] for name in names]
