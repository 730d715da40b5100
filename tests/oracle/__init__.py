"""A brute-force solver for small studies. It shares no code with Sojourn, so that each can check the other.

It is accurate to about 1e-10 on well-scaled models. Rounding grows with the fastest rate times the longest time,
and the probability of the evidence between two neighbouring events must not underflow.
"""

from .matrices import precise_expm
from .model import Refused
from .queries import solve

__all__ = ["Refused", "precise_expm", "solve"]
