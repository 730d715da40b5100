"""Sensors that are read once, as weights on their parents' states. Each would otherwise double the joint states."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from sojourn.engines.choice import engine_for
from sojourn.engines.exact.space import Recent
from sojourn.engines.protocol import Engine, Options, Problem
from sojourn.evidence.observations import Interval, Point
from sojourn.evidence.readings import reweighed
from sojourn.queries.questions import Query

FEWEST = 4
"""Fewer sensors cost little as they are, and then one engine serves every query."""
MOST_TO_REDO = 64
"""A query about a sensor needs an engine of its own, which goes over all the evidence again."""


class Sensing:
    """The engine for each query. The one in `whole` has the evidence as it was given."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options = problem, options
        self.whole = engine_for(problem, options)
        self._engines = Recent(4)

    def engine(self, query: Query | None = None) -> Engine:
        sensors = self._sensors
        if query and sensors:
            nodes, named = self.problem.definition.model.nodes, {*query.settings, *query.sensitivity}
            asked = sensors & query.measure.nodes | {s for s in named and sensors if named & nodes[s].parameters}
            if asked:
                sensors = sensors - asked if len(sensors) <= MOST_TO_REDO else frozenset()
        return self._engines.get(sensors, lambda: self._without(sensors)) if len(sensors) >= FEWEST else self.whole

    def expect(self, queries: Sequence[Query]) -> None:
        for engine in self.whole, self.engine():
            if hasattr(engine, "expect"):
                engine.expect(queries)

    @cached_property
    def _sensors(self) -> frozenset[str]:
        """The noisy nodes with one parent, whose state matters only to one plain observation."""
        (model, *_), _, observations, actions = self.problem
        counts = Counter(seen.node for seen in observations)
        if (
            len(counts) < FEWEST
            or self.options.engine not in ("auto", "exact")
            or self.options.representation != "auto"
        ):
            return frozenset()
        read = {name for node in model.nodes.values() for name in node.parents | node.initial_parents}
        read.update(name for action in actions for name in action.effect.when.nodes)
        changing = {name for action in actions for name in action.effect.settings}
        # Weights on a node just as an interval of it ends could be taken for a jump.
        ends = {(seen.node, seen.end) for seen in observations if isinstance(seen, Interval)}
        return frozenset(
            seen.node
            for seen in observations
            if isinstance(seen, Point) and counts[seen.node] == 1 and seen.node not in read
            if (node := model.nodes[seen.node]).immediate and not node.is_certain and len(node.parents) == 1
            if not (seen.is_uncertain or seen.reading or changing & node.parameters)
            if (min(node.parents), seen.start) not in ends
        )

    def _without(self, sensors: frozenset[str]) -> Engine:
        (model, parameters, _), _, observations, actions = self.problem
        moved = [
            Point(
                min(model.nodes[seen.node].parents),
                seen.start,
                seen.end,
                f"is read by {seen.node}, which {seen.claim},",
                seen.place,
                seen.alternatives,
                reading=seen.node,
                shown=seen.alternatives,
            )
            if isinstance(seen, Point) and seen.node in sensors
            else seen
            for seen in observations
        ]
        return engine_for(
            self.problem._replace(observations=reweighed(model, parameters, moved, actions)), self.options
        )
