"""The kernel that redraws one block's path given all the others (Rao and Teh 2013).

The block's own jumps and some virtual ones make a grid of times. On that grid the block is a hidden Markov chain, whose
observations are its evidence and its children's paths: filter forward, and sample backward. With a `soft` weight,
what is impossible is merely that unlikely, which lets a chain find its way to a feasible start.
"""

import math
from typing import Any

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.compiling import called, inlined
from sojourn.engines.sampling.layout import Bench, Chain, Machine, Scratch
from sojourn.engines.sampling.merging import gathered, group_end, sort
from sojourn.engines.sampling.moves import remembered, shift, uniform
from sojourn.model.expressions import Array

OUTSIDE, CHILD = 1, 2
"""Roles."""
CURRENT, NEXT, EXITS, COSTS, GAINS = range(5)
"""The rows of `Bench.vectors`."""
PACE = 3.5
"""The grid's rate, over the block's greatest exit rate. A finer grid costs more, but forgets the old path sooner."""
FEWEST_POINTS, SOFT_POINTS = 2.0, 3.0
"""On the whole grid, and in each span between outside changes while a start is sought."""
UNCHECKED = -1


@inlined
def _load(m: Machine, s: Scratch, now: Array, lists: Array, block: Any, state: int) -> None:
    for k in range(block.members, block.blanket - 1):
        size = m.cells[lists[k]].size
        shift(m, s, now, lists[k], state % size)
        state //= size
    shift(m, s, now, lists[block.blanket - 1], state)


@inlined
def _edge(b: Bench, place: Any, source: int, target: int, weight: float, tag: int) -> None:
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
            _edge(b, place, source, target, chance, 0)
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
def _jumps(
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
                _edge(b, place, source, source + (state - own) * b.strides[node], rate, 0)
                continue
            _note(now, lists, block)
            shift(m, s, now, node, state)
            _make_due(m, b, now, node)
            _outcomes(m, s, b, now, lists, block, place, source, rate, musts)
            for j in range(block.members, block.blanket):
                shift(m, s, now, lists[j], source // b.strides[lists[j]] % m.cells[lists[j]].size)
    return total


@inlined
def _step(b: Bench, block: Any, place: Any, time: float, stage: int, first: int) -> bool:
    """Move the filter along the edges from `first` on. Returns whether there was room, and anything is left."""
    size, current, following = block.size, b.vectors[CURRENT], b.vectors[NEXT]
    if place.steps == b.steps.size or place.edges > b.edges.size or (place.steps + 1) * size > b.filtered.size:
        place.fault = layout.FULL
        return False
    step, total = b.steps[place.steps], 0.0
    step.time, step.stage, step.first, step.last = time, stage, first, place.edges
    for state in range(size):
        b.filtered[place.steps * size + state], following[state] = current[state], 0.0
    place.steps += 1
    for k in range(first, place.edges):
        flow = current[b.edges[k].source] * b.edges[k].weight
        following[b.edges[k].target] += flow
        total += flow
    scale = 1 / total
    for state in range(size):
        current[state] = following[state] * scale
    return 0 < total < math.inf


@inlined
def _dwell(b: Bench, block: Any, duration: float) -> None:
    """The chance that no child jumps meanwhile, over that in the kindest of the states still possible."""
    current, costs, least = b.vectors[CURRENT], b.vectors[COSTS], math.inf
    for state in range(block.size):
        least = min(least, costs[state] if current[state] > 0 else math.inf)
    for state in range(block.size):
        if costs[state] > least:
            current[state] *= math.exp((least - costs[state]) * duration)


@called
def _event(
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
        _load(m, s, now, lists, block, source)
        if kind == layout.WEIGH:
            _weigh(m, b, now, place, op, source)
            continue
        if forced and jumper < 0:
            _jumps(m, s, b, now, lists, block, place, source, musts)
            _edge(b, place, source, source, place.soft, 0)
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
            _edge(b, place, source, target, weight, alternative)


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


@inlined
def _filter(
    m: Machine, s: Scratch, b: Bench, now: Array, lists: Array, block: Any, place: Any, count: int, state: int
) -> bool:
    """Forward over the merged changes, from the block's old first `state`. Returns whether any path is left."""
    current, exits, costs, gains = b.vectors[CURRENT], b.vectors[EXITS], b.vectors[COSTS], b.vectors[GAINS]
    time, at = 0.0, 0
    while True:
        # The span ends at the next group that is not just a timed jump of the block's own.
        end = at
        while end < count and b.merged[end].stage < 0 and b.strides[b.merged[end].cell]:
            end += 1
        while at < end < count and b.merged[end - 1].time == b.merged[end].time and b.merged[end].stage < 0:
            end -= 1
        until = b.merged[end].time if end < count else place.horizon
        last = group_end(b.merged, end, count) if end < count else end
        plain = block.simple and end < count and b.merged[end].stage < 0
        child, target = -1, 0
        for k in range(end, last if plain else end):
            if b.roles[b.merged[k].cell] == CHILD:
                child, target = b.merged[k].cell, b.merged[k].state
        if until > time or plain:
            first, fastest = place.edges, 0.0
            for source in range(block.size):
                _load(m, s, now, lists, block, source)
                cost = 0.0
                for k in range(block.children, block.watched):
                    cost += m.table[now[lists[k]].index]
                costs[source] = cost
                gains[source] = (m.table[now[child].index + 1 + target] or place.soft) if child >= 0 else 1.0
                exits[source] = _jumps(m, s, b, now, lists, block, place, source, 0)
                fastest = max(fastest, exits[source])
            pace = max(
                PACE * fastest, FEWEST_POINTS / place.horizon, SOFT_POINTS / (until - time) if place.soft else 0.0
            )
            for source in range(block.size):
                _edge(b, place, source, source, pace - exits[source], 0)
            while True:
                own = b.merged[at].time if at < end else until
                virtual = time - math.log(uniform(s.random)) / (pace - exits[state])
                _dwell(b, block, min(own, virtual) - time)
                time = min(own, virtual)
                if own <= virtual:
                    if at == end:
                        break
                    state, at = _moved(m, b, state, at, group_end(b.merged, at, count))
                if not _step(b, block, place, time, -1, first):
                    return False
        if end == count:
            return True
        stage = b.merged[end].stage
        if plain:
            total = 0.0
            for source in range(block.size):
                current[source] *= gains[source]
                total += current[source]
            if not total > 0:
                return False
            for source in range(block.size if total < 1e-20 or total > 1e20 else 0):
                current[source] /= total
        elif stage >= 0 and m.ops[stage].kind == layout.RULE:
            now[m.ops[stage].cell].rule = m.ops[stage].first
        else:
            first = place.edges
            _event(m, s, b, now, lists, block, place, end, last)
            if not _step(b, block, place, until, stage, first):
                return False
        for k in range(end, last):
            if b.merged[k].cell >= 0 and b.roles[b.merged[k].cell]:
                shift(m, s, now, b.merged[k].cell, b.merged[k].state)
        state, at = _moved(m, b, state, end, last)


@inlined
def _moved(m: Machine, b: Bench, state: int, first: int, end: int) -> tuple[int, int]:
    """The block's old state after these changes."""
    for k in range(first, end):
        cell = b.merged[k].cell
        if cell >= 0 and b.strides[cell]:
            state += (b.merged[k].state - _digit(m, b, cell, state)) * b.strides[cell]
    return state, end


@inlined
def _digit(m: Machine, b: Bench, cell: Any, state: int) -> int:
    """A member's state within the block's. Division is slow, and a block of one needs none."""
    size, stride = m.cells[cell].size, b.strides[cell]
    return state if stride == 1 and state < size else state // stride % size


@inlined
def _trace_back(m: Machine, s: Scratch, b: Bench, chain: Chain, lists: Array, block: Any, place: Any) -> bool:
    """Sample the new path from its end, and write it down. Returns whether there was room."""
    size, state, total = block.size, 0, 0.0
    for candidate in range(size):
        total += b.vectors[CURRENT, candidate]
        state = candidate if uniform(s.random) * total < b.vectors[CURRENT, candidate] else state
    if not 0 < total < math.inf:
        return False
    moves = 1
    for index in range(place.steps - 1, -1, -1):
        step, total, chosen = b.steps[index], 0.0, 0
        for k in range(step.first, step.last):
            total += b.filtered[index * size + b.edges[k].source] * b.edges[k].weight * (b.edges[k].target == state)
        total *= uniform(s.random)
        for k in range(step.first, step.last):
            flow = b.filtered[index * size + b.edges[k].source] * b.edges[k].weight * (b.edges[k].target == state)
            chosen = k if (flow > 0) & (total >= 0) else chosen
            total -= flow
        step.state, state = state, b.edges[chosen].source
        moves += step.state != state
        op = m.ops[max(step.stage, 0)]
        if op.kind == layout.WEIGH and op.column >= 0:
            for alternative in range(m.ints[op.last]):
                chain.taken[op.column + alternative] = alternative == b.edges[chosen].tag
    for k in range(block.members, block.blanket):
        if lists[k] < m.nodes and moves >= chain.tracks[lists[k]].room:
            place.fault = layout.CRAMPED
            return False
    for k in range(block.members, block.blanket):
        node = lists[k]
        if node < m.nodes:
            track, count = chain.tracks[node], 1
            chain.changes[track.first].state = old = _digit(m, b, node, state)
            for index in range(place.steps):
                step, change = b.steps[index], chain.changes[track.first + count]
                new = _digit(m, b, node, step.state)
                change.time, change.stage, change.cell, change.state = step.time, step.stage, node, new
                count, old = count + (new != old), new
            track.count = count
    return True


@inlined
def redraw(m: Machine, s: Scratch, b: Bench, chain: Chain, now: Array, lists: Array, block: Any, place: Any) -> bool:
    """Returns whether it could. If not, the old path stands, and `place` has a fault unless no new one was possible."""
    count, stride, state = 0, 1, 0
    for k in range(block.members, block.children):
        cell = lists[k]
        start = chain.changes[chain.tracks[cell].first].state if cell <= m.nodes else 0
        if k < block.blanket:
            b.strides[cell], state, stride = stride, state + start * stride, stride * m.cells[cell].size
        else:
            b.roles[cell] = OUTSIDE
            shift(m, s, now, cell, start)
        if cell <= m.nodes:
            count = gathered(chain, b.merged, count, cell)
    for k in range(block.children, block.watched):
        b.roles[lists[k]] = CHILD
    place.steps = place.edges = 0
    done = count + block.end - block.ops < b.merged.size
    if done:
        for k in range(block.ops, block.end):
            entry = b.merged[count]
            entry.time, entry.stage, entry.cell, count = m.ops[lists[k]].time, lists[k], -1, count + 1
        sort(b.merged, count)
        for source in range(block.size):
            _load(m, s, now, lists, block, source)
            chance = 1.0
            for k in range(block.starts, block.ops, 2):
                chance *= m.table[now[lists[k + 1]].index + now[lists[k]].state] or place.soft
            for k in range(block.members, block.blanket):
                chance *= lists[k] < m.nodes or now[lists[k]].state == 0
            b.vectors[CURRENT, source] = chance
        done = _filter(m, s, b, now, lists, block, place, count, state)
        done = done and _trace_back(m, s, b, chain, lists, block, place)
    else:
        place.fault = layout.FULL
    for k in range(block.members, block.children):
        b.strides[lists[k]] = b.roles[lists[k]] = 0
    for k in range(block.watched, block.starts):
        now[lists[k]].rule = now[lists[k]].before = -1
    place.work += 0.5 * (count + place.steps + 2) * block.size
    return done
