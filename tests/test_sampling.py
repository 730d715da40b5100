"""The samplers against the exact engine and closed forms. Every run is seeded, and no result depends on the clock."""

import math
import pickle
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from sampled_models import EVIDENCE, WATCHED, assert_agrees, gate, move, part, ring, voting
from small_models import repairable, unit

import sojourn
from sojourn import Evidence, Network
from sojourn.cli.main import main
from sojourn.engines.sampling import circuit, setting

SAMPLERS = ["simulation", "gibbs"]
QUERIES = [
    {"distribution": ["A", "C"], "at": [0.5, 1.5]},
    {"probability": "B == down", "at": [1.5, 3], "given": "past"},
    {"reward": "cost", "during": [0.5, [2, 3]]},
    {"transitions": "ALARM", "during": [0, 2]},
    {"reach": "A == c and C == down", "during": [1, 3]},
]


@pytest.mark.parametrize("engine", SAMPLERS)
@pytest.mark.parametrize("kind", EVIDENCE)
def test_every_kind_of_evidence_gives_the_exact_answers(engine, kind):
    seen, done = EVIDENCE[kind]
    study = sojourn.Study(WATCHED.to_dict() | {"evidence": seen, "actions": done, "queries": dict(enumerate(QUERIES))})
    estimates = study.run(engine=engine, seed=1, tolerance=0.02, absolute_tolerance=0.015)
    for name, truth in study.run(engine="exact").items():
        assert estimates[name].engine == engine
        assert_agrees(estimates[name], truth, 0.15 if "cost" in truth.title or "jumps" in truth.title else 0.021)


@pytest.mark.parametrize(
    "query",
    [
        {"log_likelihood": True},
        {"reward": "cost", "at": [0.5, 3, math.inf]},
        {"time_until": "A == c", "after": 1.5},
        {"time_until": "C == down", "quantiles": [0.2, 0.9]},
        {"isolate": "C", "during": [0, 3]},
    ],
)
def test_the_other_queries(query):
    seen = Evidence(*EVIDENCE["points"])
    estimate = WATCHED.given(seen, engine="simulation", seed=2, tolerance=0.03).ask(query)
    assert_agrees(estimate, WATCHED.given(seen).ask(query), 0.15)


def test_instant_moves_follow_an_observed_jump():
    order = [move("open", "x", "inf", "X == down"), move("open", "y", "inf", "Y == down")]
    shocked = part(0.3, 1)
    shocked["rates"].insert(0, move("up", "down", "inf", "HIT == yes"))
    hit = {"states": ["no", "yes"], "table": [{"when": "Y == down", "is": {"yes": 0.3, "no": 0.7}}, {"is": "no"}]}
    network = Network(
        {"FIRST": {"states": ["open", "x", "y"], "rates": order}, "X": shocked, "Y": part(1, 2), "HIT": hit}
    )
    seen, query = (
        Evidence([{"node": "X", "at": 1, "from": "up", "to": "down"}]),
        {"distribution": ["FIRST", "HIT"], "at": 1},
    )
    assert_agrees(
        network.given(seen, engine="simulation", seed=1, tolerance=0.05).ask(query),
        network.given(seen).ask(query),
        0.04,
    )
    with pytest.raises(sojourn.InputError, match="gibbs engine cannot take the instant moves of"):
        network.given(seen, engine="gibbs").ask(query)


def coverage(engine, seeds):
    """How often 95% intervals hold the exact answer, over nearly independent nodes and several seeds."""
    nodes = ring(8, pull=0.2)
    queries = {name: {"probability": f"{name} == down", "at": [0.5, 1, 2, 4]} for name in nodes if name != "X0"}
    study = sojourn.Study({"nodes": nodes, "evidence": [{"node": "X0", "at": 1, "is": "down"}], "queries": queries})
    truth = study.run(engine="exact")
    runs = (study.run(engine=engine, seed=seed, tolerance=0.04) for seed in range(seeds))
    return np.mean([abs(run[name].value - truth[name].value) <= 1.96 * run[name].error for run in runs for name in run])


@pytest.mark.parametrize("engine", SAMPLERS)
def test_error_bars_are_honest_and_a_planted_bias_shows(engine, monkeypatch):
    assert 0.92 <= coverage(engine, 16) <= 0.98
    honest = circuit.lenient_rate
    monkeypatch.setattr(circuit, "lenient_rate", lambda rules, at: honest(rules, at) ** 1.15)
    monkeypatch.setattr(setting, "_circuit", circuit.Circuit)
    assert coverage(engine, 3) < 0.9


@pytest.mark.parametrize("size", [4, 11])
@pytest.mark.parametrize("query", [{"probability": "S == down", "at": 30}, {"reach": "S == down", "during": [0, 30]}])
def test_rare_failures_are_found(size, query):
    network = Network(voting(size, 1e-5, 3))
    truth = network.given().ask(query)
    assert truth.value < 1e-9
    assert_agrees(network.given(engine="simulation", seed=1, tolerance=0.05).ask(query), truth, 0.07 * truth.value)


def test_zero_has_no_error_only_where_it_is_certain():
    belief = Network(voting(60, 1e-3, 2)).given(engine="simulation", seed=1, absolute_tolerance=0.01)
    answer = belief.probability("S == down", at=[0, 1e-4])
    assert list(answer.value) == [0, 0]
    assert answer.error[0] == 0 < answer.error[1]


def test_a_wide_gate_matches_the_binomial_law():
    nodes = {f"X{i}": part(1, 3) for i in range(60)}
    nodes["S"] = gate(f"count({', '.join(f'{name} == down' for name in nodes)}) >= 17")
    p = (1 - math.exp(-4)) / 4
    truth = sum(math.comb(60, k) * p**k * (1 - p) ** (60 - k) for k in range(17, 61))
    assert_agrees(Network(nodes).given(engine="simulation", seed=1).probability("S == down", at=1), truth, 0.004)


def test_a_long_record_is_resampled():
    readings = [{"node": f"X{i % 9}", "at": 0.2 * (i + 1), "is": ["up", "down"][i * i % 7 % 2]} for i in range(60)]
    network, seen = Network(ring(9, pull=3)), Evidence(readings)
    belief = network.given(seen, engine="simulation", seed=1, tolerance=0.05, absolute_tolerance=0.01)
    assert_agrees(belief.probability("X1 == down", at=8), network.given(seen).probability("X1 == down", at=8), 0.05)
    assert_agrees(belief.log_likelihood(), network.given(seen).log_likelihood(), 0.5)


def test_a_filter_follows_a_rare_fault_that_readings_reveal_slowly():
    faulty = "count(F == down)"
    network = Network(
        {"F": part(1e-5, 1e-3), "S": part(f"0.05 + 2 * {faulty}", 1), "U": part(f"0.3 + 3 * {faulty}", 1)}
    )
    alarming, calm = {"up": 0.05, "down": 1}, {"up": 1, "down": 0.05}
    seen = Evidence([{"node": "S", "at": time, "likelihood": alarming if time > 3 else calm} for time in range(1, 21)])
    query = {"distribution": "U", "at": np.arange(0, 22, 0.25).tolist(), "given": "past"}
    estimate = network.given(seen, engine="simulation", seed=1, tolerance=0.05).ask(query)
    assert_agrees(estimate, network.given(seen).ask(query), 0.03)
    assert estimate.error[0, 1] == 0


def test_a_trap_that_no_path_has_met_is_not_taken_for_the_long_run():
    nodes = voting(9, 0.05, 9) | {"LOST": {"states": ["no", "yes"], "rates": [move("no", "yes", 1, "S == down")]}}
    with pytest.raises(sojourn.ComputationError, match="still changing"):
        Network(nodes).given(engine="simulation", seed=1, tolerance=0.3).probability("LOST == no", at=math.inf)


class Pickling(Executor):
    """Runs each piece at once, from a copy, as another process would."""

    def submit(self, function, /, *arguments):
        function, arguments = pickle.loads(pickle.dumps((function, arguments)))
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(function(*arguments))))
        return future


@pytest.mark.parametrize("engine", SAMPLERS)
def test_a_seed_fixes_the_answer_whatever_the_workers(engine):
    def answer(executor, seed=5):
        belief = WATCHED.given(
            Evidence(*EVIDENCE["points"]), engine=engine, seed=seed, tolerance=0.2, executor=executor
        )
        return belief.probability("B == down", at=1).value

    with ThreadPoolExecutor(3) as threads:
        assert answer(None) == answer(threads) == answer(Pickling()) != answer(None, seed=6)


@pytest.mark.parametrize("engine", SAMPLERS)
def test_impossible_evidence_is_a_failure_and_not_a_number(engine):
    seen = Evidence().at(1, U="down").at(2, U="up")
    network = Network({"U": {"states": ["up", "down"], "rates": [move("up", "down", 1)]}})
    with pytest.raises(sojourn.ComputationError, match="no path was found that meets the evidence"):
        network.given(seen, engine=engine, seed=1).probability("U == up", at=0.5)


def test_auto_samples_only_what_does_not_fit():
    network = Network(ring(60) | {"U": unit()})
    assert network.given(seed=1).probability("U == up", at=1).engine == "exact"
    assert network.given(seed=1).probability("X0 == up", at=1).engine == "simulation"
    seen = Evidence([{"node": f"X{i}", "at": 1, "is": ["up", "down"][i % 2]} for i in range(60)])
    answer = network.given(seen, seed=1, tolerance=0.03).probability("X0 == up", at=0.5)
    assert answer.engine == "gibbs"
    assert answer.diagnostics["r_hat"] < 1.02


@pytest.mark.parametrize("kind", [None, *EVIDENCE])
def test_paths_follow_the_posterior(kind):
    seen = Evidence(*EVIDENCE[kind]) if kind else None
    paths = sojourn.simulate(WATCHED, 3, 4000, evidence=seen, rng=1)
    assert paths.exact
    for time in (0, 1.5, 3):
        shares = paths.at(time)["A"].value_counts(normalize=True, sort=False).to_numpy()
        assert shares == pytest.approx(WATCHED.given(seen).distribution("A", at=time).value, abs=0.03)
    jumps = (paths.changes["node"] == list(paths.states).index("C")).sum() / len(paths)
    assert jumps == pytest.approx(WATCHED.given(seen).transitions("C", during=(0, 3)).value, rel=0.05)


def test_paths_of_a_large_model_are_resampled_and_say_so():
    nodes = {f"X{i}": part(1, 3) for i in range(20)}
    paths = sojourn.simulate(Network(nodes), 0.9, 500, evidence=Evidence().at(1, X0="down"), rng=1)
    truth = Network(nodes).given(Evidence().at(1, X0="down")).probability("X0 == down", at=0.9).value
    assert not paths.exact
    assert paths.changes["time"].max() <= 0.9
    assert (paths.at(0.9)["X0"] == "down").mean() == pytest.approx(truth, abs=0.07)


def test_the_command_writes_a_table_and_a_picture(tmp_path):
    Network({"=U": unit(), "V": unit()}).save(study := tmp_path / "study.yaml")
    arguments = ["simulate", str(study), "--until", "9", "-n", "3", "--seed", "1", "--layout", "wide"]
    result = CliRunner().invoke(main, [*arguments, "--plot", str(tmp_path / "path.svg")])
    lines = result.stdout.splitlines()
    assert lines[:2] == ["id,time,'=U,V", "0,0.0,up,up"]
    assert lines[-1].startswith("2,9.0,")
    assert (tmp_path / "path.svg").read_text().count("<path") > 5


@pytest.mark.parametrize(("until", "paths"), [(0, 1), (math.inf, 1), (math.nan, 1), (1, 0), (1, 2.5)])
def test_bad_requests_for_paths_are_refused(until, paths):
    with pytest.raises(sojourn.InputError, match=r"'until' is|'paths' is"):
        sojourn.simulate(repairable(), until, paths)


@pytest.mark.parametrize("engine", ["simulation", "gibbs"])
def test_impossible_evidence_is_noticed_where_it_does_not_bear_on_the_query(engine):
    one_way = sojourn.delayed([0, 1], sojourn.rate(0, 1, 1))
    network, seen = sojourn.Network({"A": one_way, "B": one_way}), sojourn.Evidence().at(1, B=1)
    assert 0.5 < network.given(seen, engine=engine, seed=1).probability("A == 1", at=1).value < 0.75
    with pytest.raises(sojourn.SojournError, match=r"(?i)no path"):
        network.given(seen.at(2, B=0), engine=engine, seed=1).probability("A == 1", at=1)


COSTS = sojourn.Network(
    {name: sojourn.delayed(["up", "down"], sojourn.rate("up", "down", 0.002)) for name in "ABC"}
    | {"Load": sojourn.delayed(["low", "high"], sojourn.rate("low", "high", "rise"))},
    parameters={"rise": 1},
)
RUIN, LOADED = (1 - math.exp(-0.002)) ** 3, 1 - math.exp(-1)
ALL_DOWN = "count(A == down and B == down and C == down)"


@pytest.mark.parametrize(
    ("engine", "cost", "truth"),
    [
        ("simulation", f"count(Load == high) + 1e9 * {ALL_DOWN}", LOADED + 1e9 * RUIN),
        ("simulation", f"100 - 1e9 * {ALL_DOWN}", 100 - 1e9 * RUIN),
        ("gibbs", f"count(Load == high) + 1e-3 * {ALL_DOWN} + 0 * count(A == up)", LOADED),
    ],
)
def test_everyday_costs_hide_no_catastrophe_and_need_no_digits_of_a_trifle(engine, cost, truth):
    answer = COSTS.given(engine=engine, seed=1).mean(cost, at=1)
    assert abs(answer.value - truth) < 4 * answer.error <= 0.05 * truth


def test_the_derivatives_of_terms_sampled_apart_add_up():
    answer = COSTS.given(engine="simulation", seed=1).mean(
        "count(Load == high) + 100 * count(Load == low)", at=1, sensitivity=["rise"]
    )
    assert abs(answer.gradient["rise"] + 99 * math.exp(-1)) < 4 * answer.gradient_error["rise"] < 3
