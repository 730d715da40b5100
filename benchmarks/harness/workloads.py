"""Families of studies. A size and a seed fix each one."""

import random
from itertools import pairwise, product

SPINS = ["minus", "plus"]
TEN_YEARS = 87600


class Draws(random.Random):
    def near(self, typical):
        """Within half of it either way, to four digits."""
        return float(format(typical * self.uniform(0.5, 1.5), ".4g"))


def workload(family, size, seed=0):
    return FAMILIES[family](size, Draws(seed))


def _rule(source, target, rate, **condition):
    return {"from": source, "to": target, "rate": rate, **condition}


def _count(nodes, state):
    return "count(" + ", ".join(f"{node} == {state}" for node in nodes) + ")"


def _around(names):
    """Each name with its two neighbours on a circle."""
    return {name: [names[i - 1], names[(i + 1) % len(names)]] for i, name in enumerate(names)}


def _asking(condition, time, **model):
    return {**model, "queries": {"main": {"probability": condition, "at": time}}}


def _ising(neighbours, draws):
    """Glauber dynamics: each spin leans toward the sum of its neighbours."""
    nodes = {}
    for name, others in neighbours.items():
        speed, coupling = draws.near(2), draws.near(1 / len(others))
        pull = f"{coupling} * (2 * {_count(others, 'plus')} - {len(others)})"
        flips = zip(SPINS, SPINS[::-1], (-2, 2), strict=True)
        rates = [_rule(source, target, f"{speed} / (1 + exp({sign} * {pull}))") for source, target, sign in flips]
        nodes[name] = {"states": SPINS, "rates": rates}
    return nodes


def _smoothing(nodes, draws, stride=1):
    """Every spin is seen at time 1, and some are asked about halfway there."""
    seen = [{"node": name, "at": 1, "is": draws.choice(SPINS)} for name in nodes]
    asked = {name: {"probability": f"{name} == plus", "at": 0.5} for name in list(nodes)[::stride]}
    return {"nodes": nodes, "evidence": seen, "queries": asked}


def ring(size, draws):
    """Spins on a circle: 2**size states, not stiff."""
    return _asking("X0 == plus", 1, nodes=_ising(_around([f"X{i}" for i in range(size)]), draws))


def necklace(size, draws):
    """The ring, smoothed under evidence on every node."""
    return _smoothing(ring(size, draws)["nodes"], draws, stride=size // 10 or 1)


def torus(size, draws):
    """A square of spins whose edges wrap, smoothed under evidence on every node."""
    steps = (-1, 0), (1, 0), (0, -1), (0, 1)
    neighbours = {
        f"X{row}_{column}": [f"X{(row + down) % size}_{(column + across) % size}" for down, across in steps]
        for row, column in product(range(size), repeat=2)
    }
    return _smoothing(_ising(neighbours, draws), draws)


def stages(size, draws):
    """Birth and death nodes of 3, 4 and 5 states, each hastened by the one before it and by one picked at random."""
    names, nodes = [f"N{i}" for i in range(size)], {}
    for index, name in enumerate(names):
        previous = names[index - 1]
        picked = draws.choice([other for other in names if other not in (name, previous)])
        levels, rates = [f"s{level}" for level in range(3 + index % 3)], []
        for lower, upper in pairwise(levels):
            rise, fall = draws.near(0.5), draws.near(1)
            rates += [
                _rule(lower, upper, f"{rise} * (1 + count({previous} != s0, {picked} == s2))"),
                _rule(upper, lower, fall),
            ]
        nodes[name] = {"states": levels, "rates": rates}
    return _asking("N0 == s2", 2, nodes=nodes)


def plant(size, draws):
    """Repairable units that take on their neighbours' load; three down is a failure. Rates span 1e-6 to 1."""
    units, nodes, parameters = [f"U{i}" for i in range(size)], {}, {}
    for index, (unit, beside) in enumerate(_around(units).items()):
        fail, mend = f"fail{index}", f"mend{index}"
        parameters |= {fail: draws.near(10.0 ** (-4 - index % 3)), mend: draws.near(10.0 ** (-0.7 * (index % 4)))}
        failing = _rule("up", "down", f"{fail} * (1 + 4 * {_count(beside, 'down')})")
        queueing = _rule("down", "up", f"{mend} / 5", when=f"{beside[0]} == down")
        nodes[unit] = {"states": ["up", "down"], "rates": [failing, queueing, _rule("down", "up", mend)]}
    vote = [{"when": f"{_count(units, 'down')} >= 3", "is": "down"}, {"is": "up"}]
    nodes["SYS"] = {"states": ["up", "down"], "table": vote}
    return _asking("SYS == down", TEN_YEARS, parameters=parameters, nodes=nodes)


def wear(size, draws):
    """Parts that age over years under a load that switches by the hour. Stiff, and far from any steady state."""
    parts = [f"P{i}" for i in range(size)]
    surge = f"0.5 * (1 + {_count([parts[0], parts[-1]], 'dead')})"
    nodes = {"LOAD": {"states": ["low", "high"], "rates": [_rule("low", "high", surge), _rule("high", "low", 2)]}}
    for part, (previous, _) in _around(parts).items():
        strain = f"(1 + 3 * count(LOAD == high) + count({previous} == dead))"
        wearing, dying, renewing = map(draws.near, (5e-6, 1e-5, 2e-5))
        ageing = [_rule("new", "worn", f"{wearing} * {strain}"), _rule("worn", "dead", f"{dying} * {strain}")]
        nodes[part] = {"states": ["new", "worn", "dead"], "rates": [*ageing, _rule("dead", "new", renewing)]}
    return _asking("P0 == dead and P1 == dead", TEN_YEARS, nodes=nodes)


def readings(count, seed=0):
    """Point observations, at uneven times, of the first spin of a ring."""
    draws, time = Draws(seed), 0.0
    return [{"node": "X0", "at": (time := time + draws.near(1)), "is": draws.choice(SPINS)} for _ in range(count)]


def record(size, count, seed=0):
    """A ring under `count` readings, smoothed halfway through them."""
    seen = readings(count, seed)
    queries = {"middle": {"probability": "X1 == plus", "at": seen[count // 2]["at"]}, "fit": {"log_likelihood": True}}
    return workload("ring", size, seed) | {"evidence": seen, "queries": queries}


FAMILIES = {"ring": ring, "necklace": necklace, "torus": torus, "stages": stages, "plant": plant, "wear": wear}
