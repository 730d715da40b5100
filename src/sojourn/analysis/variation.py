"""How a sweep varies one parameter: over a list of values, or by drawing from a distribution."""

import math
import re
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from sojourn.document.item import Item, each, plain
from sojourn.errors import listed, unknown
from sojourn.model.expressions import Array

Draw = Callable[[np.random.Generator, int], Array]

MAX_RUNS = 10**7
Z95 = NormalDist().inv_cdf(0.95)
ARGUMENTS = {
    "lognormal": ("error_factor", "median", "mean"),
    "gamma": ("shape", "rate", "mean"),
    "beta": ("a", "b"),
    "uniform": ("low", "high"),
    "loguniform": ("low", "high"),
}
FORMS = "a list such as 1,2,5, a grid such as 0:10:11 or 1e-6:1e-3:4:log, or a law such as lognormal(error_factor=3)"


def read_variation(given: Any, current: float, item: Item) -> Array | Draw:
    """`current` is the model's own value, and `item` the place to blame."""
    if hasattr(given, "rvs"):
        return lambda rng, count: given.rvs(size=count, random_state=rng)
    if not isinstance(given, str):
        return np.array(each(Item.number, item.holding(plain(given)).one_or_more()))
    if call := re.fullmatch(r"\s*([\w-]+)\s*\((.*)\)\s*", given):
        law = item.holding(call[1].replace("-", "").lower()).choice("distribution", ARGUMENTS)
        return _law(law, _arguments(law, call[2], item), current, item)
    if ":" in given:
        return _grid(given.split(":"), item)
    if not re.match(r"\s*[-+.\d]", given):
        item.fail(f"expected {FORMS}")
    return np.array([item.holding(part).number() for part in given.split(",")])


def _grid(parts: list[str], item: Item) -> Array:
    if len(parts) < 3 or [part.strip() for part in parts[3:]] not in ([], ["log"]):
        item.fail(f"expected {FORMS}")
    first, last, points = (item.holding(part).number() for part in parts[:3])
    if not (points.is_integer() and 2 <= points <= MAX_RUNS):
        item.fail(f"a grid has a whole number of points, from 2 to {MAX_RUNS:,}, not {parts[2]}")
    if parts[3:] and min(first, last) <= 0:
        item.fail("the ends of a logarithmic grid must be above 0")
    return np.geomspace(first, last, int(points)) if parts[3:] else np.linspace(first, last, int(points))


def _arguments(law: str, text: str, item: Item) -> dict[str, float]:
    """Only two ends or two shapes may go unnamed, since the others have no order that everyone agrees on."""
    names, found = ARGUMENTS[law], dict[str, float]()
    for position, part in enumerate(text.split(",") if text.strip() else ()):
        key, _, value = part.rpartition("=")
        if not key and (len(names) != 2 or position >= 2):
            item.fail(f"name the arguments of {law}, which are {listed(names)}")
        if (key := key.strip() or names[position]) not in names:
            item.fail(unknown("argument", key, names, law))
        if key in found:
            item.fail(f"'{key}' is given twice")
        found[key] = item.holding(value).number()
    return found


def _law(law: str, given: dict[str, float], current: float, item: Item) -> Draw:
    first, *others = ARGUMENTS[law]
    for name in (first, *others) if len(others) == 1 else (first,):
        if name not in given:
            item.fail(f"{law} needs '{name}'")
    if len(others) == 2 and len(given) == 3:
        item.fail(f"give only one of '{others[0]}' and '{others[1]}'")
    if len(given) == 1:
        given = {**given, "median" if law == "lognormal" else "mean": current}
    for name, value in given.items():
        if law != "uniform" and value <= 0:
            item.fail(f"the '{name}' of {law} must be above 0, not {value:g}")
    if "low" in given and given["low"] > given["high"]:
        item.fail("'low' is above 'high'")
    if given.get("error_factor", 1) < 1:
        item.fail("an error factor is the 95th percentile over the median, so it is at least 1")

    def draw(rng: np.random.Generator, count: int) -> Array:
        if law == "lognormal":
            sigma = math.log(given["error_factor"]) / Z95
            median = given.get("median") or given["mean"] * math.exp(-(sigma**2) / 2)
            return median * rng.lognormal(0.0, sigma, count)
        if law == "gamma":
            return rng.gamma(
                given["shape"], 1 / given["rate"] if "rate" in given else given["mean"] / given["shape"], count
            )
        if law == "beta":
            return rng.beta(given["a"], given["b"], count)
        if law == "uniform":
            return rng.uniform(given["low"], given["high"], count)
        return np.exp(rng.uniform(math.log(given["low"]), math.log(given["high"]), count))

    return draw
