"""Gives the slots of a schedule their offsets."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.candidates import is_free
from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.packing.solve import pack
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.schedule.coalescing import Group
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.liveness import pool_packings
from allocator.schedule.model import CopyStep, Schedule

Packer: TypeAlias = Callable[[Pool, Packing], IntArray | None]


def lay_out(instance: Instance, schedule: Schedule, packer: Packer) -> Schedule | None:
    """Packs the pools that have no offsets yet. `None` if the packer finds none within a capacity."""
    offsets = {
        index: (instance.tensor_named[slot.tensor].offset or 0) * (slot.role == "home")
        for index, slot in enumerate(schedule.slots)
    }
    unpacked = {
        slot.pool for index, slot in enumerate(schedule.slots) if index not in schedule.offsets and slot.size
    }
    if (packings := pool_packings(instance, schedule, unpacked)) is None:
        return None
    for name, (groups, packing) in packings.items():
        found = packer(instance.pool_named[name], packing)
        if found is None or (packing.capacity is not None and packing.size(found) > packing.capacity):
            return None
        offsets.update(slot_offsets(groups, found.tolist()))
    return replace(schedule, offsets={**offsets, **schedule.offsets})


def slot_offsets(groups: Sequence[Group], offsets: Sequence[int]) -> dict[int, int]:
    return {
        s: at + shift for group, at in zip(groups, offsets, strict=True) for s, shift in group.shifts.items()
    }


def pack_and_offer(
    schedule: Schedule, incumbent: Incumbent, budget: Budget, method: str, *, wins_ties: bool = False
) -> bool:
    """Packs each pool as far as the objective asks. Says whether the schedule fitted the capacities."""

    def packer(pool: Pool, packing: Packing) -> IntArray | None:
        return pack(packing, budget.share(0.9), good_enough=incumbent.objective.good_enough(pool)).offsets

    budget.deadline.spend(len(schedule.steps) * Seconds.LOWER_STEP)
    if placed := lay_out(incumbent.instance, schedule, packer):
        incumbent.offer(placed, method, wins_ties=wins_ties)
    return placed is not None


def just_in_time(instance: Instance, schedule: Schedule) -> Schedule:
    """Delays each copy as far as it can go without delaying an op or keeping its source longer.

    That leaves the packer the most room. Once addresses are known, copies start early again.
    """
    if schedule.times is None:
        return schedule
    slots, steps, times = schedule.slots, schedule.steps, list(schedule.times)
    finish = max((end for _, end in times), default=0)
    # Going back in time: how long each slot's data is needed, and when slots and engines are next used.
    needed_until = {
        index: finish
        for index, slot in enumerate(slots)
        if slot.role == "home" and slot.tensor in instance.kept
    }
    next_use: dict[int, int] = {}
    booked: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for position in sorted(range(len(steps)), key=times.__getitem__, reverse=True):
        step, (start, end) = steps[position], times[position]
        if isinstance(step, CopyStep):
            source = instance.pool_named[slots[step.source].pool]
            engine = instance.path_between[source.name, slots[step.destination].pool].engine
            if is_free(source):
                needed_until.setdefault(step.source, finish)
            latest = min(next_use.get(step.destination, finish), needed_until.get(step.source, 0))
            start, end = times[position] = _latest_gap(booked[engine], start, end, latest)
        else:
            engine = instance.op_named[step.op].engine
            if instance.op_named[step.op].overlaps:
                end = start  # It can overwrite an input only after the other readers.
        insort(booked[engine], times[position])
        for slot in (*step.inputs, *step.outputs):
            next_use[slot] = min(next_use.get(slot, finish), start)
        for slot in step.inputs:
            needed_until[slot] = max(needed_until.get(slot, 0), end)
        needed_until.update(dict.fromkeys(step.outputs, 0))
    return schedule.ordered_by(times)


def _latest_gap(booked: Sequence[tuple[int, int]], start: int, end: int, latest: int) -> tuple[int, int]:
    """Moves a command later, to end by `latest`, among those booked after it on its engine."""
    length, index = end - start, bisect_left(booked, (latest, 0))
    while index and booked[index - 1][1] > latest - length:
        index -= 1
        latest = booked[index][0]
    return (latest - length, latest) if latest > end else (start, end)
