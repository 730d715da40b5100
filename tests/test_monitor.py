"""The online filter against the same evidence given all at once."""

import math
import random
import sys

import pytest
from comparing import assert_close, values
from random_studies import random_study
from random_trees import fault_tree
from small_models import repairable, unit

import sojourn
from sojourn import Evidence
from sojourn.engines.exact import engine


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("make", "worth_reducing"), [(random_study, math.inf), (random_study, 0), (fault_tree, 0)])
def test_a_monitor_agrees_with_a_belief_whatever_comes_first_or_is_refused(make, worth_reducing, seed, monkeypatch):
    study = make(seed)
    network = sojourn.Study(study).network
    arrivals = [([entry], []) for entry in study.get("evidence", [])] + [([], [a]) for a in study.get("actions", [])]
    random.Random(seed).shuffle(arrivals)
    monkeypatch.setattr(engine, "WORTH_REDUCING", worth_reducing)
    monitor, seen, done = network.monitor(), [], []
    monkeypatch.setattr(engine, "WORTH_REDUCING", math.inf)
    for observations, actions in arrivals:
        monitor.distribution(list(network.states)[-1], at=1)
        try:
            network.given(Evidence(seen + observations, done + actions)).check()
        except sojourn.InputError:
            with pytest.raises(sojourn.InputError):
                monitor.add(Evidence(observations, actions))
        else:
            monitor.add(Evidence(observations, actions))
            seen, done = seen + observations, done + actions
    belief = network.given(Evidence(seen, done))
    monkeypatch.setattr(engine, "WORTH_REDUCING", worth_reducing)
    for name, query in study["queries"].items():
        try:
            wanted = values({name: belief.ask(query)})
        except sojourn.InputError:
            with pytest.raises(sojourn.InputError):
                monitor.ask(query)
        else:
            assert_close(values({name: monitor.ask(query)}), wanted, absolute=1e-14)


def reading(monitor, t):
    return monitor.observe("A", at=t, likelihood={"up": 0.9, "down": 0.2 + t % 3 / 4})


def shift(monitor, t):
    return monitor.during(t, t + 1, A=["up", "down"][t % 2])


def replacement(monitor, t):
    return reading(monitor, t).act(t + 0.5, do={"A": "up"})


def new_load(monitor, t):
    return reading(monitor, t).act(t + 0.5, set={"lam": 1 + t / 100})


def test_the_present_is_the_answer_given_the_past():
    monitor, evidence, present = repairable().monitor(), Evidence(), []
    for t in range(8):
        present.append(reading(monitor, t).probability("A == up", at=monitor.now).value)
        evidence = reading(evidence, t)
    filtered = repairable().given(evidence).probability("A == up", at=range(8), given="past")
    assert present == pytest.approx(filtered.value, rel=1e-10)


def calls_made_by(work):
    events = []
    sys.setprofile(lambda *_: events.append(None))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(events)


@pytest.mark.parametrize("step", [reading, shift, replacement, new_load])
def test_the_work_for_an_observation_does_not_grow_with_the_history(step):
    monitor = repairable().monitor()

    def follow(start, end):
        for t in range(start, end):
            step(monitor, t).probability("A == up", at=[t + 1, t + 5])
            monitor.log_likelihood()

    follow(0, 6)
    early = calls_made_by(lambda: follow(6, 12))
    follow(12, 150)
    assert calls_made_by(lambda: follow(150, 156)) < 1.05 * early


def test_independent_parts_of_a_large_model_are_followed_apart():
    names = [f"U{i}" for i in range(24)]
    monitor = sojourn.Network({name: unit() for name in names}).monitor()

    def follow(t):
        return monitor.during(t, t + 1, dict.fromkeys(names, "up")).probability(
            " and ".join(f"{name} == down" for name in names), at=t + 2
        )

    costs = [calls_made_by(lambda t=t: follow(t)) for t in range(12)]
    assert costs[-1] < 1.02 * costs[2]
    assert follow(12).value == pytest.approx((-0.2 * math.expm1(-2.5)) ** 24, rel=1e-8, abs=0)
    with pytest.raises(sojourn.InputError, match="no single jump"):
        monitor.at(13, U0="down", U1="down")
    with pytest.raises(sojourn.InputError, match="impossible"):
        monitor.add(Evidence().at(14, U0="down").at(1, U5="down"))
    assert monitor.log_likelihood().value == pytest.approx(-0.5 * 13 * 24)


def test_a_refused_observation_leaves_no_trace():
    monitor = repairable().monitor().during(0, 2, A="up").at(3, A="down")
    before = monitor.probability("A == up", at=[1, 2.5, 4]).value
    with pytest.raises(sojourn.InputError, match="impossible"):
        monitor.add(Evidence().at(9, A="up").at(1, A="down").act(2.5, do={"A": "down"}))
    after = monitor.probability("A == up", at=[1, 2.5, 4])
    assert after.value == pytest.approx(before, rel=1e-12)
    assert (monitor.now, len(after.observations), len(after.actions)) == (3, 2, 0)


def test_an_answer_keeps_the_evidence_that_it_was_given():
    monitor = repairable().monitor().at(2, A="up")
    answer = monitor.probability("A == up", at=[3, 4])
    monitor.at(1, A="down").act(5, do={"A": "up"})
    assert ([str(seen) for seen in answer.observations], list(answer.actions)) == (["A is up at 2"], [])


def test_a_setting_is_judged_with_the_settings_before_it():
    node = sojourn.delayed(["up", "down"], sojourn.rate("up", "down", "load - relief"))
    network = sojourn.Network({"A": node}, parameters={"load": 1, "relief": 0})
    monitor = network.monitor().act(1, set={"load": 5}).act(2, set={"relief": 3})
    assert monitor.probability("A == up", at=3).value == pytest.approx(math.exp(-8), rel=1e-9)
    with pytest.raises(sojourn.InputError, match="the rate is -1"):
        monitor.act(3, set={"load": 2})
