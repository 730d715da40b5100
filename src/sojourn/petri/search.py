"""The search for the markings that a net can reach."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from sojourn import memory, progress
from sojourn.errors import InputError, Place, TooLarge, listed
from sojourn.model.expressions import Array, Expression
from sojourn.petri import kernel
from sojourn.petri.kernel import CULPRIT, EDGES, EXPANDED, FOUND
from sojourn.petri.net import MAX_TOKENS, Net, filled, whole_number
from sojourn.petri.packing import Compiler, Markings, Packing
from sojourn.petri.structure import Event, thresholds

PATIENCE = 0.15
"""Seconds of plain Python, after which numba repays the time that it takes to load."""
PLAIN_BATCH, COMPILED_BATCH = 128, 2**17
LONGEST_RUN = 256
FIRST_PROBE, PROBE_SHARE = 256, 64
PROBED_PATHS = 32
BYTES_PER_MARKING, BYTES_PER_EDGE = 120, 60
"""With what solving will take."""
MAX_EDGES = 2**31 - 1


class Unfinished(Exception):
    """The search passed the limit that it was given, with `args[0]` markings found."""


class Graph(NamedTuple):
    """Markings, and the edges out of each in turn. An edge is one firing, and those after it that leave no choice."""

    markings: Markings
    vanishing: Array
    sources: Array
    targets: Array
    labels: Array
    busy: Array


@cache
def _compiled() -> Callable[..., int]:
    from numba.extending import register_jitable

    from sojourn.markov.compiled import kernel as compiled

    register_jitable(kernel.evaluate)
    return compiled(kernel.expand)


def first_marking(net: Net, given: Mapping[str, Expression]) -> dict[str, Array]:
    return {
        place: np.array([whole_number(filled(count, given), {}, f"the marking of {place}", net.source)])
        for place, count in net.marking.items()
    }


class Search:
    """Markings are numbered in the order found. Every firing of a `watched` transition is an edge of its own."""

    def __init__(
        self,
        places: Sequence[str],
        events: Sequence[Event],
        source: Place,
        watched: Collection[str] = (),
        limit: float = math.inf,
    ) -> None:
        self.places = places
        self.events = events
        self.source = source
        self.limit = limit
        self.compiler = Compiler(places, events, watched)
        widths = dict.fromkeys(places, 1)
        for event in events:
            for place, gain in event.gains.items():
                widths[place] = max(widths[place], abs(gain).bit_length())
        self.packing = Packing(widths)
        self.tables = self.compiler.tables(self.packing)
        count, steps = len(events), self.tables.operations.size
        sizes = (4, 0, 1, 0, 0, 0, 0, 0, count, self.packing.words, 2 * count + 1, steps, self.tables.updates.size)
        types = ("i8", "i8", "i4", "u1", "i4", "i4", "i4", "i4", "i8", "i8", "i8", "f8", "f8")
        self.store = kernel.Store(*map(np.zeros, sizes, types))
        self.spent = 0.0
        self.next_probe: float = FIRST_PROBE
        self.usual_width = 1
        self.run = LONGEST_RUN

    @property
    def found(self) -> int:
        return int(self.store.counters[FOUND])

    @property
    def markings(self) -> Markings:
        return Markings(
            self.store.markings[: self.found * self.packing.words].reshape(self.found, self.packing.words), self.packing
        )

    @property
    def vanishing(self) -> Array:
        return self.store.kinds[: self.found] == kernel.VANISHING

    def graph(self) -> Graph:
        store, (_, expanded, edges, _) = self.store, self.store.counters
        sources = np.repeat(np.arange(expanded, dtype=np.int32), store.degrees[:expanded])
        return Graph(
            self.markings, self.vanishing, sources, *(a[:edges] for a in (store.targets, store.labels, store.busy))
        )

    def reach(self, columns: Mapping[str, Array], most: float = math.inf) -> Array:
        """The numbers of these markings. All that can follow them is found, or until `most` are expanded."""
        count = len(columns[self.places[0]])
        needed = {place: int(columns[place].max(initial=0)).bit_length() for place in self.places}
        self.usual_width = max(self.usual_width, *needed.values())
        self._widen(needed)
        self._make_room(count)
        numbers = self._numbered(self.packing.packed(columns, count))
        while (done := int(self.store.counters[EXPANDED])) < min(self.found, most):
            progress.report("Finding markings", self.found)
            if self.found >= self.next_probe:
                self._probe()
            if self.found > self.limit:
                raise Unfinished(self.found)
            self._make_room(0)
            batch = min(COMPILED_BATCH, self.next_probe) if self._compiles else PLAIN_BATCH
            status = self._call(self.store.markings[:0], self.store.targets[:0], int(min(done + batch, most)))
            if status != kernel.PAUSED:
                self._recover(status)
        return numbers

    @property
    def _compiles(self) -> bool:
        return self.spent > (PATIENCE / 10 if _compiled.cache_info().currsize else PATIENCE)

    def _call(self, seeds: Array, numbers: Array, limit: int) -> int:
        self.spent += 3e-6 * numbers.size
        if self._compiles:
            return _compiled()(self.tables, self.store, seeds, numbers, limit, self.run)
        # Indexing a memoryview gives Python's own numbers, which are faster than NumPy's and never overflow.
        tables, store = kernel.Tables(*(a.data for a in self.tables)), kernel.Store(*(a.data for a in self.store))
        began = time.process_time()
        with np.errstate(all="ignore"):
            status = kernel.expand(tables, store, seeds.data, numbers.data, limit, self.run)
        self.spent += time.process_time() - began
        return status

    def _numbered(self, rows: Array) -> Array:
        numbers = np.empty(len(rows), np.int32)
        self._call(rows.ravel(), numbers, 0)
        return numbers

    def _make_room(self, seeds: int) -> None:
        store, spare = self.store, len(self.events) + 1
        edges = int(store.counters[EDGES])
        size = (self.found + seeds) * (BYTES_PER_MARKING + 24 * self.packing.words) + edges * BYTES_PER_EDGE
        if size > memory.allowance() or max(4 * self.found, 2 * edges) > MAX_EDGES:
            most = {place: int(self.packing.column(self.markings.rows[-1000:], place).max()) for place in self.places}
            fullest = listed(f"{place} ({most[place]:,})" for place in sorted(most, key=lambda p: -most[p])[:3])
            raise TooLarge(
                f"the net reaches more than {self.found:,} markings, which do not fit in the "
                f"{memory.in_units(memory.allowance())} of memory available. The most tokens are in {fullest}: start "
                "with fewer, or limit them with inhibitor arcs"
            )
        if edges + spare > store.targets.size:
            grown = {
                name: _grown(getattr(store, name), edges, 4 * (edges + spare)) for name in ("targets", "labels", "busy")
            }
            self.store = store._replace(**grown)
        if self.found + seeds + spare > store.kinds.size:
            self._rebuild(self.markings.rows, 2 ** (1 + (self.found + seeds + spare + 255).bit_length()))

    def _rebuild(self, rows: Array, capacity: int) -> None:
        self.store.counters[FOUND] = 0
        self.store = self.store._replace(
            markings=np.empty(capacity * self.packing.words, np.int64),
            table=np.zeros(2 * capacity, np.int32),
            kinds=_grown(self.store.kinds, len(rows), capacity),
            degrees=_grown(self.store.degrees, len(rows), capacity),
            work=np.zeros(self.packing.words, np.int64),
        )
        self._numbered(rows)

    def _widen(self, needed: Mapping[str, int]) -> None:
        widths = {place: max(width, needed.get(place, 0)) for place, width in self.packing.widths.items()}
        if widths != self.packing.widths:
            markings, self.packing = self.markings, Packing(widths)
            self.tables = self.compiler.tables(self.packing)
            self._rebuild(self.packing.packed(markings, len(markings.rows)), max(1, self.store.kinds.size))

    def _recover(self, status: int) -> None:
        culprit = int(self.store.counters[CULPRIT])
        if status == kernel.NOT_WHOLE:
            transition = self.events[culprit].transition
            where = self.markings.described(int(self.store.counters[EXPANDED]))
            raise InputError.at(
                transition.source,
                f"the arcs of {transition.name} leave a fraction or a negative number of tokens, after {where}",
            )
        full = [self.places[culprit]] if culprit >= 0 else self.packing.overflowed(self.store.work)
        widths, widest = self.packing.widths, MAX_TOKENS.bit_length()
        if endless := [place for place in full if widths[place] == widest]:
            raise InputError.at(
                self.source,
                f"the net seems unbounded: {listed(endless)} can hold more than {MAX_TOKENS:,} tokens, which is the "
                "limit. Give it a capacity with an inhibitor arc",
            )
        self._widen({place: min(widest, max(self.usual_width, 2 * widths[place])) for place in full})

    def _probe(self) -> None:
        """Refuse the net if some firings, which leave more tokens than they found, can be repeated for ever."""
        self.next_probe = 8 * self.found
        if all(not event.updates and sum(event.gains.values()) <= 0 for event in self.events):
            return
        latest = self.markings.where(slice(-FIRST_PROBE, None))
        fullest = int(np.argmax(sum(column.astype(int) for column in latest.values())))
        probe = Search(self.places, self.events, self.source)
        probe.next_probe, probe.run, probe.spent = math.inf, 0, self.spent
        probe._widen(self.packing.widths)
        probe.reach(latest.where(slice(fullest, fullest + 1)), max(FIRST_PROBE // 2, self.found // PROBE_SHARE))
        graph, limits = probe.graph(), thresholds(self.events)
        arrivals = np.zeros(probe.found, int)
        arrivals[graph.targets[::-1]] = np.arange(graph.targets.size)[::-1]
        for end in np.unique(np.linspace(0, probe.found - 1, PROBED_PATHS).astype(int)):
            path = [end]
            while path[-1] and len(path) < FIRST_PROBE:
                path.append(graph.sources[arrivals[path[-1]]])
            counts = np.array(list(graph.markings.where(np.array(path)).values()), int).T
            growth, lowest = counts[0] - counts, np.minimum.accumulate(counts)
            harmless = (growth == 0) | ((growth > 0) & (lowest >= [limits[place] for place in self.places]))
            for start in np.flatnonzero(harmless.all(axis=1) & growth.any(axis=1)):
                fired = (self.events[t].transition.name for t in graph.labels[arrivals[path[start - 1 :: -1]]])
                growing = listed(self.places[i] for i in np.flatnonzero(growth[start]).tolist())
                raise InputError.at(
                    self.source,
                    f"the net is unbounded: firing {listed(fired)} can be repeated for ever, and each round adds "
                    f"tokens to {growing}. Give {growing} a capacity with an inhibitor arc",
                )


def _grown(array: Array, used: int, size: int) -> Array:
    larger = np.zeros(size, array.dtype)
    larger[:used] = array[:used]
    return larger
