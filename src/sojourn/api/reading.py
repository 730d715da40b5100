"""Reading what refers to a model: evidence, actions, queries and options."""

from collections.abc import Mapping
from functools import partial
from typing import get_args

from sojourn.document.item import Item, each
from sojourn.engines.exact.engine import Options
from sojourn.engines.exact.spaces import Representation
from sojourn.evidence.actions import Action, check_settings, in_order, read_actions
from sojourn.evidence.observations import Observation, read_observation
from sojourn.markov.numbers import Tolerance
from sojourn.model.checks import check_values
from sojourn.model.reading import Definition
from sojourn.queries.questions import Query, read_query

ENGINES = ("auto", "exact")
PLANNED_ENGINES = ("gspn", "greatspn", "simulation", "gibbs", "isolation")
OPTION_KEYS = ("engine", "tolerance", "absolute_tolerance", "seed", "representation")


def read_evidence(
    definition: Definition, document: Item, fields: Mapping[str, Item], continuing: bool = False
) -> tuple[list[Observation], list[Action]]:
    """With `continuing`, other actions have gone before, so the values that these set are not judged here."""

    def observations() -> list[Observation]:
        if (item := fields.get("evidence")) is None:
            return []
        if isinstance(item.value, str) and not item.is_nothing:
            item.fail("this version does not read evidence from a table; list the observations here")
        return each(partial(read_observation, definition.scope), item.entries())

    def actions() -> list[Action]:
        entries = fields["actions"].entries() if "actions" in fields else []
        timed = in_order(action for group in each(partial(read_actions, definition.scope), entries) for action in group)
        if not continuing and definition.parameters.keys() >= set(definition.scope.parameters):
            check_settings(definition.model, definition.parameters, timed, document.faults)
        return timed

    seen, done = document.together(observations, actions)
    return seen, done


def read_checked_query(definition: Definition, item: Item) -> Query:
    query = read_query(definition.model, definition.scope, item)
    _check_with(definition, definition.parameters.replacing(query.settings), item)
    return query


def _check_with(definition: Definition, parameters: Mapping[str, float], item: Item) -> None:
    if parameters is not definition.parameters and parameters.keys() >= set(definition.scope.parameters):
        changed = {name for name, value in parameters.items() if value != definition.parameters.get(name)}
        check_values(definition.model, parameters, item.faults, changed)


def read_options(document: Item, fields: Mapping[str, Item]) -> Options:
    def engine() -> None:
        if (item := fields.get("engine")) and item.text() in PLANNED_ENGINES:
            item.fail(f"this version has no '{item.text()}' engine; use {' or '.join(ENGINES)}")
        if item:
            item.choice("engine", ENGINES)

    def bound(key: str, default: float, most: float) -> float:
        if (item := fields.get(key)) is None:
            return default
        if not 0 <= (value := item.number()) < most:
            item.fail(f"{item.text()} is out of range: it must be at least 0" + (" and below 1" if most == 1 else ""))
        return value

    def seed() -> None:
        if (item := fields.get("seed")) and not (item.number() >= 0 and item.number().is_integer()):
            item.fail(f"a seed is a whole number, 0 or more, not {item.text()}")

    relative, absolute, representation, *_ = document.together(
        lambda: bound("tolerance", Tolerance().relative, 1),
        lambda: bound("absolute_tolerance", 0.0, float("inf")),
        lambda: (
            fields["representation"].choice("representation", get_args(Representation))
            if "representation" in fields
            else "auto"
        ),
        engine,
        seed,
    )
    if relative == absolute == 0:
        fields["tolerance"].fail("a tolerance of 0 cannot be met; give a positive one, or an 'absolute_tolerance'")
    return Options(Tolerance(relative, absolute), representation)
