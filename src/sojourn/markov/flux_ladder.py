"""The flux of a small chain of any stiffness, by going back down the ladder."""

from collections.abc import Iterator
from operator import mul
from typing import Any

import numpy as np

from sojourn.markov import series
from sojourn.markov.flux import Flux, Table, plain_parts
from sojourn.markov.generator import Generator
from sojourn.markov.ladder import Ladder
from sojourn.markov.numbers import EPS, Array, M, Scaled

WORTH_CENTRING = 2**12
"""Over so many jumps, the digits that cancel between entering a state and leaving it begin to matter."""
DEEPEST_DECAY = 400
"""In binary places. A ladder that decays more than this has no plain floats to centre."""
NOISE_MARGIN = 4.0


def by_ladder(generator: Generator, ladder: Ladder[M], duration: float, forward: M, backward: M) -> Iterator[Flux]:
    """`duration` is a whole number of the ladder's units."""
    units = int(duration / ladder.unit)
    levels = [level for level in range(units.bit_length()) if units >> level & 1]
    befores, afters = [forward.rearranged(generator.gather)], [backward.rearranged(generator.gather)]
    for low, high in zip(levels[:-1], levels[:0:-1], strict=True):
        befores.append(befores[-1].dot(ladder.rung(low)))
        afters.append(afters[-1].dot(ladder.rung(high), transposed=True))
    seeds = {level: (a[:, None], b[None]) for level, a, b in zip(levels, befores, afters[::-1], strict=True)}

    owed = mul(*seeds[levels[-1]])
    for level in reversed(range(levels[-1])):
        rung = ladder.rung(level)
        owed = owed.dot(rung, transposed=True) + rung.rearranged(np.transpose).dot(owed)
        owed = owed + mul(*seeds[level]) if level in seeds else owed
    terms: list[None] = []
    start = owed.rearranged(lambda values: np.stack([values, values])).times(np.array([1.0, 0.0])[:, None, None])
    step = _integrating(ladder.matrix, ladder.unit)
    flux = series.exponential(step, start, ladder.pace, ladder.unit, each_term=lambda _: terms.append(None))[1]
    flux = flux.times(np.asarray(ladder.unit))

    n = len(ladder.matrix)
    places = n + (np.arange(generator.size) >= generator.second)
    places[generator.states] = np.arange(n)
    error = 2 * flux.error + 16 * EPS
    for part, _ in plain_parts(flux):
        exponent, values = part.exponent, part.values
        entries = np.zeros((3, n + 2, n + 2))
        entries[:, :n, :n] = values, error * values + flux.slack, values
        if isinstance(flux, Scaled) and units > WORTH_CENTRING and ladder.rung(levels[-1]).exponent > -DEEPEST_DECAY:
            centred = _Centred(generator, ladder, len(terms), exponent)
            best, *others = (centred.flux(seeds, np.random.default_rng(i) if i else None) for i in range(3))
            entries[0, :n] = best
            entries[1, :n] = NOISE_MARGIN * abs(np.array(others) - best).max(axis=0) + error * abs(best) + flux.slack
        yield Table(entries, places, generator.second, exponent=exponent, slack=flux.slack)


def _integrating(matrix: Array, unit: float) -> series.Step:
    """A step on two matrices. The first is carried on from the right, and feeds the second, which is from the left."""

    def step(term: Array, factor: Any, total: Array, spare: Array) -> Array:
        np.dot(term[0], matrix.T, out=spare[0])
        np.dot(matrix.T, term[1], out=spare[1])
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
        owed = np.zeros((n + 2, n + 2))
        for level in range(max(seeds), -1, -1):
            rung = ladder.rung(level)
            matrix = noisy(self._with_sinks(rung.plain(), ladder.losses[level], 1.0), rung.error)
            owed = owed @ matrix.T + matrix.T @ owed
            if level in seeds:
                before, after = seeds[level]
                seed = noisy(before.values, before.error + 4 * EPS) * noisy(after.values, after.error + 4 * EPS)
                owed[:n, :n] += np.ldexp(seed * ladder.unit, before.exponent + after.exponent - self.exponent)
            owed -= self.own * (owed * matrix).sum(axis=1, where=self.own, keepdims=True)
        term = np.stack([owed, np.zeros_like(owed)])
        total, spare, step = term.copy(), np.empty_like(term), _integrating(self.shifted, ladder.unit)
        for k in range(1, self.terms + 2):
            term, spare = step(term, ladder.unit / k, total, spare), term
        return total[1, :n] * np.exp(-ladder.pace * ladder.unit)

    def _with_sinks(self, matrix: Array, lost: Array, staying: float) -> Array:
        whole = np.diag(np.full(self.n + 2, staying))
        whole[: self.n, : self.n], whole[self.sinks] = matrix, lost
        return whole
