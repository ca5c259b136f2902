"""Which earlier steps each step of a schedule must follow, whatever the real timing is."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from allocator.problem.instance import Instance
from allocator.schedule.model import OpStep, Schedule


class _Owners:
    """The slot that last owned each range of one pool's bytes."""

    def __init__(self) -> None:
        self._starts: list[int] = [0]
        self._owners: list[int | None] = [None]

    def claim(self, start: int, end: int, slot: int) -> set[int]:
        """Gives bytes to a slot, and returns those that had them."""
        if start == end:
            return set()
        first, after = bisect_right(self._starts, start) - 1, bisect_right(self._starts, end)
        displaced = {
            owner for owner in self._owners[first : bisect_left(self._starts, end)] if owner is not None
        }
        beyond = self._owners[after - 1]
        first += self._starts[first] < start
        self._starts[first:after], self._owners[first:after] = [start, end], [slot, beyond]
        return displaced


def hazards(instance: Instance, schedule: Schedule, engines: Sequence[str]) -> Iterator[set[int]]:
    """For each step, the steps that fill what it reads, still use what it writes, or must precede it.

    A buffer owns all its bytes during its live interval, so its first fill follows every use of those that
    were there before, even where a short slice leaves some bytes untouched.
    """
    slots, offsets = schedule.slots, schedule.offsets
    owners: defaultdict[str, _Owners] = defaultdict(_Owners)
    writer: dict[int, int] = {}
    users: defaultdict[int, dict[str, int]] = defaultdict(dict)  # Each engine's last, from the writer on.
    last_part: dict[str, int] = {}

    def claim(slot: int) -> set[int]:
        return owners[slots[slot].pool].claim(offsets[slot], offsets[slot] + slots[slot].size, slot)

    for slot, (tensor, _, _, role) in enumerate(slots):
        if role == "home" and instance.held_at_start(tensor):
            claim(slot)
    for position, step in enumerate(schedule.steps):
        earlier = {writer[slot] for slot in step.inputs if slot in writer}
        if isinstance(step, OpStep):
            if not step.part:
                earlier.update(last_part[name] for name in instance.prerequisites[step.op])
            last_part[step.op] = position
        for slot in step.outputs:
            for displaced in claim(slot) | {slot}:
                earlier.update(users[displaced].values())
        for slot in step.outputs:
            writer[slot], users[slot] = position, {engines[position]: position}
        for slot in step.inputs:
            users[slot][engines[position]] = position
        yield earlier
