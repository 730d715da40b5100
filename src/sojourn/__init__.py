"""Exact inference in generalized continuous time Bayesian networks."""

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
from sojourn.api.network import Network, load
from sojourn.api.records import read_evidence
from sojourn.api.simulating import simulate
from sojourn.api.study import Study
from sojourn.document.schema import json_schema
from sojourn.errors import ComputationError, InputError, SojournError
from sojourn.parallel import Cluster
from sojourn.queries.answers import Answer
from sojourn.queries.plans import Plan
from sojourn.queries.trajectories import Trajectories

__version__ = "0.1.0"

__all__ = [
    "Answer",
    "Belief",
    "Cluster",
    "ComputationError",
    "Evidence",
    "InputError",
    "Isolation",
    "JointChain",
    "Monitor",
    "Network",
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
    "delayed",
    "erlang",
    "example",
    "example_names",
    "example_text",
    "immediate",
    "isolate",
    "json_schema",
    "load",
    "lognormal",
    "matrices",
    "matrix",
    "noisy_or",
    "or_gate",
    "rate",
    "read_evidence",
    "realize",
    "sensitivity",
    "simulate",
    "sweep",
    "weibull",
]
