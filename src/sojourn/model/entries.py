"""A parameter for every rate and table entry of a model, so that each has a derivative of its own."""

from collections.abc import Collection
from dataclasses import replace

from sojourn.model.expressions import ONE, ZERO, Apply, Expression, Parameter, Values
from sojourn.model.nodes import Model, Node, Rule
from sojourn.model.symbolic import product_of, sum_of


class Entries:
    """Adds an offset of 0 to each entry. `values` holds the entries met so far, by the names of their offsets.

    An entry that varies with other nodes' states, or with one of the `changing` parameters, is no single number.
    Its offset is a share of it, and its value counts as 1.
    """

    def __init__(self, parameters: Values, changing: Collection[str]) -> None:
        self.values: dict[str, float] = {}
        self._parameters = parameters
        self._changing = changing

    def network(self, model: Model) -> Model:
        nodes = {name: self._node(node) for name, node in model.nodes.items() if not node.hidden}
        for owner in list(nodes.values()):
            nodes |= {name: self._clock(model.nodes[name], owner) for name in owner.clocks}
        return replace(model, nodes={name: nodes[name] for name in model.nodes})

    def rate(self, rate: Expression, name: str) -> Expression:
        return rate if rate == ZERO else sum_of([rate, self._offset(rate, name)])

    def _node(self, node: Node) -> Node:
        rates = {
            (source, target): tuple(
                self._rate(rule, f"{node.name}: {node.states[source]} -> {node.states[target]}{_number(i, rules)}")
                for i, rule in enumerate(rules)
            )
            for (source, target), rules in node.rates.items()
        }
        table = tuple(self._row(node, rule, _number(i, node.table)) for i, rule in enumerate(node.table))
        return replace(node, rates=rates, table=table, matrix_rows=())

    def _clock(self, clock: Node, owner: Node) -> Node:
        """A duration is one entry, so all its phases take the factor on the owner's rule."""
        timed = (rule.values[0] for rules in owner.rates.values() for rule in rules)
        offsets = [min(rate.parameters & self.values.keys()) for rate in timed if clock.name in rate.nodes]
        rates = {
            step: tuple(
                replace(rule, values=(product_of([*rule.values, sum_of([ONE, Parameter(offset)])]),))
                for rule, offset in zip(rules, offsets, strict=True)
            )
            for step, rules in clock.rates.items()
        }
        return replace(clock, rates=rates)

    def _rate(self, rule: Rule, name: str) -> Rule:
        return replace(rule, values=(self.rate(rule.values[0], name),))

    def _row(self, node: Node, rule: Rule, number: str) -> Rule:
        """When one probability moves, the others keep their proportions."""
        given = [state for state, value in enumerate(rule.values) if value != ZERO]
        values = list(rule.values)
        for state in given if len(given) > 1 else ():
            name = f"{node.name}: {'is' if node.immediate else 'starts'} {node.states[state]}{number}"
            total, rest = (sum_of(rule.values[i] for i in given if i != skipped) for skipped in (None, state))
            # A row is divided by its sum, which takes back all but `rest` of what is added.
            divisor = sum_of([rest, Apply("count", (Apply("==", (rest, ZERO)),))])
            added = product_of([self._offset(values[state], name), total, total])
            values[state] = sum_of([values[state], Apply("/", (added, divisor))])
        return replace(rule, values=tuple(values))

    def _offset(self, entry: Expression, name: str) -> Expression:
        varies = bool(entry.nodes) or not entry.parameters.isdisjoint(self._changing)
        name += " (factor)" if varies else ""
        while name in self.values or name in self._parameters:
            name += "'"
        self.values[name] = 1.0 if varies else float(entry.evaluate({}, self._parameters))
        return product_of([Parameter(name), entry]) if varies else Parameter(name)


def _number(index: int, rules: Collection[Rule]) -> str:
    return f" #{index + 1}" if len(rules) > 1 else ""
