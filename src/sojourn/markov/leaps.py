"""The Krylov method's expansions as vectors and as curves, with their doubts."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sojourn.markov.doubted import Doubted
from sojourn.markov.generator import Generator
from sojourn.markov.numbers import EPS, LOG2, Array, Scaled
from sojourn.markov.readout import Readout

if TYPE_CHECKING:
    from sojourn.markov.krylov import Expansion

ROUGH = 1e-2
"""The accuracy to which a doubt is moved through time."""
FOLDED = 30.0
"""A doubt within this many times the accuracy asked for is no longer kept entry by entry."""
LEAST = 1e-280
"""What is this far below the largest entry counts as slack."""


class Leap(NamedTuple):
    """The vector at the k-th duration is `scales[k]` times `values[k] @ basis`, give or take `doubts[k] @ basis`."""

    basis: Array
    values: Array
    doubts: Array
    scales: list[Scaled]
    slack: float

    @classmethod
    def of(
        cls, generator: Generator, vector: Scaled, durations: Array, backward: bool, accuracy: float, thorough: bool
    ) -> "Leap":
        """Raises `Unsolved` if the durations, which ascend, are too long for one leap."""
        best = vector.best if isinstance(vector, Doubted) else vector
        tiers, dropped = _tiers(generator, best, durations, backward, accuracy, thorough)
        extras = []
        if isinstance(vector, Doubted):
            extras = _tiers(generator, vector.doubt, durations, backward, ROUGH, thorough)[0]
        if not tiers:
            nothing = np.zeros((durations.size, 1))
            return cls(
                np.zeros((1, generator.size)), nothing, nothing, [Scaled(np.ones(1))] * durations.size, best.slack
            )

        values, doubts, logs = list[Array](), list[Array](), tiers[0].logs
        for part in tiers + extras:
            is_doubt = len(values) >= len(tiers)
            shift = LOG2 * (vector.doubt.exponent - best.exponent) if is_doubt and isinstance(vector, Doubted) else 0.0
            factors = np.exp(np.minimum(part.logs + shift - logs, 300))[:, None]
            values.append(factors * part.coefficients * (not is_doubt))
            doubts.append(factors * (part.coefficients * is_doubt + np.outer(part.doubts, np.eye(1, len(part.basis)))))
        scales = [Scaled(np.ones(1), best.exponent, best.error).decayed(-log) for log in logs]
        growth = math.exp(min(-logs.min(), 700)) * (1 + float(durations[-1]) * generator.pace * bool(generator.second))
        lost = float(best.slack + sum(tier.slack for tier in tiers))
        slack = min(lost and lost * growth, 1e200) + dropped * LEAST
        return cls(_spread(generator, tiers + extras), np.hstack(values), np.hstack(doubts), scales, slack)

    def last(self, accuracy: float) -> Scaled:
        values, doubts = np.stack([self.values[-1], self.doubts[-1]]) @ self.basis
        return _doubted(values, doubts, self.slack, self.scales[-1]).folded(FOLDED * accuracy)

    def reversed(self) -> "Leap":
        return self._replace(values=self.values[::-1], doubts=self.doubts[::-1], scales=self.scales[::-1])


def _tiers(
    generator: Generator, vector: Scaled, durations: Array, backward: bool, accuracy: float, thorough: bool
) -> tuple[list["Expansion"], bool]:
    """Expansions on separate states, and whether some more were too small to matter.

    States that empty much faster than the rest are lost in the doubt. Nothing else flows into them, so if `thorough`
    they are expanded again on their own.
    """
    from sojourn.markov.krylov import expand

    start, tiers = generator.gather(vector.values), list["Expansion"]()
    states, least = np.flatnonzero(generator.reachable(start, backward)), np.full(durations.size, -np.inf)
    while start[states].any():
        if (tier := expand(generator, states, start[states], durations, backward, accuracy, least)) is None:
            return tiers, True
        tiers.append(tier)
        if not thorough:
            break
        shares = tier.coefficients[-1] @ tier.basis / tier.basis[0]
        sound = np.zeros(start.size)
        sound[states] = shares >= shares.max() / FOLDED
        emptied = ~generator.reachable(sound, backward)[states]
        tier.basis[:, emptied] = 0.0
        states, least = states[emptied], tiers[0].logs + math.log(LEAST)
    return tiers, False


def _spread(generator: Generator, parts: list["Expansion"]) -> Array:
    if len(parts) == 1 and parts[0].states.size == generator.size:
        return parts[0].basis
    basis, row = np.zeros((sum(len(part.basis) for part in parts), generator.size)), 0
    for part in parts:
        basis[row : (row := row + len(part.basis)), generator.states[part.states]] = part.basis
    return basis


def read(past: Leap, future: Leap | None, readout: Readout, lift: Callable[[Array], Array]) -> Iterator[Scaled]:
    """A row for each duration: the readout of the forward vector times the lifted backward one."""
    if future is None:
        sums = readout(past.basis)
        for values, doubts, scale in zip(past.values, past.doubts, past.scales, strict=True):
            yield _doubted(values @ sums, doubts @ sums, past.slack * readout.gain, scale)[None]
        return
    later = lift(future.basis)
    pairs = readout.pairs(past.basis, later)
    slack = (past.slack * abs(future.values).sum() + future.slack * abs(past.values).sum()) * readout.gain
    slack = slack and slack * (abs(later).max() + abs(past.basis).sum(axis=1).max())
    for k, scale in enumerate(past.scales):
        ahead, unsure = pairs @ future.values[k], pairs @ future.doubts[k]
        doubts = (ahead + unsure) @ past.doubts[k] + unsure @ past.values[k]
        yield _doubted(ahead @ past.values[k], doubts, slack, scale * future.scales[k])[None]


def _doubted(values: Array, doubts: Array, slack: float, scale: Scaled) -> Doubted:
    # An entry that is all doubt may come out negative. It is known to be positive, and stays so within its doubt.
    doubts = abs(doubts)
    best = Scaled(np.maximum(values, EPS * doubts), slack=slack)
    return Doubted(best * scale, Scaled(doubts) * scale)
