"""The states of a place in a Petri net, which are counts of tokens and have no last one."""

import sys
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Any, cast


class Counts(tuple[str, ...]):
    """Stands where a node has its list of states. Any position can be looked up."""

    def __getitem__(self, index: Any) -> Any:
        return tuple(map(str, range(index.stop or 1))) if isinstance(index, slice) else str(index)


COUNTS = Counts(["0"])


@dataclass(frozen=True)
class _AllBut(Set[int]):
    """Every count but these. It combines with frozensets through the operators."""

    excluded: frozenset[int] = frozenset()

    def __contains__(self, count: object) -> bool:
        return count not in self.excluded

    def __iter__(self) -> Iterator[int]:
        raise TypeError("there is no end to these counts")

    def __len__(self) -> int:
        return sys.maxsize

    def __and__(self, other: Set[Any]) -> Set[int]:
        if isinstance(other, _AllBut):
            return _AllBut(self.excluded | other.excluded)
        return frozenset(other) - self.excluded

    def __or__(self, other: Set[Any]) -> Set[Any]:
        return _complement(self.excluded & _complement(other))

    def __sub__(self, other: Set[Any]) -> Set[int]:
        return self & _complement(other)

    def __rsub__(self, other: Set[int]) -> Set[int]:
        return self.excluded & other

    __rand__, __ror__ = __and__, __or__


def _complement(counts: Set[int]) -> Set[int]:
    return counts.excluded if isinstance(counts, _AllBut) else _AllBut(frozenset(counts))


def every(states: tuple[str, ...]) -> frozenset[int]:
    """The set of all of a node's states, or of all counts."""
    return cast(frozenset[int], _AllBut()) if isinstance(states, Counts) else frozenset(range(len(states)))


def left_out(states: Set[int]) -> frozenset[int] | None:
    """What an endless set of counts lacks; None for any other set."""
    return states.excluded if isinstance(states, _AllBut) else None
