"""Random fault trees in Galileo's text."""

import random


def dynamic_tree(seed, storm=True):
    """A few events under gates of every kind. With `storm`, only what Storm accepts and gets right."""
    dice = random.Random(seed)
    lines, events = [], []

    def event(may_start_down=True):
        events.append(name := f"E{len(events)}")
        law = f"lambda={dice.choice([0.3, 0.7, 1.1, 2])} dorm={dice.choice([0, 0, 0.4, 1])}"
        if may_start_down and dice.random() < 0.12:
            law = f"prob={dice.choice([0.2, 0.6])} dorm=1"
        elif not storm:
            law += dice.choice(["", "", "", " phases=2", " repair=1.5"])
        lines.append(f'"{name}" {law};')
        return name

    def gate(kind, children):
        name = f"G{len(lines)}"
        lines.append(f'"{name}" {kind} ' + " ".join(f'"{child}"' for child in children) + ";")
        return name

    def module():
        # Storm miscounts a pand among shared spares: its two orders then add up to more than its own and.
        kind = dice.choice([None, None, None, None, "and", "or", "wsp", "or" if storm else "pand"])
        return gate(kind, [event(False), event(False)]) if kind and len(events) < 5 else event(False)

    spares = [module() for _ in range(dice.choice([0, 1, 1, 2]))]
    pool = [gate("wsp", [module(), *dice.sample(spares, dice.randint(1, len(spares)))]) for _ in spares and range(2)]
    pool += [event() for _ in range(2 if spares else 5)]
    unused, kinds = list(pool), ["and", "or", "vot2", "pand", "por"] + ["pand-excl", "por-excl"] * (not storm)
    while len(unused) > 1:
        dice.shuffle(unused)
        children = list(dict.fromkeys([unused.pop(), unused.pop(), *dice.sample(pool, dice.randrange(2))]))
        pool.append(gate(dice.choice(kinds), dice.sample(children, len(children))))
        unused.append(pool[-1])
    for _ in range(dice.choice([0, 1, 1, 2])):
        trigger = dice.choice([*pool[:-1], *events])
        targets = [name for name in (events if storm else events + pool[:2]) if name != trigger]
        gate(dice.choice(["fdep", "fdep", "pdep=0.3"]), [trigger, *dice.sample(targets, dice.choice([1, 1, 2]))])
    if dice.random() < 0.4:
        gate(dice.choice(["seq", "mutex"]), dice.sample(dice.choice([events, events if spares else pool[:-1]]), 2))
    return "\n".join([f'toplevel "{pool[-1]}";', *lines]) + "\n", pool[-1]


def static_tree(seed, count, shared, attributes=""):
    """Gates of two to five children over `count` events, of which `shared` feed a second gate anywhere in the tree."""
    dice = random.Random(seed)
    level = [f"E{i}" for i in range(count)]
    lines = [f"{name} lambda={10 ** dice.uniform(-2.5, -1):.3g} {attributes};" for name in level]
    extras = dict(zip(dice.sample(range(count), shared), dice.sample(level, shared), strict=True))
    while len(level) > 1:
        above, first = [], 0
        while first < len(level):
            last = first + dice.randint(2, 5)
            children = list(
                dict.fromkeys([*level[first:last], *(extras[i] for i in range(first, last) if i in extras)])
            )
            kind = dice.choice(["or", "or", "and", f"vot{min(2, len(children))}"])
            above.append(f"G{len(lines)}")
            lines.append(f"{above[-1]} {kind} {' '.join(children)};")
            first = last
        level, extras = above, {}
    return "\n".join([f"toplevel {level[0]};", *lines]) + "\n", level[0]
