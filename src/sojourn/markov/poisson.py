"""The Poisson equation of a chain with one closed class, for earnings of either sign."""

import numpy as np

from sojourn.markov.long_run import LongRun
from sojourn.markov.numbers import Array, Estimate
from sojourn.markov.potentials import Until


def potentials_of(long_run: LongRun, steady: Array, earning: Array) -> Estimate:
    """What a start in each state earns beyond the long-run mean, less the same for the most visited state."""
    exits = long_run.generator.gather(long_run.generator.exits)
    home = int(np.argmax(steady * np.where(exits > 0, exits, 1.0)))
    # Measured from the earning at home, an availability near 1 keeps the digits of its shortfall.
    beyond = earning - earning[home]
    beyond = beyond - steady @ beyond
    until = Until(long_run, np.arange(steady.size) != home)
    gains, losses = until(np.maximum(beyond, 0.0)), until(np.maximum(-beyond, 0.0))
    return Estimate(gains.value - losses.value, gains.error + losses.error)
