"""Handing the Krylov basis of an answer on to its derivatives, which would otherwise build it again."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from sojourn.markov.numbers import Array

_kept: ContextVar[list[tuple[Hashable, Array, Any]] | None] = ContextVar("bases", default=None)


@contextmanager
def keeping() -> Iterator[None]:
    """Within the block the latest basis is kept, and outside it none, since they are large."""
    token = _kept.set([])
    try:
        yield
    finally:
        _kept.reset(token)


def offer(key: Hashable, start: Array, basis: Any) -> bool:
    """Whether it is kept, and so must be left as it is."""
    if (kept := _kept.get()) is not None:
        kept[:] = [(key, start, basis)]
    return kept is not None


def taken(key: Hashable, start: Array) -> Any:
    """What was offered for this key and start, or None."""
    kept = _kept.get()
    return kept[0][2] if kept and kept[0][0] == key and np.array_equal(kept[0][1], start) else None
