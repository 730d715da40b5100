"""Which units a cluster takes in next, at finite times."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from sojourn import memory
from sojourn.engines.isolation.messages import Messages

MAX_STATES = 2**18
MAX_GROWTH = 16
"""The factor by which one step may multiply the states, unless it adds a single unit or ends below `CHEAP_STATES`."""
CHEAP_STATES = 256
BYTES_PER_RATE = 8 * 10
"""With the copies that a first passage makes."""
FAINT = 1e-3
"""Added to every link, since a parent that changes no rate may still have to be counted."""


def clusters(
    messages: Messages, seed: Iterable[int], bearing: Callable[[int], bool], most_nodes: float
) -> Iterator[tuple[frozenset[int], float, bool]]:
    """Ever larger clusters, each with the share of the last one's border that it took in, and whether it has none.

    The border goes in by the strength of its links to the question, so that strongly coupled nodes end up together.
    """
    net, grouping = messages.net, messages.units.grouping

    def size(units: Iterable[int]) -> int:
        return math.prod(messages.units[unit].size for unit in units)

    def fits(units: list[int]) -> bool:
        slots = 1 + sum(int(net.degrees[messages.number[unit]]) for unit in units)
        room = BYTES_PER_RATE * size(units) * slots * (net.durations.size + len(units)) <= memory.allowance()
        return room and size(units) <= MAX_STATES and len(grouping.names(units)) <= most_nodes

    influence, share = dict.fromkeys(seed, 1.0), 1.0
    if not fits(list(influence)):
        return
    while True:
        border: dict[int, float] = defaultdict(float)
        for unit, weight in influence.items():
            for other, strength in messages.strengths[unit].items():
                if other not in influence and bearing(other):
                    border[other] += weight * (min(strength, 1.0) + FAINT) / 2
        yield frozenset(influence), share, not border
        room, taken = max(CHEAP_STATES, MAX_GROWTH * size(influence)), list[int]()
        for unit in sorted(border, key=lambda unit: (-border[unit], unit)):
            if fits(larger := [*influence, *taken, unit]) and (size(larger) <= room or not taken):
                taken.append(unit)
        if not taken:
            return
        share = sum(border[unit] for unit in taken) / sum(border.values())
        influence.update({unit: border[unit] for unit in taken})
