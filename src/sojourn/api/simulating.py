"""Drawing paths."""

import math
from concurrent.futures import Executor
from numbers import Integral, Real
from typing import Any

import numpy as np

from sojourn import progress
from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.api.study import Study
from sojourn.engines.protocol import Options
from sojourn.errors import InputError, Place
from sojourn.queries.trajectories import Trajectories

MAX_PATHS = 2**31 - 1


def simulate(
    source: Network | Study,
    until: float,
    paths: int = 1,
    *,
    evidence: Evidence | None = None,
    rng: Any = None,
    executor: Executor | None = None,
) -> Trajectories:
    """Draw paths from time 0 to ``until``: from the posterior, if there is evidence.

    Parameters
    ----------
    source
        A network, or a study with its evidence and actions.
    evidence
        Observations and actions, in place of a study's.
    rng
        A seed or a NumPy generator. A seed gives the same paths whatever the workers.
    executor
        Any ``concurrent.futures.Executor``. Threads by default.
    """
    from sojourn.engines.sampling.drawing import drawn
    from sojourn.engines.sampling.setting import Setting

    if not (isinstance(until, Real) and 0 < until < math.inf):
        raise InputError.at(Place(), f"'until' is the time at which the paths end, positive and finite, not {until!r}")
    if not (isinstance(paths, Integral) and 0 < paths <= MAX_PATHS):
        raise InputError.at(Place(), f"'paths' is a whole number from 1 to {MAX_PATHS:,}, not {paths!r}")
    network = source.network if isinstance(source, Study) else source
    belief = source.belief() if isinstance(source, Study) and evidence is None else network.given(evidence)
    (model, parameters, *_), _, observations, actions = belief._problem
    rng = belief._options.seed if rng is None else rng
    seed = int(np.random.default_rng(rng).integers(2**63))
    with progress.shown():
        found, exact = drawn(
            Setting(model, parameters, observations, actions),
            float(until),
            int(paths),
            Options("simulation", seed=seed, executor=executor),
        )
    starts, changes = found.starts, found.events
    if not (visible := np.array([name in model.visible for name in model.nodes])).all():
        starts, changes = starts[:, visible], changes[visible[changes["node"]]]
        changes["node"] = (np.cumsum(visible) - 1)[changes["node"]]
    states = {name: node.states for name, node in model.visible.items()}
    return Trajectories(states, starts, changes, float(until), exact, network.time_unit)
