"""Tables of records, as users read them."""

from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.api.study import Study
from sojourn.document.item import Item, collecting

if TYPE_CHECKING:
    import pandas as pd


def read_evidence(network: Network, records: Any, **layout: Any) -> Evidence:
    """One unit's observations and actions, from a path or a DataFrame.

    Parameters
    ----------
    time, id
        The columns of times and of the unit's name.
    visits
        Whether nothing is known between rows. By default rows are changes, seen as they happen.
    exact_entry
        Node to the states whose entry a visit times exactly, such as ``{"state": "dead"}``.
    noisy
        Immediate nodes that are drawn afresh at each reading.
    start
        ``"seen"`` starts nodes in the states seen at time 0, even if the model never starts there.
    origin
        The time or date of time 0, a column that holds it, or ``"first"``.
    left, decimal, dates, sheet
        Rows hold the state left; ``"."`` or ``","``; ``"dmy"`` or ``"mdy"``; the sheet of a workbook.
    """
    from sojourn.records.evidence import evidence_of
    from sojourn.records.layout import Layout

    with collecting() as faults:
        read = evidence_of(network._source.definition, network.time_unit, records, Layout.of(layout), Item("", faults))
    return Evidence(*([item.value for item in items] for items in read))


def run_fleet(
    study: Study, records: Any, *, relative: bool = False, executor: Executor | None = None, **options: Any
) -> "pd.DataFrame":
    """Answer the study's queries for every unit of the records, each from its own history.

    The table has a row for each number. Where a unit has no answer, its ``fault`` says why.

    Parameters
    ----------
    relative
        Count the queries' times from each unit's last row.
    executor
        Any ``concurrent.futures.Executor``. Threads by default.
    options
        Those of `read_evidence` and of `Network.given`.
    """
    import pandas as pd

    from sojourn.api.fleet import fleet_tables

    table = pd.concat(fleet_tables(study, records, relative, executor, options), ignore_index=True)
    return table.astype({name: str for name in table if table[name].dtype != float})
