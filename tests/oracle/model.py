"""What a model does from one joint state. Distributions and rates are dicts keyed by joint state."""

import math
from collections import defaultdict
from graphlib import TopologicalSorter
from itertools import permutations

import numpy as np

from .expressions import Expression
from .matrices import as_generator, long_run


class Refused(Exception):
    """The study is well formed but has no answer."""


def is_instant(rule):
    return str(rule.get("rate")) == "inf"


def replaced(state, changes):
    return tuple(changes.get(node, value) for node, value in enumerate(state))


def followed_by(weights, outcomes):
    result = defaultdict(float)
    for state, weight in weights.items():
        for outcome, probability in outcomes(state).items():
            result[outcome] += weight * probability
    return result


def closure(starts, successors):
    """Everything that `starts` lead to, themselves included, in order of discovery."""
    found = dict.fromkeys(starts)
    waiting = list(found)
    while waiting:
        new = [item for item in successors(waiting.pop()) if item not in found]
        found.update(dict.fromkeys(new))
        waiting += new
    return list(found)


def as_matrix(rows, states):
    return np.array([[rows.get(source, {}).get(target, 0.0) for target in states] for source in states])


class Model:
    def __init__(self, nodes):
        self.names = [str(name) for name in nodes]
        self.states = [[str(state) for state in node["states"]] for node in nodes.values()]
        self.tables, self.parents = {}, {}
        self.timed, self.instant = defaultdict(list), defaultdict(list)
        self.immediate = set()
        for node, definition in enumerate(nodes.values()):
            self.read_table(node, definition)
            for rule in definition.get("rates", []):
                self.read_rate(node, rule)
        self.draw_order = list(TopologicalSorter(self.parents).static_order())

    def read_table(self, node, definition):
        """A delayed node's `initial` is a table too, drawn only at time 0."""
        rules = definition.get("table", definition.get("initial", self.states[node][0]))
        self.tables[node], self.parents[node] = [], set()
        for rule in rules if isinstance(rules, list) else [{"is": rules}]:
            outcome = rule["is"] if isinstance(rule["is"], dict) else {rule["is"]: 1}
            when, chances = self.when(rule), {str(state): self.parse(text) for state, text in outcome.items()}
            self.tables[node].append((when, chances))
            self.parents[node].update(when.mentions, *(chance.mentions for chance in chances.values()))
        if "table" in definition:
            self.immediate.add(node)
            self.parents[node].update(map(self.node, definition.get("parents", [])))

    def read_rate(self, node, rule):
        when = self.when(rule)
        if "matrix" in rule:
            for (row, source), (column, target) in permutations(enumerate(self.states[node]), 2):
                self.timed[node, source, target].append((when, self.parse(rule["matrix"][row][column])))
        elif is_instant(rule):
            self.instant[node, str(rule["from"]), str(rule["to"])].append(when)
        else:
            self.timed[node, str(rule["from"]), str(rule["to"])].append((when, self.parse(rule["rate"])))

    def node(self, name):
        return self.names.index(str(name))

    def parse(self, text):
        return Expression(text, self.names)

    def when(self, rule):
        return self.parse(rule.get("when", "0 == 0"))

    def named_states(self, node, names):
        """One state, a list of them, or all when none is named."""
        if names is None:
            return frozenset(self.states[node])
        return frozenset(map(str, names if isinstance(names, list) else [names]))

    def immediate_children(self, parent):
        return [node for node in self.immediate if parent in self.parents[node]]

    def affected_by(self, changed):
        """The nodes that may change at the very moment when those in `changed` do."""

        def dependants(parent):
            rules = [(node, when) for (node, _, _), whens in self.instant.items() for when in whens]
            return {*self.immediate_children(parent), *(node for node, when in rules if parent in when.mentions)}

        return closure(changed, dependants)

    def draw_one(self, node, state, parameters):
        chances = next(chances for when, chances in self.tables[node] if when(state, parameters))
        weights = {value: chance(state, parameters) for value, chance in chances.items()}
        total = math.fsum(weights.values())
        return {replaced(state, {node: value}): weight / total for value, weight in weights.items() if weight > 0}

    def draw(self, nodes, state, parameters):
        outcomes = {state: 1.0}
        for node in sorted(nodes, key=self.draw_order.index):
            outcomes = followed_by(outcomes, lambda state, node=node: self.draw_one(node, state, parameters))
        return outcomes

    def move(self, state, changes, parameters):
        changed = [node for node, value in changes.items() if state[node] != value]
        redrawn = self.immediate.intersection(closure(changed, self.immediate_children))
        return self.draw(redrawn, replaced(state, changes), parameters)

    def candidate_moves(self, state):
        return [(node, source, target) for node, source in enumerate(state) for target in self.states[node]]

    def instant_move(self, state, parameters):
        """The outcomes of the first enabled instant move: none if the state is tangible."""
        for node, source, target in self.candidate_moves(state):
            if any(when(state, parameters) for when in self.instant.get((node, source, target), [])):
                return self.move(state, {node: target}, parameters)
        return {}

    def settle(self, weights, parameters):
        states = closure(weights, lambda state: self.instant_move(state, parameters))
        moves = {state: self.instant_move(state, parameters) for state in states}
        if not any(moves.values()):
            return weights
        ends = [weights.get(state, 0.0) for state in states] @ long_run(as_generator(as_matrix(moves, states)))
        settled = {state: weight for state, weight in zip(states, ends, strict=True) if weight > 0}
        if any(moves[state] for state in settled):
            raise Refused("instant moves never settle")
        return settled

    def start(self, parameters):
        return self.settle(self.draw(self.draw_order, (None,) * len(self.names), parameters), parameters)

    def jumps(self, state, parameters):
        rates = defaultdict(float)
        for node, source, target in self.candidate_moves(state):
            rules = self.timed.get((node, source, target), [])
            rate = next((rate(state, parameters) for when, rate in rules if when(state, parameters)), 0)
            if rate > 0:
                for outcome, probability in self.move(state, {node: target}, parameters).items():
                    rates[outcome] += rate * probability
        return self.settle(rates, parameters)
