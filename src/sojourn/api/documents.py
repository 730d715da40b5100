"""From a file to the model that it holds or names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sojourn.document import schema, yaml
from sojourn.document.item import Faults, Item, plain
from sojourn.errors import InputError, Place
from sojourn.files import PathLike, read_bytes
from sojourn.formats import peers
from sojourn.model.checks import check_values
from sojourn.model.reading import Definition, read_model, with_rewards
from sojourn.petri.reading import NET_KEYS, NetDocument, read_net_model

MAX_MODEL_LINKS = 8
MODEL_KEYS = ("parameters", "nodes", *NET_KEYS, "rewards")
NET_FILES = (".net", ".pnpro", ".pnml")
LABEL_KEYS = ("name", "time_unit")


class Source(NamedTuple):
    """A model with the document that would make it again."""

    definition: Definition
    document: dict[str, Any]


def is_fault_tree(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".dft"


def open_document(path: PathLike, faults: Faults, named_at: Place | None = None, settings: Item | None = None) -> Item:
    """`settings` will be applied to the model later. A fault tree needs them now for parameters that it leaves open."""
    if is_fault_tree(path):
        from sojourn.formats.galileo import read_tree
        from sojourn.formats.galileo_nodes import as_document

        return Item(as_document(read_tree(path, faults, named_at, settings)), faults, str(path))
    if Path(path).suffix.lower() in NET_FILES:
        from sojourn.formats.nets import read_any_net

        return Item(NetDocument(read_any_net(path, named_at)), faults, str(path))
    if Path(path).suffix.lower() in (".sm", ".prism"):
        message = "PRISM files are written, but not read; use the model that this one was converted from"
        raise InputError.at(named_at or Place(str(path)), message)
    data = read_bytes(path, named_at)
    return Item(peers.document(data, str(path)) or yaml.parse(data, str(path), faults.add), faults, str(path))


def open_study(path: PathLike, faults: Faults, values: Mapping[str, Any] | None) -> tuple[Item, dict[str, Item]]:
    """A file and its fields, with `values` of parameters added to those that it sets itself."""
    settings = Item(plain(values or {}), faults, path="set")
    document = open_document(path, faults, None, settings)
    fields = study_fields(document)
    if settings.mapping():
        own = fields.get("set", settings)
        fields["set"] = own.holding((own.value if own.mapping() else {}) | settings.value)
    return document, fields


def study_fields(document: Item) -> dict[str, Item]:
    # The version comes first: a later format may have keys that would only be noise as faults here.
    if (version := document.mapping().get("format")) and version.number() != schema.FORMAT_VERSION:
        remedy = "upgrade Sojourn" if version.number() > schema.FORMAT_VERSION else "correct it"
        version.fail(
            f"this is format {version.text()}, and this version reads format {schema.FORMAT_VERSION}; {remedy}"
        )
    return document.fields(schema.STUDY)


def read_source(document: Item, fields: Mapping[str, Item], links: int = 0) -> Source:
    labels = {key: fields[key].text() for key in LABEL_KEYS if key in fields}
    if "model" in fields:
        held = "does not go with 'model', which holds it; change parameter values with 'set'"
        document.forbid(fields, MODEL_KEYS[:-1], held)
        definition, content = _linked(fields["model"], fields.get("set"), links)
        if "rewards" in fields and "rewards" not in content:
            definition = with_rewards(definition, fields["rewards"])  # Trees and nets have no room for them.
            content = {**content, "rewards": fields["rewards"].value}
        else:
            document.forbid(fields, ["rewards"], held)
        if labels.get("time_unit", unit := content.get("time_unit")) != unit and unit:
            fields["time_unit"].report(
                f"the model's time unit is '{unit}', and no times are converted; use that, or leave this out"
            )
    else:
        is_net = not fields.keys().isdisjoint(NET_KEYS)
        document.exactly_one(fields, "nodes", "places" if is_net else "model")
        definition = (read_net_model if is_net else read_model)(document, fields)
        content = {key: fields[key].value for key in MODEL_KEYS if key in fields}
    source = Source(definition, {**labels, **content, **labels})
    return document.faults.attempt(with_settings, source, fields["set"]) or source if "set" in fields else source


def with_settings(source: Source, item: Item) -> Source:
    definition, content = source
    if not (settings := definition.scope.settings(item)):
        return source
    parameters = definition.parameters.replacing(settings)
    if parameters.keys() >= set(definition.scope.parameters):
        check_values(definition.model, parameters, item.faults, settings)
    return Source(
        definition._replace(parameters=parameters), {**content, "parameters": {**content["parameters"], **item.value}}
    )


def _linked(item: Item, settings: Item | None, links: int) -> Source:
    if links >= MAX_MODEL_LINKS:
        item.fail(f"'model' leads through more than {MAX_MODEL_LINKS} files; do they name one another?")
    document = open_document(Path(item.file).parent / item.text(), item.faults, item.place, settings)
    return read_source(document, study_fields(document), links + 1)
