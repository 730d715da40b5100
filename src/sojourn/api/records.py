"""Tables of records, as users read them."""

from typing import Any

from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.document.item import Item, collecting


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
