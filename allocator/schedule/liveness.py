"""When each slot of a schedule owns its bytes, and the packing problem that this leaves."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from allocator.packing.problem import UNPINNED, InPlacePair, Packing, reduced_base
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.schedule.coalescing import Coalescer, Extent, Group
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
) -> dict[str, tuple[list[Group], Packing]] | None:
    """For each of these pools that is in use, its groups of slots and their packing problem.

    `None` if the slots of an accumulator or a required view cannot lie together.
    """
    times = schedule.times or [(at, at + 1) for at in range(len(schedule.steps))]
    intervals = live_intervals(instance, schedule)
    extents = _extents(instance, schedule, intervals, times)
    coalescer = Coalescer(instance, schedule, extents)
    if (groups := coalescer.groups(pools)) is None:
        return None
    members: defaultdict[str, list[Group]] = defaultdict(list)
    for group in groups:
        members[schedule.slots[next(iter(group.shifts))].pool].append(group)
    pairs = list(_in_place_pairs(instance, schedule, intervals, times, extents, coalescer.group_of))
    return {name: (each, _packing(instance.pool_named[name], each, pairs)) for name, each in members.items()}


def _packing(
    pool: Pool, groups: Sequence[Group], pairs: Sequence[tuple[Group, Group, int | None]]
) -> Packing:
    number, alignments = {group: at for at, group in enumerate(groups)}, [group.alignment for group in groups]
    starts, ends = np.array([group.live for group in groups], dtype=np.int64).T
    return Packing(
        sizes=np.array([group.size for group in groups], dtype=np.int64),
        starts=starts.copy(),
        ends=ends.copy(),
        alignments=np.array(alignments, dtype=np.int64),
        pins=np.array([UNPINNED if group.pin is None else group.pin for group in groups], dtype=np.int64),
        base=reduced_base(pool.base, alignments),
        capacity=pool.capacity,
        gaps={at: gaps for at, group in enumerate(groups) if (gaps := group.gaps())},
        sharings=[
            InPlacePair(number[y], number[x], lead) for y, x, lead in pairs if y in number and x in number
        ],
    )


def _extents(
    instance: Instance,
    schedule: Schedule,
    intervals: Sequence[Sequence[LiveInterval]],
    times: Sequence[Extent],
) -> list[list[Extent]]:
    """When each slot is live. One that an accumulator overwrites counts as ending when that op starts."""
    end = max((end for _, end in times), default=0) + 1
    extents = [[interval.extent(times, end) for interval in each] for each in intervals]
    for position, step in enumerate(schedule.steps):
        if isinstance(step, OpStep) and (op := instance.op_named[step.op]).overlaps:
            for old in map(step.inputs.__getitem__, op.accumulators):
                for index, interval in enumerate(intervals[old]):
                    if position in interval.steps and not interval.to_end:
                        others = (times[other][1] for other in interval.steps if other != position)
                        extents[old][index] = extents[old][index][0], max([times[position][0], *others])
    return extents


def _in_place_pairs(
    instance: Instance,
    schedule: Schedule,
    intervals: Sequence[Sequence[LiveInterval]],
    times: Sequence[Extent],
    extents: Sequence[Sequence[Extent]],
    group_of: Mapping[int, Group],
) -> Iterator[tuple[Group, Group, int | None]]:
    """The overlaps that this schedule allows: outputs that begin a group, and inputs that end one."""
    for position, step in enumerate(schedule.steps):
        if not isinstance(step, OpStep) or not (op := instance.op_named[step.op]).overlaps or op.views:
            continue
        start, end = times[position]
        outputs = {schedule.slots[slot].tensor: slot for slot in step.outputs if slot in group_of}
        finished: defaultdict[str, list[int]] = defaultdict(list)
        for slot in (each for each in dict.fromkeys(step.inputs) if each in group_of):
            interval, sharers = intervals[slot][-1], group_of[slot].shifts.keys() - {slot}
            others = [
                *(times[other][1] for other in interval.steps[:-1]),
                *(extents[s][-1][1] for s in sharers),
            ]
            if not interval.to_end and interval.steps[-1] == position and max(others, default=start) <= start:
                finished[schedule.slots[slot].tensor].append(slot)
        for overlap in (
            o for o in op.overlaps if o.output in outputs and instance.kinds[o.output] != "state"
        ):
            output = group_of[outputs[overlap.output]]
            sharers = output.shifts.keys() - {outputs[overlap.output]}
            for slot in finished[overlap.input] if all(extents[s][0][0] >= end for s in sharers) else ():
                rise = output.shifts[outputs[overlap.output]] - group_of[slot].shifts[slot]
                if overlap.lead is not None:
                    yield output, group_of[slot], max(overlap.lead + rise, 0)
                elif not rise:
                    yield output, group_of[slot], None
