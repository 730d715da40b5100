"""Reading, writing and drawing Petri nets."""

import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import sojourn
from sojourn.cli.main import main

NET = """|0|
Two pumps, and one fitter who does not always succeed
|
f 1 3 1 4 1 0 0
pumps 2 0.5 0.5 0
Running -1 1.0 1.0 1.0 1.3 0
Tested|tag   0 2.0 1.0 2.0 1.3 0
Stopped 0 3.0 1.0 3.0 1.3 0
wear 0.25 0.5 1.0 0
G1 0.0 0.0 1
stop -1 0 0 1 0 1.5 1.0 1.5 1.3 1.5 1.6 0
   1 1 0 0
   1
   -1 3 1 0
1.0 2.0
   0
mend -5.100000e+02 1 0 1 0 2.0 2.0 2.0 2.3 2.0 2.6 0
   1 3 0 0
   1
   1 2 0 0
   0
passed 3.0 1 1 1 0 2.5 1.0 2.5 1.3 2.5 1.6 0
   1 2 0 0
   1
   1 1 0 0
   0
failed 1.0 1 1 1 0 1.5 0.5 1.5 0.8 1.5 0.2 0 1.0 1.0 [#Running / 2 = 0 o False]
   1 2 0 0
   1
   1 3 0 0 1.0 1.0 pumps - 1
   0
"""
DEF = "|2\nwhen #Running = 0 : 2.0; ever 1.0/2.0 * 2;\n|256\n%\n|\n"
PROJECT = """<?xml version="1.0" encoding="UTF-8"?>
<project name="pumps" version="121"><gspn name="pumps"><nodes>
  <template name="pumps" type="INTEGER" x="1" y="1"/>
  <constant name="half" consttype="REAL" value="0.5" x="1" y="2"/>
  <constant name="wear" consttype="REAL" value="half / 2" x="1" y="3"/>
  <place name="Running" marking="pumps" x="2" y="4"/>
  <place name="Stopped" x="14" y="4"/>
  <transition name="stop" type="EXP" delay="wear" x="5" y="4"/>
  <transition name="mend" type="EXP" delay="If[#Running == 0, 1.5, 0.75]" x="8" y="8"/>
</nodes><edges>
  <arc kind="INPUT" tail="Running" head="stop"/><arc kind="OUTPUT" tail="stop" head="Stopped"/>
  <arc type="INPUT" tail="Stopped" head="mend"/><arc kind="OUTPUT" tail="mend" head="Running"><point x="3" y="9"/></arc>
</edges></gspn></project>
"""
PNML = """<pnml><net id="queue">
  <place id="Queue"><capacity><value>Default,2</value></capacity></place>
  <transition id="arrive"><rate><value>1</value></rate><timed><value>true</value></timed></transition>
  <transition id="serve"><rate><value>2</value></rate><timed><value>true</value></timed></transition>
  <arc id="a" source="arrive" target="Queue"/>
  <arc id="b" source="Queue" target="serve"><type value="normal"/></arc>
</net></pnml>
"""
# With 0, 1 and 2 pumps running, the weights are 1, 1.5 / 0.25 and that times 0.75 / 0.5.
RUNNING = (6 + 2 * 9) / 16


def load(folder, name, text):
    (folder / "pumps.def").write_text(DEF)
    (folder / name).write_bytes(text.encode())
    return sojourn.load(folder / name)


def long_run(net, place):
    return net.given().mean(place, at="inf").value


@pytest.mark.parametrize("text", [NET, "\ufeff" + NET.replace("\n", " \r\n"), NET.replace(" ", "\t").rstrip()])
def test_a_net_file_is_read_with_its_extensions(tmp_path, text):
    assert long_run(load(tmp_path, "pumps.net", text), "Running") == pytest.approx(RUNNING, rel=1e-12)


def test_a_project_is_read_with_its_defaults_and_templates(tmp_path):
    net = load(tmp_path, "pumps.pnpro", PROJECT)
    with pytest.raises(sojourn.InputError, match="pumps is unbound"):
        long_run(net, "Running")
    assert long_run(net.with_parameters(pumps=2), "Running") == pytest.approx(RUNNING, rel=1e-12)


def test_capacities_in_pnml_block_transitions(tmp_path):
    assert long_run(load(tmp_path, "queue.pnml", PNML), "Queue") == pytest.approx(4 / 7, rel=1e-12)


def test_a_study_adds_values_and_rewards_to_a_net(tmp_path):
    load(tmp_path, "pumps.PNPRO", PROJECT)
    study = {"model": "pumps.PNPRO", "set": {"pumps": 2}, "rewards": {"cost": [{"node": "stop", "amount": 8}]}}
    study = sojourn.Study(study | {"queries": {"cost": {"reward": "cost", "at": "inf"}}}, path=tmp_path / "study.yaml")
    study.save(tmp_path / "whole.yaml")
    for version in study, sojourn.Study.load(tmp_path / "whole.yaml"):
        assert version.run()["cost"].value == pytest.approx(8 * 0.25 * RUNNING, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.net", NET.replace("3.0 1.3 0", "3.0 1.3 0 3.0 1.5 Pump"), r"a.net:8: .*coloured"),
        ("a.net", NET.replace("stop -1 0 0", "stop -1 0 127"), r"a.net:11: .*general delay"),
        ("pumps.net", NET.replace("pumps 2", "pumps -7134"), "pumps is unbound"),
        ("a.net", NET[:330], "file ends|expected"),
        ("a.net", NET, "a.def"),
        ("a.net", NET.replace("   1 1 0 0", "   1 9 0 0"), "a.net:12: .*place 9"),
        ("a.net", NET.replace("-1 0 0 1 0 1.5 1.0 1.5 1.3 1.5 1.6 0", "2 -2 0 1 0 1 1 1 1 1 1 0\n3"), "load-dependent"),
        ("a.net", "*Vertices 3\n", "not a GreatSPN"),
        ("a.PNPRO", PROJECT.replace('name="Stopped"', 'name="Stopped" domain="C"'), "a.PNPRO:7: .*coloured"),
        ("a.PNPRO", PROJECT.replace('name="Stopped"', 'name="Stopped" type="CONTINUOUS"'), "fluid"),
        ("a.PNPRO", PROJECT.replace('"EXP"', '"GEN"'), "a.PNPRO:8: .*general delay"),
        ("a.PNPRO", PROJECT.replace('"0.5"', '"wear"'), "defined by one another"),
        ("a.PNPRO", PROJECT.replace("#Running", "#Runing"), "did you mean 'Running'"),
        ("a.PNPRO", PROJECT.replace("</project>", '<gspn name="b"/></project>'), "several nets"),
        ("a.PNPRO", PROJECT[:300], "not well-formed"),
        ("a.PNPRO", '<!DOCTYPE p [<!ENTITY a "b">]><project/>', "entities"),
        ("a.pnml", "<pnml>" + "<page>" * 99, "nested more than"),
        ("a.pnml", PNML.replace("<rate><value>1</value></rate>", ""), "a.pnml:3: .*holds no rates"),
        ("a.pnml", PNML.replace("Default,2", "Default,2,Red,1"), "coloured"),
        ("a.pnml", PNML.replace("<value>1<", "<value>1,5<"), "expected a number as the rate"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, name, text, message):
    with pytest.raises(sojourn.InputError, match=message):
        load(tmp_path, name, text).given().check()


def test_small_rates_survive_six_decimals_and_come_back_in_their_own_unit(tmp_path):
    spare, path = sojourn.example("spare").network, tmp_path / "spare.net"
    (note,) = spare.petri_net().save(path)
    assert "time scale: 1e3" in note and note in path.read_text()
    assert "\nB_up_to_down 0.0005 " in path.read_text()
    net = sojourn.load(path)
    assert dict(net.parameters) == {"repair": 0.01}  # The others are inside products.
    wanted = spare.given().probability("A == down", at=5e5).value
    assert net.given().mean("A", at=5e5).value == pytest.approx(wanted, rel=1e-12)


def test_no_rate_parameter_takes_the_number_that_means_an_expression(tmp_path):
    rates = {f"r{i}": i + 1.0 for i in range(512)}
    transitions = {f"T{name}": {"rate": name, "inputs": "P"} for name in rates}
    sojourn.Network(places={"P": 1}, transitions=transitions, parameters=rates).save(tmp_path / "many.net")
    waiting = sojourn.load(tmp_path / "many.net").given().time_until("P == 0")
    assert waiting.value == pytest.approx(1 / sum(rates.values()), rel=1e-12)


def test_the_time_unit_is_kept_and_convert_names_what_is_not(tmp_path):
    sojourn.example("valve").save(source := tmp_path / "valve.yaml")
    done = CliRunner().invoke(main, ["convert", str(source), str(tmp_path / "valve.PNPRO")])
    assert "without rewards" in done.output
    assert sojourn.load(tmp_path / "valve.PNPRO").time_unit == sojourn.load(source).time_unit != ""


def awkward():
    rules = [{"from": "a&b", "to": "<c>", "rate": "Min"}]
    nodes = {name: {"states": ["a&b", "<c>"], "rates": rules} for name in ("Größe", "Grosse", '1 "x"\\\n|', "Min")}
    return sojourn.Network(nodes, parameters={"Min": 2}, name="</title><script>\n|")


@pytest.mark.parametrize("suffix", [".net", ".PNPRO", ".pnml"])
def test_any_name_can_be_written(tmp_path, suffix):
    awkward().save(tmp_path / f"net{suffix}")
    net = sojourn.load(tmp_path / f"net{suffix}")
    assert len(net.states) == 4 and all(name.isascii() and name.isidentifier() for name in net.states)
    assert net.given().time_until(" and ".join(net.states).replace(" and", " > 0 and") + " > 0").value == pytest.approx(
        1 / 8 + 1 / 6 + 1 / 4 + 1 / 2
    )


def test_drawings_show_every_name_as_text_and_keep_shapes_apart():
    for network in awkward(), sojourn.example("drug").network:
        net = network.petri_net()
        for svg, names in (network.svg(), network.states), (net.svg(), net.places + net.transitions):
            root = ElementTree.fromstring(svg)
            texts = {element.text for element in root.findall(".//{*}text")}
            assert texts >= {name.replace("\n", " ") for name in names} and "<script" not in svg
            boxes = [[float(g[0].get(key)) for key in ("x", "y", "width", "height")] for g in root.findall("{*}g")]
            assert len(boxes) == len(names)
            for i, (x, y, width, height) in enumerate(boxes):
                assert not any(x < a + w and a < x + width and y < b + h and b < y + height for a, b, w, h in boxes[:i])


def test_convert_writes_every_format_and_reads_results(tmp_path, monkeypatch):
    def convert(*arguments):
        return CliRunner().invoke(main, ["convert", *arguments])

    monkeypatch.chdir(tmp_path)
    load(tmp_path, "pumps.PNPRO", PROJECT)
    assert "unbound" in convert("pumps.PNPRO", "two.net").output and not (tmp_path / "two.def").exists()
    for target in "two.net", "two.yaml", "two.svg", "two.dot":
        assert convert("pumps.PNPRO", target, "--set", "pumps=2").exit_code == 0
    assert long_run(sojourn.load("two.net"), "Running") == pytest.approx(RUNNING, rel=1e-12)
    assert (tmp_path / "two.dot").read_text().count("->") == 4
    assert "holds no expressions" in convert("two.yaml", "two.pnml").output

    (tmp_path / "two.sta").write_text("allUp = 0.562500\r\nThru_stop = 0.375000\r\n")
    convert("two.sta", "results.json")
    assert json.loads((tmp_path / "results.json").read_text()) == {"allUp": 0.5625, "Thru_stop": 0.375}
    (tmp_path / "two.sta").write_text("allUp = -nan\n")
    assert "solution failed" in convert("two.sta", "results.csv").output


@pytest.mark.parametrize("suffix", [".pnml", ".pnpro"])
def test_storm_reads_the_same_net(tmp_path, suffix):
    stormpy, gspn = pytest.importorskip("stormpy"), pytest.importorskip("stormpy.gspn")
    transitions = {
        "stop": {"rate": 0.25, "servers": "inf", "inputs": "Running", "outputs": "Stopped"},
        "mend": {"rate": 0.5, "servers": 2, "inputs": "Stopped", "outputs": "Tested"},
        "passed": {"weight": 3, "priority": 2, "inputs": "Tested", "outputs": "Running"},
        "failed": {"weight": 1, "priority": 2, "inputs": "Tested", "outputs": "Stopped"},
        "outranked": {"weight": 9, "inputs": "Tested", "outputs": "Stopped"},
    }
    net = sojourn.Network(places={"Running": 3, "Stopped": 0, "Tested": 0}, transitions=transitions)
    net.save(path := tmp_path / f"net{suffix}")
    program, _ = gspn.build_jani_model(gspn.load_gspn_file(path))
    properties = stormpy.parse_properties("Tmin=? [F Stopped = 3]", program)
    model = stormpy.build_model(program, properties)
    found = stormpy.model_checking(model, properties[0]).get_value(model.initial_states[0])
    assert found == pytest.approx(net.given().time_until("Stopped == 3").value, rel=1e-4)
