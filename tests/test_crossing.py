"""Engines by evidence by queries by sources of model: each cell is right, or is refused as the manual says."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from comparing import numbers

import sojourn

PAGE = Path(__file__).parent.parent / "docs" / "support.md"
ENGINES = ["exact", "gspn", "simulation", "gibbs", "isolation"]
SAMPLERS = ["simulation", "gibbs"]
STANDARD_ERRORS = 4.5
"""Some hundreds of sampled numbers are compared."""
STRIDES = {"simulation": 2, "gibbs": 6}
"""To save time a sampler answers only one query in so many, and the choice moves with the evidence."""

TREE = """
toplevel G;
G and A B;
A lambda=0.6 repair=1;
B lambda=0.8 repair=1.5;
"""
EVIDENCE = {
    "None": {},
    "A point": {"node": "B", "at": 1, "is": "1"},
    "An interval": {"node": "B", "during": [0.5, 1.5], "is": "1"},
    "A state ruled out": {"node": "G", "during": [0.5, 1.5], "is_not": "1"},
    "A timed jump": {"node": "G", "at": 1, "to": "1"},
    "One jump in a window": {"node": "B", "during": [0.5, 1.5], "from": "0", "to": "1"},
    "`jumps: some`": {"node": "B", "during": [0.5, 1.5], "to": "1", "jumps": "some"},
    "`jumps: none`": {"node": "B", "during": [0.5, 1.5], "to": "1", "jumps": "none"},
    "Stated probabilities": {"node": "B", "at": 1, "is": {"0": 0.2, "1": 0.8}},
    "An uncertain `is_not`": {"node": "B", "during": [0.5, 1.5], "is_not": {"0": 0.7, "1": 0.3}},
    "A `likelihood`": {"node": "B", "at": 1, "likelihood": {"0": 0.1, "1": 0.9}},
    "An action with `do`": {"at": 1, "do": {"A": "1"}, "when": "B == 0"},
    "An action with `set`": {"at": 1, "set": {"lambda_A": 2}},
}
UNCERTAIN = ["Stated probabilities", "An uncertain `is_not`"]
QUERIES = {
    "`probability`": {"probability": "A == 1", "at": [0.8, 1, 2]},
    "`given: past`": {"probability": "B == 1", "at": 1.2, "given": "past"},
    "`at: inf`": {"probability": "A == 1", "at": "inf"},
    "`distribution`": {"distribution": ["A", "B"], "at": 2},
    "`mean`": {"mean": "count(A == 1, B == 1)", "at": 1.2},
    "`time_in`": {"time_in": "A == 1", "during": [0, 2]},
    "`transitions`": {"transitions": "B", "during": [0, 2]},
    "`reach`": {"reach": "G == 1", "during": [0.7, 2]},
    "`time_until`": {"time_until": "G == 1", "after": 0.7},
    "`quantiles`": {"time_until": "G == 1", "after": 0.7, "quantiles": [0.8]},
    "`reward` over a window": {"reward": "cost", "during": [0, 2]},
    "`reward` with amounts at a time": {"reward": "cost", "at": 1.2},
    "`log_likelihood`": {"log_likelihood": True},
    "`isolate`": {"isolate": "B"},
    "`set`": {"probability": "A == 1", "at": 2, "set": {"lambda_A": 1.3}},
    "`sensitivity` at a finite time": {"probability": "A == 1", "at": 2, "sensitivity": ["lambda_A"]},
    "`sensitivity` in the long run": {"probability": "A == 1", "at": "inf", "sensitivity": ["lambda_A"]},
}
SOURCES = ["A study", "A fault tree", "A Petri net", "A fitted model"]


def reference(failure="0.5 + count(A == 1)", wear=0.6):
    """States are 0 and 1, which a net reads as tokens."""

    def part(fails, mends):
        rates = [{"from": "0", "to": "1", "rate": fails}, {"from": "1", "to": "0", "rate": mends}]
        return {"states": ["0", "1"], "rates": rates}

    gate = {"states": ["0", "1"], "table": [{"when": "A == 1 and B == 1", "is": "1"}, {"is": "0"}]}
    return {
        "parameters": {"lambda_A": wear},
        "nodes": {"A": part("lambda_A", 1), "B": part(failure, 1.5), "G": gate},
        "rewards": {"cost": [{"when": "B == 1", "rate": 3}, {"node": "A", "to": "0", "amount": 2}]},
    }


def as_in_a_tree(entry):
    """With the states called up and down."""
    if isinstance(entry, dict):
        return {as_in_a_tree(key): as_in_a_tree(value) for key, value in entry.items()}
    if isinstance(entry, list):
        return [as_in_a_tree(value) for value in entry]
    if isinstance(entry, str):
        return {"0": "up", "1": "down"}.get(entry, entry.replace("== 0", "== up").replace("== 1", "== down"))
    return entry


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """For each: the keys that give the model, the same model for the oracle, and how to spell its states."""
    folder, plain = tmp_path_factory.mktemp("sources"), reference()
    network = sojourn.Study(plain).network
    (folder / "tree.dft").write_text(TREE)
    network.save(folder / "net.PNPRO")
    log = pd.DataFrame({"time": [0, 2, 3, 3.5, 4], "A": ["0", "1", "0", "1", "1"]})
    sojourn.fit(network, log).network.save(folder / "fitted.yaml")
    wear = sojourn.load(folder / "fitted.yaml").parameters["lambda_A"]
    assert wear == pytest.approx(2 / 2.5, rel=1e-5)

    def naming(file, **more):
        return {"model": str(folder / file), **more}

    rewards = plain["rewards"]
    return {
        "A study": (plain, plain, dict),
        "A fault tree": (
            sojourn.load(folder / "tree.dft").to_dict() | as_in_a_tree({"rewards": rewards}),
            reference(failure=0.8),
            as_in_a_tree,
        ),
        "A Petri net": (naming("net.PNPRO", rewards=rewards), plain, dict),
        "A fitted model": (naming("fitted.yaml"), reference(wear=wear), dict),
    }


@cache
def promises():
    """Each row of the manual's tables, as engine to cell."""
    rows = [[cell.strip() for cell in row.split("|")] for row in re.findall(r"^\|(.*)\|$", PAGE.read_text(), re.M)]
    headings = {tuple(row[1:]) for row in rows if row[0] in ("Model", "Evidence", "Query")}
    assert headings == {tuple(f"`{engine}`" for engine in ENGINES)}
    return {row[0]: dict(zip(ENGINES, row[1:], strict=True)) for row in rows if row[1].startswith(("yes", "no"))}


def promised(engine, source, evidence, query):
    if query == "`log_likelihood`" and evidence in UNCERTAIN:
        return False
    meanings = {"yes": True, "no": False, "yes, except under Jeffrey's rule": evidence not in UNCERTAIN}
    return all(meanings[promises()[row][engine]] for row in (source, evidence, query))


def history(evidence):
    entry = EVIDENCE[evidence]
    return {"evidence" if "node" in entry else "actions": [entry]} if entry else {}


def truth(study, query):
    return _truth(json.dumps([study, query]))


@cache
def _truth(text):
    """The oracle's value, and its difference quotient if the query asks for a derivative."""
    study, query = json.loads(text)

    def value(**more):
        asked = {key: entry for key, entry in query.items() if key != "sensitivity"} | more
        return np.array(numbers(oracle.solve(study | {"queries": {"q": asked}})["q"]))

    if "isolate" in query:  # The oracle has no such query.
        return np.ravel(sojourn.Study(study).belief(engine="exact").ask(query).value), None
    if "sensitivity" not in query:
        return value(), None
    wear, step = study["parameters"]["lambda_A"], 1e-4
    return value(), (value(set={"lambda_A": wear + step}) - value(set={"lambda_A": wear - step})) / (2 * step)


def cross(sources, engine, source, evidence):
    keys, same, spelt = sources[source]
    options = {"seed": 1, "tolerance": 0.05, "absolute_tolerance": 0.02} if engine in SAMPLERS else {}
    spread = STANDARD_ERRORS if engine in SAMPLERS else 1
    study = sojourn.Study(keys | spelt(history(evidence)))
    belief = cache(lambda: study.belief(engine=engine, **options))
    for turn, (name, query) in enumerate(QUERIES.items(), list(EVIDENCE).index(evidence)):
        if not promised(engine, source, evidence, name):
            with pytest.raises(sojourn.SojournError, match=f"{engine}|Jeffrey|Petri net"):
                belief().ask(spelt(query))
            continue
        if turn % STRIDES.get(engine, 1):
            continue
        answer, (value, slope) = belief().ask(spelt(query)), truth(same | history(evidence), query)
        assert not answer.caveat, name
        assert answer.engine == engine or (source, answer.engine) == ("A Petri net", "gspn"), name
        assert np.all(abs(np.ravel(answer.value) - value) <= spread * np.ravel(answer.error) + 1e-8), name
        if slope is not None:
            assert abs(answer.gradient["lambda_A"] - slope) <= spread * answer.gradient_error["lambda_A"] + 1e-6, name


@pytest.mark.parametrize("evidence", EVIDENCE)
@pytest.mark.parametrize("engine", ENGINES)
def test_queries_under_every_kind_of_evidence(sources, engine, evidence):
    cross(sources, engine, "A study", evidence)


@pytest.mark.parametrize("source", SOURCES[1:])
@pytest.mark.parametrize("engine", ENGINES)
def test_every_source_of_model(sources, engine, source):
    """The engines take turns over the kinds of evidence, and all kinds go through the exact engine."""
    turn = ENGINES.index(engine) + SOURCES.index(source)
    for evidence in EVIDENCE if engine == "exact" else list(EVIDENCE)[turn::7]:
        cross(sources, engine, source, evidence)


def test_the_manual_has_just_these_rows():
    assert list(promises()) == [*SOURCES, *EVIDENCE, *QUERIES]
