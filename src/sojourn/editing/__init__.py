"""Working on a study as its author wrote it, valid or not: what the editor needs besides answers."""

from sojourn.editing.arranging import arranged
from sojourn.editing.grids import grid
from sojourn.editing.offerings import ENGINES, MODEL_SUFFIXES, STUDY_SUFFIXES, is_study
from sojourn.editing.references import mentions, renamed, states_of
from sojourn.editing.rewriting import parse, rewritten
from sojourn.files import confined_to, read_bytes, write_atomically
from sojourn.progress import watching

__all__ = [
    "ENGINES",
    "MODEL_SUFFIXES",
    "STUDY_SUFFIXES",
    "arranged",
    "confined_to",
    "grid",
    "is_study",
    "mentions",
    "parse",
    "read_bytes",
    "renamed",
    "rewritten",
    "states_of",
    "watching",
    "write_atomically",
]
