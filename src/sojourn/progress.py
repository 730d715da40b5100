"""A status line for long work: on standard error, only on a terminal, and only after the first second."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

QUIET_SECONDS = 1.0
REFRESH_SECONDS = 0.2
CLEAR_LINE = "\r\x1b[K"


class _StatusLine:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.due = self.began + QUIET_SECONDS
        self.shown = False

    def update(self, task: str, done: float, total: float | None) -> None:
        now = time.monotonic()
        if now < self.due:
            return
        self.due, self.shown = now + REFRESH_SECONDS, True
        amount = f"{done / total:.0%}" if total and done <= total else f"{done:,.0f}"
        print(f"{CLEAR_LINE}{task}: {amount} ({now - self.began:.0f} s)", end="", file=sys.stderr, flush=True)


_line: ContextVar[_StatusLine | None] = ContextVar("line", default=None)
Watcher = Callable[[str, float, float | None], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Within the block, call ``watcher(task, done, total)`` as long work goes on. It may raise, to cancel the work."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def shown() -> Iterator[None]:
    """Show what `report` is told within the block."""
    if _line.get() or not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    line = _StatusLine()
    token = _line.set(line)
    try:
        yield
    finally:
        _line.reset(token)
        if line.shown:
            print(CLEAR_LINE, end="", file=sys.stderr, flush=True)


def report(task: str, done: float, total: float | None = None) -> None:
    if watcher := _watcher.get():
        watcher(task, done, total)
    elif line := _line.get():
        line.update(task, done, total)
