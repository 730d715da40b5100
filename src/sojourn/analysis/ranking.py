"""Which parameters or rates matter most to each answer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sojourn import progress
from sojourn.analysis.choosing import Queries, chosen
from sojourn.api.network import Network
from sojourn.api.study import Study
from sojourn.document.item import Item, collecting, plain
from sojourn.errors import InputError, Place
from sojourn.queries.answers import MAX_SHOWN_ROWS, Answer, aligned, as_html, jsonable
from sojourn.queries.questions import InfiniteAnswer, Query, read_sensitivity

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class Influence(NamedTuple):
    """A row of a `Ranking`."""

    name: str
    value: float
    """The parameter's or the entry's own."""
    derivative: float
    error: float
    """Of the derivative."""
    elasticity: float
    """The percentage by which the answer rises when `value` rises by 1%; nan if the answer is 0."""


@dataclass(frozen=True, repr=False)
class Ranking:
    """What one number owes to each parameter, the most influential first.

    Attributes
    ----------
    answer : Answer
        The number, with its gradient.
    """

    answer: Answer

    @property
    def rows(self) -> list[Influence]:
        """By the size of the elasticity, and where those are equal, as at a rate of 0, by that of the derivative."""
        answer = self.answer
        rows = (
            Influence(name, answer.parameters[name], answer.gradient[name], answer.gradient_error[name], elasticity)
            for name, elasticity in answer.elasticity.items()
        )
        return sorted(
            rows, key=lambda row: (0 if math.isnan(row.elasticity) else -abs(row.elasticity), -abs(row.derivative))
        )

    def to_pandas(self) -> "pd.DataFrame":
        """The rows, indexed by name."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=list(Influence._fields)).set_index("name")

    def to_json(self) -> dict[str, Any]:
        """As ``sojourn sensitivity --json`` gives it. An elasticity that does not exist is null."""
        answer = replace(self.answer, gradient={}, gradient_error={})
        rows = [{key: jsonable(cell) for key, cell in row._asdict().items()} for row in self.rows]
        return {"title": answer.title, **answer.to_json(), "ranking": rows}

    def plot(self, ax: "Axes | None" = None, *, change: float = 0.1, most: int = 20, name: str = "") -> "Axes":
        """A tornado: the answer, to first order, with each of the `most` influential lowered and raised by `change`."""
        from sojourn.plots.analyses import tornado

        if not 0 < change <= 1:
            raise InputError.at(Place(), f"'change' is a share of each value, above 0 and at most 1, not {change}")
        swings = {row.name: row.derivative * abs(row.value) * change for row in self.rows[:most] if row.value}
        return tornado(ax, name, self.answer, swings, change)

    def table(self, most: int = MAX_SHOWN_ROWS) -> list[list[str]]:
        """A header and up to `most` rows of text."""
        rows = [
            [name, f"{value:.6g}", "" if math.isnan(share) else f"{share:+.4g}", f"{slope:.9g}", f"{error:.0e}"]
            for name, value, slope, error, share in self.rows[:most]
        ]
        header = ["name", "value", "elasticity", "derivative", self.answer.error_name]
        return [header, *rows, *[["..."] * len(header)] * (len(self.answer.gradient) > most)]

    @property
    def heading(self) -> str:
        """The answer in one line."""
        reason = ", which has no derivative" if math.isinf(self.answer.value) else ""
        return f"{self.answer.title} = {self.answer.value:.9g}{reason}"

    def __repr__(self) -> str:
        return "\n".join([self.heading, aligned(self.table()), *self.answer.notes])

    def _repr_html_(self) -> str:
        return as_html(self.heading, self.table())


def sensitivity(
    study: Study | Network, query: Queries = None, *, by: str | Sequence[str] | None = None, **options: Any
) -> dict[str, Ranking]:
    """Rank by elasticity what each query's answer depends on.

    A curve is taken at its latest time. A distribution, a matrix or a list of quantiles gets a ranking for each of its
    numbers, named like ``wear[dead]``.

    Parameters
    ----------
    query
        Which of the study's queries; by default all. Or new ones by name, as under ``queries`` in a study file, which
        is the way to ask about a network.
    by
        A list of parameters, ``"all"``, or ``"entries"`` for every single rate and table entry. By default, what the
        query's own ``sensitivity`` says, or else all parameters, or in a model with none its entries.
    options
        Those of `Study.belief`.
    """
    study, queries = chosen(study, query)
    belief, rankings = study.belief(**options), dict[str, Ranking]()
    with collecting() as faults:
        names, by_entry, all_asked = read_sensitivity(
            belief._definition.scope, Item(plain(by or "all"), faults, path="by")
        )
    with progress.shown():
        for name in queries:
            asked = _at_the_end(study._queries[name])
            if by or not (asked.sensitivity or asked.by_entry):
                asked = replace(asked, sensitivity=names, by_entry=by_entry, all_asked=all_asked)
            for key, single in _singly(name, asked):
                try:
                    answer = belief._answer(single)
                except InfiniteAnswer:
                    answer = belief._answer(replace(single, sensitivity=(), by_entry=False))
                rankings |= {label: Ranking(part) for label, part in _numbers(key, answer)}
    return rankings


def _at_the_end(query: Query) -> Query:
    times = getattr(query.measure, "times", None)
    if times is None or not times.ndim:
        return query
    end = "in the long run" if np.isinf(times.max()) else f"at {times.max():.15g}"
    measure = replace(query.measure, times=np.array(times.max()))  # type: ignore[call-arg]
    return replace(query, measure=measure, title=f"{query.title} {end}")


def _singly(name: str, query: Query) -> Iterator[tuple[str, Query]]:
    """One quantile at a time, since one that is infinite says nothing against the others."""
    if not query.measure.points.ndim:
        yield name, query
        return
    for level in query.measure.points:
        measure = replace(query.measure, levels=np.array(level))  # type: ignore[call-arg]
        yield f"{name}[{level:g}]", replace(query, measure=measure, title=f"{query.title}, quantile {level:g}")


def _numbers(name: str, answer: Answer) -> Iterator[tuple[str, Answer]]:
    if not answer.axes:
        yield name, answer
    for i, label in enumerate(answer.axes[0].labels if answer.axes else ()):
        yield from _numbers(f"{name}[{label}]", answer.part(0, i))
