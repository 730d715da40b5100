"""Tables as evidence: every way of saving one record gives the same answers."""

import datetime
import json

import openpyxl
import pandas as pd
import pytest

import sojourn

NET = sojourn.Network(
    {
        "Pump": sojourn.delayed(["up", "down"], sojourn.matrix([[0, 0.1], [0.7, 0]])),
        "Seal": sojourn.delayed(["1", "2", "NA"], sojourn.matrix([[0, 0.2, 0.1], [0.3, 0, 0.4], [0.5, 0, 0]])),
        "Flow": sojourn.immediate(
            ["yes", "no"], sojourn.case("yes", when="Pump == up and Seal == 1"), sojourn.case("no")
        ),
    },
    time_unit="days",
)
CLEAN = "time,Pump,Seal\n0,up,1\n1.5,down,1\n14,down,NA\n20,down,NA\n"
MEANING = sojourn.Evidence().during(0, 1.5, Pump="up").during(1.5, 20, Pump="down").at(20, Pump="down", Seal="NA")
MEANING = MEANING.during(0, 14, Seal=1).during(14, 20, Seal="NA")


def likelihood(evidence):
    return NET.given(evidence).log_likelihood().value


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", **layout):
        (tmp_path / name).write_bytes(text.encode())
        return sojourn.read_evidence(NET, tmp_path / name, **layout)

    return read


def dated(*dates):
    return "date,Pump,Seal\n{},up,1\n{},down,1\n{},down,NA\n{},down,NA\n".format(*dates)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        'Pump log, "site B\n\n,,\n' + CLEAN.replace("\n1.5", "\n\n,,\n1.5") + "\n\n",
        CLEAN.upper().replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        'note,Seal,t,Pump\n"two\nlines",1.0,0,up\n,,"1,5",down\n,NA,14\n,,20\n',
        "time,Pump,Seal\n20,down,NA\n14,down,NA\n1.5,down,1\n0,up,1\n",
        "Time,Node,State\n14,seal,NA\n0,Pump,up\n1.5,Pump,down\n0,Seal,1\n20,Pump,down\n",
        "time,node,from,to,state\n1.5,Pump,up,down,\n14,Seal,1,NA,\n20,Pump,,,down\n",
        "IdSample,time,var,state\n0,0,Pump,up\n0,0,Seal,1\n0,1.5,Pump,up\n0,14,Seal,1\n0,20,Pump,down\n0,20,Seal,NA\n",
        "Date,Time,Pump,Seal\n20/02/2024,8:30,up,1\n21/02/2024,20:30,down,1\n5/3/2024,8:30,,NA\n11/3/2024,08:30:00\n",
        dated("2024-02-20", "2024-02-21T13:00+01:00", "2024-03-05", "2024-03-11 00:00:00"),
        dated("20/02/2024", "21/02/2024 12:00", "05/03/2024", "11/03/2024"),
        dated("20.02.2024", "21.02.2024 12:00", "05.03.2024", "11.03.2024"),
        dated("2/20/24", "2/21/24 12:00 PM", "3/5/24", "3/11/24"),
        dated("20 Feb 2024", "21 February 2024 12:00", "5-Mar-2024", '"Mar 11, 2024"'),
    ],
)
def test_spellings_of_one_log(read, text):
    assert likelihood(read(text)) == pytest.approx(likelihood(MEANING), rel=1e-12)


def test_other_containers(tmp_path):
    frame = pd.DataFrame({"time": [0, 1.5, 14, 20], "Pump": ["up", "down", None, None], "Seal": [1, 1, "NA", None]})
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    for row in [["Pump log"], [], list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]:
        (book["log"] if "log" in book else book.create_sheet("log")).append(row)
    book.save(tmp_path / "log.xlsx")
    frame.astype({"Seal": "string"}).to_parquet(tmp_path / "log.parquet")
    elapsed = frame.assign(time=pd.to_timedelta(frame.time, unit="D"))
    stamped = elapsed.assign(time=elapsed.time + pd.Timestamp("2020-01-01")).set_index("time")
    for source in (frame, elapsed, stamped, tmp_path / "log.xlsx", tmp_path / "log.parquet"):
        assert likelihood(sojourn.read_evidence(NET, source)) == pytest.approx(likelihood(MEANING), rel=1e-12)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in [
        ["unit", "date", "time", "Pump", "Seal"],
        ["P-1", datetime.date(2024, 2, 20), datetime.time(6), "up", 1],
    ]:
        sheet.append(row)
    for month, day, hour, *states in (2, 21, 18, "down"), (3, 5, 6, None, "NA"), (3, 11, 6):
        sheet.append([None, datetime.datetime(2024, month, day), datetime.time(hour), *states])
    sheet.merge_cells("A2:A5")
    book.save(path := tmp_path / "log.xlsx")
    assert likelihood(sojourn.read_evidence(NET, path)) == pytest.approx(likelihood(MEANING), rel=1e-12)
    sheet["D3"] = "#REF!"
    book.save(path)
    with pytest.raises(sojourn.InputError, match=r"log.xlsx:3: .*unknown state '#REF!'"):
        sojourn.read_evidence(NET, path)


def test_a_record_that_begins_in_a_later_state_is_told_how(read):
    with pytest.raises(sojourn.InputError, match="start: seen"):
        likelihood(read("time,Pump\n0,down\n2,down\n"))
    assert likelihood(read("time,Pump\n0,down\n2,down\n", start="seen")) == pytest.approx(-1.4)


def test_numbers_keep_their_value_beside_decimal_commas():
    seen = sojourn.read_evidence(NET, pd.DataFrame({"time": [1.234, "2,5", "1.000,5"], "Pump": "up"}), visits=True)
    assert [float(entry["at"]) for entry in seen.to_dict()["evidence"]] == [1.234, 2.5, 1000.5]


def test_every_kind_of_evidence_has_a_table_form(read):
    table = pd.DataFrame(
        [
            {"at": 1, "node": "Seal", "is": "1|2"},
            {"at": 1, "until": 2, "node": "Pump", "is": "up"},
            {"at": 3, "node": "Pump", "to": "down"},
            {"at": 4, "until": 5, "node": "Seal", "from": "1", "to": "2"},
            {"at": 5, "until": 6, "node": "Pump", "jumps": "none"},
            {"at": 6, "until": 7, "node": "Seal", "is_not": "[1, 2]"},
            {"at": 8, "node": "Pump", "is": "{up: 0.3, down: 0.7}"},
            {"at": 9, "node": "Flow", "likelihood": "{yes: 0.9, no: 0.2}"},
            {"at": 9.5, "do": "Pump=up, Seal=1", "when": "Flow == no"},
        ]
    )
    expected = sojourn.Evidence().at(1, Seal=[1, 2]).during(1, 2, Pump="up").observe("Pump", at=3, to="down")
    expected = expected.observe("Seal", during=(4, 5), from_=1, to=2).observe("Pump", during=(5, 6), jumps="none")
    expected = expected.observe("Seal", during=(6, 7), is_not=[1, 2]).at(8, Pump={"up": 0.3, "down": 0.7})
    expected = expected.observe("Flow", at=9, likelihood={"yes": 0.9, "no": 0.2})
    expected = expected.act(9.5, do={"Pump": "up", "Seal": 1}, when="Flow == no")
    ours, theirs = (
        NET.given(seen).distribution(["Pump", "Seal"], at=range(12)).value
        for seen in (read(table.to_csv(index=False)), expected)
    )
    assert ours == pytest.approx(theirs, rel=1e-9)


@pytest.mark.parametrize(
    ("tied", "apart"),
    [
        ("2,Pump,down\n2,Seal,2", "1.9999999999,Pump,down\n2,Seal,2"),
        ("2,Seal,2\n2,Seal,NA", "1.9999999999,Seal,2\n2,Seal,NA"),
        ("0,Seal,2\n0,Pump,down", "1e-11,Seal,2\n2e-11,Pump,down"),
        ("2,Pump,down\n2,Pump,,up\n2,Pump,down", "1.9999999998,Pump,down\n1.9999999999,Pump,,up\n2,Pump,down"),
        (
            "0,Flow,yes\n2,Pump,down\n2,Seal,2\n2,Flow,no",
            "0,Flow,yes\n1.9999999999,Flow,no\n1.9999999999,Pump,down\n2,Seal,2",
        ),
        (
            "0,Flow,yes\n2,Pump,down\n2,Flow,no\n2,Pump,,up\n2,Flow,yes",
            "1.9999999999,Pump,down\n2,Pump,,up",
        ),
    ],
)
def test_tied_rows_happen_in_order(read, tied, apart):
    first, second = (read(f"time,node,state,do\n0,Pump,up\n0,Seal,1\n{rows}\n3\n") for rows in (tied, apart))
    assert likelihood(first) == pytest.approx(likelihood(second), rel=1e-9)


def test_visits_gaps_and_exact_entries(read):
    visits = sojourn.Evidence().at(1, Seal=2).observe("Seal", at=3, to="NA").at(4, Seal="NA")
    seen = read("time,Seal\n1,2\n2,\n3,NA\n4,NA\n", visits=True, exact_entry={"seal": "NA"})
    assert likelihood(seen) == pytest.approx(likelihood(visits))
    gap = sojourn.Evidence().during(0, 1, Pump="up").at(5, Pump="down")
    assert likelihood(read("time,Pump\n0,up\n1,?\n5,down\n")) == pytest.approx(likelihood(gap))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dated("01/02/2024", "02/02/2024", "03/02/2024", "04/02/2024"), r"log.csv:2: .*--dates"),
        (dated(45342, 45343.5, 45356, 45362), "day numbers"),
        ("id,time,Pump\np1,0,up\nP1,1,down\n", "log.csv:3: unit P1: .*letter case"),
        ("time;Pump\n1.234;up\n", r"log.csv:2: .*decimals or thousands"),
        ("id,time,Pump\nx,0,up\n\nx,2,dwn\n", r"log.csv:4: unit x: unknown state 'dwn' of Pump; did you mean 'down'"),
        ("time,Pump\n0,up\nsoon,down\n5,up\n", r"log.csv:3: expected a number in the column 'time', not 'soon'"),
        ("time,Pump\n-1,up\n", "before time 0"),
        ("time,Pump\n0,up\n1,5,down\n", "log.csv:3: this row has more cells"),
        ("hours,Pump\n0,up\n", "--time"),
        ("time,Motor\n0,up\n", "no column holds states"),
        ("time,Seal,Pomp\n0,1,up\n", "'Pomp' is nearly the node 'Pump'"),
        ("id,time,Pump\nx,0,up\n,1,down\n", "log.csv:3: unit x: the column 'id' is empty"),
        ('time,Pump\n0.5,up\n0.7,up\n0.9,up\n"1,2345",down\n', "log.csv:5: expected a number"),
        ("time,Pump,Pump\n0,up,up\n", "two columns"),
        ("serial,time,Pump\na,0,up\na,1,down\nb,0,up\n", r"log.csv:4: .*--id"),
        ("serial,time,Pump\na,3,up\na,5,down\nb,1,up\nb,4,up\n", "say --id 'serial'"),
        ("serial,time,node,state\na,3,Pump,up\na,5,Seal,2\nb,1,Pump,up\nb,4,Pump,up\n", "say --id 'serial'"),
        ("id,time,Pump\na,0,up\nb,0,up\n", "--records"),
        ("Patient_ID,time,Pump\na,1,up\nb,2,up\n", "--records"),
        ("", "empty"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(sojourn.InputError, match=message):
        read(text)


def test_a_study_names_a_table(tmp_path):
    (tmp_path / "log.csv").write_text("id,time,Seal\nS-7,0,1\nS-7,2,NA\nS-7,3,2\n")
    document = {**NET.to_dict(), "queries": {"fit": {"log_likelihood": True}}}
    (path := tmp_path / "study.json").write_text(json.dumps({**document, "evidence": "log.csv"}))
    with pytest.raises(sojourn.InputError, match=r"log.csv:4: unit S-7: .*impossible"):
        sojourn.Study.load(path).run()
    path.write_text(json.dumps({**document, "evidence": {"table": "log.csv", "visits": True}}))
    expected = likelihood(sojourn.Evidence().at(2, Seal="NA").at(3, Seal=2))
    assert sojourn.Study(sojourn.Study.load(path).to_dict()).run()["fit"].value == pytest.approx(expected)


def test_units_mingled_under_an_unknown_heading_are_not_read_as_one(read):
    table = pd.DataFrame({"Asset": list("abab"), "time": [1, 2, 3, 4], "Pump": ["up", "down", "up", "up"]})
    study = sojourn.Study(NET.to_dict() | {"queries": {"fit": {"log_likelihood": "true"}}})
    with pytest.raises(sojourn.InputError, match="--id 'Asset'"):
        sojourn.run_fleet(study, table, visits=True)
    assert len(sojourn.run_fleet(study, table, visits=True, id="Asset")) == 2
    text = table.to_csv(index=False)
    with pytest.raises(sojourn.InputError, match="--id 'PTNUM'"):
        read(text.replace("Asset", "PTNUM"), visits=True)
    alone = read(table.drop(columns="Asset").to_csv(index=False), visits=True)
    assert likelihood(read(text.replace("Asset", "Technician"), visits=True)) == likelihood(alone)
