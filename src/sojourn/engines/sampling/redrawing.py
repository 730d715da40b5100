"""The kernel that redraws one block's path given all the others (Rao and Teh 2013).

The block's own jumps and some virtual ones make a grid of times. On that grid the block is a hidden Markov chain, whose
observations are its evidence and its children's paths: filter forward, and sample backward. With a `soft` weight,
what is impossible is merely that unlikely, which lets a chain find its way to a feasible start.
"""

import math
from typing import Any

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.branching import (
    CHILD,
    COSTS,
    CURRENT,
    EXITS,
    GAINS,
    NEXT,
    OUTSIDE,
    add_edge,
    add_event,
    add_jumps,
    load,
)
from sojourn.engines.sampling.compiling import inlined, pasted
from sojourn.engines.sampling.layout import Bench, Chain, Machine, Scratch
from sojourn.engines.sampling.merging import gathered, group_end, sort
from sojourn.engines.sampling.moves import shift, uniform
from sojourn.model.expressions import Array

PACE = 3.5
"""The grid's rate, over the block's greatest exit rate. A finer grid costs more, but forgets the old path sooner."""
FEWEST_POINTS, SOFT_POINTS = 2.0, 3.0
"""On the whole grid, and in each span between outside changes while a start is sought."""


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


@pasted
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
                load(m, s, now, lists, block, source)
                cost = 0.0
                for k in range(block.children, block.watched):
                    cost += m.table[now[lists[k]].index]
                costs[source] = cost
                gains[source] = (m.table[now[child].index + 1 + target] or place.soft) if child >= 0 else 1.0
                exits[source] = add_jumps(m, s, b, now, lists, block, place, source, 0)
                fastest = max(fastest, exits[source])
            pace = max(
                PACE * fastest, FEWEST_POINTS / place.horizon, SOFT_POINTS / (until - time) if place.soft else 0.0
            )
            for source in range(block.size):
                add_edge(b, place, source, source, pace - exits[source], 0)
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
            add_event(m, s, b, now, lists, block, place, end, last)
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


@pasted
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
            load(m, s, now, lists, block, source)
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
