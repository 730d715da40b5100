"""Rankings and sweeps, in Python and from the command line."""

import csv
import io
import json
import math
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy import stats

import sojourn
from sojourn.cli.main import main

RULES = [{"from": "up", "to": "down", "rate": "failure"}, {"from": "down", "to": "up", "rate": "repair"}]
STUDY = {
    "parameters": {"failure": 0.1, "repair": 2, "unused": 0},
    "nodes": {"X": {"states": ["up", "down"], "rates": RULES}},
    "queries": {
        "down": {"probability": "X == down", "at": "inf"},
        "life": {"time_until": "X == down"},
        "curve": {"distribution": "X", "at": [0, 1, 2]},
    },
}


@pytest.fixture
def study():
    return sojourn.Study(STUDY)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.json").write_text(json.dumps(STUDY))
    return lambda name, *arguments: CliRunner().invoke(main, [name, "study.json", *arguments])


def test_a_ranking_orders_by_elasticity(study):
    rankings = sojourn.sensitivity(study)
    assert list(rankings) == ["down", "life", "curve[up]", "curve[down]"]
    first, *others = rankings["life"].rows
    assert (first.name, first.value) == ("failure", 0.1)
    assert (first.elasticity, first.derivative) == pytest.approx((-1, -100))
    assert [row.elasticity for row in others] == [0, 0]
    assert rankings["down"].to_pandas().loc["repair", "elasticity"] == pytest.approx(-2 / 2.1)
    assert rankings["curve[down]"].answer.value == pytest.approx(-math.expm1(-4.2) / 21)


def test_a_model_without_parameters_is_ranked_by_its_rates():
    rules = [RULES[0] | {"rate": 0.1}, RULES[1] | {"rate": 2}]
    plain = {"nodes": {"X": {"states": ["up", "down"], "rates": rules}}, "queries": STUDY["queries"]}
    rows = sojourn.sensitivity(sojourn.Study(plain), "life")["life"].rows
    assert [(row.name, row.value) for row in rows] == [("X: up -> down", 0.1), ("X: down -> up", 2)]
    assert rows[0].elasticity == pytest.approx(-1)


def test_an_infinite_or_zero_answer_does_not_spoil_the_other_rankings():
    rankings = sojourn.sensitivity(sojourn.Study(STUDY | {"set": {"failure": 0}}))
    assert rankings["life"].rows == []
    assert rankings["life"].to_json()["value"] == "inf"
    top = rankings["down"].to_json()["ranking"][0]
    assert (top["name"], top["elasticity"], top["derivative"]) == ("failure", None, pytest.approx(0.5))


def test_a_tornado_has_each_swing_on_both_sides(study):
    ax = sojourn.sensitivity(study, "life")["life"].plot(Figure().subplots(), change=0.2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["failure", "repair"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([2, 0, -2, 0])


def test_a_grid_has_an_axis_for_each_parameter(study):
    found = sojourn.sweep(study, {"failure": "0.01:1:3:log", "repair": [1, 4]})
    failure, repair = np.array([[0.01], [0.1], [1]]), np.array([1, 4])
    np.testing.assert_allclose(found.values["down"], failure / (failure + repair))
    assert found.values["curve"].shape == (3, 2, 3, 2)
    assert found.bands("down").loc[(1.0, 4.0), "value"] == pytest.approx(0.2)
    table = found.to_pandas("life")
    np.testing.assert_allclose(table["value"] * table["failure"], 1)


def test_a_sweep_explores_the_states_once(monkeypatch):
    from sojourn.engines.exact import spaces

    built, build = [], spaces._build
    monkeypatch.setattr(spaces, "_build", lambda *arguments: built.append(1) or build(*arguments))
    with ThreadPoolExecutor(1) as one:
        sojourn.sweep(sojourn.Study(STUDY), {"failure": "0.1:1:40"}, query="down", executor=one)
    assert len(built) == 1


@pytest.mark.parametrize(
    ("law", "reference"),
    [
        ("lognormal(error_factor=3)", stats.lognorm(math.log(3) / 1.6448536, scale=0.1)),
        ("lognormal(error_factor=10, mean=2)", stats.lognorm(1.39987, scale=2 / math.exp(1.39987**2 / 2))),
        ("gamma(shape=2, rate=5)", stats.gamma(2, scale=0.2)),
        ("gamma(shape=4)", stats.gamma(4, scale=0.025)),
        ("beta(9, 2)", stats.beta(9, 2)),
        ("uniform(1, 3)", stats.uniform(1, 2)),
        ("loguniform(1e-3, 1)", stats.loguniform(1e-3, 1)),
        (stats.weibull_min(2), stats.weibull_min(2)),
    ],
)
def test_draws_follow_their_law_and_give_the_bands(study, law, reference):
    found = sojourn.sweep(study, {"failure": law}, query="life", draws=200, rng=1)
    drawn, summary = found.drawn["failure"], found.summary()
    assert stats.kstest(drawn, reference.cdf).pvalue > 0.01
    np.testing.assert_allclose(found.values["life"], 1 / drawn)
    assert summary["95%"] == pytest.approx(np.sort(1 / drawn)[189])
    assert summary["mean"] == pytest.approx(np.mean(1 / drawn))


def test_the_executor_changes_no_result(study):
    def values(executor):
        vary = {"failure": "gamma(shape=2)", "repair": [1, 2]}
        return sojourn.sweep(study, vary, draws=6, rng=3, executor=executor).values

    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(1, get_context("spawn")) as processes:
        np.testing.assert_equal(values(threads), values(None))
        np.testing.assert_equal(values(processes), values(None))


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({}, "name a parameter"),
        ({"falure": [1]}, "did you mean 'failure'"),
        ({"failure": []}, "empty"),
        ({"failure": "1:2"}, "expected a list"),
        ({"failure": "0:1:5:log"}, "above 0"),
        ({"failure": "gamma(2, 3)"}, "name the arguments"),
        ({"failure": "lognormal(error_factor=0.5)"}, "at least 1"),
        ({"failure": "lognormal(error_factor=2, mean=1, median=1)"}, "only one"),
        ({"unused": "lognormal(error_factor=2)"}, "above 0"),
        ({"failure": [1, -1]}, "in the run with failure = -1"),
        ({"failure": "1:2:5000", "repair": "1:2:5000"}, "past the limit"),
    ],
)
def test_a_bad_sweep_is_refused(study, vary, message):
    with pytest.raises(sojourn.InputError, match=message):
        sojourn.sweep(study, vary)


def test_the_sensitivity_command(command, tmp_path):
    shown = command("sensitivity", "-q", "life", "--plot", "tornado.svg")
    assert shown.output.index("failure") < shown.output.index("repair")
    assert "raised by 10%" in (tmp_path / "tornado.svg").read_text()
    ranking = json.loads(command("sensitivity", "--entries", "--json").stdout)["results"]["life"]["ranking"]
    assert (ranking[0]["name"], ranking[0]["derivative"]) == ("X: up -> down", pytest.approx(-100))
    rows = list(csv.DictReader(io.StringIO(command("sensitivity", "-p", "repair", "-q", "down", "--csv").stdout)))
    assert [(row["name"], float(row["elasticity"])) for row in rows] == [("repair", pytest.approx(-2 / 2.1))]
    assert command("sensitivity", "-q", "lif").exit_code == 2


def test_the_sweep_command(command, tmp_path):
    results = json.loads(command("sweep", "failure=0.5,0.25", "--json").stdout)["results"]
    assert results["life"]["value"] == pytest.approx([2, 4])
    drawn = ("sweep", "failure=uniform(1, 2)", "--draws", "20", "--seed", "4", "--percentiles", "10,90")
    rows = list(csv.DictReader(io.StringIO(command(*drawn, "--csv", "--plot", "bands.svg").stdout)))
    assert 0.5 < float(rows[1]["10%"]) < float(rows[1]["mean"]) < float(rows[1]["90%"]) < 1
    assert "10% to 90%" in (tmp_path / "bands.svg").read_text()
    assert command(*drawn).output == command(*drawn).output
    assert command("sweep", "failure").exit_code == 2


def test_derivatives_reach_every_output_of_run(command, tmp_path):
    asked = STUDY | {"queries": {"life": {"time_until": "X == down", "sensitivity": ["failure"]}}}
    (tmp_path / "study.json").write_text(json.dumps(asked))
    assert json.loads(command("run", "--json").stdout)["results"]["life"]["gradient"] == {
        "failure": pytest.approx(-100)
    }
    rows = list(csv.DictReader(io.StringIO(command("run", "--csv").stdout)))
    assert [(row["derivative"], round(float(row["value"]))) for row in rows] == [("", 10), ("failure", -100)]
    assert "-100" in command("run").output


def test_a_network_is_analysed_with_queries_by_name(study):
    asked = {"mean life": {"time_until": "X == down"}}
    assert sojourn.sensitivity(study.network, asked)["mean life"].rows[0].elasticity == pytest.approx(-1)
    assert sojourn.sweep(study.network, {"failure": [1, 4]}, query=asked).values["mean life"] == pytest.approx(
        [1, 0.25]
    )
    with pytest.raises(TypeError, match="a network has no queries"):
        sojourn.sensitivity(study.network)
    with pytest.raises(TypeError, match="expected a Study"):
        sojourn.sweep("study.json", {"failure": [1]})


def test_both_commands_take_other_values(command):
    ranked = json.loads(command("sensitivity", "-q", "life", "--set", "failure=4", "--json").stdout)
    swept = json.loads(command("sweep", "repair=1,6", "-q", "down", "--set", "failure=4", "--json").stdout)
    assert ranked["results"]["life"]["value"] == pytest.approx(0.25)
    assert swept["results"]["down"]["value"] == pytest.approx([0.8, 0.4])


def test_a_ranking_can_be_cut_short(command):
    shown = command("sensitivity", "-q", "life", "--most", "1").stdout
    assert "failure" in shown
    assert "repair" not in shown
