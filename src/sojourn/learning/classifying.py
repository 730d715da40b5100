"""A network with an immediate class node as a classifier of trajectories."""

from concurrent.futures import Executor
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sojourn.api.fleet import fleet_tables
from sojourn.api.network import Network
from sojourn.api.study import Study
from sojourn.errors import InputError, Place
from sojourn.learning.counted import exposure, factors, log_density
from sojourn.learning.fitting import sound_histories
from sojourn.learning.paths import Paths, complete_paths
from sojourn.model.expressions import Array
from sojourn.model.reading import Definition
from sojourn.records import cells
from sojourn.records.layout import Layout, folded, named, several
from sojourn.records.reading import roles_in, whole_table


def classify(
    network: Network, records: Any, classes: Any, *, executor: Executor | None = None, **layout: Any
) -> pd.DataFrame:
    """The probability of each class, in a row for each unit. Any class that the records state is ignored.

    Parameters
    ----------
    classes
        An immediate node with no delayed ancestor, or several for their joint states.
    layout
        The options of `read_evidence`, with ``start="seen"`` by default.
    """
    definition, layout = network._source.definition, {**layout, "start": layout.get("start") or "seen"}
    model, reading = definition.model, Layout.of(layout)
    names = [named("node", name, model.visible, Place()) for name in several(classes)]
    for name in (name for name in names if model.redrawn_by.get(name, True)):
        raise InputError.at(Place(), f"{name} can change, and a class is an immediate node with no delayed ancestor")
    roles = roles_in(table := whole_table(records, reading), reading, definition)
    frame = table.frame.drop(columns=[roles.wide[name] for name in names if name in roles.wide])
    if roles.node:
        codes, texts = cells.coded(frame[roles.node])
        frame = frame[np.array([folded(text) not in map(folded, names) for text in texts], bool)[codes]]
    histories = sound_histories(network, table := table._replace(frame=frame), reading)
    paths, complete = complete_paths(model, histories, names)
    columns = pd.MultiIndex.from_product([network.states[name] for name in names], names=names)
    columns = columns if len(names) > 1 else columns.get_level_values(0)

    units = histories.names
    is_simple = complete.all() and not histories.first.any()
    if is_simple and np.isfinite((logs := _log_joint(definition, paths, names)).max(axis=1)).all():
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    else:
        study = Study({**network.to_dict(), "queries": {"class": {"distribution": names, "at": 0}}})
        answers = pd.concat(fleet_tables(study, table, False, executor, layout))
        for fault in (fault for fault in answers["fault"].unique() if fault):
            raise InputError.at(Place(), fault)
        weights, units = answers["value"].to_numpy().reshape(-1, len(columns)), list(answers["unit"].unique())
    return pd.DataFrame(weights / weights.sum(axis=1, keepdims=True), pd.Index(units, name="unit"), columns)


def _log_joint(definition: Definition, paths: Paths, classes: list[str]) -> Array:
    """For each unit and class, the factors that depend on the class."""
    model, count, logs = definition.model, int(paths.unit.max()) + 1, []
    nodes = [n for n in model.nodes.values() if not {n.name, *n.parents, *n.initial_parents}.isdisjoint(classes)]
    drawn = [node.name for node in nodes if node.name in classes or not node.initial_parents.isdisjoint(classes)]
    for states in product(*(range(len(model.nodes[name].states)) for name in classes)):
        given = {name: np.broadcast_to(state, paths.unit.shape) for name, state in zip(classes, states, strict=True)}
        logs.append(total := np.zeros(count))
        for factor in factors(model, replace(paths, columns=paths.columns | given), drawn, nodes):
            values = np.broadcast_to(factor.values(model, definition.parameters), factor.case.max() + 1)[factor.case]
            densities = log_density(values, factor.happened, exposure(factor, paths))
            total += np.bincount(paths.unit[factor.rows], densities, count)
    return np.array(logs).T
