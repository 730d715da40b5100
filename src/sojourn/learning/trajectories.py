"""Complete records for which there is no model yet: the nodes and their states come from the table."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from sojourn.api.network import Network
from sojourn.document.item import NUMBER
from sojourn.errors import InputError, Place, listed
from sojourn.learning.fitting import sound_histories
from sojourn.learning.paths import complete_paths
from sojourn.records import cells
from sojourn.records.facts import UNKNOWN
from sojourn.records.layout import Layout, folded, named, roles_of, several
from sojourn.records.reading import whole_table
from sojourn.records.tables import Block

MAX_STATES = 200


class CompleteRecords:
    """Changes of every node, read once so that `learn` can be called on them many times.

    Parameters
    ----------
    records
        A path or a DataFrame.
    nodes
        The columns, or in a long table the nodes, to use. By default all.
    time_unit
        A label, by which dates are converted.
    layout
        The options of `read_evidence`.
    """

    def __init__(self, records: Any, *, nodes: Any = None, time_unit: str | None = None, **layout: Any) -> None:
        reading = Layout.of({**layout, "start": "seen"})
        if reading.visits or reading.noisy:
            raise InputError.at(Place(), "structure is learnt from changes, not visits; write a model and use 'fit'")
        table, self.states = _survey(whole_table(records, reading), reading, nodes)
        self.time_unit = time_unit
        anywhere = {n: {"states": s, "initial": dict.fromkeys(s, 1 / len(s))} for n, s in self.states.items()}
        blank = Network(anywhere, time_unit=time_unit)
        histories = sound_histories(blank, table, reading)
        self._notes = histories.notes
        self.paths, complete = complete_paths(blank._source.definition.model, histories)
        if not complete.all():
            raise InputError.at(
                histories.place(int(np.argmin(complete))),
                "this record does not give every node's state from its first row to its last. Complete it, or write a "
                "model and use 'fit', which allows gaps",
            )

    def __repr__(self) -> str:
        return f"<CompleteRecords of {len(self.states)} nodes with {np.count_nonzero(self.paths.mover >= 0):,} jumps>"


def _survey(table: Block, layout: Layout, wanted: Any) -> tuple[Block, dict[str, tuple[str, ...]]]:
    frame, roles = table.frame, roles_of(list(table.frame.columns), layout, None, (), table.whole)
    if roles.node:
        which, texts = cells.coded(frame[roles.node])
        names = _spellings(texts, np.bincount(which))
        which = np.array([names.get(folded(text), "") for text in texts], object)[which]
        holders = [roles.keys[key] for key in ("state", "is", "from", "to", "do") if key in roles.keys]
        columns = {n: pd.concat([frame[h][which == n] for h in holders]) for n in names.values()}
    else:
        columns = {name: frame[column] for name, column in roles.wide.items()}
    if wanted is not None:
        columns = {(name := named("node", text, columns, table.whole)): columns[name] for text in several(wanted)}
        table = table._replace(frame=frame[np.isin(which, ["", *columns])]) if roles.node else table
    states = {}
    for name, column in columns.items():
        codes, texts = cells.coded(column)
        if len(found := _spellings(texts, np.bincount(codes))) > MAX_STATES:
            raise InputError.at(
                table.whole,
                f"'{name}' has {len(found):,} different values ({listed(found, 3)}), too many for a node; choose the "
                "nodes with --node, and the column of units with --id",
            )
        for key in (key for key in found if key.endswith(".") and key[:-1] in found):
            raise InputError.at(
                table.whole,
                f"'{name}' has both '{found[key[:-1]]}' and '{found[key]}'; spell them alike, or rename one",
            )
        listed_order = [str(c) for c in column.cat.categories] if isinstance(column.dtype, pd.CategoricalDtype) else []
        if found:
            rank = {text: i for i, text in enumerate(listed_order)}
            states[name] = tuple(sorted(found.values(), key=lambda text: (rank.get(text, 0), _natural(text))))
    if not states:
        raise InputError.at(table.whole, "the records hold no observations")
    return table, states


def _spellings(texts: list[str], counts: Any) -> dict[str, str]:
    """The commonest spelling of each name. With no model to say otherwise, `none` is a name and `NA` is not."""
    names: dict[str, str] = {}
    for text, _ in Counter(dict(zip(texts, counts.tolist(), strict=True))).most_common():
        if (key := folded(text)) not in (cells.MISSING - {"none", "-"}) | {UNKNOWN}:
            names.setdefault(key, text)
    return {key: names[key] for key in dict.fromkeys(map(folded, texts)) if key in names}


def _natural(text: str) -> list[tuple[float, str]]:
    if NUMBER.fullmatch(text):
        return [(float(text), "")]
    return [(float(part), "") if part.isdecimal() else (np.inf, part.casefold()) for part in re.split(r"(\d+)", text)]
