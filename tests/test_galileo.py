"""Fault trees mean what their gates say, by closed forms, small chains written out here, and Storm."""

import math

import numpy as np
import pytest
from random_dfts import dynamic_tree
from scipy.linalg import expm

import sojourn
from sojourn import Evidence

Q = -math.expm1(-1)
"""The probability that an event of rate 1 has failed by time 1."""


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (tmp_path / "tree.dft").write_bytes(text.encode() if isinstance(text, str) else text)
        return sojourn.load(tmp_path / "tree.dft")

    return loaded


def unreliability(network, top="T"):
    return network.given().reach(f'"{top}" == down', during=(0, 1)).value


def poisson_tail(count, mean=1):
    return 1 - sum(math.exp(-mean) * mean**k / math.factorial(k) for k in range(count))


@pytest.mark.parametrize(
    ("gates", "truth"),
    [
        ("T 2of3 A B C;", 3 * Q**2 * (1 - Q) + Q**3),
        ("T pand A B C;", Q**3 / 6),
        ("T pand-excl A B C;", Q**3 / 6),
        ("T por A B;", -math.expm1(-2) / 2),
        ("T pand A G; G or A;", Q),
        ("T pand< A G; G or A;", 0),
        ("T por<= A G; G or A;", Q),
        ("T por-excl A G; G or A;", 0),
        ("T pand A Z; F fdep A Z;", Q),
        ("T pand Z A; F fdep A Z;", 0),
        ("T pand Y Z; F fdep A Y Z;", Q),
        ("T pand Y Z; F fdep A Z Y;", 0),
        ("T pand Y Z; F fdep A Z Y; G fdep B Y Z;", -math.expm1(-2) / 2),
        ("T and Y Z; F pdep=0.25 A Y Z;", Q / 4),
        ("T and G B; G and Y Z; F fdep A G;", Q**2),
        ("T or Y; G and Y Z; F fdep A G;", 0),
        ("T or C; S seq A B C;", poisson_tail(3)),
        ("T or Z; S seq A Z; F fdep B Z;", Q**2),
        ("T or A; M mutex A B;", -math.expm1(-2) / 2),
        ("T or G; G and B C; S seq A G; F fdep P C; P prob=1;", None),
        ("T csp A S; S lambda=1 dorm=0;", poisson_tail(2)),
        ("T csp A B;", Q**2),
        ("T wsp A S; S lambda=1 dorm=0 phases=2;", poisson_tail(3)),
        ("T wsp A M; M or S R; S lambda=0.25 dorm=0; R lambda=3/4 dorm=0;", poisson_tail(2)),
        ("T or X; X lambda=10 res=0.9;", Q),
        ("T or X; X lambda=1 prob=0.5;", 0.5 + Q / 2),
        ("T or X; X lambda=x; param x=1;", Q),
    ],
)
def test_gates_and_attributes(load, gates, truth):
    network = load(f"toplevel T; {gates} A lambda=1; B lambda=1; C lambda=1; Y lambda=0; Z lambda=0;")
    assert unreliability(network) == pytest.approx(poisson_tail(2) if truth is None else truth, rel=1e-9)


def test_the_two_orders_of_a_pand_among_shared_spares_add_up_to_an_and(load):
    text = "toplevel T; T wsp A S M; H wsp B S; A lambda=1; B lambda=1; S lambda=1; X lambda=1; Y lambda=2 dorm=0.4;"
    first, second, both = (unreliability(load(text + gate)) for gate in ("M pand X Y;", "M pand Y X;", "M and X Y;"))
    assert first + second == pytest.approx(both, rel=1e-9)


@pytest.mark.parametrize(
    ("gates", "jumps", "down"),
    [
        # Letters are the events that are down, in the order in which they failed.
        ("T pand A B;", "-:A1 -:B2 A:-3 A:AB2 B:-5 B:BA1 AB:B3 AB:A5 BA:B3 BA:A5", "AB"),
        ("T pand-excl A B;", "-:A1 -:B2 A:-3 A:AB2 B:-5 B:BA1 AB:B3 AB:A5 BA:B3 BA:A5", "AB"),
        ("T por A B;", "-:A1 -:B2 A:-3 A:AB2 B:-5 B:BA1 AB:B3 AB:A5 BA:B3 BA:a5 a:-3 a:BA2", "A AB"),
        ("T wsp A B;", "-:A1 A:-3 A:AB2 AB:B3 AB:A5 B:-5 B:AB1", "AB"),
        ("T or B; F fdep A B;", "-:AB1 -:B2 AB:B3 B:-5 B:AB1", "B AB"),
        ("T or B; S seq A B;", "-:A1 A:-3 A:AB2 AB:B3 AB:A5 B:-5 B:AB1", "B AB"),
        ("T or B; M mutex A B;", "-:A1 -:B2 A:-3 B:-5", "B"),
    ],
)
def test_repair_under_each_gate(load, gates, jumps, down):
    edges = [(*jump[:-1].split(":"), float(jump[-1])) for jump in jumps.split()]
    states = list(dict.fromkeys(state for edge in edges for state in edge[:2]))
    matrix = np.zeros((len(states),) * 2)
    for source, target, rate in edges:
        matrix[states.index(source), [states.index(target), states.index(source)]] += rate, -rate
    truth = sum(expm(matrix)[0, states.index(state)] for state in down.split())
    network = load(f"toplevel T; {gates} A lambda=1 repair=3; B lambda=2 repair=5 dorm=0;")
    assert network.given().probability("T == down", at=1).value == pytest.approx(truth, rel=1e-9)


def test_a_replaced_primary_gives_its_spare_back(load):
    network = load("toplevel T; T csp A S; A lambda=1; S lambda=1 dorm=0;")
    evidence = Evidence().at(1, T="down").act(1, do={"A": "up", "S": "up"})
    assert network.given(evidence).reach("T == down", during=(1, 2)).value == pytest.approx(poisson_tail(2))


def test_random_trees_agree_with_storm(tmp_path):
    dft = pytest.importorskip("stormpy.dft")
    stormpy, compared = pytest.importorskip("stormpy"), 0
    for seed in range(60):
        text, top = dynamic_tree(seed)
        (path := tmp_path / "random.dft").write_text(text)
        network = sojourn.load(path)
        if not (ours := unreliability(network, top)):
            continue  # Storm cannot build a chain in which the top never fails.
        chain = dft.build_model(dft.prepare_for_analysis(dft.load_dft_galileo_file(str(path))))
        formulas = stormpy.parse_properties('Pmin=? [F<=1 "failed"]; Pmax=? [F<=1 "failed"]')
        low, high = (stormpy.model_checking(chain, f).get_value(chain.initial_states[0]) for f in formulas)
        assert low - 2e-6 <= ours <= high + 2e-6, text
        assert high - low < 1e-5 or any("order matters" in note for note in network.notes), text
        compared += high - low < 1e-5
    assert compared > 40


def test_an_order_that_cannot_matter_gets_no_note(load):
    events = "A lambda=1; Y lambda=1; Z lambda=1; F fdep A Y Z;"
    assert "Y, Z can fail at one time" in load(f"toplevel T; T pand Y Z; {events}").describe()
    assert not load(f"toplevel T; T wsp Y Z; {events}").notes


CLEAN = 'toplevel "T";\n"T" pand "1" "not";\n"1" lambda=0.15;\n"not" lambda=2 dorm=0;\n'


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").replace(";", "; // a comment;"),
        CLEAN.replace("\n", "").replace('"', ""),
        CLEAN.replace("=", " = ").replace("pand", "PAND /* over\nlines; */"),
        CLEAN.replace('"T"', "“T”").replace(" ", "\t\xa0"),
    ],
)
def test_a_tree_as_people_type_it(load, text):
    assert unreliability(load(text)) == pytest.approx(unreliability(load(CLEAN)), rel=1e-12)


def test_a_converted_tree_is_the_same_network(load, tmp_path):
    text, top = dynamic_tree(3, storm=False)
    (network := load(text)).save(tmp_path / "tree.yaml")
    assert unreliability(sojourn.load(tmp_path / "tree.yaml"), top) == unreliability(network, top)
    assert all(network.states[line.split('"')[1]] == ("up", "down") for line in text.splitlines())


def test_a_study_gives_the_declared_parameters_their_values(tmp_path):
    (tmp_path / "tree.dft").write_text("toplevel T; param x; T lambda=x;")
    queries = {"q": {"probability": "T == down", "at": 1}}
    study = sojourn.Study({"model": str(tmp_path / "tree.dft"), "set": {"x": 1}, "queries": queries})
    assert study.run()["q"].value == pytest.approx(Q)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("T or A Bee; Bea lambda=1;", "dft:2: unknown element 'Bee'; did you mean 'Bea'"),
        ("T or A G; G and T;", "cycle"),
        ("T or A; A lambda=2;", "already defined"),
        ("T 2of3 A;", "does not fit"),
        ("T or A\nB lambda=1;", "';' missing"),
        ("T or A B; B lambda=1", "does not end with ';'"),
        ("T or A S; S seq A;", "is a seq"),
        ("T fdep A A;", "no output"),
        ("T or G H; G wsp A; H wsp A;", "both start by using A"),
        ("T insp3 A;", "insp3 is not supported"),
        ("T lambda=1 cov=0.9;", "cov below 1"),
        ("T lambda=1 repl=2;", "repl above 1"),
        ("T aph=x.bcg;", "aph"),
        ("T lambda=1 colour=2;", "unknown attribute 'colour'"),
        ("T lambda=0,5;", "decimals with a point"),
        ("T lambda=-1;", "at least 0"),
        ("T dorm=1;", "give one of"),
        ("T lambda=x; param x;", "x has no value"),
    ],
)
def test_refusals(load, text, message):
    with pytest.raises(sojourn.InputError, match=message):
        load("toplevel T; A lambda=1;\n" + text)
