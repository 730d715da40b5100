"""A network under evidence, all at once or as it arrives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

from sojourn import memory, progress
from sojourn.api.asking import Questions
from sojourn.api.builders import Entry
from sojourn.api.evidence import Evidence, Recorder
from sojourn.api.reading import read_checked_query, read_evidence
from sojourn.document.item import Item, collecting, plain
from sojourn.engines.choice import plan_for
from sojourn.engines.exact.online import OnlineEngine
from sojourn.engines.exact.spaces import Spaces
from sojourn.engines.gspn.engine import OnlineGspnEngine
from sojourn.engines.protocol import Options, Problem, Reply
from sojourn.engines.sensing import Sensing
from sojourn.evidence.actions import Action
from sojourn.evidence.readings import reweighed
from sojourn.model.reading import Definition
from sojourn.petri.model import NetModel
from sojourn.queries.plans import Plan
from sojourn.queries.questions import Query


class Belief(Questions):
    """A network given evidence, from `Network.given`. It reuses its work from one question to the next."""

    def __init__(self, problem: Problem, time_unit: str, options: Options) -> None:
        model, parameters = problem.definition.model, problem.definition.parameters
        problem = problem._replace(observations=reweighed(model, parameters, problem.observations, problem.actions))
        self._problem = problem
        self._options = options
        self._definition, _, self._observations, self._actions = problem
        self._time_unit = time_unit
        self._engines = Sensing(problem, options)

    def check(self) -> None:
        """Raise `InputError` if the evidence is impossible, or if instant moves never settle."""
        with progress.shown(), memory.capped(self._options.memory):
            self._engines.engine().check()

    def explain(self, query: Mapping[str, Any]) -> Plan:
        """What answering this query, written as in a study file, would take. It does no long work."""
        with collecting() as faults:
            read = read_checked_query(self._definition, Item(plain(query), faults))
        return self._plan(read)

    def _expect(self, queries: list[Query]) -> None:
        self._engines.expect(queries)

    def _plan(self, query: Query) -> Plan:
        with progress.shown(), memory.capped(self._options.memory):
            return plan_for(self._engines.engine(query), self._options, query)

    def _reply(self, query: Query) -> Reply:
        with memory.capped(self._options.memory):
            return self._engines.engine(query).answer(query)

    def _about(self, definition: Definition, actions: Sequence[Action] | None = None) -> "Belief":
        spaces = self._problem.spaces if definition.model is self._definition.model else Spaces(definition.model)
        problem = Problem(definition, spaces, self._observations, actions or self._actions)
        return Belief(problem, self._time_unit, self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        """Its work so far and its executor stay behind."""
        return Belief, (self._problem, self._time_unit, replace(self._options, executor=None))

    def __repr__(self) -> str:
        return f"<Belief given {len(self._observations)} observations and {len(self._actions)} actions>"


class Monitor(Questions, Recorder):
    """An online filter, from `Network.monitor`: give it observations as they come, and ask it anything in between.

    It takes evidence as `Evidence` does, but changes in place and returns itself. An observation costs only the part of
    the timeline after its start, however long the history. One that is refused leaves the monitor as it was.
    """

    def __init__(self, problem: Problem, time_unit: str, options: Options) -> None:
        self._definition = problem.definition
        self._time_unit = time_unit
        engine = OnlineGspnEngine if isinstance(problem.definition.model, NetModel) else OnlineEngine
        self._engine = engine(problem._replace(observations=(), actions=()), options)
        self._engine.add(problem.observations, problem.actions)
        self._observations, self._actions = self._engine.history()

    @property
    def now(self) -> float:
        """The latest time that any observation reaches."""
        return self._engine.now

    def add(self, evidence: Evidence) -> Self:
        """Take several observations and actions at once, as those that describe one jump must be."""
        return self._with(*(evidence if isinstance(evidence, Evidence) else Evidence(evidence)).to_dict().values())

    def _with(self, observations: list[Entry], actions: list[Entry]) -> Self:
        with collecting() as faults:
            document = Item(plain({"evidence": observations, "actions": actions}), faults)
            seen, done = read_evidence(self._definition, document, document.mapping(), continuing=True)
        model, parameters = self._definition.model, self._definition.parameters
        with progress.shown():
            self._engine.add(reweighed(model, parameters, seen, chain(self._actions, done)), done)
        self._observations, self._actions = self._engine.history()
        return self

    def _reply(self, query: Query) -> Reply:
        return self._about(self._definition)._reply(query) if query.sensitivity else self._engine.answer(query)

    def _about(self, definition: Definition, actions: Sequence[Action] | None = None) -> Belief:
        """Derivatives go back over the whole history, so following it online saves them nothing."""
        spaces = self._engine.spaces if definition.model is self._definition.model else Spaces(definition.model)
        problem = Problem(definition, spaces, list(self._observations), list(actions or self._actions))
        return Belief(problem, self._time_unit, self._engine.options)

    def __reduce__(self) -> tuple[Any, ...]:
        seen, done = list(self._observations), list(self._actions)
        problem = Problem(self._definition, Spaces(self._definition.model), seen, done)
        return Monitor, (problem, self._time_unit, self._engine.options)

    def __repr__(self) -> str:
        return f"<Monitor with {len(self._observations)} observations up to time {self.now:g}>"
