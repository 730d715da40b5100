"""Bounded reading and atomic writing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from sojourn.errors import InputError, Place

MAX_FILE_BYTES = 32 * 2**20
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
"""The start of a cell that a spreadsheet would take for a formula."""

PathLike = str | os.PathLike[str]

_folder: ContextVar[Path | None] = ContextVar("folder", default=None)


@contextmanager
def confined_to(folder: PathLike) -> Iterator[None]:
    """Within the block, refuse to read any file outside this folder, whichever study or link leads there."""
    token = _folder.set(Path(os.path.realpath(folder)))
    try:
        yield
    finally:
        _folder.reset(token)


def permitted(path: PathLike, named_at: Place | None = None) -> PathLike:
    """The path, unless `confined_to` forbids it. The refusal does not tell whether such a file exists."""
    if folder := _folder.get():
        if "\0" in str(path) or not Path(os.path.realpath(path)).is_relative_to(folder):
            raise InputError.at(named_at or Place(), f"{path} is outside the opened folder; copy it into the folder")
        if os.path.exists(path) and not os.path.isfile(path):  # Reading a pipe would never end.
            raise InputError.at(named_at or Place(), f"{path} is not an ordinary file")
    return path


def read_bytes(path: PathLike, named_at: Place | None = None) -> bytes:
    """The file's contents. `named_at` is where another file refers to it."""
    place = named_at or Place()
    permitted(path, place)
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError.at(place, f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError.at(place, f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return data


def write_atomically(path: PathLike, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file to write. Whatever happens on the way, the path holds either the old file or the whole new one."""
    try:
        is_stream = Path(path).exists() and not Path(path).is_file()  # A pipe or a device cannot be replaced.
        with open(path, "wb") if is_stream else _draft(Path(path).resolve()) as file:
            yield file
    except OSError as error:
        raise InputError.at(Place(), f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _draft(target: Path) -> Iterator[IO[bytes]]:
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
