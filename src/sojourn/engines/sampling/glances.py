"""Quick looks at a few paths with no evidence, always the same ones."""

from dataclasses import replace

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.crowd import Crowd, explaining
from sojourn.engines.sampling.layout import Scratch
from sojourn.engines.sampling.program import READING, Assembler, Op
from sojourn.engines.sampling.setting import Setting
from sojourn.model.expressions import Array
from sojourn.model.nodes import Node

EVEN_SPAN = 200.0
"""How long paths with every rate at 1 are given to fall into a trap."""


def glances(setting: Setting, times: Array, count: int, even: bool = False) -> Array:
    """States by path, time and node. With `even`, every rate that is not 0 is 1."""
    prior = replace(setting, observations=(), varied=())
    assembler, nodes = Assembler(prior), len(setting.model.nodes)
    for time in times:
        assembler.add(READING, Op(time, layout.READ_NODES, column=assembler.new_columns(nodes)))
    assembler.needed_until = times[-1]
    program = assembler.program()
    if even:
        table = program.machine.table.copy()
        for node in prior.circuit.redraws:
            own = prior.circuit.rows_in(table, node)
            own[..., 1:-1] = own[..., 1:-1] > 0
            own[..., 0] = own[..., 1:-1].sum(axis=-1)
        program = replace(program, machine=program.machine._replace(table=table, truth=table))
    crowd = Crowd(program, count, Scratch.of(program.machine, np.random.SeedSequence(0)))
    with explaining(prior):
        crowd.walk()
    return crowd.out.reshape(count, times.size, nodes).astype(int)


def shares(setting: Setting, span: float) -> dict[str, Array]:
    """Of the time in each node's states, as if one more path had been in each."""
    if span not in setting.shares:
        states = glances(setting, span * np.arange(1, 5) / 4, 64)
        nodes = enumerate(setting.model.nodes.items())
        counts = {
            name: 1 + np.bincount(states[..., i].ravel(), minlength=len(node.states)) for i, (name, node) in nodes
        }
        setting.shares[span] = {name: count / count.sum() for name, count in counts.items()}
    return setting.shares[span]


def is_passing(setting: Setting, origin: float, start: float, end: float) -> bool:
    """Whether paths from `start` to `end` after `origin` still do what they will some day stop doing.

    Where a chain ends up being trapped depends only on which rates are 0. With the others all equal it gets there
    soon, however many rare events that takes in truth.
    """
    late = glances(setting, origin + np.linspace(start, end, 8), 16)
    even = replace(setting, parameters=setting.moments[-1].stretch.parameters, actions=())
    do = [action._replace(time=float(k)) for k, action in enumerate(setting.actions[-8:]) if action.effect.do]
    trapped = glances(replace(even, actions=do), np.linspace(EVEN_SPAN, 2 * EVEN_SPAN, 64), 32, even=True)
    for index, node in enumerate(setting.model.nodes.values()):
        now, then = late[..., index], trapped[..., index]
        stops = (now != now[:, :1]).any() and (then == then[:, :1]).all()
        leaking = then[:, 0][~_reachable(node)[then[:, -1], then[:, 0]]]
        if not node.immediate and (stops or np.setdiff1d(now, then).size or np.isin(now, leaking).any()):
            return True
    return False


def _reachable(node: Node) -> Array:
    """Whether the node's rules could take it from each state to each state."""
    reach = np.eye(len(node.states), dtype=bool)
    for pair in (*node.rates, *((move.source, move.target) for move in node.instant_moves)):
        reach[pair] = True
    for state in range(len(reach)):
        reach |= reach[:, [state]] & reach[state]
    return reach
