"""What an editor can offer to open and to run."""

from pathlib import Path

from sojourn.api.documents import NET_FILES
from sojourn.engines import choice
from sojourn.files import PathLike, read_bytes
from sojourn.formats import peers

ENGINES = tuple(choice.ENGINES)
STUDY_SUFFIXES = (".yaml", ".yml", ".json")
MODEL_SUFFIXES = (".dft", *NET_FILES)
"""Of the other files that `model` may name."""


def is_study(path: PathLike) -> bool:
    """Whether an existing file is in Sojourn's own format. Other libraries write models in JSON too."""
    return Path(path).suffix.lower() in STUDY_SUFFIXES and not peers.document(read_bytes(path), str(path))
