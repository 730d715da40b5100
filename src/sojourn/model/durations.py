"""Transitions whose durations are not exponential. Each gets a clock: a hidden node that goes through phases."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sojourn.document import schema
from sojourn.document.item import Item
from sojourn.errors import InputError
from sojourn.model import phase_type
from sojourn.model.expressions import ONE, ZERO, Apply, Expression, Number
from sojourn.model.nodes import InstantMove, Node, Rule
from sojourn.model.phase_type import GOOD_FIT, SIZES, Phases
from sojourn.model.scope import Scope
from sojourn.model.symbolic import all_of, any_of, in_state, opposite, product_of, sum_of

RECORDS = {"erlang": schema.ERLANG, "weibull": schema.WEIBULL, "lognormal": schema.LOGNORMAL}
MAX_ERLANG_PHASES = 1000
SHAPES = {"weibull": (0.1, 50.0), "lognormal": (0.02, 5.0)}


class Duration(NamedTuple):
    phases: Phases
    law: str
    """In words."""


def read_duration(scope: Scope, family: str, item: Item) -> tuple[Duration, Expression]:
    """The duration, and the speed at which its clock runs."""
    fields = item.fields(RECORDS[family])
    if family == "erlang":
        count = fields["phases"].whole(1, MAX_ERLANG_PHASES)
        given = scope.number(fields[key := item.exactly_one(fields, "rate", "mean")])
        return Duration(phase_type.erlang(count), ""), given if key == "rate" else Apply("/", (Number(count), given))
    shape = _shape(scope, family, fields["shape" if family == "weibull" else "sigma"])
    key = item.exactly_one(fields, "scale" if family == "weibull" else "median", "mean")
    unit = 1.0 if key != "mean" else math.gamma(1 + 1 / shape) if family == "weibull" else math.exp(shape**2 / 2)
    speed = Apply("/", (Number(unit), scope.number(fields[key])))
    size = fields["phases"].whole(1, SIZES[-1]) if "phases" in fields else None
    phases = phase_type.fitted(family, shape, size)
    if size is None and not phases.error <= GOOD_FIT:
        item.fail(
            f"no fit of up to {SIZES[-1]} phases comes within {GOOD_FIT:g} of this distribution; the last was off by "
            f"{phases.error:.2g}. Give 'phases' to accept a fit of that size, or use an Erlang duration"
        )
    law = f"Weibull of shape {shape:g}" if family == "weibull" else f"log-normal of sigma {shape:g}"
    return Duration(phases, law), speed


def _shape(scope: Scope, family: str, item: Item) -> float:
    if item.text() in scope.parameters:
        item.fail("the shape decides the fit, so it is a plain number; only the scale may use parameters")
    low, high = SHAPES[family]
    return shape if low <= (shape := item.number()) <= high else item.fail(f"this must be from {low:g} to {high:g}")


def with_clocks(scope: Scope, node: Node, durations: Mapping[tuple[int, int], Mapping[int, Duration]]) -> list[Node]:
    """The node, then its clocks. `durations` marks, for pairs of states, the rules whose values are speeds."""
    rates, clocks = dict(node.rates), []
    for pair, by_rule in durations.items():
        (phases, law), *others = dict.fromkeys(by_rule.values())
        step = f"{node.states[pair[0]]} -> {node.states[pair[1]]}"
        if others:
            message = f"the rules for {step} share one clock, so they may differ in scale but not in shape or phases"
            raise InputError.at(rates[pair][max(by_rule)].place, message)
        if len(phases.ending) > 1:
            name = f"phase of {node.name}: {step}"
            while name in scope.states:
                name += "'"
            clocks.append(_clock(name, node, pair[0], phases, _running(rates[pair], by_rule)))
            ends = enumerate(phases.ending)
            hazard = sum_of(product_of([Number(rate), Apply("count", (in_state(name, k),))]) for k, rate in ends)
        else:
            hazard = Number(phases.ending[0])
        rates[pair] = tuple(
            replace(rule, values=(Apply("*", (*rule.values, hazard)),)) if index in by_rule else rule
            for index, rule in enumerate(rates[pair])
        )
        if phases.error:
            node = replace(node, notes=(*node.notes, f"{step} is {law}, {phases.quality}"))
    return [replace(node, rates=rates, clocks=tuple(clock.name for clock in clocks)), *clocks]


def _running(rules: Sequence[Rule], chosen: Mapping[int, Duration]) -> list[Rule]:
    """The chosen rules, each with a condition that holds without the others beside it."""
    otherwise = opposite(any_of(rule.when for rule in rules if rule.when))
    return [replace(rules[index], when=rules[index].when or otherwise) for index in chosen]


def _clock(name: str, owner: Node, source: int, phases: Phases, speeds: Sequence[Rule]) -> Node:
    """It runs while the owner is in `source`, and starts afresh once the owner has left."""
    size, there = len(phases.ending), in_state(owner.name, source)
    rates = {
        (k, k + 1): tuple(
            Rule(all_of([there, rule.when or there]), (product_of([*rule.values, Number(rate)]),), rule.place)
            for rule in speeds
        )
        for k, rate in enumerate(phases.onward)
    }
    return Node(
        name,
        tuple(str(k + 1) for k in range(size)),
        immediate=False,
        table=(Rule(None, (ONE, *(ZERO,) * (size - 1)), owner.place),),
        rates=rates,
        instant_moves=tuple(InstantMove(k, 0, opposite(there), owner.place) for k in range(1, size)),
        matrix_rows=(),
        listed_parents=frozenset(),
        place=owner.place,
        hidden=True,
    )
