"""The likelihood of complete trajectories, from the jumps and times of each node under each state of its parents."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sojourn.engines.batch.batch import nudges
from sojourn.errors import InputError
from sojourn.learning.counts import INSTANT
from sojourn.learning.paths import Paths
from sojourn.model import rules
from sojourn.model.derivatives import IMAGINARY
from sojourn.model.expressions import Array, Parameters, Values
from sojourn.model.nodes import Model, Node
from sojourn.records.columns import first_of_each, starts
from sojourn.records.histories import Histories


class Factor(NamedTuple):
    """One rate, or one state of a table, in each of the distinct cases that some rows of the paths are in."""

    node: Node
    outcome: tuple[int, int] | int
    columns: dict[str, Array]
    covariates: dict[str, Array]
    rows: Array
    case: Array
    happened: Array

    def values(self, model: Model, parameters: Parameters) -> Array:
        parameters = {**parameters, **self.covariates}
        if isinstance(self.outcome, int):
            return rules.probabilities(model, self.node, self.columns, parameters)[self.outcome]
        return rules.rate(model, self.node.rates.get(self.outcome, ()), self.columns, parameters)


def factors(model: Model, paths: Paths, drawn: Collection[str], nodes: Iterable[Node]) -> Iterator[Factor]:
    """Of the draws at time 0, only those of the `drawn` nodes count."""
    opening = starts(paths.unit) & (paths.time == 0)

    def cases(
        node: Node, parents: Iterable[str], rows: Array
    ) -> tuple[dict[str, Array], dict[str, Array], Array, Array]:
        columns = {name: paths.columns[name][rows] for name in (node.name, *parents)}
        covariates = {name: values[rows] for name, values in paths.covariates.items() if name in node.parameters}
        case = np.zeros(rows.size, np.intp)
        for column in (*columns.values(), *(pd.factorize(values)[0] for values in covariates.values())):
            case = pd.factorize(case * (int(column.max()) + 1) + column)[0]
        examples = first_of_each(case)
        return {n: c[examples] for n, c in columns.items()}, {n: c[examples] for n, c in covariates.items()}, rows, case

    for node in nodes:
        own, draws = paths.columns[node.name], opening & (node.name in drawn)
        if node.immediate:
            draws = draws | np.roll(np.isin(paths.mover, [model.position[n] for n in model.redrawn_by[node.name]]), 1)
        for state in range(len(node.states)):
            if (rows := np.flatnonzero(draws & (own == state))).size:
                yield Factor(node, state, *cases(node, node.initial_parents, rows), np.ones(rows.size, bool))
            if not node.immediate and (rows := np.flatnonzero(own == state)).size:
                shared = cases(node, node.parents, rows)
                target = np.where(paths.mover[rows] == model.position[node.name], paths.target[rows], -1)
                possible = {to for source, to in node.rates if source == state}
                for to in sorted(possible.union(np.flatnonzero(np.bincount(target + 1)[1:]).tolist())):
                    yield Factor(node, (state, to), *shared, target == to)


def log_density(values: Array, events: Array, times: Array) -> Array:
    with np.errstate(divide="ignore"):
        return events * np.log(np.where(events > 0, values, 1.0)) - times * values


def exposure(factor: Factor, paths: Paths) -> Array:
    return paths.dwell[factor.rows] * isinstance(factor.outcome, tuple)


class Counted:
    def __init__(self, model: Model, paths: Paths, drawn: Collection[str], histories: Histories) -> None:
        self.model = model
        self.terms = []
        self.instants: dict[str, None] = {}
        """The states that are left, but only ever at the time at which they were entered."""
        for factor in factors(model, paths, drawn, model.nodes.values()):
            events, times = (
                np.bincount(factor.case, weights) for weights in (factor.happened, exposure(factor, paths))
            )
            if isinstance(factor.outcome, tuple) and events.any() and times.sum() <= INSTANT * paths.dwell.sum():
                self.instants[f"{factor.node.name} == {factor.node.states[factor.outcome[0]]}"] = None
            example = np.zeros(events.size, np.intp)
            example[factor.case[factor.happened][::-1]] = factor.rows[factor.happened][::-1]
            where = paths.unit[example], paths.row[example - isinstance(factor.outcome, int)]
            self.terms.append((factor._replace(rows=events, case=events, happened=events), events, times, where))
        self.histories = histories.labels

    def __call__(self, parameters: Values, names: Sequence[str], careful: bool) -> Array:
        total, index = np.zeros(1 + len(names)), {name: i for i, name in enumerate(names, 1)}
        for factor, events, times, (units, rows) in self.terms:
            densities = log_density(factor.values(self.model, parameters), events, times)
            if np.isinf(densities).any():
                if not careful:
                    return total - np.inf
                case = int(np.argmax(np.isinf(densities)))
                place = self.histories.place(int(units[case]), int(rows[case]) or -1)
                raise InputError.at(place, self._impossible(factor, np.isinf(densities)))
            total[0] += densities.sum()
            own = [name for name in names if name in factor.node.parameters]
            slopes = [
                np.broadcast_to(log_density(factor.values(self.model, nudged), events, times), (count, events.size))
                for count, nudged in nudges(parameters, own, events.size)
            ]
            total[[index[name] for name in own]] += [row.imag.sum() / IMAGINARY for part in slopes for row in part]
        return total

    def _impossible(self, factor: Factor, wrong: Array) -> str:
        node, outcome = factor.node, factor.outcome
        where = rules.situation(self.model, factor.columns.keys() - {node.name}, factor.columns, wrong)
        if isinstance(outcome, int):
            return f"{node.name} is {node.states[outcome]}{where}, to which the model gives no probability"
        jump = f"{node.name} jumps from {node.states[outcome[0]]} to {node.states[outcome[1]]}{where}"
        return f"{jump}, and the model has no such rate. Correct the record, add the rate, or say --visits"
