"""New values as an author would type them: a rule or an observation to a line."""

import json
import re
from typing import Any

Path = tuple[str | int, ...]

_PLAIN = re.compile(r"(?:[\w(./+]|-(?=\w))(?:[^,\[\]{}:#?]*[^\s,\[\]{}:#?])?")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def key(name: str, as_json: bool) -> str:
    if as_json or not name.isprintable():
        return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(name, ensure_ascii=False))
    return name if _PLAIN.fullmatch(name) and not name.startswith("...") else "'" + name.replace("'", "''") + "'"


def inline(value: Any, as_json: bool) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key(k, as_json)}: {inline(v, as_json)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(entry, as_json) for entry in value) + "]"
    return value if _JSON_NUMBER.fullmatch(value) else key(value, as_json)


def labelled(label: str, value: Any, path: Path, column: int, comment: str = "") -> str:
    """A key with its colon, or a dash, that stands at this column, and then its value."""
    if _fits_a_line(value, path):
        return f"{label} {inline(value, False)}{comment}"
    names = value if isinstance(value, dict) else range(len(value))
    lines = (labelled(label_of(name), value[name], (*path, name), column + 2) for name in names)
    return ("\n" + " " * (column + 2)).join([label + comment, *lines])


def label_of(name: str | int) -> str:
    return "-" if isinstance(name, int) else key(name, False) + ":"


def _fits_a_line(value: Any, path: Path) -> bool:
    if isinstance(value, str) or not value or isinstance(path[-1], int) or (path[0] == "queries" and len(path) > 1):
        return True
    entries = value.values() if isinstance(value, dict) else value
    return len(path) > 1 and all(isinstance(entry, str) for entry in entries)
