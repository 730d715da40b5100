"""The observations and actions that the rows of a maintenance log amount to."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from sojourn.api.builders import Entry
from sojourn.errors import InputError, Place
from sojourn.formats.galileo import Tree
from sojourn.trees.diagnosis import just_after


class Row(NamedTuple):
    time: float
    element: str
    meanings: set[str]
    """Some of up, down and renewed. Beside down, `failed` or `still down` tells a new failure from an old one."""
    place: Place


def history(tree: Tree, rows: Sequence[Row], watched: bool) -> tuple[list[Entry], list[Entry]]:
    """The observations and the actions, from rows in order of time."""
    renewed = defaultdict[float, dict[str, str]](dict)
    touched = defaultdict[str, dict[float, int]](dict)  # The times of work at or under an element, with the first row.
    by_element = defaultdict[str, dict[int, Row]](dict)
    for index, row in enumerate(rows):
        by_element[row.element][index] = row
        if "renewed" in row.meanings:
            events = list(tree.events) if row.element == tree.top else tree.below(row.element)
            renewed[row.time] |= dict.fromkeys(events, "up")
            for name in {tree.top}.union(*map(tree.above, events)):
                touched[name].setdefault(row.time, index)
    seen: list[Entry] = []
    if watched and rows:
        work = [rows[index] for index in touched[tree.top].values()]
        own = _with_vain_work(by_element.pop(tree.top, {}), touched[tree.top])
        seen += _Watch(tree, work).entries(own, rows[-1].time)
    for element, its_rows in by_element.items():
        seen += _inspected(its_rows, touched[element])
    # One action for each time, or a trigger that is still down would take out its new dependents.
    return seen, [{"at": time, "do": events} for time, events in renewed.items()]


def _after_work(time: float) -> float:
    """The diagnosis may put the work itself off by an instant."""
    return just_after(just_after(time))


def _with_vain_work(rows: Mapping[int, Row], work: Mapping[float, int]) -> Iterator[Row]:
    """A `still down` below a replacement tells its result, unless it is not the last word of that time."""
    last = {row.time: index for index, row in rows.items()}
    for index, row in rows.items():
        shows_result = row.meanings == {"down", "still down"} and work.get(row.time, index) < index == last[row.time]
        yield row._replace(time=_after_work(row.time)) if shows_result else row


def _inspected(rows: Mapping[int, Row], work: Mapping[float, int]) -> Iterator[Entry]:
    """Seen only at its rows, except that what was found down stays so if the next thing logged is its renewal."""
    found_down = {row.time for row in rows.values() if "down" in row.meanings}
    renewals = {row.time for row in rows.values() if "renewed" in row.meanings}
    times = sorted({*work, *(row.time for row in rows.values())})
    following = dict(pairwise(times))
    for index, (time, element, meanings, _) in rows.items():
        if "down" in meanings:
            yield {"node": element, "at": time, "is": "down"}
            if time not in work and (end := following.get(time, time)) in renewals and end > just_after(time):
                yield {"node": element, "during": [just_after(time), end], "is": "down"}
        elif meanings == {"up"}:
            shows_result = time in work and (work[time] < index or time in found_down)
            yield {"node": element, "at": _after_work(time) if shows_result else time, "is": "up"}


class _Watch:
    """The top, which never fails without a row. `work` has a row for each time at which anything was renewed."""

    def __init__(self, tree: Tree, work: Sequence[Row]) -> None:
        self.top, self.has_repair, self.work = tree.top, tree.has_repair, work

    def entries(self, rows: Iterable[Row], end: float) -> Iterator[Entry]:
        since, is_up = 0.0, True
        for row in rows:
            if "down" in row.meanings:
                if is_up:
                    yield from self._failure(since, row)
                elif since < row.time:
                    yield from self._down_again(since, row)
                since, is_up = row.time, False
            if not is_up and not row.meanings.isdisjoint(["up", "renewed"]):
                yield from self._outage(since, row.time)
                since, is_up = max(row.time, just_after(since)), True
        if is_up:
            yield self._stays("up", since, max(since, end))
        elif work := self._work(since, end):
            raise self._unclear(work[0], "whether it ran again after this work", "'running' or 'still down'")
        else:
            yield from self._outage(since, end)

    def _failure(self, up_since: float, row: Row) -> Iterator[Entry]:
        if "still down" in row.meanings:
            raise self._unclear(row, "when it failed", "'failed'")
        if up_since < row.time:
            yield self._stays("up", up_since, row.time)
            yield {"node": self.top, "at": row.time, "to": "down"}
        elif up_since:
            raise InputError.at(row.place, f"{self.top} restarts and then fails at one time; give times of day")
        else:
            yield {"node": self.top, "at": row.time, "is": "down"}

    def _outage(self, start: float, end: float) -> Iterator[Entry]:
        """Work may mend the system some time before it is restarted, so it is surely down only until the first."""
        if self.has_repair:  # Otherwise this goes without saying, and would tie independent sections together.
            mended = min((row.time for row in self._work(start, end)), default=end)
            if start < mended:
                yield self._stays("down", start, mended)
            yield from self._no_failure(mended, end)

    def _down_again(self, since: float, row: Row) -> Iterator[Entry]:
        """With no restart logged since it was last down."""
        work = self._work(since, row.time)
        could_restart, is_failure = bool(work) or self.has_repair, "failed" in row.meanings
        if "still down" in row.meanings or not (is_failure or could_restart):
            if could_restart:
                yield self._stays("down", just_after(since), row.time)
            yield {"node": self.top, "at": row.time, "is": "down"}
        elif not (is_failure and could_restart):
            remedy = "write 'still down', or log the work and the restart that came between"
            raise InputError.at(row.place, f"{self.top} may be still down here, or have failed again; {remedy}")
        elif len(work) > 1:
            raise self._unclear(work[0], "whether it ran again after this work or only after later work", "'running'")
        elif self.has_repair:
            yield from self._no_failure(since, row.time)
            yield {"node": self.top, "at": row.time, "to": "down"}
        else:
            yield from self._failure(max(work[0].time, just_after(since)), row)

    def _work(self, start: float, end: float) -> list[Row]:
        """What is done at a time comes after what is found then."""
        return [row for row in self.work if start <= row.time < end]

    def _stays(self, state: str, start: float, end: float) -> Entry:
        return {"node": self.top, "during": [start, end], "is": state}

    def _no_failure(self, start: float, end: float) -> Iterator[Entry]:
        """Strictly between the two times."""
        if (start := just_after(start)) < (end := math.nextafter(end, 0)):
            yield {"node": self.top, "during": [start, end], "to": "down", "jumps": "none"}

    def _unclear(self, row: Row, what: str, words: str) -> InputError:
        message = f"{self.top} was down, and the log does not say {what}; add a row for {self.top} that says {words}"
        return InputError.at(row.place, message)
