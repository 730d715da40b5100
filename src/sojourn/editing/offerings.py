"""What an editor can offer to open and to run."""

from sojourn.api.documents import NET_FILES
from sojourn.engines import choice

ENGINES = tuple(choice.ENGINES)
MODEL_SUFFIXES = (".dft", *NET_FILES)
"""Of the files besides studies that `model` may name."""
