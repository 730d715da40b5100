"""Every error that Sojourn raises on purpose."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice


@dataclass(frozen=True)
class Place:
    """Where something was written: a file and line if it has them, and the keys that lead to it."""

    file: str = ""
    line: int = 0
    path: str = ""

    def __str__(self) -> str:
        position = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(part for part in (position, self.path) if part)


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with the input."""

    place: Place
    message: str

    def __str__(self) -> str:
        return ": ".join(part for part in (str(self.place), self.message) if part)


class SojournError(Exception):
    """The base of all of Sojourn's errors."""


class InputError(SojournError, ValueError):
    """The model, the evidence or a query is wrong. ``faults`` holds each thing found."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__(*faults)
        self.faults = faults

    @classmethod
    def at(cls, place: Place, message: str) -> "InputError":
        return cls(Fault(place, message))

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class ComputationError(SojournError):
    """The input is valid, but the answer could not be computed to the tolerance or within memory."""


class TooLarge(ComputationError):
    """The states that an exact answer needs do not fit in memory."""


def nearest(word: str, options: Iterable[str]) -> str | None:
    """The option that `word` is probably a misspelling of."""
    folded = {option.casefold(): option for option in options}
    matches = get_close_matches(word.casefold().strip()[:100], folded, n=1)
    return folded[matches[0]] if matches else None


def unknown(what: str, word: str, options: Iterable[str], owner: str = "") -> str:
    """The message for a name that does not exist, with the nearest that does."""
    options = list(options)
    if match := nearest(word, options):
        remedy = f"did you mean '{_visible(match)}'?"
    elif options:
        remedy = f"choose from {listed(options)}"
    else:
        remedy = "none is defined"
    return f"unknown {what} '{_visible(shortened(word))}'{owner and ' of ' + owner}; {remedy}"


def _visible(name: str) -> str:
    """With escapes for what cannot be seen, such as a no-break space, so that two names never look the same."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in name)


def listed(words: Iterable[str], most: int = 12) -> str:
    first = list(islice(words, most + 1))
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


def shortened(text: str, most: int = 80) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."
