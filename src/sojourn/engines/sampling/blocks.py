"""Which nodes the Gibbs sampler redraws together, and what each such block has to know of the others."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.circuit import Circuit, Pool
from sojourn.engines.sampling.layout import Machine
from sojourn.errors import ComputationError, Fault
from sojourn.model.expressions import Array

TIGHT = 30.0
"""A parent that can change a rate by this factor is redrawn with its child."""
LARGEST_TIGHT, LARGEST_BOUND, LARGEST_PAIR, LARGEST = 16, 64, 256, 1024
"""Joint states of a block: of tight nodes, of those that forbid one another's moves, of two groups, and of any."""
PARTNERS = 3


class Blocks(NamedTuple):
    blocks: Array
    lists: Array


class Blocker:
    def __init__(self, circuit: Circuit, machine: Machine) -> None:
        self.circuit, self.machine = circuit, machine
        self.kinds, self.memories = circuit.kinds, machine.cells["memory"].tolist()
        self.readers: dict[int, list[int]] = defaultdict(list)
        for source, reader, _ in circuit.links:
            self.readers[source].append(reader)
        self.owners = {source: node for node, source in circuit.starts.items()}
        self.order = circuit.draw_position
        self.redrawn_by: dict[int, list[int]] = defaultdict(list)
        for node, redrawn in circuit.redraws.items():
            for other in redrawn:
                self.redrawn_by[other].append(node)
        self.ops: dict[int, list[int]] = defaultdict(list)
        """The ops that concern each cell."""
        self.observed: set[int] = set()
        self.acts: dict[int, tuple[int, list[int]]] = {}
        self.forces: dict[int, list[int]] = {}
        self._sort_ops()
        self._affected: dict[int, set[int]] = {}

    def _sort_ops(self) -> None:
        ints = self.machine.ints
        for index, (_, kind, cell, first, last, column) in enumerate(self.machine.ops.tolist()):
            concerned = []
            if kind in (layout.WEIGH, layout.RULE):
                self.observed.add(cell)
                concerned = [cell]
            elif kind == layout.FORCE:
                self.forces[index], concerned = ints[first:last].tolist(), ints[last + 1 :][: ints[last]].tolist()
            elif kind == layout.ACT and column:
                done = ints[first + 2 :][: 2 * column : 2].tolist()
                self.acts[index] = cell, done
                concerned = [cell, *done, *ints[first + 2 + 2 * column : last].tolist()]
            for each in concerned:
                self.ops[each].append(index)

    def affected(self, nodes: Iterable[int]) -> set[int]:
        """These nodes with the gates and the random nodes that follow from them."""
        for node in nodes:
            if node not in self._affected:
                found = self._affected[node] = set(waiting := [node])
                while waiting:
                    for reader in self.readers[waiting.pop()]:
                        follows = self.kinds[reader] == layout.GATE or self.owners.get(reader) == reader
                        if follows and reader not in found:
                            found.add(reader)
                            waiting.append(reader)
        return set[int]().union(*(self._affected[node] for node in nodes))

    def members(self, nodes: Iterable[int]) -> list[int]:
        affected = self.affected(nodes)
        free = sorted(affected & self.order.keys(), key=self.order.__getitem__)
        return [*free, *sorted(self.memories[cell] for cell in affected if self.memories[cell] >= 0)]

    def size(self, nodes: Iterable[int]) -> int:
        return math.prod(self.circuit.sizes[cell] for cell in self.members(nodes))

    def free_behind(self, cells: Iterable[int]) -> set[int]:
        return {cell for cell in self.circuit.behind(cells) if self.kinds[cell] != layout.GATE}

    def _roots(self, cells: Iterable[int]) -> list[int]:
        """The delayed nodes, and those drawn just once, that these cells come down to."""
        found = set()
        for cell in self.free_behind(cells) - {self.circuit.epoch}:
            found.update(self.redrawn_by.get(cell, [cell]))
        return sorted(found)

    def _ties(self) -> Iterator[tuple[float, list[int]]]:
        """Groups of nodes that mix badly apart, with how badly. A network that is small enough is one group."""
        for cell in sorted(self.observed):
            yield math.inf, self._roots([cell])
        yield 1.0, self._roots(self.order)
        for when, done in self.acts.values():
            yield from ((math.inf, [*self._roots([when]), node]) for node in done)
        for cell, rows in self.circuit.rows.items():
            if self.kinds[cell] not in (layout.DELAYED, layout.DRAWN):
                continue
            values = rows[..., 1:-1] if self.kinds[cell] == layout.DELAYED else rows
            for axis, source in enumerate(self.circuit.inputs[cell]):
                if source not in (cell, self.circuit.epoch):
                    high, low = values.max(axis=axis), values.min(axis=axis)
                    if (high > TIGHT * low).any():
                        ratio = math.inf if (low[high > 0] == 0).any() else (high[high > 0] / low[high > 0]).max()
                        yield ratio, self._roots([source, self.owners.get(cell, cell)])

    def groups(self) -> list[frozenset[int]]:
        """Tied nodes are merged while they fit. Those that cannot move apart and do not fit get blocks in pairs."""
        group = {node: frozenset([node]) for node in self.order if node not in self.redrawn_by}
        pairs, dice = list[tuple[int, int]](), random.Random(0)
        for strength, tied in sorted(dict.fromkeys((s, tuple(t)) for s, t in self._ties()), key=lambda tie: -tie[0]):
            if len(parts := {group[node] for node in tied}) < 2:
                continue
            whole = frozenset[int]().union(*parts)
            if len(whole) <= 6 and self.size(whole) <= (LARGEST_BOUND if strength == math.inf else LARGEST_TIGHT):
                group.update(dict.fromkeys(whole, whole))
            elif len(tied) <= 2 * PARTNERS:
                pairs += combinations(tied, 2) if strength == math.inf or (len(tied) == 2 and strength > 1) else []
            elif strength == math.inf:
                pairs += [(node, other) for node in tied for other in dice.sample(tied, PARTNERS)]
        extra = (frozenset(pair) for pair in pairs if group[pair[0]] != group[pair[1]])
        return list(dict.fromkeys([*group.values(), *(pair for pair in extra if self.size(pair) <= LARGEST_PAIR)]))

    def built(self, horizon: float) -> tuple[Blocks, list[set[int]], list[set[int]]]:
        """With each block's members, and its blanket."""
        circuit, lists, times = self.circuit, Pool(np.int32), self.machine.ops["time"].tolist()
        records, insides, blankets = [], [], []
        for group in self.groups():
            if (size := self.size(group)) > LARGEST:
                node = list(circuit.model.nodes.values())[min(group)]
                message = (
                    f"the gibbs engine redraws {node.name} with the random nodes that follow from it and what the "
                    f"evidence remembers of them, and these have over {LARGEST:,} joint states; try engine: simulation"
                )
                raise ComputationError(str(Fault(node.place, message)))
            members, affected = self.members(group), self.affected(group)
            free, watched = [cell for cell in members if cell in self.order], sorted(affected & self.observed)
            readers = {reader for cell in affected for reader in self.readers[cell]}
            children = sorted(cell for cell in readers - group if self.kinds[cell] == layout.DELAYED)
            started = sorted({*free, *(self.owners[cell] for cell in readers if cell in self.owners)})
            ops = sorted({index for cell in affected for index in self.ops[cell] if times[index] <= horizon})
            read = [*free, *children, *(circuit.starts[node] for node in started)]
            needed = [*children, *started, *watched, *(source for cell in read for source in circuit.inputs[cell])]
            needed += [cause for cell in free for cause in self.redrawn_by.get(cell, ())]
            for index in ops:
                when, done = self.acts.get(index, (None, []))
                needed += self.forces.get(index, []) if when is None else [when, *(done if when in affected else ())]
            blanket = self.free_behind(needed) - set(members)
            starts = [cell for node in started for cell in (node, circuit.starts[node])]
            parts = members, sorted(blanket), children, watched, starts, ops
            first = lists.add([cell for part in parts for cell in part])
            simple = len(members) == len(group) and set(watched) <= group and not set(free) & self.owners.keys()
            records.append((*(first + np.cumsum([0, *map(len, parts)])), size, simple))
            insides.append(set(free))
            blankets.append(blanket)
        return Blocks(np.array(records, layout.BLOCK), lists.joined()), insides, blankets
