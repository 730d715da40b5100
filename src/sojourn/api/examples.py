"""The example studies that ship with the package."""

from pathlib import Path

from sojourn.api.study import Study
from sojourn.errors import InputError, Place, unknown

FOLDER = Path(__file__).parent.parent / "examples"


def example_names() -> list[str]:
    """The example studies that ship with the package."""
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def tree_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.dft"))


def example(name: str) -> Study:
    """One of the studies in `example_names`."""
    return Study.load(example_path(name))


def example_text(name: str) -> str:
    """An example's file, comments and all."""
    return example_path(name).read_text(encoding="utf-8")


def example_path(name: str) -> Path:
    if name not in (names := example_names() + tree_names()):
        raise InputError.at(Place(), unknown("example", name, names))
    return FOLDER / f"{name}.{'dft' if name in tree_names() else 'yaml'}"
