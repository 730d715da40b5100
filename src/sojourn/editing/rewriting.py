"""Changing a study's text no more than its data changed, so that comments, order and spacing survive."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from sojourn.document import yaml
from sojourn.document.item import collecting
from sojourn.editing import spelling
from sojourn.editing.spans import Entry, Span, locate
from sojourn.editing.spelling import Path
from sojourn.errors import InputError, Place
from sojourn.formats.study import bare

MAX_COMPARISONS = 100_000

Pairs = list[tuple[str | int, Entry | None, Any]]
"""For each new entry: its key or index, and the old entry that it takes the place of, with that one's value."""


def parse(text: str, file: str = "") -> dict[str, Any]:
    """A study's text as data with every scalar as text. Only its syntax is checked."""
    with collecting() as faults:
        document = yaml.parse(text.encode(errors="surrogatepass"), file, faults.add)
    if not isinstance(document, dict):
        raise InputError.at(Place(file, 1), "expected a study, which is a mapping with keys such as 'nodes'")
    return bare(document)


def rewritten(text: str, document: Mapping[str, Any], renamed: tuple[str, str] | None = None) -> str:
    """The text, changed to hold `document`, in which every scalar is text. A JSON text stays JSON.

    With `renamed`, an old and a new name, the entry under the new name keeps the comments of the old one.
    """
    mark = "\ufeff" * text.startswith("\ufeff")
    body = text.removeprefix(mark).replace("\r\n", "\n")
    old, new = parse(body), dict(document)
    if _same(old, new):
        return text
    root = locate(body)
    changed = _Rewriter(body, renamed).value(root, old, new, ()) or spelling.inline(new, True)
    result = body[: root.start] + changed + body[root.end :]
    try:
        if parse(result) == new:
            return mark + (result.replace("\n", "\r\n") if "\r\n" in text else result)
    except InputError:
        pass
    raise InputError.at(Place(), "the change cannot be written into this text as it is laid out; edit the text itself")


class _Rewriter:
    def __init__(self, text: str, renamed: tuple[str, str] | None) -> None:
        self.text = text
        self.former = {renamed[1]: renamed[0]} if renamed else {}
        self.as_json = bool(re.match(r'\s*\{\s*"', text))
        self.anchors: dict[str | None, Any] = {}
        """The values of the anchors written so far."""

    def value(self, span: Span, old: Any, new: Any, path: Path) -> str | None:
        """The span's new text, or None if nothing of it can be kept."""
        if span.kind == "alias":
            kept = span.anchor in self.anchors and _same(self.anchors[span.anchor], new)
            return self.text[span.start : span.end] if kept else None
        if (not span.linked or not span.entries) and _same(old, new):
            written = self.text[span.start : span.end]
        elif type(old) is type(new) and span.entries and new and (span.block or self.text[span.end - 1] in "]}"):
            pairs = self.keyed(span, old, new) if isinstance(new, dict) else _matched(span, old, new)
            written = self.block(span, pairs, new, path) if span.block else self.flow(span, pairs, new, path)
        else:
            return None
        if span.anchor:
            self.anchors[span.anchor] = new
        return written

    def keyed(self, span: Span, old: dict[str, Any], new: dict[str, Any]) -> Pairs:
        entries = {entry.name: entry for entry in span.entries}
        merge = entries.pop("<<") if "<<" in entries and "<<" not in old else None
        inherited = {name: value for name, value in old.items() if name not in entries}
        if merge and not self.still_serves(merge.value, inherited, new):
            merge = None
        pairs: Pairs = []
        for name, value in new.items():
            former = name if name in old or self.former.get(name) in new else self.former.get(name, name)
            if not (merge and name in inherited and _same(inherited[name], value)):
                pairs.append((name, entries.get(former), old.get(former)))
        if merge:
            pairs.insert(span.entries.index(merge), ("<<", merge, None))
        return pairs

    def still_serves(self, merged: Span, inherited: dict[str, Any], new: dict[str, Any]) -> bool:
        """Whether a merge brings what it did, and no key that is not wanted."""
        source = self.anchors.get(merged.anchor) if merged.kind == "alias" else None
        return isinstance(source, dict) and inherited.items() <= source.items() and source.keys() <= new.keys()

    def entry(self, pair: tuple[str | int, Entry | None, Any], new: Any, path: Path) -> str | None:
        name, entry, old = pair
        if entry is None:
            return None
        if old is None:  # A merge.
            return self.text[entry.start : entry.end]
        if (value := self.value(entry.value, old, new[name], (*path, name))) is None:
            if entry.value.kind != "scalar" or not old or not isinstance(new[name], str):
                return None
            value = spelling.inline(new[name], self.as_json)
        label = self.text[entry.start : entry.value.start]
        if entry.key and entry.name != name:
            label = spelling.key(str(name), self.as_json) + self.text[entry.key.end : entry.value.start]
        return label + value + self.text[entry.value.end : entry.end]

    def block(self, span: Span, pairs: Pairs, new: Any, path: Path) -> str:
        first = span.entries[0]
        column = first.start - self.text.rfind("\n", 0, first.start) - 1
        parts = [self.text[span.start : first.above]]
        for position, pair in enumerate(pairs):
            name, entry, _ = pair
            above = self.text[entry.above : entry.start] if entry else ""
            if not above:
                above = "\n" * (1 + (not path and not isinstance(new[name], str))) + " " * column
            if position == 0 and entry is not first:
                above = "\n" + above.lstrip("\n") if first.above < first.start else above.lstrip()
            elif position == 0 and first.above == first.start:
                above = ""
            written = self.entry(pair, new, path)
            if written is None:
                comment = self.comment(entry) if entry else ""
                written = spelling.labelled(spelling.label_of(name), new[name], (*path, name), column, comment)
            parts += [above, written]
        return "".join(parts)

    def comment(self, entry: Entry) -> str:
        """The one on the line of the entry's key, or else on its last line."""
        before = self.text[entry.key.end if entry.key else entry.start : entry.value.start]
        found = re.search(r" +#.*", before) or re.search(r" +#.*", self.text[entry.value.end : entry.end])
        return found[0] if found else ""

    def flow(self, span: Span, pairs: Pairs, new: Any, path: Path) -> str:
        entries = span.entries
        gaps = {id(a): self.text[a.end : b.start] for a, b in pairwise(entries)}
        opening = self.text[span.start : entries[0].start]
        indent = re.search(r"\n *$", gaps.get(id(entries[0]), opening))
        parts = [opening]
        for pair in pairs:
            name, entry, _ = pair
            if (written := self.entry(pair, new, path)) is None:
                label = spelling.key(name, self.as_json) + ": " if isinstance(name, str) else ""
                written = label + spelling.inline(new[name], self.as_json)
            parts += [written, gaps.get(id(entry), "," + (indent[0] if indent else " "))]
        return "".join(parts[:-1]) + self.text[entries[-1].end : span.end]


def _same(old: Any, new: Any) -> bool:
    """Equal, and in the same order."""
    return old == new and (isinstance(old, str) or json.dumps(old) == json.dumps(new))


def _matched(span: Span, old: list[Any], new: list[Any]) -> Pairs:
    """Entries that stayed or moved keep their text; the others take over from those that they most resemble."""
    source = {i: i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a == b}
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for i, value in enumerate(old):
        if i not in source:
            waiting[json.dumps(value)].append(i)
    for j, value in enumerate(new):
        if j not in source and (equal := waiting[json.dumps(value)]):
            source[j] = equal.popleft()
    left = sorted(i for indices in waiting.values() for i in indices)
    changed = [j for j in range(len(new)) if j not in source]
    if len(left) == len(changed):
        source.update(zip(changed, left, strict=True))
    elif len(left) * len(changed) <= MAX_COMPARISONS:
        for likeness, i, j in sorted((-_likeness(old[i], new[j]), i, j) for i in left for j in changed):
            if -likeness >= 0.5 and j not in source and i in left:
                source[j] = i
                left.remove(i)
    return [(j, span.entries[source[j]], old[source[j]]) if j in source else (j, None, None) for j in range(len(new))]


def _likeness(old: Any, new: Any) -> float:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return 0.0
    return sum(new.get(key) == value for key, value in old.items()) / max(len(old), len(new), 1)
