"""The static top of a fault tree: voting gates over conditions that each lie within one independent part."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from sojourn.engines.exact.combining import Split
from sojourn.engines.exact.structure import Nodes
from sojourn.formats.galileo import STATIC, Tree
from sojourn.model.expressions import Apply, Expression, InStates, Number


class Vote(NamedTuple):
    needed: int
    children: tuple[int, ...]


class Leaf(NamedTuple):
    part: Nodes
    condition: Expression


class Logic:
    """Elements are numbered with children before their parents, so the top is the last."""

    def __init__(self, split: Split, tree: Tree, top: Expression) -> None:
        self._split, self._tree = split, tree
        inputs: dict[Expression, tuple[int, Sequence[Expression]]] = {}
        waiting = [top]
        while waiting:
            if (condition := waiting.pop()) not in inputs:
                inputs[condition] = self._inputs(condition)
                waiting += inputs[condition][1]
        # Sorted by position, since the sorter would hash a wide gate once for each child.
        conditions, position = list(inputs), {condition: index for index, condition in enumerate(inputs)}
        graph = {index: [position[c] for c in children] for index, (_, children) in enumerate(inputs.values())}
        number = {conditions[old]: index for index, old in enumerate(TopologicalSorter(graph).static_order())}
        self.top = number[top]
        self.leaves: dict[int, Leaf] = {}
        self.votes: dict[int, Vote] = {}
        self.parents: dict[int, list[int]] = defaultdict(list)
        for condition, index in number.items():
            needed, children = inputs[condition]
            if not children:
                self.leaves[index] = Leaf(min(split.home(condition.nodes)), condition)
                continue
            self.votes[index] = Vote(needed, tuple(dict.fromkeys(number[child] for child in children)))
            for child in self.votes[index].children:
                self.parents[child].append(index)

    def _inputs(self, condition: Expression) -> tuple[int, Sequence[Expression]]:
        if isinstance(condition, InStates) and len(home := self._split.home(condition.nodes)) == 1:
            gate = self._tree.gates.get(condition.node)
            if not (gate and gate.kind in STATIC and len(min(home) & self._tree.events.keys()) == 1):
                return 0, ()  # A static gate over a single event is opened, so that the event is one leaf.
        match condition:
            case InStates(name):
                return 1, [rule.when for rule in self._split.model.nodes[name].table if rule.when]
            case Apply("or", operands):
                return 1, operands
            case Apply("and", operands):
                return len(set(operands)), operands
            case Apply(">=", (Apply("count", operands), Number(needed))):
                return int(needed), operands
        raise TypeError(condition)

    def fails(self, leaves: Iterable[int]) -> bool:
        """Whether the top is down when just these leaves hold."""
        down, counts = list(leaves), defaultdict[int, int](int)
        for element in down:
            for parent in self.parents[element]:
                counts[parent] += 1
                down += [parent] * (counts[parent] == self.votes[parent].needed)
        return self.top in down
