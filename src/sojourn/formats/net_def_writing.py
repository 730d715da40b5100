"""Writing .net and .def files that GreatSPN's classic solver and DSPN-Tool read alike."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from sojourn.errors import InputError, listed
from sojourn.formats.net_def import GENERAL, MARKING_DEPENDENT, PARAMETER_ARC, SCALE_LINE, UNITS
from sojourn.model.expressions import COMPARISONS, Apply, Expression, Number, Parameter, StateIndex, negation
from sojourn.model.parser import ExpressionError
from sojourn.model.symbolic import TRUE
from sojourn.petri.exchange import (
    Written,
    exponent_for_six_decimals,
    legend_lines,
    portable,
    rescaled,
    single_server,
    timed_rates,
    times_ten_to,
    used_only_as,
    with_numbers,
)
from sojourn.petri.net import INFINITE, KINDS, Net, Point, Transition, whole_number
from sojourn.petri.syntax import GreatSpnSpelling

MAX_CLASSIC_TOKENS = 255


class DefSpelling(GreatSpnSpelling):
    """The part of the language on which the two solvers agree, as far as it goes."""

    symbols = {**GreatSpnSpelling.symbols, "not": "~", "and": "&", "==": "=", "!=": "/="}  # noqa: RUF012

    def number(self, value: float) -> str:
        """The classic solver reads 0.05 as 0.5, and DSPN-Tool reads no exponents. Both divide."""
        plain = super().number(value)
        if self.whole or (value.is_integer() and abs(value) < 1e9):
            return plain
        sign, digits, exponent = Decimal(repr(value)).normalize().as_tuple()
        high, low = divmod(int("".join(map(str, digits))), 10**9)
        power = int(exponent)
        steps = [min(9, abs(power) - done) for done in range(0, abs(power), 9)]
        mantissa = f"({high}.0 * 1000000000.0 + {low}.0)" if high else f"{low}.0"
        scaled = mantissa + "".join(f" {'/' if power < 0 else '*'} {10**step}.0" for step in steps)
        return f"({'0.0 - ' * sign}{scaled})"

    def operation(self, operator: str, operands: tuple[Expression, ...]) -> str:
        if operator == "or":  # They spell it differently.
            return self(negation(Apply("and", tuple(map(negation, operands)))))
        if operator == "negative":
            return f"({self.number(0.0)} - {self(operands[0], 5)})"
        return super().operation(operator, operands)

    def definition(self, rate: Expression) -> str:
        if isinstance(rate, Apply) and rate.operator == "?":
            return "when {} : {}; ever {};".format(*map(self, rate.operands))
        return f"ever {self(rate)};"


def write_net(net: Net, measures: Sequence[str] = (), rescale: bool = True) -> Written:
    """A parameter keeps its name if it is only ever a whole rate, or only a whole initial marking."""
    wholes = used_only_as(net, net.marking.values())
    named = sorted(name for name in used_only_as(net, timed_rates(net)) if net.values.get(name))
    rates = set(named[: -MARKING_DEPENDENT - 1])  # The next position means something else.
    net.require_values(net.values)
    net = portable(with_numbers(net, wholes | rates))
    timed = [single_server(t) if t.rate.nodes or not t.inputs else t for t in net.transitions if not t.priority]
    priorities = sorted({t.priority for t in net.transitions} - {0})
    if len(priorities) >= GENERAL:
        raise InputError.at(
            net.source, f"the net has {len(priorities)} priorities, and a .net file holds {GENERAL - 1}; write .PNPRO"
        )
    groups = [[single_server(t) for t in net.transitions if t.priority == priority] for priority in priorities]
    groups = list(map(_weighted, groups)) if rescale else groups
    net = replace(net, transitions=(*timed, *(transition for group in groups for transition in group)))
    exponent = exponent_for_six_decimals(_constants(timed_rates(net), net)) if rescale else 0
    net = rescaled(net, exponent)

    notes = []
    if exponent:
        notes.append(
            f"{SCALE_LINE.format(exponent)}. The rates are that many times the model's, since GreatSPN's classic "
            f"solver rounds them to six decimals. Divide times by 1e{exponent}"
        )
    if varying := [t.name for t in net.transitions if t.priority and t.rate.nodes]:
        notes.append(f"GreatSPN cannot solve this net, since the weight of {listed(varying, 5)} depends on the marking")
    elif beyond := list(dict.fromkeys(_beyond_classic(net))):
        notes.append(f"solve this with DSPN-Tool, since GreatSPN's classic solver misreads {listed(beyond, 5)}")
    definitions = [
        line
        for number, t in enumerate(net.transitions, 1)
        if t.rate.nodes
        for line in (f"|{number}", _spelled(t, t.rate))
    ]
    results = [f"|m{number} 0.0 0.0 : {measure};" for number, measure in enumerate(measures)]
    texts = {".def": [*definitions, "|256", "%", *results, "|"], ".net": _net_lines(net, priorities, notes)}
    return Written({suffix: "\n".join(lines) + "\n" for suffix, lines in texts.items()}, tuple(notes))


def _constants(rates: Sequence[Expression], net: Net) -> Iterator[float]:
    """The sizes that these rates have; for one that depends on the marking, with a token in each place."""
    for rate in rates:
        if isinstance(rate, Apply) and rate.operator == "?":
            yield from _constants(rate.operands[1:], net)
        elif 0 < (value := abs(float(rate.evaluate(dict.fromkeys(rate.nodes, np.ones(())), net.values)))) < np.inf:
            yield value


def _weighted(group: list[Transition]) -> list[Transition]:
    """Only the ratios of weights matter, and the classic solver rounds them too."""
    exponent = exponent_for_six_decimals(t.rate.value for t in group if isinstance(t.rate, Number))
    return [replace(t, rate=times_ten_to(t.rate, exponent) if exponent else t.rate) for t in group]


def _beyond_classic(net: Net) -> Iterator[str]:
    counts = [*net.marking.values(), *(count for t in net.transitions for _, _, count in t.arcs())]
    if any(not count.nodes and count.evaluate({}, net.values) > MAX_CLASSIC_TOKENS for count in counts):
        yield f"counts over {MAX_CLASSIC_TOKENS}"
    for t in net.transitions:
        if t.guard != TRUE:
            yield f"the guard of {t.name}"
        if any(count.nodes for _, _, count in t.arcs()):
            yield f"the arcs of {t.name}"
        comparisons = (part for part in t.rate.walk() if isinstance(part, Apply) and part.operator in COMPARISONS)
        intricate = any(
            not isinstance(c.operands[0], StateIndex) or isinstance(c.operands[1], Apply) for c in comparisons
        )
        if t.rate.nodes and (intricate or "[" in _spelled(t, t.rate)):
            yield f"the rate of {t.name}"


def _spelled(transition: Transition, expression: Expression, whole: bool = False) -> str:
    spelling = DefSpelling((), whole)
    try:
        return spelling(expression) if whole else spelling.definition(expression)
    except ExpressionError as error:
        raise InputError.at(transition.source, f"{transition.name} cannot be written: {error}") from None


def _net_lines(net: Net, priorities: list[int], notes: list[str]) -> Iterator[str]:
    assert net.layout
    centres, bends = net.layout
    wholes = [name for name in net.parameters if Parameter(name) in net.marking.values()]
    rates = [name for name in net.parameters if name not in wholes]
    positions = {name: i for names in (wholes, rates, net.marking) for i, name in enumerate(names, 1)}
    bottom = max(y for _, y in centres.values()) + 4

    def at(point: Point, dx: float = 0.0, dy: float = 0.0) -> str:
        return f"{(point[0] + dx) / UNITS:.4f} {(point[1] + dy) / UNITS:.4f}"

    def labelled(name: str) -> str:
        return f"{at(centres[name])} {at(centres[name], -0.2 * len(name), -1.6)}"

    def count(expression: Expression, what: str) -> int:
        return whole_number(expression, net.values, what, net.source)

    labels = [f"{key}: {text}" for key, text in (("name", net.name), ("time unit", net.time_unit)) if text]
    yield "|0|"
    yield from (ascii(" ".join(line.split()))[1:-1][:1000] for line in [*labels, *notes, *legend_lines(net)])
    yield "|"
    yield f"f {len(wholes)} {len(net.marking)} {len(rates)} {len(net.transitions)} {len(priorities)} 0 0"
    for i, name in enumerate(wholes):
        yield f"{name} {count(Parameter(name), name)} {at((3, bottom + i))} 0"
    for place, tokens in net.marking.items():
        marking = -positions[tokens.name] if isinstance(tokens, Parameter) else count(tokens, f"the marking of {place}")
        yield f"{place} {marking} {labelled(place)} 0"
    for i, name in enumerate(rates, len(wholes)):
        yield f"{name} {net.values[name]!r} {at((3, bottom + i))} 0"
    yield from (f"G{group} 0.0 0.0 {group}" for group in range(1, len(priorities) + 1))
    for t in net.transitions:
        rate = t.rate.value if isinstance(t.rate, Number) else MARKING_DEPENDENT
        rate = -positions[t.rate.name] if isinstance(t.rate, Parameter) else rate
        servers = 0 if t.servers == INFINITE else count(t.servers, f"the number of {t.name}'s servers")
        group = priorities.index(t.priority) + 1 if t.priority else 0
        guard = "" if t.guard == TRUE else f" {at(centres[t.name], 0, 3)} [{_spelled(t, t.guard, whole=True)}]"
        drawing = f"1 {labelled(t.name)} {at(centres[t.name], 0, 2)} 0"
        yield f"{t.name} {rate!r} {servers} {group} {len(t.inputs)} {drawing}{guard}"
        for kind in KINDS:
            if kind != "inputs":
                yield f"   {len(getattr(t, kind))}"
            for place, times in getattr(t, kind).items():
                points = bends.get((kind, place, t.name), [])
                plain = not times.nodes and not 0 <= count(times, f"an arc of {t.name}") - PARAMETER_ARC < len(wholes)
                weight, text = (int(times.value), "") if plain else (1, f" 0.0 0.0 {_spelled(t, times, whole=True)}")
                yield f"   {weight} {positions[place]} {len(points)} 0{text}"
                yield from map(at, reversed(points))
