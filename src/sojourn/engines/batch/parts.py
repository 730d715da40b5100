"""Records of nodes that are independent of one another, which need no joint states."""

from dataclasses import replace

import numpy as np

from sojourn.engines.exact.structure import Structure
from sojourn.engines.protocol import Problem
from sojourn.evidence.observations import Observation
from sojourn.records.histories import Histories


def apart(problem: Problem, histories: Histories, asked: frozenset[str]) -> list[Histories]:
    """The records of each independent part, with all the actions. The first part holds any nodes that are `asked`."""
    meanings = [fact.meaning for fact in histories.facts]
    if problem.observations or any(effect.when.nodes for effect in histories.effects(problem.actions)):
        return [histories]
    structure = Structure(problem.definition.model, problem.definition.parameters, (), ())
    parts = structure.parts(structure.ancestors(histories.observed | asked))
    wanted = frozenset[str]().union(*(parts[name] for name in asked))
    others = dict.fromkeys(parts[name] for name in sorted(histories.observed - wanted))

    def about(nodes: frozenset[str]) -> Histories:
        keep = np.array([not isinstance(seen, Observation) or seen.node in nodes for seen in meanings], bool)
        return replace(histories, stated=histories.stated.where(keep[histories.stated.fact]))

    groups = [wanted, *others] if asked else list(others)
    return list(map(about, groups)) if len(groups) > 1 else [histories]
