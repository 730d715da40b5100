"""Many paths under way at once, and the faults that stop them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.layout import Scratch
from sojourn.engines.sampling.program import Assembler, Program
from sojourn.engines.sampling.setting import Setting
from sojourn.engines.sampling.walking import walk
from sojourn.errors import ComputationError, InputError, Place
from sojourn.model import rules
from sojourn.model.expressions import ONE, Array, Values
from sojourn.model.nodes import Model, Node, Rule

JUMPS_PER_CALL = 2e6
MAX_JUMPS_PER_PATH = 1e8
_BY_PATH = "nows", "trees", "paths", "out"


class Fault(Exception):
    """A path met rules that are at fault. Its arguments are the kind, the nodes' states and the epoch."""


class Astray(Exception):
    """Cycles cannot give the answer, as when one does not come home."""


class OutOfTime(Exception):
    pass


class Crowd:
    """With `kept`, each path has its own copy of the cells, so that all can wait at an op."""

    def __init__(self, program: Program, count: int, scratch: Scratch, kept: bool = False) -> None:
        self.machine, self.scratch = program.machine, scratch
        rows = count if kept else 1
        self.nows = np.zeros((rows, self.machine.cells.size), layout.NOW)
        self.trees = np.zeros((rows, 2, layout.tree_size(self.machine)))
        self.paths = np.zeros(count, layout.PATH)
        self.paths["waiting"], self.paths["sign"] = program.waiting, 1.0
        self.out = np.zeros((count, program.columns))

    def step(self, first: int, stop: int | None = None) -> int:
        """A bounded piece of work. Returns the first path that has not reached the op `stop`, by default the end."""
        stop = self.machine.ops.size if stop is None else stop
        first = walk(
            self.machine, self.scratch, self.nows, self.trees, self.paths, self.out, stop, first, JUMPS_PER_CALL
        )
        self.check(first)
        if first < self.paths.size and (path := self.paths[first])["work"] > MAX_JUMPS_PER_PATH:
            raise ComputationError(
                f"one path took over {MAX_JUMPS_PER_PATH:,.0f} jumps and reached only time {path['time']:.3g}. "
                "Ask about a shorter time, or for 'reach' over a finite window"
            )
        return first

    def check(self, index: int) -> None:
        """Raise the fault of the path at which a kernel stopped, if it has one."""
        if index < self.paths.size and (fault := int(self.paths["fault"][index])):
            raise Fault(fault, self.nows[index % len(self.nows), : self.machine.nodes + 1]["state"].tolist())

    def walk(self, stop: int | None = None, deadline: float = np.inf) -> None:
        first = 0
        while first < self.paths.size:
            if time.time() > deadline:
                raise OutOfTime
            first = self.step(first, stop)

    def copied(self, index: int) -> "Crowd":
        """One of the kept paths, by itself."""
        other = copy(self)
        for name in _BY_PATH:
            setattr(other, name, getattr(self, name)[[index]])
        return other

    def take(self, chosen: Array) -> None:
        """Replace the paths by copies of these."""
        for name in _BY_PATH:
            array = getattr(self, name)
            rows = array.view(np.uint8).reshape(len(array), -1) if array.dtype.names else array
            rows[:] = rows[chosen]


@cache
def load_kernel() -> None:
    node = Node("X", ("x",), False, (Rule(None, (ONE,), Place()),), {}, (), (), frozenset(), Place())
    program = Assembler(Setting(Model({"X": node}, {}), Values())).program()
    Crowd(program, 1, Scratch.of(program.machine, np.random.SeedSequence(0))).walk()


@contextmanager
def explaining(setting: Setting) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise _explained(fault, setting) from None


def _explained(fault: Fault, setting: Setting) -> Exception:
    """The error that the rules themselves give in the state where a path stopped."""
    kind, (*states, epoch) = fault.args
    model, parameters = setting.model, setting.circuit.epochs[epoch]
    if kind == layout.ASTRAY:
        return Astray()
    if kind == layout.RESTLESS:
        node = next(node for node in model.nodes.values() if node.instant_moves)
        return InputError.at(node.place, "instant moves go on for ever; change them so that they settle")
    columns = {name: np.asarray(state) for name, state in zip(model.nodes, states, strict=True)}
    try:
        for node in model.nodes.values():
            for (source, _), pair_rules in node.rates.items():
                if source == columns[node.name]:
                    rules.rate(model, pair_rules, columns, parameters)
        for name in model.draw_order:
            rules.probabilities(model, model.nodes[name], columns, parameters)
    except InputError as error:
        return error
    return InputError.at(Place(), "a rate or a probability is not a finite number in a state that a path reached")
