"""A unit's dynamics, evidence and actions, as matrices for each combination of the nodes that it reads."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.engines.exact.chain import Chain
from sojourn.engines.exact.explored import ExploredSpace
from sojourn.engines.exact.explorer import Explorer, Rows, TooMany
from sojourn.engines.exact.product import ProductSpace, axes_of
from sojourn.engines.exact.space import Space
from sojourn.engines.exact.structure import moving_effects
from sojourn.engines.isolation.grouping import Grouping
from sojourn.errors import TooLarge, listed
from sojourn.evidence.actions import Action
from sojourn.evidence.compiling import compile_timeline
from sojourn.evidence.timeline import Act, Event, Moment, Stretch, is_uncertain
from sojourn.markov.flow import Method
from sojourn.markov.numbers import EPS, Scaled, Tolerance
from sojourn.model.expressions import ONE, Array, Number, Parameter, Values
from sojourn.model.nodes import Model, Node, Rule

MAX_FAMILY_STATES = 2**14
MAX_MATRIX_ENTRIES = 2**22
STILL = "\0"
"""A parameter that no user can name, and that is 0. A search for states follows such rates; no path does."""

START, OBSERVED, READ, ACTED = range(4)
"""The phases of one moment. A gate is read after any observed jump of its inputs."""


class TooWide(TooLarge):
    """Even the smallest cluster that holds some node is too large."""

    @classmethod
    def of(cls, names: Sequence[str]) -> "TooWide":
        return cls(
            f"the isolation engine would have to hold {listed(names, 8)} in one cluster, and their joint states are "
            "too many. A cluster holds a node with its parents, and never parts nodes that change at one instant, "
            "or the inputs of a gate that is asked about or observed. Use engine 'simulation'"
        )


class Change(NamedTuple):
    """What an event does to a unit. Changes of different units apply by `time`, and then by `rank`."""

    time: float
    rank: tuple[int, ...]
    matrices: Array
    """By alternative, parents' combination, state before and state after. Only uncertain evidence has alternatives."""
    event: Event | None


class Unit:
    """A state of the unit is a joint state of its nodes, and a value of each memory that its evidence needs."""

    def __init__(self, grouping: Grouping, index: int, parameters: Values) -> None:
        self.grouping, self.index = grouping, index
        members, nodes = grouping.members[index], grouping.model.nodes
        self.reads = sorted(grouping.inputs(grouping.mentioned[index]).difference(members))
        self.combinations = math.prod(len(nodes[name].states) for name in self.reads)
        if self.combinations > MAX_FAMILY_STATES:
            raise self.too_wide()
        names = sorted(
            {*members, *grouping.gates_behind(grouping.mentioned[index])}, key=grouping.model.position.__getitem__
        )
        own = Model({name: nodes[name] for name in names}, {})
        self.uses = frozenset[str]().union(*(node.parameters for node in own.nodes.values()))
        self._ranks: dict[int, tuple[int, ...]] = {}
        self.actions = self._actions()
        self.uses = self.uses.union(*(action.effect.when.parameters for action in self.actions))
        self.parameters = self.own(parameters)
        searched = any(n.instant_moves or (n.immediate and n.parents and not n.is_certain) for n in own.nodes.values())
        self.model = Model({**{name: _stand_in(nodes[name], searched) for name in self.reads}, **own.nodes}, {})
        self.space = space = self._space()

        variables = [name for name in members if name not in grouping.gates]
        # A search keeps the values of deciding parameters in a last column.
        regime = [space.columns.rows[:, -1]] if isinstance(space.columns, Rows) else []
        self._state, first = self._numbered([*regime, *(space.columns[name] for name in variables)])
        self._combination = space.flat(self.combination(space.columns.__getitem__))
        self.columns = {name: space.flat(space.columns[name])[first] for name in variables}
        self.joint = first.size
        self.require_room(1)
        self.slopes: dict[str, Array] = {}
        """Of the rates, by the parameters asked about so far."""

    def too_wide(self) -> TooWide:
        return TooWide.of([*self.grouping.members[self.index], *self.reads])

    def require_room(self, layers: int) -> None:
        if self.combinations * (layers * self.joint) ** 2 > MAX_MATRIX_ENTRIES:
            raise self.too_wide()

    def own(self, parameters: Values) -> Values:
        return Values({STILL: 0.0, **{name: parameters[name] for name in self.uses}})

    def _actions(self) -> list[Action]:
        members, actions = self.grouping.members[self.index], []
        for order, (time, whole) in enumerate(self.grouping.actions):
            if any(name in members for name, _ in whole.do) or not self.uses.isdisjoint(whole.settings):
                actions.append(Action(time, effect := whole.restricted_to(members)))
                # A unit that the condition reads changes last.
                self._ranks[id(effect)] = ACTED, order, self.index in self.grouping.units_of(whole.when.nodes)
        return actions

    def _space(self) -> Space:
        axes = axes_of(self.model)
        if axes is not None and math.prod(axes.values()) <= MAX_FAMILY_STATES:
            return ProductSpace(self.model, matrix_free=False)
        if axes is None:
            effects = moving_effects(self.model, [action.effect for action in self.actions])
            try:
                return ExploredSpace(Explorer(self.model, effects, self.parameters, None, MAX_FAMILY_STATES))
            except TooMany:
                pass
        raise self.too_wide()

    def _numbered(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        """For each state of the space, the rank of its combination of these columns; and a state with each rank."""
        code, first = np.zeros(self.space.size, np.int64), np.zeros(1, np.int64)
        for column in map(self.space.flat, columns):
            _, first, code = np.unique(code * (int(column.max()) + 1) + column, return_index=True, return_inverse=True)
        return code, first

    def combination(self, column: Callable[[str], Array]) -> Array:
        """Which combination the nodes that it reads are in, where `column` gives their states."""
        code = np.zeros((), np.int64)
        for name in self.reads:
            code = code * len(self.model.nodes[name].states) + column(name)
        return code

    @cached_property
    def chain(self) -> Chain[Scaled]:
        return Chain(self.space, Method(Scaled, Tolerance(), EPS, None))

    def rates(self, parameters: Values) -> Array:
        """The rates with nothing observed, by combination, source and target."""
        edges = self.space.jumps(parameters).edges()
        return self._tabled(edges.sources, edges.targets, edges.rates, self.joint)

    @cached_property
    def pace(self) -> float:
        """Roughly how fast it forgets its state. For two states, the sum of their rates averaged over the parents."""
        return float(self.rates(self.parameters).sum()) / self.combinations / max(1, self.joint - 1)

    @property
    def possible(self) -> Array:
        """Which jumps have a rate for some values of the parameters."""
        if axes_of(self.model) is None:
            edges = self.space.jumps(self.parameters).edges()
            return self._tabled(edges.sources, edges.targets, np.ones(edges.entries), self.joint)
        moved = {name: column[:, None] != column for name, column in self.columns.items()}
        possible = np.zeros((self.joint, self.joint), bool)
        for name, column in self.columns.items():
            listed_pairs = np.zeros((len(self.model.nodes[name].states),) * 2, bool)
            for pair in self.model.nodes[name].rates:
                listed_pairs[pair] = True
            possible |= listed_pairs[np.ix_(column, column)] & (sum(moved.values()) == 1)
        return possible

    def _tabled(self, sources: Array, targets: Array, values: Array, size: int) -> Array:
        rows = self._combination[sources % self.space.size] * size + self._layered(sources)
        table = np.bincount(rows * size + self._layered(targets), values, self.combinations * size * size)
        return table.astype(float, copy=False).reshape(-1, size, size)

    def _layered(self, states: Array) -> Array:
        layer, state = np.divmod(states, self.space.size)
        return layer * self.joint + self._state[state]

    @cached_property
    def moments(self) -> list[Moment]:
        return compile_timeline(self.model, self.parameters, self.grouping.observations[self.index], self.actions)

    @cached_property
    def size(self) -> int:
        """Memories are added last at each moment, so no event sees more layers than some stretch has."""
        self.require_room(layers := max(math.prod(moment.stretch.layers) for moment in self.moments))
        return layers * self.joint

    def intensities(self, stretch: Stretch) -> Array:
        """Rows sum to less than 0 where the stretch rules out some jumps."""
        if stretch.is_free:
            rates = self.rates(stretch.parameters)
            rates = np.kron(np.eye(self.size // self.joint), rates) if self.size > self.joint else rates
            exits = rates.sum(axis=2)
        else:
            generator = self.chain.flow(stretch).generator
            edges, states = generator.rates.edges(), generator.states
            if generator.allowed is not None:
                edges = edges.where(generator.allowed[edges.sources] & generator.allowed[edges.targets])
            rates = self._tabled(edges.sources, edges.targets, edges.rates, self.size)
            # States that no path is in decay as fast as any, so that their numbers never swamp the others'.
            exits = np.full(rates.shape[:2], generator.pace)
            exits[self._combination[states % self.space.size], self._layered(states)] = generator.exits[states]
        rates[:, range(self.size), range(self.size)] = -exits
        return rates

    @cached_property
    def changes(self) -> list[Change]:
        first = np.zeros((self.combinations, self.size, self.size))
        first[:, 1:, 1:] = np.eye(self.size - 1)
        first[self._combination, 0, self._state] = self.space.initial(self.parameters) * self.combinations
        changes, layers = [Change(0.0, (START,), first[None], None)], 1
        for moment in self.moments:
            rank: tuple[int, ...] = (OBSERVED,) if self.columns else (READ,)
            count = 0
            for event in moment.events:
                if isinstance(event, Act):
                    rank, count = self._ranks[id(event.effect)], 0
                matrices, layers = self._matrices(event, layers)
                changes.append(Change(moment.time, (*rank, count), matrices, event))
                count += 1
        return changes

    def _matrices(self, event: Event, layers: int) -> tuple[Array, int]:
        """The event's matrices, and how many layers there are after it."""
        only = np.eye(len(event.alternatives.sets)).tolist() if is_uncertain(event) else [None]
        matrices = np.zeros((len(only), self.combinations, self.size, self.size))
        before = self._layered(np.arange(layers * self.space.size))
        for matrix, weights in zip(matrices, only, strict=True):
            step = self.chain.step(event, None if weights is None else tuple(weights))
            for state in range(layers * self.joint):
                image = step.forward((before == state).astype(float))
                after = np.flatnonzero(image)
                matrix[self._combination[after % self.space.size], state, self._layered(after)] = image[after]
        return matrices, image.size // self.space.size


def _stand_in(node: Node, searched: bool) -> Node:
    """A node that starts anywhere with equal chance, and stays there."""
    count = len(node.states)
    start = Rule(None, (Number(1 / count) if count > 1 else ONE,) * count, node.place)
    still = (Rule(None, (Parameter(STILL),), node.place),)
    rates = {(state, (state + 1) % count): still for state in range(count) if searched and count > 1}
    return Node(node.name, node.states, False, (start,), rates, (), (), frozenset(), node.place)
