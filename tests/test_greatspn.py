"""The greatspn engine and the written files, against a real GreatSPN where there is one."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from comparing import assert_honest
from random_nets import BruteChain, random_net
from random_studies import random_study
from scipy.linalg import expm

import sojourn
from sojourn.engines.greatspn.tool import SETTING, find_program

CLASSIC_STEPS = (
    "pinvar",
    "struct",
    "grg_prep",
    "grg_stndrd",
    "gmt_prep",
    "gmt_stndrd",
    "ntrs",
    "gst_prep",
    "gst_stndrd",
)


@pytest.fixture
def programs():
    try:
        return Path(find_program()).parent
    except sojourn.ComputationError:
        pytest.skip(f"GreatSPN is not installed; set {SETTING} to the folder of its programs")


def spare_given(*observations, **options):
    seen = [{"node": "SYS", **observation} for observation in observations]
    return sojourn.example("spare").network.with_parameters(repair=1e-4).given(seen, **options)


def test_it_says_how_to_get_greatspn(tmp_path, monkeypatch):
    monkeypatch.setenv(SETTING, str(tmp_path))
    with pytest.raises(sojourn.ComputationError, match=r"github\.com/greatspn.*gspn engine"):
        spare_given(engine="greatspn")


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
@pytest.mark.parametrize("output", ["MEASURE: m0: P{..} = 500.0000000000", "MEASURE: m0: P{..} = -nan", "ERROR: no"])
def test_a_failure_with_exit_status_0_is_noticed(tmp_path, monkeypatch, output):
    (program := tmp_path / "DSPN-Tool").write_text(f"#!/bin/sh\necho '{output}'\n")
    program.chmod(0o755)
    monkeypatch.setenv(SETTING, str(tmp_path))
    with pytest.raises(sojourn.ComputationError, match=r"gave [01] of 5 measures, with exit status 0"):
        spare_given(engine="greatspn").probability("A == up", at=1)


@pytest.mark.parametrize(
    "seen",
    [
        [{"at": 1e5, "is": "up"}, {"at": 2e5, "is": "down"}],
        [{"during": [0, 2e5], "is": "up"}, {"at": 2e5, "to": "down"}, {"at": 3e5, "is": {"up": 0.7, "down": 0.3}}],
    ],
)
def test_prediction_and_smoothing_are_within_their_errors(programs, seen):
    theirs, ours = spare_given(*seen, engine="greatspn"), spare_given(*seen, tolerance=1e-12)
    for query in {"distribution": "A", "at": [1.5e5, 5e5]}, {"mean": "1 - 3 * count(B == up)", "at": 1e5}:
        answer = theirs.ask(query)
        assert answer.engine == "greatspn"
        assert_honest(answer, ours.ask(query).value, relative=1e-6, reference_error=1e-12)
    with pytest.raises(sojourn.InputError, match="use the gspn engine"):
        theirs.time_until("SYS == down")


def test_a_large_net_is_asked_directly(programs):
    moves = {f"T{i}": {"rate": i + 1, "inputs": f"P{i}", "outputs": f"P{(i + 1) % 4}"} for i in range(4)}
    net = sojourn.Network(places={"P0": 26, "P1": 0, "P2": 0, "P3": 0}, transitions=moves)
    answer = net.given(engine="greatspn").mean("P1 + 2 * P3", at=3)
    assert_honest(answer, net.given(tolerance=1e-12).mean("P1 + 2 * P3", at=3).value, reference_error=1e-12)


def by_dspn(programs, path, places, time):
    measures = [word for i, place in enumerate(places) for word in ("-measure", f"m{i}", f"E{{#{place}}}")]
    command = [programs / "DSPN-Tool", "-load", path.stem, "-epsilon", "1e-12", *measures, "-t", str(time)]
    output = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, env={SETTING: programs}).stdout
    return [float(value) for value in re.findall(r"MEASURE: m\d+: .* = (\S+)", output)]


def by_classic(programs, path, places, time):
    """From the full-precision distributions that it leaves beside its results."""
    for step in CLASSIC_STEPS:
        if not (programs / step).exists():
            pytest.skip("GreatSPN's classic solver is not installed")
        if step == "gst_prep":
            path.with_suffix(".mpd").write_bytes(path.with_suffix(".epd").read_bytes())
        arguments = [str(time), "-e0.000000001"] if step == "ntrs" else []
        subprocess.run([programs / step, path.stem, *arguments], cwd=path.parent, capture_output=True, timeout=20)
    numbers, means = np.fromfile(path.with_suffix(".tpd")), []
    for _ in places:
        counts = np.arange(numbers[0], numbers[1] + 1)
        means.append(counts @ numbers[2 : 2 + counts.size])
        numbers = numbers[2 + counts.size :]
    return means


def written(network, path, time):
    """The time in the file's unit."""
    notes = " ".join(network.petri_net().save(path))
    return time / float(scale[1]) if (scale := re.search(r"time scale: (1e\d+)", notes)) else time


@pytest.mark.parametrize("solve", [by_dspn, by_classic])
@pytest.mark.parametrize("seed", [None, 0, 1, 3, 4, 5])  # GreatSPN takes no loop of immediate firings, which 2 has.
def test_both_solvers_give_a_written_networks_answer(programs, tmp_path, solve, seed):
    study = sojourn.example("spare").to_dict() if seed is None else random_study(seed)
    network = sojourn.Network(study["nodes"], parameters=study["parameters"])
    network, time = (network.with_parameters(repair=1e-6), 1e5) if seed is None else (network, 0.125)
    wanted = [
        network.given().distribution(node, at=time).value @ np.arange(len(states))
        for node, states in network.states.items()
    ]
    later = written(network, path := tmp_path / "net.net", time)
    assert solve(programs, path, list(sojourn.load(path).states)[: len(wanted)], later) == pytest.approx(
        wanted, abs=2e-6
    )


def test_both_solvers_read_rates_that_depend_on_the_marking(programs, tmp_path):
    transitions = {
        "go": {"rate": "1.05e-7 * A / 3", "inputs": "A", "outputs": "B"},
        "back": {"rate": "if(A == 0 or B != 2, 2.0625e-8, 1e-7)", "inputs": "B", "outputs": "A"},
    }
    net = sojourn.Network(places={"A": 3, "B": 0}, transitions=transitions)
    for solve in by_dspn, by_classic:
        later = written(net, path := tmp_path / "net.net", 1e7)
        assert solve(programs, path, ["A"], later) == pytest.approx([net.given().mean("A", at=1e7).value], abs=2e-6)


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 5, 7, 8, 10])
def test_dspn_gives_a_written_nets_answer(programs, tmp_path, seed):
    document = random_net(seed)
    for transition in document["transitions"].values():
        if "P" in transition.get("weight", ""):  # GreatSPN takes no weight that depends on the marking.
            transition["weight"] = 0.3
    brute = BruteChain(document)
    later = written(sojourn.Network(**document), path := tmp_path / "net.net", 0.5)
    wanted = brute.initial @ expm(0.5 * brute.matrix) @ np.array(brute.states)
    assert by_dspn(programs, path, document["places"], later) == pytest.approx(wanted, abs=1e-8)
