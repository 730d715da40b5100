"""The opened folder: the only place where the editor reads and writes."""

import hashlib
import os
import threading
from pathlib import Path
from typing import Any

from sojourn import editing
from sojourn.editor.wire import Refusal

MAX_LISTED = 5000


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        self.identity = _version(os.fsencode(self.root))
        self.saving = threading.Lock()

    def relative(self, message: str) -> str:
        """The message with paths as the user knows them."""
        return message.replace(f"{self.root}{os.sep}", "")

    def locate(self, name: str) -> Path:
        """The path of a name that is relative to the folder, unless it leads out, by a link or otherwise."""
        if "\0" in name or not Path(os.path.realpath(self.root / name)).is_relative_to(self.root):
            raise Refusal(403, f"{name} is outside the opened folder")
        return self.root / name

    def entries(self, name: str, suffixes: tuple[str, ...]) -> dict[str, Any]:
        paths = sorted((p for p in self.locate(name).iterdir() if not p.name.startswith(".")), key=lambda p: p.name)
        inside = [path for path in paths if Path(os.path.realpath(path)).is_relative_to(self.root)]
        folders = [path.name for path in inside if path.is_dir()]
        files = [path.name for path in inside if path.suffix.lower() in suffixes and path.is_file()]
        cut = max(len(folders), len(files)) > MAX_LISTED
        return {"folders": folders[:MAX_LISTED], "files": files[:MAX_LISTED], "cut": cut}

    def read(self, name: str) -> tuple[str, str]:
        """The text, and its version."""
        data = editing.read_bytes(self.locate(name))
        try:
            return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8"), _version(data)
        except UnicodeDecodeError:
            raise Refusal(400, f"{name} is not readable as text; save it as UTF-8") from None

    def version(self, name: str) -> str:
        """Of the contents, since a file's time can stay the same through a change. Empty if there is no file."""
        path = self.locate(name)
        return _version(editing.read_bytes(path)) if path.exists() else ""

    def write(self, name: str, text: str, expected: str) -> str:
        """Replace the file only if it is still at the version that the user saw. Returns the new version."""
        if Path(name).suffix.lower() not in editing.STUDY_SUFFIXES:
            raise Refusal(400, f"the name of a study ends with .yaml, .yml or .json, and {name} does not")
        with self.saving:
            if self.version(name) not in (expected, ""):
                raise Refusal(409, f"{name} has changed on disk" if expected else f"{name} exists already")
            editing.write_atomically(self.locate(name), text)
        return _version(text.encode())


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
