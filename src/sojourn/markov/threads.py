"""Splitting work that releases the GIL among the cores."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock
from typing import Any

WORKERS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORK_PER_THREAD = 500_000
"""Multiplications, below which waking another thread costs more than it saves."""


def ranges(count: int, work: float) -> list[tuple[int, int]]:
    """`count` items, which take `work` multiplications in all, in one range for each thread worth using."""
    pieces = max(1, min(WORKERS, count, int(work // WORK_PER_THREAD)))
    return [(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]


def run(task: Callable[[int], object], pieces: int) -> None:
    others = [_pool(os.getpid()).submit(task, piece) for piece in range(1, pieces)]
    task(0)
    for piece, other in enumerate(others, 1):
        if other.cancel():  # On a busy machine the other thread may not have started yet.
            task(piece)
        else:
            other.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits the pool but not its threads."""
    return ThreadPoolExecutor(max(1, WORKERS - 1), "sojourn")


class _SerialBlas:
    """Holds BLAS to one thread while any thread is within the block.

    Its threads spin while they wait for one another, so on a busy machine, or beside ours, a run of modest products
    takes tens of times as long. SciPy brings a BLAS of its own: code that has just imported it enters the block again.
    """

    def __init__(self) -> None:
        self.lock = Lock()
        self.users = 0
        self.limits: dict[bool, Any] = {}

    def __enter__(self) -> None:
        with self.lock:
            if (with_scipy := "scipy.linalg" in sys.modules) not in self.limits:
                self.limits[with_scipy] = _libraries(with_scipy).limit(limits=1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            while self.limits and not self.users:
                self.limits.popitem()[1].restore_original_limits()


@cache
def _libraries(with_scipy: bool) -> Any:
    """Those loaded by now. The search for them takes milliseconds."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


serial_blas = _SerialBlas()
