"""Isolating a few families to some of their units, and passing the results between all families."""

import numpy as np

from sojourn.engines.isolation.assembly import (
    Frame,
    Net,
    absorb_messages,
    among,
    frame_of,
    neutral,
    own_rates,
    places,
    scope_of,
    slots_of,
)
from sojourn.engines.isolation.sweeping import rescale, sweep
from sojourn.markov.compiled import kernel
from sojourn.markov.numbers import Array

SERIES_ACCURACY = 1e-6


@kernel
def passes(net: Net, frame: Frame, families: Array) -> tuple[Array, Array, float]:
    """The forward and backward vectors at the start and the middle of each step, and the log of the paths' weight.

    An instant is over by its middle. At most one member moves in it.
    """
    rates = own_rates(net, frame, families)
    absorb_messages(net, frame, rates, families, frame.members)
    rows, durations = np.empty(2 * len(rates), np.int64), np.empty(2 * len(rates))
    for i in range(rows.size):
        rows[i], duration = i // 2, net.durations[i // 2]
        durations[i] = duration / 2 if duration >= 0 or i % 2 == 0 else 0.0
    forward, backward = np.empty((rows.size + 1, rates.shape[2])), np.empty((rows.size + 1, rates.shape[2]))
    for z in range(rates.shape[2]):
        forward[0, z], backward[-1, z] = z == 0, 1.0
    scale, total = 0.0, 0.0
    for way in range(2):
        scale = sweep(rates, frame.ends, rows, durations, forward if way else backward, way == 0, SERIES_ACCURACY)
    for value in forward[-1]:
        total += value
    return forward, backward, scale + np.log(total)


@kernel
def isolated(net: Net, frame: Frame, families: Array, kept: Array, forward: Array, backward: Array) -> Array:
    """A table on the `kept` units which gives them the same posterior flows as these families do.

    With a(s) the forward vector summed over the other units, and b(s) the backward one averaged under it, a jump from s
    to t has the rate flow(s, t) / (a(s) b(t)). The diagonal is whatever then keeps a(s) right. What the kept units
    have received is left out, since whoever uses the table has it already.
    """
    rates, small = own_rates(net, frame, families), frame_of(net, kept)
    for i, unit in enumerate(frame.members):
        if not among(unit, kept):
            absorb_messages(net, frame, rates, families, frame.members[i : i + 1])
    given = neutral(net, small)
    absorb_messages(net, small, given, families, kept)
    index, slots, ends, width = places(net, frame, kept), slots_of(frame, kept), frame.ends, small.ends.shape[1]
    result, sums, share = np.zeros(given.shape), np.empty((5, width)), np.empty(index.size)
    mass, later_mass, later, plain, smoothed = sums[0], sums[1], sums[2], sums[3], sums[4]
    for step in frame.steps:
        instant, table, moves = net.durations[step] < 0, result[step], small.movers[step] >= 0
        before, after, future = forward[2 * step + 1 - instant], forward[2 * step + 1], backward[2 * step + 1]
        for s in range(width):
            mass[s] = later_mass[s] = later[s] = 0.0
        for z in range(index.size):
            mass[index[z]] += before[z]
            later_mass[index[z]] += after[z]
            later[index[z]] += after[z] * future[z]
        for z in range(index.size):
            share[z] = before[z] / mass[index[z]] if mass[index[z]] > 0 else width / index.size
        for k in range(slots.size):
            slot = slots[k]
            for s in range(width):
                plain[s] = smoothed[s] = 0.0
            for z in range(index.size):
                plain[index[z]] += share[z] * rates[step, slot, z]
                smoothed[index[z]] += share[z] * rates[step, slot, z] * future[ends[slot, z]]
            for s in range(width):
                t = small.ends[k, s]
                known = mass[s] > 0 and later[t] > 0 and (moves if instant else k > 0)
                table[k, s] += smoothed[s] * (later_mass[t] / later[t]) if known else plain[s]
                if known and not instant:
                    table[0, t] += mass[s] / mass[t] * given[step, k, s] * (plain[s] - table[k, s])
        for slot in range(1, len(ends)):
            for z in range(0 if among(slot, slots) else index.size):
                table[0, index[z]] += share[z] * rates[step, slot, z]
        _level(table, instant, moves)
    return result


@kernel
def _level(table: Array, instant: bool, moves: bool) -> None:
    """Takes out a factor that all paths share, so that the products of many tables stay in range."""
    if instant:
        rescale(table.reshape(-1) if moves else table[0])
        return
    top = -np.inf
    for value in table[0]:
        top = max(top, value)
    for s in range(table.shape[1]):
        table[0, s] -= top


@kernel
def send(net: Net, first: int, last: int, solving: bool, keep: float, marginals: Array) -> float:
    """Solves these families and isolates each to each of its units, but keeps a share of the old messages.

    Returns the largest relative change in `marginals`, the units' posteriors in the middle of each step. It is NaN if
    some family has no path. Without `solving`, all states count as equally likely.
    """
    change, alone = 0.0, np.empty(1, np.int64)
    for family in range(first, last):
        alone[0], link, frame = family, net.scopes_at[family], frame_of(net, scope_of(net, family))
        forward = backward = np.zeros((2 * net.durations.size + 1, frame.ends.shape[1]))
        if solving:
            forward, backward, total = passes(net, frame, alone)
            if not total > -np.inf:
                return np.nan
            n = net.sizes[family]
            posterior, stride = np.empty(n), forward.shape[1] // n
            for step in range(net.durations.size):
                for x in range(n):
                    posterior[x] = 0.0
                    for z in range(x * stride, (x + 1) * stride):
                        posterior[x] += forward[2 * step + 1, z] * backward[2 * step + 1, z]
                rescale(posterior)
                for x in range(n):
                    at = net.messages_at[link] + step * n + x
                    change = max(change, abs(posterior[x] - marginals[at]) / (posterior[x] + 1e-100))
                    marginals[at] = posterior[x]
        for i in range(frame.members.size):
            table = isolated(net, frame, alone, frame.members[i : i + 1], forward, backward).reshape(-1)
            old = net.sent[net.messages_at[link + i] :]
            for k in range(table.size):
                old[k] = keep * old[k] + (1 - keep) * table[k]
    return change


@kernel
def receive(net: Net, first: int, last: int) -> None:
    """Gives each link of these units the combination of what was sent along the unit's other links."""
    steps = net.durations.size
    for unit in range(first, last):
        links, n = net.links[net.links_at[unit] : net.links_at[unit + 1]], net.sizes[unit]
        running = np.empty((1 + net.degrees[unit], n))
        flat = running.reshape(-1)
        for step in range(steps):
            instant = net.durations[step] < 0
            added = 0 if instant else n
            for way in range(2):  # Those before each link, and then those after it.
                for k in range(flat.size):
                    flat[k] = k >= added
                for i in range(links.size):
                    at = net.messages_at[links[links.size - 1 - i if way else i]] + step * flat.size
                    for k in range(flat.size):
                        old, sent = net.received[at + k], net.sent[at + k]
                        net.received[at + k] = (old + flat[k] if k < added else old * flat[k]) if way else flat[k]
                        flat[k] = flat[k] + sent if k < added else flat[k] * sent
                    _level(running, instant, net.moving[unit, step])
