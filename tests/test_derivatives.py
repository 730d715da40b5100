"""Derivatives against differences of the oracle, closed forms and many-digit arithmetic."""

import json
import math
import random
from dataclasses import replace

import mpmath as mp
import numpy as np
import oracle
import pytest
from comparing import assert_honest, numbers
from differences import differences
from random_studies import random_study

import sojourn
from sojourn import delayed, rate
from sojourn.markov import flux_krylov
from sojourn.markov.flux_series import _quadrature

SMOOTH = ["slow", "fast", "chance"]


def smooth_study(seed):
    """With the corner of min() moved off the parameters' values, where differences would straddle it."""
    return json.loads(json.dumps(random_study(seed)).replace("min(fast, 2)", "min(fast, 2.2)"))


def gradients(study, query, **options):
    asked = {**study, "queries": {query: {**study["queries"][query], "sensitivity": SMOOTH}}}
    return sojourn.Study(asked).run(**options)[query]


def unit(failing="failure", **parameters):
    rules = [rate("up", "down", failing), rate("down", "up", "repair")]
    return sojourn.Network({"X": delayed(["up", "down"], *rules)}, parameters=parameters)


@pytest.mark.parametrize("seed", [1, 3, 5, 12, 14, 20, 28, 47])
def test_every_kind_of_query_matches_differences_of_the_oracle(seed):
    study, dice = smooth_study(seed), random.Random(seed)
    finite = [name for name, value in oracle.solve(study).items() if np.isfinite(numbers(value)).all()]
    for query in dice.sample(finite, 2):
        parameter = dice.choice(SMOOTH)
        wanted = differences(oracle.solve, study, query, parameter)
        for representation in "auto", "sparse":
            got = gradients(study, query, representation=representation).gradient[parameter]
            np.testing.assert_allclose(np.ravel(got), wanted, 1e-5, 1e-6, err_msg=f"{query} by {parameter}")


@pytest.mark.parametrize(("seed", "representation"), [(3, "dense"), (14, "dense"), (20, "factored"), (5, "stiff")])
def test_the_representations_agree_within_their_errors(seed, representation):
    study = smooth_study(seed)
    query = next(name for name, asked in study["queries"].items() if "at" in asked)
    first, second = gradients(study, query), gradients(study, query, representation=representation)
    for name in SMOOTH:
        gap = abs(first.gradient[name] - second.gradient[name])
        assert np.all(gap <= first.gradient_error[name] + second.gradient_error[name])
        assert np.all(second.gradient_error[name] < 1e-7)


def stiff_chain(seed, size=5):
    dice = random.Random(seed)
    pairs = {(i, (i + 1) % size) for i in range(size)} | {tuple(dice.sample(range(size), 2)) for _ in range(size)}
    return {f"r{i}{j}": 10 ** dice.uniform(-7, 2) for i, j in sorted(pairs)}, size


def precise(rates, size, kind, time):
    """About the last state, from the first."""
    last, matrix = size - 1, mp.zeros(size + 1)
    for name, value in rates.items():
        if kind not in ("reach", "time_until") or int(name[1]) != last:
            matrix[int(name[1]), int(name[2])] += value
            matrix[int(name[1]), int(name[1])] -= value
    if kind == "time_until":
        return mp.lu_solve(-matrix[:last, :last], mp.ones(last, 1))[0]
    if time == math.inf:
        matrix[:size, 0] = mp.ones(size, 1)
        return mp.lu_solve(matrix[:size, :size].T, mp.eye(size)[:, 0])[last]
    matrix[last, size] = 1
    return mp.expm(matrix * time)[0, size if kind == "time_in" else last]


def assert_precise(seed, kind, time, representation, names, elasticity_error):
    rates, size = stiff_chain(seed)
    node = delayed(range(size), *(rate(name[1], name[2], name) for name in rates))
    timing = {"probability": {"at": time}, "time_until": {}}.get(kind, {"during": [0, time]})
    belief = sojourn.Network({"X": node}, parameters=rates).given(representation=representation)
    answer = belief.ask({kind: f"X == {size - 1}", **timing, "sensitivity": "all"})
    with mp.workdps(90):
        base, step = precise(rates, size, kind, time), mp.mpf(10) ** -35
        for name in list(rates)[names]:
            true = float((precise({**rates, name: rates[name] + step}, size, kind, time) - base) / step)
            assert abs(answer.gradient[name] - true) <= answer.gradient_error[name] + 1e-25 * abs(base), name
            assert answer.gradient_error[name] * rates[name] <= elasticity_error * answer.value, name


@pytest.mark.parametrize(
    ("seed", "kind", "time", "representation", "elasticity_error"),
    [
        (0, "probability", 1e9, "auto", 1e-9),
        (1, "probability", 1e-3, "auto", 1e-9),
        (2, "reach", 1e7, "auto", 1e-9),
        (3, "time_in", 1e8, "auto", 1e-9),
        (4, "time_until", None, "auto", 1e-9),
        (5, "probability", math.inf, "auto", 1e-9),
        (6, "probability", 1e4, "stiff", 1e-4),
        (7, "time_in", 1e4, "stiff", 1e-4),
        (78, "probability", 0.11, "stiff", 1e-9),
        (8, "time_until", None, "stiff", 1e-6),
        (9, "probability", math.inf, "stiff", 1e-6),
    ],
)
def test_errors_are_honest_on_stiff_chains(seed, kind, time, representation, elasticity_error):
    assert_precise(seed, kind, time, representation, slice(None, None, 3), elasticity_error)


def test_a_mean_time_of_very_many_repairs_keeps_its_digits():
    failure, repair = 1e-12, 10.0
    rules = [rate(0, 1, "2 * failure"), rate(1, 0, "repair"), rate(1, 2, "failure")]
    network = sojourn.Network({"X": delayed(range(3), *rules)}, parameters={"failure": failure, "repair": repair})
    answer = network.given().time_until("X == 2", sensitivity="all")
    assert_honest(answer.derivative("repair"), 1 / (2 * failure**2))
    assert_honest(answer.derivative("failure"), -1.5 / failure**2 - repair / failure**3)


@pytest.mark.parametrize("representation", ["auto", "dense", "stiff"])
def test_an_availability_near_one_keeps_its_digits(representation):
    belief = unit(failure=1e-14, repair=1.0).given(representation=representation)
    assert_honest(belief.probability("X == up", at=math.inf, sensitivity="all").derivative("repair"), 1e-14 - 2e-28)
    assert_honest(belief.probability("X == up", at=60, sensitivity="all").derivative("repair"), 1e-14 - 2e-28, 1e-6)
    assert belief.time_in("X == up", during=(0, 60), sensitivity="all").gradient["repair"] == pytest.approx(
        58e-14, 1e-7, 0
    )


@pytest.mark.parametrize("representation", ["auto", "dense", "sparse", "factored", "stiff"])
def test_a_rate_of_zero_has_a_derivative(representation):
    rules = [rate(0, 1, "shock"), rate(1, 2, 3), rate(2, 0, 0.5)]
    belief = sojourn.Network({"X": delayed(range(3), *rules)}, parameters={"shock": 0}).given(
        representation=representation
    )
    assert_honest(belief.probability("X == 1", at=2, sensitivity="all").derivative("shock"), -math.expm1(-6) / 3)
    assert_honest(belief.reach("X == 2", during=(0, 2), sensitivity="all").derivative("shock"), 2 + math.expm1(-6) / 3)
    assert_honest(belief.probability("X == 2", at=math.inf, sensitivity="all").derivative("shock"), 2.0)


def test_a_long_run_that_leaps_has_an_infinite_derivative():
    belief = unit(failure=0, repair=0).given()
    assert belief.probability("X == up", at=math.inf, sensitivity="all").gradient == {"failure": -math.inf, "repair": 0}
    assert belief.reach("X == down", during=(0, math.inf), sensitivity="failure").to_json()["gradient"] == {
        "failure": "inf"
    }
    with pytest.raises(sojourn.ComputationError, match="infinite, so it has no derivative"):
        belief.time_until("X == down", sensitivity="all")


@pytest.mark.parametrize("representation", ["auto", "stiff"])
def test_the_long_run_is_shared_among_closed_classes(representation):
    rules = [rate(0, 1, "a"), rate(0, 2, "b"), rate(2, 3, "c"), rate(3, 2, 1)]
    network = sojourn.Network({"X": delayed(range(4), *rules)}, parameters={"a": 1, "b": 3, "c": 4})
    answer = network.given(representation=representation).probability("X == 3", at=math.inf, sensitivity="all")
    for name, true in {"a": -3 / 16 * 0.8, "b": 0.8 / 16, "c": 0.75 / 25}.items():
        assert_honest(answer.derivative(name), true)


@pytest.mark.parametrize("length", [10.0, 1e4, 1e6])
def test_evidence_too_unlikely_for_a_float_has_a_gradient(length):
    seen = sojourn.Evidence().during(0, length, X="up").at(length + 1, X="down")
    answer = unit(failure=2.0, repair=0.0).given(seen).log_likelihood(sensitivity=["failure"])
    assert_honest(answer.derivative("failure"), -length + 1 / math.expm1(2), 1e-7, 1e-15)


def test_paths_that_differ_by_more_than_a_float_can_hold_have_a_gradient():
    nodes = {
        "KIND": {"states": ["good", "bad"], "initial": {"good": 0.5, "bad": 0.5}, "rates": []},
        "X": delayed(["up", "down"], rate("up", "down", "wear", when="KIND == bad")),
    }
    seen = sojourn.Evidence().during(0, 2000, X="up").at(2001, X="down")
    answer = sojourn.Network(nodes, parameters={"wear": 1}).given(seen).log_likelihood(sensitivity="all")
    assert_honest(answer.derivative("wear"), -2000 + 1 / math.expm1(1))


def test_an_action_ends_a_parameters_say_even_if_it_sets_the_same_value():
    study = unit(failure=0.5, repair=0).to_dict() | {"actions": [{"at": 1, "set": {"failure": 0.5}}]}
    answer = sojourn.Study(study).belief().probability("X == up", at=3, sensitivity=["failure"])
    assert_honest(answer.derivative("failure"), -math.exp(-1.5))


def test_a_quantile_moves_against_the_rate():
    answer = (
        unit(failure=0.25, repair=1).given().time_until("X == down", quantiles=[0, 0.1, 0.99], sensitivity="failure")
    )
    assert_honest(answer.derivative("failure"), [0, 16 * math.log(0.9), 16 * math.log(0.01)], 1e-7)


def test_a_cost_of_zero_has_a_derivative():
    terms = [{"when": "X == down", "rate": "loss"}, {"node": "X", "to": "down", "amount": "-fee"}]
    study = unit(failure=1, repair=0, loss=0, fee=0).to_dict() | {"rewards": {"cost": terms}}
    answer = sojourn.Study(study).belief().reward("cost", during=(0, 1), sensitivity=["loss", "fee"])
    assert answer.gradient == pytest.approx({"loss": math.exp(-1), "fee": math.expm1(-1)}, 1e-10)


def test_every_rate_and_table_entry_has_a_derivative():
    nodes = {
        "X": {
            "states": ["up", "worn", "down"],
            "initial": {"up": 0.5, "worn": 0.3, "down": 0.2},
            "rates": [
                {"from": "up", "to": "down", "rate": 2},
                {"from": "worn", "to": "down", "rate": "3 * count(Y == on)"},
            ],
        },
        "Y": {"states": ["on"], "rates": []},
    }
    answer = sojourn.Network(nodes).given().probability("X != down", at=1, sensitivity="all")
    up, worn = math.exp(-2), math.exp(-3)
    wanted = {
        "X: up -> down": -0.5 * up,
        "X: worn -> down (factor)": -0.9 * worn,
        "X: starts up": up - 0.6 * worn,
        "X: starts worn": worn - up * 5 / 7,
        "X: starts down": -(0.5 * up + 0.3 * worn) / 0.8,
    }
    assert answer.gradient == pytest.approx(wanted, 1e-10)
    assert answer.elasticity["X: up -> down"] == pytest.approx(-up / answer.value)


def test_a_monitor_gives_the_same_derivatives():
    network, seen = unit(failure=0.3, repair=2), sojourn.Evidence().at(1, X="down").during(2, 3, X="up")
    online, batch = network.monitor().add(seen), network.given(seen)
    got, wanted = (source.probability("X == up", at=1.5, sensitivity="all").gradient for source in (online, batch))
    assert got == pytest.approx(wanted, 1e-12)


def test_a_slope_that_is_not_finite_is_refused():
    with pytest.raises(sojourn.InputError, match="no finite derivative at p = 0"):
        unit("sqrt(p)", p=0, repair=1).given().probability("X == up", at=1, sensitivity="all")
    with pytest.raises(sojourn.InputError, match="did you mean 'repair'"):
        unit(failure=1, repair=1).given().probability("X == up", at=1, sensitivity=["repiar"])


def test_the_quadrature_keeps_all_digits():
    for degree in 30, 120, 400:
        points, weights = _quadrature(degree)
        for a in range(0, degree + 1, 10):
            exact = 1 / ((degree + 1) * math.comb(degree, a))
            assert weights @ (points**a * points[::-1] ** (degree - a)) == pytest.approx(exact, 1e-12, 0)


def test_an_isolated_node_has_its_flows_over_its_weights():
    nodes = {
        "LOAD": delayed(["low", "high"], rate("low", "high", 1), rate("high", "low", 3)),
        "X": delayed(["up", "down"], rate("up", "down", "wear", when="LOAD == high"), rate("down", "up", 2)),
    }
    network = sojourn.Network(nodes, parameters={"wear": 4})
    belief, chain = network.given(), np.array([[-1, 0, 1, 0], [2, -3, 0, 1], [3, 0, -7, 4], [0, 3, 2, -5]])
    steady = np.linalg.solve(np.vstack([chain.T[1:], np.ones(4)]), np.eye(4)[3])
    failing = 4 * steady[2] / (steady[0] + steady[2])
    answer = belief.isolate("X", sensitivity="all")
    assert_honest(answer, [[-failing, failing], [2, -2]], reference_error=1e-14)
    higher, lower = (belief.isolate("X", set={"wear": 4 + step}).value for step in (1e-4, -1e-4))
    np.testing.assert_allclose(answer.gradient["wear"], (higher - lower) / 2e-4, 1e-7, 1e-10)
    jumps = belief.transitions("X", during=(1, 3), to="down").value
    assert belief.isolate("X", during=(1, 3))["up", "down"].value == pytest.approx(
        jumps / belief.time_in("X == up", during=(1, 3)).value
    )


def test_a_state_with_no_long_run_points_to_a_window():
    belief = unit(failure=0.5, repair=0).given()
    with pytest.raises(sojourn.InputError, match=r"X == up has no probability in the long run.*during"):
        belief.isolate("X")
    np.testing.assert_allclose(belief.isolate("X", during=(0, [1, 5])).value, [[[-0.5, 0.5], [0, 0]]] * 2, 1e-10)


def test_a_threshold_has_no_derivative():
    belief = unit("failure * count(count(X == up) >= k)", failure=1, repair=1, k=1).given()
    answer = belief.probability("X == up", at=1, sensitivity="all")
    assert list(answer.gradient) == ["failure", "repair"]
    assert "no derivative by k" in answer.caveat
    with pytest.raises(sojourn.InputError, match="no derivative by k"):
        belief.probability("X == up", at=1, sensitivity=["k"])
    assert belief.probability("X == up", at=1, set={"k": 0.5}, sensitivity=["k"]).gradient == {"k": 0}


def forest(repair):
    """Ten nodes in eight independent parts, some with a closed form and some with none."""
    nodes = {
        f"U{i}": delayed(["up", "down"], rate("up", "down", f"failure * {1 + i}"), rate("down", "up", repair))
        for i in range(6)
    }
    nodes["U0"]["initial"] = {"up": "1 - flaw", "down": "flaw"}
    for i in 6, 8:
        nodes[f"U{i}"] = delayed(["up", "down"], rate("up", "down", "wear"))
        rules = rate("up", "down", f"wear * (1 + count(U{i} == down))"), rate("down", "up", "mend" if i == 8 else 0)
        nodes[f"U{i + 1}"] = delayed(["up", "down"], *rules)
    down = [f"U{i} == down" for i in range(10)]
    top = f"count({', '.join(down[:6])}, {down[7]}) >= 3 or ({down[8]} and {down[9]})"
    nodes["TOP"] = {"states": ["up", "down"], "table": [{"when": top, "is": "down"}, {"is": "up"}]}
    return sojourn.Network(
        nodes, parameters={"failure": 0.05, "wear": 0.2, "mend": 1, "flaw": 0.1, "idle": 0, "fee": 2}
    )


@pytest.mark.parametrize(
    ("repair", "query"),
    [
        ("mend", {"probability": "TOP == down", "at": [0, 0.01, 3, 40, "inf"]}),
        ("mend", {"distribution": ["TOP", "U7"], "at": 2}),
        ("mend", {"mean": "fee * count(TOP == down) - wear * count(U1 == up, U7 == up)", "at": 2}),
        ("mend", {"time_in": "TOP == down", "during": [0.5, [0.5, 2]]}),
        (0, {"reach": "TOP == down", "during": [0, [1, 9]]}),
        ("idle", {"reach": "TOP == down", "during": [0, 2]}),
        (0, {"time_until": "TOP == down"}),
        (0, {"time_until": "TOP == down", "quantiles": [0.1, 0.9]}),
    ],
)
def test_independent_parts_give_the_derivatives_of_the_whole(repair, query):
    network, seen = forest(repair), sojourn.Evidence().at(1, U2="up") if "at" in query else None
    parts, whole = (
        network.given(seen, representation=way).ask(query | {"sensitivity": "all"}) for way in ("auto", "sparse")
    )
    for name in network.parameters:
        gap = abs(parts.gradient[name] - whole.gradient[name])
        assert np.all(gap <= parts.gradient_error[name] + whole.gradient_error[name]), name
        assert np.all(parts.gradient_error[name] < 1e-6), name


def test_a_tree_far_too_large_for_joint_states_has_derivatives():
    count, rules = 60, [rate("up", "down", "failure")]
    nodes = {f"U{i}": delayed(["up", "down"], *rules) for i in range(count)}
    belief = sojourn.Network(nodes, parameters={"failure": 0.5}).given()
    condition = " and ".join(f"{name} == down" for name in nodes)
    slope = count * (-math.expm1(-1)) ** (count - 1) * 2 * math.exp(-1)
    assert_honest(
        belief.reach(condition, during=(0, 2), sensitivity="all").derivative("failure"), slope, reference_error=1e-14
    )
    mean = belief.time_until(condition, sensitivity="all")
    assert_honest(mean.derivative("failure"), -4 * sum(1 / k for k in range(1, count + 1)))


def test_a_nets_transitions_have_derivatives(tmp_path):
    unit(failure=0.5, repair=2).save(path := tmp_path / "unit.pnpro")
    net = sojourn.load(path)
    answer = net.given().mean(next(iter(net.states)), at=math.inf, sensitivity="entries")
    assert all(name.startswith("rate of ") for name in answer.gradient)
    by_value = {answer.parameters[name]: abs(slope) for name, slope in answer.gradient.items()}
    assert by_value == pytest.approx({0.5: 2 / 2.5**2, 2: 0.5 / 2.5**2})


def test_the_compiled_products_change_no_derivative(monkeypatch):
    def gradient():
        belief = forest("mend").given(representation="factored")
        return belief.probability("TOP == down", at=30, sensitivity="all").gradient

    plain = gradient()
    monkeypatch.setattr("sojourn.markov.flux.WORTH_COMPILING", 0)
    assert gradient() == pytest.approx(plain, 1e-9)


def test_a_duration_is_one_entry_for_each_rule():
    def network(mild, harsh):
        rules = [
            {"from": "up", "to": "down", "erlang": {"phases": 4, "mean": harsh}, "when": "Load == high"},
            {"from": "up", "to": "down", "erlang": {"phases": 4, "mean": mild}},
            {"from": "down", "to": "up", "weibull": {"shape": 2, "scale": 1, "phases": 4}},
        ]
        load = {"states": ["low", "high"], "initial": {"low": 0.5, "high": 0.5}, "rates": []}
        return sojourn.Network({"X": {"states": ["up", "down"], "rates": rules}, "Load": load})

    gradient = network(10, 2).given().time_until("X == down", sensitivity="entries").gradient
    expected = {"X: up -> down #1 (factor)": -1, "X: up -> down #2 (factor)": -5, "X: down -> up (factor)": 0}
    assert {name: slope for name, slope in gradient.items() if "Load" not in name} == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("seed", "kind", "representation"),
    [(0, "probability", "auto"), (3, "time_in", "auto"), (2, "reach", "stiff"), (6, "probability", "stiff")],
)
def test_the_points_of_a_curve_share_work_and_keep_honest_errors(seed, kind, representation):
    (rates, size), times = stiff_chain(seed), [0.3, 2500.0, 3000.5, 7000.0, 1e4]
    node = delayed(range(size), *(rate(name[1], name[2], name) for name in rates))
    timing = {"at": times} if kind == "probability" else {"during": [0, times]}
    belief = sojourn.Network({"X": node}, parameters=rates).given(representation=representation)
    slopes = belief.ask({kind: f"X == {size - 1}", **timing, "sensitivity": "all"}).derivative(name := max(rates))
    with mp.workdps(60):
        step = mp.mpf(10) ** -25
        for time, value, error in zip(times, slopes.value, slopes.error, strict=True):
            later, base = (precise({**rates, name: rates[name] + move}, size, kind, time) for move in (step, 0))
            assert abs(value - (later - base) / step) <= error <= 1e-4 * base / rates[name]


def test_a_long_record_has_the_derivatives_of_its_closed_form():
    """Each reading is exact, so the likelihood is a product of one factor for each gap."""
    dice, failure, repair = random.Random(0), 0.3, 40.0
    gaps, states = [10 ** dice.uniform(-4, 3) for _ in range(300)], [dice.randrange(2) for _ in range(300)]
    seen = [{"node": "X", "at": t, "is": ["up", "down"][s]} for t, s in zip(np.cumsum(gaps), states, strict=True)]

    def log_likelihood(failure):
        downs = [
            failure / (failure + repair) + (before - failure / (failure + repair)) * mp.exp(-(failure + repair) * gap)
            for before, gap in zip([0, *states], np.diff([0, *np.cumsum(gaps)]), strict=False)
        ]
        return sum(mp.log(down if state else 1 - down) for down, state in zip(downs, states, strict=True))

    belief = unit(failure=failure, repair=repair).given(sojourn.Evidence(seen))
    with mp.workdps(40):
        wanted = float(mp.diff(log_likelihood, failure))
    assert_honest(belief.log_likelihood(sensitivity="all").derivative("failure"), wanted)


def test_points_whose_shared_leap_misses_the_tolerance_take_their_own(monkeypatch):
    def blurred(*arguments, exact=flux_krylov.by_leap):
        return (replace(flux, error=1e-3) if flux.is_shared else flux for flux in exact(*arguments))

    monkeypatch.setattr(flux_krylov, "by_leap", blurred)
    times, belief = np.array([2.0, 3.0]), unit(failure=1.0, repair=1.0).given(representation="stiff")
    slopes = belief.probability("X == down", at=times, sensitivity="all").derivative("failure")
    assert_honest(slopes, (1 - np.exp(-2 * times)) / 4 + times * np.exp(-2 * times) / 2)


@pytest.mark.parametrize("representation", ["dense", "sparse", "factored"])
def test_an_interval_that_keeps_only_the_unlikely_states(representation):
    """After it, A is far likelier to be seen down if it is down already. A has no bearing on the derivative."""
    rates = {"A": (1e-9, 1), "B": (1, "mend")}
    nodes = {n: delayed(["up", "down"], rate("up", "down", a), rate("down", "up", b)) for n, (a, b) in rates.items()}
    network = sojourn.Network(nodes, parameters={"mend": 2})
    evidence = sojourn.Evidence([{"node": "A", "during": [0, 1], "is": "up"}]).at(2, A="down", B="down")
    answer = network.given(evidence, representation=representation).log_likelihood(sensitivity="mend")
    assert answer.gradient["mend"] == pytest.approx(2 / math.expm1(6) - 1 / 3, rel=1e-8)
