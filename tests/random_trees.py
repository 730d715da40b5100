"""Random fault trees, whose independent parts the engine can solve apart."""

import random

from small_models import unit

from sojourn import case, immediate


def fault_tree(seed):
    """Mostly independent units under gates that share inputs, with a little evidence on either."""
    dice = random.Random(seed)
    nodes = {f"U{i}": unit(dice.choice(["lam", 1e-9, 0.7]), dice.choice([0, 3])) for i in range(5)}
    nodes["U4"] = unit(f"lam * (1 + count({dice.choice(['U3', 'U4'])} == down))")

    def condition():
        a, b, c = (f"{name} {dice.choice(['==', '==', '!='])} down" for name in dice.sample(list(nodes), 3))
        counted = f"count({a}, {b}, {c}) {dice.choice(['>=', '==', '<', '!='])} {dice.choice([1, 1.5, 2])}"
        return dice.choice([f"{a} and {b}", f"{a} or not ({b} and {c})", counted, f"2 * count({a}) > count({b}, {c})"])

    for i in range(3):
        failed = dice.choice(["down", "down", "down", {"down": 0.9, "up": 0.1}])
        nodes[f"G{i}"] = immediate(["up", "down"], case(failed, when=condition()), case("up"))
    if seed % 3 == 2:
        strengths = {name: dice.choice([0.3, 1, "lam / 4"]) for name in dice.sample(list(nodes), 3)}
        nodes["Alarm"] = {"noisy_or": strengths, "leak": dice.choice([0, 0.1])}
    claims = [{"at": 1, "is": "up"}, {"during": [0.5, 2], "is": "up"}, {"at": 2, "is": {"up": 0.4, "down": 0.6}}]
    claims += [{"at": 2, "from": "up"}, {"during": [0, 3], "jumps": "some"}]
    actions = [{"at": 1.5, "do": {"U0": "up", "U1": "down"}}, {"at": 1, "set": {"lam": 2}}]
    actions += [{"at": 0.7, "do": {"U2": "up"}, "when": condition()}]
    times = [0, 1.5, 4, "inf"]
    return {
        "parameters": {"lam": 0.2},
        "nodes": nodes,
        "rewards": {"cost": [{"when": condition(), "rate": -3}, {"when": condition(), "rate": "lam"}]},
        "evidence": [{"node": dice.choice(list(nodes)), **claim} for claim in dice.sample(claims, dice.randrange(3))],
        "actions": dice.sample(actions, dice.randrange(3)),
        "queries": {
            "holds": {"probability": condition(), "at": times, "given": dice.choice(["past", "all"])},
            "joint": {"distribution": dice.sample(list(nodes), 3), "at": times},
            "mean": {"mean": f"2 ** count({condition()}, {condition()}) + count({condition()})", "at": times},
            "cost": {"reward": "cost", "at": times},
            "reach": {"reach": condition(), "during": [0, [1, 3]]},
            "wait": {"time_until": condition()},
        },
    }
