"""To and from pyAgrum's CTBN objects, which have no file format."""

from itertools import product
from typing import Any

import numpy as np

from sojourn.api.network import Network
from sojourn.formats.plain_ctbn import Family, Plain, plain_of, uniform


def _cell(node: str, case: dict[str, str], source: str, target: str) -> dict[str, str]:
    return {**case, f"{node}#i": source, f"{node}#j": target}


def from_pyagrum(ctbn: Any) -> Network:
    """The network of a ``pyagrum.ctbn.CTBN``. As there, it starts in every joint state with equal probability."""
    states = {name: list(ctbn.variable(name).labels()) for name in ctbn.names()}
    intensities = {}
    for name, own in states.items():
        parents, matrix = sorted(ctbn.parentNames(name)), ctbn.CIM(name)
        axes = [*(states[parent] for parent in parents), own, own]
        cells = (_cell(name, dict(zip(parents, case, strict=True)), i, j) for *case, i, j in product(*axes))
        intensities[name] = Family(parents, np.reshape([matrix[cell] for cell in cells], list(map(len, axes))))
    return Network(Plain(states, intensities, uniform(states)).nodes())


def to_pyagrum(network: Network) -> Any:
    """A ``pyagrum.ctbn.CTBN`` with the same intensities. That class holds no initial distribution."""
    import pyagrum
    import pyagrum.ctbn

    plain, ctbn = plain_of(network._source.definition, "pyAgrum"), pyagrum.ctbn.CTBN()
    for name, states in plain.states.items():
        ctbn.add(pyagrum.LabelizedVariable(name, name, list(states)))
    for name, family in plain.intensities.items():
        for parent in family.parents:
            ctbn.addArc(parent, name)
        for case, rows in plain.cases(family):
            for (source, target), rate in zip(
                product(plain.states[name], repeat=2), rows.ravel().tolist(), strict=True
            ):
                ctbn.CIM(name)[_cell(name, case, source, target)] = rate
    return ctbn
