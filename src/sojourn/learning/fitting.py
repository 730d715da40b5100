"""Fitting a network's parameters to records."""

import math
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from sojourn import progress
from sojourn.api.network import Network
from sojourn.document.item import MAX_FAULTS
from sojourn.engines.exact.explorer import deciding_parameters
from sojourn.errors import ComputationError, InputError, Place, listed, unknown
from sojourn.learning.climbing import Hill, Summit, climb
from sojourn.learning.fitted import Fit
from sojourn.learning.likelihood import Likelihood
from sojourn.learning.priors import Prior
from sojourn.learning.scales import Scales
from sojourn.learning.uncertainty import Estimate, estimates
from sojourn.model.expressions import Array
from sojourn.model.nodes import Model
from sojourn.model.thresholds import in_conditions
from sojourn.records.histories import Histories
from sojourn.records.layout import Layout, several
from sojourn.records.reading import read_histories, whole_table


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
