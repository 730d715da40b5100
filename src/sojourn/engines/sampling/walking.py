"""The kernel that walks paths along a timeline: jumps between the ops, and each op in its turn."""

import math
from typing import Any

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.compiling import called, entry, inlined, pasted
from sojourn.engines.sampling.layout import Machine, Scratch
from sojourn.engines.sampling.moves import (
    AT_START,
    IN_A_JUMP,
    IN_A_TRIAL,
    PLAINLY,
    account,
    amount,
    assign,
    close,
    commit,
    descend,
    draw,
    follow,
    hop,
    mark,
    proposed,
    put,
    read,
    remembered,
    score,
    uniform,
    write,
)
from sojourn.model.expressions import Array

NONE = -1


@entry
def walk(
    m: Machine, s: Scratch, nows: Array, trees: Array, paths: Array, out: Array, stop: int, first: int, budget: float
) -> int:
    """Take the paths from `first` on as far as the op `stop`. Returns the first that is not there yet.

    It returns early at a fault, a full log or the end of its `budget` of jumps, and can be called again to go on. Paths
    share one row of `nows` and `trees` if that is all there is.
    """
    for number in range(first, paths.size):
        path, row = paths[number], number if len(nows) > 1 else 0
        now, rates, excess = nows[row], trees[row, 0], trees[row, 1]
        while path.op < stop and path.log_weight > -math.inf:
            if _is_full(m, s):
                return number
            op = m.ops[path.op]
            aiming = path.aim_op < m.aims.size and max(0.0, path.aim + m.aims[path.aim_op].time) < op.time
            until = op.time
            if aiming:
                op = m.aims[path.aim_op]
                until = path.aim + op.time
            if until > path.time or op.kind == layout.COMMIT:
                work = path.work
                arrived = _jump_until(m, s, now, path, rates, excess, until, number, work + budget)
                budget -= path.work - work
                if path.fault or not arrived:
                    return number
            if path.log_weight > -math.inf:
                _apply(m, s, now, path, rates, excess, op, out[number], number)
            if path.fault:
                return number
            budget -= 1
            path.work += 1
            path.aim_op += aiming
            path.op += not aiming
    return paths.size


@inlined
def _is_full(m: Machine, s: Scratch) -> bool:
    return s.log.size > 0 and s.logged[0] + 2 * m.nodes > s.log.size


@pasted
def _jump_until(
    m: Machine, s: Scratch, now: Array, path: Any, rates: Array, excess: Array, until: float, number: int, most: float
) -> bool:
    while True:
        if path.dirty:
            commit(m, s, now, path, rates, excess)
        total = rates[0]
        if math.isnan(total):
            path.fault = layout.UNDEFINED
            return False
        if path.waiting == 0 or until <= path.time:
            path.time = max(until, path.time)
            return True
        if path.work >= most or _is_full(m, s):
            return False
        wait = -math.log(uniform(s.random)) / total
        arrives = not path.time + wait < until
        stay = until - path.time if arrives else wait
        path.walked += stay
        if m.steered and excess[0] != 0:
            path.log_weight += excess[0] * stay
        if arrives:
            path.time = until
            return True
        path.time += wait
        path.work += 1

        node = descend(m, s, rates)
        cell, index, target, rate = m.cells[node], now[node].index, 1 - now[node].state, rates[m.inner + node]
        if cell.size > 2:
            point = uniform(s.random) * rate
            for state in range(cell.size):
                candidate = proposed(m, now, node, state) if m.steered else m.table[index + 1 + state]
                if candidate > 0 and point >= 0:
                    target, rate = state, candidate
                    point -= candidate
        if cell.quiet and not m.steered:
            hop(m, now, rates, node, target)
            write(s, number, path.time, node, target)
            continue
        weight = m.table[index + 1 + target] / rate if m.steered else 1.0
        score(m, now, index + 1 + target, 1.0, 0.0)
        assign(m, s, now, path, node, target)
        if m.instant or cell.first < cell.last:
            weight *= follow(m, s, now, path, node, IN_A_JUMP)
        weight *= account(m, s, now, path)
        close(s, now, path, number)
        if weight != 1:
            path.log_weight += math.log(weight)
            if weight == 0:
                return True


@pasted
def _apply(
    m: Machine, s: Scratch, now: Array, path: Any, rates: Array, excess: Array, op: Any, out: Array, number: int
) -> None:
    kind, weight = op.kind, 1.0
    if kind == layout.RULE:
        now[op.cell].rule = op.first
        if m.cells[op.cell].kind != layout.GATE:
            mark(s, now, path, op.cell)
    elif kind == layout.DRAW:
        weight = draw(m, s, now, path, op.cell, op.first, AT_START)
    elif kind == layout.BEGIN:
        for cell in range(now.size):
            now[cell] = m.blank[cell]
        path.dirty = path.moved = 0
        for k in range(op.first, op.last):
            mark(s, now, path, m.ints[k])
    elif kind == layout.WEIGH:
        weight = _weigh(m, s, now, path, op, out)
    elif kind == layout.FORCE or kind == layout.AIM:
        weight = _force(m, s, now, path, op)
        close(s, now, path, number)
    elif kind == layout.ACT or kind == layout.SETTLE:
        weight = _act(m, s, now, path, op) if kind == layout.ACT else 1.0
        weight *= follow(m, s, now, path, NONE, PLAINLY)
        close(s, now, path, number)
    elif kind != layout.COMMIT:
        read(m, now, path, op, out)
    if weight != 1:
        path.log_weight += math.log(weight)


@inlined
def _weigh(m: Machine, s: Scratch, now: Array, path: Any, op: Any, out: Array) -> float:
    """Pick one of the observation's alternatives, whose weights and memories are tabled by memory and state."""
    cell, count = m.cells[op.cell], m.ints[op.last]
    row = ((now[cell.memory].state if cell.memory >= 0 else 0) * cell.size + now[op.cell].state) * count
    total, chosen = 0.0, 0
    for alternative in range(count):
        weight = m.factors[op.first + row + alternative]
        total += weight
        if weight > 0 and (weight == total or uniform(s.random) * total < weight):
            chosen = alternative
    if total > 0 and cell.memory >= 0:
        put(m, s, now, path, cell.memory, m.ints[op.last + 1 + row + chosen])
    if op.column >= 0:
        out[op.column + chosen] = 1.0
    return total


@pasted
def _act(m: Machine, s: Scratch, now: Array, path: Any, op: Any) -> float:
    """`ints` holds the cell of the parameters and its new state, then the nodes to set, then those they may redraw."""
    put(m, s, now, path, m.ints[op.first], m.ints[op.first + 1])
    weight, redrawn = 1.0, op.first + 2 + 2 * op.column
    if now[op.cell].state:
        for k in range(op.first + 2, redrawn, 2):
            node = m.ints[k]
            if now[node].state != m.ints[k + 1]:
                put(m, s, now, path, node, m.ints[k + 1])
                for j in range(m.cells[node].first, m.cells[node].last):
                    now[m.ints[j]].due = 1
        for k in range(redrawn, op.last):
            if now[m.ints[k]].due:
                now[m.ints[k]].due = 0
                weight *= draw(m, s, now, path, m.ints[k], m.ints[k], PLAINLY)
    return weight


@called
def _force(m: Machine, s: Scratch, now: Array, path: Any, op: Any) -> float:
    """Try each jump of the nodes from `first` to `last`, and make one, chosen by its rate times its gain.

    At an aim, staying is a choice too, and gains what the meters read. Returns the total.
    """
    total, chosen, target, seed = 0.0, NONE, NONE, s.random[0]
    if op.kind == layout.AIM:
        for k in range(op.last + 1, op.last + 1 + m.ints[op.last], 3):
            meter, role = m.ints[k], m.ints[k + 1]
            if role == layout.LEVEL:
                total += m.table[now[meter].index]
            elif role == layout.ENTRY and (path.atom or now[meter].first < math.inf):
                return float(path.atom and now[meter].first == path.time)
        path.sign, total = math.copysign(1.0, total), abs(total)
    for k in range(op.first, op.last):
        node = m.ints[k]
        for state in range(m.cells[node].size):
            rate = m.table[now[node].index + 1 + state]
            if not rate > 0:
                continue
            trial = s.random[0]
            put(m, s, now, path, node, state)
            gain = rate * follow(m, s, now, path, node, IN_A_TRIAL) * _gain(m, s, now, path, op)
            for j in range(path.moved):
                other = s.moved[j]
                if m.cells[other].kind != layout.GATE:
                    put(m, s, now, path, other, now[other].before)
            close(s, now, path, 0)
            total += abs(gain)
            if uniform(s.random) * total < abs(gain):
                chosen, target, seed = node, state, trial
                path.sign = math.copysign(1.0, gain) if op.kind == layout.AIM else path.sign
    if chosen >= 0:
        seed, s.random[0] = s.random[0], seed
        score(m, now, now[chosen].index + 1 + target, 1.0, 0.0)
        put(m, s, now, path, chosen, target)
        follow(m, s, now, path, chosen, IN_A_JUMP)
        account(m, s, now, path)
        s.random[0] = seed
    return total


@inlined
def _gain(m: Machine, s: Scratch, now: Array, path: Any, op: Any) -> float:
    for k in range(path.moved):
        node = s.moved[k]
        here = now[node]
        if here.rule >= 0 and here.before != here.state and remembered(m, now, node, here.before, here.state) < 0:
            return 0.0
    if op.kind == layout.FORCE:
        for k in range(op.last + 1, op.last + 1 + m.ints[op.last]):
            if now[m.ints[k]].before < 0 or now[m.ints[k]].before == now[m.ints[k]].state:
                return 0.0
        return 1.0
    gain = 0.0
    for k in range(op.last + 1, op.last + 1 + m.ints[op.last], 3):
        meter, role = m.ints[k], m.ints[k + 1]
        if role == layout.ENTRY:
            gain += m.table[now[meter].index] != 0
        elif role >= 0 and now[role].before >= 0:
            gain += amount(m, now, meter, m.ints[k + 2], role)
    return gain
