"""Delays a schedule's copies, to leave the packer the most room."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Sequence

from allocator.problem.hardware import is_free
from allocator.schedule.model import Schedule
from allocator.schedule.steps import HOME, CopyStep


def just_in_time(schedule: Schedule) -> Schedule:
    """Delays each copy as far as it can go without delaying an op or keeping its source longer.

    Once addresses are known, copies start early again.
    """
    if schedule.times is None:
        return schedule
    tables, slots, steps, times = schedule.tables, schedule.slots, schedule.steps, list(schedule.times)
    finish = max((end for _, end in times), default=0)
    free = [is_free(pool) for pool in tables.pools]
    # Going back in time: how long each slot's data is needed, and when slots and engines are next used.
    needed_until = {
        index: finish for index, slot in enumerate(slots) if slot.role == HOME and slot.value.kept
    }
    next_use: dict[int, int] = {}
    booked: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for position in sorted(range(len(steps)), key=times.__getitem__, reverse=True):
        step, (start, end) = steps[position], times[position]
        if isinstance(step, CopyStep):
            link = tables.links[slots[step.source].pool, slots[step.destination].pool]
            if free[link.source]:
                needed_until.setdefault(step.source, finish)
            latest = min(next_use.get(step.destination, finish), needed_until.get(step.source, 0))
            engine = link.engine
            start, end = times[position] = _latest_gap(booked[engine], start, end, latest)
        else:
            engine = step.task.engine
            if step.task.overlaps:
                end = start  # It can overwrite an input only after the other readers.
        insort(booked[engine], times[position])
        for slot in step.slots:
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
