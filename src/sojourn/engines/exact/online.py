"""The exact engine for evidence that arrives over time."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any, TypeVar

from sojourn.document.item import collecting
from sojourn.engines.exact.engine import ExactEngine, answered
from sojourn.engines.exact.follower import Follower, Ledger
from sojourn.engines.exact.solver import Solver, prepared
from sojourn.engines.exact.space import Recent
from sojourn.engines.exact.structure import Nodes, jumping_together
from sojourn.engines.protocol import Options, Problem, Reply
from sojourn.evidence.actions import Action, check_settings
from sojourn.evidence.observations import Observation
from sojourn.model.expressions import Expression, Values
from sojourn.queries.questions import Query

T = TypeVar("T")


class Snapshot(Sequence[T]):
    """A list that only ever grows, as it is now. A copy would cost as much as the history is long."""

    def __init__(self, items: list[T]) -> None:
        self._items, self._count = items, len(items)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._count)[index]
        return [self._items[i] for i in chosen] if isinstance(chosen, range) else self._items[chosen]


class OnlineEngine(ExactEngine):
    """Splits questions into parts as its base does, and brings a part up to date when it is next needed."""

    observations: list[Observation]
    actions: list[Action]

    def __init__(self, problem: Problem, options: Options) -> None:
        super().__init__(problem, options)
        self.observations, self.actions = [], []
        self.ledger = Ledger(self.parameters)
        self._uncertain: list[Observation] = []
        self._followers = Recent(8 + 2 * len(self.model.nodes) if self.reduces else 1)

    @property
    def now(self) -> float:
        return self.ledger.observations[-1].end if self.observations else 0.0

    def history(self) -> tuple[Sequence[Observation], Sequence[Action]]:
        """What has been taken so far, in order of arrival. Later additions do not change it."""
        return Snapshot(self.observations), Snapshot(self.actions)

    def add(self, observations: Sequence[Observation], actions: Sequence[Action]) -> None:
        """Take all of these, or if that fails, none."""
        if not (observations or actions):
            return
        seen, done = len(self.observations), len(self.actions)
        since = self.ledger.insert(observations, actions)
        try:
            self.observations += observations
            self.actions += actions
            self._admit(observations, actions, since)
        except BaseException:
            self.ledger.remove(observations, actions, since)
            del self.observations[seen:], self.actions[done:]
            raise
        self._uncertain += [observation for observation in observations if observation.is_uncertain]
        self._checked = {self.parameters}

    def _admit(self, observations: Sequence[Observation], actions: Sequence[Action], since: float) -> None:
        parameters, later = self.ledger.parameters_before(since), self.ledger.actions_from(since)
        if actions:
            with collecting() as faults:
                check_settings(self.model, parameters, later, faults)
        ties = jumping_together(self.model, parameters, self.ledger.ending_from(since), later) if self.reduces else ()
        structure = self.structure.extended(observations, actions, ties)
        parts = structure.observed_parts if self.reduces else [self.whole]
        touched = (structure.observed_part[observation.node] for observation in observations)
        with ExitStack() as taken:
            for part in dict.fromkeys(touched) if self.reduces and not actions else parts:
                taken.enter_context(self._caught_up(part, self.parameters)).solve(prepared)
        self.structure, self.observed_parts = structure, parts

    def answer(self, query: Query) -> Reply:
        return answered(query, self.options.tolerance, self._uncertain, partial(self._result, query))

    def solver(
        self, nodes: Nodes, parameters: Values, stop: Expression | None = None, watched: Nodes | None = None
    ) -> Solver:
        """Later evidence may be about any node, so no states are merged."""
        with self._caught_up(nodes, parameters, stop) as solver:
            return solver

    def _caught_up(
        self, nodes: Nodes, parameters: Values, stop: Expression | None = None
    ) -> AbstractContextManager[Solver]:
        # What-ifs are kept apart, so that a sweep cannot push out the parts that follow the evidence.
        kept = self._followers if parameters == self.parameters else self._solvers
        follower = kept.get(
            (nodes, parameters, stop), lambda: Follower(self.spaces, nodes, parameters, self.options, stop)
        )
        return follower.caught_up(self.observations, self.actions)
