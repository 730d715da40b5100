"""Queries. Branches answer up to the last event; from there on the chain runs free, so limits have closed forms."""

import math
from functools import cache, partial
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq

from .chain import Chain, read_numbers, read_times
from .evidence import read_observation
from .matrices import fastest_rate, long_run, total_forever
from .model import Model
from .posterior import Posterior


def solve(study):
    """Each query's value by name."""
    as_stated = condition(study, {})
    return {
        str(name): answer(
            query, condition(study, query["set"]) if "set" in query else as_stated, study.get("rewards", {})
        )
        for name, query in study.get("queries", {}).items()
    }


def condition(study, what_if):
    model = Model(study["nodes"])
    parameters = read_numbers(study.get("parameters", {}) | study.get("set", {}) | what_if)
    observations = [read_observation(entry, model) for entry in study.get("evidence", [])]
    return Posterior(Chain(model, parameters, study.get("actions", [])), observations)


def for_each(times, value):
    values = [value(time) for time in read_times(times)]
    return values if isinstance(times, list | dict) else values[0]


def answer(query, posterior, rewards):
    chain = posterior.chain
    if "log_likelihood" in query:
        return float(posterior.log_likelihood())
    if "time_until" in query:
        target, after = over_time(chain, query["time_until"]), float(query.get("after", 0))
        if "quantiles" in query:
            return for_each(query["quantiles"], lambda level: float(quantile(posterior, after, target, level)))
        return float(mean_wait(posterior, after, target))
    if "at" in query:
        return for_each(query["at"], partial(value_at, query, posterior, rewards))
    start, ends = float(query["during"][0]), query["during"][1]
    if "reach" in query:
        return for_each(ends, lambda end: float(reach(posterior, start, end, over_time(chain, query["reach"]))))
    return for_each(ends, lambda end: float(total(posterior, start, end, Reward(chain, reward_terms(query, rewards)))))


def over_time(chain, text):
    return cache(partial(chain.values, chain.model.parse(text)))


def reward_terms(query, rewards):
    if "time_in" in query:
        return [{"when": query["time_in"], "rate": 1}]
    if "transitions" in query:
        return [{"node": query["transitions"], "from": query.get("from"), "to": query.get("to"), "amount": 1}]
    return rewards[query["reward"]]


class Reward:
    def __init__(self, chain, terms):
        self.chain, self.terms = chain, terms

    def values(self, term, key, time):
        when, value = self.chain.model.when(term), self.chain.model.parse(term[key])
        return self.chain.values(lambda *situation: value(*situation) if when(*situation) else 0, time)

    def rates(self, time):
        nothing = np.zeros(len(self.chain.states))
        return sum((self.values(term, "rate", time) for term in self.terms if "rate" in term), nothing)

    def amounts(self, time):
        model, amounts = self.chain.model, np.zeros_like(self.chain.generator(time))
        for term in self.terms:
            if "amount" in term:
                node = model.node(term["node"])
                sources, targets = (model.named_states(node, term.get(side)) for side in ("from", "to"))
                amounts += self.values(term, "amount", time)[:, None] * self.chain.is_jump(node, sources, targets)
        return amounts

    def free_rates(self, time):
        """By state, with the amounts earned at the model's own jump rates."""
        return self.rates(time) + (self.chain.generator(time) * self.amounts(time)).sum(axis=1)


def distribution(posterior, time):
    if time == math.inf:
        return distribution(posterior, posterior.times[-1]) @ long_run(posterior.chain.generator(time))
    return posterior.average(lambda branch: branch.distribution(time))


def marginal(chain, probabilities, nodes):
    if not nodes:
        return float(probabilities.sum())
    node, *rest = nodes
    return {
        state: marginal(chain, probabilities * chain.is_in(node, [state]), rest) for state in chain.model.states[node]
    }


def value_at(query, posterior, rewards, time):
    chain = posterior.chain
    if query.get("given") == "past":
        posterior = Posterior(chain, posterior.observations, now=time)
    probabilities = distribution(posterior, time)
    if "distribution" in query:
        names = query["distribution"] if isinstance(query["distribution"], list) else [query["distribution"]]
        return marginal(chain, probabilities, [chain.model.node(name) for name in names])
    if "reward" not in query:
        return float(probabilities @ over_time(chain, query.get("probability", query.get("mean")))(time))
    reward = Reward(chain, reward_terms(query, rewards))
    if time >= posterior.times[-1]:
        return float(probabilities @ reward.free_rates(time))
    flux = posterior.average(lambda branch: branch.jump_flux(time, reward.amounts(time)))
    return float(probabilities @ reward.rates(time) + flux)


def total(posterior, start, end, reward):
    if end < math.inf:
        return posterior.average(lambda branch: branch.total(start, end, reward.rates, reward.amounts))
    last = max(start, posterior.times[-1])
    rest = total_forever(distribution(posterior, last), posterior.chain.generator(last), reward.free_rates(last))
    return total(posterior, start, last, reward) + rest


def free_run(posterior, start, target):
    """The time of the last event, the paths still outside the target then, and a generator that stops inside it."""
    last = max(start, posterior.times[-1])
    survivors = posterior.average(lambda branch: branch.without_flags(branch.survivors(start, last, target)))
    return last, survivors, posterior.chain.generator(last) * (1 - target(last))[:, None]


def reach(posterior, start, end, target):
    if end < math.inf:
        return posterior.average(lambda branch: branch.reach(start, end, target))
    last, survivors, stopping = free_run(posterior, start, target)
    return reach(posterior, start, last, target) + survivors @ long_run(stopping) @ target(last)


def mean_wait(posterior, start, target):
    last, survivors, stopping = free_run(posterior, start, target)
    so_far = posterior.average(lambda branch: branch.wait(start, last, target))
    return so_far + total_forever(survivors, stopping, 1 - target(last))


def quantile(posterior, start, target, level):
    slack = 1e-13 * level  # a level that is met exactly must not be missed through rounding

    @cache
    def surplus(time):
        return reach(posterior, start, time, target) - level + slack

    def crossing(left, right):
        return brentq(surplus, left, right, xtol=1e-14 * (right - left), rtol=1e-14) - start

    if surplus(start) >= 0:
        return 0.0
    times = [start, *(time for time in posterior.times if time > start)]
    for left, right in pairwise(times):
        if surplus(right) >= 0:
            just_before = math.nextafter(right, left)
            return right - start if surplus(just_before) < 0 else crossing(left, just_before)
    if surplus(math.inf) <= 2 * slack:
        return math.inf
    span = 1 / fastest_rate(posterior.chain.generator(math.inf))
    while surplus(times[-1] + span) < 0:
        span *= 4
    return crossing(times[-1], times[-1] + span)
