"""A fault tree as the parameters and nodes of a study file.

What a dynamic gate remembers is a delayed node with instant moves. The order of the nodes is the order of those moves,
and it makes one step of the tree indivisible: memories from the bottom up, then the waking of spares, and only then
the failures that dependencies bring about.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from sojourn.document.yaml import Text
from sojourn.errors import InputError, Place
from sojourn.formats.galileo import DEPENDENCIES, RESTRICTIONS, STATIC, Amount, Event, Gate, Tree
from sojourn.formats.galileo_structure import order_notes, spare_modules
from sojourn.model.expressions import quoted

Entry = dict[str, Any]
STATES = ["up", "down"]
Condition = str | bool


def as_document(tree: Tree) -> Entry:
    writer = _Writer(tree)
    nodes = writer.nodes()
    parameters = {name: _number(value) for name, value in writer.parameters.items()}
    return {**({"parameters": parameters} if parameters else {}), "nodes": nodes}


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _spelled(name: str) -> str:
    """Quoted even where it is one word, if that word could be taken for a number or an operator."""
    return quoted(name) if name.isidentifier() and name != "not" else '"' + quoted(name + " ")[1:-2] + '"'


def is_in(node: str, state: str) -> str:
    return f"{_spelled(node)} == {_spelled(state)}"


def is_down(name: str) -> str:
    return is_in(name, "down")


def is_up(name: str) -> str:
    return is_in(name, "up")


def _all(*conditions: Condition) -> Condition:
    kept = [condition for condition in conditions if isinstance(condition, str)]
    grouped = (f"({text})" if " or " in text and len(kept) > 1 else text for text in kept)
    return False not in conditions and (" and ".join(grouped) or True)


def _any(*conditions: Condition) -> Condition:
    return True in conditions or " or ".join(text for text in conditions if isinstance(text, str)) or False


def _not(condition: Condition) -> Condition:
    return not condition if isinstance(condition, bool) else f"not ({condition})"


def move(source: str, target: str, when: Condition, **pace: Any) -> list[Entry]:
    """An instant move, unless a `pace` is given."""
    rule = {"from": source, "to": target, **(pace or {"rate": "inf"})}
    return [rule] if when is True else [rule | {"when": when}] if when else []


def switch(states: Sequence[str], on: Condition, off: Condition) -> Entry:
    return {"states": [*states], "rates": move(states[0], states[1], on) + move(states[1], states[0], off)}


def _down_when(condition: Condition) -> Entry:
    return (
        {"or": [condition]} if isinstance(condition, str) else {"states": STATES, "table": [{"is": STATES[condition]}]}
    )


class _Writer:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.parameters = dict(tree.parameters)
        self.taken = {*tree.events, *tree.gates, *tree.parameters}
        self.names: dict[tuple[str, ...], str] = {}
        self.previews: dict[str, Entry] = {}
        self.modules = spare_modules(tree)
        self.dependencies = tree.of_kind(*DEPENDENCIES)
        self.causes: dict[str, list[Gate]] = defaultdict(list)
        for gate in self.dependencies:
            for dependent in dict.fromkeys(gate.children[1:]):
                self.causes[dependent].append(gate)
        self.restricted = {child for gate in tree.of_kind(*RESTRICTIONS) for child in gate.children}
        ordered = self.restricted.union(gate.name for gate in tree.bottom_up if gate.kind not in STATIC)
        # Where order cannot matter, events that are down from the start need no step of their own.
        self.late_starts = [n for n, e in tree.events.items() if "prob" in e.attributes and tree.above(n) & ordered]
        self.order = {name: i for i, name in enumerate(dict.fromkeys([*self.late_starts, *self.causes, *tree.events]))}

    def name(self, *words: str, separator: str = ".") -> str:
        """A name for a helper node or a parameter, unlike any other."""
        if words not in self.names:
            name = separator.join(words)
            while name in self.taken:
                name += "_"
            self.taken.add(name)
            self.names[words] = name
        return self.names[words]

    def parameter(self, key: str, owner: str, amount: Amount) -> str:
        if isinstance(amount, str):
            return _spelled(amount)
        self.parameters[name := self.name(key, owner, separator="_")] = amount
        return _spelled(name)

    def nodes(self) -> Entry:
        tree, nodes = self.tree, dict[str, Entry]()
        gates = {name: self.gate(gate) for name, gate in tree.gates.items()}
        nodes.update({tree.top: gates[tree.top]} if tree.top in gates else {}, **gates)
        for gate in tree.bottom_up:
            nodes.update(self.memory(gate))
        nodes.update(self.modes())
        for gate in tree.of_kind("pdep"):
            trigger = gate.children[0]
            nodes[self.name(gate.name, "trigger")] = switch(STATES, is_down(trigger), is_up(trigger))
        for name in self.late_starts:
            nodes[self.name(name, "start")] = {
                "states": ["sound", "faulty"],
                "initial": self.start(tree.events[name], "sound", "faulty"),
                "rates": move("faulty", "sound", is_down(name)),
            }
        for name in self.order:
            if name in tree.events:
                nodes[name] = self.event(tree.events[name])
            else:
                fired = _any(*(is_down(gate.name) for gate in self.causes[name]))
                nodes[self.name(name, "forced")] = switch(["no", "yes"], self.forcing(name), _not(fired))
        for name, note in order_notes(tree).items():
            nodes[name]["note"] = "; ".join(filter(None, [nodes[name].get("note"), note]))
        elements: dict[str, Event | Gate] = {**tree.events, **tree.gates}
        return {
            _located(name, elements[name].place) if name in elements else name: node
            for name, node in (nodes | self.previews).items()
        }

    def gate(self, gate: Gate) -> Entry:
        children, forced = list(gate.children), self.forced(gate.name)
        if gate.kind in ("and", "or") and not forced:
            return {gate.kind: children}
        if gate.kind == "vote" and not forced:
            return {"at_least": str(gate.threshold), "of": children}
        if gate.kind == "fdep":
            return {"or": children[:1]}
        if gate.kind == "pdep":  # It reads a copy of its trigger, so that it is drawn only when that changes.
            return {"noisy_or": {self.name(gate.name, "trigger"): self.parameter("prob", gate.name, gate.chance)}}
        if gate.kind in RESTRICTIONS:
            return _down_when(False)
        match gate.kind:
            case "pand":
                own = _all(*map(is_down, children), *(is_in(node, "yes") for node in self.pairs(gate)))
            case "por":
                own = is_in(self.name(gate.name, "first"), "left")
            case "spare":
                own = is_in(self.name(gate.name, "using"), self.name("none"))
            case _:
                own = _static(gate, map(is_down, children))
        return _down_when(_any(forced, own))

    def forced(self, name: str) -> Condition:
        return name in self.causes and is_in(self.name(name, "forced"), "yes")

    def pairs(self, gate: Gate) -> list[str]:
        """For each two neighbours under a pand, the node that says whether they are in order."""
        return [self.name(gate.name, left, "before", right) for left, right in pairwise(gate.children)]

    def memory(self, gate: Gate) -> Entry:
        first, *others = gate.children
        if gate.kind == "pand":
            return {
                node: switch(["no", "yes"], _all(is_down(left), is_up(right)), is_up(left))
                if gate.exclusive
                else switch(["yes", "no"], _all(is_up(left), is_down(right)), is_up(right))
                for node, (left, right) in zip(self.pairs(gate), pairwise(gate.children), strict=True)
            }
        if gate.kind == "por":  # On a tie, the earlier of these states wins.
            rules = move("neither", "left", is_down(first)) + move("neither", "other", _any(*map(is_down, others)))
            rules += move("left", "neither", is_up(first)) + move("other", "neither", _all(*map(is_up, gate.children)))
            states = ["neither", "other", "left"] if gate.exclusive else ["neither", "left", "other"]
            return {self.name(gate.name, "first"): {"states": states, "rates": rules}}
        if gate.kind != "spare":
            return {}
        states, rules = [*gate.children, self.name("none")], []
        free = [_all(is_up(c), self.unclaimed(gate, c), _not(self.forced(gate.name))) for c in gate.children] + [True]
        for i, source in enumerate(states):
            for j, target in enumerate(states):
                if j != i:
                    rules += move(source, target, _all(j < i or is_down(source), free[j]))
        return {self.name(gate.name, "using"): {"states": states, "rates": rules}}

    def unclaimed(self, gate: Gate, child: str) -> Condition:
        rivals = (other for other in self.tree.parents[child] if other.kind == "spare" and other is not gate)
        return _all(*(f"{_spelled(self.name(other.name, 'using'))} != {_spelled(child)}" for other in rivals))

    def awake(self, name: str) -> Condition:
        if (module := self.modules.get(name)) is None:
            return True
        return self.in_use(name) if module.size == 1 and name in self.tree.events else is_in(self.mode(name), "active")

    def mode(self, name: str) -> str:
        return self.name(self.modules[name].roots[0], "mode")

    def in_use(self, root: str) -> Condition:
        users = (gate.name for gate in self.tree.parents[root] if gate.kind == "spare")
        return _any(*(_all(is_in(self.name(user, "using"), root), self.awake(user)) for user in users))

    def modes(self) -> Entry:
        """A module stays active after it has failed, and sleeps again only once it is up and out of use."""
        nodes = {}
        for name, module in self.modules.items():
            if name == module.roots[0] and (module.size > 1 or name in self.tree.gates):
                used = _any(*map(self.in_use, module.roots))
                nodes[self.mode(name)] = switch(
                    ["dormant", "active"], used, _all(*map(is_up, module.roots), _not(used))
                )
        return nodes

    def start(self, event: Event, sound: str, faulty: str) -> Entry:
        chance = self.parameter("prob", event.name, event.attributes["prob"])
        return {sound: f"1 - {chance}", faulty: chance}

    def event(self, event: Event) -> Entry:
        name, given, node = event.name, event.attributes, dict[str, Any](states=STATES)
        if "prob" in given and name not in self.late_starts:
            node["initial"] = self.start(event, *STATES)
        allowed, rules = _not(self.blocked(name)), []
        if given.get("lambda") != 0 and not given.keys().isdisjoint(("lambda", "shape", "mean")):
            dormancy = given.get("dorm", 1)
            awake = dormancy == 1 or self.awake(name)
            rules += move("up", "down", _all(awake, allowed), **self.lifetime(event))
            if awake is not True and dormancy != 0:
                slowed = self.lifetime(event, self.parameter("dorm", name, dormancy))
                rules += move("up", "down", _all(_not(awake), allowed), **slowed)
        rules += move("up", "down", self.forcing(name))
        if given.get("repair", 0) != 0:
            released = _all(*(is_up(gate.name) for gate in self.causes.get(name, ())))
            rules += move("down", "up", released, rate=self.parameter("repair", name, given["repair"]))
        if "shape" in given:
            node["note"] = "rate is read as the Weibull's scale, a time"
        return node | {"rates": rules}

    def lifetime(self, event: Event, *slowing: str) -> Entry:
        given = event.attributes

        def amount(key: str, name: str = "") -> str:
            return self.parameter(name or key, event.name, given[key])

        factors = [*slowing, *([f"(1 - {amount('res')})"] if given.get("res", 0) != 0 else [])]
        size = {"phases": str(int(float(given["phases"])))} if "phases" in given else {}
        if "lambda" in given:
            rate = " * ".join([amount("lambda"), *factors])
            return {"rate": rate} if given.get("phases", 1) == 1 else {"erlang": {**size, "rate": rate}}
        if "shape" in given:
            scale = " / ".join([amount("rate", "scale"), *factors])
            return {"weibull": {"shape": _number(float(given["shape"])), "scale": scale, **size}}
        median = " / ".join([f"exp({amount('mean', 'mu')})", *factors])
        return {"lognormal": {"sigma": _number(float(given["stddev"])), "median": median, **size}}

    def forcing(self, name: str) -> Condition:
        """When a dependency, or a fault that was there from the start, takes the element down."""
        reasons: list[Condition] = [name in self.late_starts and is_in(self.name(name, "start"), "faulty")]
        for gate in self.causes.get(name, ()):
            # The order of the nodes settles the rest, but two dependencies may list theirs in opposite orders.
            earlier = gate.children[1 : gate.children.index(name, 1)]
            waits = (_any(is_down(e), self.blocked(e)) for e in earlier if self.order[e] > self.order[name])
            reasons.append(_all(is_down(gate.name), *waits))
        return (reason := _any(*reasons)) and _all(reason, _not(self.blocked(name)))

    def blocked(self, name: str) -> Condition:
        """When the element's failure would break a restriction."""
        if not self.restricted or self.restricted.isdisjoint(affected := self.tree.above(name)):
            return False
        after: dict[str, Condition] = {name: True}
        needed = self.restricted & affected
        for gate in reversed(self.tree.bottom_up):
            needed |= affected.intersection(gate.children) if gate.name in needed else set()
        for gate in self.tree.bottom_up:
            if gate.name in needed - {name}:
                inputs = [after.get(child, is_down(child)) for child in gate.children]
                after[gate.name] = condition = _any(self.forced(gate.name), self.preview(gate, inputs, affected))
                if isinstance(condition, str):
                    self.previews[helper := self.name(gate.name, "if", name)] = _down_when(condition)
                    after[gate.name] = is_down(helper)
        breaches = []
        for gate in self.tree.of_kind(*RESTRICTIONS):
            for i, child in enumerate(gate.children):
                if child in after:
                    others = gate.children[max(0, i - 1) : i] if gate.kind == "seq" else gate.children
                    # An event cannot let itself through by taking its own left neighbour down.
                    known = {} if gate.kind == "seq" and child == name else after
                    states = [known.get(other, is_down(other)) for other in others if other != child]
                    wrong = _any(*(map(_not, states) if gate.kind == "seq" else states))
                    breaches.append(_all(child == name or is_up(child), after[child], wrong))
        return _any(*breaches)

    def preview(self, gate: Gate, inputs: Sequence[Condition], affected: set[str]) -> Condition:
        """Whether the gate will be down after a step that leaves its children down where `inputs` hold."""
        if gate.kind == "pand":
            return _all(*inputs, *(is_in(node, "yes") for node in self.pairs(gate)))
        if gate.kind == "por":
            untied = not gate.exclusive or _not(_any(*inputs[1:]))
            return _any(is_down(gate.name), _all(is_in(self.name(gate.name, "first"), "neither"), inputs[0], untied))
        if gate.kind != "spare":
            return _static(gate, inputs)
        for child in gate.children[1:]:
            for rival in self.tree.parents[child]:
                own, theirs = (affected.intersection(g.children) - {child} for g in (gate, rival))
                if rival.kind == "spare" and rival is not gate and own and theirs:
                    message = (
                        f"one failure can make both {gate.name} and {rival.name} claim {child}, which is not supported "
                        "under a seq or mutex; give them events of their own, tied by an fdep"
                    )
                    raise InputError.at(gate.place, message)
        return _all(*(_any(x, _not(self.unclaimed(gate, c))) for x, c in zip(inputs, gate.children, strict=True)))


def _static(gate: Gate, inputs: Iterable[Condition]) -> Condition:
    if gate.kind != "vote":
        return (_all if gate.kind == "and" else _any)(*inputs)
    conditions = list(inputs)
    open_ones, missing = [text for text in conditions if isinstance(text, str)], gate.threshold - conditions.count(True)
    return missing <= 0 or (missing <= len(open_ones) and f"count({', '.join(open_ones)}) >= {missing}")


def _located(name: str, place: Place) -> str:
    """As a key that knows its line, so that later faults can name it."""
    key = Text(name)
    key.line = place.line
    return key
