"""The matrix-free kernel against the listed matrix, on spaces large enough for its vector path."""

import numpy as np
import pytest

from sojourn.markov import threads
from sojourn.markov.factored import Factored, Move

SHAPES = [(5,), (40,), (2,) * 10, (3,) * 7, (5, 3, 4, 3, 5, 4), (7, 2, 33), (4, 3, 100), (70, 11, 3), (3, 65)]


def random_factored(sizes, rng):
    """Each move reads up to two other axes, and a third of its rates are 0."""
    moves = []
    for axis, size in enumerate(sizes):
        for step in sorted({1, -1, size - 1, 1 - size}):
            read = {axis, *rng.choice(len(sizes), rng.integers(3))}
            shape = [n if i in read else 1 for i, n in enumerate(sizes)]
            targets = (np.arange(size) + step).reshape([-1 if i == axis else 1 for i in range(len(sizes))])
            rates = rng.random(shape) * (rng.random(shape) < 2 / 3) * (targets >= 0) * (targets < size)
            moves.append(Move(axis, step, rates))
    return Factored(sizes, moves)


@pytest.mark.parametrize("sizes", SHAPES, ids=str)
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("workers", [1, 3])
def test_a_step_is_that_of_the_listed_matrix(sizes, backward, workers, monkeypatch):
    monkeypatch.setattr(threads, "WORKERS", workers)
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    rng = np.random.default_rng(sizes)
    factored = random_factored(sizes, rng)
    term, exits, before = rng.random((3, factored.shape[0]))
    flow = factored.edges().apply(term, backward)
    np.testing.assert_allclose(factored.apply(term, backward), flow, rtol=1e-13)

    for allowed in (np.zeros(0, bool), rng.random(term.size) < 0.7):
        out, total = np.full(term.size, np.nan), before.copy()
        factored.step(term, out, total, exits, allowed, 2.0, 0.3, backward)
        wanted = 0.3 * (flow + (2 - exits) * term) * (allowed if allowed.size else 1)
        np.testing.assert_allclose(out, wanted, rtol=1e-13)
        np.testing.assert_allclose(total, before + wanted, rtol=1e-13)
