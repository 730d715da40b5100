"""Reading GreatSPN's pair of files, .net and .def, and its results, .sta."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from sojourn.document.item import NUMBER
from sojourn.errors import InputError, Place, shortened
from sojourn.files import PathLike, read_bytes
from sojourn.model.expressions import ONE, Apply, Expression, Number, Parameter
from sojourn.model.parser import ExpressionError
from sojourn.model.symbolic import TRUE, sum_of
from sojourn.petri.exchange import degree, rescaled
from sojourn.petri.net import INFINITE, KINDS, Kind, Layout, Net, Point, Transition, filled, fresh
from sojourn.petri.syntax import GreatSpnParser

UNITS = 6
"""Of the editor, to one of a .net file."""
MARKING_DEPENDENT, GENERAL, UNBOUND, COLOURED, PARAMETER_ARC = -510, 127, -7134, -10000, 20000
SCALE_LINE = "time scale: 1e{}"
NOT_COLOURED = "this is a coloured net, and only plain tokens are read; unfold it in GreatSPN first"
NOT_GENERAL = "has a deterministic or general delay, and only exponential and immediate transitions are read"


def _lines(path: PathLike, named_at: Place | None) -> list[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    text = read_bytes(path, named_at).decode("utf-8-sig", "replace")
    return [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]


def read_net(path: PathLike, named_at: Place | None = None) -> Net:
    return _Reader(Path(path), named_at).net()


class _Reader:
    def __init__(self, path: Path, named_at: Place | None) -> None:
        self.path = path
        self.lines = iter(_lines(path, named_at))
        self.place = Place(str(path))
        self.parameters: dict[str, float | None] = {}
        self.whole_names: list[str] = []
        self.rate_names: list[str] = []
        self.marking: dict[str, Expression] = {}
        self.taken: set[str] = set()
        self.places: list[str] = []
        self.centres: dict[str, Point] = {}
        self.bends: dict[tuple[Kind, str, str], list[Point]] = {}
        self.definitions: dict[int, tuple[Place, str]] | None = None

    def net(self) -> Net:
        if self.line("|0|") != "|0|":
            self.fail("this is not a GreatSPN .net file, which is UTF-8 text that begins with the line |0|")
        comments = []
        while not (line := self.line("the line | that ends the comments")).startswith("|"):
            comments.append(line)
        counts = [self.whole(word) for word in self.fields("the line of counts", 6)[1:6]]
        self.whole_names = [self.parameter("a marking parameter") for _ in range(counts[0])]
        places = [self.read_place() for _ in range(counts[1])]
        self.places = [self.named(name) for name, _, _ in reversed(places)][::-1]  # GreatSPN takes a name for its last.
        for name, (_, tokens, centre) in zip(self.places, places, strict=True):
            self.marking[name], self.centres[name] = tokens, centre
        self.rate_names = [self.parameter("a rate parameter") for _ in range(counts[2])]
        priorities = [self.whole(self.fields("a priority group", 4)[3], least=1) for _ in range(counts[4])]
        transitions = tuple(self.transition(number, priorities) for number in range(1, counts[3] + 1))
        labels = dict(comment.split(": ", 1) for comment in comments if ": " in comment)
        net = Net(
            self.marking,
            transitions,
            self.parameters,
            labels.get("name", ""),
            labels.get("time unit", ""),
            layout=Layout(self.centres, self.bends),
            source=Place(str(self.path)),
        )
        scales = (re.match(SCALE_LINE.format(r"(\d{1,3})\b"), comment) for comment in comments)
        return rescaled(net, -next((int(scale[1]) for scale in scales if scale), 0))

    def fail(self, message: str) -> NoReturn:
        raise InputError.at(self.place, message)

    def line(self, what: str) -> str:
        number, text = next(self.lines, None) or self.fail(f"the file ends where {what} is expected")
        self.place = Place(str(self.path), number)
        return text

    def fields(self, what: str, count: int) -> list[str]:
        """`count` fields, and then the rest of the line as one."""
        fields = (line := self.line(what)).split(None, count)
        if len(fields) < count:
            self.fail(f"expected {what}, with {count} fields or more, not '{shortened(line)}'")
        return [*fields, ""][: count + 1]

    def real(self, word: str) -> float:
        if not NUMBER.fullmatch(word) or math.isinf(float(word)):
            self.fail(f"expected a number, not '{shortened(word)}'")
        return float(word)

    def whole(self, word: str, least: float = 0) -> int:
        if not (value := self.real(word)).is_integer() or value < least:
            self.fail(f"expected a whole number{f' of {least} or more' * (least >= 0)}, not {shortened(word)}")
        return int(value)

    def point(self, x: str, y: str) -> Point:
        return round(UNITS * self.real(x), 3), round(UNITS * self.real(y), 3)

    def numbered(self, what: str, names: list[str], number: float) -> str:
        if not (float(number).is_integer() and 1 <= number <= len(names)):
            self.fail(f"this refers to {what} {number:g}, and the net has {len(names)}")
        return names[int(number) - 1]

    def extension(self, rest: str) -> str:
        """What follows the drawing layers, which end with 0, and two coordinates."""
        return re.sub(r"^(?:\d+\s+)*?0(?:\s+[-+.\deE]+\s+[-+.\deE]+\s+|\s*$)", "", rest, count=1)

    def named(self, word: str) -> str:
        """Without its tags. Composed nets repeat names, since the file refers to positions; repeats get a number."""
        return fresh(word.partition("|")[0], self.taken)

    def parameter(self, what: str) -> str:
        name, value, _ = self.fields(what, 2)
        if name in self.taken:
            self.fail(f"'{shortened(name)}' names two things; rename one")
        self.taken.add(name)
        self.parameters[name] = None if self.real(value) == UNBOUND else self.real(value)
        return name

    def read_place(self) -> tuple[str, Expression, Point]:
        name, tokens, x, y, _, _, rest = self.fields("a place", 6)
        count = self.whole(tokens, -math.inf)
        if count < COLOURED or re.search(r"[A-Za-z]", self.extension(rest)):
            self.fail(f"{name} has a colour domain: {NOT_COLOURED}")
        if count < 0:
            return name, Parameter(self.numbered("marking parameter", self.whole_names, -count)), self.point(x, y)
        return name, Number(float(count)), self.point(x, y)

    def transition(self, number: int, priorities: list[int]) -> Transition:
        name, value, servers, kind, inputs, _, x, y, *_, rest = self.fields("a transition", 12)
        name, group, count = self.named(name), self.whole(kind), self.whole(servers, -math.inf)
        if group == GENERAL:
            self.fail(f"{name} {NOT_GENERAL}")
        if group > len(priorities):
            self.fail(f"{name} is in priority group {group}, and the net has {len(priorities)}")
        self.centres[name], source = self.point(x, y), self.place
        guard = self.expression(text.strip()[1:-1], "condition") if (text := self.extension(rest)) else TRUE
        rate = self.rate(self.real(value), number)
        table = [self.real(self.fields("a load-dependent rate", 1)[0]) for _ in range(-count - 1)]
        arcs = [
            self.arcs(kind, name, inputs if kind == "inputs" else self.fields(f"the number of {name}'s {kind}", 1)[0])
            for kind in KINDS
        ]
        single = group or count < 0 or self.real(value) == MARKING_DEPENDENT
        busy = ONE if single else Number(float(count)) if count else INFINITE
        priority = priorities[group - 1] if group else 0
        transition = Transition(name, rate, priority, arcs[0], arcs[1], arcs[2], guard, busy, source)
        return _load_dependent(transition, table) if table else transition

    def rate(self, value: float, number: int) -> Expression:
        if value >= 0:
            return Number(value)
        if value != MARKING_DEPENDENT:
            return Parameter(self.numbered("rate parameter", self.rate_names, -value))
        companion = self.path.with_suffix(".DEF" if self.path.suffix.isupper() else ".def")
        if self.definitions is None:
            self.definitions = _definitions(companion, self.place)
        if number not in self.definitions:
            self.fail(f"this rate depends on the marking, and {companion} has no line |{number} to define it")
        self.place, text = self.definitions[number]
        return self.expression(text, "number")

    def arcs(self, kind: Kind, transition: str, count: str) -> dict[str, Expression]:
        arcs: dict[str, Expression] = {}
        for _ in range(self.whole(count)):
            times, index, bends, rest = self.fields(f"an arc of {transition}", 3)
            place, weight = self.numbered("place", self.places, self.real(index)), abs(self.whole(times, -math.inf))
            multiplicity: Expression = Number(float(weight))
            if text := self.extension(rest):
                multiplicity = self.expression(text, "count")
            elif 0 <= weight - PARAMETER_ARC < len(self.whole_names):
                multiplicity = Parameter(self.whole_names[weight - PARAMETER_ARC])
            add_arc(arcs, kind, place, multiplicity)
            points = [self.point(*self.fields("a bend of an arc", 2)[:2]) for _ in range(self.whole(bends))]
            self.bends[kind, place, transition] = points[::-1]
        return arcs

    def expression(self, text: str, wanted: str) -> Expression:
        return greatspn_expression(text, wanted, self.marking, self.parameters, self.whole_names, self.place)


def greatspn_expression(
    text: str,
    wanted: str,
    places: Collection[str],
    parameters: Collection[str],
    whole_names: Collection[str],
    source: Place,
) -> Expression:
    """`wanted` is "condition", "number" or "count"."""
    if text.lstrip().startswith("<"):
        raise InputError.at(source, NOT_COLOURED)
    try:
        parser = GreatSpnParser(text, places, parameters, whole_names)
        return parser.count() if wanted == "count" else parser.whole(wanted == "condition")
    except ExpressionError as error:
        raise InputError.at(source, f"in '{shortened(text)}': {error}") from None


def add_arc(arcs: dict[str, Expression], kind: Kind, place: str, count: Expression) -> None:
    """Parallel arcs add up, and of parallel inhibitors the lower decides."""
    if place in arcs:
        count = filled(Apply("min", (arcs[place], count)) if kind == "inhibitors" else sum_of([arcs[place], count]), {})
    arcs[place] = count


def _definitions(path: Path, named_at: Place) -> dict[int, tuple[Place, str]]:
    found: dict[int, tuple[Place, list[str]]] = {}
    parts: list[str] = []
    for number, line in _lines(path, named_at):
        if start := re.fullmatch(r"\|(\d{1,9})", line):
            parts = []
            found.setdefault(int(start[1]), (Place(str(path), number + 1), parts))
        elif line == "%":
            break
        else:
            parts.append(line)
    return {number: (place, " ".join(lines)) for number, (place, lines) in found.items()}


def _load_dependent(transition: Transition, table: list[float]) -> Transition:
    if transition.rate != ONE:
        raise InputError.at(
            transition.source,
            f"{transition.name} has a table of load-dependent rates, which GreatSPN's classic solver multiplies by the "
            "first rate and DSPN-Tool does not. Write the rate as an expression of the marking",
        )
    load = Apply("min", (degree(transition), Number(len(table) + 1.0)))
    cases = [(Apply("==", (load, Number(i))), Number(rate)) for i, rate in enumerate([1.0, *table], 1)]
    return replace(transition, rate=sum_of(Apply("?", (*case, Number(0.0))) for case in cases))


def read_sta(path: PathLike) -> dict[str, float]:
    """The results that GreatSPN's classic solver wrote, by name; throughputs begin with ``Thru_``.

    They have six decimals, and are in the time unit of the .net file that was solved.
    """
    results = {}
    for number, line in _lines(path, None):
        name, _, value = (part.strip() for part in line.rpartition("="))
        if value.lower().lstrip("+-") in ("nan", "inf"):
            raise InputError.at(Place(str(path), number), f"{name} is {value}, so GreatSPN's solution failed")
        if not (name and NUMBER.fullmatch(value)) or name in results:
            problem = (
                f"{name} is given twice" if name in results else f"expected NAME = NUMBER, not '{shortened(line)}'"
            )
            raise InputError.at(Place(str(path), number), problem)
        results[name] = float(value)
    if not results:
        raise InputError.at(Place(str(path)), "there are no results here, so GreatSPN's solution failed")
    return results
