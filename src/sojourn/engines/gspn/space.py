"""The tangible markings of a net, as a space for the exact engine."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sojourn.engines.exact.explored import ExploredSpace
from sojourn.engines.exact.slopes import Slopes, TapeSlopes, Weights
from sojourn.engines.exact.space import Space
from sojourn.engines.exact.tape import UNIT, Tape
from sojourn.engines.exact.vanishing import Links, Trap, followed, joined, resolved
from sojourn.engines.gspn.weights import weighed
from sojourn.errors import InputError, listed
from sojourn.evidence.actions import Effect
from sojourn.markov.operators import Edges, Operator
from sojourn.model.expressions import Array, Values
from sojourn.model.nodes import Jump
from sojourn.petri.model import Firing
from sojourn.petri.search import Graph, Search


@dataclass(frozen=True, eq=False)
class _Jumps(Edges):
    """Remembers how it was chosen, since the same choice may have to be made among a transition's firings."""

    parameters: Values
    chosen_by: tuple[Jump, ...] = ()


class NetSpace(ExploredSpace):
    """`start` and `acted` hold numbers of the search: of the first marking, and of markings before and after."""

    def __init__(self, search: Search, start: Array, acted: Mapping[Effect, tuple[Array, Array]]) -> None:
        self.places, self.events, self.source = search.places, search.events, search.source
        self.tape = Tape()
        self.graph = graph = search.graph()
        self.settling, timed = self._eliminated(
            graph, weighed(self.tape, graph, self.events, search.store.most_servers)
        )

        def settled(sources: Array, targets: Array) -> Links:
            return _renumbered(self._settled(Links(sources, targets, np.full(sources.size, UNIT, np.int32))), graph)

        self.start = settled(np.zeros(1, np.int32), start)
        self.acted = {effect: settled(*ends) for effect, ends in acted.items()}
        self.timed = _renumbered(self._settled(timed), graph)
        if (loops := self.timed.sources == self.timed.targets).any():
            self.timed = self.timed.where(~loops)
        self.markings = graph.markings.where(~graph.vanishing if graph.vanishing.any() else slice(None))
        self._firings: dict[str, Links] = {}
        Space.__init__(self, (len(self.markings.rows),), self.markings)

    def split(self, jumps: Operator, jump: Jump) -> tuple[Operator, Operator]:
        """For a firing, the rate of each step times the number of such firings in it, and no others."""
        if not isinstance(jumps, _Jumps):
            return super().split(jumps, jump)
        if isinstance(jump, Firing):
            fired: Operator = self._edges(self.firings(jump.node), jumps.parameters)
            for other in jumps.chosen_by:
                fired = super().split(fired, other)[0]
            return fired, jumps
        chosen, others = super().split(jumps, jump)
        return _Jumps(**vars(chosen), parameters=jumps.parameters, chosen_by=(*jumps.chosen_by, jump)), others

    def slopes(self, of: Weights, parameters: Values, names: Sequence[str]) -> Iterable[Slopes]:
        if isinstance(of, Firing):
            links = self.firings(of.node)
            return TapeSlopes(self.tape, parameters, names).along(*links)
        return super().slopes(of, parameters, names)

    def firings(self, name: str) -> Links:
        if name not in self._firings:
            self._firings[name] = self._counted(name)
            self._recent.items.clear()  # The tape has grown.
        return self._firings[name]

    def _jumps(self, parameters: Values) -> Operator:
        return _Jumps(**vars(self._edges(self.timed, parameters)), parameters=parameters)

    def _counted(self, name: str) -> Links:
        label = next(i for i, event in enumerate(self.events) if event.transition.name == name)
        if not self.events[label].transition.priority:
            graph = self.graph
            kept = graph.labels == label
            own = Graph(graph.markings, np.zeros(1, bool), *(edges[kept] for edges in graph[2:]))
            most = np.where(np.arange(len(self.events)) == label, own.busy.max(initial=0), 0)
            return _renumbered(self._settled(weighed(self.tape, own, self.events, most)), graph)
        # The first search passed over immediate firings. The tangible markings come first here, in the same order.
        search = Search(self.places, self.events, self.source, watched=[name])
        search.reach(self.markings)
        graph, size = search.graph(), search.found
        links = weighed(self.tape, graph, self.events, search.store.most_servers)
        settling, timed = self._eliminated(graph, links)
        fired = followed(self.tape, links.where(graph.labels == label), settling, size)
        tallies = fired._replace(targets=fired.targets + np.int32(size))
        instant = links.where(graph.vanishing[links.sources])
        counts = resolved(self.tape, joined([instant, tallies]), 2 * size, tallies_from=size)
        ends = followed(self.tape, timed.where(graph.vanishing[timed.targets]), counts, 2 * size)
        ends = ends.where(ends.targets >= size)
        return ends._replace(targets=ends.targets - np.int32(size))

    def _eliminated(self, graph: Graph, links: Links) -> tuple[Links, Links]:
        """Where each vanishing marking settles, and the timed links."""
        if not graph.vanishing.any():
            return joined([]), links
        instant = graph.vanishing[links.sources]
        try:
            return resolved(self.tape, links.where(instant), graph.vanishing.size), links.where(~instant)
        except Trap as trap:
            raise self._never_settles(trap.args[0]) from None

    def _settled(self, links: Links) -> Links:
        return (
            followed(self.tape, links, self.settling, self.graph.vanishing.size) if self.settling.slots.size else links
        )

    def _never_settles(self, state: int) -> InputError:
        search = Search(self.places, self.events, self.source)
        search.run = 0
        search.reach(self.graph.markings.where(slice(state, state + 1)), most=1000)
        graph = search.graph()
        fired = [self.events[label].transition for label in np.unique(graph.labels[graph.vanishing[graph.sources]])]
        names, where = listed(transition.name for transition in fired), self.graph.markings.described(state)
        message = (
            f"a timeless trap: in the marking {where}, the immediate transitions {names} never settle, since they go "
            "round in a loop that no positive weight leads out of. Make one of them timed, or give it a condition"
        )
        if not graph.vanishing.all():
            message = (
                f"the immediate transitions {names} never settle from the marking {where}: their weights are all 0, or "
                "leave a timeless trap with no way out. Give one a positive weight"
            )
        return InputError.at(fired[0].source, message)


def _renumbered(links: Links, graph: Graph) -> Links:
    """With the tangible markings counted alone."""
    if not graph.vanishing.any():
        return links
    number = np.cumsum(~graph.vanishing, dtype=np.int32) - 1
    return Links(number[links.sources], number[links.targets], links.slots)
