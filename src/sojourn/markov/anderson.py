"""Anderson acceleration of an iteration on positive vectors. It works on logarithms, so they stay positive."""

import numpy as np

from sojourn.markov.numbers import Array

MAX_LEAP = 2.0
"""No entry's logarithm is extrapolated by more than this."""


class Anderson:
    def __init__(self, size: int, window: int) -> None:
        self.changes = np.empty((window, size))
        self.moves = np.empty((window, size))
        self.gram = np.zeros((window, window))
        self.restart()

    def restart(self) -> None:
        self.count = 0
        self.previous: tuple[Array, Array | float, Array] | None = None

    def extrapolated(self, image: Array, change: Array) -> Array:
        """The next point, given the last one's image and the log of their ratio."""
        return image * np.exp(self.leap(change))

    def leap(self, change: Array) -> Array | float:
        """How far to go past the image, in logarithms, given how far that lies from the last point."""
        if self.previous is None:
            self.previous = change, 0.0, np.zeros(len(self.gram))
            return 0.0
        last_change, last_leap, overlaps = self.previous
        slot, used = self.count % len(self.gram), min(self.count + 1, len(self.gram))
        self.count += 1
        newest = np.subtract(change, last_change, out=self.changes[slot])
        np.add(change, last_leap, out=self.moves[slot])
        # The newest difference's products with the others follow from those of the two changes, which saves a pass.
        # Not by BLAS, whose idle threads would spin on the cores that the sweeps need.
        products = np.einsum("ki,i", self.changes[:used], change)
        self.gram[slot, :used] = self.gram[:used, slot] = products - overlaps[:used]
        self.gram[slot, slot] = np.einsum("i,i", newest, newest)
        overlaps[:used] = products

        sizes = np.sqrt(self.gram.diagonal()[:used]) + 1e-150
        normal = self.gram[:used, :used] / np.outer(sizes, sizes) + 1e-12 * np.eye(used)
        leap = np.einsum("k,ki", -np.linalg.solve(normal, products / sizes) / sizes, self.moves[:used])
        if (longest := max(leap.max(), -leap.min())) > MAX_LEAP:
            leap *= MAX_LEAP / longest
        self.previous = change, leap, overlaps
        return leap
