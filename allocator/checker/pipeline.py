"""The rules for a pipeline that need no run: its form, and its layout for any count of trips."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise
from math import lcm

from allocator.base.errors import InputError
from allocator.problem.declarations import declared
from allocator.problem.instance import Instance
from allocator.problem.pipeline import MOST_STAGES, LoopBuffer, LoopCommand, LoopWait, Pipeline
from allocator.problem.unrolling import distances
from allocator.problem.workload import BODY, MOST_BUFFERS

_FARTHEST_WAIT = 64


def problems(loop: Instance, pipeline: Pipeline | None) -> Iterator[str]:
    """Yields what keeps a pipeline from being unrolled, or from meaning the same for every count."""
    if pipeline is None:
        yield "the instance is a loop, but the plan has no 'pipeline'"
    elif not (isinstance(pipeline, Pipeline) and _is_well_typed(pipeline) and pipeline.commands):
        yield "the plan's 'pipeline' is malformed"
    else:
        found = [f"buffer {b.name!r} {fault}" for b in pipeline.buffers if (fault := _buffer_fault(loop, b))]
        if len(pipeline.buffer_named) < len(pipeline.buffers):
            found.append("two buffers have the same name")
        if any(first.phase > then.phase for first, then in pairwise(pipeline.commands)):
            found.append("the commands must be those before the loop, then its body, then those after it")
        for index, command in enumerate(pipeline.commands):
            waits = (_wait_fault(pipeline, index, wait) for wait in command.waits)
            if fault := _command_fault(loop, pipeline, command) or next(filter(None, waits), None):
                found.append(f"command {index} {fault}")
        yield from found or _writer_problems(pipeline)


def _is_well_typed(part: object) -> bool:
    for field in declared(type(part)).values():  # type: ignore[arg-type]
        try:
            value = field.type.rule(getattr(part, field.name))
        except InputError:
            return False
        if field.type.classes and not all(map(_is_well_typed, value)):
            return False
    return True


def _buffer_fault(loop: Instance, buffer: LoopBuffer) -> str | None:
    tensor, pool = loop.tensor_named.get(buffer.tensor), loop.pool_named.get(buffer.pool)
    if not (tensor and pool) or "@" in buffer.name:
        return "has an unknown tensor or pool, or '@' in its name"
    if not 1 <= len(buffer.offsets) <= (MOST_BUFFERS if buffer.per_trip and not buffer.row else 1):
        return f"must have one place or, if it rotates, up to {MOST_BUFFERS}"
    if min(*buffer.offsets, buffer.growth, buffer.size) < 0 or (buffer.row and not buffer.per_trip):
        return "is malformed"
    is_home = buffer.name == tensor.name
    if is_home and buffer.per_trip != (tensor.name in loop.varying):
        return "must be 'per_trip' if and only if its tensor is"
    if buffer.row != (is_home and buffer.per_trip and loop.kinds[tensor.name] != "intermediate"):
        return "must be a 'row' if and only if it is the home of a per-trip input or output"
    if is_home and tensor.offset is not None and buffer.growth:
        return "is pinned, so it cannot move with the count of trips"
    alignment = lcm(tensor.alignment, pool.alignment)
    if buffer.size and (buffer.growth % alignment or (buffer.row and buffer.size % alignment)):
        return f"would not be aligned to {alignment} for every count of trips"
    return None


def _command_fault(loop: Instance, pipeline: Pipeline, command: LoopCommand) -> str | None:
    op = loop.op_named.get(command.op or "")
    if (command.copy is None) != bool(op) or (command.copy and command.op):
        return "must name either an op of the instance or a tensor to copy"
    counts = (len(op.inputs), len(op.outputs)) if op else (1, 1)
    if counts != (len(command.inputs), len(command.outputs)) or (op and op.runs != command.runs):
        return "does not have its op's operands and 'runs'"
    if not 0 <= command.stage < (MOST_STAGES if command.phase == BODY else 1) or command.cycles < 0:
        return f"must have a stage below {MOST_STAGES}, which is 0 outside the loop, and cycles from 0 up"
    initials = command.initials or (None,) * len(command.inputs)
    if list(map(bool, initials)) != list(map(bool, distances(loop, command))):
        return "needs one of its 'initials' for each input with a distance, and null for the others"
    for name in filter(None, (*command.inputs, *command.outputs, *initials)):
        if name not in pipeline.buffer_named:
            return f"names the unknown buffer {name!r}"
    if any(pipeline.buffer_named[name].per_trip != (command.phase == BODY) for name in command.outputs):
        return "must write buffers that are 'per_trip' if and only if it runs in the loop"
    if command.runs == "before" and any(pipeline.buffer_named[name].per_trip for name in command.inputs):
        return "runs before the loop, but reads a buffer that is 'per_trip'"
    return None


def _wait_fault(pipeline: Pipeline, index: int, wait: LoopWait) -> str | None:
    if not 0 <= wait.command < len(pipeline.commands) or abs(wait.distance) > _FARTHEST_WAIT:
        return f"waits for no command, or for one more than {_FARTHEST_WAIT} trips away"
    setter, waiter = pipeline.commands[wait.command], pipeline.commands[index]
    repeats = setter.phase == waiter.phase == BODY
    if not repeats and (wait.distance or len(wait.events or ()) > 1):
        return f"waits only once for command {wait.command}, so that has no distance and one event"
    rounds = wait.distance + waiter.stage - setter.stage if repeats else 0
    if (rounds, index) <= (0, wait.command):
        return f"waits for command {wait.command}, which does not come earlier"
    return (
        f"rotates through more than {MOST_BUFFERS} events" if len(wait.events or ()) > MOST_BUFFERS else None
    )


def _writer_problems(pipeline: Pipeline) -> Iterator[str]:
    writes = Counter(name for command in pipeline.commands for name in command.outputs)
    return (f"buffer {name!r} has {count} writers, not one" for name, count in writes.items() if count > 1)


def short_counts(loop: Instance, pipeline: Pipeline) -> list[int]:
    """The counts of trips at which each dependence first shows, and one that uses every place."""
    reads = {distance for command in pipeline.commands for distance in distances(loop, command)}
    turns = [len(buffer.offsets) for buffer in pipeline.buffers]
    counts = {1, *(distance + 1 for distance in reads), max(turns, default=1) + max(reads, default=0)}
    if not loop.reorder:
        counts.add(2)
    most = pipeline.most_trips(loop.tensor_named, loop.pool_named, loop.trips or 1)
    return sorted({min(count, most or count) for count in counts})


def layout_problems(loop: Instance, pipeline: Pipeline) -> Iterator[str]:
    """Yields the overflows, and the buffers that meet for some count although they lie apart by design."""
    trips = loop.trips or 1
    buffers = [buffer for buffer in pipeline.buffers if buffer.size]
    for buffer in buffers:
        capacity = loop.pool_named[buffer.pool].capacity
        if capacity is not None and buffer.end(trips) > capacity:
            yield f"buffer {buffer.name!r} ends at {buffer.end(trips)}, past the {capacity} bytes of its pool"
        if buffer.growth and not any(other.row and other.pool == buffer.pool for other in buffers):
            yield f"buffer {buffer.name!r} moves with the count of trips, but its pool has no row"
    for one, other in combinations(buffers, 2):
        if one.pool == other.pool and (one.row or other.row or one.growth != other.growth):
            counts = [trips] if _is_pinned(loop, one) and _is_pinned(loop, other) else [1, 2**64]
            # Both ends are linear in the count, so what holds for two counts holds between them.
            if not any(
                all(low.end(count) <= min(high.offsets) + high.growth * count for count in counts)
                for low, high in ((one, other), (other, one))
            ):
                yield f"buffers {one.name!r} and {other.name!r} share bytes for some count of trips"


def _is_pinned(loop: Instance, buffer: LoopBuffer) -> bool:
    return buffer.name == buffer.tensor and loop.tensor_named[buffer.tensor].offset is not None
