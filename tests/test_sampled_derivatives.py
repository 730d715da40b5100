"""Derivatives by simulation, against closed forms and the exact engine."""

import math

import pytest
from sampled_models import EVIDENCE, WATCHED, assert_agrees, move, part, voting

import sojourn
from sojourn import Evidence, Network


def assert_slopes_agree(network, query, evidence=None, tolerance=0.1):
    """Each is to be known to the tolerance of itself or of the answer, taken as the nearer of 0 and 1 is from it."""
    query |= {"sensitivity": "all"}
    found = network.given(evidence, engine="simulation", seed=1, tolerance=tolerance).ask(query)
    truth = network.given(evidence).ask(query)
    size = truth.value * (1 - truth.value) if "probability" in query else abs(truth.value)
    for name, slope in truth.gradient.items():
        assert_agrees(found.derivative(name), slope, 2.5 * tolerance * (abs(slope) + size / truth.parameters[name]))


def test_a_curve_matches_its_closed_form():
    network = Network(
        {"U": {"states": ["up", "down"], "rates": [move("up", "down", "fails")]}}, parameters={"fails": 2}
    )
    belief = network.given(engine="simulation", seed=1, tolerance=0.03)
    answer = belief.probability("U == down", at=[1, 0, 0.25], sensitivity="all")
    assert_agrees(answer.derivative("fails"), [math.exp(-2), 0, 0.25 * math.exp(-0.5)], 0.006)


@pytest.mark.parametrize(
    ("kind", "query"),
    [
        ("a gate's jump", {"log_likelihood": True}),
        ("a gate's jump", {"reward": "cost", "at": 1.3}),
        ("points", {"time_until": "G == up", "after": 0.9}),
        ("actions", {"reward": "cost", "during": [0.5, 3]}),
    ],
)
def test_under_evidence(kind, query):
    assert_slopes_agree(WATCHED, query, Evidence(*EVIDENCE[kind]))


@pytest.mark.parametrize("query", [{"reach": "S == down", "during": [0, 10]}, {"probability": "S == up", "at": 10}])
def test_rare_answers(query):
    nodes = voting(5, 1e-4, 3) | {"X0": part("fails", "mends"), "X1": part("2 * fails", "mends")}
    assert_slopes_agree(Network(nodes, parameters={"fails": 1e-4, "mends": 0.5}), query)


def test_a_parameter_in_a_reward_counts_until_an_action_sets_it():
    rewards = {"r": [{"when": "U == down", "rate": "mends ** 2"}, {"node": "U", "to": "up", "amount": "mends"}]}
    network = Network({"U": part(1, "mends")}, parameters={"mends": 2}, rewards=rewards)
    assert_slopes_agree(network, {"reward": "r", "during": [0, 2]}, Evidence([], [{"at": 1, "set": {"mends": 2}}]))


def test_the_long_run_follows_which_way_a_fork_is_taken():
    fork = {"states": ["open", "x", "y"], "rates": [move("open", "x", "a"), move("open", "y", 1)]}
    network = Network({"K": fork, "U": part("a + 3 * count(K == x)", 2)}, parameters={"a": 1})
    belief = network.given(engine="simulation", seed=1, tolerance=0.1)
    answer = belief.probability("U == down", at=math.inf, sensitivity="all")
    assert_agrees(answer.derivative("a"), (2 / 3 - 1 / 3) / 4 + (2 / 36 + 2 / 9) / 2, 0.025)


def test_a_move_that_never_happens_is_refused():
    network = Network({"U": part(1, "mends")}, parameters={"mends": 0})
    with pytest.raises(sojourn.ComputationError, match="mends is 0, where a move of U"):
        network.given(engine="simulation", seed=1).probability("U == down", at=1, sensitivity="mends")
