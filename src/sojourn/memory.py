"""How much memory a computation may take, so that one too large is refused before it allocates."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from sojourn.errors import TooLarge

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
SHARE_OF_MACHINE = 0.8


_cap: ContextVar[float] = ContextVar("cap", default=math.inf)


@contextmanager
def capped(size: float) -> Iterator[None]:
    token = _cap.set(min(size, _cap.get()))
    try:
        yield
    finally:
        _cap.reset(token)


def allowance() -> float:
    """Bytes that a computation may plan to use."""
    return min(_cap.get(), _of_machine())


@cache
def _of_machine() -> float:
    import psutil

    limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(CONTAINER_LIMIT.read_text()))
    return SHARE_OF_MACHINE * min(limits)


def require(size: float, what: str, remedy: str) -> None:
    if size > allowance():
        raise TooLarge(
            f"{what} would need {in_units(size)} of memory, and {in_units(allowance())} is available. {remedy}"
        )


def in_units(size: float) -> str:
    if size > 1e24:
        return "more than 1e+12 TB"
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.3g} {unit}"
    return f"{size / 1e3:.3g} kB"
