"""The kernel that walks cycles: from a state that paths keep coming back to, until they are back.

Most cycles lean toward rare moves until they gain something: now and then the next move is picked by another table,
though the wait for it is always the true one. The urge fades while only ordinary moves are made, which lets a cycle
wait out a slow repair among quick ones. At the start and after each rare move some give up leaning, since what
follows may be likely enough by itself. Each is weighted for the mixture of all these, so no weight is large.
"""

import math
from typing import Any

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.compiling import called, entry, inlined
from sojourn.engines.sampling.layout import AMOUNTS, ENDS, LEVELS, Cycling, Ledger, Machine, Scratch
from sojourn.engines.sampling.moves import (
    PLAINLY,
    account,
    climb,
    close,
    commit,
    descend,
    follow,
    mark,
    put,
    score,
    uniform,
)
from sojourn.model.expressions import Array

KEEPING_ON, URGE = 0.7, 0.8
ORDINARY = 3.0
"""A move is ordinary unless leaning makes it this many times as likely."""
CALM_DRAWS = 4
"""After so many ordinary moves in a row, random nodes are drawn as they are."""
LONGEST_CYCLE = 1e6
"""Jumps."""


@entry
def cycle(
    m: Machine,
    leaning: Machine,
    weighing: Machine,
    s: Scratch,
    plan: Cycling,
    ledger: Ledger,
    strays: Array,
    trail: Array,
    nows: Array,
    trees: Array,
    paths: Array,
    first: int,
    count: int,
    budget: float,
) -> int:
    """Walk the cycles from `first` on, until a fault or the end of the `budget`. Returns the first that is not done.

    `leaning` draws by the other table and weights for the true one, and `weighing` does the opposite.
    """
    listed = 0
    for number in range(first, count):
        row = 0 if plan.from_home else number
        now, path = nows[row], paths[row]
        if budget < 0:
            return number
        if number == first or not plan.from_home:
            listed, budget = 0, budget - m.nodes / 4
            for node in range(m.nodes):
                now[node].due = now[node].state != plan.home[node]
                strays[listed] = node
                listed += now[node].due
                if m.cells[node].kind == layout.DELAYED:
                    mark(s, now, path, node)
        if plan.from_home:
            _go_home(m, leaning, s, plan, ledger, now, path, trees[row], strays, listed)
            listed = 0
        if path.log_weight > -math.inf:
            work = path.work
            listed = _walk(m, leaning, weighing, s, plan, ledger, now, path, trees[row], strays, listed, trail)
            budget -= path.work - work
            if path.fault:
                return number
    return count


@called
def _refresh(m: Machine, leaning: Machine, s: Scratch, now: Array, path: Any, trees: Array) -> None:
    for k in range(path.dirty):
        if m.cells[s.dirty[k]].kind == layout.DELAYED:
            trees[1, m.inner + s.dirty[k]] = leaning.table[now[s.dirty[k]].index]
            climb(trees[1], m.inner + s.dirty[k])
    commit(m, s, now, path, trees[0], trees[1])


@inlined
def _go_home(
    m: Machine,
    leaning: Machine,
    s: Scratch,
    plan: Cycling,
    ledger: Ledger,
    now: Array,
    path: Any,
    trees: Array,
    strays: Array,
    listed: int,
) -> None:
    for k in range(listed):
        now[strays[k]].due = 0
        if m.cells[strays[k]].kind != layout.GATE:
            put(m, s, now, path, strays[k], plan.home[strays[k]])
    close(s, now, path, 0)
    _refresh(m, leaning, s, now, path, trees)
    path.walked = path.log_weight = 0.0
    for k in range(ledger.slopes.size):
        now[plan.scores + k].total = 0.0


@called
def _picked(m: Machine, s: Scratch, now: Array, tree: Array) -> tuple[int, int]:
    """A node and its target."""
    node = descend(m, s, tree)
    index, target = now[node].index, 0
    point = uniform(s.random) * m.table[index]
    for state in range(m.cells[node].size):
        if m.table[index + 1 + state] > 0 and point >= 0:
            target = state
            point -= m.table[index + 1 + state]
    return node, target


@called
def _leave(plan: Cycling, ledger: Ledger, kind: int, age: float, mass: float) -> float:
    """A mark, shared between the two nearest ages so as to keep its mean. Returns its influence."""
    at, share = layout.AGES - 2, 1.0
    if age < math.inf:
        at = int(math.log1p(age / plan.ages[1] * math.expm1(layout.AGEING)) / layout.AGEING)
        share = (age - plan.ages[at]) / (plan.ages[at + 1] - plan.ages[at])
    ledger.marks[kind, at] += mass * (1 - share)
    ledger.marks[kind, at + 1] += mass * share
    if not ledger.slopes.size:
        return 0.0
    return mass * ((1 - share) * ledger.influence[kind, at] + share * ledger.influence[kind, at + 1])


@called
def _credit(plan: Cycling, ledger: Ledger, now: Array, path: Any, influence: float, walked: float) -> None:
    for k in range(ledger.slopes.size):
        ledger.slopes[k] += influence * (now[plan.scores + k].total + now[plan.scores + k].value * walked)
    path.work += ledger.slopes.size / 32


@inlined
def _walk(
    m: Machine,
    leaning: Machine,
    weighing: Machine,
    s: Scratch,
    plan: Cycling,
    ledger: Ledger,
    now: Array,
    path: Any,
    trees: Array,
    strays: Array,
    listed: int,
    trail: Array,
) -> int:
    """One cycle. `strays` lists the nodes that have left home, and the new length of that list is returned."""
    leans, may_lean, calm, lessons = uniform(s.random) < KEEPING_ON, True, 0, 0
    # How much likelier the path is for being drawn this way: by leaning still, and by having given up.
    odds, given_up = KEEPING_ON, 1 - KEEPING_ON
    age = level = gain = influence = weight = 0.0
    away, jumps, start, last_leaning = listed, 0, math.exp(path.log_weight), plan.most_leaning
    while True:
        _refresh(m, leaning, s, now, path, trees)
        new, amount, total = 0.0, 0.0, trees[0, 0]
        for meter in plan.meters:
            if m.cells[meter].direct:
                new += now[meter].value
            elif jumps:
                amount += now[meter].total
            now[meter].total = 0.0
        new, amount = (0.0, 1.0 if new else 0.0) if plan.passage else (new - plan.level, amount)
        weight = start / (odds + given_up)
        if new != level:
            influence += _leave(plan, ledger, LEVELS, age, weight * (new - level))
        if amount != 0:
            influence += _leave(plan, ledger, AMOUNTS, age, weight * amount)
        level, gain = new, gain + weight * abs(amount)
        if level != 0 or amount != 0:
            last_leaning = min(last_leaning, jumps + plan.further)
        may_lean &= jumps < last_leaning and odds < 1e250
        arrived = plan.passage and amount != 0
        if arrived or (away == 0 and (jumps > 0 or not plan.from_home)):
            ledger.longest[0] = max(ledger.longest[0], age)
            age = math.inf if arrived else age
            break

        wait = min(-math.log(uniform(s.random)) / total, plan.horizon - age)
        if math.isnan(total) or jumps > LONGEST_CYCLE or not age + wait < plan.ages[-2]:
            path.fault = layout.UNDEFINED if math.isnan(total) else layout.ASTRAY
            return listed
        path.walked += wait
        gain += weight * abs(level) * wait
        if wait == plan.horizon - age:
            ledger.longest[0] = age = math.inf
            influence += _leave(plan, ledger, LEVELS, age, -weight * level)
            break
        age, jumps = age + wait, jumps + 1
        if may_lean and gain:  # The weight is about to change, so what was gained under it is closed.
            # That a jump comes now, whichever it is, has the score of the total rate.
            influence += _leave(plan, ledger, LEVELS, age, -weight * level)
            _credit(plan, ledger, now, path, influence, path.walked - 1 / total)
            influence = level = 0.0

        urge = URGE / (1 + calm) if may_lean else 0.0
        if leans and uniform(s.random) < urge:
            node, target = _picked(leaning, s, now, trees[1])
        else:
            node, target = _picked(m, s, now, trees[0])
        made, before = now[node].index + 1 + target, odds
        if may_lean:
            favour = leaning.table[made] / trees[1, 0] / (m.table[made] / total)
            odds *= 1 - urge + urge * favour
            calm = 0 if favour > ORDINARY else calm + 1
            if ledger.lessons.size and lessons < trail.size:
                other, state = _picked(leaning, s, now, trees[1])
                trail[lessons].made, trail[lessons].offered = made, now[other].index + 1 + state
                trail[lessons].share = before * urge * favour / (odds + given_up)
                lessons += trail[lessons].share > 0.01
        score(m, now, made, 1.0, 0.0)
        put(m, s, now, path, node, target)
        if m.instant or m.cells[node].first < m.cells[node].last:
            if not may_lean or calm >= CALM_DRAWS:
                follow(m, s, now, path, node, PLAINLY)
            elif leans:
                odds /= follow(leaning, s, now, path, node, PLAINLY)
            else:
                odds *= follow(weighing, s, now, path, node, PLAINLY)
            if path.fault:
                return listed
        if may_lean and odds > ORDINARY * before:
            odds, given_up = KEEPING_ON * odds, given_up + (1 - KEEPING_ON) * odds
            leans &= uniform(s.random) < KEEPING_ON
        account(m, s, now, path)
        for k in range(path.moved):
            here, home = now[s.moved[k]], plan.home[s.moved[k]]
            away += (here.state != home) - (here.before != home)
            strays[listed] = s.moved[k]
            listed, here.due = listed + 1 - here.due, 1
        close(s, now, path, 0)

    _credit(plan, ledger, now, path, influence + _leave(plan, ledger, ENDS, age, weight), path.walked)
    for k, term in enumerate((gain, gain * gain, weight, weight * weight)):
        ledger.sums[k] += term
    for k in range(lessons):
        ledger.lessons[0, trail[k].made] += gain * trail[k].share
        ledger.lessons[1, trail[k].offered] += gain * trail[k].share
    path.work += 2 * jumps + 1
    return listed
