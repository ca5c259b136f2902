"""When each slot of a schedule owns its bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

from allocator.schedule.model import Schedule
from allocator.schedule.steps import HOME, CopyStep


@dataclass(slots=True)
class LiveInterval:
    """The steps during which a slot owns its bytes: from its first fill to its last reader.

    Only a home that is left and filled again has more than one interval.
    """

    slot: int
    steps: list[int]
    from_start: bool = False
    to_end: bool = False

    def extent(self, times: Sequence[tuple[int, int]], end: int) -> tuple[int, int]:
        """Its start and end, given the steps' times, which begin at 0 and are over before `end`."""
        start = -1 if self.from_start else times[self.steps[0]][0]
        return start, end if self.to_end else max([times[step][1] for step in self.steps], default=0)


def live_intervals(schedule: Schedule) -> list[list[LiveInterval]]:
    """For each slot, its intervals in order."""
    intervals = [
        [LiveInterval(index, [], slot.role == HOME and slot.value.at_start)]
        for index, slot in enumerate(schedule.slots)
    ]
    for position, step in enumerate(schedule.steps):
        if isinstance(step, CopyStep) and step.slice is None:
            latest = intervals[step.destination][-1]
            if latest.steps or latest.from_start:
                intervals[step.destination].append(LiveInterval(step.destination, []))
        for index in set(step.slots):
            intervals[index][-1].steps.append(position)
    for slot, own in zip(schedule.slots, intervals, strict=True):
        own[-1].to_end = slot.role == HOME and slot.value.kept
    return intervals
