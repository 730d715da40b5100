"""Answers and networks as fragments of a web page, for notebooks and reports."""

import base64
import html
import io
import math
from typing import Any

from sojourn.queries.answers import Answer

MAX_OPEN_ROWS = 8


def image(svg: str, description: str) -> str:
    """As an image and not inline, so that nothing in a drawing can run or clash with the page."""
    source = base64.b64encode(svg.encode()).decode()
    return f'<img alt="{html.escape(description)}" style="max-width:100%" src="data:image/svg+xml;base64,{source}">'


def folded(summary: str, content: str) -> str:
    return f"<details><summary>{html.escape(summary)}</summary>{content}</details>"


def network_html(svg: str, description: str) -> str:
    return image(svg, "The network") + folded("In words", f"<pre>{html.escape(description)}</pre>")


def answer_html(answer: Answer, tables: str) -> str:
    """A single number needs no picture, and a long table is folded under its picture."""
    if not answer.axes:
        return tables
    from matplotlib.figure import Figure

    from sojourn.plots.answers import WIDTH, draw, height

    figure, svg = Figure(figsize=(WIDTH, height(answer)), layout="constrained"), io.StringIO()
    draw(answer, figure.subplots())
    figure.set_layout_engine(None)  # Cropping to what was drawn takes half as long as fitting it to the page.
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(svg, format="svg", metadata=metadata, bbox_inches=figure.get_tightbbox().padded(0.05))
    long = answer.value.size > MAX_OPEN_ROWS
    return image(svg.getvalue(), answer.title) + (folded("As a table", tables) if long else tables)


def positions_in(layout: Any) -> dict[str, tuple[float, float]]:
    """Those of a study's `layout`. It has no meaning, so one that cannot be read is no fault."""
    try:
        positions = {name: (float(x), float(y)) for name, (x, y) in layout["positions"].items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}
    return {name: point for name, point in positions.items() if math.isfinite(sum(point))}
