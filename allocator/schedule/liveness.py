"""When each slot of a schedule owns its bytes, and the packing problem that this leaves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import lcm

import numpy as np

from allocator.packing.problem import UNPINNED, InPlacePair, Packing, reduced_base
from allocator.problem.instance import Instance
from allocator.problem.workload import Gap
from allocator.schedule.model import CopyStep, OpStep, Schedule


@dataclass
class LiveInterval:
    """The steps during which a slot owns its bytes: from its first fill to its last reader.

    Only a home that is left and filled again has more than one interval.
    """

    slot: int
    steps: list[int] = field(default_factory=list)
    from_start: bool = False
    to_end: bool = False

    def extent(self, times: Sequence[tuple[int, int]], end: int) -> tuple[int, int]:
        """Its start and end, given the steps' times, which begin at 0 and are over before `end`."""
        start = -1 if self.from_start else times[self.steps[0]][0]
        return start, end if self.to_end else max((times[step][1] for step in self.steps), default=0)


def live_intervals(instance: Instance, schedule: Schedule) -> list[list[LiveInterval]]:
    """For each slot, its intervals in order."""
    intervals = [[LiveInterval(index)] for index in range(len(schedule.slots))]
    homes = [(index, slot.tensor) for index, slot in enumerate(schedule.slots) if slot.role == "home"]
    for index, tensor in homes:
        intervals[index][0].from_start = instance.held_at_start(tensor)
    for position, step in enumerate(schedule.steps):
        if isinstance(step, CopyStep) and step.slice is None:
            latest = intervals[step.destination][-1]
            if latest.steps or latest.from_start:
                intervals[step.destination].append(LiveInterval(step.destination))
        for index in {*step.inputs, *step.outputs}:
            intervals[index][-1].steps.append(position)
    for index, tensor in homes:
        intervals[index][-1].to_end = tensor in instance.kept
    return intervals


def pool_packings(instance: Instance, schedule: Schedule) -> Iterator[tuple[str, list[int], Packing]]:
    """For each pool in use, its slots that have any bytes, and their packing problem."""
    times = schedule.times or [(position, position + 1) for position in range(len(schedule.steps))]
    end = max((end for _, end in times), default=0) + 1
    intervals = live_intervals(instance, schedule)

    members: defaultdict[str, list[int]] = defaultdict(list)
    for index, slot in enumerate(schedule.slots):
        if slot.size:
            members[slot.pool].append(index)
    pairs = list(_in_place_pairs(instance, schedule, intervals, times))
    for name, slots in members.items():
        pool, number = instance.pool_named[name], {slot: i for i, slot in enumerate(slots)}
        tensors = [instance.tensor_named[schedule.slots[slot].tensor] for slot in slots]
        extents = [[interval.extent(times, end) for interval in intervals[slot]] for slot in slots]
        alignments = [lcm(pool.alignment, tensor.alignment) for tensor in tensors]
        pins = [
            tensor.offset if tensor.offset is not None and schedule.slots[slot].role == "home" else UNPINNED
            for slot, tensor in zip(slots, tensors, strict=True)
        ]
        packing = Packing(
            sizes=np.array([schedule.slots[slot].size for slot in slots], dtype=np.int64),
            starts=np.array([each[0][0] for each in extents], dtype=np.int64),
            ends=np.array([each[-1][1] for each in extents], dtype=np.int64),
            alignments=np.array(alignments, dtype=np.int64),
            pins=np.array(pins, dtype=np.int64),
            base=reduced_base(pool.base, alignments),
            capacity=pool.capacity,
            gaps={i: gaps for i, each in enumerate(extents) if (gaps := _gaps(each))},
            sharings=[
                InPlacePair(number[output], number[input_], lead)
                for output, input_, lead in pairs
                if output in number and input_ in number
            ],
        )
        yield name, slots, packing


def _gaps(extents: Sequence[tuple[int, int]]) -> list[Gap]:
    return [Gap((left, back)) for (_, left), (back, _) in pairwise(extents) if left < back]


def _in_place_pairs(
    instance: Instance,
    schedule: Schedule,
    intervals: Sequence[Sequence[LiveInterval]],
    times: Sequence[tuple[int, int]],
) -> Iterator[InPlacePair]:
    """The overlaps that this schedule allows, between slots."""
    for position, step in enumerate(schedule.steps):
        if not isinstance(step, OpStep) or not (overlaps := instance.op_named[step.op].overlaps):
            continue
        outputs = {schedule.slots[slot].tensor: slot for slot in step.outputs}
        finished: defaultdict[str, list[int]] = defaultdict(list)
        for slot in dict.fromkeys(step.inputs):
            interval = intervals[slot][-1]
            last = not interval.to_end and interval.steps[-1] == position
            if last and all(times[other][1] <= times[position][0] for other in interval.steps[:-1]):
                finished[schedule.slots[slot].tensor].append(slot)
        for overlap in overlaps:
            if instance.kinds[overlap.output] != "state":
                yield from (
                    InPlacePair(outputs[overlap.output], slot, overlap.lead)
                    for slot in finished[overlap.input]
                )
