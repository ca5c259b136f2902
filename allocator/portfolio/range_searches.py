"""The methods that solve live ranges."""

from dataclasses import replace
from functools import cached_property
from itertools import repeat
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from allocator import cpsat
from allocator.base.budget import Budget, Deadline
from allocator.base.timings import Seconds
from allocator.graph.features import Feature
from allocator.graph.ranges import NO_POOL, Assignment, LiveRanges
from allocator.packing.best import BestPacking
from allocator.problem.columns import UNKNOWN
from allocator.problem.plan import Plan
from allocator.schedule.incumbent import Incumbent
from allocator.search import baselines
from allocator.search.assignment.bounds import LowerBounds, lower_bounds
from allocator.search.assignment.packer import PoolPacker

if TYPE_CHECKING:
    from allocator.search.assignment.solve import PoolSearch

LOAD = "the largest load"
_FEW_TENSORS = 60
"""The most tensors for which CP-SAT is likely to prove the best plan."""
_MOST_TENSORS_FOR_OFFSETS = 400
_MOST_TENSORS_FOR_POOLS = 3000


class RangesState:
    """An instance's live ranges, its incumbent, and what one method leaves for the next."""

    features = Feature(0)

    def __init__(self, ranges: LiveRanges, incumbent: Incumbent, warm_start: Plan | None) -> None:
        self.ranges, self.incumbent, self.hint = ranges, incumbent, _hint(ranges, warm_start)
        self.bounds: LowerBounds | None = None
        self.cut_short = False
        """Whether the first packing ran out of time."""

    @cached_property
    def packer(self) -> PoolPacker:
        return PoolPacker(self.ranges, self.ranges.first_choices, self.incumbent)

    @cached_property
    def pool_search(self) -> "PoolSearch":
        from allocator.search.assignment.solve import PoolSearch  # One pool needs none of it.

        assert self.bounds
        return PoolSearch(self.ranges, self.incumbent, self.bounds)

    @cached_property
    def has_few_tensors(self) -> bool:
        return int(np.count_nonzero(self.ranges.sizes)) <= _FEW_TENSORS

    @property
    def suits_pool_model(self) -> bool:
        return len(self.ranges) <= _MOST_TENSORS_FOR_POOLS

    def only_offsets_are_free(self, _: Budget) -> bool:
        return bool(self.ranges.forced.all())

    def pools_are_free(self, budget: Budget) -> bool:
        return not self.only_offsets_are_free(budget)

    def is_bounded(self, _: Budget) -> bool:
        """Whether the loads have been bounded, and allow a plan."""
        return self.bounds is not None

    def has_time_for_a_pass(self, budget: Budget) -> bool:
        return budget.deadline.remaining > Seconds.PASS_TENSOR * len(self.ranges)


def _hint(ranges: LiveRanges, warm_start: Plan | None) -> Assignment | None:
    """The earlier plan's places where they are still allowed, or else the tensors' own hints."""
    if not (warm_start and warm_start.buffers) and ranges.hints.max(initial=-1) < 0:
        return None
    pools, offsets = ranges.first_choices.copy(), ranges.hints.copy()
    numbers = {pool.name: number for number, pool in enumerate(ranges.pools)}
    if warm_start:
        buffers = warm_start.columns
        tensors, earlier = ranges.tensors.find(buffers.values("name")), buffers.array("offset")
        chosen = np.fromiter(map(numbers.get, buffers.values("pool"), repeat(NO_POOL)), np.int64)
        kept = np.flatnonzero((tensors != UNKNOWN) & (chosen != NO_POOL))
        kept = kept[ranges.allowed[tensors[kept], chosen[kept]]]
        pools[tensors[kept]] = chosen[kept]
        offsets[tensors[kept]] = np.where((earlier >= 0) & (earlier < 2**60), earlier, -1)[kept]
    return Assignment(ranges, pools, offsets)


def prove_loads(state: RangesState, budget: Budget) -> None:
    if bounds := lower_bounds(state.ranges, budget.deadline):
        state.bounds = bounds
        state.incumbent.prove(LOAD, peak=bounds.peak, cycles=bounds.cycles)
    else:
        state.incumbent.prove_infeasible(LOAD)


def pack_first(state: RangesState, budget: Budget) -> None:
    """Packs each pool: briefly if there are so few tensors that CP-SAT is likely to settle them."""
    own = budget.share(0.3, at_most=0.2) if state.has_few_tensors else budget
    state.packer.pack(own, state.hint.offsets if state.hint else None)
    state.cut_short = own.deadline.expired


def suits_cpsat_on_pools(state: RangesState, budget: Budget) -> bool:
    if not state.only_offsets_are_free(budget) or (state.cut_short and not state.has_few_tensors):
        return False
    return bool(state.packer.unsettled) and cpsat.has_time(budget)


def pack_with_cpsat(state: RangesState, budget: Budget) -> None:
    state.packer.pack(budget.share(0.5 if state.cut_short else 1), search=cpsat_on_packing)


def pack_again(state: RangesState, budget: Budget) -> None:
    state.packer.pack(replace(budget, seed=budget.seed + 1))


def choose_pools_first(state: RangesState, budget: Budget) -> None:
    search = state.pool_search
    search.start(budget, state.hint)
    search.improve(budget.share(0.3, 4 * search.brief) if state.suits_pool_model else budget.share(0.9))


def choose_pools_again(state: RangesState, budget: Budget) -> None:
    state.pool_search.improve(budget)


def choose_pools_with_cpsat(state: RangesState, budget: Budget) -> None:
    """Solves the model without offsets, and packs the pools that it chooses."""
    assert state.bounds
    with cpsat.running():
        from allocator.cpsat.model import Values
        from allocator.cpsat.ranges import RangesModel

        def pack(values: Values) -> None:
            packing = budget.share(0.1, 5 * state.pool_search.brief)
            state.pool_search.pack(model.pools(values), packing, targets=model.sizes(values))

        own = budget.share(0.25)
        model = RangesModel(state.ranges, state.bounds, own.deadline, state.incumbent.best)
        model.optimise(state.incumbent, own, pack, each=False)


def solve_whole_model(state: RangesState, budget: Budget) -> None:
    assert state.bounds
    incumbent = state.incumbent
    with cpsat.running():
        from allocator.cpsat.ranges import RangesModel
        from allocator.cpsat.solver import METHOD

        model = RangesModel(state.ranges, state.bounds, budget.deadline, incumbent.best)
        model.place()
        model.optimise(
            incumbent, budget, lambda values: incumbent.offer(model.assignment(values), METHOD), each=True
        )


def start_cpsat(state: RangesState, budget: Budget) -> None:
    """Offers first fit, and the hint as it is."""
    run_baseline("first-fit", state, Budget(Deadline(inf)))
    if hint := state.hint:
        PoolPacker(state.ranges, hint.pools, state.incumbent).pack(
            budget, hint.offsets, search=lambda *_: None
        )


def suits_whole_model_alone(state: RangesState, budget: Budget) -> bool:
    return state.is_bounded(budget) and (
        len(state.ranges) <= _MOST_TENSORS_FOR_OFFSETS or not state.incumbent.best
    )


def solve_neighbourhoods(state: RangesState, budget: Budget) -> None:
    if state.incumbent.best and isinstance(best := state.incumbent.best.solution, Assignment):
        PoolPacker(state.ranges, best.pools, state.incumbent).pack(
            budget, best.offsets, search=cpsat_on_packing
        )


def cpsat_on_packing(best: BestPacking, budget: Budget) -> None:
    with cpsat.running():
        from allocator.cpsat.packing import improve

        improve(best, budget)


def run_baseline(name: str, state: RangesState, budget: Budget) -> None:
    if assignment := baselines.assign(name, state.ranges, budget):
        state.incumbent.offer(assignment, name)


def run_baselines(state: RangesState, budget: Budget) -> None:
    """Runs every baseline that there is time for, so that `auto` is no worse than one even by luck."""
    for name in baselines.suited_to(copies=False):
        if state.has_time_for_a_pass(budget):
            run_baseline(name, state, budget)
