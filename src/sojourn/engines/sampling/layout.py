"""The records that kernels work on. They hold numbers only, so one compiled kernel serves every model."""

from typing import NamedTuple

import numpy as np

from sojourn.model.expressions import Array


def _record(whole: str, real: str = "") -> np.dtype[np.void]:
    fields = [*((name, "f8") for name in real.split()), *((name, "i4") for name in whole.split())]
    return np.dtype(fields, align=True)


DELAYED, DRAWN, GATE, METER, GUIDE, PLAIN = range(6)
"""The kinds of cell. A cell reads a row of a table, which the states of other cells pick.

A delayed node's row is its exit rate, its rate to each state, and the target of its instant move or -1. A drawn cell's
row holds probabilities, a gate's its state, and a meter's a value that a query needs. A guide's row holds the factors
that steer a cluster of nodes. A plain cell reads nothing: it is set from outside.
"""

CELL = _record(
    "kind size first_link last_link first last first_meter last_meter memory direct quiet "
    "guide slot stride aim aim_slot aim_stride"
)
"""`first` to `last` index `ints`: what a delayed node's jump redraws, or a guide's members. A node is `direct` if
nothing can move it again within the same jump, so that a move which the evidence bans need not be tried. A meter is
`direct` if it accrues over time. A node has up to two guides, toward the evidence and toward an aim: `slot` is
where its factors begin in their rows, and `stride` what its state adds to their index. A `quiet` node's jump
changes rates and nothing else."""

LINK = _record("reader kind shifts")
"""The reader's index holds `ints[shifts + state]` for the state of the cell that the link leaves."""

NOW = _record("state index before rule dirty due scored", "value since total first")
"""A cell on one path. `before` is -1 unless the jump under way has moved it. `rule` is where the table of the evidence
in force begins (for a guide, that of its phase), or -1. The real fields are a meter's.

A parameter's score is the derivative of the log probability of the path so far. It is a plain cell's `total` plus its
`value` times the time walked. `scored` is the row of a delayed node that these include."""

SLOPE = _record("cell", "value")
"""For an exit rate, its derivative by that cell's parameter. For any other entry of a table, that of its log."""

PATH = _record("op aim_op atom waiting moved dirty fault", "time walked log_weight aim sign work")
"""`aim` is the time at which the path is to meet a rare goal. `waiting` counts the reasons to go on jumping; with
none left, `time` goes on and `walked` does not."""

OP = _record("kind cell first last column", "time")
EVENT = _record("path node state", "time")

BEGIN, DRAW, WEIGH, RULE, FORCE, ACT, SETTLE, COMMIT, RELEASE, AIM = range(10)
RESET, READ_VALUE, READ_STATE, READ_TOTAL, READ_REACHED, READ_WAIT, READ_SCORES, READ_NODES = range(10, 18)

LEVEL, ENTRY = -1, -2
"""What a meter gains at an aim: its value, or 1 on first holding. Otherwise it pays for the jumps of a node."""

UNDEFINED, RESTLESS, FULL, CRAMPED, ASTRAY = range(1, 6)
"""Faults."""


class Machine(NamedTuple):
    """A network with its timeline. Nothing in it changes as paths are drawn."""

    cells: Array
    links: Array
    ints: Array
    table: Array
    truth: Array
    """The probabilities that paths are weighted for, where those are not the ones that nodes are drawn by."""
    slopes: Array
    first_slopes: Array
    """Where those of each entry of the table begin, if there are any."""
    factors: Array
    ops: Array
    aims: Array
    """Ops whose times count from a path's aim."""
    blank: Array
    nodes: int
    inner: int
    """Exit rates are summed in a tree with eight branches at each of this many forks, and then a leaf for each node."""
    steered: bool
    instant: bool


class Scratch(NamedTuple):
    stack: Array
    moved: Array
    dirty: Array
    random: Array
    log: Array
    logged: Array

    @classmethod
    def of(cls, machine: Machine, seed: np.random.SeedSequence, events: int = 0) -> "Scratch":
        stack, moved, dirty = np.zeros((3, machine.cells.size + 1), np.int32)
        return cls(stack, moved, dirty, seed.generate_state(1, np.uint64), np.empty(events, EVENT), np.zeros(1, int))


def forks(nodes: int) -> int:
    return (8 ** max(1, -(-(nodes - 1).bit_length() // 3)) - 1) // 7


def tree_size(machine: Machine) -> int:
    return machine.inner + machine.nodes + 8


ENDS, LEVELS, AMOUNTS = range(3)
"""The marks that a cycle leaves at an age: its end, a change in what accrues, and what it gains at once."""
AGES, AGEING = 2800, 0.022
"""How many ages there are, and the log of each gap over the one before. A cycle that never gets home ends at the last,
which is infinite."""

LESSON = _record("made offered", "share")
"""A jump that was made, another that the leaning might as well have made, and how likely the leaning was the cause."""


class Cycling(NamedTuple):
    """How to walk cycles, each of which ends on coming `home`, at the `horizon`, or with a `passage` at the goal."""

    home: Array
    meters: Array
    level: float
    """What the meters read at home."""
    passage: bool
    horizon: float
    ages: Array
    """But for the infinite one."""
    from_home: bool
    """Otherwise each path makes one cycle, from where it is."""
    most_leaning: float
    """Jumps."""
    further: int
    """The jumps for which a cycle still leans after its first gain, since a rarer gain may be far greater."""
    scores: int
    """The first cell that holds one."""


class Ledger(NamedTuple):
    """Weighted sums over cycles."""

    marks: Array
    """By kind and age."""
    sums: Array
    """Of the sizes of the gains, of their squares, of the weights and of their squares."""
    longest: Array
    lessons: Array
    """By entry of the table, the gains of the cycles that made it, and of those that were offered it; or empty."""
    influence: Array
    """Of each mark on the answer, if there are slopes."""
    slopes: Array


BLOCK = _record("members blanket children watched starts ops end size simple")
"""Where each of a block's lists begins, each ending where the next does. A block is `simple` if a jump outside it can
change neither its state nor any node that is observed."""

CHANGE = _record("stage cell state", "time")
"""`stage` is the op at which it happens, or -1 for a timed jump. In a merged list, an op itself has the cell -1."""
TRACK = _record("first count room")
STEP = _record("stage first last state", "time")
EDGE = _record("source target tag", "weight")
PLACE = _record("sweep block fault steps edges", "work soft horizon")


class Chain(NamedTuple):
    """Where a Gibbs chain is: each node's changes, its first state first, and the uncertain alternatives taken."""

    tracks: Array
    changes: Array
    taken: Array


class Bench(NamedTuple):
    """Room to redraw a block in."""

    merged: Array
    steps: Array
    edges: Array
    filtered: Array
    """The distribution of the block's state before each step."""
    vectors: Array
    strides: Array
    roles: Array
    due: Array

    @classmethod
    def of(cls, machine: Machine, largest: int, room: int) -> "Bench":
        strides, roles = np.zeros((2, machine.cells.size), np.int32)
        lists = np.zeros(room, CHANGE), np.zeros(room, STEP), np.zeros(4 * room, EDGE)
        return cls(*lists, np.zeros(2 * room), np.zeros((5, largest)), strides, roles, np.zeros((2, 64), np.int32))


class Schedule(NamedTuple):
    """What a sweep does: each block, once in its period, and then the `ops` that read the nodes `read`."""

    blocks: Array
    lists: Array
    periods: Array
    """Powers of 2, ascending."""
    read: Array
    marked: Array
    ops: Array
    resume: int
    """The first op after the last evidence."""
    goes_on: bool
