"""How a table is to be read, and which of its columns mean what."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from difflib import SequenceMatcher
from itertools import product
from typing import Any
from unicodedata import normalize

from sojourn.errors import InputError, Place, listed, unknown

TIME_NAMES = ("time", "t", "at", "timestamp", "datetime", "date")
_OWNERS = ("unit", "subject", "patient", "trajectory")
ID_NAMES = ("id", *_OWNERS, "idsample", *(f"{owner}{space}id" for owner in _OWNERS for space in (" ", "")))
NODE_NAMES = ("node", "var", "variable")
OBSERVATION_KEYS = ("is", "is_not", "likelihood", "from", "to", "jumps")
ACTION_KEYS = ("do", "when", "set")
PYAGRUM_HEADER = ("idsample", "time", "var", "state")
CHOICES = {"start": ("model", "seen"), "decimal": (".", ","), "dates": ("dmy", "mdy")}


@dataclass(frozen=True)
class Layout:
    """The keyword options of everything that reads a table. The manual's page on records explains each."""

    id: str | None = None
    time: str | None = None
    visits: bool = False
    exact_entry: Mapping[str, Any] = field(default_factory=dict)
    noisy: Collection[str] = ()
    start: str | None = None
    origin: Any = None
    left: bool = False
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Layout":
        for key in options.keys() - set(LAYOUT_KEYS):
            raise TypeError(unknown("option", key, LAYOUT_KEYS))
        given = {key: value for key, value in options.items() if value is not None}
        for key, choices in CHOICES.items():
            if given.get(key, choices[0]) not in choices:
                raise InputError.at(Place(), f"'{key}' is '{choices[0]}' or '{choices[1]}', not '{given[key]}'")
        given["noisy"] = several(given.get("noisy", ()))
        return cls(**given)

    @property
    def time_names(self) -> tuple[str, ...]:
        return (folded(self.time),) if self.time else TIME_NAMES


LAYOUT_KEYS = tuple(option.name for option in fields(Layout))


def several(value: Any) -> tuple[str, ...]:
    """One name or many, as text."""
    return tuple(map(str, value if isinstance(value, Iterable) and not isinstance(value, str) else [value]))


def folded(name: object) -> str:
    return " ".join(normalize("NFKC", str(name)).replace("_", " ").split()).casefold()


def matching(name: str, options: Collection[str], place: Place) -> str | None:
    """The option that is this name, or else the one that differs only in letter case, spaces and underscores."""
    if name in options:
        return name
    alike = [option for option in options if folded(option) == folded(name)]
    if len(alike) > 1:
        raise InputError.at(place, f"'{name}' could be any of {listed(alike)}; spell it as one of them")
    return alike[0] if alike else None


def named(what: str, name: str, options: Collection[str], place: Place, owner: str = "") -> str:
    if (match := matching(name.strip(), options, place)) is None:
        raise InputError.at(place, unknown(what, name, options, owner))
    return match


@dataclass(frozen=True)
class Roles:
    """Names of the table's columns."""

    time: str
    id: str | None
    node: str | None
    """In a long table."""
    wide: Mapping[str, str]
    """Each node that has a column of its own."""
    keys: Mapping[str, str]
    """`state`, `until` and the keys of observations and actions."""
    covariates: Mapping[str, str]
    origin: str | None
    left: bool
    date: str | None = None
    """Beside the times, which may then be times of day."""

    @property
    def columns(self) -> list[str]:
        single = (self.time, self.id, self.node, self.origin, self.date)
        groups = (*self.wide.values(), *self.keys.values(), *self.covariates.values())
        return list(dict.fromkeys([*filter(None, single), *groups]))


def roles_of(
    header: Collection[str], layout: Layout, nodes: Collection[str] | None, parameters: Collection[str], place: Place
) -> Roles:
    """With no `nodes`, every column that has no other role is taken for one."""
    free = [name for name in header if name]

    def take(wanted: Iterable[str]) -> str | None:
        for name in wanted:
            if column := matching(name, free, place):
                if free.count(column) > 1:
                    raise InputError.at(place, f"two columns are named '{column}'; rename or remove one")
                free.remove(column)
                return column
        return None

    def claimed(names: Collection[str]) -> dict[str, str]:
        present = {folded(column) for column in free}
        in_order = sorted((name for name in names if folded(name) in present), key=lambda name: name not in free)
        found = {name: column for name in in_order if (column := take([name]))}
        return dict(sorted(found.items(), key=lambda pair: list(header).index(pair[1])))

    time, unit = (name and take([named("column", name, free, place)]) for name in (layout.time, layout.id))
    origin = take([layout.origin]) if isinstance(layout.origin, str) else None
    own = {folded(name) for name in (*(nodes or ()), *parameters)}
    time = time or take(name for name in TIME_NAMES if name not in own) or take(TIME_NAMES[:1])
    if not time:
        raise InputError.at(place, f"no column is named 'time'; say with --time which of {listed(free)} holds it")
    unit = unit or take(name for name in ID_NAMES if name not in own)
    node = take(name for name in NODE_NAMES if name not in own)
    wide = {} if node else claimed(nodes or ())
    keys = claimed(("state", "until", *OBSERVATION_KEYS, *ACTION_KEYS) if node else ACTION_KEYS)
    covariates = claimed(parameters)
    date = take(["date"]) if folded(time) == "time" and "date" not in own else None
    if not node and nodes is None:
        wide = claimed(list(free))
    for name, column in product(() if node else set(nodes or ()) - wide.keys(), free):
        if _is_misspelt(folded(column), folded(name)):
            raise InputError.at(
                place,
                f"the column '{column}' is nearly the node '{name}'; give it that name, or one that is less alike",
            )
    unclaimed = {folded(name): name for name in parameters if name not in covariates}
    unclaimed |= {folded(name): name for name in (() if node else nodes or ()) if name not in wide}
    for column in free:
        if meant := unclaimed.get(re.sub(r" ?[(\[].*", "", folded(column))):
            raise InputError.at(
                place, f"the column '{column}' would be ignored; if it holds {meant} as the model has it, name it so"
            )
    if node and keys.keys() <= {"until"}:
        raise InputError.at(place, f"beside '{node}' there must be a column 'state', and there are only {listed(free)}")
    if not node and not wide and not keys:
        raise InputError.at(
            place,
            f"no column holds states: name a column after each node ({listed(nodes or ())}), or give the columns "
            f"'node' and 'state'. The table has {listed(header)}",
        )
    left = layout.left or tuple(map(folded, header)) == PYAGRUM_HEADER
    return Roles(time, unit, node, wide, keys, covariates, origin, left, date)


def _is_misspelt(column: str, node: str) -> bool:
    """Ignoring it would silently hide the node. Names that differ in a number or a last letter are a series."""
    in_series = (len(column) == len(node) and column[:-1] == node[:-1]) or re.findall(r"\d", column) != re.findall(
        r"\d", node
    )
    return abs(len(column) - len(node)) <= 1 and not in_series and SequenceMatcher(None, column, node).ratio() >= 0.75
