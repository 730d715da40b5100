"""Loops over a chain's edges, listed by target: those into state i are `starts[i]` up to `starts[i + 1]`.

Indices are unsigned, which spares every access a test for a negative one.
"""

import numpy as np

from sojourn.markov.compiled import kernel
from sojourn.markov.numbers import Array

ONE = np.uint32(1)


@kernel
def sweep(starts: Array, sources: Array, rates: Array, exits: Array, inflow: Array, floor: float, x: Array) -> None:
    """Gauss-Seidel, up and then down: give each state the mass at which what leaves it equals what enters."""
    for step in range(2 * x.size):
        i = np.uint32(step if step < x.size else 2 * x.size - 1 - step)
        k, end = np.uint64(starts[i]), np.uint64(starts[i + ONE])
        even, odd = inflow[i], 0.0  # Two sums, so that each addition need not wait for the last.
        while k + ONE < end:
            even += rates[k] * x[sources[k]]
            odd += rates[k + ONE] * x[sources[k + ONE]]
            k += ONE + ONE
        if k < end:
            even += rates[k] * x[sources[k]]
        x[i] = max((even + odd) / exits[i], floor)


@kernel
def find_partners(starts: Array, sources: Array, rates: Array, x: Array, heaviest: Array, partners: Array) -> None:
    """The other end of each state's heaviest flow, in or out."""
    for i in range(x.size):
        most, partner = heaviest[i], partners[i]
        for k in range(starts[i], starts[i + 1]):
            j = sources[k]
            flow = rates[k] * x[j]
            if flow > most:
                most, partner = flow, j
            if flow > heaviest[j]:
                heaviest[j], partners[j] = flow, i
        heaviest[i], partners[i] = most, partner


@kernel
def link_groups(
    starts: Array,
    sources: Array,
    groups: Array,
    members: Array,
    latest: Array,
    group_starts: Array,
    group_sources: Array,
    crossing: Array,
    merged: Array,
) -> tuple[int, int]:
    """List the edges between groups. Edge `crossing[k]` is part of their edge `merged[k]`. Returns both counts.

    `members` are the states in order of their groups, and `latest` is -1 for each group.
    """
    links = crossings = 0
    for i in members:
        first = group_starts[groups[i]]
        for k in range(starts[i], starts[i + 1]):
            other = groups[sources[k]]
            if other != groups[i]:
                if latest[other] < first:
                    latest[other], group_sources[links] = links, other
                    links += 1
                crossing[crossings], merged[crossings] = k, latest[other]
                crossings += 1
        group_starts[groups[i] + 1] = links
    return links, crossings


@kernel
def add_flows(
    sources: Array,
    rates: Array,
    x: Array,
    crossing: Array,
    merged: Array,
    group_sources: Array,
    flows: Array,
    exits: Array,
) -> None:
    """Add up the flow along each edge between groups, and out of each group."""
    for k in range(crossing.size):
        flows[merged[k]] += rates[crossing[k]] * x[sources[crossing[k]]]
    for k in range(flows.size):
        exits[group_sources[k]] += flows[k]


@kernel
def add_members(members: Array, bounds: Array, x: Array, leak: Array, inflow: Array, sums: Array) -> None:
    """Each group's loss and inflow. In batches, since a million terms summed plainly leave too much noise."""
    for group in range(bounds.size - 1):
        for first in range(bounds[group], bounds[group + 1], 256):
            lost = gained = 0.0
            for i in members[first : min(first + 256, bounds[group + 1])]:
                lost += x[i] * leak[i]
                gained += inflow[i]
            sums[0, group] += lost
            sums[1, group] += gained
