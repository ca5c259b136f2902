"""Whether a plan's fields hold values of their types, which nothing checks when it is made."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from math import isfinite
from types import NoneType
from typing import Any

from allocator.problem.columns import Columns, Numbers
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
        "interval": _figure(plan.interval),
        "pools": isinstance(plan.pools, Mapping) and _all(list(plan.pools.values()), int),
        "buffers": isinstance(plan.buffers, tuple | list | Columns),
        "commands": isinstance(plan.commands, tuple | list | None),
    }
    if not all(sound.values()):
        yield from (f"the plan's {key!r} is malformed" for key in sound if not sound[key])
        return
    if not _buffers(plan.buffers):
        for index, buffer in enumerate(plan.buffers):
            if not _buffers([buffer]):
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
    return isinstance(values, (tuple, list)) and _are(values, kind)


def _are(values: Iterable[object], kind: type) -> bool:
    types = set(map(type, values))
    return types <= {kind} or (bool not in types and all(issubclass(each, kind) for each in types))


def _are_texts(values: Iterable[Any]) -> bool:
    try:
        "".join(values)  # This is several times as fast as asking for each one's type.
    except TypeError:
        return False
    return True


def _range(pair: object) -> bool:
    return pair is None or (
        isinstance(pair, tuple | list) and len(pair) == 2 and type(pair[0]) is type(pair[1]) is int
    )


def _buffers(buffers: Sequence[Buffer]) -> bool:
    """Whether all the buffers are well formed."""
    if not (buffers.kind is Buffer if isinstance(buffers, Columns) else _are(buffers, Buffer)):
        return False
    columns = Columns.of(Buffer, buffers)

    def samples(field: str) -> list[object]:
        column = columns.column(field)
        return column.extremes() if isinstance(column, Numbers) else columns.values(field)

    return (
        all(_are_texts(samples(field)) for field in ("name", "tensor", "pool"))
        and all(
            type(value) is int and 0 <= value <= 2**62
            for field in ("offset", "size")
            for value in samples(field)
        )
        and all(map(_range, samples("live")))
        and set(map(type, samples("ring"))) <= {int, NoneType}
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
