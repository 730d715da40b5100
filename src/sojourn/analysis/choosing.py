"""Picking among a study's queries."""

from collections.abc import Sequence

from sojourn.api.study import Study
from sojourn.errors import InputError, Place, unknown


def chosen_queries(study: Study, names: str | Sequence[str] | None) -> list[str]:
    """Those named, or with none named all."""
    known, place = list(study._queries), Place(study._file)
    if not known:
        raise InputError.at(place, "the study has no queries; add one under 'queries'")
    chosen = [names] if isinstance(names, str) else list(names or known)
    for name in chosen:
        if name not in known:
            raise InputError.at(place, unknown("query", name, known))
    return list(dict.fromkeys(chosen))
