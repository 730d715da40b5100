"""The errors of isolation on random networks, against the exact engine, as the tables of docs/isolation.md."""

import math
import random

import numpy as np

import sojourn
from harness.isolation_models import random_nodes
from sojourn import Evidence, Network, delayed, rate

COUPLINGS = {"weak": 0.3, "strong": 1.0, "very strong": 2.0}
SIZE = 15
SEEDS = range(200, 220)


def slow_ancestor(draws, arm=6):
    """Two long chains carry one slow node's state to a node that fails only while both ends are down."""
    nodes = {"R": delayed(["up", "down"], rate("up", "down", 1e-3), rate("down", "up", draws.uniform(2e-3, 1e-2)))}
    for side in "AB":
        for index in range(arm):
            down = f"count({f'{side}{index - 1}' if index else 'R'} == down)"
            nodes[f"{side}{index}"] = delayed(
                ["up", "down"], rate("up", "down", f"0.01 + 2 * {down}"), rate("down", "up", f"2.01 - 2 * {down}")
            )
    both = f"count(A{arm - 1} == down and B{arm - 1} == down)"
    return nodes | {"Z": delayed(["up", "down"], rate("up", "down", f"0.001 + {both}"), rate("down", "up", 1))}


def locked_ring(draws):
    """Each node copies its two neighbours so firmly that the whole ring flips only rarely."""
    nodes = {}
    for index in range(SIZE):
        down = f"count(N{(index - 1) % SIZE} == down, N{(index + 1) % SIZE} == down)"
        rates = f"{draws.uniform(0.8, 1.2):.3f} * 20 ** ({down} - 1)", f"20 ** (1 - {down})"
        nodes[f"N{index}"] = delayed(["up", "down"], rate("up", "down", rates[0]), rate("down", "up", rates[1]))
    return nodes


def _spread(errors):
    return " / ".join(f"{100 * float(f'{e:.1e}'):.2g}%" for e in (np.median(errors), max(errors))) if errors else ""


def _line(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def long_run_line(what, make):
    """The worst relative error in the last node's isolated matrix."""
    errors, covered = {1: [], 64: [], None: []}, 0
    for seed in SEEDS:
        network = Network(nodes := make(random.Random(seed)))
        truth = sojourn.isolate(network, name := list(nodes)[-1], engine="exact").matrix.value
        for states, found in errors.items():
            try:
                answer = sojourn.isolate(
                    network, name, method="iterate", subnetwork_states=states, cluster_size=12
                ).matrix
            except sojourn.ComputationError:
                continue
            found.append(abs(answer.value / truth - 1).max())
            covered += states is None and (abs(answer.value - truth) <= answer.error).all()
    answered = len(errors[None])
    return _line(what, *map(_spread, errors.values()), f"{answered} of {len(SEEDS)}", f"{covered} of {answered}")


def random_evidence(nodes, draws):
    seen = []
    for name in draws.sample(sorted(nodes), 8):
        time, state = draws.uniform(0.3, 2.5), draws.choice(["up", "down"])
        kinds = {"at": time, "is": state}, {"during": [time, time + 0.5], "is": state}, {"at": time, "to": state}
        seen.append({"node": name} | draws.choice(kinds))
    return Evidence(seen)


def finite_line(what, make):
    """Smoothing under eight observations of three kinds, with a tolerance of 1%."""
    errors, covered, asked = [], 0, 0
    for seed in SEEDS[:10]:
        network = Network(nodes := make(draws := random.Random(seed)))
        seen = random_evidence(nodes, draws)
        exact = network.given(seen, engine="exact", tolerance=1e-7)
        estimated = network.given(seen, engine="isolation", cluster_size=11)
        for name in sorted(nodes)[::3]:
            truth, asked = exact.probability(f"{name} == down", at=1.5).value, asked + 1
            try:
                answer = estimated.probability(f"{name} == down", at=1.5)
            except sojourn.ComputationError:
                continue
            errors.append(abs(answer.value - truth) / (truth or math.inf))
            covered += abs(answer.value - truth) <= answer.error + 1e-7 * truth
    return _line(what, _spread(errors), f"{len(errors)} of {asked}", f"{covered} of {len(errors)}")


def families(cycles):
    for name, coupling in COUPLINGS.items():
        yield name, lambda draws, coupling=coupling: random_nodes(SIZE, coupling, draws, cycles)


def lines():
    for title, cycles in ("No cycles", False), ("Overlapping cycles", True):
        yield from (long_run_line(f"{title}, {name}", make) for name, make in families(cycles))
    yield long_run_line("A slow shared ancestor, 7 arcs away", slow_ancestor)
    yield long_run_line("A ring that locks into one state", locked_ring)
    yield ""
    yield from (finite_line(f"Overlapping cycles, {name}", make) for name, make in families(cycles=True))
