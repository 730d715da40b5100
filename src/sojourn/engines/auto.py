"""The default engine: exact where that fits, and otherwise the sampler that suits the evidence."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.plan import plan
from sojourn.engines.protocol import Options, Problem, Reply
from sojourn.errors import ComputationError, TooLarge
from sojourn.queries.plans import Plan
from sojourn.queries.questions import Query

if TYPE_CHECKING:
    from sojourn.engines.sampling.engine import SamplingEngine

SURELY_QUICK = 2**20
"""Joint states. Up to here it is not worth estimating the exact engine's time."""
PATIENCE = 3600.0
"""Seconds that an exact answer may be expected to take, unless the user sets a time limit."""
MUCH_EVIDENCE = 30
"""Observed nodes. With more, the weights of importance sampling seldom hold up."""


class AutoEngine:
    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options = problem, options
        self.exact = ExactEngine(problem, options)
        self._expected: Sequence[Query] = ()
        self._samplers: dict[str, SamplingEngine] = {}
        self._too_large: dict[frozenset[str], str] = {}
        self._collapsed = False

    def expect(self, queries: Sequence[Query]) -> None:
        self._expected = queries

    def check(self) -> None:
        self.exact.check()

    def answer(self, query: Query) -> Reply:
        obstacle = self._obstacle(query)
        if not obstacle:
            try:
                return self.exact.answer(query)
            except TooLarge as error:
                if self.options.representation != "auto":
                    raise
                obstacle = self._too_large[self._nodes(query)] = str(error)
        failures = []
        for sampler in self._able(query):
            sampler.expect(
                [other for other in self._expected if self._nodes(other) in self._too_large or other is query]
            )
            try:
                reply = sampler.answer(query)
            except ComputationError as error:
                failures.append(f"By {sampler.name}: {error}")
                continue
            self._collapsed |= bool(failures) and sampler.name == "gibbs"
            self._expected = [other for other in self._expected if other is not query]
            return reply
        if not failures and self._nodes(query) not in self._too_large:
            return self.exact.answer(query)
        raise (ComputationError if failures else TooLarge)("\n".join([obstacle, *failures]))

    def plan(self, query: Query) -> Plan:
        exact = plan(self.exact, query)
        obstacle = exact.obstacle or self._too_slow(exact)
        with suppress(IndexError):
            if obstacle:
                return Plan(query.title, self._able(query)[0].name, obstacle=obstacle)
        return exact

    def _obstacle(self, query: Query) -> str:
        """Why not to try the exact engine, if that is known in advance."""
        if self._is_small:
            return ""
        nodes = self._nodes(query)
        if nodes in self._too_large or self.exact.structure.size(nodes) <= SURELY_QUICK:
            return self._too_large.get(nodes, "")
        planned = plan(self.exact, query)
        return self._too_slow(planned)

    def _too_slow(self, planned: Plan) -> str:
        limit = PATIENCE if self.options.time_limit == math.inf else self.options.time_limit
        return f"an exact answer would take about {planned.seconds:.2g} s" if planned.seconds > limit else ""

    @cached_property
    def _is_small(self) -> bool:
        return self.options.representation != "auto" or self.exact.structure.size(self.exact.whole) <= SURELY_QUICK

    def _nodes(self, query: Query) -> frozenset[str]:
        return self.exact.structure.bearing_on(query.measure.nodes)

    def _able(self, query: Query) -> list["SamplingEngine"]:
        """The samplers that can do the job, the likeliest first."""
        from sojourn.engines.sampling.gibbs import GibbsEngine
        from sojourn.engines.sampling.simulation import SimulationEngine

        seen = self.exact.structure.seen & self._nodes(query)
        kinds = [SimulationEngine, GibbsEngine] if seen else [SimulationEngine]
        for kind in kinds:
            self._samplers.setdefault(kind.name, kind(self.problem, replace(self.options, engine=kind.name)))
        if self._collapsed or len(seen) > MUCH_EVIDENCE:
            kinds.reverse()
        return [sampler for kind in kinds if not (sampler := self._samplers[kind.name]).obstacle(query)]
