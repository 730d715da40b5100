"""The derivatives of a circuit's tables, from which paths add up their scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sojourn.engines.sampling import layout
from sojourn.engines.sampling.circuit import Circuit
from sojourn.errors import ComputationError
from sojourn.model.derivatives import rule_slopes
from sojourn.model.expressions import Array
from sojourn.model.nodes import Node, Rule


def slopes_of(circuit: Circuit, names: Sequence[str]) -> tuple[Array, Array]:
    """`Machine.slopes`, with positions among the names for cells, and `Machine.first_slopes`."""
    position = {name: index for index, name in enumerate(names)}
    parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for node in circuit.model.nodes.values() if names else ():
        for cell, name, slopes in _of_node(circuit, node, position):
            rows, first = circuit.rows[cell], circuit.epochs[0][name]
            unset = np.asarray(circuit.grids[cell].parameters[name] == first)
            slopes = np.where(unset[..., None] & ~np.isnan(rows), slopes, 0.0)
            if slopes[rows == 0].any():
                raise ComputationError(
                    f"{name} is {first:g}, where a move of {node.name} that it governs never happens, so no sample "
                    "path can tell its effect; use the exact engine, or give it a value at which the move can happen"
                )
            logs = np.divide(slopes, rows, out=np.zeros(rows.shape), where=slopes != 0)
            if circuit.kinds[cell] == layout.DELAYED:
                logs[..., 0] = slopes.sum(axis=-1)
            entries = np.flatnonzero(logs)
            parts.append((circuit.firsts[cell] + entries, np.full(entries.size, position[name]), logs.flat[entries]))
    entries, positions, values = map(np.concatenate, zip(*parts, strict=True))
    order, records = np.argsort(entries, kind="stable"), np.zeros(entries.size, layout.SLOPE)
    records["cell"], records["value"] = positions[order], values[order]
    return records, np.searchsorted(entries[order], np.arange(circuit.table.size + 1 if names else 0))


def _of_node(circuit: Circuit, node: Node, names: Mapping[str, int]) -> Iterator[tuple[int, str, Array]]:
    """Each cell and parameter, with the derivatives of the probabilities or the rates in the cell's rows."""

    def evaluated(cell: int, rules: Sequence[Rule], is_table: bool) -> dict[str, list[Array]]:
        simpler, columns, parameters = circuit.grids[cell]
        if simpler:
            rules = [
                replace(rule, when=rule.when and simpler[rule.when], values=tuple(simpler[e] for e in rule.values))
                for rule in rules
            ]
        return rule_slopes(rules, is_table, columns, parameters, names)

    number = circuit.number[node.name]
    if (drawn := circuit.starts.get(number)) is not None:
        for name, chances in evaluated(drawn, node.table, True).items():
            yield drawn, name, np.stack(np.broadcast_arrays(*chances), axis=-1)
    rates: dict[str, Array] = {}
    for (source, target), rules in node.rates.items():
        for name, (slope,) in evaluated(number, rules, False).items():
            if name not in rates:
                rates[name] = np.zeros(circuit.rows[number].shape)
            rates[name][..., 1 + target] += np.where(circuit.grids[number].columns[node.name] == source, slope, 0.0)
    yield from ((number, name, slopes) for name, slopes in rates.items())
