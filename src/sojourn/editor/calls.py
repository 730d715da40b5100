"""The quick things that the browser asks for. Each public method is a route, and its arguments are the request's."""

import base64
import json
import tempfile
from pathlib import Path
from typing import Any

import sojourn
from sojourn import editing
from sojourn.editor import wire
from sojourn.editor.folder import Folder

Document = dict[str, Any]
Reply = dict[str, Any]

NEW_STUDY = "format: 1\n"
MODEL_KEYS = ("model", "time_unit", "parameters", "nodes", "places", "transitions", "rewards", "set")


class Calls:
    def __init__(self, folder: Folder, file: str, token: str) -> None:
        self._folder = folder
        self._file = file
        self._token = token

    def start(self) -> Reply:
        examples = {name: editing.parse(sojourn.example_text(name)) for name in sojourn.example_names()}
        return {
            "token": self._token,
            "folder": self._folder.root.name,
            "identity": self._folder.identity,
            "file": self._file,
            "examples": [{"name": name, "title": study.get("name", "")} for name, study in examples.items()],
            "engines": list(editing.ENGINES),
        }

    def files(self, folder: str) -> Reply:
        return self._folder.entries(folder, editing.STUDY_SUFFIXES + editing.MODEL_SUFFIXES)

    def open(self, path: str) -> Reply:
        """A model in another format opens as a new study that names it, so that saving never touches it."""
        file = self._folder.locate(path)
        if not path or (not file.exists() and file.suffix.lower() in editing.STUDY_SUFFIXES):
            return {"path": path, "version": "", **self.parse(NEW_STUDY)}
        if not file.exists():
            raise wire.Refusal(404, f"there is no file {path}; the name of a new study ends with .yaml")
        if not editing.is_study(file):
            text = editing.rewritten(NEW_STUDY, {"format": "1", "model": file.name})
            return {"path": Path(path).with_suffix(".yaml").as_posix(), "version": "", **self.parse(text)}
        text, version = self._folder.read(path)
        return {"path": path, "version": version, **self.parse(text if text.strip() else NEW_STUDY)}

    def example(self, name: str) -> Reply:
        return {"path": f"{name}.yaml", "version": "", **self.parse(sojourn.example_text(name))}

    def parse(self, text: str) -> Reply:
        try:
            return {"text": text, "document": wire.ordered(editing.parse(text)), "faults": []}
        except sojourn.InputError as error:
            return {"text": text, "document": None, "faults": wire.faults(error)}

    def text(self, text: str, document: Document) -> Reply:
        return {"text": editing.rewritten(text, document)}

    def save(self, path: str, version: str, text: str, document: Document | None) -> Reply:
        """With no document the text is saved as it is, since even a text with faults is the user's work."""
        if document is not None:
            wants_json = path.lower().endswith(".json") and not text.lstrip().startswith("{")
            text = (
                json.dumps(document, indent=1, ensure_ascii=False) if wants_json else editing.rewritten(text, document)
            )
        return {"text": text, "version": self._folder.write(path, text, version)}

    def versions(self, path: str, linked: list[str]) -> Reply:
        """Of the study, and of the files that it names. Why one of those cannot be read is for `check` to say."""

        def stamp(name: str) -> str:
            try:
                return str(self._folder.locate(str(Path(path).parent / name)).stat().st_mtime_ns)
            except (wire.Refusal, OSError):
                return ""

        return {"version": self._folder.version(path) if path else "", "linked": " ".join(map(stamp, linked))}

    def check(self, path: str, document: Document) -> Reply:
        """The faults, the arcs, and what the files that the study names hold."""
        file = str(self._folder.locate(path or "study.yaml"))

        def read(*keys: str) -> sojourn.Study | None:
            try:
                return sojourn.Study({key: document[key] for key in keys if key in document}, path=file)
            except sojourn.SojournError:
                return None

        try:
            study: sojourn.Study | None = sojourn.Study(document, path=file)
            faults = []
        except sojourn.SojournError as error:
            study, faults = None, wire.faults(error, file)
        model = table = None
        if "model" in document and (linked := study or read(*MODEL_KEYS) or read("model")):
            model = linked.network.to_dict()
        if isinstance(document.get("evidence"), str | dict):  # Read apart from any actions that are the study's own.
            tabled = ("actions" not in document and study) or read(*MODEL_KEYS, "evidence")
            table = tabled.evidence.to_dict() if tabled else None
        return {
            "faults": [{**fault, "message": self._folder.relative(fault["message"])} for fault in faults],
            "notes": study.network.notes if study else [],
            "model": wire.ordered(model),
            "table": wire.ordered(table),
            "parents": wire.ordered(editing.mentions(model or document)),
            "states": wire.ordered(editing.states_of(model or document)),
        }

    def rename(self, text: str, document: Document, kind: str, old: str, new: str, node: str) -> Reply:
        changed = editing.renamed(document, kind, old, new, node)
        text = editing.rewritten(editing.rewritten(text, document), changed, (old, new))
        return {"text": text, "document": wire.ordered(changed)}

    def grid(self, document: Document, node: str) -> Reply:
        return editing.grid(document, node)

    def arrange(self, sizes: dict[str, list[float]], arcs: list[list[str]]) -> Reply:
        boxes = {name: (width, height) for name, (width, height) in sizes.items()}
        return {"positions": wire.ordered(editing.arranged(boxes, [(a, b) for a, b in arcs]))}

    def table(self, model: Document, name: str, content: str, layout: Document) -> Reply:
        """The observations in a table that the user chose in the browser. `content` is in base 64."""
        with tempfile.TemporaryDirectory() as scratch, editing.confined_to(scratch):
            folder = Folder(Path(scratch))
            folder.locate(name).write_bytes(base64.b64decode(content))
            try:
                study = sojourn.Study({**model, "evidence": {**layout, "table": name}}, path=folder.root / "study.yaml")
            except sojourn.InputError as error:
                raise wire.Refusal(400, folder.relative(str(error))) from None
        return {"table": wire.ordered(study.evidence.to_dict())}
