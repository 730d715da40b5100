"""Small networks whose answers have closed forms."""

from sojourn import Network, delayed, rate


def unit(fails=0.5, repaired=2.0, **more):
    return delayed(["up", "down"], rate("up", "down", fails), rate("down", "up", repaired), **more)


def repairable(fails=0.5, repaired=2.0):
    return Network({"A": unit("lam", "mu")}, parameters={"lam": fails, "mu": repaired})


def stages(rates):
    """One node that passes through the states 0, 1, ... at these rates."""
    return Network({"X": delayed(range(len(rates) + 1), [rate(i, i + 1, r) for i, r in enumerate(rates)])})
