"""How the sampling kernels are compiled.

They allocate nothing, so they can do without reference counting, which would otherwise cost more than a jump does.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED = "layout.py", "moves.py", "merging.py", "branching.py", "redrawing.py"
_SHARED = zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in _INLINED))


def inlined(function: F) -> F:
    return _compiled_once(numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def pasted(function: F) -> F:
    """For a large kernel with one caller. Each level of calls would compile all that is below it once more."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def called(function: F) -> F:
    return _compiled_once(numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def _compiled_once(kernel: Any) -> Any:
    """Left to itself, numba compiles a kernel again for each width of integer and each constant that it is given."""

    def widened(kind: Any) -> Any:
        return numba.int64 if isinstance(kind, numba.types.Integer) and kind.signed else kind

    if typed := getattr(kernel, "get_call_template", None):
        kernel.get_call_template = lambda arguments, keywords: typed(tuple(map(widened, arguments)), keywords)
    return kernel


def entry(function: F) -> F:
    """A kernel that Python calls. It is kept on disk, under a name that changes with the files that it inlines."""
    function.__qualname__ += f"_{_SHARED:08x}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)
