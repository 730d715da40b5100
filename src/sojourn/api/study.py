"""A study: a network, evidence and named queries, as one file holds them."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Self

from sojourn import progress
from sojourn.api.belief import Belief
from sojourn.api.documents import Source, open_study, read_source, study_fields
from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.api.reading import OPTION_KEYS, keyword_options, read_evidence, read_options, read_queries
from sojourn.document.item import Item, collecting, plain
from sojourn.files import PathLike, write_atomically
from sojourn.formats.study import bare, serialised
from sojourn.model.description import section
from sojourn.queries.answers import Answer
from sojourn.queries.plans import Plan


class Study:
    """A checked study, made from a mapping with the keys of a study file, or by `Study.load`.

    Attributes
    ----------
    network : Network
        The model.
    evidence : Evidence
        The observations and the actions.
    """

    def __init__(self, document: Mapping[str, Any], *, path: PathLike = "") -> None:
        """With `path`, the document is read as if that file held it: other files that it names are relative to it."""
        with collecting() as faults:
            item = Item(plain(document), faults, str(path))
            self._read(item, study_fields(item))

    @classmethod
    def load(cls, path: PathLike, *, set: Mapping[str, float | str] | None = None) -> Self:
        """Read a study, a fault tree or a net. `set` gives values to parameters, which win over the file's."""
        study = cls.__new__(cls)
        with collecting() as faults:
            study._read(*open_study(path, faults, set))
        return study

    def _read(self, document: Item, fields: dict[str, Item]) -> None:
        source = read_source(document, fields)
        queries = document.faults.attempt(fields["queries"].mapping) or {} if "queries" in fields else {}
        table = _table(source, fields)
        (self._observations, self._actions), read, _ = document.together(
            lambda: read_evidence(source.definition, document, fields, table=table),
            lambda: read_queries(source.definition, queries.values()),
            lambda: read_options(document, fields),
        )
        self._queries = dict(zip(queries, read, strict=True))
        self._file = document.file
        kept = ("evidence", "actions", "queries", *OPTION_KEYS, "layout")
        self._content = {key: fields[key].value for key in kept if key in fields}
        self.network = Network._of(source)
        lists = []
        for key, items in zip(("evidence", "actions"), table, strict=True):
            lists.append([item.value for item in (*items, *(fields[key].entries() if key in fields else ()))])
            self._content |= {key: lists[-1]} if items else {}
        self.evidence = Evidence(*lists)

    @property
    def queries(self) -> dict[str, Any]:
        """Name to query, as written."""
        return bare(self._content["queries"]) if self._queries else {}

    def belief(self, *, executor: Executor | None = None, **options: Any) -> Belief:
        """The network given the study's evidence. Takes the options of `Network.given`, which win over the study's."""
        with collecting() as faults:
            document = Item(self._content, faults, self._file)
            chosen = read_options(document, document.mapping() | Item(keyword_options(options), faults).mapping())
        problem = self.network._problem._replace(observations=self._observations, actions=self._actions)
        return Belief(problem, self.network.time_unit, replace(chosen, executor=executor))

    def run(self, **options: Any) -> dict[str, Answer]:
        """Answer every query. Takes the options of `belief`."""
        belief = self.belief(**options)
        with progress.shown():
            if not self._queries:
                belief.check()
            belief._expect(list(self._queries.values()))
            return {name: belief._answer(query) for name, query in self._queries.items()}

    def explain(self, **options: Any) -> dict[str, Plan]:
        """What `run` would solve for each query, how, and in about what time and memory."""
        belief = self.belief(**options)
        return {name: belief._plan(query) for name, query in self._queries.items()}

    def describe(self) -> str:
        """The study as understood, in words."""
        model = self.network._source.definition.model
        observations = map(str, sorted(self._observations, key=lambda observation: observation.start))
        actions = (f"at {time:.15g}: {effect.describe(model)}" for time, effect in self._actions)
        queries = (f"{name}: {query.title}" for name, query in self._queries.items())
        sections = section("Evidence", observations), section("Actions", actions), section("Queries", queries)
        return "\n\n".join(filter(None, [self.network.describe(), *sections]))

    def to_dict(self) -> dict[str, Any]:
        """A copy of the study's document with the model written out in it, and every scalar as text."""
        return self.network.to_dict() | bare(self._content)

    def save(self, path: PathLike) -> None:
        """Write the study as one self-contained file (.yaml, .yml or .json), atomically."""
        write_atomically(path, serialised(self.to_dict(), path))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.to_dict(),)

    def _repr_html_(self) -> str:
        from sojourn.plots.display import network_html, positions_in

        return network_html(self.network.svg(positions_in(self._content.get("layout"))), self.describe())

    def __repr__(self) -> str:
        return (
            f"<Study of {self.network!r} with {len(self._observations)} observations and {len(self._queries)} queries>"
        )


def _table(source: Source, fields: dict[str, Item]) -> tuple[list[Item], list[Item]]:
    """If the evidence names a table, take it out of the fields and read its observations and actions."""
    item = fields.get("evidence")
    if item is None or item.is_list or item.is_nothing or (item.is_mapping and "node" in item.value):
        return [], []
    from sojourn.records.evidence import table_evidence

    unit = source.document.get("time_unit", "")
    return item.faults.attempt(table_evidence, source.definition, unit, fields.pop("evidence")) or ([], [])
