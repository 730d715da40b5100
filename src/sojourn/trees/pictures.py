"""A report on a fault tree in one picture."""

import math
from functools import partial
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from sojourn.files import PathLike
from sojourn.plots.answers import draw, height
from sojourn.plots.report import save_panels
from sojourn.plots.text import plain

if TYPE_CHECKING:
    from sojourn.trees.report import Report, Table

MAX_BARS = 10
DRAWN = {
    "cut_sets": ("probability",),
    "importance": ("criticality",),
    "culprits": ("cause", "down"),
    "orders": ("probability",),
    "remaining_life": ("10%", "median", "90%"),
}


def save_figure(report: "Report", path: PathLike) -> None:
    curves = [(height(answer), partial(draw, answer)) for answer in report.answers.values() if answer.axes]
    tables = [(name, table) for name, table in report.tables.items() if table.rows]
    bars = [(1 + 0.25 * min(len(t.rows), MAX_BARS), partial(_bars, t, DRAWN[name])) for name, t in tables]
    save_panels([*curves, *bars], path)


def _bars(table: "Table", columns: tuple[str, ...], ax: Axes) -> None:
    names, thickness = [row[0] for row in table.rows[:MAX_BARS]], 0.8 / len(columns)
    for offset, column in enumerate(columns):
        values = [table[column][name] for name in names]
        places = [row + (offset + 0.5) * thickness - 0.4 for row in range(len(names))]
        bars = ax.barh(places, [x if math.isfinite(x) else 0 for x in values], thickness, label=column)
        ax.bar_label(bars, ["never" if math.isinf(x) else "" for x in values], padding=2, fontsize="x-small")
    ax.set_yticks(range(len(names)), [plain(name, 60) for name in names])
    ax.invert_yaxis()
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title(plain(table.title, 70, lines=2), loc="left", fontsize="medium", fontweight="bold", usetex=False)
    ax.spines[["top", "right"]].set_visible(False)
