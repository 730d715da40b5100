"""Random studies whose rates span many orders of magnitude, over horizons of many fast jumps."""

import random

SHAPES = ("repairable", "cycle", "wearing", "dense")


def stiff_node(rng, others, spread):
    shape, size, scale = rng.choice(SHAPES), rng.choice([2, 2, 3, 4]), 10 ** -rng.uniform(0, spread)
    pairs = {
        "repairable": [(i, i + 1, 10 ** -rng.uniform(1, 5)) for i in range(size - 1)] + [(size - 1, 0, 1)],
        "cycle": [(i, (i + 1) % size, 1) for i in range(size)],
        "wearing": [(i, i + 1, 1) for i in range(size - 1)],
        "dense": [(i, j, 10 ** -rng.uniform(0, 2)) for i in range(size) for j in range(size) if i != j],
    }[shape]
    rates = [
        {
            "from": i,
            "to": j,
            "rate": f"{scale * factor * rng.uniform(0.5, 1.5):.4g}"
            f" * (1 + {rng.choice([0.5, 3, 30])} * count({rng.choice(others)} == {rng.randrange(2)}))",
        }
        for i, j, factor in pairs
    ]
    return {"states": list(range(size)), "rates": rates}


def stiff_study(seed, nodes=4):
    rng = random.Random(seed)
    spread, names = rng.choice([3, 6, 9]), [f"N{i}" for i in range(nodes)]
    horizon = float(f"{10 ** rng.uniform(spread - 2, spread + 0.5):.3g}")
    model = {name: stiff_node(rng, [other for other in names if other != name], spread) for name in names}

    def condition():
        return " and ".join(f"{name} == {rng.choice(model[name]['states'])}" for name in rng.sample(names, 2))

    def time():
        return horizon * rng.uniform(0.05, 1)

    evidence = []
    for name in rng.sample(names, rng.randrange(3)):
        start = time()
        evidence.append(
            rng.choice(
                [
                    {"node": name, "at": start, "is": 1},
                    {"node": name, "at": start, "likelihood": {0: 0.1, 1: 0.7}},
                    {"node": name, "at": start, "is": {0: 0.3, 1: 0.7}},
                    {"node": name, "at": start, "from": 0, "to": 1},
                    {"node": name, "during": [start, start * 1.2], "is_not": 0},
                    {"node": name, "during": [0, start], "from": 0, "to": 1, "jumps": "some"},
                ]
            )
        )
    grid = {"from": 0, "to": horizon, "points": 12}
    queries = {
        "state": {"probability": condition(), "at": time()},
        "curve": {"distribution": rng.choice(names), "at": grid},
        "long_run": {"probability": condition(), "at": "inf"},
        "time": {"time_in": condition(), "during": [0, time()]},
        "jumps": {"transitions": rng.choice(names), "during": [0, horizon]},
        "reach": {"reach": condition(), "during": [0, grid]},
        "wait": {"time_until": condition()},
        "median": {"time_until": condition(), "quantiles": 0.5},
    }
    return {"nodes": model, "evidence": evidence, "queries": queries}
