"""Spends the memory that a cascade leaves under its limit on taller stripes and resident weights."""

from dataclasses import replace
from math import inf

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.transforms.stripes.costs import is_weight
from allocator.transforms.stripes.ring_costs import RingCosts, gain
from allocator.transforms.stripes.runs import Cascade, Run


def refined(model: RingCosts, cascade: Cascade, limit: float, deadline: Deadline) -> Cascade:
    """The quickest cascade that single changes lead to, within a limit on its memory without a lead."""
    memory, least = _figures(model, cascade)
    before = inf
    if memory > limit:  # It needs its lead, and a longer one would move all that follows down the pool.
        return cascade
    while least < before:
        before = least
        for position, keeps_weights in _changes_by_promise(model, cascade):
            if deadline.expired:
                return cascade
            deadline.spend(Seconds.CASCADE_OP * len(cascade.tasks))
            other = _changed(model, cascade, position, keeps_weights=keeps_weights)
            memory, cycles = _figures(model, other)
            if memory <= limit and cycles < least:
                cascade, least = other, cycles
    return cascade


def _changed(model: RingCosts, cascade: Cascade, position: int, *, keeps_weights: bool) -> Cascade:
    """The cascade in which one task keeps its weights near, or else has stripes twice as tall."""
    task, heights = cascade.tasks[position], list(cascade.heights)
    if keeps_weights:
        return replace(cascade, resident=cascade.resident | {task})
    heights[position] = model.costs.height(task, 2 * heights[position])
    return replace(cascade, heights=tuple(heights))


def _changes_by_promise(model: RingCosts, cascade: Cascade) -> list[tuple[int, bool]]:
    """The changes that save cycles, those that save most for each byte first."""
    costs, gains = model.costs, {}
    run = Run.of(costs, cascade)
    assert run
    for position, (task, height) in enumerate(zip(cascade.tasks, cascade.heights, strict=True)):
        now = run.task_cost(task, resident=task in cascade.resident)
        keeping = gain(now, run.task_cost(task, resident=True))
        run.heights[task] = costs.height(task, 2 * height)
        more = sum(costs.size(use.value, costs.main, height) for use in task.uses if not is_weight(use))
        gains[position, False] = (now[0] - run.task_cost(task, resident=task in cascade.resident)[0]) / (
            more + 1
        )
        gains[position, True] = keeping
    return sorted((change for change, saved in gains.items() if saved > 0), key=lambda change: -gains[change])


def _figures(model: RingCosts, cascade: Cascade) -> tuple[float, float]:
    """A cascade's memory without a lead, and its cycles."""
    run = Run.of(model.costs, cascade)
    if not run or not run.allows(fetches := run.fetches()):
        return inf, inf
    costs = [run.task_cost(task, resident=task in cascade.resident) for task in cascade.tasks]
    held = list(map(sum, zip(run.held(fetches), *(weights for _, weights in costs), strict=True)))
    memory = model.whole.memory(model.order.index(cascade.tasks[0]), held)
    return memory, run.with_copies(sum(cycles for cycles, _ in costs), fetches)
