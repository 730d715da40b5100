"""The kinds of observation, and their reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from typing import Any, Literal

from sojourn.document import schema
from sojourn.document.item import Item, each
from sojourn.errors import Place, listed
from sojourn.evidence.times import read_time, read_window, shown
from sojourn.model.expressions import Array
from sojourn.model.nodes import Jump
from sojourn.model.rules import ROUNDING, SUM_TOLERANCE
from sojourn.model.scope import Scope


@dataclass(frozen=True)
class Alternatives:
    """Sets of a node's states, one of which holds. A plain observation has just one."""

    sets: tuple[frozenset[int], ...]
    weights: tuple[float, ...] = (1.0,)
    stated: bool = False
    """Whether the weights are posterior probabilities (Jeffrey's rule) rather than likelihoods."""

    @cached_property
    def support(self) -> frozenset[int]:
        return reduce(or_, self.sets)


@dataclass(frozen=True, eq=False)
class Observation:
    node: str
    start: float
    end: float
    claim: str
    """What was seen, in words, such as "is up"."""
    place: Place

    @property
    def is_uncertain(self) -> bool:
        """Whether it follows Jeffrey's rule."""
        return any(isinstance(value, Alternatives) and value.stated for value in vars(self).values())

    def __str__(self) -> str:
        when = (
            f"at {shown(self.start)}" if self.start == self.end else f"during [{shown(self.start)}, {shown(self.end)}]"
        )
        return f"{self.node} {self.claim} {when}"


@dataclass(frozen=True, eq=False)
class Point(Observation):
    alternatives: Alternatives
    reading: str = ""
    """The noisy node whose table gave the weights, if one did."""
    shown: Alternatives | None = None
    """What that node showed, with which the weights can follow the parameters."""
    slopes: Mapping[str, Array | None] = field(default_factory=dict)
    """Of the weights, by that table's parameters. None if one would revive a state that the weights rule out."""


@dataclass(frozen=True, eq=False)
class Interval(Observation):
    """One of the alternatives holds throughout."""

    alternatives: Alternatives


@dataclass(frozen=True, eq=False)
class Transition(Observation):
    jump: Jump
    before: Alternatives | None
    after: Alternatives | None


@dataclass(frozen=True, eq=False)
class Window(Observation):
    """Jumps at unknown times, after the start and up to the end."""

    jump: Jump
    count: Literal["one", "some", "none"]


_Common = tuple[str, float, float, str, Place]


def read_observation(scope: Scope, item: Item) -> Observation:
    fields = item.fields(schema.OBSERVATION)
    lasting = item.exactly_one(fields, "at", "during") == "during"
    node, (start, end) = item.together(
        lambda: scope.node(fields["node"]),
        lambda: read_window(fields["during"]) if lasting else (read_time(fields["at"]),) * 2,
    )
    common = (node, start, float(end), _claim(fields), item.place)
    if lasting or "likelihood" not in fields:
        item.forbid(fields, ["reading"], "goes only with 'likelihood' and 'at'")
    if "reading" not in fields:
        item.forbid(fields, ["shown"], "goes only with 'reading'")
    if fields.keys().isdisjoint(("is", "is_not", "likelihood")):
        return _window(scope, item, fields, common) if lasting else _transition(scope, item, fields, common)
    key = item.exactly_one(fields, "is", "is_not", "likelihood")
    item.forbid(fields, ("from", "to", "jumps"), f"does not go with '{key}'; make the jump an observation of its own")
    alternatives = _alternatives(scope, node, key, fields[key])
    if lasting:
        return Interval(*common, alternatives)
    reading = scope.node(fields["reading"]) if "reading" in fields else ""
    showed = _alternatives(scope, reading, "likelihood", fields["shown"]) if "shown" in fields else None
    return Point(*common, alternatives, reading, showed)


def _alternatives(scope: Scope, node: str, key: str, item: Item) -> Alternatives:
    if key == "likelihood" or item.is_mapping:
        weights = _weights(scope, node, item, probabilities=key != "likelihood")
        sets = [frozenset([state]) for state in weights]
    else:
        weights, sets = {0: 1.0}, [scope.state_set(node, item)]
    if key == "is_not":
        sets = [scope.state_set(node, None) - excluded for excluded in sets]
    return Alternatives(tuple(sets), tuple(weights.values()), stated=item.is_mapping and key != "likelihood")


def _weights(scope: Scope, node: str, item: Item, probabilities: bool) -> dict[int, float]:
    def read(entry: Item) -> float:
        return weight if (weight := entry.number()) >= 0 else entry.fail(f"{entry.text()} is negative")

    entries = scope.by_state(node, item)
    weights = dict(zip(entries, each(read, entries.values()), strict=True))
    total = sum(weights.values())
    if probabilities and abs(total - 1) > SUM_TOLERANCE + ROUNDING:
        item.fail(f"the probabilities sum to {total:.6g}, not to 1; weights of a noisy reading go under 'likelihood'")
    if total == 0:
        item.fail("at least one state needs a positive weight")
    return {state: weight / total if probabilities else weight for state, weight in weights.items() if weight > 0}


def _transition(scope: Scope, item: Item, fields: Mapping[str, Item], common: _Common) -> Transition:
    node = common[0]
    item.forbid(fields, ["jumps"], "needs a window, 'during', in place of 'at'")
    if "from" not in fields and "to" not in fields:
        item.fail("say what was seen: 'is', 'is_not', 'likelihood', or a jump with 'from' or 'to'")
    uncertain = {
        key: _alternatives(scope, node, key, fields[key]) for key in ("from", "to") if _is_mapping(fields, key)
    }
    if len(uncertain) == 2:
        item.fail("only one of 'from' and 'to' may give probabilities")
    jump = scope.jump(node, item, {key: field for key, field in fields.items() if key not in uncertain})
    before, after = uncertain.get("from"), uncertain.get("to")
    jump = Jump(node, before.support if before else jump.sources, after.support if after else jump.targets)
    return Transition(*common, jump, before, after)


def _window(scope: Scope, item: Item, fields: Mapping[str, Item], common: _Common) -> Window:
    node, start, end, *_ = common
    if fields.keys().isdisjoint(("from", "to", "jumps")):
        item.fail("say what was seen: 'is', 'is_not', 'likelihood', or a jump with 'from', 'to' or 'jumps'")
    if _is_mapping(fields, "from") or _is_mapping(fields, "to"):
        item.fail("a jump may have uncertain states ('at') or an uncertain time ('during'), but not both")
    count: Any = fields["jumps"].choice("count", ("some", "none")) if "jumps" in fields else "one"
    if start == end and count != "none":
        item.fail(f"a window of no length holds no jump; for a jump at {shown(start)}, use 'at'")
    return Window(*common, scope.jump(node, item, fields), count)


def _is_mapping(fields: Mapping[str, Item], key: str) -> bool:
    return key in fields and fields[key].is_mapping


def _claim(fields: Mapping[str, Item]) -> str:
    def words(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + listed(f"{key}: {entry}" for key, entry in value.items()) + "}"
        return "[" + listed(map(str, value)) + "]" if isinstance(value, list) else str(value)

    for key, verb in (("is", "is"), ("is_not", "is not"), ("likelihood", "has likelihood")):
        if key in fields:
            return f"{verb} {words(fields[key].value)}"
    count = fields["jumps"].value if "jumps" in fields else ""
    verb = "never jumps" if count == "none" else "jumps at least once" if count else "jumps"
    return " ".join([verb, *(f"{key} {words(fields[key].value)}" for key in ("from", "to") if key in fields)])
