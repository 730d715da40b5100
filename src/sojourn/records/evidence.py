"""A study's `evidence`, where that is a table."""

from pathlib import Path
from typing import Any

from sojourn.document.item import Item
from sojourn.errors import InputError, listed, unknown
from sojourn.model.reading import Definition
from sojourn.records.layout import LAYOUT_KEYS, Layout
from sojourn.records.reading import read_histories, whole_table


def table_evidence(definition: Definition, time_unit: str, item: Item) -> tuple[list[Item], list[Item]]:
    """The observations and actions of a path, or of a mapping with the path under `table` and the reader's options."""
    fields = item.mapping() if item.is_mapping else {"table": item}
    item.require(fields, "table")
    options: dict[str, Any] = {}
    for key, field in fields.items():
        if key not in (*LAYOUT_KEYS, "table"):
            field.fail(unknown("key", key, ("table", *LAYOUT_KEYS)))
        elif key in ("visits", "left"):
            options[key] = field.holding(field.text().lower()).choice("value", ("true", "false")) == "true"
        elif key == "exact_entry":
            options[key] = {node: [s.text() for s in states.one_or_more()] for node, states in field.mapping().items()}
        else:
            options[key] = [name.text() for name in field.one_or_more()] if key == "noisy" else field.text()
    path = Path(item.file).parent / options.pop("table")
    try:
        return evidence_of(definition, time_unit, path, Layout.of(options), item)
    except InputError as error:
        raise InputError(*(f if f.place.file else type(f)(item.place, f.message) for f in error.faults)) from None


def evidence_of(
    definition: Definition, time_unit: str, source: Any, layout: Layout, item: Item
) -> tuple[list[Item], list[Item]]:
    table = whole_table(source, layout)
    histories = read_histories(table, layout, definition, time_unit, single=True)
    if histories.faults:
        raise InputError(*histories.faults.values())
    if len(histories.names) > 1:
        raise InputError.at(
            table.whole,
            f"evidence is the history of one unit, and this table has {listed(histories.names, 5)}; "
            "answer for each with --records",
        )
    if not histories.names:
        return [], []
    _, evidence, actions = histories.history(0, definition.model, definition.parameters, item.faults)
    if (covariates := histories.covariates).unit.size:
        tables = (rule for node in definition.model.nodes.values() for rule in node.table)
        if drawn := {p for rule in tables for e in rule.expressions for p in e.parameters} & set(covariates.names):
            raise InputError.at(
                table.whole, f"{listed(sorted(drawn))} also decides the state at time 0; give it under 'set', not here"
            )
        first = {name: repr(value) for name, value in zip(covariates.names, covariates.values[0].tolist(), strict=True)}
        actions.insert(0, Item({"at": "0", "set": first, "covariate": "true"}, item.faults, table.file))
    return evidence, actions
