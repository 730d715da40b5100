"""Small groups of nodes, and the model of a group alone, in which the nodes outside it are averaged over."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from sojourn.engines.sampling.circuit import lenient_probabilities, lenient_rate
from sojourn.engines.sampling.setting import Setting
from sojourn.model.expressions import (
    ALWAYS,
    Array,
    Columns,
    Expression,
    Parameter,
    Parameters,
    StateIndex,
)
from sojourn.model.nodes import Model, Node, Rule, mentioned

Cluster = frozenset[str]
Shares = Callable[[], Mapping[str, Array]]
"""About how much of the time each node spends in each state; never 0."""

MAX_LISTED = 512
"""Combinations of the nodes outside. Past this many, as many are drawn at random."""


def closure(setting: Setting, names: Iterable[str], most: int) -> Cluster | None:
    """These nodes with all that move them at once, unless that makes more than `most` joint states."""
    found, size = set[str](), 1
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            if (size := size * states(setting, [name])) > most:
                return None
            node = setting.model.nodes[name]
            waiting += node.parents if node.immediate else (n for move in node.instant_moves for n in move.when.nodes)
    return frozenset(found)


def states(setting: Setting, names: Iterable[str]) -> int:
    nodes = (setting.model.nodes[name] for name in names)
    return math.prod(
        (1 if node.immediate and node.is_certain else len(node.states)) * setting.script.memories.get(node.name, 1)
        for node in nodes
    )


def clusters_round(setting: Setting, seeds: Iterable[Iterable[str]], most: int) -> list[Cluster]:
    """Disjoint clusters that hold as many of the seeds as fit, grown toward their ancestors a generation at a time."""
    model, cluster_of = setting.model, dict[str, Cluster]()

    def join(names: Iterable[str]) -> Cluster:
        if (new := closure(setting, names, most)) is None:
            return frozenset()
        whole = new.union(*(cluster_of.get(name, ()) for name in new))
        if states(setting, whole) > most:
            return frozenset()
        added = whole.difference(*([name] for name in new if name in cluster_of)) & new
        cluster_of.update(dict.fromkeys(whole, whole))
        return added

    frontier = [name for seed in seeds for name in join(seed)]
    while frontier:
        frontier = [
            name
            for child in sorted(frontier, key=model.position.__getitem__)
            for parent in sorted(model.nodes[child].parents | model.nodes[child].initial_parents)
            for name in join([child, parent])
        ]
    return sorted(set(cluster_of.values()), key=min)


class Averaged(Expression):
    """A rate, or with `state` a probability, averaged over the nodes outside."""

    def __init__(self, rules: Sequence[Rule], state: int | None, outside: Columns, weights: Array) -> None:
        self.rules, self.state, self.outside, self.weights = rules, state, outside, weights

    def walk(self) -> Iterator[Expression]:
        yield from (StateIndex(name) for name in mentioned(self.rules) - self.outside.keys())
        yield from (Parameter(name) for rule in self.rules for e in rule.expressions for name in e.parameters)

    def _value(self, columns: Columns, parameters: Parameters) -> Any:
        known = {**{name: np.asarray(columns[name])[..., None] for name in self.nodes}, **self.outside}

        def at(expression: Expression) -> Array:
            return expression.evaluate(known, parameters)

        values = (
            lenient_rate(self.rules, at) if self.state is None else lenient_probabilities(self.rules, at)[self.state]
        )
        return (np.nan_to_num(values) * self.weights).sum(axis=-1)


def relaxed(setting: Setting, cluster: Cluster, shares: Shares) -> tuple[Setting, bool]:
    """The cluster as a setting of its own, and whether that can surely do all that the cluster can in the whole."""
    model, faithful = setting.model, True

    def averaged(rules: Sequence[Rule], count: int | None) -> tuple[Rule, ...]:
        nonlocal faithful
        if not (names := sorted(mentioned(rules) - cluster)):
            return tuple(rules)
        outside, weights, complete = _combinations(names, shares())
        faithful &= complete
        values = (Averaged(rules, state, outside, weights) for state in ([None] if count is None else range(count)))
        return (Rule(None, tuple(values), rules[0].place),)

    nodes: dict[str, Node] = {}
    for name in sorted(cluster, key=model.position.__getitem__):
        node = model.nodes[name]
        nodes[name] = replace(
            node,
            table=averaged(node.table, len(node.states)),
            rates={pair: averaged(rules, None) for pair, rules in node.rates.items()},
            matrix_rows=(),
            listed_parents=node.listed_parents & cluster,
        )
    part = setting.on(Model(nodes, {}))
    unsure = {effect for _, effect in part.actions if not effect.when.nodes <= cluster}
    actions = [a._replace(effect=replace(a.effect, when=ALWAYS)) if a.effect in unsure else a for a in part.actions]
    return replace(part, actions=actions), faithful and not unsure


def _combinations(names: Sequence[str], shares: Mapping[str, Array]) -> tuple[Columns, Array, bool]:
    sizes = [len(shares[name]) for name in names]
    if math.prod(sizes) > MAX_LISTED:
        rng = np.random.default_rng(0)
        drawn = {name: rng.choice(len(shares[name]), MAX_LISTED, p=shares[name]) for name in names}
        return drawn, np.full(MAX_LISTED, 1 / MAX_LISTED), False
    several = [name for name in names if len(shares[name]) > 1]
    listed = dict(
        zip(several, np.indices([n for n in sizes if n > 1]).reshape(len(several), math.prod(sizes)), strict=True)
    )
    columns = {name: listed.get(name, np.zeros(1, int)) for name in names}
    return columns, reduce(np.multiply, (shares[name][columns[name]] for name in names)), True
