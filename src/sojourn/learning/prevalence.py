"""Observed against expected prevalence: the usual check of a multi-state model's fit."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sojourn.api.fleet import answer_histories
from sojourn.api.network import Network
from sojourn.api.study import Study
from sojourn.errors import ComputationError, InputError, Place, listed
from sojourn.evidence.observations import Interval, Point
from sojourn.learning.likelihood import first_rows
from sojourn.model.expressions import Array
from sojourn.records.columns import ends, starts
from sojourn.records.histories import Histories
from sojourn.records.layout import named

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS = 61
UNITS_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class Prevalence:
    """``observed`` and ``expected`` have a row for each time and a column for each state."""

    node: str
    observed: pd.DataFrame
    expected: pd.DataFrame
    time_unit: str

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw both against time."""
        from sojourn.plots.prevalence import draw

        return draw(self.node, self.observed, self.expected, self.time_unit, ax)


def changing_nodes(network: Network, histories: Histories) -> list[str]:
    model, observed = network._source.definition.model, histories.observed
    return [name for name in network.states if name in observed and model.redrawn_by.get(name, True)]


def prevalence(network: Network, histories: Histories, node: str | None, times: Any) -> Prevalence:
    changing = changing_nodes(network, histories)
    if node is None and len(changing) != 1:
        raise InputError.at(Place(), f"say which node's prevalence is wanted: {listed(changing)}")
    node = named("observed node", node or changing[0], changing, Place())
    states = network.states[node]

    def state_of(meaning: object) -> int:
        own = meaning.alternatives.support if isinstance(meaning, Point | Interval) and meaning.node == node else ()
        return min(own) if len(own) == 1 else -1

    state = np.array([state_of(fact.meaning) for fact in histories.facts])[histories.stated.fact]
    rows, state = histories.stated.where(state >= 0), state[state >= 0]
    if not state.size:
        raise InputError.at(Place(), f"no record shows {node} in a single state")
    began = rows.time.min()
    times = np.linspace(began, np.quantile(histories.last, 0.98), POINTS) if times is None else np.ravel(times)
    study = Study({**network.to_dict(), "queries": {"share": {"distribution": node, "at": times}}})
    cohort = np.unique(rows.unit[rows.time == began])
    openings = replace(first_rows(histories, set()), covariates=histories.covariates)
    expected = np.zeros((times.size, len(states)))
    for some in np.array_split(cohort, 1 + cohort.size // UNITS_AT_ONCE):
        answers = answer_histories(study, openings.only(np.isin(np.arange(len(histories.names)), some)))
        for fault in filter(None, answers["fault"].cat.categories):
            raise ComputationError(fault)
        expected += answers["value"].to_numpy().reshape(-1, *expected.shape).sum(axis=0) / cohort.size
    observed = _product_limit(rows.unit, rows.time, state, len(states), times)
    index = pd.Index(times, name="time")
    return Prevalence(
        node, pd.DataFrame(observed, index, states), pd.DataFrame(expected, index, states), network.time_unit
    )


def _product_limit(unit: Array, time: Array, state: Array, size: int, at: Array) -> Array:
    """The Aalen-Johansen estimate, which allows for units that leave. A change counts from when it was first seen."""
    kept = ends(unit, time)
    unit, time, state = unit[kept], time[kept], state[kept]
    spans = np.flatnonzero(~ends(unit))
    moves = spans[state[spans] != state[spans + 1]]
    moments, which = np.unique(time[moves + 1], return_inverse=True)
    steps = np.zeros((moments.size, size, size))
    np.add.at(steps, (which, state[moves], state[moves + 1]), 1)
    for source in range(size):
        own = spans[state[spans] == source]
        at_risk = np.searchsorted(np.sort(time[own]), moments) - np.searchsorted(np.sort(time[own + 1]), moments)
        steps[:, source] /= np.maximum(at_risk, 1)[:, None]
        steps[:, source, source] = 1 - steps[:, source].sum(axis=1)
    opening = state[starts(unit) & (time == time.min())]
    shares = [np.bincount(opening, minlength=size) / opening.size]
    for step in steps:
        shares.append(shares[-1] @ step)
    return np.array(shares)[np.searchsorted(moments, at, "right")]
