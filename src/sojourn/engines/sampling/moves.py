"""Kernels for one change to a path: setting a cell, drawing a node, and all that follows from a jump."""

import math
from typing import Any

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.compiling import called, inlined
from sojourn.engines.sampling.layout import DELAYED, DRAWN, GATE, GUIDE, METER, RESTLESS, UNDEFINED, Machine, Scratch
from sojourn.model.expressions import Array

PLAINLY, AT_START, IN_A_JUMP, IN_A_TRIAL = range(4)
"""How a node is drawn. Only in a jump does the evidence ban moves. A trial is a jump that will be undone."""
MAX_INSTANT_MOVES = 100_000
LEAST_LEAN = 0.05
"""A guide only approximates, so it may make an outcome at most this much less likely."""


@inlined
def uniform(random: Array) -> float:
    """Strictly between 0 and 1, by SplitMix64, whose one word of state lets a trial be replayed."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = random[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@inlined
def mark(s: Scratch, now: Array, path: Any, cell: Any) -> None:
    s.dirty[path.dirty] = cell
    path.dirty += 1 - now[cell].dirty
    now[cell].dirty = 1


@inlined
def assign(m: Machine, s: Scratch, now: Array, path: Any, cell: Any, state: Any) -> None:
    """Set a cell and the gates that follow from it. With a path, note what has moved and what is to be read again."""
    top = 0
    while True:
        old = now[cell].state
        if old != state:
            now[cell].state = state
            if path is not None and cell < m.nodes and now[cell].before < 0:
                now[cell].before = old
                s.moved[path.moved] = cell
                path.moved += 1
            for k in range(m.cells[cell].first_link, m.cells[cell].last_link):
                link = m.links[k]
                reader = now[link.reader]
                reader.index += m.ints[link.shifts + state] - m.ints[link.shifts + old]
                if link.kind == GATE:
                    s.stack[top] = link.reader
                    top += 1 - reader.dirty
                    reader.dirty = 1
                elif path is not None and link.kind != DRAWN:
                    mark(s, now, path, link.reader)
        if top == 0:
            return
        top -= 1
        cell = s.stack[top]
        now[cell].dirty = 0
        state = int(m.table[now[cell].index])


@inlined
def shift(m: Machine, s: Scratch, now: Array, cell: Any, state: Any) -> None:
    assign(m, s, now, None, cell, state)


@called
def put(m: Machine, s: Scratch, now: Array, path: Any, cell: Any, state: Any) -> None:
    assign(m, s, now, path, cell, state)


@inlined
def score(m: Machine, now: Array, entry: Any, at_once: float, per_time: float) -> None:
    if m.slopes.size:
        for k in range(m.first_slopes[entry], m.first_slopes[entry + 1]):
            slope = m.slopes[k]
            now[slope.cell].total += at_once * slope.value
            now[slope.cell].value += per_time * slope.value


@inlined
def remembered(m: Machine, now: Array, node: Any, source: Any, target: Any) -> Any:
    """What the node's memory becomes after this move under the evidence in force, or -1 if the move is banned."""
    cell = m.cells[node]
    memory = now[cell.memory].state if cell.memory >= 0 else 0
    return m.ints[now[node].rule + (memory * cell.size + source) * cell.size + target]


@inlined
def _guided(m: Machine, now: Array, guide: Any, slot: Any, rate: float) -> float:
    """A guide gives a factor, and the most that it may add: to overshoot would give the weights a heavy tail."""
    if guide < 0 or now[guide].rule < 0:
        return rate
    at = now[guide].rule + now[guide].index + slot
    return min(rate * m.factors[at], rate + m.factors[at + 1])


@inlined
def proposed(m: Machine, now: Array, node: Any, target: Any) -> float:
    """The rate at which a steered path makes this jump."""
    cell, rate = m.cells[node], m.table[now[node].index + 1 + target]
    if now[node].rule >= 0 and cell.direct and remembered(m, now, node, now[node].state, target) < 0:
        return 0.0
    rate = _guided(m, now, cell.guide, cell.slot + 2 * target, rate)
    return _guided(m, now, cell.aim, cell.aim_slot + 2 * target, rate)


@inlined
def _lean(m: Machine, now: Array, guide: Any, step: Any, how: Any) -> float:
    if guide < 0 or now[guide].rule < 0 or how == PLAINLY:
        return 1.0
    row = now[guide].rule + now[guide].index
    return m.factors[row + step] if how == AT_START else max(LEAST_LEAN, m.factors[row + step] / m.factors[row])


@inlined
def _chance(m: Machine, now: Array, node: Any, row: Any, state: Any, how: Any) -> float:
    cell, own = m.cells[node], now[node].state
    if how >= IN_A_JUMP and now[node].rule >= 0 and cell.direct and remembered(m, now, node, own, state) < 0:
        return 0.0
    lean = _lean(m, now, cell.guide, (state - own) * cell.stride, how)
    return m.table[row + state] * lean * _lean(m, now, cell.aim, (state - own) * cell.aim_stride, how)


@called
def draw(m: Machine, s: Scratch, now: Array, path: Any, node: Any, source: Any, how: Any) -> float:
    """Draw the node from the row of the cell `source`, steered. Returns the weight that makes up for the steering."""
    row, total, chosen, share = now[source].index, 0.0, 0, 0.0
    for state in range(m.cells[node].size):
        chance = _chance(m, now, node, row, state, how)
        total += chance
        if chance > 0 and (chance == total or uniform(s.random) * total < chance):
            chosen, share = state, chance
    if not total > 0:
        path.fault = UNDEFINED if math.isnan(total) else path.fault
        return 0.0
    put(m, s, now, path, node, chosen)
    score(m, now, row + chosen, 0.0 if how == IN_A_TRIAL else 1.0, 0.0)
    return m.truth[row + chosen] * total / share


@called
def follow(m: Machine, s: Scratch, now: Array, path: Any, node: Any, how: Any) -> float:
    """The redraws after this node's move (-1 for none), and then the instant moves with theirs. Returns the weight."""
    weight = 1.0
    for _ in range(MAX_INSTANT_MOVES):
        if node >= 0:
            for k in range(m.cells[node].first, m.cells[node].last):
                weight *= draw(m, s, now, path, m.ints[k], m.ints[k], how)
        if not m.instant or weight == 0:
            return weight
        node, target = m.nodes, -1
        for k in range(path.dirty):
            other = s.dirty[k]
            if other < node and m.cells[other].kind == DELAYED:
                move = m.table[now[other].index + 1 + m.cells[other].size]
                if move >= 0:
                    node, target = other, int(move)
        if target < 0:
            return weight
        put(m, s, now, path, node, target)
    path.fault = RESTLESS
    return 0.0


@inlined
def amount(m: Machine, now: Array, meter: Any, pattern: Any, node: Any) -> float:
    """What the meter pays for the move that the node has just made."""
    return now[meter].value * m.ints[pattern + now[node].before * m.cells[node].size + now[node].state]


@inlined
def account(m: Machine, s: Scratch, now: Array, path: Any) -> bool:
    """Pay for the jump just made, and remember it. Returns whether the evidence allows it."""
    allowed = True
    for k in range(path.moved):
        node = s.moved[k]
        cell = m.cells[node]
        for j in range(cell.first_meter, cell.last_meter, 2):
            now[m.ints[j]].total += amount(m, now, m.ints[j], m.ints[j + 1], node)
        if now[node].rule >= 0 and now[node].before != now[node].state:
            memory = remembered(m, now, node, now[node].before, now[node].state)
            if memory < 0:
                allowed = False
            elif cell.memory >= 0:
                put(m, s, now, path, cell.memory, memory)
    return allowed


@inlined
def write(s: Scratch, number: int, time: float, node: Any, state: Any) -> None:
    if s.log.size:
        event = s.log[s.logged[0]]
        event.path, event.node, event.state, event.time = number, node, state, time
        s.logged[0] += 1


@inlined
def hop(m: Machine, now: Array, rates: Array, node: Any, state: Any) -> None:
    """All that a jump does, where only delayed nodes read the node and nothing is steered."""
    cell, old, last = m.cells[node], now[node].state, -1
    now[node].state = state
    for k in range(np.uint32(cell.first_link), np.uint32(cell.last_link)):
        link = m.links[k]
        reader = now[np.uint32(link.reader)]
        reader.index += m.ints[np.uint32(link.shifts + state)] - m.ints[np.uint32(link.shifts + old)]
        rates[np.uint32(m.inner + link.reader)] = m.table[np.uint32(reader.index)]
    for k in range(np.uint32(cell.first_link), np.uint32(cell.last_link)):
        if m.links[k].reader >> 3 != last:
            last = m.links[k].reader >> 3
            climb(rates, m.inner + m.links[k].reader)


@inlined
def close(s: Scratch, now: Array, path: Any, number: int) -> None:
    """End the change under way, and write it down if there is a log."""
    for k in range(path.moved):
        node = s.moved[k]
        if now[node].before != now[node].state and path.time > 0:
            write(s, number, path.time, node, now[node].state)
        now[node].before = -1
    path.moved = 0


@inlined
def climb(tree: Array, leaf: Any) -> None:
    """Sums are made afresh and never adjusted, so that a rate of 1e-12 survives one of 1e6 beside it."""
    at, total = np.uint64(leaf), tree[leaf]
    while at:
        at -= np.uint64(1)
        some = (_beside(tree, at, 1) + _beside(tree, at, 2)) + (_beside(tree, at, 3) + _beside(tree, at, 4))
        total += some + (_beside(tree, at, 5) + _beside(tree, at, 6) + _beside(tree, at, 7))
        at >>= np.uint64(3)
        tree[at] = total


@inlined
def _beside(tree: Array, at: Any, flip: int) -> float:
    """The eight branches of a fork k follow 8 k."""
    return tree[(at ^ np.uint64(flip)) + np.uint64(1)]


@inlined
def descend(m: Machine, s: Scratch, tree: Array) -> Any:
    """A node, in proportion to its rate. A fresh number at each level keeps this free of branches and of rounding."""
    at = np.uint64(0)
    while at < np.uint64(m.inner):
        at <<= np.uint64(3)
        a, b, c, d = _beside(tree, at, 0), _beside(tree, at, 1), _beside(tree, at, 2), _beside(tree, at, 3)
        e, f, g, h = _beside(tree, at, 4), _beside(tree, at, 5), _beside(tree, at, 6), _beside(tree, at, 7)
        half = (a + b) + (c + d)
        x = uniform(s.random) * (half + ((e + f) + (g + h)))
        early = (x >= a) + (x >= a + b) + (x >= a + b + c) + (x >= half)
        at += np.uint64(1 + early + (x >= half + e) + (x >= half + (e + f)) + (x >= half + (e + f + g)))
    return np.int64(at) - m.inner


@inlined
def commit(m: Machine, s: Scratch, now: Array, path: Any, rates: Array, excess: Array) -> None:
    """Read again the rates and the meters whose rows have changed."""
    k = 0
    while k < path.dirty:
        index = s.dirty[k]
        cell, here = m.cells[index], now[index]
        k += 1
        if cell.kind == DELAYED:
            rate = m.table[here.index]
            if m.slopes.size:
                score(m, now, here.scored, -path.walked, 1.0)
                score(m, now, here.index, path.walked, -1.0)
                here.scored = here.index
            if m.steered:
                if here.rule >= 0 or cell.guide >= 0 or cell.aim >= 0:
                    rate = 0.0
                    for target in range(cell.size):
                        rate += proposed(m, now, index, target)
                excess[m.inner + index] = rate - m.table[here.index]
            rates[m.inner + index] = rate
        elif cell.kind == METER:
            if cell.direct:
                here.total += here.value * (path.time - here.since)
            here.value, here.since = m.table[here.index], path.time
            if here.first == math.inf and here.value != 0:
                here.first = path.time
                path.waiting -= 1
        elif cell.kind == GUIDE:
            for j in range(cell.first, cell.last):
                mark(s, now, path, m.ints[j])
    last = -1
    for k in range(path.dirty):
        index = s.dirty[k]
        now[index].dirty = 0
        if index < m.nodes and index >> 3 != last:
            last = index >> 3
            climb(rates, m.inner + index)
            if m.steered:
                climb(excess, m.inner + index)
    path.dirty = 0


@inlined
def read(m: Machine, now: Array, path: Any, op: Any, out: Array) -> None:
    kind, meter = op.kind, now[op.cell]
    value = m.table[meter.index] if m.cells[op.cell].kind == layout.METER else 0.0
    if kind == layout.RELEASE:
        path.waiting -= 1
    elif kind == layout.RESET:
        meter.total, meter.since = 0.0, path.time
        if op.first:
            meter.first = path.time if value != 0 else math.inf
            path.waiting -= value != 0
    elif kind == layout.READ_VALUE:
        out[op.column] += value
    elif kind == layout.READ_STATE:
        out[op.column + int(value)] = 1.0
    elif kind == layout.READ_TOTAL:
        accruing = m.cells[op.cell].direct and value != 0
        out[op.column] += meter.total + (value * (path.time - meter.since) if accruing else 0.0)
    elif kind == layout.READ_REACHED:
        out[op.column] = meter.first < math.inf
    elif kind == layout.READ_WAIT:
        out[op.column] = meter.first
    elif kind == layout.READ_SCORES:
        for cell in range(op.first, op.last):
            out[op.column + cell - op.first] = now[cell].total + now[cell].value * path.walked
    else:
        for node in range(m.nodes):
            out[op.column + node] = now[node].state
