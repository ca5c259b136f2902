"""Writes a placement out as named buffers and timed commands."""

from collections import Counter

from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Command, CopyCommand, OpCommand
from allocator.schedule.liveness import stays_of
from allocator.schedule.model import OpStep, Placement, Schedule
from allocator.schedule.timing import Timeline


def buffers_and_commands(
    instance: Instance, placement: Placement
) -> tuple[tuple[Buffer, ...], tuple[Command, ...]]:
    schedule, timeline = placement.schedule, Timeline(instance, placement)
    # The sort is stable, so steps that start together keep an order that is safe.
    order = sorted(range(len(schedule.steps)), key=timeline.starts.__getitem__)
    rank = {position: index for index, position in enumerate(order)}
    names, waits = _names(instance, schedule), timeline.waits()
    sliced = {op.name for op in instance.ops or () if any(operand.slices for operand in op.inputs)}

    def command(position: int) -> Command:
        step, engine = schedule.steps[position], timeline.engines[position]
        start, end = timeline.starts[position], timeline.ends[position]
        after = tuple(sorted(rank[other] for other in waits[position]))
        if isinstance(step, OpStep):
            return OpCommand(
                op=step.op,
                part=step.part if step.op in sliced else None,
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
    for slot, name, offset, stays in zip(
        schedule.slots, names, placement.offsets, stays_of(instance, schedule), strict=True
    ):
        touches = [rank[position] for stay in stays for position in stay.steps]
        first = 0 if stays[0].from_start else min(touches)
        end = len(order) if stays[-1].to_end else max(touches, default=-1) + 1
        buffers.append(Buffer(name, slot.tensor, slot.pool, offset, slot.size, (first, end)))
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
