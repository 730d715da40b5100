"""The methods for large stiff chains against the dense ones and against closed forms."""

import math

import numpy as np
import pytest
from comparing import assert_honest
from scipy.special import gammainc
from stiff_studies import stiff_study

import sojourn
from sojourn.markov import balance, krylov


def stiff(nodes, evidence=None):
    return sojourn.Network(nodes).given(evidence, representation="stiff")


def line(size, up, down, closed=False):
    rules = [sojourn.rate(i, (i + 1) % size, up) for i in range(size - (not closed))]
    return sojourn.delayed(range(size), rules, [sojourn.rate(i + 1, i, down) for i in range(size - 1) if down])


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 7, 9, 10, 11])
def test_random_stiff_studies_agree_with_the_dense_method_within_the_reported_error(seed):
    study = sojourn.Study(stiff_study(seed))
    wanted = study.run(representation="dense")
    for name, answer in study.run(representation="stiff").items():
        finite = np.isfinite(wanted[name].value)
        assert (np.isfinite(answer.value) == finite).all(), name
        miss = abs(np.where(finite, answer.value, 0) - np.where(finite, wanted[name].value, 0))
        assert (miss <= answer.error + wanted[name].error).all(), name


def test_a_rare_joint_failure_keeps_its_digits():
    fail = np.geomspace(1e-7, 1e-5, 8)
    nodes = {f"U{i}": line(2, rate, 1.0) for i, rate in enumerate(fail)}
    all_down = " and ".join(f"{name} == 1" for name in nodes)
    assert_honest(stiff(nodes).probability(all_down, at=[1e6, math.inf]), [np.prod(fail / (1 + fail))] * 2)


def test_a_state_that_has_emptied_keeps_its_digits():
    answer = stiff({"START": line(2, 1e-3, 0), "FAST": line(3, 5, 7)}).probability("START == 0", at=1e5)
    assert_honest(answer, math.exp(-100), reference_error=1e-13)


@pytest.mark.parametrize(("size", "time"), [(40, 150.0), (70, 1200.0)])
def test_a_one_way_ring_is_still_ringing(size, time):
    belief = stiff({"CLOCK": line(size, 1.0, 0, closed=True), "FAST": line(2, 30, 50)})
    modes = np.exp(2j * np.pi * np.arange(size) / size)
    assert_honest(belief.probability("CLOCK == 0", at=time), np.exp(time * (modes - 1)).mean().real, 1e-8, 1e-11)


def test_a_slow_drift_is_not_taken_for_a_steady_state():
    belief = stiff({"WEAR": line(4, 1e-9, 0), "FAST": line(3, 1, 2)})
    times = np.geomspace(1e5, 1e10, 30)
    assert_honest(belief.probability("WEAR == 3", at=times), gammainc(3, 1e-9 * times), reference_error=1e-14)


def test_the_work_does_not_grow_with_the_horizon(monkeypatch):
    solves, solve = [], balance.Balance.solve
    monkeypatch.setattr(balance.Balance, "solve", lambda *arguments: solves.append(1) or solve(*arguments))
    counts = []
    for time in (1e5, 1e9):
        stiff({f"U{i}": line(2, 1e-5, 0.3**i) for i in range(6)}).probability("U0 == 1", at=time)
        counts.append(len(solves) - sum(counts))
    assert 0 < counts[1] <= counts[0] < 20


def test_a_leap_that_fails_gives_way_to_the_series(monkeypatch):
    monkeypatch.setattr(krylov, "MAX_VECTORS", 2)
    assert_honest(
        stiff({"A": line(6, 0.01, 0), "B": line(2, 1, 1)}).probability("A == 5", at=300), gammainc(5, 3), 1e-8, 1e-14
    )


@pytest.mark.parametrize("ratio", [0.5, 0.999, 1.3])
def test_the_long_run_of_a_long_queue(ratio):
    weights = ratio ** (np.arange(3000.0) - (2999 if ratio > 1 else 0))
    answer = stiff({"QUEUE": line(3000, ratio, 1.0)}).distribution("QUEUE", at=math.inf)
    assert_honest(answer, weights / weights.sum(), reference_error=1e-12)


def test_two_wells_behind_a_barrier_share_the_long_run_rightly():
    up, down = np.repeat([0.1, 1.0], 20), np.repeat([1.0, 0.11], 20)
    rules = [[sojourn.rate(i, i + 1, up[i]), sojourn.rate(i + 1, i, down[i])] for i in range(40)]
    belief = stiff({"X": sojourn.delayed(range(41), *rules), "A": line(5, 3, 2), "B": line(5, 1, 2)})
    weights = np.cumprod([1, *(up / down)])
    assert_honest(belief.distribution("X", at=math.inf), weights / weights.sum(), reference_error=1e-14)


def test_a_mean_time_of_1e40():
    rate, levels = 1e-5, 8
    belief = stiff({"X": line(levels + 1, rate, 1.0), "A": line(4, 3, 2)})
    truth = sum(rate ** -(k + 1) for level in range(levels) for k in range(level + 1))
    assert_honest(belief.time_until(f"X == {levels}"), truth, reference_error=1e-14)


@pytest.mark.parametrize("representation", ["sparse", "stiff"])
def test_many_closed_classes_and_an_infinite_mean(representation):
    fork = sojourn.delayed(["s", "a", "b"], sojourn.rate("s", "a", 1), sojourn.rate("s", "b", 3))
    load = sojourn.delayed([0, 1], sojourn.rate(0, 1, "1 + count(F0 == a, F1 == a)"), sojourn.rate(1, 0, 1))
    belief = sojourn.Network({"F0": fork, "F1": fork, "F2": fork, "L": load}).given(representation=representation)
    assert_honest(belief.probability("L == 1", at=math.inf), 9 / 16 / 2 + 6 / 16 * 2 / 3 + 1 / 16 * 3 / 4)
    assert belief.time_until("F0 == a").value == math.inf


def test_nearly_equal_modes_keep_their_digits():
    rates = np.array([[-7, 5], [0, -7 + 1e-10]])
    projection = krylov._Projection(np.linalg.inv(np.eye(2) - rates), 0, 1.0, np.array([-1.0, 1.0]))
    assert projection.at(1.0)[0] * math.exp(projection.slowest) == pytest.approx(5 * math.exp(-7 + 5e-11), rel=1e-13)
