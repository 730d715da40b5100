"""Exact inference in generalized continuous time Bayesian networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sojourn.analysis.isolating import Isolation, isolate
from sojourn.analysis.ranking import Ranking, sensitivity
from sojourn.analysis.realization import Realization, realize
from sojourn.analysis.sweeping import sweep
from sojourn.analysis.swept import Sweep
from sojourn.api.belief import Belief, Monitor
from sojourn.api.builders import (
    and_gate,
    at_least,
    case,
    delayed,
    erlang,
    immediate,
    lognormal,
    matrices,
    matrix,
    noisy_or,
    or_gate,
    rate,
    weibull,
)
from sojourn.api.evidence import Evidence
from sojourn.api.examples import example, example_names, example_text
from sojourn.api.joint import JointChain
from sojourn.api.nets import PetriNet
from sojourn.api.network import Network, load
from sojourn.api.pyagrum import from_pyagrum, to_pyagrum
from sojourn.api.records import read_evidence, run_fleet
from sojourn.api.simulating import simulate
from sojourn.api.study import Study
from sojourn.document.schema import json_schema
from sojourn.errors import ComputationError, InputError, SojournError
from sojourn.formats.net_def import read_sta
from sojourn.parallel import Cluster
from sojourn.queries.answers import Answer
from sojourn.queries.plans import Plan
from sojourn.queries.trajectories import Trajectories
from sojourn.trees.fault_tree import FaultTree

if TYPE_CHECKING:
    from sojourn.learning.classifying import classify
    from sojourn.learning.fitting import Fit, fit
    from sojourn.learning.learned import Learned, learn
    from sojourn.learning.trajectories import CompleteRecords

_LEARNING = {
    "CompleteRecords": "trajectories",
    "Fit": "fitting",
    "Learned": "learned",
    "classify": "classifying",
    "fit": "fitting",
    "learn": "learned",
}
"""These load pandas, so they are imported on use."""


def __getattr__(name: str) -> Any:
    if name not in _LEARNING:
        raise AttributeError(f"module 'sojourn' has no attribute '{name}'")
    return getattr(import_module(f"sojourn.learning.{_LEARNING[name]}"), name)


__version__ = "0.1.0"

__all__ = [
    "Answer",
    "Belief",
    "Cluster",
    "CompleteRecords",
    "ComputationError",
    "Evidence",
    "FaultTree",
    "Fit",
    "InputError",
    "Isolation",
    "JointChain",
    "Learned",
    "Monitor",
    "Network",
    "PetriNet",
    "Plan",
    "Ranking",
    "Realization",
    "SojournError",
    "Study",
    "Sweep",
    "Trajectories",
    "and_gate",
    "at_least",
    "case",
    "classify",
    "delayed",
    "erlang",
    "example",
    "example_names",
    "example_text",
    "fit",
    "from_pyagrum",
    "immediate",
    "isolate",
    "json_schema",
    "learn",
    "load",
    "lognormal",
    "matrices",
    "matrix",
    "noisy_or",
    "or_gate",
    "rate",
    "read_evidence",
    "read_sta",
    "realize",
    "run_fleet",
    "sensitivity",
    "simulate",
    "sweep",
    "to_pyagrum",
    "weibull",
]
