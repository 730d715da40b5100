"""The model files of causal-hub and PyCTBN."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from sojourn.document.item import plain
from sojourn.errors import InputError, Place
from sojourn.files import PathLike
from sojourn.formats.plain_ctbn import Family, Plain, plain_of
from sojourn.model.reading import Definition


def document(data: bytes, file: str) -> dict[str, Any] | None:
    """The study that the file stands for, or None if it is not theirs."""
    if b'"catctbn"' not in data and b'"dyn.cims"' not in data:
        return None
    try:
        content = json.loads(data)
    except (ValueError, RecursionError):
        return None
    if isinstance(content, dict) and "cims" not in content:
        return None
    library, read = ("causal-hub", _from_causal_hub) if isinstance(content, dict) else ("PyCTBN", _from_pyctbn)
    try:
        name = content.get("name") if isinstance(content, dict) else None
        return plain({**({"name": name} if name else {}), "nodes": read(content).nodes()})
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError.at(Place(file), f"this is not a whole {library} model: {reason}") from None


def writer(path: PathLike) -> Callable[[Definition, str], str] | None:
    writers: dict[str, Callable[[Definition, str], str]] = {
        ".causalhub.json": partial(_to_causal_hub, "support"),
        ".causalhub4.json": partial(_to_causal_hub, "states"),
        ".pyctbn.json": _to_pyctbn,
    }
    return next((write for ending, write in writers.items() if str(path).lower().endswith(ending)), None)


def _from_causal_hub(content: Mapping[str, Any]) -> Plain:
    key = "support" if "support" in content["cims"][0] else "states"
    states = {name: own for entry in content["cims"] for name, own in entry[key].items()}

    def family(entry: Mapping[str, Any], own_axes: int) -> tuple[str, Family]:
        [(name, own)], given = entry[key].items(), entry[f"conditioning_{key}"]
        axes = [*given.items(), *[(name, own)] * own_axes]
        values = np.reshape(np.array(entry["parameters"], float), [len(listed) for _, listed in axes])
        return name, Family(list(given), values[np.ix_(*([o.index(s) for s in states[n]] for n, o in axes))])

    initial = dict(family(entry, 1) for entry in content["initial_distribution"]["cpds"])
    return Plain(states, dict(family(entry, 2) for entry in content["cims"]), initial)


def _to_causal_hub(key: str, definition: Definition, name: str) -> str:
    """With names and states in alphabetical order, as that library keeps them."""
    network = plain_of(definition, "causal-hub")
    states = {node: sorted(network.states[node]) for node in sorted(network.states)}

    def graph(families: Mapping[str, Family]) -> dict[str, Any]:
        edges = sorted([parent, node] for node, family in families.items() for parent in family.parents)
        return {"labels": list(states), "edges": edges, "type": "digraph"}

    def entries(families: Mapping[str, Family], own_axes: int, kind: str) -> list[dict[str, Any]]:
        listed = []
        for node in states:
            parents, values = families[node]
            values = values[
                np.ix_(*([network.states[n].index(s) for s in states[n]] for n in (*parents, *[node] * own_axes)))
            ]
            sides = {key: {node: states[node]}, f"conditioning_{key}": {parent: states[parent] for parent in parents}}
            listed.append({**sides, "parameters": values.reshape(-1, *values.shape[-own_axes:]).tolist(), "type": kind})
        return listed

    start = {"graph": graph(network.initial), "cpds": entries(network.initial, 1, "catcpd"), "type": "catbn"}
    content = {"initial_distribution": start, "graph": graph(network.intensities)}
    return json.dumps(
        {
            **({"name": name} if name else {}),
            **content,
            "cims": entries(network.intensities, 2, "catcim"),
            "type": "catctbn",
        }
    )


def _from_pyctbn(data_sets: list[Any]) -> Plain:
    if len(data_sets) != 1:
        raise ValueError(f"it holds {len(data_sets)} data sets; keep one")
    [content] = data_sets
    sizes = {variable["Name"]: len(range(variable["Value"])) for variable in content["variables"]}
    intensities = {}
    for node, size in sizes.items():
        parents, matrices = [arc["From"] for arc in content["dyn.str"] if arc["To"] == node], {}
        for setting, rows in content["dyn.cims"][node].items():
            case = dict(part.rsplit("=", 1) for part in setting.split(",")) if parents else {}
            matrices[tuple(int(case[p]) for p in parents)] = [[row[str(j)] for j in range(size)] for row in rows]
        shape = [sizes[parent] for parent in parents]
        values = np.array([matrices[index] for index in np.ndindex(*shape)], float)
        intensities[node] = Family(parents, values.reshape(*shape, size, size))
    return Plain({node: [str(state) for state in range(size)] for node, size in sizes.items()}, intensities, {})


def _to_pyctbn(definition: Definition, _: str) -> str:
    """That format numbers the states, and has no start."""
    network = plain_of(definition, "PyCTBN")
    for node in (node for node in network.states if "," in node or "=" in node):
        raise InputError.at(Place(), f"PyCTBN cannot name a node '{node}'; rename it without ',' and '='")
    network = network._replace(states={node: [str(i) for i in range(len(own))] for node, own in network.states.items()})
    matrices = {
        node: {
            ",".join(map("=".join, case.items())) or node: [dict(enumerate(row)) for row in rows.tolist()]
            for case, rows in network.cases(family)
        }
        for node, family in network.intensities.items()
    }
    arcs = [{"From": parent, "To": node} for node, family in network.intensities.items() for parent in family.parents]
    variables = [{"Name": node, "Value": len(own)} for node, own in network.states.items()]
    return json.dumps([{"dyn.str": arcs, "variables": variables, "dyn.cims": matrices, "samples": []}])
