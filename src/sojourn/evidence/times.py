"""Reading times, lists and grids of times, and windows."""

import math

import numpy as np

from sojourn.document import schema
from sojourn.document.item import Item, each
from sojourn.model.expressions import Array

MAX_TIMES = 1_000_000
EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])


def read_time(item: Item, infinite: bool = False) -> float:
    if item.is_infinity:
        return math.inf if infinite else item.fail("this time must be finite")
    if (time := item.number()) < 0:
        item.fail(f"the time {item.text()} is negative; the model starts at time 0")
    return abs(time)


def read_times(item: Item, infinite: bool = False) -> Array:
    """One time gives an array with no axis."""
    if item.is_mapping:
        return _grid(item)
    if not item.is_list:
        return np.asarray(read_time(item, infinite))
    if len(item.value) > MAX_TIMES:
        item.fail(f"more than {MAX_TIMES:,} times, which is the limit")
    return np.array(each(lambda entry: read_time(entry, infinite), item.one_or_more()))


def read_window(item: Item, curve: bool = False) -> tuple[float, Array]:
    """The start and the end. A `curve` may have many ends, and inf among them."""
    if not item.is_list or len(item.value) != 2:
        item.fail("expected [start, end]")
    first, second = item.entries()
    start, ends = item.together(
        lambda: read_time(first), lambda: read_times(second, infinite=True) if curve else np.asarray(read_time(second))
    )
    if ends.min() < start:
        item.fail(
            f"the window starts at {shown(start)}, after its end at {shown(ends.min())}; put the earlier time first"
        )
    return start, ends


def shown(time: float) -> str:
    return f"{time:.15g}"


def _grid(item: Item) -> Array:
    fields = item.fields(schema.GRID)
    start, end = each(read_time, (fields["from"], fields["to"]))
    points = fields["points"].number()
    if not points.is_integer() or not (1 if start == end else 2) <= points <= MAX_TIMES:
        fields["points"].fail(f"a grid includes both ends, and has a whole number of points from 2 to {MAX_TIMES:,}")
    times = np.linspace(start, end, int(points))
    times[1:-1] = _as_typed(times[1:-1])
    return np.clip(times, min(start, end), max(start, end))


def _as_typed(times: Array) -> Array:
    """To 15 digits, so that a grid meets an observation or action typed as 0.3, and does not just miss it."""
    if not ((times >= 1e-7) & (times < 1e14)).all():
        return np.array([float(shown(time)) for time in times.tolist()])
    scales = EXACT_POWERS[14 - np.floor(np.log10(times)).astype(int)]
    return np.rint(times * scales) / scales
