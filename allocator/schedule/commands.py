"""Writes a schedule out as named buffers and timed commands."""

from collections import Counter

from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Command, CopyCommand, OpCommand
from allocator.schedule.liveness import live_intervals
from allocator.schedule.model import OpStep, Schedule
from allocator.schedule.timing import Timing


def buffers_and_commands(
    instance: Instance, schedule: Schedule
) -> tuple[tuple[Buffer, ...], tuple[Command, ...]]:
    timing = Timing(instance, schedule)
    # The sort is stable, so steps that start together keep an order that is safe.
    order = sorted(range(len(schedule.steps)), key=lambda at: timing.times[at][0])
    rank = {position: index for index, position in enumerate(order)}
    names, waits = _names(instance, schedule), timing.waits()
    sliced = {op.name for op in instance.ops or () if any(operand.slices for operand in op.inputs)}

    def command(position: int) -> Command:
        step, engine = schedule.steps[position], timing.engines[position]
        start, end = timing.times[position]
        after = tuple(sorted(rank[other] for other in waits[position]))
        if isinstance(step, OpStep):
            return OpCommand(
                op=step.op,
                part=step.part if step.op in sliced and (not step.stripe or step.stripe.in_parts) else None,
                rows=step.stripe and (step.stripe.first, step.stripe.end),
                inputs=tuple(names[slot] for slot in step.inputs),
                outputs=tuple(names[slot] for slot in step.outputs),
                waits=after,
                engine=engine,
                start=start,
                end=end,
            )
        return CopyCommand(
            tensor=schedule.slots[step.source].tensor,
            source=names[step.source],
            destination=names[step.destination],
            slice=step.slice,
            waits=after,
            engine=engine,
            start=start,
            end=end,
        )

    buffers = []
    for index, intervals in enumerate(live_intervals(instance, schedule)):
        touches = [rank[position] for interval in intervals for position in interval.steps]
        first = 0 if intervals[0].from_start else min(touches)
        end = len(order) if intervals[-1].to_end else max(touches, default=-1) + 1
        tensor, pool, size, _, ring = schedule.slots[index]
        buffers.append(
            Buffer(names[index], tensor, pool, schedule.offsets[index], size, (first, end), ring or None)
        )
    place = {name: index for index, name in enumerate(instance.tensor_named)}
    buffers.sort(key=lambda buffer: (place[buffer.tensor], buffer.name != buffer.tensor, buffer.live))
    return tuple(buffers), tuple(map(command, order))


def _names(instance: Instance, schedule: Schedule) -> list[str]:
    """A home has its tensor's name; the others add their pool or role, and a number if need be."""
    taken, names = set(instance.tensor_named), []
    tried: Counter[str] = Counter()
    for slot in schedule.slots:
        name = slot.tensor
        if slot.role != "home":
            name = stem = f"{slot.tensor}.{slot.pool if slot.role == 'copy' else slot.role}"
            while name in taken:
                tried[stem] += 1
                name = f"{stem}.{tried[stem] + 1}"
            taken.add(name)
        names.append(name)
    return names
