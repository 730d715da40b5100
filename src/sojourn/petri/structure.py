"""What can be told about a net's firings from its arcs alone."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sojourn.model.expressions import COMPARISONS, ZERO, Apply, Expression, Number, StateIndex
from sojourn.model.symbolic import FALSE, TRUE, all_of, any_of, choice, sum_of
from sojourn.petri.exchange import single_server
from sojourn.petri.net import INFINITE, MAX_TOKENS, Transition, filled, tokens_are, whole_number

MAX_LISTED = 2_000_000
"""Transitions in all the lists of those that can follow another. Past it, any immediate one is taken to."""


@dataclass(frozen=True, eq=False)
class Event:
    """A transition whose conditions have no parameters, with its plain arcs apart from the rest."""

    transition: Transition
    """With the rate of one server."""
    least: Mapping[str, int]
    below: Mapping[str, int]
    guard: Expression
    gains: Mapping[str, int]
    updates: Mapping[str, Expression]
    """New counts that are not the old ones plus a constant."""
    servers: int

    @cached_property
    def changes(self) -> set[str]:
        return {*self.gains, *self.updates}

    @cached_property
    def reads(self) -> set[str]:
        updated = (place for update in self.updates.values() for place in update.nodes)
        return {*self.least, *self.below, *self.guard.nodes, *self.transition.rate.nodes, *updated}


def nonzero(rate: Expression, decided: bool) -> Expression:
    """Where the rate may be other than 0. A parameter that only scales it counts as other than 0.

    Unless `decided`, so does whatever else depends on a parameter.
    """
    if not rate.nodes:
        return TRUE if rate.parameters or rate.evaluate({}, {}) != 0 else FALSE
    match rate:
        case Apply("*" | "min", operands):
            return all_of(nonzero(operand, decided) for operand in operands)
        case Apply("/" | "negative", (first, *_)):
            return nonzero(first, decided)
        case Apply("exp"):
            return TRUE
        case Apply("?", (test, then, otherwise)):
            ways = nonzero(then, decided), nonzero(otherwise, decided)
            return choice(test, *ways) if decided or not test.parameters else any_of(ways)
        case Apply("+", terms) if not any(map(_may_be_negative, terms)):
            return any_of(nonzero(term, decided) for term in terms)
    return Apply("!=", (rate, ZERO)) if decided or not rate.parameters else TRUE


def _may_be_negative(term: Expression) -> bool:
    return any(
        (isinstance(part, Apply) and part.operator in ("negative", "log"))
        or (isinstance(part, Number) and part.value < 0)
        for part in term.walk()
    )


def event_of(transition: Transition, given: Mapping[str, Expression]) -> Event:
    """`given` stands for the parameters. The guard must already exclude the markings in which the rate is 0."""
    t = transition.rewritten(lambda expression: filled(expression, given))
    if t.servers.nodes or any(count.nodes for count in t.inputs.values()) or t.priority or not t.inputs:
        transition, t = single_server(transition), single_server(t)
    plain: dict[str, dict[str, int]] = {"inputs": {}, "outputs": {}, "inhibitors": {}}
    guards, updates = [t.guard], {}
    for kind, place, count in t.arcs():
        if not count.nodes:
            plain[kind][place] = whole_number(count, {}, f"the arc between {place} and {t.name}", t.source)
            continue
        if kind != "outputs":
            guards.append(tokens_are(">=" if kind == "inputs" else "<", place, count))
        if kind != "inhibitors":
            taken = Apply("negative", (t.inputs.get(place, ZERO),))
            updates[place] = sum_of([StateIndex(place), taken, t.outputs.get(place, ZERO)])
    least = {place: count for place, count in plain["inputs"].items() if count}
    gains = {place: plain["outputs"].get(place, 0) - least.get(place, 0) for place in [*least, *plain["outputs"]]}
    servers = MAX_TOKENS
    if t.servers != INFINITE:
        servers = whole_number(t.servers, {}, f"the number of {t.name}'s servers", t.source)
    return Event(
        transition,
        least,
        plain["inhibitors"],
        all_of(guards) if servers else FALSE,
        {place: gain for place, gain in gains.items() if gain and place not in updates},
        updates,
        servers if least else 1,
    )


def eager(events: Sequence[Event]) -> list[bool]:
    """The immediate transitions that no other can disable, and that change nothing that another reads."""
    readers, takers, givers = (defaultdict[str, set[Event]](set) for _ in range(3))
    for event in (event for event in events if event.transition.priority):
        for place in event.reads:
            readers[place].add(event)
        for place in event.changes:
            (givers if event.gains.get(place, 0) > 0 else takers)[place].add(event)

    def is_eager(event: Event) -> bool:
        alone = {event}
        return (
            bool(
                event.transition.priority and event.guard == TRUE and not (event.updates or event.transition.rate.nodes)
            )
            and any(gain < 0 for gain in event.gains.values())
            and all(readers[place] <= alone for place in event.changes)
            and all(takers[place] <= alone for place in event.least)
            and all(takers[place] | givers[place] <= alone for place in event.below)
        )

    return list(map(is_eager, events))


def followers(events: Sequence[Event]) -> Iterator[list[int]]:
    """For each timed transition, the immediate ones that can fire between it and the next tangible marking."""
    immediate = [i for i, event in enumerate(events) if event.transition.priority]
    woken: dict[tuple[str, bool], list[int]] = defaultdict(list)
    for i in immediate:
        computed = events[i].guard.nodes
        for place in computed.union(events[i].least):
            woken[place, True].append(i)
        for place in computed.union(events[i].below):
            woken[place, False].append(i)

    def stirs(event: Event) -> set[tuple[str, bool]]:
        both_ways = {(place, rising) for place in event.updates for rising in (True, False)}
        return both_ways | {(place, gain > 0) for place, gain in event.gains.items()}

    stirred, budget = list(map(stirs, events)), MAX_LISTED
    for event, first in zip(events, stirred, strict=True):
        found: set[int] = set()
        seen, waiting = set(first), [] if event.transition.priority or budget < 0 else list(first)
        while waiting:
            for i in (i for i in woken.get(waiting.pop(), ()) if i not in found):
                found.add(i)
                waiting += stirred[i] - seen
                seen |= stirred[i]
        yield immediate if budget < 0 and not event.transition.priority else sorted(found)
        budget -= len(found)


def thresholds(events: Sequence[Event]) -> dict[str, float]:
    """For each place, the count from which more tokens can disable no transition and enable no immediate one."""
    limits: dict[str, float] = defaultdict(float)

    def note(place: str, limit: float) -> None:
        limits[place] = max(limits[place], limit)

    def visit(expression: Expression) -> None:
        match expression:
            case Apply(operator, (StateIndex(place), Number(value))) if operator in COMPARISONS:
                note(place, value + 1)
            case Apply(_, operands):
                for operand in operands:
                    visit(operand)
            case StateIndex(place):
                note(place, math.inf)

    for event in events:
        for place, count in [*event.below.items(), *(event.least.items() if event.transition.priority else ())]:
            note(place, count)
        for expression in (event.guard, *event.updates.values()):
            visit(expression)
    return limits
