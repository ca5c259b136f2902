"""Exact packing of one pool: asks the branch and bound whether ever smaller sizes fit."""

from functools import cached_property
from threading import Lock

import numpy as np

from allocator.base.budget import Budget, Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray, to_array
from allocator.native.batches import SLOWDOWN
from allocator.native.rng import COMPILED
from allocator.packing.best import BestPacking
from allocator.packing.exact.branch_and_bound import BranchAndBound
from allocator.packing.exact.build import tabulate
from allocator.packing.layout import Layout

_MOST_BUFFERS, _MOST_BYTES, _FEW_CONFLICTS = 20_000, 2**60, 500
_MOST_EDGES = 2_000_000 if COMPILED else 50_000
_STRIDES = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)  # Shares of the way from the best size to the target.
# In seconds.
_SHORTEST_BATCH, _LONGEST_BATCH = 5e-4, 1e-2
_ALONE = 4e-3  # Most searches are over before threads would pay.
_HEAD_START, _EASY_GAINS = 0.01, 0.5
_PATIENCE, _PATIENCE_PER_EDGE = 5e-3, 2e-7


def suits(layout: Layout) -> bool:
    """Whether the branch and bound can take a packing, and is likely to be of use."""
    packing = layout.packing
    if packing.sharings or not 0 < len(packing) <= _MOST_BUFFERS:
        return False
    if packing.sizes.sum(dtype=np.float64) + packing.alignments.sum(dtype=np.float64) > _MOST_BYTES:
        return False
    meetings, conflicts = 2 * layout.pieces.count_pairs(), len(packing.conflicts)
    # Conflicts add to no section's load, so where they prevail the search finds its mistakes too late.
    return meetings + 2 * conflicts <= _MOST_EDGES and conflicts <= max(_FEW_CONFLICTS, meetings // 8)


class ExactSearch:
    """Improves the size and the bound. Each run goes on from where the last one stopped."""

    def __init__(self, best: BestPacking) -> None:
        self._best, self._workers = best, list[_Worker]()

    def run(self, budget: Budget) -> bool:
        """Searches within the budget. True if it gave up, with time left and the packing unsettled."""
        best = self._best
        if not best.settled and not budget.deadline.expired and suits(best.layout):
            seeds = range(budget.seed * budget.workers, (budget.seed + 1) * budget.workers)
            if not self._workers:
                self._workers.append(_Worker(_SharedTables(best), seeds[0]))
                edges = self._workers[0].shared.tables.edges
                budget.deadline.spend(Seconds.BRANCHING_SET_UP + Seconds.BRANCHING_EDGE * edges)
                self._workers[0].run(budget.share(1, _ALONE))
            shared = self._workers[0].shared
            if not shared.is_final and not budget.deadline.expired:
                self._workers += [_Worker(shared, seed) for seed in seeds[len(self._workers) :]]
                budget.side_by_side([worker.run for worker in self._workers])
        return not best.settled and not budget.deadline.expired


class _SharedTables:
    """The tables that the workers share, and the best packing in the tables' numbering."""

    def __init__(self, best: BestPacking) -> None:
        self.best, self.grain, self._lock = best, best.layout.packing.grain, Lock()
        self.tables, self._order = tabulate(best.layout)
        # The search can find nothing smaller. Unless the tables are exact, that may exceed the bound.
        self._lowest = self._grain_above(max(best.bound, self.tables.largest_load) - 1)
        best.offer("branch and bound", None, self._lowest)

    @property
    def offsets(self) -> IntArray:
        return self.best.offsets[self._order]

    @property
    def is_final(self) -> bool:
        return self.best.settled or self.best.size <= self._lowest

    @property
    def target(self) -> int:
        """The size to aim at: the capacity until that is met, and then the size that would end the search."""
        packing = self.best.layout.packing
        target = self.best.good_enough
        if not packing.fits(self.best.size):
            target = max(target, packing.capacity or 0)
        return max(target - target % self.grain, self._lowest)

    def report(self, search: BranchAndBound) -> None:
        """Takes in a search that has ended."""
        offsets = np.empty_like(self._order)
        offsets[self._order] = to_array(search.offsets)
        with self._lock:
            if search.exhausted:
                self._lowest = max(self._lowest, self._grain_above(search.capacity))
            self.best.offer("branch and bound", offsets, self._lowest if self.tables.exact else 0)

    def _grain_above(self, size: int) -> int:
        return (size // self.grain + 1) * self.grain


class _Worker:
    """Two searches that alternate on one thread.

    One aims straight at the target, since a small capacity prunes so well that it is often the easier.
    The other descends from the best size, in strides that shorten when it is stuck.
    """

    def __init__(self, shared: _SharedTables, seed: int) -> None:
        self.shared, self._seed = shared, seed
        self._direct = BranchAndBound(shared.tables, 2 * seed)
        self._direct_time = self._descent_time = self._stuck_for = 0.0
        self._setbacks = 0

    @cached_property
    def _descent(self) -> BranchAndBound:
        return BranchAndBound(self.shared.tables, 2 * self._seed + 1)

    def run(self, budget: Budget) -> None:
        shared, deadline = self.shared, budget.deadline
        while not deadline.expired and not shared.is_final:
            target = shared.target
            last_gap = shared.best.size - target <= shared.grain
            if last_gap or self._direct_time < self._direct_allowance():
                if self._direct.capacity != target:
                    self._direct.aim(target, shared.offsets)
                self._direct_time += self._run_batch(self._direct, deadline)
            else:
                self._aim_descent(target)
                spent = self._run_batch(self._descent, deadline)
                self._descent_time += spent
                self._stuck_for += spent

    def _direct_allowance(self) -> float:
        """The direct search's time: a head start, a quarter, and most after the descent's easy gains."""
        return _HEAD_START + self._descent_time / 3 + 2 * max(self._descent_time - _EASY_GAINS, 0)

    def _aim_descent(self, target: int) -> None:
        shared, size = self.shared, self.shared.best.size
        patience = _PATIENCE + _PATIENCE_PER_EDGE * shared.tables.edges
        if self._stuck_for > patience * 2 ** (self._setbacks // len(_STRIDES)):
            self._setbacks += 1
        elif target < self._descent.capacity < size:
            return
        self._stuck_for = 0.0
        trial = size - max(int(_STRIDES[self._setbacks % len(_STRIDES)] * (size - target)), 1)
        trial = max(trial - trial % shared.grain, target + shared.grain)
        if trial != self._descent.capacity:
            self._descent.aim(trial, shared.offsets)

    def _run_batch(self, search: BranchAndBound, deadline: Deadline) -> float:
        """Runs one batch and returns its seconds. Early ones are short, so a quick win ends other threads."""
        seconds = max((self._direct_time + self._descent_time) / 8, _SHORTEST_BATCH)
        seconds = min(seconds, _LONGEST_BATCH, deadline.remaining)
        if not deadline.reproducible:
            seconds /= SLOWDOWN
        step = Seconds.BRANCHING_STEP
        spent = step * search.run(int(seconds / step) + 1) + Seconds.BRANCHING_BATCH
        deadline.spend(spent)
        if search.fits or search.exhausted:
            self.shared.report(search)
        return spent
