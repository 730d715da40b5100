"""Rare answers: paths that aim at them.

Each such answer is the expectation of something at one time, or an integral of that over time: a condition, a value,
the rate of a counted jump, or the rate of first entering a condition. A path picks its time, is guided toward it, and
there makes the jump if one is wanted. If the nodes asked about fit in one cluster, the guide looks ahead to the answer
itself. Otherwise each node is tilted on its own, by amounts that are learned from the paths that got there.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sojourn.engines.sampling import glances, layout, script
from sojourn.engines.sampling.budget import Found, growth
from sojourn.engines.sampling.clusters import Shares, clusters_round, relaxed
from sojourn.engines.sampling.guides import Guide, looking_back, propagator
from sojourn.engines.sampling.importance import Steering
from sojourn.engines.sampling.layered import Layered
from sojourn.engines.sampling.particles import Aims, Job, Particles
from sojourn.engines.sampling.program import Assembler, Op
from sojourn.engines.sampling.readings import begin, meters, terms_of
from sojourn.engines.sampling.setting import Setting
from sojourn.errors import Place
from sojourn.markov.operators import Edges
from sojourn.model.expressions import Array, Number
from sojourn.model.nodes import Model, Node, Rule
from sojourn.queries.questions import Mean, Measure, Probability, Reach, Total

Goal = Probability | Mean | Total | Reach

LARGEST_CLUSTER = 256
NO_EARNINGS = "too few paths earned anything at that time; ask for the total over a window"
ROUNDS = 8
ROUND_WORK = 2e7
FEWEST_EFFECTIVE = 100
KEPT = 0.15
"""Of the last round's tilt, so that no way of failing is lost for being unlucky once."""


def aims_of(setting: Setting, measure: Measure) -> Aims | None:
    if isinstance(measure, Probability | Mean):
        return Aims(measure.times, measure.times[0], measure.times[0])
    if not isinstance(measure, Total | Reach):
        return None
    start, end = measure.start, measure.times[0]
    within = [(time, step) for time, steps in setting.script.steps for step in steps if start < time <= end]
    if isinstance(measure, Reach):
        leaps = (time for time, step in within if isinstance(step, script.Force | script.Act))
        return Aims(np.unique([start, *leaps]), start, end)
    forced = any(isinstance(step, script.Force) for _, step in within) and any(term.jump for term in measure.terms)
    return None if forced else Aims(np.zeros(0), start, end)


class Target:
    """A cluster without evidence or actions, under the parameters that hold at the end of the aims."""

    def __init__(self, setting: Setting, aims: Aims) -> None:
        self.chain = Layered(setting)
        self.jumps, self.exits = self.chain.jumps(setting.parameters, {}), self.chain.exits(setting.parameters)
        self.aims = aims
        self.middle = (aims.start + aims.end) / 2

    def prior(self) -> Array:
        return self.chain.initial() @ propagator(self.jumps, self.exits, self.middle)

    def steer(self, assembler: Assembler, last: Array) -> None:
        guide = Guide(assembler, self.chain, aiming=True)
        if self.aims.end > 0:
            phases, _ = looking_back(self.jumps, self.exits, last, self.aims.end)
            for phase, first in zip(phases, guide.tables(phases, self.jumps, self.jumps), strict=True):
                assembler.aims.append(Op(-phase.ahead, layout.RULE, guide.cell, first))
            assembler.aims.append(Op(0.0, layout.RULE, guide.cell, -1))
        guide.lean(propagator(self.jumps, self.exits, self.middle) @ last)

    def gains(self, goal: Goal) -> Array:
        """The size of what is gained in each state."""
        columns, parameters, edges = self.chain.columns, self.chain.setting.parameters, self.jumps
        total = np.zeros(self.chain.size)
        for term in terms_of(goal):
            value = np.where(
                term.when.evaluate(columns, parameters), abs(term.value.evaluate(columns, parameters)), 0.0
            )
            value = np.broadcast_to(value, total.shape)
            if term.jump:
                column = columns[term.jump.node]
                made = term.jump.matches(
                    {term.jump.node: column[edges.sources]}, {term.jump.node: column[edges.targets]}
                )
                value = value * edges.where(made).row_sums()
            elif isinstance(goal, Reach) and goal.start < self.aims.end:
                entering = Edges(
                    edges.shape, edges.sources, edges.targets, edges.rates * value[edges.targets]
                ).row_sums()
                value = np.where(value > 0, 1 / (self.aims.end - goal.start), entering)
            total += value
        return total


class Aimer:
    def __init__(self, steering: Steering, base: Particles) -> None:
        self.steering, self.base = steering, base
        self.setting, self.budget = steering.setting, steering.budget

    def __call__(self, goal: Measure, limit: float = math.inf) -> Found | None:
        """None if aiming does not find it, or would take more work than `limit`."""
        return aimed[0] if (aimed := self.aimed(goal, limit)) else None

    def aimed(self, goal: Measure, limit: float = math.inf) -> tuple[Found, Particles] | None:
        """With the paths, whose columns are their scores and a 1, each times the sign of what the path gained."""
        if (aims := aims_of(self.setting, goal)) is None:
            return None
        assert isinstance(goal, Goal)
        parameters = [m.stretch.parameters for m in self.setting.moments if m.time <= aims.end][-1]
        bare, shares = Setting(self.setting.model, parameters), partial(glances.shares, self.setting, aims.end)
        if clusters := clusters_round(bare, [goal.nodes], LARGEST_CLUSTER):
            target = Target(relaxed(bare, clusters[0], shares)[0], aims)
            sampler = self._sampler(goal, aims, [target], [target.gains(goal)])
            if found := self._finished(sampler, limit, cluster=True):
                return found, sampler
        found = self._finished(sampler := self._tilted(goal, aims, bare, shares), limit, cluster=False)
        return (found, sampler) if found else None

    def _sampler(
        self, goal: Goal, aims: Aims, targets: Sequence[Target], lasts: Sequence[Array], watching: bool = False
    ) -> Particles:
        assembler = self.steering.assembler()
        found = meters(assembler, goal)
        if isinstance(goal, Reach):
            begin(assembler, goal, found)
        for target, last in zip(targets, lasts, strict=True):
            target.steer(assembler, last)
        digest: Callable[[Array], Array] = _signed
        if watching:
            assembler.aims.append(
                Op(0.0, layout.READ_NODES, column=assembler.new_columns(len(self.setting.model.nodes)))
            )
            names = [name for target in targets for name in target.chain.columns]
            nodes = np.repeat([assembler.number[name] for name in names], [target.chain.size for target in targets])
            states = np.concatenate([column for target in targets for column in target.chain.columns.values()])
            digest = partial(_indicators, assembler.uncertain + nodes, states)
        elif self.setting.varied:
            assembler.read_scores(math.nextafter(max(aims.end, self.setting.script.horizon), math.inf))
        movers = [name for meter in found for name in _moved(assembler.setting, goal, meter.role)]
        assembler.aims.append(Op(0.0, layout.AIM, 0, *assembler.choices(movers, np.ravel(found).tolist())))
        assembler.aims.append(Op(0.0, layout.RELEASE))
        assembler.waiting += 1
        assembler.last = aims.end
        assembler.new_columns(1)
        job_for = partial(Job, aims=aims, digest=digest)
        if self.base.job.population:
            return self.steering.particles(assembler, job_for)
        return Particles(self.setting, job_for(assembler.program()), self.budget)

    def _tilted(self, goal: Goal, aims: Aims, bare: Setting, shares: Shares) -> Particles:
        """The cross-entropy method, from a blind start that makes every unlikely state likely."""
        names = sorted(bare.model.ancestors(goal.nodes), key=bare.model.position.__getitem__)
        targets = [Target(part, aims) for name in names if (part := _alone(bare, name, shares))]
        if not targets:
            return self._sampler(goal, aims, [], [])
        priors = [target.prior() for target in targets]
        cuts, prior = np.cumsum([part.size for part in priors])[:-1], np.concatenate(priors)

        def sampler_for(wanted: Array, watching: bool = True) -> Particles:
            tilts = np.split(np.divide(wanted, prior, out=np.ones(prior.size), where=prior > 1e-280), cuts)
            sampler = self._sampler(
                goal, aims, targets, [t / (t @ p) for t, p in zip(tilts, priors, strict=True)], watching
            )
            while watching and sampler.tally.effective < 30 * len(targets) and sampler.tally.work < ROUND_WORK / 4:
                sampler.extend(min(7.0, ROUND_WORK / sampler.tally.work))
            return sampler

        least = min(0.5, 2 / len(targets))
        while (
            not (tally := sampler_for(wanted := np.maximum(prior, least * (prior > 0))).tally).effective and least < 1
        ):
            least = min(1.0, 3 * least)
        best = tally.effective / tally.work
        for _ in range(ROUNDS if tally.effective else 0):
            trust = min(1 - KEPT, tally.effective / (tally.effective + 10))
            learned = trust * tally.mean + (1 - trust) * wanted
            wanted = np.maximum(learned, np.minimum(0.5, 0.05 / len(targets)) * (prior > 0))
            if self.budget.is_spent or not (new := sampler_for(wanted).tally).effective:
                break
            tally, gain, best = new, new.effective / new.work / best, max(best, new.effective / new.work)
            if gain < 1.3 and tally.effective > FEWEST_EFFECTIVE:
                break
        return sampler_for(wanted, watching=False)

    def _finished(self, sampler: Particles, limit: float, cluster: bool) -> Found | None:
        budget, base, observed = self.budget, self.base, bool(self.setting.script.observed)
        while True:
            tally, shortfall = sampler.tally, math.inf
            if tally.effective > FEWEST_EFFECTIVE:
                (log, error), (below, doubt) = (
                    tally.log_mean_weight(),
                    base.tally.log_mean_weight() if observed else (0, 0),
                )
                size, (sign, wobble) = math.exp(log - below), (part[-1] for part in tally.estimate(np.zeros(0)))
                spread = math.hypot(sign * math.hypot(error, doubt), wobble)
                notes = {"samples": tally.paths, "effective_samples": tally.effective}
                found = Found.of(np.array([[sign], [spread], [1.0]]) * size, notes)
                if (shortfall := found.shortfall(budget.tolerance)[0]) <= 1 or budget.is_spent:
                    return found
                if doubt > error:
                    base.extend(growth(shortfall))
                    continue
            cost = shortfall * tally.work
            if budget.is_spent or (
                tally.work > ROUND_WORK * (1 if cluster else 10) and (cost >= limit or budget.forbids(cost))
            ):
                return None
            sampler.extend(growth(shortfall))


def _signed(out: Array) -> Array:
    out[:, :-1] *= out[:, -1:]
    return out


def _indicators(columns: Array, states: Array, out: Array) -> Array:
    return (out[:, columns] == states).astype(float)


def _moved(setting: Setting, goal: Goal, role: int) -> Sequence[str]:
    """The nodes of which one must move for a meter to gain by a jump."""
    return [list(setting.model.nodes)[role]] if role >= 0 else sorted(goal.nodes) if role == layout.ENTRY else []


def _alone(setting: Setting, name: str, shares: Shares) -> Setting | None:
    """A node as a model of its own. One that is drawn at random is taken to be drawn as often as it can be."""
    node, circuit = setting.model.nodes[name], setting.circuit
    if circuit.kinds[circuit.number[name]] == layout.GATE:
        return None
    alone = replace(node, immediate=False, instant_moves=())
    part = relaxed(
        Setting(Model({**setting.model.nodes, name: alone}, {}), setting.parameters), frozenset([name]), shares
    )[0]
    if node.immediate:
        pace = sum(np.nanmax(circuit.rows[circuit.number[cause]][..., 0]) for cause in setting.model.redrawn_by[name])
        chances = Layered(part).initial() if pace else np.zeros(0)
        pairs = ((x, y) for x in range(chances.size) for y in range(chances.size) if x != y)
        rates = {(x, y): (Rule(None, (Number(pace * chances[y]),), Place()),) for x, y in pairs}
        drawn: Node = replace(part.model.nodes[name], rates=rates)
        return Setting(Model({name: drawn}, {}), setting.parameters)
    return part
