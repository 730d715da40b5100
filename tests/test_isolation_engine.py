"""The isolation engine against the exact one."""

import math
import random

import numpy as np
import pytest
from comparing import numbers
from harness.isolation_errors import random_evidence
from harness.isolation_models import random_nodes
from isolation_models import chains_from_one_root, coupled_ring
from random_studies import random_study

import sojourn
from sojourn import Evidence, Network, delayed, rate
from sojourn.engines.isolation import engine, messages, patches, top_down
from sojourn.markov import threads


@pytest.fixture(autouse=True)
def never_one_cluster_at_once(monkeypatch):
    monkeypatch.setattr(engine, "ONE_CLUSTER", 0)


def both(network, evidence=None, **options):
    return network.given(evidence, engine="isolation", **options), network.given(evidence, engine="exact")


def assert_within_its_error(answer, truth):
    assert answer.engine == "isolation"
    assert np.all(abs(answer.value - truth.value) <= answer.error + truth.error)


def outcome(study, **options):
    try:
        return numbers(sojourn.Study(study).run(**options)["only"].to_json()["value"])
    except sojourn.InputError:
        return "refused"


def test_a_cluster_that_grows_to_cover_a_random_study_is_exact():
    compared = 0
    for seed in [*range(40), 74]:
        study = random_study(seed)
        for query in study["queries"].values():
            one = study | {"queries": {"only": query}}
            try:
                got = outcome(one, engine="isolation", tolerance=1e-6, absolute_tolerance=1e-12, cluster_size=99)
            except sojourn.ComputationError as error:
                assert "only where one cluster" in str(error) or "where they start" in str(error)
                continue
            wanted, compared = outcome(one, engine="exact"), compared + 1
            assert got == (wanted if wanted == "refused" else pytest.approx(wanted, rel=2e-6, abs=1e-11)), (seed, query)
    assert compared > 120


EVIDENCE = {
    "points": [{"node": f"N{i}", "at": 1, "is": "ab"[i % 3 == 0]} for i in range(10)],
    "interval and jump": [{"node": "N2", "during": [0.3, 0.9], "is": "b"}, {"node": "N9", "at": 0.7, "to": "b"}],
    "windows": [
        {"node": "N1", "during": [0.2, 0.8], "from": "a", "to": "b"},
        {"node": "N8", "during": [0.1, 0.6], "from": "b", "jumps": "some"},
    ],
    "uncertain": [
        {"node": "N1", "at": 0.8, "is": {"a": 0.1, "b": 0.9}},
        {"node": "N8", "during": [0.4, 0.7], "is_not": {"a": 0.8, "b": 0.2}},
        {"node": "N3", "at": 0.4, "likelihood": {"a": 0.1, "b": 0.9}},
    ],
}
ACTIONS = [{"at": 0.25, "do": {"N2": "b", "N3": "b"}, "when": "N3 == a or N4 == b", "set": {"push": 2}}]


@pytest.mark.parametrize("kind", EVIDENCE)
def test_evidence_and_actions_outside_a_cluster_reach_it(kind):
    network = Network(coupled_ring(10, random.Random(1)), parameters={"push": 1.5})
    estimated, exact = both(network, Evidence(EVIDENCE[kind], ACTIONS), cluster_size=7, tolerance=0.005)
    for query in [
        {"probability": "N0 == b", "at": [0.5, 1.4]},
        {"distribution": "N0", "at": 0.75, "given": "past"},
        {"transitions": "N0", "during": [0.1, 1.2]},
        {"reach": "N0 == b", "during": [0.2, 1]},
        {"isolate": "N0", "during": [0, 1]},
    ]:
        answer, truth = estimated.ask(query), exact.ask(query)
        np.testing.assert_allclose(answer.value, truth.value, rtol=0.005, err_msg=str(query))
        assert np.all(answer.error > truth.error), "the cluster was not meant to cover the ring"


def test_errors_cover_the_truth_on_random_rings():
    covered = []
    for seed in range(6):
        draws = random.Random(seed)
        seen = [{"node": f"N{i}", "at": draws.uniform(0.5, 1.5), "is": draws.choice("ab")} for i in range(0, 11, 2)]
        estimated, exact = both(
            Network(coupled_ring(11, draws), parameters={"push": 3}), Evidence(seen), cluster_size=9
        )
        for node in range(1, 11, 2):
            answer, truth = (belief.probability(f"N{node} == b", at=0.8) for belief in (estimated, exact))
            assert answer.value == pytest.approx(truth.value, rel=0.01)
            covered.append(abs(answer.value - truth.value) <= answer.error)
    assert np.mean(covered) >= 0.9


def test_a_long_run_that_stalls_far_from_the_truth_is_not_taken_as_settled():
    network = Network(random_nodes(15, 2.0, random.Random(332), cycles=False))
    truth = sojourn.isolate(network, "N14", engine="exact").matrix.value
    assert sojourn.isolate(network, "N14", method="iterate").matrix.value == pytest.approx(truth, rel=0.01)


def test_strong_loops_outside_a_cluster_count_in_its_error():
    network = Network(nodes := random_nodes(15, 2.0, draws := random.Random(314), cycles=False))
    seen = random_evidence(nodes, draws)
    truth, found = (network.given(seen, engine=e).probability("N14 == down", at=1.5) for e in ("exact", "isolation"))
    assert found.value == pytest.approx(truth.value, rel=0.01)


def test_a_rare_answer_of_a_stiff_model_keeps_its_digits():
    nodes = {
        f"U{i}": delayed(
            ["a", "b"], rate("a", "b", f"1e-7 * (1 + 9 * count(U{(i + 1) % 8} == b))"), rate("b", "a", 1 + i)
        )
        for i in range(8)
    }
    estimated, exact = both(Network(nodes), cluster_size=6)
    answer, truth = (belief.probability("U0 == b and U1 == b", at=1e5) for belief in (estimated, exact))
    assert answer.value == pytest.approx(truth.value, rel=1e-4) and truth.value < 1e-12


@pytest.mark.parametrize("at", [0.7, math.inf])
def test_derivatives(at):
    network = Network(coupled_ring(9, random.Random(2)), parameters={"push": 1.0})
    estimated, exact = both(network, Evidence().at(1, N3="b"), cluster_size=8)
    for sensitivity in (["push"], "entries"):
        answer, truth = (b.probability("N0 == b", at=at, sensitivity=sensitivity) for b in (estimated, exact))
        largest = max(map(abs, truth.elasticity.values()))
        assert answer.elasticity == pytest.approx(truth.elasticity, abs=0.01 * largest)


@pytest.mark.parametrize("at", [2000, math.inf])
def test_a_distant_shared_ancestor_is_not_passed_over(at):
    network = Network(chains_from_one_root(5))
    with pytest.raises(sojourn.ComputationError, match="misses the tolerance"):
        network.given(engine="isolation", cluster_size=7).probability("Z == b", at=at)


def test_the_answer_does_not_depend_on_the_threads(monkeypatch):
    network, answers = Network(coupled_ring(30, random.Random(3)), parameters={"push": 2}), set()
    for workers in (1, 3):
        monkeypatch.setattr(threads, "WORKERS", workers)
        monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
        answers.add(network.given(Evidence().at(1, N2="b"), engine="isolation").probability("N0 == b", at=0.5).value)
    assert len(answers) == 1


def test_failures_say_what_went_wrong(monkeypatch):
    network = Network(coupled_ring(40, random.Random(4)), parameters={"push": 2})

    def ask(evidence=None, at=1, **options):
        return network.given(evidence, engine="isolation", **options).probability("N0 == b", at=at)

    with pytest.raises(sojourn.ComputationError, match="time limit"):
        ask(time_limit=0)
    with pytest.raises(sojourn.ComputationError, match=r"clusters of 5 nodes.*misses the tolerance"):
        ask(cluster_size=5, tolerance=1e-9)
    with pytest.raises(sojourn.ComputationError, match="'time_until' only where"):
        network.given(engine="isolation").time_until("N0 == b")
    with pytest.raises(sojourn.InputError, match=r"'N20 is a at 0\.5' is impossible"):
        ask(Evidence([{"node": "N20", "during": [0.2, 0.8], "is": "b"}]).at(0.5, N20="a").at(0.9, N3="a"))
    monkeypatch.setattr(messages, "MAX_ROUNDS", 3)
    monkeypatch.setattr(top_down, "MAX_ROUNDS", 1)
    for at in (1, math.inf):
        with pytest.raises(sojourn.ComputationError, match="did not settle"):
            ask(at=at)


def test_a_gate_that_is_too_wide_is_refused_unless_its_inputs_are_independent():
    nodes = coupled_ring(40, random.Random(5))
    condition = f"count({', '.join(f'{name} == b' for name in nodes)}) > 20"
    with pytest.raises(sojourn.ComputationError, match="in one cluster"):
        Network(nodes, parameters={"push": 1}).given(engine="isolation").probability(condition, at=1)
    apart = Network({name: delayed(["a", "b"], rate("a", "b", 1)) for name in nodes})
    assert_within_its_error(*(belief.probability(condition, at=1) for belief in both(apart)))


def test_patches_give_the_answers_and_refusals_of_the_whole_network(monkeypatch):
    draws = random.Random(6)
    network = Network(coupled_ring(100, draws), parameters={"push": 1})
    seen = [{"node": f"N{i}", "at": draws.uniform(0.2, 1), "is": draws.choice("ab")} for i in range(0, 100, 2)]

    def answers(seen):
        belief = network.given(Evidence(seen), engine="isolation", tolerance=1e-3)
        return [belief.probability(f"N{i} == b", at=0.5).value for i in (1, 15, 23, 61)]

    in_patches = answers(seen)
    with pytest.raises(sojourn.InputError, match=r"N80 is . at 0\.1' is impossible"):
        answers(seen + [{"node": f"N{i}", "at": t, "is": s} for i, t in ((40, 0.3), (80, 0.1)) for s in "ab"])
    monkeypatch.setattr(patches, "FEW_TIMES", math.inf)
    assert in_patches == pytest.approx(answers(seen), rel=1e-3) and in_patches != answers(seen)
