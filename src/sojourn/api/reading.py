"""Reading what refers to a model: evidence, actions, queries and options."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, get_args

from sojourn.api.builders import given
from sojourn.document.item import Item, Skip, each, plain
from sojourn.engines.choice import ENGINES
from sojourn.engines.protocol import Options, Representation
from sojourn.errors import unknown
from sojourn.evidence.actions import Action, check_settings, in_order, read_actions
from sojourn.evidence.observations import Observation, read_observation
from sojourn.model.checks import check_values
from sojourn.model.reading import Definition
from sojourn.queries.questions import MAX_ANSWER_SIZE, Query, read_query

OPTION_KEYS = (
    "engine",
    "tolerance",
    "absolute_tolerance",
    "seed",
    "time_limit",
    "memory",
    "cluster_size",
    "representation",
)


def keyword_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Options given in Python, as a study would hold them."""
    for key in keywords.keys() - OPTION_KEYS:
        raise TypeError(unknown("option", key, OPTION_KEYS))
    return plain(given(**keywords))


def read_evidence(
    definition: Definition,
    document: Item,
    fields: Mapping[str, Item],
    continuing: bool = False,
    table: tuple[Sequence[Item], Sequence[Item]] = ((), ()),
) -> tuple[list[Observation], list[Action]]:
    """With `continuing`, other actions have gone before, so the values that these set are not judged here.

    `table` holds more observations and actions, which were read from records.
    """

    def observations() -> list[Observation]:
        entries = fields["evidence"].entries() if "evidence" in fields else []
        return each(partial(read_observation, definition.scope), [*table[0], *entries])

    def actions() -> list[Action]:
        entries = [*table[1], *(fields["actions"].entries() if "actions" in fields else [])]
        timed = in_order(
            action
            for group in each(partial(read_actions, definition.model, definition.scope), entries)
            for action in group
        )
        if not continuing and definition.parameters.keys() >= set(definition.scope.parameters):
            check_settings(definition.model, definition.parameters, timed, document.faults)
        return timed

    seen, done = document.together(observations, actions)
    return seen, done


def read_queries(definition: Definition, items: Iterable[Item]) -> list[Query]:
    times = 0

    def counted(item: Item) -> Query:
        nonlocal times
        if times > MAX_ANSWER_SIZE:
            raise Skip
        query = read_checked_query(definition, item)
        if (times := times + query.measure.points.size) > MAX_ANSWER_SIZE:
            item.fail(f"with this one, the queries ask about more than {MAX_ANSWER_SIZE:,} times, which is the limit")
        return query

    return each(counted, items)


def read_checked_query(definition: Definition, item: Item) -> Query:
    query = read_query(definition.model, definition.scope, item)
    _check_with(definition, definition.parameters.replacing(query.settings), item)
    return query


def _check_with(definition: Definition, parameters: Mapping[str, float], item: Item) -> None:
    if parameters is not definition.parameters and parameters.keys() >= set(definition.scope.parameters):
        changed = {name for name, value in parameters.items() if value != definition.parameters.get(name)}
        check_values(definition.model, parameters, item.faults, changed)


def read_options(document: Item, fields: Mapping[str, Item]) -> Options:
    readers: dict[str, Callable[[Item], Any]] = {
        "engine": lambda item: item.choice("engine", ENGINES),
        "tolerance": partial(_bounded, below=1),
        "absolute_tolerance": _bounded,
        "seed": _seed,
        "time_limit": _bounded,
        "memory": _size,
        "cluster_size": _count,
        "representation": lambda item: item.choice("representation", get_args(Representation)),
    }
    keys = [key for key in OPTION_KEYS if key in fields]
    values = document.together(*(partial(readers[key], fields[key]) for key in keys))
    names = {"tolerance": "relative", "absolute_tolerance": "absolute"}
    options = Options(**{names.get(key, key): value for key, value in zip(keys, values, strict=True)})
    if options.relative == options.absolute == 0:
        fields["tolerance"].fail("a tolerance of 0 cannot be met; give a positive one, or an 'absolute_tolerance'")
    return options


def _bounded(item: Item, below: float = math.inf) -> float:
    if not 0 <= (value := item.number()) < below:
        item.fail(f"{item.text()} is out of range: it must be at least 0" + (" and below 1" if below == 1 else ""))
    return value


def _seed(item: Item) -> int:
    if not (item.number() >= 0 and item.number().is_integer()):
        item.fail(f"a seed is a whole number, 0 or more, not {item.text()}")
    return int(item.number())


def _count(item: Item) -> int:
    if not (item.number() >= 1 and item.number().is_integer()):
        item.fail(f"expected a whole number, 1 or more, not {item.text()}")
    return int(item.number())


def _size(item: Item) -> float:
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?) *(?:([kmgt])(i?))?b?", item.text().strip().lower())
    size = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ") if match else 0.0
    return size if size >= 1e6 else item.fail(f"expected a size of at least 1 MB, such as 4GB, not '{item.text()}'")
