"""Maintenance logs of fault trees: what their rows mean, and the diagnosis that follows."""

import math

import pandas as pd
import pytest

import sojourn
from sojourn import FaultTree, InputError
from sojourn.trees import diagnosis, orders

PAIR = "toplevel T; T or G C; G and A B; A lambda=0.3; B lambda=0.5; C lambda=0.2;"


@pytest.fixture
def diagnosed(tmp_path):
    def diagnose(text, log, time_unit=None, **layout):
        (tmp_path / "tree.dft").write_text(text)
        (tmp_path / "log.csv").write_text(log.replace(" / ", "\n"))
        tree = FaultTree.load(tmp_path / "tree.dft", time_unit=time_unit)
        return tree.diagnose(tree.read_evidence(tmp_path / "log.csv", **layout), mission_time=9, most=3)

    return diagnose


@pytest.mark.parametrize(
    ("log", "options"),
    [
        ("time,part,status / 1,A,replaced / 3,T,failed", {}),
        ("time,part,status / 3,G,ok / 3,T,overhauled / 3,T,failed / 1,A,fixed", {}),
        (
            "ID,Date,Component name,Action taken / 1,2024-01-01,T,installed / "
            "2,2024-01-03,a,Repaired. / 3,2024-01-07,T,down",
            {"time_unit": "48 hours"},
        ),
        (
            "Date;Item;Result;Work done;Work order / 07.01.2024;T;NOK;-;8 / 03.01.2024;A;;checked and replaced;7",
            {"time_unit": "2 d", "origin": "2024-01-01"},
        ),
    ],
)
def test_a_log_gives_the_causes_of_a_closed_form(diagnosed, log, options):
    a1, a2, b1, b2 = (-math.expm1(-rate * time) for rate in (0.3, 0.5) for time in (1, 2))
    b_down = b1 * (1 - a1) + (1 - b1) * b2  # With no outage before A's replacement.
    b_up = (1 - b1) * (1 - b2)
    weights = {"A": 0.3 * (1 - a2) * b_down, "B": 0.5 * a2 * b_up, "C": 0.2 * (b_up + (1 - a2) * b_down)}
    truth = {event: weight / sum(weights.values()) for event, weight in weights.items()}
    assert diagnosed(PAIR, log, **options)["culprits"]["cause"] == pytest.approx(truth)


def test_what_is_found_after_a_failure_bears_on_its_cause(diagnosed):
    causes = diagnosed(PAIR, "time,part,status / 1,T,failed / 2,C,ok")["culprits"]["cause"]
    a, b = 0.3 / math.expm1(0.3), 0.5 / math.expm1(0.5)
    assert causes == pytest.approx({"A": a / (a + b), "B": b / (a + b), "C": 0})


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("time,part,status / 1,A,ok / 2,C,failed / 3,B,ok", r"log.csv:3: the tree cannot explain .* for C\."),
        ("time,part,status / 1,T,failed / 2,T,repaired", "log.csv:3: the tree cannot explain"),
        ("time,part,status / 1,A,greased", "log.csv:2: 'greased' does not say"),
        ("time,part,status / 1,A,ok & failed", "both up and down"),
        ("time,part,status / 1,Z,ok", "unknown component 'Z'"),
        ("time,part,remark / 1,A,ok", "needs a column 'status'"),
        ("date,part,status / 2024-01-01,A,ok", "does not say when the system was new"),
        ("date,time,part,status / 2024-01-01,2,A,ok", "say with --time which"),
        ("time,asset,part,status / 1,x,A,ok / 2,y,A,ok", "several systems"),
    ],
)
def test_a_log_that_is_unclear_is_refused(diagnosed, log, message):
    with pytest.raises(InputError, match=message):
        diagnosed(PAIR, log, "day")


@pytest.mark.parametrize(
    "log",
    [
        "1,A,failed / 1.5,A,replaced / 2,T,failed / 2.2,D,ok",
        "1,T,failed / 1,P,failed and replaced / 1,P,ok / 1,T,restarted / 1.5,C,failed / 2,B,ok",
        "1,T,failed / 1.2,T,overhauled / 1.5,T,failed / 1.7,G,replaced / 1.7,E,replaced / 1.7,T,restarted",
        "1,T,failed / 1.5,T,restarted / 2,T,failed",
    ],
)
def test_a_diagnosis_in_series_is_that_of_the_whole(diagnosed, log, monkeypatch):
    text = "toplevel T; T or G P E; G wsp A B; P pand C D; A lambda=0.3 phases=2; B lambda=0.5 dorm=0.5;"
    text += "C lambda=0.4; D lambda=0.6 prob=0.1; E lambda=0.1 repair=1;"
    monkeypatch.setattr(orders, "MAX_UNFOLDED", 300)
    whole = diagnosed(text, f"time,part,status / {log}")
    monkeypatch.setattr(diagnosis, "WORTH_SPLITTING", 0)
    monkeypatch.delattr(diagnosis.Diagnosis, "verdicts")
    split = diagnosed(text, f"time,part,status / {log}")
    assert split["down"].value == pytest.approx(whole["down"].value, rel=1e-7)
    assert not whole.omitted
    for name, table in whole.tables.items():
        for column in table.columns[1:]:
            assert split[name][column] == pytest.approx(table[column], rel=1e-7), (name, column)


def test_a_replacement_after_every_examined_history_leaves_no_orders(diagnosed, monkeypatch):
    monkeypatch.setattr(orders, "MAX_UNFOLDED", 300)
    text = "toplevel T; T or G H K; G wsp A B; H or C D; K and E F; X fdep E F; A lambda=0.42 phases=2;"
    text += "B lambda=0.34 dorm=0.5; C lambda=0.15; D lambda=0.23 phases=2; E lambda=0.35; F lambda=0.33;"
    log = "time,part,status / 0.5,T,failed / 0.5,K,replaced / 0.5,T,restarted / 1.5,E,replaced / 1.8,D,ok / "
    report = diagnosed(text, log + "2.1,T,failed / 2.1,H,failed and replaced / 2.1,H,ok / 2.1,T,restarted")
    assert report["orders"].rows == []
    assert "hold a probability of 1 in all" in report.notes[0]


def test_a_table_of_nodes_and_states_is_still_records(tmp_path):
    (tmp_path / "tree.dft").write_text(PAIR)
    tree, table = (
        FaultTree.load(tmp_path / "tree.dft"),
        pd.DataFrame({"time": [1], "node": "A", "state": "up", "part": 7}),
    )
    assert tree.read_evidence(table).to_dict() == sojourn.read_evidence(tree.network, table).to_dict()


def test_a_study_adds_rewards_to_a_tree(tmp_path):
    (tmp_path / "tree.dft").write_text(PAIR)
    study = "model: tree.dft\nrewards: {cost: [{node: C, amount: 10}]}\nqueries: {cost: {reward: cost, during: [0, 2]}}"
    (tmp_path / "study.yaml").write_text(study)
    assert sojourn.Study.load(tmp_path / "study.yaml").run()["cost"].value == pytest.approx(-10 * math.expm1(-0.4))
