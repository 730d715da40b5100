"""Kernels for one change to a path: setting a cell, drawing a node, and all that follows from a jump."""

import math
from typing import Any

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.compiling import called, inlined
from sojourn.engines.sampling.layout import DELAYED, DRAWN, GATE, GUIDE, METER, RESTLESS, UNDEFINED, Machine, Scratch
from sojourn.model.expressions import Array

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
        state = np.int32(m.table[now[cell].index])


@inlined
def shift(m: Machine, s: Scratch, now: Array, cell: Any, state: Any) -> None:
    assign(m, s, now, None, cell, state)


@called
def put(m: Machine, s: Scratch, now: Array, path: Any, cell: Any, state: Any) -> None:
    assign(m, s, now, path, cell, state)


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
def _lean(m: Machine, now: Array, guide: Any, shift: Any) -> float:
    if guide < 0 or now[guide].rule < 0:
        return 1.0
    row = now[guide].rule + now[guide].index
    return max(LEAST_LEAN, m.factors[row + shift] / m.factors[row])


@inlined
def _chance(m: Machine, now: Array, node: Any, row: Any, state: Any, leans: Any, banning: bool) -> float:
    chance, cell = m.table[row + state], m.cells[node]
    if leans >= 0:
        return chance * m.factors[leans + state]
    if not banning:
        return chance
    if now[node].rule >= 0 and cell.direct and remembered(m, now, node, now[node].state, state) < 0:
        return 0.0
    step = state - now[node].state
    return chance * _lean(m, now, cell.guide, step * cell.slot) * _lean(m, now, cell.aim, step * cell.aim_slot)


@called
def draw(m: Machine, s: Scratch, now: Array, path: Any, node: Any, source: Any, leans: Any, banning: Any) -> float:
    """Draw the node from the row of the cell `source`, steered. Returns the weight that makes up for the steering."""
    row, total, chosen, share = now[source].index, 0.0, np.int32(0), 0.0
    for state in range(m.cells[node].size):
        chance = _chance(m, now, node, row, state, leans, banning)
        total += chance
        if chance > 0 and (chance == total or uniform(s.random) * total < chance):
            chosen, share = np.int32(state), chance
    if not total > 0:
        path.fault = UNDEFINED if math.isnan(total) else path.fault
        return 0.0
    put(m, s, now, path, node, chosen)
    return m.truth[row + chosen] * total / share


@called
def follow(m: Machine, s: Scratch, now: Array, path: Any, node: Any, banning: Any) -> float:
    """The redraws after this node's move (-1 for none), and then the instant moves with theirs. Returns the weight."""
    weight = 1.0
    for _ in range(MAX_INSTANT_MOVES):
        if node >= 0:
            for k in range(m.cells[node].first, m.cells[node].last):
                weight *= draw(m, s, now, path, m.ints[k], m.ints[k], np.int32(-1), banning)
        if not m.instant or weight == 0:
            return weight
        node, target = np.int32(m.nodes), np.int32(-1)
        for k in range(path.dirty):
            other = s.dirty[k]
            if other < node and m.cells[other].kind == DELAYED:
                move = m.table[now[other].index + 1 + m.cells[other].size]
                if move >= 0:
                    node, target = other, np.int32(move)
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
def close(s: Scratch, now: Array, path: Any, number: int) -> None:
    """End the change under way, and write it down if there is a log."""
    for k in range(path.moved):
        node = s.moved[k]
        if s.log.size and now[node].before != now[node].state and path.time > 0:
            event = s.log[s.logged[0]]
            event.path, event.node, event.state, event.time = number, node, now[node].state, path.time
            s.logged[0] += 1
        now[node].before = -1
    path.moved = 0


@inlined
def _plant(tree: Array, position: Any, value: float) -> None:
    """Sums are made afresh and never adjusted, so that a rate of 1e-12 survives one of 1e6 beside it."""
    at = np.uint64(position)
    while at:
        tree[at] = value
        value += tree[at ^ np.uint64(1)]
        at >>= np.uint64(1)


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
            if m.steered:
                if here.rule >= 0 or cell.guide >= 0 or cell.aim >= 0:
                    rate = 0.0
                    for target in range(cell.size):
                        rate += proposed(m, now, index, target)
                _plant(excess, rates.size // 2 + index, rate - m.truth[here.index])
            _plant(rates, rates.size // 2 + index, rate)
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
    for k in range(path.dirty):
        now[s.dirty[k]].dirty = 0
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
    elif kind == layout.READ_WEIGHT:
        out[op.column] = path.log_weight
    else:
        for node in range(m.nodes):
            out[op.column + node] = now[node].state
