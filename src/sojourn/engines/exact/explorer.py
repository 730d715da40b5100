"""The search for the states that a model can reach, many states at a time."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sojourn import memory, progress
from sojourn.engines.exact.movers import MAX_REGIMES, Movers
from sojourn.engines.exact.moves import Moves, MoveTable
from sojourn.engines.exact.relevance import Relevance
from sojourn.engines.exact.tape import UNIT, Tape
from sojourn.engines.exact.vanishing import Links
from sojourn.evidence.actions import Effect
from sojourn.model import rules
from sojourn.model.expressions import Array, Columns, Expression, Parameters, Values
from sojourn.model.nodes import Model

BATCH_BYTES = 2**20
BYTES_PER_STATE = 300
BYTES_PER_LINK = 80
WORTH_MERGING = 200
"""States found. A search that ends sooner is quicker without."""
WIDE_BATCH = 8
"""Fewer states than this are not worth a look at the whole model to merge them."""


class TooMany(Exception):
    """The search passed its limit, with `args[0]` states found."""


class Rows(Mapping[str, Array]):
    """Joint states, one to a row, read as a column for each node."""

    def __init__(self, rows: Array, position: Mapping[str, int]) -> None:
        self.rows = rows
        self.position = position

    def __getitem__(self, name: str) -> Array:
        return self.rows[:, self.position[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.position)

    def __len__(self) -> int:
        return len(self.position)


class Paths(NamedTuple):
    """Steps under way: the state that each came from, where it has got to, and the slot of its weight."""

    origins: Array
    rows: Array
    slots: Array

    def where(self, keep: Array) -> "Paths":
        indices = np.flatnonzero(keep) if keep.dtype == bool else keep
        return Paths(self.origins[indices], self.rows.take(indices, axis=0), self.slots[indices])


def deciding_parameters(model: Model, effects: Iterable[Effect]) -> list[str]:
    """The parameters that decide which steps happen, and not merely how likely they are."""
    return sorted(model.instant_parameters.union(*(effect.when.parameters for effect in effects)))


class Explorer:
    """Whatever depends on a parameter counts as possible, so the states found serve any values.

    The exception is the deciding parameters. Their values are part of the state, as a last column, the regime.
    """

    def __init__(
        self,
        model: Model,
        effects: Sequence[Effect],
        parameters: Values,
        stop: Expression | None,
        max_states: float,
        watched: frozenset[str] | None = None,
    ) -> None:
        """No jump is followed out of a state where `stop` holds.

        With `watched`, a state is merged into an earlier one if those nodes cannot tell their futures apart.
        """
        self.relevance = None if watched is None else Relevance(model, watched, effects)
        self.representatives: dict[bytes, int] = {}
        self.model = model
        self.stop = stop
        self.effects = effects
        self.max_states = max_states
        self.position = model.position
        self.deciding = deciding_parameters(model, effects)
        self.regimes = {tuple(parameters[name] for name in self.deciding): 0}
        largest = max([len(node.states) for node in model.nodes.values()] + [MAX_REGIMES - 1 if self.deciding else 1])
        self.rows = np.zeros((64, len(model.nodes) + 1), np.min_scalar_type(largest))
        self.index: dict[bytes, int] = defaultdict(itertools.count().__next__)
        """The number of each state found. A new one gets the next."""
        self.link_count = 0
        self.tape = Tape()
        self.names = list(model.nodes)
        self.rank = {name: index for index, name in enumerate(model.draw_order)}
        self.movers = movers = Movers(model, self.tape, self._regime)
        nodes = model.nodes.values()
        self.jumps = MoveTable([movers.timed(node) for node in nodes if node.rates], movers.position)
        self.instant_moves = MoveTable([movers.instant(node) for node in nodes if node.instant_moves], movers.position)
        kinds: dict[tuple[str, ...], int] = {}
        at_random = (
            tuple(n for n in model.redraws.get(name, ()) if not model.nodes[n].is_certain) for name in self.names
        )
        self.kinds = np.array([kinds.setdefault(redrawn, len(kinds)) for redrawn in at_random])
        """Nodes of one kind draw the same others again at random."""
        self.timed: list[Links] = []
        self.instant: list[Links] = []
        self.acted: dict[Effect, list[Links]] = {effect: [] for effect in effects}

        nowhere = Paths(np.zeros(1, np.int32), np.zeros_like(self.rows[:1]), np.full(1, UNIT, np.int32))
        self.start = self._links(self._drawn(nowhere, model.draw_order))
        done = 0
        while done < len(self.index):
            progress.report("Finding states", len(self.index))
            batch = np.arange(done, min(len(self.index), done + 1 + BATCH_BYTES // self.rows[0].nbytes), dtype=np.int32)
            self._expand(Paths(batch, self.rows[batch], np.full(batch.size, UNIT, np.int32)))
            done += batch.size
        self.rows = self.rows[:done]
        self.index.clear()
        self.representatives.clear()

    def columns(self, paths: Paths) -> Columns:
        return Rows(paths.rows, self.position)

    def _expand(self, states: Paths) -> None:
        states = self._move_instantly(states)
        if self.relevance and states.origins.size >= WIDE_BATCH and len(self.index) > WORTH_MERGING:
            states = self._merged(states, self.relevance)
        if not states.origins.size:
            return
        for effect in self.effects:
            self.acted[effect] += map(self._links, self._acted(effect, states))
        if self.stop is not None:
            states = states.where(~self._stopped(states))
        if states.origins.size:
            self.timed += self._made(states, self.jumps.of(states.rows))

    def _made(self, states: Paths, moves: Moves) -> Iterator[Links]:
        """Where the moves lead. A node that follows from its parents may be drawn once too often, so many go as one."""
        most = max(states.origins.size, BATCH_BYTES // self.rows[0].nbytes)
        for first in range(0, moves.cases.size, most):
            some = moves.where(slice(first, first + most))
            movers = np.flatnonzero(np.bincount(some.columns))
            for kind in (kinds := set(self.kinds[movers].tolist())):
                cases, columns, targets, slots = (
                    some.where(self.kinds[some.columns] == kind) if len(kinds) > 1 else some
                )
                paths = states.where(cases)._replace(slots=slots)
                paths.rows[np.arange(cases.size), columns] = targets
                redrawn = (self.model.redraws[self.names[i]] for i in movers[self.kinds[movers] == kind].tolist())
                yield self._links(self._drawn(paths, sorted(set[str]().union(*redrawn), key=self.rank.__getitem__)))

    def _stopped(self, states: Paths) -> Array:
        return np.broadcast_to(self.stop is not None and self.stop.evaluate(self.columns(states), {}), len(states.rows))

    def _merged(self, states: Paths, relevance: Relevance) -> Paths:
        """Lead each state at once to the first that is like it, and return those that are the first."""
        stopped, firsts = self._stopped(states), states.origins.copy()
        if stopped.any():
            firsts[stopped] = self.representatives.setdefault(b"", int(firsts[stopped][0]))
        if (going := states.where(~stopped)).origins.size:
            regimes = np.ascontiguousarray(going.rows[:, -1:]).view(np.uint8)
            keys = _keys(np.hstack([relevance.keys(self.columns(going), going.origins.size), regimes]))
            firsts[~stopped] = list(map(self.representatives.setdefault, keys, going.origins.tolist()))
        if (later := firsts != states.origins).any():
            self.instant.append(Links(states.origins[later], firsts[later], states.slots[later]))
        return states.where(~later)

    def _move_instantly(self, states: Paths) -> Paths:
        """Make the first enabled instant move in each state that has one, and return the others."""
        if not (moves := self.instant_moves.of(states.rows)).cases.size:
            return states
        moves = moves.where(np.argsort(moves.columns, kind="stable"))
        cases, firsts = np.unique(moves.cases, return_index=True)
        self.instant += self._made(states, moves.where(np.sort(firsts)))
        return states.where(np.delete(np.arange(states.origins.size), cases))

    def _acted(self, effect: Effect, states: Paths) -> Iterator[Paths]:
        paths = states._replace(rows=states.rows.copy())
        if self.deciding:
            changed = [
                tuple(effect.settings.get(name, value) for name, value in zip(self.deciding, regime, strict=True))
                for regime in self.regimes
            ]
            present = np.unique(paths.rows[:, -1]).tolist()
            renumbered = np.zeros(len(changed), int)
            renumbered[present] = [self.regimes.setdefault(changed[i], len(self.regimes)) for i in present]
            paths.rows[:, -1] = renumbered[paths.rows[:, -1]]
        applies = effect.when.evaluate(self.columns(paths), self._regime(paths.rows[:, -1]))
        differs = np.zeros((paths.origins.size, len(effect.do)), bool)
        for i, (name, state) in enumerate(effect.do):
            differs[:, i] = applies & (self.columns(paths)[name] != state)
            paths.rows[differs[:, i], self.position[name]] = state
        patterns, groups = np.unique(differs, axis=0, return_inverse=True)
        for i, pattern in enumerate(patterns):
            changed_nodes = {name for (name, _), differed in zip(effect.do, pattern, strict=True) if differed}
            redrawn = [name for name, ancestors in self.model.redrawn_by.items() if ancestors & changed_nodes]
            yield self._drawn(paths.where(groups.ravel() == i), redrawn)

    def _drawn(self, paths: Paths, names: Iterable[str]) -> Paths:
        """Draw these nodes from their tables, in order. The rows of `paths` may be overwritten."""
        for name in names:
            node, columns, count = self.model.nodes[name], self.columns(paths), paths.origins.size
            if node.is_certain:
                paths.rows[:, self.position[name]] = rules.decided(self.model, node, columns)
                continue
            possible = np.stack([np.broadcast_to(p, count) for p in rules.possible(node.table, columns)], axis=1)
            self._check_size(int(np.count_nonzero(possible)))
            possible[:, 0] |= ~possible.any(axis=1)  # A gap in the table, which the lookup will report.
            which, outcomes = np.nonzero(possible)
            slots = self.movers.lookup(node).first_slots(columns, count)[which] + outcomes.astype(np.int32)
            paths = paths.where(which)
            paths.rows[:, self.position[name]] = outcomes
            paths = paths._replace(slots=self.tape.products(paths.slots, slots))
        return paths

    def _regime(self, regimes: Array) -> Parameters:
        values = np.array(list(self.regimes))
        return {name: values[regimes, i] for i, name in enumerate(self.deciding)}

    def _links(self, paths: Paths) -> Links:
        """Number the states that the paths reach, adding those that are new."""
        index, known = self.index, len(self.index)
        targets = np.fromiter(map(index.__getitem__, _keys(paths.rows)), np.int32, len(paths.rows))
        self.link_count += targets.size
        self._check_size()
        if len(index) > len(self.rows):
            self.rows = np.concatenate([self.rows, np.empty((len(index), self.rows.shape[1]), self.rows.dtype)])
        new = targets >= known
        self.rows[targets[new]] = paths.rows[new]
        return Links(paths.origins, targets, paths.slots)

    def _check_size(self, pending: int = 0) -> None:
        state_bytes = BYTES_PER_STATE + 3 * self.rows[0].nbytes
        size = (len(self.index) + pending) * state_bytes + self.link_count * BYTES_PER_LINK
        if len(self.index) > self.max_states or pending > 64 * self.max_states or size > memory.allowance():
            raise TooMany(max(len(self.index), pending))


def _keys(rows: Array) -> list[bytes]:
    return np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()
