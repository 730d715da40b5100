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
from sojourn.engines.exact.passages import _Race
from sojourn.engines.exact.structure import Nodes
from sojourn.markov.numbers import Array, Underflow
from sojourn.model.derivatives import derivative
from sojourn.queries.questions import FirstPassage, LogLikelihood, Mean, Query, Reach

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
    nodes = engine.structure.bearing_on(measure.nodes) if engine.reduces else engine.whole
    with suppress(TooIntricate, Underflow), np.errstate(invalid="ignore"):
        if (table := _by_parts(engine, query, nodes, points, answers)) is not None:
            return Result.of_gradient(table, answers.size, [parameters[name] for name in names])
    return Result(*jointly(nodes))


def _by_parts(engine: "ExactEngine", query: Query, nodes: Nodes, points: Array, answers: Result) -> Array | None:
    measure, names, parameters = query.measure, query.sensitivity, engine.parameters.replacing(query.settings)
    solvers = partial(engine.solver, parameters=parameters)
    if split := engine.split(measure, nodes):
        from sojourn.engines.exact.part_slopes import PartSlopes

        table = PartSlopes(Combination(split, solvers, parameters), names, engine.actions).of(points, answers.value)
        for column, name in enumerate(names) if isinstance(measure, Mean) else ():
            assert isinstance(measure, Mean)
            if terms := [
                replace(t, value=derivative(t.value, name)) for t in measure.terms if name in t.value.parameters
            ]:
                table[..., column] += engine._result(
                    replace(query, measure=replace(measure, terms=tuple(terms))), points
                )
        return table
    if not (isinstance(measure, FirstPassage) and engine.is_large(nodes)) or measure.condition.parameters:
        return None
    if not (isinstance(measure, Reach) or engine.structure.last_time <= measure.start):
        return None
    from sojourn.engines.exact.race_slopes import RaceSlopes

    race = _Race(engine.structure, measure, solvers, parameters, engine.options.tolerance)
    return RaceSlopes(race, names, engine.actions).of(measure, points, answers)
