"""All the answers of a study in one picture file."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from sojourn.errors import InputError, Place
from sojourn.files import PathLike, write_atomically
from sojourn.plots.answers import WIDTH, draw, height
from sojourn.queries.answers import Answer

FORMATS = ("png", "svg", "pdf")
MAX_PANELS = 50
DOTS_PER_INCH = 130


def figure_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower().removeprefix(".")) not in FORMATS:
        raise InputError.at(Place(), f"cannot tell the format of {path} from its name; end it with .png, .svg or .pdf")
    return suffix


def save_figure(answers: Mapping[str, Answer], path: PathLike) -> None:
    save_panels([(height(answer), partial(draw, answer, name=name)) for name, answer in answers.items()], path)


def save_panels(drawings: Sequence[tuple[float, Callable[[Axes], object]]], path: PathLike) -> None:
    """Write a panel of the given height for each, atomically. This does not use pyplot, so it needs no display."""
    file_format = figure_format(path)
    if not 0 < len(drawings) <= MAX_PANELS:
        raise InputError.at(
            Place(), f"a picture holds 1 to {MAX_PANELS} answers, not {len(drawings)}; split the queries among studies"
        )
    heights = [inches for inches, _ in drawings]
    figure = Figure(figsize=(WIDTH, sum(heights)), layout=ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.1))
    panels = figure.subfigures(len(drawings), squeeze=False, height_ratios=heights)
    for panel, (_, drawing) in zip(panels.flat, drawings, strict=True):
        drawing(panel.subplots())
    picture = io.BytesIO()
    figure.savefig(picture, format=file_format, dpi=DOTS_PER_INCH)
    write_atomically(path, picture.getvalue())
