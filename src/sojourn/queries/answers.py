"""Answers, with their labels, errors and origin."""

import html
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sojourn.errors import unknown
from sojourn.evidence.actions import Action
from sojourn.evidence.observations import Observation
from sojourn.evidence.times import shown
from sojourn.model.expressions import Array

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MAX_SHOWN_ROWS = 40


class Axis(NamedTuple):
    """`kind` is time, quantile or state; `name` is the node's for states."""

    kind: str
    name: str
    labels: Sequence[Any]


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """The answer to one query.

    Attributes
    ----------
    value : float or ndarray
        An array has the axes in ``axes``: times or quantiles first, then the states of each node.
    error : float or ndarray
        An estimated bound on the absolute error of each value.
    engine : str
        The engine that gave it.
    """

    value: Any
    error: Any
    engine: str
    title: str
    axes: tuple[Axis, ...] = ()
    time_unit: str = ""
    observations: Sequence[Observation] = field(default=())
    actions: Sequence[Action] = field(default=())
    past: bool = False
    """Whether each value uses only the evidence up to its own time."""

    def __float__(self) -> float:
        if self.axes:
            raise TypeError(f"this answer holds a number for each {self.axes[0].kind}; use .value or .to_pandas()")
        return float(self.value)

    def __format__(self, specification: str) -> str:
        return format(float(self), specification) if specification else str(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype)

    def __getitem__(self, states: Any) -> "Answer":
        """The part of a distribution for a state of its first node, or a tuple of states of its first few."""
        answer = self
        for state in map(str, states if isinstance(states, tuple) else (states,)):
            position = next((i for i, axis in enumerate(answer.axes) if axis.kind == "state"), None)
            if position is None:
                raise KeyError("only a distribution is indexed, by state; index .value for a position")
            axis = answer.axes[position]
            if state not in axis.labels:
                raise KeyError(unknown("state", state, axis.labels, axis.name))
            value, error = (
                unboxed(np.take(x, axis.labels.index(state), position)) for x in (answer.value, answer.error)
            )
            axes = answer.axes[:position] + answer.axes[position + 1 :]
            answer = replace(
                answer, value=value, error=error, axes=axes, title=f"{answer.title} for {axis.name} == {state}"
            )
        return answer

    __iter__ = None

    def rows(self) -> Iterator[tuple[tuple[Any, ...], float, float]]:
        """The labels, value and error of each number."""
        values, errors = np.ravel(self.value).tolist(), np.ravel(self.error).tolist()
        return zip(product(*(axis.labels for axis in self.axes)), values, errors, strict=True)

    def to_pandas(self, errors: bool = False) -> "pd.Series | pd.DataFrame":
        """A Series, or for a distribution over time a DataFrame with a column for each state.

        With ``errors=True``, the errors in that shape instead.
        """
        import pandas as pd

        def index(axes: Sequence[Axis]) -> Any:
            if len(axes) > 1:
                return pd.MultiIndex.from_product([axis.labels for axis in axes], names=[axis.name for axis in axes])
            return pd.Index(axes[0].labels, name=axes[0].name) if axes else None

        data = np.array(self.error if errors else self.value)
        if len(self.axes) > 1 and self.axes[0].kind == "time":
            return pd.DataFrame(data.reshape(len(data), -1), index(self.axes[:1]), index(self.axes[1:]))
        return pd.Series(data.ravel(), index(self.axes), name=self.title)

    def to_json(self) -> dict[str, Any]:
        """The answer as ``sojourn run --json`` gives it: lists over times, mappings over states, and "inf"."""

        def nested(data: Any, axes: Sequence[Axis]) -> Any:
            if not axes:
                return str(data) if math.isinf(data) else data
            entries = [nested(entry, axes[1:]) for entry in data]
            return dict(zip(axes[0].labels, entries, strict=True)) if axes[0].kind == "state" else entries

        value, error = (nested(np.asarray(data).tolist(), self.axes) for data in (self.value, self.error))
        return {"value": value, "error": error, "engine": self.engine}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a curve over time with the evidence marked, or else bars or the number. Returns the axes."""
        from sojourn.plots.answers import draw

        return draw(self, ax)

    def table(self, most: int = MAX_SHOWN_ROWS) -> list[list[str]]:
        """A header and up to `most` rows of text, with the middle left out."""
        count, shape = np.size(self.value), np.shape(self.value)
        kept = range(count) if count <= most else [*range(most // 2), -1, *range(count - most // 2, count)]
        lines = [[*(axis.name for axis in self.axes), "value", "error"]]
        for flat in kept:
            if flat < 0:
                lines.append(["..."] * len(lines[0]))
                continue
            index = np.unravel_index(flat, shape) if shape else ()
            labels = [
                a.labels[i] if a.kind == "state" else shown(a.labels[i]) for a, i in zip(self.axes, index, strict=True)
            ]
            lines.append([*labels, f"{np.asarray(self.value)[index]:.9g}", f"{np.asarray(self.error)[index]:.0e}"])
        return lines

    def __repr__(self) -> str:
        lines = self.table()
        if not self.axes:
            return f"{self.title} = {lines[1][0]} ± {lines[1][1]} ({self.engine})"
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        rows = (
            "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip() for line in lines
        )
        return "\n".join([f"{self.title} ({self.engine})", *rows])

    def _repr_html_(self) -> str:
        rows = (
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in line) + "</tr>"
            for number, line in enumerate(self.table())
            for tag in ["td" if number else "th"]
        )
        return f"<table><caption>{html.escape(self.title)} ({self.engine})</caption>{''.join(rows)}</table>"


def unboxed(array: Array) -> Any:
    return array if np.ndim(array) else float(array)
