"""Rare, stiff and extreme cases against closed forms and mpmath. The reported error must cover the true one."""

import itertools
import math
import random

import mpmath
import numpy as np
import pytest
from comparing import assert_honest
from small_models import repairable, stages, unit

import sojourn
from sojourn import Evidence, Network, case, delayed, immediate, matrix


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(150):
        yield


def floats(numbers):
    return [float(number) for number in numbers]


def down(fails, repaired, time):
    total = mpmath.mpf(fails) + repaired
    return -fails / total * mpmath.expm1(-total * time)


@pytest.mark.parametrize("representation", ["auto", "sparse"])
@pytest.mark.parametrize(("count", "pace"), [(10, 1e-5), (40, 1e-2), (3, 1e-60)])
def test_the_end_of_a_long_row_of_stages(count, pace, representation):
    times = [1e-2, 1, 30]
    truth = floats(mpmath.gammainc(count, 0, mpmath.mpf(pace) * t, regularized=True) for t in times)
    belief = stages([pace] * count).given(representation=representation)
    assert_honest(belief.probability(f"X == {count}", at=times), truth)
    assert_honest(belief.reach(f"X == {count}", during=(0, times)), truth)
    assert_honest(belief.time_until(f"X == {count}"), count / pace)


@pytest.mark.parametrize("seed", range(12))
def test_stiff_chains_under_evidence(seed):
    dice, n = random.Random(seed), 4
    rates = [
        [10 ** dice.uniform(-14, 10) * (j == (i + 1) % n or dice.random() < 0.4) for j in range(n)] for i in range(n)
    ]
    rates = np.array(rates) * (1 - np.eye(n))
    q = mpmath.matrix(rates.tolist())
    q -= mpmath.diag(list(q * mpmath.ones(n, 1)))
    end = 10 ** dice.uniform(-6, 10)
    network = Network({"X": delayed(range(n), matrix(rates))})
    belief, t = network.given(Evidence().at(end, X=3)), end / 4
    early = mpmath.expm(q * t)
    late = early**3
    total = (early * late)[0, 3]
    assert_honest(belief.distribution("X", at=t), floats(early[0, i] * late[i, 3] / total for i in range(n)))
    assert_honest(belief.log_likelihood(), float(mpmath.log(total)))

    block = mpmath.zeros(2 * n)
    block[:n, :n], block[n:, n:], block[1, n + 1] = q, q, 1
    assert_honest(belief.time_in("X == 1", during=(0, end)), float(mpmath.expm(block * end)[0, n + 3] / total))
    waits = mpmath.lu_solve(-q[:3, :3], mpmath.ones(3, 1))
    assert_honest(network.given().time_until("X == 3"), float(waits[0]))
    q[:, 0] = mpmath.ones(n, 1)
    assert_honest(belief.distribution("X", at=math.inf), floats((q**-1)[0, :]))


@pytest.mark.parametrize("stay", [1e3, 1e6])
def test_a_stay_too_unlikely_for_a_float(stay):
    network = Network({"A": unit(3, 1), "B": unit(0.5, 2)})
    belief = network.given(Evidence().during(0, stay, A="up"))
    assert_honest(belief.log_likelihood(), -3 * stay)
    assert_honest(belief.probability("B == down", at=[1, stay / 2]), floats([down(0.5, 2, 1), 0.2]))


def test_a_cause_that_a_long_stay_made_negligible_can_still_be_proved():
    nodes = {"Lot": delayed(["good", "bad"], initial={"good": 0.5, "bad": 0.5}), "A": unit("count(Lot == bad)")}
    belief = Network(nodes).given(Evidence().during(0, 5000, A="up").at(5001, A="down"))
    assert_honest(belief.probability("Lot == bad", at=[0, 2500, 6000]), [1, 1, 1])
    assert_honest(belief.log_likelihood(), float(mpmath.log(down(1, 2, 1) / 2) - 5000))
    assert_honest(belief.time_in("A == up", during=(0, 4000)), 4000)


@pytest.mark.parametrize("fails", [1e-6, 1e-13, 1e-60])
def test_the_log_likelihood_of_nearly_certain_evidence(fails):
    network, lost = repairable(fails), down(fails, 2, 3)
    assert_honest(network.given(Evidence().during(0, 3, A="up")).log_likelihood(), -3 * fails)
    assert_honest(network.given(Evidence().at(3, A="up")).log_likelihood(), float(mpmath.log1p(-lost)))
    reading = Evidence().observe("A", at=3, likelihood={"up": 1, "down": 0.5})
    assert_honest(network.given(reading).log_likelihood(), float(mpmath.log1p(-lost / 2)))


@pytest.mark.parametrize("representation", ["auto", "sparse"])
def test_a_grid_of_times_under_evidence(representation):
    belief = repairable(1e-20).given(Evidence().at(10, A="down"), representation=representation)
    times = np.linspace(0, 10, 201)
    truth = floats(down(1e-20, 2, t) * (1 - down(2, 1e-20, 10 - mpmath.mpf(t))) / down(1e-20, 2, 10) for t in times)
    assert_honest(belief.probability("A == down", at=times), truth)


@pytest.mark.parametrize("fails", [1e-40, 0.5, 1e12])
def test_quantiles_of_an_exponential_life(fails):
    levels = [0, 1e-30, 0.5, 1 - 1e-12, 1]
    truth = [-math.log1p(-p) / fails for p in levels[:-1]] + [math.inf]
    assert_honest(repairable(fails).given().time_until("A == down", quantiles=levels), truth)


def test_quantiles_of_remaining_life_with_a_leap_and_a_cure():
    evidence = Evidence().during(0, 2, A="up").act(3, set={"lam": 0})
    answer = repairable().given(evidence).time_until("A == down", after=2, quantiles=[0.2, 0.9])
    assert_honest(answer, [-2 * math.log(0.8), math.inf])
    answer = repairable().given(evidence.act(7, do={"A": "down"})).time_until("A == down", after=2, quantiles=[0.9, 1])
    assert_honest(answer, [5, 5])


@pytest.mark.parametrize("fails", [0.5, 1e-50])
def test_jeffreys_rule_gives_the_stated_probabilities_however_rare(fails):
    evidence = (
        Evidence().at(1, A={"up": 0.3, "down": 0.7}).at(2, A={"up": 1e-20, "down": 1}).at(3, A={"up": 0.9, "down": 0.1})
    )
    assert_honest(repairable(fails).given(evidence).probability("A == up", at=[1, 2, 3]), [0.3, 1e-20, 0.9])


@pytest.mark.parametrize("gap", [0.5, 0.1])
def test_jeffreys_rule_on_many_observations(gap):
    """Against proportional fitting of the whole table of the states at the times observed."""
    count, draws = 10, random.Random(0)
    stated, evidence = [draws.uniform(0.4, 0.6) for _ in range(count)], Evidence()
    half = np.array((mpmath.expm(mpmath.matrix([[-0.5, 0.5], [2, -2]]) * gap / 2)).tolist(), float)
    step = half @ half
    table = step[0]
    for i, share in enumerate(stated, 1):
        evidence = evidence.at(i * gap, A={"up": 1 - share, "down": share})
        table = table[..., None] * step if i > 1 else table
    for _, (axis, share) in itertools.product(range(400), enumerate(stated)):
        view = np.moveaxis(table, axis, -1)
        view *= [1 - share, share] / view.reshape(-1, 2).sum(axis=0)
    between = (table.reshape(2, 2, -1).sum(axis=2) * np.outer(half[:, 1], half[1]) / step).sum()
    answer = repairable().given(evidence).probability("A == down", at=[1.5 * gap, count * gap])
    assert_honest(answer, [between, stated[-1]], reference_error=1e-14)


def wearing_out(first, second):
    evidence = Evidence().at(1, A={"up": 1 - first, "down": first}).at(2, A={"up": 1 - second, "down": second})
    return repairable(0.5, 0).given(evidence)


@pytest.mark.parametrize("more", [1e-2, 1e-4])
def test_jeffreys_rule_near_the_boundary(more):
    share = math.expm1(-0.25) / math.expm1(-0.5)
    assert_honest(wearing_out(0.25, 0.25 + more).probability("A == down", at=1.5), 0.25 + more * share)


def test_jeffreys_rule_on_the_boundary():
    evidence = Evidence()
    for time, share in enumerate([0.25, 0.25, 0.3, 0.3, 0.3], 1):
        evidence = evidence.at(time / 10, A={"up": 1 - share, "down": share})
    answer = repairable(0.5, 0).given(evidence).probability("A == down", at=[0.15, 0.25, 0.45])
    assert_honest(answer, [0.25, 0.25 + 0.05 * math.expm1(-0.025) / math.expm1(-0.05), 0.3])


@pytest.mark.parametrize("less", [0.2, 1e-3, 1e-7])
def test_jeffreys_rule_past_the_boundary(less):
    with pytest.raises(sojourn.InputError, match="no posterior gives"):
        wearing_out(0.25, 0.25 - less).check()


def test_jeffreys_rule_on_a_node_and_its_copy():
    network = Network({"A": unit(), "B": immediate(["up", "down"], case("up", when="A == up"), case("down"))})
    stated = {"up": 0.4, "down": 0.6}
    assert_honest(network.given(Evidence().at(1, A=stated, B=stated)).probability("B == up", at=1), 0.4)
    with pytest.raises(sojourn.InputError, match="no posterior gives"):
        network.given(Evidence().at(1, A=stated, B={"up": 0.5, "down": 0.5})).check()


@pytest.mark.parametrize("time", [1e10, 1e40])
def test_decay_past_the_precision_of_an_exponent(time):
    assert_honest(repairable(1e10, 0).given().time_in("A == down", during=(0, time)), time)
    answer = repairable(1e10, 0).given(Evidence().at(time, A="down")).log_likelihood()
    assert answer.value == pytest.approx(0, abs=1e-200)


def test_more_jumps_than_a_float_can_count_are_refused():
    with pytest.raises(sojourn.ComputationError, match="too large"):
        repairable(1e200).given().probability("A == down", at=1e200)


def test_a_jump_too_unlikely_to_follow_is_not_called_impossible():
    network = sojourn.Network({"X": sojourn.delayed([0, 1], sojourn.rate(0, 1, 1e-300))})
    with pytest.raises(sojourn.ComputationError, match="too small to follow"):
        network.given(sojourn.Evidence().at(1e-30, X=1)).log_likelihood()


@pytest.mark.parametrize("rate", ["5e-324", "1e-400"])
def test_a_number_that_a_float_cannot_hold_is_refused(rate):
    with pytest.raises(sojourn.InputError, match="too small for a floating-point number"):
        sojourn.Network({"X": sojourn.delayed([0, 1], sojourn.rate(0, 1, rate))})
