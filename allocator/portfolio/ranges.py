"""Which searches run on a live-range instance, in what order, and for how long."""

from dataclasses import replace
from functools import partial

import numpy as np

from allocator import baselines
from allocator.assignment.bounds import LowerBounds, lower_bounds
from allocator.assignment.packer import PoolPacker
from allocator.assignment.search import PoolSearch
from allocator.base.budget import Budget
from allocator.graph.model import LifetimeGraph
from allocator.graph.ranges import LiveRanges
from allocator.problem.plan import Plan
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Assignment

_RIVALS = ("first-fit", "best-fit", "greedy-by-size", "greedy-by-conflicts", "hill-climb")
_FEW_TENSORS = 60
"""CP-SAT is likely to prove the best plan of so few."""
_MOST_TENSORS_FOR_OFFSETS = 400
_MOST_TENSORS_FOR_POOLS = 3000
_LEAST_SECONDS_FOR_CPSAT = 0.6
"""OR-Tools takes about this long to import."""
_SECONDS_PER_TENSOR = 4e-6
"""What one pass over the tensors takes before it can look at the deadline."""


def search(
    graph: LifetimeGraph, incumbent: Incumbent, budget: Budget, solver: str, warm_start: Plan | None
) -> None:
    ranges = LiveRanges(graph)
    if not ranges.allowed.any(axis=1).all():
        incumbent.prove_infeasible()
        return
    hint = _hint(ranges, warm_start)
    if solver == "auto" and ranges.forced.all():
        _pack(ranges, incumbent, budget, hint)
        return
    floors = lower_bounds(ranges, budget.share(0.2).deadline)
    if floors is None:
        incumbent.prove_infeasible()
        return
    incumbent.prove(peak=floors.peak, cycles=floors.cycles)
    if solver == "auto":
        _choose_and_pack(ranges, floors, incumbent, budget, hint)
    elif solver == "cpsat":
        from allocator.cpsat.ranges import solve

        solve(ranges, floors, incumbent, budget, hint)
    elif assignment := baselines.assign(solver, ranges, budget):
        incumbent.offer(assignment)


def _hint(ranges: LiveRanges, warm_start: Plan | None) -> Assignment | None:
    """The earlier plan's places where they are still allowed, or else the tensors' own hints."""
    if not (warm_start and warm_start.buffers) and ranges.hints.max(initial=-1) < 0:
        return None
    pools, offsets = ranges.first_choices.copy(), ranges.hints.copy()
    numbers = {pool.name: number for number, pool in enumerate(ranges.pools)}
    earlier = {buffer.name: buffer for buffer in warm_start.buffers} if warm_start else {}
    for index, tensor in enumerate(ranges.instance.tensors if earlier else ()):
        buffer = earlier.get(tensor.name)
        if buffer and buffer.pool in numbers and ranges.allowed[index, numbers[buffer.pool]]:
            pools[index] = numbers[buffer.pool]
            offsets[index] = buffer.offset if 0 <= buffer.offset < 2**60 else -1
    return Assignment(pools, offsets)


def _pack(ranges: LiveRanges, incumbent: Incumbent, budget: Budget, hint: Assignment | None) -> None:
    """No tensor has a choice of pool."""
    packer = PoolPacker(ranges, ranges.first_choices, incumbent)
    few = np.count_nonzero(ranges.sizes) <= _FEW_TENSORS
    first = budget.share(0.3, at_most=0.2) if few else budget.share(0.93)
    packer.pack(first, hint.offsets if hint else None)
    cut_short = first.deadline.expired
    _run_rivals(ranges, incumbent, budget.share(0.5 if few else 0.8))
    largest = max((len(packer.packings[pool]) for pool in packer.unsettled), default=0)
    if (few or not cut_short) and 0 < largest <= _MOST_TENSORS_FOR_OFFSETS and _time_for_cpsat(budget):
        from allocator.cpsat.packing import improve

        packer.improve(improve, budget.share(0.5 if cut_short else 1))
    if cut_short and _time_for_a_pass(ranges, budget):
        packer.pack(replace(budget, seed=budget.seed + 1))


def _choose_and_pack(
    ranges: LiveRanges, floors: LowerBounds, incumbent: Incumbent, budget: Budget, hint: Assignment | None
) -> None:
    pools, count = PoolSearch(ranges, incumbent, floors), len(ranges)
    brief = 0.02 + 2e-4 * count
    if hint:
        pools.pack(hint.pools, budget.share(0.05, brief), hints=hint.offsets)
    if not incumbent.done:
        pools.start()
    if incumbent.best is None:  # Pins that clash show up here.
        pools.pack(ranges.first_choices, budget.share(0.05, brief))
    pools.repack_best(budget.share(0.05, brief))
    pools.follow_tolls(budget.share(0.3 if pools.can_anneal else 0.7))

    def anneal(share: Budget) -> None:
        if pools.can_anneal and not share.deadline.expired:
            share.share(0.93).side_by_side([partial(pools.anneal, first_seconds=brief)] * share.workers)
        pools.repack_best(share)

    anneal(budget.share(0.3, 4 * brief) if count <= _MOST_TENSORS_FOR_POOLS else budget.share(0.9))
    _run_rivals(ranges, incumbent, budget.share(0.1 if count <= _MOST_TENSORS_FOR_POOLS else 0.7))
    if count <= _MOST_TENSORS_FOR_POOLS and _time_for_cpsat(budget):
        from allocator.cpsat.ranges import choose_pools, solve

        choose_pools(
            ranges,
            floors,
            incumbent,
            budget.share(0.25),
            lambda chosen, sizes: pools.pack(chosen, budget.share(0.1, 5 * brief), targets=sizes),
        )
        if count <= _FEW_TENSORS:
            solve(ranges, floors, incumbent, budget.share(0.7))
    anneal(budget)


def _run_rivals(ranges: LiveRanges, incumbent: Incumbent, budget: Budget) -> None:
    """So that `auto` is never worse than a baseline, even by luck."""
    for name in _RIVALS:
        if _time_for_a_pass(ranges, budget) and (assignment := baselines.assign(name, ranges, budget)):
            incumbent.offer(assignment)


def _time_for_a_pass(ranges: LiveRanges, budget: Budget) -> bool:
    return budget.deadline.remaining > _SECONDS_PER_TENSOR * len(ranges)


def _time_for_cpsat(budget: Budget) -> bool:
    return budget.deadline.remaining >= _LEAST_SECONDS_FOR_CPSAT
