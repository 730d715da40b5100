"""Studies that are long or wide, and whose cost should grow only as they do."""

from harness.workloads import readings, ring
from sojourn import delayed, rate

STATES = ["up", "down"]


def _unit(draws, hastened="1"):
    return delayed(STATES, rate("up", "down", f"{draws.near(0.01)} * {hastened}"), rate("down", "up", draws.near(1)))


def _asking(nodes, query, **more):
    return {"nodes": nodes, "queries": {"main": query}, **more}


def in_turn(size, draws):
    causes = [None, *(f"U{i} == down" for i in range(size - 1))]
    nodes = {f"U{i}": delayed(STATES, rate("up", "down", draws.near(1), when=cause)) for i, cause in enumerate(causes)}
    return _asking(nodes, {"probability": f"U{size - 1} == down", "at": size})


def noisy_or(size, draws):
    units = {f"U{i}": _unit(draws) for i in range(size)}
    alarm = {"noisy_or": {name: draws.near(0.5) for name in units}}
    return _asking(units | {"Alarm": alarm}, {"probability": "Alarm == down", "at": 10})


def sensors(size, draws):
    nodes = {f"S{i}": {"noisy_or": {"U": draws.near(0.6)}, "leak": 0.1} for i in range(size)}
    seen = [{"node": name, "at": i + 1, "is": draws.choice(STATES)} for i, name in enumerate(nodes)]
    return _asking(nodes | {"U": _unit(draws)}, {"probability": "U == down", "at": size / 2}, evidence=seen)


def costs(size, draws):
    units = {f"U{i}": _unit(draws, "(1 + 9 * count(Supply == down))") for i in range(size)}
    cost = [{"node": name, "to": "down", "amount": draws.near(100)} for name in units]
    return _asking(units | {"Supply": _unit(draws)}, {"reward": "cost", "during": [0, 100]}, rewards={"cost": cost})


def uncertain(size, draws):
    shares = ((reading, draws.uniform(0.4, 0.6)) for reading in readings(size))
    return ring(4, draws) | {"evidence": [seen | {"is": {"plus": share, "minus": 1 - share}} for seen, share in shares]}
