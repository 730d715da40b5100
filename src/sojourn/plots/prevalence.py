"""Observed and expected shares of each state over time."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sojourn.files import PathLike, replacing
from sojourn.plots.answers import WIDTH
from sojourn.plots.report import DOTS_PER_INCH, figure_format
from sojourn.plots.text import plain


def draw(node: str, observed: Any, expected: Any, time_unit: str, ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(WIDTH, 4.5), layout="constrained")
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
    figure = Figure(figsize=(WIDTH, 4 * max(1, len(drawers))), layout="constrained")
    for position, drawer in enumerate(drawers, 1):
        drawer(figure.add_subplot(len(drawers), 1, position))
    with replacing(path) as file:
        figure.savefig(file, format=figure_format(path), dpi=DOTS_PER_INCH)
