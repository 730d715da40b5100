"""The exact engine: splits a question into the parts that bear on it, solves those, and holds it to the tolerance."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from sojourn.engines.exact.combining import Split, combined
from sojourn.engines.exact.measures import Result, compute
from sojourn.engines.exact.passages import passage_by_parts, passage_split
from sojourn.engines.exact.pieces import added, factors, multiplied, suffices, summands
from sojourn.engines.exact.posterior import Impossible
from sojourn.engines.exact.solver import Solver, prepared
from sojourn.engines.exact.space import Recent
from sojourn.engines.exact.structure import Nodes, Structure
from sojourn.engines.exact.totals import rate_split, total_by_parts
from sojourn.engines.protocol import Options, Problem, Reply
from sojourn.errors import ComputationError, Fault, InputError
from sojourn.evidence.actions import restricted
from sojourn.evidence.compiling import compile_timeline
from sojourn.evidence.observations import Observation
from sojourn.markov import bases
from sojourn.markov.numbers import Estimate, Tolerance
from sojourn.model.expressions import Array, Expression, Values
from sojourn.queries.questions import (
    AtTimes,
    Distribution,
    FirstPassage,
    InfiniteAnswer,
    LogLikelihood,
    Measure,
    Query,
    Total,
)

T = TypeVar("T")

WORTH_REDUCING = 256
"""A model with no more joint states than this is solved whole, once for all its queries."""


class ExactEngine:
    def __init__(self, problem: Problem, options: Options) -> None:
        self.spaces = problem.spaces
        self.model = problem.spaces.model
        self.parameters = parameters = problem.definition.parameters
        self.observations = observations = problem.observations
        self.actions = actions = problem.actions
        self.options = options
        self.structure = Structure(self.model, parameters, observations, actions)
        self.whole = frozenset(self.model.nodes)
        self.reduces = options.representation == "auto" and self.structure.size(self.whole) > WORTH_REDUCING
        self.observed_parts = self.structure.observed_parts if self.reduces else [self.whole]
        self._observations_of = _finder(observations, lambda observation: [observation.node])
        self._actions_on = _finder(actions, lambda a: [None] if a.effect.settings else dict(a.effect.do))
        self._solvers = Recent(8 + len(self.observed_parts))
        self._checked: set[Values] = set()

    def answer(self, query: Query) -> Reply:
        result, gradient = partial(self._result, query), partial(self._gradient, query)
        with bases.keeping() if query.sensitivity else nullcontext():
            return answered(query, self.options.tolerance, self.observations, result, gradient)

    def check(self) -> None:
        """Also refuses instant moves that never settle, even among nodes that no observation bears on."""
        self.check_evidence(self.parameters)
        for part in self.structure.restless_parts:
            self.solver(part, self.parameters).posterior.chain.space.jumps(self.parameters)

    def _result(self, query: Query, points: Array) -> Result:
        measure, parameters = query.measure, self.parameters.replacing(query.settings)
        solver = partial(self.solver, parameters=parameters)
        if isinstance(measure, LogLikelihood):
            self.check_evidence(parameters)
            results = [
                solver(part, watched=frozenset()).solve(lambda p: compute(self.model, p, measure, points))
                for part in self.observed_parts
            ]
            return Result(*np.reshape(results, (-1, 3, 1)).sum(axis=0))
        if (result := self._from_pieces(query, points)) and suffices(self, measure, result):
            return result
        split = self.split(measure, nodes := self.bearing_on(measure))
        self.check_evidence(parameters, frozenset() if split else nodes)
        if split:
            job = solver, parameters, self.options.tolerance, points
            if isinstance(measure, FirstPassage):
                result = passage_by_parts(split, measure, *job)
            elif isinstance(measure, Total):
                result = total_by_parts(split, measure, *job)
            else:
                result = combined(split, solver, parameters, points)
            if result:
                return result
        joint = solver(nodes, stop=self.stop(measure, nodes), watched=measure.nodes)
        return joint.solve(lambda p: compute(self.model, p, measure, points))

    def _from_pieces(self, query: Query, points: Array) -> Result | None:
        def results(pieces: Sequence[Measure]) -> list[Result]:
            return [self._result(replace(query, measure=piece), points) for piece in pieces]

        if isinstance(query.measure, Distribution) and (margins := factors(self, query.measure)):
            return multiplied(self.model, query.measure.of, margins, results(margins))
        return added(results(terms)) if (terms := summands(self, query.measure)) else None

    def _gradient(self, query: Query, points: Array, answers: Result) -> Result:
        from sojourn.engines.exact.differentiating import gradient

        terms = [replace(query, measure=summand) for summand in summands(self, query.measure)]
        results = [self._result(term, points) for term in terms]
        if terms and suffices(self, query.measure, added(results)):
            total = added([self._gradient(term, points, result) for term, result in zip(terms, results, strict=True)])
            if total.meets(self.options.tolerance):
                return total
        return gradient(self, query, points, answers)

    def is_large(self, nodes: Nodes) -> bool:
        return self.reduces and self.structure.size(nodes) > WORTH_REDUCING

    def bearing_on(self, measure: Measure) -> Nodes:
        return self.structure.bearing_on(measure.nodes) if self.reduces else self.whole

    def split(self, measure: Measure, nodes: Nodes) -> Split | None:
        """The independent parts of the nodes that bear on the measure, if it is worth finding from them."""
        if not self.is_large(nodes):
            return None
        if isinstance(measure, FirstPassage):
            return passage_split(self.structure, measure)
        if isinstance(measure, Total):
            return rate_split(self.structure, measure)
        split = Split(self.structure.at_one_time(measure.nodes), measure) if isinstance(measure, AtTimes) else None
        return split if split and split.applies else None

    def states(self, measure: Measure) -> int:
        """A ceiling on the states that the measure is found from."""
        split = self.split(measure, nodes := self.bearing_on(measure))
        return sum(map(split.structure.size, split.members.values())) if split else self.structure.size(nodes)

    def stop(self, measure: Measure, nodes: Nodes) -> Expression | None:
        if self.reduces and isinstance(measure, FirstPassage):
            return self.structure.stop(measure.start, measure.condition, nodes)
        return None

    def check_evidence(self, parameters: Values, about_to_solve: Nodes = frozenset()) -> None:
        """Refuse impossible evidence, even where it does not bear on the question."""
        if parameters in self._checked or self.observed_parts == [about_to_solve]:
            return
        others = [part for part in self.observed_parts if not part <= about_to_solve]
        errors = []
        for part in others and ([*others, about_to_solve] if about_to_solve & self.structure.observed else others):
            try:
                self.solver(part, parameters, watched=frozenset()).solve(prepared)
            except Impossible as error:
                errors.append(error)
        if errors:
            raise min(errors, key=lambda error: error.time)
        if others:
            self._checked.add(parameters)

    def solver(
        self, nodes: Nodes, parameters: Values, stop: Expression | None = None, watched: Nodes | None = None
    ) -> Solver:
        """With `watched`, only those nodes and the observed ones may be asked about, which lets states merge."""
        watched = nodes & watched | nodes & self.structure.seen if self.reduces and watched is not None else None
        watched = watched if watched is not None and self.spaces.can_merge(nodes, watched) else None

        def make() -> Solver:
            observations, actions = self._observations_of(nodes), restricted(self._actions_on([None, *nodes]), nodes)
            moments = compile_timeline(self.model.restricted_to(nodes), parameters, observations, actions)
            space = self.spaces.of(
                nodes, (a.effect for a in actions), parameters, self.options.representation, stop, watched
            )
            parts = max(1, len(self.model.nodes) // max(1, len(nodes)))
            return Solver(space, parameters, moments, self.options, len(moments) * parts)

        return self._solvers.get((nodes, parameters, stop, watched), make)


def _finder(items: Sequence[T], keys_of: Callable[[T], Iterable[Hashable]]) -> Callable[[Iterable[Hashable]], list[T]]:
    """Gives the items that have any of some keys, in their order, without a look at the others."""
    places = defaultdict(list)
    for index, item in enumerate(items):
        for key in keys_of(item):
            places[key].append(index)
    return lambda keys: [items[index] for index in sorted({index for key in keys for index in places.get(key, ())})]


def answered(
    query: Query,
    tolerance: Tolerance,
    observations: Sequence[Observation],
    result_at: Callable[[Array], Result],
    gradient_at: Callable[[Array, Result], Result] | None = None,
) -> Reply:
    """The answer in the shape and order of the query's points, if it meets the tolerance."""
    if isinstance(query.measure, LogLikelihood) and (stated := next((o for o in observations if o.is_uncertain), None)):
        raise InputError.at(
            query.place,
            f"there is no log_likelihood under Jeffrey's rule, which '{stated}' uses: it states posterior "
            "probabilities, not an event. Give a noisy reading as 'likelihood'",
        )
    asked = query.measure.points
    points, order = np.unique(asked, return_inverse=True) if asked.ndim else (asked[None], 0)
    result = _held(query, tolerance, "the answer", result_at(points))
    gradient = {}
    if query.sensitivity and gradient_at:
        if np.isinf(result.value).any():
            message = "the answer is infinite, so it has no derivative; leave out 'sensitivity'"
            raise InfiniteAnswer(str(Fault(query.place, message)))
        by_name = np.moveaxis(np.array(gradient_at(points, result)), -1, 0)
        for name, table in zip(query.sensitivity, by_name, strict=True):
            value, error, _ = _held(query, tolerance, f"the derivative by {name}", Result(*table))
            gradient[name] = Estimate(value[order] + 0.0, error[order])
    return Reply(result.value[order], result.error[order], "exact", gradient)


def _held(query: Query, tolerance: Tolerance, what: str, result: Result) -> Result:
    if np.isnan(result.value).any():
        raise ComputationError(str(Fault(query.place, f"{what} does not exist")))
    if not result.meets(tolerance):
        worst = np.argmax(np.nan_to_num(result.error / tolerance.allowed(result.size), nan=np.inf))
        message = (
            f"{what} is {result.value.flat[worst]:.10g} with an error of up to {result.error.flat[worst]:.2g}, "
            "which misses the tolerance. Loosen 'tolerance', or set 'absolute_tolerance'"
        )
        raise ComputationError(str(Fault(query.place, message)))
    return result
