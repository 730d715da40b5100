"""The editor as a user meets it, in Chromium."""

import json
import math
import re

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from served import CHROMIUM, browsing, serving

import sojourn
from sojourn import editing
from sojourn.cli.main import main
from sojourn.editor.server import USUAL_PORTS

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the editor's browser tests need chromium on the PATH")

PATIENCE = 120_000
SPARE = sojourn.example_text("spare")
expect.set_options(timeout=PATIENCE)


class User:
    def __init__(self, context, editor):
        self.context, self.folder = context, editor.folder.root
        self.visit(editor)

    def visit(self, editor):
        self.page = self.context.new_page()
        self.page.goto(editor.address())
        expect(self.page.get_by_role("heading", level=1)).to_be_visible()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def waits(self):
        """Until no reply can move things under the pointer."""
        self.page.wait_for_selector('main[aria-busy="false"]')

    def node(self, name):
        self.waits()
        return self.field(f"Node {name}")

    def click(self, *names):
        for name in names:
            self.waits()
            self.button(name).click()

    def enter(self, label, text):
        self.field(label).last.fill(text)
        self.field(label).last.press("Enter")

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def open(self, name, text):
        (self.folder / name).write_text(text)
        self.click("Open")
        self.page.locator(".files").get_by_role("button", name=name, exact=True).click()
        expect(self.page.get_by_role("heading", level=1)).to_have_text(re.sub(r"\.\w+$", ".yaml", name))

    def open_spare(self, name):
        self.open(name, SPARE)
        self.sees("0.521174")

    def saved(self, name):
        self.click("Save")
        expect(self.page.get_by_text("unsaved", exact=True)).to_be_hidden()
        return (self.folder / name).read_text()

    def save_as(self, name):
        self.click("Save as")
        expect(self.field("File name")).to_be_focused()
        self.page.keyboard.type(f"{name}\n")
        self.sees(f"Saved {name}")
        return self.folder / name

    def add_node(self, kind, name):
        self.click(f"{kind} node")
        expect(self.field("Name of the node")).to_be_focused()
        self.page.keyboard.type(f"{name}\n")
        expect(self.node(name)).to_be_visible()

    def add_rate(self, source, target, rate, when=""):
        self.click("Add a rate")
        self.field("From").last.select_option(label=source)
        self.field("To").last.select_option(label=target)
        self.field("Rate").last.fill(rate)
        self.field("When").last.fill(when)

    def connect(self, parent, child):
        self.node(parent).hover()
        self.node(parent).locator(".port").drag_to(self.node(child))
        expect(self.page.locator(f'.arc[data-parent="{parent}"][data-child="{child}"]')).to_be_attached()

    def mark(self, node, start, end=None):
        """At shares of the timeline."""
        self.waits()
        lane = self.field(f"Lane of {node}")
        lane.scroll_into_view_if_needed()
        first, last = ({"x": lane.bounding_box()["width"] * share, "y": 14} for share in (start, end or start))
        lane.drag_to(lane, source_position=first, target_position=last)

    def download(self, name):
        with self.page.expect_download() as started:
            self.click(name)
        return started.value.path().read_text()


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("studies")) as served:
        yield served


@pytest.fixture(scope="module")
def browser():
    with browsing() as launched:
        yield launched


@pytest.fixture
def context(browser):
    with browser.new_context(viewport={"width": 1366, "height": 768}) as fresh:
        errors = []
        fresh.set_default_timeout(PATIENCE)
        fresh.on("weberror", lambda failure: errors.append(failure.error.stack))
        yield fresh
    assert not errors


@pytest.fixture
def user(context, editor):
    return User(context, editor)


def run(path):
    return json.loads(CliRunner().invoke(main, ["run", str(path), "--json"]).stdout)["results"]


def test_from_an_empty_page_to_the_warm_spare(user):
    for kind, name in (("Delayed", "A"), ("Delayed", "B"), ("Immediate", "SYS")):
        user.add_node(kind, name)
    user.connect("A", "SYS")
    user.connect("B", "SYS")
    user.click("Grid")
    for case, up, down in (("up", "0.99", "0.01"), ("down", "", "1")):
        user.field(f"up when A is down, B is {case}").fill(up)
        user.field(f"down when A is down, B is {case}").fill(down)
    user.node("A").click()
    user.click("Rules")
    user.add_rate("up", "down", "failure")
    expect(user.field("Rate")).to_have_attribute("aria-invalid", "true")
    user.click("Add parameter failure")
    user.field("Value of failure").fill("1e-6")
    user.add_rate("down", "up", "0.01", "SYS == down")
    user.node("B").click()
    user.add_rate("up", "down", "failure", "SYS == up and A == down")
    user.add_rate("up", "down", "0.5 * failure")
    user.add_rate("down", "up", "0.01", "SYS == down")

    user.enter("End of the timeline", "500000")
    user.mark("SYS", 0.2)
    user.mark("SYS", 0.4)
    user.field("State").select_option(label="down")
    expect(user.node("A")).to_contain_text("52.1%")
    user.click("Answers", "Add a query")
    user.field("Condition").fill("A == up")
    expect(user.page.locator("output")).to_have_text("0.521174")
    assert run(user.save_as("built.yaml"))["query1"]["value"] == pytest.approx(0.521174, abs=5e-7)


def test_a_fault_tree_is_opened_and_diagnosed(user):
    tree = """toplevel Cooling; Cooling or Power Pumps; Pumps and P1 P2;
              Power lambda=0.001; P1 lambda=0.01; P2 lambda=0.02;"""
    user.open("cooling.dft", tree)
    user.enter("Time shown", "50")
    user.node("Cooling").get_by_text("down").dblclick()
    power, first, second = (1 - math.exp(-50 * rate) for rate in (0.001, 0.01, 0.02))
    blame = power / (1 - (1 - power) * (1 - first * second))
    expect(user.node("Power")).to_contain_text(f"{blame:.1%}")

    user.node("Power").click()
    expect(user.field("Rate")).to_be_disabled()
    user.click("Answers", "Add a query")
    expect(user.page.locator("output")).to_have_text(f"{blame:.6g}")
    user.field("Rank what has failed or changed at 50").check()
    expect(user.page.locator(".ranking th")).to_have_text(["P2: down", "P1: down", "Power: down"])
    expect(user.page.locator(".ranking b").last).to_have_text(f"{blame:.6g}")
    assert run(user.save_as("cooling.yaml"))["query1"]["value"] == pytest.approx(blame, rel=1e-7)
    assert (user.folder / "cooling.dft").read_text() == tree

    user.click("Rewards", "Add a reward")
    assert "cost1" in user.saved("cooling.yaml")

    user.click("Selection", "Copy it into this study", "Model")
    user.node("Pumps").click()
    user.field("Logic").select_option(label="An OR gate")
    expect(user.node("Power")).to_contain_text(f"{power / (1 - (1 - power) * (1 - first) * (1 - second)):.1%}")


def test_edits_change_only_what_they_must(user):
    user.open("kept.yaml", text := SPARE.replace("  B:\n", "  B:\n    novelty: {2: b, 1: a}  # Of a later release.\n"))
    user.sees("1 fault")
    user.node("SYS").click()
    user.enter("Name of the node", "Plant")
    expect(user.node("Plant")).to_be_visible()
    user.page.keyboard.press("Delete")
    expect(user.node("Plant")).to_be_hidden()
    user.click("Undo", "Undo")
    expect(user.node("SYS")).to_be_visible()
    user.click("Redo")
    assert user.saved("kept.yaml") == (text := text.replace("SYS", "Plant"))
    user.node("A").drag_to(user.page.locator(".canvas"), target_position={"x": 150, "y": 200})
    meaning, layout = user.saved("kept.yaml").split("\nlayout:\n")
    assert meaning == text and list(editing.parse(layout)["positions"]) == ["A", "B", "Plant"]


def test_changing_a_kind_keeps_keys_that_the_editor_does_not_know(user):
    user.open("keys.yaml", "nodes: {X: {states: [a, b], rates: [], new: 1}}\nqueries: {q: {mean: 1, at: 1, newer: 2}}")
    user.node("X").click()
    user.click("Immediate", "Answers")
    user.field("Kind of query").select_option("log_likelihood")
    study = editing.parse(user.saved("keys.yaml"))
    assert study["nodes"]["X"] == {"states": ["a", "b"], "new": "1", "table": [{"is": "a"}]}
    assert study["queries"]["q"] == {"log_likelihood": "true", "newer": "2"}


def test_a_grid_of_rates_writes_the_rules_that_it_shows(user):
    user.open_spare("grid.yaml")
    user.node("B").click()
    user.click("Grid")
    user.field("up to down when A is up, SYS is up").fill("0")
    before, after = (editing.grid(editing.parse(text), "B")["cells"] for text in (SPARE, user.saved("grid.yaml")))
    before[0][0][1] = "0"
    assert after == before
    user.click("Add a state")
    expect(user.field("up to state1 when A is up, SYS is up")).to_be_visible()


def test_every_kind_of_evidence_is_marked_and_drawn_distinctly(user):
    user.open("marks.yaml", "nodes: {X: {states: [a, b, c], rates: [{matrix: [[0, 1, 1], [1, 0, 1], [1, 1, 0]]}]}}\n")
    user.enter("End of the timeline", "10")
    kinds = user.field("Kind of new marks").locator("option").all_inner_texts()
    for i, kind in enumerate(kinds):
        user.field("Kind of new marks").select_option(label=kind)
        user.mark("X", i / 10 + 0.02, i / 10 + 0.08)
    assert len({glyph.inner_html() for glyph in user.page.locator(".mark .glyph").all()}) == len(kinds) == 8
    user.click("Import a table")
    user.field("Table").set_input_files({"name": "log.csv", "mimeType": "text/csv", "buffer": b"time,X\n19,b\n20,c"})
    user.field("Option origin").fill("10")
    user.click("Visits", "Import")
    user.sees("Added 2 observations")
    user.sees("Up to date")
    evidence = editing.parse(user.saved("marks.yaml"))["evidence"]
    assert evidence[0] == {"node": "X", "during": ["0.2", "0.8"], "is": "a"}
    assert [(float(seen["at"]), seen["is"]) for seen in evidence[8:]] == [(9, "b"), (10, "c")]


@pytest.mark.parametrize("way", ["copied", "imported"])
def test_a_table_brings_its_actions_and_covariates_into_the_study(user, way):
    (user.folder / "log.csv").write_text("time,node,state,do,wear\n0,X,up,,0.5\n1,X,down,,\n2,X,,up,\n")
    study = """
        parameters: {wear: 0.02}
        nodes: {X: {states: [up, down], rates: [{from: up, to: down, rate: wear}]}}
        evidence: {table: log.csv, visits: true}
        actions: [{at: 3, set: {wear: 2}}]
        queries: {q: {probability: X == up, at: 4}}
    """
    user.open(f"{way}.yaml", study)
    user.field("Action: X, at 2").click()
    if way == "copied":
        user.click("Copy it into this study")
    else:
        user.click("Import a table")
        user.field("Table").set_input_files({"name": "more.csv", "mimeType": "text/csv", "buffer": b"t,X\n0.5,up\n"})
        user.click("Visits", "Import")
        user.sees("Added 1 observation")
    assert "log.csv" not in user.saved(f"{way}.yaml")
    assert run(user.folder / f"{way}.yaml")["q"]["value"] == pytest.approx(math.exp(-0.5 - 2), rel=1e-7)


def test_a_noisy_reading_is_edited_as_what_was_shown(user):
    study = """
        nodes:
          X: {states: [well, ill], initial: {well: 0.5, ill: 0.5}, rates: []}
          Test: {states: [neg, pos], table: [{when: X == ill, is: {neg: 0.2, pos: 0.8}}, {is: {neg: 0.9, pos: 0.1}}]}
        evidence: [{node: X, at: 1, likelihood: {well: 0.1, ill: 0.8}, reading: Test, shown: {pos: 1}}]
    """
    user.open("reading.yaml", study)
    user.page.locator(".mark").click()
    user.field("Weight of pos").fill("")
    user.field("Weight of neg").fill("1")
    expect(user.node("X")).to_contain_text(f"{0.2 / 1.1:.1%}")
    assert user.field("Likelihood of ill").count() == 0


def test_marks_are_moved_and_those_that_coincide_are_all_within_reach(user):
    user.open("twins.yaml", SPARE.replace("at: 200000, is: down", "at: 100000, is_not: down"))
    user.waits()
    for kind in ("is", "is_not"):
        user.page.locator(".mark").click()
        expect(user.field("Kind")).to_have_value(kind)
    user.page.locator(".mark").drag_to(user.field("Lane of SYS"))
    assert [seen["at"] for seen in editing.parse(user.saved("twins.yaml"))["evidence"]] == ["100000", "250000"]


def test_impossible_evidence_is_shown_at_its_mark(user):
    user.open("impossible.yaml", SPARE.replace("at: 200000", "at: 0"))
    user.waits()
    user.page.locator(".mark.faulty").click()
    expect(user.page.locator("aside")).to_contain_text("'SYS is down at 0' is impossible")


def test_every_kind_of_query_and_a_what_if(user):
    study = """
        parameters: {wear: 0.02}
        nodes: {X: {states: [up, down], rates: [{from: up, to: down, rate: wear}, {from: down, to: up, rate: 1}]}}
        rewards: {cost: [{when: X == down, rate: 3}]}
    """
    user.open("asked.yaml", study)
    user.click("Answers", "Add a query")
    for kind in user.field("Kind of query").locator("option").all_inner_texts():
        user.field("Kind of query").select_option(label=kind)
        expect(user.page.locator(".query .outcome:not(.stale) .badge")).to_have_text("exact")
    user.field("Kind of query").select_option("time_until")
    user.waits()
    user.field("sensitivity").check()
    expect(user.page.locator(".tornado")).to_contain_text("wear-1%")
    user.click("Every rate")
    expect(user.page.locator(".tornado th")).to_have_text(["X: up -> down", "X: down -> up"])
    user.field("Sweep a parameter").select_option("wear")
    user.field("Values to sweep").fill("0.5, -1, 4")
    expect(user.page.locator(".sweep-results b")).to_have_text(["2", "0.25"])
    user.sees("wear = -1: ")
    user.page.locator("aside").get_by_role("button", name="Parameters").click()
    user.field("What if wear were").fill("0.1")
    expect(user.page.locator("output")).to_have_text(["50", "10"])
    assert "wear: 0.02" in user.saved("asked.yaml")


def test_a_large_network_is_sketched_until_a_part_is_looked_at(user):
    rates = [[{"from": "a", "to": "b", "rate": f"{i}e-3"}] for i in range(1, 451)]
    nodes = {f"X{i}": {"states": ["a", "b"], "rates": rules} for i, rules in enumerate(rates, 1)}
    queries = {name: {"probability": f"{name} == b", "at": "10"} for name in list(nodes)[:20]}
    user.open("large.yaml", json.dumps({"nodes": nodes, "queries": queries}))
    user.sees("Up to date")
    user.waits()
    user.enter("Find a node", "X1")
    user.field("Fit to the window").click()
    user.sees("Zoom in")
    user.field("Name of the node").fill("First")
    left, top, width, height = user.node("X1").bounding_box().values()
    user.page.mouse.click(left + 2 * width, top + height / 2)  # The next in its row, which has no card.
    expect(user.field("Lane of First")).to_be_attached()
    expect(user.node("X2")).to_be_visible()
    user.enter("Find a node", "X200")
    expect(user.node("X200")).to_contain_text(f"{1 - math.exp(-2):.1%}")
    expect(user.node("X201")).to_contain_text(f"{1 - math.exp(-2.01):.1%}")
    expect(user.field("Lane of X200")).to_be_in_viewport()
    assert user.page.locator(".node").count() + user.page.locator(".lane").count() < 200
    user.field("Add a parent").focus()
    user.field("Add a parent").select_option("X450")
    expect(user.page.locator('.arc[data-parent="X450"][data-child="X200"]')).to_be_attached()
    user.click("Answers")
    user.page.locator(".answers .stretch").first.scroll_into_view_if_needed()
    expect(user.field("Query X5").locator("output")).to_have_text(f"{1 - math.exp(-0.05):.6g}")


def test_a_long_run_shows_its_plan_and_can_be_cancelled(user):
    flips = [{"from": "a", "to": "b", "rate": "1"}, {"from": "b", "to": "a", "rate": "2"}]
    endless = {
        "nodes": {"X": {"states": ["a", "b"], "rates": flips}},
        "queries": {"q": {"transitions": "X", "during": ["0", "10"]}},
        "engine": "simulation",
        "tolerance": "1e-9",
    }
    user.open("long.yaml", json.dumps(endless))
    expect(user.field("Progress")).to_contain_text("[simulation]")
    user.button("Cancel").click()
    expect(user.button("Compute")).to_be_visible()
    user.open_spare("after.yaml")


def test_the_petri_net_is_drawn_and_downloaded(user):
    user.open_spare("net.yaml")
    user.click("Petri net")
    expect(user.page.get_by_alt_text("The Petri net of the model")).not_to_have_js_property("naturalWidth", 0)
    assert "<pnml" in user.download("PNML")
    assert "0.52117389" in user.download("Report")
    user.open("again.pnml", user.download("PNML"))
    user.enter("Time shown", "500000")
    user.click("Answers", "Add a query")
    user.field("Condition").fill("A == 0")
    unobserved = sojourn.example("spare").network.given().probability("A == up", at=5e5)
    expect(user.page.locator("output")).to_have_text(f"{unobserved:.6g}")


def test_a_change_on_disk_is_noticed_and_never_overwritten(user):
    user.open_spare("shared.yaml")
    (path := user.folder / "shared.yaml").write_text(SPARE.replace("0.99", "0.9"))
    user.click("Parameters")
    expect(user.field("Value of takeover")).to_have_value("0.9")
    user.field("Value of repair").fill("0.02")
    path.write_text(theirs := SPARE.replace("0.99", "0.8"))
    user.click("Save")
    user.sees("has changed on disk, and you have edits")
    assert path.read_text() == theirs
    user.click("Replace it with mine")
    user.sees("Saved shared.yaml")
    assert "repair: 0.02" in path.read_text()


def test_a_change_to_a_linked_model_is_noticed(user):
    (model := user.folder / "part.dft").write_text("toplevel P; P lambda=1;")
    user.open("linking.yaml", "model: part.dft\nqueries: {life: {time_until: P == down}}\n")
    expect(user.page.locator(".headline b")).to_have_text("1")
    model.write_text("toplevel P; P lambda=4;")
    expect(user.page.locator(".headline b")).to_have_text("0.25")


def test_edits_outlive_the_server_and_the_tab(context, tmp_path):
    (tmp_path / "spare.yaml").write_text(SPARE)
    with serving(tmp_path, "spare.yaml", port=None) as first:
        user = User(context, first)
        user.click("Parameters")
        user.field("Value of repair").fill("0.02")
    user.field("Value of takeover").fill("0.5")
    user.sees("Your edits are kept in this browser")
    assert json.loads(user.download("Download a copy"))["parameters"]["takeover"] == "0.5"
    user.page.close()
    with serving(tmp_path, "spare.yaml", port=None if first.port in USUAL_PORTS else first.port) as second:
        user.visit(second)
        user.sees("unsaved edits from last time")
        assert user.saved("spare.yaml") == SPARE.replace("0.01", "0.02").replace("0.99", "0.5")


def test_text_with_a_fault_is_kept_and_can_be_corrected(user):
    user.open("broken.yaml", SPARE.replace("[up, down]", "[up, down", 1))
    user.sees("not valid YAML")
    user.field("The study file").fill(SPARE)
    user.click("Model")
    user.sees("0.521174")


def test_the_guards_refuse_in_a_browser(context, editor, user):
    (editor.folder.root.parent / "outside.yaml").write_text(SPARE)
    user.open("reaching.yaml", "model: ../outside.yaml\n")
    user.click("1 fault")
    user.sees("is outside the opened folder")
    too_large = """() => fetch("call/parse", {method: "POST", body: new Blob([new Uint8Array(2 ** 26 + 1)]),
        headers: {Authorization: `Bearer ${localStorage.token}`}}).then((response) => response.status)"""
    assert user.page.evaluate(too_large) == 413

    # To the browser, localhost is another site, which holds no token.
    user.page.goto(f"http://localhost:{editor.port}/")
    user.sees("This page needs its token")
    assert context.request.get(editor.address(), headers={"Host": "rebound.example"}).status == 421
    other = context.new_page()
    other.set_content(f'<form method="post" action="http://127.0.0.1:{editor.port}/call/start"><button>Go</button>')
    other.get_by_role("button").click()
    expect(other.get_by_text("the request comes from another site")).to_be_visible()


def test_names_stay_text(user):
    name = "<img src=x id=made></title></script>"
    study = editing.renamed(editing.parse(SPARE), "node", "A", name)
    for kind, old in (("state", "up"), ("parameter", "repair"), ("query", "prediction")):
        study = editing.renamed(study, kind, old, name + kind, name)
    user.open("names.yaml", json.dumps(study | {"name": name, "time_unit": name}))
    user.node(name).click()
    for tab in ("Model", "Answers", "Petri net", "Text"):
        user.click(tab)
        user.sees("Up to date")
        assert user.page.locator("#made").count() == 0
    user.click("Petri net")
    for page in (user.download("SVG"), user.download("Report")):
        (viewer := user.context.new_page()).set_content(page)
        assert viewer.locator("#made").count() == 0
    expect(viewer.get_by_role("heading", level=1)).to_have_text(name)
