"""Translates a schedule into values of the graph model's buffers, and a solution back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from allocator.cpsat.graph.buffers import Buffers
from allocator.cpsat.graph.optional import Choice, OptionalBuffer
from allocator.cpsat.graph.timeline import Timeline
from allocator.cpsat.model import Values
from allocator.problem import cost
from allocator.problem.instance import Instance
from allocator.schedule.liveness import LiveInterval, live_intervals
from allocator.schedule.model import CopyStep, OpStep, Schedule, Slot, Step


def whole_copies(instance: Instance, schedule: Schedule) -> dict[tuple[str, str], list[LiveInterval]]:
    """The live intervals of each tensor in each pool, without the copies that nothing needs."""
    steps, found = schedule.steps, defaultdict(list)
    intervals = [interval for each in live_intervals(instance, schedule) for interval in each]
    unused: set[int] = set()
    for interval in sorted(
        intervals, key=lambda each: -1 if each.from_start else each.steps[0], reverse=True
    ):
        tensor, pool, _, role, _ = schedule.slots[interval.slot]
        copied = not interval.from_start and isinstance(steps[interval.steps[0]], CopyStep)
        if copied and not interval.to_end and unused.issuperset(interval.steps[1:]):
            unused.add(interval.steps[0])
        elif role in ("home", "copy"):
            found[tensor, pool].append(interval)
    return {key: each[::-1] for key, each in found.items()}


def hint_buffers(
    instance: Instance,
    buffers: Buffers,
    schedule: Schedule,
    times: Sequence[tuple[int, int]],
    end: int,
    values: Values,
) -> dict[OptionalBuffer, int]:
    """Returns the buffers' offsets. Raises `LookupError` if the model has no place for some step."""
    steps, offsets = schedule.steps, dict[OptionalBuffer, int]()
    whole: dict[tuple[int, int], OptionalBuffer] = {}  # By slot and step.
    fills: list[tuple[int, OptionalBuffer]] = []
    for (tensor, pool), intervals in whole_copies(instance, schedule).items():
        copies = buffers.copies[tensor]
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
        for choice, slot in zip(buffers.inputs[step.op], step.inputs, strict=True):
            if (slot, at) in whole:
                values[choice.whole[whole[slot, at]]] = 1
                continue
            (_, pool, _, role, _), copy = schedule.slots[slot], last_copy[slot]
            stream = {(each.pool, each.role): each for each in choice.streams}[pool, role]
            values[stream.present] = values[choice.sources[pool][whole[steps[copy].inputs[0], copy]]] = 1
            values[choice.copy_starts[step.part]], offsets[stream] = times[copy][0], schedule.offsets[slot]
    _hint_overwrites(buffers, offsets, values)
    _hint_shares(instance, buffers, offsets, values)
    return offsets


def _hint_overwrites(buffers: Buffers, offsets: Mapping[OptionalBuffer, int], values: Values) -> None:
    for _, output, input_, lead, chosen in buffers.overwrites:
        if (
            output in offsets
            and input_ in offsets
            and values[input_.start] < values[output.start] < values[input_.end]
        ):
            rise = offsets[input_] - offsets[output]
            if rise == 0 if lead is None else lead <= rise < output.size:
                values[chosen], values[input_.end] = 1, values[output.start]


def _hint_shares(
    instance: Instance, buffers: Buffers, offsets: Mapping[OptionalBuffer, int], values: Values
) -> None:
    for op, view, source, target, chosen in buffers.shares:
        read = buffers.inputs[op][instance.op_named[op].positions(view)[0]].whole[source]
        if values[read] and values[buffers.copies[view.output].origins[target]]:
            values[chosen] = offsets[source] == offsets[target] + view.offset


def read_schedule(
    instance: Instance,
    buffers: Buffers,
    timeline: Timeline,
    offsets: Mapping[OptionalBuffer, int],
    values: Values,
) -> Schedule:
    def chosen(choice: Choice) -> OptionalBuffer:
        return next(buffer for buffer, literal in choice.items() if values[literal])

    slots: list[Slot] = []
    slot_of: dict[OptionalBuffer, int] = {}
    for name, copies in buffers.copies.items():
        homes = [
            chosen(each)
            for each in (copies.finals, instance.kinds[name] != "output" and copies.origins)
            if each
        ]
        slot_of.update(dict.fromkeys(homes, len(slots)))
        slots.append(Slot(name, homes[0].pool, homes[0].size, "home"))
    present = [buffer for buffer in buffers.all if values[buffer.present]]
    for buffer in present:
        if slot_of.setdefault(buffer, len(slots)) == len(slots):
            slots.append(Slot(buffer.tensor.name, buffer.pool, buffer.size, buffer.role))
    steps: list[Step] = []
    times: list[tuple[int, int]] = []
    for buffer in present:
        if any(values[literal] for literal in buffer.sources.values()):
            steps.append(CopyStep(slot_of[chosen(buffer.sources)], slot_of[buffer]))
            times.append((values[buffer.start], values[buffer.ready]))
    for op in instance.ops or ():
        inputs = []  # For each, the slots that the parts take turns to read.
        for operand, choice in zip(op.inputs, buffers.inputs[op.name], strict=True):
            streams = [buffer for buffer in choice.streams if buffer in slot_of]
            inputs.append([slot_of[buffer] for buffer in streams or [chosen(choice.whole)]])
            for at, span in enumerate(pairwise([0, *accumulate(operand.slices or ())]) if streams else ()):
                source, start = chosen(choice.sources[streams[0].pool]), values[choice.copy_starts[at]]
                steps.append(CopyStep(slot_of[source], inputs[-1][at % len(streams)], span))
                cycles = cost.copy_cycles(
                    instance, instance.path_between[source.pool, streams[0].pool], span[1] - span[0]
                )
                times.append((start, start + timeline.ticks(cycles)))
        outputs = tuple(slot_of[chosen(buffers.copies[operand.tensor].origins)] for operand in op.outputs)
        for at, part in enumerate(timeline.parts[op.name]):
            steps.append(OpStep(op.name, at, tuple(each[at % len(each)] for each in inputs), outputs))
            times.append((values[part.start], values[part.end]))
    placed = {slot: offsets[buffer] for buffer, slot in slot_of.items() if buffer in offsets}
    views = {(share.op, share.view) for share in buffers.shares if values[share.chosen]}
    return Schedule(slots, steps, offsets=placed, views=views).ordered_by(times)
