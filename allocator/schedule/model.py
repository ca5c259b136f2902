"""Solutions: what every solver starts from and returns. Waits, times and figures follow from them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

from allocator.graph.ranges import Assignment
from allocator.graph.records import Task
from allocator.graph.tables import Tables
from allocator.problem.sharing import Sharing
from allocator.schedule.loops.solution import LoopSolution
from allocator.schedule.steps import OpStep, Slot, Step
from allocator.schedule.timing import Timing


@dataclass(frozen=True, eq=False)
class Schedule:
    """The solution of a graph: its buffers, and steps that give the right result when run one at a time."""

    tables: Tables
    slots: Sequence[Slot]
    steps: Sequence[Step]
    times: Sequence[tuple[int, int]] | None = None
    """When each step is meant to run, in any unit, which guides the packer. `None` is one at a time."""
    offsets: Mapping[int, int] = field(default_factory=dict)
    """The offset of each slot in the pools that are packed. A plan needs them all."""
    views: Collection[tuple[Task, Sharing]] = ()
    """The optional views that the packer is to share, where it can. In the end only the offsets say."""

    def ordered_by(self, times: Sequence[tuple[int, int]]) -> "Schedule":
        """The schedule with its steps sorted by these times."""
        order = sorted(range(len(self.steps)), key=times.__getitem__)
        return replace(self, steps=[self.steps[at] for at in order], times=[times[at] for at in order])

    @property
    def order(self) -> list[Task]:
        """The tasks, in the order in which they begin."""
        return list(dict.fromkeys(step.task for step in self.steps if isinstance(step, OpStep)))

    @property
    def runs(self) -> list[Task]:
        """The task of each run, in the order in which they begin."""
        steps = (step for step in self.steps if isinstance(step, OpStep))
        return [step.task for step in steps if not step.part and not (step.stripe and step.stripe.first)]

    @cached_property
    def timing(self) -> Timing:
        return Timing(self.tables, self.slots, self.steps, self.offsets)

    @property
    def cycles(self) -> int:
        return self.timing.cycles

    @property
    def extent(self) -> tuple[int, int]:
        """How many buffers and commands its plan has."""
        return len(self.slots), len(self.steps)

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Each pool's size, by name."""
        sizes = [0] * len(self.tables.pools)
        for index, slot in enumerate(self.slots):
            if slot.size:
                sizes[slot.pool] = max(sizes[slot.pool], self.offsets[index] + slot.size)
        return {pool.name: size for pool, size in zip(self.tables.pools, sizes, strict=True)}

    def with_true_times(self) -> "Schedule":
        """The schedule with the times that its offsets give it, so that packing it again delays no step."""
        ticks = len(self.steps)  # A step of no cycles gets a tick, so that time also gives order.
        if (self.cycles + 2) * ticks >= 2**62:
            return replace(self, times=None)
        return self.ordered_by(self.timing.earliest([max(1, each * ticks) for each in self.timing.durations]))

    def unpacked(self, pools: Collection[int]) -> "Schedule":
        """The schedule without its offsets in these pools."""
        kept = {slot: offset for slot, offset in self.offsets.items() if self.slots[slot].pool not in pools}
        return replace(self, offsets=kept)


Solution: TypeAlias = Assignment | Schedule | LoopSolution
