"""The timelines of many units in columns. Moments that are alike are compiled once, by the ordinary compiler."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.errors import InputError
from sojourn.evidence.actions import Action, Effect
from sojourn.evidence.compiling import compile_timeline
from sojourn.evidence.observations import Interval, Observation, Point, Window
from sojourn.evidence.timeline import Event, Force, Forget, Stretch, is_uncertain
from sojourn.model.expressions import Array, Values
from sojourn.model.nodes import Model
from sojourn.records.columns import first_of_each, groups, ordered, starts
from sojourn.records.histories import Covariates, Histories
from sojourn.records.spells import Stated

Meaning = Observation | Effect
UNSET = np.inf


class Happening(NamedTuple):
    events: tuple[Event, ...]
    readings: tuple[Point, ...]
    """Of noisy nodes, which are no part of the states."""
    stretch: Stretch


NOTHING = Happening((), (), Stretch(Values()))


@dataclass(frozen=True)
class Timelines:
    """A row for each moment, in order of unit and time. Every unit has one at time 0."""

    unit: Array
    time: Array
    happening: Array
    setting: Array
    """The row of `settings` that holds from the moment on."""
    happenings: Sequence[Happening]
    glances: Sequence[tuple[Point, Array]]
    """Observations that only weigh the states after all else has happened, each with its moments."""
    settings: dict[str, Array]
    unsupported: Array
    """The units that need a memory, Jeffrey's rule beyond glances, or parameters that change within a moment."""


def with_shared(
    histories: Histories, observations: Sequence[Observation], actions: Sequence[Action]
) -> tuple[Stated, list[Meaning]]:
    """The units' own facts, followed at each time by those that hold for all."""
    meanings: list[Meaning] = [fact.meaning for fact in histories.facts]
    shared: list[tuple[float, float, Meaning]] = [
        *((o.start, o.end, o) for o in observations),
        *((time, time, effect) for time, effect in actions),
    ]
    if not shared:
        return histories.stated, meanings
    code = {meaning: len(meanings) + i for i, meaning in enumerate(dict.fromkeys(meaning for *_, meaning in shared))}
    count = len(histories.names)
    time, until, fact = (
        np.tile(column, count) for column in zip(*((a, b, code[m]) for a, b, m in shared), strict=True)
    )
    added = Stated(np.repeat(np.arange(count), len(shared)), time, until, fact, np.full(fact.size, -1))
    return histories.stated.joined(added), [*meanings, *code]


def compile_timelines(
    model: Model, parameters: Values, stated: Stated, meanings: Sequence[Meaning], covariates: Covariates, count: int
) -> Timelines:
    """Observations of nodes that `model` lacks are noisy readings."""
    lasting = np.flatnonzero(stated.until > stated.time)
    parts = [
        (np.arange(count), np.zeros(count)),
        (stated.unit, stated.time),
        (stated.unit[lasting], stated.until[lasting]),
        (covariates.unit, covariates.time),
    ]
    unit, time = map(np.concatenate, zip(*parts, strict=True))
    order = ordered(unit, time)
    new = starts(unit := unit[order], time := time[order])
    moment = np.empty(unit.size, np.intp)
    moment[order] = np.cumsum(new) - 1
    unit, time = unit[new], time[new]
    _, begins, closes, changes = np.split(moment, np.cumsum([len(part[0]) for part in parts[:-1]]))
    finishes = begins.copy()
    finishes[lasting] = closes

    acts = np.array([isinstance(meaning, Effect) for meaning in meanings], bool)[stated.fact]
    # Glances stay out of the happenings, whose kinds would otherwise multiply with each node that is seen.
    points = {code: m for code, m in enumerate(meanings) if isinstance(m, Point) and m.node in model.nodes}
    is_glance = np.isin(stated.fact, list(points)) & ~np.isin(begins, np.append(begins[acts], closes))
    glanced, rest = begins[is_glance], np.flatnonzero(~is_glance)
    glances = [(points[code], glanced[rows]) for code, rows in groups(stated.fact[is_glance])]
    happening = _alike(stated.fact[rest], begins[rest], finishes[rest], acts[rest], unit.size)
    bounds = np.searchsorted(stated.unit[rest], np.arange(count + 1))
    happenings = []
    for example in first_of_each(happening).tolist():
        own = rest[slice(*bounds[unit[example] : unit[example] + 2])]
        own = own[(begins[own] <= example) & (example <= finishes[own])]
        spans = zip(stated.fact[own].tolist(), begins[own] == example, finishes[own] == example, strict=True)
        happenings.append(_compiled(model, parameters, [(meanings[f], int(a), 2 - int(b)) for f, a, b in spans]))

    def units_with(rows: Array, owners: Array) -> Array:
        return np.bincount(owners[rows], minlength=count) > 0

    fragile = np.array([_minds_actions(meaning) for meaning in meanings], bool)[stated.fact]
    unsupported = units_with(np.array([h is None for h in happenings], bool)[happening], unit)
    unsupported |= units_with(acts, stated.unit) & units_with(fragile, stated.unit)
    # A setting holds for a whole moment, which is too coarse at the start, or beside a move or a reading.
    sets = np.array([isinstance(m, Effect) and bool(m.settings) for m in meanings], bool)[stated.fact]
    minding = [bool(m.do) if isinstance(m, Effect) else m.node not in model.nodes for m in meanings]
    moves = np.array(minding, bool)[stated.fact]
    unsupported |= units_with(sets & ((stated.time == 0) | np.isin(begins, begins[moves])), stated.unit)

    latest = np.searchsorted(changes, np.arange(unit.size), "right") - 1
    columns = {name: covariates.values[latest, i] for i, name in enumerate(covariates.names) if changes.size}
    columns |= _set_by_actions(meanings, stated.fact[sets], begins[sets], unit)
    setting = np.zeros(unit.size, np.intp)
    for column in columns.values():
        codes, values = pd.factorize(column)
        setting = pd.factorize(setting * values.size + codes)[0]
    settings = {name: column[first_of_each(setting)] for name, column in columns.items()}
    return Timelines(unit, time, happening, setting, [h or NOTHING for h in happenings], glances, settings, unsupported)


def _set_by_actions(meanings: Sequence[Meaning], facts: Array, moments: Array, unit: Array) -> dict[str, Array]:
    """Each parameter's value from each moment on, or `UNSET` until the unit's first action that sets it."""
    given = [meaning.settings if isinstance(meaning, Effect) else Values() for meaning in meanings]
    columns = {}
    for name in sorted({name for fact in np.unique(facts).tolist() for name in given[fact]}):
        values = np.array([settings.get(name, UNSET) for settings in given])[facts]
        where, values = moments[values != UNSET], values[values != UNSET]
        latest = np.searchsorted(where, np.arange(unit.size), "right") - 1
        columns[name] = np.where((latest >= 0) & (unit[where[latest]] == unit), values[latest], UNSET)
    return columns


def _alike(fact: Array, begins: Array, finishes: Array, acts: Array, count: int) -> Array:
    """A code for each moment from what begins, ends and goes on there, by sums of random 64-bit keys."""
    keys = np.random.default_rng(0).integers(2**64, size=(4, int(fact.max(initial=0)) + 1), dtype=np.uint64)
    signature, open_keys = np.zeros((2, count), np.uint64)
    lasts = finishes > begins
    # The order of actions matters, so theirs are multiplied by their place in the moment.
    place = np.ones(fact.size, np.uint64)
    place[acts] += 2 * (np.flatnonzero(acts) - np.searchsorted(begins, begins[acts])).astype(np.uint64)
    np.add.at(signature, begins, keys[lasts.astype(int), fact] * place)
    np.add.at(signature, finishes[lasts], keys[2, fact[lasts]])
    np.add.at(open_keys, begins[lasts], keys[3, fact[lasts]])
    np.subtract.at(open_keys, finishes[lasts], keys[3, fact[lasts]])
    return pd.factorize(signature + np.cumsum(open_keys))[0]


def _compiled(model: Model, parameters: Values, spans: Sequence[tuple[Meaning, int, int]]) -> Happening | None:
    """The moment at time 1 of a timeline in which these start at 0 or 1 and end at 1 or 2."""
    effects = [meaning for meaning, *_ in spans if isinstance(meaning, Effect)]
    seen = [replace(m, start=start, end=end) for m, start, end in spans if isinstance(m, Observation)]
    readings = tuple(o for o in seen if o.node not in model.nodes and isinstance(o, Point) and not o.is_uncertain)
    seen = [observation for observation in seen if observation not in readings]
    if any(o.node not in model.nodes for o in seen):
        return None
    try:
        actions = [Action(1, effect.restricted_to(model.nodes)) for effect in effects if not effect.settings]
        moment = compile_timeline(model, parameters, seen, actions, since=1)[0]
    except InputError:
        return None
    stretches = [moment.stretch, *(event.stretch for event in moment.events if isinstance(event, Force))]
    if any(s.memories for s in stretches) or any(is_uncertain(e) or isinstance(e, Forget) for e in moment.events):
        return None
    return Happening(moment.events, readings, moment.stretch)


def _minds_actions(meaning: Meaning) -> bool:
    """Whether an action during it calls for a memory, which no single moment shows."""
    if isinstance(meaning, Interval):
        return len(meaning.alternatives.sets) > 1
    return isinstance(meaning, Window) and meaning.count == "one"
