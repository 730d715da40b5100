"""Assembling a cluster's rates from tables on a few units each.

Rates are held by row, slot and state. A row is a step of the schedule, or part of one. Slot 0 is the diagonal, and each
unit has further slots for its jumps. Tables over few units combine into those of a cluster: entries multiply, except
that the diagonals of a span add.
"""

from typing import Any, NamedTuple

import numpy as np

from sojourn.markov.compiled import kernel
from sojourn.markov.numbers import Array

BY_STEP: Any = np.int64(-1)
"""In place of a family. As a plain literal it would make numba compile `absorb` once more."""


class Net(NamedTuple):
    """Family k belongs to unit k. Each `x_at` says where the parts of `x` begin."""

    sizes: Array
    degrees: Array
    targets: Array
    targets_at: Array
    scopes: Array
    """The units of each family, its own first. A position in this array is a link."""
    scopes_at: Array
    holders: Array
    """The family of each link."""
    links: Array
    """For each unit, its links."""
    links_at: Array
    tables: Array
    tables_at: Array
    versions: Array
    """By family and step, which of its tables applies, or -1."""
    moving: Array
    durations: Array
    sent: Array
    """By link: the family isolated to that unit."""
    received: Array
    """By link: what all of the unit's other families have sent it."""
    messages_at: Array


class Frame(NamedTuple):
    """The joint states of some units, and the rows that their rates are wanted in."""

    members: Array
    digits: Array
    """By member and joint state."""
    ends: Array
    """By slot and joint state, where the jump leads."""
    owners: Array
    """The unit of each slot."""
    steps: Array
    movers: Array
    """The one member that moves in each row, or -1."""


@kernel
def frame_of(net: Net, members: Array) -> Frame:
    """It has a row for each step, and at an instant one for each member that moves."""
    size, slots = 1, 1
    for unit in members:
        size *= net.sizes[unit]
        slots += net.degrees[unit]
    digits, ends = np.empty((members.size, size), np.int32), np.empty((slots, size), np.uint32)
    owners = np.empty(slots, np.int64)
    owners[0] = -1
    for z in range(size):
        ends[0, z] = z
    stride, slot = size, 1
    for i in range(members.size):
        unit = members[i]
        n = net.sizes[unit]
        stride //= n
        for z in range(size):
            digits[i, z] = z // stride % n
        for d in range(net.degrees[unit]):
            for z in range(size):
                ends[slot, z] = z + stride * (net.targets[net.targets_at[unit] + d * n + digits[i, z]] - digits[i, z])
            owners[slot] = unit
            slot += 1
    most = net.durations.size * (1 + members.size)
    steps, movers, rows = np.empty(most, np.int64), np.empty(most, np.int64), 0
    for step in range(net.durations.size):
        steps[rows], movers[rows], first = step, -1, rows
        for unit in members:
            if net.moving[unit, step]:
                steps[rows], movers[rows] = step, unit
                rows += 1
        rows += rows == first
    return Frame(members, digits, ends, owners, steps[:rows], movers[:rows])


@kernel
def neutral(net: Net, frame: Frame) -> Array:
    """The rates before any table is absorbed."""
    slots, size = frame.ends.shape
    rates = np.empty((frame.steps.size, slots, size))
    for row in range(frame.steps.size):
        instant = net.durations[frame.steps[row]] < 0
        for slot in range(slots):
            on, out, ends = not instant or frame.owners[slot] == frame.movers[row], rates[row, slot], frame.ends[slot]
            for z in range(size):
                out[z] = instant if slot == 0 else on & (ends[z] != z)
    return rates


@kernel
def places(net: Net, frame: Frame, scope: Array) -> Array:
    """For each joint state, that of the units in `scope`."""
    index = np.zeros(frame.digits.shape[1], np.uint32)
    for unit in scope:
        for i in range(frame.members.size):
            if frame.members[i] == unit:
                for z in range(index.size):
                    index[z] = index[z] * net.sizes[unit] + frame.digits[i, z]
    return index


@kernel
def slots_of(frame: Frame, scope: Array) -> Array:
    """The frame's slot for each slot of a table on these units."""
    slots, count = np.zeros(frame.owners.size, np.int64), 1
    for unit in scope:
        for slot in range(frame.owners.size):
            if frame.owners[slot] == unit:
                slots[count] = slot
                count += 1
    return slots[:count]


@kernel
def absorb(net: Net, frame: Frame, rates: Array, table: Array, scope: Array, family: int) -> None:
    """`table` is flat. A family's own has versions, and slots for its unit alone. With `BY_STEP`, it is by step."""
    index, slots = places(net, frame, scope), slots_of(frame, scope if family < 0 else scope[:1])
    size, width = index.size, int(index[-1]) + 1
    for row, step in enumerate(frame.steps):
        version = step if family < 0 else net.versions[family, step]
        if version < 0:
            continue
        base = version * slots.size * width
        entries = table[base : base + width]
        if net.durations[step] >= 0:
            out = rates[row, 0]
            for z in range(size):
                out[z] += entries[index[z]]
        else:
            mover = -1
            for slot in slots[1:]:
                mover = frame.owners[slot] if net.moving[frame.owners[slot], step] else mover
            # A move belongs in its mover's row, and a weight in the instant's first.
            if mover != frame.movers[row] if mover >= 0 else row > 0 and frame.steps[row - 1] == step:
                continue
            for slot in range(1 if mover >= 0 or frame.movers[row] < 0 else frame.owners.size):
                for z in range(size):
                    rates[row, slot, z] *= entries[index[z]]
            if mover < 0:
                continue
        for k in range(1, slots.size):
            entries, out = table[base + k * width : base + (k + 1) * width], rates[row, slots[k]]
            for z in range(size):
                out[z] *= entries[index[z]]


@kernel
def scope_of(net: Net, family: int) -> Array:
    return net.scopes[net.scopes_at[family] : net.scopes_at[family + 1]]


@kernel
def own_rates(net: Net, frame: Frame, families: Array) -> Array:
    """From the tables of these families, which lie within the frame."""
    rates = neutral(net, frame)
    for family in families:
        absorb(net, frame, rates, net.tables[net.tables_at[family] :], scope_of(net, family), family)
    return rates


@kernel
def absorb_messages(net: Net, frame: Frame, rates: Array, families: Array, units: Array) -> None:
    """What all other families than these have sent to these units."""
    for i, unit in enumerate(units):
        own, count = 0, 0
        for family in families:
            for link in range(net.scopes_at[family], net.scopes_at[family + 1]):
                if net.scopes[link] == unit:
                    own, count = link, count + 1
        if count == 1:
            absorb(net, frame, rates, net.received[net.messages_at[own] :], units[i : i + 1], BY_STEP)
            continue
        for link in net.links[net.links_at[unit] : net.links_at[unit + 1]]:
            if not among(net.holders[link], families):
                absorb(net, frame, rates, net.sent[net.messages_at[link] :], units[i : i + 1], BY_STEP)


@kernel
def among(item: int, items: Array) -> bool:
    found = False
    for each in items:
        found |= each == item
    return found
