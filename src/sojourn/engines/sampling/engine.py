"""What the two sampling engines share: turning queries into runs, and runs into replies."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar, NamedTuple, NoReturn

import numpy as np

from sojourn.engines.exact import isolating
from sojourn.engines.exact.space import Recent
from sojourn.engines.exact.structure import Structure
from sojourn.engines.protocol import Options, Problem, Reply
from sojourn.engines.sampling import horizons, magnitudes
from sojourn.engines.sampling.budget import Budget, Found, Slopes
from sojourn.engines.sampling.converging import Judge, Unmet
from sojourn.engines.sampling.readings import is_endless
from sojourn.engines.sampling.setting import Setting
from sojourn.errors import ComputationError, Fault, InputError
from sojourn.evidence.actions import restricted
from sojourn.markov.numbers import Estimate
from sojourn.model.expressions import Array, Values
from sojourn.queries.questions import (
    AtTimes,
    InfiniteAnswer,
    Isolated,
    LogLikelihood,
    MeanWait,
    Measure,
    Query,
    WaitQuantiles,
)


class Piece(NamedTuple):
    """A measure that one run can answer, given what was known at `cut`."""

    measure: Measure
    parameters: Values
    cut: float

    @property
    def is_plain(self) -> bool:
        return not isinstance(self.measure, WaitQuantiles | MeanWait) and not is_endless(self.measure)


class SamplingEngine:
    name: ClassVar[str]

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options = problem, replace(options, engine=self.name)
        self.model, self.parameters = problem.definition.model, problem.definition.parameters
        self._expected: dict[Query, None] = {}
        self._found: dict[Piece, Found] = {}
        self._pieces: dict[Query, list[Piece]] = {}
        self._settings = Recent(4)
        self._checked: set[Values] = set()

    def run(
        self, setting: Setting, budget: Budget, measures: Sequence[Measure], judge: Judge | None = None
    ) -> list[Found]:
        """The measures' times are ascending and finite."""
        raise NotImplementedError

    def obstacle(self, query: Query) -> str:
        """Why this engine cannot answer, if it cannot."""
        raise NotImplementedError

    def alone(self, setting: Setting, budget: Budget, measure: Measure) -> Found:
        """Any one measure, with a last time or without."""
        run = partial(self.run, setting, budget)
        if isinstance(measure, WaitQuantiles):
            return horizons.quantiles(run, setting, measure, budget)
        return horizons.endless(run, setting, measure, budget) if is_endless(measure) else run([measure])[0]

    def in_one_pass(self, pieces: Sequence[Piece], budget: Budget) -> dict[Piece, Found]:
        """Those of one query's pieces that the engine can find together, though their cuts differ."""
        return {}

    def slopes(self, setting: Setting, budget: Budget, measure: Measure, found: Found) -> Slopes:
        """By the parameters that the setting varies, for an engine that sees no obstacle to that."""
        raise NotImplementedError

    def expect(self, queries: Sequence[Query]) -> None:
        self._expected = dict.fromkeys(query for query in queries if len(self._summands(query)) == 1)

    def _summands(self, query: Query) -> list[Query]:
        measures = magnitudes.by_magnitude(query.measure, self.parameters.replacing(query.settings))
        return [replace(query, measure=measure) for measure in measures]

    def check(self) -> None:
        """Look for a path that meets the evidence."""
        self.run(self.setting(frozenset(self.model.nodes), self.parameters), Budget(self.options), [])

    def answer(self, query: Query) -> Reply:
        if obstacle := self.obstacle(query):
            raise InputError.at(query.place, obstacle)
        if len(summands := self._summands(query)) == 1:
            return self._whole(query)
        return magnitudes.summed(
            query, summands, self.options, lambda part, options: type(self)(self.problem, options)._whole(part)
        )

    def _whole(self, query: Query) -> Reply:
        budget, measure = Budget(self.options), query.measure
        try:
            self._check_apart(query)
            self._found |= self.in_one_pass([piece for piece in self.pieces(query) if piece.is_plain], budget)
            parts = [self._solved(piece, query, budget) for piece in self.pieces(query)]
            found = Found.of(
                (np.concatenate(column) for column in zip(*(part[:3] for part in parts), strict=True)),
                parts[-1].diagnostics,
            )
            slopes = [
                self._slopes(*pair, query, budget)
                for pair in zip(self.pieces(query), parts, strict=True)
                if query.sensitivity
            ]
        except ComputationError as error:
            self._fail(query, error)
        finally:
            for piece in self._pieces.pop(query, ()):
                self._found.pop(piece, None)
            self._expected.pop(query, None)
        caveat = ""
        if (found.shortfall(budget.tolerance) > 1).any() or any(part.shortfall > 1 for part in slopes):
            caveat = "stopped at the time limit, before meeting the tolerance"
        points, order = np.unique(measure.points, return_inverse=True)
        if isinstance(measure, Isolated):
            found = self._isolated(measure, points, found)

        def shaped(*parts: Array) -> Estimate:
            return Estimate(*(part.reshape(points.size, -1)[order.reshape(measure.points.shape)] for part in parts))

        rows = np.concatenate([part[:2] for part in slopes], axis=1).transpose(2, 0, 1) if slopes else ()
        gradient = {name: shaped(*row) for name, row in zip(query.sensitivity, rows, strict=True)}
        value, error_ = shaped(*found[:2])[:2]
        return Reply(value, error_, self.name, gradient or None, caveat, found.diagnostics)

    def _slopes(self, piece: Piece, found: Found, query: Query, budget: Budget) -> Slopes:
        """In each parameter's own units."""
        if np.isinf(found.value).any():
            raise InfiniteAnswer("the answer is infinite, so it has no derivatives")
        setting = self.setting(self._nodes(piece), piece.parameters, piece.cut).varying(query.sensitivity)
        value, error, shortfall = self.slopes(setting, budget, piece.measure, found)
        return Slopes(value / setting.scales, error / setting.scales, shortfall)

    def _check_apart(self, query: Query) -> None:
        """Evidence that does not bear on the query must still be possible."""
        if (parameters := self.parameters.replacing(query.settings)) not in self._checked:
            structure = self._structure(math.inf)
            if query.measure.nodes and (apart := structure.seen - structure.bearing_on(query.measure.nodes)):
                self.run(self.setting(apart, parameters), Budget(self.options), [])
            self._checked.add(parameters)

    @staticmethod
    def _fail(query: Query, error: ComputationError) -> NoReturn:
        raise type(error)(str(Fault(query.place, str(error)))) from None

    def pieces(self, query: Query) -> list[Piece]:
        """In the order of the query's distinct points."""
        if query not in self._pieces:
            measure, parameters = query.measure, self.parameters.replacing(query.settings)
            points = np.unique(measure.points)
            parts: Sequence[Measure] = [measure]
            if isinstance(measure, Isolated):
                parts = [part for _, _, part in isolating.ingredients(self.model.nodes[measure.node], measure, points)]
            self._pieces[query] = [piece for part in parts for piece in self._split(part, points, parameters)]
        return self._pieces[query]

    def _split(self, measure: Measure, points: Array, parameters: Values) -> Iterator[Piece]:
        if not hasattr(measure, "times"):
            whole = replace(measure, levels=points) if isinstance(measure, WaitQuantiles) else measure
            yield Piece(whole, parameters, math.inf)
            return
        cuts: dict[tuple[float, bool], list[float]] = defaultdict(list)
        for time in points.tolist():
            past = isinstance(measure, AtTimes) and measure.past
            cuts[self._known_at(time) if past else math.inf, time == math.inf].append(time)
        for (cut, _), times in cuts.items():
            yield Piece(replace(measure, times=np.array(times)), parameters, cut)  # type: ignore[call-arg]

    def _known_at(self, time: float) -> float:
        """The latest time with the same evidence behind it as this one, so that such times can share a run."""
        starts, ends = self._spans
        if not (ends > time).any():
            return math.inf
        return time if ((starts <= time) & (time < ends)).any() else math.nextafter(starts[starts > time].min(), -1)

    @cached_property
    def _spans(self) -> Array:
        return np.array([(o.start, o.end) for o in self.problem.observations]).reshape(-1, 2).T

    def _solved(self, piece: Piece, query: Query, budget: Budget) -> Found:
        if piece in self._found:
            return self._found[piece]
        if not piece.is_plain:
            return self.alone(self.setting(self._nodes(piece), piece.parameters, piece.cut), budget, piece.measure)
        owners = {piece: query}
        for other in (query, *self._expected):
            for each in () if self.obstacle(other) else self.pieces(other):
                if each[1:] == piece[1:] and each.is_plain and each not in self._found and self._shares(each, piece):
                    owners.setdefault(each, other)
        batch = list(owners)
        setting = self.setting(frozenset[str]().union(*map(self._nodes, batch)), piece.parameters, piece.cut)
        if (questions := len(set(owners.values()))) > 1:
            budget = Budget(self.options, questions)
        try:
            self._found.update(zip(batch, self.run(setting, budget, [each.measure for each in batch]), strict=True))
        except Unmet as error:
            if (culprit := owners[batch[error.position]]) is query:
                raise
            del self._expected[culprit]
            return self._solved(piece, query, Budget(self.options))
        return self._found[piece]

    def _shares(self, piece: Piece, other: Piece) -> bool:
        """Whether the two are alike enough in length that neither slows the other much."""
        known = self._spans.max(initial=0.0)
        first, second = sorted(max(known, each.measure.points.max()) for each in (piece, other))
        if any(isinstance(each.measure, LogLikelihood) for each in (piece, other)):
            return False
        return second <= 10 * first

    def _nodes(self, piece: Piece) -> frozenset[str]:
        return self._structure(piece.cut).seen if isinstance(piece.measure, LogLikelihood) else piece.measure.nodes

    def _structure(self, cut: float) -> Structure:
        seen = [observation for observation in self.problem.observations if observation.start <= cut]
        return self._settings.get(cut, lambda: Structure(self.model, self.parameters, seen, self.problem.actions))

    def bearing_on(self, names: frozenset[str], cut: float = math.inf) -> frozenset[str]:
        return self._structure(cut).bearing_on(names or frozenset([next(iter(self.model.nodes))]))

    def setting(self, names: frozenset[str], parameters: Values, cut: float = math.inf) -> Setting:
        """Of the nodes that bear on these."""
        nodes = self.bearing_on(names, cut)
        key: Hashable = nodes, parameters, cut

        def make() -> Setting:
            seen = [o for o in self.problem.observations if o.start <= cut and o.node in nodes]
            actions = restricted(self.problem.actions, nodes)
            return Setting(self.model.restricted_to(nodes), parameters, seen, actions, max(cut, 0.0))

        return self._settings.get(key, make)

    def _isolated(self, measure: Isolated, times: Array, found: Found) -> Found:
        node, rows = self.model.nodes[measure.node], iter(np.reshape(found[:3], (3, -1, times.size)).swapaxes(0, 1))
        table = isolating.tables(node, measure, times, lambda *_: tuple(next(rows)))
        return Found.of(isolating.intensities(node, measure, times, table), found.diagnostics)
