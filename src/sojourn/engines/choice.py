"""The engines by name."""

from pkgutil import resolve_name

from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.plan import plan
from sojourn.engines.protocol import Engine, Options, Problem
from sojourn.petri.model import NetModel
from sojourn.queries.plans import Plan
from sojourn.queries.questions import Query

ENGINES = {
    "auto": "sojourn.engines.auto:AutoEngine",
    "exact": "sojourn.engines.exact.engine:ExactEngine",
    "simulation": "sojourn.engines.sampling.simulation:SimulationEngine",
    "gspn": "sojourn.engines.gspn.engine:GspnEngine",
    "greatspn": "sojourn.engines.greatspn.engine:GreatSpnEngine",
    "gibbs": "sojourn.engines.sampling.gibbs:GibbsEngine",
    "isolation": "sojourn.engines.isolation.engine:IsolationEngine",
}
"""Named and not imported, since most of them load numba."""


def engine_for(problem: Problem, options: Options) -> Engine:
    of_net = isinstance(problem.definition.model, NetModel) and options.engine != "greatspn"
    return resolve_name(ENGINES["gspn" if of_net else options.engine])(problem, options)


def plan_for(engine: Engine, options: Options, query: Query) -> Plan:
    if hasattr(engine, "plan"):
        return engine.plan(query)
    return plan(engine, query) if isinstance(engine, ExactEngine) else Plan(query.title, options.engine)
