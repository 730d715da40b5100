"""Models that are long, wide or deep, against closed forms."""

import math

import pytest
from comparing import assert_honest
from scipy.special import gammainc
from small_models import unit

import sojourn
from sojourn import Network, delayed, rate

STATES = ["up", "down"]


def test_a_long_row_of_nodes_that_fail_in_turn():
    nodes = {f"U{i}": delayed(STATES, rate("up", "down", 1, when=f"U{i - 1} == down")) for i in range(1, 300)}
    answer = Network({"U0": unit(1, 0), **nodes}).given().probability("U299 == down", at=280)
    assert_honest(answer, gammainc(300, 280), reference_error=1e-13)


def test_a_node_of_many_states_that_is_reset_from_each():
    rules = [rule for i in range(399) for rule in (rate(i, i + 1, 3), rate(i + 1, 0, 1))]
    answer = Network({"Age": delayed(range(400), *rules)}).given().probability("Age == 100", at=math.inf)
    assert_honest(answer, 0.25 * 0.75**100)


def test_more_parents_than_an_array_has_axes():
    fixed = {f"F{i}": delayed(["on"], initial="on") for i in range(70)}
    network = Network({**fixed, "A": unit(f"count({', '.join(f'{name} == on' for name in fixed)})", 30)})
    assert_honest(network.given(representation="sparse").probability("A == down", at=math.inf), 0.7)


def test_a_decimal_comma_in_a_rate_is_named():
    with pytest.raises(sojourn.InputError, match="write decimals with a point"):
        Network({"A": unit("2 * 0,5")})
