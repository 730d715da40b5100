"""Fits against closed forms, against the ordinary engine, and against the models that made the data."""

import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.linalg import expm
from test_fleet import MODEL, records

import sojourn
from sojourn import case, delayed, immediate, rate
from sojourn.cli.main import main
from sojourn.learning.fitting import sound_histories
from sojourn.learning.likelihood import Likelihood
from sojourn.records.layout import Layout

STATES = ["well", "ill", "dead"]
PAIRS = {"sicken": (0, 1), "recover": (1, 0), "die": (1, 2)}


def illness(factor="", more=None, **parameters):
    rules = [rate(STATES[i], STATES[j], name + factor * (name == "sicken")) for name, (i, j) in PAIRS.items()]
    return sojourn.Network(
        {"X": delayed(STATES, rules), **(more or {})}, parameters=dict.fromkeys(PAIRS, 0.3) | parameters
    )


def generator(values):
    matrix = np.zeros((3, 3))
    for name, pair in PAIRS.items():
        matrix[pair] = values[name]
    return matrix - np.diag(matrix.sum(axis=1))


def panel(values, units, gap, seed, effect=0.0):
    """Visits at uneven times, drawn from the matrix exponential. Some units begin ill."""
    rng, rows = np.random.default_rng(seed), []
    steps = {
        (dose, k): expm(generator(values | {"sicken": values["sicken"] * math.exp(effect * dose)}) * gap * k)
        for dose in range(3)
        for k in (1, 2)
    }
    for unit in range(units):
        state, time, dose = int(rng.random() < 0.2), 0.0, rng.integers(3)
        for k in rng.integers(1, 3, rng.integers(2, 8)):
            rows.append((unit, time, STATES[state], dose))
            state, time = int(np.searchsorted(steps[dose, k][state].cumsum(), rng.random())), time + gap * k
    return pd.DataFrame(rows, columns=["id", "time", "X", "dose"])


def assert_recovers(fit, truth):
    for name, value in truth.items():
        assert abs(fit.parameters[name].value - value) < 3.5 * fit.parameters[name].error < abs(value)


def test_rates_of_any_size_are_recovered_alike():
    truth = {"sicken": 1.0, "recover": 0.6, "die": 0.4}
    table = panel(truth, 500, 0.3, seed=0)
    plain = sojourn.fit(illness(), table, visits=True)
    assert_recovers(plain, truth)
    tiny = sojourn.fit(illness(), table.assign(time=table.time * 1e6), visits=True)
    assert tiny.to_pandas().iloc[:, :4].to_numpy() * 1e6 == pytest.approx(plain.to_pandas().iloc[:, :4], rel=1e-4)

    pairs = table.assign(later=table.X.shift(-1), gap=table.groupby("id").time.diff().shift(-1).round(9)).dropna()
    counts = pairs.groupby(["gap", "X", "later"]).size()
    matrix = generator(plain.network.parameters)
    direct = sum(n * math.log(expm(matrix * t)[STATES.index(a), STATES.index(b)]) for (t, a, b), n in counts.items())
    assert plain.log_likelihood == pytest.approx(direct, rel=1e-10)

    prevalence = plain.prevalence(times=[0, 1])
    assert prevalence.expected.loc[1].to_numpy() == pytest.approx(prevalence.observed.loc[0].to_numpy() @ expm(matrix))
    assert len(prevalence.plot().lines) == 6


def test_covariates_and_misread_states():
    truth = {"sicken": 0.5, "recover": 0.2, "die": 0.3}
    table = panel(truth, 1500, 0.4, seed=1, effect=0.6)
    network = illness(" * exp(effect * dose)", effect=0, dose=0)
    assert_recovers(sojourn.fit(network, table, visits=True), {**truth, "effect": 0.6})

    table = panel(truth, 1500, 0.4, seed=2).groupby("id").filter(lambda unit: unit.X.iloc[0] == "well")
    missed = (table.X == "ill") & (np.random.default_rng(3).random(len(table)) < 0.25)
    outcomes = [case(s if s != "ill" else {"well": "miss", "ill": "1 - miss"}, when=f"X == {s}") for s in STATES]
    network = illness(more={"Test": immediate(STATES, *outcomes)}, miss=0.1, recover=0.2)
    readings = table[["id", "time"]].assign(Test=table.X.mask(missed, "well"))
    fit = sojourn.fit(network, readings, visits=True, noisy="Test", fixed="recover")
    assert_recovers(fit, {"sicken": 0.5, "die": 0.3, "miss": 0.25})


@pytest.mark.parametrize(
    "layout", [{"visits": True}, {}, {"visits": True, "exact_entry": {"B": "worn"}}], ids=["visits", "hidden", "exact"]
)
def test_the_gradient_and_the_likelihood_are_those_of_the_ordinary_engine(layout, monkeypatch):
    network, table = sojourn.Network(**MODEL), records(6, seed=7)
    checks = table.groupby("id").head(1).assign(time=0.05, node="S", state="ok")
    table = pd.concat([table, checks]) if layout else table.assign(state=table.state.mask(table.node == "A"))
    table = pd.concat([table, pd.DataFrame({"id": [1, 2], "time": 0.33, "set": "mend=4"})])
    names, definition = ["fail", "mend", "cover", "effect"], network._source.definition
    histories = sound_histories(network, table, Layout.of(layout))
    together = Likelihood(definition, histories, False, None)(definition.parameters, names)
    monkeypatch.setattr("sojourn.engines.batch.batch.MAX_STATES", 0)
    assert together == pytest.approx(
        Likelihood(definition, histories, False, None)(definition.parameters, names), abs=1e-8
    )


def test_counting_agrees_with_inference_on_complete_records():
    network = sojourn.Network(MODEL["nodes"], parameters=MODEL["parameters"])
    table = sojourn.simulate(network, 30, 5, rng=1).to_pandas()
    fit = sojourn.fit(network, table, fixed=["effect", "load"], start="model")
    study = sojourn.Study({**fit.network.to_dict(), "queries": {"fit": {"log_likelihood": True, "sensitivity": "all"}}})
    totals = sojourn.run_fleet(study, table).groupby("derivative").value.sum()
    assert totals[""] == pytest.approx(fit.log_likelihood)
    assert totals[["fail", "mend", "cover"]].to_numpy() == pytest.approx(0, abs=1e-5)


LOG = pd.DataFrame({"id": list("aaaabb"), "time": [0, 2, 3, 7, 0, 4], "X": ["well", "ill"] * 2 + ["well"] * 2})


def test_closed_forms_priors_and_bounds():
    fit = sojourn.fit(illness(), LOG, priors={"recover": "gamma(2, 4)"})
    assert fit.parameters["sicken"][:2] == pytest.approx((2 / 10, math.sqrt(2) / 10))
    assert fit.parameters["recover"][:2] == pytest.approx((3 / 5, math.sqrt(3) / 5))
    never = fit.parameters["die"]
    assert (never.value, never.low, never.high) == pytest.approx((0, 0, 1.920729), rel=1e-4)
    assert "bound" in never.note


def test_parts_inspected_once_need_the_start_of_the_model():
    part = sojourn.Network({"X": delayed(["up", "down"], rate("up", "down", "1 / life"))}, parameters={"life": 1})
    table = pd.DataFrame({"id": range(10), "time": 1e6, "X": ["up"] * 7 + ["down"] * 3})
    assert "--start model" in repr(sojourn.fit(part, table, visits=True))
    fit = sojourn.fit(part, table, visits=True, start="model")
    assert fit.parameters["life"].value == pytest.approx(-1e6 / math.log(0.7))


def test_what_cannot_be_identified_is_said():
    fit = sojourn.fit(illness(" * twin", twin=2), LOG)
    assert "combination with twin" in fit.parameters["sicken"].note
    assert fit.to_json()["parameters"]["twin"]["error"] is None
    assert fit.parameters["sicken"].value * fit.parameters["twin"].value == pytest.approx(0.2)
    assert fit.parameters["recover"][:2] == pytest.approx((1, 1))
    assert "nothing" in sojourn.fit(illness(), LOG[LOG.id == "b"]).parameters["die"].note


def test_shares_of_a_table_may_reach_zero():
    kinds = immediate(list("abc"), case({"a": "p", "b": "q", "c": "1 - p - q"}))
    network = sojourn.Network({"Kind": kinds}, parameters={"p": 0.2, "q": 0.2})
    fit = sojourn.fit(network, pd.DataFrame({"id": range(8), "time": 0, "Kind": list("aaaaaabb")}))
    assert fit.parameters["p"][:2] == pytest.approx((0.75, math.sqrt(0.75 * 0.25 / 8)), rel=1e-4)


@pytest.mark.parametrize("visits", [False, True])
def test_a_record_that_the_model_cannot_explain_is_named(visits):
    table = pd.concat([LOG, pd.DataFrame({"id": "c", "time": [0, 1, 2, 3], "X": ["well", "ill", "dead", "well"]})])
    with pytest.raises(sojourn.InputError, match="unit c, row 9: "):
        sojourn.fit(illness(), table, visits=visits)


def ring(scale):
    def node(before, after):
        push = f"{scale} * (1 + 2 * count({before} == on) + count({after} == off))"
        return delayed(["off", "on"], rate("off", "on", push), rate("on", "off", 2 * scale))

    return sojourn.Network({f"N{i}": node(f"N{(i - 1) % 5}", f"N{(i + 1) % 5}") for i in range(5)})


@pytest.mark.parametrize(("method", "scale"), [("bic", 1), ("bayes", 1e-6), ("tests", 1e-6)])
def test_every_arc_is_found(method, scale):
    paths = sojourn.CompleteRecords(sojourn.simulate(ring(scale), 200 / scale, 20, rng=0))
    learned = sojourn.learn(paths, method=method)
    assert set(learned.arcs) == set(learned.network.graph().edges) == set(ring(1).graph().edges)
    rising = learned.rates.query("node == 'N1' and to == 'on'")
    assert (abs(rising.rate - scale * np.array([2, 1, 4, 3])) < 4 * rising.error).all()
    steered = sojourn.learn(paths, method=method, required=[("N2", "N0")], forbidden=[("*", "N1")], max_parents=2)
    assert steered.parents["N0"] == ["N2", "N4"]
    assert steered.parents["N1"] == []


def test_a_rounded_clock_invents_no_arcs_and_no_rates():
    table = sojourn.simulate(ring(1), 200, 20, rng=1).to_pandas()
    assert set(sojourn.learn(table.assign(time=table.time.round(2))).arcs) == set(ring(1).graph().edges)
    same_day = LOG.assign(time=[0, 2, 2, 7, 0, 4])
    assert sojourn.learn(same_day).notes == ["X spent no time in ill, so its rates there are not identified"]
    assert "X == ill" in sojourn.fit(illness(), same_day).notes[0]


def test_learnt_rates_are_jumps_over_time():
    assert sojourn.learn(LOG).rates.set_index("from").rate.to_dict() == {"ill": 1, "well": 0.2}
    assert sojourn.learn(LOG, prior=(1, 10)).rates.set_index("from").rate.to_dict() == {"ill": 2 / 11, "well": 0.15}


def test_a_class_node_makes_a_classifier():
    nodes = {
        "Kind": immediate(["calm", "busy"], case({"calm": 0.6, "busy": 0.4})),
        "A": delayed(list("xy"), rate("x", "y", "1 + 3 * count(Kind == busy)"), rate("y", "x", 2)),
        "B": delayed(list("xy"), rate("x", "y", "1 + 4 * count(Kind == busy and A == y)"), rate("y", "x", 3)),
    }
    training, test = (sojourn.simulate(sojourn.Network(nodes), 8, 150, rng=seed).to_pandas("wide") for seed in (0, 1))
    learned = sojourn.learn(training, prior=(1, 1))
    assert set(learned.arcs) == {("Kind", "A"), ("Kind", "B"), ("A", "B")}
    chances = sojourn.classify(learned.network, test, "Kind")
    assert (chances.idxmax(axis=1).to_numpy() == test.groupby("id").Kind.first().to_numpy()).mean() > 0.95
    study = sojourn.Study({**learned.network.to_dict(), "queries": {"kind": {"probability": "Kind == busy", "at": 0}}})
    inferred = sojourn.run_fleet(study, test.drop(columns="Kind")).value.to_numpy()
    assert chances["busy"].to_numpy() == pytest.approx(inferred, rel=1e-9)
    partly = sojourn.classify(learned.network, test.drop(columns="A"), "Kind")
    assert 0.7 < (partly.idxmax(axis=1) == chances.idxmax(axis=1)).mean() < 1


def test_any_executor_serves():
    class Distant(ThreadPoolExecutor):
        def submit(self, *task):
            return super().submit(*pickle.loads(pickle.dumps(task)))

    table = pd.concat([LOG, pd.DataFrame({"id": "c", "time": [0, 1, 3], "X": ["well", "?", "dead"]})])
    study = sojourn.Study({**illness().to_dict(), "queries": {"fit": {"log_likelihood": True}}})
    with Distant(2) as executor:
        assert sojourn.fit(illness(), table, executor=executor).parameters == sojourn.fit(illness(), table).parameters
        assert sojourn.run_fleet(study, table, executor=executor).equals(sojourn.run_fleet(study, table))


def test_visits_that_are_read_as_changes_are_pointed_out():
    visits = pd.DataFrame({"time": range(6), "X": ["well", "well", "ill", "ill", "well", "well"]})
    assert "2 of 6 show none" in sojourn.fit(illness(), visits, fixed="die").notes[0]
    assert "--visits" in sojourn.learn(visits).notes[0]
    assert not sojourn.fit(illness(), visits.drop([1, 3]), fixed="die").notes


def test_a_stray_point_makes_no_new_state():
    with pytest.raises(sojourn.InputError, match=r"both 'well' and 'well\.'"):
        sojourn.learn(pd.DataFrame({"time": range(3), "X": ["well", "ill", "well."]}))


def test_a_covariate_is_found_under_a_heading_with_spaces():
    table = pd.DataFrame({"time": [0, 2], "X": "well", "Donor age": 3})
    seen = sojourn.read_evidence(network := illness(" * donor_age", donor_age=1), table)
    assert network.given(seen).log_likelihood().value == pytest.approx(-0.3 * 3 * 2)


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    queries = {"ill": {"probability": "X == ill", "at": "1"}}
    sojourn.Study({**illness().to_dict(), "queries": queries}).save("model.yaml")
    LOG.to_csv("log.csv", index=False)

    def run(line):
        return CliRunner().invoke(main, line.split())

    printed = json.loads(
        run("fit model.yaml log.csv --fix die --set die=0.7 --json -o fitted.yaml --plot fit.svg").stdout
    )
    assert printed["parameters"]["sicken"]["value"] == sojourn.load("fitted.yaml").parameters["sicken"]
    assert sojourn.load("fitted.yaml").parameters["die"] == 0.7
    assert sojourn.Study.load("fitted.yaml").queries == queries
    assert "Prevalence of X" in (tmp_path / "fit.svg").read_text()
    assert run("fit model.yaml log.csv -o model.yaml").exit_code == 2
    assert json.loads(run("learn log.csv --json -o learnt.yaml").stdout)["rates"][0]["jumps"] == 1
    assert sojourn.load("learnt.yaml").states == {"X": ("ill", "well")}
