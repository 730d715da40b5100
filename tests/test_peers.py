"""Other libraries' models, there and back."""

import json

import numpy as np
import pytest

import sojourn
from sojourn import case, delayed, rate

NET = sojourn.Network(
    {
        "Z": delayed(["up", "down"], rate("up", "down", 1), rate("down", "up", 2), initial={"up": 0.3, "down": 0.7}),
        "M": delayed(list("cab"), sojourn.matrix([[0, 1, 2], [3, 0, 4], [5, 6, 0]])),
        "A": delayed(
            list("yx"),
            rate("y", "x", "1 + count(Z == down) + 10 * count(M == a) + 100 * count(M == b)"),
            rate("x", "y", 7),
            initial=[case("x", when="Z == down"), case({"x": 0.2, "y": 0.8})],
        ),
    }
)


def joint(network, start=None):
    states = {node: dict(zip(NET.states[node], own, strict=True)) for node, own in network.states.items()}
    by_name = all(set(NET.states[node]) == set(own) for node, own in network.states.items())
    do = {node: state if by_name else states[node][state] for node, state in (start or {}).items()}
    answer = network.given(sojourn.Evidence().act(0, do=do) if do else None).distribution(list(NET.states), at=0.1)
    order = [[network.states[n].index(s) if by_name else i for i, s in enumerate(own)] for n, own in NET.states.items()]
    return answer.value[np.ix_(*order)]


START = {"Z": "down", "M": "a", "A": "y"}


@pytest.mark.parametrize(("ending", "start"), [("causalhub", None), ("causalhub4", None), ("pyctbn", START)])
def test_files_keep_the_model(tmp_path, ending, start):
    NET.save(path := tmp_path / f"net.{ending}.json")
    assert joint(sojourn.load(path), start) == pytest.approx(joint(NET, start), rel=1e-10)


def test_causal_hub_lists_the_last_parent_fastest(tmp_path):
    NET.save(path := tmp_path / "net.causalhub.json")
    entry = json.loads(path.read_text())["cims"][0]
    assert entry["conditioning_support"] == {"M": ["a", "b", "c"], "Z": ["down", "up"]}
    assert [matrix[1][0] for matrix in entry["parameters"]] == [12, 11, 102, 101, 2, 1]


def test_pyagrum_objects():
    pytest.importorskip("pyagrum")
    ctbn = sojourn.to_pyagrum(NET)
    assert ctbn.CIM("A")[{"A#i": "y", "A#j": "x", "Z": "down", "M": "b"}] == 102
    assert joint(sojourn.from_pyagrum(ctbn), START) == pytest.approx(joint(NET, START), rel=1e-10)


def test_what_they_cannot_hold_is_refused(tmp_path):
    with pytest.raises(sojourn.InputError, match="SYS is immediate"):
        sojourn.example("spare").network.save(tmp_path / "spare.pyctbn.json")
    (path := tmp_path / "cut.json").write_text('{"type": "catctbn", "cims": [{"states": {"A": ["x"]}}]}')
    with pytest.raises(sojourn.InputError, match="not a whole causal-hub model"):
        sojourn.load(path)
