"""Small random Petri nets, and their chains by brute force. Shares no code with the package."""

import math
import random

import numpy as np

FUNCTIONS = {"min": min, "max": max, "floor": math.floor, "exp": math.exp, "choose": lambda c, a, b: a if c else b}
CAPACITY = 3


def random_net(seed, plain=False):
    """Bounded by inhibitor arcs. A plain one has no guard, and no arc or rate that depends on the marking."""
    dice = random.Random(seed)
    places = [f"P{i}" for i in range(dice.randint(2, 4))]

    def arcs(least, most):
        return {place: dice.choice([1, 1, 1, 2]) for place in dice.sample(places, dice.randint(least, most))}

    def transition(immediate):
        a, b = dice.choice(places), dice.choice(places)
        entry = {"inputs": arcs(int(immediate), 2), "outputs": arcs(0, 2), "inhibitors": arcs(0, dice.randint(0, 1))}
        entry["inhibitors"] = dict.fromkeys(entry["outputs"], CAPACITY) | entry["inhibitors"]
        values = ["0.05", "1.5", "speed", "2 * speed", "3"]
        values += [] if plain else [f"speed * (1 + {a}) / 4", f"if({a} > {b}, 0.02, speed)", f"max({a}, {b}) + 0.5"]
        if not plain and dice.random() < 0.25:
            entry["when"] = dice.choice([f"{a} + {b} < N", f"{a} == 0 or {b} >= 2", f"not floor({a} / 2) == 1"])
        if not plain and not immediate and dice.random() < 0.15:
            entry["inputs"][a] = f"max(1, {a})"
        if immediate:
            return entry | {"weight": dice.choice(values), "priority": dice.randint(1, 2)}
        return entry | {"rate": dice.choice(values), "servers": dice.choice([1, 2, "inf"])}

    timed = {f"T{i}": transition(False) for i in range(dice.randint(3, 6))}
    return {
        "parameters": {"speed": dice.choice([0.7, 2.0]), "N": dice.randint(2, 3)},
        "places": {place: dice.choice([0, 1, 2, "N"]) for place in places},
        "transitions": timed | {f"t{i}": transition(True) for i in range(dice.randint(0, 4))},
    }


class Trapped(Exception):
    pass


class BruteChain:
    """`states` are the tangible markings. `firings` gives each transition's rate of firing in each of them."""

    def __init__(self, net):
        self.net = net
        markings = [tuple(self.value(tokens, ()) for tokens in net["places"].values())]
        edges, vanishing = [], []
        for source, marking in enumerate(markings):
            enabled = {name: t for name, t in net["transitions"].items() if self.is_enabled(t, marking)}
            top = max((t.get("priority", 0) for t in enabled.values()), default=0)
            rates = {name: self.rate(t, marking) for name, t in enabled.items() if t.get("priority", 0) == top}
            vanishing.append(top > 0)
            for name, rate in rates.items():
                if (after := self.fired(enabled[name], marking)) not in markings:
                    markings.append(after)
                edges.append((name, source, markings.index(after), rate / sum(rates.values()) if top else rate))
        size, tangible = len(markings), ~np.array(vanishing)
        steps, fired = np.zeros((size, size)), {name: np.zeros(size) for name in net["transitions"]}
        for name, source, target, rate in edges:
            steps[source, target] += rate
            fired[name][source] += rate
        onward = np.eye(size) - steps * ~tangible[:, None]
        if np.linalg.matrix_rank(onward) < size:
            raise Trapped
        visits = np.linalg.inv(onward)
        rates = (steps @ visits)[np.ix_(tangible, tangible)]
        self.states = [marking for marking, kept in zip(markings, tangible, strict=True) if kept]
        self.initial = visits[0, tangible]
        self.matrix = rates - np.diag(rates.sum(axis=1))
        self.firings = {name: (own + steps @ visits @ (own * ~tangible))[tangible] for name, own in fired.items()}

    def value(self, text, marking):
        names = {**FUNCTIONS, **self.net["parameters"], **dict(zip(self.net["places"], marking, strict=False))}
        return eval(str(text).replace("if(", "choose("), {"inf": math.inf}, names)

    def arcs(self, transition, kind, marking):
        positions = list(self.net["places"])
        return {positions.index(place): self.value(n, marking) for place, n in transition.get(kind, {}).items()}

    def is_enabled(self, transition, marking):
        return (
            all(marking[i] >= count for i, count in self.arcs(transition, "inputs", marking).items())
            and all(marking[i] < count for i, count in self.arcs(transition, "inhibitors", marking).items())
            and self.value(transition.get("when", True), marking)
        )

    def rate(self, transition, marking):
        if "weight" in transition:
            return self.value(transition["weight"], marking)
        degree = min((marking[i] // n for i, n in self.arcs(transition, "inputs", marking).items()), default=1)
        return self.value(transition["rate"], marking) * min(degree, self.value(transition.get("servers", 1), marking))

    def fired(self, transition, marking):
        taken, given = (self.arcs(transition, kind, marking) for kind in ("inputs", "outputs"))
        return tuple(tokens - taken.get(i, 0) + given.get(i, 0) for i, tokens in enumerate(marking))
