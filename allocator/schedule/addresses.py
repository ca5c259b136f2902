"""Gives the slots of a draft their offsets."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeAlias

from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.schedule.liveness import pool_packings, slots_read, slots_written
from allocator.schedule.model import CopyStep, Draft, Placement, Schedule

Packer: TypeAlias = Callable[[Pool, Packing], IntArray | None]


def lay_out(instance: Instance, draft: Draft, packer: Packer) -> Placement | None:
    """`None` if the packer finds no offsets. Those that it finds may exceed a capacity."""
    schedule = draft.schedule
    offsets = [
        (instance.tensor_named[slot.tensor].offset or 0) if slot.role == "home" else 0
        for slot in schedule.slots
    ]
    for name, slots, packing in pool_packings(instance, schedule, draft.times):
        if slots[0] in draft.offsets:
            found = [draft.offsets[slot] for slot in slots]
        elif (packed := packer(instance.pool_named[name], packing)) is not None:
            found = packed.tolist()
        else:
            return None
        for slot, offset in zip(slots, found, strict=True):
            offsets[slot] = offset
    return Placement(schedule, offsets)


def just_in_time(instance: Instance, draft: Draft) -> Draft:
    """Delays each copy as far as it can go without delaying an op or keeping its source longer.

    That leaves the packer the most room. Once addresses are known, copies start early again.
    """
    if draft.times is None:
        return draft
    slots, steps, times = draft.schedule.slots, draft.schedule.steps, list(draft.times)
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
            if source.capacity is None and not source.peak_weight:
                needed_until.setdefault(step.source, finish)
            latest = min(next_use.get(step.destination, finish), needed_until.get(step.source, 0))
            start, end = times[position] = _latest_gap(booked[engine], start, end, latest)
        else:
            engine = instance.op_named[step.op].engine
            if instance.op_named[step.op].overlaps:
                end = start  # It can overwrite an input only after the other readers.
        insort(booked[engine], times[position])
        for slot in (*slots_read(step), *slots_written(step)):
            next_use[slot] = min(next_use.get(slot, finish), start)
        for slot in slots_read(step):
            needed_until[slot] = max(needed_until.get(slot, 0), end)
        needed_until.update(dict.fromkeys(slots_written(step), 0))
    order = sorted(range(len(steps)), key=times.__getitem__)
    return Draft(
        Schedule(slots, [steps[position] for position in order]), [times[position] for position in order]
    )


def _latest_gap(booked: Sequence[tuple[int, int]], start: int, end: int, latest: int) -> tuple[int, int]:
    """Moves a command later, to end by `latest`, among those booked after it on its engine."""
    length, index = end - start, bisect_left(booked, (latest, 0))
    while index and booked[index - 1][1] > latest - length:
        index -= 1
        latest = booked[index][0]
    return (latest - length, latest) if latest > end else (start, end)
