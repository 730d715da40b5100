"""Petri nets as models, and networks through their nets."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from comparing import assert_close, values
from random_nets import BruteChain, Trapped, random_net
from random_studies import random_study
from scipy.linalg import expm

import sojourn
from sojourn.petri import search

FORMATS = [".net", ".PNPRO", ".pnml"]


def chain(network, names):
    """The rates and the start, by the positions of the states of these nodes or places."""
    joint = network.amalgamate()
    states = list(zip(*(joint.states.codes[joint.states.names.index(name)].tolist() for name in names), strict=True))
    return labelled(states, joint.matrix.toarray(), joint.initial)


def labelled(states, matrix, initial):
    assert len(set(states)) == len(states)
    rates = {(states[i], states[j]): matrix[i, j] for i, j in np.argwhere(matrix > 1e-13) if i != j}
    return rates | {states[i]: initial[i] for i in np.flatnonzero(initial > 1e-13)}


def saved(network, path):
    network.save(path)
    return sojourn.load(path)


@pytest.mark.parametrize("seed", range(15))
def test_the_net_of_a_network_has_its_chain_in_every_format(seed, tmp_path):
    study = random_study(seed)
    network = sojourn.Network(study["nodes"], parameters=study.get("parameters"))
    nodes, wanted = list(network.states), chain(network, network.states)
    nets = [sojourn.Network(**network.petri_net().to_dict())]
    for net in nets + [saved(network, tmp_path / f"net{suffix}") for suffix in FORMATS]:
        assert chain(net, list(net.states)[: len(nodes)]) == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize("seed", range(100, 120))
def test_the_gspn_engine_answers_and_refuses_as_the_exact_one(seed):
    study = sojourn.Study(random_study(seed))
    try:
        wanted = values(study.run(engine="exact"))
    except sojourn.InputError:
        with pytest.raises(sojourn.InputError):
            study.run(engine="gspn")
    else:
        answers = study.run(engine="gspn")
        assert_close(values(answers), wanted, absolute=1e-14)
        assert {answer.engine for answer in answers.values()} == {"gspn"}


def check_against_brute_force(document, tmp_path, suffixes):
    net = sojourn.Network(**document)
    try:
        brute = BruteChain(document)
    except Trapped:
        with pytest.raises(sojourn.InputError, match="timeless trap"):
            net.given().check()
        return
    wanted = labelled(brute.states, brute.matrix, brute.initial)
    for version in [net, *(saved(net, tmp_path / f"net{suffix}") for suffix in suffixes)]:
        assert chain(version, document["places"]) == pytest.approx(wanted, rel=1e-9)
    belief, later = net.given(), brute.initial @ expm(0.8 * brute.matrix)
    for name, rates in brute.firings.items():
        assert belief.throughput(name, at=0.8).value == pytest.approx(later @ rates, rel=1e-8, abs=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_random_nets_have_the_chain_and_throughputs_of_brute_force(seed, tmp_path):
    plain = seed % 3 == 0
    check_against_brute_force(random_net(seed, plain), tmp_path, [".yaml", *FORMATS[: 2 + plain]])


def test_the_compiled_search_finds_the_same(monkeypatch, tmp_path):
    monkeypatch.setattr(search, "PATIENCE", -1.0)
    for seed in range(40, 55):
        check_against_brute_force(random_net(seed), tmp_path, [])


def test_a_small_net_does_not_wait_for_numba():
    code = "import sojourn, sys; sojourn.example('spare').run(engine='gspn'); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def units(count, **more):
    flips = [{"from": "up", "to": "down", "rate": 1}, {"from": "down", "to": "up", "rate": 2}]
    return {f"U{i}": {"states": ["up", "down"], "rates": flips} for i in range(count)} | more


def watchers(count):
    """A vote that is read by a table, a rate and an instant move, and a rate with a value for each joint state."""
    failed = f"count({', '.join(f'U{i} == down' for i in range(count))})"
    gate = [{"when": f"{failed} >= {count // 2}", "is": {"on": 0.9, "off": 0.1}}, {"is": "off"}]
    hazard = " + ".join(f"{1 / (3 + i * i)} * count(U{i} == down)" for i in range(count))
    rules = [
        {"from": "off", "to": "on", "rate": f"0.5 * {failed}"},
        {"from": "on", "to": "off", "rate": "inf", "when": f"{failed} == {count // 2}"},
        {"from": "on", "to": "off", "rate": f"0.05 + {hazard}"},
    ]
    return {"VOTE": {"states": ["off", "on"], "table": gate}, "WATCH": {"states": ["off", "on"], "rates": rules}}


def test_wide_rules_keep_their_meaning(tmp_path):
    network = sojourn.Network(units(8, **watchers(8)))
    assert any("step" in place for place in network.petri_net().places)
    wanted = chain(network, network.states)
    assert chain(saved(network, tmp_path / "wide.net"), network.states) == pytest.approx(wanted, rel=1e-12)


def test_the_net_grows_with_the_rules_and_not_with_the_joint_states():
    assert len(sojourn.Network(units(30, VOTE=watchers(30)["VOTE"])).petri_net().transitions) < 30**2


QUEUE = {
    "parameters": {"K": 3, "arrival": 1.0, "service": 1.5},
    "places": {"Queue": 0},
    "transitions": {
        "arrive": {"rate": "arrival", "outputs": "Queue", "inhibitors": {"Queue": "K"}},
        "serve": {"rate": "service", "inputs": "Queue"},
    },
}


def queue_as_node(capacity):
    rules = [{"from": i, "to": i + 1, "rate": "arrival", "when": f"K > {i}"} for i in range(capacity)]
    rules += [{"from": i + 1, "to": i, "rate": "service"} for i in range(capacity)]
    return {"parameters": QUEUE["parameters"], "nodes": {"Queue": {"states": [*range(capacity + 1)], "rates": rules}}}


@pytest.mark.parametrize(
    "observations",
    [
        [{"at": 1, "is": [1, 2]}],
        [{"at": 1, "is_not": 0}],
        [{"during": [1, 2], "is_not": [0, 3]}, {"at": 2, "is": 0}],
        [{"during": [0.5, 1], "is": 0}, {"during": [1, 2], "is_not": 0}],
        [{"during": [1, 2], "is_not": {0: 0.3, 1: 0.7}}],
        [{"at": 1, "is": {0: 0.3, 2: 0.7}}, {"at": 2, "likelihood": {1: 0.9, 3: 0.2}}],
        [{"at": 1, "to": 2}, {"at": 2, "from": {1: 0.5, 2: 0.5}}],
        [{"during": [1, 2], "from": 1}],
        [{"during": [1, 2], "to": 0, "jumps": "some"}, {"during": [0, 1.5], "from": 3, "jumps": "none"}],
        [{"during": [1, 2], "likelihood": {1: 0.9, 2: 0.4}}],
    ],
)
def test_a_net_takes_every_kind_of_evidence_and_query(observations):
    rest = {
        "evidence": [{"node": "Queue", **observation} for observation in observations],
        "actions": [{"at": 2.5, "set": {"K": 5}}, {"at": [2.75, 3.5], "do": {"Queue": 4}, "when": "Queue == 0"}],
        "queries": {
            "states": {"distribution": "Queue", "at": [0.7, 1.5, 3, "inf"]},
            "filtered": {"probability": "Queue in [1, 2]", "at": 1.5, "given": "past"},
            "busy": {"time_in": "Queue != 0", "during": [0, 4], "sensitivity": ["service"]},
            "jumps": {"transitions": "Queue", "to": 1, "during": [0, 4]},
            "full": {"reach": "Queue == 5", "during": [0, 4], "set": {"arrival": 2}},
            "wait": {"time_until": "Queue == 3", "after": 0.5},
            "rates": {"isolate": "Queue"},
        },
    }
    got, wanted = sojourn.Study(QUEUE | rest).run(), sojourn.Study(queue_as_node(5) | rest).run()
    assert_close(values(got), values(wanted), absolute=1e-14)
    assert got["busy"].gradient == pytest.approx(wanted["busy"].gradient, rel=1e-6)


def test_firings_are_counted_under_evidence_even_if_they_change_nothing():
    retry = {
        "places": {"Up": 1, "Trying": 0, "Down": 0},
        "parameters": {"rate": 2.0, "again": 3.0},
        "transitions": {
            "look": {"rate": "rate", "inputs": "Up", "outputs": "Up"},
            "fail": {"rate": 1, "inputs": "Up", "outputs": "Trying"},
            "retry": {"weight": "again", "inputs": "Trying", "outputs": "Trying"},
            "give_up": {"weight": 2, "inputs": "Trying", "outputs": "Down"},
        },
        "rewards": {"cost": [{"node": "retry", "amount": 10}, {"rate": "Down"}]},
    }
    net = pickle.loads(pickle.dumps(sojourn.Network(**retry)))
    belief = net.given([{"node": "Down", "at": 1.5, "to": 1}])
    looks, retries = (belief.transitions(name, during=(0, 4), sensitivity="all") for name in ("look", "retry"))
    assert (looks.value, retries.value) == pytest.approx((3.0, 1.5))
    assert looks.gradient == pytest.approx({"rate": 1.5, "again": 0}, abs=1e-9)
    assert retries.gradient == pytest.approx({"rate": 0, "again": 0.5}, abs=1e-9)
    assert belief.reward("cost", during=(0, 4)).value == pytest.approx(15 + 2.5)


def test_a_what_if_may_change_the_markings():
    belief = sojourn.Network(**QUEUE).given()
    for capacity in 3, 400:
        weights = (2 / 3) ** np.arange(capacity + 1)
        answer = belief.distribution("Queue", at=math.inf, set={"K": capacity})
        np.testing.assert_allclose(answer.value, weights / weights.sum(), rtol=1e-9)


def test_an_action_that_adds_tokens_is_made_only_as_often_as_given():
    net = sojourn.Network(
        places={"Spares": 1, "Used": 0}, transitions={"use": {"rate": 1, "inputs": "Spares", "outputs": "Used"}}
    )
    monitor = net.monitor()
    for time in 1, 2, 3:
        monitor.add(sojourn.Evidence(actions=[{"at": time, "do": {"Spares": 1}}]))
    belief = net.given(sojourn.Evidence(actions=[{"at": [1, 2, 3], "do": {"Spares": 1}}]))
    for asked in belief, monitor:
        assert asked.mean("Used", at=4).value == pytest.approx(4 * (1 - math.exp(-1)), rel=1e-9)
        assert asked.distribution("Used", at=4).value.shape == (5,)


def test_a_question_that_needs_no_node():
    assert sojourn.Network(units(9)).given(engine="gspn").mean("2", at=1).value == 2


def test_a_rate_of_zero_bounds_a_net():
    arrivals = {"arrive": {"rate": "arrival * (K - Queue)", "outputs": "Queue"}}
    net = sojourn.Network(**QUEUE | {"transitions": arrivals})
    assert net.given().mean("Queue", at=1).value == pytest.approx(3 * (1 - math.exp(-1)), rel=1e-9)


def open_queues(count):
    transitions = {}
    for i in range(count):
        transitions[f"arrive{i}"] = {"rate": 1, "outputs": f"Queue{i}"}
        transitions[f"start{i}"] = {"weight": 1, "inputs": f"Queue{i}", "outputs": f"Busy{i}", "inhibitors": f"Busy{i}"}
        transitions[f"serve{i}"] = {"rate": 2, "inputs": f"Busy{i}"}
    return {"places": {f"{kind}{i}": 0 for i in range(count) for kind in ("Queue", "Busy")}, "transitions": transitions}


def around(**transitions):
    return {"places": {"A": 1, "B": 0}, "parameters": {"w": 0, "n": "null"}, "transitions": transitions}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (open_queues(1), "unbounded: firing arrive0 .* tokens to Queue0"),
        (open_queues(12), "unbounded: firing .*arrive"),
        (around(t={"weight": 1, "inputs": "A", "outputs": ["A", "B"]}), "unbounded: firing t .* to B"),
        (around(t={"rate": 1, "outputs": {"A": "A"}}), "seems unbounded: A"),
        (
            around(go={"weight": 1, "inputs": "A", "outputs": "B"}, back={"weight": 1, "inputs": "B", "outputs": "A"}),
            "timeless trap: in the marking . = 1, the immediate transitions go, back",
        ),
        (around(s={"weight": "w", "inputs": "A"}, t={"weight": "w", "inputs": "A"}), "s, t .* weights are all 0"),
        (around(t={"rate": "n", "inputs": "A"}), r"n is unbound.*set: \{n: 3\}"),
        (around(t={"rate": "w - A", "inputs": "A"}), "rate of t is -1 with A = 1, w = 0"),
        (around(t={"rate": 1, "inputs": {"A": 0.5}}), "between A and t is 0.5"),
        (around(t={"rate": 1, "inputs": {"A": "A / 2"}}), "fraction"),
        (around(t={"rate": 1, "inputs": "C"}), "unknown place 'C'"),
        (around(A={"rate": 1}), "'A' names two"),
    ],
)
def test_a_bad_net_is_refused_by_its_cause(document, message):
    with pytest.raises(sojourn.InputError, match=message):
        sojourn.Network(**document).given().mean("1", at=1)


def test_what_needs_a_network_says_so(tmp_path):
    net = sojourn.Network(**QUEUE)
    for attempt in (
        lambda: net.given(engine="simulation"),
        lambda: net.save(tmp_path / "queue.sm"),
    ):
        with pytest.raises(sojourn.InputError, match="the model is a Petri net"):
            attempt()
    with pytest.raises(sojourn.InputError, match="K is a count"):
        net.given().mean("Queue", at=1, sensitivity=["K"])
