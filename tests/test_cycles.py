"""Repairable plants by simulation: late times, the long run and long waits, which come from cycles."""

import math

import numpy as np
import pytest
from sampled_models import assert_agrees, gate, move, part, voting

from sojourn import Evidence, Network

PLANT = Network(voting(6, 1e-5, 3) | {"X0": part("fails", "mends")}, parameters={"fails": 1e-5, "mends": 0.01})
FAILED = "S == down"


def by_cycles(network, query, evidence=None, tolerance=0.05, seed=1):
    answer = network.given(evidence, engine="simulation", seed=seed, tolerance=tolerance).ask(query)
    assert answer.diagnostics["cycles"]
    return answer


def test_a_hundred_units_match_a_chain_of_births_and_deaths():
    nodes = {f"X{i}": part(1e-6, 0.1) for i in range(100)}
    nodes["S"] = gate(f"count({', '.join(f'{name} == down' for name in nodes)}) >= 4")
    shares = [math.comb(100, k) * 1e-5**k / (1 + 1e-5) ** 100 for k in range(101)]
    wait = sum(sum(shares[: k + 1]) / (shares[k] * (100 - k) * 1e-6) for k in range(4))
    for query, truth in (({"probability": FAILED, "at": "inf"}, sum(shares[4:])), ({"time_until": FAILED}, wait)):
        assert_agrees(by_cycles(Network(nodes), query), truth, 0.06 * truth)


@pytest.mark.parametrize(
    ("query", "seen"),
    [
        ({"distribution": "S", "at": [0, 1e9]}, None),
        ({"reach": FAILED, "during": [0, [1e9, 1e11]]}, None),
        ({"transitions": "S", "to": "down", "during": [0, 1e9]}, None),
        ({"time_until": FAILED, "quantiles": [0.01, 0.9]}, None),
        ({"time_until": FAILED, "after": 5}, Evidence().at(5, X0="down", X1="down")),
    ],
)
def test_a_stiff_plant_gives_the_exact_answers(query, seen):
    truth = PLANT.given(seen).ask(query)
    assert_agrees(by_cycles(PLANT, query, seen), truth, 0.06 * np.ravel(truth.value))


def test_derivatives_of_the_mean_time_to_failure():
    query = {"time_until": FAILED, "sensitivity": "all"}
    found, truth = by_cycles(PLANT, query), PLANT.given().ask(query)
    for name, slope in truth.gradient.items():
        assert_agrees(found.derivative(name), slope, 0.07 * abs(slope))


def test_a_rare_and_lasting_storm_is_not_missed():
    """Nine tenths of the downtime comes in storms, most of it long after they begin."""
    exposed = part("1e-3 * (1 + 99 * count(STORM == down))", 1)
    nodes = {"STORM": part(1e-6, 1e-3), "A": exposed, "B": exposed, "C": part(1e-2, 0.1)}
    network = Network(nodes | {"S": gate("A == down and B == down and C == down")})
    query = {"probability": FAILED, "at": "inf"}
    truth = network.given().ask(query)
    assert_agrees(by_cycles(network, query, tolerance=0.1), truth, 0.13 * truth.value)


def test_a_rare_outage_is_not_hidden_by_everyday_costs():
    terms = [{"node": "X1", "to": "up", "amount": 1}, {"when": "X2 == down", "rate": 1}, {"when": FAILED, "rate": 1e8}]
    network = Network(PLANT.to_dict()["nodes"], parameters=PLANT.parameters, rewards={"cost": terms})
    query = {"reward": "cost", "at": "inf", "sensitivity": "mends"}
    found, truth = by_cycles(network, query), network.given().ask(query)
    assert_agrees(found, truth, 0.06 * truth.value)
    assert_agrees(found.derivative("mends"), truth.gradient["mends"], -0.07 * truth.gradient["mends"])


def test_a_part_that_is_never_renewed_ages_by_its_law():
    nodes = {"W": {"states": ["new", "old"], "rates": [move("new", "old", 1e-4)]}, "U": part(1, 1)}
    answer = by_cycles(Network(nodes), {"probability": "W == old and U == up", "at": [2500, 2530]})
    assert_agrees(answer, -np.expm1([-0.25, -0.253]) / 2, 0.006)


def test_error_bars_are_honest():
    query = {"time_until": FAILED}
    truth, runs = PLANT.given().ask(query).value, [by_cycles(PLANT, query, seed=seed) for seed in range(20)]
    misses = np.array([(run.value - truth) / run.error for run in runs])
    assert abs(misses.mean()) < 0.7 < misses.std() < 1.4
