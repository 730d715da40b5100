"""What follows from a fault tree's shape: which elements sleep together, and where the order of dependents matters."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sojourn.errors import listed
from sojourn.formats.galileo import DEPENDENCIES, Gate, Tree


class Module(NamedTuple):
    roots: tuple[str, ...]
    """Those of its elements that are children of spare gates."""
    size: int


def spare_modules(tree: Tree) -> dict[str, Module]:
    """The module of each element that can be dormant: all that gates other than spare gates join it to."""
    modules: dict[str, Module] = {}
    roots = {child: None for gate in tree.of_kind("spare") for child in gate.children}
    for root in roots:
        if root not in modules:
            found, waiting = {root}, [root]
            while waiting:
                gate = tree.gates.get(name := waiting.pop())
                below = gate.children if gate and gate.kind != "spare" else ()
                waiting += (new := {*below, *(g.name for g in tree.parents[name] if g.kind != "spare")} - found)
                found |= new
            modules.update(dict.fromkeys(found, Module(tuple(sorted(found & roots.keys())), len(found))))
    awake = {modules.get(tree.top)}
    for gate in reversed(tree.bottom_up):
        if gate.kind == "spare" and modules.get(gate.name) in awake | {None}:
            awake.add(modules[gate.children[0]])
    return {name: module for name, module in modules.items() if module not in awake}


def order_notes(tree: Tree) -> dict[str, str]:
    """For each gate whose outcome can depend on the order of failures that happen at one time, a note."""
    contests = list(_contests(tree))
    if not contests:
        return {}
    dependencies = tree.of_kind(*DEPENDENCIES)
    starts = [name for name, event in tree.events.items() if "prob" in event.attributes]
    above = {name: tree.above(name) for name in {*starts, *(n for gate in dependencies for n in gate.children[1:])}}
    bursts = [starts, *(_burst(tree, name, dependencies) for name in tree.events if dependencies)]
    notes: dict[str, str] = {}
    for burst in {tuple(_with_followers(tree, burst, dependencies)) for burst in bursts if burst}:
        for gate, sides, stake in contests:
            feeding = [[name for name in burst if above[name] & side] for side in sides]
            rivals = sorted({name for names in feeding for name in names})
            if len(rivals) > 1 and sum(map(bool, feeding)) > 1:
                note = f"the order matters: {listed(rivals)} can fail at one time and {stake}; they fail as listed"
                notes[gate.name] = max(note, notes.get(gate.name, ""))
    return notes


def _contests(tree: Tree) -> Iterator[tuple[Gate, list[set[str]], str]]:
    """Gates at which it matters which of several sides fails first."""
    for gate in tree.of_kind("pand", "por", "mutex"):
        yield gate, [{child} for child in gate.children], f"they feed this {gate.kind}"
    users = defaultdict(list)
    for gate in tree.of_kind("spare"):
        for position, child in enumerate(gate.children):
            users[child].append((gate, set(gate.children[:position])))
    for spare, claims in users.items():
        if len(claims) > 1:
            yield claims[0][0], [earlier for _, earlier in claims], f"they decide which gate gets {spare}"


def _burst(tree: Tree, name: str, dependencies: list[Gate]) -> list[str]:
    """The dependents that the element's failure can take down directly."""
    affected = tree.above(name)
    return [dependent for gate in dependencies if gate.children[0] in affected for dependent in gate.children[1:]]


def _with_followers(tree: Tree, burst: list[str], dependencies: list[Gate]) -> list[str]:
    found, waiting = set(burst), list(burst)
    while waiting:
        waiting += (new := set(_burst(tree, waiting.pop(), dependencies)) - found)
        found |= new
    return sorted(found)
