"""JSON between the browser and the server.

A browser sorts the keys of an object that look like numbers, and a study's order matters, so its mappings travel as
lists of pairs.
"""

import json
from typing import Any

import sojourn

MAX_NESTING = 40
MAX_BRACKETS = 5_000_000
"""An empty list takes 3 bytes in a request, and 50 times that once it is read and checked."""
PAIRS = "$pairs"


class Refusal(Exception):
    """A request that is not carried out, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def ordered(value: Any) -> Any:
    if isinstance(value, dict):
        return {PAIRS: [[key, ordered(entry)] for key, entry in value.items()]}
    return [ordered(entry) for entry in value] if isinstance(value, list | tuple) else value


def decoded(body: bytes) -> dict[str, Any]:
    if body.count(b"[") + body.count(b"{") > MAX_BRACKETS:
        raise Refusal(413, f"the request opens more than {MAX_BRACKETS:,} brackets, which is the limit")
    try:
        message = json.loads(body, object_hook=lambda fields: dict(fields[PAIRS]) if PAIRS in fields else fields)
    except (ValueError, TypeError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise Refusal(400, "the request is not a JSON object")
    level: list[Any] = [message]
    for _ in range(MAX_NESTING):
        inner = (part.values() if isinstance(part, dict) else part for part in level)
        level = [entry for entries in inner for entry in entries if isinstance(entry, dict | list)]
    if level:
        raise Refusal(400, f"the request is nested more than {MAX_NESTING} levels deep, which is the limit")
    return message


def faults(error: sojourn.SojournError, file: str = "") -> list[dict[str, Any]]:
    """Those in `file` have the path of their field. Any other says in its message where it is."""
    if not isinstance(error, sojourn.InputError):
        return [{"path": "", "line": 0, "message": str(error)}]
    return [
        {"path": fault.place.path, "line": fault.place.line, "message": fault.message}
        if fault.place.file in (file, "")
        else {"path": "", "line": 0, "message": str(fault)}
        for fault in error.faults
    ]
