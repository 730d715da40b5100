"""Proofs that a measure is 0. A sampler that has merely seen nothing may not say so."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sojourn.engines.exact.measures import compute
from sojourn.engines.exact.solver import Solver
from sojourn.engines.exact.spaces import Spaces
from sojourn.engines.protocol import Options
from sojourn.engines.sampling import layout
from sojourn.engines.sampling.circuit import Circuit
from sojourn.engines.sampling.clusters import clusters_round, relaxed
from sojourn.engines.sampling.program import Assembler
from sojourn.engines.sampling.readings import meters, single, width
from sojourn.engines.sampling.setting import Setting
from sojourn.errors import SojournError
from sojourn.model.expressions import Array
from sojourn.queries.questions import Measure, Total

LARGEST_CLUSTER = 1024


def surely_zero(setting: Setting, measure: Measure, columns: Array) -> Array:
    """Which of these columns of the measure are 0 for certain."""
    zero = _in_a_cluster(setting, measure)[columns] if measure.nodes else np.zeros(columns.size, bool)
    supports: dict[bool, list[Array]] = {}
    for index in np.flatnonzero(~zero):
        part = single(setting.model, measure, columns[index])
        if isinstance(part, Total) and part.times[0] == part.start:
            zero[index] = True
            continue
        assembler, moving = Assembler(setting), not hasattr(part, "times") or bool(part.points.max() > 0)
        found, circuit = meters(assembler, part), assembler.circuit
        if moving not in supports:
            supports[moving] = _supports(setting, circuit, moving, [])[: len(setting.circuit.kinds)]
        support = _supports(setting, circuit, moving, supports[moving])
        zero[index] = not any(
            _rows(circuit, meter.cell, support).any() and (meter.role < 0 or support[meter.role].sum() > 1)
            for meter in found
        )
    return zero


def _in_a_cluster(setting: Setting, measure: Measure) -> Array:
    """What cannot happen even if the nodes outside a cluster are in all their states at once, cannot happen."""
    nothing = np.zeros(width(setting.model, measure), bool)
    if not (clusters := clusters_round(setting, [measure.nodes], LARGEST_CLUSTER)):
        return nothing
    even = {name: np.full(len(node.states), 1 / len(node.states)) for name, node in setting.model.nodes.items()}
    part, faithful = relaxed(replace(setting, cut=np.inf), clusters[0], lambda: even)
    if faithful:
        with suppress(SojournError):
            effects = (action.effect for action in part.actions)
            space = Spaces(part.model).of(clusters[0], effects, part.parameters, "auto")
            solver = Solver(space, part.parameters, part.moments, Options(relative=1e-3), len(part.moments))
            result = solver.solve(lambda posterior: compute(part.model, posterior, measure, np.ravel(measure.points)))
            return np.ravel((result.size == 0) & (result.error == 0) & (result.value == 0))
    return nothing


def _supports(setting: Setting, circuit: Circuit, moving: bool, known: list[Array]) -> list[Array]:
    """The states that each cell might ever be in, judged one cell at a time; unless `moving`, only at time 0."""
    support = [*known, *(np.zeros(size, bool) for size in circuit.sizes[len(known) :])]
    support[circuit.epoch] = np.ones(circuit.sizes[circuit.epoch], bool)
    for time, effect in () if known else setting.actions:
        for name, state in effect.do if moving or time == 0 else ():
            support[circuit.number[name]][state] = True
    readers, owner = defaultdict(list), {source: node for node, source in circuit.starts.items()}
    waiting = dict.fromkeys(range(len(known), len(support)))
    for cell in waiting:
        for source in circuit.inputs[cell]:
            readers[source].append(cell)
    while waiting:
        cell, _ = waiting.popitem()
        kind, node, new = circuit.kinds[cell], owner.get(cell, cell), np.zeros(0, int)
        if kind == layout.GATE and cell not in circuit.rows:
            counted = [circuit.counted[cell][k][support[source]] for k, source in enumerate(circuit.inputs[cell])]
            if all(each.size for each in counted):
                new = np.arange(sum(each.min() for each in counted), sum(each.max() for each in counted) + 1)
        elif kind == layout.GATE:
            new = _rows(circuit, cell, support).astype(int).ravel()
        elif kind == layout.DRAWN:
            new = np.flatnonzero(_rows(circuit, cell, support).any(axis=0))
        elif kind == layout.DELAYED:
            rows = _rows(circuit, cell, support)
            timed = np.flatnonzero(rows[:, 1:-1].any(axis=0) & moving)
            new = np.concatenate([timed, rows[rows[:, -1] >= 0, -1].astype(int)])
        if not support[node][new].all():
            support[node][new] = True
            waiting.update(dict.fromkeys(readers[node]))
    return support


def _rows(circuit: Circuit, cell: int, support: list[Array]) -> Array:
    rows = circuit.rows[cell]
    return rows[np.ix_(*(support[source] for source in circuit.inputs[cell]))].reshape(-1, rows.shape[-1])
