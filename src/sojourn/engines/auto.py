"""The default engine: exact where that fits, and otherwise the sampler that suits the evidence."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.pieces import summands
from sojourn.engines.exact.plan import plan
from sojourn.engines.exact.structure import Nodes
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
        self._seen: dict[Nodes, int] = {}
        self._too_large: dict[tuple[Nodes, bool], str] = {}
        self._collapsed = False

    def expect(self, queries: Sequence[Query]) -> None:
        self._expected = queries

    def check(self) -> None:
        self.exact.check()

    def answer(self, query: Query) -> Reply:
        if not (obstacle := self._obstacle(query)):
            try:
                return self.exact.answer(query)
            except TooLarge as error:
                if self.options.representation != "auto":
                    raise
                obstacle = str(error)
                self._give_up(query, obstacle)
        failures = []
        for sampler in self._able(query):
            try:
                reply = sampler.answer(query)
            except ComputationError as error:
                failures.append(f"By {sampler.name}: {error}")
            else:
                self._collapsed |= bool(failures) and sampler.name == "gibbs"
                return reply
        if not failures and self._basis(query) not in self._too_large:
            return self.exact.answer(query)
        raise (ComputationError if failures else TooLarge)("\n".join([obstacle, *failures]))

    def _give_up(self, query: Query, obstacle: str) -> None:
        """The queries with the same basis will be sampled too, and can share their paths."""
        self._too_large[basis := self._basis(query)] = obstacle
        alike = [other for other in self._expected if self._nodes(other) == basis[0] and self._basis(other) == basis]
        for sampler in self._samplers:
            sampler.expect(alike)

    def plan(self, query: Query) -> Plan:
        exact = plan(self.exact, query)
        obstacle = exact.obstacle or self._too_slow(exact)
        if obstacle and (samplers := self._able(query)):
            return Plan(query.title, samplers[0].name, obstacle=obstacle)
        return exact

    def _obstacle(self, query: Query) -> str:
        """Why not to try the exact engine, if that is known in advance."""
        if self._is_small:
            return ""
        if self._too_large and (known := self._too_large.get(self._basis(query))):
            return known
        is_quick = self.exact.structure.size(self._nodes(query)) <= SURELY_QUICK
        is_quick = is_quick or (bool(query.measure.nodes) and self.exact.states(query.measure) <= SURELY_QUICK)
        return "" if is_quick else self._too_slow(plan(self.exact, query))

    def _too_slow(self, planned: Plan) -> str:
        limit = PATIENCE if self.options.time_limit == math.inf else self.options.time_limit
        return f"an exact answer would take about {planned.seconds:.2g} s" if planned.seconds > limit else ""

    @cached_property
    def _is_small(self) -> bool:
        return self.options.representation != "auto" or self.exact.structure.size(self.exact.whole) <= SURELY_QUICK

    def _basis(self, query: Query) -> tuple[Nodes, bool]:
        """Its nodes, and whether they are solved apart, which may work where solving them together does not."""
        nodes = self._nodes(query)
        return nodes, bool(self.exact.split(query.measure, nodes) or summands(self.exact, query.measure))

    def _nodes(self, query: Query) -> Nodes:
        names, structure = query.measure.nodes, self.exact.structure
        if len(parts := {structure.observed_part.get(name) for name in names}) == 1 and (part := parts.pop()):
            return part
        return structure.bearing_on(names or structure.seen)

    @cached_property
    def _samplers(self) -> list["SamplingEngine"]:
        from sojourn.engines.sampling.gibbs import GibbsEngine
        from sojourn.engines.sampling.simulation import SimulationEngine

        return [kind(self.problem, self.options) for kind in (SimulationEngine, GibbsEngine)]

    def _able(self, query: Query) -> list["SamplingEngine"]:
        """The samplers that can do the job, the likeliest first."""
        if (nodes := self._nodes(query)) not in self._seen:
            self._seen[nodes] = len(self.exact.structure.seen & nodes)
        samplers = self._samplers[: 2 if self._seen[nodes] else 1]
        if self._collapsed or self._seen[nodes] > MUCH_EVIDENCE:
            samplers.reverse()
        return [sampler for sampler in samplers if not sampler.obstacle(query)]
