"""The rows that topics yield, and the usual ways to make one."""

from dataclasses import dataclass

from harness import storm
from harness.measuring import Measurement, measure, warm


@dataclass(frozen=True)
class Target:
    """Every bound that is given must hold. The ratio is the peer's time over ours."""

    ratio: float | None = None
    seconds: float | None = None
    peak_bytes: float | None = None
    memory_share: float | None = None
    """Of the peer's peak."""
    slowdown: float | None = None
    """Our time over the peer's, where the peer is a smaller job of our own."""


@dataclass(frozen=True)
class Row:
    what: str
    ours: Measurement
    target: Target = Target()
    peer: Measurement | None = None
    peer_name: str = ""
    agrees: bool = True

    @property
    def ratio(self):
        return self.peer.seconds / self.ours.seconds if self.peer and self.peer.seconds and self.ours.seconds else None

    @property
    def is_faulty(self):
        return bool(self.ours.failure) or not self.agrees

    @property
    def verdict(self):
        target, ours = self.target, self.ours
        if self.is_faulty:
            return "**failed**" if self.agrees else "**answers differ**"
        if (target.ratio or target.slowdown or target.memory_share) and not self.ratio:
            return "not compared"
        misses = [
            target.ratio and self.ratio < target.ratio,
            target.slowdown and 1 / self.ratio > target.slowdown,
            target.seconds and ours.seconds > target.seconds,
            target.peak_bytes and ours.peak_bytes > target.peak_bytes,
            target.memory_share and ours.peak_bytes > target.memory_share * self.peer.peak_bytes,
        ]
        return "**missed**" if any(misses) else "" if target == Target() else "met"


def measure_study(study, repeats=3):
    """From the document to every answer, with nothing kept from one run to the next."""
    return measure(_solve, study, repeats)


def alone(what, study, **target):
    return Row(what, measure_study(study), Target(**target))


def beside_storm(what, study, **target):
    ours, theirs = measure_study(study), storm.measure_storm(study)
    agrees = bool(ours.failure or theirs.failure) or storm.agrees(ours.answer, theirs.answer)
    return Row(what, ours, Target(**target), theirs, "Storm", agrees)


def beside_smaller(what, study, smaller_name, smaller, **target):
    return Row(what, measure_study(study), Target(**target), measure_study(smaller), smaller_name)


def _solve(study, repeats):
    import sojourn

    return warm(lambda: [answer.value for answer in sojourn.Study(study).run().values()], repeats)
