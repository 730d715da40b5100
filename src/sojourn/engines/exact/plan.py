"""Estimating the exact engine's work, with no more than a short search for states."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from sojourn import memory
from sojourn.engines.exact.combining import Split
from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.explorer import TooMany
from sojourn.engines.exact.pieces import summands
from sojourn.engines.exact.space import WAY_OUT
from sojourn.engines.exact.spaces import searching_at_most
from sojourn.engines.exact.structure import Nodes
from sojourn.engines.exact.variables import Lone
from sojourn.errors import TooLarge
from sojourn.markov.costs import Cost, Costs
from sojourn.markov.factored import Factored, slowest_rate
from sojourn.markov.operators import Operator
from sojourn.model.expressions import Expression, Values
from sojourn.model.symbolic import in_state
from sojourn.queries.plans import Job, Plan
from sojourn.queries.questions import AtTimes, MeanWait, Measure, Query, WaitQuantiles

SHORT_SEARCH = 100_000
SECONDS_PER_STATE_FOUND, BYTES_PER_STATE_FOUND = 5e-6, 800
PASSES_PER_FIT, PASSES_PER_QUANTILE = 20, 15


def plan(engine: ExactEngine, query: Query) -> Plan:
    nodes, parameters = engine.bearing_on(query.measure), engine.parameters.replacing(query.settings)
    others = [part for part in engine.observed_parts if not part <= nodes]
    terms = summands(engine, query.measure) or [query.measure]
    try:
        jobs = [job for term in terms for job in _jobs(engine, term, parameters)]
        jobs += [_job(engine, part, parameters, Measure(), None) for part in others]
    except TooLarge as error:
        return Plan(query.title, "exact", obstacle=str(error))
    return Plan(query.title, "exact", tuple(jobs), len(engine.whole.difference(nodes, *others)))


def _jobs(engine: ExactEngine, measure: Measure, parameters: Values) -> Iterator[Job]:
    if split := engine.split(measure, nodes := engine.bearing_on(measure)):
        for part, members in split.members.items():
            if split.is_lone(part):
                yield _closed_form(split, part, parameters)
            else:
                yield _job(engine, frozenset(members), parameters, measure, None)
    elif nodes:
        yield _job(engine, nodes, parameters, measure, engine.stop(measure, nodes))


def _closed_form(split: Split, nodes: Nodes, parameters: Values) -> Job:
    node = split.model.nodes[min(nodes)]
    rates = Lone([in_state(node.name, 1)], split.model, node, parameters).entering
    slowest = float(rates.min(initial=math.inf, where=rates > 0))
    return Job(tuple(nodes), 2, False, float(rates.max()), slowest, 0.0, "a closed form", 1e-4, 0)


def _job(engine: ExactEngine, nodes: Nodes, parameters: Values, measure: Measure, stop: Expression | None) -> Job:
    names = tuple(sorted(nodes, key=engine.model.position.__getitem__))
    try:
        with searching_at_most(SHORT_SEARCH):
            posterior = engine.solver(
                nodes, parameters, stop, measure.nodes if measure.nodes <= nodes else None
            ).posterior
    except TooMany:
        seconds, size = SHORT_SEARCH * SECONDS_PER_STATE_FOUND, SHORT_SEARCH * BYTES_PER_STATE_FOUND
        return Job(names, SHORT_SEARCH, True, math.nan, math.nan, math.nan, "", seconds, size)

    space, stretches = posterior.chain.space, [moment.stretch for moment in posterior.moments]
    jumps = space.jumps(stretches[0].parameters)
    fastest, slowest = _fastest_exit(jumps), slowest_rate(jumps)
    points = np.ravel(measure.points) if not isinstance(measure, WaitQuantiles) else np.array([1 / slowest, math.inf])
    known = posterior.times[posterior.last_informative]
    horizon = float(points.max(initial=known, where=points < math.inf))
    # A window has a second vector for what has been earned, and evidence after a time needs the backward pass.
    smooths = points.min() < known and not getattr(measure, "past", False)
    layers = max(math.prod(stretch.layers) for stretch in stretches) * (
        1 + (smooths and not isinstance(measure, AtTimes))
    )
    costs = Costs(space.size * layers, jumps.entries * layers, fastest, jumps.is_matrix_free)
    passes = 1 + smooths + PASSES_PER_FIT * (len(posterior.uncertain) > 1)
    passes += PASSES_PER_QUANTILE * measure.points.size * isinstance(measure, WaitQuantiles)

    steps = []
    if durations := [b - a for a, b in pairwise([*(time for time in posterior.times if time < horizon), horizon])]:
        steps.append(costs.cheapest(durations))
    if points.max() == math.inf or isinstance(measure, MeanWait):
        steps.append(costs.long_run())
    peak = max(steps, key=lambda cost: cost.bytes, default=Cost(0, 16 * space.size, "the start alone"))
    memory.require(peak.bytes, f"{peak.method} on {costs.states:,} states", WAY_OUT)
    method = ", then ".join(cost.method for cost in steps) or peak.method
    seconds = 1e-3 + passes * sum(cost.seconds for cost in steps)
    return Job(names, space.size, False, fastest, slowest, horizon, method, seconds, peak.bytes)


def _fastest_exit(jumps: Operator) -> float:
    """The greatest total rate out of a state, or a ceiling on it."""
    if not isinstance(jumps, Factored):
        return float(jumps.row_sums().max())
    by_axis: dict[int, Any] = defaultdict(float)
    for move in jumps.moves:
        by_axis[move.axis] = by_axis[move.axis] + move.rates
    return float(sum(np.max(rates) for rates in by_axis.values()))
