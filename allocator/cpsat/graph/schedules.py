"""Translates a schedule into values of the graph model's buffers, and a solution back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from allocator.cpsat.graph.buffers import Buffers
from allocator.cpsat.graph.optional import Choice, OptionalBuffer
from allocator.cpsat.graph.timeline import Timeline
from allocator.cpsat.model import Values
from allocator.graph.records import Value
from allocator.graph.tables import Tables
from allocator.schedule.liveness import LiveInterval, live_intervals
from allocator.schedule.model import Schedule
from allocator.schedule.steps import COPY, HOME, CopyStep, OpStep, Slot, Step


def whole_copies(schedule: Schedule) -> dict[tuple[Value, int], list[LiveInterval]]:
    """The live intervals of each tensor in each pool, without the copies that nothing needs."""
    steps, found = schedule.steps, defaultdict(list)
    intervals = [interval for each in live_intervals(schedule) for interval in each]
    unused: set[int] = set()
    for interval in sorted(
        intervals, key=lambda each: -1 if each.from_start else each.steps[0], reverse=True
    ):
        value, pool, _, role, _ = schedule.slots[interval.slot]
        copied = not interval.from_start and isinstance(steps[interval.steps[0]], CopyStep)
        if copied and not interval.to_end and unused.issuperset(interval.steps[1:]):
            unused.add(interval.steps[0])
        elif role in (HOME, COPY):
            found[value, pool].append(interval)
    return {key: each[::-1] for key, each in found.items()}


def hint_buffers(
    buffers: Buffers,
    schedule: Schedule,
    times: Sequence[tuple[int, int]],
    end: int,
    values: Values,
) -> dict[OptionalBuffer, int]:
    """Sets the buffers' values, and returns their offsets. Raises `LookupError` if the model lacks a step."""
    steps, offsets = schedule.steps, dict[OptionalBuffer, int]()
    whole: dict[tuple[int, int], OptionalBuffer] = {}  # By slot and step.
    fills: list[tuple[int, OptionalBuffer]] = []
    for (value, pool), intervals in whole_copies(schedule).items():
        copies = buffers.copies[value]
        for index, interval in enumerate(sorted(intervals, key=lambda each: each.extent(times, end))):
            buffer = copies.in_pool[pool][index]
            offsets[buffer] = schedule.offsets[interval.slot]
            whole.update({(interval.slot, at): buffer for at in interval.steps})
            values[buffer.start], values[buffer.end] = interval.extent(times, end)
            writes = [
                at for at in interval.steps if interval.slot in steps[at].outputs and not interval.from_start
            ]
            values[buffer.ready] = times[writes[-1]][1] if writes else 0
            if writes and isinstance(steps[writes[0]], CopyStep):
                fills.append((writes[0], buffer))
            else:
                values[copies.origins[buffer]] = 1
            if interval.to_end:
                values[copies.finals[buffer]] = 1
    for at, buffer in fills:
        values[buffer.sources[whole[steps[at].inputs[0], at]]] = 1
    last_copy: dict[int, int] = {}
    for at, step in enumerate(steps):
        if isinstance(step, CopyStep):
            last_copy[step.destination] = at
            continue
        for choice, slot in zip(buffers.inputs[step.task], step.inputs, strict=True):
            if (slot, at) in whole:
                values[choice.whole[whole[slot, at]]] = 1
                continue
            _, pool, _, role, _ = schedule.slots[slot]
            copy = last_copy[slot]
            stream = {(each.pool, each.role): each for each in choice.streams}[pool, role]
            values[stream.present] = values[stream.sources[whole[steps[copy].inputs[0], copy]]] = 1
            values[choice.copy_starts[step.part]], offsets[stream] = times[copy][0], schedule.offsets[slot]
    _hint_shares(buffers, offsets, values)
    return offsets


def _hint_shares(buffers: Buffers, offsets: Mapping[OptionalBuffer, int], values: Values) -> None:
    overwritten = set()
    for task, sharing, source, target, chosen in sorted(
        buffers.shares, key=lambda share: not share.sharing.required
    ):
        read = buffers.inputs[task][sharing.input].whole[source]
        written = buffers.copies[target.value].origins[target]
        if not (values[read] and values[written]) or (task, source) in overwritten:
            continue
        distance = offsets[source] - offsets[target]
        if sharing.allows(distance) and distance < target.size:
            values[chosen] = 1
            if sharing.overwrites:
                values[source.end] = values[target.start]
                overwritten.add((task, source))


def read_schedule(
    tables: Tables,
    buffers: Buffers,
    timeline: Timeline,
    offsets: Mapping[OptionalBuffer, int],
    values: Values,
) -> Schedule:
    def chosen(choice: Choice) -> OptionalBuffer:
        return next(buffer for buffer, literal in choice.items() if values[literal])

    slots: list[Slot] = []
    slot_of: dict[OptionalBuffer, int] = {}
    for value, copies in buffers.copies.items():
        homes = [chosen(copies.finals)] if copies.finals else []
        if value.kind != "output":
            homes.append(chosen(copies.origins))
        slot_of.update(dict.fromkeys(homes, len(slots)))
        slots.append(Slot(value, homes[0].pool, value.size, HOME))
    present = [buffer for buffer in buffers.all if values[buffer.present]]
    for buffer in present:
        if slot_of.setdefault(buffer, len(slots)) == len(slots):
            slots.append(Slot(buffer.value, buffer.pool, buffer.size, buffer.role))
    steps: list[Step] = []
    times: list[tuple[int, int]] = []
    for buffer in present:
        if buffer.role == COPY and any(values[literal] for literal in buffer.sources.values()):
            steps.append(CopyStep(slot_of[chosen(buffer.sources)], slot_of[buffer]))
            times.append((values[buffer.start], values[buffer.ready]))
    for task in tables.tasks:
        inputs = []  # For each, the slots that the parts take turns to read.
        for use, choice in zip(task.inputs, buffers.inputs[task], strict=True):
            streams = [buffer for buffer in choice.streams if buffer in slot_of]
            inputs.append([slot_of[buffer] for buffer in streams or [chosen(choice.whole)]])
            for at, span in enumerate(pairwise(use.spec.cuts) if streams else ()):
                target, start = streams[at % len(streams)], values[choice.copy_starts[at]]
                source = chosen(target.sources)
                steps.append(CopyStep(slot_of[source], slot_of[target], span))
                cycles = tables.copy_cycles(tables.links[source.pool, target.pool], span[1] - span[0])
                times.append((start, start + timeline.ticks(cycles)))
        outputs = tuple(slot_of[chosen(buffers.copies[use.value].origins)] for use in task.outputs)
        for at, part in enumerate(timeline.parts[task]):
            steps.append(OpStep(task, at, tuple(each[at % len(each)] for each in inputs), outputs))
            times.append((values[part.start], values[part.end]))
    placed = {slot: offsets[buffer] for buffer, slot in slot_of.items() if buffer in offsets}
    optional_views = (
        share for share in buffers.shares if not (share.sharing.overwrites or share.sharing.required)
    )
    views = {(share.task, share.sharing) for share in optional_views if values[share.chosen]}
    return Schedule(tables, slots, steps, offsets=placed, views=views).ordered_by(times)
