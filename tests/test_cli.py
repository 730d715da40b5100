"""The command: its outputs, its exit statuses, and how it stops."""

import csv
import io
import json
import math
import os
import signal
import subprocess
import sys
from functools import partial

import pytest
from click.testing import CliRunner

from sojourn import progress
from sojourn.cli.main import main

STUDY = """\
nodes:
  A:
    states: [up, down]
    rates: [{from: up, to: down, rate: 0.5}]
evidence: [{node: A, at: 1, is: up}]
queries:
  "[bold]works\\e": {probability: A == up, at: 3}
  =states: {distribution: A, at: [3, inf]}
  never: {time_until: A == up, after: 2}
"""
WORKS = math.exp(-1)
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and named pipes")


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "study.yaml").write_text(STUDY)
    return path


def sojourn(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def process(*arguments):
    command = [sys.executable, "-m", "sojourn", *arguments]
    # A shell's background job ignores interrupts, and so would this child.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=heed)


def test_tables_show_names_as_text():
    result = sojourn("run", "study.yaml")
    assert (result.exit_code, result.stderr) == (0, "")
    assert "[bold]works\\x1b: P(A == up)" in result.stdout
    assert f"{WORKS:.9g}" in result.stdout


def test_json():
    results = json.loads(sojourn("run", "study.yaml", "--json").stdout)["results"]
    assert results["=states"]["value"] == [pytest.approx({"up": WORKS, "down": 1 - WORKS}), {"up": 0, "down": 1}]
    assert results["=states"]["error"][0].keys() == {"up", "down"}
    assert (results["never"]["value"], results["never"]["engine"]) == ("inf", "exact")


def test_csv_has_a_row_for_each_number_and_no_formula():
    rows = list(csv.DictReader(io.StringIO(sojourn("run", "study.yaml", "--csv").stdout)))
    assert [(row["query"], row["time"], row["state"]) for row in rows[2:4]] == [
        ("'=states", "3", "A == down"),
        ("'=states", "inf", "A == up"),
    ]
    assert [float(row["value"]) for row in rows] == pytest.approx([WORKS, WORKS, 1 - WORKS, 0, 1, math.inf])


def test_check_shows_the_study_as_understood():
    result = sojourn("check", "study.yaml")
    assert result.exit_code == 0
    assert all(line in result.stdout for line in ["up -> down at rate 0.5", "A is up at 1", "No faults found."])


@pytest.mark.parametrize("command", ["run", "check"])
def test_impossible_evidence_is_bad_input(study, command):
    study.write_text(STUDY.replace("at: 1, is: up", "at: 0, is: down"))
    result = sojourn(command, "study.yaml")
    assert result.exit_code == 2
    assert result.stderr.startswith("study.yaml:5: evidence[0]: 'A is down at 0' is impossible")


@pytest.mark.parametrize("target", ["other.json", "other.yml"])
def test_converting_changes_no_answer(study, target):
    assert sojourn("convert", "study.yaml", target).exit_code == 0
    assert sojourn("run", target, "--json").stdout == sojourn("run", "study.yaml", "--json").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("run missing.yaml", 2, "cannot read missing.yaml"),
        ("run .", 2, "cannot read ."),
        ("run study.yaml --engine exat", 2, "did you mean 'exact'"),
        ("run study.yaml --tolerance nan", 2, "expected a finite number"),
        ("run study.yaml --json --csv", 2, "only one of"),
        ("run study.yaml --tolerance 1e-30", 1, "misses the tolerance"),
        ("convert study.yaml study.yaml", 2, "the target is the source"),
        ("convert study.yaml study.txt", 2, "cannot tell the format"),
        ("convert study.yaml missing/study.json", 2, "cannot write"),
    ],
)
def test_failures_go_to_standard_error(study, arguments, status, cause):
    result = sojourn(*arguments.split())
    assert (result.exit_code, result.stdout, study.read_text()) == (status, "", STUDY)
    assert cause in result.stderr


def test_flags_win_over_the_file(study):
    study.write_text(STUDY + "engine: gibbs\ntolerance: 1e-30\n")
    assert sojourn("run", "study.yaml", "--engine", "exact", "--tolerance", "1e-6").exit_code == 0


def test_progress_is_shown_on_a_terminal_and_cleared(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.shown():
        progress.report("Working", 1, 4)
    shown = capsys.readouterr().err
    assert "Working: 25%" in shown
    assert shown.endswith(progress.CLEAR_LINE)


@posix
def test_an_interrupt_leaves_no_traceback():
    os.mkfifo("slow.yaml")
    with process("run", "slow.yaml") as running, open("slow.yaml", "w"):
        running.send_signal(signal.SIGINT)
        assert (*running.communicate(timeout=60), running.returncode) == ("", "interrupted\n", 130)


@posix
@pytest.mark.parametrize("flags", [[], ["--csv"]])
def test_a_closed_pipe_is_no_cause_for_a_message(flags):
    with process("run", "study.yaml", *flags) as running:
        running.stdout.close()
        assert running.stderr.read() == ""


def test_set_wins_over_the_file_and_keeps_its_other_settings(tmp_path):
    (tmp_path / "model.yaml").write_text(
        "parameters: {a: 1, b: 1}\nnodes: {A: {states: [up, down], rates: [{from: up, to: down, rate: a + b}]}}"
    )
    (tmp_path / "linked.yaml").write_text(
        "model: model.yaml\nset: {a: 2, b: 3}\nqueries: {works: {probability: A == up, at: 1}}"
    )
    answers = json.loads(sojourn("run", "linked.yaml", "--set", "a = 0.5", "--json").stdout)["results"]
    assert answers["works"]["value"] == pytest.approx(math.exp(-3.5))
    assert sojourn("convert", "linked.yaml", "whole.json", "--set", "b=4").exit_code == 0
    assert json.loads((tmp_path / "whole.json").read_text())["parameters"] == {"a": 2, "b": 4}
    for setting, cause in ("c=1", "unknown parameter 'c'"), ("a", "NAME=VALUE"), ("a=-9", "negative"):
        refused = sojourn("check", "linked.yaml", "--set", setting)
        assert refused.exit_code == 2
        assert cause in refused.stderr
