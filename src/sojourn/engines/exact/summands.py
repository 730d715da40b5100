"""An expected sum as the sum of its terms' expectations, each of which rests on fewer nodes than the whole."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

from sojourn.engines.exact.structure import Nodes
from sojourn.model.nodes import RewardTerm
from sojourn.model.symbolic import addends
from sojourn.queries.questions import Mean, Query, Total

if TYPE_CHECKING:
    from sojourn.engines.exact.engine import ExactEngine

MAX_STATES = 2**40
"""Past this the ceilings on states say nothing of which way is cheaper."""


def summands(engine: "ExactEngine", query: Query) -> list[Query]:
    """Queries whose answers add up to this one's. None unless they have fewer states between them."""
    measure = query.measure
    if not isinstance(measure, Mean | Total):
        return []
    terms = [replace(term, value=value) for term in measure.terms for value in addends(term.value)]
    if len(terms) < 2 or not engine.is_large(engine.bearing_on(measure)):
        return []

    def states(part: Mean | Total) -> int:
        split = engine.split(part, nodes := engine.bearing_on(part))
        return sum(map(split.structure.size, split.members.values())) if split else engine.structure.size(nodes)

    groups: dict[Nodes, list[RewardTerm]] = defaultdict(list)
    left = min(states(measure), MAX_STATES)
    for term in terms:
        group = groups[engine.structure.bearing_on(term.nodes)]
        group.append(term)
        if len(group) == 1 and (left := left - states(replace(measure, terms=(term,)))) <= 0:
            return []
    queries = [replace(query, measure=replace(measure, terms=tuple(group))) for group in groups.values()]
    return queries if len(queries) > 1 else []
