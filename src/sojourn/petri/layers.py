"""Laying out a directed graph in layers (Sugiyama's method), top to bottom."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

Point = tuple[float, float]
Arc = tuple[str, str]

SWEEPS = 8
MAX_CROSSED_LAYERS = 5000
"""By all the arcs together. Past it, the longest arcs run straight."""


class Layered(NamedTuple):
    centres: dict[str, Point]
    bends: dict[Arc, list[Point]]
    """Of each arc that passes a layer, in order from its tail."""


def layered(
    sizes: Mapping[str, Point], arcs: Iterable[Arc], gap: Point = (30, 50), loose: Iterable[Arc] = ()
) -> Layered:
    """`sizes` and `gap` are widths and heights. Cycles are allowed. `loose` arcs have no say in the layers."""
    firm = [arc for arc in dict.fromkeys(arcs) if arc[0] != arc[1]]
    rank = _ranks(list(sizes), firm)
    layers: list[list[Hashable]] = [[] for _ in range(max(rank.values(), default=-1) + 1)]
    for name, layer in rank.items():
        layers[layer].append(name)
    above: dict[Hashable, list[Hashable]] = {name: [] for name in sizes}
    below: dict[Hashable, list[Hashable]] = {name: [] for name in sizes}
    passing: dict[Arc, list[tuple[frozenset[str], int]]] = {}
    budget = MAX_CROSSED_LAYERS
    for tail, head in sorted(dict.fromkeys([*firm, *loose]), key=lambda arc: abs(rank[arc[0]] - rank[arc[1]])):
        top, bottom = sorted((tail, head), key=rank.__getitem__)
        stops = [(frozenset((tail, head)), layer) for layer in range(rank[top] + 1, rank[bottom])]
        if (budget := budget - len(stops)) < 0:
            break
        passing[tail, head] = stops if top == tail else stops[::-1]
        if (head, tail) not in passing and rank[top] < rank[bottom]:
            for stop in stops:
                layers[stop[1]].append(stop)
                above[stop], below[stop] = [], []
            for upper, lower in pairwise([top, *stops, bottom]):
                below[upper].append(lower)
                above[lower].append(upper)

    room: dict[Hashable, float] = {name: sizes[name][0] + gap[0] if isinstance(name, str) else gap[0] for name in above}
    x = _across(layers, above, below, room)
    heights = [max((sizes[name][1] for name in layer if isinstance(name, str)), default=0.0) for layer in layers]
    middles, edge = [], 0.0
    for height in heights:
        middles.append(edge + height / 2)
        edge += height + gap[1]
    left = min((x[name] - room[name] / 2 for name in x), default=0.0)

    def bends(tail: str, head: str) -> list[Point]:
        sides = (-0.5, 0.5) if rank[tail] < rank[head] else (0.5, -0.5)
        return [(x[s] - left, middles[s[1]] + side * heights[s[1]]) for s in passing[tail, head] for side in sides]

    centres = {name: (x[name] - left, middles[rank[name]]) for name in sizes}
    return Layered(centres, {arc: bends(*arc) for arc, stops in passing.items() if stops})


def _ranks(names: Sequence[str], arcs: Sequence[Arc]) -> dict[str, int]:
    """Longest paths, without the arcs that close cycles in a depth-first search. Sources move down to their heads."""
    heads: dict[str, list[str]] = {name: [] for name in names}
    for tail, head in arcs:
        heads[tail].append(head)
    entered, seen, finished = {head for _, head in arcs}, set[str](), []
    for root in sorted(names, key=entered.__contains__):
        stack = [] if root in seen else [(root, iter(heads[root]))]
        seen.add(root)
        while stack:
            if (head_ := next((head for head in stack[-1][1] if head not in seen), None)) is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(head_)
                stack.append((head_, iter(heads[head_])))
    order = {name: i for i, name in enumerate(reversed(finished))}
    rank = dict.fromkeys(names, 0)
    for name in order:
        heads[name] = [head for head in heads[name] if order[head] > order[name]]
        for head in heads[name]:
            rank[head] = max(rank[head], rank[name] + 1)
    for name in finished:
        if name not in entered and heads[name]:
            rank[name] = min(rank[head] for head in heads[name]) - 1
    return rank


Neighbours = Mapping[Hashable, list[Hashable]]


def _across(
    layers: list[list[Hashable]], above: Neighbours, below: Neighbours, room: Mapping[Hashable, float]
) -> dict[Hashable, float]:
    """Sweeps down and up move each node toward its neighbours: first changing the order, then keeping it."""
    x: dict[Hashable, float] = {}
    for layer in layers:
        x.update(_spread(layer, dict.fromkeys(layer, 0.0), room))
    for sweep in range(2 * SWEEPS):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            near = [below if sweep % 2 else above] if sweep < SWEEPS else [above, below]
            pulls = {name: [x[other] for side in near for other in side[name]] or [x[name]] for name in layer}
            wanted = {name: sum(pull) / len(pull) for name, pull in pulls.items()}
            if sweep < SWEEPS + 2:
                layer.sort(key=wanted.__getitem__)
            x.update(_spread(layer, wanted, room))
    return x


def _spread(
    layer: Sequence[Hashable], wanted: Mapping[Hashable, float], room: Mapping[Hashable, float]
) -> dict[Hashable, float]:
    """The positions nearest to those wanted that keep the order and the room: pooling of adjacent violators."""
    offsets, edge = [], 0.0
    pools: list[tuple[float, int]] = []
    for name in layer:
        offsets.append(edge + room[name] / 2)
        edge += room[name]
        total, count = wanted[name] - offsets[-1], 1
        while pools and pools[-1][0] * count > total * pools[-1][1]:
            more, members = pools.pop()
            total, count = total + more, count + members
        pools.append((total, count))
    shifts = [total / count for total, count in pools for _ in range(count)]
    return {name: offset + shift for name, offset, shift in zip(layer, offsets, shifts, strict=True)}
