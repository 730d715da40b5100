"""The report and the diagnosis against brute force, and the reductions against the whole chain."""

import json
import math
from itertools import combinations

import numpy as np
import pytest
from click.testing import CliRunner
from comparing import assert_close, values
from random_dfts import dynamic_tree, static_tree
from scipy.integrate import quad
from scipy.stats import binom

import sojourn
from sojourn import Evidence, FaultTree
from sojourn.cli.main import main
from sojourn.engines.exact import combining, engine, explorer
from sojourn.trees import by_parts, cut_sets, diagnosis, orders
from sojourn.trees.analysis import Analysis
from sojourn.trees.fussell_vesely import fussell_vesely


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (tmp_path / "tree.dft").write_text(text)
        return FaultTree.load(tmp_path / "tree.dft")

    return loaded


def fails(text, down):
    """The plain reading of a static tree whose gates follow their children."""
    down = set(down)
    for name, kind, *children in (line.rstrip(";").split() for line in text.splitlines()[1:]):
        if "=" not in kind:
            needed = {"or": 1, "and": len(children)}.get(kind) or int(kind[3:])
            down |= {name} if len(down.intersection(children)) >= needed else set()
    return text.split()[1].rstrip(";") in down


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("short_try", [0, 10**6], ids=["circuit", "diagram"])
def test_a_static_report_matches_enumeration(load, seed, short_try, monkeypatch):
    monkeypatch.setattr(combining, "SHORT_TRY", short_try)
    text, _ = static_tree(seed, 10, 4)
    tree = load(text)
    report, events = tree.report(9, most=5), tree.events
    q = {event: -math.expm1(-9 * tree.network.parameters[f"lambda_{event}"]) for event in events}
    worlds = {
        frozenset(down): math.prod(q[e] if e in down else 1 - q[e] for e in events)
        for size in range(len(events) + 1)
        for down in combinations(events, size)
    }
    failed = {down: chance for down, chance in worlds.items() if fails(text, down)}
    cuts = [down for down in failed if not any(down - {event} in failed for event in down)]
    top = sum(failed.values())
    assert report["unreliability"].value[-1] == pytest.approx(top, rel=1e-10)
    leading = sorted(cuts, key=lambda cut: -math.prod(q[e] for e in cut))[:5]
    truth = {", ".join(sorted(cut)): math.prod(q[e] for e in cut) for cut in leading}
    assert report["cut_sets"]["probability"] == pytest.approx(truth, rel=1e-10)
    for event, *found in report["importance"].rows:
        if_down = sum(p for down, p in failed.items() if event in down) / q[event]
        if_up = sum(p for down, p in failed.items() if event not in down) / (1 - q[event])
        vesely = sum(p for down, p in failed.items() if any(event in cut and cut <= down for cut in cuts)) / top
        birnbaum = if_down - if_up
        truth = [
            q[event],
            birnbaum,
            birnbaum * q[event] / top,
            vesely,
            if_down / top,
            top / if_up if if_up else math.inf,
        ]
        assert found == pytest.approx(truth, rel=1e-9, abs=1e-13)


def test_cut_sets_of_high_order_are_found_among_many_shared_events(load, monkeypatch):
    monkeypatch.setattr(cut_sets, "MAX_STEPS", 20_000)
    text, _ = static_tree(0, 1000, 30)
    tree = load(text)
    belief = tree.network.given()
    rows = Analysis(tree._tree, belief._problem, belief._options, 1).cut_sets(2).rows
    cuts = [set(events.split(", ")) for events, _, _ in rows]
    assert len(cuts) == 2
    assert all(fails(text, cut) and not any(fails(text, cut - {event}) for event in cut) for cut in cuts)


@pytest.mark.parametrize("needed", [1, 30, 280, 300])
def test_fussell_vesely_of_a_wide_vote_is_binomial(load, needed):
    names = [f"E{i}" for i in range(300)]
    tree = load(f"toplevel T; T vot{needed} {' '.join(names)};" + "".join(f"{name} prob=0.2;" for name in names))
    belief, truth = tree.network.given(), 0.2 * binom.sf(needed - 2, 299, 0.2) / binom.sf(needed - 1, 300, 0.2)
    logic = Analysis(tree._tree, belief._problem, belief._options, 1).logic
    found = fussell_vesely(logic, dict.fromkeys(logic.leaves, np.array([0.8, 0.2])))
    assert list(found.values()) == pytest.approx([truth] * 300, rel=1e-10)


def test_fussell_vesely_is_left_empty_in_a_dynamic_tree(load):
    report = load("toplevel T; T pand A B; A lambda=1; B lambda=2;").report(1)
    assert [row["fussell_vesely"] for row in report["importance"].to_json()] == [None, None]
    assert "fussell_vesely is left empty" in report.notes[0]


@pytest.mark.parametrize("seed", [1, 2, 4, 5, 7, 9])
def test_a_dynamic_report_matches_plain_queries(load, seed):
    text, top = dynamic_tree(seed)
    tree = load(text)
    report, belief = tree.report(1, most=100), tree.network.given(representation="sparse")
    for event, birnbaum in report["importance"]["birnbaum"].items():
        joint = belief.distribution([event, top], at=1).value
        if joint.sum(axis=1).all():
            assert birnbaum == pytest.approx(np.diff(joint[:, 1] / joint.sum(axis=1))[0], abs=1e-9)

    def with_only(events):
        others = (f"{key}_{event}" for event in tree.events if event not in events for key in ("lambda", "prob"))
        silenced = {name: 0 for name in others if name in tree.network.parameters}
        return belief.probability(f"{top} == down", at=1, set=silenced).value

    cuts = {frozenset(name.split(", ")): chance for name, chance in report["cut_sets"]["probability"].items()}
    for cut, chance in list(cuts.items())[:4]:
        assert with_only(cut) == pytest.approx(chance, rel=1e-7)
        assert not any(with_only(cut - {event}) for event in cut)
    assert all(any(cut <= {*pair} for cut in cuts) for pair in combinations(tree.events, 2) if with_only(pair))


@pytest.mark.parametrize("seed", range(14))
def test_reductions_change_no_answer(load, seed, monkeypatch):
    text, top = dynamic_tree(seed, storm=seed % 2) if seed < 10 else static_tree(seed, 8, 2)
    failed, model = f"{top} == down", load(text).network.to_dict()
    evidence = [[], [{"node": "E1", "at": 0.5, "is": "up"}], [{"node": top, "at": 0.7, "is": "up"}]][seed % 3]
    queries = {
        "at": {"distribution": [top, "E0"], "at": [0.3, 2]},
        "reach": {"reach": failed, "during": [0, [0.3, 2]]},
        "time": {"time_in": failed, "during": [0.1, [0.6, 2]]},
        "wait": {"time_until": failed, "after": 1},
        "quantiles": {"time_until": failed, "after": 1, "quantiles": [0.01]},
        "jumps": {"transitions": "E2", "during": [0, 2]},
    }
    actions = [{"at": 0.9, "do": {"E0": "up"}}] * (seed % 4 == 3)
    study = model | {"evidence": evidence, "actions": actions, "queries": queries}
    whole = values(sojourn.Study(study).run(representation="sparse"))
    monkeypatch.setattr(engine, "WORTH_REDUCING", 0)
    monkeypatch.setattr(explorer, "WORTH_MERGING", 0)
    assert_close(values(sojourn.Study(study).run(engine="exact")), whole, absolute=1e-14)


def test_merging_solves_a_pand_of_two_wide_ors(load):
    left, right = ([f"{side}{i}" for i in range(20)] for side in "LR")
    events = "".join(f"{name} lambda=0.05;" for name in left + right)
    tree = load(f"toplevel T; T pand A B; A or {' '.join(left)}; B or {' '.join(right)}; {events}")
    answer = tree.network.given(engine="exact", memory="50MB").probability("T == down", at=1)
    assert answer.value == pytest.approx(math.expm1(-1) ** 2 / 2)


def test_the_mean_life_of_sixty_in_parallel_is_a_harmonic_sum(load):
    names = [f"E{i}" for i in range(60)]
    tree = load(f"toplevel T; T and {' '.join(names)};" + "".join(f"{name} lambda=1e-6;" for name in names))
    answer = tree.network.given(engine="exact").time_until("T == down")
    assert abs(answer.value - 1e6 * math.fsum(1 / k for k in range(1, 61))) <= answer.error


def test_availability_and_proof_tests(load):
    report = load("toplevel T; T and A B; A lambda=1 repair=3; B lambda=1 repair=3;").report(2.5, test_interval=1)

    def area(end):
        return quad(lambda t: (math.expm1(-4 * t) / 4) ** 2, 0, end)[0]

    assert report["availability"].value[-1] == pytest.approx(15 / 16)
    assert report["mean_availability"].value == pytest.approx(1 - area(2.5) / 2.5)
    assert report["pfd_average"].value == pytest.approx((2 * area(1) + area(0.5)) / 2.5)
    assert report["mttf"].value == pytest.approx(3)


@pytest.mark.parametrize("timed", [False, True])
def test_a_diagnosis_matches_integrals_over_orders(load, timed):
    rates = {"A": 0.3, "B": 0.5, "C": 0.9}
    tree = load("toplevel T; T or A G; G and B C;" + "".join(f"{e} lambda={r};" for e, r in rates.items()))
    evidence = Evidence().at(1, T="up")
    report = tree.diagnose(evidence.observe("T", at=2, to="down") if timed else evidence.at(2, T="down"), most=20)

    def up(event, t):
        return math.exp(-rates[event] * t)

    def density(event, t):
        others = (
            1 - (1 - up("B", t)) * (1 - up("C", t)) if event == "A" else up("A", t) * (1 - up("BC"[event == "B"], t))
        )
        return rates[event] * up(event, t) * others

    weights = {e: density(e, 2) if timed else quad(lambda t, e=e: density(e, t), 1, 2)[0] for e in rates}
    total = sum(weights.values())
    assert report["culprits"]["cause"] == pytest.approx({e: weight / total for e, weight in weights.items()})
    orders = report["orders"]["probability"]
    assert sum(orders.values()) == pytest.approx(1)
    alone = up("B", 2) * up("C", 2) * (rates["A"] * up("A", 2) if timed else up("A", 1) - up("A", 2))
    assert orders["A + T"] == pytest.approx(alone / total)
    for event, chance in report["culprits"]["down"].items():
        assert chance == pytest.approx(sum(p for order, p in orders.items() if event in order))
    assert report["remaining_life"]["median"]["A"] == pytest.approx(math.log(2) / rates["A"])
    assert "T" not in report["remaining_life"]["up"]


def test_a_trigger_is_blamed_and_not_its_dependents(load):
    tree = load("toplevel T; T and A B; F fdep G A B; G or A X; A lambda=1; B lambda=0; X lambda=3;")
    causes = tree.diagnose(Evidence().at(1, T="down"))["culprits"]["cause"]
    assert causes == pytest.approx({"X": 0.75, "A": 0.25, "B": 0})


def test_a_repairable_spare_gate_has_cut_sets_and_a_life_under_uncertain_evidence(load):
    tree = load("toplevel T; T or G C; G csp A B; A lambda=1 repair=2; B lambda=1 dorm=0; C lambda=0.5;")
    cuts = tree.report(1)["cut_sets"]["probability"]
    assert cuts.keys() == {"C", "A, B"}
    assert cuts["A, B"] == pytest.approx(tree.network.given().probability("G == down", at=1).value)
    life = tree.diagnose(Evidence().at(1, C={"up": 0.2, "down": 0.8}), mission_time=3)["remaining_life"]
    assert [life[key]["C"] for key in ("up", "mean", "fails by 3")] == pytest.approx([0.2, 2, -math.expm1(-1)])


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tree.dft").write_text("toplevel T; param x; T or A B; A lambda=x; B lambda=3;")
    (tmp_path / "log.csv").write_text("time,T\n0,up\n2,down\n")

    def run(*arguments):
        return CliRunner().invoke(main, ["run", "tree.dft", "--set", "x=1", *arguments])

    assert json.loads(run("--mission-time", "1", "--json").stdout)["results"]["mttf"]["value"] == pytest.approx(0.25)
    culprit = json.loads(run("--evidence", "log.csv", "--json").stdout)["tables"]["culprits"][0]
    assert (culprit["event"], culprit["cause"]) == ("B", pytest.approx(0.75))
    assert "importance,B,birnbaum," in run("--mission-time", "1", "--csv").stdout
    assert [run().exit_code, run("--mission-time", "-1").exit_code] == [2, 2]


@pytest.mark.parametrize(
    "seen",
    [
        Evidence().at(1, T="up", C="down").at(1.5, T="down"),
        Evidence().at(1, C="up").during(0, 2, T="up").at(2, T="down"),
        Evidence().at(0.3, T="down"),
        Evidence().at(0.5, S="up").at(1, T="up"),
    ],
)
def test_a_diagnosis_by_parts_is_that_of_the_whole(load, seen, monkeypatch):
    gates = "T or V P; V 2of3 G H K; G wsp A S; H wsp B S; K and C D; F fdep X A B; P and Y Z;"
    tree = load(f"toplevel T; {gates} D prob=0.5;" + "".join(f"{e} lambda=0.{i + 1};" for i, e in enumerate("XABSCYZ")))
    monkeypatch.setattr(orders, "MAX_UNFOLDED", 1500)
    whole = tree.diagnose(seen, mission_time=3, most=3)
    monkeypatch.setattr(diagnosis, "WORTH_SPLITTING", 0)
    monkeypatch.delattr(by_parts.Diagnosis, "verdicts")
    split = tree.diagnose(seen, mission_time=3, most=3)
    assert split["down"].value == pytest.approx(whole["down"].value, rel=1e-7)
    for name, table in whole.tables.items():
        for column in set(table.columns[1:]) - {"up"}:
            assert split[name][column] == pytest.approx(table[column], rel=1e-7), (name, column)


def test_a_child_that_must_be_down_has_no_remaining_life(load):
    tree = load(
        "toplevel T; T and G X; X lambda=1; G or "
        + " ".join("ABCDEFHIJK")
        + ";"
        + "".join(f"{event} lambda=0.1;" for event in "ABCDEFHIJK")
    )
    diagnosis = by_parts.DiagnosisByParts(tree._tree, tree.network, Evidence().at(1, T="down"), {})
    assert diagnosis.remaining_life(None).rows == []


def test_a_quantile_of_zero_over_independent_parts_has_no_slope(load):
    tree = load(f"toplevel T; T or {' '.join('ABCDEFHIJ')};" + "".join(f"{e} lambda=1 prob=0.5;" for e in "ABCDEFHIJ"))
    answer = tree.network.given().time_until("T == down", quantiles=[0.5], sensitivity=["lambda_A"])
    assert (answer.value.tolist(), answer.gradient["lambda_A"].tolist()) == ([0], [0])


def test_a_plan_gives_the_rates_of_a_closed_form(load):
    tree = load(f"toplevel T; T or {' '.join('ABCDEFHIJ')};" + "".join(f"{e} lambda=1 repair=5;" for e in "ABCDEFHIJ"))
    assert "rates from 1 to 5; a closed form" in str(tree.network.given().explain({"probability": "T == up", "at": 1}))


@pytest.mark.parametrize("times", [1, [1, 0], {"from": 0, "to": 2, "points": 3}])
def test_a_repair_at_the_last_observation_follows_the_failure_and_precedes_the_life(load, times):
    tree = load("toplevel T; T or A B; A lambda=1; B lambda=3;")
    report = tree.diagnose(Evidence().observe("T", at=1, to="down").act(times, do={"A": "up"}))
    assert report["culprits"]["cause"] == pytest.approx({"A": 0.25, "B": 0.75})
    assert report["orders"]["probability"] == pytest.approx({"A + T": 0.25, "B + T": 0.75})
    assert report["remaining_life"]["up"] == pytest.approx({"T": 0.25, "A": 1, "B": 0.25})
    assert report["remaining_life"]["median"]["T"] == pytest.approx(math.log(2) / 4)


def test_a_failure_by_an_action_has_its_place_in_the_order(load):
    tree = load("toplevel T; T and A B; A lambda=0; B lambda=1;")
    report = tree.diagnose(Evidence().act(1, do={"A": "down"}).at(2, T="down"))
    early = math.expm1(-1) / math.expm1(-2)
    assert report["orders"]["probability"] == pytest.approx({"B > A + T": early, "A > B + T": 1 - early})
