"""Which searches run on a live-range instance, in what order, and for how long."""

from dataclasses import replace
from math import inf

import numpy as np

from allocator import cpsat
from allocator.base.budget import Budget, Deadline
from allocator.base.timings import Seconds
from allocator.graph.model import LifetimeGraph
from allocator.graph.ranges import Assignment, LiveRanges
from allocator.packing.best import BestPacking
from allocator.problem.plan import Plan
from allocator.schedule.incumbent import Incumbent
from allocator.search import baselines
from allocator.search.assignment.bounds import LowerBounds, lower_bounds
from allocator.search.assignment.packer import PoolPacker
from allocator.search.assignment.solve import PoolSearch

_FEW_TENSORS = 60
"""CP-SAT is likely to prove the best plan of so few."""
_MOST_TENSORS_FOR_OFFSETS = 400
_MOST_TENSORS_FOR_POOLS = 3000


def search(
    graph: LifetimeGraph, incumbent: Incumbent, budget: Budget, solver: str, warm_start: Plan | None
) -> None:
    ranges = LiveRanges(graph)
    if not ranges.allowed.any(axis=1).all():
        incumbent.prove_infeasible("the largest load")
        return
    hint = _hint(ranges, warm_start)
    if solver == "auto" and ranges.forced.all():
        _pack(ranges, incumbent, budget, hint)
        return
    bounds = lower_bounds(ranges, budget.share(0.2).deadline)
    if bounds is None:
        incumbent.prove_infeasible("the largest load")
        return
    incumbent.prove("the largest load", peak=bounds.peak, cycles=bounds.cycles)
    if solver == "auto":
        _choose_and_pack(ranges, bounds, incumbent, budget, hint)
    elif solver == "cpsat":
        _cpsat_alone(ranges, bounds, incumbent, budget, hint)
    elif assignment := baselines.assign(solver, ranges, budget):
        incumbent.offer(assignment, solver)


def _hint(ranges: LiveRanges, warm_start: Plan | None) -> Assignment | None:
    """The earlier plan's places where they are still allowed, or else the tensors' own hints."""
    if not (warm_start and warm_start.buffers) and ranges.hints.max(initial=-1) < 0:
        return None
    pools, offsets = ranges.first_choices.copy(), ranges.hints.copy()
    numbers = {pool.name: number for number, pool in enumerate(ranges.pools)}
    earlier = warm_start.buffer_named if warm_start else {}
    for index, tensor in enumerate(ranges.instance.tensors if earlier else ()):
        buffer = earlier.get(tensor.name)
        if buffer and buffer.pool in numbers and ranges.allowed[index, numbers[buffer.pool]]:
            pools[index] = numbers[buffer.pool]
            offsets[index] = buffer.offset if 0 <= buffer.offset < 2**60 else -1
    return Assignment(ranges, pools, offsets)


def _pack(ranges: LiveRanges, incumbent: Incumbent, budget: Budget, hint: Assignment | None) -> None:
    """No tensor has a choice of pool."""
    packer = PoolPacker(ranges, ranges.first_choices, incumbent)
    few = np.count_nonzero(ranges.sizes) <= _FEW_TENSORS
    first = budget.share(0.3, at_most=0.2) if few else budget.share(0.93)
    packer.pack(first, hint.offsets if hint else None)
    cut_short = first.deadline.expired
    _run_baselines(ranges, incumbent, budget.share(0.5 if few else 0.8))
    if (few or not cut_short) and packer.unsettled and cpsat.has_time(budget):
        packer.pack(budget.share(0.5 if cut_short else 1), search=cpsat_on_packing)
    if cut_short and _time_for_a_pass(ranges, budget):
        packer.pack(replace(budget, seed=budget.seed + 1))


def _choose_and_pack(
    ranges: LiveRanges, bounds: LowerBounds, incumbent: Incumbent, budget: Budget, hint: Assignment | None
) -> None:
    pools, count = PoolSearch(ranges, incumbent, bounds), len(ranges)
    pools.start(budget, hint)
    pools.improve(
        budget.share(0.3, 4 * pools.brief) if count <= _MOST_TENSORS_FOR_POOLS else budget.share(0.9)
    )
    _run_baselines(ranges, incumbent, budget.share(0.1 if count <= _MOST_TENSORS_FOR_POOLS else 0.7))
    if count <= _MOST_TENSORS_FOR_POOLS and cpsat.has_time(budget):
        with cpsat.running():
            from allocator.cpsat.ranges import RangesModel

            model = RangesModel(ranges, bounds, (share := budget.share(0.25)).deadline, incumbent.best)
            model.optimise(
                incumbent,
                share,
                lambda v: pools.pack(
                    model.pools(v), budget.share(0.1, 5 * pools.brief), targets=model.sizes(v)
                ),
                each=False,
            )
        if count <= _FEW_TENSORS:
            _whole_model(ranges, bounds, incumbent, budget.share(0.7))
    pools.improve(budget)


def _cpsat_alone(
    ranges: LiveRanges, bounds: LowerBounds, incumbent: Incumbent, budget: Budget, hint: Assignment | None
) -> None:
    """From first fit, the whole model if it is small enough, and then neighbourhoods of each pool."""
    if first := baselines.assign("first-fit", ranges, Budget(Deadline(inf))):
        incumbent.offer(first, "first-fit")
    if hint:
        PoolPacker(ranges, hint.pools, incumbent).pack(budget, hint.offsets, search=lambda *_: None)
    if len(ranges) <= _MOST_TENSORS_FOR_OFFSETS or not incumbent.best:
        _whole_model(ranges, bounds, incumbent, budget.share(1 if len(ranges) <= _FEW_TENSORS else 0.5))
    if not incumbent.done and incumbent.best and isinstance(best := incumbent.best.solution, Assignment):
        PoolPacker(ranges, best.pools, incumbent).pack(budget, best.offsets, search=cpsat_on_packing)


def _whole_model(ranges: LiveRanges, bounds: LowerBounds, incumbent: Incumbent, budget: Budget) -> None:
    with cpsat.running():
        from allocator.cpsat.ranges import RangesModel
        from allocator.cpsat.solver import METHOD

        model = RangesModel(ranges, bounds, budget.deadline, incumbent.best)
        model.place()
        model.optimise(incumbent, budget, lambda v: incumbent.offer(model.assignment(v), METHOD), each=True)


def cpsat_on_packing(best: BestPacking, budget: Budget) -> None:
    with cpsat.running():
        from allocator.cpsat.packing import improve

        improve(best, budget)


def _run_baselines(ranges: LiveRanges, incumbent: Incumbent, budget: Budget) -> None:
    """So that `auto` is never worse than a baseline, even by luck."""
    for name in baselines.suited_to(ranges.instance):
        if _time_for_a_pass(ranges, budget) and (assignment := baselines.assign(name, ranges, budget)):
            incumbent.offer(assignment, name)


def _time_for_a_pass(ranges: LiveRanges, budget: Budget) -> bool:
    return budget.deadline.remaining > Seconds.PASS_TENSOR * len(ranges)
