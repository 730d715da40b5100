"""A whole network from complete trajectories: its arcs, its rates and its tables."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from sojourn.api.builders import Entry, case, rate
from sojourn.api.network import Network
from sojourn.errors import InputError, Place, listed, unknown
from sojourn.files import PathLike
from sojourn.learning.counts import Counts, Family, codes
from sojourn.learning.structure import MAX_FAMILY_CELLS, SCORES, by_score, by_tests
from sojourn.learning.trajectories import CompleteRecords
from sojourn.model.expressions import quoted
from sojourn.records.columns import starts
from sojourn.records.layout import named

METHODS = (*SCORES, "tests")
ANY = "*"
Arcs = Iterable[tuple[str, str]]


class Learned:
    """The result of `learn`.

    Attributes
    ----------
    parents : dict
        Those of each node.
    arcs : list
        Pairs of a parent and a child.
    intensities : dict
        For each node that changes, its rates by the parents' joint state (last parent fastest), source and target.
    rates : DataFrame
        Each rate with its jumps, time at risk, standard error and interval.
    """

    def __init__(
        self,
        records: CompleteRecords,
        counts: Counts,
        parents: Mapping[str, Sequence[str]],
        prior: tuple[float, float] | None,
        level: float,
    ) -> None:
        self._records, self._prior, self._level = records, prior, level
        self.parents = {node: list(own) for node, own in parents.items()}
        self.arcs = [(parent, node) for node, own in parents.items() for parent in own]
        self._families = {n: counts.family(n, own) for n, own in parents.items() if counts.jumps[n][1].size}
        self.intensities = {node: self._believed(family).rates() for node, family in self._families.items()}

    def _believed(self, family: Family) -> Family:
        """With the prior's data added, for the jumps that the records show at all."""
        jumps, time = self._prior or (0.0, 0.0)
        return Family(family.times + time, family.jumps + jumps * family.jumps.any(axis=0))

    def _conditions(self, parents: Sequence[str]) -> list[str]:
        tests = ([f"{quoted(name)} == {quoted(state)}" for state in self._records.states[name]] for name in parents)
        return [" and ".join(parts) for parts in product(*tests)]

    @cached_property
    def rates(self) -> pd.DataFrame:
        """Intervals are exact for a Poisson count or, under a prior, those of the gamma posterior."""
        parts, tail = [], (1 - self._level) / 2
        for node, family in self._families.items():
            jumps, times, believed = family.jumps, family.times * family.timed, self._believed(family)
            given, source, target = where = np.nonzero(np.broadcast_to(jumps.sum(axis=0), jumps.shape))
            states, conditions = np.array(self._records.states[node]), np.array(self._conditions(self.parents[node]))
            shape, time = believed.jumps[where], np.where(believed.timed, believed.times, np.nan)[given, source]
            columns = {"node": node, "when": conditions[given], "from": states[source], "to": states[target]}
            columns |= {"jumps": jumps[where].astype(int), "time": times[given, source]}
            columns |= {
                "rate": self.intensities[node][where],
                "error": np.sqrt(np.where(shape > 0, shape, np.nan)) / time,
            }
            columns["low"] = np.nan_to_num(gammaincinv(shape, tail)) / time
            columns["high"] = gammaincinv(shape + (not self._prior), 1 - tail) / time
            parts.append(pd.DataFrame(columns))
        return pd.concat(parts, ignore_index=True)

    @property
    def notes(self) -> list[str]:
        """Doubts about the records, and what they could not identify."""
        unseen = self.rates[self.rates["time"] == 0].drop_duplicates(["node", "when", "from"])
        stands = "the prior" if self._prior else "the rates over all states of its parents"
        return [*self._records._notes] + [
            f"{node} spent no time in {source}{when and ' when ' + when}, so its rates there are not identified"
            + f"; they are {stands}." * bool(when or self._prior)
            for node, when, source in unseen[["node", "when", "from"]].to_numpy().tolist()
        ]

    @cached_property
    def network(self) -> Network:
        """The nodes with their rates, and their states at time 0 as the units' first rows show them."""
        nodes: dict[str, Entry] = {}
        for node, states in self._records.states.items():
            parents = self.parents[node]
            if node not in self.intensities:
                nodes[node] = {"states": states, "table": self._table(node, parents)}
                continue
            intensities, conditions = self.intensities[node], self._conditions(parents)
            rules = [
                rate(
                    states[source],
                    states[target],
                    float(intensities[given, source, target]),
                    when=conditions[given] or None,
                )
                for source, target, given in np.argwhere(intensities.transpose(1, 2, 0)).tolist()
            ]
            nodes[node] = {"states": states, "initial": self._table(node, [])[0]["is"], "rates": rules}
        return Network(nodes, time_unit=self._records.time_unit)

    def _table(self, node: str, parents: Sequence[str]) -> list[Entry]:
        """From the units' first rows. A prior adds its jumps to the count of each state."""
        paths, states = self._records.paths, self._records.states
        first, sizes = starts(paths.unit), {name: len(states[name]) for name in (*parents, node)}
        cells = codes({name: paths.columns[name][first] for name in sizes}, sizes, list(sizes), int(first.sum()))
        seen = np.bincount(cells, minlength=math.prod(sizes.values())).reshape(-1, sizes[node])
        counts = seen + (self._prior[0] if self._prior else 0.0)
        counts = np.where(counts.any(axis=1, keepdims=True), counts, counts.sum(axis=0))
        return [
            case({state: share for state, share in zip(states[node], row, strict=True) if share}, when=when or None)
            for when, row in zip(self._conditions(parents), (counts.T / counts.sum(axis=1)).T.tolist(), strict=True)
        ]

    def to_json(self) -> dict[str, Any]:
        """As ``sojourn learn --json`` prints it, with null for what cannot be given."""
        rates = self.rates.astype(object).where(self.rates.notna(), None).to_dict("records")
        return {"arcs": self.arcs, "rates": rates, "notes": self.notes}

    def save(self, path: PathLike) -> None:
        """Write the network, as `Network.save` does."""
        self.network.save(path)

    def __repr__(self) -> str:
        arcs = listed(f"{parent} -> {child}" for parent, child in self.arcs)
        return f"<Learned network of {len(self.parents)} nodes: {arcs or 'no arcs'}>"


def learn(
    records: Any,
    *,
    arcs: Arcs | None = None,
    method: str = "bic",
    required: Arcs = (),
    forbidden: Arcs = (),
    max_parents: int | None = None,
    significance: float = 1e-3,
    prior: tuple[float, float] | None = None,
    level: float = 0.95,
    **layout: Any,
) -> Learned:
    """Learn a network from complete records. A node that never changes, such as a class, becomes an immediate node.

    Parameters
    ----------
    records
        A path, a DataFrame or `CompleteRecords`, whose options `layout` takes.
    arcs
        Pairs of parent and child, if the structure is known. Then only the rates and tables are learnt.
    method
        ``"bic"`` or ``"bayes"`` for a score, or ``"tests"`` for independence tests at this `significance`.
    required, forbidden
        Arcs. ``"*"`` stands for every other node.
    max_parents
        Of any one node.
    level
        Of the intervals in `Learned.rates`.
    prior
        Imagined jumps and time, added to those of every rate. The rates are then posterior means.
    """
    if method not in METHODS:
        raise InputError.at(Place(), unknown("method", method, METHODS))
    if not (0 < significance < 1 and 0 < level < 1):
        raise InputError.at(Place(), "'significance' and 'level' are probabilities, above 0 and below 1")
    if prior is not None and not (len(prior) == 2 and all(0 < part < math.inf for part in prior)):
        raise InputError.at(Place(), "the prior is a positive number of jumps and a positive time, such as (1, 100)")
    if isinstance(records, CompleteRecords) and layout:
        raise TypeError(f"these records are already read, so {listed(layout)} cannot apply")
    records = records if isinstance(records, CompleteRecords) else CompleteRecords(records, **layout)
    sizes = {node: len(states) for node, states in records.states.items()}
    counts = Counts(records.paths, sizes)
    if not (changing := {node for node in sizes if counts.jumps[node][1].size}):
        raise InputError.at(Place(), "no node ever changes in these records, so there are no rates to learn")
    needed, banned = _arcs([*(arcs or ()), *required], sizes, changing), _arcs(forbidden, sizes, changing)
    for parent, child in sorted(needed):
        if (parent, child) in banned:
            raise InputError.at(Place(), f"the arc {parent} -> {child} is both required and forbidden")
        if parent in changing and child not in changing:
            raise InputError.at(Place(), f"{child} never changes, so {parent}, which does, cannot be its parent")

    parents, most = {}, math.inf if max_parents is None else max_parents
    for node in sizes:
        chosen = frozenset(parent for parent, child in needed if child == node)
        if math.prod(sizes[name] for name in chosen) * sizes[node] ** 2 > MAX_FAMILY_CELLS:
            raise InputError.at(
                Place(), f"{node} would have more than {MAX_FAMILY_CELLS:,} rates; give it fewer parents"
            )
        if arcs is None and node in changing:
            candidates = [
                n for n in sizes if n != node and n not in chosen and (n, node) not in banned and sizes[n] > 1
            ]
            if method in SCORES:
                chosen = by_score(counts, node, candidates, chosen, most, SCORES[method])
            else:
                chosen = by_tests(counts, node, candidates, chosen, most, significance)
        parents[node] = [name for name in sizes if name in chosen]
    return Learned(records, counts, parents, prior, level)


def _arcs(given: Arcs, nodes: Mapping[str, int], changing: set[str]) -> set[tuple[str, str]]:
    def meant(text: str, every: Iterable[str]) -> Iterable[str]:
        return every if text == ANY and ANY not in nodes else [named("node", str(text), nodes, Place())]

    return {(a, b) for parent, child in given for a in meant(parent, nodes) for b in meant(child, changing) if a != b}
