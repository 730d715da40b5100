"""Checks of a model that need more than one rule, or the values of its parameters."""

import math
from collections.abc import Collection, Iterable
from functools import reduce
from graphlib import CycleError

import numpy as np

from sojourn.document.item import Faults
from sojourn.errors import Fault, InputError
from sojourn.model import rules
from sojourn.model.expressions import ZERO, Array, Columns, Number, Parameters, grid
from sojourn.model.nodes import MatrixRow, Model, Node, mentioned

MAX_COMBINATIONS = 2**16
"""Rules over more combinations of parents than this are checked only in the states that are reached."""

DIAGONAL_TOLERANCE = 0.01


def check_cycles(model: Model) -> None:
    try:
        _ = model.draw_order
    except CycleError as error:
        cycle = error.args[1]
        if all(model.nodes[name].immediate for name in cycle):
            problem = "immediate nodes depend on one another; make one of them delayed"
        else:
            problem = "initial states depend on one another; give one of them a start of its own"
        raise InputError.at(model.nodes[cycle[0]].place, f"in the cycle {' -> '.join(cycle)}, {problem}") from None


def check_values(model: Model, parameters: Parameters, faults: Faults, changed: Collection[str] | None = None) -> None:
    """Overlap, coverage and the range of every value; with `changed`, only where those parameters matter."""
    for node in model.nodes.values():
        if changed is not None and node.parameters.isdisjoint(changed):
            continue
        is_settled = node.table[-1].when is None and node.is_certain
        if not is_settled and (columns := combinations(model, mentioned(node.table))) is not None:
            faults.attempt(rules.probabilities, model, node, columns, parameters)
        checked = set()
        for (source, _), pair_rules in node.rates.items():
            # Plain numbers can be wrong only by their sign, so the pairs of a matrix need one check of its conditions.
            if all(type(rule.values[0]) is Number and 0 <= rule.values[0].value < math.inf for rule in pair_rules):
                conditions = source, *(id(rule.when) for rule in pair_rules)
                if len(pair_rules) == 1 or conditions in checked:
                    continue
                checked.add(conditions)
            if (columns := combinations(model, mentioned(pair_rules), node, source)) is not None:
                faults.attempt(rules.rate, model, pair_rules, columns, parameters)
        for row in node.matrix_rows:
            _check_diagonal(model, node, row, parameters, faults)


def fleeting_states(model: Model) -> frozenset[tuple[str, int]]:
    """The states that an instant move always leaves."""
    found = set()
    for node in model.nodes.values():
        for source in {move.source for move in node.instant_moves}:
            conditions = [move.when for move in node.instant_moves if move.source == source]
            columns = combinations(model, {name for when in conditions for name in when.nodes}, node, source)
            if columns is None:
                conditions, columns = [when for when in conditions if not when.nodes], {}
            if np.all(reduce(np.logical_or, (when.surely_holds(columns) for when in conditions), np.asarray(False))):
                found.add((node.name, source))
    return frozenset(found)


def combinations(model: Model, names: Iterable[str], owner: Node | None = None, state: int = 0) -> Columns | None:
    """Every combination of these nodes, with `owner` held in `state`; None if there are too many."""
    held: dict[str, Array] = {owner.name: np.asarray(state)} if owner else {}
    free = {}
    for name in sorted(names):
        if name not in held and (size := len(model.nodes[name].states)) > 1:
            free[name] = size
        else:
            held.setdefault(name, np.asarray(0))
    return grid(free) | held if math.prod(free.values()) <= MAX_COMBINATIONS else None


def _check_diagonal(model: Model, node: Node, row: MatrixRow, parameters: Parameters, faults: Faults) -> None:
    if row.diagonal is ZERO:
        return
    names = row.diagonal.nodes.union(*(rate.nodes for rate in row.rates))
    if (
        columns := combinations(model, names | (row.when.nodes if row.when and names else set()), node, row.source)
    ) is None:
        return
    diagonal = row.diagonal.evaluate(columns, parameters)
    with np.errstate(all="ignore"):
        total = reduce(np.add, (rate.evaluate(columns, parameters) for rate in row.rates), np.asarray(0.0))
        wrong = (
            np.isfinite(total) & (total >= 0) & (diagonal != 0) & ~(abs(diagonal + total) <= DIAGONAL_TOLERANCE * total)
        )
    if row.when and names:
        wrong = wrong & row.when.evaluate(columns, parameters)
    if wrong.any():
        message = (
            f"the row for {node.states[row.source]} does not sum to 0{rules.situation(model, names, columns, wrong)}: "
            f"its diagonal is {rules.first(diagonal, wrong):g} and its rates add up to {rules.first(total, wrong):g}. "
            "Rows are source states; a diagonal left as 0 is filled in"
        )
        faults.add(Fault(row.place, message))
