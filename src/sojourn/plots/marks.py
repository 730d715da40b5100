"""Evidence and actions along a time axis: a lane above the plot for each node, and a guide line for each time."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from sojourn.evidence.observations import Interval, Observation, Point, Transition, Window
from sojourn.plots.text import plain
from sojourn.queries.answers import Answer

LANE_POINTS = 11
MAX_LANES = 5
MAX_SPELLED_OUT = 8
"""With more observations than this, the legend names only their kinds."""
MAX_GUIDES = 40


class Kind(NamedTuple):
    name: str
    marker: str
    color: str
    line: str = "none"
    hollow: bool = False


ACTION = Kind("action", "v", "#b2182b")


def kind_of(observation: Observation) -> Kind:
    if isinstance(observation, Transition):
        kind = Kind("jump", "D", "#542788")
    elif isinstance(observation, Window):
        absent = observation.count == "none"
        kind = Kind("no jump", "x", "#542788", ":") if absent else Kind("jump at unknown time", "d", "#542788", "--")
    else:
        assert isinstance(observation, Point | Interval)
        if observation.claim.startswith("is not "):
            kind = Kind("state ruled out", "X", "#8c510a")
        elif observation.claim.startswith("has likelihood "):
            kind = Kind("noisy reading", "s", "#01665e")
        else:
            kind = Kind("state seen", "o", "#222222")
        if isinstance(observation, Interval):
            kind = kind._replace(name=f"{kind.name}, throughout", line="-")
    return kind._replace(name=f"{kind.name}, uncertain", hollow=True) if observation.is_uncertain else kind


def leap_times(answer: Answer) -> list[float]:
    """When a curve may leap: where a node is made or seen to change, and for a filter wherever news arrives."""
    if answer.past:
        return _event_times(answer)
    starts = {(o.node, o.start) for o in answer.observations}
    jumps = (
        o.end
        for o in answer.observations
        if isinstance(o, Transition) or (isinstance(o, Interval) and (o.node, o.end) in starts)
    )
    return sorted({*jumps, *(action.time for action in answer.actions)})


def _event_times(answer: Answer) -> list[float]:
    seen = {time for observation in answer.observations for time in (observation.start, observation.end)}
    return sorted(seen | {action.time for action in answer.actions})


def mark(answer: Answer, ax: Axes, first: float, last: float) -> float:
    """Mark what happens from `first` to `last`. Returns the height that this takes above the axes, in points."""
    seen = sorted((o for o in answer.observations if o.start <= last and o.end >= first), key=lambda o: o.start)
    by_node = len({observation.node for observation in seen}) <= MAX_LANES
    spans: dict[tuple[str | None, Kind, str], list[float]] = defaultdict(list)
    for observation in seen:
        kind = kind_of(observation)
        label = str(observation) if len(seen) <= MAX_SPELLED_OUT else kind.name
        lane = observation.node if by_node else "evidence"
        spans[lane, kind, label] += [max(observation.start, first), min(observation.end, last), np.nan]
    for action in answer.actions:
        if first <= action.time <= last:
            spans[None, ACTION, ACTION.name].append(action.time)

    heights = {lane: LANE_POINTS * (row + 0.7) for row, lane in enumerate(dict.fromkeys(key[0] for key in spans))}
    for (row, kind, label), times in spans.items():
        _draw_spans(ax, times, kind, label, heights[row])
    for row, height in heights.items():
        name = plain("actions" if row is None else row, 14)
        ax.annotate(
            name, (0, 1), (-6, height), "axes fraction", "offset points", ha="right", va="center", size=8, usetex=False
        )
    if len(guides := [time for time in _event_times(answer) if first <= time <= last]) <= MAX_GUIDES:
        for time in guides:
            ax.axvline(time, color="0.85", linewidth=0.7, zorder=0)
    return LANE_POINTS * len(heights)


def _draw_spans(ax: Axes, times: list[float], kind: Kind, label: str, height: float) -> None:
    lane = ax.get_xaxis_transform() + ScaledTranslation(0, height / 72, ax.figure.dpi_scale_trans)
    ax.plot(
        times,
        np.ones(len(times)),
        transform=lane,
        clip_on=False,
        scalex=False,
        scaley=False,
        label=plain(label, 42, lines=2),
        color=kind.color,
        linestyle=kind.line,
        linewidth=1.5,
        marker=kind.marker,
        markersize=5.5,
        markerfacecolor="white" if kind.hollow else kind.color,
    )
