"""A noisy reading's weights follow the parameters of its table."""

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


def ill(alarm, onset=0.3):
    """The closed form, and its derivative by `alarm`."""
    well = math.exp(-2 * onset)
    total = 1 - well + alarm * well
    return (1 - well) / total, -well * (1 - well) / total**2


@pytest.mark.parametrize("alarm", [0.1, 0.4])
def test_what_ifs_and_derivatives_move_the_weights(alarm):
    seen = sojourn.read_evidence(NETWORK, TABLE, noisy="Test")
    for belief in NETWORK.given(seen), NETWORK.monitor().add(seen):
        answer = belief.ask(QUERY | {"set": {"alarm": alarm, "onset": 0.5}, "sensitivity": "all"})
        well = math.exp(-1)
        assert (answer.value, answer.gradient["alarm"]) == pytest.approx(ill(alarm, 0.5), rel=1e-12)
        assert answer.gradient["onset"] == pytest.approx(2 * alarm * well / (1 - well + alarm * well) ** 2)
    other = NETWORK.with_parameters(alarm=alarm)
    for belief in other.given(seen), other.monitor().add(seen):
        assert belief.ask(QUERY).value == pytest.approx(ill(alarm)[0])


def test_derivatives_of_a_model_that_is_solved_in_parts():
    others = {f"N{i}": sojourn.delayed(["up", "down"], sojourn.rate("up", "down", 0.1)) for i in range(10)}
    network = sojourn.Network(NETWORK.to_dict()["nodes"] | others, parameters=NETWORK.parameters)
    condition = " and ".join(["H == ill", *(f"{name} == up" for name in others)])
    answer = given_the_table(network).probability(condition, at=2, sensitivity=["alarm"])
    assert answer.gradient["alarm"] == pytest.approx(ill(0.1)[1] * math.exp(-2))


def test_a_fleet_gives_the_derivative():
    study = sojourn.Study(NETWORK.to_dict() | {"queries": {"q": QUERY | {"sensitivity": ["alarm"]}}})
    assert list(sojourn.run_fleet(study, TABLE, noisy="Test").value) == pytest.approx(ill(0.1))
    assert list(sojourn.run_fleet(study, TABLE.assign(alarm=0.4), noisy="Test").value) == pytest.approx(ill(0.4))


@pytest.mark.parametrize(("at", "alarm"), [(1, 0.4), (2, 0.1)])
def test_an_earlier_action_moves_the_weights(tmp_path, at, alarm):
    TABLE.to_csv(tmp_path / "unit.csv", index=False)
    study = NETWORK.to_dict() | {"actions": [{"at": at, "set": {"alarm": 0.4}}], "queries": {"q": QUERY}}
    single = sojourn.Study(study | {"evidence": {"table": str(tmp_path / "unit.csv"), "noisy": "Test"}})
    assert single.run()["q"].value == pytest.approx(ill(alarm)[0])
    for how in "auto", "dense":
        fleet = sojourn.run_fleet(sojourn.Study(study), TABLE, noisy="Test", representation=how)
        assert fleet.value[0] == pytest.approx(ill(alarm)[0])


@pytest.mark.parametrize("more", [{"set": {"alarm": 0}, "sensitivity": ["alarm"]}, {"sensitivity": "entries"}])
def test_derivatives_that_the_weights_cannot_follow_are_refused(more):
    with pytest.raises(sojourn.InputError, match="noisy readings of Test"):
        given_the_table().ask(QUERY | more)


def test_weights_stored_without_what_was_shown_stay_fixed():
    seen = {"node": "H", "at": 2, "likelihood": {"well": 0.1, "ill": 1}, "reading": "Test"}
    belief = NETWORK.given(sojourn.Evidence([seen]))
    assert "alarm" in belief.ask(QUERY | {"sensitivity": "all"}).caveat
    with pytest.raises(sojourn.InputError, match="read the records again"):
        belief.ask(QUERY | {"set": {"alarm": 0.4}})


def test_a_reading_has_no_posterior_probabilities():
    with pytest.raises(sojourn.InputError, match="under 'likelihood'"):
        sojourn.read_evidence(NETWORK, TABLE.assign(Test="{well: 0.2, ill: 0.8}"), noisy="Test")


STAGES = sojourn.Network(
    {
        "H": sojourn.delayed(["well", "ill", "dead"], sojourn.rate("well", "ill", 0.3), sojourn.rate("ill", "dead", 2)),
        "Test": sojourn.immediate(
            ["fine", "odd", "grave", "gone"],
            sojourn.case({"fine": 0.9, "odd": 0.1}, when="H == well"),
            sojourn.case({"odd": 0.6, "grave": 0.4}, when="H == ill"),
            sojourn.case("gone"),
        ),
    }
)


def after_readings(columns, **layout):
    table = pd.DataFrame({"time": [0, 1]} | columns)
    return STAGES.given(sojourn.read_evidence(STAGES, table, visits=True, noisy="Test", **layout))


def test_a_doubtful_first_reading_does_not_pin_the_start():
    with pytest.raises(sojourn.InputError, match="Give H an 'initial' distribution"):
        after_readings({"Test": ["odd", None]}, start="seen")
    for columns in {"Test": ["grave", None]}, {"Test": ["odd", None], "H": ["ill", None]}:
        alive = after_readings(columns, start="seen").probability("H == ill", at=1)
        assert alive.value == pytest.approx(math.exp(-2))


@pytest.mark.parametrize("entry", [{"H": "dead"}, {"Test": "gone"}])
def test_either_node_names_an_exact_entry(entry):
    density = 0.9 * 2 * 0.3 * (math.exp(-0.3) - math.exp(-2)) / 1.7
    belief = after_readings({"Test": ["fine", "gone"]}, exact_entry=entry)
    assert belief.log_likelihood().value == pytest.approx(math.log(density))


def test_an_exact_entry_that_no_column_shows_is_refused():
    with pytest.raises(sojourn.InputError, match="no column shows it"):
        sojourn.read_evidence(NETWORK, TABLE, visits=True, noisy="Test", exact_entry={"H": "ill"})


def test_a_covariate_with_its_unit_in_the_heading_is_not_ignored():
    with pytest.raises(sojourn.InputError, match="if it holds onset"):
        sojourn.read_evidence(NETWORK, TABLE.assign(**{"Onset (per year)": 2}), noisy="Test")
