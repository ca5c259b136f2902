"""Lowers a schedule to named buffers, and to commands with their waits and times."""

from collections import Counter

from allocator.problem.plan import Buffer, Command, CopyCommand, OpCommand
from allocator.schedule.events import event_ids
from allocator.schedule.liveness import live_intervals
from allocator.schedule.model import Schedule
from allocator.schedule.steps import COPY, HOME, OpStep


def buffers_and_commands(schedule: Schedule) -> tuple[tuple[Buffer, ...], tuple[Command, ...]]:
    tables, timing = schedule.tables, schedule.timing
    order, names, waits = timing.order, _names(schedule), timing.waits()
    rank = {position: index for index, position in enumerate(order)}
    ids = event_ids([timing.engines[position] for position in order], waits) if tables.chip.events else None

    def command(position: int) -> Command:
        step, engine = schedule.steps[position], tables.engines[timing.engines[position]]
        start, end = timing.times[position]
        after, events = tuple(waits.needed[rank[position]]), ids[rank[position]] if ids else None
        if isinstance(step, OpStep):
            in_parts = step.task.spec.is_sliced and (not step.stripe or step.stripe.in_parts)
            return OpCommand(
                op=step.task.name,
                part=step.part if in_parts else None,
                rows=step.stripe and (step.stripe.first, step.stripe.end),
                inputs=tuple([names[slot] for slot in step.inputs]),
                outputs=tuple([names[slot] for slot in step.outputs]),
                waits=after,
                events=events,
                engine=engine,
                start=start,
                end=end,
            )
        return CopyCommand(
            tensor=schedule.slots[step.source].value.name,
            source=names[step.source],
            destination=names[step.destination],
            slice=step.slice,
            waits=after,
            events=events,
            engine=engine,
            start=start,
            end=end,
        )

    buffers = []
    for index, intervals in enumerate(live_intervals(schedule)):
        touches = [rank[position] for interval in intervals for position in interval.steps]
        first = 0 if intervals[0].from_start else min(touches)
        live = first, len(order) if intervals[-1].to_end else max(touches, default=-1) + 1
        value, pool, size, role, ring = schedule.slots[index]
        place = tables.pools[pool].name, schedule.offsets[index], size
        buffers.append(
            ((value.index, role != HOME, live), Buffer(names[index], value.name, *place, live, ring or None))
        )
    buffers.sort(key=lambda each: each[0])
    return tuple([buffer for _, buffer in buffers]), tuple(map(command, order))


def _names(schedule: Schedule) -> list[str]:
    """The slots' names. A home has its tensor's; the others add their pool or role, and maybe a number."""
    taken, names = {value.name for value in schedule.tables.values}, []
    tried: Counter[str] = Counter()
    for slot in schedule.slots:
        name = slot.value.name
        if slot.role != HOME:
            suffix = schedule.tables.pools[slot.pool].name if slot.role == COPY else slot.role
            name = stem = f"{name}.{suffix}"
            while name in taken:
                tried[stem] += 1
                name = f"{stem}.{tried[stem] + 1}"
            taken.add(name)
        names.append(name)
    return names
