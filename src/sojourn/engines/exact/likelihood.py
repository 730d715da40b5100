"""The log of the evidence's probability."""

from functools import partial

import numpy as np

from sojourn.engines.exact.chain import Chain
from sojourn.engines.exact.posterior import Posterior
from sojourn.evidence.timeline import Act, Force, Stretch, Watch, Weigh
from sojourn.markov.flow import Flow
from sojourn.markov.generator import COUNTER, coupled
from sojourn.markov.numbers import Estimate, M
from sojourn.markov.operators import Column


def is_probability(posterior: Posterior[M]) -> bool:
    """Whether every event only removes weight. Otherwise the log is a sum of terms of both signs."""
    events = (event for moment in posterior.moments for event in moment.events)
    return not any(isinstance(e, Force) or (isinstance(e, Weigh) and max(e.alternatives.weights) > 1) for e in events)


def log_likelihood(posterior: Posterior[M]) -> Estimate:
    tolerance = posterior.chain.method.tolerance
    direct = posterior.total().log(tolerance)
    if direct.value[0] < -0.5 or direct.error[0] <= tolerance.relative / 100 * abs(direct.value[0]):
        return direct
    if not is_probability(posterior):
        return direct
    # The evidence is nearly certain, so the digits are in the chance that it fails.
    failure, error = _failure(posterior).over(posterior.number(np.ones(1)), tolerance)
    return Estimate(np.log1p(-failure) + 0.0, 2 * error)


def _failure(posterior: Posterior[M]) -> M:
    """All the weight that the evidence removes, summed."""
    chain, vector, lost = posterior.chain, posterior.initial(), posterior.number(np.zeros(1))
    for i, moment in enumerate(posterior.moments[: posterior.last_informative + 1]):
        if i:
            stretch = posterior.moments[i - 1].stretch
            counting = chain.cached(("failure", stretch), partial(_counting_losses, chain, stretch))
            pair = counting.advance(vector.joined(lost), moment.time - posterior.times[i - 1])
            vector, lost = pair[:-1], pair[-1:]
        for event in moment.events:
            before, vector = vector, posterior.cross(event, vector)
            if not isinstance(event, Act | Watch):
                kept = chain.step(event).backward(np.ones(vector.values.size))
                lost = lost + before.times(1 - kept).total()
    return lost


def _counting_losses(chain: Chain[M], stretch: Stretch) -> Flow[M]:
    generator = chain.flow(stretch).generator
    return Flow(coupled(generator, Column(generator.leak), COUNTER), chain.method)
