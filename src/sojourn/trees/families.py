"""The minimal sets of events whose own failures can bring about a condition in a dynamic part of a tree."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sojourn.engines.exact.explorer import Explorer, Rows
from sojourn.engines.exact.structure import Nodes
from sojourn.engines.exact.vanishing import joined
from sojourn.errors import TooLarge
from sojourn.model.expressions import ONE, ZERO, Expression, Values
from sojourn.model.nodes import Model, Node, Rule

MAX_STATES = 2_000_000
MAX_PATHS = 3_000_000


def minimal_sets(model: Model, parameters: Values, events: Collection[str], goal: Expression) -> list[Nodes]:
    """Follows the failures with no repairs, fewest first, and drops a path once it holds a set already found."""
    explorer = Explorer(model, (), parameters, goal, MAX_STATES, goal.nodes)
    names = [name for name in model.nodes if name in events]
    columns, timed, instant = Rows(explorer.rows, model.position), joined(explorer.timed), joined(explorer.instant)
    values = explorer.tape.values(parameters)
    timed, instant, start = (links.where(values[links.slots] > 0) for links in (timed, instant, explorer.start))
    failing = np.zeros(timed.sources.size, int)
    for index, name in enumerate(names, 1):
        failing += index * (columns[name][timed.targets].astype(int) - columns[name][timed.sources])
    steps: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for links, labels in ((timed, failing.tolist()), (instant, [0] * instant.sources.size)):
        for source, target, label in zip(links.sources.tolist(), links.targets.tolist(), labels, strict=True):
            if label >= 0:  # Or else it is a repair.
                steps[source].append((target, 1 << label >> 1))
    reached = np.broadcast_to(goal.evaluate(columns, {}), len(explorer.rows)).tolist()

    starters = {node.name: 1 << names.index(_event_of(node, events)) for node in _starters(model)}
    seen = {(s, sum(bit for name, bit in starters.items() if columns[name][s])) for s in start.targets.tolist()}
    waiting, found = defaultdict(list), list[int]()
    for state, mask in seen:
        waiting[mask.bit_count()].append((state, mask))
    covered: dict[int, bool] = {}
    for size in range(len(names) + 1):
        while waiting[size]:
            state, mask = waiting[size].pop()
            if mask not in covered:
                covered[mask] = any(mask & known == known for known in found)
            if covered[mask]:
                continue
            if reached[state] and not steps[state]:
                found.append(mask)
                covered[mask] = True
            for target, bit in steps[state]:
                if (path := (target, mask | bit)) not in seen:
                    seen.add(path)
                    waiting[path[1].bit_count()].append(path)
            if len(seen) > MAX_PATHS:
                raise TooLarge(f"{len(names)} events that depend on one another can fail in too many ways")
    return [frozenset(name for index, name in enumerate(names) if mask >> index & 1) for mask in found]


def with_only(model: Model, events: Collection[str], failing: Nodes) -> Model:
    """The model in which no other event fails by itself."""
    nodes = dict(model.nodes)
    for name in (name for name in model.nodes if name in events and name not in failing):
        repairs = {pair: rules for pair, rules in nodes[name].rates.items() if pair[0]}
        nodes[name] = replace(nodes[name], rates=repairs)
        nodes.update({clock: replace(nodes[clock], rates={}) for clock in nodes[name].clocks})
    for node in _starters(model):
        if _event_of(node, events) not in failing:
            nodes[node.name] = replace(nodes[node.name], table=(Rule(None, (ONE, ZERO), node.place),))
    return Model(nodes, {})


def _starters(model: Model) -> list[Node]:
    """The nodes that say, by their second state, that an event is faulty from the start."""
    return [node for node in model.nodes.values() if not node.immediate and not node.is_certain]


def _event_of(starter: Node, events: Collection[str]) -> str:
    return starter.name if starter.name in events else min(starter.parents)
