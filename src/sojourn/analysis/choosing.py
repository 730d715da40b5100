"""What an analysis is about: a study, and some of its queries."""

from collections.abc import Mapping, Sequence
from typing import Any

from sojourn.api.network import Network
from sojourn.api.study import Study
from sojourn.errors import InputError, Place, unknown

Queries = str | Sequence[str] | Mapping[str, Mapping[str, Any]] | None
"""Names of a study's queries, or new queries by name."""


def chosen(subject: Study | Network, queries: Queries) -> tuple[Study, list[str]]:
    """The study, and the names of the queries: with none given, all."""
    if not isinstance(subject, Study | Network):
        raise TypeError(f"expected a Study, such as Study.load gives, or a Network, not {type(subject).__name__}")
    if isinstance(queries, Mapping):
        subject = Study({**subject.to_dict(), "queries": queries})
    if isinstance(subject, Network):
        raise TypeError("a network has no queries; give some by name, as in query={'life': {'time_until': ...}}")
    known, place = list(subject._queries), Place(subject._file)
    if not known:
        remedy = "add one under 'queries', or write a study that has some and names this file as its 'model'"
        raise InputError.at(place, f"the study has no queries; {remedy}")
    names = [queries] if isinstance(queries, str) else list(queries or known)
    for name in names:
        if name not in known:
            raise InputError.at(place, unknown("query", name, known))
    return subject, list(dict.fromkeys(names))
