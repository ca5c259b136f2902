"""Which of the caller's inputs stay intact: those in a pool whose bytes cost nothing."""

from collections.abc import Iterator

from allocator.problem.hardware import is_free
from allocator.schedule.model import Schedule
from allocator.schedule.packings import Packings
from allocator.schedule.steps import HOME


def free_inputs(schedule: Schedule, packings: Packings, pool: int) -> list[int]:
    """The homes of a free pool's inputs, but for those that are kept anyway or must be overwritten."""
    if not is_free(schedule.tables.pools[pool]):
        return []
    slots = schedule.slots
    overwritten = {
        step.inputs[each.input]
        for _, step in packings.sharing_steps
        for each in step.task.overlaps
        if each.required
    }
    homes = (slot for slot in packings.members[pool] if slots[slot].role == HOME and slot not in overwritten)
    return [slot for slot in homes if slots[slot].value.kind == "input" and not slots[slot].value.kept]


def choices_to_keep(schedule: Schedule, packings: Packings, pool: int) -> Iterator[frozenset[int]]:
    """Ever smaller sets of inputs to keep intact, since pins and required views may rule some out."""
    slots, inputs = schedule.slots, frozenset(free_inputs(schedule, packings, pool))
    yield inputs
    pins = {slot: pin for slot in packings.members[pool] if (pin := slots[slot].pin) is not None}
    under_pins = covered(schedule, pins)
    in_views = {
        slot
        for slot in inputs
        if any(each.required for use in slots[slot].value.uses for each in use.task.views)
    }
    for doubtful in (under_pins, under_pins | in_views, pins.keys() | in_views):
        if not inputs.isdisjoint(doubtful):
            inputs -= doubtful
            yield inputs


def covered(schedule: Schedule, offsets: dict[int, int]) -> set[int]:
    """The slots that have a byte in common with another, at these offsets of one pool."""
    found, top, highest = set[int](), 0, -1
    for slot in sorted(offsets, key=offsets.__getitem__):
        if offsets[slot] < top:
            found |= {slot, highest}
        if (end := offsets[slot] + schedule.slots[slot].size) > top:
            top, highest = end, slot
    return found
