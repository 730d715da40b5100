"""The example studies that ship with the package."""

from pathlib import Path

from sojourn.api.study import Study
from sojourn.errors import InputError, Place, unknown

FOLDER = Path(__file__).parent.parent / "examples"


def example_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def example(name: str) -> Study:
    """One of the studies in `example_names`."""
    return Study.load(_path(name))


def example_text(name: str) -> str:
    """An example's file, comments and all."""
    return _path(name).read_text(encoding="utf-8")


def _path(name: str) -> Path:
    if name not in example_names():
        raise InputError.at(Place(), unknown("example", name, example_names()))
    return FOLDER / f"{name}.yaml"
