"""A random immediate node as a plain gate over its parents and some coins that are tossed once, at the start.

At any one time the two have the same distribution, given the paths of the delayed nodes: whenever a parent changes,
the node is drawn again. Over several times they differ, since the coins never are.
"""

from collections.abc import Container
from dataclasses import replace

from sojourn.model.expressions import Apply, Expression, Number
from sojourn.model.gates import noisy_causes, none_or_some
from sojourn.model.nodes import Node, Rule, outright
from sojourn.model.symbolic import TRUE, all_of, any_of, in_state, sum_of


def with_coins(node: Node, taken: Container[str]) -> list[Node] | None:
    """The gate and then its coins, whose names are not `taken`. None if the table has no such form."""
    coins: list[Node] = []
    table: list[Rule] = []

    def heads(rule: Rule, *chances: Expression) -> Expression:
        name = f"{node.name} (coin {len(coins) + 1})"
        while name in taken:
            name += "'"
        toss = Rule(None, chances, rule.place)
        coins.append(Node(name, ("tails", "heads"), False, (toss,), {}, (), (), frozenset(), rule.place, hidden=True))
        return in_state(name, 1)

    for rule in node.table:
        values = [rule.values[state] for state in rule.given]
        if not values or (rule.when and rule.when.parameters):
            return None
        if rule.is_outright:
            tests = []
        elif len(values) == 2 and not any(value.nodes for value in values):
            tests = [heads(rule, *values)]
        elif len(values) == 2 and (causes := noisy_causes(*values)):
            tests = [any_of(all_of([cause, heads(rule, *none_or_some([chance]))]) for cause, chance in causes)]
        elif len(values) > 2 and all(isinstance(value, Number) and value.value > 0 for value in values):
            tests = [heads(rule, *_last_or_not(values[:count])) for count in range(len(values), 1, -1)]
        else:
            return None
        for state, test in zip(reversed(rule.given), [*tests, TRUE], strict=True):
            when = all_of([rule.when or TRUE, test])
            table.append(replace(outright(state, len(node.states), rule.place), when=None if when == TRUE else when))
    return [replace(node, table=tuple(table)), *coins]


def _last_or_not(values: list[Expression]) -> list[Expression]:
    return [Apply("/", (part, sum_of(values))) for part in (sum_of(values[:-1]), values[-1])]
