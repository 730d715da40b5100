"""Observed and expected shares of each state over time."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sojourn.files import PathLike
from sojourn.plots import report
from sojourn.plots.answers import axes_for
from sojourn.plots.text import plain

HEIGHT = 4.5


def draw(node: str, observed: Any, expected: Any, time_unit: str, ax: Axes | None) -> Axes:
    ax = ax or axes_for(HEIGHT)
    handles = []
    for state in expected:
        [curve] = ax.plot(expected.index, expected[state], label=plain(state, 30))
        ax.plot(observed.index, observed[state], "o", markersize=3, color=curve.get_color())
        handles.append(curve)
    handles.append(Line2D([], [], color="gray", label="expected"))
    handles.append(Line2D([], [], color="gray", linestyle="", marker="o", markersize=3, label="observed"))
    ax.legend(handles=handles, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel=plain(f"time ({time_unit})" if time_unit else "time"), ylabel="share of units", ylim=(-0.02, 1.02))
    ax.set_title(plain(f"Prevalence of {node}"), loc="left", fontsize="medium", fontweight="bold")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def save_panels(drawers: Sequence[Callable[[Axes], Axes]], path: PathLike) -> None:
    report.save_panels([(HEIGHT, drawer) for drawer in drawers], path)
