"""A question that would change a noisy reading's accuracy is never answered as if it did not."""

import math

import pandas as pd
import pytest

import sojourn

NETWORK = sojourn.Network(
    {
        "H": sojourn.delayed(["well", "ill"], sojourn.rate("well", "ill", "onset")),
        "Test": sojourn.immediate(
            ["well", "ill"], sojourn.case({"well": "1 - alarm", "ill": "alarm"}, when="H == well"), sojourn.case("ill")
        ),
    },
    parameters={"onset": 0.3, "alarm": 0.1},
)
TABLE = pd.DataFrame({"id": [1], "time": [2], "Test": ["ill"]})
QUERY = {"probability": "H == ill", "at": 2}


def given_the_table(network=NETWORK):
    return network.given(sojourn.read_evidence(network, TABLE, noisy="Test"))


@pytest.mark.parametrize("more", [{"set": {"alarm": 0.4}}, {"sensitivity": ["alarm"]}, {"sensitivity": "entries"}])
def test_a_query_cannot_move_the_weights(more):
    with pytest.raises(sojourn.InputError, match="noisy readings of Test"):
        given_the_table().ask(QUERY | more)


def test_the_other_parameters_still_move():
    well = math.exp(-1)
    answer = given_the_table(NETWORK.with_parameters(alarm=0.4)).ask(
        QUERY | {"set": {"onset": 0.5}, "sensitivity": "all"}
    )
    total = 1 - well + 0.4 * well
    assert answer.value == pytest.approx((1 - well) / total)
    assert answer.gradient == pytest.approx({"onset": 0.8 * well / total**2})
    assert "alarm" in answer.caveat


def test_a_fleet_names_the_derivative_that_it_lacks():
    study = sojourn.Study(NETWORK.to_dict() | {"queries": {"q": QUERY | {"sensitivity": "all"}}})
    assert "noisy readings of Test fix alarm" in sojourn.run_fleet(study, TABLE, noisy="Test").fault[0]


def test_an_action_outside_the_table_cannot_move_the_weights(tmp_path):
    TABLE.to_csv(tmp_path / "unit.csv", index=False)
    study = NETWORK.to_dict() | {"actions": [{"at": 1, "set": {"alarm": 0.4}}], "queries": {"q": QUERY}}
    with pytest.raises(sojourn.InputError, match="noisy readings depend on alarm"):
        sojourn.Study(study | {"evidence": {"table": str(tmp_path / "unit.csv"), "noisy": "Test"}})
    alone = sojourn.run_fleet(sojourn.Study(study), TABLE, noisy="Test", representation="dense")
    assert "noisy readings depend on alarm" in alone.fault[0]
    well = math.exp(-0.6)
    together = sojourn.run_fleet(sojourn.Study(study), TABLE, noisy="Test")
    assert together.value[0] == pytest.approx((1 - well) / (1 - 0.6 * well))
