"""A node's rules, laid out with one matrix or row for each combination of its parents' states."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from sojourn.document.item import INFINITY
from sojourn.editing.references import mentions, states_of
from sojourn.errors import InputError, Place
from sojourn.model import parser
from sojourn.model.expressions import grid as every_combination

MAX_CELLS = 4096

_RULE_KEYS = {"when", "from", "to", "rate", "matrix", "is"}


def grid(document: Mapping[str, Any], node: str) -> dict[str, Any]:
    """The expression that applies in each case, as text. The rest of the study need not be valid.

    Returns
    -------
    dict
        ``parents`` lists each parent's ``name`` and ``states``. ``cells`` has
        a matrix for each combination, the last parent changing fastest: rates by source and target, or for an
        immediate node one row of probabilities. A cell that no rule fills is empty.
    """
    if not (states := states_of(document)).get(node):
        raise _refusal(node, "it has no states")
    fields = document["nodes"][node]
    key = "table" if "table" in fields else "rates"
    rules = fields.get(key) or []
    used = mentions(document).get(node, {})
    parents = [name for name in states if any(place[0] in (key, "parents") for place in used.get(name, ()))]
    own, sizes = states[node], {parent: len(states[parent]) for parent in parents}
    shape = (*sizes.values(), 1 if key == "table" else len(own), len(own))
    if math.prod(shape) > MAX_CELLS or len(parents) > math.log2(MAX_CELLS):
        raise _refusal(node, f"it would have more than {MAX_CELLS:,} cells")
    if not isinstance(rules, list) or not all(isinstance(rule, dict) and rule.keys() <= _RULE_KEYS for rule in rules):
        raise _refusal(node, "they hold more than rates and probabilities")

    indices = {name: {state: i for i, state in enumerate(states[name])} for name in (*parents, node)}
    columns = every_combination({**sizes, node: shape[-2]})
    cells = np.full(shape, "", object)
    # Written from the weakest to the strongest: the first rule wins, and an instant move beats a timed one.
    ordered = sorted(rules, key=lambda rule: str(rule.get("rate")).strip().lower() not in INFINITY)
    for rule in reversed(ordered):
        try:
            holds = np.ones(shape[:-1], bool)
            if "when" in rule:
                holds &= parser.parse(rule["when"], indices, (), condition=True).evaluate(columns, {})
            for (row, column), text in _entries(rule, indices[node]).items():
                cells[..., row, column] = np.where(holds[..., row], text, cells[..., row, column])
        except (ValueError, KeyError, IndexError, TypeError):
            raise _refusal(node, "one has a fault, or a condition that depends on a parameter") from None
    return {
        "parents": [{"name": name, "states": states[name]} for name in parents],
        "cells": cells.reshape(math.prod(sizes.values()), *shape[-2:]).tolist(),
    }


def _entries(rule: dict[str, Any], states: Mapping[str, int]) -> dict[tuple[int, int], str]:
    if "is" in rule:
        chances = rule["is"] if isinstance(rule["is"], dict) else {rule["is"]: "1"}
        return {(0, i): "" for i in states.values()} | {(0, states[state]): text for state, text in chances.items()}
    if "matrix" in rule:
        return {(i, j): rule["matrix"][i][j] for i, j in product(states.values(), repeat=2) if i != j}
    return {(states[rule["from"]], states[rule["to"]]): rule["rate"]}


def _refusal(node: str, reason: str) -> InputError:
    return InputError.at(Place(), f"The rules of {node} cannot be shown as a grid: {reason}.")
