"""Finding a state that paths keep coming back to, and laying out the cycles that start from it."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from sojourn.engines.sampling import layout, renewal
from sojourn.engines.sampling.crowd import Astray, Crowd, explaining
from sojourn.engines.sampling.cycles import Course
from sojourn.engines.sampling.horizons import paces
from sojourn.engines.sampling.importance import Steering
from sojourn.engines.sampling.layout import Cycling, Scratch
from sojourn.engines.sampling.leaning import Leaning, with_rare_draws
from sojourn.engines.sampling.program import Op, Program
from sojourn.engines.sampling.readings import meters
from sojourn.model.expressions import Array
from sojourn.queries.questions import FirstPassage, Measure

SCOUTS, SCOUT_JUMPS, LAST_LOOKS = 32, 100, 8
FURTHER_JUMPS = 30
FEWEST_VISITS = 4
"""Of the scouts' last looks, for a state to serve as home."""


class Home:
    """The state that paths are most often in, some way past the origin."""

    def __init__(self, steering: Steering, origin: float) -> None:
        self.steering, self.origin = steering, origin
        assembler = steering.assembler()
        assembler.needed_until = origin
        crowd = self._scouts(assembler.program())
        times = origin + 1.25 ** np.arange(250) / paces(steering.setting)[1]
        crowd.machine = crowd.machine._replace(ops=np.array([tuple(Op(t, layout.COMMIT)) for t in times], layout.OP))
        living = crowd.paths["log_weight"] > -math.inf
        crowd.paths["op"], crowd.paths["waiting"], crowd.paths["work"] = 0, 1, 0.0
        looks, jumps, stop = [], 0.0, 0
        while living.any() and jumps < SCOUT_JUMPS and stop < times.size:
            with explaining(steering.setting):
                crowd.walk(stop := stop + 1, steering.budget.deadline)
            looks.append(crowd.nows["state"][living, : crowd.machine.nodes])
            jumps = crowd.paths["work"][living].mean() - stop
            del looks[:-LAST_LOOKS]
        self.pace, self.states = 0.0, np.zeros(0, np.int32)
        """The jumps per unit of time, or 0 if there is no home."""
        if jumps >= SCOUT_JUMPS:
            ((states, visits),) = Counter(row.tobytes() for look in looks for row in look).most_common(1)
            if visits >= FEWEST_VISITS:
                self.pace, self.states = (
                    float(jumps / (times[stop - 1] - origin)),
                    np.frombuffer(states, np.int32).copy(),
                )

    def _scouts(self, program: Program) -> Crowd:
        """A few paths that have come to the origin."""
        crowd = Crowd(program, SCOUTS, Scratch.of(program.machine, np.random.SeedSequence(0)), kept=True)
        with explaining(self.steering.setting):
            crowd.walk(None, self.steering.budget.deadline)
        return crowd

    def leaning(self, goal: Measure, longest: float) -> Leaning:
        """For cycles that read the goal, and serve spans up to the `longest`."""
        assembler, setting = self.steering.assembler(), self.steering.setting
        cells = np.array([meter.cell for meter in meters(assembler, goal)], np.int32)
        assembler.needed_until = self.origin
        program, circuit = assembler.program(), assembler.circuit
        redrawn = {node for nodes in circuit.redraws.values() for node in nodes if self.origin > 0}
        once = [
            node for node, cell in circuit.starts.items() if node not in redrawn and not is_sure(circuit.rows[cell])
        ]
        table = with_rare_draws(circuit, program.machine.table, once, min(0.05, 1 / max(len(once), 1)))
        program = replace(program, machine=program.machine._replace(table=table))
        crowd = self._scouts(program)
        some_path = crowd.copied(int(crowd.paths["log_weight"].argmax()))
        indices = circuit.indices_at([*self.states, some_path.nows[0, circuit.epoch]["state"]])
        level = sum(float(table[indices[cell]]) for cell in cells if program.machine.cells["direct"][cell])
        passage, at_home = isinstance(goal, FirstPassage), indices[list(circuit.redraws)]
        if some_path.paths["log_weight"][0] == -math.inf or (passage and level) or not table[at_home].any():
            raise Astray
        ages, horizon = renewal.ages_in(2.0**-10 / paces(setting)[1]), renewal.OVERSHOOT * longest
        further = (
            FURTHER_JUMPS if cells.size > 1 or any(np.unique(circuit.rows[cell]).size > 2 for cell in cells) else 0
        )
        plan = Cycling(
            self.states, cells, float(level), passage, horizon, ages, True, math.inf, further, assembler.scores[0]
        )
        return Leaning(circuit, Course(program, plan, table, some_path, len(setting.varied)), at_home)


def is_sure(chances: Array) -> bool:
    return bool(((chances == 0) | (chances == 1)).all())
