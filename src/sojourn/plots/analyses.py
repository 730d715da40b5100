"""Tornadoes, and the curves and bands of sweeps."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes

from sojourn.model.expressions import Array
from sojourn.plots.answers import MAX_CURVES, MAX_DOTTED_TIMES, add_legend, add_title, axes_for, is_geometric
from sojourn.plots.scales import calls_for_log
from sojourn.plots.text import plain
from sojourn.queries.answers import Answer, Axis

SWEEP_HEIGHT = 3.8


def tornado_height(bars: int) -> float:
    return 1.5 + 0.27 * bars


def tornado(ax: Axes | None, name: str, answer: Answer, swings: Mapping[str, float], change: float) -> Axes:
    """`swings` are the changes in the answer when each parameter is raised by the share `change`."""
    ax = ax or axes_for(tornado_height(len(swings)))
    rows, widths = np.arange(len(swings)), np.nan_to_num(list(swings.values()), posinf=0.0, neginf=0.0)
    for sign, word in ((-1, "lowered"), (1, "raised")):
        ax.barh(rows, sign * widths, 0.65, label=f"{word} by {100 * change:g}%")
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(rows, [plain(label, 44) for label in swings], usetex=False)
    ax.set_ylim(max(1, len(swings)) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.xaxis.set_major_formatter(lambda x, _: f"{x:+.3g}" if abs(x) > 1e-9 * np.ptp(ax.get_xlim()) else "0")
    ax.set_xlabel(f"change from {answer.value:.6g}, to first order")
    if swings:
        add_legend(ax, None)
    add_title(ax, name, answer)
    return ax


def swept(
    ax: Axes | None, name: str, answer: Answer, axes: Sequence[Axis], lines: Sequence[Array], levels: Sequence[float]
) -> Axes:
    """`lines` span the `axes`. They are the percentiles at `levels`, or with none the values alone."""
    ax = ax or axes_for(SWEEP_HEIGHT)
    kinds = [axis.kind if len(set(axis.labels) - {math.inf}) > 1 else "" for axis in axes]
    along = next((kinds.index(kind) for kind in ("time", "parameter") if kind in kinds), None)
    others = [axis for i, axis in enumerate(axes) if i != along]
    labels = [", ".join(parts) for parts in product(*map(_named, others))]
    heading = f"the first {MAX_CURVES} of {len(labels):,}" if len(labels) > MAX_CURVES else None
    if along is not None:
        _curves(
            ax,
            axes[along],
            [np.moveaxis(line, along, 0).reshape(len(axes[along].labels), -1) for line in lines],
            labels,
            levels,
        )
        unit = f" ({answer.time_unit})" if answer.time_unit and axes[along].kind == "time" else ""
        ax.set_xlabel(plain(axes[along].name + unit), usetex=False)
    elif levels:
        grid = sum(axis.kind == "parameter" for axis in axes)
        _histograms(ax, np.moveaxis(answer.value, grid, 0).reshape(-1, len(labels)), lines, labels, levels)
    else:
        ax.barh(range(len(shown := labels[:MAX_CURVES])), np.nan_to_num(lines[0].ravel()[:MAX_CURVES], posinf=0), 0.65)
        ax.set_yticks(range(len(shown)), [plain(label, 44) for label in shown], usetex=False)
    if ax.get_legend_handles_labels()[0]:
        add_legend(ax, heading)
    add_title(ax, name, answer)
    return ax


def _named(axis: Axis) -> list[str]:
    return [f"{axis.name} {label:.6g}" if isinstance(label, float) else f"{axis.name} {label}" for label in axis.labels]


def _curves(ax: Axes, axis: Axis, lines: Sequence[Array], labels: Sequence[str], levels: Sequence[float]) -> None:
    x, order = np.unique(axis.labels, return_index=True)
    x, order = x[np.isfinite(x)], order[np.isfinite(x)]
    stack = np.array(lines)[:, order, :MAX_CURVES]
    if x[0] > 0 and x[-1] > 50 * x[0] and x[1] < x[-1] / x.size:
        ax.set_xscale("log")
    elif not x[0] and is_geometric(x):
        ax.set_xscale("symlog", linthresh=x[1])
    power_law = ax.get_xscale() == "log" and stack.max() > 50 * stack.min() > 0
    if power_law or calls_for_log(stack[len(lines) // 2]):
        ax.set_yscale("log", nonpositive="mask")
    stack = np.where(np.isfinite(stack), stack, np.nan)
    for column, label in enumerate(labels[:MAX_CURVES]):
        color, pairs = f"C{column}", range(len(lines) // 2)
        if len(lines) % 2:
            text = plain(label or (f"{levels[len(lines) // 2]:g}%" if levels else ""), 36, lines=2)
            marker = "." if x.size <= MAX_DOTTED_TIMES else ""
            ax.plot(x, stack[len(lines) // 2, :, column], color=color, marker=marker, label=text or None)
        for i in pairs:
            span = f"{levels[i]:g}% to {levels[-1 - i]:g}%"
            named = span if len(lines) % 2 else plain(f"{label} {span}".strip(), 36, lines=2)
            ax.fill_between(
                x, stack[i, :, column], stack[-1 - i, :, column], color=color, alpha=0.2, linewidth=0, label=named
            )


def _histograms(ax: Axes, draws: Array, lines: Sequence[Array], labels: Sequence[str], levels: Sequence[float]) -> None:
    draws = draws[:, :MAX_CURVES]
    finite = draws[np.isfinite(draws)]
    log = bool(finite.size) and finite.min() > 0 and finite.max() > 30 * finite.min()
    bins = np.geomspace(finite.min(), finite.max(), 41) if log else np.histogram_bin_edges(finite, 40)
    ax.set_xscale("log" if log else "linear")
    for column, label in enumerate(labels[:MAX_CURVES]):
        ax.hist(
            draws[:, column][np.isfinite(draws[:, column])], bins.tolist(), alpha=0.6, label=plain(label, 36) or None
        )
    for level, line in zip(levels, lines, strict=True) if len(labels) == 1 else ():
        ax.axvline(value := line.item(), color="black", linestyle="--", linewidth=0.8, label=f"{level:g}%: {value:.4g}")
    ax.set_ylabel("draws" if finite.size == draws.size else f"draws ({draws.size - finite.size:,} infinite not shown)")
