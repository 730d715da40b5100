"""The few joint states of a small setting, each with every value of the memories, and its script as sparse maps."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.engines.exact.spaces import Spaces
from sojourn.engines.sampling import script
from sojourn.engines.sampling.setting import Fitted, Setting
from sojourn.markov.operators import Edges
from sojourn.model.expressions import Array, Values


class Stage(NamedTuple):
    """The maps apply at `time`. From then on paths make these jumps, and are lost at what is left of the exit rates."""

    time: float
    maps: list[Edges]
    jumps: Edges
    exits: Array
    parameters: Values


class Layered:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        model, effects = setting.model, (action.effect for action in setting.actions)
        self.space = Spaces(model).of(frozenset(model.nodes), effects, setting.parameters, "auto")
        self.layers = math.prod(setting.script.memories.values())
        self.size = self.space.size * self.layers
        self._every: dict[Values, Edges] = {}
        self.strides: dict[str, int] = {}
        stride = 1
        for name, size in setting.script.memories.items():
            self.strides[name], stride = stride, stride * size

    @cached_property
    def columns(self) -> dict[str, Array]:
        return {
            name: np.repeat(self.space.flat(self.space.columns[name]), self.layers).astype(int)
            for name in self.setting.model.nodes
        }

    def memory(self, name: str, states: Array) -> Array:
        return states % self.layers // self.strides.get(name, 1) % self.setting.script.memories.get(name, 1)

    def initial(self) -> Array:
        vector = np.zeros(self.size)
        vector[:: self.layers] = self.space.initial(self.setting.parameters)
        return vector

    def jumps(self, parameters: Values, rules: Mapping[str, Array]) -> Edges:
        if parameters not in self._every:
            edges = self._in_layers(self.space.jumps(parameters).edges())
            self._every[parameters] = edges.where(edges.sources != edges.targets)
        edges = self._every[parameters]
        for name, table in rules.items():
            memory, column = self.memory(name, edges.sources), self.columns[name]
            after = table[np.minimum(memory, len(table) - 1), column[edges.sources], column[edges.targets]]
            targets = edges.targets + (after - memory) * self.strides.get(name, 0)
            edges = Edges(edges.shape, edges.sources, targets, edges.rates).where((after >= 0) & (memory < len(table)))
        return edges

    def exits(self, parameters: Values) -> Array:
        return self.jumps(parameters, {}).row_sums()

    def stages(self, fitted: Fitted) -> Iterator[Stage]:
        rules: dict[str, Array] = {}
        epochs, parameters = list(self.setting.script.epochs), self.setting.parameters
        flow = None
        for time, steps in self.setting.script.steps:
            maps = []
            for step in steps:
                match step:
                    case script.Restrict(node, table):
                        rules.pop(node, None)
                        rules |= {} if table is None else {node: table}
                    case script.Weigh():
                        maps.append(self._weighing(step, fitted))
                        continue
                    case script.Force():
                        maps.append(self.jumps(parameters, rules))
                    case script.Act(effect, epoch):
                        parameters = epochs[epoch]
                        if effect.do or not self.setting.model.instant_parameters.isdisjoint(effect.settings):
                            maps.append(self._in_layers(self.space.action(effect, parameters).edges()))
                flow = None
            flow = flow or (self.jumps(parameters, rules), self.exits(parameters))
            yield Stage(time, maps, *flow, parameters)

    def _weighing(self, step: script.Weigh, fitted: Fitted) -> Edges:
        states = np.flatnonzero(self.memory(step.node, np.arange(self.size)) < len(step.weights))
        memory, column = self.memory(step.node, states), self.columns[step.node][states]
        weights, onto = step.under(fitted)[memory, column], step.onto[memory, column]
        targets = states[:, None] + (onto - memory[:, None]) * self.strides.get(step.node, 0)
        edges = Edges((self.size, self.size), np.repeat(states, weights.shape[1]), targets.ravel(), weights.ravel())
        return edges.where(edges.rates > 0)

    def _in_layers(self, edges: Edges) -> Edges:
        edges = edges.where(edges.rates > 0)
        sources, targets = (
            (ends[:, None].astype(int) * self.layers + np.arange(self.layers)).ravel()
            for ends in (edges.sources, edges.targets)
        )
        return Edges((self.size, self.size), sources, targets, np.repeat(edges.rates, self.layers))
