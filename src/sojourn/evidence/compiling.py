"""Observations and actions to a timeline. The order of things that happen at one time is decided here alone."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import and_

from sojourn.errors import InputError
from sojourn.evidence.actions import Action, Effect
from sojourn.evidence.observations import Alternatives, Interval, Observation, Point, Transition, Window
from sojourn.evidence.timeline import (
    Act,
    Confine,
    Event,
    Flag,
    Force,
    Forget,
    Label,
    Memory,
    Moment,
    Stretch,
    Watch,
    Weigh,
)
from sojourn.evidence.times import shown
from sojourn.model import counts
from sojourn.model.expressions import InStates, Values
from sojourn.model.nodes import Jump, Model


def compile_timeline(
    model: Model, parameters: Values, observations: Sequence[Observation], actions: Sequence[Action], since: float = 0.0
) -> list[Moment]:
    """The moments from `since` on, of which the first is at that time.

    `actions` are in order, and `parameters` hold just before `since`. Observations that end before `since` may be
    left out, and so may the actions before the earliest one that is not.
    """
    return list(_Compiler(model, parameters, observations, actions, since).moments())


@dataclass(frozen=True)
class _Constraint:
    """What an interval or a window imposes while it lasts."""

    observation: Interval | Window
    allowed: InStates | None = None
    banned: tuple[Jump, ...] = ()
    memory: Memory | None = None


class _Compiler:
    def __init__(
        self,
        model: Model,
        parameters: Values,
        observations: Sequence[Observation],
        actions: Sequence[Action],
        since: float,
    ) -> None:
        self.model = model
        self.parameters = parameters
        self.reach = cache(lambda effect: effect.reach(model))
        self.disturbances: dict[str, list[float]] = defaultdict(list)
        self.effects: dict[float, list[Effect]] = defaultdict(list)
        for time, effect in actions:
            self.effects[time].append(effect)
            for node in self.reach(effect):
                self.disturbances[node].append(time)
        self.beginning: dict[float, list[Observation]] = defaultdict(list)
        self.active: list[_Constraint] = []
        for observation in sorted(observations, key=lambda observation: observation.start):
            self.beginning[observation.start].append(observation)
            if isinstance(observation, Interval | Window) and observation.start < since <= observation.end:
                self.active.append(self.constraint(observation))
        times = {since, *self.effects, *self.beginning, *(observation.end for observation in observations)}
        self.times = sorted(time for time in times if time >= since)
        self.stretches: dict[Stretch, Stretch] = {}

    def moments(self) -> Iterator[Moment]:
        for time in self.times:
            new = self.beginning.get(time, [])
            events = [*self.jump(time, new), *self.points(new), *self.endings(time), *self.actions(time)]
            moved = [event for event in events if isinstance(event, Force | Act)]
            if moved and self.active:
                events.append(Confine(self.blamed(moved), self.stretch(self.active)))
            events += self.beginnings(new)
            yield Moment(time, tuple(events), self.stretch(self.active))

    def stretch(self, constraints: Sequence[_Constraint]) -> Stretch:
        stretch = Stretch(
            self.parameters,
            frozenset(c.allowed for c in constraints if c.allowed),
            frozenset(jump for c in constraints for jump in c.banned),
            tuple(c.memory for c in constraints if c.memory),
        )
        return self.stretches.setdefault(stretch, stretch)

    def constraint(self, observation: Interval | Window) -> _Constraint:
        """The cheapest form of the observation: a memory multiplies the states, so bans stand in where they can."""
        node = observation.node
        every = counts.every(self.model.nodes[node].states)
        times = self.disturbances[node]
        following = bisect_right(times, observation.start)
        disturbed = following < len(times) and times[following] < observation.end
        if isinstance(observation, Interval):
            sets, allowed = observation.alternatives.sets, InStates(node, observation.alternatives.support)
            if len(sets) == 1:
                return _Constraint(observation, allowed)
            if disturbed or any(len(states) > 1 for states in sets):
                return _Constraint(observation, memory=Label(node, sets))
            return _Constraint(observation, allowed, (Jump(node, every, every),))
        jump = observation.jump
        if observation.count == "none":
            return _Constraint(observation, banned=(jump,))
        if observation.count == "some":
            return _Constraint(observation, memory=Flag(jump, once=False))
        others = (Jump(node, every - jump.sources, every), Jump(node, jump.sources, every - jump.targets))
        if disturbed or jump.sources & jump.targets:
            return _Constraint(observation, banned=others, memory=Flag(jump, once=True))
        return _Constraint(observation, InStates(node, jump.sources | jump.targets), others)

    def jump(self, time: float, new: Sequence[Observation]) -> Iterator[Event]:
        seen = [observation for observation in new if isinstance(observation, Transition)]
        jumps: dict[Observation, Jump] = {transition: transition.jump for transition in seen}
        jumps.update(self.implied_jumps(time, new, {transition.node for transition in seen}))
        if not jumps:
            return
        yield from (Weigh((t,), t.node, t.before) for t in seen if t.before)
        # An interval excludes its end and a window includes it, so only windows ban a jump at their end.
        binding = [
            replace(
                c,
                allowed=None,
                banned=() if isinstance(c.observation, Interval) and c.observation.end == time else c.banned,
            )
            for c in self.active
        ]
        yield Force(tuple(jumps), frozenset(jumps.values()), self.stretch(binding))
        yield from (Weigh((t,), t.node, t.after) for t in seen if t.after)

    def implied_jumps(
        self, time: float, new: Sequence[Observation], seen: set[str]
    ) -> Iterator[tuple[Observation, Jump]]:
        ending = [
            c.observation for c in self.active if isinstance(c.observation, Interval) and c.observation.end == time
        ]
        changed = frozenset[str]().union(*map(self.reach, self.effects.get(time, ())))
        for node in dict.fromkeys(interval.node for interval in ending if interval.node not in seen):
            earlier = [interval.alternatives for interval in ending if interval.node == node]
            later = {
                observation: alternatives
                for observation in new
                if observation.node == node and (isinstance(observation, Point) or node not in changed)
                if (alternatives := _at_start(observation))
            }
            if not later:
                continue
            before = reduce(and_, (alternatives.support for alternatives in earlier))
            after = reduce(and_, (alternatives.support for alternatives in later.values()))
            culprit = next(
                (o for o, alternatives in later.items() if not before & alternatives.support), next(iter(later))
            )
            if not before & after:
                yield culprit, Jump(node, before, after)
            elif any(_excludes(before, other) for other in later.values()) or any(_excludes(after, e) for e in earlier):
                raise InputError.at(
                    culprit.place,
                    f"'{culprit}' begins where an interval of {node} ends, and only some of their alternatives "
                    f"agree, so {node} may or may not have jumped at {shown(time)}. Leave a gap between them, or "
                    "observe the jump",
                )

    def points(self, new: Sequence[Observation]) -> Iterator[Event]:
        return (Weigh((o,), o.node, o.alternatives) for o in new if isinstance(o, Point))

    def endings(self, time: float) -> Iterator[Event]:
        for constraint in [c for c in self.active if c.observation.end == time]:
            observation = constraint.observation
            if constraint.memory:
                remembered = [c for c in self.active if c.memory]
                layers = self.stretch(remembered).layers
                yield Forget((observation,), layers, remembered.index(constraint), isinstance(constraint.memory, Flag))
            if isinstance(observation, Window) and observation.count == "one":
                yield Weigh((observation,), observation.node, Alternatives((observation.jump.targets,)))
            self.active.remove(constraint)

    def actions(self, time: float) -> Iterator[Event]:
        for effect in self.effects.get(time, ()):
            self.parameters = self.parameters.replacing(effect.settings)
            if effect.do or not self.model.instant_parameters.isdisjoint(effect.settings):
                yield Act((), effect, self.parameters)

    def blamed(self, moved: Sequence[Force | Act]) -> tuple[Observation, ...]:
        """Who is to blame if what moved broke an interval: the jump, or else the intervals that the actions touch."""
        touched = frozenset[str]().union(*(self.reach(event.effect) for event in moved if isinstance(event, Act)))
        return (*moved[0].causes, *(c.observation for c in self.active if c.observation.node in touched))

    def beginnings(self, new: Sequence[Observation]) -> Iterator[Event]:
        for observation in new:
            if not isinstance(observation, Interval | Window):
                continue
            memory = None
            if observation.start < observation.end:
                self.active.append(self.constraint(observation))
                memory = self.active[-1].memory
            if alternatives := _at_start(observation):
                yield Weigh((observation,), observation.node, alternatives, labelled=isinstance(memory, Label))
            if isinstance(memory, Flag):
                yield Watch((observation,))


def _at_start(observation: Observation) -> Alternatives | None:
    """What the observation says about the state at its start."""
    if isinstance(observation, Point | Interval):
        return observation.alternatives
    if isinstance(observation, Window) and observation.count == "one":
        return Alternatives((observation.jump.sources,))
    return None


def _excludes(states: frozenset[int], alternatives: Alternatives) -> bool:
    return alternatives.stated and any(not states & other for other in alternatives.sets)
