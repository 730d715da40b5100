"""Networks as other libraries hold them: an intensity matrix for each joint state of a node's parents."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sojourn.errors import InputError, Place
from sojourn.model import rules
from sojourn.model.expressions import Array, grid, quoted
from sojourn.model.reading import Definition

MAX_ENTRIES = 2**24


class Family(NamedTuple):
    """`values` has an axis for each parent, then one for the state, and for intensities one for the target."""

    parents: Sequence[str]
    values: Array


class Plain(NamedTuple):
    states: Mapping[str, Sequence[str]]
    intensities: Mapping[str, Family]
    initial: Mapping[str, Family]

    def cases(self, family: Family) -> Iterator[tuple[dict[str, str], Array]]:
        """Each joint state of the parents, the last fastest, with its values."""
        for index in product(*(range(len(self.states[parent])) for parent in family.parents)):
            yield {p: self.states[p][i] for p, i in zip(family.parents, index, strict=True)}, family.values[index]

    def nodes(self) -> dict[str, Any]:
        """As in a study file."""

        def when(case: Mapping[str, str]) -> dict[str, str]:
            return {"when": " and ".join(f"{quoted(p)} == {quoted(s)}" for p, s in case.items())} if case else {}

        nodes: dict[str, Any] = {}
        for name, states in self.states.items():
            nodes[name] = {"states": list(states)}
            if name in self.initial:
                cases = self.cases(self.initial[name])
                nodes[name]["initial"] = [when(c) | {"is": dict(zip(states, row, strict=True))} for c, row in cases]
            nodes[name]["rates"] = [when(case) | {"matrix": rows} for case, rows in self.cases(self.intensities[name])]
        return nodes


def uniform(states: Mapping[str, Sequence[str]]) -> dict[str, Family]:
    return {name: Family([], np.full(len(own), 1 / len(own))) for name, own in states.items()}


def plain_of(definition: Definition, library: str) -> Plain:
    """Parents are in alphabetical order."""
    model, parameters = definition.model, definition.parameters
    intensities, initial = {}, {}
    for name, node in model.nodes.items():
        if node.immediate or node.instant_moves or node.clocks:
            has = "is immediate" if node.immediate else "has instant moves or durations that are not exponential"
            raise InputError.at(node.place, f"{library} has only plain delayed nodes, and {name} {has}")
        size = len(node.states)
        sizes = [
            {p: len(model.nodes[p].states) for p in sorted(group)} for group in (node.parents, node.initial_parents)
        ]
        if max(math.prod(group.values()) for group in sizes) * size**2 > MAX_ENTRIES:
            raise InputError.at(Place(), f"{library} lists every rate, and {name} has more than {MAX_ENTRIES:,}")
        matrices = np.zeros((*sizes[0].values(), size, size))
        for (source, target), own in node.rates.items():
            rate = rules.rate(model, own, {**grid(sizes[0]), name: np.asarray(source)}, parameters)
            matrices[..., source, target] = rate
            matrices[..., source, source] -= rate
        chances = rules.probabilities(model, node, grid(sizes[1]), parameters)
        intensities[name] = Family(list(sizes[0]), matrices)
        initial[name] = Family(
            list(sizes[1]), np.stack([np.broadcast_to(c, [*sizes[1].values()]) for c in chances], -1)
        )
    return Plain({name: node.states for name, node in model.nodes.items()}, intensities, initial)
