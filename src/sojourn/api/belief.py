"""A network under evidence, all at once or as it arrives."""

from collections.abc import Sequence
from typing import Self

from sojourn import progress
from sojourn.api.asking import Questions
from sojourn.api.builders import Entry
from sojourn.api.evidence import Evidence, Recorder
from sojourn.api.reading import read_evidence
from sojourn.document.item import Item, collecting, plain
from sojourn.engines.exact.engine import ExactEngine, Options
from sojourn.engines.exact.online import OnlineEngine
from sojourn.engines.exact.spaces import Spaces
from sojourn.evidence.actions import Action
from sojourn.evidence.observations import Observation
from sojourn.markov.numbers import Estimate
from sojourn.model.reading import Definition
from sojourn.queries.questions import Query


class Belief(Questions):
    """A network given evidence, from `Network.given`. It reuses its work from one question to the next."""

    def __init__(
        self,
        definition: Definition,
        spaces: Spaces,
        time_unit: str,
        observations: Sequence[Observation],
        actions: Sequence[Action],
        options: Options,
    ) -> None:
        self._definition = definition
        self._time_unit = time_unit
        self._observations = observations
        self._actions = actions
        self._engine = ExactEngine(spaces, definition.parameters, observations, actions, options)

    def check(self) -> None:
        """Raise `InputError` if the evidence is impossible, or if instant moves never settle."""
        with progress.shown():
            self._engine.check(self._definition.parameters)
            self._engine.check_settling()

    def _estimate(self, query: Query) -> Estimate:
        return self._engine.answer(query)

    def __repr__(self) -> str:
        return f"<Belief given {len(self._observations)} observations and {len(self._actions)} actions>"


class Monitor(Questions, Recorder):
    """An online filter, from `Network.monitor`: give it observations as they come, and ask it anything in between.

    It takes evidence as `Evidence` does, but changes in place and returns itself. An observation costs only the part of
    the timeline after its start, however long the history. One that is refused leaves the monitor as it was.
    """

    def __init__(self, definition: Definition, spaces: Spaces, time_unit: str, options: Options) -> None:
        self._definition = definition
        self._time_unit = time_unit
        self._engine = OnlineEngine(spaces, definition.parameters, options)
        self._observations, self._actions = self._engine.history()

    @property
    def now(self) -> float:
        """The latest time that any observation reaches."""
        return self._engine.now

    def add(self, evidence: Evidence) -> Self:
        """Take several observations and actions at once, as those that describe one jump must be."""
        return self._with(*evidence.to_dict().values())

    def _with(self, observations: list[Entry], actions: list[Entry]) -> Self:
        with collecting() as faults:
            document = Item(plain({"evidence": observations, "actions": actions}), faults)
            seen, done = read_evidence(self._definition, document, document.mapping(), continuing=True)
        with progress.shown():
            self._engine.add(seen, done)
        self._observations, self._actions = self._engine.history()
        return self

    def _estimate(self, query: Query) -> Estimate:
        return self._engine.answer(query)

    def __repr__(self) -> str:
        return f"<Monitor with {len(self._observations)} observations up to time {self.now:g}>"
