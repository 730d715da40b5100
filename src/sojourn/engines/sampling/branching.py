"""Kernels that list, as weighted edges, the ways in which a block's state can go on at one moment."""

from typing import Any

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.compiling import called, inlined
from sojourn.engines.sampling.layout import Bench, Machine, Scratch
from sojourn.engines.sampling.moves import remembered, shift
from sojourn.model.expressions import Array

OUTSIDE, CHILD = 1, 2
"""Roles."""
CURRENT, NEXT, EXITS, COSTS, GAINS = range(5)
"""The rows of `Bench.vectors`."""
UNCHECKED = -1


@inlined
def load(m: Machine, s: Scratch, now: Array, lists: Array, block: Any, state: int) -> None:
    for k in range(block.members, block.blanket - 1):
        size = m.cells[lists[k]].size
        shift(m, s, now, lists[k], state % size)
        state //= size
    shift(m, s, now, lists[block.blanket - 1], state)


@inlined
def add_edge(b: Bench, place: Any, source: int, target: int, weight: float, tag: int) -> None:
    if place.edges < b.edges.size:
        edge = b.edges[place.edges]
        edge.source, edge.target, edge.weight, edge.tag = source, target, weight, tag
    place.edges += 1


@called
def _outcomes(
    m: Machine,
    s: Scratch,
    b: Bench,
    now: Array,
    lists: Array,
    block: Any,
    place: Any,
    source: int,
    weight: float,
    musts: int,
) -> None:
    """Add an edge for each way to draw the members that are due, if the evidence allows it and `musts` nodes move."""
    due, tried, count, chances = b.due[0], b.due[1], 0, b.vectors[NEXT]
    for k in range(block.members, block.blanket):
        if now[lists[k]].due & 1:
            now[lists[k]].due -= 1
            due[count], tried[count] = lists[k], 0
            count += m.cells[lists[k]].size > 1
    level = 0
    chances[0] = weight
    while level >= 0:
        if level < count:
            node, state = due[level], tried[level]
            tried[level] = state + 1 if state < m.cells[node].size else 0
            if state == m.cells[node].size:
                level -= 1
                continue
            chance = m.table[now[node].index + state] or place.soft
            if chance > 0:
                shift(m, s, now, node, state)
                chances[level + 1] = chances[level] * chance
                level += 1
            continue
        target, chance, moved = 0, chances[level], 0
        for k in range(block.members, block.blanket):
            target += now[lists[k]].state * b.strides[lists[k]]
        for k in range(block.watched, block.starts if musts != UNCHECKED else 0):
            node = lists[k]
            here, memory = now[node], m.cells[node].memory
            if here.rule >= 0 and here.before != here.state:
                moved += here.due >> 1
                after = remembered(m, now, node, here.before, here.state)
                if after < 0:
                    chance *= place.soft
                elif memory >= 0:
                    target += (after - now[memory].state) * b.strides[memory]
        if moved < musts:
            chance *= place.soft
        if chance > 0:
            add_edge(b, place, source, target, chance, 0)
        level -= 1


@inlined
def _note(now: Array, lists: Array, block: Any) -> None:
    for k in range(block.watched, block.starts):
        now[lists[k]].before = now[lists[k]].state


@inlined
def _make_due(m: Machine, b: Bench, now: Array, node: Any) -> None:
    for k in range(m.cells[node].first, m.cells[node].last):
        now[m.ints[k]].due |= b.strides[m.ints[k]] > 0


@inlined
def add_jumps(
    m: Machine, s: Scratch, b: Bench, now: Array, lists: Array, block: Any, place: Any, source: int, musts: int
) -> float:
    """Add an edge for each of the block's jumps from the state that is loaded, and return its exit rate."""
    total = 0.0
    for k in range(block.members, block.blanket):
        node = lists[k]
        if m.cells[node].kind != layout.DELAYED:
            continue
        own, index = now[node].state, now[node].index
        total += m.table[index]
        for state in range(m.cells[node].size):
            rate = m.table[index + 1 + state] or place.soft
            if state == own or rate == 0:
                continue
            if block.simple and musts == 0:
                if now[node].rule >= 0 and remembered(m, now, node, own, state) < 0:
                    rate *= place.soft
                add_edge(b, place, source, source + (state - own) * b.strides[node], rate, 0)
                continue
            _note(now, lists, block)
            shift(m, s, now, node, state)
            _make_due(m, b, now, node)
            _outcomes(m, s, b, now, lists, block, place, source, rate, musts)
            for j in range(block.members, block.blanket):
                shift(m, s, now, lists[j], source // b.strides[lists[j]] % m.cells[lists[j]].size)
    return total


@called
def add_event(
    m: Machine, s: Scratch, b: Bench, now: Array, lists: Array, block: Any, place: Any, first: int, end: int
) -> None:
    """Add the edges for the merged changes from `first` to `end`: an op, a jump outside the block, or both."""
    stage, jumper, target, concerned, musts = b.merged[first].stage, -1, 0, False, 0
    op = m.ops[max(stage, 0)]
    kind = op.kind if stage >= 0 else layout.FORCE
    for k in range(first, end):
        change = b.merged[k]
        concerned |= change.cell < 0
        if change.cell >= 0 and b.roles[change.cell]:
            now[change.cell].before = now[change.cell].state
            if m.cells[change.cell].kind == layout.DELAYED:
                jumper, target = change.cell, change.state
    forced = concerned and kind == layout.FORCE
    for k in range(op.last + 1, op.last + 1 + m.ints[op.last] if forced else 0):
        now[m.ints[k]].due = 2
        musts += jumper < 0
    for k in range(block.watched, block.starts if jumper >= 0 else 0):
        musts += now[lists[k]].due >> 1
    for source in range(block.size):
        if b.vectors[CURRENT, source] == 0:
            continue
        load(m, s, now, lists, block, source)
        if kind == layout.WEIGH:
            _weigh(m, b, now, place, op, source)
            continue
        if forced and jumper < 0:
            add_jumps(m, s, b, now, lists, block, place, source, musts)
            add_edge(b, place, source, source, place.soft, 0)
            continue
        _note(now, lists, block)
        weight = 1.0
        if kind == layout.FORCE and jumper >= 0:
            weight = (m.table[now[jumper].index + 1 + target] or place.soft) if b.roles[jumper] == CHILD else 1.0
            _make_due(m, b, now, jumper)
        elif kind == layout.ACT and concerned:
            weight = _act(m, s, b, now, place, op, first, end)
        for undo in range(2):
            for k in range(first, end):
                cell = b.merged[k].cell
                if cell >= 0 and b.roles[cell]:
                    shift(m, s, now, cell, now[cell].before if undo else b.merged[k].state)
            if not undo:
                _outcomes(m, s, b, now, lists, block, place, source, weight, UNCHECKED if kind == layout.ACT else musts)
    for k in range(op.last + 1, op.last + 1 + m.ints[op.last] if forced else 0):
        now[m.ints[k]].due = 0
    for k in range(first, end):
        if b.merged[k].cell >= 0:
            now[b.merged[k].cell].before = -1


@inlined
def _weigh(m: Machine, b: Bench, now: Array, place: Any, op: Any, source: int) -> None:
    cell, count = m.cells[op.cell], m.ints[op.last]
    memory, stride = (now[cell.memory].state, b.strides[cell.memory]) if cell.memory >= 0 else (0, 0)
    row = (memory * cell.size + now[op.cell].state) * count
    for alternative in range(count):
        weight = m.factors[op.first + row + alternative] or place.soft
        if weight > 0:
            target = source + (m.ints[op.last + 1 + row + alternative] - memory) * stride
            add_edge(b, place, source, target, weight, alternative)


@inlined
def _act(m: Machine, s: Scratch, b: Bench, now: Array, place: Any, op: Any, first: int, end: int) -> float:
    """Move the members as the action says. The weight is 0 unless the others moved as it says."""
    if b.roles[m.ints[op.first]]:
        for k in range(first, end):
            if b.merged[k].cell == m.ints[op.first]:
                shift(m, s, now, b.merged[k].cell, b.merged[k].state)
    holds, weight = now[op.cell].state, 1.0
    for k in range(op.first + 2, op.first + 2 + 2 * op.column, 2):
        node = m.ints[k]
        old = new = now[node].state
        wanted = m.ints[k + 1] if holds else old
        if b.strides[node]:
            new = wanted
            shift(m, s, now, node, new)
        elif b.roles[node]:
            for j in range(first, end):
                new = b.merged[j].state if b.merged[j].cell == node else new
            weight *= 1.0 if new == wanted else place.soft
        if new != old:
            _make_due(m, b, now, node)
    return weight
