"""The simulation engine: forward sampling, steered toward the evidence and toward rare answers."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sojourn.engines.sampling.budget import Budget, Found
from sojourn.engines.sampling.converging import Judge, converged
from sojourn.engines.sampling.engine import SamplingEngine
from sojourn.engines.sampling.fitting import fitted_weights
from sojourn.engines.sampling.importance import Steering
from sojourn.engines.sampling.potentials import slope
from sojourn.engines.sampling.rare import Aimer
from sojourn.engines.sampling.readings import counts_jumps, single, terms_of
from sojourn.engines.sampling.setting import Setting
from sojourn.engines.sampling.support import surely_zero
from sojourn.errors import ComputationError
from sojourn.markov.numbers import Estimate
from sojourn.queries.questions import AtTimes, LogLikelihood, Mean, Measure, Query


class SimulationEngine(SamplingEngine):
    name = "simulation"

    def obstacle(self, query: Query) -> str:
        measure, problem = query.measure, self.problem
        long_run = isinstance(measure, AtTimes) and bool((measure.times == math.inf).all())
        if query.sensitivity and (not long_run or problem.observations or problem.actions):
            return (
                "the simulation engine gives derivatives only of the long run (at: inf), with no evidence or actions; "
                "use the exact engine"
            )
        stated = next((observation for observation in problem.observations if observation.is_uncertain), None)
        if stated and isinstance(measure, LogLikelihood):
            return f"there is no log_likelihood under Jeffrey's rule, which '{stated}' uses; give it as 'likelihood'"
        if stated and _is_rate_of_jumps(measure) and not long_run:
            return (
                "the simulation engine cannot give the rate of a reward with amounts at one time under uncertain "
                "evidence; ask for its total over a short window"
            )
        return ""

    def run(
        self, setting: Setting, budget: Budget, measures: Sequence[Measure], judge: Judge | None = None
    ) -> list[Found]:
        if not setting.observations and any(isinstance(measure, LogLikelihood) for measure in measures):
            return [Found(np.zeros(1), np.zeros(1), np.zeros(1), {})]
        steering = Steering(setting, budget)
        steering.fitted = fitted_weights(setting, budget, lambda fitted: steering.sampler([], fitted))
        plain = [measure for measure in measures if not _is_rate_of_jumps(measure)]
        sampler = steering.sampler(plain)
        aimer = Aimer(steering, sampler)
        found = iter(
            converged(sampler, setting, plain, budget, judge, None if steering.fitted else aimer) if plain else ()
        )
        return [_rates(aimer, measure) if _is_rate_of_jumps(measure) else next(found) for measure in measures]

    def gradient(self, query: Query, found: Found, budget: Budget) -> dict[str, Estimate]:
        measure = replace(query.measure, times=np.array([math.inf]))  # type: ignore[call-arg]
        setting = self.setting(measure.nodes, self.parameters.replacing(query.settings))
        gradient = {}
        for name in query.sensitivity:
            slopes = []
            for column in range(found.value.size):
                terms = tuple(terms_of(single(self.model, measure, column)))
                mean = Found(found.value[[column]], found.error[[column]], found.size[[column]], {})
                slopes.append(np.ravel(slope(setting, terms, mean, name, budget)[:2]))
            shape = (*query.measure.points.shape, len(slopes))
            gradient[name] = Estimate(*(np.broadcast_to(part, shape) for part in np.transpose(slopes)))
        return gradient


def _is_rate_of_jumps(measure: Measure) -> bool:
    return isinstance(measure, Mean) and counts_jumps(measure)


def _rates(aimer: Aimer, measure: Measure) -> Found:
    """No path jumps at a given time of its own accord, so these are always aimed at."""
    columns = np.arange(measure.points.size)
    numbers, notes = np.zeros((3, columns.size)), {}
    for column in columns[~surely_zero(aimer.setting, measure, columns)]:
        if (found := aimer(single(aimer.setting.model, measure, column))) is None:
            raise ComputationError("too few paths earned anything at that time; ask for the total over a window")
        numbers[:, column], notes = np.ravel(found[:3]), found.diagnostics
    return Found(numbers[0], numbers[1], numbers[2], notes)
