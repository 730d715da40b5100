"""Late times, the long run and long waits, where paths keep coming back to one state.

Each return to that home starts the path afresh, so one short cycle tells about all the later ones. The cost follows
neither the time asked about nor, since cycles lean toward rare moves, the rarity of the answer.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from sojourn.engines.exact.space import Recent
from sojourn.engines.sampling import renewal
from sojourn.engines.sampling.budget import Found, Slopes, growth
from sojourn.engines.sampling.crowd import Astray, OutOfTime
from sojourn.engines.sampling.cycles import REPLICATES, Course, Cycles, load_cycling
from sojourn.engines.sampling.homes import Home, is_sure
from sojourn.engines.sampling.importance import Steering
from sojourn.engines.sampling.leaning import Leaning
from sojourn.engines.sampling.readings import terms_of
from sojourn.engines.sampling.renewal import FIRST, LATER, Renewed
from sojourn.model.expressions import Array
from sojourn.queries.questions import AtTimes, FirstPassage, MeanWait, Measure, Reach, Total, WaitQuantiles

SURVEY_CYCLES, SURVEY_JUMPS = 1000, 100
ROUNDS, ROUND_WORK = 6, 4e6
FEWEST_EFFECTIVE = 400
FAIR_TRY = 2e7
LEAST_WORK = 5e5
"""It costs less than setting out does, and shows the ways of failing that few cycles take."""


class Reckoning(NamedTuple):
    """An answer is the `base`, which staying at home would give, plus what `solve` makes of the marks."""

    solve: Callable[[Array], Renewed]
    base: float


class Regenerator:
    """Answers single numbers up to the time `horizon`. Those about one goal share their cycles."""

    def __init__(self, steering: Steering, horizon: float) -> None:
        self.steering, self.horizon = steering, horizon
        self._home = cache(partial(Home, steering))
        self._renewals = Recent(16)

    @cached_property
    def _most_pace(self) -> float:
        circuit = self.steering.setting.circuit
        return sum(float(np.fmax.reduce(circuit.rows[node][..., 0], axis=None)) for node in circuit.redraws)

    def spares(self, goal: Measure, jumps: float) -> bool:
        """Whether there is a home, and a path would make more than so many jumps from there to the horizon."""
        origin, span = self._stretch(goal)
        ahead = float(self.horizon - origin)
        if span > 0 and not self.steering.setting.script.uncertain and self._most_pace * ahead > jumps:
            with suppress(OutOfTime):
                return self._home(origin).pace * ahead > jumps
        return False

    def _stretch(self, goal: Measure) -> tuple[float, float]:
        """The time after which nothing is observed or done, and how long after it the goal is; 0 if that is no use."""
        setting = self.steering.setting
        end = math.inf if isinstance(goal, MeanWait | WaitQuantiles) else float(goal.points.max())
        origin = max([setting.script.horizon, *(action.time for action in setting.actions if action.time <= end)])
        if isinstance(goal, AtTimes):
            return origin, end - origin
        if isinstance(goal, MeanWait):
            return goal.start, math.inf if goal.start >= origin else 0.0
        # A rare state at a later start would weigh on the others for good, and no path leans toward it.
        if isinstance(goal, WaitQuantiles) and origin == goal.start == 0 < goal.levels.min() <= goal.levels.max() < 1:
            return 0.0, math.inf
        return 0.0, end if isinstance(goal, Total | Reach) and origin == goal.start == 0 and end < math.inf else 0.0

    def __call__(self, goal: Measure, jumps: float, limit: float = math.inf) -> Found | None:
        """None unless cycles spare each path so many jumps, and find the answer in less work than `limit`."""
        with suppress(Astray, OutOfTime):
            renewals, reckoning = self._prepared(goal, jumps)
            return renewals.estimate(reckoning, min(limit, self._work_of_paths(goal)))
        return None

    def slopes(self, goal: Measure, jumps: float) -> Slopes | None:
        with suppress(Astray, OutOfTime):
            renewals, reckoning = self._prepared(goal, jumps)
            return renewals.slopes(reckoning, 10 * self._work_of_paths(goal))
        return None

    def _work_of_paths(self, goal: Measure) -> float:
        """About what it would take if they aimed at the goal."""
        origin, span = self._stretch(goal)
        return self._home(origin).pace * span / (self.steering.budget.tolerance.relative or 1e-2) ** 2

    def _prepared(self, goal: Measure, jumps: float) -> tuple["Renewals", Reckoning]:
        origin, span = self._stretch(goal)

        def make() -> Renewals | None:
            with suppress(Astray):
                home = self._home(origin)
                return Renewals(home, home.leaning(goal, self.horizon - origin))
            return None

        key = origin, tuple(terms_of(goal)), isinstance(goal, FirstPassage)
        if not self.spares(goal, jumps) or not (renewals := self._renewals.get(key, make)) or renewals.longest >= span:
            raise Astray
        plan, relative = renewals.classes[LATER].course.plan, self.steering.budget.tolerance.relative
        steps = 2 ** int(np.clip(math.log2(30 / (relative or 1e-3)), 10, 17))
        if isinstance(goal, WaitQuantiles):
            solve = partial(renewal.quantile, ages=plan.ages, level=goal.levels[0], steps=steps)
        elif span == math.inf:
            solve = partial(renewal.mean_wait if plan.passage else renewal.long_run, ages=plan.ages)
        elif span > plan.ages[renewal.FINE_AGES]:
            solve = partial(renewal.after, ages=plan.ages, span=span, summed=not isinstance(goal, AtTimes), steps=steps)
        else:
            raise Astray
        return renewals, Reckoning(solve, plan.level * (span if isinstance(goal, Total) else 1.0))


class Renewals:
    """The cycles of one goal. Raises `Astray` unless they come home, and some of them gain."""

    def __init__(self, home: Home, leaning: Leaning) -> None:
        self.setting, self.budget = setting, budget = home.steering.setting, home.steering.budget
        self.longest = 0.0
        """No path leans toward a rare state at the origin, so a span must be long enough to forget any."""
        with budget.paused():
            load_cycling(leaning.course)
        if leaning.course.plan.horizon == math.inf or home.origin > 0:
            self.longest = self._surveyed(leaning.applied())
        trial = self._taught(leaning)
        course = leaning.applied()
        first = replace(course, plan=course.plan._replace(from_home=False))
        self.classes = Cycles(setting, first, budget), Cycles(setting, course, budget)
        self.classes[FIRST].extend(1)
        starts = setting.circuit.starts.values()
        self.starts_at_home = home.origin == self.classes[FIRST].longest == 0 and all(
            is_sure(setting.circuit.rows[cell]) for cell in starts
        )
        if not self.starts_at_home:
            self.classes[FIRST].extend(max(31, len(starts) * (home.origin == 0)))
        self.classes[LATER].extend(max(16, 4 * trial.each * max(1.0, LEAST_WORK / trial.work) / REPLICATES))

    def _surveyed(self, course: Course) -> float:
        """The longest of some cycles that lean blindly and far, past any gain: they find the traps and slow states."""
        plan = course.plan._replace(most_leaning=float(SURVEY_JUMPS))
        plan = plan if plan.passage else plan._replace(meters=plan.meters[:0], level=0.0)
        survey = Cycles(self.setting, replace(course, plan=plan), self.budget, replicates=2)
        survey.extend(1)
        while survey.each < SURVEY_CYCLES + 4 * plan.home.size and survey.work < FAIR_TRY:
            survey.extend(3 * survey.each)
        return survey.longest if survey.each >= SURVEY_CYCLES else math.inf

    def _taught(self, leaning: Leaning) -> Cycles:
        """Rounds of learning, until one helps little. Returns the last."""
        best, each = 0.0, 32.0
        for _ in range(ROUNDS):
            trial = Cycles(self.setting, leaning.applied(learning=True), self.budget, replicates=4)
            trial.extend(each)
            while trial.tally.effective[0] < 100 + 2 * leaning.factors.size and trial.work < ROUND_WORK / 2:
                trial.extend(trial.each * min(3.0, ROUND_WORK / trial.work - 1))
            if not (effective := trial.tally.effective[0]):
                raise Astray
            leaning.learn(trial)
            if effective / trial.work < 1.2 * best or effective > trial.work / 100:
                break
            best, each = effective / trial.work, trial.each / 4
        return trial

    @property
    def work(self) -> float:
        return sum(cycles.work for cycles in self.classes)

    @property
    def _effective(self) -> Array:
        first, later = (cycles.tally.effective for cycles in self.classes)
        return np.array([math.inf if self.starts_at_home else first[1], later[0]])

    def _found(self, reckoning: Reckoning) -> tuple[Found, Array]:
        """With the variance from each class."""
        marks = [cycles.tally.marks for cycles in self.classes]
        value, influence, grid_error = reckoning.solve(np.array([each.sum(axis=0) for each in marks]))
        parts = [np.einsum("rka,ka->r", *pair) for pair in zip(marks, influence, strict=True)]
        variances, value = REPLICATES * np.var(parts, axis=1, ddof=1), reckoning.base + value
        # A spread that rests on a few cycles is itself uncertain, by about what two more of the largest would add.
        variances += 2 * np.max(abs(parts - np.mean(parts, axis=1, keepdims=True)), axis=1) ** 2
        notes = {"cycles": REPLICATES * self.classes[LATER].each, "effective_samples": float(self._effective[LATER])}
        return Found.of(
            np.array([[value], [math.sqrt(variances.sum() + grid_error**2)], [abs(value)]]), notes
        ), variances

    def _is_hopeless(self, cost: float, limit: float) -> bool:
        return self.work > FAIR_TRY and (cost >= max(limit, 3 * self.work) or self.budget.forbids(cost))

    def estimate(self, reckoning: Reckoning, limit: float) -> Found | None:
        while True:
            weakest = int(self._effective.argmin())
            if (needed := FEWEST_EFFECTIVE / max(self._effective[weakest], 1e-9)) <= 1:
                found, variances = self._found(reckoning)
                if not found.size[0] > 0:
                    return None
                needed, weakest = found.shortfall(self.budget.tolerance)[0], int(variances.argmax())
                if needed <= 1 or self.budget.is_spent:
                    return found
                if variances.sum() < found.error[0] ** 2 / 2:  # More cycles would not make the grid finer.
                    return None
            if self.budget.is_spent or self._is_hopeless(needed * self.classes[weakest].work, limit):
                return None
            with suppress(OutOfTime):
                self.classes[weakest].extend(max(0.1, growth(needed)) * self.classes[weakest].each)

    def slopes(self, reckoning: Reckoning, limit: float) -> Slopes | None:
        """New cycles' scores times their influence. That is a jackknife's for each replicate, so its error counts."""
        if not (answer := self.estimate(reckoning, limit)):
            return None
        found, size, more = None, np.minimum(answer.size, abs(answer.value - reckoning.base)), 1.0
        with suppress(OutOfTime):
            while True:
                marks, before = np.stack([cycles.tally.marks for cycles in self.classes], axis=1), self.work
                whole = REPLICATES * reckoning.solve(total := marks.sum(axis=0)).influence
                own = [whole - (REPLICATES - 1) ** 2 / REPLICATES * reckoning.solve(total - m).influence for m in marks]
                each = np.zeros((REPLICATES, 1, len(self.setting.varied)))
                for index, cycles in enumerate(self.classes):
                    earlier, count = cycles.each, math.ceil(more * cycles.each)
                    cycles.tally.slopes[:] = 0.0
                    cycles.extend(count, [influence[index] for influence in own])
                    each[:, 0] += cycles.tally.slopes * (REPLICATES * earlier / count)
                # A small derivative may rest on a few cycles, or on none, so allow for one more of the largest.
                leeway = abs(each - each.mean(axis=0)).max(axis=0) / REPLICATES + size / self._effective[LATER]
                errors, work = np.hypot(each.std(axis=0, ddof=1) / math.sqrt(REPLICATES), leeway), self.work - before
                found = Slopes.judged(each.mean(axis=0), errors, size, self.budget.tolerance, work)
                if found.shortfall <= 1:
                    break
                if self._is_hopeless(found.shortfall * work, limit):
                    return None
                more = float(np.clip(1.3 * found.shortfall * work / self.work, 1, 8))
        return found
