"""The probability of every joint state of a part, from which many events' figures are read at once."""

from typing import Any

import numpy as np

from sojourn.engines.exact import expectations
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.solver import Solver
from sojourn.model.expressions import Array

MAX_EVENTS_AT_ONCE = 20
"""In a part with more, each event gets a chain of its own, in which the others' states can merge."""


def state_chances(solver: Solver, times: Array) -> Array:
    """By time, ascending, and state."""

    def chances(posterior: Posterior[Any]) -> Result:
        posterior.prepare()
        space = posterior.chain.space
        labels = np.arange(space.size).reshape(space.shape)
        return Result.of(expectations.distribution(posterior, labels, space.size, times, False))

    return solver.solve(chances).value
