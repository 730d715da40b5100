"""Models and evidence that the samplers are tried on."""

import numpy as np

from sojourn import Network


def move(source, target, rate, when=None):
    return {"from": source, "to": target, "rate": rate} | ({"when": when} if when else {})


def part(fails, mends):
    return {"states": ["up", "down"], "rates": [move("up", "down", fails), move("down", "up", mends)]}


def gate(failed):
    return {"states": ["up", "down"], "table": [{"when": failed, "is": "down"}, {"is": "up"}]}


def ring(size, pull=1.0):
    def down(i):
        return f"count(X{(i - 1) % size} == down, X{(i + 1) % size} == down)"

    return {f"X{i}": part(f"0.5 + {pull} * {down(i)}", f"{1 + 0.1 * (i % 3)}") for i in range(size)}


def voting(size, fails, least):
    nodes = {f"X{i}": part(fails * (1 + i % 2), 1 / (1 + i % 3)) for i in range(size)}
    return nodes | {"S": gate(f"count({', '.join(f'{name} == down' for name in nodes)}) >= {least}")}


WATCHED = Network(
    {
        "A": {
            "states": ["a", "b", "c"],
            "initial": {"a": 0.6, "b": 0.4},
            "rates": [move("a", "b", "wear"), move("b", "c", 1.5), move("b", "a", 0.7), move("c", "a", 1)],
        },
        "B": part("0.4 + count(A == c)", "1 + 2 * count(ALARM == on)"),
        "C": part("0.5 + count(B == down)", 1),
        "G": gate("A == c or B == down"),
        "ALARM": {
            "states": ["off", "on"],
            "table": [{"when": "G == down", "is": {"on": 0.8, "off": 0.2}}, {"is": {"on": 0.1, "off": 0.9}}],
        },
    },
    parameters={"wear": 1},
    rewards={"cost": [{"when": "G == down", "rate": 3}, {"node": "B", "to": "up", "amount": -1}]},
)
EVIDENCE = {
    "points": ([{"node": "A", "at": 1, "is": "c"}, {"node": "C", "at": 2, "likelihood": {"up": 0.1, "down": 1}}], []),
    "a gate's jump": (
        [{"node": "G", "during": [0.5, 1], "is": "up"}, {"node": "G", "during": [1, 2], "is": "down"}],
        [],
    ),
    "windows": (
        [
            {"node": "ALARM", "during": [0, 2], "to": "on", "jumps": "some"},
            {"node": "C", "during": [1, 2], "from": "up", "to": "down"},
        ],
        [],
    ),
    "uncertain": (
        [
            {"node": "A", "during": [1, 2], "is_not": {"a": 0.3, "c": 0.7}},
            {"node": "B", "at": 1.2, "is": {"up": 0.4, "down": 0.6}},
        ],
        [],
    ),
    "actions": (
        [{"node": "ALARM", "at": 2, "from": "off", "to": "on"}],
        [{"at": [1, 2.5], "do": {"B": "up", "A": "a"}, "when": "C == down"}, {"at": 0.7, "set": {"wear": 3}}],
    ),
}


def assert_agrees(estimate, truth, tolerance):
    value, error, truth = map(np.ravel, (estimate.value, estimate.error, getattr(truth, "value", truth)))
    assert (abs(value - truth) <= 4.5 * error + 1e-12).all(), (value, error, truth)
    assert (error <= tolerance).all()
