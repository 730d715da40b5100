"""The flux of a small chain of any stiffness, by going back down the ladder.

Vectors come as rows, one for each duration. The fluxes along the last axis of the durations are summed, which takes one
descent for all of them. Any axis before that stays, as the first axis of the result.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from sojourn.markov import series
from sojourn.markov.flux import Flux, Table, by_parts, plain_parts, slack_of
from sojourn.markov.generator import Generator
from sojourn.markov.ladder import Ladder
from sojourn.markov.numbers import EPS, UNDERFLOW, Array, M, Scaled

WORTH_CENTRING = 2**12
"""Over so many jumps, the digits that cancel between entering a state and leaving it begin to matter."""
DEEPEST_DECAY = 400
"""In binary places. A ladder that decays more than this has no plain floats to centre."""
NOISE_MARGIN = 4.0


def by_ladder(generator: Generator, ladder: Ladder[M], durations: Array, forward: M, backward: M) -> Iterator[Flux]:
    units, rests = np.divmod(durations.ravel(), ladder.unit)
    forward, backward = forward.rearranged(generator.gather), backward.rearranged(generator.gather)
    uses, afters = ladder.uses(units), {}
    for level in reversed(uses):
        afters[level], backward = backward, ladder.climbed(backward, level, uses[level], backward=True)
    if rests.any():
        yield from by_parts(forward, backward, partial(_within_unit, generator, ladder, rests.reshape(durations.shape)))
        forward = series.exponential(series.matrix_step(ladder.matrix), forward, ladder.pace, rests[:, None])
    seeds = {}
    for level, chosen in uses.items():
        before = forward.map(lambda rows: _grouped(rows * chosen, durations.shape).mT, durations.shape[-1])  # noqa: B023
        seeds[level] = before, afters[level].rearranged(partial(_grouped, shape=durations.shape))
        forward = ladder.climbed(forward, level, chosen)
    if seeds:
        yield from _descended(generator, ladder, seeds, units.max() > WORTH_CENTRING)


def _within_unit(generator: Generator, ladder: Ladder[Any], rests: Array, before: Scaled, after: Scaled) -> list[Flux]:
    """Both vectors are polynomials in time, so the integral of their product is a sum of beta functions."""
    column = rests.reshape(-1, 1)

    def expanded(rows: Scaled, matrix: Array) -> tuple[Array, Scaled]:
        terms: list[Array] = []
        step = series.matrix_step(matrix)
        end = series.exponential(step, rows, ladder.pace, column, each_term=lambda term: terms.append(term.copy()))
        return np.stack(terms, axis=1), end

    (ahead, end), (behind, start) = expanded(before, ladder.matrix), expanded(after, ladder.matrix.T)
    behind = _betas(ahead.shape[1], behind.shape[1]) @ behind * (column * np.exp(-ladder.pace * column))[:, None]
    values = _grouped(ahead, rests.shape).mT @ _grouped(behind, rests.shape)
    slack = slack_of(before, after) + (UNDERFLOW if end.slack or start.slack else 0.0)
    error = math.hypot(end.error, start.error) + EPS * math.sqrt(ahead.shape[1] * rests.shape[-1])
    return [_table(generator, values, error, slack * 4 * rests.sum(), 0)]


def _descended(
    generator: Generator, ladder: Ladder[M], seeds: dict[int, tuple[M, M]], centring: bool
) -> Iterator[Flux]:
    """`seeds` are the columns before and the rows after each rung, where that is taken whole."""
    top = max(seeds)
    owed = seeds[top][0].dot(seeds[top][1])
    for level in reversed(range(top)):
        rung = ladder.rung(level)
        owed = owed.dot(rung, transposed=True) + rung.rearranged(np.transpose).dot(owed)
        owed = owed + seeds[level][0].dot(seeds[level][1]) if level in seeds else owed
    terms: list[None] = []
    start = owed.map(lambda values: np.stack([values, np.zeros_like(values)]))
    step = _integrating(ladder.matrix, ladder.unit)
    flux = series.exponential(step, start, ladder.pace, ladder.unit, each_term=lambda _: terms.append(None))[1]
    flux = flux.times(np.asarray(ladder.unit))

    error = 2 * flux.error + EPS * (15 + math.sqrt(seeds[top][0].values.shape[-1]))
    for part, _ in plain_parts(flux):
        table = _table(generator, part.values, error, flux.slack, part.exponent)
        if isinstance(flux, Scaled) and centring and ladder.rung(top).exponent > -DEEPEST_DECAY:
            centred = _Centred(generator, ladder, len(terms), part.exponent)
            best, *others = (centred.flux(seeds, np.random.default_rng(i) if i else None) for i in range(3))
            noise = abs(np.array(others) - best).max(axis=0)
            table.entries[..., 0, :-2, :] = best
            table.entries[..., 1, :-2, :] = NOISE_MARGIN * noise + error * abs(best) + flux.slack
        yield table


def _grouped(rows: Array, shape: tuple[int, ...]) -> Array:
    """A matrix for each sum."""
    return rows.reshape(*shape[:-1], -1, rows.shape[-1])


@cache
def _betas(rows: int, columns: int) -> Array:
    return np.array([[1 / ((i + j + 1) * math.comb(i + j, i)) for j in range(columns)] for i in range(rows)])


def _table(generator: Generator, values: Array, error: float, slack: float, exponent: int) -> Table:
    n = values.shape[-1]
    places = n + (np.arange(generator.size) >= generator.second)
    places[generator.states] = np.arange(n)
    entries = np.zeros((*values.shape[:-2], 3, n + 2, n + 2))
    entries[..., :n, :n] = np.stack([values, error * values + slack, values], axis=-3)
    return Table(entries, places, generator.second, exponent=exponent, slack=slack)


def _integrating(matrix: Array, unit: float) -> series.Step:
    """A step on two matrices. The first is carried on from the right, and feeds the second, which is from the left."""

    def step(term: Array, factor: Any, total: Array, spare: Array) -> Array:
        np.matmul(term[0], matrix.T, out=spare[0])
        np.matmul(matrix.T, term[1], out=spare[1])
        spare[1] += term[0] / unit
        spare *= factor
        total += spare
        return spare

    return step


class _Centred:
    """The same descent with signed numbers, taking from each row at each rung its mean over where the paths go.

    A row and its loss sum to 1 at any rates, so that mean is owed nothing. Left in, it doubles at every rung and buries
    the differences. No bound follows the rounding of signed numbers, so runs with noise put in measure it.
    """

    def __init__(self, generator: Generator, ladder: Ladder[Any], terms: int, exponent: int) -> None:
        self.ladder = ladder
        self.terms = terms
        self.exponent = exponent
        self.n = n = len(ladder.matrix)
        blocks = np.append(generator.states >= generator.second, [False, True])
        self.own = blocks[:, None] == blocks
        self.sinks = np.arange(n), n + blocks[:n]
        self.shifted = self._with_sinks(ladder.matrix, generator.gather(generator.leak), ladder.pace)

    def flux(self, seeds: dict[int, tuple[Any, Any]], random: np.random.Generator | None) -> Array:
        def noisy(values: Array, error: float) -> Array:
            return values if random is None else values * (1 + error * random.uniform(-1, 1, values.shape))

        n, ladder = self.n, self.ladder
        owed = np.zeros((*seeds[max(seeds)][0].values.shape[:-2], n + 2, n + 2))
        for level in range(max(seeds), -1, -1):
            rung = ladder.rung(level)
            matrix = noisy(self._with_sinks(rung.plain(), ladder.losses[level], 1.0), rung.error)
            owed = owed @ matrix.T + matrix.T @ owed
            if level in seeds:
                before, after = seeds[level]
                seed = noisy(before.values, before.error + 4 * EPS) @ noisy(after.values, after.error + 4 * EPS)
                owed[..., :n, :n] += np.ldexp(seed * ladder.unit, before.exponent + after.exponent - self.exponent)
            owed -= self.own * (owed * matrix).sum(axis=-1, where=self.own, keepdims=True)
        term = np.stack([owed, np.zeros_like(owed)])
        total, spare, step = term.copy(), np.empty_like(term), _integrating(self.shifted, ladder.unit)
        for k in range(1, self.terms + 2):
            term, spare = step(term, ladder.unit / k, total, spare), term
        return total[1, ..., :n, :] * np.exp(-ladder.pace * ladder.unit)

    def _with_sinks(self, matrix: Array, lost: Array, staying: float) -> Array:
        whole = np.diag(np.full(self.n + 2, staying))
        whole[: self.n, : self.n], whole[self.sinks] = matrix, lost
        return whole
