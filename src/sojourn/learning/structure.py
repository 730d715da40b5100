"""Choosing each node's parents. Cycles are allowed, so the nodes do not constrain one another."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from sojourn.learning.counts import Counts, Family

MAX_FAMILY_CELLS = 2**22
MAX_PAIRS = 400
"""Parents that matter only together are looked for while there are no more pairs than this."""

Parents = frozenset[str]


def log_likelihood(family: Family) -> float:
    """At the rates that fit best."""
    rates = family.rates()
    return float((xlogy(family.jumps, rates) - rates * family.times[:, :, None]).sum())


def bic(family: Family) -> float:
    rates = len(family.times) * np.count_nonzero(family.jumps.sum(axis=0))
    return log_likelihood(family) - rates * math.log(max(family.jumps.sum(), 8)) / 2


def marginal_likelihood(family: Family) -> float:
    """Each rate has an exponential prior whose mean is its estimate with no parents, so the time unit is immaterial."""
    sources, targets = np.nonzero(pooled := family.jumps.sum(axis=0))
    prior_time = family.times.sum(axis=0)[sources] / pooled[sources, targets]
    jumps, times = family.jumps[:, sources, targets], family.times[:, sources]
    return float((np.log(prior_time) + gammaln(jumps + 1) - (jumps + 1) * np.log(prior_time + times)).sum())


SCORES = {"bic": bic, "bayes": marginal_likelihood}


def _fits(counts: Counts, node: str, parents: Parents) -> bool:
    return math.prod(counts.sizes[name] for name in parents) * counts.sizes[node] ** 2 <= MAX_FAMILY_CELLS


def by_score(
    counts: Counts,
    node: str,
    candidates: Sequence[str],
    required: Parents,
    most: float,
    score: Callable[[Family], float],
) -> Parents:
    """Adds, drops or swaps a parent, or else adds two, for as long as the score rises."""

    @cache
    def scored(parents: Parents) -> float:
        allowed = (len(parents) <= most and _fits(counts, node, parents)) or parents == required
        return score(counts.family(node, sorted(parents))) if allowed else -math.inf

    current = required
    while True:
        outside, inside = [name for name in candidates if name not in current], sorted(current - required)
        singles = [current ^ {name} for name in candidates]
        swaps = [current ^ {old, new} for old in inside for new in outside]
        pairs = [current.union(pair) for pair in combinations(outside, 2)] if len(outside) ** 2 <= 2 * MAX_PAIRS else []
        for moves in (singles, swaps, pairs):
            if scored(best := max(moves, key=scored, default=current)) > scored(current) + 1e-9:
                current = best
                break
        else:
            return current


def by_tests(
    counts: Counts, node: str, candidates: Sequence[str], required: Parents, most: float, significance: float
) -> Parents:
    """The continuous-time PC algorithm: a candidate goes once some set of the others makes it irrelevant."""

    def strength(candidate: str, given: Parents) -> tuple[float, float]:
        """The p-value of the likelihood-ratio test that it changes no rate, and minus the statistic."""
        if not _fits(counts, node, given | {candidate}):
            return 0.0, 0.0
        times, jumps = finer = counts.family(node, [*sorted(given), candidate])
        times, jumps = (part.reshape(-1, counts.sizes[candidate], *part.shape[1:]) for part in (times, jumps))
        coarser = Family(times.sum(axis=1), jumps.sum(axis=1))
        freedom = int((((times > 0).sum(axis=1) - 1)[:, :, None] * (coarser.jumps > 0)).sum())
        statistic = max(0.0, 2 * (log_likelihood(finer) - log_likelihood(coarser)))
        return float(chdtrc(freedom, statistic)) if freedom else 1.0, -statistic

    weakest = {name: strength(name, required) for name in candidates}
    kept = sorted((name for name in candidates if weakest[name][0] < significance), key=weakest.__getitem__)
    size = 1
    while size < len(kept) and size <= most:
        for name in kept[::-1]:
            for others in combinations([other for other in kept if other != name], size):
                weakest[name] = max(weakest[name], strength(name, required.union(others)))
                if weakest[name][0] >= significance:
                    kept.remove(name)
                    break
        size += 1
    return required.union(sorted(kept, key=weakest.__getitem__)[: int(max(0, min(len(kept), most - len(required))))])
