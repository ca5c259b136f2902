"""The packing problem that a schedule leaves in each pool."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from allocator.packing.problem import UNPINNED, InPlacePair, Packing, reduced_base
from allocator.schedule.coalescing import Coalescer
from allocator.schedule.groups import Extent, Group
from allocator.schedule.liveness import LiveInterval, live_intervals
from allocator.schedule.model import Schedule
from allocator.schedule.steps import OpStep


class PoolPacking(NamedTuple):
    """One pool's groups of slots, and the packing problem in which each group is a buffer."""

    groups: Sequence[Group]
    packing: Packing

    def slot_offsets(self, offsets: Sequence[int]) -> dict[int, int]:
        """Each slot's offset, given each group's."""
        placed = zip(self.groups, offsets, strict=True)
        return {slot: offset + group.shift(slot) for group, offset in placed for slot in group.places}


class Packings:
    """Works out a schedule's liveness once, for the packing problems of any of its pools."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._times = schedule.times or [(at, at + 1) for at in range(len(schedule.steps))]
        self._end = max((end for _, end in self._times), default=0) + 1
        self.members = defaultdict[int, list[int]](list)
        """The slots that take bytes, by pool."""
        for index, slot in enumerate(schedule.slots):
            if slot.size:
                self.members[slot.pool].append(index)
        self.sharing_steps = [
            (position, step)
            for position, step in enumerate(schedule.steps)
            if isinstance(step, OpStep) and step.task.sharings
        ]

    @cached_property
    def _intervals(self) -> list[list[LiveInterval]]:
        return live_intervals(self._schedule)

    def of(self, pool: int, *, with_views: bool = True, intact: Collection[int] = ()) -> PoolPacking | None:
        """A pool's packing problem, in which the `intact` slots last to the end.

        It is `None` if an accumulator or a required view cannot share its bytes.
        """
        extents = self._extents(pool, intact)
        coalescer = Coalescer(self._schedule, pool, extents)
        wanted = self._schedule.views if with_views else ()
        for position, step in self.sharing_steps:
            task, slots = step.task, step.slots
            here = [each for each in task.sharings if slots[each.output] in extents]
            possible = {each for each in here if slots[each.input] in extents and pool in each.pools}
            required = [each for each in here if each.required]
            optional = [
                each for each in here if not each.required and each in possible and (task, each) in wanted
            ]
            if not possible.issuperset(required):
                return None
            start = self._times[position][0]
            if (required or optional) and not coalescer.join(step, start, required, optional):
                return None
        groups = list(dict.fromkeys(coalescer.group_of.values()))
        return PoolPacking(groups, self._packing(pool, groups, coalescer.group_of, intact))

    def _extents(self, pool: int, intact: Collection[int]) -> dict[int, list[Extent]]:
        """When each slot is live. One that an accumulator overwrites counts as ending when that op starts."""
        times, intervals = self._times, self._intervals
        extents = {
            slot: [each.extent(times, self._end) for each in intervals[slot]] for slot in self.members[pool]
        }
        for position, step in self.sharing_steps:
            for slot in (step.inputs[each.input] for each in step.task.overlaps if each.required):
                for index, interval in enumerate(intervals[slot] if slot in extents else ()):
                    if position in interval.steps and not interval.to_end:
                        others = (times[other][1] for other in interval.steps if other != position)
                        extents[slot][index] = extents[slot][index][0], max([times[position][0], *others])
        for slot in intact:
            extents[slot][-1] = extents[slot][-1][0], self._end
        return extents

    def _packing(
        self, pool: int, groups: Sequence[Group], group_of: Mapping[int, Group], intact: Collection[int]
    ) -> Packing:
        memory, alignments = self._schedule.tables.pools[pool], [group.alignment for group in groups]
        number = {group: index for index, group in enumerate(groups)}
        starts, ends = np.array([group.live for group in groups], dtype=np.int64).T
        pairs = self._in_place_pairs(pool, group_of, intact)
        return Packing(
            sizes=np.array([group.size for group in groups], dtype=np.int64),
            starts=starts.copy(),
            ends=ends.copy(),
            alignments=np.array(alignments, dtype=np.int64),
            pins=np.array([UNPINNED if group.pin is None else group.pin for group in groups], dtype=np.int64),
            base=reduced_base(memory.base, alignments),
            capacity=memory.capacity,
            gaps={index: gaps for index, group in enumerate(groups) if (gaps := group.gaps())},
            sharings=[InPlacePair(number[output], number[source], lead) for output, source, lead in pairs],
        )

    def _in_place_pairs(
        self, pool: int, group_of: Mapping[int, Group], intact: Collection[int]
    ) -> Iterator[tuple[Group, Group, int | None]]:
        """The optional overlaps in which the output begins a group, and the input ends one."""
        for position, step in self.sharing_steps:
            (start, end), slots = self._times[position], step.slots
            for overlap in step.task.overlaps:
                source, target = slots[overlap.input], slots[overlap.output]
                if overlap.required or pool not in overlap.pools or source in intact:
                    continue
                one, other = group_of.get(source), group_of.get(target)
                if not (one and other and self._ends_at(source, position)):
                    continue
                if one.others_end_by(source, start) and other.others_start_from(target, end):
                    rise = other.shift(target) - one.shift(source)
                    if not overlap.exact:
                        yield other, one, max(overlap.distance + rise, 0)
                    elif not rise:
                        yield other, one, None

    def _ends_at(self, slot: int, position: int) -> bool:
        """Whether that step is a slot's last reader, and starts only when the others have ended."""
        interval, start = self._intervals[slot][-1], self._times[position][0]
        last = not interval.to_end and interval.steps[-1] == position
        return last and all(self._times[other][1] <= start for other in interval.steps[:-1])
