"""The examples that ship with the package, against the oracle."""

import oracle
import pytest
from comparing import assert_close, values

import sojourn


@pytest.mark.parametrize("name", sojourn.example_names())
def test_an_example_has_a_name_and_the_oracles_answers(name):
    study = sojourn.example(name)
    assert study.network.name
    assert study.queries
    if name == "drug":  # The oracle takes seconds for each time on its 864 states.
        study = sojourn.Study(study.to_dict() | {"queries": {"level": {"distribution": "Concentration", "at": 2}}})
    assert_close(values(study.run()), oracle.solve(study.to_dict()), absolute=1e-11)


def test_the_warm_spare_predicts_and_smooths():
    study = sojourn.example("spare")
    assert study.run()["prediction"].value == pytest.approx(0.521174, abs=5e-7)
    belief = study.network.given(sojourn.Evidence().at(3e5, SYS="up").at(5e5, SYS="down"))
    assert belief.probability("A == down", at=2e5).value == pytest.approx(0.312222, abs=5e-7)
