"""Users' names in a picture, which stay plain text."""

import textwrap

import matplotlib as mpl

from sojourn.errors import shortened


def plain(text: str, width: int = 60, lines: int = 1) -> str:
    """The text within this room, with nothing that matplotlib would take for markup or that an SVG cannot hold."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in shortened(text, width * lines))
    if lines > 1:
        text = textwrap.fill(text, width)
    if text.startswith("_"):  # A legend leaves such labels out.
        text = " " + text
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text
