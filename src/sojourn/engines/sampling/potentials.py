"""Long-run derivatives from sample paths, by perturbation realization.

The derivative of a long-run mean is pi dQ g. Along one path, the time spent in each state gives pi, and what accrues
in the window after each visit gives the potentials g (Sturlaugson 2013, equations 5.3 and 5.4). Here the sum over the
states is taken along the path itself, so no state is listed: dQ weights each slice of time by the derivative of its log
probability, and that is multiplied by what accrues in the window after it. Separate paths give the standard error.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.budget import Budget, Found, growth
from sojourn.engines.sampling.horizons import AGREEMENT, LENGTHENINGS, SETTLING, paces
from sojourn.engines.sampling.particles import Job, Particles
from sojourn.engines.sampling.program import READING, Assembler, Op, Program
from sojourn.engines.sampling.readings import read
from sojourn.engines.sampling.setting import Setting
from sojourn.errors import ComputationError
from sojourn.model.derivatives import derivative
from sojourn.model.expressions import Array
from sojourn.model.nodes import RewardTerm
from sojourn.queries.questions import Total

WINDOW, SLICES = 8, 256
"""Slices in the window of a potential, and in a path."""
NUDGE = 1e-7
LEAST_ELASTICITY = 0.1
"""A derivative smaller than this elasticity is held to the tolerance as if it had that size."""


def slope(setting: Setting, terms: tuple[RewardTerm, ...], mean: Found, name: str, budget: Budget) -> Found:
    """The window is lengthened until its second half adds nothing."""
    scale, slowest = abs(setting.parameters[name]) or 1.0, paces(setting)[0]
    nudged = replace(setting, parameters=setting.parameters.replacing({name: setting.parameters[name] + NUDGE * scale}))
    explicit = tuple(replace(term, value=derivative(term.value, name)) for term in terms)
    for step in SETTLING / 4 / slowest / WINDOW * 3.0 ** np.arange(LENGTHENINGS + 1):
        times = SETTLING / slowest + step * np.arange(SLICES + 1)
        program, truth = (_program(each, terms, explicit, times) for each in (setting, nudged))
        table = program.machine.table
        if ((table == 0) != (truth.machine.table == 0))[: setting.circuit.table.size].any():
            raise ComputationError(
                f"{name} is {setting.parameters[name]:g}, where a move that it governs never happens, so no sample "
                "path can tell its effect; use the exact engine, or give it a small positive value"
            )
        program = replace(program, machine=program.machine._replace(truth=truth.machine.table, steered=True))
        job = Job(program, digest=partial(_realized, step, float(mean.value[0]), NUDGE * scale))
        sampler = Particles(setting, job, budget)
        while True:
            (value, tail), (error, noise) = sampler.tally.estimate(np.zeros(0))
            size = max(abs(value), LEAST_ELASTICITY * mean.size[0] / scale)
            found = Found.of(np.array([[value], [error], [size]]), {})
            if abs(tail) > AGREEMENT * noise and abs(tail) > 0.03 * size:
                break
            if (shortfall := found.shortfall(budget.tolerance)[0]) <= 1 or budget.is_spent:
                return found
            if budget.forbids(shortfall * sampler.tally.work):
                raise ComputationError(
                    f"the derivative for {name} is {value:.3g} with a standard error of {error:.2g}, and to meet the "
                    "tolerance would take hours. Loosen 'tolerance', give a time limit, or use the exact engine"
                )
            sampler.extend(growth(shortfall))
    raise ComputationError(f"the effect of {name} outlasts every window tried; use the exact engine")


def _program(
    setting: Setting, terms: tuple[RewardTerm, ...], explicit: tuple[RewardTerm, ...], times: Array
) -> Program:
    assembler = Assembler(setting)
    for time in times:
        assembler.add(READING, Op(time, layout.READ_WEIGHT, column=assembler.new_columns(1)))
    read(assembler, Total(times[0], times, terms))
    read(assembler, Total(times[0], times[-1:], explicit))
    return assembler.program()


def _realized(step: float, mean: float, nudge: float, out: Array) -> Array:
    """Each path's estimate, and the part of it that comes from the second half of the window."""
    count = SLICES - WINDOW
    scores = np.diff(out[:, : count + 1]) / nudge
    accrued = out[:, SLICES + 1 : -1] - mean * step * np.arange(SLICES + 1)
    ends, middles = accrued[:, WINDOW:SLICES], accrued[:, WINDOW // 2 :][:, :count]
    whole, tail = ((scores * (ends - start)).mean(axis=1) / step for start in (accrued[:, :count], middles))
    return np.column_stack([whole + out[:, -1] / (SLICES * step), tail])
