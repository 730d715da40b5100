"""Paths from the prior, or from the posterior: exactly where the model is small, and by resampling where it is not."""

import math

import numpy as np

from sojourn.engines.exact.explorer import TooMany
from sojourn.engines.exact.solver import Solver, prepared
from sojourn.engines.exact.spaces import searching_at_most
from sojourn.engines.protocol import Options
from sojourn.engines.sampling.bridging import bridged
from sojourn.engines.sampling.budget import Budget
from sojourn.engines.sampling.fitting import fitted_weights
from sojourn.engines.sampling.forward import Paths, joined, recorded, recording
from sojourn.engines.sampling.importance import EVEN_ENOUGH, Collapse, Steering
from sojourn.engines.sampling.layered import Layered
from sojourn.engines.sampling.program import Assembler
from sojourn.engines.sampling.setting import Setting
from sojourn.engines.sampling.tally import shares_of
from sojourn.errors import TooLarge

MOST_STATES = 2**16
SURPLUS = 20
"""Effective weighted paths for each one that is kept."""
PATHS_AT_ONCE = 50_000


def drawn(setting: Setting, until: float, count: int, options: Options) -> tuple[Paths, bool]:
    """With whether the paths are exact and independent draws."""
    budget, exact = Budget(options), True
    if not setting.observations:
        paths = recorded(setting, recording(Assembler(setting), until), count, budget.seeds(1)[0], budget.executor)
        return paths, exact
    try:
        paths = _exactly(setting, until, count, budget)
    except (TooLarge, TooMany):
        paths, exact = _resampled(setting, until, count, budget), False
    return paths._replace(events=paths.events[paths.events["time"] <= until]), exact


def _exactly(setting: Setting, until: float, count: int, budget: Budget) -> Paths:
    with searching_at_most(MOST_STATES):
        chain = Layered(setting)
    if chain.size > MOST_STATES:
        raise TooLarge
    solver = Solver(chain.space, setting.parameters, setting.moments, Options(), len(setting.moments))
    solver.solve(prepared)
    fitted = {event.causes[0]: np.exp(solver.posterior.log_weights(event)) for _, event in solver.posterior.uncertain}
    return bridged(chain, fitted, until, count, np.random.default_rng(budget.seeds(1)[0]))


def _resampled(setting: Setting, until: float, count: int, budget: Budget) -> Paths:
    """Each batch of weighted paths takes over as many of the places as its share of the weight so far."""
    steering = Steering(setting, budget)
    steering.fitted = fitted_weights(setting, budget, lambda fitted: steering.sampler([], fitted))
    pilot = steering.sampler([])
    if (share := pilot.tally.effective / pilot.tally.paths) < EVEN_ENOUGH / 100 or pilot.job.population:
        raise Collapse(
            "the evidence is too much to draw whole paths by importance sampling, and the model is too large to draw "
            "them exactly. Leave out some of the evidence, or ask queries of engine: gibbs"
        )
    program, rng = recording(steering.assembler(), until), np.random.default_rng(budget.seeds(1)[0])
    wanted, total = math.ceil(max(SURPLUS * count, 2000) / share), -math.inf
    size = max(8, min(PATHS_AT_ONCE, int(1e7 * pilot.tally.paths / pilot.tally.work)))
    kept: Paths | None = None
    for first in range(0, wanted, size):
        batch = recorded(setting, program, min(size, wanted - first), budget.seeds(1)[0], budget.executor)
        if (weight := np.logaddexp.reduce(batch.log_weights)) == -math.inf:
            continue
        total = np.logaddexp(total, weight)
        taken = rng.binomial(count, math.exp(weight - total))
        parts = [batch.taken(rng.choice(len(batch.starts), taken, p=shares_of(batch.log_weights)))]
        if kept:
            parts.append(kept.taken(rng.permutation(count)[: count - taken]))
            parts[1].events["path"] += taken
        kept = joined(parts)
    assert kept
    return kept.taken(rng.permutation(count))
