"""Which nodes bear on a question, and which of those are independent of one another."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Self

from sojourn.engines.exact.explorer import deciding_parameters
from sojourn.evidence.actions import Action, Effect
from sojourn.evidence.compiling import compile_timeline
from sojourn.evidence.observations import Interval, Observation, Transition
from sojourn.evidence.timeline import Force
from sojourn.model.expressions import Expression, Values
from sojourn.model.nodes import Model, Node
from sojourn.model.noise import with_coins

Nodes = frozenset[str]
Tie = tuple[str, str]

MAX_BREAKS = 32


class Structure:
    def __init__(
        self, model: Model, parameters: Values, observations: Sequence[Observation], actions: Sequence[Action]
    ) -> None:
        self.model = model
        self.seen: Nodes = frozenset()
        """The nodes that are observed."""
        self.observed: Nodes = frozenset()
        """Those and their ancestors."""
        self.changing: frozenset[str] = frozenset()
        """The parameters that actions set."""
        self.moved: Nodes = frozenset()
        """The nodes that actions put in states."""
        self.coins: Nodes = frozenset()
        """The nodes that `at_one_time` added. No solver knows them, so each must stay a part by itself."""
        self.last_action = self.last_time = 0.0
        """The latter is that of the last action or observation."""
        self.breaks: frozenset[float] = frozenset()
        """The times of the actions and observations, or more than `MAX_BREAKS` of them."""
        self._conditional: frozenset[Tie] = frozenset()
        self._ties = cache(lambda: jumping_together(model, parameters, observations, actions))
        self._note(observations, actions)

    def extended(self, observations: Sequence[Observation], actions: Sequence[Action], ties: Iterable[Tie]) -> Self:
        """With more evidence, which makes these `ties`. It takes no look at the earlier evidence."""
        other, all_ties = copy(self), self._ties().union(ties := list(ties))
        other._ties = cache(lambda: all_ties)
        other._note(observations, actions)
        for name in ("observed_part", "observed_parts"):
            vars(other).pop(name, None)
        if other._conditional == self._conditional:
            added = self.ancestors(other.seen - self.seen)
            groups = self._groups(added.union(*ties))
            parts = dict.fromkeys(self._joined(groups, added - self.observed, ties).values())
            other.observed_part = self.observed_part | {name: part for part in parts for name in part}
        return other

    def _note(self, observations: Sequence[Observation], actions: Sequence[Action]) -> None:
        effects = {action.effect for action in actions}
        new, conditional = {observation.node for observation in observations} - self.seen, self._conditional
        self.seen |= new
        self.changing |= {name for effect in effects for name in effect.settings}
        self.moved |= {node for effect in effects for node, _ in effect.do}
        self.last_action = max([self.last_action, *(action.time for action in actions)])
        self.last_time = max([self.last_time, self.last_action, *(observation.end for observation in observations)])
        if len(self.breaks) <= MAX_BREAKS:
            self.breaks |= {a.time for a in actions} | {time for o in observations for time in (o.start, o.end)}
        self._conditional |= {(node, cause) for e in effects for node, _ in e.do for cause in e.when.nodes}
        self.acted_on_by: dict[str, set[str]] = defaultdict(set)
        for node, cause in self._conditional:
            self.acted_on_by[node].add(cause)
        self.observed |= self.ancestors(new if conditional == self._conditional else self.seen)

    def ancestors(self, names: Iterable[str]) -> Nodes:
        return self.model.ancestors(names, self.acted_on_by)

    def causes(self, name: str) -> Nodes:
        node = self.model.nodes[name]
        return node.parents.union(node.initial_parents, self.acted_on_by.get(name, ()))

    def size(self, names: Iterable[str]) -> int:
        """A ceiling on the joint states of these nodes."""
        nodes = (self.model.nodes[name] for name in names)
        return math.prod(len(node.states) for node in nodes if not (node.immediate and node.is_certain))

    def parts(self, names: Nodes) -> dict[str, Nodes]:
        """For each of these nodes, all among them or behind the evidence that it is tied to. They hold their causes."""
        return self._joined(self._groups(names), names - self.observed, ())

    def _groups(self, names: Nodes) -> dict[str, Nodes]:
        return {name: self.observed_part.get(name) or frozenset([name]) for name in names}

    @cached_property
    def observed_part(self) -> dict[str, Nodes]:
        ordered = sorted(self.observed, key=self.model.position.__getitem__)
        return self._joined({name: frozenset([name]) for name in ordered}, ordered, self._ties())

    @cached_property
    def observed_parts(self) -> list[Nodes]:
        return list(dict.fromkeys(self.observed_part.values()))

    def _joined(self, groups: Mapping[str, Nodes], children: Iterable[str], ties: Iterable[Tie]) -> dict[str, Nodes]:
        """Each node's group, once the ties and the causes of the children have joined theirs."""
        neighbours: dict[Nodes, set[Nodes]] = {group: set() for group in groups.values()}
        for first, second in chain(((name, cause) for name in children for cause in self.causes(name)), ties):
            neighbours[groups[first]].add(groups[second])
            neighbours[groups[second]].add(groups[first])
        parts: dict[Nodes, Nodes] = {}
        for group in neighbours:
            if group not in parts:
                found, waiting = {group}, [group]
                while waiting:
                    waiting += (new := neighbours[waiting.pop()] - found)
                    found |= new
                parts.update(dict.fromkeys(found, group.union(*found) if len(found) > 1 else group))
        return {name: parts[group] for name, group in groups.items()}

    def at_one_time(self, names: Nodes) -> Self:
        """The same for a question about these nodes at any one time, with as many random gates made plain as can be."""
        nodes = [self.model.nodes[name] for name in self.ancestors(names) - self.observed]
        noisy = [node for node in nodes if node.immediate and node.parents and not node.is_certain]
        plain = {n.name: with_coins(n, self.model.nodes) for n in noisy if self.changing.isdisjoint(n.parameters)}
        if not any(plain.values()):
            return self
        # Whatever remembers a gate's past would notice that it is no longer drawn again.
        kept = self.ancestors(n.name for n in nodes if not (n.immediate and (n.is_certain or plain.get(n.name))))
        new = {node.name: node for name in sorted(plain.keys() - kept) for node in plain[name] or ()}
        other = copy(self)
        other.model = replace(self.model, nodes={**self.model.nodes, **new})
        other.coins = frozenset(new.keys() - self.model.nodes.keys())
        return other

    def bearing_on(self, names: Nodes) -> Nodes:
        """The fewest nodes that give these the right posterior."""
        parts = self.parts(self.ancestors(names))
        found = {parts[name] for name in names}
        return found.pop() if len(found) == 1 else frozenset[str]().union(*found)

    def stop(self, start: float, condition: Expression, nodes: Nodes) -> Expression | None:
        """The condition of a first passage, if nothing past it matters: it is from time 0, with nothing observed."""
        return condition if start == 0 and nodes.isdisjoint(self.seen) and not condition.parameters else None

    @property
    def restless_parts(self) -> list[Nodes]:
        """Instant moves can go on for ever only if one node's own form a cycle. Each such node, with its ancestors."""
        return list(dict.fromkeys(self.ancestors([n.name]) for n in self.model.nodes.values() if _can_circle(n)))


def jumping_together(
    model: Model, parameters: Values, observations: Sequence[Observation], actions: Sequence[Action]
) -> frozenset[Tie]:
    """Jumps at one time are one jump, which ties their nodes even where the model does not."""
    nodes_at: dict[float, set[str]] = defaultdict(set)
    for observation in observations:
        if isinstance(observation, Interval | Transition):
            nodes_at[observation.end].add(observation.node)
    if all(len(nodes) == 1 for nodes in nodes_at.values()):
        return frozenset()
    moments = compile_timeline(model, parameters, observations, actions)
    forced = (event.causes for moment in moments for event in moment.events if isinstance(event, Force))
    return frozenset((causes[0].node, other.node) for causes in forced for other in causes[1:])


def moving_effects(model: Model, effects: Sequence[Effect]) -> tuple[Effect, ...]:
    """Those that bear on which states are reached, each once."""
    deciding = deciding_parameters(model, effects)
    return tuple(dict.fromkeys(e for e in effects if e.do or not e.settings.keys().isdisjoint(deciding)))


def _can_circle(node: Node) -> bool:
    order = TopologicalSorter[int]()
    for move in node.instant_moves:
        order.add(move.target, move.source)
    try:
        order.prepare()
    except CycleError:
        return True
    return False
