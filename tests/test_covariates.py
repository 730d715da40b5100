"""What-ifs and derivatives reach a covariate that one unit's records give."""

import math

import pytest

import sojourn

MODEL = {
    "parameters": {"load": 0.25, "wear": 0.1},
    "nodes": {"A": {"states": ["up", "down"], "rates": [{"from": "up", "to": "down", "rate": "wear * load"}]}},
}


@pytest.fixture(params=["study", "saved", "python", "monitor"])
def belief(request, tmp_path):
    """The load is 2 until time 1, and then 3."""
    table = tmp_path / "unit.csv"
    table.write_text("time,A,load\n0,up,2\n1,,3\n")
    study = sojourn.Study(MODEL | {"evidence": {"table": str(table), "visits": "true"}})
    seen = sojourn.read_evidence(study.network, table, visits=True)
    return {
        "study": study.belief,
        "saved": sojourn.Study(study.to_dict()).belief,
        "python": lambda: study.network.given(seen),
        "monitor": lambda: study.network.monitor().add(seen),
    }[request.param]()


def test_a_what_if_replaces_a_covariate_throughout(belief):
    assert belief.probability("A == up", at=2, set={"load": 7}).value == pytest.approx(math.exp(-1.4))
    assert belief.probability("A == up", at=2, set={"wear": 1}).value == pytest.approx(math.exp(-5))
    assert belief.probability("A == up", at=2).value == pytest.approx(math.exp(-0.5))


def test_a_derivative_is_by_the_first_value(belief):
    answer = belief.probability("A == up", at=2, sensitivity="all")
    assert answer.value == pytest.approx(math.exp(-0.5))
    assert answer.gradient == pytest.approx({"load": -0.1 * math.exp(-0.5), "wear": -5 * math.exp(-0.5)})
    assert answer.parameters["load"] == 2
