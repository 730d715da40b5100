"""Where a net's places, transitions and arcs go, if its file did not say."""

import math

from sojourn.model.expressions import Number
from sojourn.petri.layers import layered
from sojourn.petri.net import Kind, Layout, Net, Point, Transition
from sojourn.petri.syntax import spelled

LETTER_WIDTH = 0.45
MARGIN = 3.0
ASIDE = 0.7
"""How far an inhibitor arc keeps from another arc with the same ends."""


def layout_of(net: Net) -> Layout:
    """Tokens flow from left to right, since names need their room across."""
    if net.layout and len(set(net.layout.centres.values())) == len(net.marking) + len(net.transitions):
        return net.layout
    sizes = {place: (4.0, max(2, LETTER_WIDTH * len(place))) for place in net.marking}
    sizes |= {t.name: (4.0, max(2, LETTER_WIDTH * min(30, max(len(t.name), len(caption(t)))))) for t in net.transitions}
    flows, tests = [], []
    for t in net.transitions:
        moved = [p for p in t.inputs if t.inputs[p] != t.outputs.get(p)]
        flows += [(place, t.name) for place in moved or [*t.inhibitors, *t.inputs][:1]]
        flows += [(t.name, place) for place in t.outputs if t.outputs[place] != t.inputs.get(place)]
        tests += [(place, t.name) for _, place, _ in t.arcs()]
    found = layered(sizes, flows, (0.8, 3.0), tests)
    centres = {name: _turned(point) for name, point in found.centres.items()}
    bends: dict[tuple[Kind, str, str], list[Point]] = {}
    for t in net.transitions:
        for kind, place, _ in t.arcs():
            route = [_turned(point) for point in found.bends.get((place, t.name), [])]
            shared = sum(place in arcs for arcs in (t.inputs, t.outputs, t.inhibitors)) > 1
            side = 1 if kind == "inhibitors" else -1 if kind == "outputs" and not is_test(t, place) else 0
            if shared and side:
                route = _aside(centres[place], route, centres[t.name], side)
            bends[kind, place, t.name] = route
    return Layout(centres, bends)


def is_test(transition: Transition, place: str) -> bool:
    return place in transition.inputs and transition.inputs[place] == transition.outputs.get(place)


def caption(transition: Transition) -> str:
    """Its rate and servers, or its weight and priority, and any guard."""
    rate = f"{transition.rate.value:.12g}" if isinstance(transition.rate, Number) else spelled(transition.rate)
    servers = spelled(transition.servers)
    if transition.priority:
        words = [f"weight {rate}" if rate != "1" else "", f"priority {transition.priority}"]
    else:
        words = [rate, "" if servers == "1" else f"{servers} servers"]
    guard = spelled(transition.guard)
    return ", ".join(filter(None, [*words, "" if guard == "0 == 0" else f"[{guard}]"]))


def _turned(point: Point) -> Point:
    return round(point[1] + MARGIN, 2), round(point[0] + MARGIN, 2)


def _aside(start: Point, route: list[Point], end: Point, side: int) -> list[Point]:
    if route:
        return [(x, round(y + side * ASIDE / 2, 2)) for x, y in route]
    (x0, y0), (x1, y1) = start, end
    step = side * ASIDE / math.dist(start, end)
    return [(round((x0 + x1) / 2 - step * (y1 - y0), 2), round((y0 + y1) / 2 + step * (x1 - x0), 2))]
