"""The inner loop of the search for markings. A small net runs it as it stands, and a large one has numba compile it.

A marking is a few 63-bit words, with a field for each place and a spare bit above each field. Adding 2^width - k to a
field sets that bit just if the place holds k tokens or more, so one addition tests all the arcs within a word, and
another fires them.
"""

from typing import Any, NamedTuple

import numpy as np

FOUND, EXPANDED, EDGES, CULPRIT = range(4)
"""The counters."""
PAUSED, OVERFLOW, NOT_WHOLE = range(3)
"""Why the loop returned."""
UNKNOWN, TANGIBLE, VANISHING = range(3)
END, CONSTANT, TOKENS, CHOOSE, NOT, NEGATIVE, EXP, LOG, SQRT, ABS, FLOOR, CEIL = range(12)
ADD, MULTIPLY, DIVIDE, POWER, MIN, MAX, EQUAL, UNEQUAL, BELOW, AT_MOST, ABOVE, AT_LEAST = range(12, 24)
LESS, SAME, MORE, UNORDERED = 1, 2, 4, 8
RELATIONS = (SAME, LESS | MORE | UNORDERED, LESS, LESS | SAME, MORE, MORE | SAME)
WORD = 2**63 - 1
SCATTER = 0x1E3779B97F4A7C15


class Tables(NamedTuple):
    """Flat arrays of rows. `bounds` has a row for each transition, and one more, of where its rows in others begin."""

    bounds: Any
    """Into tests, effects, shares and updates."""
    tests: Any
    """Word, addend, spare bits, and which of those must be set."""
    effects: Any
    """Word, addend."""
    shares: Any
    """Place, multiplicity: the input arcs of a transition with several servers."""
    updates: Any
    """Place, and the program that gives its new count."""
    fields: Any
    """For each place: word, shift, mask."""
    spare: Any
    """For each word."""
    priorities: Any
    guards: Any
    """Programs, or -1."""
    servers: Any
    eager: Any
    """Whether it may fire ahead of its rivals, since the order makes no difference."""
    watched: Any
    """Whether each of its firings must become an edge."""
    list_bounds: Any
    lists: Any
    """By falling priority: the immediate transitions that can follow each; then all those, all, and the timed."""
    operations: Any
    arguments: Any


class Store(NamedTuple):
    counters: Any
    markings: Any
    table: Any
    """Open addressing, with a marking's number plus 1."""
    kinds: Any
    degrees: Any
    """The number of edges out of each marking."""
    targets: Any
    labels: Any
    busy: Any
    """For each edge, the servers at work."""
    most_servers: Any
    work: Any
    enabled: Any
    stack: Any
    pending: Any


def evaluate(operations: Any, arguments: Any, fields: Any, work: Any, stack: Any, step: int) -> float:
    """Run the program that begins at `step` on the marking in `work`."""
    top = -1
    while operations[step] != END:
        operation = operations[step]
        if operation == CONSTANT:
            top += 1
            stack[top] = arguments[step]
        elif operation == TOKENS:
            top, row = top + 1, 3 * int(arguments[step])
            stack[top] = float((work[fields[row]] >> fields[row + 1]) & fields[row + 2])
        elif operation == CHOOSE:
            top -= 2
            stack[top] = stack[top + 1] if stack[top] != 0 else stack[top + 2]
        else:
            b = stack[top]
            top -= operation >= ADD
            a = stack[top]
            if operation >= EQUAL:
                relation = LESS if a < b else SAME if a == b else MORE if a > b else UNORDERED
                a = 1.0 if RELATIONS[operation - EQUAL] & relation else 0.0
            elif operation == MULTIPLY:
                a *= b
            elif operation == MAX:
                a = max(a, b)
            elif operation == ADD:
                a += b
            elif operation == NOT:
                a = 1 - a
            elif operation == NEGATIVE:
                a = -a
            elif operation == MIN:
                a = min(a, b)
            elif operation == ABS:
                a = abs(a)
            elif operation == DIVIDE:
                a = np.divide(a, b)
            elif operation == POWER:
                a = np.power(a, b)
            elif operation >= FLOOR:
                a = np.floor(a) if operation == FLOOR else np.ceil(a)
            else:
                a = np.exp(a) if operation == EXP else np.log(a) if operation == LOG else np.sqrt(a)
            stack[top] = a
        step += 1
    return stack[0]


def expand(net: Tables, store: Store, seeds: Any, numbers: Any, limit: int, run: int) -> int:
    """Give the seeds their `numbers`, then expand markings until `limit` are done or room runs out.

    Up to `run` immediate firings that leave no choice are followed without storing the markings between.
    """
    bounds, tests, effects, shares, updates, fields, spare, priorities, guards, servers = net[:10]
    eager, watched, list_bounds, lists, operations, arguments = net[10:]
    counters, markings, table, kinds, degrees, targets, labels, busy, most_servers = store[:9]
    work, enabled, stack, pending = store[9:]
    words, count, slots = len(work), len(priorities), len(table) - 1

    def tokens(place: int) -> int:
        return (work[fields[3 * place]] >> fields[3 * place + 1]) & fields[3 * place + 2]

    def choose(row: int, offset: int) -> int:
        """Put the enabled transitions of the highest priority in this list into `enabled`, and count them."""
        found = level = 0
        for i in range(list_bounds[row], list_bounds[row + 1]):
            t = lists[i]
            if priorities[t] < level:
                break
            k, last = bounds[4 * t], bounds[4 * t + 4]
            while k < last and (work[tests[k]] + tests[k + 1]) & tests[k + 2] == tests[k + 3]:
                k += 4
            if k == last and (guards[t] < 0 or evaluate(operations, arguments, fields, work, stack, guards[t]) != 0):
                found = 0 if eager[t] else found
                enabled[offset + found] = t
                found, level = found + 1, priorities[t] + eager[t]
        return found

    def fire(t: int) -> int:
        status, first, last = PAUSED, bounds[4 * t + 3], bounds[4 * t + 7]
        for k in range(first, last, 2):
            pending[k] = evaluate(operations, arguments, fields, work, stack, updates[k + 1])
        for k in range(bounds[4 * t + 1], bounds[4 * t + 5], 2):
            work[effects[k]] += effects[k + 1]
            if work[effects[k]] & spare[effects[k]]:
                status, counters[CULPRIT] = OVERFLOW, -1
        for k in range(first, last, 2):
            place = updates[k]
            if not (pending[k] >= 0 and pending[k] == np.floor(pending[k])):
                status, counters[CULPRIT] = NOT_WHOLE, t
            elif pending[k] > fields[3 * place + 2]:
                status, counters[CULPRIT] = OVERFLOW, place
            else:
                work[fields[3 * place]] += (int(pending[k]) - tokens(place)) << fields[3 * place + 1]
        return status

    def intern() -> int:
        code = 0
        for w in range(words):
            code = ((code ^ work[w]) * SCATTER) & WORD
            code ^= code >> 31
        slot = (((code * SCATTER) & WORD) >> 30) & slots
        number = table[slot] - 1
        while number >= 0:
            w = 0
            while w < words and markings[number * words + w] == work[w]:
                w += 1
            if w == words:
                break
            slot = (slot + 1) & slots
            number = table[slot] - 1
        if number < 0:
            number = counters[FOUND]
            table[slot] = counters[FOUND] = number + 1
            for w in range(words):
                markings[number * words + w] = work[w]
        return number

    for seed in range(len(numbers)):
        for w in range(words):
            work[w] = seeds[seed * words + w]
        numbers[seed] = intern()

    while counters[EXPANDED] < min(limit, counters[FOUND]):
        source, edge = counters[EXPANDED], counters[EDGES]
        if counters[FOUND] + count > len(kinds) or edge + count > len(targets):
            break
        for w in range(words):
            work[w] = markings[source * words + w]
        choices = choose(count + 2 if kinds[source] == TANGIBLE else count + 1, 0)
        vanishing = choices > 0 and priorities[enabled[0]] > 0
        kinds[source] = VANISHING if vanishing else TANGIBLE
        for choice in range(choices):
            t = enabled[choice]
            for w in range(words):
                work[w] = markings[source * words + w]
            at_work = servers[t]
            for k in range(bounds[4 * t + 2], bounds[4 * t + 6], 2):
                held = tokens(shares[k])
                at_work = min(at_work, held if shares[k + 1] == 1 else held // shares[k + 1])
            most_servers[t] = max(most_servers[t], at_work)
            labels[edge], busy[edge] = t, at_work
            row, steps = count if vanishing else t, 0
            while True:
                status = fire(t)
                if status != PAUSED:
                    return status
                onward = choose(row, count)
                t, steps = enabled[count], steps + 1
                if onward != 1 or steps > run or watched[t]:
                    break
            targets[edge] = target = intern()
            if onward == 0:
                kinds[target] = TANGIBLE
            edge += 1
        degrees[source] = choices
        counters[EXPANDED], counters[EDGES] = source + 1, edge
    return PAUSED
