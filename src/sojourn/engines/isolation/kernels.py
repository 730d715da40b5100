"""The compiled work on clusters: assembling their rates, passing along time, and isolating part of a family.

Rates are held by row, slot and state. A row is a step of the schedule, or part of one. Slot 0 is the diagonal, and each
unit has further slots for its jumps. Tables over few units combine into those of a cluster: entries multiply, except
that the diagonals of a span add.
"""

import math
from typing import NamedTuple

import numpy as np

from sojourn.markov.compiled import kernel
from sojourn.markov.numbers import Array

LONGEST_SERIES = 60.0
"""The most of rate times time that one series covers, so that its terms cannot overflow."""
MAX_DENSE = 1024


class Net(NamedTuple):
    """Family k belongs to unit k. Each `x_at` says where the parts of `x` begin."""

    sizes: Array
    degrees: Array
    targets: Array
    targets_at: Array
    scopes: Array
    """The units of each family, its own first. A position in this array is a link."""
    scopes_at: Array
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
    forward: Array
    """By family: its vector at the start and the middle of each step. An instant is over by its middle."""
    backward: Array
    vectors_at: Array


@kernel
def layout(net: Net, members: Array) -> tuple[Array, Array, Array]:
    """Each member's state and each slot's destination, by joint state; and which unit each slot belongs to."""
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
    return digits, ends, owners


@kernel
def _neutral(net: Net, ends: Array, owners: Array, steps: Array, movers: Array) -> Array:
    rates = np.empty((steps.size, ends.shape[0], ends.shape[1]))
    for row in range(steps.size):
        instant = net.durations[steps[row]] < 0
        for slot in range(owners.size):
            on = not instant or owners[slot] == movers[row]
            for z in range(ends.shape[1]):
                rates[row, slot, z] = instant if slot == 0 else on and ends[slot, z] != z
    return rates


@kernel
def _place(net: Net, members: Array, digits: Array, scope: Array) -> Array:
    """For each joint state of the members, that of the units in `scope`."""
    index = np.zeros(digits.shape[1], np.uint32)
    for unit in scope:
        for i in range(members.size):
            if members[i] == unit:
                for z in range(index.size):
                    index[z] = index[z] * net.sizes[unit] + digits[i, z]
    return index


@kernel
def _slots(net: Net, owners: Array, scope: Array) -> Array:
    """The cluster's slot for each slot of a table on these units."""
    slots, count = np.zeros(owners.size, np.int64), 1
    for unit in scope:
        for slot in range(owners.size):
            if owners[slot] == unit:
                slots[count] = slot
                count += 1
    return slots[:count]


@kernel
def _absorb(
    net: Net,
    rates: Array,
    owners: Array,
    steps: Array,
    movers: Array,
    table: Array,
    versions: Array,
    index: Array,
    slots: Array,
) -> None:
    size, width = index.size, int(index[-1]) + 1
    for row in range(steps.size):
        step = steps[row]
        if versions[step] < 0:
            continue
        base = versions[step] * slots.size * width
        entries = table[base : base + width]
        if net.durations[step] >= 0:
            for z in range(size):
                rates[row, 0, z] += entries[index[z]]
        else:
            mover = -1
            for slot in slots[1:]:
                mover = owners[slot] if net.moving[owners[slot], step] else mover
            if mover != movers[row] if mover >= 0 else row > 0 and steps[row - 1] == step:
                continue
            for slot in range(1 if mover >= 0 else owners.size):
                for z in range(size):
                    rates[row, slot, z] *= entries[index[z]]
            if mover < 0:
                continue
        for k in range(1, slots.size):
            entries, out = table[base + k * width : base + (k + 1) * width], rates[row, slots[k]]
            for z in range(size):
                out[z] *= entries[index[z]]


@kernel
def _family_rates(net: Net, family: int, left_out: Array, digits: Array, ends: Array, owners: Array) -> Array:
    """The family's own tables, with what its units have received, but for those marked in `left_out`."""
    first = net.scopes_at[family]
    scope = net.scopes[first : net.scopes_at[family + 1]]
    steps, movers = np.arange(net.durations.size), np.full(net.durations.size, -1)
    for unit in scope:
        for step in steps:
            movers[step] = unit if net.moving[unit, step] else movers[step]
    rates = _neutral(net, ends, owners, steps, movers)
    table, index = net.tables[net.tables_at[family] :], _place(net, scope, digits, scope)
    _absorb(net, rates, owners, steps, movers, table, net.versions[family], index, _slots(net, owners, scope[:1]))
    for i in range(scope.size):
        if not left_out[i]:
            table, index = net.received[net.messages_at[first + i] :], _place(net, scope, digits, scope[i : i + 1])
            _absorb(net, rates, owners, steps, movers, table, steps, index, _slots(net, owners, scope[i : i + 1]))
    return rates


@kernel
def _multiply(rates: Array, ends: Array, shift: float, vector: Array, out: Array, backward: bool) -> None:
    for z in range(vector.size):
        out[z] = (rates[0, z] + shift) * vector[z]
    for slot in range(1, ends.shape[0]):
        row, end = rates[slot], ends[slot]
        if backward:
            for z in range(vector.size):
                out[z] += row[z] * vector[end[z]]
        else:
            for z in range(vector.size):
                out[end[z]] += row[z] * vector[z]


@kernel
def _rescale(vector: Array) -> float:
    """Brings the largest entry to 1, and returns the log of what it was."""
    top = 0.0
    for value in vector:
        top = max(top, value)
    if top > 0:
        for z in range(vector.size):
            vector[z] /= top
    return np.log(top)


@kernel
def _series(
    rates: Array, ends: Array, shift: float, time: float, vector: Array, backward: bool, accuracy: float, work: Array
) -> float:
    """Uniformization, which goes on until each entry is right however small it is."""
    term, following, order, unsettled = work[0], work[1], 0, True
    for z in range(vector.size):
        term[z] = vector[z]
    while unsettled:
        order += 1
        _multiply(rates, ends, shift, term, following, backward)
        factor, unsettled = time / order, False
        for z in range(vector.size):
            term[z] = following[z] * factor
            vector[z] += term[z]
            unsettled |= term[z] > accuracy * vector[z]
    return _rescale(vector) - shift * time


@kernel
def _weigh(vector: Array, scales: Array, out: Array) -> float:
    """`out` is `vector` times exp(`scales`), over the exponential of what is returned."""
    top = -np.inf
    for z in range(vector.size):
        out[z] = np.log(vector[z]) + scales[z]
        top = max(top, out[z])
    for z in range(vector.size):
        out[z] = np.exp(out[z] - top) if top > -np.inf else 0.0
    return top


@kernel
def _squared(
    rates: Array, ends: Array, shift: float, time: float, halvings: int, vector: Array, backward: bool, work: Array
) -> float:
    """Scaling and squaring, for spans that hold very many jumps."""
    n = vector.size
    matrix, weights, scales, added = np.zeros((n, n)), np.empty((n, n)), np.empty(n), np.empty(n)
    for z in range(n):
        matrix[z, z] = 1.0
        scales[z] = _series(rates, ends, shift, time / 2.0**halvings, matrix[z], False, 1e-17, work)
    for _ in range(halvings):
        for z in range(n):
            added[z] = _weigh(matrix[z], scales, weights[z])
        matrix = np.dot(weights, matrix)
        for z in range(n):
            scales[z] += added[z] + _rescale(matrix[z])
    for z in range(n):
        added[z] = 0.0
    if backward:
        for z in range(n):
            for y in range(n):
                added[z] += matrix[z, y] * vector[y]
        return _weigh(added, scales, vector)
    top = _weigh(vector, scales, weights[0])
    for y in range(n):
        vector[y] = 0.0
        for z in range(n):
            vector[y] += weights[0, z] * matrix[z, y]
    return top + _rescale(vector)


@kernel
def sweep(
    rates: Array, ends: Array, rows: Array, durations: Array, vectors: Array, backward: bool, accuracy: float
) -> float:
    """Fills `vectors` from its first row, or its last, through these rows of `rates`. Returns the log of the scale."""
    slots, n = ends.shape
    work, scale = np.empty((2, n)), 0.0
    for k in range(rows.size):
        i = rows.size - 1 - k if backward else k
        given, vector = (vectors[i + 1], vectors[i]) if backward else (vectors[i], vectors[i + 1])
        row, time = rates[rows[i]], durations[i]
        if time < 0:
            _multiply(row, ends, 0.0, given, vector, backward)
            scale += _rescale(vector)
            continue
        shift, reach = -np.inf, -np.inf
        for z in range(n):
            vector[z] = given[z]
            total = 0.0
            for slot in range(slots):
                total += row[slot, z]
            shift, reach = max(shift, -row[0, z]), max(reach, total)
        load = (reach + shift) * time
        if not load < np.inf:
            return np.nan
        halvings = math.frexp(load)[1]
        if load > LONGEST_SERIES and n <= MAX_DENSE and load * slots > n * (12 * slots + halvings * (12 + n / 12)):
            scale += _squared(row, ends, shift, time, halvings, vector, backward, work)
        elif time > 0:
            pieces = 1 + int(load / LONGEST_SERIES)
            for _ in range(pieces):
                scale += _series(row, ends, shift, time / pieces, vector, backward, accuracy, work)
    return scale


@kernel
def _vectors(net: Net, store: Array, family: int) -> Array:
    return store[net.vectors_at[family] : net.vectors_at[family + 1]].reshape(2 * net.durations.size + 1, -1)


@kernel
def solve_family(net: Net, family: int, accuracy: float) -> float:
    """Passes forward and backward over a family, and returns the log of its paths' total weight."""
    scope = net.scopes[net.scopes_at[family] : net.scopes_at[family + 1]]
    digits, ends, owners = layout(net, scope)
    rates = _family_rates(net, family, np.zeros(scope.size, np.bool_), digits, ends, owners)
    forward, backward = _vectors(net, net.forward, family), _vectors(net, net.backward, family)
    rows, durations = np.empty(2 * len(rates), np.int64), np.empty(2 * len(rates))
    for i in range(rows.size):
        rows[i], duration = i // 2, net.durations[i // 2]
        durations[i] = duration / 2 if duration >= 0 or i % 2 == 0 else 0.0
    for z in range(ends.shape[1]):
        forward[0, z], backward[-1, z] = z == 0, 1.0
    sweep(rates, ends, rows, durations, backward, True, accuracy)
    return sweep(rates, ends, rows, durations, forward, False, accuracy) + np.log(forward[-1].sum())


@kernel
def isolated(net: Net, family: int, inside: Array) -> Array:
    """A table on the units that `inside` marks, which gives them the same posterior flows as the whole family does.

    With a(s) the forward vector summed over the other units, and b(s) the backward one averaged under it, a jump from s
    to t has the rate flow(s, t) / (a(s) b(t)). The diagonal is whatever then keeps a(s) right. What the marked units
    have received is left out, since whoever uses the table has it already.
    """
    first = net.scopes_at[family]
    scope = net.scopes[first : net.scopes_at[family + 1]]
    kept, count = np.empty(scope.size, np.int64), 0
    for i in range(scope.size):
        kept[count] = scope[i]
        count += inside[i]
    kept = kept[:count]
    digits, ends, owners = layout(net, scope)
    kept_digits, kept_ends, kept_owners = layout(net, kept)
    rates = _family_rates(net, family, inside, digits, ends, owners)
    index, slots = _place(net, scope, digits, kept), _slots(net, owners, kept)
    steps, movers, width = np.arange(len(rates)), np.full(len(rates), -1), kept_ends.shape[1]
    given = _neutral(net, kept_ends, kept_owners, steps, movers)
    for i in range(scope.size):
        if inside[i]:
            one, table = scope[i : i + 1], net.received[net.messages_at[first + i] :]
            place = _place(net, kept, kept_digits, one)
            _absorb(net, given, kept_owners, steps, movers, table, steps, place, _slots(net, kept_owners, one))
    forward, backward = _vectors(net, net.forward, family), _vectors(net, net.backward, family)
    result, sums, share = np.zeros(given.shape), np.empty((5, width)), np.empty(index.size)
    mass, later_mass, later, plain, smoothed = sums[0], sums[1], sums[2], sums[3], sums[4]
    for step in steps:
        instant, table, moves = net.durations[step] < 0, result[step], False
        before, after, future = forward[2 * step + 1 - instant], forward[2 * step + 1], backward[2 * step + 1]
        for unit in kept:
            moves |= net.moving[unit, step]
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
                t = kept_ends[k, s]
                known = mass[s] > 0 and later[t] > 0 and (moves if instant else k > 0)
                table[k, s] += smoothed[s] * (later_mass[t] / later[t]) if known else plain[s]
                if known and not instant:
                    table[0, t] += mass[s] / mass[t] * given[step, k, s] * (plain[s] - table[k, s])
        for slot in range(1, owners.size):
            outside = True
            for unit in kept:
                outside &= unit != owners[slot]
            for z in range(index.size if outside else 0):
                table[0, index[z]] += share[z] * rates[step, slot, z]
        _level(table, instant, moves)
    return result


@kernel
def _level(table: Array, instant: bool, moves: bool) -> None:
    """Takes out a factor that all paths share, so that the products of many tables stay in range."""
    if instant:
        _rescale(table.reshape(-1) if moves else table[0])
        return
    top = -np.inf
    for value in table[0]:
        top = max(top, value)
    for s in range(table.shape[1]):
        table[0, s] -= top


@kernel
def send(net: Net, first: int, last: int, solving: bool, keep: float, accuracy: float, marginals: Array) -> float:
    """Solves these families and isolates each to each of its units, but keeps a share of the old messages.

    Returns the largest relative change in `marginals`, the units' posteriors in the middle of each step. It is NaN if
    some family has no path.
    """
    change = 0.0
    for family in range(first, last):
        link, links = net.scopes_at[family], net.scopes_at[family + 1] - net.scopes_at[family]
        if solving:
            if not solve_family(net, family, accuracy) > -np.inf:
                return np.nan
            forward, backward = _vectors(net, net.forward, family), _vectors(net, net.backward, family)
            n = net.sizes[family]
            posterior, stride = np.empty(n), forward.shape[1] // n
            for step in range(net.durations.size):
                for x in range(n):
                    posterior[x] = 0.0
                    for z in range(x * stride, (x + 1) * stride):
                        posterior[x] += forward[2 * step + 1, z] * backward[2 * step + 1, z]
                _rescale(posterior)
                for x in range(n):
                    at = net.messages_at[link] + step * n + x
                    change = max(change, abs(posterior[x] - marginals[at]) / (posterior[x] + 1e-100))
                    marginals[at] = posterior[x]
        for i in range(links):
            inside = np.zeros(links, np.bool_)
            inside[i] = True
            table, old = isolated(net, family, inside).reshape(-1), net.sent[net.messages_at[link + i] :]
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


@kernel
def cluster_rates(net: Net, members: Array, families: Array, steps: Array, movers: Array) -> tuple[Array, Array, Array]:
    """The members' rates in each row, from these families: whole if they lie within, and otherwise isolated."""
    digits, ends, owners = layout(net, members)
    rates, every = _neutral(net, ends, owners, steps, movers), np.arange(net.durations.size)
    for family in families:
        scope = net.scopes[net.scopes_at[family] : net.scopes_at[family + 1]]
        inside, kept, count = np.zeros(scope.size, np.bool_), np.empty(scope.size, np.int64), 0
        for i in range(scope.size):
            for unit in members:
                inside[i] |= unit == scope[i]
            kept[count] = scope[i]
            count += inside[i]
        kept = kept[:count]
        if count == scope.size:
            table, versions, moved = net.tables[net.tables_at[family] :], net.versions[family], scope[:1]
        else:
            table, versions, moved = isolated(net, family, inside).reshape(-1), every, kept
        index = _place(net, members, digits, kept)
        _absorb(net, rates, owners, steps, movers, table, versions, index, _slots(net, owners, moved))
    return rates, digits, ends
