"""A fault tree, as users hold it."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from sojourn import memory, progress
from sojourn.api import reading
from sojourn.api.belief import Belief
from sojourn.api.builders import given
from sojourn.api.documents import open_document, read_source, study_fields
from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.document import schema
from sojourn.document.item import Item, collecting, plain
from sojourn.engines.exact.diagrams import TooIntricate
from sojourn.engines.exact.explorer import TooMany
from sojourn.engines.exact.posterior import Impossible
from sojourn.errors import ComputationError, InputError, Place
from sojourn.evidence.times import shown
from sojourn.files import PathLike
from sojourn.formats.galileo import STATIC, Tree, read_tree
from sojourn.formats.galileo_nodes import as_document, is_down, is_up
from sojourn.queries.answers import Answer
from sojourn.trees.report import Report

CURVE_POINTS = 11
MEMORY_BEFORE_SAMPLING = "1GB"
"""The joint states of a repairable or static tree soon outgrow any machine, which a search takes minutes to find."""
_EVIDENCE = schema.Record({key: schema.STUDY.keys[key] for key in ("format", "evidence", "actions")})


class FaultTree:
    """A dynamic fault tree, from `FaultTree.load`.

    Attributes
    ----------
    network : Network
        The tree as an ordinary network, for any other question.
    top : str
    events : list of str
    """

    def __init__(self, tree: Tree, network: Network) -> None:
        self._tree, self.network = tree, network
        self.top, self.events = tree.top, list(tree.events)

    @classmethod
    def load(
        cls, path: PathLike, *, set: Mapping[str, float | str] | None = None, time_unit: str | None = None
    ) -> Self:
        """Read a Galileo file.

        Parameters
        ----------
        set
            Values for its ``param`` symbols, or for parameters such as ``lambda_A``.
        time_unit
            What its rates are per, such as ``"hour"``. A log with dates needs it.
        """
        with collecting() as faults:
            settings = Item(plain(set or {}), faults)
            tree = read_tree(path, faults, None, settings)
            document = Item(as_document(tree) | given(set=settings.value, time_unit=time_unit), faults, str(path))
            source = read_source(document, study_fields(document))
        return cls(tree, Network._of(source))

    def read_evidence(self, source: Any, **layout: Any) -> Evidence:
        """From a YAML file with a study's ``evidence`` and ``actions``, or just the list of observations; or from a
        maintenance log or other table, with the arguments of `sojourn.read_evidence`.
        """
        if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() not in (".yaml", ".yml", ".json"):
            from sojourn.trees.log import table_evidence

            return table_evidence(self._tree, self.network, source, layout)
        with collecting() as faults:
            document = open_document(source, faults)
            fields = {"evidence": document} if document.is_list else document.fields(_EVIDENCE)
            reading.read_evidence(self.network._source.definition, document, fields)
        return Evidence(
            *(
                [entry.value for entry in fields[key].entries()] if key in fields else []
                for key in ("evidence", "actions")
            )
        )

    def report(
        self, mission_time: float, *, test_interval: float | None = None, most: int = 10, **options: Any
    ) -> Report:
        """The standard report.

        Its answers are ``unreliability``, ``mttf`` and ``pfd_average``, and with repair ``availability`` and
        ``mean_availability``. Its tables are ``cut_sets`` and ``importance``.

        Parameters
        ----------
        test_interval
            The time between proof tests, each of which leaves every event as good as new. By default the mission.
        most
            How many cut sets to list.
        options
            Those of `Network.given`.
        """
        from sojourn.trees.analysis import Analysis

        end = _positive("mission time", mission_time)
        interval = end if test_interval is None else _positive("test interval", test_interval)
        belief, report = self.network.given(**self._with_memory(options)), Report(notes=self.network.notes)
        failed, times = is_down(self.top), _times(0.0, end)
        with _part(report, "unreliability"):
            report.answers["unreliability"] = belief.reach(failed, during=(0, times))
        with _part(report, "mttf"):
            report.answers["mttf"] = belief.time_until(failed)
        if self._tree.has_repair:
            with _part(report, "availability"):
                report.answers["availability"] = belief.probability(is_up(self.top), at=[*times, math.inf])
                report.answers["mean_availability"] = _average(belief, is_up(self.top), end, end)
        with _part(report, "pfd_average"):
            report.answers["pfd_average"] = _average(belief, failed, end, interval)
        with progress.shown(), memory.capped(belief._options.memory):
            analysis = Analysis(self._tree, belief._problem, _exact(belief), end)
            with _part(report, "cut_sets"):
                report.tables["cut_sets"] = analysis.cut_sets(most)
            with _part(report, "importance"):
                report.tables["importance"] = analysis.importance()
        report.notes += analysis.notes
        return report

    def diagnose(
        self, evidence: Evidence, *, mission_time: float | None = None, most: int = 10, **options: Any
    ) -> Report:
        """What has happened by the time of the last observation, and what is to come.

        The report's answer is ``down``, the probability that the top is down over time. Its tables are ``culprits``,
        ``orders`` and ``remaining_life``. The other arguments are those of `report`.
        """
        end = None if mission_time is None else _positive("mission time", mission_time)
        try:
            with progress.shown():
                return self._diagnosed(evidence, end, most, self._with_memory(options))
        except Impossible as error:
            from sojourn.trees.log import Log

            raise (evidence.blamed(error) if isinstance(evidence, Log) else error) from None

    def _diagnosed(self, evidence: Evidence, end: float | None, most: int, options: dict[str, Any]) -> Report:
        from sojourn.trees.choice import diagnosis_of

        diagnosis, report = diagnosis_of(self._tree, self.network, evidence, options), Report(notes=self.network.notes)
        with memory.capped(diagnosis.engine.options.memory):
            with _part(report, "down"):
                seen = {observation.end for observation in diagnosis.engine.observations[-CURVE_POINTS:]}
                times = sorted({*_times(0.0, max(end or 0.0, diagnosis.now)), *seen})
                report.answers["down"] = diagnosis.top_down(times)
            with _part(report, "culprits"):
                report.tables["culprits"] = diagnosis.culprits()
            with _part(report, "orders"):
                report.tables["orders"] = diagnosis.orders(most)
            with _part(report, "remaining_life"):
                report.tables["remaining_life"] = diagnosis.remaining_life(end)
        report.notes += diagnosis.notes
        return report

    def _with_memory(self, options: dict[str, Any]) -> dict[str, Any]:
        static = len(self._tree.of_kind(*STATIC)) == len(self._tree.gates)
        by_default = options.get("engine") in (None, "auto") and options.get("memory") is None
        return (
            options | {"memory": MEMORY_BEFORE_SAMPLING}
            if by_default and (static or self._tree.has_repair)
            else options
        )

    def __repr__(self) -> str:
        return f"<FaultTree of {self.top!r} with {len(self.events)} events and {len(self._tree.gates)} gates>"


def _exact(belief: Belief) -> Any:
    """The tables come from the exact engine, so a tolerance meant for another does not apply."""
    options = belief._options
    return options if options.engine in ("auto", "exact") else replace(options, engine="exact", relative=None)


def _positive(what: str, time: float) -> float:
    if not 0 < time < math.inf:
        raise InputError.at(Place(), f"the {what} must be a finite time above 0, not {time}")
    return float(time)


def _times(start: float, end: float) -> list[float]:
    """Rounded, so that a tenth of the mission prints as one."""
    return [*(float(f"{time:.12g}") for time in np.linspace(start, end, CURVE_POINTS)[:-1]), end]


@contextmanager
def _part(report: Report, name: str) -> Iterator[None]:
    """One part that is too large need not cost the others."""
    try:
        yield
    except ComputationError as error:
        report.omitted[name] = str(error)
    except (TooMany, TooIntricate):
        report.omitted[name] = "too many of the events depend on one another"


def _average(belief: Belief, condition: str, end: float, interval: float) -> Answer:
    """The share of the mission for which the condition holds, if everything starts afresh after each interval."""
    cycles, rest = divmod(end, interval)
    spans = {span: weight / end for span, weight in ((rest, 1.0), (interval, cycles)) if span and weight}
    totals, weights = belief.time_in(condition, during=(0, [*spans])), np.array([*spans.values()])
    title = f"average of P({condition}) over [0, {shown(end)}]" + f", tested every {shown(interval)}" * (interval < end)
    value, error = float(totals.value @ weights), float(totals.error @ weights)
    return replace(totals, value=value, error=error, title=title, axes=())
