"""Running chunks of work on an executor, with results that do not depend on which worker did what."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from sojourn.markov.threads import WORKERS

T = TypeVar("T")

AHEAD = 256
"""The most chunks handed out at a time."""


def in_order(executor: Executor | None, chunks: Iterable[Callable[[], T]]) -> Iterator[T]:
    """The result of each chunk, in turn. Those not yet begun are dropped if the caller stops."""
    executor = executor or _threads(os.getpid())
    pending: deque[Future[T]] = deque()
    try:
        for chunk in chunks:
            pending.append(executor.submit(chunk))
            if len(pending) >= AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits the pool but not its threads."""
    return ThreadPoolExecutor(WORKERS, "sojourn-sampling")
