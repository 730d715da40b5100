"""Models that are long, wide or deep, against closed forms."""

import math
from functools import reduce

import numpy as np
import pytest
from comparing import assert_honest
from harness.workloads import workload
from scipy.linalg import expm
from scipy.special import gammainc
from small_models import stages, unit

import sojourn
from sojourn import Evidence, Network, case, delayed, immediate, rate
from sojourn.engines.auto import AutoEngine
from sojourn.engines.exact.explorer import Explorer
from sojourn.markov.flow import Flow
from sojourn.markov.numbers import Wide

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


def test_a_noisy_or_of_many_inputs():
    strengths = {f"U{i}": 0.01 * (i + 1) for i in range(59)} | {"U59": "p"}
    nodes = {name: unit(1, 3) for name in strengths} | {"Alarm": {"noisy_or": strengths, "leak": 0.1}}
    belief = Network(nodes, parameters={"p": 0.6}).given()
    quiet = 0.9 * math.prod(1 - 0.25 * 0.01 * i for i in range(1, 61))
    answer = belief.probability("Alarm == up", at=math.inf, sensitivity="p")
    assert_honest(answer, quiet, reference_error=1e-14)
    assert answer.gradient["p"] == pytest.approx(-0.25 * quiet / (1 - 0.25 * 0.6), rel=1e-8)
    assert belief.explain({"time_in": "Alarm == up", "during": [0, 1]}).seconds < 1


def test_a_long_row_of_noisy_copies():
    channel = np.array([[0.9, 0.07, 0.03], [0.02, 0.98, 0], [0, 0, 1]])
    nodes = {"C0": delayed(range(3), rate(0, 1, 1))}
    for i in range(1, 41):
        rules = [case(dict(enumerate(row)), when=f"C{i - 1} == {state}") for state, row in enumerate(channel)]
        nodes[f"C{i}"] = immediate(range(3), *rules)
    truth = [math.exp(-1), -math.expm1(-1), 0] @ np.linalg.matrix_power(channel, 40)
    assert_honest(Network(nodes).given().distribution("C40", at=1), truth, reference_error=1e-14)


def test_costs_add_up_over_many_units_with_a_common_cause():
    def cost(numbers):
        nodes = {f"U{i}": unit(f"{i} * wear * (1 + count(Storm == down))") for i in numbers}
        terms = [{"node": name, "to": "down", "amount": 2} for name in nodes]
        terms.append({"rate": f"-0.1 * count({', '.join(f'{name} == up' for name in nodes)})"})
        network = Network({"Storm": unit(), **nodes}, parameters={"wear": 0.1}, rewards={"cost": terms})
        belief = network.given(Evidence().at(1, Storm="down"), engine="exact")
        answer = belief.reward("cost", during=(0, 3), sensitivity="wear")
        return answer.value, answer.gradient["wear"]

    solved_whole = [cost(range(first, first + 4)) for first in range(0, 40, 4)]
    np.testing.assert_allclose(cost(range(40)), np.sum(solved_whole, axis=0), 1e-9)


def test_a_long_record_of_a_long_queue_needs_no_extended_range(monkeypatch):
    monkeypatch.delattr(Wide, "__init__")
    counts, evidence = np.cumsum(steps := np.arange(80) % 2 * 9), Evidence()
    for time, count in enumerate(counts, 1):
        evidence = evidence.at(time, X=count)
    truth = sum(step * math.log(1e-2) - 1e-2 - math.lgamma(step + 1) for step in steps)
    assert_honest(stages([1e-2] * 500).given(evidence).log_likelihood(), truth, reference_error=1e-15)


def test_one_less_a_near_certainty_keeps_its_digits():
    network = Network({f"U{i}": unit(1e-14, 1) for i in range(12)})
    answer = network.given().mean(f"1 - count({' and '.join(f'U{i} == up' for i in range(12))})", at=math.inf)
    assert_honest(answer, -math.expm1(-12 * math.log1p(1e-14)))


def test_a_capacity_less_what_is_running_keeps_its_digits():
    nodes = {"Storm": unit(), **{f"U{i}": unit("wear * (1 + count(Storm == down))", 1) for i in range(8)}}
    rewards = {
        "lost": [{"rate": 8}, *({"when": f"U{i} == up", "rate": -1} for i in range(8))],
        "down": [{"when": f"U{i} == down", "rate": 1} for i in range(8)],
    }
    belief = Network(nodes, parameters={"wear": 1e-14}, rewards=rewards).given()
    for when in ({"at": 1}, {"during": (0, 1)}):
        lost, down = (belief.reward(name, **when, sensitivity="wear") for name in rewards)
        assert_honest(lost, down.value, reference_error=1e-10)
        assert lost.gradient["wear"] == pytest.approx(down.value / 1e-14, rel=1e-8)


@pytest.mark.parametrize(
    ("condition", "chance"),
    [("Fixed == down", 1), ("Alone == down", 0.3), ("Mixed == down", 1 - 0.7 * (1 - 0.4 * 0.25))],
)
def test_a_constant_gate_among_independent_parts(condition, chance):
    nodes = {f"U{i}": unit(1, 3) for i in range(10)} | {"Fixed": immediate(STATES, case("down"))}
    nodes |= {"Alone": {"noisy_or": {"Fixed": 0.3}}, "Mixed": {"noisy_or": {"Fixed": 0.3, "U9": 0.4}}}
    others = " or ".join(f"U{i} == down" for i in range(1, 9))
    answer = Network(nodes).given().probability(f"(U0 == down and {condition}) or {others}", at=math.inf)
    assert_honest(answer, 1 - 0.75**8 * (1 - 0.25 * chance), reference_error=1e-15)


@pytest.mark.parametrize("unread", [{"or": ["U8", "U9"]}, {"noisy_or": {"U9": 0.5}}])
def test_a_gate_that_is_listed_as_a_parent_and_never_read(unread):
    table = [case("down", when=" and ".join(f"U{i} == down" for i in range(8))), case("up")]
    nodes = {f"U{i}": unit(1, 3) for i in range(10)} | {"Unread": unread}
    nodes["All"] = {**immediate(STATES, *table), "parents": ["Unread"]}
    nodes["Fixed"] = {**immediate(STATES, case("down")), "parents": ["All"]}
    belief = Network(nodes).given()
    assert_honest(belief.probability("All == down", at=math.inf), 0.25**8)
    assert_honest(belief.probability("Fixed == down", at=1), 1)


def test_too_many_observed_sensors_are_refused_before_the_search(monkeypatch):
    monkeypatch.delattr(Explorer, "_drawn")
    nodes = {"A": unit(), **{f"S{i}": {"noisy_or": {"A": 0.9}, "leak": 0.1} for i in range(19)}}
    alarms = {f"S{i}": "down" for i in range(19)}
    belief = Network(nodes).given(Evidence().at(1, alarms).at(2, alarms), engine="exact")
    with pytest.raises(sojourn.ComputationError, match="at least 1,048,576 joint states would need"):
        belief.probability("A == up", at=1)


def sensed(count, **options):
    sensors = {f"S{i}": {"noisy_or": {"A": "p" if i == 1 else 0.8}, "leak": 0.1} for i in range(count)}
    seen = [{"node": name, "at": 1 + i // 2, "is": STATES[i % 3 // 2]} for i, name in enumerate(sensors)]
    return Network({"A": unit("lam"), **sensors}, parameters={"p": 0.8, "lam": 0.5}).given(Evidence(seen), **options)


def test_many_sensors_that_are_each_read_once():
    step, chances = expm(np.array([[-0.5, 0.5], [2, -2]])), np.array([[0.9, 0.18], [0.1, 0.82]])
    forward = np.array([1.0, 0.0])
    for i in range(50):
        forward = (forward if i % 2 else forward @ step) * chances[i % 3 // 2]
    assert_honest(sensed(50, engine="exact").log_likelihood(), math.log(forward.sum()), reference_error=1e-14)


@pytest.mark.parametrize("more", [{}, {"set": {"p": 0.1}}, {"sensitivity": "all"}, {"given": "past"}])
def test_sensors_as_weights_give_the_answers_of_the_joint_states(more):
    weighed, joint = sensed(6), sensed(6, representation="sparse")
    for condition in ("A == down", "S2 == down"):
        got, wanted = (belief.probability(condition, at=[0.5, 2, 2.1], **more) for belief in (weighed, joint))
        np.testing.assert_allclose([got.value, *got.gradient.values()], [wanted.value, *wanted.gradient.values()], 1e-8)


def test_the_joint_distribution_of_many_independent_nodes():
    nodes = {f"U{i}": unit(1, i + 1) for i in range(16)}
    nodes["Copy"] = immediate(STATES, case("down", when="U0 == down"), case("up"))
    answer = Network(nodes).given().distribution(list(nodes), at=[0, math.inf])
    truth = reduce(np.multiply.outer, [np.array([i + 1, 1]) / (i + 2) for i in range(16)])
    np.testing.assert_allclose(answer.value[1], truth[..., None] * np.eye(2).reshape(2, *[1] * 15, 2), 1e-12)
    assert answer.value[0].flat[0] == answer.value[0].sum() == 1


@pytest.mark.parametrize("exponent", [-12, -7, -2, 3, 12])
def test_a_grid_meets_the_times_as_they_are_typed(exponent):
    grid = {"from": 0, "to": f"1000e{exponent}", "points": 1001}
    answer = Network({"A": unit()}).given().probability("A == up", at=grid)
    assert answer.axes[0].labels == [float(f"{i}e{exponent}") for i in range(1001)]


def test_a_query_too_large_does_not_spoil_those_that_can_be_split(monkeypatch):
    monkeypatch.setattr(AutoEngine, "_able", lambda *_: [])
    nodes = {f"U{i}": unit(1, 3) for i in range(60)}
    belief = Network(nodes | {"Alarm": {"noisy_or": dict.fromkeys(nodes, 0.1)}}).given()
    with pytest.raises(sojourn.ComputationError, match="joint states"):
        belief.transitions("Alarm", during=(0, 1))
    assert_honest(belief.probability("Alarm == up", at=math.inf), 0.975**60, reference_error=1e-14)


def test_many_uncertain_observations_meet_a_tight_tolerance():
    chances = np.random.default_rng(1).uniform(0.2, 0.8, 20).tolist()
    seen = [{"node": "A", "at": (i + 1) / 50, "is": {"up": p, "down": 1 - p}} for i, p in enumerate(chances)]
    answer = Network({"A": unit()}).given(Evidence(seen), tolerance=2e-11).probability("A == up", at=0.2)
    assert_honest(answer, chances[9], relative=2e-11)


def test_smoothed_queries_at_one_time_share_their_passes(monkeypatch):
    passes, by_series = [], Flow.by_series
    monkeypatch.setattr(Flow, "by_series", lambda *given: passes.append(given) or by_series(*given))
    answers = sojourn.Study(workload("torus", 3, 0)).run(representation="sparse")
    assert (len(answers), len(passes)) == (9, 3)
