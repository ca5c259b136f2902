"""The baselines on graphs: ops in file order, pools filled greedily, and then the named packer.

They copy only what an op cannot reach. `greedy-prefetch` also buffers every input that its op would wait for,
in two halves where they fit, and starts the first copy during the previous op.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from allocator.base.budget import Budget
from allocator.graph.records import Use
from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.problem.hardware import Pool
from allocator.schedule.addresses import lay_out
from allocator.schedule.model import Schedule
from allocator.schedule.steps import HOME, CopyStep
from allocator.search.baselines import place
from allocator.search.transfers.decoding import decode
from allocator.search.transfers.encoding import Encoding
from allocator.search.transfers.greedy import GreedyScheduler
from allocator.search.transfers.list_scheduling import first_schedule

_MOST_ATTEMPTS = 12


def baseline_schedule(name: str, encoding: Encoding, budget: Budget) -> Schedule | None:
    """The named baseline's schedule. Where gaps push a pool over, it retries with that much less in it."""
    prefetch = name == "greedy-prefetch"
    margins: Counter[str] = Counter()

    def packer(pool: Pool, packing: Packing) -> IntArray | None:
        offsets = place("first-fit" if prefetch else name, packing, budget)
        if offsets is None or pool.capacity is None:
            return offsets
        if prefetch and packing.size(offsets) > pool.capacity:  # Vela's own packer is a hill climb.
            climbed = place("hill-climb", packing, budget.share(0.25))
            offsets = offsets if climbed is None else min(offsets, climbed, key=packing.size)
        margins[pool.name] += max(0, packing.size(offsets) - pool.capacity)
        return offsets

    if name == "greedy-evict":
        listed = first_schedule(encoding, encoding.tables.tasks)
        return listed and lay_out(replace(listed, views=()), packer)
    for _ in range(_MOST_ATTEMPTS):
        scheduler = GreedyScheduler(encoding, encoding.tables.tasks, margins)
        if not (schedule := decode(encoding, scheduler.prefetching() if prefetch else scheduler.genome)):
            break
        schedule = _prefetched(schedule, scheduler.early_reads() if prefetch else ())
        placed = lay_out(schedule, packer)
        if placed or not margins.total() or budget.deadline.expired:
            return placed
    return None


def _prefetched(schedule: Schedule, early_reads: Collection[Use]) -> Schedule:
    """Lists the first copy for each of these operands before the last part of the previous op."""
    steps, places = schedule.steps, [float(position) for position in range(len(schedule.steps))]
    filled_at: dict[int, int] = {}
    last_run = -1
    for position, step in enumerate(steps):
        if isinstance(step, CopyStep):
            if schedule.slots[step.source].role == HOME:
                filled_at[step.destination] = position
            continue
        for use, slot in zip(step.task.uses, step.inputs, strict=False):
            if step.part == 0 and use in early_reads and filled_at.get(slot, -1) > last_run:
                places[filled_at[slot]] = last_run - 0.5
        last_run = position
    return Schedule(
        schedule.tables, schedule.slots, [steps[i] for i in sorted(range(len(steps)), key=places.__getitem__)]
    )
