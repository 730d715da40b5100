"""Galileo's text for dynamic fault trees, to a checked tree."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from sojourn.document.item import NUMBER, Faults, Item, Skip
from sojourn.errors import InputError, Place, listed, shortened, unknown
from sojourn.files import PathLike, read_bytes

STATIC = ("and", "or", "vote")
DEPENDENCIES = ("fdep", "pdep")
RESTRICTIONS = ("seq", "mutex")
MAX_WORDS = 1_000_000
MAX_CHILDREN = {"spare": 100, "seq": 1000, "mutex": 1000}
"""Of the kinds whose rules grow as the square of that number."""

_SPELLINGS = {
    **{kind: kind for kind in ("and", "or", "fdep", *RESTRICTIONS)},
    **dict.fromkeys(("wsp", "csp", "hsp", "spare"), "spare"),
    **{kind + suffix: kind for kind in ("pand", "por") for suffix in ("", "-incl", "<=", "-excl", "<")},
}
_RANGES = {
    **dict.fromkeys(("lambda", "dorm", "repair", "rate", "shape", "stddev", "interval"), (0.0, math.inf)),
    **dict.fromkeys(("prob", "res", "cov"), (0.0, 1.0)),
    **dict.fromkeys(("phases", "repl"), (1.0, math.inf)),
    "mean": (-math.inf, math.inf),
}
_SYMBOLIC = ("lambda", "dorm", "repair", "rate", "prob", "res", "mean")
_LAWS = (("lambda",), ("shape", "rate"), ("mean", "stddev"))

_TOKEN = re.compile(
    r"""(?P<skipped>\s+|//[^\r\n]*|/\*.*?\*/) | (?P<open>/\*) | (?P<end>;) | ["“”](?P<quoted>[^"“”\r\n]*)["“”]
      | (?P<bare>(?i:pand|por)<=|(?:[^\s;"“”/=]|/(?![/*]))++(?:[ \t]*=[ \t]*(?:[^\s;"“”/=]|/(?![/*]))*+)?)
      | (?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)

Amount = float | str
"""A number, or the name of a declared parameter."""


@dataclass(frozen=True)
class Event:
    name: str
    attributes: Mapping[str, Amount]
    place: Place


@dataclass(frozen=True)
class Gate:
    """The first child of a dependency is its trigger."""

    name: str
    kind: str
    children: tuple[str, ...]
    place: Place
    threshold: int = 0
    exclusive: bool = False
    chance: Amount = 1.0

    @property
    def has_output(self) -> bool:
        return self.kind not in DEPENDENCIES + RESTRICTIONS


@dataclass(frozen=True, eq=False)
class Tree:
    top: str
    events: Mapping[str, Event]
    gates: Mapping[str, Gate]
    parameters: Mapping[str, float]
    """The declared ones."""

    def of_kind(self, *kinds: str) -> list[Gate]:
        return [gate for gate in self.gates.values() if gate.kind in kinds]

    @property
    def has_repair(self) -> bool:
        return any(event.attributes.get("repair") for event in self.events.values())

    @cached_property
    def bottom_up(self) -> list[Gate]:
        """The gates that have an output, each after its children."""
        inputs = {name: gate.children for name, gate in self.gates.items() if gate.has_output}
        return [self.gates[name] for name in TopologicalSorter(inputs).static_order() if name in inputs]

    @cached_property
    def parents(self) -> dict[str, list[Gate]]:
        """The gates with an output that each element feeds."""
        parents: dict[str, list[Gate]] = {name: [] for name in (*self.events, *self.gates)}
        for gate in self.gates.values():
            for child in gate.children if gate.has_output else ():
                parents[child].append(gate)
        return parents

    def above(self, name: str) -> set[str]:
        """The element, and the gates that it feeds directly or through others."""
        found, waiting = {name}, [name]
        while waiting:
            waiting += (new := {gate.name for gate in self.parents[waiting.pop()]} - found)
            found |= new
        return found

    def below(self, name: str, opens: Callable[[Gate], bool] = lambda _: True) -> list[str]:
        """The events under the element, and the gates there that are not to be opened."""
        found, waiting = dict[str, bool](), [name]
        while waiting:
            if (name := waiting.pop()) not in found:
                found[name] = name in self.gates and opens(self.gates[name])
                waiting += reversed(self.gates[name].children) if found[name] else ()
        return [name for name, is_open in found.items() if not is_open]


def read_tree(path: PathLike, faults: Faults, named_at: Place | None = None, settings: Item | None = None) -> Tree:
    """`settings` give values to the declared parameters."""
    data, file = read_bytes(path, named_at), str(path)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = Place(file, data.count(b"\n", 0, error.start) + 1)
        raise InputError.at(place, "not readable as text; save it as UTF-8") from None
    reader, known = _Reader(settings.mapping() if settings else {}), len(faults.found)
    statements = list(_statements(text, Item("", faults, file)))
    for words in sorted(statements, key=lambda words: not _is_keyword(words[0], "param")):
        faults.attempt(reader.statement, words)
    if len(faults.found) > known:
        raise Skip
    return reader.tree(Item("", faults, file))


class _Quoted(str):
    """A name, whatever it spells."""


def _is_keyword(word: Item, keyword: str) -> bool:
    return not isinstance(word.value, _Quoted) and word.value.lower() == keyword


def _statements(text: str, file: Item) -> Iterator[list[Item]]:
    words: list[Item] = []
    line, count = 1, 0
    for match in _TOKEN.finditer(re.sub(r"\r\n?", "\n", text)):
        kind = match.lastgroup
        if kind == "skipped":
            line += match[0].count("\n")
            continue
        word = Item(_Quoted(match[kind]) if kind == "quoted" else match[0], file.faults, file.file, line=line)
        if kind in ("open", "stray"):
            word.fail("'=' has no attribute before it" if match[0] == "=" else f"this {match[0]} is never closed")
        if (count := count + 1) > MAX_WORDS:
            word.fail(f"more than {MAX_WORDS:,} words and semicolons, which is the limit")
        if kind != "end":
            words.append(word)
        elif words:
            yield words
            words = []
    if words:
        words[-1].fail("the last statement does not end with ';'; add one, unless the file was cut short")


class _Reader:
    def __init__(self, settings: Mapping[str, Item]) -> None:
        self.settings = settings
        self.top: Item | None = None
        self.parameters: dict[str, float] = {}
        self.events: dict[str, Event] = {}
        self.gates: dict[str, Gate] = {}
        self.mentions: dict[str, list[Item]] = {}

    def statement(self, words: list[Item]) -> None:
        first, *rest = words
        if not rest:
            first.fail(f"expected a name, a gate or attributes after '{shortened(first.value)}'")
        if _is_keyword(first, "param"):
            return self.declare(_only(rest))
        if _is_keyword(first, "toplevel"):
            if self.top:
                first.fail(f"the top is already named on line {self.top.line}")
            self.top = _only(rest)
        elif not first.value or not first.value.isprintable():
            first.fail("a name must be printable text, and not empty; was the file saved as UTF-8?")
        elif earlier := self.events.get(first.text()) or self.gates.get(first.text()):
            first.fail(f"'{first.value}' is already defined on line {earlier.place.line}; rename or remove one")
        elif "=" in rest[0].value and not re.match(r"(?i)pand<=|por<=|[pr]dep\s*=", rest[0].value):
            self.events[first.text()] = Event(first.text(), self.attributes(first, rest), first.place)
        else:
            self.gates[first.text()] = self.gate(first, rest[0], rest[1:])
            self.mentions[first.text()] = rest[1:]
        return None

    def declare(self, word: Item) -> None:
        name, _, given = map(str.strip, word.text().partition("="))
        if name in self.parameters or NUMBER.fullmatch(name):
            word.fail(f"'{name}' is a number or is declared already; choose another name")
        self.parameters[name] = math.nan  # Its uses then raise no further faults.
        if name not in self.settings and not given:
            word.fail(f"{name} has no value; write 'param {name}=VALUE;', or give it under 'set' or with --set")
        self.parameters[name] = _number(self.settings.get(name) or word.holding(given))

    def amount(self, word: Item, key: str, text: str, low: float, high: float) -> Amount:
        symbol = text in self.parameters
        if symbol and key not in (*_SYMBOLIC, "pdep"):
            word.fail(f"{key} decides the structure of the model, so it is a plain number and not a parameter")
        if not symbol and text.isidentifier():
            word.fail(f"{unknown('parameter', text, self.parameters)}. A statement 'param {text}=VALUE;' declares one")
        value = self.parameters[text] if symbol else _number(word.holding(text))
        if value < low or value > high:
            word.fail(f"{key} is {value:g}, and must be at least {low:g}" + f" and at most {high:g}" * (high == 1))
        return text if symbol else value

    def attributes(self, name: Item, words: list[Item]) -> dict[str, Amount]:
        given: dict[str, Amount] = {}
        for word in words:
            key, equals, text = map(str.strip, word.text().partition("="))
            if not equals or isinstance(word.value, _Quoted):
                word.fail(f"expected an attribute such as lambda=0.1, not '{shortened(key)}'; is a ';' missing?")
            if (key := key.lower()) == "aph":
                word.fail("aph names a distribution in another file, which is not read; use phases, or shape and rate")
            if word.holding(key).choice("attribute", _RANGES) in given:
                word.fail(f"{key} is given twice")
            given[key] = self.amount(word, key, text, *_RANGES[key])
        _check_event(name, given)
        return given

    def gate(self, name: Item, kind: Item, words: list[Item]) -> Gate:
        spelling, children = re.sub(r"\s", "", kind.text().lower()), tuple(word.text() for word in words)
        gate = Gate(name.text(), _SPELLINGS.get(spelling, ""), children, name.place)
        if vote := re.fullmatch(r"([0-9]{1,9})of([0-9]{1,9})|vot([0-9]{1,9})", spelling):
            gate = replace(gate, kind="vote", threshold=int(vote[1] or vote[3]))
            if int(vote[2] or len(children)) != len(children) or not 1 <= gate.threshold <= len(children):
                kind.fail(f"{spelling} does not fit the {len(children)} children listed")
        elif spelling.startswith("pdep="):
            gate = replace(gate, kind="pdep", chance=self.amount(kind, "pdep", kind.text().split("=")[1].strip(), 0, 1))
        elif re.fullmatch(r"rdep.*|\d*insp\d*", spelling):
            kind.fail(f"{spelling} is not supported; convert the tree without it, and add rules or actions instead")
        elif not gate.kind:
            kind.fail(unknown("gate", kind.text(), [*_SPELLINGS, "2of3", "vot2", "pdep=0.5"]))
        if len(children) < 1 + (gate.kind in DEPENDENCIES):
            kind.fail("give a trigger and its dependents" if gate.kind in DEPENDENCIES else "give at least one child")
        if len(children) > (most := MAX_CHILDREN.get(gate.kind, math.inf)):
            kind.fail(f"{len(children):,} children are more than the limit of {most:,} for this kind of gate")
        if gate.kind not in ("and", "or", *DEPENDENCIES) and len(set(children)) < len(children):
            kind.fail("a child is listed more than once")
        return replace(gate, exclusive=spelling.endswith(("-excl", "<")))

    def tree(self, file: Item) -> Tree:
        top = self.top or file.fail("there is no 'toplevel' statement, which names the top of the tree")
        gates = {name: file.faults.attempt(self.connected, gate) for name, gate in self.gates.items()}
        if not self.has_output(top):
            top.fail(f"the top is a {self.gates[top.text()].kind}, which has no output; name a gate above its children")
        if None in gates.values():
            raise Skip
        tree = Tree(top.text(), self.events, {name: gate for name, gate in gates.items() if gate}, self.parameters)
        try:
            _ = tree.bottom_up
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise InputError.at(self.gates[cycle[0]].place, f"the gates form a cycle: {listed(cycle)}") from None
        firsts: dict[str, Gate] = {}
        for gate in tree.of_kind("spare"):
            if (other := firsts.setdefault(gate.children[0], gate)) is not gate:
                message = f"{other.name} and {gate.name} both start by using {gate.children[0]}, and only one can"
                raise InputError.at(gate.place, message)
        return tree

    def has_output(self, word: Item) -> bool:
        if word.value not in self.events and word.value not in self.gates:
            word.fail(unknown("element", word.value, [*self.events, *self.gates]) + ". Or is a ';' missing?")
        return word.value in self.events or self.gates[word.value].has_output

    def connected(self, gate: Gate) -> Gate:
        """Older files hang dependencies under a gate only to show them, so those children are dropped."""
        kept = []
        for word in self.mentions[gate.name]:
            if self.has_output(word):
                kept.append(word.text())
            elif (kind := self.gates[word.value].kind) == "seq":
                word.fail(
                    f"{word.value} is a seq, which some tools drop from a gate's children and others read as an and. "
                    "Remove it here; if it is meant to fail, add an and gate over its children in its place"
                )
            elif not gate.has_output or gate.kind == "vote":
                word.fail(f"{word.value} is a {kind}, which has no output; remove it here")
        if not kept:
            raise InputError.at(gate.place, f"none of the children of {gate.name} has an output")
        return replace(gate, children=tuple(kept))


def _only(words: list[Item]) -> Item:
    return words[0] if len(words) == 1 else words[1].fail(f"expected ';' before '{shortened(words[1].value)}'")


def _number(word: Item) -> float:
    numerator, slash, denominator = word.text().partition("/")
    divisor = word.holding(denominator).number() if slash else 1.0
    value = word.holding(numerator).number() / (divisor or word.fail("this divides by 0"))
    return value if math.isfinite(value) else word.fail("this is too large for a floating-point number")


def _check_event(name: Item, given: Mapping[str, Amount]) -> None:
    laws = [law for law in _LAWS if not given.keys().isdisjoint(law)]
    if len(laws) > 1 or any(key not in given for law in laws for key in law) or not (laws or "prob" in given):
        name.fail("give one of: lambda; shape and rate (Weibull); mean and stddev (log-normal); or prob alone")
    if given.get("cov", 1) != 1:
        name.fail("cov below 1 is not supported; model the uncovered failures with a pdep onto the top")
    if given.get("repl", 1) != 1:
        name.fail("repl above 1 is not supported; give each copy a name of its own")
    if float(given.get("phases", 1)) % 1 or ("phases" in given and not laws and given["phases"] != 1):
        name.fail("phases is a whole number, and goes with a lifetime such as lambda")
    if given.get("rate") == 0:
        name.fail("a Weibull's rate is its scale, a time, which must be above 0")
