"""The log likelihood of a table of records and its gradient, as a sum of terms that can run on any machine."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from sojourn import parallel
from sojourn.api.belief import Belief
from sojourn.api.fleet import blamed, unit_problem
from sojourn.engines.batch.batch import Batch, Crowded, Solved, batch_of
from sojourn.engines.batch.parts import apart
from sojourn.engines.exact.spaces import Spaces
from sojourn.engines.protocol import Options, Problem
from sojourn.errors import InputError
from sojourn.evidence.observations import Observation
from sojourn.learning.counted import Counted
from sojourn.learning.paths import complete_paths
from sojourn.markov.threads import serial_blas
from sojourn.model.expressions import Array, Values
from sojourn.model.reading import Definition
from sojourn.records.histories import Histories
from sojourn.records.starts import drawn_by_parameters

TERM_ROWS = 20_000
TERM_UNITS_ALONE = 25

Term = Callable[[Values, Sequence[str], bool], Array]
"""Gives the log likelihood and then its derivatives. Unless it is told to be careful, -inf may mean only "tiny"."""


class Likelihood:
    def __init__(self, definition: Definition, histories: Histories, as_seen: bool, executor: Executor | None) -> None:
        """With `as_seen` it is conditional on each unit's first row."""
        self.executor = executor
        self.careful = False
        self.instants: list[str] = []
        # A view of a dictionary's keys cannot be pickled for another process.
        definition = definition._replace(scope=replace(definition.scope, parameters=tuple(definition.parameters)))
        model = definition.model.restricted_to(definition.model.ancestors(histories.observed))
        drawn = drawn_by_parameters(definition, histories.covariates.names)
        paths, complete = complete_paths(model, histories)
        if not as_seen and (complete & (histories.first > 0)).any():
            complete &= histories.first == 0
            paths = paths.where(complete[paths.unit])
        self.terms: list[tuple[int, Term]] = []
        if complete.any():
            self.terms.append((1, counted := Counted(model, paths, drawn if as_seen else model.nodes, histories)))
            self.instants = list(counted.instants) if complete.all() else []
        for part in apart(_problem(definition), histories.only(~complete), frozenset()):
            self.terms += [(1, term) for term in _terms(definition, part)]
            if as_seen:
                self.terms += [(-1, term) for term in _terms(definition, first_rows(part, drawn | histories.noisy))]

    def __call__(self, parameters: Values, names: Sequence[str] = ()) -> Array:
        task, terms = partial(_evaluate, parameters, names, self.careful), [term for _, term in self.terms]
        results = parallel.mapped(task, terms, self.executor) if len(terms) > 2 or self.executor else map(task, terms)
        signs, parts = np.array([sign for sign, _ in self.terms]), np.array(list(results))
        return signs @ parts if np.isfinite(parts).all() else np.full(1 + len(names), -np.inf)


def _evaluate(parameters: Values, names: Sequence[str], careful: bool, term: Term) -> Array:
    with np.errstate(all="ignore"), serial_blas:
        return term(parameters, names, careful)


def first_rows(histories: Histories, informative: set[str]) -> Histories:
    """What was seen of each unit at its first time, except of the informative nodes at time 0."""
    stated, meanings = histories.stated, (fact.meaning for fact in histories.facts)
    tells = np.array([isinstance(seen, Observation) and seen.node in informative for seen in meanings], bool)
    stated = stated.where((stated.time == histories.first[stated.unit]) & ~(tells[stated.fact] & (stated.time == 0)))
    covariates = histories.covariates.where(histories.covariates.time <= histories.first[histories.covariates.unit])
    return replace(histories, stated=stated._replace(until=stated.time), covariates=covariates)


def _terms(definition: Definition, histories: Histories) -> Iterator[Term]:
    count = len(histories.names)
    if not histories.observed:
        return
    try:
        if histories.stated.unit.size > TERM_ROWS and count > 1:
            raise Crowded
        batch = batch_of(_problem(definition), histories, definition.parameters, frozenset())
    except Crowded:
        batch, lower = None, np.arange(count) < count // 2
        if count > 1:
            yield from (term for half in (lower, ~lower) for term in _terms(definition, histories.only(half)))
            return
    alone = batch.timelines.unsupported | batch.uncertain if batch else np.ones(count, bool)
    if batch and not alone.any():
        yield partial(_together, definition, histories, batch)
        return
    yield from _terms(definition, histories.only(~alone))
    group = np.where(alone, (np.cumsum(alone) - 1) // TERM_UNITS_ALONE, -1)
    yield from (partial(_alone, definition, histories.only(group == i)) for i in range(group.max() + 1))


def _problem(definition: Definition) -> Problem:
    return Problem(definition, Spaces(definition.model))


def _together(
    definition: Definition, histories: Histories, batch: Batch, parameters: Values, names: Sequence[str], careful: bool
) -> Array:
    solved = Solved(batch, parameters)
    if not (doubtful := solved.doubtful).any():
        return np.append(solved.log_likelihood.sum(), solved.gradient(names) if names else [])
    if not careful:
        return np.full(1 + len(names), -np.inf)
    terms: list[Term] = [
        partial(_alone, definition, histories.only(doubtful)),
        *_terms(definition, histories.only(~doubtful)),
    ]
    return np.sum([term(parameters, names, careful) for term in terms], axis=0)


def _alone(
    definition: Definition, histories: Histories, parameters: Values, names: Sequence[str], careful: bool
) -> Array:
    """Unit by unit, through the ordinary engine."""
    shared, total = _problem(definition._replace(parameters=parameters)), np.zeros(1 + len(names))
    for unit in range(len(histories.names)):
        try:
            belief = Belief(unit_problem(shared, histories, unit), "", Options("exact", absolute=1e-10))
            answer = belief.log_likelihood(sensitivity=list(names) or None)
        except InputError as error:
            if careful:
                raise InputError(blamed(error, histories, unit)) from None
            return total - np.inf
        total += [answer.value, *(answer.gradient[name] for name in names)]
    return total
