"""One set of nodes solved together, with the cheapest arithmetic that proves good enough."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.engines.exact.chain import Chain
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.posterior import Posterior
from sojourn.engines.exact.space import Space
from sojourn.engines.protocol import Options
from sojourn.errors import ComputationError
from sojourn.evidence.timeline import Moment
from sojourn.markov.flow import Forced, Method
from sojourn.markov.numbers import EPS, Scaled, Underflow, Wide
from sojourn.model.expressions import Values

TRUNCATION_SHARE = 1e-3
"""The part of the tolerance that all the series along a timeline may use up."""
MAX_PIECES = 128
FORCED: dict[str, Forced] = {"auto": None, "dense": "dense", "sparse": "series", "factored": "series", "stiff": "stiff"}


class Solver:
    def __init__(self, space: Space, parameters: Values, moments: list[Moment], options: Options, steps: int) -> None:
        """`steps` is about how many stretches the errors will add up over."""
        tolerance, forced = options.tolerance, FORCED[options.representation]
        truncation = max(EPS, min(tolerance.relative, 1e-3) * TRUNCATION_SHARE / steps)
        self.posterior: Posterior[Any] = Posterior(
            Chain(space, Method(Scaled, tolerance, truncation, forced)), parameters, moments
        )

    def solve(self, compute: Callable[[Posterior[Any]], Result]) -> Result:
        """Where leaps leave too much doubt they are shortened, until the series is cheaper; it leaves none."""
        while True:
            method = self.posterior.chain.method
            try:
                result = compute(self.posterior)
                if not method.leapt or result.meets(method.tolerance):
                    return result
            except Underflow:
                if method.number is Wide:
                    raise ComputationError(
                        "the digits of so small a number are lost, even with an extended range"
                    ) from None
            shorter = method.leapt and method.pieces < MAX_PIECES
            self._switch(
                replace(method, pieces=method.pieces * (8 if method.pieces > 1 else 2))
                if shorter
                else self._safer(method)
            )

    @staticmethod
    def _safer(method: Method[Any]) -> Method[Any]:
        return replace(method, forced="series") if method.leapt else replace(method, number=Wide)

    def _switch(self, method: Method[Any]) -> None:
        old = self.posterior
        self.posterior = Posterior(Chain(old.chain.space, method), old.parameters, old.moments)


def prepared(posterior: Posterior[Any]) -> Result:
    """Asks for nothing but that the evidence be possible."""
    posterior.prepare()
    return Result(*np.zeros((3, 0)))
