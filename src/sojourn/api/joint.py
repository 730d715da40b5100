"""Amalgamation: a network as one Markov chain."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sojourn import memory, progress
from sojourn.engines.gspn.spaces import spaces_for
from sojourn.markov.generator import reachable
from sojourn.model.expressions import Array
from sojourn.model.reading import Definition

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

BYTES_PER_RATE = 60


@dataclass(frozen=True)
class JointChain:
    """A network's joint Markov chain.

    Attributes
    ----------
    matrix : scipy.sparse.csr_array
        The intensity matrix. Rows are sources and sum to 0.
    states : pandas.MultiIndex
        The state of every node in each row, ordered with the last node varying fastest.
    initial : ndarray
        The distribution at time 0.
    """

    matrix: "csr_array"
    states: "pd.MultiIndex"
    initial: Array


def joint_chain(definition: Definition) -> JointChain:
    import pandas as pd
    from scipy.sparse import diags_array

    model, parameters = definition.model, definition.parameters
    with progress.shown():
        space = spaces_for(model).of(frozenset(model.nodes), (), parameters, "auto")
    jumps, initial = space.jumps(parameters), space.initial(parameters)
    what = f"the matrix of {space.size:,} states"
    memory.require(jumps.entries * BYTES_PER_RATE, what, "Queries do not need it: ask them of the network instead")
    edges = jumps.edges()
    edges = edges.where(edges.rates > 0)
    kept = np.flatnonzero(reachable(edges.sparse(), initial))
    codes = [space.flat(space.columns[name])[kept] for name in model.nodes]
    order = np.lexsort(codes[::-1])
    rates = edges.among(kept[order]).sparse()
    levels = [
        node.states[: max(len(node.states), int(column.max()) + 1)]
        for node, column in zip(model.nodes.values(), codes, strict=True)
    ]
    states = pd.MultiIndex(levels, [column[order] for column in codes], names=list(model.nodes))
    return JointChain((rates - diags_array(rates.sum(axis=1))).tocsr(), states, initial[kept[order]])
