"""Networks for node isolation: three in the mould of Sturlaugson's Table 5.1, a tree, and random ones."""

import random

from sojourn import Network, delayed, rate

UP_DOWN = ["up", "down"]
GRADES = ["good", "worn", "bad"]


def _repairable(failure, repair):
    return delayed(UP_DOWN, rate("up", "down", failure), rate("down", "up", repair))


def _graded(wear, failure, renewal):
    return delayed(GRADES, rate("good", "worn", wear), rate("worn", "bad", failure), rate("bad", "good", renewal))


def _alarm(condition):
    """A gate as a delayed node, which follows its inputs within about a minute."""
    return delayed(UP_DOWN, rate("up", "down", 60, when=condition), rate("down", "up", 60, when=f"not ({condition})"))


def _faster(node, source, target):
    return {f"{node} x{factor}": {node: {"from": source, "to": target, "factor": factor}} for factor in (10, 200)}


def synthetic():
    """5 nodes and 72 states, with two parents that share an ancestor. Returns it, its measure and perturbations."""
    nodes = {
        "A": _graded(0.02, 0.1, 0.5),
        "B": _graded("0.03 * (1 + 5 * count(A == bad))", "0.1 * (1 + 2 * count(A != good))", 0.8),
        "C": _repairable("0.01 * (1 + 3 * count(A == worn) + 20 * count(A == bad))", 0.6),
        "D": _repairable("0.005 + 0.4 * count(B == bad, C == down) ** 2", 1),
        "E": _repairable("0.002 + 0.3 * count(D == down)", 0.5),
    }
    return Network(nodes), "E == up", _faster("A", "good", "worn") | _faster("C", "up", "down")


def cardiac():
    """A repairable cardiac assist system in hours: 19 nodes and 2,654,208 states. One supply feeds all its parts."""
    strain = "(1 + 2 * count(Supply == worn) + 9 * count(Supply == bad))"
    nodes = {
        "Supply": _graded(1e-4, 2e-3, 0.05),
        "Crossbar": _repairable(2e-6, 0.1),
        "Supervisor": _repairable(3e-6, 0.1),
        "Trigger": _alarm("Crossbar == down or Supervisor == down"),
        "Primary": _repairable(f"5e-5 * {strain}", 0.05),
        "Backup": _repairable("5e-5 * (0.5 + 0.5 * count(Primary == down))", 0.05),
        "Processors": _alarm("Trigger == down or (Primary == down and Backup == down)"),
        "Switch": _repairable(1e-5, 0.02),
        "Motor": _graded(f"1e-4 * {strain}", 1e-3, 0.04),
        "SpareMotor": _repairable("1e-4 * (0.1 + count(Motor == bad))", 0.04),
        "Motors": _alarm("Motor == bad and (SpareMotor == down or Switch == down)"),
        "PumpA": _graded(2e-4, f"1e-3 * {strain}", 0.03),
        "PumpB": _graded("2e-4 * (1 + count(PumpA == bad))", 1e-3, 0.03),
        "SparePump": _repairable("2e-4 * (0.1 + count(PumpA == bad, PumpB == bad))", 0.03),
        "LineA": _alarm("PumpA == bad and SparePump == down"),
        "LineB": _alarm("PumpB == bad and SparePump == down"),
        "Pumps": _alarm("LineA == down and LineB == down"),
        "Drive": _alarm("Motors == down or Pumps == down"),
        "System": _alarm("Processors == down or Drive == down"),
    }
    return Network(nodes), "System == up", _faster("Primary", "up", "down") | _faster("Motor", "good", "worn")


def milling():
    """The wear of a milling machine in hours: 7 nodes and 1,458 states."""

    def push(*parents):
        return "(1 + " + " + ".join(f"count({p} == worn) + 4 * count({p} == bad)" for p in parents) + ")"

    nodes = {
        "Coolant": _graded(0.002, 0.01, 0.2),
        "Spindle": _graded(0.001, 0.005, 0.1),
        "Heat": _graded(f"0.02 * {push('Coolant')}", f"0.05 * {push('Coolant')}", 1),
        "Vibration": _graded(f"0.01 * {push('Spindle')}", f"0.04 * {push('Spindle')}", 0.5),
        "Tool": _graded(f"0.01 * {push('Heat', 'Vibration')}", f"0.02 * {push('Heat')}", 0.5),
        "Finish": _graded(f"0.01 * {push('Tool', 'Vibration')}", f"0.05 * {push('Tool')}", 1),
        "Machine": _repairable("0.001 + 0.1 * count(Tool == bad, Finish == bad)", 0.25),
    }
    return Network(nodes), "Machine == up", _faster("Coolant", "good", "worn") | _faster("Spindle", "good", "worn")


def tree(size, seed=0):
    """Each node fails faster while any of its two parents is down, and all lead to the first."""
    draws, nodes = random.Random(seed), {}
    for index in range(size):
        parents = [f"T{parent} == down" for parent in (2 * index + 1, 2 * index + 2) if parent < size]
        push = f" + {draws.uniform(0.3, 0.9):.3f} * count({', '.join(parents)})" if parents else ""
        nodes[f"T{index}"] = _repairable(f"{draws.uniform(0.005, 0.02):.4f}{push}", round(draws.uniform(0.8, 1.6), 3))
    return Network(nodes), "T0 == up", _faster(f"T{size - 1}", "up", "down")


def random_nodes(size, coupling, draws, cycles):
    """Binary nodes with two parents near them in a row. Each parent multiplies each rate by up to exp(2 coupling)."""
    nodes = {}
    for index in range(size):
        near = [(index + step) % size for step in (-3, -2, -1, 1, 2, 3)] if cycles else range(max(0, index - 3), index)
        parents = draws.sample(near, min(2, len(near)))

        def drawn(parents=parents):
            pulls = (
                f" * exp({draws.uniform(-coupling, coupling):.3f} * (2 * count(N{p} == down) - 1))" for p in parents
            )
            return f"{draws.uniform(0.3, 1.5):.3f}{''.join(pulls)}"

        nodes[f"N{index}"] = _repairable(drawn(), drawn())
    return nodes
