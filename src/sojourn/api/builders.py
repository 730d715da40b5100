"""Helpers that write the parts of a study file in Python. Each returns the mapping that the file would hold."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from sojourn.errors import InputError, Place
from sojourn.model.expressions import quoted

Entry = dict[str, Any]
Amount = float | str | None
Count = int | None
When = str | None


def given(**fields: Any) -> Entry:
    """The fields that are not None, under their names in a file: ``from_`` is ``from``."""
    return {key.removesuffix("_"): value for key, value in fields.items() if value is not None}


def delayed(states: Iterable[Any], *rules: Entry | Iterable[Entry], initial: Any = None, parents: Any = None) -> Entry:
    """A delayed node, from ``rate``, ``matrix`` and ``matrices`` rules."""
    rates = [rule for group in rules for rule in ([group] if isinstance(group, Mapping) else group)]
    return given(states=states, parents=parents, initial=initial, rates=rates)


def immediate(states: Iterable[Any], *rules: Entry, parents: Any = None) -> Entry:
    """An immediate node, from ``case`` rules. The first that applies wins."""
    return given(states=states, parents=parents, table=list(rules))


def and_gate(*inputs: str, states: Any = None) -> Entry:
    """Down when all its inputs are. An input is a condition, or a node's name, which stands for its being down.

    With two other `states`, the second takes the place of down.
    """
    return given(states=states, and_=inputs)


def or_gate(*inputs: str, states: Any = None) -> Entry:
    """Down when any of its inputs is. See `and_gate`."""
    return given(states=states, or_=inputs)


def at_least(count: int, *inputs: str, states: Any = None) -> Entry:
    """Down when at least `count` of its inputs are. See `and_gate`."""
    return given(states=states, at_least=count, of=inputs)


def noisy_or(strengths: Mapping[str, float | str], *, leak: Amount = None, states: Any = None) -> Entry:
    """Each input that is down takes the gate down with its own probability, and so does `leak`. See `and_gate`."""
    return given(states=states, noisy_or=strengths, leak=leak)


def erlang(from_: Any, to: Any, phases: int, *, rate: Amount = None, mean: Amount = None, when: When = None) -> Entry:
    """A transition after this many exponential phases, given the `rate` of each or the `mean` of the whole."""
    return given(from_=from_, to=to, erlang=given(phases=phases, rate=rate, mean=mean), when=when)


def weibull(
    from_: Any,
    to: Any,
    shape: float,
    *,
    scale: Amount = None,
    mean: Amount = None,
    phases: Count = None,
    when: When = None,
) -> Entry:
    """A transition after a Weibull time, given its `scale` or its `mean`. `phases` fixes the size of the fit."""
    return given(from_=from_, to=to, weibull=given(shape=shape, scale=scale, mean=mean, phases=phases), when=when)


def lognormal(
    from_: Any,
    to: Any,
    sigma: float,
    *,
    median: Amount = None,
    mean: Amount = None,
    phases: Count = None,
    when: When = None,
) -> Entry:
    """A transition after a log-normal time, whose logarithm has the deviation `sigma`. See `weibull`."""
    return given(from_=from_, to=to, lognormal=given(sigma=sigma, median=median, mean=mean, phases=phases), when=when)


def rate(from_: Any, to: Any, rate: float | str, *, when: str | None = None) -> Entry:
    """The rate from one state to another: a number, an expression, or ``math.inf`` for an instant move."""
    return given(from_=from_, to=to, rate=rate, when=when)


def matrix(rows: ArrayLike, *, when: str | None = None) -> Entry:
    """A whole intensity matrix, rows as sources. A diagonal of 0 is filled in."""
    return given(when=when, matrix=rows)


def matrices(parents: str | Iterable[str], by_states: Mapping[Any, ArrayLike]) -> list[Entry]:
    """An intensity matrix for each state of a parent, or each tuple of states of several."""
    names = [parents] if isinstance(parents, str) else list(parents)
    rules = []
    for key, rows in by_states.items():
        if len(states := key if isinstance(key, tuple) else (key,)) != len(names):
            raise InputError.at(Place(), f"the key {key!r} needs one state for each of the parents {names}")
        tests = (f"{quoted(str(name))} == {quoted(str(state))}" for name, state in zip(names, states, strict=True))
        rules.append(matrix(rows, when=" and ".join(tests)))
    return rules


def case(is_: Any, *, when: str | None = None) -> Entry:
    """A rule of a table or an ``initial`` list: a state, or a mapping of states to probabilities."""
    return given(when=when, is_=is_)
