"""The gibbs engine: many chains of whole paths, whose spread gives the standard error."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from sojourn import memory, parallel
from sojourn.engines.sampling import layout
from sojourn.engines.sampling.blocks import Blocker
from sojourn.engines.sampling.budget import NO_TIME, Budget, Found
from sojourn.engines.sampling.chains import Sweeper, advanced, started
from sojourn.engines.sampling.converging import Judge, converged
from sojourn.engines.sampling.crowd import OutOfTime, explaining, load_kernel
from sojourn.engines.sampling.engine import SamplingEngine
from sojourn.engines.sampling.fitting import fitted_weights
from sojourn.engines.sampling.layout import Chain, Schedule
from sojourn.engines.sampling.program import Assembler
from sojourn.engines.sampling.readings import is_rate_of_jumps, read
from sojourn.engines.sampling.setting import Fitted, Setting
from sojourn.engines.sampling.tally import Tally
from sojourn.errors import ComputationError
from sojourn.model.expressions import Array
from sojourn.queries.questions import LogLikelihood, Measure, Query

CHAINS = 64
FIRST_SWEEPS, FEWEST_SWEEPS = 16, 64
BURN_IN = 0.15
"""The most of each chain that is dropped from its start."""
R_HAT = 1.02
WORK_PER_PASS = 2e6
VISITS = 16
"""A block far from the query is still redrawn about this often in all the sweeps so far."""


class GibbsEngine(SamplingEngine):
    name = "gibbs"

    @cached_property
    def _restless(self) -> set[str]:
        return {name for name, node in self.model.nodes.items() if node.instant_moves}

    def obstacle(self, query: Query) -> str:
        measure = query.measure
        if isinstance(measure, LogLikelihood):
            return "the gibbs engine gives no log_likelihood; use engine: simulation"
        if is_rate_of_jumps(measure) and measure.points.min() < math.inf:
            return "the gibbs engine gives a reward with amounts only over a window; use engine: simulation"
        if self._restless and (found := self.bearing_on(measure.nodes) & self._restless):
            return f"the gibbs engine cannot take the instant moves of {min(found)}; use engine: simulation"
        return "the gibbs engine gives no derivatives; use engine: simulation" if query.sensitivity else ""

    def run(
        self, setting: Setting, budget: Budget, measures: Sequence[Measure], judge: Judge | None = None
    ) -> list[Found]:
        for node in (node for node in setting.model.nodes.values() if node.instant_moves):
            raise ComputationError(f"the gibbs engine cannot take the instant moves of {node.name}")
        chains = Chains(setting, budget)
        fitted = fitted_weights(setting, budget, partial(chains.asked, []))
        chains.asked(measures, fitted)
        return converged(chains, setting, measures, budget, judge, focus=chains) if measures else []


class Chains:
    """They keep their paths when they are asked something else."""

    tally: Tally

    def __init__(self, setting: Setting, budget: Budget) -> None:
        self.setting, self.budget = setting, budget
        self.chains: list[Chain] = []

    def asked(self, measures: Sequence[Measure], fitted: Fitted) -> "Chains":
        assembler, horizon = Assembler(self.setting, fitted), self.setting.script.horizon
        for measure in measures:
            read(assembler, measure)
        program, circuit = assembler.program(), assembler.circuit
        blocker, ops = Blocker(circuit, program.machine), program.machine.ops
        (blocks, lists), self._members, self._blankets = blocker.built(horizon)
        meters = [cell for cell, kind in enumerate(circuit.kinds) if kind == layout.METER]
        needed = blocker.free_behind([*assembler.paying, *(cell for meter in meters for cell in circuit.inputs[meter])])
        if goes_on := bool(ops["time"][-1] > horizon):
            needed = {*circuit.starts, circuit.epoch}
        marked = [*meters, *(circuit.redraws if goes_on else ())]
        reading = np.flatnonzero(
            ((ops["kind"] >= layout.RESET) | (ops["kind"] == layout.RELEASE)) & (ops["time"] <= horizon)
        )
        periods, nodes, cells, steps = (
            np.array(sorted(part), np.int32) for part in ([1] * blocks.size, needed, marked, reading.tolist())
        )
        plan = Schedule(blocks, lists, periods, nodes, cells, steps, int((ops["time"] <= horizon).sum()), goes_on)
        self.sweeper = Sweeper(program, plan, horizon, memory=memory.allowance())
        self.narrow(np.ones(program.columns - program.uncertain, bool), measures)
        self._passes: list[Tally] = []
        self._sweeps = 0
        if not self.chains:
            self._start()
        if not self._pass(FIRST_SWEEPS):
            raise ComputationError(NO_TIME)
        self._sum_up()
        return self

    def _start(self) -> None:
        with self.budget.paused():
            if self.sweeper.plan.goes_on:
                load_kernel()
            found = [started(self.sweeper, self.budget.seeds(1)[0])]
        try:
            starting = partial(started, replace(self.sweeper, deadline=self.budget.deadline))
            found += parallel.mapped(starting, self.budget.seeds(CHAINS - 1 if found[0] else 3), self.budget.executor)
            if any(found) and len(found) < CHAINS:
                found += parallel.mapped(starting, self.budget.seeds(CHAINS - len(found)), self.budget.executor)
        except OutOfTime:
            raise ComputationError(NO_TIME) from None
        if not (feasible := [each for each in found if each]):
            raise ComputationError(
                "no path was found that meets the evidence. It may be impossible; if not, try engine: simulation"
            )
        if len(feasible) < CHAINS // 4:
            raise ComputationError(
                f"only {len(feasible)} of {CHAINS} chains found a path that meets the evidence; try engine: simulation"
            )
        self.chains = feasible

    def _distances_from(self, names: frozenset[str]) -> Array:
        """For each block, how many blankets away it is."""
        holding = defaultdict(list)
        for index, members in enumerate(self._members):
            for node in members:
                holding[node].append(index)
        circuit = self.setting.circuit
        distances, distance = np.full(len(self._members), 30), 0
        frontier = circuit.behind(circuit.number[name] for name in names)
        while distance < 30 and (new := [i for node in frontier for i in holding.pop(node, ()) if distances[i] == 30]):
            distances[new], distance = distance, distance + 1
            frontier = set[int]().union(*(self._blankets[i] | self._members[i] for i in new))
        return distances

    def narrow(self, columns: Array, measures: Sequence[Measure]) -> None:
        """From now on, attend to these columns alone, which belong to these measures."""
        uncertain = self.setting.script.uncertain
        names = frozenset(step.node for step in uncertain).union(*(measure.nodes for measure in measures))
        self._distances = self._distances_from(names)
        self._wanted = np.concatenate([np.ones(self.setting.stated.size, bool), columns])

    def _pass(self, count: int) -> bool:
        """Returns whether it was made in time."""
        longest = 2 ** int(math.log2(max(1, (self._sweeps + count) // VISITS)))
        periods = np.minimum(_periods(self._distances), longest).astype(np.int32)
        order, plan = np.argsort(periods, kind="stable"), self.sweeper.plan
        plan = plan._replace(blocks=plan.blocks[order], periods=periods[order])
        work = partial(advanced, replace(self.sweeper, plan=plan, deadline=self.budget.deadline), count, self._sweeps)
        pieces, results = zip(self.chains, self.budget.seeds(len(self.chains)), strict=True), []
        try:
            with explaining(self.setting):
                for result in parallel.mapped(work, pieces, self.budget.executor):
                    results.append(result)
                    self.budget.report(count)
        except OutOfTime:
            return False
        self.chains, tallies = map(list, zip(*results, strict=True))
        self._passes.append(Tally.joined(tallies))
        self._sweeps += count
        return True

    def extend(self, growth: float) -> None:
        left = math.ceil(max(growth, 0.1) * self.tally.counts[0])
        while left > 0:
            last = self._passes[-1]
            most = max(FIRST_SWEEPS, int(WORK_PER_PASS * last.paths / last.work))
            if not self._pass(count := math.ceil(left / math.ceil(left / most))):
                break
            left -= count
        self._sum_up()

    def _sum_up(self) -> None:
        while self._sweeps - sum(each.counts[0] for each in self._passes[1:]) <= BURN_IN * self._sweeps:
            del self._passes[0]
        self.tally = Tally.joined(self._passes, fused=True)

    def _r_hats(self) -> Array:
        """The root of all the variance over that within the chains, for each column that is still wanted."""
        total, between = self.tally.variances, self.tally.means.var(axis=0)
        varies = (self.tally.lowest < self.tally.highest) & (total > 0) & self._wanted
        within = np.maximum(total - between, 1e-12 * total)
        return np.sqrt(np.divide(total, within, out=np.ones(total.size), where=varies))

    @property
    def r_hat(self) -> float:
        return float(self._r_hats().max(initial=1.0))

    def doubtful(self) -> Array:
        high, count = self._r_hats() > R_HAT, self.setting.stated.size
        return high[count:] | high[:count].any() | (self._sweeps <= FEWEST_SWEEPS)

    def doubt(self) -> str:
        if self.r_hat <= R_HAT:
            return "" if self._sweeps > FEWEST_SWEEPS else NO_TIME
        return (
            f"the chains have not agreed after {self._sweeps:,} sweeps each: R-hat is {self.r_hat:.3g}, and should be "
            f"below {R_HAT}. Allow more time with a time limit, or try engine: simulation or engine: isolation"
        )

    def diagnostics(self) -> dict[str, float]:
        worth = self.tally.effective_sizes(self.setting.stated)[self._wanted].min(initial=self.tally.paths)
        return {"sweeps": self._sweeps * len(self.chains), "effective_samples": round(worth), "r_hat": self.r_hat}


def _periods(distances: Array) -> Array:
    """A block's hold on the answer fades with distance, so it is redrawn less often."""
    return 4 ** np.clip(distances - 1, 0, 10)
