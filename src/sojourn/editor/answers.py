"""Answers as the browser gets them, up to the size that it can show."""

import math
from typing import Any

import numpy as np

import sojourn

MAX_ANSWER_SIZE = 200_000
LONG_CURVE = 500


def foresee_size(belief: sojourn.Belief, question: dict[str, Any]) -> None:
    """The first time of a long curve shows how large all of it would be, before that work is done."""
    try:
        times = question["at"] if "at" in question else question["during"][1]
        if isinstance(times, str):
            return
        count, first = (len(times), times[0]) if isinstance(times, list) else (float(times["points"]), times["from"])
        if count <= LONG_CURVE:
            return
        sample = belief.ask(
            question | ({"at": first} if "at" in question else {"during": [question["during"][0], first]})
        )
    except (LookupError, TypeError, ValueError, sojourn.SojournError):
        return  # Asking the whole question says what is wrong with it.
    _check_size(sample, count)


def _check_size(answer: sojourn.Answer, times: float = 1) -> None:
    if times * np.size(answer.value) * (1 + len(answer.gradient)) > MAX_ANSWER_SIZE:
        raise sojourn.ComputationError(
            f"the editor shows up to {MAX_ANSWER_SIZE:,} numbers in one answer; sojourn run --csv gives them all"
        )


def encoded(answer: sojourn.Answer) -> dict[str, Any]:
    _check_size(answer)
    return {
        "title": answer.title,
        "engine": answer.engine,
        "past": answer.past,
        "notes": list(answer.notes),
        "axes": [
            {"kind": kind, "name": name, "labels": _numbers(labels) if kind in ("time", "quantile") else labels}
            for kind, name, labels in answer.axes
        ],
        "value": _numbers(answer.value),
        "error": _numbers(answer.error),
        "gradient": [
            {"parameter": name, "value": _numbers(answer.gradient[name]), "elasticity": _numbers(elasticity)}
            for name, elasticity in answer.elasticity.items()
        ],
    }


def _numbers(values: Any) -> list[Any]:
    """JSON has no infinity, so it travels as the text that a browser's Number() reads."""
    return [x if math.isfinite(x) else str(x).replace("inf", "Infinity") for x in np.ravel(values).tolist()]
