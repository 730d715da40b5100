"""One path as a timeline: a lane for each node, coloured by state."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from sojourn.errors import InputError, Place, unknown
from sojourn.plots.answers import axes_for
from sojourn.plots.text import plain

if TYPE_CHECKING:
    from sojourn.queries.trajectories import Trajectories

MAX_LANES = 40
MAX_IN_LEGEND = 20
MAX_VECTOR_BARS = 2000


def height(lanes: int) -> float:
    return 1.4 + 0.3 * min(lanes, MAX_LANES)


def draw(paths: "Trajectories", path: int, nodes: Sequence[str] | None, ax: Axes | None) -> Axes:
    position = {name: index for index, name in enumerate(paths.states)}
    names = list(position)[:MAX_LANES] if nodes is None else [nodes] if isinstance(nodes, str) else list(nodes)
    for name in set(names) - position.keys():
        raise InputError.at(Place(), unknown("node", name, position))
    if not 0 <= path < len(paths):
        raise InputError.at(Place(), f"there is no path {path}; they are numbered from 0 to {len(paths) - 1}")
    ax = ax or axes_for(height(len(names)))
    palette = mpl.colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    states = dict.fromkeys(state for name in names for state in paths.states[name])
    colors = {state: palette[index % len(palette)] for index, state in enumerate(states)}
    changes = paths.changes[paths.changes["path"] == path]
    for lane, name in enumerate(names):
        own = changes[changes["node"] == position[name]]
        times = np.array([0.0, *own["time"], paths.until])
        fills = np.array([colors[state] for state in paths.states[name]])[
            [paths.starts[path, position[name]], *own["state"]]
        ]
        bars = list(zip(times, np.diff(times), strict=False))
        # An edge keeps a stay visible even if it is far narrower than a pixel.
        ax.broken_barh(bars, (lane - 0.4, 0.8), color=fills, linewidth=0.6, rasterized=len(bars) > MAX_VECTOR_BARS)
    ax.set_yticks(range(len(names)), [plain(name, 30) for name in names])
    ax.set(xlim=(0, paths.until), ylim=(len(names) - 0.5, -0.5))
    ax.set_xlabel(plain(f"time ({paths.time_unit})" if paths.time_unit else "time"))
    shown = f", first {len(names)} of {len(position):,} nodes" if nodes is None and len(names) < len(position) else ""
    ax.set_title(f"Path {path}{shown}", loc="left", fontsize="medium", fontweight="bold")
    handles = [Patch(color=color, label=plain(state, 24)) for state, color in list(colors.items())[:MAX_IN_LEGEND]]
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    ax.spines[["top", "right", "left"]].set_visible(False)
    return ax
