"""Which way to diagnose a tree: the first that its gates, the evidence and the memory allow."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.engines.exact.diagrams import TooIntricate
from sojourn.errors import ComputationError, TooLarge
from sojourn.formats.galileo import Tree
from sojourn.formats.galileo_nodes import is_down
from sojourn.trees.by_parts import DiagnosisByParts
from sojourn.trees.diagnosis import Diagnosis, Unsuitable
from sojourn.trees.in_series import DiagnosisInSeries

SAMPLING = {"engine": "simulation", "tolerance": 0.04, "absolute_tolerance": 0.002}
"""A ranking needs few digits, and none of the events that hardly matter."""


def diagnosis_of(tree: Tree, network: Network, evidence: Evidence, options: Mapping[str, Any]) -> Diagnosis:
    options = {key: value for key, value in options.items() if value is not None}
    for kind in DiagnosisByParts, DiagnosisInSeries:
        with suppress(Unsuitable, TooIntricate, ComputationError):
            return kind(tree, network, evidence, options)
    if options.get("engine", "auto") != "auto":
        return Diagnosis(tree, network, evidence, options)
    diagnosis = Diagnosis(tree, network, evidence, options | {"engine": "exact"})
    try:
        diagnosis.belief.probability(is_down(tree.top), at=diagnosis.now)
    except TooLarge:
        return Diagnosis(tree, network, evidence, SAMPLING | options | {"engine": SAMPLING["engine"]})
    return diagnosis
