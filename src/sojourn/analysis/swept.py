"""The answers of a sweep, and their summaries."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.errors import InputError, Place, unknown
from sojourn.model.expressions import Array
from sojourn.queries.answers import MAX_SHOWN_ROWS, Answer, Axis, aligned, as_html, jsonable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

PERCENTILES = (5.0, 50.0, 95.0)


class Sweep:
    """What `sojourn.sweep` found. Where a method takes a query's name, it may be left out if there is only one.

    Attributes
    ----------
    grid, drawn : dict
        Parameter to its values: along its own axis of the grid, or one for each draw.
    values, errors : dict
        Query to an array, with an axis for each parameter of the grid, then one for any draws, then the answer's own.
    """

    def __init__(self, grid: Mapping[str, Array], drawn: Mapping[str, Array], answers: Mapping[str, Answer]) -> None:
        self.grid = grid
        self.drawn = drawn
        self.values = {name: answer.value for name, answer in answers.items()}
        self.errors = {name: answer.error for name, answer in answers.items()}
        self._answers = answers

    def summary(self, query: str | None = None, percentiles: Sequence[float] = PERCENTILES) -> dict[str, Array]:
        """Arrays without the axis of draws: the mean, its standard error and the percentiles, such as ``"95%"``.

        With no draws, the value and its error.
        """
        answer, axis = self._answers[self._named(query)], len(self.grid)
        levels = checked_percentiles(percentiles)
        if not self.drawn:
            return {"value": answer.value, answer.error_name: answer.error}
        with np.errstate(invalid="ignore"):
            mean = answer.value.mean(axis)
            spread = answer.value.std(axis, ddof=1) / math.sqrt(answer.value.shape[axis])
        # Each percentile is one of the answers, so an infinite one does not spoil its neighbours.
        bands = np.percentile(answer.value, levels, axis, method="inverted_cdf")
        return {"mean": mean, "standard error": spread} | {f"{p:g}%": b for p, b in zip(levels, bands, strict=True)}

    def bands(self, query: str | None = None, percentiles: Sequence[float] = PERCENTILES) -> "pd.DataFrame":
        """The `summary` as a table, indexed by the grid and by the answer's times and states."""
        import pandas as pd

        axes, columns = self.axes(query), {key: np.ravel(v) for key, v in self.summary(query, percentiles).items()}
        index = pd.MultiIndex.from_product([a.labels for a in axes], names=[a.name for a in axes]) if axes else None
        return pd.DataFrame(columns, index.get_level_values(0) if index is not None and len(axes) == 1 else index)

    def to_pandas(self, query: str | None = None) -> "pd.DataFrame":
        """A row for every number of every run, with the parameters that gave it."""
        import pandas as pd

        answer, axes = self._answers[self._named(query)], self.axes(query)
        places = list(np.indices(answer.value.shape).reshape(answer.value.ndim, -1))
        draws = places.pop(len(self.grid)) if self.drawn else None
        columns = [(name, values[draws]) for name, values in self.drawn.items()]
        columns += [(axis.name, np.asarray(axis.labels)[i]) for axis, i in zip(axes, places, strict=True)]
        columns += [("value", answer.value.ravel()), ("error", answer.error.ravel())]
        return pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)

    def axes(self, query: str | None = None) -> list[Axis]:
        """Those of the `summary`."""
        grid = [Axis("parameter", name, values.tolist()) for name, values in self.grid.items()]
        return [*grid, *self._answers[self._named(query)].axes]

    def to_json(self, percentiles: Sequence[float] = PERCENTILES) -> dict[str, Any]:
        """As ``sojourn sweep --json`` gives it: each summary as nested lists along the axes that it names."""
        results = {
            name: {
                "title": answer.title,
                "engine": answer.engine,
                "axes": [{"kind": a.kind, "name": a.name, "labels": jsonable(a.labels)} for a in self.axes(name)],
                **{key: jsonable(np.asarray(v).tolist()) for key, v in self.summary(name, percentiles).items()},
                **({"caveat": answer.caveat} if answer.caveat else {}),
            }
            for name, answer in self._answers.items()
        }
        return {"draws": max(map(len, self.drawn.values()), default=0), "drawn": list(self.drawn), "results": results}

    def plot(
        self, query: str | None = None, ax: "Axes | None" = None, percentiles: Sequence[float] = PERCENTILES
    ) -> "Axes":
        """Curves over time or over the grid's first parameter, in bands if there are draws; or else a histogram."""
        from sojourn.plots.analyses import swept

        name = self._named(query)
        summary = self.summary(name, percentiles)
        lines = [values for key, values in summary.items() if key == "value" or key.endswith("%")]
        return swept(
            ax,
            name,
            self._answers[name],
            self.axes(name),
            lines,
            checked_percentiles(percentiles) if self.drawn else (),
        )

    def table(
        self, query: str | None = None, percentiles: Sequence[float] = PERCENTILES, most: int = MAX_SHOWN_ROWS
    ) -> list[list[str]]:
        """A header and up to `most` rows of text, with the middle left out."""
        axes, summary = self.axes(query), self.summary(query, percentiles)
        shape, lines = [len(axis.labels) for axis in axes], [[*(axis.name for axis in axes), *summary]]
        count = math.prod(shape)
        for flat in range(count) if count <= most else [*range(most // 2), -1, *range(count - most // 2, count)]:
            index = np.unravel_index(max(flat, 0), shape) if shape else ()
            labels = [axis.text(axis.labels[i]) for axis, i in zip(axes, index, strict=True)]
            digits = ".4g" if self.drawn else ".9g"
            cells = [
                format(np.asarray(v)[index], ".0e" if key.endswith("error") else digits) for key, v in summary.items()
            ]
            lines.append(labels + cells if flat >= 0 else ["..."] * len(lines[0]))
        return lines

    def _named(self, query: str | None) -> str:
        if query is None and len(self._answers) == 1:
            return next(iter(self._answers))
        if query is None or query not in self._answers:
            raise InputError.at(Place(), unknown("query", query or "", self._answers))
        return query

    def __repr__(self) -> str:
        return "\n\n".join(f"{name}: {a.title}\n{aligned(self.table(name))}" for name, a in self._answers.items())

    def _repr_html_(self) -> str:
        return "".join(as_html(f"{name}: {a.title}", self.table(name)) for name, a in self._answers.items())


def checked_percentiles(percentiles: Sequence[float]) -> list[float]:
    """Ascending and distinct."""
    levels = sorted({float(level) for level in percentiles})
    if not levels or not all(0 <= level <= 100 for level in levels):
        raise InputError.at(Place(), "give one or more percentiles, each from 0 to 100")
    return levels
