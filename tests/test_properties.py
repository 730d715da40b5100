"""Random studies against the brute-force oracle, and against themselves in other forms."""

import random

import oracle
import pytest
from comparing import assert_close, values
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from random_studies import in_other_time_unit, random_study

import sojourn

seeded = settings(max_examples=20, derandomize=True, deadline=None, database=None)
studies = st.integers(0, 10**6).map(random_study)

# The oracle subtracts, so it is right only to about this in absolute terms.
ORACLE_NOISE = 1e-11


def answers(study, **options):
    try:
        return values(sojourn.Study(study).run(**options))
    except sojourn.InputError:
        assume(False)


@settings(seeded, max_examples=80)
@given(studies)
def test_answers_and_refusals_are_the_oracles(study):
    try:
        wanted = oracle.solve(study)
    except oracle.Refused:
        with pytest.raises(sojourn.InputError):
            sojourn.Study(study).run()
    else:
        assert_close(values(sojourn.Study(study).run()), wanted, absolute=ORACLE_NOISE)


@seeded
@given(studies, st.sampled_from(["dense", "sparse", "factored"]))
def test_the_representation_changes_no_answer(study, representation):
    wanted = answers(study)
    assert_close(values(sojourn.Study(study).run(representation=representation)), wanted, absolute=1e-14)


@seeded
@given(studies, st.integers(0, 1000))
def test_the_order_of_observations_changes_no_answer(study, seed):
    wanted, evidence = answers(study), study.get("evidence", [])
    shuffled = {**study, "evidence": random.Random(seed).sample(evidence, len(evidence))}
    assert_close(values(sojourn.Study(shuffled).run()), wanted, absolute=1e-14)


@seeded
@given(studies, st.sampled_from([2.0**-30, 0.125, 8760.0, 2.0**40]))
def test_the_time_unit_changes_no_probability(study, factor):
    unitless = {"probability", "distribution", "reach", "transitions"}
    study = {**study, "queries": {name: q for name, q in study["queries"].items() if unitless & q.keys()}}
    wanted = answers(study)
    assert_close(values(sojourn.Study(in_other_time_unit(study, factor)).run()), wanted, absolute=1e-14)


@seeded
@given(studies, st.sampled_from([".yaml", ".json"]))
def test_saving_changes_no_answer(tmp_path_factory, study, suffix):
    wanted, path = answers(study), tmp_path_factory.mktemp("saved") / f"study{suffix}"
    sojourn.Study(study).save(path)
    assert values(sojourn.Study.load(path).run()) == wanted
