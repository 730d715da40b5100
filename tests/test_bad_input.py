"""Faults are all reported at once, each with its place and cause, and the stated limits hold."""

import copy
import os
import random

import pytest
from random_studies import random_study

import sojourn
from sojourn import files
from sojourn.document import yaml

MODEL = """\
parameters: {lam: 0.5}
nodes:
  Pump:
    states: [up, down]
    rates:
      - {from: up, to: down, rate: lam}
"""


@pytest.fixture
def faults_in(tmp_path):
    def faults(content):
        path = tmp_path / "study.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with pytest.raises(sojourn.InputError) as caught:
            sojourn.Study.load(path).run()
        return caught.value.faults

    return faults


def test_every_fault_comes_at_once_with_its_line_and_a_near_miss(faults_in):
    faults = faults_in(
        MODEL
        + """\
      - {from: down, to: upp, rate: 1}
      - {from: down, to: up, rate: lamb, wen: Pump == down}
evidense:
  - {node: Pmp, at: -1, is: up}
actions:
  - {at: 1, set: {lan: 2}}
queries:
  a: {probability: Pump == dwn, at: 1}
  a: {probability: Pump == up, at: 1}
  b: {time_in: Pump = up, during: [2, 1]}
engine: exatc
"""
    )
    wanted = [(7, "'up'?"), (8, "'lam'?"), (8, "'when'?"), (9, "'evidence'?"), (10, "'Pump'?"), (10, "negative")]
    wanted += [(12, "'lam'?"), (14, "'down'?"), (15, "repeated"), (16, "'=='?"), (16, "earlier time"), (17, "'exact'?")]
    assert [w for w in wanted if not any(f.place.line == w[0] and w[1] in f.message for f in faults)] == []
    assert len(faults) == len(wanted)
    assert all(fault.place.file.endswith("study.yaml") for fault in faults)


def query(text):
    return f"{MODEL}queries:\n  q: {text}\n"


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}, *a{i}]\n" for i in range(30))
CASES = {
    "the file is empty": "# nothing\n",
    "expected a mapping": "- 1\n",
    "second YAML document": MODEL + "---\n" + MODEL,
    "Line 2 holds a no-break space": MODEL.replace("nodes:", "name:\xa0x\nnodes:"),
    "Line 1 is a Markdown fence": f"```yaml\n{MODEL}```\n",
    r"did you mean '\xa0down'": MODEL.replace("up, down", "up,\xa0down"),
    "Line 3 is indented with a tab": MODEL.replace("  Pump", "\tPump"),
    "save it as UTF-8": MODEL.replace("Pump", "Größe").encode("cp1252"),
    "this is format 2": "format: 2\nfuture: 1\n",
    "name one another": "model: study.yaml\n",
    "cannot read": "model: missing.yaml\n",
    "decimals with a point": MODEL.replace("{lam: 0.5}", "\n  lam: 0,5"),
    "the rate is -0.5": MODEL.replace("rate: lam", "rate: -lam"),
    "the rate is inf": MODEL.replace("rate: lam", "rate: 1 / lam") + "set: {lam: 0}\n",
    "never add up": MODEL + "      - {from: up, to: down, rate: 1}\n",
    "is impossible": MODEL + "evidence: [{node: Pump, at: 1, is: down}, {node: Pump, at: 2, is: up}]\n",
    "nested more than 32": "nodes: " + "[" * 100,
    "aliases repeat more than": BOMB,
    "nested more than 50": query(f"{{mean: {'(' * 5000}1{')' * 5000}, at: 1}}"),
    "longer than the limit": query(f"{{mean: {'1+' * 500_000}1, at: 1}}"),
    "more than 32 nodes": query(f"{{distribution: [{'Pump, ' * 33}], at: 1}}"),
    "points from 2 to 1,000,000": query("{mean: 1, at: {from: 0, to: 1, points: 1e12}}"),
    "too large for a floating-point": query("{mean: 1, at: 1e999}"),
}


@pytest.mark.parametrize("cause", CASES)
def test_the_cause_is_named(faults_in, cause):
    (fault,) = faults_in(CASES[cause])
    assert cause in fault.message
    assert fault.place.line


def test_the_limits_on_size(faults_in, monkeypatch):
    assert "larger than the limit of 32 MiB" in faults_in(b"#" * (files.MAX_FILE_BYTES + 1))[0].message
    monkeypatch.setattr("sojourn.api.reading.MAX_ANSWER_SIZE", 5)
    (fault,) = faults_in(MODEL + "queries: {a: &q {mean: 1, at: [1, 2, 3]}, b: *q, c: *q}")
    assert (fault.place.path, "more than 5 times" in fault.message) == ("queries.b", True)
    monkeypatch.setattr(yaml, "MAX_VALUES", 10)
    assert "more than 10 values" in faults_in(MODEL)[0].message


def test_a_flood_of_faults_is_cut_short(faults_in):
    faults = faults_in(MODEL + "evidence:\n" + "  - {node: Pmp, at: 1, is: up}\n" * 500)
    assert (len(faults), faults[-1].message) == (101, "stopped after 100 faults")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "model.yaml").write_text(MODEL.replace("Pump", "Größe"), encoding, newline="\r\n")
    assert sojourn.load(tmp_path / "model.yaml").states == {"Größe": ("up", "down")}


def slots(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from slots(value[key])


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_study_is_answered_or_refused_and_never_crashes(seed):
    dice, original, refused = random.Random(seed), random_study(seed), 0
    junk = ["", [], {}, [[]], "x", -1, 0, "inf", "nan", "1/0", {"x": "y"}, [1, 2], None, 1e-320]
    for _ in range(30):
        study = copy.deepcopy(original)
        (holder, key), (other, other_key) = dice.sample(list(slots(study)), 2)
        holder[key] = dice.choice([dice.choice(junk), copy.deepcopy(other[other_key])])
        if dice.random() < 0.2:
            del holder[key]
        try:
            damaged = sojourn.Study(study)
            damaged.describe()
            damaged.run()
        except sojourn.SojournError:
            refused += 1
    assert refused


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "model.yaml").write_text(MODEL)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(sojourn.InputError, match="No space left"):
        sojourn.load(path).save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == (MODEL, [path])


@pytest.mark.parametrize(
    ("limit", "name", "text"),
    [("galileo.MAX_WORDS", "tree.dft", "a;" * 9), ("elements.MAX_ELEMENTS", "net.pnml", "<pnml>" + "<a/>" * 9)],
)
def test_the_limits_on_trees_and_nets(tmp_path, monkeypatch, limit, name, text):
    monkeypatch.setattr(f"sojourn.formats.{limit}", 5)
    (tmp_path / name).write_text(text)
    with pytest.raises(sojourn.InputError, match="more than 5 "):
        sojourn.load(tmp_path / name)
