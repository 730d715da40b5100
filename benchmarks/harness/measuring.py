"""Timing a job in a process of its own, which gives it a cold start and its own peak memory."""

import gc
import multiprocessing
import os
import re
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LONG_RUN = 20.0
"""Seconds past which one run is enough: warming up and noise no longer matter."""


@dataclass(frozen=True)
class Measurement:
    seconds: float | None = None
    peak_bytes: int | None = None
    answer: Any = None
    failure: str = ""


def measure(job, *arguments):
    """Run `job(*arguments)`, a top-level function that returns (seconds, answer), in a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_measured, job, arguments).result()
        except BrokenProcessPool:
            return Measurement(failure="the process died")


def _measured(job, arguments):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Peers log to standard output.
    try:
        seconds, answer = job(*arguments)
    except Exception as error:
        return Measurement(failure=f"{type(error).__name__}: {error}")
    return Measurement(seconds, peak_bytes(resource.RUSAGE_SELF), answer)


def peak_bytes(who):
    if who == resource.RUSAGE_SELF and sys.platform == "linux":  # There, a new process inherits its parent's ru_maxrss.
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def once(work):
    start = time.perf_counter()
    answer = work()
    return time.perf_counter() - start, answer


def warm(work, repeats=3):
    """The median time and the last answer, after a first run that loads and compiles whatever it needs."""
    seconds, answer = once(work)
    if seconds > LONG_RUN:
        return seconds, answer
    times = []
    for _ in range(repeats):
        gc.collect()
        seconds, answer = once(work)
        times.append(seconds)
    return statistics.median(times), answer
