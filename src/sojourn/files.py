"""Bounded reading and atomic writing."""

import os
import shutil
from pathlib import Path

from sojourn.errors import InputError, Place

MAX_FILE_BYTES = 32 * 2**20

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike, named_at: Place | None = None) -> bytes:
    """The file's contents. `named_at` is where another file refers to it."""
    place = named_at or Place()
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError.at(place, f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError.at(place, f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return data


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """Leave either the old file or the whole new one, whatever happens on the way."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if Path(path).exists() and not Path(path).is_file():  # A pipe or a device cannot be replaced.
            Path(path).write_bytes(data)
        else:
            _replace(Path(path).resolve(), data)
    except OSError as error:
        raise InputError.at(Place(), f"cannot write {path}: {error.strerror}") from None


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
