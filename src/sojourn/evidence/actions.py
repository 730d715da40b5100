"""What is done to the system, and when."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sojourn.document import schema
from sojourn.document.item import Faults, Item, each
from sojourn.errors import Place
from sojourn.evidence.times import read_times
from sojourn.model.checks import check_values
from sojourn.model.description import written
from sojourn.model.expressions import ALWAYS, Expression, Values
from sojourn.model.nodes import Model
from sojourn.model.scope import Scope


@dataclass(frozen=True)
class Effect:
    do: tuple[tuple[str, int], ...]
    when: Expression
    settings: Values
    place: Place = field(compare=False)
    covariate: bool = False
    """Whether the settings are a unit's recorded values, which a what-if replaces."""

    def restricted_to(self, names: Collection[str]) -> "Effect":
        do = tuple((node, state) for node, state in self.do if node in names)
        return replace(self, do=do, when=self.when if do else ALWAYS)

    def describe(self, model: Model) -> str:
        do = ", ".join(
            f"{node} to {model.nodes[node].states[state]}" for node, state in self.do if node in model.visible
        )
        condition = "" if self.when == ALWAYS else f" when {written(self.when, model)}"
        settings = ", ".join(f"{name} = {value:g}" for name, value in self.settings.items())
        return "; ".join(filter(None, [do and f"move {do}{condition}", settings and f"set {settings}"]))

    def reach(self, model: Model) -> frozenset[str]:
        """The nodes that this can change: those it sets, and those that follow through redraws and instant moves."""
        triggers = {
            name: frozenset[str]().union(*(move.when.nodes for move in node.instant_moves))
            | model.redrawn_by.get(name, set())
            for name, node in model.nodes.items()
        }
        changed = {node for node, _ in self.do}
        for name, node in model.nodes.items():
            if any(not move.when.parameters.isdisjoint(self.settings) for move in node.instant_moves):
                changed.add(name)
        while more := {name for name, causes in triggers.items() if name not in changed and causes & changed}:
            changed |= more
        return frozenset(changed)


class Action(NamedTuple):
    time: float
    effect: Effect


def read_actions(model: Model, scope: Scope, item: Item) -> list[Action]:
    """One entry of the list of actions, once for each of its times."""
    fields = item.fields(schema.ACTION)
    if "do" not in fields:
        item.forbid(fields, ["when"], "limits only 'do'; 'set' holds on every path")
        if "set" not in fields:
            item.fail("give 'do', 'set' or both")
    times, do, when, settings = item.together(
        lambda: read_times(fields["at"]),
        lambda: _do(scope, fields["do"]) if "do" in fields else (),
        lambda: scope.condition(fields["when"]) if "when" in fields else ALWAYS,
        lambda: scope.settings(fields.get("set")),
    )
    renewed = tuple((clock, 0) for node, _ in do for clock in model.nodes[node].clocks)  # As good as new.
    covariate = "covariate" in fields and fields["covariate"].choice("value", ("true", "True")) != ""
    if covariate:
        item.forbid(fields, ["do"], "does not go with 'covariate'; give it an action of its own")
    effect = Effect(do + renewed, when, Values(settings), item.place, covariate)
    return [Action(time, effect) for time in np.unique(times).tolist()]


def in_order(actions: Iterable[Action]) -> list[Action]:
    """By time, and in the order given at one time."""
    return sorted(actions, key=lambda action: action.time)


def restricted(actions: Sequence[Action], nodes: Collection[str]) -> list[Action]:
    """What the actions do to these nodes and to the parameters."""
    effects = {effect: effect.restricted_to(nodes) for effect in {action.effect for action in actions}}
    return [Action(time, effects[effect]) for time, effect in actions if effects[effect].do or effect.settings]


def released(actions: Sequence[Action], what_if: Values, varied: Collection[str]) -> tuple[list[Action], Values]:
    """The actions and settings with which a query has control of the covariates that it names.

    A what-if holds throughout. A derivative is by the covariate's first value, which therefore becomes a setting.
    """
    kept, first = [], dict[str, float]()
    for time, effect in actions:
        if effect.covariate:
            first |= {name: value for name, value in effect.settings.items() if time == 0 and name in varied}
            taken = {*what_if, *(varied if time == 0 else ())}
            effect = replace(effect, settings=Values({k: v for k, v in effect.settings.items() if k not in taken}))
        kept.append(Action(time, effect))
    return kept, Values(first | dict(what_if))


def check_settings(model: Model, parameters: Values, actions: Sequence[Action], faults: Faults) -> None:
    """Check the model under each set of values that these actions, which are in order, bring into use."""
    current, checked = parameters, {parameters}
    for action, following in zip(actions, [*actions[1:], None], strict=False):
        current = current.replacing(action.effect.settings)
        if current not in checked and (following is None or following.time > action.time or action.effect.do):
            checked.add(current)
            check_values(model, current, faults, {name for name in current if current[name] != parameters[name]})


def _do(scope: Scope, item: Item) -> tuple[tuple[str, int], ...]:
    # An action may well put a node in a state that it leaves at once.
    anywhere = replace(scope, fleeting=())
    entries = item.mapping()

    def read(key: Item) -> tuple[str, int]:
        if (node := scope.node(key)) in scope.immediate:
            key.fail(f"{node} is immediate, so its table decides its state; act on the delayed nodes that it reads")
        return node, anywhere.state(node, entries[node])

    return tuple(each(read, (entry.holding(name) for name, entry in entries.items())))
