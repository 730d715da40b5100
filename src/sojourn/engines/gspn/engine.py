"""The exact engine, with its chains taken from a Petri net."""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.online import OnlineEngine
from sojourn.engines.exact.plan import plan
from sojourn.engines.exact.spaces import Spaces
from sojourn.engines.gspn.spaces import NetSpaces
from sojourn.engines.protocol import Options, Problem, Reply
from sojourn.errors import InputError
from sojourn.model.counts import Counts
from sojourn.petri.model import NetModel, PlaceNode
from sojourn.queries.plans import Plan
from sojourn.queries.questions import MAX_ANSWER_SIZE, Distribution, Isolated, Query

_through_nets: WeakKeyDictionary[Spaces, NetSpaces] = WeakKeyDictionary()
"""So that all beliefs of one network share their markings."""


class GspnEngine(ExactEngine):
    def __init__(self, problem: Problem, options: Options) -> None:
        model = problem.definition.model
        if isinstance(model, NetModel) and options.engine not in ("auto", "exact", "gspn", "greatspn"):
            raise InputError.at(
                model.net.source, f"the {options.engine} engine needs a network, and the model is a Petri net; use gspn"
            )
        if not isinstance(problem.spaces, NetSpaces):
            problem = problem._replace(spaces=_through_nets.setdefault(problem.spaces, NetSpaces(model)))
        super().__init__(problem, options)
        self.name = "gspn" if options.engine == "auto" else options.engine

    def answer(self, query: Query) -> Reply:
        model, states = self.model, self.counts_of(query)
        if states:
            self.model = replace(
                model,
                nodes={**model.nodes, **{p: PlaceNode(p, None, query.place, Counts(c)) for p, c in states.items()}},
            )
        try:
            reply = super().answer(query)
        finally:
            self.model = model
        return reply._replace(engine=self.name, states=states)

    def plan(self, query: Query) -> Plan:
        return replace(plan(self, query), engine=self.name)

    def check(self) -> None:
        if isinstance(self.model, NetModel):
            self.solver(self.whole, self.parameters).posterior.chain.space.jumps(self.parameters)
        super().check()

    def counts_of(self, query: Query) -> dict[str, tuple[str, ...]]:
        """The states of the places whose distribution is asked: every count up to the most that each can hold."""
        measure = query.measure
        if not (isinstance(self.model, NetModel) and isinstance(measure, Distribution | Isolated)):
            return {}
        space = self.solver(self.whole, self.parameters.replacing(query.settings)).posterior.chain.space
        sizes = {place: int(space.columns[place].max()) + 1 for place in measure.nodes}
        if measure.points.size * math.prod(sizes.values()) ** (1 + isinstance(measure, Isolated)) > MAX_ANSWER_SIZE:
            raise InputError.at(
                query.place,
                f"the answer would hold more than {MAX_ANSWER_SIZE:,} numbers; ask for fewer places or times",
            )
        return {place: tuple(map(str, range(size))) for place, size in sizes.items()}


class OnlineGspnEngine(GspnEngine, OnlineEngine):
    """For a monitor of a net."""
