"""Durations with hidden phases, and the short forms of gates."""

import math

import numpy as np
import pytest
from scipy import stats

import sojourn
from sojourn import Evidence, Network, and_gate, at_least, delayed, erlang, lognormal, noisy_or, or_gate, rate, weibull

STATES = ["up", "down"]


@pytest.mark.parametrize(
    ("rule", "law"),
    [
        (weibull("up", "down", 2, scale=50), stats.weibull_min(2, scale=50)),
        (weibull("up", "down", 0.8, mean=3), stats.weibull_min(0.8, scale=3 / math.gamma(2.25))),
        (lognormal("up", "down", 1, median=7), stats.lognorm(1, scale=7)),
        (weibull("up", "down", 3, scale=1, phases=4), stats.weibull_min(3)),
    ],
)
def test_the_reported_error_is_that_of_the_fit(rule, law):
    network, levels = Network({"X": delayed(STATES, rule)}), np.linspace(0.001, 0.999, 200)
    reported = float(network.notes[0].split("at most ")[1].split(",")[0])
    found = network.given().probability("X == down", at=law.ppf(levels)).value
    assert abs(found - levels).max() == pytest.approx(reported, rel=0.1)
    assert reported <= 1e-3 or "phases" in rule["weibull"]


def test_phases_are_hidden_and_no_jumps():
    unit = delayed(STATES, erlang("up", "down", 3, mean=1.5), rate("down", "up", 1))
    network = Network({"X": unit, "Coin": noisy_or({"X": 0.5}, leak=0.5)})
    assert [*network.states] == [*network.graph()] == ["X", "Coin"]
    seen = Evidence().during(0, 2, X="up")
    belief, law = network.given(seen), stats.gamma(3, scale=0.5)
    assert belief.transitions("Coin", during=(0, 1.9)).value == 0
    assert belief.reach("X == down", during=(2, 3)).value == pytest.approx(1 - law.sf(3) / law.sf(2))
    assert network.given().probability("X == up", at=math.inf).value == pytest.approx(1.5 / 2.5)
    with pytest.raises(sojourn.InputError, match="unknown node"):
        belief.distribution("phase of X: up -> down", at=1)


def test_a_replacement_is_as_good_as_new():
    network = Network({"X": delayed(STATES, erlang("up", "down", 3, rate=1))})
    belief = network.given(Evidence().act(5, do={"X": "up"}))
    assert belief.time_until("X == down", after=5).value == pytest.approx(3)


def test_rules_for_one_transition_share_a_clock():
    rules = erlang("up", "down", 2, rate=1, when="Load == low"), erlang("up", "down", 2, rate=3)
    network = Network({"X": delayed(STATES, *rules), "Load": delayed(["low", "high"], initial="low")})
    belief = network.given(Evidence().act(1, do={"Load": "high"}))
    assert belief.probability("X == down", at=2).value == pytest.approx(stats.gamma(2).cdf(4))
    with pytest.raises(sojourn.InputError, match="share one clock"):
        Network({"X": delayed(STATES, erlang("up", "down", 3, rate=1, when="1 < 2"), rules[1])})


def test_short_forms():
    chances = {"A": 0.1, "B": 0.2, "C": 0.3}
    nodes = {name: delayed(STATES, initial={"up": 1 - p, "down": p}) for name, p in chances.items()}
    nodes |= {"All": and_gate("A", "B", "C == up"), "Any": or_gate("A", "B"), "Two": at_least(2, *chances)}
    nodes |= {"Noisy": noisy_or({"A": 0.5, "B": "p"}, leak=0.01), "Faint": noisy_or({"A": 1e-20, "B": 1e-20})}
    belief = Network(nodes, parameters={"p": 0.9}).given()
    truths = {"All": 0.014, "Any": 0.28, "Two": 0.098, "Noisy": 1 - 0.99 * 0.95 * 0.82, "Faint": 3e-21}
    for gate, truth in truths.items():
        assert belief.probability(f"{gate} == down", at=0).value == pytest.approx(truth, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        (or_gate("Level"), "write a condition, such as Level == high"),
        (or_gate("Levl"), "did you mean 'Level'"),
        (at_least(2, "Level == high"), "from 1 to 1"),
        (noisy_or({"Level == high": 1.5}), "probability"),
        (or_gate("Level == high", states=["a", "b", "c"]), "two states"),
        (delayed(STATES, weibull("up", "down", 0, scale=1)), "must be from"),
    ],
)
def test_refusals(gate, message):
    with pytest.raises(sojourn.InputError, match=message):
        Network({"Level": delayed(["low", "high"], rate("low", "high", 1)), "G": gate})
