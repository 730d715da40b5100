"""The chain given the evidence: a mixture, over the joint alternatives, of forward-backward passes."""

import math
from bisect import bisect_right
from functools import cache
from itertools import pairwise, product

import numpy as np
from scipy.special import logsumexp

from .evidence import fitted, implied_jumps
from .matrices import convolution, expm
from .model import Refused


class Branch:
    """The chain given hard facts, up to the last of `times`, which hold every time at which something happens.

    A state here is a joint state with one flag per counting window: has its jump been seen yet?
    Vectors at a time describe the moment after that time's jump and actions.
    """

    def __init__(self, chain, facts, times):
        self.chain, self.facts, self.times = chain, facts, times
        self.windows = [fact for fact in facts if fact.kind in ("one", "some")]
        pairs = list(product(range(len(chain.states)), product([False, True], repeat=len(self.windows))))
        self.joint = np.array([joint for joint, _ in pairs])
        self.flags = np.array([flags for _, flags in pairs], dtype=bool)
        self.identity = np.eye(len(pairs))
        self.generator, self.flow = cache(self.build_generator), cache(self.build_flow)
        self.jump, self.aftermath, self.forwards = {}, {}, {}
        self.log_likelihood = self.run_forward()
        self.backwards = {times[-1]: np.ones(len(pairs))}
        if self.log_likelihood > -math.inf:
            for time, following in reversed(list(pairwise(times))):
                self.backwards[time] = self.flow(time, following) @ self.event(following) @ self.backwards[following]

    def run_forward(self):
        vector = self.chain.start[self.joint] * ~self.flags.any(axis=1)
        log_likelihood = 0
        for previous, time in pairwise([0.0, *self.times]):
            self.jump[time], self.aftermath[time] = self.build_jump(time), self.build_aftermath(time)
            vector = vector @ self.flow(previous, time) @ self.event(time)
            mass = vector.sum()
            if mass == 0:
                return -math.inf
            # With each event divided by its probability, every product of forward and backward vectors is 1.
            self.aftermath[time] /= mass
            self.forwards[time] = vector = vector / mass
            log_likelihood += math.log(mass)
        return log_likelihood

    def lifted(self, matrix):
        return matrix[np.ix_(self.joint, self.joint)]

    def holds(self, node, states):
        return self.chain.is_in(node, states)[self.joint]

    def inside_intervals(self, time):
        inside = np.ones(len(self.joint), dtype=bool)
        for fact in self.facts:
            if fact.kind == "interval" and fact.start <= time < fact.end:
                inside &= self.holds(fact.node, fact.states)
        return inside

    def permitted_jumps(self, generator, is_open):
        """The rates of the jumps that the open windows permit, each leading to the right flags."""
        rates = self.lifted(generator - np.diag(generator.diagonal()))
        for fact in self.facts:
            if fact.kind == "none" and is_open(fact):
                rates *= ~self.lifted(self.chain.is_jump(fact.node, fact.states, fact.targets))
        for window, seen in zip(self.windows, self.flags.T, strict=True):
            awaited = self.lifted(self.chain.is_jump(window.node, window.states, window.targets)) & is_open(window)
            rates *= seen == (seen[:, None] | awaited)
            if window.kind == "one" and is_open(window):
                rates *= ~self.lifted(self.chain.is_jump(window.node)) | (awaited & ~seen[:, None])
        return rates

    def build_generator(self, time):
        """In force just after `time`. Paths that break the facts leak out of it."""
        free = self.chain.generator(time)
        rates = self.permitted_jumps(free, lambda window: window.start <= time < window.end)
        return rates * self.inside_intervals(time) + np.diag(free.diagonal()[self.joint])

    def build_flow(self, start, end):
        return expm(self.generator(start), end - start)

    def build_jump(self, time):
        observed = [fact for fact in self.facts if fact.kind == "jump" and fact.start == time]
        if not observed:
            return self.identity
        rates = self.permitted_jumps(
            self.chain.generator_before(time), lambda window: window.start < time <= window.end
        )
        for fact in observed:
            rates *= self.lifted(self.chain.is_jump(fact.node, fact.states, fact.targets))
        return rates

    def build_aftermath(self, time):
        """All that follows the jump: what is seen before the actions, the actions, and what is seen after them."""
        before, after = np.ones(len(self.joint), dtype=bool), self.inside_intervals(time)
        for window, seen in zip(self.windows, self.flags.T, strict=True):
            if window.end == time:
                before &= seen
        for fact in self.facts:
            if fact.kind == "point" and fact.start == time:
                before &= self.holds(fact.node, fact.states)
            if fact.kind == "one" and fact.end == time:
                before &= self.holds(fact.node, fact.targets)
            if fact.kind in ("interval", "one") and fact.start == time:
                after &= self.holds(fact.node, fact.states)
        effect = self.identity
        if time in self.chain.effects:
            effect = self.lifted(self.chain.effects[time]) * (self.flags[:, None] == self.flags).all(axis=2)
        return before[:, None] * effect * after

    def event(self, time):
        return self.jump[time] @ self.aftermath[time] if time in self.jump else self.identity

    def forward(self, time):
        previous = self.times[bisect_right(self.times, time) - 1]
        return self.forwards[previous] @ self.flow(previous, time)

    def backward(self, time):
        if time >= self.times[-1]:
            return self.backwards[self.times[-1]]
        following = self.times[bisect_right(self.times, time)]
        return self.flow(time, following) @ self.event(following) @ self.backwards[following]

    def without_flags(self, vector):
        return np.bincount(self.joint, weights=vector)

    def legs(self, start, end):
        return pairwise(sorted({start, end, *(time for time in self.times if start < time < end)}))

    def distribution(self, time):
        return self.without_flags(self.forward(time) * self.backward(time))

    def jump_flux(self, time, amounts):
        return self.forward(time) @ (self.generator(time) * self.lifted(amounts)) @ self.backward(time)

    def total(self, start, end, rates, amounts):
        """The expected reward in (start, end], for rates by state and amounts by jump that are functions of time."""
        total = 0.0
        for left, right in self.legs(start, end):
            generator, earned = self.generator(left), self.lifted(amounts(left))
            gain = np.diag(rates(left)[self.joint]) + generator * earned
            gained = convolution(generator, gain, generator, right - left) @ self.event(right)
            if right in self.jump:
                gained += self.flow(left, right) @ (self.jump[right] * earned) @ self.aftermath[right]
            total += self.forward(left) @ gained @ self.backward(right)
        return total

    def survivors(self, start, end, target):
        """The forward vector at `end` of the paths that stay outside `target`, a function of time, from `start` on."""
        vector = self.forward(start) * (1 - target(start)[self.joint])
        for left, right in self.legs(start, end):
            vector = vector @ expm(self.avoiding(left, target), right - left) @ self.event(right)
            vector *= 1 - target(right)[self.joint]
        return vector

    def avoiding(self, time, target):
        return self.generator(time) * (1 - target(time)[self.joint])

    def reach(self, start, end, target):
        """Adds up the first entries, since one minus the survivors would lose a small probability."""
        total = self.distribution(start) @ target(start)
        vector = self.survivors(start, start, target)
        for left, right in self.legs(start, end):
            generator, avoiding = self.generator(left), self.avoiding(left, target)
            entered = vector @ convolution(avoiding, generator - avoiding, generator, right - left) @ self.event(right)
            vector = vector @ expm(avoiding, right - left) @ self.event(right)
            inside = target(right)[self.joint]
            total += (entered + vector * inside) @ self.backward(right)
            vector *= 1 - inside
        return total

    def wait(self, start, end, target):
        """The expected time from `start` to the first entry or to `end`, whichever comes first."""
        total = 0.0
        for left, right in self.legs(start, end):
            waited = convolution(self.avoiding(left, target), self.identity, self.generator(left), right - left)
            total += self.survivors(start, left, target) @ waited @ self.event(right) @ self.backward(right)
        return total


class Posterior:
    """Given what is known at `now`: the passes simply stop there, which cuts open intervals and windows."""

    def __init__(self, chain, observations, now=math.inf):
        self.chain = chain
        self.observations = known = [each for each in observations if each.outline.start <= now]
        moments = {
            0.0,
            now,
            *chain.action_times,
            *(t for each in known for t in (each.outline.start, each.outline.end)),
        }
        self.times = sorted(time for time in moments if time <= now and time < math.inf)

        implied = list(implied_jumps(known, chain))
        branches, log_weights = [], []
        for choice in product(*(each.weights.items() for each in known)):
            branches.append(Branch(chain, [fact for fact, _ in choice] + implied, self.times))
            log_weights.append(branches[-1].log_likelihood + sum(math.log(weight) for _, weight in choice))
        if max(log_weights, default=-math.inf) == -math.inf:
            raise Refused("the evidence is impossible")
        self.log_total = logsumexp(log_weights)

        axes = [list(each.weights.values()) for each in known if len(each.weights) > 1]
        jeffrey = [each.jeffrey for each in known if len(each.weights) > 1]
        table = np.exp(np.reshape(log_weights, [len(axis) for axis in axes]) - self.log_total)
        shares = fitted(table, {axis: weights for axis, weights in enumerate(axes) if jeffrey[axis]})
        self.mixture = [(share, branch) for share, branch in zip(np.ravel(shares), branches, strict=True) if share > 0]

    def average(self, measure):
        return sum(share * measure(branch) for share, branch in self.mixture)

    def log_likelihood(self):
        if any(each.jeffrey for each in self.observations):
            raise Refused("Jeffrey's rule has no likelihood")
        return self.log_total
