"""The exact engine for evidence that arrives over time."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, TypeVar

from sojourn.document.item import collecting
from sojourn.engines.exact.engine import Options, answered
from sojourn.engines.exact.explorer import deciding_parameters
from sojourn.engines.exact.measures import compute
from sojourn.engines.exact.solver import Solver, prepared
from sojourn.engines.exact.space import Space
from sojourn.engines.exact.spaces import Spaces
from sojourn.engines.exact.structure import Nodes, moving_effects
from sojourn.evidence.actions import Action, Effect, check_settings
from sojourn.evidence.compiling import compile_timeline
from sojourn.evidence.observations import Observation
from sojourn.markov.numbers import Estimate
from sojourn.model.expressions import Values
from sojourn.queries.questions import Query

T = TypeVar("T")

EXPECTED_STEPS = 10**6

_end, _time = attrgetter("end"), attrgetter("time")


class Snapshot(Sequence[T]):
    """A list that only ever grows, as it is now. A copy would cost as much as the history is long."""

    def __init__(self, items: list[T]) -> None:
        self._items, self._count = items, len(items)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._count)[index]
        return [self._items[i] for i in chosen] if isinstance(chosen, range) else self._items[chosen]


class OnlineEngine:
    """New evidence replaces the timeline only from its own start, so it costs what lies after that and no more."""

    def __init__(self, spaces: Spaces, nodes: Nodes, parameters: Values, options: Options) -> None:
        self.spaces = spaces
        self.nodes = nodes
        self.model = spaces.model.restricted_to(nodes)
        self.parameters = parameters
        self.options = options
        self.observations: list[Observation] = []
        self.actions: list[Action] = []
        self.effects: tuple[Effect, ...] = ()
        self._arrived: tuple[list[Observation], list[Action]] = [], []
        self.solver = self._new_solver(parameters)

    def history(self) -> tuple[Sequence[Observation], Sequence[Action]]:
        """What has been taken so far, in order of arrival. Later additions do not change it."""
        return Snapshot(self._arrived[0]), Snapshot(self._arrived[1])

    def add(self, observations: Sequence[Observation], actions: Sequence[Action]) -> None:
        """Take all of these, or if that fails, none."""
        if not (observations or actions):
            return
        solver, effects = self.solver, self.effects
        since = min([o.start for o in observations] + [a.time for a in actions])
        if actions:  # An action changes how the intervals that it falls in are held.
            since = min([since, *(o.start for o in self._ending_from(since))])
        for observation in observations:
            insort(self.observations, observation, key=_end)
        for action in actions:
            insort(self.actions, action, key=_time)
        try:
            if actions:
                self._admit(actions, since)
            if self._space(self.parameters) is solver.posterior.chain.space:
                self._recompile(since)
            else:
                self.solver = self._new_solver(self.parameters)
            self.solver.solve(prepared)
        except BaseException:
            _remove(self.observations, observations, bisect_left(self.observations, since, key=_end))
            _remove(self.actions, actions, bisect_left(self.actions, since, key=_time))
            self.solver, self.effects = solver, effects
            self._recompile(since)
            raise
        self._arrived[0].extend(observations)
        self._arrived[1].extend(actions)

    def answer(self, query: Query) -> Estimate:
        solver = self._new_solver(self.parameters.replacing(query.settings)) if query.settings else self.solver
        uncertain = [event.causes[0] for _, event in solver.posterior.uncertain]
        return answered(
            query,
            self.options.tolerance,
            uncertain,
            lambda points: solver.solve(lambda posterior: compute(self.model, posterior, query.measure, points)),
        )

    def _admit(self, actions: Sequence[Action], since: float) -> None:
        with collecting() as faults:
            check_settings(self.model, self._parameters_before(since), self._actions_from(since), faults)
        effects = [*self.effects, *(action.effect for action in actions)]
        if deciding_parameters(self.model, effects) != deciding_parameters(self.model, self.effects):
            effects = [action.effect for action in self.actions]
        self.effects = moving_effects(self.model, effects)

    def _parameters_before(self, time: float) -> Values:
        posterior = self.solver.posterior
        earlier = bisect_left(posterior.times, time)
        return posterior.moments[earlier - 1].stretch.parameters if earlier else self.parameters

    def _actions_from(self, time: float) -> list[Action]:
        return self.actions[bisect_left(self.actions, time, key=_time) :]

    def _ending_from(self, time: float) -> list[Observation]:
        return self.observations[bisect_left(self.observations, time, key=_end) :]

    def _space(self, parameters: Values) -> Space:
        return self.spaces.of(self.nodes, self.effects, parameters, self.options.representation)

    def _new_solver(self, parameters: Values) -> Solver:
        moments = compile_timeline(self.model, parameters, self.observations, self.actions)
        return Solver(
            self._space(parameters), parameters, moments, self.options.tolerance, self.options.dense, EXPECTED_STEPS
        )

    def _recompile(self, since: float) -> None:
        observations = self._ending_from(since)
        actions = self._actions_from(min([since, *(o.start for o in observations)]))
        moments = compile_timeline(self.model, self._parameters_before(since), observations, actions, since)
        self.solver.posterior.replace_from(bisect_left(self.solver.posterior.times, since), moments)


def _remove(items: list[T], unwanted: Sequence[T], first: int) -> None:
    identities = set(map(id, unwanted))
    items[first:] = [item for item in items[first:] if id(item) not in identities]
