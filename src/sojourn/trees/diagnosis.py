"""Under evidence: which events are down, which of them took the top down, in what order, and what life is left."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from sojourn.api.belief import Belief
from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.document.item import Item, collecting, plain
from sojourn.engines.exact.engine import ExactEngine
from sojourn.errors import ComputationError
from sojourn.evidence.observations import Interval, Window
from sojourn.evidence.times import read_times, shown
from sojourn.formats.galileo import DEPENDENCIES, Tree
from sojourn.formats.galileo_nodes import is_down, is_in, is_up, move, switch
from sojourn.queries.answers import Answer
from sojourn.trees.orders import histories
from sojourn.trees.report import Table

LEVELS = {"10%": 0.1, "median": 0.5, "90%": 0.9}
MAX_SUBSYSTEMS = 12
NARROWEST = 1e-3
"""A probability that comes from a difference must be this share of its terms, or too many digits are lost."""


class Diagnosis:
    def __init__(self, tree: Tree, network: Network, evidence: Evidence, options: Mapping[str, Any]) -> None:
        self.tree, self.network, self.evidence, self.options = tree, network, evidence, options
        self.belief = network.given(evidence, **options)
        self.engine = ExactEngine(self.belief._problem, self.belief._options)
        self.now = max((observation.end for observation in self.engine.observations), default=0.0)
        bearing = self.engine.structure.ancestors([tree.top])
        self.dependents = {name for gate in tree.of_kind(*DEPENDENCIES) for name in gate.children[1:]}
        self.events = sorted((name for name in tree.events if name in bearing), key=self.dependents.__contains__)
        self.down: dict[str, float] = {}
        self.notes: list[str] = []
        self.acted_now = any(action.time == self.now for action in self.engine.actions)

    @cached_property
    def as_found(self) -> Evidence:
        """Without what was done on the last observation: a repair there would wipe out the failure to be explained."""
        seen_after = any(isinstance(o, Interval | Window) and o.start == self.now for o in self.engine.observations)
        if seen_after or not (self.acted_now and self.engine.observations):
            return self.evidence
        document, actions = self.evidence.to_dict(), []
        with collecting() as faults:
            for action in document["actions"]:
                times = read_times(Item(plain(action["at"]), faults))
                if earlier := times[times < self.now].tolist():
                    actions.append(action | {"at": earlier})
        return Evidence(document["evidence"], actions)

    def top_down(self, times: list[float]) -> Answer:
        return self.belief.probability(is_down(self.tree.top), at=times)

    def verdicts(self) -> Iterator[tuple[str, float, float]]:
        """Each event, with the probabilities that it took the top down and that it is down."""
        belief = self.recording(verdicts=True).given(self.as_found, **self.options)
        for event in self.events:
            answer = belief.distribution([event, self.name(event, "verdict")], at=self.now)
            self._note(answer)
            yield event, float(answer.value[:, -1].sum()), float(answer.value[1].sum())

    def log_evidence(self) -> float:
        return self.network.given(self.evidence, **{**self.options, "engine": "exact"}).log_likelihood().value

    def life(self, name: str, ends: list[float]) -> tuple[float, ...] | None:
        """The probability that the element is up; and if so, its mean life, quantiles, and failing by `ends`."""
        # One more observation would come before the actions at its time, and would refit Jeffrey's weights.
        if self.acted_now or any(observation.is_uncertain for observation in self.engine.observations):
            return self.life_if_up(self.belief, name, ends)
        if not (up := self.belief.probability(is_up(name), at=self.now).value):
            return None
        belief = self.network.given(self.evidence.at(self.now, {name: "up"}), **self.options)
        self._note(mean := belief.time_until(is_down(name), after=self.now))
        quantiles = belief.time_until(is_down(name), after=self.now, quantiles=[*LEVELS.values()]).value.tolist()
        return up, mean.value, *quantiles, *(belief.reach(is_down(name), during=(self.now, end)).value for end in ends)

    def life_if_up(self, belief: Belief, name: str, ends: list[float]) -> tuple[float, ...] | None:
        """The same from a belief in which the element may be down already, which counts as a life of 0."""
        if (up := belief.probability(is_up(name), at=self.now).value) < NARROWEST:
            self.notes += [f"The remaining life of {name} is left out, since it is almost surely down."] * (up > 0)
            return None
        condition, levels = is_down(name), [1 - up * (1 - level) for level in LEVELS.values()]
        self._note(mean := belief.time_until(condition, after=self.now))
        quantiles = belief.time_until(condition, after=self.now, quantiles=levels).value.tolist()
        down, *reached = belief.reach(condition, during=(self.now, [self.now, *ends])).value.tolist()
        return up, mean.value / up, *quantiles, *((chance - down) / up for chance in reached)

    def culprits(self) -> Table:
        rows = list(self.verdicts())
        chances = {event: down for event, _, down in rows}
        self.down = {event: chances[event] for event in self.events}
        rows.sort(key=lambda row: (-round(row[1], 12), -round(row[2], 12), row[0]))
        title = f"P(its failure took {self.tree.top} down), and P(it is down) at {shown(self.now)}"
        return Table(title, ("event", "cause", "down"), rows)

    def _note(self, answer: Answer) -> None:
        note = f"Some figures are estimates from the {answer.engine} engine, to its tolerance."
        self.notes += [
            text for text in (note * (answer.engine != "exact"), answer.caveat) if text not in ("", *self.notes)
        ]

    def name(self, *words: str) -> str:
        name = ".".join(words)
        while name in self.engine.model.nodes:
            name += "_"
        return name

    def recording(self, verdicts: bool) -> Network:
        """With `verdicts`, a node for each event records whether it failed by itself in the jump that downed the top.

        Such a node moves last, when the jump has settled. A dependent has one more, which moves first, and sees
        whether its dependencies had fired before it went down.
        """
        document, top, first, last = self.network.to_dict(), self.tree.top, {}, {}
        dependencies = self.tree.of_kind(*DEPENDENCIES)
        for event in self.events:
            own = is_down(event)
            if event in self.dependents:
                fired = " or ".join(
                    is_in(self.name(g.name, "fired"), "yes") for g in dependencies if event in g.children[1:]
                )
                rules = move("up", "forced", f"{own} and ({fired})") + move("up", "own", own)
                rules += move("forced", "up", is_up(event)) + move("own", "up", is_up(event))
                first[self.name(event, "failure")] = {"states": ["up", "forced", "own"], "rates": rules}
                own = is_in(self.name(event, "failure"), "own")
            rules = move("cleared", "open", f"{is_up(event)} and {is_up(top)}") + move("guilty", "cleared", is_up(top))
            rules += move("open", "guilty", guilty := f"{own} and {is_down(top)}")
            rules += move("open", "cleared", f"({is_down(event)} or {is_down(top)}) and not ({guilty})")
            last[self.name(event, "verdict")] = {"states": ["cleared", "open", "guilty"], "rates": rules}
        first |= {
            self.name(g.name, "fired"): switch(["no", "yes"], is_down(g.name), is_up(g.name)) for g in dependencies
        }
        return Network(**document | {"nodes": first | document["nodes"] | (last if verdicts else {})})

    def orders(self, most: int) -> Table:
        if any(observation.is_uncertain for observation in self.engine.observations):
            raise ComputationError(
                "orders are not ranked under Jeffrey's rule; give uncertain readings as 'likelihood'"
            )
        if not self.down:
            raise ComputationError("the search for them starts from the culprits")
        found = histories(self.engine, self.down, self.tree.top, self.now, self.log_evidence())
        ranked = sorted(found.items(), key=lambda entry: (-round(entry[1], 12), entry[0]))[:most]
        if (unseen := 1 - math.fsum(found.values())) > max(1e-6, ranked[-1][1] if ranked else 0):
            self.notes.append(f"Orders of failure that were not examined hold a probability of {unseen:.2g} in all.")
        rows = [(" > ".join(map(" + ".join, history)) or "nothing", chance) for history, chance in ranked]
        return Table(f"the most probable orders of failure up to {shown(self.now)}", ("order", "probability"), rows)

    def remaining_life(self, mission_time: float | None) -> Table:
        """Of the top and of its children, each supposing that it is up."""
        children = self.tree.gates[self.tree.top].children if self.tree.top in self.tree.gates else ()
        ahead, rows = [mission_time] if mission_time is not None and mission_time > self.now else [], []
        for name in dict.fromkeys([self.tree.top, *children[:MAX_SUBSYSTEMS]]):
            if life := self.life(name, ahead):
                rows.append((name, *life))
        if len(children) > MAX_SUBSYSTEMS:
            self.notes.append(f"The remaining life is given for the first {MAX_SUBSYSTEMS} children of the top.")
        columns = ("element", "up", "mean", *LEVELS, *(f"fails by {shown(end)}" for end in ahead))
        return Table(f"the time left after {shown(self.now)} to each element, if it is up", columns, rows)
