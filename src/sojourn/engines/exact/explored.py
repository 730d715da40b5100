"""The space of the tangible states that a search has found."""

from collections.abc import Iterable, Sequence

import numpy as np

from sojourn.engines.exact.explorer import Explorer, Rows
from sojourn.engines.exact.slopes import Slopes, TapeSlopes, Weights
from sojourn.engines.exact.space import Space
from sojourn.engines.exact.vanishing import Links, Trap, followed, joined, resolved
from sojourn.errors import InputError
from sojourn.evidence.actions import Effect
from sojourn.markov.operators import Edges, Operator
from sojourn.model.expressions import Array, Values
from sojourn.model.rules import situation


class ExploredSpace(Space):
    def __init__(self, explorer: Explorer) -> None:
        self.model = explorer.model
        self.tape = explorer.tape
        self.found = Rows(explorer.rows, explorer.position)
        count = len(explorer.rows)
        instant = joined(explorer.instant)
        tangible = np.ones(count, bool)
        tangible[instant.sources] = False
        number = np.cumsum(tangible, dtype=np.int32) - 1
        try:
            self.settling = resolved(self.tape, instant, count)
        except Trap as trap:
            raise self._never_settles(trap.args[0]) from None

        def settled(links: Links) -> Links:
            if not instant.sources.size:
                return links
            sources, targets, slots = followed(self.tape, links, self.settling, count)
            return Links(number[sources], number[targets], slots)

        self.start = settled(explorer.start)
        self.acted = {effect: settled(joined(links)) for effect, links in explorer.acted.items()}
        self.timed = settled(joined(explorer.timed))
        if instant.sources.size:
            self.timed = self.timed.where(self.timed.sources != self.timed.targets)
        super().__init__((int(tangible.sum()),), Rows(np.asfortranarray(explorer.rows[tangible]), explorer.position))

    def initial(self, parameters: Values) -> Array:
        return np.bincount(self.start.targets, self._weights(self.start, parameters), self.size)

    def action(self, effect: Effect, parameters: Values) -> Operator:
        return self._edges(self.acted[effect], parameters)

    def slopes(self, of: Weights, parameters: Values, names: Sequence[str]) -> Iterable[Slopes]:
        links = self.acted[of] if isinstance(of, Effect) else self.timed if of == "jumps" else self.start
        tape = self._recent.get(("slopes", parameters, tuple(names)), lambda: TapeSlopes(self.tape, parameters, names))
        return tape.along(*links)

    def _jumps(self, parameters: Values) -> Operator:
        return self._edges(self.timed, parameters)

    def _edges(self, links: Links, parameters: Values) -> Edges:
        return Edges((self.size, self.size), links.sources, links.targets, self._weights(links, parameters))

    def _weights(self, links: Links, parameters: Values) -> Array:
        values = self._recent.get(("tape", parameters), lambda: self.tape.values(parameters))
        if np.isnan(weights := values[links.slots]).any():
            raise self._never_settles(self.settling.sources[np.isnan(values[self.settling.slots])][0])
        return weights

    def _never_settles(self, state: int) -> InputError:
        columns = Rows(self.found.rows[state : state + 1], self.found.position)
        moves = [
            (name, move)
            for name, node in self.model.nodes.items()
            for move in node.instant_moves
            if columns[name][0] == move.source and not move.when.vanishes(columns).all()
        ]
        name, move = moves[0]
        where = situation(self.model, {name, *move.when.nodes}, columns, np.ones(1, bool))
        message = (
            f"instant moves never settle{where}: they go round in a loop. Give one of them a finite rate or a condition"
        )
        return InputError.at(move.place, message)
