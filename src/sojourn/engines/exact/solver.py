"""One set of nodes solved together, with the cheapest arithmetic that proves good enough."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.engines.exact.chain import Chain
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.space import Space
from sojourn.errors import ComputationError
from sojourn.evidence.timeline import Moment
from sojourn.markov.flow import Method
from sojourn.markov.numbers import EPS, Scaled, Tolerance, Underflow, Wide
from sojourn.model.expressions import Values

TRUNCATION_SHARE = 1e-3
"""The part of the tolerance that all the series along a timeline may use up."""


class Solver:
    def __init__(
        self,
        space: Space,
        parameters: Values,
        moments: list[Moment],
        tolerance: Tolerance,
        dense: bool | None,
        steps: int,
    ) -> None:
        """`steps` is about how many stretches the errors will add up over."""
        truncation = max(EPS, min(tolerance.relative, 1e-3) * TRUNCATION_SHARE / steps)
        self.posterior: Posterior[Any] = Posterior(
            Chain(space, Method(Scaled, tolerance, truncation, dense)), parameters, moments
        )

    def solve(self, compute: Callable[[Posterior[Any]], Result]) -> Result:
        while True:
            method = self.posterior.chain.method
            try:
                return compute(self.posterior)
            except Underflow:
                if method.number is Wide:
                    raise ComputationError("the numbers are too small to hold, even with an extended range") from None
                self._switch(replace(method, number=Wide))

    def _switch(self, method: Method[Any]) -> None:
        old = self.posterior
        self.posterior = Posterior(Chain(old.chain.space, method), old.parameters, old.moments)


def prepared(posterior: Posterior[Any]) -> Result:
    """Asks for nothing but that the evidence be possible."""
    posterior.prepare()
    return Result(*np.zeros((3, 0)))
