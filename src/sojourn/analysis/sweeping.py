"""Answering a study's queries again and again, at other values of its parameters."""

import math
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sojourn import parallel, progress
from sojourn.analysis.choosing import Queries, chosen
from sojourn.analysis.swept import Sweep
from sojourn.analysis.variation import MAX_RUNS, Draw, read_variation
from sojourn.api.network import Network
from sojourn.api.study import Study
from sojourn.document.item import Item, collecting
from sojourn.errors import ComputationError, Fault, InputError, Place, listed
from sojourn.markov.threads import serial_blas
from sojourn.model.checks import check_values
from sojourn.model.counts import Counts
from sojourn.model.expressions import Array, Values
from sojourn.queries.answers import Answer
from sojourn.queries.questions import MAX_ANSWER_SIZE

PIECES_PER_WORKER = 16
MAX_PIECE = 250
WORTH_THREADS = 0.02
"""Seconds for each answer. The first piece is not timed, since it explores the states."""

_worker = threading.local()
"""Each worker keeps its own copy of the study, and so its explored states, from one piece to the next."""


class _Job(NamedTuple):
    key: str
    study: Study | dict[str, Any]
    """Other processes get the document, which they read only once."""
    queries: list[str]
    parameters: list[str]
    options: dict[str, Any]


def sweep(
    study: Study | Network,
    vary: Mapping[str, Any],
    *,
    query: Queries = None,
    draws: int = 1000,
    rng: Any = None,
    executor: Executor | None = None,
    **options: Any,
) -> Sweep:
    """Answer the queries at every point of a grid, for every draw of the uncertain parameters.

    Parameters
    ----------
    vary
        Parameter to its values, to a frozen SciPy distribution, or to text: a grid such as ``"0:10:11"`` or
        ``"1e-6:1e-3:4:log"``, or one of ``"lognormal(error_factor=3, median=1e-6)"``, ``"gamma(shape=2, rate=1e4)"``,
        ``"beta(a, b)"``, ``"uniform(low, high)"`` and ``"loguniform(low, high)"``.
    query
        Which of the study's queries; by default all. Or new ones by name, as under ``queries`` in a study file, which
        is the way to ask about a network.
    draws, rng
        The same draws serve every point of the grid. Without `rng`, they follow the study's seed if it has one.
    executor
        Where the runs go; by default, threads, unless the runs are too short to gain from them.
    options
        Those of `Study.belief`.
    """
    study, names = chosen(study, query)
    belief = study.belief(**options)
    grid, laws = _read(vary, study.network.parameters)
    if laws and not (isinstance(draws, int | np.integer) and draws >= 2):
        raise InputError.at(Place(), f"'draws' is a whole number, at least 2, not {draws}")
    shape = [*(values.size for values in grid.values()), *[draws] * bool(laws)]
    nodes = belief._definition.model.nodes
    places_of_net = {name: ("0",) for name, node in nodes.items() if isinstance(node.states, Counts)}
    axes = (belief._axes(study._queries[name].measure, places_of_net) for name in names)
    runs, numbers = math.prod(shape), sum(math.prod(len(axis.labels) for axis in some) for some in axes)
    if runs > MAX_RUNS or runs * numbers > MAX_ANSWER_SIZE:
        raise InputError.at(
            Place(),
            f"{runs:,} runs of {numbers:,} numbers each are past the limit of {MAX_RUNS:,} runs and "
            f"{MAX_ANSWER_SIZE:,} numbers; use a coarser grid, or fewer draws or queries",
        )
    generator = np.random.default_rng(belief._options.seed if rng is None else rng)
    drawn = {name: np.asarray(law(generator, draws), float) for name, law in laws.items()}
    places = np.indices(shape).reshape(len(shape), -1)
    columns = [
        *(values[i] for values, i in zip(grid.values(), places, strict=False)),
        *(v[places[-1]] for v in drawn.values()),
    ]
    pieces = min(runs, max(runs // MAX_PIECE, PIECES_PER_WORKER * parallel.workers(executor)))
    job = _Job(uuid.uuid4().hex, study.to_dict() if executor else study, names, [*grid, *drawn], options)
    answers = _gathered(job, np.array_split(np.stack(columns, axis=1), pieces), executor)
    return Sweep(grid, drawn, {name: _shaped(answer, shape) for name, answer in zip(names, answers, strict=True)})


def _read(vary: Mapping[str, Any], parameters: Mapping[str, float]) -> tuple[dict[str, Array], dict[str, Draw]]:
    found = {}
    with collecting() as faults:
        if not vary:
            Item("", faults).fail(f"name a parameter to vary; the model has {listed(parameters) or 'none'}")
        for name, given in vary.items():
            item = Item(str(name), faults, path=f"vary.{name}")
            if faults.attempt(item.choice, "parameter", parameters) is not None:
                found[name] = faults.attempt(read_variation, given, parameters[name], item)
    return {k: v for k, v in found.items() if isinstance(v, np.ndarray)}, {
        k: v for k, v in found.items() if callable(v)
    }


def _gathered(job: _Job, pieces: list[Array], executor: Executor | None) -> list[Answer]:
    blocks = []
    try:
        # Once this thread has limited BLAS, no other can.
        with progress.shown(), serial_blas:
            for block in _solved(job, pieces, executor):
                blocks.append(block)
                progress.report("Sweeping", len(blocks), len(pieces))
    finally:
        vars(_worker).clear()
    return [_joined(answers) for answers in zip(*blocks, strict=True)]


def _solved(job: _Job, pieces: list[Array], executor: Executor | None) -> Iterator[list[Answer]]:
    """Short runs hold the interpreter's lock throughout, so threads would only slow them."""
    solve, waiting = partial(_piece, job), iter(pieces)
    if executor is None:
        for i, piece in enumerate(waiting):
            began = time.process_time()
            yield solve(piece)
            if i and time.process_time() - began > WORTH_THREADS * len(piece) * len(job.queries):
                break
    yield from parallel.mapped(solve, waiting, executor)


def _piece(job: _Job, settings: Array) -> list[Answer]:
    """For each query, an answer whose value and error have a first axis for the runs."""
    if getattr(_worker, "key", None) != job.key:
        study = job.study if isinstance(job.study, Study) else Study(job.study)
        belief = study.belief(**job.options)
        vars(_worker).update(key=job.key, queries=study._queries, belief=belief._about(belief._definition))
    runs = [_run(job, dict(zip(job.parameters, row, strict=True))) for row in settings.tolist()]
    return [_joined(answers) for answers in zip(*runs, strict=True)]


def _run(job: _Job, values: dict[str, float]) -> list[Answer]:
    belief, answers = _worker.belief, []
    where = "with " + listed(f"{name} = {value:.6g}" for name, value in values.items())
    try:
        queries = [
            replace(query, settings=Values(values | query.settings), sensitivity=(), by_entry=False)
            for query in (_worker.queries[name] for name in job.queries)
        ]
        with collecting() as faults:
            for settings in {query.settings for query in queries}:
                check_values(
                    belief._definition.model, belief._definition.parameters.replacing(settings), faults, set(settings)
                )
        belief._expect(queries)
        for answer in map(belief._answer, queries):
            value, error = np.array([answer.value]), np.array([answer.error])
            answers.append(replace(answer, value=value, error=error, diagnostics={}))
    except InputError as failure:
        raise InputError(
            *(Fault(fault.place, f"{fault.message} (in the run {where})") for fault in failure.faults)
        ) from None
    except ComputationError as failure:
        raise ComputationError(f"{where}: {failure}") from None
    return answers


def _joined(answers: Sequence[Answer]) -> Answer:
    if any(answer.axes != answers[0].axes for answer in answers):
        raise InputError.at(
            Place(), f"{answers[0].title} has other token counts in some runs than in others; ask for a probability"
        )
    return replace(
        answers[0],
        value=np.concatenate([answer.value for answer in answers]),
        error=np.concatenate([answer.error for answer in answers]),
        engine=", ".join(sorted({name for answer in answers for name in answer.engine.split(", ")})),
        caveat=next((answer.caveat for answer in answers if answer.caveat), ""),
    )


def _shaped(answer: Answer, shape: list[int]) -> Answer:
    value, error = (part.reshape(*shape, *part.shape[1:]) for part in (answer.value, answer.error))
    return replace(answer, value=value, error=error)
