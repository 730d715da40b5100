"""Jeffrey's rule for samplers: weights under which the alternatives get about their stated probabilities.

What they still miss by is taken out of each answer to first order, by regression on the alternatives.
"""

import math
from collections.abc import Callable

import numpy as np

from sojourn.engines.sampling.budget import Budget
from sojourn.engines.sampling.converging import Sampler
from sojourn.engines.sampling.setting import Fitted, Setting
from sojourn.errors import ComputationError, Fault

ROUNDS = 40
LONGEST_STEP = 5.0


def fitted_weights(setting: Setting, budget: Budget, sampler_under: Callable[[Fitted], Sampler]) -> Fitted:
    if not (steps := setting.script.uncertain):
        return {}
    causes = [step.uncertain.causes[0] for step in steps if step.uncertain]
    stated, cuts = setting.stated, np.cumsum([len(step.stated) for step in steps])[:-1]
    logs = np.zeros(stated.size)
    allowed = 0.25 * math.sqrt(budget.tolerance.relative or min(budget.tolerance.absolute, 0.1))
    for _ in range(ROUNDS):
        parts = np.split(logs, cuts)
        fitted = {cause: np.exp(part - part.max()) for cause, part in zip(causes, parts, strict=True)}
        sampler = sampler_under(fitted)
        while True:
            shares, errors = (part[: stated.size] for part in sampler.tally.estimate(np.zeros(0)))
            misses, noise = (
                np.log(stated / np.maximum(shares, stated * math.exp(-LONGEST_STEP))),
                errors / np.sqrt(stated),
            )
            worst = (abs(misses) * np.sqrt(stated)).max()
            if noise.max() < max(allowed / 3, worst / 10) or budget.is_spent:
                break
            sampler.extend(3.0)
        if worst < allowed and shares.all():
            return fitted
        if budget.is_spent:
            break
        step = misses
        if shares.all() and abs(misses).max() < 1:
            step = sampler.tally.slopes()[0] @ (stated - shares)
        logs += step * min(1.0, LONGEST_STEP / max(abs(step).max(), 1e-300))
    culprit = causes[int(np.searchsorted(cuts, np.argmax(abs(misses)), side="right"))]
    message = (
        f"no weights were found that give '{culprit}' its probabilities{' within the time limit' * budget.is_spent}. "
        "It may contradict the model or the other evidence; if it is a noisy reading, give it as 'likelihood'"
    )
    raise ComputationError(str(Fault(culprit.place, message)))
