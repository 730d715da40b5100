"""Stretches of time whose fluxes are put off, since many of them together cost less than each alone."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sojourn import memory, progress
from sojourn.engines.exact.pulling import Entries, Names, Puller
from sojourn.markov.flow import Flow
from sojourn.markov.flux_over_time import Span, over_time
from sojourn.markov.numbers import Array, Magnitudes

SHARE_OF_MEMORY = 0.02
MAX_BYTES = 2**26

Pending = Callable[[], Array]
"""Gives a gradient. Those that are all asked for before any is called share their work."""


class Flowing(NamedTuple):
    """A time spent under a flow. The flow and the names determine the entries."""

    flow: Flow[Any]
    duration: float
    names: Names
    entries: Sequence[Entries]


class Backlog:
    def __init__(self, puller: Puller, shares_leaps: bool) -> None:
        self.puller = puller
        self.shares_leaps = shares_leaps
        self.has_shared = False
        self._room = min(MAX_BYTES, SHARE_OF_MEMORY * memory.allowance())
        self._bytes = 0
        self._spans: dict[tuple[Flow[Any], Names], tuple[Sequence[Entries], list[Span]]] = {}
        self._gradients: dict[int, Array] = {}

    def add(self, flowing: Flowing, before: Magnitudes, after: Magnitudes, gradient: Array) -> None:
        """What the time between these vectors is owed will be in `gradient` after `settle`."""
        _, spans = self._spans.setdefault((flowing.flow, flowing.names), (flowing.entries, []))
        spans.append(Span(before, after, flowing.duration, id(gradient)))
        self._gradients[id(gradient)] = gradient
        self._bytes += 2 * before.values.nbytes + 1000
        if self._bytes > self._room:
            self.settle()

    def settle(self) -> None:
        waiting, gradients, self._spans, self._gradients, self._bytes = self._spans, self._gradients, {}, {}, 0
        for (flow, _), (entries, spans) in waiting.items():
            for done, (owners, flux) in enumerate(over_time(flow, spans, self.shares_leaps)):
                progress.report("Differentiating", done)
                self.has_shared |= flux.is_shared
                parts = np.broadcast_to(self.puller.pulled([flux], entries), (len(owners), 3, self.puller.width))
                for owner, part in zip(owners, parts, strict=True):
                    gradients[owner] += part
