"""Evidence and actions as engines see them: moments at which events apply, and the stretches between."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeGuard

from sojourn.evidence.actions import Effect
from sojourn.evidence.observations import Alternatives, Observation
from sojourn.model.expressions import InStates, Values
from sojourn.model.nodes import Jump


@dataclass(frozen=True)
class Label:
    """Remembers which alternative of an interval holds: with label k, the node stays within `sets[k]`."""

    node: str
    sets: tuple[frozenset[int], ...]

    @property
    def size(self) -> int:
        return len(self.sets)


@dataclass(frozen=True)
class Flag:
    """Remembers whether the jump has happened. With `once`, it may not happen again."""

    jump: Jump
    once: bool
    size = 2


Memory = Label | Flag


@dataclass(frozen=True)
class Stretch:
    """What holds from one moment to the next. A state of the stretch is a value of each memory and a joint state."""

    parameters: Values
    allowed: frozenset[InStates] = frozenset()
    banned: frozenset[Jump] = frozenset()
    memories: tuple[Memory, ...] = ()

    @property
    def is_free(self) -> bool:
        return not (self.allowed or self.banned or self.memories)

    @cached_property
    def layers(self) -> tuple[int, ...]:
        return tuple(memory.size for memory in self.memories)


@dataclass(frozen=True)
class Event:
    causes: tuple[Observation, ...] = field(compare=False)
    """The observations to blame if no path gets through."""


@dataclass(frozen=True)
class Weigh(Event):
    """Weights each path by the alternative that it meets. With `labelled`, a new last memory records which."""

    node: str
    alternatives: Alternatives
    labelled: bool = False


@dataclass(frozen=True)
class Force(Event):
    """One jump that is all of `jumps`, under the bans and flags of `stretch`. Paths are weighted by its rate."""

    jumps: frozenset[Jump]
    stretch: Stretch


@dataclass(frozen=True)
class Watch(Event):
    """Adds a last memory, a flag that is not yet set."""


@dataclass(frozen=True)
class Forget(Event):
    """Drops one of the memories, whose sizes are `layers`. A flag must have been set."""

    layers: tuple[int, ...]
    position: int
    is_flag: bool


@dataclass(frozen=True)
class Act(Event):
    effect: Effect
    parameters: Values


@dataclass(frozen=True)
class Confine(Event):
    """Drops the paths that a forced jump or an action took out of the states that the stretch allows."""

    stretch: Stretch


@dataclass(frozen=True)
class Moment:
    """The events apply in order at `time`, and the stretch holds from then until the next moment."""

    time: float
    events: tuple[Event, ...]
    stretch: Stretch


def is_uncertain(event: Event) -> TypeGuard[Weigh]:
    return isinstance(event, Weigh) and event.alternatives.stated
