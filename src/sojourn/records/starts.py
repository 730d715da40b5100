"""Units that start as they were first seen, even where the model never starts."""

from collections.abc import Collection
from functools import partial

import numpy as np

from sojourn.errors import Fault
from sojourn.evidence.observations import Interval, Point
from sojourn.evidence.readings import by_parent
from sojourn.model import rules
from sojourn.model.checks import combinations
from sojourn.model.expressions import Array
from sojourn.model.nodes import Model
from sojourn.model.reading import Definition
from sojourn.records.columns import by_value
from sojourn.records.facts import Facts
from sojourn.records.rows import Rows
from sojourn.records.spells import Stated

UNCLEAR = -1


def drawn_by_parameters(definition: Definition, covariates: Collection[str]) -> set[str]:
    """The nodes whose state at time 0 says something about the parameters."""
    drawn: set[str] = set()
    for name in definition.model.draw_order:
        node = definition.model.nodes[name]
        used = {p for rule in node.table for expression in rule.expressions for p in expression.parameters}
        if used.difference(covariates) or node.initial_parents & drawn:
            drawn.add(name)
    return drawn


def _never_starts(model: Model, name: str) -> Array:
    """By state. None counts where that cannot be told."""
    node = model.nodes[name]
    if node.immediate or (columns := combinations(model, node.initial_parents)) is None:
        return np.zeros(len(node.states), bool)
    return ~np.array([np.any(possible) for possible in rules.possible(node.table, columns)])


def without_unclear_starts(stated: Stated, rows: Rows, facts: Facts, noisy: Collection[str]) -> Stated:
    """A first reading may point to a state in which the model never starts. It stands for that state if no other
    could have shown it. Otherwise nothing says how likely such a start is, and the unit is at fault.
    """
    model, opening, fact = facts.definition.model, np.flatnonzero(stated.time == 0), stated.fact.copy()

    def is_about(code: int, name: str) -> int:
        seen = facts[code].meaning
        return isinstance(seen, Point | Interval) and seen.node == name and len(seen.alternatives.support) == 1

    def meant(code: int, reading: str, parent: str) -> int:
        if not isinstance(seen := facts[code].meaning, Point) or seen.node != reading:
            return code
        chances = by_parent(model, reading, seen.alternatives, facts.definition.parameters)
        if not _never_starts(model, parent)[chances == chances.max()].all():
            return code
        causes = frozenset(np.flatnonzero(chances).tolist())
        return facts.about(parent, is_=causes) if len(causes) == 1 else UNCLEAR

    for reading in sorted(noisy):
        [parent] = model.nodes[reading].parents
        known = stated.unit[opening[by_value(partial(is_about, name=parent), fact[opening]) > 0]]
        doubtful = opening[~np.isin(stated.unit[opening], known)]
        codes = by_value(partial(meant, reading=reading, parent=parent), fact[doubtful])
        fact[doubtful] = np.where(codes == UNCLEAR, fact[doubtful], codes)
        message = (
            f"this first reading of {reading} points to a state in which {parent} never starts, but it may be wrong. "
            f"Give {parent} an 'initial' distribution, whose probabilities may be parameters; or say --start model, "
            "if every unit does start as the model says"
        )
        for entry in doubtful[codes == UNCLEAR]:
            unit = int(stated.unit[entry])
            rows.faults.setdefault(unit, Fault(rows.block.place(int(stated.row[entry]), rows.names[unit]), message))
    return stated._replace(fact=fact)


def started_as_seen(stated: Stated, facts: Facts, covariates: Collection[str]) -> Stated:
    """A node seen at time 0 in a state in which the model never starts is put there."""
    model, drawn = facts.definition.model, drawn_by_parameters(facts.definition, covariates)

    def put(code: int) -> int:
        seen = facts[code].meaning
        if not isinstance(seen, Point | Interval) or len(seen.alternatives.support) > 1 or seen.node in drawn:
            return -1
        [state] = seen.alternatives.support
        if not _never_starts(model, seen.node)[state]:
            return -1
        return facts.code({"do": {seen.node: model.nodes[seen.node].states[state]}})

    opening = np.flatnonzero(stated.time == 0)
    actions: Array = by_value(put, stated.fact[opening])
    if not (actions >= 0).any():
        return stated
    added = stated.where(opening[actions >= 0])
    # What was seen at time 0 is the result of these actions, which an interval of no length sees and a point does not.
    seen = opening[np.isin(stated.unit[opening], added.unit)]
    fact = stated.fact.copy()
    fact[seen] = by_value(
        lambda c: facts.code(facts[c].entry, True) if isinstance(facts[c].meaning, Point) else c, fact[seen]
    )
    return added._replace(fact=actions[actions >= 0], until=added.time).joined(stated._replace(fact=fact))
