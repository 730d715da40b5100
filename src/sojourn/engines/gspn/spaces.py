"""Finding the markings of a net, or of a network's net, under the actions of a study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from sojourn.engines.exact.explorer import TooMany
from sojourn.engines.exact.space import Space
from sojourn.engines.exact.spaces import Spaces, search_limit
from sojourn.engines.gspn.space import NetSpace
from sojourn.engines.protocol import Representation
from sojourn.evidence.actions import Effect
from sojourn.markov.operators import Operator
from sojourn.model import rules
from sojourn.model.checks import combinations
from sojourn.model.expressions import ZERO, Apply, Array, Expression, Number, Values
from sojourn.model.nodes import Model, mentioned
from sojourn.model.symbolic import all_of, opposite, sum_of
from sojourn.petri.model import NetModel, deciding
from sojourn.petri.net import Net, filled, numbers, tokens_are
from sojourn.petri.search import Search, Unfinished, first_marking
from sojourn.petri.structure import event_of, nonzero
from sojourn.petri.translation import Translation, on_tokens, translate

REGIME = "(parameter values)"
"""A place that tells which values the deciding parameters have, where actions change them."""


class NetSpaces(Spaces):
    counts_actions = True

    def of(
        self,
        nodes: frozenset[str],
        effects: Iterable[Effect],
        parameters: Values,
        representation: Representation,
        stop: Expression | None = None,
        watched: frozenset[str] | None = None,
    ) -> Space:
        model, effects = self.model.restricted_to(nodes), tuple(effects)
        net, flags = self._recent.get(nodes, lambda: translation_of(model, parameters))
        net.require_values(parameters)
        changeable = deciding(net, isinstance(model, NetModel)).union(*(effect.when.parameters for effect in effects))
        effects = tuple(effect for effect in effects if effect.do or not changeable.isdisjoint(effect.settings))
        names = sorted(changeable.union(*(count.parameters for count in net.marking.values())))
        values = Values({name: parameters[name] for name in names})
        return self._recent.get(
            (nodes, effects, values, stop), lambda: _explored(model, net, flags, effects, values, changeable, stop)
        )

    def can_merge(self, nodes: frozenset[str], watched: frozenset[str]) -> bool:
        return False


def spaces_for(model: Model) -> Spaces:
    return NetSpaces(model) if isinstance(model, NetModel) else Spaces(model)


def translation_of(model: Model, parameters: Values) -> Translation:
    return Translation(model.net, {}) if isinstance(model, NetModel) else translate(model, parameters)


def _explored(
    model: Model,
    net: Net,
    flags: Mapping[str, Sequence[str]],
    effects: Sequence[Effect],
    values: Values,
    changeable: frozenset[str],
    stop: Expression | None,
) -> Space:
    """The actions are made in order, each as often as it is given: without end, one could fill a place for ever."""

    def after(before: Values, effect: Effect) -> Values:
        return before.replacing({name: value for name, value in effect.settings.items() if name in changeable})

    history = list(accumulate(effects, after, initial=values))
    regimes = {regime: number for number, regime in enumerate(dict.fromkeys(history))}
    changing = {
        name: sum_of(
            Apply("?", (tokens_are("==", REGIME, i), Number(regime[name]), ZERO)) for regime, i in regimes.items()
        )
        for name in values
        if any(regime[name] != values[name] for regime in regimes)
    }
    start = first_marking(net, numbers(values)) | ({REGIME: np.zeros(1, int)} if changing or not net.marking else {})
    events = []
    for t in net.transitions:
        going = [opposite(on_tokens(stop, model))] if stop and not t.priority else []
        guard = all_of([t.guard, nonzero(t.rate, isinstance(model, NetModel)), *going])
        events.append(event_of(replace(t, guard=guard, rate=filled(t.rate, changing)), numbers(values) | changing))
    search = Search(list(start), events, net.source, limit=search_limit())
    acted: dict[Effect, list[tuple[Array, Array]]] = {effect: [] for effect in effects}
    done: dict[tuple[Effect, Values], int] = {}
    try:
        first = search.reach(start)
        for effect, before, then in zip(effects, history, history[1:], strict=False):
            since, done[effect, before] = done.get((effect, before), 0), search.found
            if since < search.found:
                current = search.markings[REGIME][since:] == regimes[before] if changing else True
                sources = since + np.flatnonzero(~search.vanishing[since:] & current).astype(np.int32)
                columns = _acted(effect, search.markings.where(sources), then, flags)
                acted[effect].append((sources, search.reach(columns | {REGIME: np.full(sources.size, regimes[then])})))
    except Unfinished as excess:
        raise TooMany(*excess.args) from None
    ends = {
        effect: (np.concatenate([p[0] for p in pairs]), np.concatenate([p[1] for p in pairs]))
        for effect, pairs in acted.items()
    }
    if isinstance(model, NetModel):
        return NetSpace(search, first, ends)
    space = _NetworkSpace(search, first, ends)
    space.model = model
    return space


def _acted(
    effect: Effect, markings: Mapping[str, Array], values: Values, flags: Mapping[str, Sequence[str]]
) -> dict[str, Array]:
    columns, applies = dict(markings), effect.when.evaluate(markings, values)
    for place, count in effect.do:
        changes = applies & (markings[place] != np.int64(count))
        columns[place] = np.where(changes, np.int64(count), markings[place])
        for flag in flags.get(place, ()):
            columns[flag] = columns[flag] | changes
    return columns


class _NetworkSpace(NetSpace):
    """Rules that were too wide to check in advance are checked in the states reached."""

    def _jumps(self, parameters: Values) -> Operator:
        model, markings = self.model, self.markings
        for node in model.nodes.values():
            if combinations(model, mentioned(node.table)) is None:
                drawn = markings if node.immediate else markings.where(self.start.targets)
                rules.probabilities(model, node, drawn, parameters)
            for (source, _), pair_rules in node.rates.items():
                if combinations(model, mentioned(pair_rules), node, source) is None:
                    rules.rate(model, pair_rules, markings.where(markings[node.name] == source), parameters)
        return super()._jumps(parameters)
