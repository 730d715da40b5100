"""What every engine is given, and what it gives back."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from sojourn.evidence.actions import Action
from sojourn.evidence.observations import Observation
from sojourn.markov.numbers import Array, Estimate, Tolerance
from sojourn.model.reading import Definition
from sojourn.queries.questions import Query

if TYPE_CHECKING:
    from sojourn.engines.exact.spaces import Spaces

Representation = Literal["auto", "dense", "sparse", "factored", "stiff"]

EXACT_ENGINES = ("auto", "exact", "gspn")


@dataclass(frozen=True)
class Options:
    engine: str = "auto"
    relative: float | None = None
    """The tolerance, if the user gave one."""
    absolute: float = 0.0
    seed: int | None = None
    time_limit: float = math.inf
    """Seconds for each query, in engines that work until they meet the tolerance."""
    memory: float = math.inf
    """Bytes."""
    executor: Executor | None = None
    """Where independent pieces of work run. None stands for threads."""
    cluster_size: int | None = None
    """The most nodes that the isolation engine may solve together."""
    representation: Representation = "auto"
    """Any but auto also solves the whole model as it stands, with no reduction."""

    @property
    def tolerance(self) -> Tolerance:
        default = 1e-8 if self.engine in EXACT_ENGINES else 1e-2
        return Tolerance(default if self.relative is None else self.relative, self.absolute)


class Problem(NamedTuple):
    definition: Definition
    spaces: "Spaces"
    """The states explored so far, which all beliefs of one network share."""
    observations: Sequence[Observation] = ()
    actions: Sequence[Action] = ()


class Reply(NamedTuple):
    """Arrays have the shape of the query's points, and then an axis for any states."""

    value: Array
    error: Array
    engine: str
    gradient: Mapping[str, Estimate] | None = None
    caveat: str = ""
    """Why the error misses the tolerance, where the user's time limit allows that."""
    diagnostics: Mapping[str, float] | None = None
    states: Mapping[str, tuple[str, ...]] | None = None
    """The counts that a distribution covers, for the places of a net."""


class Engine(Protocol):
    """Made from a `Problem` and `Options`, without long work. It refuses by name what it cannot do.

    One that gains from knowing its queries in advance may have a method `expect`, which takes a list of them.
    """

    def answer(self, query: Query) -> Reply: ...

    def check(self) -> None:
        """Raise `InputError` if the evidence is impossible."""
