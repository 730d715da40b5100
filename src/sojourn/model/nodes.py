"""Nodes, rewards and the model that holds them."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter

from sojourn.errors import Place
from sojourn.model.expressions import ONE, ZERO, Array, Columns, Expression, InStates


@dataclass(frozen=True)
class Rule:
    """Where `when` holds (None: wherever no other rule does), these are the values.

    A rate rule has one value. A rule of a table has a probability for each state.
    """

    when: Expression | None
    values: tuple[Expression, ...]
    place: Place

    @property
    def expressions(self) -> tuple[Expression, ...]:
        values = self.values if len(self.values) == 1 else tuple(self.values[index] for index in self.given)
        return values if self.when is None else (self.when, *values)

    @cached_property
    def given(self) -> list[int]:
        """The positions of the values that are not written as 0."""
        return [index for index, value in enumerate(self.values) if value is not ZERO and value != ZERO]

    @property
    def is_outright(self) -> bool:
        return len(self.given) == 1 and self.values[self.given[0]] == ONE


@dataclass(frozen=True)
class InstantMove:
    source: int
    target: int
    when: Expression
    place: Place


@dataclass(frozen=True)
class MatrixRow:
    """A diagonal entry as written, kept only to check that it balances the row's rates."""

    source: int
    when: Expression | None
    diagonal: Expression
    rates: tuple[Expression, ...]
    place: Place


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    states: tuple[str, ...]
    immediate: bool
    table: tuple[Rule, ...]
    """How an immediate node is drawn, or how a delayed one starts."""
    rates: Mapping[tuple[int, int], tuple[Rule, ...]]
    """The timed rules for each (source, target) that has any."""
    instant_moves: tuple[InstantMove, ...]
    """In order of priority."""
    matrix_rows: tuple[MatrixRow, ...]
    listed_parents: frozenset[str]
    place: Place
    clocks: tuple[str, ...] = ()
    """The hidden nodes that time those of its transitions that are not exponential."""
    hidden: bool = False
    """Whether it is such a clock, which users neither name nor see."""
    notes: tuple[str, ...] = ()

    @cached_property
    def expressions(self) -> list[Expression]:
        rules = [*self.table, *(rule for rules in self.rates.values() for rule in rules)]
        return [*(e for rule in rules for e in rule.expressions), *(move.when for move in self.instant_moves)]

    @cached_property
    def parents(self) -> frozenset[str]:
        if self.immediate:
            return self.listed_parents | self.initial_parents
        timed = mentioned(rule for rules in self.rates.values() for rule in rules)
        return self.listed_parents.union(timed, *(move.when.nodes for move in self.instant_moves)) - {self.name}

    @cached_property
    def initial_parents(self) -> frozenset[str]:
        """The nodes that are drawn before this one at time 0."""
        return mentioned(self.table) | (self.listed_parents if self.immediate else frozenset())

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset[str]().union(*(expression.parameters for expression in self.expressions))

    @cached_property
    def is_certain(self) -> bool:
        """Whether the table picks one state outright, whatever the parameters are."""
        return all(rule.is_outright and not (rule.when and rule.when.parameters) for rule in self.table)


@dataclass(frozen=True)
class Jump:
    """The jumps of a node out of one of `sources` into a different state among `targets`."""

    node: str
    sources: frozenset[int]
    targets: frozenset[int]

    def matches(self, before: Columns, after: Columns) -> Array:
        leaves = InStates(self.node, self.sources).evaluate(before, {})
        enters = InStates(self.node, self.targets).evaluate(after, {})
        return leaves & enters & (before[self.node] != after[self.node])


@dataclass(frozen=True)
class RewardTerm:
    """Accrues `value` per unit of time, or per `jump`, where `when` holds."""

    when: Expression
    value: Expression
    jump: Jump | None = None
    place: Place = field(default=Place(), compare=False)

    @property
    def nodes(self) -> frozenset[str]:
        return self.when.nodes | self.value.nodes | ({self.jump.node} if self.jump else set())


@dataclass(frozen=True, eq=False)
class Model:
    """A network's meaning, apart from the values of its parameters."""

    nodes: Mapping[str, Node]
    rewards: Mapping[str, tuple[RewardTerm, ...]]

    @cached_property
    def visible(self) -> dict[str, Node]:
        return {name: node for name, node in self.nodes.items() if not node.hidden}

    @property
    def notes(self) -> list[str]:
        return [f"{name}: {note}" for name, node in self.nodes.items() for note in node.notes]

    @cached_property
    def draw_order(self) -> tuple[str, ...]:
        """Every node, after those that its table reads. Raises `graphlib.CycleError` if there is no such order."""
        return tuple(TopologicalSorter({n.name: sorted(n.initial_parents) for n in self.nodes.values()}).static_order())

    @cached_property
    def children(self) -> dict[str, set[str]]:
        children: dict[str, set[str]] = {name: set() for name in self.nodes}
        for name, node in self.nodes.items():
            for parent in node.parents:
                children[parent].add(name)
        return children

    @cached_property
    def redrawn_by(self) -> dict[str, frozenset[str]]:
        """Each immediate node's closest delayed ancestors, parents first."""
        ancestors: dict[str, frozenset[str]] = {}
        for name in self.draw_order:
            if (node := self.nodes[name]).immediate:
                ancestors[name] = frozenset[str]().union(*(ancestors.get(parent, {parent}) for parent in node.parents))
        return ancestors

    @cached_property
    def redraws(self) -> dict[str, list[str]]:
        """For each delayed node, the immediate nodes that its jump draws again, parents first."""
        redraws: dict[str, list[str]] = {name: [] for name, node in self.nodes.items() if not node.immediate}
        for name, ancestors in self.redrawn_by.items():
            for ancestor in ancestors:
                redraws[ancestor].append(name)
        return redraws

    @cached_property
    def instant_parameters(self) -> frozenset[str]:
        """The parameters that decide which states are left at once."""
        moves = (move for node in self.nodes.values() for move in node.instant_moves)
        return frozenset[str]().union(*(move.when.parameters for move in moves))

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.nodes)}

    def ancestors(self, names: Iterable[str], also: Mapping[str, Set[str]] | None = None) -> frozenset[str]:
        """These nodes and all that they depend on. `also` gives some nodes more parents."""
        found = set(waiting := list(names))
        while waiting:
            node = self.nodes[waiting.pop()]
            new = node.parents.union(node.initial_parents, (also or {}).get(node.name, ())) - found
            found |= new
            waiting += new
        return frozenset(found)

    def restricted_to(self, names: frozenset[str]) -> "Model":
        """The model of these nodes alone. They must include all their ancestors."""
        if len(names) == len(self.nodes):
            return self
        return Model({name: self.nodes[name] for name in sorted(names, key=self.position.__getitem__)}, {})


def mentioned(rules: Iterable[Rule]) -> frozenset[str]:
    return frozenset([name for rule in rules for expression in rule.expressions for name in expression.nodes])


def outright(state: int, size: int, place: Place) -> Rule:
    """The rule that always gives this one of `size` states."""
    return Rule(None, (ZERO,) * state + (ONE,) + (ZERO,) * (size - state - 1), place)
