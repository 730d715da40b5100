"""Independent pieces of work on any `concurrent.futures.Executor`: threads, processes or a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

from sojourn.errors import ComputationError, InputError, Place

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CONNECT_SECONDS = 10


class Cluster(Executor):
    """The workers of a dask.distributed scheduler, which gives the pieces of a lost worker to another."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
            from distributed.comm import resolve_address
        except ImportError:
            raise InputError.at(Place(), "a cluster needs dask.distributed: pip install 'dask[distributed]'") from None
        try:
            # A client that fails on a malformed address hangs when it is collected, so that is checked first.
            self._client = Client(resolve_address(address), timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError.at(Place(), f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._executor = self._client.get_executor(pure=False)
        self._max_workers = max(1, sum(self._client.nthreads().values()))

    def submit(self, function: Callable[..., R], /, *arguments: object, **keywords: object) -> Future[R]:
        return self._executor.submit(function, *arguments, **keywords)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()


@contextmanager
def connected(address: str | None) -> Iterator[Executor | None]:
    """The cluster at this address for the length of the block, or None for threads."""
    if address is None:
        yield None
    else:
        with Cluster(address) as cluster:
            yield cluster


def workers(executor: Executor | None) -> int:
    """How many pieces can run at once, as far as the executor tells."""
    return CORES if executor is None else getattr(executor, "_max_workers", None) or 8 * CORES


def mapped(function: Callable[[T], R], pieces: Iterable[T], executor: Executor | None = None) -> Iterator[R]:
    """The results in the order of the pieces, of which only a few are held at a time.

    Other processes need `function`, the pieces and the results to be picklable.
    """
    if executor is None:
        first = list(islice(pieces := iter(pieces), 2))
        if len(first) < 2 or CORES == 1:
            yield from map(function, chain(first, pieces))
        else:
            with ThreadPoolExecutor(CORES, "sojourn") as threads:
                yield from mapped(function, chain(first, pieces), threads)
        return
    waiting: deque[Future[R]] = deque()
    try:
        for piece in pieces:
            waiting.append(executor.submit(function, piece))
            if len(waiting) > workers(executor) * 3 // 2:
                yield _result(waiting.popleft())
        while waiting:
            yield _result(waiting.popleft())
    finally:
        for future in waiting:
            future.cancel()


def _result(future: Future[R]) -> R:
    try:
        return future.result()
    except Exception as error:
        if isinstance(error, BrokenExecutor) or type(error).__module__.startswith("distributed"):
            raise ComputationError(f"the workers could not finish a piece of the work: {error}") from None
        raise
