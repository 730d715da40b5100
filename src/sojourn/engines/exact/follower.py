"""One set of nodes under evidence that arrives over time."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import TypeVar

from sojourn.engines.exact.explorer import deciding_parameters
from sojourn.engines.exact.solver import Solver
from sojourn.engines.exact.spaces import Spaces
from sojourn.engines.exact.structure import Nodes, moving_effects
from sojourn.engines.protocol import Options
from sojourn.evidence.actions import Action, restricted
from sojourn.evidence.compiling import compile_timeline
from sojourn.evidence.observations import Observation
from sojourn.model.expressions import Expression, Values

T = TypeVar("T")

EXPECTED_STEPS = 10**6

_end, _time = attrgetter("end"), attrgetter("time")


class Ledger:
    """Observations and actions in order of time, so that the latest are found without reading the rest."""

    def __init__(self, parameters: Values) -> None:
        self.observations: list[Observation] = []
        self.actions: list[Action] = []
        self._in_force = [parameters]
        """Before each action, as far as has been needed."""

    def insert(self, observations: Sequence[Observation], actions: Sequence[Action]) -> float:
        """Returns the time from which the timeline changes."""
        since = min([o.start for o in observations] + [a.time for a in actions])
        if actions:  # An action changes how the intervals that it falls in are held.
            since = min([since, *(o.start for o in self.ending_from(since))])
        for observation in observations:
            insort(self.observations, observation, key=_end)
        for action in actions:
            insort(self.actions, action, key=_time)
        del self._in_force[self._acted_before(since) + 1 :]
        return since

    def remove(self, observations: Sequence[Observation], actions: Sequence[Action], since: float) -> None:
        _remove(self.observations, observations, bisect_left(self.observations, since, key=_end))
        _remove(self.actions, actions, self._acted_before(since))
        del self._in_force[self._acted_before(since) + 1 :]

    def ending_from(self, time: float) -> list[Observation]:
        return self.observations[bisect_left(self.observations, time, key=_end) :]

    def actions_from(self, time: float) -> list[Action]:
        return self.actions[self._acted_before(time) :]

    def parameters_before(self, time: float) -> Values:
        count = self._acted_before(time)
        for action in self.actions[len(self._in_force) - 1 : count]:
            self._in_force.append(self._in_force[-1].replacing(action.effect.settings))
        return self._in_force[count]

    def _acted_before(self, time: float) -> int:
        return bisect_left(self.actions, time, key=_time)


def _remove(items: list[T], unwanted: Sequence[T], first: int) -> None:
    identities = set(map(id, unwanted))
    items[first:] = [item for item in items[first:] if id(item) not in identities]


class Follower:
    """New evidence replaces the timeline only from its own start, so it costs what lies after that and no more."""

    def __init__(
        self, spaces: Spaces, nodes: Nodes, parameters: Values, options: Options, stop: Expression | None
    ) -> None:
        self.spaces = spaces
        self.nodes = nodes
        self.model = spaces.model.restricted_to(nodes)
        self.parameters = parameters
        self.options = options
        self.stop = stop
        self.ledger = Ledger(parameters)
        self.effects = moving_effects(self.model, ())
        self.solver = self._new_solver()
        self.offered = 0, 0

    @contextmanager
    def caught_up(self, observations: list[Observation], actions: list[Action]) -> Iterator[Solver]:
        """Take what is new in these growing lists and concerns the nodes. If the block fails, give it back."""
        seen = [o for o in observations[self.offered[0] :] if o.node in self.nodes]
        done = restricted(actions[self.offered[1] :], self.nodes)
        before = self.solver, self.effects, self.offered
        since = self.ledger.insert(seen, done) if seen or done else None
        try:
            self.offered = len(observations), len(actions)
            if done and self._moves_anew(done):
                self.solver = self._new_solver()
            elif since is not None:
                self._recompile(since)
            yield self.solver
        except BaseException:
            self.solver, self.effects, self.offered = before
            if since is not None:
                self.ledger.remove(seen, done, since)
                self._recompile(since)
            raise

    def _moves_anew(self, actions: Sequence[Action]) -> bool:
        """Note the effects of new actions, and say whether they call for another space."""
        if self.spaces.counts_actions:
            self.effects = tuple(action.effect for action in self.ledger.actions)
            return True
        known, effects = self.effects, [*self.effects, *(action.effect for action in actions)]
        if deciding_parameters(self.model, effects) != deciding_parameters(self.model, known):
            effects = [action.effect for action in self.ledger.actions]
        self.effects = moving_effects(self.model, effects)
        return self.effects != known

    def _new_solver(self) -> Solver:
        space = self.spaces.of(self.nodes, self.effects, self.parameters, self.options.representation, self.stop)
        moments = compile_timeline(self.model, self.parameters, self.ledger.observations, self.ledger.actions)
        return Solver(space, self.parameters, moments, self.options, EXPECTED_STEPS)

    def _recompile(self, since: float) -> None:
        observations = self.ledger.ending_from(since)
        actions = self.ledger.actions_from(min([since, *(o.start for o in observations)]))
        moments = compile_timeline(self.model, self.ledger.parameters_before(since), observations, actions, since)
        self.solver.posterior.replace_from(bisect_left(self.solver.posterior.times, since), moments)
