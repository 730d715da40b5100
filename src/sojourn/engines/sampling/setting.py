"""What one run of a sampler works on: the nodes that matter, their parameters and their timeline."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from sojourn.engines.sampling.circuit import Circuit
from sojourn.engines.sampling.script import Script
from sojourn.engines.sampling.slopes import slopes_of
from sojourn.evidence.actions import Action, restricted
from sojourn.evidence.compiling import compile_timeline
from sojourn.evidence.observations import Observation
from sojourn.evidence.timeline import Moment, Stretch
from sojourn.model.expressions import Array, Values
from sojourn.model.nodes import Model

Fitted = dict[Observation, Array]
"""For each uncertain observation, the weights of its alternatives."""

_circuit = lru_cache(2)(Circuit)


@dataclass(frozen=True, eq=False)
class Setting:
    model: Model
    parameters: Values
    observations: Sequence[Observation] = ()
    actions: Sequence[Action] = ()
    cut: float = np.inf
    """Only what was known at this time counts."""
    varied: tuple[str, ...] = ()
    """The parameters whose scores paths keep."""

    def varying(self, names: Sequence[str]) -> "Setting":
        """A derivative is by a parameter's first value, so an action that sets the same one must be told apart."""

        def apart(action: Action) -> Action:
            settings = action.effect.settings
            same = {name: math.nextafter(x, math.inf) for name, x in settings.items() if x == self.parameters[name]}
            return action._replace(effect=replace(action.effect, settings=settings.replacing(same))) if same else action

        return replace(self, actions=[apart(action) for action in self.actions], varied=tuple(names))

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        slopes, firsts = slopes_of(self.circuit, self.varied)
        slopes["value"] *= self.scales[slopes["cell"]]
        return slopes, firsts

    @property
    def scales(self) -> Array:
        """What each score is multiplied by."""
        return np.array([abs(self.parameters[name]) or 1.0 for name in self.varied])

    def on(self, model: Model) -> "Setting":
        """The same for a model of some of the nodes."""
        seen = [observation for name in model.nodes for observation in self._seen.get(name, ())]
        return Setting(model, self.parameters, seen, restricted(self.actions, model.nodes), self.cut)

    @cached_property
    def _seen(self) -> dict[str, list[Observation]]:
        seen: dict[str, list[Observation]] = {}
        for observation in self.observations:
            seen.setdefault(observation.node, []).append(observation)
        return seen

    @cached_property
    def moments(self) -> list[Moment]:
        moments = compile_timeline(self.model, self.parameters, self.observations, self.actions)
        if self.cut == np.inf:
            return moments
        known = [moment for moment in moments if moment.time <= self.cut]
        return [*known, Moment(self.cut, (), Stretch(known[-1].stretch.parameters))]

    @cached_property
    def script(self) -> Script:
        return Script(self.model, self.parameters, self.moments)

    @cached_property
    def circuit(self) -> Circuit:
        return _circuit(self.model, tuple(self.script.epochs))

    @cached_property
    def shares(self) -> dict[float, dict[str, Array]]:
        """Rough shares of time in each node's states, by the span that they were found for."""
        return {}

    @cached_property
    def stated(self) -> Array:
        """The probabilities of all the alternatives of the uncertain observations, end to end."""
        return np.array([p for step in self.script.uncertain for p in step.stated])

    def movers(self, names: Iterable[str]) -> list[str]:
        """The delayed nodes whose timed jumps can move any of these."""
        found = set(waiting := list(names))
        while waiting:
            node = self.model.nodes[waiting.pop()]
            causes = self.model.redrawn_by.get(node.name, frozenset()).union(
                *(m.when.nodes for m in node.instant_moves)
            )
            waiting += (new := causes - found)
            found |= new
        return sorted((name for name in found if self.model.nodes[name].rates), key=self.model.position.__getitem__)
