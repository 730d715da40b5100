"""The kernel that sweeps a Gibbs chain, and reads the queries' meters along each path that it visits."""

from typing import Any

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.compiling import called, entry
from sojourn.engines.sampling.layout import Bench, Chain, Machine, Schedule, Scratch
from sojourn.engines.sampling.merging import gathered, group_end, sort
from sojourn.engines.sampling.moves import account, close, commit, mark, put, read
from sojourn.engines.sampling.redrawing import redraw
from sojourn.model.expressions import Array


@entry
def sweep(
    m: Machine,
    s: Scratch,
    b: Bench,
    plan: Schedule,
    chain: Chain,
    now: Array,
    places: Array,
    nows: Array,
    trees: Array,
    paths: Array,
    out: Array,
    offset: int,
) -> int:
    """Make a sweep for each of `paths`, going on from the place. Returns how many blocks had no possible path.

    It stops at a fault with the random numbers as they were, so that more room changes no result.
    """
    place, failures = places[0], 0
    while place.sweep < paths.size:
        while place.block < plan.blocks.size and (offset + place.sweep) % plan.periods[place.block] == 0:
            seed = s.random[0]
            done = redraw(m, s, b, chain, now, plan.lists, plan.blocks[place.block], place)
            if place.fault:
                s.random[0] = seed
                return failures
            failures += not done
            place.block += 1
        row = place.sweep if len(nows) > 1 else 0
        if out.shape[1]:
            _replay(m, s, b, plan, chain, now, place, paths[place.sweep], trees[row], out[place.sweep])
            if place.fault:
                return failures
            for cell in range(now.size if plan.goes_on else 0):
                nows[row, cell] = now[cell]
        place.sweep, place.block = place.sweep + 1, 0
    return failures


@called
def _replay(
    m: Machine,
    s: Scratch,
    b: Bench,
    plan: Schedule,
    chain: Chain,
    now: Array,
    place: Any,
    path: Any,
    trees: Array,
    out: Array,
) -> None:
    """Walk the path up to the last evidence, as far as the meters can tell."""
    count = 0
    for cell in plan.read:
        count = gathered(chain, b.merged, count, cell)
    if count >= b.merged.size:
        place.fault = layout.FULL
        return
    sort(b.merged, count)
    for column in range(chain.taken.size):
        out[column] = chain.taken[column]
    for cell in plan.read:
        put(m, s, now, path, cell, chain.changes[chain.tracks[cell].first].state)
    for cell in plan.marked:
        now[cell].first = -1.0
        mark(s, now, path, cell)
    close(s, now, path, 0)
    at, place.work = 0, place.work + count + plan.read.size / 4
    for k in range(plan.ops.size + 1):
        index = plan.ops[k] if k < plan.ops.size else 0
        op = m.ops[index]
        while True:
            commit(m, s, now, path, trees[0], trees[1])
            if at == count or (k < plan.ops.size and (b.merged[at].time, b.merged[at].stage) > (op.time, index)):
                break
            path.time = b.merged[at].time
            while at < count and b.merged[at].time == path.time:
                stage, end = b.merged[at].stage, group_end(b.merged, at, count)
                for j in range(at, end):
                    put(m, s, now, path, b.merged[j].cell, b.merged[j].state)
                if stage < 0 or m.ops[stage].kind == layout.FORCE:
                    account(m, s, now, path)
                close(s, now, path, 0)
                at = end
        if k < plan.ops.size:
            path.time = op.time
            read(m, now, path, op, out)
    path.time, path.op = place.horizon, plan.resume
