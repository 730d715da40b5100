"""The net of a network.

Each node has a place that holds as many tokens as the position of its state. A jump puts a token in the flag of each
node that it redraws, and priorities take the flags parents first, and the instant moves after them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sojourn.errors import Place
from sojourn.model.counts import left_out
from sojourn.model.expressions import ONE, ZERO, Apply, Expression, InStates, Number, StateIndex
from sojourn.model.nodes import Model, Node, Rule
from sojourn.model.rules import ROUNDING
from sojourn.model.symbolic import TRUE, all_of, any_of, sum_of
from sojourn.petri.cases import Cube, Diagram, Table, diagram_of, table_of, values_of
from sojourn.petri.net import Net, Transition, fresh, tokens_are

SPARE_RATES, SPARE_DRAWS = 32, 1024
"""Cases beyond the rules' own size that are listed before an expression stands for them. GreatSPN solves rates that
depend on the marking, but not such weights."""
MAX_PRIORITIES = 126
"""In a .net file. Past it, draws that do not read one another share a priority."""


class Translation(NamedTuple):
    net: Net
    flags: Mapping[str, Sequence[str]]
    """For each delayed node, the places that get a token when it changes."""


def translate(model: Model, parameters: Mapping[str, float]) -> Translation:
    """The places of the nodes come first, and have the nodes' names."""
    return _Translator(model, parameters).translation()


class _Step(NamedTuple):
    """A transition before its priority and the flags that it raises are known."""

    transition: Transition
    stage: str | int | None = None
    """The place that it draws, or the number of its instant move."""
    moves: str = ""


class _Translator:
    def __init__(self, model: Model, parameters: Mapping[str, float]) -> None:
        self.model = model
        self.parameters = parameters
        self.sizes = {name: len(node.states) for name, node in model.nodes.items()}
        self.taken = {*model.nodes, *parameters}
        self.marking = dict.fromkeys(model.nodes, 0)
        self.flags: dict[str, list[str]] = {name: [] for name in model.redraws}
        self.depths: dict[str, int] = {}
        """The places that are drawn, in order, each with the length of the longest chain of draws before it."""
        self.steps: list[_Step] = []

    def translation(self) -> Translation:
        nodes = self.model.nodes
        for name in self.model.draw_order:
            self._node_draws(nodes[name])
        moves = [(node, move) for node in nodes.values() for move in node.instant_moves]
        for number, (node, move) in enumerate(moves):
            self._jumps(node, move.source, move.target, [Rule(move.when, (ONE,), move.place)], number)
        for node in nodes.values():
            for (source, target), rules in node.rates.items():
                self._jumps(node, source, target, rules, None)

        ranks = self.depths
        if len(ranks) + len(moves) <= MAX_PRIORITIES:
            ranks = {place: rank for rank, place in enumerate(ranks)}
        top = len(moves) + 1 + max(ranks.values(), default=0)
        priorities: dict[str | int | None, int] = {place: top - rank for place, rank in ranks.items()}
        priorities.update([(None, 0), *((number, len(moves) - number) for number in range(len(moves)))])
        transitions = tuple(
            replace(t, priority=priorities[stage], outputs={**t.outputs, **dict.fromkeys(self.flags.get(of, ()), ONE)})
            for t, stage, of in self.steps
        )
        marking = {place: Number(float(count)) for place, count in self.marking.items()}
        legend = {name: node.states for name, node in nodes.items()}
        return Translation(Net(marking, transitions, self.parameters, legend=legend), self.flags)

    def _node_draws(self, node: Node) -> None:
        table, causes = table_of(node.table, {}), self.model.redrawn_by.get(node.name, frozenset())
        if len(table) == 1 and node.is_certain:
            self.marking[node.name] = table[0][1].index(ONE)
            return
        verb = "is" if node.immediate else "starts"
        names = [f"{node.name}_{verb}_{state}" for state in node.states]
        flag = self._flag(node.name, "draw" if node.immediate else "start", node.initial_parents, causes, node.place)
        self._draws(node.name, flag, names, table, diagram_of(table, self.sizes, SPARE_DRAWS), node.place)

    def _flag(self, place: str, word: str, reads: Iterable[str], causes: Iterable[str], source: Place) -> str:
        """The place whose token has `place` emptied and drawn: at the start, and after each jump of a cause."""
        flag = self._place(f"{place}_{word}", 1)
        self.depths[place] = 1 + max((self.depths.get(name, -1) for name in reads), default=-1)
        for cause in causes:
            self.flags[cause].append(flag)
        if causes:
            clearing = Transition(f"{place}_clear", ONE, 0, {flag: ONE, place: ONE}, {flag: ONE}, source=source)
            self._add(clearing, {}, place)
        return flag

    def _draws(
        self, place: str, flag: str, names: Sequence[str], table: Table, diagram: Diagram | None, source: Place
    ) -> None:
        def outcomes(control: str, cube: Cube, weights: Sequence[Expression]) -> None:
            for state, weight in enumerate(weights):
                if not (isinstance(weight, Number) and -ROUNDING <= weight.value <= 0):
                    drawn = {place: Number(float(state))} if state else {}
                    draw = Transition(names[state], weight, 0, {control: ONE}, drawn, {place: ONE}, source=source)
                    self._add(draw, cube, place)

        if diagram is None:
            outcomes(flag, {}, [on_tokens(weight, self.model) for weight in values_of(table)])
        elif diagram.is_small:
            for cube, weights in diagram.cubes():
                outcomes(flag, cube, weights)
        else:  # One token walks through the diagram, since its paths are too many to list.
            at = {part: self._place(f"{place}_step{i}") if i else flag for i, part in enumerate(diagram.parts)}
            for part, control in at.items():
                outcomes(control, {}, part.values)
                for states, branch in part.branches:
                    name = f"{control}_{part.node}_{self.model.nodes[part.node].states[states[0]]}"
                    step = Transition(name, ONE, 0, {control: ONE}, {at[branch]: ONE}, {place: ONE}, source=source)
                    self._add(step, {part.node: states}, place)

    def _jumps(self, node: Node, source: int, target: int, rules: Sequence[Rule], move: int | None) -> None:
        name = f"{node.name}_{node.states[source]}_to_{node.states[target]}"
        for cube, value in self._cases(name, table_of(rules, {node.name: source}), rules[0].place):
            if value == ZERO:
                continue
            rate, guard = (value, TRUE) if move is None else (ONE, _truth(value))
            jump = Transition(name, rate, guard=guard, source=rules[0].place)
            self._add(jump, {node.name: range(source, source + 1), **cube}, move, (node.name, target))

    def _cases(self, name: str, table: Table, source: Place) -> Iterator[tuple[Cube, Expression]]:
        """Cubes that exclude one another, each with the table's one value there."""
        diagram = diagram_of(table, self.sizes, SPARE_RATES)
        if diagram is None:
            yield {}, on_tokens(values_of(table)[0], self.model)
        elif diagram.is_small:
            yield from ((cube, values[0]) for cube, values in diagram.cubes())
        else:  # A place of its own keeps track of which outcome applies.
            outcomes = [part for part in diagram.parts if part.values]
            reads = {part.node for part in diagram.parts if part.branches}
            causes = sorted({cause for node in reads for cause in self.model.redrawn_by.get(node, [node])})
            place = self._place(f"{name}_case")
            self.sizes[place] = len(outcomes)
            flag = self._flag(place, "draw", reads, causes, source)
            names = [f"{place}_is_{i}" for i in range(len(outcomes))]
            self._draws(place, flag, names, table, _choosing(diagram, outcomes), source)
            yield from (({place: range(i, i + 1)}, outcome.values[0]) for i, outcome in enumerate(outcomes))

    def _place(self, name: str, tokens: int = 0) -> str:
        self.marking[name := fresh(name, self.taken)] = tokens
        return name

    def _add(
        self, transition: Transition, cube: Cube, stage: str | int | None, move: tuple[str, int] = ("", 0)
    ) -> None:
        """With the arcs that test the cube, and that leave a node that it moves in its new state."""
        tests = {place: states[0] for place, states in cube.items()}
        limits = {place: states.stop for place, states in cube.items() if states.stop < self.sizes[place]}
        inputs, outputs, inhibitors = (
            {place: Number(float(count)) for place, count in arcs.items() if count}
            for arcs in (tests, tests | dict([move]), limits)
        )
        tested = replace(
            transition,
            name=fresh(transition.name, self.taken),
            inputs={**transition.inputs, **inputs},
            outputs={**transition.outputs, **outputs},
            inhibitors={**transition.inhibitors, **inhibitors},
        )
        self.steps.append(_Step(tested, stage, move[0]))


def on_tokens(expression: Expression, model: Model) -> Expression:
    """An expression about the nodes, as one about their places."""
    match expression:
        case InStates(node, states):
            if (excluded := left_out(states)) is not None:
                return all_of(tokens_are("!=", node, count) for count in sorted(excluded))
            return any_of(tokens_are("==", node, state) for state in sorted(states))
        case Apply("count", conditions):
            return sum_of(_indicator(condition, model) for condition in conditions)
        case Apply(operator, operands):
            return Apply(operator, tuple(on_tokens(operand, model) for operand in operands))
    return expression


def _indicator(condition: Expression, model: Model) -> Expression:
    """In plain arithmetic where that can be done, which is all that GreatSPN's classic solver reads."""
    if isinstance(condition, InStates) and len(model.nodes[condition.node].states) == 2 == len(condition.states) + 1:
        tokens = StateIndex(condition.node)
        return tokens if 1 in condition.states else Apply("+", (ONE, Apply("negative", (tokens,))))
    return Apply("count", (on_tokens(condition, model),))


def _truth(value: Expression) -> Expression:
    """The condition under which a value that is 1 or 0 is 1."""
    return value.operands[0] if isinstance(value, Apply) and value.operator == "?" else TRUE


def _choosing(diagram: Diagram, outcomes: Sequence[Diagram]) -> Diagram:
    """The same tests, ending in a sure draw of the outcome's position."""
    made = {part: Diagram(values=tuple(ONE if other is part else ZERO for other in outcomes)) for part in outcomes}

    def copy(part: Diagram) -> Diagram:
        if part not in made:
            made[part] = Diagram(part.node, tuple((states, copy(branch)) for states, branch in part.branches))
        return made[part]

    return copy(diagram)
