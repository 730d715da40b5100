"""A fault tree at the end of its mission: its independent parts, its events' importance and its cut sets."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from sojourn.engines.exact.combining import Combination, Split
from sojourn.engines.exact.diagrams import TooIntricate
from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.spaces import Spaces
from sojourn.engines.exact.structure import Nodes
from sojourn.engines.exact.variables import Lone, Variable
from sojourn.engines.protocol import Options, Problem
from sojourn.errors import Place
from sojourn.evidence.times import shown
from sojourn.formats.galileo import Tree
from sojourn.model.expressions import Array, Expression, Values
from sojourn.model.nodes import Model
from sojourn.model.symbolic import all_of, in_state
from sojourn.queries.questions import Probability, Query
from sojourn.trees.cut_sets import CutSets, Family
from sojourn.trees.families import minimal_sets, with_only
from sojourn.trees.fussell_vesely import fussell_vesely
from sojourn.trees.logic import Logic
from sojourn.trees.report import Table
from sojourn.trees.states import MAX_EVENTS_AT_ONCE, state_chances

IMPORTANCE = ("event", "down", "birnbaum", "criticality", "fussell_vesely", "raw", "rrw")


def down(name: str) -> Expression:
    return in_state(name, 1)


class Analysis:
    def __init__(self, tree: Tree, problem: Problem, options: Options, time: float) -> None:
        self.tree, self.problem, self.options, self.times = tree, problem, options, np.array([time])
        self.engine = ExactEngine(problem, options)
        self.model, self.parameters = self.engine.model, self.engine.parameters
        self.solvers = partial(self.engine.solver, parameters=self.parameters)
        self.split = Split(self.engine.structure, Probability(self.times, False, down(tree.top)))
        self.logic = Logic(self.split, tree, down(tree.top))
        self.notes: list[str] = []
        self._chances = cache(self._lone_chances)

    def importance(self) -> Table:
        rows: list[tuple[Any, ...]] = []
        with np.errstate(divide="ignore", invalid="ignore"):
            for event, chance, given in self._events:
                (up, failed), top = chance, given[1] @ chance
                # The difference is taken between the smaller pair of probabilities, which keeps more digits.
                birnbaum = given[1, 1] - given[1, 0] if top < 0.5 else given[0, 0] - given[0, 1]
                top = top if up and failed else given[1, int(failed > 0)]
                criticality = birnbaum * failed / top if failed else 0.0
                vesely = self._fussell_vesely.get(event, math.nan)
                numbers = failed, birnbaum, criticality, vesely, given[1, 1] / top, top / given[1, 0]
                rows.append((event, *map(float, numbers)))
        rows.sort(key=lambda row: (-np.nan_to_num(row[3]).round(12), row[0]))
        return Table(f"the events at {shown(self.times[0])}, by criticality", IMPORTANCE, rows)

    @cached_property
    def _events(self) -> list[tuple[str, Array, Array]]:
        return list(self._conditionals())

    def _conditionals(self) -> Iterator[tuple[str, Array, Array]]:
        """For each event, the probabilities of its states, and those of the top's (rows) given each (columns)."""
        combination = Combination(self.split, self.solvers, self.parameters)
        chances = [variable.at(self.times, False).value.T for variable in combination.variables]
        by_value = [combination.evaluators[0].conditionals(chances, float(value).__eq__) for value in range(2)]
        for variable, *given in zip(combination.variables, *by_value, strict=True):
            top, part = np.hstack(given).T, min(self.split.home(variable.atoms[0].nodes))
            if isinstance(variable, Lone):
                yield min(part), self._chances(part), top[:, variable.labels]
                continue
            events, nodes = sorted(part & self.tree.events.keys()), frozenset(self.split.members[part])
            outcome = {tuple(values): index for index, values in enumerate(variable.outcomes.tolist())}
            for group in [events] if len(events) <= MAX_EVENTS_AT_ONCE else [[event] for event in events]:
                solver = self.solvers(nodes, watched=frozenset(group).union(*(atom.nodes for atom in variable.atoms)))
                space, mass = solver.posterior.chain.space, state_chances(solver, self.times)[0]
                own = Variable(variable.atoms, space.columns, self.parameters)
                # An outcome that only this space lists is never reached.
                known = [outcome.get(tuple(values), 0) for values in own.outcomes.tolist()]
                weighted = top[:, known][:, space.flat(own.labels)] * mass
                for event in group:
                    is_in = np.eye(2)[space.flat(space.columns[event])]
                    yield event, (chance := mass @ is_in), weighted @ is_in / chance

    def _lone_chances(self, lone: Nodes) -> Array:
        node = self.model.nodes[min(lone)]
        return Lone([down(node.name)], self.model, node, self.parameters).at(self.times, False).value[0]

    @cached_property
    def _fussell_vesely(self) -> dict[str, float]:
        reason = "the tree is dynamic"
        if all(
            min(leaf.condition.nodes) in self.tree.events and len(leaf.part & self.tree.events.keys()) == 1
            for leaf in self.logic.leaves.values()
        ):
            reason = "its gates share too many events"
            with suppress(TooIntricate):
                return self._by_cut_sets()
        self.notes.append(f"fussell_vesely is left empty, since {reason}. Some tools give criticality under that name.")
        return {}

    def _by_cut_sets(self) -> dict[str, float]:
        events = {leaf: min(condition.nodes) for leaf, (_, condition) in self.logic.leaves.items()}
        chances = {event: chance for event, chance, _ in self._events}
        found = fussell_vesely(self.logic, {leaf: chances[event] for leaf, event in events.items()})
        return {event: found[leaf] for leaf, event in events.items()}

    def cut_sets(self, most: int) -> Table:
        search = CutSets(self.logic, cache(self._family))
        found = search.leading(most)
        if not search.is_complete:
            self.notes.append(f"The search for cut sets reached its limit after the leading {len(found)}.")
        rows = [(", ".join(sorted(events)), len(events), chance) for events, chance in found.items()]
        return Table(
            f"the leading minimal cut sets at {shown(self.times[0])}", ("events", "order", "probability"), rows
        )

    def _family(self, leaves: frozenset[int]) -> Family:
        part, goal = self.logic.leaves[min(leaves)].part, all_of(self.logic.leaves[i].condition for i in sorted(leaves))
        if len(part) == 1 and Lone.fits(self.model.nodes[min(part)]):
            return {part: chance} if (chance := float(self._chances(part)[1])) else {}
        model, events = self.model.restricted_to(self.model.ancestors(goal.nodes)), self.tree.events
        sets = minimal_sets(model, self.parameters, events, goal)
        return {failing: self._probability(with_only(model, events, failing), goal) for failing in sets}

    def _probability(self, model: Model, goal: Expression) -> float:
        problem = Problem(self.problem.definition._replace(model=model), Spaces(model))
        query = Query(Probability(self.times, False, goal), "probability", "", Values(), Place())
        return float(ExactEngine(problem, self.options).answer(query).value[0])
