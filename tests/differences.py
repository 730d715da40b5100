"""Derivatives by finite differences of whole studies, as a check that shares nothing with the adjoint."""

import numpy as np
from comparing import numbers

STEP = 1e-3
STENCIL = {-2: 1 / 12, -1: -2 / 3, 1: 2 / 3, 2: -1 / 12}


def differences(solve, study, query, parameter):
    """`solve` takes a study to its values by query. The error is about STEP**4, plus that of `solve` over STEP."""
    asked = study["queries"][query]
    settings = asked.get("set", {})
    value = float({**study["parameters"], **study.get("set", {}), **settings}[parameter])

    def moved(steps):
        other = {**asked, "set": {**settings, parameter: value * (1 + steps * STEP)}}
        return np.array(numbers(solve({**study, "queries": {query: other}})[query]))

    return sum(weight * moved(steps) for steps, weight in STENCIL.items()) / (STEP * value)
