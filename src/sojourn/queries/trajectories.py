"""Sampled paths of a network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from sojourn.errors import InputError, Place, unknown
from sojourn.evidence.times import shown
from sojourn.model.expressions import Array

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

LAYOUTS = ("long", "wide")


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """Paths from time 0 to ``until``. In the arrays, nodes and states are positions in ``states``.

    Attributes
    ----------
    states
        Each node's states.
    starts
        By path and node, the state at time 0.
    changes
        Records with the fields ``path``, ``time``, ``node`` and ``state``, by path and then by time. A jump that moves
        several nodes has a record for each.
    exact
        Whether the paths are exact, independent draws. Given evidence on a large model they are resampled from many
        more weighted paths, and some may be the same.
    """

    states: Mapping[str, Sequence[str]]
    starts: Array
    changes: Array
    until: float
    exact: bool = True
    time_unit: str = ""

    def __len__(self) -> int:
        return len(self.starts)

    def indices_at(self, time: float) -> Array:
        """By path and node, the position of the state at this time."""
        if not 0 <= time <= self.until:
            raise InputError.at(Place(), f"the paths run from 0 to {shown(self.until)}, which leaves out {shown(time)}")
        made = np.flatnonzero(self.changes["time"] <= time)
        latest = np.full(self.starts.shape, -1)
        np.maximum.at(latest, (self.changes["path"][made], self.changes["node"][made]), made)
        states = self.starts.copy()
        states[latest >= 0] = self.changes["state"][latest[latest >= 0]]
        return states

    def at(self, time: float) -> "pd.DataFrame":
        """The states at one time: a row for each path and a column for each node."""
        import pandas as pd

        return pd.DataFrame(self._named(self.indices_at(time).T)).rename_axis("id")

    def to_pandas(self, layout: Literal["long", "wide"] = "long") -> "pd.DataFrame":
        """The states at time 0, after each change, and at the end, with the path's number as ``id``.

        The long layout has the columns id, time, node and state. The wide one has id, time and a column for each node.
        """
        import pandas as pd

        if layout not in LAYOUTS:
            raise InputError.at(Place(), unknown("layout", str(layout), LAYOUTS))
        paths, times, nodes, states = self._rows()
        if layout == "long":
            names = list(dict.fromkeys(state for own in self.states.values() for state in own))
            code = {name: index for index, name in enumerate(names)}
            codes = np.array([code[state] for own in self.states.values() for state in own])
            firsts = np.cumsum([0, *map(len, self.states.values())])
            node = pd.Categorical.from_codes(nodes, list(self.states))
            state = pd.Categorical.from_codes(codes[firsts[nodes] + states], names)
            return pd.DataFrame({"id": paths, "time": times, "node": node, "state": state})
        for name in self.states.keys() & {"id", "time"}:
            raise InputError.at(Place(), f"the wide layout has a column '{name}' of its own; use the long one")
        ends = np.flatnonzero(np.append((paths[1:] != paths[:-1]) | (times[1:] != times[:-1]), True))
        owned = (np.flatnonzero(nodes == node) for node in range(len(self.states)))
        columns = [states[rows[np.searchsorted(rows, ends, side="right") - 1]] for rows in owned]
        return pd.DataFrame({"id": paths[ends], "time": times[ends], **self._named(columns)})

    def _rows(self) -> list[Array]:
        paths, nodes = (part.ravel() for part in np.indices(self.starts.shape))
        inner = self.changes[self.changes["time"] < self.until]
        parts = [
            (paths, np.zeros(paths.size), nodes, self.starts.ravel()),
            tuple(inner[field] for field in ("path", "time", "node", "state")),
            (paths, np.full(paths.size, self.until), nodes, self.indices_at(self.until).ravel()),
        ]
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return [column[order] for column in columns]

    def _named(self, columns: Sequence[Array] | Array) -> "dict[str, pd.Categorical]":
        import pandas as pd

        pairs = zip(self.states.items(), columns, strict=True)
        return {name: pd.Categorical.from_codes(column, list(states)) for (name, states), column in pairs}

    def plot(self, ax: "Axes | None" = None, *, path: int = 0, nodes: Sequence[str] | None = None) -> "Axes":
        """Draw one path as a timeline, with a lane for each node (the first 40, unless named). Returns the axes."""
        from sojourn.plots.trajectories import draw

        return draw(self, path, nodes, ax)

    def __repr__(self) -> str:
        return (
            f"<Trajectories: {len(self):,} of {len(self.states):,} nodes up to time {shown(self.until)}, with "
            f"{self.changes.size:,} changes{'' if self.exact else ', resampled'}>"
        )
