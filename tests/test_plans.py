"""Plans, the memory cap, and the reduction that shows why neither can make every model cheap."""

import itertools
import math
import random

import numpy as np
import pytest
from click.testing import CliRunner

import sojourn
from sojourn.engines.exact import plan
from sojourn.examples import satisfiability
from sojourn.markov import checkpoints, flow


def ring(size, fail=1.0):
    def unit(i):
        failing = sojourn.rate(0, 1, f"{fail} * (1 + count(U{(i - 1) % size} == 1))")
        return sojourn.delayed([0, 1], failing, sojourn.rate(1, 0, 1))

    return {f"U{i}": unit(i) for i in range(size)}


@pytest.mark.parametrize(
    ("size", "time", "method"),
    [
        (3, 1e9, "dense"),
        (18, 1, "matrix-free"),
        (18, 1e6, "Krylov"),
        (18, "inf", "aggregation"),
        (3, "inf", "elimination"),
    ],
)
def test_a_plan_names_the_states_and_the_method_without_solving(monkeypatch, size, time, method):
    monkeypatch.delattr(flow.Flow, "advance")
    (job,) = sojourn.Network(ring(size, 1e-5)).given().explain({"probability": "U0 == 1", "at": time}).jobs
    assert (job.states, job.slowest) == (2**size, 1e-5)
    assert job.fastest == pytest.approx(size)
    assert method in job.method


def test_a_plan_shows_the_parts_and_what_is_left_out():
    nodes = {f"U{i}": ring(1)["U0"] | {"rates": [sojourn.rate(0, 1, 1)]} for i in range(40)}
    query = {"probability": " and ".join(f"U{i} == 1" for i in range(30)), "at": 1}
    planned = sojourn.Study({"nodes": nodes, "queries": {"q": query}}).explain()["q"]
    assert (len(planned.jobs), planned.dropped) == (30, 10)
    assert "30 independent parts" in str(planned)


def test_a_plan_cuts_a_long_search_short_and_says_so(monkeypatch):
    monkeypatch.setattr(plan, "SHORT_SEARCH", 100)
    latch = sojourn.delayed([0, 1], sojourn.rate(0, 1, math.inf, when="U0 == 1"))
    belief = sojourn.Network({**ring(10), "L": latch}).given()
    assert "more than 100 states" in str(belief.explain({"probability": "L == 1", "at": 1}))
    assert 0 < belief.probability("L == 1", at=1).value < 1


def test_the_memory_cap_refuses_and_the_plan_says_why():
    belief = sojourn.Network(ring(20)).given(engine="exact", memory="10 MB")
    assert "10 MB is available" in belief.explain({"probability": "U0 == 1", "at": 1}).obstacle
    with pytest.raises(sojourn.ComputationError, match="10 MB is available"):
        belief.probability("U0 == 1", at=1)


@pytest.mark.parametrize("size", ["4", "lots", "-1GB"])
def test_a_memory_cap_needs_a_sensible_size(size):
    with pytest.raises(sojourn.InputError, match="such as 4GB"):
        sojourn.Network(ring(2)).given(memory=size)


def test_smoothing_keeps_checkpoints_under_a_cap_and_gives_the_same_answers(monkeypatch):
    seen = sojourn.Evidence([{"node": f"U{i % 9}", "at": i / 10, "is": i % 2} for i in range(300)])
    times, network = np.linspace(0.05, 29, 40), sojourn.Network(ring(9))
    wanted = network.given(seen).probability("U0 == 1", at=times).value
    held, keep = [], checkpoints.Checkpoints._keep
    monkeypatch.setattr(
        checkpoints.Checkpoints,
        "_keep",
        lambda self, *item: keep(self, *item) or held.append(len(self.kept) + len(self.run)),
    )
    np.testing.assert_allclose(network.given(seen, memory="1MB").probability("U0 == 1", at=times).value, wanted, 1e-9)
    assert 10 < max(held) < 60


@pytest.mark.parametrize("seed", range(12))
def test_inference_decides_satisfiability(seed):
    rng = random.Random(seed)
    clauses = [[v * rng.choice([-1, 1]) for v in rng.sample(range(1, 5), 3)] for _ in range(rng.randrange(8, 30))]
    assignments = itertools.product([-1, 1], repeat=4)
    count = sum(all(any(v * signs[abs(v) - 1] > 0 for v in clause) for clause in clauses) for signs in assignments)
    share = satisfiability.network(clauses).given().probability("D == T", at=math.inf)
    assert share.value == pytest.approx(count / 16, rel=1e-12)
    assert (
        satisfiability.is_satisfiable(clauses) == satisfiability.is_satisfiable(clauses, positive=True) == bool(count)
    )


@pytest.mark.parametrize(
    ("text", "status", "output"),
    [
        ("c both\r\np cnf 2 2\r\n1 -2\r\n0 2 0\r\n%\r\n0\r\n", 0, "satisfiable"),
        ("1 0\n-1", 0, "unsatisfiable"),
        ("1 0\n0\n", 0, "unsatisfiable"),
        ("1 0\n1 x 0", 2, "f.cnf:2: expected the number"),
    ],
)
def test_a_dimacs_file_is_decided(tmp_path, text, status, output):
    (tmp_path / "f.cnf").write_text(text)
    result = CliRunner().invoke(satisfiability.main, [str(tmp_path / "f.cnf")])
    assert result.exit_code == status
    assert output in result.output if status else result.output == output + "\n"
