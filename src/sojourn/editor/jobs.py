"""The things that may take long. Each public method yields its results as they come."""

import base64
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import sojourn
from sojourn.editor import answers, wire
from sojourn.editor.report import report_page

MAX_DRAWN = 5000
SAMPLERS = ("simulation", "gibbs")
GLANCE_TOLERANCE = 0.005

Results = Iterator[dict[str, Any]]


class Jobs:
    """For one study, whose belief reuses its work from job to job."""

    def __init__(self, document: dict[str, Any], file: Path) -> None:
        self._study = sojourn.Study(document, path=file)
        self._belief = self._study.belief()
        self._file = file
        self._has_absolute_tolerance = "absolute_tolerance" in document

    def ask(self, questions: list[dict[str, Any]], glances: int) -> Results:
        """The last `glances` questions are the editor's own, about each node over time."""
        for index, question in enumerate(questions):
            try:
                belief = self._belief if index < len(questions) - glances else self._for_a_glance(question)
                answers.foresee_size(belief, question)
                yield {"index": index, "answer": answers.encoded(belief.ask(question))}
            except sojourn.SojournError as error:
                faults = wire.faults(error, str(self._file))
                yield {"index": index, "failure": "\n".join(fault["message"] for fault in faults), "faults": faults}

    def _for_a_glance(self, question: dict[str, Any]) -> sojourn.Belief:
        """A sampler would take very long to find each point of a curve to a relative tolerance, the smallest too."""
        at_last = question | {"at": question["at"][-1:]}  # Reading all the times twice would cost a third more.
        if self._has_absolute_tolerance or self._belief.explain(at_last).engine not in SAMPLERS:
            return self._belief
        return self._rough_belief

    @cached_property
    def _rough_belief(self) -> sojourn.Belief:
        return self._study.belief(absolute_tolerance=GLANCE_TOLERANCE)

    def plan(self, question: dict[str, Any]) -> Results:
        yield {"plan": str(self._belief.explain(question))}

    def petri(self) -> Results:
        net = self._study.network.petri_net()
        if (size := len(net.places) + len(net.transitions)) > MAX_DRAWN:
            raise sojourn.ComputationError(
                f"the net has {size:,} places and transitions, and the editor draws {MAX_DRAWN:,}; download it instead"
            )
        yield {"svg": net.svg(), "summary": f"{len(net.places)} places and {len(net.transitions)} transitions"}

    def export(self, suffix: str) -> Results:
        network = self._study.network
        with tempfile.TemporaryDirectory() as scratch:
            notes = (network if suffix == ".sm" else network.petri_net()).save(
                Path(scratch, "model").with_suffix(suffix)
            )
            for path in sorted(Path(scratch).iterdir()):
                yield _file(path.suffix, path.read_bytes()) | {"notes": notes or []}

    def report(self) -> Results:
        yield _file(".html", report_page(self._study, self._file.stem).encode())


def _file(suffix: str, content: bytes) -> dict[str, Any]:
    return {"suffix": suffix, "content": base64.b64encode(content).decode()}
