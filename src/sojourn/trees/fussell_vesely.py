"""For each event of a static tree, the probability that a minimal cut set with it has failed, given that the top has.

This multiplies along independent modules, so decision diagrams are needed only where elements are shared.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from sojourn.engines.exact.diagrams import FALSE, TRUE, Diagrams, TooIntricate
from sojourn.model.expressions import Array
from sojourn.trees.logic import Logic, Vote

MAX_WORK = 500_000


def fussell_vesely(logic: Logic, chances: Mapping[int, Array]) -> dict[int, float]:
    """By leaf, from the probabilities that each is up and down. Raises `TooIntricate` if too much is shared."""
    votes, modules = _with_modules(logic)
    chances, shared, shares = dict(chances), Diagrams(MAX_WORK), dict[int, dict[int, float]]()
    for module in (gate for gate in votes if gate in modules):
        inputs, gates = _within(votes, modules, module)
        table = [chances[element].tolist() for element in inputs]
        if len(gates) == 1:
            chances[module], completed = _vote(votes[module].needed, np.array(table))
        else:
            chances[module], completed = _shared(shared, inputs, {gate: votes[gate] for gate in gates}, table)
        shares[module] = {
            element: down * rest / (chances[module][1] or 1)
            for element, (_, down), rest in zip(inputs, table, completed, strict=True)
        }
    importance = {logic.top: 1.0}
    for module, within in reversed(shares.items()):
        importance.update({element: importance[module] * share for element, share in within.items()})
    return {leaf: importance[leaf] for leaf in logic.leaves}


def _vote(needed: int, table: Array) -> tuple[Array, list[float]]:
    """The gate's probabilities, and for each input that enough of the others are down to complete a cut set."""
    if flipped := needed > len(table) / 2 + 1:  # Counting those that are up is then shorter.
        needed, table = len(table) - needed + 1, table[:, ::-1]

    def counts(rows: Array) -> Array:
        """Among the first few rows, the probability of each number of hits, the last being `needed` or more."""
        found = np.zeros((len(rows) + 1, needed + 1))
        found[0, 0] = 1
        for before, after, (miss, hit) in zip(found, found[1:], rows.tolist(), strict=False):
            after[:-1], after[-1] = miss * before[:-1], before[-1]
            after[1:] += hit * before[:-1]
        return found

    left, right = counts(table), counts(table[::-1])[-2::-1]
    own = np.array([left[-1, :-1].sum(), left[-1, -1]])
    if flipped:
        return own[::-1], (left[:-1, :-1] * right[:, :-1].cumsum(axis=1)[:, ::-1]).sum(axis=1).tolist()
    at_least = right[:, ::-1].cumsum(axis=1)
    return own, (left[:-1] * np.c_[at_least[:, 1:], at_least[:, -1]]).sum(axis=1).tolist()


def _shared(
    diagrams: Diagrams, inputs: list[int], gates: Mapping[int, Vote], table: list[list[float]]
) -> tuple[Array, list[float]]:
    """The same for gates that share inputs, the last of which is the module's own."""
    built = {element: diagrams.branch(level, (FALSE, TRUE)) for level, element in enumerate(inputs)}
    most = len(diagrams.levels) + 10 * MAX_WORK // len(inputs)  # Beyond this, the passes below would be refused.
    for gate, (needed, children) in gates.items():
        built[gate] = top = diagrams.at_least(needed, [built[child] for child in children])
        if len(diagrams.levels) > most:
            raise TooIntricate
    vertices, closures = diagrams.below([top]), {FALSE: FALSE, TRUE: TRUE}
    diagrams.spend(len(inputs) * len(vertices))
    completing = (_completing(diagrams, vertices, level, closures) for level in range(len(inputs)))
    return _chances(diagrams, top, table), [_chances(diagrams, each, table)[1] for each in completing]


def _with_modules(logic: Logic) -> tuple[dict[int, Vote], set[int]]:
    """The gates, children first, and the elements that alone lead from their descendants to the top.

    The children that an and or an or has to itself are gathered into a module of their own.
    """
    below = {leaf: 1 << leaf for leaf in logic.leaves}
    readers = dict.fromkeys(logic.leaves, 0)
    votes, modules = {}, set(logic.leaves)
    for gate, (needed, children) in logic.votes.items():
        below[gate], readers[gate] = 1 << gate, 0
        for child in children:
            below[gate] |= below[child]
            readers[gate] |= readers[child] | sum(1 << parent for parent in logic.parents[child])
        own = tuple(child for child in children if child in modules and len(logic.parents[child]) == 1)
        if 1 < len(own) < len(children) and needed in (1, len(children)):
            votes[~gate] = Vote(min(needed, len(own)), own)
            modules.add(~gate)
            children = (~gate, *sorted(set(children).difference(own)))
        votes[gate] = Vote(min(needed, len(children)), children)
        modules |= set() if readers[gate] & ~below[gate] else {gate}
    return votes, modules


def _within(votes: Mapping[int, Vote], modules: set[int], module: int) -> tuple[list[int], list[int]]:
    """The modules that this one reads, depth first, and its own gates, children first."""
    seen, waiting = {module: None}, list(votes[module].children)
    while waiting:
        if (element := waiting.pop()) not in seen:
            seen[element] = None
            waiting += () if element in modules else votes[element].children
    gates = [element for element in seen if element not in modules]
    return [element for element in seen if element in modules and element != module], [*sorted(gates), module]


def _completing(diagrams: Diagrams, vertices: list[int], level: int, closures: dict[int, int]) -> int:
    """Whether some of the other failed inputs would fail the top with this one, and not without it."""
    critical: dict[int, int] = defaultdict(int)  # FALSE, where a path has passed the level by.
    for vertex in vertices:
        if (own := diagrams.levels[vertex]) < level:
            critical[vertex] = diagrams.branch(own, map(critical.__getitem__, diagrams.children[vertex]))
        elif own == level:
            critical[vertex] = diagrams.combine("<", np.less, *diagrams.children[vertex])
    for vertex in diagrams.below([top := critical[vertices[-1]]]):
        if vertex not in closures:
            up, down = map(closures.__getitem__, diagrams.children[vertex])
            either = diagrams.combine("or", np.logical_or, up, down)
            closures[vertex] = diagrams.branch(diagrams.levels[vertex], (up, either))
    return closures[top]


def _chances(diagrams: Diagrams, top: int, table: list[list[float]]) -> Array:
    """One pass with plain numbers, which is quicker than arrays for a single case."""
    found = {FALSE: (1.0, 0.0), TRUE: (0.0, 1.0)}
    for vertex in diagrams.below([top]):
        if vertex not in found:
            (p, q), (low, high) = table[diagrams.levels[vertex]], (found[c] for c in diagrams.children[vertex])
            found[vertex] = p * low[0] + q * high[0], p * low[1] + q * high[1]
    return np.array(found[top])
