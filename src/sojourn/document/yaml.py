"""YAML to plain data in which every scalar is the text as typed and everything knows its line, and back."""

import re
from collections.abc import Callable
from typing import Any

import yaml

from sojourn.errors import Fault, InputError, Place

MAX_NESTING = 32
MAX_VALUES = 5_000_000
MAX_ALIASED_VALUES = 1_000_000

QUOTING_HINT = "Inside { } or [ ], put quotes round a value that holds a comma, a colon or a bracket"
STRAYS = {
    r"^ *\t": "is indented with a tab; use spaces",
    "\xa0": "holds a no-break space, which looks like a space; type a plain one in its place",
    "^```": "is a Markdown fence; delete it",
}
"""What pasting brings along, and the parser's own messages do not name."""


class Text(str):
    __slots__ = ("line",)
    line: int


class Entries(list[Any]):
    line: int


class Fields(dict[str, Any]):
    line: int


def parse(data: bytes | str, file: str, report: Callable[[Fault], None]) -> Any:
    """The one document in `data`. Repeated keys go to `report`, so that reading can go on and find more."""
    composer = _Composer(data, file, report)
    try:
        return composer.document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        message = " ".join(filter(None, ["not valid YAML:", error.problem, error.context]))
        if error.context_mark and mark and error.context_mark.line != mark.line:
            message += f" that begins on line {error.context_mark.line + 1}"
        line = mark.line + 1 if mark else 1
        hint = QUOTING_HINT if "flow" in message else "Indent with spaces, and quote a whole value or none of it"
        raise InputError.at(Place(file, line), f"{message}. {_stray(data, line) or hint}") from None
    except yaml.reader.ReaderError as error:
        before = data[: error.position]
        line = (before.count(b"\n") if isinstance(before, bytes) else before.count("\n")) + 1
        raise InputError.at(Place(file, line), f"not readable as text ({error.reason}); save it as UTF-8") from None


def _stray(data: bytes | str, line: int) -> str:
    """The parser may notice only on the line after the cause."""
    lines = (data if isinstance(data, bytes) else data.encode()).splitlines()
    for number, text in enumerate(lines[max(0, line - 2) : line], max(1, line - 1)):
        for pattern, problem in STRAYS.items():
            if re.search(pattern.encode(), text):
                return f"Line {number} {problem}"
    return ""


class _Composer:
    """Builds the data from the parser's events, which lets it stop at a limit before paying for what lies past it."""

    def __init__(self, data: bytes | str, file: str, report: Callable[[Fault], None]) -> None:
        self.events = yaml.parse(data, Loader=yaml.CBaseLoader)
        self.file = file
        self.report = report
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0
        self.aliased_values = 0

    def document(self) -> Any:
        next(self.events)
        if isinstance(event := next(self.events), yaml.StreamEndEvent):
            raise self.refusal(event, "the file is empty; a study needs 'nodes' or 'model'")
        value = self.value(next(self.events), 0)
        next(self.events)
        if not isinstance(event := next(self.events), yaml.StreamEndEvent):
            raise self.refusal(event, "a second YAML document begins here; a study is one document")
        return value

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        if depth > MAX_NESTING:
            raise self.refusal(event, f"nested more than {MAX_NESTING} levels deep, which is the limit")
        values_before = self.values
        self.values += 1
        if self.values > MAX_VALUES:
            raise self.refusal(event, f"more than {MAX_VALUES:,} values, which is the limit")
        value: Text | Entries | Fields
        if isinstance(event, yaml.ScalarEvent):
            value = Text(event.value)
            self.values += len(value) // 20  # Long text weighs more, or aliases could multiply it freely.
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Entries()
            while not isinstance(entry := next(self.events), yaml.SequenceEndEvent):
                value.append(self.value(entry, depth + 1))
        else:
            value = self.mapping(depth)
        value.line = _line(event)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - values_before
        return value

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise self.refusal(event, f"the alias *{event.anchor} has no finished anchor &{event.anchor} before it")
        value, size = self.anchors[event.anchor]
        self.values += size
        self.aliased_values += size
        if self.aliased_values > MAX_ALIASED_VALUES:
            raise self.refusal(event, f"aliases repeat more than {MAX_ALIASED_VALUES:,} values, which is the limit")
        return value

    def mapping(self, depth: int) -> Fields:
        fields = Fields()
        merged: list[Any] = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.value(event, depth + 1)
            value = self.value(next(self.events), depth + 1)
            if not isinstance(key, str):
                raise self.refusal(event, f"a key must be plain text. {QUOTING_HINT}")
            if key == "<<" and not getattr(event, "style", None):
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(other, dict) for other in merged):
                    raise self.refusal(event, "'<<' merges mappings only")
            elif key in fields:
                message = f"'{key}' is repeated (see line {fields[key].line}); rename or remove one"
                self.report(Fault(Place(self.file, _line(event)), message))
            else:
                fields[key] = value
        for other in merged:
            fields.update({key: value for key, value in other.items() if key not in fields})
        return fields

    def refusal(self, event: Any, message: str) -> InputError:
        return InputError.at(Place(self.file, _line(event)), message)


def _line(event: Any) -> int:
    return event.start_mark.line + 1


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Numbers are held as text too, but read better without quotes."""
        node = self.represent_str(str(text))
        if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text):
            node.tag = "tag:yaml.org,2002:" + ("float" if "." in text else "int")
        elif re.search(r"[\x85\u2028\u2029]", text):  # Line breaks to YAML 1.1, which survive only when escaped.
            node.style = '"'
        return node


_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(list, _Dumper.represent_list)
_Dumper.add_multi_representer(dict, _Dumper.represent_dict)


def dump(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
