"""A net as a study file holds it, under `places` and `transitions`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from sojourn.document import schema
from sojourn.document.item import Item, each
from sojourn.model.description import section
from sojourn.model.expressions import ONE, Expression, Number, Values
from sojourn.model.reading import Definition, with_rewards
from sojourn.model.symbolic import TRUE
from sojourn.petri.layout import caption
from sojourn.petri.model import NetModel, NetScope, place_nodes
from sojourn.petri.net import INFINITE, KINDS, Net, Transition, whole_number
from sojourn.petri.syntax import shown, spelled

Fields = Mapping[str, Item]
NET_KEYS = ("places", "transitions")


class NetDocument(dict[str, Any]):
    """The document of a net that was read from another format. The net keeps its layout and its lines."""

    def __init__(self, net: Net) -> None:
        super().__init__(as_document(net))
        self.net = net


def read_net_model(document: Item, fields: Fields) -> Definition:
    net = document.value.net if isinstance(document.value, NetDocument) else _net(document, fields)
    counted = [*net.marking.values(), *(e for t in net.transitions for e in t.conditions if e is not t.guard)]
    scope = NetScope(
        {place: {} for place in net.marking},
        (),
        net.parameters.keys(),
        transitions={transition.name for transition in net.transitions},
        counts=set[str]().union(*(count.parameters for count in counted)),
    )
    definition = Definition(NetModel(place_nodes(net), {}, net), Values(net.values), scope)
    return with_rewards(definition, fields["rewards"]) if "rewards" in fields else definition


def _net(document: Item, fields: Fields) -> Net:
    document.require(fields, "places")
    document.forbid(fields, ["nodes"], "does not go with 'places'")
    values, places, transitions = (fields[key].mapping() if key in fields else {} for key in ("parameters", *NET_KEYS))
    scope = NetScope({place: {} for place in places}, (), values.keys())

    def tokens(item: Item) -> Expression:
        count = scope.number(item)
        return item.fail("an initial marking cannot depend on the marking") if count.nodes else count

    numbers, marking, read = document.together(
        lambda: each(lambda item: [None if item.is_nothing else item.number()], values.values()),
        lambda: each(tokens, places.values()),
        lambda: each(lambda item: _transition(scope, item), transitions.values()),
    )
    net = Net(
        dict(zip(places, marking, strict=True)),
        tuple(replace(transition, name=name) for name, transition in zip(transitions, read, strict=True)),
        {name: number[0] for name, number in zip(values, numbers, strict=True)},
        source=fields["places"].place,
    )
    net.check_names()
    return net


def _transition(scope: NetScope, item: Item) -> Transition:
    fields = item.fields(schema.TRANSITION)
    timing = item.exactly_one(fields, "rate", "weight")
    other = "priority" if timing == "rate" else "servers"
    item.forbid(
        fields, [other], f"does not go with '{timing}': a timed transition has a rate, an immediate one a weight"
    )

    def arcs(kind: str) -> dict[str, Expression]:
        if kind not in fields:
            return {}
        if not fields[kind].is_mapping:
            places = each(scope.node, fields[kind].entries() if fields[kind].is_list else [fields[kind]])
            if len(set(places)) < len(places):
                fields[kind].fail("a place is listed twice; give its multiplicity, as in {Queue: 2}")
            return dict.fromkeys(places, ONE)
        entries = fields[kind].mapping()
        places = each(scope.node, (entry.holding(place) for place, entry in entries.items()))
        return dict(zip(places, each(scope.number, entries.values()), strict=True))

    def priority() -> int:
        if (given := fields.get("priority")) is None:
            return int(timing == "weight")
        level = whole_number(Number(given.number()), {}, "the priority", given.place)
        return level or given.fail("the priority of an immediate transition is 1 or more")

    def servers() -> Expression:
        given = fields.get("servers")
        return ONE if given is None else INFINITE if given.is_infinity else scope.number(given)

    parts = item.together(
        lambda: scope.number(fields[timing]),
        priority,
        *(partial(arcs, kind) for kind in KINDS),
        lambda: scope.condition(fields["when"]) if "when" in fields else TRUE,
        servers,
    )
    return replace(Transition("", *parts), source=item.place)


def as_document(net: Net) -> dict[str, Any]:
    def entry(t: Transition) -> dict[str, Any]:
        timing = {"weight": spelled(t.rate), "priority": str(t.priority)} if t.priority else {"rate": spelled(t.rate)}
        servers = {} if t.servers == ONE or t.priority else {"servers": spelled(t.servers)}
        arcs = {kind: {place: spelled(count) for place, count in getattr(t, kind).items()} for kind in KINDS}
        guard = {} if t.guard == TRUE else {"when": spelled(t.guard)}
        return timing | servers | {kind: places for kind, places in arcs.items() if places} | guard

    content = {
        "name": net.name,
        "time_unit": net.time_unit,
        "parameters": {name: "null" if value is None else shown(value) for name, value in net.parameters.items()},
        "places": {place: spelled(count) for place, count in net.marking.items()},
        "transitions": {transition.name: entry(transition) for transition in net.transitions},
    }
    return {key: value for key, value in content.items() if value}


def describe_net(net: Net) -> str:
    def transitions() -> Iterator[str]:
        for t in net.transitions:
            taken, given, barred = (
                " + ".join(p if n == ONE else f"{spelled(n, 6)} {p}" for p, n in getattr(t, kind).items())
                for kind in KINDS
            )
            flow = f"{taken or 'nothing'} -> {given or 'nothing'}{barred and ', unless ' + barred}"
            yield f"{t.name}: {flow} ({'immediate,' if t.priority else 'rate'} {caption(t)})"

    immediate = sum(bool(t.priority) for t in net.transitions)
    kinds = f"{len(net.transitions) - immediate} timed and {immediate} immediate transitions"
    summary = f"a Petri net of {len(net.marking)} places, {kinds}"
    values = (f"{name} = {'(unbound)' if value is None else shown(value)}" for name, value in net.parameters.items())
    sections = [
        "\n".join(filter(None, [net.name, summary + (net.time_unit and f"; times in {net.time_unit}")])),
        section("Parameters", values),
        section("Places", (f"{place} starts with {spelled(count)}" for place, count in net.marking.items())),
        section("Transitions", transitions()),
    ]
    return "\n\n".join(filter(None, sections))
