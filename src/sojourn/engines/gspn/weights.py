"""The rate or probability of each edge that a search found, as slots of a tape."""

from collections.abc import Container, Sequence

import numpy as np

from sojourn.engines.exact.tape import UNIT, Lookup, Tape
from sojourn.engines.exact.vanishing import Links
from sojourn.errors import listed
from sojourn.model.derivatives import rule_slopes
from sojourn.model.expressions import Apply, Array, Columns, Parameters, StateIndex
from sojourn.model.nodes import Rule
from sojourn.model.rules import ROUNDING
from sojourn.petri.exchange import check_rate
from sojourn.petri.net import Transition
from sojourn.petri.search import Graph
from sojourn.petri.structure import Event

BUSY = "\0servers"


def weighed(tape: Tape, graph: Graph, events: Sequence[Event], most_servers: Array) -> Links:
    """Rates out of tangible markings, and probabilities out of vanishing ones."""
    firsts = np.zeros(len(events), np.int32)
    varying = []
    for label in np.flatnonzero(most_servers).tolist():
        if events[label].transition.rate.nodes:
            varying.append(label)
        else:  # A slot for each number of servers at work.
            count = int(most_servers[label])
            lookup = _lookup(tape, events[label].transition, {BUSY: count + 1})
            firsts[label] = lookup.first_slots({BUSY: np.arange(1, count + 1)}, count)[0] - 1
    slots = firsts[graph.labels]
    slots += graph.busy
    if varying:
        order = np.argsort(graph.labels.astype(np.min_scalar_type(len(events))), kind="stable")
        bounds = np.cumsum([0, *np.bincount(graph.labels, minlength=len(events))])
        for label in varying:
            transition, edges = events[label].transition, order[bounds[label] : bounds[label + 1]]
            columns = {place: graph.markings[place][graph.sources[edges]] for place in sorted(transition.rate.nodes)}
            columns[BUSY] = graph.busy[edges]
            sizes = {name: int(column.max(initial=0)) + 1 for name, column in columns.items()}
            slots[edges] = _lookup(tape, transition, sizes).first_slots(columns, edges.size)
    if graph.vanishing.any():
        instant = np.flatnonzero(graph.vanishing[graph.sources])
        groups = (np.cumsum(graph.vanishing) - 1)[graph.sources[instant]]
        rivalled = np.bincount(groups)[groups] > 1
        totals = tape.sums(slots[instant], groups, int(groups[-1]) + 1)[groups[rivalled]]
        slots[instant[rivalled]] = tape.quotients(slots[instant[rivalled]], totals)
        slots[instant[~rivalled]] = UNIT
    return Links(graph.sources, graph.targets, slots)


def _lookup(tape: Tape, transition: Transition, sizes: dict[str, int]) -> Lookup:
    rule = Rule(None, (Apply("*", (transition.rate, StateIndex(BUSY))),), transition.source)

    def compute(columns: Columns, parameters: Parameters) -> list[Array]:
        values = rule.values[0].evaluate(columns, parameters)
        valid = np.isfinite(values) & (values >= -ROUNDING * bool(transition.priority))
        for row in np.flatnonzero(~valid)[:1]:
            facts = [f"{place} = {columns[place][row]}" for place in sorted(transition.rate.nodes)]
            facts += [f"{name} = {parameters[name]:g}" for name in sorted(transition.rate.parameters)]
            check_rate(transition, values[row] / columns[BUSY][row], " with " * bool(facts) + listed(facts))
        return [np.maximum(values, 0.0)]

    def differentiate(columns: Columns, parameters: Parameters, names: Container[str]) -> dict[str, list[Array]]:
        return rule_slopes([rule], False, columns, parameters, names)

    return Lookup(tape, sizes, 1, compute, differentiate)
