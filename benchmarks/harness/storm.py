"""Storm as a peer, through stormpy: the sparse engine with a bare Environment(), which is its fastest setting."""

import math
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.measuring import Measurement, measure, once

RELATIVE, ABSOLUTE = 1e-4, 1e-6
"""How far its answers may be from ours. It aims at 1e-6: absolute for probabilities, between iterates for means."""


def measure_storm(study):
    """From the exported file to the answers. The export itself is not timed."""
    if find_spec("stormpy") is None:
        return Measurement(failure="stormpy is not installed")
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.sm"
        exported = measure(_export, study, path)
        return exported if exported.failure else measure(_check, path, exported.answer)


def agrees(ours, theirs):
    return all(math.isclose(a, b, rel_tol=RELATIVE, abs_tol=ABSOLUTE) for a, b in zip(ours, theirs, strict=True))


def _export(study, path):
    """Each query's condition becomes a gate, so that the export translates it."""
    import sojourn

    checked = sojourn.Study(study)
    if any(checked.evidence.to_dict().values()):
        raise ValueError("Storm takes no evidence or actions")
    model, properties = checked.network.to_dict(), []
    model.pop("format", None)
    for index, query in enumerate(checked.queries.values()):
        goal = f"BenchmarkGoal{index}"
        condition, formula = _property(query, f"{goal}={goal}_met")
        model["nodes"][goal] = {
            "states": ["met", "unmet"],
            "table": [{"when": condition, "is": "met"}, {"is": "unmet"}],
        }
        properties.append(formula)
    return once(lambda: sojourn.Network(**model).save(path))[0], properties


def _property(query, goal):
    match query:
        case {"probability": condition, "at": str(time), **rest} if not rest:
            return condition, f"S=? [{goal}]" if "inf" in time.lower() else f"P=? [F[{time},{time}] {goal}]"
        case {"reach": condition, "during": [start, str(end)], **rest} if not rest and "inf" not in end.lower():
            return condition, f"P=? [F[{start},{end}] {goal}]"
        case {"time_until": condition, **rest} if not rest:
            return condition, f"T=? [F {goal}]"
    raise ValueError("only probability at one time, reach and time_until are put to Storm")


def _check(path, properties):
    import stormpy

    def answers():
        program = stormpy.parse_prism_program(str(path), prism_compatibility=True)
        formulas = stormpy.parse_properties(";".join(properties), program)
        model = stormpy.build_model(program, formulas)
        if len(model.initial_states) > 1:
            raise ValueError("Storm takes no initial distribution")
        options = {"only_initial_states": True, "environment": stormpy.Environment()}
        return [stormpy.model_checking(model, f, **options).get_value(model.initial_states[0]) for f in formulas]

    return once(answers)
