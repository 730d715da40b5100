"""Reading plain data, from a file or from Python, so that every fault is found and located."""

import gc
import math
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MappingView, Set
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from sojourn.document import yaml
from sojourn.document.schema import Record
from sojourn.errors import Fault, InputError, Place, nearest, shortened, unknown

MAX_FAULTS = 100

NUMBER = re.compile(r"[-+]?(?>[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
INFINITY = frozenset({"inf", ".inf", "infinity"})
NOTHING = frozenset({"", "~", "null"})

T = TypeVar("T")


class Skip(Exception):
    """Abandons the item being read. Its fault is already on record."""


class Faults:
    def __init__(self) -> None:
        self.found: dict[Fault, None] = {}

    def add(self, fault: Fault) -> None:
        self.found[fault] = None
        if len(self.found) >= MAX_FAULTS:
            raise self.error(Fault(Place(fault.place.file), f"stopped after {MAX_FAULTS} faults"))

    def error(self, *last: Fault) -> InputError:
        return InputError(*sorted(self.found, key=lambda fault: (fault.place.file, fault.place.line)), *last)

    def attempt(self, read: Callable[..., T], *arguments: Any) -> T | None:
        """The result, or None with the fault on record."""
        try:
            return read(*arguments)
        except (Skip, InputError) as error:
            self.note(error)
            return None

    def note(self, error: Skip | InputError) -> None:
        if isinstance(error, InputError):
            if len(self.found) >= MAX_FAULTS:
                raise error
            for fault in error.faults:
                self.add(fault)


@contextmanager
def collecting() -> Iterator[Faults]:
    """Raises all the faults of the block together, at its end."""
    faults, was_collecting = Faults(), gc.isenabled()
    # Nearly all that is read is kept, so Python's search for garbage finds none, and doubles the time of a large model.
    gc.disable()
    try:
        yield faults
    except Skip:
        pass
    except InputError as error:
        if len(faults.found) >= MAX_FAULTS:
            raise
        faults.found.update(dict.fromkeys(error.faults))
    finally:
        if was_collecting:
            gc.enable()
    if faults.found:
        raise faults.error() from None


class Unordered(list[Any]):
    """The members of a Python set."""


def plain(value: Any, depth: int = 0) -> Any:
    """A copy of Python data in the form that a file gives: text, lists and mappings with text keys."""
    if isinstance(value, (str, yaml.Entries, yaml.Fields)):
        return value
    if type(value) in (float, int):
        return str(value)
    if depth > yaml.MAX_NESTING:
        raise InputError.at(Place(), f"the data is nested more than {yaml.MAX_NESTING} levels deep, which is the limit")
    if type(value) is list:
        return [plain(entry, depth + 1) for entry in value]
    if isinstance(value, (dict, Mapping)):
        return {key if isinstance(key, str) else str(key): plain(v, depth + 1) for key, v in value.items()}
    if isinstance(value, Set) and not isinstance(value, MappingView):
        return Unordered(sorted(map(str, value)))
    if hasattr(value, "columns"):
        raise InputError.at(
            Place(),
            "a DataFrame is not read as it stands; give a matrix as table.loc[states, states].to_numpy(), and a list "
            "of entries as table.to_dict('records')",
        )
    if hasattr(value, "tolist"):
        return plain(value.tolist(), depth + 1)
    if isinstance(value, Iterable):
        return [plain(entry, depth + 1) for entry in value]
    return str(value)


class Item:
    """A value of plain data with its place."""

    __slots__ = ("faults", "file", "line", "path", "value")

    def __init__(self, value: Any, faults: Faults, file: str = "", path: str = "", line: int = 0) -> None:
        self.value = value
        self.faults = faults
        self.file = file
        self.path = path
        self.line = line or getattr(value, "line", 0)

    @property
    def place(self) -> Place:
        return Place(self.file, self.line, self.path)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def is_nothing(self) -> bool:
        return isinstance(self.value, str) and self.value in NOTHING

    @property
    def is_infinity(self) -> bool:
        return isinstance(self.value, str) and self.value.strip().lower() in INFINITY

    def report(self, message: str) -> None:
        self.faults.add(Fault(self.place, message))

    def fail(self, message: str) -> NoReturn:
        self.report(message)
        raise Skip

    def together(self, *reads: Callable[[], Any]) -> list[Any]:
        """The results of several reads, each of which is tried even after another has failed."""
        results = []
        for read in reads:
            try:
                results.append(read())
            except (Skip, InputError) as error:
                self.faults.note(error)
        if len(results) < len(reads):
            raise Skip
        return results

    def holding(self, value: Any) -> "Item":
        """Another value at this place, such as the key that leads here."""
        return Item(value, self.faults, self.file, self.path, self.line)

    def text(self) -> str:
        if not isinstance(self.value, str):
            self.fail(f"expected a single value, not {self._described()}")
        return str(self.value)

    def number(self) -> float:
        text = self.text().strip()
        if not NUMBER.fullmatch(text):
            hint = (
                "; write decimals with a point and no thousands separator" if re.fullmatch(r"[-\d., _]+", text) else ""
            )
            self.fail(f"expected a finite number, not {self._described()}{hint}")
        if math.isinf(number := float(text)):
            self.fail(f"{text} is too large for a floating-point number")
        if abs(number) < sys.float_info.min and float(re.split("[eE]", text)[0]):
            self.fail(f"{text} is too small for a floating-point number; use 0, or other units")
        return number

    def whole(self, low: int, high: int) -> int:
        if not (low <= (number := self.number()) <= high and number.is_integer()):
            self.fail(f"expected a whole number from {low} to {high}, not {self.text()}")
        return int(number)

    def choice(self, what: str, options: Collection[str], owner: str = "") -> str:
        if (text := self.text()) not in options:
            self.fail(unknown(what, text, options, owner))
        return text

    def entries(self) -> list["Item"]:
        if self.is_nothing:
            return []
        if not self.is_list:
            self.fail(f"expected a list, not {self._described()}")
        return [Item(value, self.faults, self.file, f"{self.path}[{i}]") for i, value in enumerate(self.value)]

    def one_or_more(self) -> list["Item"]:
        return (self.entries() or self.fail("the list is empty")) if self.is_list else [self]

    def mapping(self) -> dict[str, "Item"]:
        if self.is_nothing:
            return {}
        if not self.is_mapping:
            self.fail(f"expected a mapping of keys to values, not {self._described()}")
        prefix = self.path and self.path + "."
        return {
            str(key): Item(value, self.faults, self.file, prefix + key, getattr(key, "line", 0))
            for key, value in self.value.items()
        }

    def fields(self, record: Record) -> dict[str, "Item"]:
        """The mapping, checked against the record's keys. A misspelt key is reported, then read as meant."""
        fields = self.mapping()
        for key in [key for key in fields if key not in record.keys]:
            item = fields.pop(key)
            if item.value == "":
                self.fail(f"'{shortened(key)}' has no value, and is not a key here. {yaml.QUOTING_HINT}")
            item.report(unknown("key", key, record.keys))
            if meant := nearest(key, record.keys):
                fields.setdefault(meant, item)
        self.require(fields, *record.required)
        return fields

    def require(self, fields: Mapping[str, "Item"], *keys: str) -> None:
        if missing := [key for key in keys if key not in fields]:
            self.fail(f"{_either(missing, 'and')} must be given")

    def exactly_one(self, fields: Mapping[str, "Item"], *keys: str) -> str:
        given = [key for key in keys if key in fields]
        if len(given) != 1:
            self.fail(f"give only one of {_either(given, 'and')}" if given else f"give {_either(keys, 'or')}")
        return given[0]

    def forbid(self, fields: Mapping[str, "Item"], keys: Iterable[str], reason: str) -> None:
        for key in keys:
            if key in fields:
                fields[key].report(f"'{key}' {reason}")

    def _described(self) -> str:
        if isinstance(self.value, str):
            return f"'{shortened(self.value)}'" if self.value else "an empty value"
        return "a list" if self.is_list else "a mapping"


def each(read: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """Read every item, even after one has failed."""
    results = [item.faults.attempt(read, item) for item in items]
    if len(sound := [result for result in results if result is not None]) < len(results):
        raise Skip
    return sound


def _either(keys: Collection[str], conjunction: str) -> str:
    *others, last = (f"'{key}'" for key in keys)
    return f"{', '.join(others)} {conjunction} {last}" if others else last
