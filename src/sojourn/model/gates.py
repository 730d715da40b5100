"""The short forms of gates, read as the tables that they stand for."""

from collections.abc import Mapping, Sequence

from sojourn.document.item import Item, each
from sojourn.errors import listed
from sojourn.model.expressions import ONE, ZERO, Apply, Expression, Number, quoted
from sojourn.model.nodes import Rule
from sojourn.model.scope import Scope
from sojourn.model.symbolic import TRUE, all_of, any_of, in_state, product_of, sum_of

KINDS = ("and", "or", "at_least", "noisy_or")
STATES = {"up": 0, "down": 1}
"""Of a gate that lists none."""


def gate_table(scope: Scope, name: str, item: Item, fields: Mapping[str, Item]) -> tuple[Rule, ...]:
    """The gate is in its second state when its inputs trip it, and otherwise in its first."""
    kind = item.exactly_one(fields, *KINDS, "table")
    if len(scope.states[name]) != 2:
        fields["states"].fail("a gate has two states, of which its inputs bring about the second; or write a 'table'")
    tripped, given = list(scope.states[name])[1], fields[kind]

    def inputs(entries: Sequence[Item]) -> list[Expression]:
        return each(lambda entry: _input(scope, entry, tripped), entries) or given.fail("give at least one input")

    if kind == "noisy_or":
        strengths = given.mapping()
        causes = inputs([entry.holding(key) for key, entry in strengths.items()])
        chances = each(scope.number, [*strengths.values(), *([fields["leak"]] if "leak" in fields else [])])
        acting = [product_of([p, Apply("count", (cause,))]) for p, cause in zip(chances, causes, strict=False)]
        return (Rule(None, none_or_some(acting + chances[len(causes) :]), given.place),)
    if kind == "at_least":
        item.require(fields, "of")
        counted = inputs(fields["of"].entries())
        condition: Expression = Apply(">=", (Apply("count", tuple(counted)), Number(given.whole(1, len(counted)))))
    else:
        condition = (all_of if kind == "and" else any_of)(inputs(given.entries()))
    return Rule(condition, (ZERO, ONE), given.place), Rule(None, (ONE, ZERO), given.place)


def _input(scope: Scope, item: Item, tripped: str) -> Expression:
    if item.text() not in scope.states and any(word in item.text() for word in ("=", "<", ">", "[")):
        return scope.condition(item)
    states = scope.states[node := scope.node(item)]
    if tripped not in states:
        example = f"{quoted(node)} == {quoted(list(states)[-1])}"
        item.fail(f"{node} has no state {tripped}, only {listed(states)}; write a condition, such as {example}")
    return in_state(node, scope.state(node, item.holding(tripped)))


def none_or_some(chances: Sequence[Expression]) -> tuple[Expression, Expression]:
    """Of independent causes. The second is a sum, since 1 less the first would lose a small probability's digits."""
    if len(chances) == 1:
        return sum_of([ONE, Apply("negative", (chances[0],))]), chances[0]
    (none_left, left), (none_right, right) = map(
        none_or_some, (chances[: len(chances) // 2], chances[len(chances) // 2 :])
    )
    return product_of([none_left, none_right]), sum_of([left, product_of([none_left, right])])


def noisy_causes(none: Expression, some: Expression) -> list[tuple[Expression, Expression]] | None:
    """The conditions and strengths of the noisy-or that has these two probabilities, if one has."""

    def chances(part: Expression) -> list[Expression]:
        match part:
            case Apply("*", factors):
                return [chance for factor in factors for chance in chances(factor)]
            case Apply("+", (_, Apply("negative", (chance,)))):
                return [chance]
        return []

    def cause(chance: Expression) -> tuple[Expression, Expression]:
        match chance:
            case Apply("*", (strength, Apply("count", (condition,)))):
                return condition, strength
            case Apply("count", (condition,)):
                return condition, ONE
        return TRUE, chance

    causes = list(map(cause, found := chances(none)))
    is_plain = not any(condition.parameters or strength.nodes for condition, strength in causes)
    return causes if found and is_plain and none_or_some(found) == (none, some) else None
