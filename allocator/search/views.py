"""Local search over which views share their bytes. Sharing saves a copy, but ties two buffers together.

The other searches count shared bytes once. Their schedule is packed with all views shared, with none, and
with one op's or one view's choice changed at a time.
"""

from collections.abc import Iterator
from dataclasses import replace

from allocator.base.budget import Budget
from allocator.graph.records import Task
from allocator.graph.tables import Tables
from allocator.problem.accesses import work_of
from allocator.problem.sharing import Sharing
from allocator.schedule.addresses import pack_and_offer
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Schedule
from allocator.schedule.steps import OpStep

METHOD = "choosing views"
_SHARE_OF_ALL, _SHARE_OF_ONE = 0.2, 0.05


def choose(schedule: Schedule, incumbent: Incumbent, budget: Budget) -> None:
    """Packs a schedule with all views shared and with none, and then changes one op or view at a time."""
    steps = [step for step in schedule.steps if isinstance(step, OpStep) and step.task.views]
    pools = {schedule.slots[slot].pool for step in steps for slot in step.slots}
    by_op = [[(step.task, view) for view in step.task.views if not view.required] for step in steps]
    # Without their times, steps pack best. With them, no step is delayed by another's bytes.
    if incumbent.objective.weights.cycles and schedule.tables.links:
        schedule = schedule.with_true_times()
    unpacked, chosen = schedule.unpacked(pools), frozenset(schedule.views)

    def gains(views: frozenset[tuple[Task, Sharing]], share: float) -> bool:
        before = incumbent.best
        if not budget.deadline.expired:
            pack_and_offer(replace(unpacked, views=views), incumbent, budget.share(share), METHOD)
        return incumbent.best is not before

    for views in dict.fromkeys([frozenset(view for own in by_op for view in own), frozenset()]):
        if gains(views, _SHARE_OF_ALL):
            chosen = views
    for change in _changes(by_op):
        if budget.deadline.expired:
            return
        views = chosen - change if chosen & change else chosen | change
        if gains(views, _SHARE_OF_ONE):
            chosen = views


def _changes(by_op: list[list[tuple[Task, Sharing]]]) -> Iterator[frozenset[tuple[Task, Sharing]]]:
    yield from (frozenset(own) for own in by_op if own)
    yield from (frozenset([view]) for own in by_op if len(own) > 1 for view in own)


def early_copy_cycles(tables: Tables) -> int:
    """The most that a plan can save by copying views while their ops still run, which no search does.

    A view's bytes are there before its op ends, and the op may take time over bytes that are not shared.
    """
    total = 0
    for task in (each for each in tables.tasks if each.views):
        lengths = [0]
        for output in (use for use in task.outputs if use.value.candidates.copies):
            work = work_of(task.spec, shared=[view for view in task.views if view.output == output.position])
            slowest = [
                max((moved.cycles(tables.chip, tables.pools[pool]) for pool in use.pools), default=0)
                for use, moved in zip(task.uses, work.transfers, strict=True)
            ]
            if not work.transfers[output.position].size:
                lengths.append(max(work.compute, sum(slowest)))
        total += max(lengths)
    return total
