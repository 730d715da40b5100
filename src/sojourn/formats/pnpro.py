"""The projects of GreatSPN's editor, .PNPRO."""

import math
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from sojourn.document.item import NUMBER
from sojourn.errors import InputError, Place, listed, unknown
from sojourn.files import PathLike
from sojourn.formats.elements import Element, document, escaped, read_xml, tag
from sojourn.formats.net_def import NOT_COLOURED, NOT_GENERAL, add_arc, greatspn_expression
from sojourn.model.expressions import COMPARISONS, ONE, Apply, Expression, Number
from sojourn.model.parser import ExpressionError
from sojourn.model.symbolic import TRUE
from sojourn.petri.exchange import (
    Written,
    exponent_for_six_decimals,
    legend_lines,
    portable,
    portable_names,
    single_server,
    with_numbers,
)
from sojourn.petri.net import INFINITE, KINDS, Kind, Layout, Net, Point, Transition, filled, whole_number
from sojourn.petri.syntax import GreatSpnSpelling

VERSION = 121
ARC_KINDS: dict[str, Kind] = dict(zip(("INPUT", "OUTPUT", "INHIBITOR"), KINDS, strict=True))
HALF_WIDTHS = {"place": 1.0, "EXP": 0.45, "IMM": 0.15}
"""The file gives a node's top left corner."""
NOT_FLUID = "this is a fluid net, and only places with whole tokens are read"
TIME_UNIT = "time unit: "
MAX_DERIVED_TERMS = 1000


def read_pnpro(path: PathLike, named_at: Place | None = None) -> Net:
    project = read_xml(path, named_at)
    if project.tag != "project":
        project.fail(f"this is not a GreatSPN project, which begins with <project> and not <{project.tag}>")
    pages = list(project.all("gspn"))
    solved = {page.get("gspn-name") for page in project.all("measures")}
    chosen = pages if len(pages) == 1 else [page for page in pages if page.get("name") in solved]
    if len(chosen) != 1:
        names = listed(page.get("name") for page in pages)
        project.fail(
            f"the project holds several nets ({names}); keep one, or give just one of them a page of measures"
            if pages
            else "the project holds no net"
        )
    return _Reader(chosen[0]).net()


class _Reader:
    def __init__(self, page: Element) -> None:
        self.page = page
        for element in page.all("color-class", "color-var"):
            element.fail(NOT_COLOURED)
        self.named: dict[str, dict[str, Element]] = {"place": {}, "transition": {}, "constant": {}}
        for element in page.all("place", "transition", "constant", "template"):
            if any(element["name"] in others for others in self.named.values()):
                element.fail(f"'{element['name']}' names two things; rename one")
            if element.get("domain"):
                element.fail(f"{element['name']} has a colour domain: {NOT_COLOURED}")
            self.named.get(element.tag, self.named["constant"])[element["name"]] = element
        constants = self.named["constant"]
        self.wholes = {name for name, c in constants.items() if c.get("consttype", c.get("type")) == "INTEGER"}
        self.derived: dict[str, Expression] = {}
        """The constants that are defined by others."""

    def net(self) -> Net:
        parameters, places, transitions = self.parameters(), self.named["place"], self.named["transition"]
        for name, place in places.items():
            if place.get("type", "DISCRETE") != "DISCRETE":
                place.fail(f"{name} is a continuous place: {NOT_FLUID}")
        marking = {name: self.constant(place, "marking", "0", "count") for name, place in places.items()}
        arcs: dict[str, dict[Kind, dict[str, Expression]]] = {t: {kind: {} for kind in KINDS} for t in transitions}
        bends: dict[tuple[Kind, str, str], list[Point]] = {}
        for arc in self.page.all("arc"):
            kind = ARC_KINDS.get(word := arc.get("kind", arc.get("type"))) or arc.fail(unknown("kind", word, ARC_KINDS))
            order = -1 if kind == "outputs" else 1
            place_name, name = (arc["tail"], arc["head"])[::order]
            for what, end in (("place", place_name), ("transition", name)):
                if end not in self.named[what]:
                    arc.fail(unknown(what, end, self.named[what]))
            add_arc(arcs[name][kind], kind, place_name, self.expression(arc, "mult", "1", "count"))
            bends[kind, place_name, name] = [point.point() for point in arc.all("point")][::order]
        read = tuple(self.transition(element, arcs[name]) for name, element in transitions.items())
        centres = {
            name: (element.point()[0] + HALF_WIDTHS.get(element.get("type"), 1.0), element.point()[1] + 1)
            for name, element in (places | transitions).items()
        }
        layout, source = Layout(centres, bends), Place(self.page.place.file)
        units = (
            box.text.removeprefix(TIME_UNIT) for box in self.page.all("text-box") if box.text.startswith(TIME_UNIT)
        )
        return Net(marking, read, parameters, self.page.get("name"), next(units, ""), layout=layout, source=source)

    def parameters(self) -> dict[str, float | None]:
        constants = self.named["constant"]
        given = {
            name: self.constant(element, "value", "", "count" if name in self.wholes else "number")
            for name, element in constants.items()
            if element.tag == "constant"
        }
        try:
            for name in TopologicalSorter({name: value.parameters for name, value in given.items()}).static_order():
                if name in given and given[name].parameters:
                    self.derived[name] = filled(given[name], self.derived)
                    if sum(1 for _ in self.derived[name].walk()) > MAX_DERIVED_TERMS:
                        constants[name].fail(f"written out, {name} has over {MAX_DERIVED_TERMS} terms, the limit")
        except CycleError as error:
            constants[error.args[1][0]].fail(f"the constants {listed(error.args[1][1:])} are defined by one another")
        free = (name for name in constants if name not in self.derived)
        return {name: float(given[name].evaluate({}, {})) if name in given else None for name in free}

    def expression(self, element: Element, attribute: str, default: str, wanted: str) -> Expression:
        places, constants = self.named["place"], self.named["constant"]
        text = element.get(attribute, default)
        return filled(greatspn_expression(text, wanted, places, constants, self.wholes, element.place), self.derived)

    def constant(self, element: Element, attribute: str, default: str, wanted: str) -> Expression:
        if (value := self.expression(element, attribute, default, wanted)).nodes:
            element.fail(f"the {attribute} of {element['name']} cannot depend on the marking")
        return value

    def transition(self, element: Element, arcs: dict[Kind, dict[str, Expression]]) -> Transition:
        name, kind = element["name"], element["type"]
        if kind not in ("EXP", "IMM"):
            problems = {"GEN": f"{name} {NOT_GENERAL}", "CONT": f"{name} is a continuous transition: {NOT_FLUID}"}
            element.fail(problems.get(kind) or unknown("type", kind, ("EXP", "IMM")))
        rate = self.expression(element, "delay" if kind == "EXP" else "weight", "1", "number")
        servers: Expression = ONE
        priority = 0
        if kind == "IMM":
            level = self.constant(element, "priority", "1", "count")
            if not isinstance(level, Number) or not whole_number(level, {}, f"the priority of {name}", element.place):
                element.fail(f"the priority of {name} must be a number, 1 or more")
            priority = int(level.value)
        elif _is_plain(element.get("delay", "1")):  # GreatSPN takes any other rate for that of a single server.
            endless = element.get("nservers", "Infinite").lower() == "infinite"
            servers = INFINITE if endless else self.constant(element, "nservers", "", "count")
        guard = self.expression(element, "guard", "True", "condition")
        return Transition(
            name, rate, priority, arcs["inputs"], arcs["outputs"], arcs["inhibitors"], guard, servers, element.place
        )


def _is_plain(text: str) -> bool:
    return bool(NUMBER.fullmatch(text)) or text.isidentifier()


def write_pnpro(net: Net) -> Written:
    """Rates stay as they are, expressions of the parameters included."""
    counted = [*net.marking.values(), *(condition for t in net.transitions for condition in t.conditions)]
    tests = (part for t in net.transitions for part in t.rate.walk() if isinstance(part, Apply))
    counted += [test for test in tests if test.operator in COMPARISONS]
    # GreatSPN compares only whole numbers, so any other test of the parameters is decided here.
    decided = {name for test in counted if not test.nodes and test.is_condition for name in test.parameters}
    decided |= {name for test in counted for name in test.parameters if not net.values.get(name, 0.0).is_integer()}
    names = portable_names(net)
    wholes = {names[name] for expression in counted for name in expression.parameters}
    net = portable(with_numbers(net, net.parameters.keys() - (decided & net.values.keys())))
    nodes, edges = tag("nodes", *_nodes(net, wholes)), tag("edges", *_edges(net, wholes))
    title = "_".join(re.findall(r"[A-Za-z]\w*", net.name, re.ASCII)) or "net"
    project = tag("project", tag("gspn", nodes, edges, name=title), name=net.name or title, version=VERSION)

    rates = (t.rate for t in net.transitions if not t.rate.nodes and t.rate.parameters <= net.values.keys())
    notes = ["GreatSPN's classic solver would round these rates to six decimals: use DSPN-Tool, or write a .net file"]
    sizes = (value for rate in rates if 0 < (value := float(rate.evaluate({}, net.values))) < math.inf)
    return Written({".pnpro": document(project)}, tuple(notes if exponent_for_six_decimals(sizes) else ()))


def _spelled(expression: Expression, owner: str, source: Place, wholes: set[str], whole: bool = True) -> str:
    try:
        return GreatSpnSpelling(wholes, whole)(expression)
    except ExpressionError as error:
        raise InputError.at(source, f"{owner} cannot be written: {error}") from None


def _nodes(net: Net, wholes: set[str]) -> Iterator[str]:
    assert net.layout
    centres = net.layout.centres
    bottom = max(y for _, y in centres.values()) + 4

    def corner(name: str, form: str) -> dict[str, object]:
        x, y = centres[name]
        return {"name": name, "x": round(x - HALF_WIDTHS[form], 3), "y": round(y - 1, 3), "label_y": -1.5}

    for row, (name, value) in enumerate(net.parameters.items()):
        kind = "INTEGER" if name in wholes else "REAL"
        if value is None:
            yield tag("template", name=name, type=kind, x=2.0, y=bottom + 1.5 * row)
        else:
            text = _spelled(Number(value), name, net.source, wholes, name in wholes)
            yield tag("constant", name=name, consttype=kind, value=text, x=2.0, y=bottom + 1.5 * row)
    for place, tokens in net.marking.items():
        yield tag("place", **corner(place, "place"), marking=_spelled(tokens, place, net.source, wholes))
    for t in net.transitions:
        t = single_server(t) if isinstance(t.rate, Apply) or not t.inputs else t
        rate = _spelled(t.rate, t.name, t.source, wholes, whole=False)
        guard = {} if t.guard == TRUE else {"guard": _spelled(t.guard, t.name, t.source, wholes)}
        if t.priority:
            yield tag("transition", **corner(t.name, "IMM"), type="IMM", weight=rate, priority=t.priority, **guard)
        else:
            servers = "Infinite" if t.servers == INFINITE else _spelled(t.servers, t.name, t.source, wholes)
            yield tag("transition", **corner(t.name, "EXP"), type="EXP", delay=rate, nservers=servers, **guard)
    for row, line in enumerate([TIME_UNIT + net.time_unit] * bool(net.time_unit) + legend_lines(net)):
        box = {"x": 16.0, "y": bottom + 2.5 * row, "width": 2 + len(line) / 2, "height": 2.0}
        yield tag("text-box", escaped(line), name=f"__textBox{row}", **box)


def _edges(net: Net, wholes: set[str]) -> Iterator[str]:
    assert net.layout
    words = {kind: word for word, kind in ARC_KINDS.items()}
    for t in net.transitions:
        for kind, place, count in t.arcs():
            order = -1 if kind == "outputs" else 1
            tail, head = (place, t.name)[::order]
            points = (tag("point", x=x, y=y) for x, y in net.layout.bends.get((kind, place, t.name), [])[::order])
            times = {} if count == ONE else {"mult": _spelled(count, t.name, t.source, wholes)}
            yield tag("arc", *points, kind=words[kind], tail=tail, head=head, **times)
