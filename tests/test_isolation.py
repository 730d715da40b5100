"""Perturbation realization and node isolation."""

import math
import random

import numpy as np
import pytest
from isolation_models import chains_from_one_root, coupled_ring, flipping

import sojourn
from sojourn import Network, case, delayed, immediate, matrix, rate


def pair(up=0.5, stress=3.0, back=0.0):
    """C has a state that nothing leads to unless `back` is positive."""
    child = delayed(
        ["a", "b", "c"],
        rate("a", "b", stress, when="P == b"),
        rate("a", "b", 0.2),
        rate("b", "a", 2),
        rate("a", "c", back, when="P == a"),
        rate("c", "a", 0.7),
    )
    terms = [{"when": "C == a", "rate": 5}, {"node": "C", "to": "b", "amount": -2}]
    return Network({"P": flipping(up, 1.5), "C": child}, rewards={"profit": terms})


def profit(**changes):
    return pair(**changes).given().reward("profit", at=math.inf).value


def test_potentials_solve_the_poisson_equation():
    network = pair(back=0.1)
    realization, chain = sojourn.realize(network, "C == b"), network.amalgamate()
    assert realization.steady_state.index.equals(chain.states)
    steady, potentials, rates = realization.steady_state.values, realization.potentials.values, chain.matrix.toarray()
    earning = chain.states.get_level_values("C") == "b"
    np.testing.assert_allclose(steady @ rates, 0, atol=1e-14)
    np.testing.assert_allclose(rates @ potentials, realization.performance.value - earning, atol=1e-14)
    assert (steady.sum(), steady @ potentials) == pytest.approx((1, 0))


@pytest.mark.parametrize("engine", ["exact", "isolation"])
def test_each_form_of_perturbation_gives_the_change_and_the_derivative(engine):
    perturbations = {
        "matrix": {"P": [[-2, 2], [0, 0]]},
        "conditional": {"C": matrix([[0, -1, 0], [0, 0, 0], [0, 0, 0]], when="P == b")},
        "factor": {"P": {"from": "a", "factor": 10}},
        "new state": {"C": [rate("a", "c", 0.3, when="P == a")], "P": [rate("a", "b", 1)]},
    }
    moves = {
        "matrix": lambda d: profit(up=0.5 + 2 * d),
        "conditional": lambda d: profit(stress=3 - d),
        "factor": lambda d: profit(up=0.5 + 4.5 * d),
        "new state": lambda d: profit(back=0.3 * d, up=0.5 + d),
    }
    realization = sojourn.realize(pair(), "profit", perturbations, engine=engine)
    assert realization.performance.value == pytest.approx(profit())
    for name, moved in moves.items():
        slope = (4 * moved(1e-5) - moved(2e-5) - 3 * profit()) / 2e-5
        assert realization.changes[name].value == pytest.approx(moved(1) - profit(), rel=1e-10)
        assert realization.derivatives[name].value == pytest.approx(slope, rel=1e-6)
    assert list(realization.to_pandas().index) == list(moves)


def test_a_tiny_change_of_an_availability_keeps_its_digits():
    realization = sojourn.realize(
        Network({"U": flipping(1e-12, 1)}), "U == a", {"x": {"U": {"from": "a", "factor": 3}}}
    )
    assert realization.changes["x"].value == pytest.approx(-2e-12 / (1 + 1e-12) / (1 + 3e-12), rel=1e-12, abs=0)


def test_estimates_round_a_cycle_meet_their_tolerance():
    network = Network(coupled_ring(11, random.Random(0)) | {"Leaf": flipping(1, 1)}, parameters={"push": 1})
    perturbations = {node: {node: {"from": "a", "factor": 10}} for node in ("N1", "N10", "Leaf")}
    exact = sojourn.realize(network, "N0 == b", perturbations).to_pandas()
    estimated = sojourn.realize(network, "N0 == b", perturbations, engine="isolation", cluster_size=11).to_pandas()
    np.testing.assert_allclose(estimated[["derivative", "change"]], exact[["derivative", "change"]], rtol=0.01)


@pytest.mark.parametrize(
    ("performance", "perturbation", "message"),
    [
        ("profit", {"Q": [[0, 1], [0, 0]]}, "unknown node 'Q'"),
        ("profit", {"P": [[0, 1, 0], [0, 0, 0]]}, "2 rows of 2"),
        ("profit", {"P": [[-3, 1], [0, 0]]}, "sums to -2"),
        ("profit", {"P": [[0, -1], [0, 0]]}, r"rate is -0\.5 .*perturbation 'x'"),
        ("profit", {"C": {"from": "b", "to": "c", "factor": 2}}, "no such rate"),
        ("C == d", {}, "unknown state 'd'"),
    ],
)
def test_bad_perturbations_are_named(performance, perturbation, message):
    with pytest.raises(sojourn.InputError, match=message):
        sojourn.realize(pair(), performance, {"x": perturbation})


def test_realization_refuses_several_long_runs():
    network = Network({"X": delayed(["a", "b", "c"], rate("a", "b", 1), rate("a", "c", 1))})
    with pytest.raises(sojourn.ComputationError, match="one long run"):
        _ = sojourn.realize(network, "X == b").performance


def test_the_smaller_network_keeps_the_long_run_and_can_be_saved(tmp_path):
    gate = immediate(["a", "b"], case("b", when="P == b or Q == b"), case("a"))
    nodes = {
        "P": flipping(1, 2) | {"initial": {"a": 0.25, "b": 0.75}},
        "Q": flipping("1 + count(P == b)", 3),
        "G": gate,
        "Out": flipping("0.1 + count(G == b)", 1),
    }
    network = Network(nodes, rewards={"of P": [{"rate": 1, "when": "P == b"}], "of G": [{"node": "G", "amount": 1}]})
    isolation = sojourn.isolate(network, "G")
    assert isolation.dropped == {"nodes": ["P", "Q"], "rewards": ["of P"]}
    isolation.network.save(tmp_path / "small.yaml")
    small, whole = sojourn.load(tmp_path / "small.yaml").given(), network.given()
    for query in ({"probability": "G == b", "at": [0, "inf"]}, {"reward": "of G", "at": "inf"}):
        np.testing.assert_allclose(small.ask(query).value, whole.ask(query).value)
    assert list(sojourn.isolate(network, "G", keep="Q").network.states) == list(nodes)


def test_a_state_without_long_run_probability_needs_a_window():
    network = Network({"P": flipping(1, 1), "X": delayed(["a", "b"], rate("a", "b", "2 * count(P == b)"))})
    for method in ("closed", "iterate"):
        with pytest.raises(sojourn.InputError, match="during"):
            sojourn.isolate(network, "X", method=method)
    belief = network.given()
    wanted = belief.probability("X == b", at=2).value / belief.time_in("X == a", during=[0, 2]).value
    np.testing.assert_allclose(sojourn.isolate(network, "X", during=[0, 2]).matrix.value, [[-wanted, wanted], [0, 0]])


def test_iteration_round_overlapping_cycles_converges_and_improves_with_size():
    network = Network(coupled_ring(10, random.Random(1)), parameters={"push": 4})
    truth, errors = sojourn.isolate(network, "N0").matrix.value, []
    for states in (1, 64):
        isolation = sojourn.isolate(network, "N0", method="iterate", subnetwork_states=states)
        (cycle,) = isolation.convergence
        assert cycle.changes[-1] < 1e-7 < cycle.changes[1]
        errors.append(abs(isolation.matrix.value / truth - 1).max())
    assert 1e-9 < errors[1] < errors[0] < 0.05


def test_parents_that_share_an_ancestor_are_kept_together_while_they_fit():
    network = Network(chains_from_one_root(2))
    truth = sojourn.isolate(network, "Z").matrix.value
    apart, together = (sojourn.isolate(network, "Z", method="iterate", subnetwork_states=n).matrix for n in (1, 64))
    assert abs(apart.value / truth - 1).max() > 0.5
    np.testing.assert_allclose(together.value, truth)


@pytest.mark.parametrize(("count", "until", "during"), [(1, 20_000, None), (3000, 3, [1, 3])])
def test_sample_paths_agree_with_the_closed_form(count, until, during):
    network = pair(back=0.4)
    paths = sojourn.simulate(network, until, count, rng=1)
    estimate = sojourn.isolate(network, "C", method="path", paths=paths, during=during).matrix
    truth = sojourn.isolate(network, "C", during=during).matrix.value
    assert np.all(abs(estimate.value - truth) <= 4 * estimate.error)
    assert np.all(estimate.error[truth != 0] < 0.06 * abs(truth[truth != 0]))


def test_distant_ancestors_are_left_out_only_if_they_do_not_matter():
    """Each node copies the one before almost at once, so the first one's long run reaches the last."""
    nodes = {"C0": flipping(0.001, 0.009)}
    for i in range(1, 30):
        nodes[f"C{i}"] = flipping(f"100 * count(C{i - 1} == b)", f"100 * count(C{i - 1} == a)")
    (_, up), (down, _) = sojourn.isolate(Network(nodes), "C29", method="iterate", subnetwork_states=8).matrix.value
    assert up / (up + down) == pytest.approx(0.1)
    ring = Network(coupled_ring(400, random.Random(2)), parameters={"push": 0.5})
    (cycle,) = sojourn.isolate(ring, "N0", method="iterate", subnetwork_states=8).convergence
    assert len(cycle.nodes) < 100


def test_a_duration_is_isolated_but_takes_no_factor():
    rules = [{"from": "a", "to": "b", "erlang": {"phases": 3, "mean": 2}}, rate("b", "a", 4)]
    network = Network({"X": delayed(["a", "b"], *rules)})
    np.testing.assert_allclose(
        sojourn.isolate(network, "X").network.amalgamate().matrix.toarray(), [[-0.5, 0.5], [4, -4]]
    )
    with pytest.raises(sojourn.InputError, match="duration"):
        sojourn.realize(network, "X == a", {"x": {"X": {"from": "a", "factor": 2}}})


def test_independent_parts_are_realized_apart():
    """The product of 40 long-run probabilities, of which the first goes from 1/4 to 1/2."""
    network = Network({f"N{i}": flipping(1.0, 3.0) for i in range(40)})
    every = " and ".join(f"N{i} == b" for i in range(40))
    realization = sojourn.realize(network, every, {"thrice": {"N0": {"from": "a", "to": "b", "factor": 3}}})
    found = realization.performance, realization.derivatives["thrice"], realization.changes["thrice"]
    np.testing.assert_allclose([answer.value * 4.0**40 for answer in found], [1, 1.5, 1], 1e-10)
