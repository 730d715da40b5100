"""Fitting a net to what other tools can read: their names, their constants and their six decimals."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from sojourn.errors import InputError
from sojourn.model.expressions import ONE, ZERO, Apply, Expression, Number, Parameter, StateIndex
from sojourn.model.rules import ROUNDING
from sojourn.model.symbolic import FALSE, product_of
from sojourn.petri.layout import layout_of
from sojourn.petri.net import INFINITE, Net, Transition, filled, fresh, numbers

MAX_NAME = 60
RESERVED = (
    "Min Max Mod Pow Factorial DiracDelta Abs Sin Cos Tan Asin Acos Atan Exp Log Sqrt Ceil Floor Binomial Fract Rect "
    "Uniform Triangular Erlang TruncatedExp Pareto If when ever True False PROB_TA Infinite o x Act RESET"
)
SINGLE_PRECISION = 1e-7
"""What the classic solver loses in any case."""


class Written(NamedTuple):
    texts: dict[str, str]
    """By the ending of the file's name."""
    notes: tuple[str, ...] = ()
    """What someone who uses the files must know."""


def portable_names(net: Net) -> dict[str, str]:
    """Names that GreatSPN's editor, both its solvers and Storm all take. Those that already are stay."""
    names = [*net.marking, *net.parameters, *(transition.name for transition in net.transitions)]
    taken = set(RESERVED.split())
    plain = {}
    for name in names:
        letters = unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore").decode()
        letters = re.sub(r"\W", "_", letters)[:MAX_NAME]
        plain[name] = letters if re.match(r"(?![eE]\d+$)[A-Za-z]", letters) else f"n_{letters}"
    return {name: fresh(plain[name], taken) for name in sorted(names, key=lambda name: plain[name] != name)}


def portable(net: Net) -> Net:
    names = portable_names(net)
    renamed = net if all(old == new for old, new in names.items()) else net.renamed(names)
    return replace(renamed, layout=layout_of(renamed))


def with_numbers(net: Net, kept: Collection[str] = ()) -> Net:
    """With values in place of all other parameters, and without the transitions that then never fire."""
    net.require_values(net.values | dict.fromkeys(kept, 0.0))
    values = numbers({name: value for name, value in net.values.items() if name not in kept})
    net = net.rewritten(lambda expression: filled(expression, values))
    live = []
    for t in net.transitions:
        if t.guard == FALSE or (isinstance(t.rate, Number) and -ROUNDING * bool(t.priority) <= t.rate.value <= 0):
            continue
        if not t.rate.nodes and t.rate.parameters <= net.values.keys():
            check_rate(t, float(t.rate.evaluate({}, net.values)))
        inputs, outputs = ({p: n for p, n in arcs.items() if n != ZERO} for arcs in (t.inputs, t.outputs))
        if ZERO not in t.inhibitors.values():
            live.append(replace(t, inputs=inputs, outputs=outputs))
    layout = net.layout
    if layout and len(live) < len(net.transitions):
        names = [*net.marking, *(transition.name for transition in live)]
        layout = layout._replace(centres={name: layout.centres[name] for name in names})
    parameters = {name: value for name, value in net.parameters.items() if name in kept}
    return replace(net, transitions=tuple(live), parameters=parameters, layout=layout)


def check_rate(transition: Transition, value: float, where: str = "") -> None:
    if not 0 <= value < float("inf"):
        what = "weight" if transition.priority else "rate"
        raise InputError.at(
            transition.source,
            f"the {what} of {transition.name} is {value:g}{where}; it must be finite and not negative",
        )


def used_only_as(net: Net, uses: Iterable[Expression]) -> set[str]:
    """The parameters that are the whole of some of these expressions of the net, and occur nowhere else."""
    bare = [use.name for use in uses if isinstance(use, Parameter)]
    balance = dict.fromkeys(bare, 0)
    for name in bare:
        balance[name] += 1
    for expression in net.expressions:
        for name in expression.parameters & balance.keys():
            balance[name] -= 1
    return {name for name, count in balance.items() if not count}


def timed_rates(net: Net) -> list[Expression]:
    return [transition.rate for transition in net.transitions if not transition.priority]


def rescaled(net: Net, exponent: int) -> Net:
    """With every timed rate multiplied by a power of ten."""
    if not exponent:
        return net
    rates = used_only_as(net, timed_rates(net))
    parameters = {n: shifted(v, exponent) if v and n in rates else v for n, v in net.parameters.items()}
    transitions = tuple(
        t if t.priority or (t.rate.parameters & rates) else replace(t, rate=times_ten_to(t.rate, exponent))
        for t in net.transitions
    )
    return replace(net, transitions=transitions, parameters=parameters)


def times_ten_to(rate: Expression, exponent: int) -> Expression:
    if isinstance(rate, Number):
        return Number(shifted(rate.value, exponent))
    if isinstance(rate, Apply) and rate.operator == "?":
        return Apply("?", (rate.operands[0], *(times_ten_to(value, exponent) for value in rate.operands[1:])))
    return product_of([Number(shifted(1.0, exponent)), rate])


def shifted(value: float, exponent: int) -> float:
    """By moving the decimal point, so that 5e-7 becomes 0.0005 and not 0.0004999999999999999."""
    digits, _, power = repr(value).partition("e")
    return float(f"{digits}e{int(power or 0) + exponent}")


def exponent_for_six_decimals(values: Iterable[float]) -> int:
    """The least multiple of 3 by which to move the point so that rounding to six decimals does no harm."""
    exponent = 0
    for value in sorted(set(values)):
        while abs(round(scaled := shifted(value, exponent), 6) - scaled) > SINGLE_PRECISION * scaled:
            exponent += 3
    return exponent


def degree(transition: Transition) -> Expression:
    """How many times over the input arcs are satisfied."""
    shares: list[Expression] = []
    for place, count in transition.inputs.items():
        share = StateIndex(place) if count == ONE else Apply("floor", (Apply("/", (StateIndex(place), count)),))
        if count.nodes:
            share = Apply("?", (Apply(">", (count, ZERO)), share, Number(1e9)))
        shares.append(share)
    return Apply("min", tuple(shares)) if len(shares) > 1 else shares[0] if shares else ONE


def single_server(transition: Transition) -> Transition:
    """The same transition, with its servers in its rate."""
    if transition.servers == ONE or transition.priority or not transition.inputs:
        return replace(transition, servers=ONE)
    busy = degree(transition)
    if transition.servers != INFINITE:
        busy = Apply("min", (busy, transition.servers))
    return replace(transition, rate=Apply("*", (transition.rate, busy)), servers=ONE)


def legend_lines(net: Net) -> list[str]:
    return [
        f"tokens in {place}: " + ", ".join(f"{count} {state}" for count, state in enumerate(states))
        for place, states in net.legend.items()
    ]
