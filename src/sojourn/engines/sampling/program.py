"""Assembling a machine: the circuit, the ops of the timeline, and whatever guides and readings are added to them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sojourn.engines.sampling import layout, script
from sojourn.engines.sampling.circuit import Pool
from sojourn.engines.sampling.layout import Machine
from sojourn.engines.sampling.setting import Fitted, Setting
from sojourn.model.expressions import Array

EVENTS, STEERING, COMMITTING, RESETTING, READING, LEAVING = range(6)
"""The order of the ops at one time."""


class Op(NamedTuple):
    time: float
    kind: int
    cell: int = 0
    first: int = 0
    last: int = 0
    column: int = 0


@dataclass(frozen=True, eq=False)
class Program:
    """All that a worker needs to draw paths. Its first `uncertain` columns say which alternatives each path took."""

    machine: Machine
    columns: int
    uncertain: int
    waiting: int


class Assembler:
    def __init__(self, setting: Setting, fitted: Fitted | None = None) -> None:
        self.setting, self.circuit = setting, setting.circuit.fork()
        self.ints, self.factors = self.circuit.ints, Pool(float)
        self.number = self.circuit.number
        self.fields: dict[str, dict[int, int]] = defaultdict(dict)
        """The fields of the cells that the circuit does not give."""
        self.ops: list[tuple[int, Op]] = []
        self.aims: list[Op] = []
        self.leans: dict[int, list[Op]] = defaultdict(list)
        """The ops that set the guides for each node's first draw."""
        self.paying: dict[int, list[int]] = defaultdict(list)
        self.columns = 0
        self.waiting = 1
        self.needed_until = setting.script.horizon
        """Up to here a path goes on even if all its passages are over."""
        self.hopeless = False
        """Whether some guide sees no way to meet its evidence."""
        self.last = 0.0
        """Up to here the ops are kept even if nothing is read."""
        for name, size in setting.script.memories.items():
            self.fields["memory"][self.number[name]] = self.circuit.cell(layout.PLAIN, size)
        for time, steps in setting.script.steps:
            for step in steps:
                self.add(EVENTS, self._op(time, step, fitted or {}))
            self.add(COMMITTING, Op(time, layout.COMMIT))
        self.uncertain = self.columns
        first = len(self.circuit.kinds)
        self.scores = first, first + len(setting.varied)
        """The cells that hold them."""
        for _ in setting.varied:
            self.circuit.cell(layout.PLAIN, 1)

    def read_scores(self, time: float) -> None:
        self.add(READING, Op(time, layout.READ_SCORES, 0, *self.scores, self.new_columns(len(self.setting.varied))))

    def add(self, order: int, op: Op) -> None:
        self.ops.append((order, op))

    def new_columns(self, count: int) -> int:
        self.columns += count
        return self.columns - count

    def choices(self, names: Iterable[str], details: Sequence[int]) -> tuple[int, int]:
        """For a forced jump: the nodes that can move these, followed by the details and their number."""
        movers = [self.number[name] for name in self.setting.movers(names)]
        first = self.ints.add([*movers, len(details), *details])
        return first, first + len(movers)

    def _op(self, time: float, step: script.Step, fitted: Fitted) -> Op:
        match step:
            case script.Restrict(node, table):
                if table is None:
                    return Op(time, layout.RULE, self.number[node], -1)
                unused = self.setting.script.memories.get(node, 1) - len(table)
                first = self.ints.add([*table.flat, *[-1] * (unused * table[0].size)])
                return Op(time, layout.RULE, self.number[node], first)
            case script.Weigh(node, weights, onto):
                column = self.new_columns(len(step.stated)) if step.uncertain else -1
                first, last = self.factors.add(step.under(fitted)), self.ints.add([weights.shape[2], *onto.flat])
                return Op(time, layout.WEIGH, self.number[node], first, last, column)
            case script.Force(nodes):
                return Op(time, layout.FORCE, 0, *self.choices(nodes, [self.number[name] for name in nodes]))
            case script.Act(effect, epoch):
                do = [(self.number[name], state) for name, state in effect.do]
                due = {other for node, _ in do for other in self.circuit.redraws[node]}
                redrawn = sorted(due, key=self.circuit.draw_position.__getitem__)
                when = self.circuit.gate(effect.when, effect.place)
                span = self.ints.span([self.circuit.epoch, epoch, *np.ravel(do), *redrawn])
                return Op(time, layout.ACT, when, *span, len(do))

    def program(self) -> Program:
        circuit, model = self.circuit, self.setting.model
        watched = [cell for cell, kind in enumerate(circuit.kinds) if kind in (layout.DELAYED, layout.METER)]
        opening = [Op(0.0, layout.BEGIN, 0, *self.ints.span(watched))]
        for node, source in circuit.starts.items():
            if circuit.rows[source].ndim > 1 or circuit.rows[source][0] != 1:
                opening += [*self.leans[node], Op(0.0, layout.DRAW, node, source)]
        leaning = {op.cell for op in opening if op.kind == layout.RULE}
        opening += [Op(0.0, layout.RULE, guide, -1) for guide in sorted(leaning)]
        opening += [Op(0.0, layout.SETTLE), Op(0.0, layout.COMMIT)]
        last = max([self.last, self.needed_until, *(op.time for order, op in self.ops if order == READING)])
        timed = [entry for entry in self.ops if entry[1].time <= last]
        timed.append((LEAVING, Op(self.needed_until, layout.RELEASE)))
        ops = [op for _, op in sorted(timed, key=lambda entry: (entry[1].time, entry[0]))]
        if self.aims:
            ops.append(Op(math.nextafter(last, math.inf), layout.COMMIT))
        cells, links = self._cells()
        blank = np.zeros(cells.size, layout.NOW)
        blank["state"], blank["index"] = circuit.states, circuit.indices
        blank["before"] = blank["rule"] = blank["first"] = -1
        table, (slopes, first_slopes) = circuit.table.joined(), self.setting.slopes
        slopes = slopes.copy()
        slopes["cell"] += self.scores[0]
        machine = Machine(
            cells,
            links,
            self.ints.joined(),
            table,
            table,
            slopes,
            first_slopes,
            self.factors.joined(),
            np.array([tuple(op) for op in (*opening, *ops)], layout.OP),
            np.array([tuple(op) for op in sorted(self.aims, key=lambda op: op.time)], layout.OP),
            blank,
            len(model.nodes),
            layout.forks(len(model.nodes)),
            bool(self.setting.script.observed or self.aims),
            any(node.instant_moves for node in model.nodes.values()),
        )
        return Program(machine, self.columns, self.uncertain, self.waiting)

    def _cells(self) -> tuple[Array, Array]:
        circuit, model = self.circuit, self.setting.model
        cells = np.zeros(len(circuit.kinds), layout.CELL)
        cells["kind"], cells["size"] = circuit.kinds, circuit.sizes
        cells["memory"] = cells["guide"] = cells["aim"] = -1
        for node, redrawn in circuit.redraws.items():
            self.fields["first"][node], self.fields["last"][node] = self.ints.span(redrawn)
        for node, meters in self.paying.items():
            self.fields["first_meter"][node], self.fields["last_meter"][node] = self.ints.span(meters)
        cells["direct"][: len(model.nodes)] = [
            not any(model.nodes[cause].instant_moves for cause in model.redrawn_by.get(name, (name,)))
            for name in model.nodes
        ]
        for name, values in self.fields.items():
            cells[name][list(values)] = list(values.values())
        sources, readers, shifts = np.array(sorted(circuit.links), int).reshape(-1, 3).T
        links = np.zeros(sources.size, layout.LINK)
        links["reader"], links["kind"], links["shifts"] = readers, cells["kind"][readers], shifts
        cells["first_link"] = np.searchsorted(sources, np.arange(cells.size))
        cells["last_link"] = np.searchsorted(sources, np.arange(cells.size), side="right")
        loud = np.bincount(sources, links["kind"] != layout.DELAYED, cells.size) + cells["last"] + cells["last_meter"]
        if not self.setting.varied and not any(node.instant_moves for node in model.nodes.values()):
            cells["quiet"] = loud == 0
        return cells, links
