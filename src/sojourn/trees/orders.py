"""The most probable histories of failure under evidence.

The chain is unfolded into a tree of histories, the promising ones first, and the evidence is followed on that. Each
history's probability is exact, and what they leave of 1 belongs to those that were not unfolded.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from sojourn.engines.exact import expectations
from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.explored import ExploredSpace
from sojourn.engines.exact.explorer import Explorer, Rows
from sojourn.engines.exact.likelihood import log_likelihood
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.posterior import Impossible, Posterior
from sojourn.engines.exact.solver import Solver
from sojourn.engines.exact.space import Space
from sojourn.engines.exact.structure import moving_effects
from sojourn.evidence.actions import Effect, restricted
from sojourn.evidence.compiling import compile_timeline
from sojourn.markov.operators import Edges, Operator
from sojourn.model.expressions import Apply, Array, Number, Values
from sojourn.model.symbolic import in_state, sum_of

MAX_SETS = 2000
MAX_STEPS = 30_000
"""Every event's failure is tried from every set, so a larger tree gets fewer sets."""
MAX_STATES = 500_000
MAX_UNFOLDED = 20_000
MAX_COST = 30.0

History = tuple[tuple[str, ...], ...]
"""For each jump or action that took any down, the elements that it did."""


def histories(
    engine: ExactEngine, chances: Mapping[str, float], top: str, now: float, log_evidence: float
) -> dict[History, float]:
    """`chances` are the probabilities that the events are down now, which guide the search."""
    odds = {event: chance / (1 - chance) if chance < 0.5 else 1.0 for event, chance in chances.items()}
    costs = {event: -math.log(max(ratio, math.exp(-MAX_COST))) for event, ratio in odds.items()}
    sums = np.zeros(1)
    for cost in costs.values():
        sums = np.sort(np.r_[sums, sums + cost + 1e-3])[: min(MAX_SETS, 1 + MAX_STEPS // len(costs))]
    spent = sum_of(Apply("*", (Number(c + 1e-3), Apply("count", (in_state(e, 1),)))) for e, c in costs.items())
    beyond = Apply(">", (spent, Number(sums[-1] + 1e-6)))

    nodes = engine.structure.ancestors([top]) | engine.structure.observed
    model, actions, parameters = engine.model.restricted_to(nodes), restricted(engine.actions, nodes), engine.parameters
    effects = moving_effects(model, [action.effect for action in actions])
    base = ExploredSpace(Explorer(model, effects, parameters, beyond, MAX_STATES))
    space = _Unfolded(base, {**costs, top: costs.get(top, 0.0)}, beyond.evaluate(base.columns, {}))
    moments = compile_timeline(model, parameters, engine.observations, actions)

    def chances_now(posterior: Posterior[Any]) -> Result:
        posterior.prepare()
        shares = expectations.distribution(posterior, space.labels, len(space.histories) + 1, np.array([now]), False)
        value = shares.value[0] * math.exp(log_likelihood(posterior).value[0] - log_evidence)
        return Result(value, shares.error[0], np.ones(1))

    try:
        found = Solver(space, parameters, moments, engine.options, len(moments)).solve(chances_now).value
    except Impossible:
        return {}
    return {history: chance for history, chance in zip(space.histories, found.tolist(), strict=False) if chance > 0}


class _Unfolded(Space):
    """States are a history and a state of the base. One more, the last, takes in all other histories."""

    def __init__(self, base: ExploredSpace, costs: Mapping[str, float], beyond: Array) -> None:
        self.base, self.names = base, list(costs)
        self.beyond = np.broadcast_to(beyond, base.size).tolist()
        packed = np.packbits(np.stack([base.columns[name] for name in costs], axis=1), axis=1, bitorder="little")
        self.down = [int.from_bytes(row.tobytes(), "little") for row in packed]
        self.onward: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for links in (base.timed, *base.acted.values()):
            for source, target in zip(links.sources.tolist(), links.targets.tolist(), strict=True):
                self.onward[source].append((target, self.down[target] & ~self.down[source]))
        self.histories: list[History] = []
        self.numbers: dict[tuple[int, int], int] = {}
        self.extensions: dict[tuple[int, int], int] = {}
        """A history, or -1 for the start, and what then goes down, to the longer history."""
        self._unfold(costs)
        self.labels, self.origins = np.array([*self.numbers, (len(self.histories), 0)]).T
        rows = np.stack([base.columns[name] for name in base.model.nodes], axis=1)
        super().__init__((self.labels.size,), Rows(rows[self.origins], base.model.position))

    def _unfold(self, costs: Mapping[str, float]) -> None:
        heap: list[tuple[float, int, int, int, set[int]]] = []
        order = count()

        def offer(cost: float, earlier: int, arrivals: Sequence[tuple[int, int]]) -> None:
            groups = defaultdict(set)
            for state, failed in arrivals:
                groups[failed].add(state)
            for failed, states in groups.items():
                total = cost + sum(costs[name] for name in self._named(failed))
                heapq.heappush(heap, (total, next(order), earlier, failed, states))

        offer(0.0, -1, [(state, self.down[state]) for state in self.base.start.targets.tolist()])
        while heap and len(self.numbers) < MAX_UNFOLDED:
            cost, _, earlier, failed, states = heapq.heappop(heap)
            waiting, leaving = list(states), []
            for state in waiting:
                for target, more in self.onward[state]:
                    if more:
                        leaving.append((target, more))
                    elif target not in states:
                        states.add(target)
                        waiting.append(target)
            if any(self.beyond[state] for state in states):
                continue
            history = (*(self.histories[earlier] if earlier >= 0 else ()), *[self._named(failed)] * bool(failed))
            self.extensions[earlier, failed] = number = len(self.histories)
            self.histories.append(history)
            self.numbers.update({(number, state): len(self.numbers) + i for i, state in enumerate(waiting)})
            offer(cost + math.log(len(history) + 1), number, leaving)  # One set of failures has many orders.

    def _named(self, failed: int) -> tuple[str, ...]:
        names = []
        while failed:
            names.append(self.names[(failed & -failed).bit_length() - 1])
            failed &= failed - 1
        return tuple(names)

    def _number(self, history: int, failed: int, state: int) -> int:
        longer = self.extensions.get((history, failed), -1) if failed or history < 0 else history
        return self.numbers.get((longer, state), len(self.numbers))

    def initial(self, parameters: Values) -> Array:
        start = self.base.initial(parameters)
        numbers = [self._number(-1, self.down[state], state) for state in np.flatnonzero(start).tolist()]
        return np.bincount(numbers, start[start != 0], self.size)

    def action(self, effect: Effect, parameters: Values) -> Operator:
        return self._lifted(self.base.action(effect, parameters).edges(), [(self.size - 1, self.size - 1, 1.0)])

    def _jumps(self, parameters: Values) -> Operator:
        return self._lifted(self.base.jumps(parameters).edges(), [])

    def _lifted(self, edges: Edges, of_the_last: list[tuple[int, int, float]]) -> Edges:
        leaving = defaultdict(list)
        for source, target, rate in zip(edges.sources.tolist(), edges.targets.tolist(), edges.rates, strict=True):
            leaving[source].append((target, self.down[target] & ~self.down[source], rate))
        found = [
            (number, self._number(history, failed, target), rate)
            for (history, state), number in self.numbers.items()
            for target, failed, rate in leaving[state]
        ]
        sources, targets, rates = np.array(found + of_the_last).reshape(-1, 3).T
        return Edges((self.size, self.size), sources.astype(np.int32), targets.astype(np.int32), rates.copy())
