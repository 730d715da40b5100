"""Derivatives of a first passage over independent parts, whose chance of not having happened is a product."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.engines.exact.gradients import Gradients
from sojourn.engines.exact.measures import Result
from sojourn.engines.exact.part_slopes import PartSlopes
from sojourn.engines.exact.passages import FINEST_STEP, NEGLIGIBLE, Joint, Lasting, Race
from sojourn.engines.exact.posterior import Posterior
from sojourn.evidence.actions import Action
from sojourn.markov.flux import SIGNS
from sojourn.markov.numbers import EPS, Array
from sojourn.queries.questions import FirstPassage, MeanWait, Reach


class RaceSlopes:
    """Tables have values, errors and sizes first, then points, and last a column for each name."""

    def __init__(self, race: Race, names: Sequence[str], actions: Sequence[Action]) -> None:
        self.race = race
        self.names = names
        self.actions = actions
        self.parts = {r: PartSlopes(r.combination, names, actions) for r in race.runners if isinstance(r, Lasting)}

    def of(self, measure: FirstPassage, points: Array, answers: Result) -> Array | None:
        """None where it takes the joint states."""
        if not (self.race.is_split and all(map(_still_lasts, self.parts.values()))):
            return None
        if isinstance(measure, Reach):
            return self._reached(points)
        if isinstance(measure, MeanWait):
            return self._mean()
        table, moving = np.zeros((3, points.size, len(self.names))), answers.value > 0
        if not moving.any():
            return table
        waits, errors = answers.value[moving], answers.error[moving]
        here, near = (self._reached(self.race.start + at, by_time=True) for at in (waits, waits + errors))
        pace = here[0, :, -1:]
        table[:, moving] = SIGNS[:, :, None] * here[..., :-1] / pace
        drift = abs(near[0, :, :-1] / near[0, :, -1:] + table[0, moving])
        table[1, moving] += 2 * drift + abs(table[0, moving]) * here[1, :, -1:] / pace
        return table

    def _reached(self, times: Array, by_time: bool = False) -> Array:
        """Each runner counts on the paths where no other has arrived."""
        runners, table = self.race.runners, np.zeros((3, times.size, len(self.names) + by_time))
        waiting = np.array([runner.at(times, reached=False)[:2] for runner in runners])
        bounds = np.stack([waiting[:, 0], waiting.sum(axis=1)], axis=1)
        ones = np.ones((1, 2, times.size))
        before, after = np.cumprod([*ones, *bounds[:-1]], axis=0), np.cumprod([*ones, *bounds[:0:-1]], axis=0)[::-1]
        for runner, (others, ceiling) in zip(runners, (before * after)[..., None], strict=True):
            reached = runner.at(times, reached=True)
            if isinstance(runner, Lasting):
                own = self.parts[runner].of_chance(times, reached.value, by_time)
            else:
                own = self._of_joint(runner, times, reached, by_time)
            table += np.where(others, others * own, 0.0)
            table[1] += (ceiling - others + EPS * len(runners) * others) * np.where(np.isinf(own[0]), 0.0, abs(own[0]))
        return table

    def _of_joint(self, runner: Joint, times: Array, reached: Result, by_time: bool) -> Array:
        measure = Reach(runner.start, runner.condition, times)

        def slopes(posterior: Posterior[Any]) -> Result:
            return Gradients(runner.model, posterior, self.names, self.actions).of(measure, times, reached)

        table = np.array(runner.solver.solve(slopes))
        if by_time:
            paired = Gradients(runner.model, runner.solver.posterior, self.names, self.actions).passage(measure)
            value, error = np.array([paired.pace(time) for time in times]).reshape(-1, 2).T
            table = np.concatenate([table, np.array([value, error, value])[..., None]], axis=2)
        return table

    def _mean(self) -> Array | None:
        """The mean's own rule of integration, on the derivatives."""
        unit, step, first, last = 1 / (self.race.pace or 1.0), 0.25, -4.0, 0.0

        def waits(u: Array) -> Array:
            return unit * np.exp(u - np.exp(-u))

        def terms(u: Array) -> Array:
            return (
                SIGNS[:, :, None] * self._reached(self.race.start + waits(u)) * (waits(u) * (1 + np.exp(-u)))[:, None]
            )

        area = 0.0
        while True:
            wait = waits(np.array([last := last + step]))
            area += (term := float(wait[0] * self.race.at(self.race.start + wait, reached=False).value[0]))
            if term <= NEGLIGIBLE * area:
                break
        found = terms(np.arange(first, last + step, step))
        total = step * found.sum(axis=1)
        if (abs(found[0, -1]) > math.sqrt(EPS) * total[2]).any():  # Raising a rate of 0 opens a longer life.
            return None
        tail = abs(found[0, -1])
        while True:
            middles = step * terms(np.arange(first + step / 2, last, step)).sum(axis=1)
            change, step, total = abs(middles[0] - total[0]) / 2, step / 2, (total + middles) / 2
            if (change <= self.race.tolerance.allowed(total[2]) / 4).all() or step < FINEST_STEP:
                total[1] += change + tail + 16 * EPS * total[2]
                return total[:, None]


def _still_lasts(parts: PartSlopes) -> bool:
    """Whether the condition would still never cease to hold if the rates of 0 were raised."""
    for variable, before, after in parts.openings():
        for atom, values in zip(variable.atoms, variable.outcomes.T, strict=True):
            parts.combination.trends[atom] |= set(np.unique(np.sign(values[after] - values[before])).tolist())
    return parts.combination.lasts(parts.split.terms[0][0])
