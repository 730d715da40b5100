"""Fitting a network's parameters to records."""

import math
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sojourn import progress
from sojourn.api.network import Network
from sojourn.document.item import MAX_FAULTS
from sojourn.engines.exact.explorer import deciding_parameters
from sojourn.errors import ComputationError, InputError, Place, listed, unknown
from sojourn.files import PathLike
from sojourn.learning.climbing import Hill, Summit, climb
from sojourn.learning.likelihood import Likelihood
from sojourn.learning.prevalence import Prevalence, changing_nodes, prevalence
from sojourn.learning.priors import Prior
from sojourn.learning.scales import Scales
from sojourn.learning.uncertainty import Estimate, estimates
from sojourn.model.expressions import Array
from sojourn.model.nodes import Model
from sojourn.model.thresholds import in_conditions
from sojourn.queries.answers import aligned
from sojourn.records.histories import Histories
from sojourn.records.layout import Layout, several
from sojourn.records.reading import read_histories, whole_table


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
            name: {key: _for_json(value) for key, value in estimate._asdict().items() if value != ""}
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


def _for_json(value: float | str) -> float | str | None:
    return value if isinstance(value, str) or math.isfinite(value) else None if math.isnan(value) else str(value)


def sound_histories(network: Network, records: Any, layout: Layout) -> Histories:
    """Learning leaves nothing out, so any unreadable row stops it."""
    table = whole_table(records, layout)
    histories = read_histories(table, layout, network._source.definition, network.time_unit)
    if histories.faults:
        raise InputError(*list(histories.faults.values())[:MAX_FAULTS])
    if not histories.observed:
        raise InputError.at(table.whole, "the records hold no observations")
    return histories


def fit(
    network: Network,
    records: Any,
    *,
    fixed: str | Collection[str] = (),
    free: str | Collection[str] | None = None,
    priors: Mapping[str, str] | None = None,
    level: float = 0.95,
    executor: Executor | None = None,
    **layout: Any,
) -> Fit:
    """Fit the parameters by maximum likelihood, starting from the network's values.

    Parameters
    ----------
    records
        A path or a DataFrame. A column named after a parameter is a covariate.
    fixed, free
        Parameters to hold, or the only ones to fit.
    priors
        Name to a distribution, such as ``"gamma(2, 1000)"``. The fit is then the peak of the posterior.
    level
        Of the intervals.
    executor
        Any ``concurrent.futures.Executor``. Threads by default.
    layout
        The options of `read_evidence`. Here ``start`` is ``"seen"`` by default: the likelihood is conditional on each
        unit's first row.
    """
    if not 0 < level < 1:
        raise InputError.at(Place(), f"the level is a probability such as 0.95, not {level:g}")
    definition, reading = network._source.definition, Layout.of({**layout, "start": layout.get("start") or "seen"})
    for name in (*several(fixed), *several(free or ()), *(priors or ())):
        if name not in definition.parameters:
            raise InputError.at(Place(), unknown("parameter", name, definition.parameters))
    with progress.shown():
        histories = sound_histories(network, records, reading)
        covariates = histories.covariates
        adjustable = _adjustable(definition.model).difference(covariates.names)
        for name in (name for name in (*several(free or ()), *(priors or ())) if name not in adjustable):
            raise InputError.at(Place(), f"{name} cannot be fitted: it is a covariate, in a condition, or in no node")
        chosen = adjustable.intersection(adjustable if free is None else several(free)).difference(several(fixed))
        names = [name for name in definition.parameters if name in chosen]
        beliefs = {name: Prior.of(name, text) for name, text in (priors or {}).items() if name in chosen}
        if not adjustable:
            raise InputError.at(Place(), "the model has no parameters to fit; name its rates under 'parameters'")
        spans = dict(zip(covariates.names, abs(covariates.values).max(axis=0, initial=0).tolist(), strict=True))
        scales = Scales(definition.model, definition.parameters, names, beliefs, spans)
        likelihood = Likelihood(definition, histories, reading.start == "seen", executor)
        found, covariance = dict[str, Estimate](), np.zeros((0, 0))
        if names:
            hill = _hill(likelihood, scales, beliefs)
            found, covariance = estimates(hill, _summit(hill, likelihood, scales), scales, level)
        values = {name: estimate.value for name, estimate in found.items()}
        likelihood.careful = True
        height = float(likelihood(definition.parameters.replacing(values))[0])
    notes = [
        f"Every stay in {state} ends at the time at which it begins, so its rates are not identified: the clock is too "
        "coarse, and their values reflect only its last digit."
        for state in likelihood.instants
    ]
    notes += histories.notes
    if reading.start == "seen" and (late := np.count_nonzero(histories.first)):
        notes.append(
            f"The fit is conditional on each unit's first row, which for {late:,} of them is after time 0. If all "
            "started as the model says, --start model learns from those rows too."
        )
    fitted = network.with_parameters(values)
    return Fit(fitted, found, height, pd.DataFrame(covariance, names, names), level, notes, histories)


def _adjustable(model: Model) -> set[str]:
    """The parameters on which the likelihood depends smoothly."""
    used = {name for node in model.nodes.values() for name in node.parameters}
    return used.difference(in_conditions(model), deciding_parameters(model, ()))


def _hill(likelihood: Likelihood, scales: Scales, priors: Mapping[str, Prior]) -> Hill:
    def evaluated(point: Array, names: Sequence[str]) -> Array:
        parameters = scales.parameters(scales.values(point))
        try:
            result = likelihood(parameters, names)
            for name, prior in priors.items():
                density, slope = prior.log_density(parameters[name])
                result += [density, *(slope * (other == name) for other in names)]
        except (ValueError, ZeroDivisionError):  # These values make a rate or a probability invalid.
            return np.full(1 + len(names), -np.inf)
        if names and np.isfinite(result).all():
            result[1:] = result[1:] @ scales.jacobian(point)
        return result

    return Hill(lambda point: float(evaluated(point, ())[0]), lambda point: evaluated(point, scales.names))


def _summit(hill: Hill, likelihood: Likelihood, scales: Scales) -> Summit:
    point = _rescaled(hill, scales)
    for likelihood.careful in (False, True):
        if likelihood.careful:
            likelihood(scales.parameters(scales.values(point)))  # Names any record that is impossible.
        if math.isfinite(hill.height(point)):
            if (summit := climb(hill, point)).reached:
                return summit
            point = summit.point
    values = listed(f"{name} = {value:.4g}" for name, value in zip(scales.names, scales.values(point), strict=True))
    raise ComputationError(
        f"the fit did not settle; it stopped at {values}. If a rate or a probability is about to turn negative there, "
        "write it so that it cannot, as in rate * exp(effect); otherwise try other starting values, or fix some"
    )


def _rescaled(hill: Hill, scales: Scales) -> Array:
    """The start with all its positive parameters times the best power of ten, in case it is in the wrong unit."""
    heights = {0: hill.height(scales.start)}

    def point(power: int) -> Array:
        return scales.start + scales.log * (power * math.log(10))

    # Rates that are far too high give a plateau, so going down is worth it until the likelihood clearly falls.
    for side, patience in (-1, 10.0), (1, 0.0):
        for power in range(side, 13 * side, side) if scales.log.any() else ():
            best, heights[power] = max(heights.values()), hill.height(point(power))
            if math.isfinite(best) and heights[power] <= best - patience:
                break
    return point(max(heights, key=lambda power: heights[power] - 1e-3 * abs(power)))
