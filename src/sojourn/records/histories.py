"""The records of many units, in columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sojourn.document.item import Faults, Item
from sojourn.errors import Fault, Place
from sojourn.evidence.actions import Action, Effect
from sojourn.evidence.observations import Observation, Point
from sojourn.evidence.readings import by_parent
from sojourn.model.expressions import Array, Values
from sojourn.model.nodes import Model
from sojourn.records.facts import Entry, Fact
from sojourn.records.spells import Stated
from sojourn.records.tables import Block


class Covariates(NamedTuple):
    """A row of values from each time on, in order of unit and time. A unit's first row holds from time 0."""

    names: tuple[str, ...]
    unit: Array
    time: Array
    values: Array

    def where(self, keep: Array | slice) -> "Covariates":
        return Covariates(self.names, self.unit[keep], self.time[keep], self.values[keep])


class History(NamedTuple):
    """One unit's record, as a study would hold it."""

    parameters: Values
    evidence: list[Item]
    actions: list[Item]


@dataclass(frozen=True)
class Histories:
    names: Sequence[str]
    stated: Stated
    facts: Sequence[Fact]
    covariates: Covariates
    noisy: frozenset[str]
    first: Array
    last: Array
    """When each unit's record begins and ends."""
    faults: Mapping[int, Fault]
    """Units whose rows could not be read. They have no facts."""
    source: Block
    """Names the rows; it holds none."""
    notes: tuple[str, ...]
    """Doubts about how the table was read."""

    @property
    def observed(self) -> frozenset[str]:
        meanings = (self.facts[code].meaning for code in np.flatnonzero(np.bincount(self.stated.fact)).tolist())
        return frozenset(meaning.node for meaning in meanings if isinstance(meaning, Observation))

    def effects(self, shared: Sequence[Action]) -> list[Effect]:
        """Of the units' own actions, and of those that hold for all."""
        own = (fact.meaning for fact in self.facts if isinstance(fact.meaning, Effect))
        return [*own, *(effect for _, effect in shared)]

    def only(self, units: Array) -> "Histories":
        """The units that a mask marks, numbered anew."""
        if units.all():
            return self
        number = np.cumsum(units) - 1
        stated, covariates = self.stated.where(units[self.stated.unit]), self.covariates
        covariates = covariates.where(units[covariates.unit])
        return replace(
            self,
            names=[self.names[unit] for unit in np.flatnonzero(units).tolist()],
            stated=stated._replace(unit=number[stated.unit]),
            covariates=covariates._replace(unit=number[covariates.unit]),
            first=self.first[units],
            last=self.last[units],
            faults={int(number[unit]): fault for unit, fault in self.faults.items() if units[unit]},
        )

    def without(self, parameters: Collection[str]) -> "Histories":
        """For a what-if, whose values hold throughout in place of those covariates."""
        names, unit, time, values = self.covariates
        kept = [i for i, name in enumerate(names) if name not in parameters]
        if len(kept) == len(names):
            return self
        rest = Covariates(tuple(names[i] for i in kept), unit, time, values[:, kept])
        return replace(self, covariates=rest if kept else rest.where(slice(0)))

    @property
    def labels(self) -> "Histories":
        """Only what `place` needs."""
        return replace(self.only(np.zeros(len(self.names), bool)), names=self.names)

    def place(self, unit: int, row: int = -1) -> Place:
        return self.source.place(row, self.names[unit])

    def history(self, unit: int, model: Model, parameters: Values, faults: Faults) -> History:
        own = self.covariates.where(slice(*np.searchsorted(self.covariates.unit, [unit, unit + 1])))
        settings = [dict(zip(own.names, values, strict=True)) for values in own.values.tolist()] or [{}]
        result = History(parameters.replacing(settings[0]), [], [])

        def add(items: list[Item], entry: Entry, row: int) -> None:
            place = self.place(unit, row)
            items.append(Item(entry, faults, place.file, place.path, place.line))

        acted = parameters
        for time, until, fact, row in self._rows(unit):
            entry = fact.entry
            acted = acted.replacing(fact.meaning.settings) if isinstance(fact.meaning, Effect) else acted
            if isinstance(seen := fact.meaning, Point) and seen.node in self.noisy:
                now = acted.replacing(settings[max(0, int(np.searchsorted(own.time, time, "right")) - 1)])
                entry = _as_likelihood(model, seen, now)
            when = {"during": [repr(time), repr(until)]} if fact.lasting else {"at": repr(time)}
            add(result.actions if isinstance(seen, Effect) else result.evidence, entry | when, row)
        for time, values in zip(own.time.tolist()[1:], settings[1:], strict=True):
            recorded = {name: repr(value) for name, value in values.items()}
            add(result.actions, {"at": repr(time), "set": recorded, "covariate": "true"}, -1)
        return result

    def _rows(self, unit: int) -> Iterator[tuple[float, float, Fact, int]]:
        own = self.stated.where(slice(*np.searchsorted(self.stated.unit, [unit, unit + 1])))
        facts = (self.facts[code] for code in own.fact.tolist())
        return zip(own.time.tolist(), own.until.tolist(), facts, own.row.tolist(), strict=True)


def _as_likelihood(model: Model, seen: Point, parameters: Values) -> Entry:
    [parent] = (node := model.nodes[seen.node]).parents
    weights = zip(model.nodes[parent].states, by_parent(model, node.name, seen.alternatives, parameters), strict=True)
    likelihood = {state: repr(float(weight)) for state, weight in weights if weight > 0}
    alternatives = zip(seen.alternatives.sets, seen.alternatives.weights, strict=True)
    shown = {node.states[state]: repr(weight) for states, weight in alternatives for state in sorted(states)}
    return {"node": parent, "likelihood": likelihood, "reading": node.name, "shown": shown}
