"""Perturbation matrices, read into a model that has a parameter for how much of each is added."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sojourn.api.network import Network
from sojourn.document import schema
from sojourn.document.item import Item, collecting, each, plain
from sojourn.errors import InputError, Place
from sojourn.model.checks import check_values
from sojourn.model.expressions import ZERO, Apply, Expression, Number, Parameter
from sojourn.model.nodes import Node, Rule, mentioned
from sojourn.model.reading import Definition
from sojourn.model.scope import Scope
from sojourn.model.symbolic import product_of, sum_of
from sojourn.petri.model import NetModel

RULE = schema.Record({key: {} for key in ("from", "to", "rate", "factor", "matrix", "when")})
ROW_TOLERANCE = 0.01


class Term(NamedTuple):
    """Adds `amount` to a rate, or that share of the rate."""

    pair: tuple[int, int]
    amount: Expression
    is_share: bool


class Perturbed(NamedTuple):
    definition: Definition
    """Each perturbation is added in proportion to a parameter, which is 0."""
    parameters: dict[str, str]
    """The parameter of each perturbation."""


def definition_of(network: Network) -> Definition:
    """Refuses what has no intensity matrices."""
    if not isinstance(network, Network):
        raise TypeError(f"expected a Network, such as sojourn.load gives, not {type(network).__name__}")
    if isinstance(network._source.definition.model, NetModel):
        raise InputError.at(Place(), "a Petri net has no intensity matrices to isolate or perturb; use 'sensitivity'")
    return network._source.definition


def perturbed(definition: Definition, perturbations: Mapping[str, Any]) -> Perturbed:
    """Reads the perturbations of `realize`, and checks that each leaves the rates valid."""
    model, scope = definition.model, definition.scope
    terms: dict[str, list[Term]] = defaultdict(list)
    parameters: dict[str, str] = {}
    with collecting() as faults:
        for name, item in Item(plain(perturbations), faults, path="perturbations").mapping().items():
            parameters[name] = label = f"perturbation '{name}'"
            for key, entry in item.mapping().items():
                node = scope.node(entry.holding(key))
                if node in scope.immediate:
                    entry.fail(f"{node} is immediate and has no intensity matrix; perturb the delayed nodes it reads")
                for term in _terms(scope, model.nodes[node], entry):
                    terms[node].append(term._replace(amount=product_of([Parameter(label), term.amount])))
        nodes = {name: _with(node, terms[name]) if name in terms else node for name, node in model.nodes.items()}
        model = replace(model, nodes=nodes)
        values = definition.parameters.replacing(dict.fromkeys(parameters.values(), 0.0))
        for label in parameters.values():
            check_values(model, values.replacing({label: 1.0}), faults, {label})
    return Perturbed(Definition(model, values, replace(scope, parameters=values.keys())), parameters)


def _terms(scope: Scope, node: Node, item: Item) -> list[Term]:
    if item.is_list and all(entry.is_list for entry in item.entries()):
        return list(_matrix(scope, node, item))
    return [term for terms in each(lambda rule: _rule(scope, node, rule), item.one_or_more()) for term in terms]


def _rule(scope: Scope, node: Node, item: Item) -> list[Term]:
    fields = item.fields(RULE)
    kind = item.exactly_one(fields, "rate", "factor", "matrix")
    if kind == "matrix":
        item.forbid(fields, ("from", "to"), "does not go with 'matrix', which covers every pair of states")
        terms = list(_matrix(scope, node, fields[kind]))
    else:
        item.require(fields, *(("from", "to") if kind == "rate" else ()))
        jump, amount = scope.jump(node.name, item, fields), scope.number(fields[kind])
        pairs = [(i, j) for i in sorted(jump.sources) for j in sorted(jump.targets) if i != j]
        if kind == "factor":
            pairs = [pair for pair in pairs if pair in node.rates] or item.fail(f"{node.name} has no such rate")
            if any(not mentioned(node.rates[pair]).isdisjoint(node.clocks) for pair in pairs):
                item.fail("a factor is for rates, and this is a duration; make its mean a parameter, and set that")
            amount = sum_of([amount, Number(-1.0)])
        terms = [Term(pair, amount, kind == "factor") for pair in pairs]
    if "when" not in fields:
        return terms
    applies = Apply("count", (scope.condition(fields["when"]),))
    return [term._replace(amount=product_of([applies, term.amount])) for term in terms]


def _matrix(scope: Scope, node: Node, item: Item) -> Iterator[Term]:
    size, lines = len(node.states), item.entries()
    if len(lines) != size or any(len(line.entries()) != size for line in lines):
        item.fail(f"{node.name} has {size} states, so a perturbation matrix has {size} rows of {size} entries")
    for source, line in enumerate(lines):
        row = each(Item.number, line.entries())
        if row[source] and abs(sum(row)) > ROW_TOLERANCE * max(map(abs, row)):
            line.fail(f"this row sums to {sum(row):g}; make it sum to 0, or leave its diagonal as 0")
        yield from (Term((source, j), Number(value), False) for j, value in enumerate(row) if value and j != source)


def _with(node: Node, terms: list[Term]) -> Node:
    rates = dict(node.rates)
    for pair in sorted({term.pair for term in terms}):
        added, shares = ([t.amount for t in terms if t.pair == pair and t.is_share == kind] for kind in (False, True))
        rules = list(rates.get(pair, ()))
        if not rules or rules[-1].when is not None:
            rules.append(Rule(None, (ZERO,), node.place))
        rates[pair] = tuple(
            replace(rule, values=(sum_of([*rule.values, *added, product_of([sum_of(shares), *rule.values])]),))
            for rule in rules
        )
    return replace(node, rates=dict(sorted(rates.items())), matrix_rows=())
