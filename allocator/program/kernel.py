"""A pipeline as the statements of its kernel, with expressions in C's syntax for addresses and events.

They speak of `i`, the trip that a command works on, and of `trips`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from allocator.problem.instance import Instance
from allocator.problem.pipeline import LoopBuffer, LoopCommand, LoopWait, Pipeline
from allocator.problem.unrolling import distances
from allocator.problem.workload import AFTER, BEFORE, BODY


class Turns(NamedTuple):
    """A number that rotates through these by the trip."""

    values: Sequence[int]
    trip: str


class Address(NamedTuple):
    """Where an operand lies: an offset, and whatever else is added to it."""

    buffer: LoopBuffer
    offset: Turns
    more: Sequence[str] = ()
    initial: "tuple[str, Address] | None" = None
    """The condition under which it lies elsewhere, and where."""


class Signal(NamedTuple):
    """One end of a wait between two engines."""

    engine: str
    """The engine at its other end."""
    wait: int
    """Its number among all the pipeline's waits between engines."""
    event: Turns | None
    condition: str | None


class Statement(NamedTuple):
    """A command, with the waits before it and the sets after it."""

    command: LoopCommand
    waits: Sequence[Signal]
    inputs: Sequence[Address]
    outputs: Sequence[Address]
    sets: list[Signal]


def statements(loop: Instance, pipeline: Pipeline) -> list[Statement]:
    found, count = list[Statement](), 0
    sets: list[list[Signal]] = [[] for _ in pipeline.commands]
    for index, command in enumerate(pipeline.commands):
        waits = []
        for wait in command.waits:
            if (setter := pipeline.commands[wait.command]).engine != command.engine:
                waiting, setting = _signals(setter, command, wait, count)
                waits.append(waiting)
                sets[wait.command].append(setting)
                count += 1
        outputs = [_address(pipeline.buffer_named[name], command, 0) for name in command.outputs]
        found.append(Statement(command, waits, list(_inputs(loop, pipeline, command)), outputs, sets[index]))
    return found


def _turns(values: Sequence[int], command: LoopCommand, earlier: int) -> Turns:
    """The values in the order of a command's own trips, if they go by a trip that is so much earlier."""
    turned = [values[(trip - earlier) % len(values)] for trip in range(len(values))]
    return Turns(
        turned[:1] if len(set(turned)) == 1 else turned, "(trips - 1)" if command.phase == AFTER else "i"
    )


def _signals(setter: LoopCommand, waiter: LoopCommand, wait: LoopWait, number: int) -> tuple[Signal, Signal]:
    """The two ends of a wait. Each is skipped if the other's trip does not exist."""
    waiting = setting = None
    if setter.phase == waiter.phase == BODY and wait.distance:
        late, early = f"i >= {abs(wait.distance)}", f"i + {abs(wait.distance)} < trips"
        waiting, setting = (late, early) if wait.distance > 0 else (early, late)
    elif (setter.phase, waiter.phase) == (BEFORE, BODY):
        waiting = "i == 0"
    elif (setter.phase, waiter.phase) == (BODY, AFTER):
        setting = "i + 1 == trips"
    ids = wait.events
    return (
        Signal(setter.engine, number, _turns(ids, waiter, wait.distance) if ids else None, waiting),
        Signal(waiter.engine, number, _turns(ids, setter, 0) if ids else None, setting),
    )


def _inputs(loop: Instance, pipeline: Pipeline, command: LoopCommand) -> Iterator[Address]:
    for at, distance in enumerate(distances(loop, command)):
        address = _address(pipeline.buffer_named[command.inputs[at]], command, distance)
        if command.initials and (name := command.initials[at]):
            initial = _address(pipeline.buffer_named[name], command, 0)
            first_places = {
                address.offset.values[trip % len(address.offset.values)] for trip in range(distance)
            }
            is_there = (initial.buffer.pool, initial.more) == (address.buffer.pool, address.more)
            if not (is_there and first_places == {*initial.offset.values}):
                address = address._replace(initial=(f"i < {distance}", initial))
        yield address


def _address(buffer: LoopBuffer, command: LoopCommand, earlier: int) -> Address:
    turns, more = _turns(buffer.offsets, command, earlier), []
    if buffer.growth:
        more.append(f"{buffer.growth} * trips")
    if buffer.row:
        more.append(f"{buffer.size} * (i - {earlier})" if earlier else f"{buffer.size} * {turns.trip}")
    return Address(buffer, turns, more)
