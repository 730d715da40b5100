"""Readings of noisy nodes, as weights on the parent's states that follow the parameters."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate

import numpy as np

from sojourn.errors import InputError
from sojourn.evidence.actions import Action, in_order
from sojourn.evidence.observations import Alternatives, Observation, Point
from sojourn.model import rules
from sojourn.model.derivatives import IMAGINARY
from sojourn.model.expressions import Array, Parameters, Values, grid
from sojourn.model.nodes import Model


def chances(model: Model, node: str, shown: Alternatives, columns: Mapping[str, Array], values: Parameters) -> Array:
    """Of what the noisy node showed, in each of these states."""
    table = rules.probabilities(model, model.nodes[node], columns, values)
    weighted = zip(shown.sets, shown.weights, strict=True)
    return np.asarray(sum(weight * table[state] for states, weight in weighted for state in states))


def by_parent(model: Model, node: str, shown: Alternatives, values: Mapping[str, complex]) -> Array:
    """The chances in each state of the node's one parent."""
    [parent] = model.nodes[node].parents
    size = len(model.nodes[parent].states)
    columns, own = grid({parent: size}), {name: np.array([values[name]]) for name in model.nodes[node].parameters}
    return np.broadcast_to(chances(model, node, shown, columns, own), size)


def reweighed(
    model: Model, parameters: Values, observations: Sequence[Observation], done: Iterable[Action]
) -> Sequence[Observation]:
    """With each reading's weights and slopes under the values in force. It precedes the actions at its time."""
    if not any(isinstance(seen, Point) and seen.shown for seen in observations):
        return observations
    actions = in_order(done)
    times = [action.time for action in actions]
    changed = list(accumulate((action.effect.settings for action in actions), Values.replacing, initial=Values()))

    @cache
    def weighed(node: str, shown: Alternatives, changes: Values) -> tuple[Alternatives, dict[str, Array | None]]:
        values = parameters.replacing(changes)
        weights, slopes = by_parent(model, node, shown, values), {}
        for name in model.nodes[node].parameters.difference(changes):
            slope = by_parent(model, node, shown, {**values, name: values[name] + 1j * IMAGINARY}).imag / IMAGINARY
            slopes[name] = None if slope[weights == 0].any() else slope[weights > 0]
        sets = tuple(frozenset([state]) for state in np.flatnonzero(weights).tolist())
        return Alternatives(sets, tuple(weights[weights > 0].tolist())), slopes

    def anew(seen: Observation) -> Observation:
        if not (isinstance(seen, Point) and seen.shown):
            return seen
        if model.nodes[seen.reading].parents != {seen.node} or not model.nodes[seen.reading].immediate:
            raise InputError.at(seen.place, f"{seen.reading} is not an immediate node whose one parent is {seen.node}")
        changes = changed[first := bisect_left(times, seen.start)]
        for _, effect in actions[first : bisect_right(times, seen.start)]:
            changes = changes.replacing(effect.settings) if effect.covariate else changes  # Those of its own row.
        alternatives, slopes = weighed(seen.reading, seen.shown, changes)
        if not alternatives.sets:
            raise InputError.at(seen.place, f"the table of {seen.reading} gives this reading no chance in any state")
        return replace(seen, alternatives=alternatives, slopes=slopes)

    return list(map(anew, observations))
