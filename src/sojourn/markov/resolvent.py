"""The map (I - step Q)^-1, on vectors over the states that can be reached: the chain after an exponential time."""

import math

import numpy as np

from sojourn.markov.balance import Balance, Solution
from sojourn.markov.generator import Generator
from sojourn.markov.numbers import Array
from sojourn.markov.reversal import Reversed


class Resolvent:
    def __init__(
        self, generator: Generator, states: Array, step: float, backward: bool, most_shared: float = math.inf
    ) -> None:
        """`states` are places among the allowed ones, and a path that leaves them is lost.

        What they all lose alike, `shared_leak`, is left out of Q, for the caller to put back.
        """
        self.backward = backward
        rates, leak = generator.incoming, generator.gather(generator.leak)
        if states.size < leak.size:
            outside = np.ones(leak.size)
            outside[states] = 0.0
            outside_block = generator.states >= generator.second
            for block in (outside_block, ~outside_block):
                leak = leak + block * (rates @ (outside * block))
            rates, leak = rates[:, states][states], leak[states]
        # The halves of a coupled pair are chains of their own, and the first feeds the second.
        split = int(np.searchsorted(generator.states[states], generator.second))
        halves = [slice(0, split), slice(split, states.size)] if 0 < split < states.size else [slice(None)]
        self.coupling = rates[halves[0], halves[1]] if len(halves) == 2 else None
        self.step = step
        self.shared_leak = min(float(leak.min()), most_shared)
        leak = leak - self.shared_leak
        kind = Reversed if backward else Balance
        self.halves = [
            (half, kind(rates if len(halves) == 1 else rates[half, half], leak[half] + 1 / step))
            for half in (halves[::-1] if backward else halves)
        ]

    def apply(self, vector: Array, accuracy: float, guess: Array | None = None) -> Solution:
        """`vector` has no negative entry."""
        result, fed, error, slack = np.empty(vector.size), 0.0, 0.0, 0.0
        for half, balance in self.halves:
            solution = balance.solve(vector[half] / self.step + fed, accuracy, None if guess is None else guess[half])
            result[half], error, slack = solution.masses, error + solution.error, max(slack, solution.slack)
            if self.coupling is not None and balance is self.halves[0][1]:
                fed = self.coupling @ solution.masses if self.backward else solution.masses @ self.coupling
        return Solution(result, error, slack)
