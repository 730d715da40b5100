"""Positions for a network's nodes that fill a screen, where plain layers would give a long thin strip."""

import math
from collections.abc import Iterable, Mapping
from itertools import groupby

from sojourn.petri.layers import Arc, Point, layered

GAP = (36.0, 56.0)
ASPECT = 2.2
"""The width over the height that is aimed for."""
SCREEN = (2400.0, 1000.0)
"""What can still be read when zoomed to fit, and so is left in plain layers."""

Centres = dict[str, Point]


def arranged(sizes: Mapping[str, Point], arcs: Iterable[Arc]) -> Centres:
    """The centre of each node, given widths and heights. Parents go above children, and unconnected parts in rows."""
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from(sizes)
    graph.add_edges_from(arcs)
    order = {name: i for i, name in enumerate(sizes)}
    parts = []
    for component in nx.weakly_connected_components(graph):
        own = {name: sizes[name] for name in sorted(component, key=order.__getitem__)}
        parts.append(_reshaped(layered(own, graph.edges(own), GAP).centres, own))
    return _in_rows(parts, sizes)


def _box(centres: Centres, sizes: Mapping[str, Point]) -> tuple[float, float, float, float]:
    """Left, top, width and height, with a gap after."""
    left, top = (min(point[i] - sizes[name][i] / 2 for name, point in centres.items()) for i in (0, 1))
    right, bottom = (max(point[i] + sizes[name][i] / 2 for name, point in centres.items()) for i in (0, 1))
    return left, top, right - left + 2 * GAP[0], bottom - top + GAP[1]


def _reshaped(centres: Centres, sizes: Mapping[str, Point]) -> Centres:
    _, _, width, height = _box(centres, sizes)
    ordered = sorted(centres, key=lambda name: centres[name][::-1])
    layers = [list(layer) for _, layer in groupby(ordered, lambda name: centres[name][1])]
    step = max(size[1] for size in sizes.values()) + GAP[1]
    if height > SCREEN[1] and height > 1.5 * width:  # Snake down one column and up the next.
        rows = math.ceil(len(layers) / math.sqrt(ASPECT * height / width))
        spots = ((layer, *divmod(i, rows)) for i, layer in enumerate(layers))
        return {
            name: (centres[name][0] + column * width, step * (rows - 1 - row if column % 2 else row))
            for layer, column, row in spots
            for name in layer
        }
    if width > SCREEN[0] and (folds := round(math.sqrt(width / height / ASPECT))) > 1:
        staggered, top = {}, 0.0
        for layer in layers:  # Each node takes the first row of its layer that has room for it.
            edges: list[float] = []
            for name in layer:
                x, half = centres[name][0] / folds, (sizes[name][0] + GAP[0]) / 2
                row = next((i for i, edge in enumerate(edges) if edge <= x - half + 1), len(edges))
                edges[row : row + 1] = [x + half]
                staggered[name] = x, top + row * step
            top += len(edges) * step + GAP[1]
        return staggered
    return centres


def _in_rows(parts: list[Centres], sizes: Mapping[str, Point]) -> Centres:
    boxes = [_box(part, sizes) for part in parts]
    room = math.sqrt(ASPECT * sum(width * height for _, _, width, height in boxes))
    centres: Centres = {}
    x = y = bottom = 0.0
    for part, (left, top, width, height) in zip(parts, boxes, strict=True):
        if x and x + width / 2 > room:
            x, y = 0.0, bottom
        centres |= {name: (x + point[0] - left, y + point[1] - top) for name, point in part.items()}
        x, bottom = x + width, max(bottom, y + height)
    return centres
