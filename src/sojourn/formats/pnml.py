"""PNML with rates, in the dialect of Storm and PIPE."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sojourn.document.item import NUMBER
from sojourn.errors import InputError, Place, shortened, unknown
from sojourn.files import PathLike
from sojourn.formats.elements import Element, document, read_xml, tag
from sojourn.formats.net_def import NOT_COLOURED, add_arc
from sojourn.model.expressions import ONE, ZERO, Expression, Number
from sojourn.model.symbolic import TRUE
from sojourn.petri.exchange import Written, portable, with_numbers
from sojourn.petri.net import INFINITE, KINDS, Kind, Layout, Net, Transition, fresh, whole_number
from sojourn.petri.search import Search, first_marking
from sojourn.petri.structure import event_of

PIXELS = 15
"""To a unit of the layout."""
INHIBITORS = ("inhibition", "inhibitor")


def read_pnml(path: PathLike, named_at: Place | None = None) -> Net:
    root = read_xml(path, named_at)
    if root.tag != "pnml" or len(nets := list(root.all("net"))) != 1:
        root.fail("expected a PNML file with one net: a <net> within <pnml>")
    for element in nets[0].all("hlinitialMarking", "hlinscription", "declaration"):
        element.fail(NOT_COLOURED)
    places: dict[str, Element] = {}
    transitions: dict[str, Element] = {}
    for element in nets[0].all("place", "transition"):
        if element["id"] in places or element["id"] in transitions:
            element.fail(f"the id '{element['id']}' is used twice; change one")
        (places if element.tag == "place" else transitions)[element["id"]] = element
    labels = {key: _label(element, "name") or key for key, element in (places | transitions).items()}
    names = labels if len(set(labels.values())) == len(labels) else {key: key for key in labels}

    arcs: dict[str, dict[Kind, dict[str, Expression]]] = {key: {kind: {} for kind in KINDS} for key in transitions}
    for arc in nets[0].all("arc"):
        style = marker.get("value", _label(arc, "type")) if (marker := arc.child("type")) else "normal"
        if style not in ("normal", *INHIBITORS):
            arc.fail(unknown("type of arc", style, ("normal", *INHIBITORS)))
        outward = arc["source"] in transitions
        place, transition = (arc["source"], arc["target"])[:: -1 if outward else 1]
        for what, end, known in (("place", place, places), ("transition", transition, transitions)):
            if end not in known:
                arc.fail(unknown(what, end, known))
        kind: Kind = "inhibitors" if style in INHIBITORS else "outputs" if outward else "inputs"
        add_arc(arcs[transition][kind], kind, names[place], _number(arc, "inscription", 1))

    capacities = {names[key]: _number(place, "capacity", 0).value for key, place in places.items()}
    read = [_transition(names[key], element, arcs[key], capacities) for key, element in transitions.items()]
    positions = {names[key]: next(node.all("position"), None) for key, node in (places | transitions).items()}
    centres = {name: (at.point()[0] / PIXELS, at.point()[1] / PIXELS) for name, at in positions.items() if at}
    marking = {names[key]: _number(place, "initialMarking", 0) for key, place in places.items()}
    return Net(marking, tuple(read), name=nets[0].get("id"), layout=Layout(centres, {}), source=Place(str(path)))


def _label(element: Element, name: str) -> str:
    label = element.child(name)
    return (label.child("value") or label.child("text") or label).text if label else ""


def _number(element: Element, name: str, default: float) -> Number:
    if not (text := _label(element, name)):
        return Number(float(default))
    parts = [part.strip() for part in text.split(",")]
    if len(parts) > 2 and name != "rate":
        element.fail(f"'{shortened(text)}' lists several kinds of token: {NOT_COLOURED}")
    if len(parts) > 2 or not NUMBER.fullmatch(parts[-1]) or any(map(NUMBER.fullmatch, parts[:-1])):
        element.fail(f"expected a number as the {name}, not '{shortened(text)}'")
    return Number(float(parts[-1]))


def _flag(element: Element, name: str, default: str) -> bool:
    if (text := (_label(element, name) or default).lower()) not in ("true", "false"):
        element.fail(f"expected true or false in <{name}>, not '{shortened(text)}'")
    return text == "true"


def _transition(
    name: str, element: Element, arcs: dict[Kind, dict[str, Expression]], capacities: Mapping[str, float]
) -> Transition:
    if not (_label(element, "rate") and _label(element, "timed")):
        element.fail(
            f"{name} has no <rate> and <timed>. Standard PNML, which GreatSPN exports, holds no rates; save the net as "
            ".PNPRO or .net"
        )
    for place, given in arcs["outputs"].items():
        gain = float(given.evaluate({}, {}) - arcs["inputs"].get(place, ZERO).evaluate({}, {}))
        if capacities[place] > 0 and gain > 0:
            add_arc(arcs["inhibitors"], "inhibitors", place, Number(max(0.0, capacities[place] - gain + 1)))
    level = whole_number(_number(element, "priority", 0), {}, f"the priority of {name}", element.place)
    priority = 0 if _flag(element, "timed", "") else level + 1
    servers = INFINITE if _flag(element, "infiniteServer", "false") and not priority else ONE
    rate = _number(element, "rate", 1)
    return Transition(
        name, rate, priority, arcs["inputs"], arcs["outputs"], arcs["inhibitors"], TRUE, servers, element.place
    )


def write_pnml(net: Net) -> Written:
    net = with_numbers(net)
    for t in net.transitions:
        if t.guard != TRUE or any(expression.nodes for expression in (t.rate, *t.conditions)):
            raise InputError.at(
                t.source, f"PNML holds no expressions, and {t.name} has a guard or depends on the marking; write .PNPRO"
            )
    net = portable(_one_server_each(net))
    assert net.layout
    centres = net.layout.centres

    def value(name: str, text: object) -> str:
        return tag(name, tag("value", str(text)))

    def tokens(name: str, count: Expression, what: str) -> str:
        return value(name, f"Default,{whole_number(count, {}, what, net.source)}")

    def position(name: str) -> str:
        return tag("graphics", tag("position", x=round(PIXELS * centres[name][0]), y=round(PIXELS * centres[name][1])))

    def elements() -> Iterator[str]:
        for place, count in net.marking.items():
            yield tag("place", position(place), tokens("initialMarking", count, f"the marking of {place}"), id=place)
        for t in net.transitions:
            timing = [value("rate", float(t.rate.evaluate({}, {}))), value("timed", str(not t.priority).lower())]
            priority = [tag("priority", tag("text", str(t.priority)))] if t.priority else []
            yield tag("transition", position(t.name), *timing, *priority, id=t.name)
        arcs = [(t, arc) for t in net.transitions for arc in t.arcs()]
        for number, (t, (kind, place, count)) in enumerate(arcs):
            source, target = (t.name, place) if kind == "outputs" else (place, t.name)
            style = tag("type", value=INHIBITORS[0] if kind == "inhibitors" else "normal")
            inscription = tokens("inscription", count, f"an arc of {t.name}")
            yield tag("arc", inscription, style, id=f"_arc{number}", source=source, target=target)

    return Written({".pnml": document(tag("pnml", tag("net", *elements(), id=net.name or "net")))})


def _one_server_each(net: Net) -> Net:
    """Storm's PNML has no servers, so each number of them at work becomes a transition."""
    if all(t.servers == ONE or not t.inputs for t in net.transitions):
        return net
    search = Search(list(net.marking), [event_of(t, {}) for t in net.transitions], net.source)
    search.reach(first_marking(net, {}))
    taken = {*net.marking, *(t.name for t in net.transitions)}
    transitions = (
        replace(case, name=fresh(case.name, taken) if most > 1 else t.name)
        for t, most in zip(net.transitions, search.store.most_servers.tolist(), strict=True)
        for busy in range(1, max(1, most) + 1)
        for case in _with_busy(t, busy, busy >= most)
    )
    return replace(net, transitions=tuple(transitions), layout=None)


def _with_busy(transition: Transition, busy: int, or_more: bool) -> Iterator[Transition]:
    """Cases that exclude one another, by the first input place that has no tokens for a further server."""
    needs, gives = (
        {place: float(count.evaluate({}, {})) for place, count in arcs.items()}
        for arcs in (transition.inputs, transition.outputs)
    )
    rate = Number(busy * float(transition.rate.evaluate({}, {})))
    for short in [0] if or_more else range(len(needs)):
        held = {place: (busy + (i < short)) * count for i, (place, count) in enumerate(needs.items())}
        returned = {**gives, **{place: gives.get(place, 0) + held[place] - needs[place] for place in needs}}
        inputs, outputs = ({place: Number(n) for place, n in arcs.items() if n} for arcs in (held, returned))
        inhibitors = dict(transition.inhibitors)
        if not or_more:
            place = list(needs)[short]
            add_arc(inhibitors, "inhibitors", place, Number(held[place] + needs[place]))
        yield Transition(f"{transition.name}_{busy}", rate, transition.priority, inputs, outputs, inhibitors)
