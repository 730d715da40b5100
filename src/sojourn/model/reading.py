"""The parameters, nodes and rewards of a document, to a checked model."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sojourn.document import schema
from sojourn.document.item import Item, Skip, Unordered, each
from sojourn.errors import Fault, listed
from sojourn.model import durations, gates
from sojourn.model.checks import check_cycles, check_values, fleeting_states
from sojourn.model.durations import Duration
from sojourn.model.expressions import ALWAYS, ZERO, Expression, Values
from sojourn.model.nodes import InstantMove, MatrixRow, Model, Node, RewardTerm, Rule, outright
from sojourn.model.rules import HOW_TO_ADD
from sojourn.model.scope import Scope

Fields = Mapping[str, Item]


class Definition(NamedTuple):
    """A model with its values. If faults were found, the model is incomplete but the scope still serves."""

    model: Model
    parameters: Values
    scope: Scope


def read_model(document: Item, fields: Fields) -> Definition:
    faults = document.faults
    items = fields["nodes"].mapping() or fields["nodes"].fail("a model needs at least one node")
    parameter_items = fields["parameters"].mapping() if "parameters" in fields else {}
    values = {name: faults.attempt(item.number) for name, item in parameter_items.items()}
    parameters = {name: value for name, value in values.items() if value is not None}

    node_fields = {name: faults.attempt(item.fields, schema.NODE) for name, item in items.items()}
    states = {
        name: (given is not None and faults.attempt(_states, items[name], given)) or {}
        for name, given in node_fields.items()
    }
    immediate = {name for name, given in node_fields.items() if given and ("table" in given or _is_gate(given))}
    scope = Scope(states, immediate, values.keys())
    nodes, clocks = {}, {}
    for name, item in items.items():
        read = faults.attempt(_node, scope, name, item, node_fields[name]) if states[name] else None
        nodes[name], *own_clocks = read or [_without_rules(name, states[name], item)]
        clocks.update({clock.name: clock for clock in own_clocks})
    # Clocks come first, so that one starts afresh even if an instant move brings its node straight back.
    model = Model(clocks | nodes, {})
    faults.attempt(check_cycles, model)
    if len(parameters) == len(values):
        check_values(model, parameters, faults)

    definition = Definition(model, Values(parameters), replace(scope, fleeting=fleeting_states(model)))
    return with_rewards(definition, fields["rewards"]) if "rewards" in fields else definition


def with_rewards(definition: Definition, rewards: Item) -> Definition:
    terms = {
        name: item.faults.attempt(read_reward, definition.scope, item) or () for name, item in rewards.mapping().items()
    }
    return definition._replace(model=replace(definition.model, rewards=terms))


def _is_gate(fields: Fields) -> bool:
    return not fields.keys().isdisjoint(gates.KINDS)


def _states(node: Item, fields: Fields) -> dict[str, int]:
    if "states" not in fields and _is_gate(fields):
        return gates.STATES
    node.require(fields, "states")
    item = fields["states"]
    if isinstance(item.value, Unordered):
        item.fail("a set has no order, and the order of the states matters; give a list")
    names = each(Item.text, item.entries()) or item.fail("a node needs at least one state")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        item.fail(f"the state {listed(repeated)} is listed more than once")
    return {name: index for index, name in enumerate(names)}


def _without_rules(name: str, states: Mapping[str, int], item: Item) -> Node:
    """Stands in for a node with faults, so that the others can still be checked."""
    names = tuple(states) or ("",)
    return Node(name, names, False, (outright(0, len(names), item.place),), {}, (), (), frozenset(), item.place)


def _node(scope: Scope, name: str, item: Item, fields: Fields) -> list[Node]:
    """The node, then any clocks that it needs."""
    node = _without_rules(name, scope.states[name], item)
    if "note" in fields:
        node = replace(node, notes=(fields["note"].text(),))
    for key, kind in (("of", "at_least"), ("leak", "noisy_or")):
        item.forbid(fields, [key] if kind not in fields else [], f"goes with '{kind}'")
    if "parents" in fields:
        parents = item.faults.attempt(lambda: each(scope.node, fields["parents"].entries()))
        node = replace(node, listed_parents=frozenset(parents or ()))
    if _is_gate(fields):
        item.forbid(fields, ("rates", "initial"), "is for delayed nodes, and a gate is immediate")
        return [replace(node, immediate=True, table=gates.gate_table(scope, name, item, fields))]
    if "table" in fields:
        item.forbid(fields, ("rates", "initial"), "is for delayed nodes, and a node with a 'table' is immediate")
        return [replace(node, immediate=True, table=_table(scope, name, fields["table"]))]
    if "initial" in fields:
        read = _table if fields["initial"].is_list else lambda *arguments: (_outcome(*arguments),)
        node = replace(node, table=item.faults.attempt(read, scope, name, fields["initial"]) or node.table)
    elif "rates" not in fields:
        item.fail("give 'rates' for a delayed node, or a 'table' for an immediate one")
    return _with_rates(scope, node, fields["rates"]) if "rates" in fields else [node]


def _table(scope: Scope, node: str, item: Item) -> tuple[Rule, ...]:
    def read(entry: Item) -> Rule:
        fields = entry.fields(schema.TABLE_RULE)
        when, outcome = entry.together(lambda: _when(scope, fields), lambda: _outcome(scope, node, fields["is"]))
        return replace(outcome, when=when, place=entry.place)

    return tuple(each(read, item.entries())) or item.fail("give at least one rule")


def _outcome(scope: Scope, node: str, item: Item) -> Rule:
    size = len(scope.states[node])
    if not item.is_mapping:
        return outright(scope.state(node, item), size, item.place)
    entries = scope.by_state(node, item)
    given = dict(zip(entries, each(scope.number, entries.values()), strict=True))
    return Rule(None, tuple(given.get(state, ZERO) for state in range(size)), item.place)


def _when(scope: Scope, fields: Fields) -> Expression | None:
    return scope.condition(fields["when"]) if "when" in fields else None


class _Timed(NamedTuple):
    pair: tuple[int, int]
    rule: Rule
    duration: Duration | None = None


class _Matrix(NamedTuple):
    when: Expression | None
    rows: list[list[Expression]]
    item: Item


def _with_rates(scope: Scope, node: Node, item: Item) -> list[Node]:
    read = each(partial(_rate_rule, scope, node.name), item.entries())
    matrices = [entry for entry in read if isinstance(entry, _Matrix)]
    # A matrix is a rule for every pair, but pairs that are 0 in every rule need none.
    pairs = {
        (i, j) for m in matrices for i, row in enumerate(m.rows) for j, v in enumerate(row) if v is not ZERO and i != j
    }
    pairs.update(entry.pair for entry in read if isinstance(entry, _Timed))
    rates: dict[tuple[int, int], list[Rule]] = defaultdict(list)
    clocked: dict[tuple[int, int], dict[int, Duration]] = defaultdict(dict)
    rows = []
    for entry in read:
        if isinstance(entry, _Timed):
            if entry.duration:
                clocked[entry.pair][len(rates[entry.pair])] = entry.duration
            rates[entry.pair].append(entry.rule)
        elif isinstance(entry, _Matrix):
            place = entry.item.place
            for i, j in pairs:
                rates[i, j].append(Rule(entry.when, (entry.rows[i][j],), place))
            for i, row in enumerate(entry.rows):
                others = tuple(value for j, value in enumerate(row) if j != i and value is not ZERO)
                rows.append(MatrixRow(i, entry.when, row[i], others, place))
    _refuse_shadowing(node, rates, item)
    moves = sorted((entry for entry in read if isinstance(entry, InstantMove)), key=lambda move: move.target)
    ordered = {pair: tuple(rates[pair]) for pair in sorted(rates)}
    node = replace(node, rates=ordered, instant_moves=tuple(moves), matrix_rows=tuple(rows))
    return durations.with_clocks(scope, node, clocked)


def _rate_rule(scope: Scope, node: str, item: Item) -> _Timed | _Matrix | InstantMove:
    fields = item.fields(schema.RATE_RULE)
    families = [family for family in durations.RECORDS if family in fields]
    if (kind := item.exactly_one(fields, "rate", "matrix", *families)) == "matrix":
        item.forbid(fields, ("from", "to"), "does not go with 'matrix', which covers every pair of states")
        when, rows = item.together(lambda: _when(scope, fields), lambda: _matrix(scope, node, fields["matrix"]))
        return _Matrix(when, rows, item)
    item.require(fields, "from", "to")

    def pace() -> tuple[Duration | None, Expression | None]:
        if kind != "rate":
            return durations.read_duration(scope, kind, fields[kind])
        return None, None if fields["rate"].is_infinity else scope.number(fields["rate"])

    source, target, (duration, rate), when = item.together(
        lambda: scope.state(node, fields["from"]),
        lambda: scope.state(node, fields["to"]),
        pace,
        lambda: _when(scope, fields),
    )
    if source == target:
        item.fail("'from' and 'to' are the same state, and a jump changes the state")
    if rate is None:
        return InstantMove(source, target, when or ALWAYS, item.place)
    return _Timed((source, target), Rule(when, (rate,), item.place), duration)


def _matrix(scope: Scope, node: str, item: Item) -> list[list[Expression]]:
    size = len(scope.states[node])

    def entry(cell: Item) -> Expression:
        value = ZERO if cell.value in ("0", "0.0") else scope.number(cell)
        return ZERO if value is ZERO or value == ZERO else value

    def row(line: Item) -> list[Expression]:
        if len(cells := line.entries()) != size:
            line.fail(f"{node} has {size} states, but this row has {len(cells)} entries")
        return each(entry, cells)

    if len(lines := item.entries()) != size:
        item.fail(f"{node} has {size} states, but the matrix has {len(lines)} rows")
    return each(row, lines)


def _refuse_shadowing(node: Node, rates: Mapping[tuple[int, int], list[Rule]], item: Item) -> None:
    for (source, target), rules in rates.items():
        if shadowing := [rule for rule in rules[:-1] if rule.when is None]:
            message = (
                f"this rule without 'when' covers every case of {node.states[source]} to {node.states[target]}, "
                f"but another rule for those states follows. Put it last to cover only the rest. {HOW_TO_ADD}"
            )
            item.faults.add(Fault(shadowing[0].place, message))
            raise Skip


def read_reward(scope: Scope, item: Item) -> tuple[RewardTerm, ...]:
    def term(entry: Item) -> RewardTerm:
        fields = entry.fields(schema.REWARD_TERM)
        when = _when(scope, fields) or ALWAYS
        if entry.exactly_one(fields, "rate", "amount") == "rate":
            entry.forbid(fields, ("node", "from", "to"), "goes with 'amount', not with 'rate'")
            return RewardTerm(when, scope.number(fields["rate"]), None, entry.place)
        entry.require(fields, "node")
        jump = scope.counted(fields["node"], entry, fields)
        return RewardTerm(when, scope.number(fields["amount"]), jump, entry.place)

    return tuple(each(term, item.entries()))
