"""Dropping nodes, solving independent parts apart and stopping at a first passage change no answer."""

import math

import pytest
from comparing import assert_close, assert_honest, values
from random_studies import random_study
from random_trees import fault_tree
from small_models import unit

import sojourn
from sojourn import Network, delayed, rate
from sojourn.engines.exact import engine


def outcome(study):
    try:
        return values(sojourn.Study(study).run())
    except sojourn.InputError as error:
        return {"refused": float(bool(error.faults))}


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("make", [random_study, fault_tree])
def test_reductions_change_no_answer_and_no_refusal(make, seed, monkeypatch):
    study = make(seed)
    monkeypatch.setattr(engine, "WORTH_REDUCING", math.inf)
    whole = outcome(study)
    monkeypatch.setattr(engine, "WORTH_REDUCING", 0)
    assert_close(outcome(study), whole, absolute=1e-14 if make is random_study else 1e-15)


def test_a_vote_among_sixty_units_is_binomial():
    network = Network({f"U{i}": unit(1e-3, 0) for i in range(60)})
    answer = network.given().probability(f"count({', '.join(f'U{i} == down' for i in range(60))}) >= 20", at=1)
    p = -math.expm1(-1e-3)
    truth = math.fsum(math.comb(60, k) * p**k * (1 - p) ** (60 - k) for k in range(20, 61))
    assert_honest(answer, truth, reference_error=1e-14)


@pytest.mark.parametrize("bystanders", [0, 40])
def test_checking_finds_instant_moves_that_never_settle_without_evidence(bystanders):
    moves = rate("a", "b", math.inf, when="U0 == down"), rate("b", "a", math.inf, when="U0 == down")
    network = Network({"X": delayed(["a", "b"], *moves), **{f"U{i}": unit() for i in range(bystanders + 1)}})
    with pytest.raises(sojourn.InputError, match="never settle"):
        network.given().check()


def test_a_model_too_large_is_refused_with_its_size():
    network = Network({f"U{i}": unit(f"1 + count(U{(i + 1) % 60} == down)") for i in range(60)})
    with pytest.raises(sojourn.ComputationError, match=r"1\.2e\+18 joint states would need .* of memory"):
        network.given(engine="exact").probability("U0 == up", at=1)
