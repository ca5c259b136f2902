"""The plan of a loop: a software pipeline, which is the same for any count of trips.

The commands that run before the loop come first, and those after it last. Between them, the body's commands
repeat in list order. In round `k`, one of stage `s` works on trip `k - s`, if there is such a trip:

    round       0        1        2        3        4
    stage 0   load 0   load 1   load 2
    stage 1            mul 0    mul 1    mul 2
    stage 2                     store 0  store 1  store 2

A wait and its set count only if both trips exist, so no event is set before the loop or drained after it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, TypeAlias

from allocator.base.pickling import public
from allocator.problem import fields
from allocator.problem.declarations import Name, ValueType
from allocator.problem.hardware import Pool
from allocator.problem.plan_fields import PlanCount, PlanFigure, PlanInteger
from allocator.problem.workload import AFTER, BEFORE, BODY, PHASES, Runs, Tensor

MOST_STAGES = 12

_Initial: TypeAlias = Annotated[
    str | None, ValueType(fields.optional(fields.name), {"type": ["string", "null"]})
]


@public
@dataclass(frozen=True, slots=True, kw_only=True)
class LoopBuffer:
    """The places in one pool through which a tensor of a loop passes."""

    name: Annotated[Name, "A tensor's home has the tensor's name."]
    tensor: Annotated[Name, "What it holds."]
    pool: Annotated[Name, "Where it lies."]
    size: Annotated[PlanCount, "The bytes of each place."]
    offsets: Annotated[tuple[PlanCount, ...], "Its places. Trip i uses place i mod their count."]
    per_trip: Annotated[bool, "Each trip has its own contents. Otherwise it is filled only once."] = False
    row: Annotated[bool, "Each trip has its own place, `size` bytes above the last one's."] = False
    growth: Annotated[PlanCount, "It lies this many bytes higher for each trip that the loop makes."] = 0

    def offset(self, trip: int, trips: int) -> int:
        """Where it lies for one trip of a loop that makes so many."""
        return (
            self.offsets[trip % len(self.offsets)]
            + self.growth * trips
            + (trip * self.size if self.row else 0)
        )

    def end(self, trips: int) -> int:
        """The end of its highest place, if the loop is long enough to use them all."""
        return max(self.offsets) + self.growth * trips + self.size * (trips if self.row else 1)


@public
@dataclass(frozen=True, slots=True)
class LoopWait:
    """A command that must end first. It counts only if both commands' trips exist.

    A body's command waits for one before the loop in its first trip only. One after the loop waits for the
    body's last trip.
    """

    command: Annotated[PlanCount, "Its index."]
    distance: Annotated[PlanInteger, "How many trips earlier that command is. It may be negative."] = 0
    events: Annotated[
        tuple[PlanCount, ...] | None, "If events are limited: its trip i sets id i mod their count."
    ] = None


@public
@dataclass(frozen=True, slots=True, kw_only=True)
class LoopCommand:
    """An op or a copy of a loop. It runs once in each trip, or once outside the loop."""

    op: Annotated[Name | None, "The op to run."] = None
    copy: Annotated[Name | None, "Or else the tensor to copy, from its one input to its one output."] = None
    runs: Annotated[Runs | None, "It runs once, before or after the loop."] = None
    stage: Annotated[PlanCount, "In round k, it works on trip k - stage."] = 0
    engine: Annotated[Name, "What runs it."]
    cycles: Annotated[PlanCount, "How long it takes."]
    inputs: Annotated[tuple[Name, ...], "One buffer for each input."] = ()
    initials: Annotated[
        tuple[_Initial, ...] | None, "For each input with a distance, its initial's buffer."
    ] = None
    outputs: Annotated[tuple[Name, ...], "One buffer for each output."] = ()
    waits: Annotated[tuple[LoopWait, ...], "What must end first, beyond its engine's order."] = ()

    @property
    def phase(self) -> int:
        return PHASES[self.runs]


@public
@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """A loop's buffers and commands, as a kernel's author would write them.

    An input with a distance names the buffer of an earlier trip. The first trips read its entry in the
    command's `initials` instead, which usually lies where trip -1 would.
    """

    buffers: Annotated[tuple[LoopBuffer, ...], "Where everything lies."] = ()
    commands: Annotated[tuple[LoopCommand, ...], "Those before the loop, its body, and those after it."] = ()
    steady_bound: Annotated[
        PlanFigure | None, "No pipeline has a lower objective, if its cycles count as trips x whole interval."
    ] = None

    @cached_property
    def buffer_named(self) -> dict[str, LoopBuffer]:
        return {buffer.name: buffer for buffer in self.buffers}

    @property
    def stages(self) -> int:
        return 1 + max(command.stage for command in self.commands)

    def sizes(self, pools: Iterable[str], trips: int) -> dict[str, int]:
        """The size of each of these pools, for a loop of so many trips."""
        sizes = dict.fromkeys(pools, 0)
        for buffer in self.buffers:
            if buffer.size:
                sizes[buffer.pool] = max(sizes[buffer.pool], buffer.end(trips))
        return sizes

    def most_trips(self, tensors: Mapping[str, Tensor], pools: Mapping[str, Pool], trips: int) -> int | None:
        """The `trips` that it was planned for, if beyond those its rows may meet a capacity or a pin."""
        for row in (buffer for buffer in self.buffers if buffer.row and buffer.size):
            if pools[row.pool].capacity is not None or tensors[row.tensor].offset is not None:
                return trips
        return None

    def in_order(self, trips: int) -> Iterator[tuple[int, int]]:
        """Each run of a command, as its index and its trip, which outside the loop is the first or last."""
        by_phase = [
            [at for at, each in enumerate(self.commands) if each.phase == phase] for phase in range(3)
        ]
        yield from ((index, 0) for index in by_phase[BEFORE])
        for turn in range(trips + self.stages - 1):
            for index in by_phase[BODY]:
                if 0 <= (trip := turn - self.commands[index].stage) < trips:
                    yield index, trip
        yield from ((index, trips - 1) for index in by_phase[AFTER])

    def setter(self, waiter: int, trip: int, wait: LoopWait, trips: int) -> tuple[int, int] | None:
        """The run that a wait is for, as `in_order` gives it, or `None` if the wait does not count here."""
        if self.commands[wait.command].phase == BEFORE:
            return None if trip and self.commands[waiter].phase == BODY else (wait.command, 0)
        return (wait.command, trip - wait.distance) if 0 <= trip - wait.distance < trips else None
