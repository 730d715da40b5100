"""Under evidence: which events are down, which of them took the top down, in what order, and what life is left."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.api.belief import Belief
from sojourn.api.evidence import Evidence
from sojourn.api.network import Network
from sojourn.api.reading import read_checked_query
from sojourn.document.item import Item, collecting, plain
from sojourn.engines.exact.engine import ExactEngine
from sojourn.engines.exact.explorer import TooMany
from sojourn.errors import ComputationError, TooLarge
from sojourn.evidence.observations import Interval, Observation, Point, Transition, Window
from sojourn.evidence.times import read_times, shown
from sojourn.formats.galileo import DEPENDENCIES, Tree
from sojourn.formats.galileo_nodes import is_down, is_in, is_up, move, switch
from sojourn.model.expressions import Array
from sojourn.queries.answers import Answer
from sojourn.trees.orders import histories
from sojourn.trees.report import Table
from sojourn.trees.states import MAX_EVENTS_AT_ONCE, state_chances

UP, DOWN = 0, 1
LEVELS = {"10%": 0.1, "median": 0.5, "90%": 0.9}
MAX_SUBSYSTEMS = 12
MAX_LOGGED_FAILURES = 4
WORTH_SPLITTING = 10
"""Events. With no more, the joint chain is as quick."""
INSTANT = 1e-100
"""After time 0, where the next number would be too small to reckon with."""
NARROWEST = 1e-3
"""A probability that comes from a difference must be this share of its terms, or too many digits are lost."""


class Unsuitable(Exception):
    """The tree or the evidence does not allow this way of keeping parts apart."""


def state_seen(seen: Observation) -> int | None:
    """The state in which the element surely is at the observation's start, after any jump."""
    if isinstance(seen, Point | Interval) and seen.alternatives.weights == (1,):
        states = seen.alternatives.support
    elif isinstance(seen, Transition) and not seen.is_uncertain:
        states = seen.jump.targets - (seen.jump.sources if len(seen.jump.sources) == 1 else set())
    else:
        return None
    return min(states) if len(states) == 1 else None


def just_after(time: float) -> float:
    return time + max(math.ulp(time), INSTANT)


class Diagnosis:
    """From the joint states of the whole tree, or by sampling them."""

    def __init__(self, tree: Tree, network: Network, evidence: Evidence, options: Mapping[str, Any]) -> None:
        self.tree, self.network, self.evidence, self.options = tree, network, evidence, options
        self.belief = network.given(evidence, **options)
        self.engine = ExactEngine(self.belief._problem, self.belief._options)
        self.is_exact = self.engine.options.engine in ("auto", "exact")
        observations = self.engine.observations
        self.now = max((observation.end for observation in observations), default=0.0)
        bearing = self.engine.structure.ancestors([tree.top])
        self.dependents = {name for gate in tree.of_kind(*DEPENDENCIES) for name in gate.children[1:]}
        self.events = sorted((name for name in tree.events if name in bearing), key=self.dependents.__contains__)
        self.down: dict[str, float] = {}
        self.notes: list[str] = []
        self.action_times = {action.time for action in self.engine.actions}
        self._watched_from = {seen.start for seen in observations if isinstance(seen, Interval | Window)}
        found_down = (seen.start for seen in observations if seen.node == tree.top and state_seen(seen) == DOWN)
        self.failed_by = max(set(found_down) - (self.action_times & self._watched_from), default=self.now)
        """The failure to be explained is the last up to this time."""

    def require_splitting(self) -> None:
        uncertain = any(seen.is_uncertain for seen in self.engine.observations)
        if uncertain or len(self.events) <= WORTH_SPLITTING or not self.is_exact:
            raise Unsuitable

    @cached_property
    def actions_as_found(self) -> list[dict[str, Any]]:
        """With those on a finding put off by an instant: a repair would wipe out what is to be explained."""
        findings = {self.failed_by, self.now} - self._watched_from if self.engine.observations else set()
        actions = self.evidence.to_dict()["actions"]
        with collecting() as faults:
            times = [np.ravel(read_times(Item(plain(action["at"]), faults))).tolist() for action in actions]
        return [
            action | {"at": [just_after(time) if time in findings else time for time in own]}
            for action, own in zip(actions, times, strict=True)
        ]

    def top_down(self, times: list[float]) -> Answer:
        return self.belief.probability(is_down(self.tree.top), at=times)

    def verdicts(self) -> Iterator[tuple[str, float, float]]:
        """Each event, with the probabilities that it took the top down and that it is down."""
        network = self.recording(self.network, dict.fromkeys(self.events, self.tree.top))
        belief = network.given(Evidence(self.evidence.to_dict()["evidence"], self.actions_as_found), **self.options)
        causes, down = self.blame(belief, self.events, with_causes=True).tolist()
        return zip(self.events, causes, down, strict=True)

    def blame(self, belief: Belief, events: Sequence[str], with_causes: bool) -> Array:
        """By event, the probability that its verdict is guilty, and in a second row that it is down."""
        asked = [(self.name(event, "verdict"), self.failed_by) for event in events] * with_causes
        asked += [(event, self.now) for event in events]
        if self.is_exact and len(events) <= MAX_EVENTS_AT_ONCE:
            engine, names = ExactEngine(belief._problem, belief._options), frozenset(name for name, _ in asked)
            nodes = engine.structure.bearing_on(names) | engine.structure.observed
            solver, times = engine.solver(nodes, engine.parameters, watched=names), sorted({t for _, t in asked})
            space, chances = solver.posterior.chain.space, state_chances(solver, np.array(times))
            found = [
                chances[times.index(time)] @ space.flat(space.columns[name] == len(engine.model.nodes[name].states) - 1)
                for name, time in asked
            ]
        else:
            with collecting() as faults:
                items = (Item(plain({"distribution": name, "at": time}), faults) for name, time in asked)
                queries = [read_checked_query(belief._definition, item) for item in items]
            belief._expect(queries)
            found = [self._noted(belief._answer(query)).value[-1] for query in queries]
        return np.reshape([0.0] * len(events) * (not with_causes) + found, (2, -1))

    def log_evidence(self) -> float:
        return self.network.given(self.evidence, **{**self.options, "engine": "exact"}).log_likelihood().value

    def life(self, name: str, ends: list[float]) -> tuple[float, ...] | None:
        """The probability that the element is up; and if so, its mean life, quantiles, and failing by `ends`."""
        # One more observation would come before the actions at its time, and would refit Jeffrey's weights.
        if self.now in self.action_times or any(observation.is_uncertain for observation in self.engine.observations):
            return self.life_if_up(self.belief, name, ends)
        if not (up := self.belief.probability(is_up(name), at=self.now).value):
            return None
        belief = self.network.given(self.evidence.at(self.now, {name: "up"}), **self.options)
        mean = self._noted(belief.time_until(is_down(name), after=self.now))
        quantiles = belief.time_until(is_down(name), after=self.now, quantiles=[*LEVELS.values()]).value.tolist()
        return up, mean.value, *quantiles, *(belief.reach(is_down(name), during=(self.now, end)).value for end in ends)

    def life_if_up(self, belief: Belief, name: str, ends: list[float]) -> tuple[float, ...] | None:
        """The same from a belief in which the element may be down already, which counts as a life of 0."""
        if (up := belief.probability(is_up(name), at=self.now).value) < NARROWEST:
            self.notes += [f"The remaining life of {name} is left out, since it is almost surely down."] * (up > 0)
            return None
        condition, levels = is_down(name), [1 - up * (1 - level) for level in LEVELS.values()]
        mean = self._noted(belief.time_until(condition, after=self.now))
        quantiles = belief.time_until(condition, after=self.now, quantiles=levels).value.tolist()
        down, *reached = belief.reach(condition, during=(self.now, [self.now, *ends])).value.tolist()
        return up, mean.value / up, *quantiles, *((chance - down) / up for chance in reached)

    def culprits(self) -> Table:
        rows = list(self.verdicts())
        chances = {event: down for event, _, down in rows}
        self.down = {event: chances[event] for event in self.events}
        rows.sort(key=lambda row: (-round(row[1], 12), -round(row[2], 12), row[0]))
        by = f" by {shown(self.failed_by)}" * (self.failed_by < self.now)
        title = f"P(its failure took {self.tree.top} down{by}), and P(it is down) at {shown(self.now)}"
        return Table(title, ("event", "cause", "down"), rows)

    def _noted(self, answer: Answer) -> Answer:
        relative, absolute = (self.options.get(key) for key in ("tolerance", "absolute_tolerance"))
        bound = f"a relative standard error of {relative:g}" if relative else "its tolerance"
        bound += f" or an absolute one of {absolute:g}" if absolute else ""
        note = f"Some figures are estimates from the {answer.engine} engine, to {bound}."
        self.notes += [
            text for text in (note * (answer.engine != "exact"), answer.caveat) if text not in ("", *self.notes)
        ]
        return answer

    def name(self, *words: str) -> str:
        name = ".".join(words)
        while name in self.engine.model.nodes:
            name += "_"
        return name

    def recording(self, network: Network, tops: Mapping[str, str]) -> Network:
        """For each event in `tops`, a node records whether it failed by itself in the jump that downed its top.

        Such a node moves last, when the jump has settled. A dependent has one more, which moves first, and sees
        whether its dependencies had fired before it went down.
        """
        document, first, last = network.to_dict(), {}, {}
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
            if not (top := tops.get(event)):
                continue
            rules = move("cleared", "open", f"{is_up(event)} and {is_up(top)}") + move("guilty", "cleared", is_up(top))
            rules += move("open", "guilty", guilty := f"{own} and {is_down(top)}")
            rules += move("open", "cleared", f"({is_down(event)} or {is_down(top)}) and not ({guilty})")
            last[self.name(event, "verdict")] = {"states": ["cleared", "open", "guilty"], "rates": rules}
        first |= {
            self.name(g.name, "fired"): switch(["no", "yes"], is_down(g.name), is_up(g.name)) for g in dependencies
        }
        return Network(**document | {"nodes": first | document["nodes"] | last}) if first or last else network

    def orders(self, most: int) -> Table:
        if any(observation.is_uncertain for observation in self.engine.observations):
            raise ComputationError(
                "orders are not ranked under Jeffrey's rule; give uncertain readings as 'likelihood'"
            )
        if not self.down:
            raise ComputationError("the search for them starts from the culprits")
        title, columns = f"the most probable orders of failure up to {shown(self.now)}", ("order", "probability")
        failed = {(seen.node, seen.start) for seen in self.engine.observations if state_seen(seen) == DOWN}
        failed = {(name, time) for name, time in failed if (name, math.nextafter(time, 0)) not in failed}
        if self.action_times and (count := len({time for _, time in failed})) > MAX_LOGGED_FAILURES:
            self.notes.append(f"Orders are not ranked, since a history with {count} known failures has too many.")
            return Table(title, columns, [])
        # What was found down is in every history, even if it has been replaced since.
        known = {event: 1.0 for name, _ in failed if name != self.tree.top for event in self.tree.below(name)}
        chances = {event: known.get(event, down) for event, down in self.down.items()}
        try:
            found = histories(self.engine, chances, self.tree.top, self.now, self.log_evidence())
        except (TooLarge, TooMany):
            self.notes.append("Orders are not ranked, since the joint states of the whole tree do not fit in memory.")
            return Table(title, columns, [])
        ranked = sorted(found.items(), key=lambda entry: (-round(entry[1], 12), entry[0]))[:most]
        if (unseen := 1 - math.fsum(found.values())) > max(1e-6, ranked[-1][1] if ranked else 0):
            self.notes.append(f"Orders of failure that were not examined hold a probability of {unseen:.2g} in all.")
        rows = [(" > ".join(map(" + ".join, history)) or "nothing", chance) for history, chance in ranked]
        return Table(title, columns, rows)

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
