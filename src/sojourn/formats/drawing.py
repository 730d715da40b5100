"""Pictures of nets and networks, as SVG and as DOT."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from sojourn.errors import listed, shortened
from sojourn.formats.elements import escaped
from sojourn.model.expressions import ONE, ZERO
from sojourn.model.nodes import Model
from sojourn.petri.layers import layered
from sojourn.petri.layout import caption, is_test, layout_of
from sojourn.petri.net import Net, Point
from sojourn.petri.syntax import spelled

PIXELS = 16
"""To a unit of a net's layout."""
NEIGHBOURS = 40
LETTER = 7.4
INK, FAINT, TINT = "#1f2933", "#667380", "#e3edf7"

Form = Literal["place", "timed", "instant", "delayed", "immediate"]
_NET_SIZES = {"place": (32, 32), "timed": (14, 32), "instant": (5, 32)}
_DOT_FORMS = {
    "place": "shape=circle",
    "timed": "shape=box",
    "instant": 'shape=box, style=filled, fillcolor="black", fontcolor="white"',
    "delayed": f'shape=box, style="rounded,filled", fillcolor="{TINT}"',
    "immediate": "shape=box",
}


class Shape(NamedTuple):
    form: Form
    centre: Point
    size: Point
    name: str
    note: str = ""
    inside: str = ""


class Line(NamedTuple):
    tail: str
    head: str
    bends: Sequence[Point] = ()
    style: Literal["arrow", "both", "inhibitor", "dashed"] = "arrow"
    label: str = ""


class Picture(NamedTuple):
    title: str
    shapes: Mapping[str, Shape]
    lines: Sequence[Line]


def net_picture(net: Net) -> Picture:
    layout = layout_of(net)
    labels = {t.name: max(len(t.name), 0.8 * min(36, len(caption(t)))) for t in net.transitions}
    scale = _roomy_scale(layout.centres, labels | {place: len(place) for place in net.marking})

    def shape(form: Form, name: str, note: str, inside: str = "") -> Shape:
        x, y = layout.centres[name]
        return Shape(form, (x * scale, y * scale), _NET_SIZES[form], name, shortened(note, 36), inside)

    shapes, lines = {}, []
    for place, count in net.marking.items():
        legend = listed((f"{i} {state}" for i, state in enumerate(net.legend.get(place, ()))), 4)
        shapes[place] = shape("place", place, legend, "" if count == ZERO else "●" if count == ONE else spelled(count))
    for t in net.transitions:
        shapes[t.name] = shape("instant" if t.priority else "timed", t.name, caption(t))
        for kind, place, count in t.arcs():
            bends = [(x * scale, y * scale) for x, y in layout.bends.get((kind, place, t.name), ())]
            line = Line(place, t.name, bends, label="" if count == ONE else shortened(spelled(count), 20))
            if kind == "inhibitors":
                lines.append(line._replace(style="inhibitor"))
            elif kind == "inputs":
                lines.append(line._replace(style="both" if is_test(t, place) else "arrow"))
            elif not is_test(t, place):
                lines.append(line._replace(tail=t.name, head=place, bends=bends[::-1]))
    return Picture(net.name, shapes, lines)


def _roomy_scale(centres: Mapping[str, Point], letters: Mapping[str, float]) -> float:
    """Pixels to a unit at which no labels meet: a file's own layout may have had its labels elsewhere."""
    order, scale = sorted(centres, key=centres.__getitem__), float(PIXELS)
    for i, first in enumerate(order):
        for second in order[i + 1 : i + NEIGHBOURS]:
            dx, dy = (abs(a - b) + 1e-9 for a, b in zip(centres[first], centres[second], strict=True))
            scale = max(scale, min(0.9 * LETTER * (letters[first] + letters[second]) / 2 / dx, 66 / dy))
    return min(scale, 2.5 * PIXELS)


def network_picture(model: Model, title: str = "", centres: Mapping[str, Point] | None = None) -> Picture:
    """`centres` are in pixels, and serve if they place every node."""
    notes = {name: shortened(listed(node.states, 5), 36) for name, node in model.visible.items()}
    sizes = {name: (24 + max(LETTER * 1.1 * len(name), LETTER * 0.85 * len(notes[name])), 44.0) for name in notes}
    arcs = {
        (parent, name): parent in node.parents
        for name, node in model.visible.items()
        for parent in sorted((node.parents | node.initial_parents) & notes.keys(), key=model.position.__getitem__)
    }
    placed, bends = (centres, {}) if centres and centres.keys() >= sizes.keys() else layered(sizes, arcs)
    shapes = {
        name: Shape("immediate" if node.immediate else "delayed", placed[name], sizes[name], name, notes[name])
        for name, node in model.visible.items()
    }
    lines = []
    for (tail, head), lasting in arcs.items():
        mutual = lasting and arcs.get((head, tail), False)
        if not mutual or model.position[tail] < model.position[head]:
            style: Literal["both", "arrow", "dashed"] = "both" if mutual else "arrow" if lasting else "dashed"
            lines.append(Line(tail, head, bends.get((tail, head), ()), style))
    return Picture(title, shapes, lines)


def to_svg(picture: Picture) -> str:
    """It has no ids, styles or scripts, so that any number can go into one page."""
    corners = [point for line in picture.lines for point in line.bends]
    for form, (x, y), (width, height), name, note, _ in picture.shapes.values():
        if form in _NET_SIZES:
            width, height = max(width, LETTER * len(name), 0.85 * LETTER * len(note)), height + 34
        corners += [(x - width / 2, y - height / 2), (x + width / 2, y + height / 2)]
    (left, right), (top, bottom) = ((min(axis) - 10, max(axis) + 10) for axis in zip(*corners, strict=True))
    box = f'x="{left:.0f}" y="{top:.0f}" width="{right - left:.0f}" height="{bottom - top:.0f}"'
    lines = [_line(line, picture.shapes) for line in picture.lines]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right - left:.0f}" height="{bottom - top:.0f}" role="img" '
        f'viewBox="{left:.0f} {top:.0f} {right - left:.0f} {bottom - top:.0f}" font-family="sans-serif" '
        'text-anchor="middle">',
        f"<title>{escaped(picture.title)}</title>",
        f'<rect {box} fill="white"/>',
        *(stroke for stroke, _ in lines),
        *map(_shape, picture.shapes.values()),
        *(tips for _, tips in lines),
    ]
    return "\n".join([*parts, "</svg>\n"])


def _text(x: float, y: float, text: str, size: int, colour: str = INK, backed: bool = False) -> str:
    element = f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{colour}">{escaped(text)}</text>'
    width = 0.55 * size * len(text)
    box = f'x="{x - width / 2:.1f}" y="{y - size + 2:.1f}" width="{width:.1f}" height="{size}"'
    return text and f'<rect {box} fill="white" opacity="0.8"/>' * backed + element


def _shape(shape: Shape) -> str:
    form, (x, y), (width, height), name, note, inside = shape
    fill = {"instant": INK, "delayed": TINT}.get(form, "white")
    rounding = {"place": width / 2, "delayed": 14}.get(form, 0)
    outline = (
        f'<rect x="{x - width / 2:.1f}" y="{y - height / 2:.1f}" width="{width:.1f}" height="{height:.1f}" '
        f'rx="{rounding}" fill="{fill}" stroke="{INK}" stroke-width="1.3"/>'
    )
    if form in _NET_SIZES:
        texts = _text(x, y - 21, name, 12, backed=True) + _text(x, y + 29, note, 10, FAINT, backed=True)
        return f"<g>{outline}{texts}{_text(x, y + 4, inside, 12)}</g>"
    return f"<g>{outline}{_text(x, y - 2, name, 13)}{_text(x, y + 13, note, 10, FAINT)}</g>"


def _line(line: Line, shapes: Mapping[str, Shape]) -> tuple[str, str]:
    """Its stroke, and its tips, which no label may hide."""
    tail, head = shapes[line.tail], shapes[line.head]
    bends = [bend for bend in line.bends if bend not in (tail.centre, head.centre)]
    points = [_rim(tail, [*bends, head.centre][0]), *bends, _rim(head, [tail.centre, *bends][-1])]
    colour = FAINT if line.style in ("inhibitor", "dashed") or (line.style, tail.form) == ("both", "place") else INK
    dashes = ' stroke-dasharray="5 4"' if line.style == "dashed" else ""
    svg = f'<polyline points="{_joined(points)}" fill="none" stroke="{colour}"{dashes}/>'
    tips = _tip(points[-2], points[-1], colour, line.style == "inhibitor")
    if line.style == "both":
        tips += _tip(points[1], points[0], colour, False)
    (x0, y0), (x1, y1) = max(pairwise(points), key=lambda ends: math.dist(*ends))
    return svg + _text((x0 + x1) / 2, (y0 + y1) / 2 + 3, line.label, 11, backed=True), tips


def _rim(shape: Shape, toward: Point) -> Point:
    (x, y), (width, height) = shape.centre, shape.size
    dx, dy = toward[0] - x, toward[1] - y
    reach = 2 * (math.hypot(dx, dy) / width if shape.form == "place" else max(abs(dx) / width, abs(dy) / height))
    return (x + dx / reach, y + dy / reach) if reach else shape.centre


def _tip(start: Point, end: Point, colour: str, round_: bool) -> str:
    (x, y), length = end, math.dist(start, end) or 1.0
    dx, dy = (x - start[0]) / length, (y - start[1]) / length
    if round_:
        return f'<circle cx="{x - 4 * dx:.1f}" cy="{y - 4 * dy:.1f}" r="3.5" fill="white" stroke="{colour}"/>'
    wings = [(x - 9 * dx + side * dy, y - 9 * dy - side * dx) for side in (3.2, -3.2)]
    return f'<polygon points="{_joined([end, *wings])}" fill="{colour}"/>'


def _joined(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def to_dot(picture: Picture) -> str:
    """Graphviz's dot lays it out anew, and neato -n keeps these positions."""
    number = {name: f"n{i}" for i, name in enumerate(picture.shapes)}
    is_net = any(shape.form == "place" for shape in picture.shapes.values())
    ends = {"arrow": "", "both": "dir=both", "inhibitor": "arrowhead=odot", "dashed": "style=dashed"}
    body = [f"rankdir={'LR' if is_net else 'TB'};", 'node [fontname="sans-serif"];']
    for form, (x, y), _, name, note, inside in picture.shapes.values():
        label = _dot_text(name, inside, note)
        body.append(f'{number[name]} [label={label}, {_DOT_FORMS[form]}, pos="{1.5 * x:.0f},{-1.5 * y:.0f}"];')
    for tail, head, _, style, label in picture.lines:
        attributes = ", ".join(filter(None, [ends[style], label and f"label={_dot_text(label)}"]))
        body.append(f"{number[tail]} -> {number[head]}{attributes and f' [{attributes}]'};")
    return f"digraph {_dot_text(picture.title)} {{\n" + textwrap.indent("\n".join(body), "  ") + "\n}\n"


def _dot_text(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    plain = ("".join(c if c.isprintable() else " " for c in line).translate(escapes) for line in lines if line)
    return '"' + "\\n".join(plain) + '"'
