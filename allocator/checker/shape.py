"""Whether a plan's fields hold values of their types, which nothing checks when it is made."""

import reprlib
from collections.abc import Iterator, Mapping
from fractions import Fraction
from math import isfinite
from types import NoneType

from allocator.problem.objective import Weights
from allocator.problem.plan import Buffer, CopyCommand, OpCommand, Plan


def problems(plan: Plan) -> Iterator[str]:
    if not plan.found:
        yield f"there is no plan: its status is {plan.status!r}"
        return
    sound = {
        "weights": isinstance(plan.weights, Weights),
        "objective": _figure(plan.objective),
        "bound": _figure(plan.bound),
        "peak": _figure(plan.peak),
        "cycles": _figure(plan.cycles),
        "pools": isinstance(plan.pools, Mapping) and _all(list(plan.pools.values()), int),
        "buffers": isinstance(plan.buffers, tuple | list),
        "commands": isinstance(plan.commands, tuple | list | None),
    }
    if not all(sound.values()):
        yield from (f"the plan's {key!r} is malformed" for key in sound if not sound[key])
        return
    for index, buffer in enumerate(plan.buffers):
        if not _buffer(buffer):
            yield f"buffer {index} is malformed, or lies outside [0, 2^62]: {_shown(buffer)}"
    for index, command in enumerate(plan.commands or ()):
        if not _command(command):
            yield f"command {index} is malformed: {_shown(command)}"


def _shown(part: object) -> str:
    shortened = reprlib.Repr()
    shortened.maxother = 300
    return shortened.repr(part)


def _figure(value: object) -> bool:
    return value is None or type(value) in (int, Fraction) or (type(value) is float and isfinite(value))


def _all(values: object, kind: type) -> bool:
    if not isinstance(values, tuple | list):
        return False
    return all(isinstance(value, kind) and not isinstance(value, bool) for value in values)


def _range(pair: object) -> bool:
    return pair is None or (
        isinstance(pair, tuple | list) and len(pair) == 2 and type(pair[0]) is type(pair[1]) is int
    )


def _buffer(buffer: object) -> bool:
    return (
        isinstance(buffer, Buffer)
        and isinstance(buffer.name, str)
        and isinstance(buffer.tensor, str)
        and isinstance(buffer.pool, str)
        and type(buffer.offset) is type(buffer.size) is int
        and 0 <= buffer.offset <= 2**62
        and 0 <= buffer.size <= 2**62
        and _range(buffer.live)
        and (buffer.ring is None or type(buffer.ring) is int)
    )


def _command(command: object) -> bool:
    if isinstance(command, OpCommand):
        named = isinstance(command.op, str) and _all(command.inputs, str) and _all(command.outputs, str)
        sound = named and (command.part is None or type(command.part) is int) and _range(command.rows)
    elif isinstance(command, CopyCommand):
        sound = _all((command.tensor, command.source, command.destination), str) and _range(command.slice)
    else:
        return False
    if (events := command.events) is not None:
        sound = sound and isinstance(events, tuple | list) and all(type(e) in (int, NoneType) for e in events)
    return sound and _all(command.waits, int) and _figure(command.start) and _figure(command.end)
