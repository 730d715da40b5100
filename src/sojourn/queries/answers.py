"""Answers, with their labels, errors and origin."""

import html
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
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
SAMPLING_ENGINES = ("simulation", "gibbs")
STATE_KINDS = ("state", "from", "to")


class Axis(NamedTuple):
    """`kind` is time, quantile, parameter, state, from or to; `name` is the node's for states."""

    kind: str
    name: str
    labels: Sequence[Any]

    def text(self, label: Any) -> str:
        return label if self.kind in STATE_KINDS else f"{label:.6g}" if self.kind == "parameter" else shown(label)


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """The answer to one query.

    Attributes
    ----------
    value : float or ndarray
        An array has the axes in ``axes``: times or quantiles first, then the states of each node.
    error : float or ndarray
        An estimated bound on the absolute error of each value, or from a sampling engine its standard error.
    engine : str
        The engine that gave it.
    gradient, gradient_error : dict
        If ``sensitivity`` was asked for, each parameter's derivative and its error, in the shape of `value`.
    parameters : dict
        The values at which those derivatives were taken.
    caveat : str
        Why the error misses the tolerance, or a derivative is left out, if so.
    diagnostics : dict
        The engine's figures about its own work.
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
    gradient: Mapping[str, Any] = field(default_factory=dict)
    gradient_error: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, float] = field(default_factory=dict)
    caveat: str = ""
    diagnostics: Mapping[str, float] = field(default_factory=dict)

    @property
    def error_name(self) -> str:
        return "standard error" if self.engine in SAMPLING_ENGINES else "error"

    @property
    def notes(self) -> list[str]:
        """The caveat and the diagnostics, as lines of text."""
        figures = ", ".join(f"{name} {value:.6g}" for name, value in self.diagnostics.items())
        return [line for line in (self.caveat and f"Caveat: {self.caveat}", figures) if line]

    @property
    def elasticity(self) -> dict[str, Any]:
        """The percentage by which the value rises when a parameter rises by 1%. It is nan where the value is 0."""
        with np.errstate(all="ignore"):
            size = np.where(self.value == 0, np.nan, np.abs(self.value))
            return {name: unboxed(d * abs(self.parameters[name]) / size + 0.0) for name, d in self.gradient.items()}

    def derivative(self, name: str) -> "Answer":
        """One derivative as an answer of its own, to plot or tabulate."""
        if name not in self.gradient:
            raise KeyError(unknown("derivative", name, self.gradient))
        value, error, title = self.gradient[name], self.gradient_error[name], f"d/d({name}) of {self.title}"
        return replace(self, value=value, error=error, title=title, gradient={}, gradient_error={}, parameters={})

    def part(self, position: int, index: int) -> "Answer":
        """The answer at one label of one of its axes."""
        axis = self.axes[position]
        label = axis.text(axis.labels[index])
        words = {"state": f"for {axis.name} == {label}", "time": f"at {label}"}.get(axis.kind, f"{axis.kind} {label}")
        axes, title = self.axes[:position] + self.axes[position + 1 :], f"{self.title} {words}"
        return replace(self._mapped(lambda x: unboxed(np.take(x, index, position))), axes=axes, title=title)

    def _mapped(self, function: Callable[[Any], Any]) -> "Answer":
        gradient, errors = ({k: function(v) for k, v in part.items()} for part in (self.gradient, self.gradient_error))
        value, error = function(self.value), function(self.error)
        return replace(self, value=value, error=error, gradient=gradient, gradient_error=errors)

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
            position = next((i for i, axis in enumerate(answer.axes) if axis.kind in STATE_KINDS), None)
            if position is None:
                raise KeyError("only a distribution or a matrix is indexed, by state; index .value for a position")
            axis = answer.axes[position]
            if state not in axis.labels:
                raise KeyError(unknown("state", state, axis.labels, axis.name))
            answer = answer.part(position, axis.labels.index(state))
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
        if len(self.axes) > 1 and self.axes[0].kind in ("time", "from"):
            return pd.DataFrame(data.reshape(len(data), -1), index(self.axes[:1]), index(self.axes[1:]))
        return pd.Series(data.ravel(), index(self.axes), name=self.title)

    def to_json(self) -> dict[str, Any]:
        """The answer as ``sojourn run --json`` gives it: lists over times, mappings over states, and "inf"."""
        lists = self._mapped(lambda data: _nested(data, self.axes))
        figures = {name: jsonable(value) for name, value in self.diagnostics.items()}
        more = {
            "gradient": lists.gradient,
            "gradient_error": lists.gradient_error,
            "caveat": self.caveat,
            "diagnostics": figures,
        }
        return {
            "value": lists.value,
            "error": lists.error,
            "engine": self.engine,
            **{k: v for k, v in more.items() if v},
        }

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a curve over time with the evidence marked, or else bars or the number. Returns the axes."""
        from sojourn.plots.answers import draw

        return draw(self, ax)

    def table(self, most: int = MAX_SHOWN_ROWS) -> list[list[str]]:
        """A header and up to `most` rows of text, with the middle left out."""
        count, shape = np.size(self.value), np.shape(self.value)
        kept = range(count) if count <= most else [*range(most // 2), -1, *range(count - most // 2, count)]
        lines = [[*(axis.name for axis in self.axes), "value", self.error_name]]
        for flat in kept:
            if flat < 0:
                lines.append(["..."] * len(lines[0]))
                continue
            index = np.unravel_index(flat, shape) if shape else ()
            labels = [axis.text(axis.labels[i]) for axis, i in zip(self.axes, index, strict=True)]
            value, error = np.asarray(self.value)[index], np.asarray(self.error)[index]
            lines.append([*labels, f"{value:.9g}", f"{error:.0e}" if error else "0"])
        return lines

    def gradient_table(self, most: int = MAX_SHOWN_ROWS) -> list[list[str]]:
        """The same for the derivatives, with up to `most` rows for each."""
        rows = ([name, *row] for name in self.gradient for row in self.derivative(name).table(most)[1:])
        return [["parameter", *(axis.name for axis in self.axes), "derivative", self.error_name], *rows]

    def __repr__(self) -> str:
        lines, rest = self.table(), [aligned(self.gradient_table())] * bool(self.gradient) + self.notes
        if not self.axes:
            return "\n".join([f"{self.title} = {lines[1][0]} ± {lines[1][1]} ({self.engine})", *rest])
        return "\n".join([f"{self.title} ({self.engine})", aligned(lines), *rest])

    def _repr_html_(self) -> str:
        from sojourn.plots.display import answer_html

        slopes = as_html("derivatives", self.gradient_table()) if self.gradient else ""
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return answer_html(self, as_html(f"{self.title} ({self.engine})", self.table()) + slopes) + notes


def cells(axes: Sequence[Axis], labels: Sequence[Any]) -> dict[str, str]:
    """Which number of an answer this is, as the cells `time`, `quantile` and `state` of a row."""
    labelled = list(zip(axes, labels, strict=True))
    states = " and ".join(f"{axis.name} == {label}" for axis, label in labelled if axis.kind == "state")
    jump = " -> ".join(label for axis, label in labelled if axis.kind in ("from", "to"))
    points = {axis.kind: shown(label) for axis, label in labelled if axis.kind not in STATE_KINDS}
    return points | ({"state": states or jump} if states or jump else {})


def aligned(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rows = ("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) for line in lines)
    return "\n".join(row.rstrip() for row in rows)


def as_html(caption: str, lines: Sequence[Sequence[str]]) -> str:
    rows = (
        "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in line) + "</tr>"
        for number, line in enumerate(lines)
        for tag in ["td" if number else "th"]
    )
    return f"<table><caption>{html.escape(caption)}</caption>{''.join(rows)}</table>"


def jsonable(data: Any) -> Any:
    """Numbers, or lists of them, with infinity as text and nan as None."""
    if isinstance(data, list | tuple):
        return [jsonable(entry) for entry in data]
    if isinstance(data, float) and not math.isfinite(data):
        return None if math.isnan(data) else str(data)
    return data


def _nested(data: Any, axes: Sequence[Axis]) -> Any:
    """An array as JSON holds it, grouped from the last axis outward."""
    entries = np.ravel(data).tolist()
    if not np.isfinite(data).all():
        entries = jsonable(entries)
    for position, axis in reversed(list(enumerate(axes))):
        size, count = len(axis.labels), math.prod(np.shape(data)[:position])
        entries = [entries[group * size : (group + 1) * size] for group in range(count)]
        if axis.kind == "state":
            entries = [dict(zip(axis.labels, group, strict=True)) for group in entries]
    return entries[0]


def unboxed(array: Array) -> Any:
    return array if np.ndim(array) else float(array)
