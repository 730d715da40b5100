"""The families that a cluster's edge cuts, gathered into the groups that are isolated together.

A node outside that is both a parent and a child of the cluster would count as two independent ones if its families were
isolated apart. So families that share a unit outside are solved together, as far as they fit.
"""

import math
from collections.abc import Callable

from sojourn.engines.isolation.messages import Messages

MAX_STATES = 256
HALO_STATES = 64
"""Up to this size, a group also takes in families that do not touch the cluster."""
MAX_WORK = 1e7

Group = tuple[tuple[int, ...], tuple[int, ...]]
"""Families, and those of their units that lie in the cluster."""


def surroundings(
    messages: Messages, members: frozenset[int], bearing: Callable[[int], bool], most_nodes: float
) -> tuple[list[int], list[Group]]:
    """The families that lie within the cluster, and the groups round it. Units go by their numbers in `messages`."""
    scopes, families = messages.scopes, messages.families
    touching = {f for unit in members for f in messages.holding[unit] if bearing(messages.included[f])}
    within = sorted(family for family in touching if scopes[family] <= members)
    waiting, groups = touching.difference(within), []

    def size(units: frozenset[int]) -> int:
        return math.prod([families[unit].shape[0] for unit in units])

    def may_join(family: int, units: frozenset[int]) -> bool:
        if family not in waiting and (family in touching or not bearing(messages.included[family])):
            return False
        if size(units) > (MAX_STATES if family in waiting else HALO_STATES):
            return False
        if sum(len(messages.units.grouping.members[messages.included[unit]]) for unit in units) > most_nodes:
            return False
        if messages.is_stiff and messages.work([messages.included[unit] for unit in units]) > MAX_WORK:
            return False
        instants = [step for unit in units for step in messages.schedule.moves[unit]]
        return len(instants) == len(set(instants))

    while waiting:
        waiting.remove(first := min(waiting))
        group, units, queue = [first], scopes[first], sorted(scopes[first] - members)
        for unit in queue:
            for family in sorted(messages.holding[unit], key=lambda family: family not in waiting):
                if family not in group and may_join(family, larger := units | scopes[family]):
                    queue += sorted(larger - units - members)
                    group.append(family)
                    waiting.discard(family)
                    units = larger
        groups.append((tuple(sorted(group)), tuple(sorted(units & members))))
    return within, groups
