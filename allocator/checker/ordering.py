"""Which commands are sure to have ended before another starts, whatever the real timing is."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

_WIDTH = 8

_Clock: TypeAlias = Any
"""A tree of tuples with a leaf for each engine: a command's index, or -1."""


class HappensBefore:
    """The order of commands, as vector clocks: for every engine, the last command sure to have ended.

    Clocks share the subtrees in which they agree, so that many engines do not make each one large.
    """

    def __init__(self, engines: Iterable[str]) -> None:
        self.engines: list[str] = []
        self.starts: list[int] = []
        self.ends: list[int] = []
        self._clocks: list[_Clock] = []
        self._latest: dict[str, int] = {}
        names, depth = dict.fromkeys(engines), 1
        self._blank: _Clock = (-1,) * _WIDTH
        while _WIDTH**depth < len(names):
            self._blank, depth = (self._blank,) * _WIDTH, depth + 1
        self._leaf = {
            name: [number // _WIDTH**level % _WIDTH for level in reversed(range(depth))]
            for number, name in enumerate(names)
        }

    def append(self, engine: str, waits: Sequence[int], cycles: int) -> None:
        index, previous = len(self.engines), self._latest.get(engine)
        earlier = sorted(waits if previous is None else (previous, *waits), reverse=True)
        clock, start = self._blank, 0
        for other in earlier:
            if clock is self._blank:
                clock = self._clocks[other]
            elif not self._covers(clock, other):
                clock = _merged(clock, self._clocks[other], self._blank)
            if self.ends[other] > start:
                start = self.ends[other]
        self._latest[engine] = index
        self.engines.append(engine)
        self.starts.append(start)
        self.ends.append(start + cycles)
        self._clocks.append(_with_leaf(clock, self._leaf[engine], index))

    def follows(self, later: int, earlier: int) -> bool:
        """Whether the earlier command is sure to have ended when the later one starts, or is that one."""
        return self.engines[later] == self.engines[earlier] or self._covers(self._clocks[later], earlier)

    def _covers(self, clock: _Clock, command: int) -> bool:
        for branch in self._leaf[self.engines[command]]:
            clock = clock[branch]
        return bool(clock >= command)


def _with_leaf(clock: _Clock, branches: Sequence[int], command: int) -> _Clock:
    changed, branch = list(clock), branches[0]
    changed[branch] = _with_leaf(clock[branch], branches[1:], command) if len(branches) > 1 else command
    return tuple(changed)


def _merged(one: _Clock, other: _Clock, blank: _Clock) -> _Clock:
    """The later command of each engine. A subtree that this leaves as it was stays shared."""
    if one is other or other is blank:
        return one
    if one is blank:
        return other
    if blank[0] == -1:
        merged = tuple([mine if mine > its else its for mine, its in zip(one, other, strict=True)])
    else:
        merged = tuple(map(_merged, one, other, blank))
    if merged == one:
        return one
    return other if merged == other else merged
