"""A model and its actions as dense matrices over the tangible states that can be reached."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cache, partial

import numpy as np

from .matrices import as_generator
from .model import as_matrix, closure, followed_by


def read_times(times):
    if isinstance(times, dict):
        return np.linspace(float(times["from"]), float(times["to"]), int(times["points"])).tolist()
    return [float(time) for time in (times if isinstance(times, list) else [times])]


def read_numbers(mapping):
    return {str(name): float(number) for name, number in mapping.items()}


class Chain:
    """The times of the actions cut the time line into phases, each with its own parameters and generator."""

    def __init__(self, model, parameters, actions):
        self.model = model
        self.actions = defaultdict(list)
        for action in actions:
            for time in set(read_times(action["at"])):
                self.actions[time].append(action)
        self.action_times = sorted(self.actions)

        self.phase_parameters = [parameters]
        start = model.start(parameters)
        jumps, effects = [self.explore(start, parameters)], {}
        for time in self.action_times:
            effect = {state: {state: 1.0} for state in jumps[-1]}
            for action in self.actions[time]:
                effect, parameters = self.act(action, effect, parameters)
            effects[time] = effect
            self.phase_parameters.append(parameters)
            jumps.append(self.explore([state for outcomes in effect.values() for state in outcomes], parameters))

        self.states = sorted(set().union(*jumps))
        self.start = np.array([start.get(state, 0.0) for state in self.states])
        self.phase_generators = [as_generator(as_matrix(rows, self.states)) for rows in jumps]
        self.effects = {time: as_matrix(rows, self.states) for time, rows in effects.items()}

    def explore(self, starts, parameters):
        jumps = cache(partial(self.model.jumps, parameters=parameters))
        return {state: jumps(state) for state in closure(starts, jumps)}

    def act(self, action, effect, before):
        model, when = self.model, self.model.when(action)
        after = before | read_numbers(action.get("set", {}))
        changes = {model.node(name): str(value) for name, value in action.get("do", {}).items()}

        def outcomes(state):
            return model.settle(model.move(state, changes if when(state, before) else {}, after), after)

        return {state: followed_by(so_far, outcomes) for state, so_far in effect.items()}, after

    def actions_can_change(self, node, time):
        targets = [self.model.node(name) for action in self.actions.get(time, []) for name in action.get("do", {})]
        return node in self.model.affected_by(targets)

    def generator(self, time):
        return self.phase_generators[bisect_right(self.action_times, time)]

    def generator_before(self, time):
        return self.phase_generators[bisect_left(self.action_times, time)]

    def values(self, expression, time):
        parameters = self.phase_parameters[bisect_right(self.action_times, time)]
        return np.array([expression(state, parameters) for state in self.states], dtype=float)

    def is_in(self, node, values):
        return np.array([state[node] in values for state in self.states])

    def is_jump(self, node, sources=None, targets=None):
        """Which pairs of joint states change `node`, from one of `sources` to one of `targets`."""
        values, everything = np.array([state[node] for state in self.states]), self.model.states[node]
        leaves = self.is_in(node, everything if sources is None else sources)
        enters = self.is_in(node, everything if targets is None else targets)
        return np.outer(leaves, enters) & (values[:, None] != values)
