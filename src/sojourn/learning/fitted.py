"""The result of a fit."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from sojourn.api.network import Network
from sojourn.files import PathLike
from sojourn.learning.prevalence import Prevalence, changing_nodes, prevalence
from sojourn.learning.uncertainty import Estimate
from sojourn.queries.answers import aligned, jsonable
from sojourn.records.histories import Histories


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of `fit`.

    Attributes
    ----------
    network : Network
        The model with the fitted values.
    parameters : dict
        Name to `Estimate`: ``value``, standard ``error``, the interval from ``low`` to ``high``, and any ``note``.
    log_likelihood : float
        At the fitted values, without any prior.
    covariance : DataFrame
        Of the estimates.
    level : float
        Of the intervals.
    notes : list of str
        What to know in reading the fit.
    """

    network: Network
    parameters: dict[str, Estimate]
    log_likelihood: float
    covariance: pd.DataFrame
    level: float
    notes: list[str]
    _histories: Histories = field(repr=False)

    @property
    def units(self) -> int:
        """How many the records hold."""
        return len(self._histories.names)

    @property
    def changing_nodes(self) -> list[str]:
        """The observed nodes that have a prevalence over time."""
        return changing_nodes(self.network, self._histories)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Of models fitted to the same records, the lowest is best."""
        return 2 * len(self.parameters) - 2 * self.log_likelihood

    def to_pandas(self) -> pd.DataFrame:
        """A row for each fitted parameter, with the fields of its `Estimate`."""
        return pd.DataFrame(self.parameters.values(), pd.Index(self.parameters, name="parameter"), Estimate._fields)

    def to_json(self) -> dict[str, Any]:
        """As ``sojourn fit --json`` prints it, with null for what cannot be given."""
        parameters = {
            name: {key: jsonable(value) for key, value in estimate._asdict().items() if value != ""}
            for name, estimate in self.parameters.items()
        }
        rest = {"aic": self.aic, "units": self.units, **({"notes": self.notes} if self.notes else {})}
        return {"log_likelihood": self.log_likelihood, "parameters": parameters, **rest}

    def save(self, path: PathLike) -> None:
        """Write the fitted model as a study file."""
        self.network.save(path)

    def prevalence(self, node: str | None = None, times: Any = None) -> Prevalence:
        """The share of units in each state of a node over time, as observed and as the fitted model expects."""
        return prevalence(self.network, self._histories, node, times)

    def table(self) -> list[list[str]]:
        """The estimates as rows of text, under a header."""

        def shown(number: float) -> str:
            return "" if math.isnan(number) else f"{number:.5g}"

        header = ["parameter", "value", "standard error", f"{100 * self.level:g}% from", "to"]
        return [header, *([name, *map(shown, estimate[:4])] for name, estimate in self.parameters.items())]

    def summary(self) -> list[str]:
        """Lines of text: the measures of fit, then every note."""
        notes = (f"{name} is {estimate.note}." for name, estimate in self.parameters.items() if estimate.note)
        return [
            f"-2 log L = {-2 * self.log_likelihood:.3f}, AIC = {self.aic:.3f}, units: {self.units:,}",
            *notes,
            *self.notes,
        ]

    def __repr__(self) -> str:
        return "\n".join([aligned(self.table()), *self.summary()])
