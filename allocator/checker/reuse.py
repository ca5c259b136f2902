"""Whether a pipeline reuses bytes and events safely, for every count of trips.

A wait counts only if both its trips exist. So two runs are taken as ordered only if a chain of waits links
them within the trips from the one to the other, all of which exist whenever those two do.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import product
from math import gcd
from typing import NamedTuple

from allocator.problem.instance import Instance
from allocator.problem.pipeline import Pipeline
from allocator.problem.unrolling import distances
from allocator.problem.workload import AFTER, BEFORE, BODY


class _User(NamedTuple):
    """A command that needs a holding until it ends."""

    command: int
    distance: int = 0
    """How many trips after the holding's own it runs."""
    trips: int | None = None
    """In how many first trips it needs a holding from before the loop. `None` is all."""


class _Holding(NamedTuple):
    """A buffer or a wait, as the holder of bytes or of events: from its taker's start to its users' ends."""

    name: str
    phase: int
    places: Sequence[tuple[int, int]]
    taker: int | None
    users: Sequence[_User]
    lasts: bool = False
    """Whether it must be intact at the end."""


def problems(loop: Instance, pipeline: Pipeline) -> Iterator[str]:
    """Short runs have shown the pairs of holdings that are both taken once. This covers all others."""
    order = _Order(pipeline)
    yield from _event_problems(loop, pipeline)
    for holdings in (*_buffers(loop, pipeline), *_events(loop, pipeline)):
        for first, then in product(holdings, repeat=2):
            met = _meetings(first, then) if BODY in (first.phase, then.phase) else []
            if met and not order.hands_over(first, then, met):
                yield f"{then.name} may be taken while {first.name} is still needed"


def _meetings(first: _Holding, then: _Holding) -> list[tuple[int, int]]:
    """The pairs of their places that have something in common."""
    return [
        (mine, its)
        for mine, (low, high) in enumerate(first.places)
        for its, (start, end) in enumerate(then.places)
        if low < end and start < high
    ]


def _buffers(loop: Instance, pipeline: Pipeline) -> list[list[_Holding]]:
    """The buffers that may meet, in groups. The layout has kept rows, and other growths, apart."""
    takers: dict[str, int] = {}
    users = defaultdict[str, list[_User]](list)
    for index, command in enumerate(pipeline.commands):
        for name in command.outputs:
            takers[name] = index
            users[name].append(_User(index))
        for at, distance in enumerate(distances(loop, command)):
            users[command.inputs[at]].append(_User(index, distance))
            if command.initials and (initial := command.initials[at]):
                users[initial].append(_User(index, trips=distance))
    groups = defaultdict[Hashable, list[_Holding]](list)
    for buffer in pipeline.buffers:
        if buffer.size and not buffer.row:
            taker, name = takers.get(buffer.name), buffer.name
            phase = BEFORE if taker is None else pipeline.commands[taker].phase
            places = [(offset, offset + buffer.size) for offset in buffer.offsets]
            holding = _Holding(f"buffer {name!r}", phase, places, taker, users[name], name in loop.kept)
            groups[buffer.pool, buffer.growth].append(holding)
    return list(groups.values())


def _event_problems(loop: Instance, pipeline: Pipeline) -> Iterator[str]:
    for index, command in enumerate(pipeline.commands if loop.events else ()):
        for wait in command.waits:
            is_valid = wait.events and all(0 <= event < (loop.events or 0) for event in wait.events)
            if pipeline.commands[wait.command].engine != command.engine and not is_valid:
                yield f"command {index} needs 'events' below {loop.events} to wait for command {wait.command}"


def _events(loop: Instance, pipeline: Pipeline) -> list[list[_Holding]]:
    """The waits of each ordered pair of engines."""
    groups = defaultdict[Hashable, list[_Holding]](list)
    for index, waiter in enumerate(pipeline.commands if loop.events else ()):
        for wait in waiter.waits:
            setter = pipeline.commands[wait.command]
            if setter.engine != waiter.engine:
                phase = BEFORE if setter.phase == BEFORE else waiter.phase
                user = _User(index, wait.distance, 1 if phase == BEFORE else None)
                places = [(event, event + 1) for event in wait.events or ()]
                name = f"the event of command {index} for command {wait.command}"
                groups[setter.engine, waiter.engine].append(
                    _Holding(name, phase, places, wait.command, [user])
                )
    return list(groups.values())


class _Order:
    """Which runs of a pipeline's commands are sure to be ordered, whatever the count of trips."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._commands = pipeline, pipeline.commands
        self._runs: dict[int, dict[tuple[int, int], int]] = {}

    def hands_over(self, first: _Holding, then: _Holding, met: Sequence[tuple[int, int]]) -> bool:
        """Whether `then` always waits for `first`, wherever it comes second on places that have `met`."""
        if then.taker is None or then.phase == BEFORE or first.phase == AFTER:
            return True
        if then.phase == AFTER:  # Each user's last trip stands for all its trips.
            return all(self._precedes(user.command, then.taker, 0) for user in first.users)
        if first.phase == BEFORE:
            trip = min(its for _, its in met)
            return not first.lasts and all(self._leaves(user, then.taker, trip) for user in first.users)
        return self._rotates(first, then, met)

    def _leaves(self, user: _User, taker: int, trip: int) -> bool:
        """Whether a user of something from before the loop is done when that trip's taker starts."""
        if self._commands[user.command].phase == BEFORE:
            return self._precedes(user.command, taker, trip)
        if user.trips is None or self._commands[user.command].phase == AFTER:
            return False
        works_in_place = user.command == taker and trip == user.trips - 1
        return works_in_place or all(
            self._precedes(user.command, taker, trip - own) for own in range(user.trips)
        )

    def _rotates(self, first: _Holding, then: _Holding, met: Sequence[tuple[int, int]]) -> bool:
        assert first.taker is not None and then.taker is not None
        period = gcd(len(first.places), len(then.places))
        meeting = {(its - mine) % period for mine, its in met}
        # How many trips later `then` must be, to be taken no earlier than `first`.
        later = self._commands[first.taker].stage - self._commands[then.taker].stage
        if then.taker < first.taker or first is then:
            later += 1
        # Once each user is no later than the taker's own trip, the engine's order covers all later trips.
        last = max(later, 1, *(user.distance for user in first.users)) + period
        return all(
            self._is_done(user, first, then, distance)
            for distance in range(later, last)
            if distance % period in meeting
            for user in first.users
        )

    def _is_done(self, user: _User, first: _Holding, then: _Holding, distance: int) -> bool:
        assert then.taker is not None
        if self._commands[user.command].phase == AFTER:  # It needs the last trip's, which has no later one.
            return distance > 0
        is_reader = user.command != first.taker or user.distance > 0
        if user.command == then.taker and user.distance == distance and is_reader:
            # The short runs show that the op may work in place, in each place that the two have.
            return len(first.places) == len(then.places)
        return self._precedes(user.command, then.taker, distance - user.distance)

    def _precedes(self, earlier: int, later: int, distance: int) -> bool:
        """Whether one command ends before another starts that is so many trips later."""
        ancestors = self._ancestors(abs(distance) + 1)
        bit = max(-distance, 0) * len(self._commands) + earlier
        return bool(ancestors[later, max(distance, 0)] >> bit & 1)

    def _ancestors(self, trips: int) -> dict[tuple[int, int], int]:
        """For each run of a loop of so many trips, a bit for each that is sure to end before it starts."""
        if trips not in self._runs:
            before = self._runs[trips] = {}
            with_itself: dict[tuple[int, int] | None, int] = {None: 0}
            latest: dict[str, int] = {}
            for index, trip in self._pipeline.in_order(trips):
                command = self._commands[index]
                mask = latest.get(command.engine, 0)
                for wait in command.waits:
                    mask |= with_itself[self._pipeline.setter(index, trip, wait, trips)]
                before[index, trip] = mask
                latest[command.engine] = with_itself[index, trip] = (
                    mask | 1 << trip * len(self._commands) + index
                )
        return self._runs[trips]
