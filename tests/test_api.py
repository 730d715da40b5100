"""The library as it is used from Python."""

import copy
import math
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from random_studies import random_study
from small_models import repairable, unit

import sojourn
from sojourn import Evidence, Network, case, delayed, immediate, matrices, matrix, rate

CALM, STRESSED = np.array([[-1.0, 1.0], [2.0, -2.0]]), np.array([[-5.0, 5.0], [0.5, -0.5]])
AWKWARD = ["1", "1.10", "007", "1e3", "on", "no", "None", "true", "null", "~", "", " x", "Größe", "a: b", "#", "<<"]
AWKWARD += ["in", "not", "inf", '"', "\\", "a\nb", "-1", "2020-01-01", "=", "😀"]


def pair():
    return Network(
        {
            "A": delayed(["up", "down"], matrix(CALM), initial={"up": 0.25, "down": 0.75}),
            "B": delayed([0, 1], matrices("A", {"up": CALM, "down": STRESSED})),
            "Both": immediate(["no", "yes"], case("yes", when="A == down and B == 1"), case("no")),
            "Copy": delayed(["x", "y"], initial=[case("x", when="B == 0"), case("y")]),
        }
    )


def test_amalgamation():
    chain = pair().amalgamate()
    wanted = np.kron(CALM, np.eye(2)) + np.kron(np.diag([1, 0]), CALM) + np.kron(np.diag([0, 1]), STRESSED)
    np.testing.assert_array_equal(chain.matrix.toarray(), wanted)
    assert list(chain.states) == [
        ("up", "0", "no", "x"),
        ("up", "1", "no", "x"),
        ("down", "0", "no", "x"),
        ("down", "1", "yes", "x"),
    ]
    assert chain.initial.tolist() == [0.25, 0, 0.75, 0]


def test_the_graph():
    graph = pair().graph()
    arcs = {("A", "B", False), ("A", "Both", False), ("B", "Both", False), ("B", "Copy", True)}
    assert set(graph.edges(data="initial_only")) == arcs
    assert graph.nodes["Both"] == {"states": ("no", "yes"), "immediate": True}


def test_answers_are_labelled_in_the_order_asked():
    answer = pair().given().distribution(["B", "A"], at=[3, 0, math.inf])
    table = answer.to_pandas()
    assert (list(table.index), table.columns.names) == ([3, 0, math.inf], ["B", "A"])
    assert table.loc[0, ("0", "down")] == answer[0, "down"].value[1] == pytest.approx(0.75)
    assert table.loc[math.inf].xs("up", level="A").sum() == pytest.approx(2 / 3)
    assert answer.to_pandas(errors=True).to_numpy().max() < 1e-8
    assert pair().given().probability("A == up", at=0).to_pandas().tolist() == pytest.approx([0.25])
    with pytest.raises(KeyError, match="did you mean 'down'"):
        answer[0, "dwon"]


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.float32, np.int64, scipy.sparse.csr_array])
def test_matrices_in_any_usual_form(form):
    network = Network({"A": delayed([0, 1], matrix(form(CALM)))})
    np.testing.assert_array_equal(network.amalgamate().matrix.toarray(), CALM)


def test_a_labelled_matrix_is_not_read_by_position():
    table = pd.DataFrame(CALM, ["down", "up"], ["down", "up"])
    with pytest.raises(sojourn.InputError, match=r"table\.loc\[states, states\]"):
        Network({"A": delayed(["up", "down"], matrix(table))})


def test_states_need_an_order_since_the_first_is_the_start():
    with pytest.raises(sojourn.InputError, match="a set has no order"):
        Network({"A": delayed({"up", "down"}, rate("up", "down", 1))})
    assert repairable().given(Evidence().at(1, A={"up", "down"})).log_likelihood().value == 0


def test_nothing_handed_in_or_out_can_change_an_object():
    nodes = {"A": unit()}
    network, evidence = Network(nodes), Evidence([{"node": "A", "at": 1, "is": "up"}])
    before = copy.deepcopy((network.to_dict(), evidence.to_dict()))
    nodes["A"]["rates"].clear()
    network.to_dict()["nodes"].clear()
    evidence.to_dict()["evidence"][0].clear()
    evidence.at(2, A="down").to_dict()["evidence"][0].clear()
    assert (network.to_dict(), evidence.to_dict()) == before
    belief = network.given(evidence)
    belief.distribution("A", at=[1]).value[:] = 7
    assert belief.distribution("A", at=[1]).value.tolist() == [[1, 0]]


def test_other_parameter_values_leave_the_network_as_it_was():
    network = repairable()
    assert network.with_parameters(mu=0.5).given().probability("A == up", at=math.inf).value == pytest.approx(0.5)
    assert network.given().probability("A == up", at=math.inf, set={"mu": 0}).value == 0
    assert network.given().probability("A == up", at=math.inf).value == pytest.approx(0.8)


@pytest.mark.parametrize("suffix", [".yaml", ".json"])
def test_awkward_names_survive_saving(tmp_path, suffix):
    nodes = {name: delayed(AWKWARD, initial=name) for name in AWKWARD}
    nodes["Reader"] = delayed([0, 1], matrices(AWKWARD, {tuple(AWKWARD): CALM}))
    Network(nodes).save(tmp_path / f"model{suffix}")
    loaded = sojourn.load(tmp_path / f"model{suffix}")
    assert loaded.to_dict() == Network(nodes).to_dict()
    assert loaded.given().probability("Reader == 1", at=math.inf).value == pytest.approx(1 / 3)


def test_pickling(tmp_path):
    sojourn.Study(random_study(3)).save(tmp_path / "study.yaml")
    study = sojourn.Study.load(tmp_path / "study.yaml")
    answers = study.run()
    study2, network, evidence, answers2 = pickle.loads(pickle.dumps((study, study.network, study.evidence, answers)))
    for name, query in study.queries.items():
        for again in (study2.run()[name], network.given(evidence).ask(query), answers2[name]):
            np.testing.assert_allclose(again.value, answers[name].value, 1e-10)


@pytest.mark.parametrize(("example", "engine"), [("spare", "auto"), ("spare", "gspn"), ("drug", "exact")])
def test_a_belief_can_be_pickled_after_use(example, engine):
    study = sojourn.example(example)
    with ThreadPoolExecutor(1) as executor:
        belief = study.belief(engine=engine, executor=executor)
    for query in list(study.queries.values())[:2]:
        answer, again = belief.ask(query), pickle.loads(pickle.dumps(belief)).ask(query)
        assert again.engine == answer.engine
        np.testing.assert_allclose(again.value, answer.value, 1e-10)


def test_a_pickled_monitor_carries_on():
    monitor = repairable().monitor().act(3, set={"mu": 0}).at(1, A="down").act(0.5, set={"lam": 2})
    copy = pickle.loads(pickle.dumps(monitor)).at(4, A="up")
    assert (monitor.now, copy.now) == (1, 4)
    assert monitor.probability("A == up", at=4).value == pytest.approx(-math.expm1(-8) / 2 * math.exp(-2), 1e-9)
    assert copy.probability("A == up", at=5).value == pytest.approx(math.exp(-2), 1e-9)


def test_errors_can_cross_between_processes():
    with pytest.raises(sojourn.InputError) as caught:
        repairable().given(Evidence().at(0, A="down")).check()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_schema_accepts_valid_studies_and_refuses_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(sojourn.json_schema())
    for study in map(random_study, range(8)):
        validator.validate(study)
        validator.validate(sojourn.Study(study).to_dict())
    assert not validator.is_valid({"nodes": {"A": {"states": ["up"], "rate": []}}})


def test_blas_has_one_thread_during_a_question_and_its_own_number_after():
    """In a new process, where SciPy's own BLAS is loaded in the middle of the second question."""
    script = """
        import sojourn, threadpoolctl
        counts = lambda: {entry["num_threads"] for entry in threadpoolctl.threadpool_info()}
        reply = sojourn.Belief._reply
        sojourn.Belief._reply = lambda *arguments: (reply(*arguments), print(counts()))[0]
        before, network = counts(), sojourn.example("spare").network
        for representation in ("auto", "stiff"):
            network.given(representation=representation).probability("A == up", at=1e6)
        print(counts() == before)
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True)
    assert output.split() in (["{1}", "{1}", "True"], ["set()", "set()", "True"])
