"""Observations as weighted alternatives, each of which is a hard fact about the path."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import linprog

from .chain import read_numbers
from .model import Refused


@dataclass(frozen=True)
class Fact:
    kind: str  # point, interval, jump, or a window by its number of jumps: one, some, none
    node: int
    start: float
    end: float
    states: frozenset  # for jumps and windows, the sources
    targets: frozenset = frozenset()


@dataclass(frozen=True)
class Observation:
    weights: dict  # by alternative; under Jeffrey's rule, the posterior probabilities
    jeffrey: bool
    outline: Fact  # the kind, node and times that the alternatives share

    def state_sets(self):
        """One set for each alternative that must have a share of the posterior."""
        sets = [fact.states for fact in self.weights]
        return sets if self.jeffrey else [frozenset().union(*sets)]


def read_observation(entry, model):
    node = model.node(entry["node"])
    start, end = map(float, entry["during"] if "during" in entry else [entry["at"]] * 2)
    key = next((key for key in ("is", "is_not", "likelihood") if key in entry), None)
    if key:
        kind = "interval" if "during" in entry else "point"
    else:
        kind = entry.get("jumps", "one") if "during" in entry else "jump"
        key = "to" if isinstance(entry.get("to"), dict) else "from"
    everything = model.named_states(node, None)
    outline = Fact(kind, node, start, end, everything)

    def fact(names):
        stated = entry | {key: names}
        if key in ("from", "to"):
            sources, targets = (model.named_states(node, stated.get(side)) for side in ("from", "to"))
            return replace(outline, states=sources, targets=targets)
        states = model.named_states(node, names)
        return replace(outline, states=everything - states if key == "is_not" else states)

    if not isinstance(entry.get(key), dict):
        return Observation({fact(entry.get(key)): 1.0}, False, outline)
    numbers, jeffrey = read_numbers(entry[key]), key != "likelihood"
    total = sum(numbers.values()) if jeffrey else 1
    return Observation({fact(name): number / total for name, number in numbers.items() if number > 0}, jeffrey, outline)


def implied_jumps(observations, chain):
    """The jumps that must lie between an interval and an observation that contradicts it as it ends."""
    intervals = [each for each in observations if each.outline.kind == "interval"]
    for earlier, later in product(intervals, observations):
        first, second = earlier.outline, later.outline
        touching = first.node == second.node and first.start < first.end == second.start
        if not touching or second.kind not in ("point", "interval", "one"):
            continue
        if second.kind != "point" and chain.actions_can_change(first.node, first.end):
            continue
        excluded = [old.isdisjoint(new) for old, new in product(earlier.state_sets(), later.state_sets())]
        if all(excluded):
            everything = chain.model.named_states(first.node, None)
            yield Fact("jump", first.node, first.end, first.end, everything, everything)
        elif any(excluded):
            raise Refused(f"only some alternatives imply a jump at {first.end}")


def usable_cells(table, margins):
    """The cells that are positive in some table with these margins and at least these zeros.

    Without the others, proportional fitting converges geometrically. The linear program scales such a table
    up until every cell that can be positive is at least 1, and counts those.
    """
    cells = np.argwhere(table > 0)
    size = len(cells)
    balances = np.array([(cells[:, axis] == i) - p for axis, margin in margins.items() for i, p in enumerate(margin)])
    solution = linprog(
        c=[-1] * size + [0] * size,
        A_eq=np.hstack([balances, balances]),
        b_eq=np.zeros(len(balances)),
        bounds=[(0, 1)] * size + [(0, None)] * size,
    )
    usable = np.zeros(table.shape, dtype=bool)
    usable[tuple(cells.T)] = solution.x[:size] > 0.5
    return usable


def fitted(table, margins):
    """The table closest to this one whose sums along the given axes are the given margins."""
    if margins:
        table = table * usable_cells(table, margins)
    if not table.any():
        raise Refused("no posterior meets every stated probability")
    for _ in range(1_000_000):
        worst = 0
        for axis, margin in margins.items():
            others = tuple(other for other in range(table.ndim) if other != axis)
            correction = np.expand_dims(margin, others) / table.sum(axis=others, keepdims=True)
            table = table * correction
            worst = max(worst, abs(correction - 1).max())
        if worst < 1e-14:
            return table / table.sum()
    raise ArithmeticError("proportional fitting did not converge")
