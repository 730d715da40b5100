"""Where each value of a YAML text begins and ends."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

_SPACE = re.compile(r"(?:\s|#.*)*+")
_BEFORE_DASH = re.compile(r"(?:\s|#.*|:|---|%.*|[&!]\S*)*+")


@dataclass
class Span:
    """A collection in block style runs to the end of its last line, so that it holds that line's comment."""

    kind: Literal["scalar", "alias", "list", "mapping"]
    start: int
    end: int
    anchor: str | None = None
    """The anchor that it sets, or for an alias the one that it names."""
    block: bool = False
    linked: bool = False
    """Whether there is an anchor or an alias anywhere within."""
    entries: list["Entry"] = field(default_factory=list)


@dataclass
class Entry:
    """In block style, the comment lines that belong to the entry run from `above` to `start`."""

    above: int
    start: int
    end: int
    name: str | None
    key: Span | None
    value: Span


def locate(text: str) -> Span:
    events = yaml.parse(text, Loader=yaml.CBaseLoader)
    next(events), next(events)
    return _span(text, events, next(events), None)


def _span(text: str, events: Iterator[Any], event: Any, after: int | None) -> Span:
    """`after` is the end of the key or dash that leads here, if any does."""
    start, end = event.start_mark.index, _end(event)
    if isinstance(event, yaml.AliasEvent):
        return Span("alias", start, end, event.anchor, linked=True)
    if isinstance(event, yaml.ScalarEvent):
        return Span("scalar", start, start + len(text[start:end].rstrip()), event.anchor, linked=bool(event.anchor))
    kind: Literal["list", "mapping"] = "list" if isinstance(event, yaml.SequenceStartEvent) else "mapping"
    span = Span(kind, start, end, event.anchor, block=not event.flow_style)
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        span.entries.append(_entry(text, events, event, span, after))
    span.linked = bool(span.anchor) or any(e.value.linked or (e.key and e.key.linked) for e in span.entries)
    span.end = span.entries[-1].end if span.block else _end(event)
    if span.block:
        span.start = min(start, span.entries[0].above)
    return span


def _entry(text: str, events: Iterator[Any], event: Any, parent: Span, after: int | None) -> Entry:
    start, name, key = event.start_mark.index, None, None
    if parent.block and parent.entries:
        start = _past(_SPACE, text, parent.entries[-1].end)
    elif parent.block and parent.kind == "list":
        start = _past(_BEFORE_DASH, text, after or 0)
    if parent.kind == "mapping":
        name, key = getattr(event, "value", None), _span(text, events, event, None)
        event = next(events)
    value = _span(text, events, event, key.end if key else start + 1)
    if not parent.block:
        return Entry(start, start, value.end, name, key, value)
    # The comments that open a file are about all of it, and stay where they are.
    first_above = start if after is None else min(start, _line_end(text, after))
    above = parent.entries[-1].end if parent.entries else first_above
    return Entry(above, start, _line_end(text, value.end), name, key, value)


def _end(event: Any) -> int:
    return event.end_mark.index


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    return match.end() if (match := pattern.match(text, position)) else position


def _line_end(text: str, position: int) -> int:
    return len(text) if (end := text.find("\n", position)) < 0 else end
