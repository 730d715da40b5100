"""The kinds of query, reduced to what engines compute, and their reading."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sojourn.document import schema
from sojourn.document.item import Item, each
from sojourn.errors import ComputationError, Place, listed
from sojourn.evidence.times import read_time, read_times, read_window, shown
from sojourn.model.expressions import ALWAYS, ONE, Array, Expression, Values
from sojourn.model.nodes import Model, RewardTerm
from sojourn.model.scope import Scope

MAX_ANSWER_SIZE = 50_000_000
MAX_JOINT_NODES = 32

OPTIONS = {
    "probability": ("at", "given"),
    "distribution": ("at", "given"),
    "mean": ("at", "given"),
    "time_in": ("during",),
    "transitions": ("during", "from", "to"),
    "throughput": ("at", "given", "from", "to"),
    "reach": ("during",),
    "time_until": ("after", "quantiles"),
    "reward": ("at", "given", "during"),
    "log_likelihood": (),
    "isolate": ("during",),
}


class InfiniteAnswer(ComputationError):
    """A derivative was asked of an answer that is infinite."""


@dataclass(frozen=True, eq=False)
class Measure:
    """What to compute. Its answer has the shape of its times or quantiles, followed by any states."""

    @property
    def nodes(self) -> frozenset[str]:
        return frozenset()

    @property
    def expressions(self) -> list[Expression]:
        terms = (part for term in getattr(self, "terms", ()) for part in (term.when, term.value))
        return [*terms, getattr(self, "condition", ALWAYS)]

    @property
    def points(self) -> Array:
        """The times or the quantile levels; a single 0 where there are none."""
        return getattr(self, "levels", getattr(self, "times", np.zeros(())))


@dataclass(frozen=True, eq=False)
class AtTimes(Measure):
    times: Array
    past: bool


@dataclass(frozen=True, eq=False)
class Probability(AtTimes):
    condition: Expression

    @property
    def nodes(self) -> frozenset[str]:
        return self.condition.nodes


@dataclass(frozen=True, eq=False)
class Distribution(AtTimes):
    of: tuple[str, ...]

    @property
    def nodes(self) -> frozenset[str]:
        return frozenset(self.of)


def _nodes_of(terms: tuple[RewardTerm, ...]) -> frozenset[str]:
    return frozenset[str]().union(*(term.nodes for term in terms))


@dataclass(frozen=True, eq=False)
class Mean(AtTimes):
    """The expected rate at which the terms accrue."""

    terms: tuple[RewardTerm, ...]

    @property
    def nodes(self) -> frozenset[str]:
        return _nodes_of(self.terms)


@dataclass(frozen=True, eq=False)
class Total(Measure):
    """The expected sum of the terms from `start` to each of `times`."""

    start: float
    times: Array
    terms: tuple[RewardTerm, ...]

    @property
    def nodes(self) -> frozenset[str]:
        return _nodes_of(self.terms)


@dataclass(frozen=True, eq=False)
class FirstPassage(Measure):
    start: float
    condition: Expression

    @property
    def nodes(self) -> frozenset[str]:
        return self.condition.nodes


@dataclass(frozen=True, eq=False)
class Reach(FirstPassage):
    times: Array


@dataclass(frozen=True, eq=False)
class MeanWait(FirstPassage):
    pass


@dataclass(frozen=True, eq=False)
class WaitQuantiles(FirstPassage):
    levels: Array


@dataclass(frozen=True, eq=False)
class LogLikelihood(Measure):
    pass


@dataclass(frozen=True, eq=False)
class Isolated(Measure):
    """A node's unconditional intensity matrix from `start` to each of `times`, or with no start in the long run."""

    node: str
    start: float | None
    times: Array
    place: Place

    @property
    def nodes(self) -> frozenset[str]:
        return frozenset([self.node])


@dataclass(frozen=True, eq=False)
class Query:
    measure: Measure
    kind: str
    title: str
    settings: Values
    place: Place
    sensitivity: tuple[str, ...] = ()
    """The parameters whose derivatives are wanted."""
    by_entry: bool = False
    """Whether they are wanted for every rate and table entry instead. Engines get those as parameters."""
    all_asked: bool = False
    """Whether no parameter was named, so that one which has no derivative may be left out."""


def read_query(model: Model, scope: Scope, item: Item) -> Query:
    fields = item.fields(schema.QUERY)
    kind = item.exactly_one(fields, *OPTIONS)
    allowed = (*OPTIONS[kind], "set", "sensitivity")
    item.forbid(
        fields, sorted(fields.keys() - {kind, *allowed}), f"does not go with '{kind}', which takes {listed(allowed)}"
    )
    measure, settings, (names, by_entry, all_asked) = item.together(
        lambda: _measure(model, scope, item, kind, fields),
        lambda: scope.settings(fields.get("set")),
        lambda: read_sensitivity(scope, fields["sensitivity"]) if "sensitivity" in fields else ((), False, False),
    )
    title = _title(kind, fields, measure, settings)
    return Query(measure, kind, title, Values(settings), item.place, names, by_entry, all_asked)


def read_sensitivity(scope: Scope, item: Item) -> tuple[tuple[str, ...], bool, bool]:
    """The last three fields of a `Query`. A model with no parameters has only its entries."""
    if not item.is_list and item.text() in ("all", "entries"):
        by_entry = item.text() == "entries" or not scope.continuous
        return () if by_entry else tuple(scope.continuous), by_entry, True

    def read(entry: Item) -> str:
        name = entry.choice("parameter", scope.parameters)
        return (
            name if name in continuous else entry.fail(f"{name} is a count, so it has no derivative; sweep it instead")
        )

    continuous = set(scope.continuous)
    names = each(read, item.one_or_more())
    return tuple(dict.fromkeys(names)), False, False


def _measure(model: Model, scope: Scope, item: Item, kind: str, fields: Mapping[str, Item]) -> Measure:
    if kind == "log_likelihood":
        return LogLikelihood() if fields[kind].text().lower() == "true" else fields[kind].fail("expected true")
    if kind == "isolate":
        node, window = item.together(
            lambda: scope.node(fields[kind]),
            lambda: read_window(fields["during"], curve=True) if "during" in fields else (None, np.array(np.inf)),
        )
        return Isolated(node, window[0], window[1], item.place)
    if kind == "time_until":
        condition, start, levels = item.together(
            lambda: scope.condition(fields[kind]),
            lambda: read_time(fields["after"]) if "after" in fields else 0.0,
            lambda: _levels(fields["quantiles"]) if "quantiles" in fields else None,
        )
        return MeanWait(start, condition) if levels is None else WaitQuantiles(start, condition, levels)
    timing = item.exactly_one(fields, *(key for key in ("at", "during") if key in OPTIONS[kind]))
    subject, when = item.together(
        lambda: _subject(model, scope, item, kind, fields),
        lambda: (
            read_times(fields["at"], infinite=True) if timing == "at" else read_window(fields["during"], curve=True)
        ),
    )
    if timing == "during":
        item.forbid(fields, ["given"] if kind == "reward" else [], "goes with 'at', not with 'during'")
        start, ends = when
        return Reach(start, subject, ends) if kind == "reach" else Total(start, ends, subject)
    past = "given" in fields and fields["given"].choice("choice", ("past", "all")) == "past"
    if kind == "distribution":
        if when.size * np.prod([len(scope.states[node]) for node in subject], dtype=float) > MAX_ANSWER_SIZE:
            item.fail(f"the answer would hold more than {MAX_ANSWER_SIZE:,} numbers; ask for fewer nodes or times")
        return Distribution(when, past, subject)
    return (Probability if kind == "probability" else Mean)(when, past, subject)


def _subject(
    model: Model, scope: Scope, item: Item, kind: str, fields: Mapping[str, Item]
) -> Expression | tuple[str, ...] | tuple[RewardTerm, ...]:
    given = fields[kind]
    if kind == "distribution":
        nodes = tuple(each(scope.node, given.one_or_more()))
        if len(nodes) > MAX_JOINT_NODES:
            given.fail(f"a joint distribution of more than {MAX_JOINT_NODES} nodes is past the limit; ask for fewer")
        return nodes if len(set(nodes)) == len(nodes) else given.fail("a node is listed more than once")
    if kind == "mean":
        return (RewardTerm(ALWAYS, scope.number(given), None, given.place),)
    if kind == "time_in":
        return (RewardTerm(scope.condition(given), ONE, None, given.place),)
    if kind in ("transitions", "throughput"):
        return (RewardTerm(ALWAYS, ONE, scope.counted(given, item, fields), given.place),)
    if kind == "reward":
        return model.rewards[given.choice("reward", model.rewards)]
    return scope.condition(given)


def _levels(item: Item) -> Array:
    def read(entry: Item) -> float:
        level = entry.number()
        return level if 0 <= level <= 1 else entry.fail(f"a quantile is a probability from 0 to 1, not {entry.text()}")

    return np.array(each(read, item.one_or_more()) if item.is_list else read(item))


def _title(kind: str, fields: Mapping[str, Item], measure: Measure, settings: Mapping[str, float]) -> str:
    def text(key: str) -> str:
        return ", ".join(entry.text() for entry in fields[key].one_or_more())

    opening = {
        "probability": "P({})",
        "distribution": "P({})",
        "mean": "mean of {}",
        "time_in": "time with {}",
        "transitions": "jumps of {}",
        "throughput": "throughput of {}",
        "reach": "P(ever {})",
        "time_until": "time until {}" if "quantiles" in fields else "mean time until {}",
        "reward": "rate of {}" if "at" in fields else "total {}",
        "log_likelihood": "log likelihood",
        "isolate": "rates of {}" if "during" in fields else "long-run rates of {}",
    }
    words = [opening[kind].format(text(kind)), *(f"{key} {text(key)}" for key in ("from", "to") if key in fields)]
    if isinstance(measure, AtTimes) and not measure.times.ndim:
        words.append("in the long run" if np.isinf(measure.times) else f"at {shown(float(measure.times))}")
    elif isinstance(measure, Total | Reach | Isolated) and measure.start is not None and not measure.times.ndim:
        words.append(f"during [{shown(measure.start)}, {shown(float(measure.times))}]")
    elif isinstance(measure, Total | FirstPassage | Isolated) and measure.start:
        words.append(f"after {shown(measure.start)}")
    if isinstance(measure, AtTimes) and measure.past:
        words.append("given the past")
    if settings:
        words.append("(with " + listed(f"{name} = {value:g}" for name, value in settings.items()) + ")")
    return " ".join(words)
