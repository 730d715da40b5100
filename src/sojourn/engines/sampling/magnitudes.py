"""The terms of a sum, sorted by how much each adds when it happens.

A catastrophe that no path meets leaves no trace in the spread of the everyday costs, so it is sampled by itself.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sojourn.engines.protocol import Options, Reply
from sojourn.markov.numbers import Estimate
from sojourn.model.expressions import Apply, Expression, Values
from sojourn.model.nodes import RewardTerm
from sojourn.model.symbolic import addends
from sojourn.queries.questions import Mean, Measure, Query, Total

ALIKE = 30
"""A term within this factor of the others cannot escape the paths that meet the tolerance, and still matter."""
ROUGH = 0.2


def magnitude(value: Expression, parameters: Values) -> float:
    """Roughly the most that one of its terms can be."""
    if not value.nodes:
        return abs(float(value.evaluate({}, parameters)))
    if not isinstance(value, Apply) or value.is_condition:
        return 1.0
    first, *rest = sizes = [magnitude(operand, parameters) for operand in value.operands]
    if value.operator == "/":
        return first / (math.prod(rest) or 1.0)
    return math.prod(sizes) if value.operator == "*" else max(sizes)


def by_magnitude(measure: Measure, parameters: Values) -> list[Measure]:
    """Measures that add up to this one. Rates and amounts, whose sizes do not compare, are kept apart."""
    if not isinstance(measure, Mean | Total):
        return [measure]
    terms = (replace(term, value=value) for term in measure.terms for value in addends(term.value))
    sized = [(term.jump is not None, magnitude(term.value, parameters), term) for term in terms]
    groups, ceiling = list[list[RewardTerm]](), (False, -math.inf)
    for is_amount, size, term in sorted(sized, key=lambda entry: entry[:2]):
        if (is_amount, size) > ceiling:
            groups.append([])
            ceiling = is_amount, ALIKE * size
        groups[-1].append(term)
    return [replace(measure, terms=tuple(group)) for group in groups] if len(groups) > 1 else [measure]


def summed(
    query: Query, summands: Sequence[Query], options: Options, solve: Callable[[Query, Options], Reply]
) -> Reply:
    """From independent runs. A rough one of the whole comes first, so that a slight term needs no digits of its own."""
    tolerance, count = options.tolerance, len(summands)
    seeds = np.random.SeedSequence(options.seed).generate_state(count + 1).tolist()
    options = replace(options, time_limit=options.time_limit / (count + 1))
    rough = solve(replace(query, sensitivity=()), replace(options, relative=ROUGH, seed=seeds.pop()))
    sizes = (abs(rough.value) - 2 * rough.error)[rough.value != 0]
    allowed = max(tolerance.absolute, tolerance.relative * sizes.min() if sizes.size else 0.0)
    # Half of the variance allowed is shared out equally, and half by the size of each summand.
    options = replace(options, relative=tolerance.relative / 2**0.5, absolute=allowed / (2 * count) ** 0.5)
    return _added([solve(part, replace(options, seed=seed)) for part, seed in zip(summands, seeds, strict=True)])


def _added(replies: Sequence[Reply]) -> Reply:
    def total(parts: Sequence[Reply | Estimate]) -> Estimate:
        return Estimate(np.sum([part.value for part in parts], 0), np.hypot.reduce([part.error for part in parts]))

    gradients = [reply.gradient or {} for reply in replies]
    gradient = {name: total([each[name] for each in gradients]) for name in gradients[0]}
    value, error = total(replies)[:2]
    caveat = max(reply.caveat for reply in replies)
    return replies[-1]._replace(value=value, error=error, gradient=gradient or None, caveat=caveat)
