"""Complete trajectories: every node's state at every time, which leaves only counting to do."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from sojourn.evidence.actions import Effect
from sojourn.evidence.observations import Interval, Point, Transition
from sojourn.model import rules
from sojourn.model.expressions import ALWAYS, Array
from sojourn.model.nodes import Model
from sojourn.records.columns import ends, ordered, starts
from sojourn.records.facts import Fact
from sojourn.records.histories import Histories

STAYS, SEEN, JUMPS, ACTS, OTHER = range(5)


@dataclass(frozen=True)
class Paths:
    """A row for each stay in a joint state, in order of unit and time. A unit's last row has no length."""

    unit: Array
    time: Array
    dwell: Array
    columns: dict[str, Array]
    mover: Array
    """The position of the delayed node whose jump ends the stay, or -1."""
    target: Array
    row: Array
    """The table's row that ends the stay."""
    covariates: dict[str, Array]

    def where(self, keep: Array) -> "Paths":
        columns, covariates = (
            {name: c[keep] for name, c in group.items()} for group in (self.columns, self.covariates)
        )
        unit, time, dwell, mover, target, row = (
            column[keep] for column in (self.unit, self.time, self.dwell, self.mover, self.target, self.row)
        )
        return Paths(unit, time, dwell, columns, mover, target, row, covariates)


def _described(model: Model, fact: Fact) -> tuple[int, int, int, int]:
    """The kind, the node's position, its state, and the state that it left or -1."""
    match seen := fact.meaning:
        case Effect() if seen.when is ALWAYS and not seen.settings:
            return ACTS, -1, -1, -1
        case Point() | Interval() if len(seen.alternatives.support) == 1 and seen.alternatives.weights == (1.0,):
            kind = STAYS if isinstance(seen, Interval) else SEEN
            return kind, model.position.get(seen.node, -1), min(seen.alternatives.support), -1
        case Transition() if len(seen.jump.targets) == 1 and not seen.is_uncertain and seen.node in model.nodes:
            sources = seen.jump.sources
            if len(sources) in (1, len(model.nodes[seen.node].states)):
                return (
                    JUMPS,
                    model.position[seen.node],
                    min(seen.jump.targets),
                    min(sources) if len(sources) == 1 else -1,
                )
    return OTHER, -1, -1, -1


def complete_paths(model: Model, histories: Histories, unseen: Collection[str] = ()) -> tuple[Paths, Array]:
    """The paths of the units that were watched completely, and a mask of those units.

    The `unseen` nodes never change, and are left for the caller to fill in.
    """
    stated, covariates = histories.stated, histories.covariates
    table = np.array([_described(model, fact) for fact in histories.facts], np.int32).reshape(-1, 4)
    kind, node, state, source = table[stated.fact].T
    later = covariates.time > histories.first[covariates.unit]
    unit, time = np.append(stated.unit, covariates.unit[later]), np.append(stated.time, covariates.time[later])
    order = ordered(unit, time)
    new, moment = starts(unit[order], time[order]), np.empty(unit.size, np.intp)
    moment[order] = np.cumsum(new) - 1
    unit, time, moment = unit[order][new], time[order][new], moment[: stated.unit.size]
    first, last = starts(unit), ends(unit)
    following = np.where(last, time, np.roll(time, -1))

    broken, acted = np.zeros((2, unit.size), bool)
    acted[moment[kind == ACTS]] = True
    broken[moment[(kind == OTHER) | (stated.until > time[last][np.cumsum(first)[moment] - 1])]] = True
    if histories.noisy or any(each.instant_moves for each in model.nodes.values()):
        broken[:] = True
    columns: dict[str, Array] = {}
    mover, target = np.full(unit.size, -1, np.int32), np.zeros(unit.size, np.int32)
    for name in (name for name in model.draw_order if name not in unseen):
        each, own = model.nodes[name], np.flatnonzero(node == model.position[name])
        stays, points, jumps = (own[kind[own] == wanted] for wanted in (STAYS, SEEN, JUMPS))
        decided = rules.decided(model, each, columns) if each.immediate and each.is_certain and not unseen else None
        if not own.size:
            columns[name] = np.broadcast_to(0 if decided is None else decided, unit.shape)
            broken |= decided is None
            continue
        telling = np.full(unit.size, -1)
        telling[moment[points]], telling[moment[stays]] = points, stays
        latest = telling[np.maximum.accumulate(np.where(telling >= 0, np.arange(unit.size), 0))]
        column = columns[name] = np.maximum(state[latest], 0).astype(np.min_scalar_type(len(each.states)))
        is_static = each.immediate and not model.redrawn_by[name]
        broken |= (latest < 0) | (stated.unit[latest] != unit) | ((stated.until[latest] < following) & (not is_static))
        overlapping = (stated.until[stays[:-1]] > stated.time[stays[1:]]) & ~starts(stated.unit[stays])[1:]
        broken[moment[stays[1:][overlapping]]] = True

        earlier = np.where(first, column, np.roll(column, 1))
        arrived = np.where(acted & ~first, earlier, column)
        arrived[moment[jumps]] = np.where(acted[moment[jumps]], state[jumps], arrived[moment[jumps]])
        changed = arrived != earlier
        told = np.append(points, jumps)
        broken[moment[told[arrived[moment[told]] != state[told]]]] = True
        left = source[jumps]
        broken[moment[jumps[~changed[moment[jumps]] | ((left >= 0) & (left != earlier[moment[jumps]]))]]] = True
        ending = np.flatnonzero(changed) - 1
        if not each.immediate:
            broken[ending[mover[ending] >= 0]] = True
            mover[ending], target[ending] = model.position[name], arrived[ending + 1]
        elif decided is not None:
            broken |= column != decided
        else:
            causes = [model.position[cause] for cause in model.redrawn_by[name]]
            broken[ending[~np.isin(mover[ending], causes)]] = True
            broken |= acted & (not is_static)

    complete = np.zeros(len(histories.names), bool)
    complete[unit] = True
    complete[unit[broken]] = False
    row = np.zeros(unit.size, stated.row.dtype)
    row[moment[kind == JUMPS] - 1] = stated.row[kind == JUMPS]
    setting = (
        np.searchsorted(covariates.unit + 1j * covariates.time, unit + 1j * time, "right") - 1 if later.size else 0
    )
    values = {name: covariates.values[setting, i] for i, name in enumerate(covariates.names) if later.size}
    paths = Paths(unit, time, following - time, columns, mover, target, row, values)
    return paths if complete.all() else paths.where(complete[unit]), complete
