"""The derivatives of a query, through the same reductions as its answer."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sojourn.engines.exact.combining import Combination
from sojourn.engines.exact.diagrams import TooIntricate
from sojourn.engines.exact.gradients import Gradients
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.passages import Race
from sojourn.engines.exact.structure import Nodes
from sojourn.engines.exact.totals import integrated
from sojourn.evidence.observations import Point
from sojourn.markov.numbers import Array, Underflow
from sojourn.model.derivatives import derivative
from sojourn.queries.questions import FirstPassage, LogLikelihood, Mean, Query, Total

if TYPE_CHECKING:
    from sojourn.engines.exact.engine import ExactEngine


def gradient(engine: "ExactEngine", query: Query, points: Array, answers: Result) -> Result:
    """In the shape of the answers, with a last axis for the parameters."""
    measure, names, parameters = query.measure, query.sensitivity, engine.parameters.replacing(query.settings)

    def jointly(nodes: Nodes) -> Array:
        solver = engine.solver(nodes, parameters, engine.stop(measure, nodes), measure.nodes)
        return np.array(
            solver.solve(lambda p: Gradients(engine.model, p, names, engine.actions).of(measure, points, answers))
        )

    if isinstance(measure, LogLikelihood):
        return Result(*sum(map(jointly, engine.observed_parts), np.zeros((3, 1, len(names)))))
    nodes = engine.bearing_on(measure)
    with suppress(TooIntricate, Underflow), np.errstate(invalid="ignore"):
        if (table := _by_parts(engine, query, nodes, points, answers)) is not None:
            return Result.of_gradient(table, answers.size, [parameters[name] for name in names])
    return Result(*jointly(nodes))


def _by_parts(engine: "ExactEngine", query: Query, nodes: Nodes, points: Array, answers: Result) -> Array | None:
    # Parts know only their own nodes' parameters, and not those that weigh a reading.
    weighing = {name for seen in engine.observations if isinstance(seen, Point) for name in seen.slopes}
    if not (weighing.isdisjoint(query.sensitivity) and (split := engine.split(query.measure, nodes))):
        return None
    from sojourn.engines.exact.part_slopes import PartSlopes
    from sojourn.engines.exact.race_slopes import RaceSlopes

    measure, names, parameters = query.measure, query.sensitivity, engine.parameters.replacing(query.settings)
    solvers, tolerance = partial(engine.solver, parameters=parameters), engine.options.tolerance
    if isinstance(measure, FirstPassage):
        race = Race(split, measure, solvers, parameters, tolerance)
        return RaceSlopes(race, names, engine.actions).of(measure, points, answers)
    parts = PartSlopes(Combination(split, solvers, parameters), names, engine.actions)
    if isinstance(measure, Total):
        table = integrated(engine.structure, measure.start, points, parts.of, tolerance)
    else:
        table = parts.of(points)
    if isinstance(measure, Mean | Total):
        for column, name in enumerate(names):
            if terms := tuple(
                replace(t, value=derivative(t.value, name)) for t in measure.terms if name in t.value.parameters
            ):
                table[..., column] += engine._result(replace(query, measure=replace(measure, terms=terms)), points)
    return table
