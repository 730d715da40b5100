"""One answer on one pair of axes: curves over time, bars, or a single number."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from sojourn.evidence.times import shown
from sojourn.model.expressions import Array
from sojourn.plots.marks import leap_times, mark
from sojourn.plots.scales import calls_for_log, is_visible
from sojourn.plots.text import plain
from sojourn.queries.answers import Answer, Axis

WIDTH = 9.0
MAX_BARS = 30
MAX_CURVES = 10
MAX_DOTTED_TIMES = 25


def draw(answer: Answer, ax: Axes | None = None, name: str = "") -> Axes:
    """Draw on `ax`, or on a new pyplot figure. `name` goes before the title."""
    ax = ax or axes_for(height(answer))
    headroom = 0.0
    if _is_curve(answer):
        headroom = _curves(answer, ax)
    elif answer.axes:
        _bars(answer, ax)
    else:
        ax.text(0, 0.5, f"{answer.value:.9g} ± {answer.error:.0e}", transform=ax.transAxes, va="center", size="x-large")
        ax.set_axis_off()
    add_title(ax, name, answer, headroom)
    return ax


def axes_for(height: float) -> Axes:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(WIDTH, height), layout="constrained")[1]


def add_title(ax: Axes, name: str, answer: Answer, headroom: float = 0.0) -> None:
    title = plain(f"{name}: {answer.title}" if name else answer.title, 70, lines=2)
    ax.set_title(title, loc="left", y=1, pad=6 + headroom, fontsize="medium", fontweight="bold", usetex=False)
    ax.spines[["top", "right"]].set_visible(False)


def height(answer: Answer) -> float:
    """The inches that suit the answer."""
    if _is_curve(answer):
        return 3.6
    return 0.9 + 0.25 * min(np.size(answer.value), MAX_BARS) if answer.axes else 0.8


def _is_curve(answer: Answer) -> bool:
    return any(axis.kind == "time" and len(set(axis.labels) - {math.inf}) > 1 for axis in answer.axes)


def _labels(axes: Sequence[Axis]) -> list[str]:
    def along(axis: Axis) -> list[str]:
        if axis.kind == "time":
            return ["long run" if time == math.inf else f"at {shown(time)}" for time in axis.labels]
        if axis.kind == "quantile":
            return [f"{shown(100 * level)}%" for level in axis.labels]
        return [label if axis.kind == "state" else f"{axis.kind} {label}" for label in axis.labels]

    return [", ".join(parts) for parts in product(*map(along, axes))]


def _largest(sizes: Array, most: int) -> Array:
    """The positions of the largest few, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def _bars(answer: Answer, ax: Axes) -> None:
    kept = _largest(np.ravel(answer.value), MAX_BARS)
    values, errors, labels = np.ravel(answer.value)[kept], np.ravel(answer.error)[kept], _labels(answer.axes)
    finite, log = np.isfinite(values), calls_for_log(values[None])
    lengths, rows = np.where(finite, values, 0), np.arange(kept.size)
    ax.barh(rows, lengths, 0.65, xerr=np.where(finite, errors, 0) if is_visible(errors, values, log) else None, log=log)
    ax.set_yticks(rows, [plain(labels[i], 40) for i in kept], usetex=False)
    ax.set_ylim(kept.size - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    # In a column of their own, so that 0 and inf, which have no bar, are read as easily as the rest.
    for row, value in enumerate(values):
        ax.annotate(f"{value:.6g}", (1, row), (6, 0), ax.get_yaxis_transform(), "offset points", va="center")
    if not lengths.any():
        ax.set_xticks([])
    if kept.size < len(labels):
        ax.set_xlabel(f"the largest {kept.size} of {len(labels):,}")


def _curves(answer: Answer, ax: Axes) -> float:
    times, order = np.unique(answer.axes[0].labels, return_index=True)
    values, errors = (np.reshape(x, (len(answer.axes[0].labels), -1))[order] for x in (answer.value, answer.error))
    labels = _labels(answer.axes[1:]) if answer.axes[1:] else [answer.title]
    kept = _largest(values.max(axis=0), MAX_CURVES)
    finite = np.isfinite(times)
    times, log = times[finite], calls_for_log(values[finite][:, kept])
    if log:
        ax.set_yscale("log", nonpositive="mask")
        ax.set_ylabel("log scale; 0 is not drawn" if (values[:, kept] == 0).any() else "log scale")
    else:  # Each tick in full, since a common factor would be printed where the marks go.
        ax.yaxis.set_major_formatter(lambda y, _: f"{y if abs(y) > 1e-9 * np.ptp(ax.get_ylim()) else 0:.12g}")
    if is_geometric(times):
        ax.set_xscale("symlog", linthresh=times[times > 0][0])

    leaps = np.array(leap_times(answer))
    for column in kept:
        label, value, error = plain(labels[column], 36, lines=2), values[finite, column], errors[finite, column]
        limit = "" if finite.all() else f" (long run {values[-1, column]:.6g})"
        color = _curve(ax, times, value, leaps, label + limit)
        if is_visible(error, value, log):
            ax.fill_between(times, value - error, value + error, color=color, alpha=0.2, linewidth=0)
        if limit:
            ax.plot(times[[0, -1]], values[[-1, -1], column], "--", color=color, linewidth=1)
    ax.set_xlabel(plain(f"time ({answer.time_unit})" if answer.time_unit else "time"), usetex=False)
    ax.margins(x=0.015)
    headroom = mark(answer, ax, times[0], times[-1])
    add_legend(ax, f"the largest {kept.size} of {len(labels):,}" if kept.size < len(labels) else None)
    return headroom


def is_geometric(times: Array) -> bool:
    """Whether a linear axis would crowd half of the times into its first twentieth."""
    return times.size > 3 and np.median(times) - times[0] < (times[-1] - times[0]) / 20


def _curve(ax: Axes, times: Array, values: Array, leaps: Array, label: str) -> ColorType:
    """A line with a gap before each leap, since the value just before one is not known."""
    after = np.unique(np.searchsorted(times, leaps[(leaps > times[0]) & (leaps <= times[-1])]))
    x, y = np.insert(times, after, np.nan), np.insert(values, after, np.nan)
    gaps = np.isnan(np.pad(x, 1, constant_values=np.nan))
    dots = (gaps[:-2] & gaps[2:]) | (times.size <= MAX_DOTTED_TIMES)
    (line,) = ax.plot(x, y, marker="." if dots.any() else "", markevery=dots.tolist(), label=label)
    return line.get_color()


def add_legend(ax: Axes, title: str | None) -> None:
    handles, labels = ax.get_legend_handles_labels()
    once = dict(zip(labels, handles, strict=True))  # Answers that share the axes often share their evidence.
    # Only a layout engine makes room for a legend outside the axes.
    outside = ax.figure.figure.get_layout_engine() is not None
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False} if outside else {}
    legend = ax.legend(once.values(), once, fontsize="small", title=title, **place)
    for text in legend.get_texts():
        text.set_usetex(False)
