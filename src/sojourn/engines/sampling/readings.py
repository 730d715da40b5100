"""Measures as meters, and as the ops that read them into columns."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.program import READING, RESETTING, Assembler, Op
from sojourn.engines.sampling.script import pattern
from sojourn.errors import InputError, Place
from sojourn.model.expressions import ALWAYS, ONE, Apply, Expression, InStates, Number, StateIndex
from sojourn.model.nodes import Model, RewardTerm
from sojourn.queries.questions import (
    AtTimes,
    Distribution,
    FirstPassage,
    Mean,
    MeanWait,
    Measure,
    Probability,
    Reach,
    Total,
    WaitQuantiles,
)


class Meter(NamedTuple):
    cell: int
    role: int
    """`LEVEL`, `ENTRY`, or the node whose jumps it pays for."""
    pattern: int = 0


def width(model: Model, measure: Measure) -> int:
    """The numbers in the answer. They go by time, and then by joint state."""
    sizes = (len(model.nodes[name].states) for name in measure.of) if isinstance(measure, Distribution) else ()
    return measure.points.size * math.prod(sizes)


def single(model: Model, measure: Measure, column: int) -> Measure:
    """The measure of one of those numbers."""
    if isinstance(measure, Distribution):
        sizes = [len(model.nodes[name].states) for name in measure.of]
        point, *states = np.unravel_index(column, (measure.times.size, *sizes))
        tests = tuple(InStates(name, frozenset([int(x)])) for name, x in zip(measure.of, states, strict=True))
        return Probability(measure.times[point : point + 1], measure.past, Apply("and", tests))
    return at_points(measure, [column])


def at_points(measure: Measure, chosen: Any) -> Measure:
    """The measure at some of its times or levels."""
    if isinstance(measure, WaitQuantiles):
        return replace(measure, levels=measure.levels[chosen])
    return replace(measure, times=measure.times[chosen]) if isinstance(measure, AtTimes | Total | Reach) else measure


def terms_of(measure: Measure) -> Sequence[RewardTerm]:
    if isinstance(measure, Probability | FirstPassage):
        return [RewardTerm(measure.condition, ONE)]
    return measure.terms if isinstance(measure, Mean | Total) else ()


def is_endless(measure: Measure) -> bool:
    return bool(measure.points.max() == math.inf)


def is_rate_of_jumps(measure: Measure) -> bool:
    """No path jumps at a given time of its own accord, so paths must aim at these."""
    return isinstance(measure, Mean) and any(term.jump for term in measure.terms)


def meters(assembler: Assembler, measure: Measure) -> list[Meter]:
    circuit, found = assembler.circuit, []
    for term in terms_of(measure):
        for value in _summands(term.value):
            cell = circuit.meter(term.when, value, term.place)
            if not np.isfinite(circuit.rows[cell]).all():
                raise InputError.at(term.place, "this is not finite in some of the model's states; it must be in all")
            if term.jump:
                node = circuit.number[term.jump.node]
                found.append(Meter(cell, node, assembler.ints.add(pattern(term.jump, circuit.sizes[node]))))
                assembler.paying[node] += [cell, found[-1].pattern]
            else:
                assembler.fields["direct"][cell] = 1
                found.append(Meter(cell, layout.ENTRY if isinstance(measure, FirstPassage) else layout.LEVEL))
    return found


def _summands(value: Expression) -> Sequence[Expression]:
    """A sum over many nodes gets a meter for each part, since one table of them all would be too large."""
    if isinstance(value, Apply) and len(value.nodes) > 6:
        if value.operator == "+":
            return [part for operand in value.operands for part in _summands(operand)]
        first, *others = value.operands
        if value.operator == "*" and len(wide := [e for e in value.operands if e.nodes]) == 1:
            first, others = wide[0], [e for e in value.operands if not e.nodes]
        if value.operator in ("*", "/", "negative") and not any(e.nodes for e in others):
            return [Apply(value.operator, (part, *others)) for part in _summands(first)]
    return [value]


def begin(assembler: Assembler, measure: Total | Reach | MeanWait, found: Sequence[Meter]) -> None:
    passage = not isinstance(measure, Total)
    assembler.waiting += passage
    for meter in found:
        assembler.add(RESETTING, Op(measure.start, layout.RESET, meter.cell, passage))


def read(assembler: Assembler, measure: Measure) -> None:
    """Add the measure's columns. A wait is read as the time at which it ends."""
    first, found = assembler.new_columns(width(assembler.setting.model, measure)), meters(assembler, measure)
    times, kind, stride = measure.points.tolist(), layout.READ_VALUE, 1
    if isinstance(measure, Distribution):
        code: list[Expression] = []
        for name in reversed(measure.of):
            code.append(Apply("*", (StateIndex(name), Number(stride))))
            stride *= len(assembler.setting.model.nodes[name].states)
        cell = assembler.circuit.meter(ALWAYS, Apply("+", tuple(code)), Place())
        found, kind = [Meter(cell, layout.LEVEL)], layout.READ_STATE
    elif isinstance(measure, Total | Reach | MeanWait):
        begin(assembler, measure, found)
        kind = layout.READ_TOTAL if isinstance(measure, Total) else layout.READ_REACHED
        if isinstance(measure, MeanWait):
            times, kind = [math.inf], layout.READ_WAIT
    if found and not isinstance(measure, Reach | MeanWait):
        assembler.needed_until = max(assembler.needed_until, times[-1])
    for point, time in enumerate(times if found else ()):
        for meter in found:
            assembler.add(READING, Op(time, kind, meter.cell, column=first + point * stride))
