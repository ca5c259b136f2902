"""When each slot of a schedule owns its bytes, and the packing problem that this leaves."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import lcm

import numpy as np

from allocator.packing.problem import UNPINNED, InPlacePair, Packing, reduced_base
from allocator.problem.instance import Instance
from allocator.problem.validation import MOST_BYTES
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


def pool_packings(
    instance: Instance, schedule: Schedule, pools: Collection[str]
) -> Iterator[tuple[str, list[list[int]], Packing | None]]:
    """For each of these pools that is in use, the slots of each of its buffers, and their packing problem.

    The slots along an accumulator are one buffer. There is no packing if those cannot share an offset.
    """
    slots, times = schedule.slots, schedule.times or [(at, at + 1) for at in range(len(schedule.steps))]
    end = max((end for _, end in times), default=0) + 1
    intervals = live_intervals(instance, schedule)
    extents = [[interval.extent(times, end) for interval in each] for each in intervals]
    members: defaultdict[str, list[list[int]]] = defaultdict(list)
    for group in _coalesced(instance, schedule, intervals, times, extents):
        if slots[group[0]].pool in pools:
            members[slots[group[0]].pool].append(group)
    pairs = list(_in_place_pairs(instance, schedule, intervals, times))
    for name, groups in members.items():
        pool, tensors = instance.pool_named[name], instance.tensor_named
        lives = [sorted(extent for slot in group for extent in extents[slot]) for group in groups]
        alignments = [lcm(pool.alignment, *(tensors[slots[s].tensor].alignment for s in g)) for g in groups]
        pins = [
            {tensors[slots[s].tensor].offset for s in g if slots[s].role == "home"} - {None} for g in groups
        ]
        clash = any(left > back for each in lives for (_, left), (back, _) in pairwise(each))
        if clash or max(map(len, pins)) > 1 or max(alignments) > MOST_BYTES:
            yield name, groups, None
            continue
        number = {slot: index for index, group in enumerate(groups) for slot in group}
        packing = Packing(
            sizes=np.array([slots[group[0]].size for group in groups], dtype=np.int64),
            starts=np.array([each[0][0] for each in lives], dtype=np.int64),
            ends=np.array([each[-1][1] for each in lives], dtype=np.int64),
            alignments=np.array(alignments, dtype=np.int64),
            pins=np.array([each.pop() if each else UNPINNED for each in pins], dtype=np.int64),
            base=reduced_base(pool.base, alignments),
            capacity=pool.capacity,
            gaps={i: gaps for i, each in enumerate(lives) if (gaps := gaps_between(each))},
            sharings=[
                InPlacePair(number[output], number[input_], lead)
                for output, input_, lead in pairs
                if output in number and input_ in number and number[output] != number[input_]
                if extents[output][0] == lives[number[output]][0]
                and extents[input_][-1] == lives[number[input_]][-1]
            ],
        )
        yield name, groups, packing


def _coalesced(
    instance: Instance,
    schedule: Schedule,
    intervals: Sequence[Sequence[LiveInterval]],
    times: Sequence[tuple[int, int]],
    extents: Sequence[list[tuple[int, int]]],
) -> list[list[int]]:
    """Groups the slots that have bytes by required overlaps, and ends each overwritten extent at its op."""
    groups = {index: [index] for index, slot in enumerate(schedule.slots) if slot.size}
    for position, step in enumerate(schedule.steps):
        if not isinstance(step, OpStep) or not (op := instance.op_named[step.op]).overlaps:
            continue
        for source, target in op.accumulators.items():
            old, new = step.inputs[source], step.outputs[target - len(step.inputs)]
            groups[old] += groups[new]
            groups.update(dict.fromkeys(groups[new], groups[old]))
            for index, interval in enumerate(intervals[old]):
                if position in interval.steps and not interval.to_end:
                    others = (times[other][1] for other in interval.steps if other != position)
                    extents[old][index] = extents[old][index][0], max([times[position][0], *others])
    return [group for slot, group in groups.items() if slot == group[0]]


def gaps_between(extents: Sequence[tuple[int, int]]) -> list[Gap]:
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
