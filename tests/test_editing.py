"""Rewriting a study's text, renaming, and grids."""

import copy
import json
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sojourn
from sojourn import editing

SPARE = sojourn.example_text("spare")
ODD = """\ufeff# Größe
---
a: &shared {x: 1, y: [2, 3]}  # one
b: *shared
c:
  <<: *shared
  z: |
    two lines
    of text

  # about w
  w:
d:
- - 1  # two
  - 2
-   k: "v"  # three
    l: [p,  # four
        q]
- [m: n]
e: >-
  folded
""".replace("\n", "\r\n")
TEXTS = [*map(sojourn.example_text, sojourn.example_names()), ODD, json.dumps(editing.parse(SPARE), indent=2)]


def changed_lines(before, after):
    return [line for line in after.splitlines() if line not in before.splitlines()]


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_unchanged_data_keeps_every_byte(text):
    assert editing.rewritten(text, editing.parse(text)) == text


def test_a_change_touches_only_its_own_line():
    study = editing.parse(SPARE)
    study["nodes"]["B"]["rates"][1]["rate"] = "min(dormancy, 1) * failure"
    study["evidence"].append({"node": "A", "during": ["1", "2"], "is": "up"})
    study["nodes"]["C"] = {"states": ["on", "off"], "rates": [{"from": "on", "to": "off", "rate": "1"}]}
    assert changed_lines(SPARE, editing.rewritten(SPARE, study)) == [
        "      - {from: up, to: down, rate: 'min(dormancy, 1) * failure'}  # In every other case.",
        "  C:",
        "    states: [on, off]",
        "      - {from: on, to: off, rate: 1}",
        "  - {node: A, during: [1, 2], is: up}",
    ]


def test_comments_follow_rules_that_move_or_change():
    study = editing.parse(SPARE)
    _, second, third = study["nodes"]["B"]["rates"]
    study["nodes"]["B"]["rates"] = [third, second | {"rate": "2"}]
    del study["queries"]["prediction"]
    text = editing.rewritten(SPARE, study)
    assert "rate: repair}\n      - {from: up, to: down, rate: 2}  # In every other case.\n  SYS:" in text
    assert "queries:\n  # What was believed at each time, and what is believed with hindsight.\n  filtering" in text


def test_changing_an_anchored_value_leaves_its_aliases_as_they_were():
    study = editing.parse(ODD)
    study["a"]["x"] = "9"
    text = editing.rewritten(ODD, study)
    assert editing.parse(text)["b"]["x"] == editing.parse(text)["c"]["x"] == "1"
    study["a"] = {"x": "1", "y": ["2", "3"], "more": "4"}
    assert "more" not in editing.parse(editing.rewritten(ODD, study))["c"]
    assert text.startswith("\ufeff# Größe\r\n") and "{x: 9, y: [2, 3]}  # one\r\n" in text


names = st.sampled_from(
    ["a", "x", "1", "", "-", "a: b", "# c", "<<", "*z", "'", '"', " p ", "[q]", "é\n😀", "\x85", "..."]
)
values = st.recursive(names, lambda v: st.lists(v, max_size=3) | st.dictionaries(names, v, max_size=3), max_leaves=5)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from([SPARE, ODD, TEXTS[-1]]), st.data())
def test_any_change_is_written_exactly(text, data):
    study = editing.parse(text)
    for _ in range(data.draw(st.integers(1, 4))):
        part = study
        while (keys := list(part if isinstance(part, dict) else range(len(part)))) and data.draw(st.integers(0, 3)):
            if isinstance(inner := part[data.draw(st.sampled_from(keys))], str):
                break
            part = inner
        value = data.draw(values)
        if keys and data.draw(st.booleans()):
            key = data.draw(st.sampled_from(keys))
            if data.draw(st.booleans()):
                part[key] = value
                continue
            value = part.pop(key)
        if data.draw(st.booleans()):
            part.update({data.draw(names): value}) if isinstance(part, dict) else part.insert(0, value)
    written = editing.rewritten(text, study)
    assert editing.parse(written) == study
    if text.startswith("{"):
        assert json.loads(written, parse_int=str, parse_float=str) == study


EVERYTHING = editing.parse("""
parameters: {p: 0.5, q: 0.25}
nodes:
  A:
    states: [up, down, -1]
    initial: {up: 1 - q, down: q}
    rates: [{from: up, to: down, rate: p * q}, {from: down, to: -1, erlang: {phases: 2, mean: 1 / p}}]
  B:
    states: [up, down]
    parents: [A]
    initial: [{when: A != up, is: {down: q, up: 1 - q}}, {is: up}]
    rates: [{matrix: [[0, "p + count(A in [down, -1])"], [q, 0]], when: '"A" not in [up] or p > 1'}]
  G: {at_least: 1, of: [A, B == down]}
  N: {noisy_or: {G: p, A == -1: q}, leak: q / 2}
rewards:
  cost: [{when: G == down, rate: p}, {node: A, from: [up], to: down, amount: q}]
evidence:
  - {node: A, at: 1, likelihood: {up: 1, down: 2}}
  - {node: B, during: [1, 2], is_not: down}
  - {node: A, during: [2, 3], to: -1, jumps: none}
actions: [{at: 4, do: {A: up}, when: A == down, set: {p: 2e-1}}]
queries:
  one: {probability: N == down and not A == up, at: 5, set: {q: 0.5}}
  two: {distribution: [A, G], at: 5}
  three: {transitions: A, from: up, to: down, during: [0, 5]}
  four: {reward: cost, during: [0, 5]}
layout: {positions: {A: [1, 2]}}
""")


def numbers(document):
    return [x for answer in sojourn.Study(document).run().values() for _, x, _ in answer.rows()]


@pytest.mark.parametrize(
    "change",
    [
        ("node", "A", 'the "main" pump'),
        ("node", "G", "not"),
        ("state", "down", "out of order", "A"),
        ("state", "-1", "up 2", "A"),
        ("state", "down", "tripped", "G"),
        ("parameter", "p", "1e3"),
        ("parameter", "q", "inf"),
        ("reward", "cost", "loss"),
    ],
)
def test_renaming_changes_no_answer(change):
    before = copy.deepcopy(EVERYTHING)
    renamed = editing.renamed(EVERYTHING, *change)
    assert renamed != before == EVERYTHING
    assert numbers(renamed) == pytest.approx(numbers(EVERYTHING), rel=1e-8)


def test_renaming_keeps_comments_and_spares_a_state_of_the_same_name():
    study = editing.renamed(editing.renamed(editing.parse(SPARE), "node", "SYS", "up"), "node", "up", "Plant")
    text = editing.rewritten(SPARE, study, ("SYS", "Plant"))
    assert text == SPARE.replace("SYS", "Plant")


@pytest.mark.parametrize("name", ["B", "failure", " "])
def test_a_name_in_use_is_refused(name):
    with pytest.raises(sojourn.InputError, match=r"taken|empty"):
        editing.renamed(editing.parse(SPARE), "node", "A", name)


def test_arcs_are_the_networks_and_survive_faults():
    def arcs(document):
        return {(parent, child) for child, parents in editing.mentions(document).items() for parent in parents}

    assert arcs(EVERYTHING) == set(sojourn.Study(EVERYTHING).network.graph().edges)
    broken = {"nodes": {"A": "?", "B": {"rates": [[], {"when": "A == and ("}], "table": {}}}, "parameters": []}
    assert arcs(broken) == {("A", "B")}


def test_a_grid_holds_the_rule_that_applies():
    study = editing.parse(SPARE)
    rates = editing.grid(study, "B")
    assert [parent["name"] for parent in rates["parents"]] == ["A", "SYS"]
    waiting = "dormancy * failure"
    assert [(m[0][1], m[1][0]) for m in rates["cells"]] == [
        (waiting, ""),
        (waiting, "repair"),
        ("failure", ""),
        (waiting, "repair"),
    ]
    table = editing.grid(study, "SYS")["cells"]
    assert table == [[["1", ""]], [["1", ""]], [["takeover", "1 - takeover"]], [["", "1"]]]


@pytest.mark.parametrize("node", ["A", "B"])
def test_a_grid_that_would_lose_something_is_refused(node):
    with pytest.raises(sojourn.InputError, match="cannot be shown as a grid"):
        editing.grid(EVERYTHING, node)


@pytest.mark.parametrize(
    "arcs",
    [
        [(i, (i + 1) % 120) for i in range(120)],
        [(i, (i - 1) // 6) for i in range(1, 120)],
        [(i, i + 1) for i in range(120) if i % 3 < 2],
    ],
    ids=["ring", "tree", "fleet"],
)
def test_an_arrangement_fits_a_screen_with_no_overlap(arcs):
    sizes = {str(i): (184, 80 + 20 * (i % 3)) for i in range(120)}
    centres = editing.arranged(sizes, [(str(a), str(b)) for a, b in arcs])
    for a, b in combinations(sizes, 2):
        assert any(abs(centres[a][i] - centres[b][i]) > (sizes[a][i] + sizes[b][i]) / 2 for i in (0, 1))
    width, height = (max(axis) - min(axis) for axis in zip(*centres.values(), strict=True))
    assert 1 < width / height < 5
