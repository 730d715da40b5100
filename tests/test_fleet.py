"""Fleets: every unit's answers equal those of its own study, however they are computed."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from random_studies import random_study

import sojourn
from sojourn import run_fleet
from sojourn.api import fleet
from sojourn.cli.main import main

MODEL = {
    "parameters": {"fail": 0.3, "mend": 2, "cover": 0.8, "load": 0, "effect": 0.4},
    "nodes": {
        "A": {
            "states": ["up", "down"],
            "rates": [
                {"from": "up", "to": "down", "rate": "fail * exp(effect * load)"},
                {"from": "down", "to": "up", "rate": "mend"},
            ],
        },
        "B": {
            "states": ["new", "worn", "dead"],
            "rates": [
                {"from": "new", "to": "worn", "rate": "fail * (1 + 2 * count(A == down))"},
                {"from": "worn", "to": "new", "rate": 0.2},
                {"from": "worn", "to": "dead", "rate": 0.05},
            ],
        },
        "S": {
            "states": ["ok", "out"],
            "table": [{"when": "A == up", "is": "ok"}, {"is": {"ok": "cover", "out": "1 - cover"}}],
        },
    },
    "rewards": {"net": [{"when": "S == ok", "rate": 3}, {"node": "A", "to": "up", "amount": "-5 - load ** 2"}]},
}
QUERIES = {
    "smoothed": {"probability": "B == worn", "at": [0, 0.7, 2.5, 40, "inf"]},
    "filtered": {"distribution": ["A", "B"], "at": [1, 3], "given": "past"},
    "rate": {"reward": "net", "at": [1.1, 30]},
    "rate so far": {"reward": "net", "at": 1.1, "given": "past"},
    "total": {"reward": "net", "during": [0.5, [1.5, 9]]},
    "jumps": {"transitions": "B", "during": [0, [2, "inf"]]},
    "reach": {"reach": "S == out", "during": [0.5, [0.5, 2, 20, "inf"]]},
    "life": {"time_until": "B == dead", "after": 1},
    "never": {"time_until": "B == worn and A == down"},
    "quantiles": {"time_until": "S == out", "after": 0.3, "quantiles": [0.01, 0.9]},
    "what if": {"probability": "S == out", "at": 2, "set": {"cover": 0.1}},
    "fit": {"log_likelihood": True},
}


def records(units, seed):
    """Histories that the model can explain, with ties, replacements and a changing covariate."""
    rng, rows = np.random.default_rng(seed), []
    for unit in range(units):
        a, b, time = 0, 0, 0.0
        rows += [(unit, 0.0, "A", "up", None, rng.integers(3)), (unit, 0.0, "B", "new", None, None)]
        for _ in range(rng.integers(7)):
            time, choice = time + rng.choice([0, 0.25, rng.exponential()]) + (time == 0) * 0.1, rng.random()
            load = rng.normal() if rng.random() < 0.3 else None
            if choice < 0.5:
                rows.append((unit, time, "A", ["up", "down"][a := 1 - a], None, load))
            elif choice < 0.85:
                rows.append((unit, time, "B", ["new", "worn"][b := 1 - b], None, load))
            else:
                rows.append((unit, time, "B", None, ["new"][b := 0], load))
    return pd.DataFrame(rows, columns=["id", "time", "node", "state", "do", "load"])


@pytest.fixture
def alone(monkeypatch):
    """The units that the batch left to the ordinary engine."""
    units, original = [], fleet._Piece._alone
    monkeypatch.setattr(fleet._Piece, "_alone", lambda self, unit: (units.append(unit), original(self, unit)))
    return units


@pytest.mark.parametrize(("visits", "relative"), [(False, False), (True, False), (True, True)])
def test_batches_agree_with_the_ordinary_engine(visits, relative, alone):
    actions = [{"at": 0.61, "set": {"mend": 5, "cover": 0.5}}, *[{"at": 1.83, "do": {"A": "up"}}] * visits]
    study = sojourn.Study({**MODEL, "queries": QUERIES, "actions": actions})
    table = records(8, seed=visits)
    together = run_fleet(study, table, visits=visits, relative=relative)
    assert not alone
    apart = run_fleet(study, table, visits=visits, relative=relative, representation="dense")
    assert len(alone) == 8
    assert set(together.fault) == set(apart.fault) == {""}
    finite = np.isfinite(apart.value)
    assert (together.value[~finite] == apart.value[~finite]).all()
    assert (abs(together.value - apart.value) <= together.error + apart.error)[finite].all()


def check_random_study(seed):
    """Its evidence holds for all units, so a unit with an empty row must get the study's own answers."""
    document = random_study(seed)
    plain = [o for o in document.get("evidence", []) if o.get("jumps") != "some"]
    study = sojourn.Study({**document, "evidence": plain})
    table = run_fleet(study, pd.DataFrame({"id": ["x"], "time": 0, "node": None, "state": None}))
    belief = study.belief()
    for name, query in study.queries.items():
        ours = table[table["query"] == name]
        try:
            answer = belief.ask(query)
        except sojourn.SojournError:
            assert (ours.fault != "").all()
        else:
            assert ours.value.to_numpy() == pytest.approx(np.ravel(answer.value), rel=1e-8, abs=1e-13)


def test_random_studies(alone):
    for seed in range(16):
        check_random_study(seed)
    assert len(alone) < 12


@pytest.mark.parametrize("visits", [False, True])
def test_batched_derivatives_agree_with_the_adjoint(visits, alone):
    names = ["fail", "mend", "cover", "effect", "load"]
    chosen = ("filtered", "rate", "total", "reach", "life", "what if", "fit")
    queries = {name: QUERIES[name] | {"sensitivity": names} for name in chosen}
    study = sojourn.Study({**MODEL, "queries": queries, "actions": [{"at": 0.61, "set": {"mend": 5}}]})
    table = records(3, seed=3).query("id > 0").assign(load=lambda rows: rows.id + 0.5)
    together = run_fleet(study, table, visits=visits)
    assert not alone
    apart = run_fleet(study, table, visits=visits, representation="dense")
    assert (abs(together.value - apart.value) <= together.error + apart.error).all()


def test_a_derivative_by_a_rate_of_zero_that_two_jumps_share():
    node = sojourn.delayed(range(3), sojourn.rate(0, 1, "wear"), sojourn.rate(1, 2, "wear"), sojourn.rate(2, 0, 1))
    query = {"probability": "X == 1", "at": 3, "sensitivity": ["wear"]}
    study = sojourn.Study({"parameters": {"wear": 0}, "nodes": {"X": node}, "queries": {"q": query}})
    answers = run_fleet(study, pd.DataFrame({"id": [1], "time": 0, "X": "0"}), visits=True)
    assert list(answers.value) == pytest.approx([0, 3])


def inspections(units, seed):
    """Visits at which each node may be seen, and some states are given as probabilities."""
    rng = np.random.default_rng(seed)
    cells = {"A": ["up", "down", "", "{up: 0.3, down: 0.7}"], "B": ["new|worn", "", "{new: 0.9, worn: 0.1}"]}
    columns = {node: rng.choice(texts, 4 * units) for node, texts in cells.items()}
    times = rng.uniform(1, 3, (units, 4)).cumsum(axis=1).ravel()
    return pd.DataFrame({"id": np.arange(units).repeat(4), "time": times, **columns})


def test_jeffreys_rule_is_fitted_for_all_units_at_once(alone):
    queries = {name: query for name, query in QUERIES.items() if "given" not in query and name != "fit"}
    study, table = sojourn.Study({**MODEL, "queries": queries}), inspections(5, seed=0)
    together = run_fleet(study, table, visits=True)
    assert not alone
    apart = run_fleet(study, table, visits=True, representation="dense")
    assert together.value.to_numpy() == pytest.approx(apart.value.to_numpy(), rel=1e-8, abs=0)

    last = table.groupby("id").tail(1).assign(B="{new: 0.25, worn: 0.75}")
    stated = sojourn.Study({**MODEL, "queries": {"worn": {"probability": "B == worn", "at": 0}}})
    answers = run_fleet(stated, pd.concat([table.drop(last.index), last]), visits=True, relative=True)
    assert answers.value.to_numpy() == pytest.approx(0.75, rel=1e-12)


def test_jeffreys_rule_is_refitted_for_a_filter_and_has_no_likelihood():
    study = sojourn.Study({**MODEL, "queries": {name: QUERIES[name] for name in ("filtered", "fit")}})
    table = inspections(2, seed=1).assign(A="{up: 0.3, down: 0.7}")
    together, apart = (run_fleet(study, table, visits=True, representation=how) for how in ("auto", "dense"))
    assert together.value.to_numpy() == pytest.approx(apart.value.to_numpy(), rel=1e-9, nan_ok=True)
    assert together.fault[together["query"] == "fit"].str.contains("likelihood").all()


def test_independent_parts_need_no_joint_states(alone):
    part = sojourn.delayed(["up", "down"], sojourn.rate("up", "down", "fail"))
    network = sojourn.Network({f"P{i}": part for i in range(12)}, parameters={"fail": 0.2})
    table = pd.DataFrame({"id": [1, 1, 2, 2], "time": [0, 1, 0, 1], **dict.fromkeys(network.states, "up")})
    table.loc[1, "P7"] = table.loc[3, "P8"] = "down"
    fitted = sojourn.fit(network, table, visits=True)
    assert fitted.parameters["fail"].value == pytest.approx(-np.log(22 / 24))

    study = sojourn.Study({**network.to_dict(), "queries": {"q": {"probability": "P0 == up and P7 == up", "at": 3}}})
    assert list(run_fleet(study, table, visits=True).value) == pytest.approx([0, np.exp(-0.8)])
    assert not alone
    table.loc[4] = [2, 2, *["up"] * 12]
    assert "'P8 is up at 2' is impossible" in run_fleet(study, table, visits=True).fault[1]


def test_long_records_are_cut_into_legs_without_loss(alone):
    queries = {"worn": {"probability": "B == worn", "at": [3, 150]}, "jumps": {"transitions": "B", "during": [9, 170]}}
    study = sojourn.Study({**MODEL, "queries": queries | {"fit": {"log_likelihood": True}}})
    paths = sojourn.simulate(study.network, 400, 2, rng=0).to_pandas()
    table = paths[(paths.node == "A") & ((paths.id == 0) | (paths.time < 20))]
    assert len(table) > 150
    together = run_fleet(study, table)
    assert not alone
    apart = run_fleet(study, table, representation="dense")
    assert together.value.to_numpy() == pytest.approx(apart.value.to_numpy(), rel=1e-9, abs=0)


def test_small_answers_stiff_rates_and_long_stays_keep_their_digits(alone):
    queries = {"down": {"probability": "SYS == down", "at": [1e-3, 3e9]}, "fit": {"log_likelihood": True}}
    study = sojourn.Study({**sojourn.example("spare").network.to_dict(), "queries": queries})
    brief = pd.DataFrame({"id": ["new", "new", "old", "old"], "time": [0, 1e-2, 0, 2e9], "SYS": "up", "B": "up"})
    together = run_fleet(study, brief)
    assert not alone
    apart = run_fleet(study, brief, representation="dense")
    assert together.value.to_numpy() == pytest.approx(apart.value.to_numpy(), rel=1e-10, abs=0)
    assert together.value.iloc[-1] < -1000


def test_units_that_no_batch_takes_and_bad_units_leave_the_others_alone():
    queries = {"worn": {"probability": "B == worn", "at": 2}}
    table = pd.DataFrame(
        [
            ("fine", 1, "B", "worn", 0),
            ("typo", 1, "B", "wrn", 0),
            ("risen", 1, "B", "dead", 0),
            ("risen", 2, "B", "new", 0),
            ("unsure", 2, "B", "{new: 0.25, worn: 0.75}", 0),
            ("overloaded", 1, "B", "new", 1e9),
        ],
        columns=["id", "time", "node", "state", "load"],
    )
    answers = run_fleet(sojourn.Study({**MODEL, "queries": queries}), table, visits=True).set_index("unit")
    own = sojourn.Study({**MODEL, "queries": queries, "evidence": [{"node": "B", "at": 1, "is": "worn"}]})
    assert answers.value["fine"] == pytest.approx(own.run()["worn"].value, rel=1e-12)
    assert answers.value["unsure"] == pytest.approx(0.75)
    assert answers.value.isna().tolist() == [False, True, True, False, True]
    assert answers.fault["typo"].startswith("unit typo, row 1: unknown state")
    assert answers.fault["risen"].startswith("unit risen, row 3: 'B is new at 2' is impossible")
    assert "the rate is inf" in answers.fault["overloaded"]


@pytest.mark.parametrize("representation", ["auto", "dense"])
def test_a_what_if_replaces_a_covariate_throughout(representation):
    query, table = {"probability": "A == down", "at": 9}, records(5, seed=3)
    what_if = sojourn.Study({**MODEL, "queries": {"q": query | {"set": {"load": 2}}}})
    expected = run_fleet(sojourn.Study({**MODEL, "queries": {"q": query}}), table.assign(load=2)).value.to_numpy()
    assert run_fleet(what_if, table, representation=representation).value.to_numpy() == pytest.approx(expected)


def test_units_may_start_as_seen():
    study = sojourn.Study({**MODEL, "queries": {"q": {"probability": "B == worn", "at": 0}}})
    table = pd.DataFrame({"id": [1], "time": 0, "B": "worn"})
    assert run_fleet(study, table).fault[0].endswith("--start seen")
    assert run_fleet(study, table, start="seen").value[0] == 1


def test_a_long_file_in_any_order_is_answered_piece_by_piece(tmp_path, monkeypatch):
    study, table = sojourn.Study({**MODEL, "queries": {"fit": {"log_likelihood": True}}}), records(60, seed=5)
    whole = run_fleet(study, table)
    table.sort_values("time", kind="stable").to_csv(tmp_path / "log.csv", index=False)
    monkeypatch.setattr("sojourn.records.tables.BLOCK_ROWS", 50)
    monkeypatch.setattr("sojourn.records.pieces.PIECE_UNITS", 16)
    pd.testing.assert_frame_equal(run_fleet(study, tmp_path / "log.csv"), whole, rtol=1e-12, atol=1e-13)


def test_the_command_writes_names_as_text_and_reports_bad_units(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sojourn.Study({**MODEL, "queries": {"@worn": {"probability": "B == worn", "at": 1}}}).save("study.yaml")
    (tmp_path / "log.csv").write_text("serial,time,B\n=1+1,1,worn\nb,1,rusty\n")

    def run(*flags):
        result = CliRunner().invoke(main, ["run", "study.yaml", "--records", "log.csv", "--id", "serial", *flags])
        assert result.exit_code == 2
        assert "log.csv:3: unit b: unknown state" in result.stderr
        return result.stdout

    assert run("--csv").splitlines()[1].startswith('"\'=1+1","\'@worn",,,,1,')
    assert json.loads(run("--json"))["results"][0]["unit"] == "=1+1"
    assert "=1+1" in run()
    run("-o", "out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    run("-o", "out.parquet")
    assert pd.read_parquet("out.parquet").value[0] == 1
