"""Maintenance logs of fault trees: what their rows mean, and the diagnosis that follows."""

import math
from itertools import permutations

import pandas as pd
import pytest

import sojourn
from sojourn import FaultTree, InputError
from sojourn.trees import diagnosis, orders

PAIR = "toplevel T; T or G C; G and A B; A lambda=0.3; B lambda=0.5; C lambda=0.2;"


@pytest.fixture
def read(tmp_path):
    def read(text, log, time_unit=None, **layout):
        (tmp_path / "tree.dft").write_text(text)
        (path := tmp_path / ("log.yaml" if log.startswith("[") else "log.csv")).write_text(log.replace(" / ", "\n"))
        tree = FaultTree.load(tmp_path / "tree.dft", time_unit=time_unit)
        return tree, tree.read_evidence(path, **layout)

    return read


@pytest.fixture
def diagnosed(read):
    def diagnose(*arguments, **layout):
        tree, evidence = read(*arguments, **layout)
        return tree.diagnose(evidence, mission_time=9, most=3)

    return diagnose


@pytest.fixture
def down(read):
    def chance(text, rows, element, at):
        tree, evidence = read(text, f"time,part,status / {rows}")
        return tree.network.given(evidence).probability(f"{element} == down", at=at).value

    return chance


@pytest.mark.parametrize(
    ("log", "options"),
    [
        ("time,part,status / 1,A,replaced / 3,T,failed", {}),
        ("time,part,status,Work performed / 1,A,,replaced / 3,T,failed,", {}),
        ("time,part,Seen,,Comments / 1,A,,replaced,all replaced / 3,T,failed,,replacement ordered", {}),
        (
            "Date,Time,Part,Status / 2024-01-01,22:00,T,new / 2024-01-01,23:00,A,replaced / 2024-01-02,1:00,T,failed",
            {"time_unit": "hour"},
        ),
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


def test_the_work_of_one_time_is_done_together_in_any_order(down):
    text = "toplevel T; T and A B; D fdep X A; A lambda=0.3; B lambda=0; X lambda=0.2;"
    for rows in permutations(["1,X,failed & replaced", "1,A,replaced", "1,A,failed"]):
        assert down(text, " / ".join(rows), "A", 2) == pytest.approx(-math.expm1(-0.5))


def test_a_part_is_not_down_beyond_its_renewal(down):
    text = "toplevel T; T and G C; G and A B; A lambda=0.3; B lambda=0.5; C lambda=0;"
    for rows in "1,A,replaced / 1,A,failed", "1,A,ok / 1,A,failed & replaced", "0.5,A,failed / 1,G,replaced":
        assert down(text, f"{rows} / 3,A,replaced", "A", 2) == pytest.approx(-math.expm1(-0.3))


@pytest.mark.parametrize("outage", ["2,G,replaced", "1.5,C,replaced / 1.5,T,still down / 2,G,replaced"])
def test_a_second_failure_needs_no_restart(diagnosed, outage):
    log = f"time,part,status / 1,T,failed / {outage} / 4,T,failed"
    a, b = (math.exp(-2 * rate) for rate in (0.3, 0.5))
    weights = {"A": 0.3 * a * (1 - b), "B": 0.5 * b * (1 - a), "C": 0.2 * (a + b - a * b)}
    truth = {event: weight / sum(weights.values()) for event, weight in weights.items()}
    assert diagnosed(PAIR, log)["culprits"]["cause"] == pytest.approx(truth)


REPAIRED = "toplevel T; T or A; A lambda=0.3 repair=2;"


def test_the_top_is_down_until_its_restart(down):
    assert down(REPAIRED, "1,T,failed / 5,T,running", "T", [0.5, 2, 4.9, 5]) == pytest.approx([0, 1, 1, 0])
    assert down(REPAIRED, "1,T,failed / 5,A,failed", "T", 3) == pytest.approx(1)


def test_between_two_failures_there_is_just_one_repair(down):
    # The repair at s has a density in proportion to exp(-2 s) exp(0.3 s).
    truth = [1 - math.expm1(-1.7 * (time - 1)) / math.expm1(-1.7 * 4) for time in (2, 4)]
    assert down(REPAIRED, "1,T,failed / 5,T,failed", "T", [2, 4]) == pytest.approx(truth)


def test_orders_that_do_not_fit_are_a_note(diagnosed, monkeypatch):
    monkeypatch.setattr(orders, "MAX_STATES", 2)
    report = diagnosed(PAIR, "time,part,status / 1,T,failed")
    assert not report.omitted
    assert "Orders are not ranked" in report.notes[0]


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
        ("date,time,part,status / 2024-01-01,8:00,T,new / 2024-01-01,,A,ok", "csv:3: other rows of this date"),
        ("time,part,status,job / 1,A,failed,replacement of seal", "csv:2: .* column 'job' may be work"),
        ("time,part,status,comments / 1,A,failed,replaced", "column 'comments' may be work"),
        ("time,part,status,Replaced? / 1,A,ok,no / 2,A,failed,x", "csv:3: 'x' in the column"),
        ("time,part,status / 1,T,failed / 2,T,failed", "csv:3: T may be still down here"),
        ("time,part,status / 1,T,failed / 2,C,replaced / 3,T,down", "csv:4: T may be still down here"),
        ("time,part,status / 1,T,failed / 2,C,replaced / 3,A,replaced / 4,T,failed", "csv:3: .* only after later"),
        ("time,part,status / 1,T,failed / 2,C,replaced / 3,A,ok", "csv:3: .* whether it ran again"),
        ("time,part,status / 1,T,failed / 1,C,replaced / 1,T,ok / 1,T,failed", "csv:5: T restarts and then fails"),
        ("time,part,status / 1,T,still down", "does not say when it failed"),
        ("time,asset,part,status / 1,x,A,ok / 2,y,A,ok", "several systems"),
    ],
)
def test_a_log_that_is_unclear_is_refused(diagnosed, log, message):
    with pytest.raises(InputError, match=message):
        diagnosed(PAIR, log, "day")


@pytest.mark.parametrize(
    ("repair", "log"),
    [
        (0, "1,A,failed / 1.5,A,replaced / 2,T,failed / 2.2,D,ok"),
        (1, "1,T,failed / 1,P,failed and replaced / 1,P,ok / 1,T,restarted / 1.5,C,failed / 2,B,ok"),
        (0, "1,T,failed / 1.2,T,overhauled / 1.5,T,failed / 1.7,G,replaced / 1.7,E,replaced / 1.7,T,restarted"),
        (0, "1,T,failed / 1.2,G,replaced / 2,T,failed"),
        (
            1,
            "[{node: T, during: [0, 1], is: up}, {node: T, at: 1, to: down}, "
            "{node: T, during: [1.5, 2], is: up}, {node: T, at: 2, to: down}, {node: D, at: 2.2, is: up}]",
        ),
    ],
)
def test_a_diagnosis_in_series_is_that_of_the_whole(diagnosed, repair, log, monkeypatch):
    log = log if log.startswith("[") else f"time,part,status / {log}"
    text = "toplevel T; T or G P E; G wsp A B; P pand C D; A lambda=0.3 phases=2; B lambda=0.5 dorm=0.5;"
    text += f"C lambda=0.4; D lambda=0.6 prob=0.1; E lambda=0.1 repair={repair};"
    monkeypatch.setattr(orders, "MAX_UNFOLDED", 300)
    whole = diagnosed(text, log)
    monkeypatch.setattr(diagnosis, "WORTH_SPLITTING", 0)
    monkeypatch.delattr(diagnosis.Diagnosis, "verdicts")
    split = diagnosed(text, log)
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


def test_a_column_of_technicians_does_not_name_systems(tmp_path):
    (tmp_path / "t.dft").write_text("toplevel Top; Top and A B; A lambda=1; B lambda=2;")
    tree, rows = sojourn.FaultTree.load(tmp_path / "t.dft"), ["1,A,ok", "2,A,failed", "3,Top,failed"]
    (tmp_path / "plain.csv").write_text("\n".join(["time,component,status", *rows]))
    signed = (f"{row},{who}" for row, who in zip(rows, ["T1", "T2", "T1"], strict=True))
    (tmp_path / "signed.csv").write_text("\n".join(["time,component,status,technician", *signed]))
    assert tree.read_evidence(tmp_path / "signed.csv").to_dict() == tree.read_evidence(tmp_path / "plain.csv").to_dict()
