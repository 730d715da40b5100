"""A list of rules as a decision diagram, whose tests are ranges of a node's states: all that arcs can test."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from sojourn.errors import Place
from sojourn.model.expressions import ZERO, Apply, Expression, InStates, Number
from sojourn.model.nodes import Rule
from sojourn.model.symbolic import FALSE, TRUE, by_first_rule, rebuilt, sum_of

MAX_DEPTH = 200
MAX_WORK = 2_000_000
"""Terms rewritten for one list of rules."""

Table = tuple[tuple[Expression, tuple[Expression, ...]], ...]
"""Conditions with their values. The first that holds applies, and the last always holds."""
Cube = Mapping[str, range]


class _TooWide(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Diagram:
    """A test of one node, or with no branches an outcome: values that mention no node."""

    node: str = ""
    branches: tuple[tuple[range, "Diagram"], ...] = ()
    values: tuple[Expression, ...] = ()

    @cached_property
    def paths(self) -> int:
        return sum(branch.paths for _, branch in self.branches) or 1

    @cached_property
    def steps(self) -> int:
        """The tests along all the paths together."""
        return sum(branch.steps + branch.paths for _, branch in self.branches)

    @cached_property
    def parts(self) -> list["Diagram"]:
        found, seen = [self], {self}
        for part in found:
            for _, branch in part.branches:
                if branch not in seen:
                    seen.add(branch)
                    found.append(branch)
        return found

    @property
    def is_small(self) -> bool:
        """Whether a transition for each path takes about as few arcs as one for each branch."""
        return self.steps <= max(150, 12 * sum(len(part.branches) for part in self.parts))

    def cubes(self) -> Iterator[tuple[Cube, tuple[Expression, ...]]]:
        if not self.branches:
            yield {}, self.values
        for states, branch in self.branches:
            yield from (({self.node: states, **cube}, values) for cube, values in branch.cubes())


def table_of(rules: Sequence[Rule], known: Mapping[str, int]) -> Table:
    """The rules with some nodes in these states. Where none applies, every value is 0."""
    cases = [(rule.when or TRUE, rule.values) for rule in rules]
    return _restricted((*cases, (TRUE, (ZERO,) * len(rules[0].values))), known, everywhere=True)


def values_of(table: Table) -> tuple[Expression, ...]:
    rules = [Rule(when, values, Place()) for when, values in table]
    return tuple(by_first_rule(rules, column) for column in zip(*(values for _, values in table), strict=True))


def diagram_of(table: Table, sizes: Mapping[str, int], spare_outcomes: int) -> Diagram | None:
    """None if it would be far larger than the rules, as when a rate takes another value in every joint state."""
    size = _size(table)
    built: dict[Table, Diagram] = {}
    shared: dict[object, Diagram] = {}
    work = outcomes = 0

    def build(rest: Table, depth: int) -> Diagram:
        nonlocal work, outcomes
        if known := built.get(rest):
            return known
        work += _size(rest)
        if depth > MAX_DEPTH or work > MAX_WORK + 20 * size or outcomes > spare_outcomes + size:
            raise _TooWide
        if (node := _first_node(rest)) is None:
            outcomes += (values := values_of(rest)) not in shared
            made = shared.setdefault(values, Diagram(values=values))
        else:
            onward = [build(_restricted(rest, {node: state}), depth + 1) for state in range(sizes[node])]
            runs = [list(run) for _, run in groupby(range(sizes[node]), onward.__getitem__)]
            branches = tuple((range(run[0], run[-1] + 1), onward[run[0]]) for run in runs)
            made = shared.setdefault((node, branches), Diagram(node, branches)) if len(runs) > 1 else onward[0]
        built[rest] = made
        return made

    try:
        return build(table, 0)
    except _TooWide:
        return None


def _terms(table: Table) -> Iterator[Expression]:
    return (part for when, values in table for expression in (when, *values) for part in expression.walk())


def _size(table: Table) -> int:
    return sum(1 for _ in _terms(table))


def _first_node(table: Table) -> str | None:
    return next((part.node for part in _terms(table) if isinstance(part, InStates)), None)


def _restricted(table: Table, known: Mapping[str, int], everywhere: bool = False) -> Table:
    cases = []
    for when, values in table:
        if (when := _given(when, known, everywhere)) != FALSE:
            cases.append((when, tuple(_given(value, known, everywhere) for value in values)))
        if when == TRUE:
            break
    return tuple(cases)


def _given(expression: Expression, known: Mapping[str, int], everywhere: bool) -> Expression:
    """Counts and sums gather their constants, so that the order in which they were reached leaves no trace."""
    if isinstance(expression, InStates) and expression.node in known:
        return TRUE if known[expression.node] in expression.states else FALSE
    if not isinstance(expression, Apply) or (not everywhere and expression.nodes.isdisjoint(known)):
        return expression
    operator, operands = expression.operator, [_given(operand, known, everywhere) for operand in expression.operands]
    if operator == "count":
        undecided = tuple(operand for operand in operands if operand not in (TRUE, FALSE))
        return sum_of([Number(float(operands.count(TRUE))), Apply("count", undecided) if undecided else ZERO])
    if operator == "+":
        terms = [t for o in operands for t in (o.operands if isinstance(o, Apply) and o.operator == "+" else [o])]
        constant = sum((term.value for term in terms if isinstance(term, Number)), 0.0)
        return sum_of([Number(constant), *(term for term in terms if not isinstance(term, Number))])
    return ZERO if operator == "*" and ZERO in operands else rebuilt(operator, operands)
