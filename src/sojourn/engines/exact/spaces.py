"""Choosing how to hold a model's states, and refusing before allocation those that cannot fit."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np

from sojourn import memory
from sojourn.engines.exact.explored import ExploredSpace
from sojourn.engines.exact.explorer import BYTES_PER_LINK, BYTES_PER_STATE, Explorer, TooMany, deciding_parameters
from sojourn.engines.exact.product import ProductSpace, axes_of
from sojourn.engines.exact.relevance import can_merge
from sojourn.engines.exact.space import WAY_OUT, Recent, Space
from sojourn.engines.exact.structure import moving_effects
from sojourn.engines.protocol import Representation
from sojourn.errors import TooLarge
from sojourn.evidence.actions import Effect
from sojourn.model import rules
from sojourn.model.checks import combinations
from sojourn.model.description import counted
from sojourn.model.expressions import Expression, Values
from sojourn.model.nodes import Model, Node, mentioned

MAX_LISTED_PRODUCT = 20_000
"""Above this many states the matrix-free kernel repays the time that numba takes to load."""
SMALL_PRODUCT = 128
BYTES_PER_PRODUCT_STATE = 56
HOPEFUL_SEARCH_BYTES = 2e7
MAX_STATES = 2**31 - 1

_search_limit: ContextVar[float] = ContextVar("search_limit", default=math.inf)


@contextmanager
def searching_at_most(states: int) -> Iterator[None]:
    """Within the block, a space that needs a longer search is not built, and `TooMany` is raised."""
    token = _search_limit.set(states)
    try:
        yield
    finally:
        _search_limit.reset(token)


def search_limit() -> float:
    return _search_limit.get()


class Spaces:
    """The spaces of a model and its parts, kept for later queries, other evidence and other parameter values."""

    counts_actions = False
    """Whether a space serves only the actions that it was given, in their order, and no more of the same."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._recent = Recent(16)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spaces, (self.model,)

    def of(
        self,
        nodes: frozenset[str],
        effects: Iterable[Effect],
        parameters: Values,
        representation: Representation,
        stop: Expression | None = None,
        watched: frozenset[str] | None = None,
    ) -> Space:
        """With `stop`, the space may leave out what lies beyond the states where that holds.

        With `watched`, it may merge states that those nodes cannot tell apart.
        """
        model = self.model.restricted_to(nodes)
        deciding = deciding_parameters(model, effects := list(effects))
        moving = moving_effects(model, effects)
        key = nodes, frozenset(moving), tuple(parameters[name] for name in deciding), representation, stop, watched
        return self._recent.get(key, lambda: _build(model, moving, parameters, representation, stop, watched))

    def can_merge(self, nodes: frozenset[str], watched: frozenset[str]) -> bool:
        return can_merge(self.model.restricted_to(nodes), watched)


def _build(
    model: Model,
    effects: tuple[Effect, ...],
    parameters: Values,
    representation: Representation,
    stop: Expression | None,
    watched: frozenset[str] | None,
) -> Space:
    def explored(limit: float) -> Space:
        return ExploredSpace(Explorer(model, effects, parameters, stop, min(limit, MAX_STATES), watched))

    axes = None if representation == "sparse" else axes_of(model)
    if representation != "factored" and any(map(_is_scattered, model.nodes.values())):
        axes = None
    size = math.prod(axes.values()) if axes is not None else 0
    if axes is not None and size <= SMALL_PRODUCT:
        return ProductSpace(model, matrix_free=representation == "factored")
    stop_causes = model.ancestors(stop.nodes) if stop else frozenset()
    free = {name: _free_states(model, node) for name, node in model.nodes.items() if name not in stop_causes}
    at_least = math.prod(free.values())
    if axes is not None and size <= min(MAX_STATES, memory.allowance() / BYTES_PER_PRODUCT_STATE):
        # A search costs far more for each state than the product does, so it must find far fewer.
        limit = max(size // (16 if stop else 64), min(size // 2, 500))
        if at_least <= limit and representation != "factored":
            with suppress(TooMany):
                return explored(limit)
        return ProductSpace(
            model, representation == "factored" or (representation == "auto" and size > MAX_LISTED_PRODUCT)
        )

    moving = (redrawn for name, redrawn in model.redraws.items() if free.get(name, 1) > 1)
    jumps = sum(math.prod(free.get(name, 1) for name in redrawn) for redrawn in moving)
    each = BYTES_PER_PRODUCT_STATE if at_least == size else BYTES_PER_STATE + BYTES_PER_LINK * jumps
    what = f"{len(model.nodes):,} nodes with {'' if at_least == size else 'at least '}{counted(at_least)} joint states"
    try:
        memory.require(min(at_least * each, 10**290), what, WAY_OUT)
    except TooLarge:
        if watched is not None:  # Merging may get far below that floor.
            with suppress(TooMany):
                return explored(min(HOPEFUL_SEARCH_BYTES / len(model.nodes), _search_limit.get()))
        raise
    try:
        return explored(_search_limit.get())
    except TooMany as excess:
        if excess.args[0] > _search_limit.get():
            raise
        raise TooLarge(
            f"these {len(model.nodes):,} nodes reach more than {excess.args[0]:,} joint states, which do not fit "
            f"in the {memory.in_units(memory.allowance())} of memory available. {WAY_OUT}"
        ) from None


def _is_scattered(node: Node) -> bool:
    """Whether its jumps lie thinly on many diagonals, as resets do. A product holds each diagonal whole."""
    size = len(node.states)
    return size > 256 and len({target - source for source, target in node.rates}) * size > 64 * (len(node.rates) + size)


def _free_states(model: Model, node: Node) -> int:
    """How many of its states the node surely reaches whatever the others do. Their product is a floor on the space."""
    if node.immediate and node.is_certain:
        return 1
    movers = [model.nodes[name] for name in model.redrawn_by.get(node.name, [node.name])]
    if any(mover.instant_moves for mover in movers) or (columns := combinations(model, node.initial_parents)) is None:
        return 1
    starts = [state for state, possible in enumerate(rules.possible(node.table, columns)) if possible.all()]
    onward: dict[int, list[int]] = {}
    for (source, target), pair_rules in node.rates.items():
        if rules.surely_possible(pair_rules) or (
            (columns := combinations(model, mentioned(pair_rules), node, source)) is not None
            and np.all(rules.possible(pair_rules, columns)[0])
        ):
            onward.setdefault(source, []).append(target)
    reached = set(starts)
    while starts:
        new = [target for target in onward.get(starts.pop(), ()) if target not in reached]
        reached.update(new)
        starts += new
    return max(1, len(reached))
