"""Building evidence and actions in Python."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from sojourn.api.builders import Entry, given
from sojourn.document.item import plain
from sojourn.formats.study import bare


class Recorder:
    """The ways to say what was seen and done, shared by `Evidence` and `Monitor`.

    Wherever a node's state is given, a list means one of these, and a mapping gives posterior probabilities (Jeffrey's
    rule). Nodes whose names are not Python identifiers go in a mapping: ``.at(1, {"Full stomach": "yes"})``.
    """

    def _with(self, observations: list[Entry], actions: list[Entry]) -> Self:
        raise NotImplementedError

    def at(self, time: float, states: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """These nodes were in these states at `time`."""
        return self._with(
            [{"node": node, "at": time, "is": state} for node, state in {**(states or {}), **more}.items()], []
        )

    def during(self, start: float, end: float, states: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """These nodes were in these states from `start` until just before `end`."""
        seen = {**(states or {}), **more}
        return self._with([{"node": node, "during": [start, end], "is": state} for node, state in seen.items()], [])

    def observe(
        self,
        node: str,
        *,
        at: float | None = None,
        during: tuple[float, float] | None = None,
        is_: Any = None,
        is_not: Any = None,
        likelihood: Mapping[Any, float] | None = None,
        from_: Any = None,
        to: Any = None,
        jumps: str | None = None,
    ) -> Self:
        """Any kind of observation, with the keys that it has in a study file."""
        entry = given(
            at=at, during=during, is_=is_, is_not=is_not, likelihood=likelihood, from_=from_, to=to, jumps=jumps
        )
        return self._with([{"node": node, **entry}], [])

    def act(
        self,
        at: Any,
        *,
        do: Mapping[str, Any] | None = None,
        when: str | None = None,
        set: Mapping[str, float] | None = None,
    ) -> Self:
        """At a time or times, put nodes in states where `when` holds, and `set` parameters from then on."""
        return self._with([], [given(at=at, do=do, when=when, set=set)])


class Evidence(Recorder):
    """What was seen and done. Each method returns new evidence and leaves this as it is.

    Parameters
    ----------
    observations, actions
        Mappings as in a study file's ``evidence`` and ``actions``.
    """

    def __init__(
        self, observations: Iterable[Mapping[str, Any]] = (), actions: Iterable[Mapping[str, Any]] = ()
    ) -> None:
        self._added: dict[str, Any] = {"evidence": plain(observations), "actions": plain(actions)}
        # A chain and not a copy, so that adding observations one by one takes linear time.
        self._earlier: Evidence | None = None

    def _with(self, observations: list[Entry], actions: list[Entry]) -> Self:
        extended = type(self)(observations, actions)
        extended._earlier = self
        return extended

    def to_dict(self) -> dict[str, Any]:
        """The ``evidence`` and ``actions`` of a study file."""
        links: list[Evidence] = [self]
        while earlier := links[-1]._earlier:
            links.append(earlier)
        return {key: [bare(entry) for link in reversed(links) for entry in link._added[key]] for key in self._added}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.to_dict().values())

    def __repr__(self) -> str:
        observations, actions = map(len, self.to_dict().values())
        return f"<Evidence: {observations} observations, {actions} actions>"
