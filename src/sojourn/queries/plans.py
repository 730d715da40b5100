"""What answering a query will take, as told before the work."""

import math
from dataclasses import dataclass

from sojourn.errors import listed
from sojourn.memory import in_units


@dataclass(frozen=True)
class Job:
    """Nodes that are solved together.

    Attributes
    ----------
    states
        Their joint states. If ``at_least``, the search for them was cut short, and every figure is a floor.
    fastest, slowest
        The greatest total rate out of a state, and the least rate of any jump.
    horizon
        The time that the chain is followed for, the long run apart.
    """

    nodes: tuple[str, ...]
    states: int
    at_least: bool
    fastest: float
    slowest: float
    horizon: float
    method: str
    seconds: float
    bytes: float

    def __str__(self) -> str:
        size = f"{'more than ' * self.at_least}{self.states:,} states of {listed(self.nodes, 6)}"
        if self.at_least:
            return f"{size}; the rest are found when it runs"
        stiffness = f"rates from {self.slowest:.2g} to {self.fastest:.2g}" if self.fastest else "no jumps"
        if self.horizon and self.fastest:
            stiffness += f", up to {self.fastest * self.horizon:.2g} jumps in the time followed"
        return f"{size}; {stiffness}; {self.method}"


@dataclass(frozen=True)
class Plan:
    """``seconds`` and ``bytes`` are rough: within a few times, and without the first compilation of a kernel.

    Attributes
    ----------
    jobs
        The independent parts that the exact engine solves.
    dropped
        The number of nodes that bear on neither the query nor the evidence.
    obstacle
        Why there is no exact answer within memory, or nothing.
    """

    title: str
    engine: str
    jobs: tuple[Job, ...] = ()
    dropped: int = 0
    obstacle: str = ""

    @property
    def seconds(self) -> float:
        """Not a number where the engine works until it meets the tolerance, or has no answer."""
        known = self.jobs or (self.engine == "exact" and not self.obstacle)
        return sum(job.seconds for job in self.jobs) if known else math.nan

    @property
    def bytes(self) -> float:
        return max((job.bytes for job in self.jobs), default=0.0)

    def __str__(self) -> str:
        lines = [f"{self.title} [{self.engine}]"]
        if self.obstacle:
            lines.append(f"No exact answer: {self.obstacle}")
        if self.dropped:
            lines.append(f"{self.dropped:,} node{'s' * (self.dropped > 1)} left out, which cannot change the answer")
        jobs = sorted(self.jobs, key=lambda job: -job.seconds)
        if len(jobs) > 1:
            lines.append(f"{len(jobs):,} independent parts" + ", the costliest first" * (len(jobs) > 3))
        lines += map(str, jobs[:3])
        if jobs:
            floor = "more than" if any(job.at_least for job in jobs) else "about"
            lines.append(f"{floor} {_duration(self.seconds)} and {in_units(max(self.bytes, 1e6))}")
        elif self.engine != "exact":
            lines.append("runs until it meets the tolerance or the time limit")
        return "\n  ".join(lines)


def _duration(seconds: float) -> str:
    if math.isinf(seconds):
        return "for ever (it will be refused)"
    for unit, scale in (("days", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * scale:
            return f"{float(f'{seconds / scale:.2g}'):g} {unit}"
    return f"{max(seconds, 0.01):.1g} s"
