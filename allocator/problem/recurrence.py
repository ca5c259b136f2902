"""The cycles of a pipeline, in a time that does not grow with its trips.

When a command ends is the largest of some earlier ends plus constants. So one round of the steady state is a
matrix in max-plus algebra: its powers skip rounds, and its eigenvalue is the interval. See Baccelli, Cohen,
Olsder and Quadrat, "Synchronization and Linearity" (1992).
"""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from functools import cached_property
from math import inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.problem.pipeline import Pipeline
from allocator.problem.workload import AFTER, BEFORE, BODY

_Numbers: TypeAlias = NDArray[Any]
_ROUNDS_WORTH_SKIPPING = 12
_EXACT_IN_FLOATS = 2**53


class Timed(NamedTuple):
    """What the timing needs of a command. Each wait is a command and a distance."""

    engine: Hashable
    cycles: int
    phase: int
    stage: int
    waits: Sequence[tuple[int, int]]


class Recurrence:
    """Times these commands, which are in a pipeline's order."""

    def __init__(self, commands: Sequence[Timed]) -> None:
        self._commands = commands
        self._body = [at for at, each in enumerate(commands) if each.phase == BODY]
        self._stages = 1 + max(each.stage for each in commands)
        latest = {commands[at].engine: (at, 1) for at in self._body}
        self._lasts = dict(latest)
        self._earlier: dict[int, list[tuple[int, int]]] = {}
        """What each command of the steady state follows, and how many rounds earlier that is."""
        for at in self._body:
            engine, _, _, stage, waits = commands[at]
            own = [(other, far + stage - commands[other].stage) for other, far in waits]
            self._earlier[at] = [latest[engine], *(each for each in own if commands[each[0]].phase == BODY)]
            latest[engine] = at, 0
        edges = [edge for own in self._earlier.values() for edge in own]
        self._state = sorted({(other, age) for other, lag in edges for age in range(lag)})
        """The ends that later rounds need: a command, and how many rounds ago it ran."""

    @staticmethod
    def of(pipeline: Pipeline) -> "Recurrence":
        return Recurrence(
            [
                Timed(
                    each.engine,
                    each.cycles,
                    each.phase,
                    each.stage,
                    [(w.command, w.distance) for w in each.waits],
                )
                for each in pipeline.commands
            ]
        )

    def cycles(self, trips: int) -> int:
        """When the last command ends."""
        steady_from = self._stages + max(age for _, age in self._state)
        skipped = trips - steady_from - 2
        if skipped < _ROUNDS_WORTH_SKIPPING:
            skipped = 0
        trips -= skipped
        ends: dict[tuple[int, int], int] = {}
        free: dict[Hashable, int] = {}
        self._run_outside(BEFORE, 0, ends, free)
        for turn in range(trips + self._stages - 1):
            for at in self._body:
                engine, cycles, _, stage, waits = self._commands[at]
                if 0 <= turn - stage < trips:
                    start = free.get(engine, 0)
                    for other, distance in waits:
                        start = max(start, ends.get((other, turn - stage - distance), 0))
                    free[engine] = ends[at, turn - stage] = start + cycles
            if skipped and turn == steady_from:
                self._skip(skipped, turn, ends, free)
        self._run_outside(AFTER, trips - 1, ends, free)
        return max(free.values())

    def _run_outside(
        self, phase: int, trip: int, ends: dict[tuple[int, int], int], free: dict[Hashable, int]
    ) -> None:
        for at, (engine, cycles, its_phase, _, waits) in enumerate(self._commands):
            if its_phase == phase:
                earlier = (
                    ends[other, 0 if self._commands[other].phase == BEFORE else trip] for other, _ in waits
                )
                free[engine] = ends[at, trip] = max([free.get(engine, 0), *earlier]) + cycles

    def _skip(
        self, rounds: int, turn: int, ends: dict[tuple[int, int], int], free: dict[Hashable, int]
    ) -> None:
        """Makes the latest ends what they would be so many rounds later."""
        keys = [(at, turn - age - self._commands[at].stage) for at, age in self._state]
        power = self._matrix(rounds + turn + 1)
        state = np.array([ends[key] for key in keys], power.dtype)
        while rounds:
            if rounds % 2:
                state = (power + state).max(axis=1)
            if rounds := rounds // 2:
                power = np.array([(row[:, None] + power).max(axis=0) for row in power], power.dtype)
        ends.update(zip(keys, map(int, state), strict=True))
        for engine, (at, _) in self._lasts.items():
            free[engine] = ends[at, turn - self._commands[at].stage]

    def _matrix(self, rounds: int) -> _Numbers:
        """One round, from the state before it to the state after. Its type is exact for so many rounds."""
        is_small = rounds * sum(each.cycles for each in self._commands) < _EXACT_IN_FLOATS
        identity = np.full((len(self._state),) * 2, -inf, float if is_small else object)
        np.fill_diagonal(identity, 0)
        rows = {(at, age + 1): row for (at, age), row in zip(self._state, identity, strict=True)}
        for at, (first, *others) in self._earlier.items():
            row = rows[first]
            for other in others:
                row = np.maximum(row, rows[other])
            rows[at, 0] = row + self._commands[at].cycles
        return np.array([rows[key] for key in self._state], identity.dtype)

    @cached_property
    def interval(self) -> Fraction:
        """The cycles of a trip in the steady state: the largest mean of any cycle, by Karp's algorithm."""
        count = len(self._state)
        matrix = self._matrix(count)
        longest = [np.zeros(count, matrix.dtype)]
        for _ in range(count):
            longest.append((matrix + longest[-1]).max(axis=1))
        return max(
            min(Fraction(int(own[count] - own[steps]), count - steps) for steps in range(count))
            for own in np.array(longest, matrix.dtype).T.tolist()
        )
