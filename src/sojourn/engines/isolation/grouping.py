"""Nodes gathered into units, such that every jump changes one unit alone."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from sojourn.engines.exact.structure import jumping_together
from sojourn.evidence.actions import Action
from sojourn.evidence.observations import Observation, Point
from sojourn.model import rules
from sojourn.model.expressions import Array, Columns, Values
from sojourn.model.nodes import Model

Names = frozenset[str]
T = TypeVar("T")


class Grouping:
    """Units are numbered, and most hold one node.

    A gate, which is a function of other nodes, is in no unit unless it is observed. Whatever reads it reads its inputs.
    """

    def __init__(
        self, model: Model, parameters: Values, observations: Sequence[Observation], actions: Sequence[Action]
    ) -> None:
        self.model, self.actions = model, actions
        self.gates: dict[str, Names] = {}
        for name in model.draw_order:
            if (node := model.nodes[name]).immediate and node.is_certain:
                self.gates[name] = self.inputs(node.parents)
        seen = {observation.node for observation in observations}
        names = [name for name in model.nodes if name not in self.gates or name in seen]
        groups = [*self._tied(observations), *jumping_together(model, parameters, observations, actions)]
        ties = [(min(group), name) for group in groups for name in group]
        starts = [(parent, name) for name in names for parent in self.inputs(model.nodes[name].initial_parents)]
        self.members = components(names, [*ties, *(tie[::-1] for tie in ties), *starts])
        self.unit_of = {name: unit for unit, members in enumerate(self.members) for name in members}

        self.observations: list[list[Observation]] = [[] for _ in self.members]
        for observation in observations:
            self.observations[self.unit_of[observation.node]].append(observation)
        deciding: dict[str, set[str]] = defaultdict(set)
        for effect in {action.effect for action in actions}:
            for name, _ in effect.do:
                deciding[name] |= effect.when.nodes
        self.mentioned = [
            frozenset(members).union(
                *(model.nodes[name].parents | model.nodes[name].initial_parents | deciding[name] for name in members)
            )
            for members in self.members
        ]
        self.parents = [sorted(self.units_of(names) - {unit}) for unit, names in enumerate(self.mentioned)]
        self.children: list[list[int]] = [[] for _ in self.members]
        for unit, parents in enumerate(self.parents):
            for parent in parents:
                self.children[parent].append(unit)

    def _tied(self, observations: Sequence[Observation]) -> Iterator[Names]:
        nodes = self.model.nodes
        for name, node in nodes.items():
            if node.instant_moves:
                yield self.inputs({name}.union(*(move.when.nodes for move in node.instant_moves)))
            if node.immediate and name not in self.gates and self.model.redrawn_by[name]:
                yield self.inputs(node.parents) | {name}
            elif name not in self.gates:
                # The first draw sees such parents as they are before any instant move.
                yield from (
                    frozenset([name, parent])
                    for parent in self.inputs(node.initial_parents)
                    if any(nodes[cause].instant_moves for cause in self.model.redrawn_by.get(parent, [parent]))
                )
        for observation in observations:
            if observation.node in self.gates and not isinstance(observation, Point):
                yield self.gates[observation.node] | {observation.node}
        for effect in {action.effect for action in self.actions}:
            if effect.when.nodes and (changed := self.inputs(effect.when.nodes) & effect.reach(self.model)):
                yield changed

    def inputs(self, names: Iterable[str]) -> Names:
        return frozenset[str]().union(*(self.gates.get(name, {name}) for name in names))

    def units_of(self, names: Iterable[str]) -> set[int]:
        """The units whose states decide these nodes."""
        return {self.unit_of[name] for name in self.inputs(names)}

    def gates_behind(self, names: Iterable[str]) -> list[str]:
        """The gates among these nodes and between them and their inputs, parents first."""
        found = set(waiting := [name for name in names if name in self.gates])
        while waiting:
            waiting += (new := (self.gates.keys() & self.model.nodes[waiting.pop()].parents) - found)
            found |= new
        return sorted(found, key=self._draw_position.__getitem__)

    @cached_property
    def _draw_position(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.gates)}

    def with_gates(self, columns: dict[str, Array], names: Iterable[str], size: int) -> Columns:
        """Adds the columns that it takes to read these nodes."""
        for gate in self.gates_behind(names):
            columns[gate] = np.broadcast_to(rules.decided(self.model, self.model.nodes[gate], columns), size)
        return columns

    def ancestors(self, units: Iterable[int], known: Iterable[int] = ()) -> set[int]:
        """These units and all that they depend on, as far as the `known` ones, which are left out."""
        known = known if isinstance(known, set) else set(known)
        found = set(waiting := [unit for unit in units if unit not in known])
        while waiting:
            waiting += (new := set(self.parents[waiting.pop()]) - found - known)
            found |= new
        return found

    def size(self, units: Iterable[int]) -> int:
        """A ceiling on the joint states of these units."""
        names = (name for unit in units for name in self.members[unit] if name not in self.gates)
        return math.prod(len(self.model.nodes[name].states) for name in names)

    def names(self, units: Iterable[int]) -> list[str]:
        return [name for unit in units for name in self.members[unit]]


def components(items: Sequence[T], arcs: Sequence[tuple[T, T]]) -> list[list[T]]:
    """The strongly connected components, each and all in the order of `items`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    number = {item: index for index, item in enumerate(items)}
    ends = np.array([[number[item] for item in arc] for arc in arcs], np.int32).reshape(-1, 2)
    graph = coo_array((np.ones(len(ends)), ends.T), (len(items),) * 2)
    found: dict[int, list[T]] = defaultdict(list)
    for item, label in zip(items, connected_components(graph, connection="strong")[1].tolist(), strict=True):
        found[label].append(item)
    return list(found.values())
