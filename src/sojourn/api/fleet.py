"""A study's queries for every unit of a table, each from its own history."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sojourn import memory, parallel, progress
from sojourn.api.belief import Belief
from sojourn.api.reading import OPTION_KEYS, read_evidence
from sojourn.api.study import Study
from sojourn.document.item import Item, collecting
from sojourn.engines.batch.batch import Crowded, Solved, batch_of
from sojourn.engines.batch.parts import apart
from sojourn.engines.batch.slopes import with_slopes
from sojourn.engines.protocol import Problem
from sojourn.errors import ComputationError, Fault, InputError, Place, SojournError
from sojourn.evidence.actions import in_order
from sojourn.markov.threads import serial_blas
from sojourn.model.checks import check_values
from sojourn.model.expressions import Array
from sojourn.model.thresholds import in_conditions
from sojourn.queries.answers import cells
from sojourn.queries.questions import LogLikelihood, Query
from sojourn.records.histories import Histories
from sojourn.records.layout import Layout
from sojourn.records.pieces import pieces
from sojourn.records.reading import read_histories
from sojourn.records.tables import Block

MAX_NUMBERS = 500_000
"""The most answers computed in one go."""
LABELS = ("query", "time", "quantile", "state")


def fleet_tables(
    study: Study, records: Any, relative: bool, executor: Executor | None, options: Mapping[str, Any]
) -> Iterator[pd.DataFrame]:
    """The table in consecutive parts, so that it need never be held whole."""
    engine = {key: value for key, value in options.items() if key in OPTION_KEYS}
    layout = Layout.of({key: value for key, value in options.items() if key not in OPTION_KEYS})
    study.belief(**engine)
    if not study._queries:
        raise InputError.at(Place(study._file), "the study has no queries to answer for each unit; add some")
    for query in (query for query in study._queries.values() if query.by_entry):
        raise InputError.at(query.place, "a fleet takes derivatives by parameters; name them, or use 'all'")
    task, done = partial(_answer_piece, study.to_dict(), engine, layout, relative), 0
    with progress.shown():
        for table in parallel.mapped(task, pieces(records, layout, study.network._source.definition), executor):
            progress.report("Units answered", done := done + len(table["unit"].cat.categories))
            yield table


def _answer_piece(
    document: Mapping[str, Any], engine: Mapping[str, Any], layout: Layout, relative: bool, block: Block
) -> pd.DataFrame:
    # Each piece reads the study anew, since a network's caches are not for several threads.
    study = Study(document)
    histories = read_histories(block, layout, study.network._source.definition, study.network.time_unit)
    return answer_histories(study, histories, relative, **engine)


def answer_histories(study: Study, histories: Histories, relative: bool = False, **engine: Any) -> pd.DataFrame:
    return _Piece(study.belief(**engine), study._queries, histories, relative).table()


def unit_problem(problem: Problem, histories: Histories, unit: int) -> Problem:
    """The unit's own record, together with the evidence and actions that hold for all."""
    definition = problem.definition
    with collecting() as faults:
        parameters, *table = histories.history(unit, definition.model, definition.parameters, faults)
        check_values(definition.model, parameters, faults, histories.covariates.names)
        definition = definition._replace(parameters=parameters)
        seen, done = read_evidence(definition, Item({}, faults), {}, table=(table[0], table[1]))
    return Problem(definition, problem.spaces, [*seen, *problem.observations], in_order([*done, *problem.actions]))


def blamed(error: SojournError, histories: Histories, unit: int) -> Fault:
    """The error, with the unit's name if it does not have it yet."""
    if isinstance(error, InputError) and "unit " in error.faults[0].place.path:
        return error.faults[0]
    return Fault(histories.place(unit), str(error)) if histories.names[unit] else Fault(Place(), str(error))


class _Piece:
    def __init__(self, belief: Belief, queries: Mapping[str, Query], histories: Histories, relative: bool) -> None:
        self.belief, self.queries, self.histories, self.relative = belief, queries, histories, relative
        self.offsets = histories.last * relative
        self.labels: list[dict[str, Any]] = []
        self.columns: dict[str, slice] = {}
        for name, query in queries.items():
            first, axes = len(self.labels), belief._axes(query.measure, {})
            for derivative in ({}, *({"derivative": parameter} for parameter in query.sensitivity)):
                combinations = product(*(axis.labels for axis in axes))
                self.labels += [{"query": name, **cells(axes, labels), **derivative} for labels in combinations]
            self.columns[name] = slice(first, len(self.labels))
        shape = len(histories.names), len(self.labels)
        self.value, self.error = np.full((2, *shape), np.nan)
        self.engine, self.fault = np.zeros((2, *shape), np.int32)
        self.engines, self.faults = {"": 0, "exact": 1}, {"": 0}

    def table(self) -> pd.DataFrame:
        for unit, fault in self.histories.faults.items():
            self._blame(unit, slice(None), fault)
        options = self.belief._options
        if options.engine in ("auto", "exact") and options.representation == "auto":
            with memory.capped(options.memory), np.errstate(all="ignore"), serial_blas:
                self._together(np.flatnonzero(self.fault[:, 0] == 0))
        for unit in np.flatnonzero(((self.engine == 0) & (self.fault == 0)).any(axis=1)).tolist():
            self._alone(unit)

        count, width = self.value.shape
        labels = pd.DataFrame(self.labels, columns=list(dict.fromkeys([*LABELS, *(k for r in self.labels for k in r)])))
        labels = labels.astype({key: float if key in ("time", "quantile") else "string" for key in labels})
        columns = {"unit": pd.Categorical.from_codes(np.arange(count).repeat(width), self.histories.names)}
        columns |= {"last": self.histories.last.repeat(width)} if self.relative else {}
        for key, column in labels.items():
            values = column.array if column.dtype == float else pd.Categorical(column.fillna(""))
            columns[key] = values.take(np.tile(np.arange(width), count))
        columns |= {"value": self.value.ravel(), "error": self.error.ravel()}
        for key, codes, texts in ("engine", self.engine, self.engines), ("fault", self.fault, self.faults):
            columns[key] = pd.Categorical.from_codes(codes.ravel(), list(texts))
        return pd.DataFrame(columns)

    def _blame(self, unit: int, columns: slice, fault: Fault) -> None:
        self.fault[unit, columns] = self.faults.setdefault(str(fault), len(self.faults))

    def _together(self, units: Array) -> None:
        """Halving the units makes room, and corners one whose covariates the model cannot take."""
        try:
            if units.size * len(self.labels) > MAX_NUMBERS:
                raise Crowded
            if units.size:
                self._batched(units)
        except (Crowded, InputError):
            for half in np.array_split(units, 2) if units.size > 1 else ():
                self._together(half)

    def _batched(self, units: Array) -> None:
        problem, tolerance = self.belief._problem, self.belief._options.tolerance
        histories = self.histories.only(np.isin(np.arange(len(self.histories.names)), units))
        queries = {name: query for name, query in self.queries.items() if _is_smooth(problem, histories, query)}
        for settings in dict.fromkeys(query.settings for query in queries.values()):
            alike = {name: query for name, query in queries.items() if query.settings == settings}
            parameters = problem.definition.parameters.replacing(settings)
            asked = frozenset[str]().union(*(query.measure.nodes for query in alike.values()))
            if any(isinstance(query.measure, LogLikelihood) for query in alike.values()):
                asked |= histories.observed
            own, *others = apart(problem, histories.without(settings), asked)
            if not (batch := batch_of(problem, own, parameters, asked)):
                continue
            solved = Solved(batch, parameters)
            sound = solved.sound
            for part in others:  # They change no answer, but may be impossible.
                other = batch_of(problem, part, parameters, frozenset())
                sound = sound & (Solved(other, parameters).sound if other else False)
            for name, result in with_slopes(solved, alike, own.covariates.names, self.offsets[units], tolerance):
                meets = (result.error <= tolerance.allowed(result.size)) & ~np.isnan(result.value)
                good = meets.all(axis=1) & sound
                where = units[good], self.columns[name]
                self.value[where], self.error[where], self.engine[where] = result.value[good], result.error[good], 1

    def _alone(self, unit: int) -> None:
        @cache
        def belief(overridden: frozenset[str]) -> Belief:
            problem = unit_problem(self.belief._problem, self.histories.without(overridden), unit)
            return Belief(problem, "", self.belief._options)

        for name, query in self.queries.items():
            if self.engine[where := (unit, self.columns[name])].all():
                continue
            try:
                overridden = frozenset(query.settings).intersection(self.histories.covariates.names)
                whole = replace(query, all_asked=False)  # The table has a row for every derivative.
                answer = belief(overridden)._answer(_later(whole, float(self.offsets[unit])))
            except (InputError, ComputationError) as error:
                self._blame(unit, where[1], blamed(error, self.histories, unit))
                continue
            self.value[where] = np.ravel([answer.value, *answer.gradient.values()])
            self.error[where] = np.ravel([answer.error, *answer.gradient_error.values()])
            self.engine[where] = self.engines.setdefault(answer.engine, len(self.engines))


def _is_smooth(problem: Problem, histories: Histories, query: Query) -> bool:
    """Whether no condition reads a parameter by which the query takes a derivative."""
    more = [*query.measure.expressions, *(effect.when for effect in histories.effects(problem.actions))]
    return in_conditions(problem.definition.model, more).isdisjoint(query.sensitivity)


def _later(query: Query, offset: float) -> Query:
    times = {key: value for key in ("start", "times") if (value := getattr(query.measure, key, None)) is not None}
    shifted = {key: value + offset if key == "start" else np.asarray(value + offset) for key, value in times.items()}
    return replace(query, measure=replace(query.measure, **shifted))
