"""Markings as bits, and transitions as the kernel's tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, chain

import numpy as np

from sojourn.errors import listed
from sojourn.model.expressions import Apply, Array, Expression, Number, StateIndex
from sojourn.model.symbolic import TRUE
from sojourn.petri import kernel
from sojourn.petri.structure import Event, eager, followers

OPERATIONS = dict(
    zip(
        "? not negative exp log sqrt abs floor ceil + * / ** min max == != < <= > >=".split(),  # noqa: SIM905
        range(kernel.CHOOSE, kernel.AT_LEAST + 1),
        strict=True,
    ),
) | {"count": kernel.ADD, "and": kernel.MIN, "or": kernel.MAX}


class Packing:
    def __init__(self, widths: Mapping[str, int]) -> None:
        self.widths = widths
        self.fields: dict[str, tuple[int, int, int]] = {}
        """Word, shift and mask."""
        self.spare, shift = [0], 0
        for place, width in widths.items():
            if shift + width + 1 > kernel.WORD.bit_length():
                self.spare, shift = [*self.spare, 0], 0
            self.fields[place] = len(self.spare) - 1, shift, 2**width - 1
            self.spare[-1] |= 1 << (shift + width)
            shift += width + 1
        self.words = len(self.spare)

    def column(self, rows: Array, place: str) -> Array:
        word, shift, mask = self.fields[place]
        return ((rows[:, word] >> shift) & mask).astype(np.min_scalar_type(mask + 1))

    def packed(self, columns: Mapping[str, Array], count: int) -> Array:
        rows = np.zeros((count, self.words), np.int64)
        for place, (word, shift, _) in self.fields.items():
            rows[:, word] |= np.asarray(columns[place], np.int64) << shift
        return rows

    def overflowed(self, row: Sequence[int]) -> list[str]:
        return [place for place, (word, shift, mask) in self.fields.items() if int(row[word]) >> shift & (mask + 1)]


class Markings(Mapping[str, Array]):
    """Packed markings, read as a column for each place."""

    def __init__(self, rows: Array, packing: Packing) -> None:
        self.rows = rows
        self.packing = packing
        self._columns: dict[str, Array] = {}

    def __getitem__(self, place: str) -> Array:
        if place not in self._columns:
            self._columns[place] = self.packing.column(self.rows, place)
        return self._columns[place]

    def __iter__(self) -> Iterator[str]:
        return iter(self.packing.fields)

    def __len__(self) -> int:
        return len(self.packing.fields)

    def where(self, keep: Array | slice) -> "Markings":
        return Markings(self.rows[keep], self.packing)

    def described(self, row: int) -> str:
        counts = self.where(slice(row, row + 1))
        return listed(f"{place} = {count[0]}" for place, count in counts.items() if count[0]) or "no tokens"


class Compiler:
    """Keeps the tables that do not depend on the packing."""

    def __init__(self, places: Sequence[str], events: Sequence[Event], watched: Collection[str]) -> None:
        self.events = events
        position = {place: i for i, place in enumerate(places)}
        steps: list[tuple[int, float]] = []

        def program(expression: Expression) -> int:
            start = len(steps)
            steps.extend([*_steps(expression, position), (kernel.END, 0.0)])
            return start

        priorities = [event.transition.priority for event in events]
        timed = [i for i, priority in enumerate(priorities) if not priority]
        immediate = [i for i, priority in enumerate(priorities) if priority]
        lists = [
            sorted(members, key=lambda i: -priorities[i])
            for members in (*followers(events), immediate, immediate + timed, timed)
        ]
        self.shares = [[n for p, k in e.least.items() for n in (position[p], k)] * (e.servers > 1) for e in events]
        self.updates = [[n for p, new in e.updates.items() for n in (position[p], program(new))] for e in events]
        fixed = {
            "shares": chain(*self.shares),
            "updates": chain(*self.updates),
            "priorities": priorities,
            "guards": [-1 if event.guard == TRUE else program(event.guard) for event in events],
            "servers": [event.servers for event in events],
            "eager": eager(events),
            "watched": [event.transition.name in watched for event in events],
            "list_bounds": accumulate(map(len, lists), initial=0),
            "lists": chain(*lists),
            "operations": [operation for operation, _ in steps],
        }
        self.fixed = {name: np.fromiter(values, np.int64) for name, values in fixed.items()}
        self.fixed["arguments"] = np.array([argument for _, argument in steps], float)

    def tables(self, packing: Packing) -> kernel.Tables:
        tests, effects = ([rows(event, packing) for event in self.events] for rows in (_tests, _effects))
        starts = (accumulate(map(len, rows), initial=0) for rows in (tests, effects, self.shares, self.updates))
        packed = {
            "bounds": chain(*zip(*starts, strict=True)),
            "tests": chain(*tests),
            "effects": chain(*effects),
            "fields": chain(*packing.fields.values()),
            "spare": packing.spare,
        }
        return kernel.Tables(**self.fixed, **{name: np.fromiter(values, np.int64) for name, values in packed.items()})


def _tests(event: Event, packing: Packing) -> list[int]:
    rows: dict[tuple[int, bool], list[int]] = {}
    for arcs, wanted in ((event.least, True), (event.below, False)):
        for place, count in arcs.items():
            word, shift, mask = packing.fields[place]
            row = rows.setdefault((word, not wanted and place in event.least), [word, 0, 0, 0])
            row[1] += max(0, mask + 1 - count) << shift
            row[2] += (mask + 1) << shift
            row[3] += wanted * (mask + 1) << shift
    return list(chain(*rows.values()))


def _effects(event: Event, packing: Packing) -> list[int]:
    addends: dict[int, int] = {}
    for place, gain in event.gains.items():
        word, shift, _ = packing.fields[place]
        addends[word] = addends.get(word, 0) + (gain << shift)
    return list(chain(*addends.items()))


def _steps(expression: Expression, position: Mapping[str, int]) -> Iterator[tuple[int, float]]:
    match expression:
        case Number(value):
            yield kernel.CONSTANT, value
        case StateIndex(place):
            yield kernel.TOKENS, position[place]
        case Apply(operator, operands):
            folds = (operation := OPERATIONS[operator]) >= kernel.ADD
            for i, operand in enumerate(operands):
                yield from _steps(operand, position)
                if i if folds else i == len(operands) - 1:
                    yield operation, 0.0
        case _:
            raise TypeError(expression)
