"""The engines by name."""

from pkgutil import resolve_name

from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.plan import plan
from sojourn.engines.protocol import Engine, Options, Problem
from sojourn.queries.plans import Plan
from sojourn.queries.questions import Query

ENGINES = {
    "auto": "sojourn.engines.exact.engine:ExactEngine",
    "exact": "sojourn.engines.exact.engine:ExactEngine",
    "simulation": "sojourn.engines.sampling.simulation:SimulationEngine",
    "isolation": "sojourn.engines.isolation.engine:IsolationEngine",
}
"""Named and not imported, since most of them load numba."""


def engine_for(problem: Problem, options: Options) -> Engine:
    return resolve_name(ENGINES[options.engine])(problem, options)


def plan_for(engine: Engine, options: Options, query: Query) -> Plan:
    if isinstance(engine, ExactEngine):
        return plan(engine, query)
    return engine.plan(query) if hasattr(engine, "plan") else Plan(query.title, options.engine)
