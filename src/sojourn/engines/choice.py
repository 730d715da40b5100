"""The engines by name."""

from pkgutil import resolve_name

from sojourn.engines.protocol import Engine, Options, Problem

ENGINES = {
    "auto": "sojourn.engines.exact.engine:ExactEngine",
    "exact": "sojourn.engines.exact.engine:ExactEngine",
}
"""Named and not imported, since most of them load numba."""


def engine_for(problem: Problem, options: Options) -> Engine:
    return resolve_name(ENGINES[options.engine])(problem, options)
