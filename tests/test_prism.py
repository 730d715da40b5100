"""The PRISM export: its text, and what Storm computes from it."""

import re

import numpy as np
import pytest
from random_studies import random_study

import sojourn

FLIP = [{"from": "up", "to": "down", "rate": 1}, {"from": "down", "to": "up", "rate": 2}]
AWKWARD = ["A", "A_", "module", "rate", "1", "Größe", "Grosse", "日本", "中国", "a b", "a_b", 'x"\nendmodule\r//\u2028']


@pytest.fixture
def export(tmp_path):
    def exported(network):
        network.save(tmp_path / "model.sm")
        return (tmp_path / "model.sm").read_text(encoding="ascii")

    return exported


@pytest.fixture
def storm(tmp_path, export):
    """Checks properties of a network, weighting the initial states as the exported file says."""
    stormpy = pytest.importorskip("stormpy", reason="stormpy is not installed")

    def check(network, *properties):
        uncertain = "start_probability" in (text := export(network))
        weight = "start_probability" if uncertain else "1"
        (tmp_path / "weighted.sm").write_text(f'{text}rewards "start_weight" true : {weight}; endrewards\n')
        program = stormpy.parse_prism_program(str(tmp_path / "weighted.sm"), prism_compatibility=True)
        formulas = stormpy.parse_properties(";".join(['R{"start_weight"}=? [I=0]', *properties]), program)
        model = stormpy.build_model(program, formulas)
        weights, *results = (stormpy.model_checking(model, formula) for formula in formulas)
        starts = {state: weights.get_value(state) for state in model.initial_states}
        return [sum(weight * result.get_value(state) for state, weight in starts.items()) for result in results]

    return check


def unit(**more):
    return {"states": ["up", "down"], "rates": FLIP, **more}


def sensor(parent):
    table = [{"when": f"{parent} == up", "is": {"up": 0.9, "down": 0.1}}, {"is": {"up": 0.2, "down": 0.8}}]
    return {"states": ["up", "down"], "table": table}


def awkward_network():
    nodes = {name: {"states": AWKWARD, "rates": [{"from": "A", "to": AWKWARD[-1], "rate": 1}]} for name in AWKWARD}
    rewards = {name: [{"node": name, "amount": index}] for index, name in enumerate(AWKWARD)}
    return sojourn.Network(nodes, parameters={"init": 1, "ma": 2, "p\nq": 3}, rewards=rewards)


def test_a_small_model_reads_like_its_rules(export):
    rates = [{"from": "up", "to": "down", "rate": "wear / 2"}]
    alarm = {"states": ["off", "on"], "table": [{"when": "Pump == down", "is": "on"}, {"is": "off"}]}
    lines = export(sojourn.Network({"Pump": unit(rates=rates), "Alarm": alarm}, parameters={"wear": 3})).splitlines()
    assert lines[0] == "ctmc"
    assert "const double wear = 3.0;" in lines
    assert "formula Alarm = ((Pump=Pump_down) ? Alarm_on : Alarm_off);" in lines
    assert "  Pump : [0..1] init Pump_up;" in lines
    assert "  [] Pump=Pump_up -> wear / 2.0 : (Pump'=Pump_down);" in lines


def test_a_start_is_uncertain_only_if_chance_has_a_say_in_it(export):
    table = [{"when": "N == down", "is": {"up": 0.5, "down": 0.5}}, {"is": "up"}]
    seen = {"states": ["up", "down"], "table": table}
    assert "Q : [0..1] init Q_up" in export(sojourn.Network({"N": unit(), "Q": seen}))
    assert "endinit" in export(sojourn.Network({"N": unit(initial="down"), "Q": seen}))


def test_the_text_grows_with_the_rules_and_not_with_the_states(export):
    def size(count):
        nodes = {f"U{i}": unit(initial={"up": 0.5, "down": 0.5}) for i in range(count)}
        return len(export(sojourn.Network(nodes | {f"S{i}": sensor("U0") for i in range(count)})))

    assert size(80) < 2.2 * size(40)


def test_names_become_distinct_identifiers_and_stay_within_comments(export):
    text = export(awkward_network())
    code = re.sub(r"//.*", "", text)
    declared = re.findall(r"^(?:const \w+ |module |  (?=\w+ : \[))(\S+)", code, re.MULTILINE)
    assert len(set(declared)) == len(declared) == 3 + len(AWKWARD) * (len(AWKWARD) + 2) + 1
    assert all(re.fullmatch(r"[A-Za-z]\w*", word) for word in declared)
    assert not {"A", "module", "rate", "init", "ma"} & set(declared)
    assert code.split().count("endmodule") == len(AWKWARD) + 1
    assert "\r" not in text


def test_instant_moves_that_can_loop_are_refused_by_name(export, tmp_path):
    again = [rule | {"rate": "inf", "when": "Coin == up"} for rule in FLIP]
    with pytest.raises(sojourn.InputError, match=r"Switch cannot be written.*can return to a state"):
        export(sojourn.Network({"Switch": unit(rates=again + FLIP), "Coin": sensor("Switch")}))
    assert not list(tmp_path.iterdir())


def test_too_many_dependent_draws_are_refused_by_name(export):
    nodes = {"S0": unit()} | {f"S{i}": sensor(f"S{i - 1}") for i in range(1, 30)}
    with pytest.raises(sojourn.InputError, match=r"S\d+ cannot be written.*ways at once"):
        export(sojourn.Network(nodes))


def test_storm_pays_rewards_in_absorbing_states(storm):
    network = sojourn.Network({"N": unit(rates=FLIP[:1])}, rewards={"r": [{"when": "N == down", "rate": 1}]})
    assert storm(network, 'R{"r"}=? [C<=1]') == pytest.approx([np.exp(-1)], rel=1e-5)


def test_storm_reads_awkward_names(storm):
    assert storm(awkward_network(), 'R{"n1"}=? [C<=1]') == pytest.approx([4 * (1 - np.exp(-1))], rel=1e-5)


@pytest.mark.parametrize(
    "name", ["trueish", "false_x", "minimum", "power", "logs", "floors", "initial", "modules", "endrewards1", "Pa", "e"]
)
def test_storm_reads_names_that_begin_like_keywords(storm, name):
    for node, parameter in [(name, "p"), ("N", name)]:
        rates = [{"from": "up", "to": "down", "rate": f"{parameter} * 2"}]
        rewards = {"r": [{"when": f"{node} == up", "rate": parameter}]}
        network = sojourn.Network({node: unit(rates=rates)}, parameters={parameter: 0.5}, rewards=rewards)
        assert storm(network, 'R{"r"}=? [C<=1]') == pytest.approx([0.5 * (1 - np.exp(-1))], rel=1e-5)


@pytest.mark.parametrize(
    "rate",
    [
        "1 / 2",
        "count(B == up) / count(B == up, B != down, p > 0)",
        "2 ** -1",
        "-p ** 2 + 3",
        "2 ** 0.5 ** 2",
        "(-p) ** 2",
        "8 / (4 / p) / 2",
        "3 - (1 - p) - 1",
        "4 - count(B == up, p > 1) - -1",
        "exp(-p) + log(3) * sqrt(2)",
        "exp(count(B == up)) / log(2 + p)",
        "min(3, p, 2) * max(0.1, 0.2)",
        "count(not B == down and p > 1, not (p <= 1 or B == down), p != 1.5)",
        "1e-30 * 1e30",
    ],
)
def test_storm_computes_the_same_rate(storm, rate):
    nodes = {"N": unit(rates=[{"from": "up", "to": "down", "rate": rate}]), "B": unit(rates=[])}
    network = sojourn.Network(nodes, parameters={"p": 1.5})
    wanted = network.given().time_until("N == down").value
    assert storm(network, "T=? [F N=N_down]") == pytest.approx([wanted], rel=1e-9)


@pytest.mark.parametrize("seed", range(220))
def test_storm_agrees_on_random_models(storm, export, seed):
    study = random_study(seed)
    network = sojourn.Network(study["nodes"], parameters=study["parameters"], rewards=study["rewards"])
    try:
        export(network)
    except sojourn.InputError as error:
        instant = [rule for node in study["nodes"].values() for rule in node.get("rates", ()) if "rate" in rule]
        assert "can return to a state" in str(error)
        assert sum(rule["rate"] == "inf" for rule in instant) >= 2
        return
    belief, properties, wanted = network.given(), [], []
    for name, states in network.states.items():
        variable = name if name in "BD" else f"{name}_"
        properties += [f"P=? [F[0.7,0.7] {variable}={name}_{state}]" for state in states]
        wanted += list(belief.distribution(name, at=0.7).value)
    found = storm(network, *properties, 'R{"gain"}=? [C<=2]')
    assert found == pytest.approx([*wanted, belief.reward("gain", during=(0, 2)).value], rel=1e-5, abs=2e-6)


def test_reading_a_prism_file_is_refused_by_name(tmp_path):
    sojourn.example("spare").network.save(path := tmp_path / "spare.sm")
    with pytest.raises(sojourn.InputError, match="PRISM files are written, but not read"):
        sojourn.load(path)
