"""Exact packing of one pool: asks the branch and bound for ever smaller sizes."""

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from allocator.base.budget import Budget, Deadline
from allocator.native.arrays import IntArray, to_array
from allocator.native.rng import COMPILED
from allocator.packing.exact.branch_and_bound import BranchAndBound
from allocator.packing.exact.build import tabulate
from allocator.packing.pieces import pieces_of
from allocator.packing.problem import Packed, Packing

_MOST_BUFFERS = 20_000
_MOST_EDGES = 2_000_000 if COMPILED else 50_000
_MOST_BYTES = 2**60
_FEW_CONFLICTS = 500

# In nominal seconds.
_STEP = 1.3e-9
_TURN = 2e-5
_SET_UP, _SET_UP_PER_EDGE = 3e-4, 2e-8
_SHORTEST_TURN, _LONGEST_TURN = 5e-4, 1e-2
_ALONE = 1e-3
"""Most searches are over before threads would pay."""
_HEAD_START, _EASY_GAINS = 0.01, 0.5
_PATIENCE, _PATIENCE_PER_EDGE = 5e-3, 2e-7

_STRIDES = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
"""As shares of the way from the best size to the goal."""

_UNCOMPILED_SLOWDOWN = 200


def suits(packing: Packing) -> bool:
    """Whether `tighten` can take the packing, and is likely to be of use."""
    if packing.sharings or not 0 < len(packing) <= _MOST_BUFFERS:
        return False
    if packing.sizes.sum(dtype=np.float64) + packing.alignments.sum(dtype=np.float64) > _MOST_BYTES:
        return False
    meetings, conflicts = 2 * pieces_of(packing).count_pairs(), len(packing.conflicts)
    # Conflicts add to no section's load, so where they prevail the search finds its mistakes too late.
    return meetings + 2 * conflicts <= _MOST_EDGES and conflicts <= max(_FEW_CONFLICTS, meetings // 8)


def tighten(
    packing: Packing,
    budget: Budget,
    start: Packed,
    *,
    good_enough: int = 0,
    on_better: Callable[[Packed], None] | None = None,
) -> Packed:
    """Improves the size and the bound of valid offsets, for a packing that `suits`.

    It ends when the size meets the bound or is `good_enough`, when the bound exceeds the capacity,
    or at the deadline. `on_better` hears of each gain, from any thread but from one at a time.
    """
    if start.offsets is None or _is_settled(packing, start, good_enough) or budget.deadline.expired:
        return start
    standing = _Standing(packing, start, start.offsets, good_enough, on_better)
    budget.deadline.spend(_SET_UP + _SET_UP_PER_EDGE * standing.tables.edges)
    seeds = range(budget.seed * budget.workers, (budget.seed + 1) * budget.workers)
    workers = [_Worker(standing, seeds[0])]
    workers[0].run(budget.share(1, _ALONE))
    if not standing.is_final and not budget.deadline.expired:
        workers += [_Worker(standing, seed) for seed in seeds[1:]]
        budget.side_by_side([worker.run for worker in workers])
    return standing.best


def _is_settled(packing: Packing, packed: Packed, good_enough: int) -> bool:
    hopeless = packing.capacity is not None and packed.bound > packing.capacity
    return hopeless or packed.size <= max(packed.bound, good_enough)


class _Standing:
    """The best size and bound so far, which the workers share. `offsets` are in the order of the tables."""

    def __init__(
        self,
        packing: Packing,
        start: Packed,
        offsets: IntArray,
        good_enough: int,
        on_better: Callable[[Packed], None] | None,
    ) -> None:
        self._packing, self._good_enough, self._on_better = packing, good_enough, on_better
        self._lock = threading.Lock()
        self.tables, self._order = tabulate(packing)
        self.best, self.offsets, self.grain = start, offsets[self._order], packing.grain
        # The search can find nothing smaller. Unless the tables are exact, that may exceed the bound.
        self._lowest = self._grain_above(max(start.bound, self.tables.largest_load) - 1)
        self._announce(Packed(offsets, start.size, self._lowest))

    @property
    def is_final(self) -> bool:
        return _is_settled(self._packing, self.best, self._good_enough) or self.best.size <= self._lowest

    @property
    def goal(self) -> int:
        """The capacity until that is met, and then the size that would end the search."""
        capacity = self._packing.capacity
        goal = max(self._good_enough, capacity if capacity is not None and capacity < self.best.size else 0)
        return max(goal - goal % self.grain, self._lowest)

    def report(self, search: BranchAndBound) -> None:
        """Takes in a search that has ended."""
        found = to_array(search.offsets)
        offsets = np.empty_like(found)
        offsets[self._order] = found
        size = self._packing.size(offsets)
        with self._lock:
            if search.exhausted:
                self._lowest = max(self._lowest, self._grain_above(search.capacity))
            bound = self._lowest if self.tables.exact else self.best.bound
            if size < self.best.size:
                self.offsets = found
                self._announce(Packed(offsets, size, bound))
            else:
                self._announce(replace(self.best, bound=bound))

    def _grain_above(self, size: int) -> int:
        return (size // self.grain + 1) * self.grain

    def _announce(self, packed: Packed) -> None:
        if packed.size < self.best.size or packed.bound > self.best.bound:
            self.best = packed
            if self._on_better:
                self._on_better(packed)


class _Worker:
    """Two searches that take turns on one thread.

    One aims straight at the goal, since a tight capacity prunes so well that it is often the easier.
    The other descends from the best size, in strides that shorten when it is stuck.
    """

    def __init__(self, standing: _Standing, seed: int) -> None:
        self._standing = standing
        self._direct = BranchAndBound(standing.tables, 2 * seed)
        self._descent = BranchAndBound(standing.tables, 2 * seed + 1)
        self._direct_time = self._descent_time = self._stuck_for = 0.0
        self._setbacks = 0

    def run(self, budget: Budget) -> None:
        standing, deadline = self._standing, budget.deadline
        while not deadline.expired and not standing.is_final:
            goal = standing.goal
            last_gap = standing.best.size - goal <= standing.grain
            if last_gap or self._direct_time < self._direct_allowance():
                if self._direct.capacity != goal:
                    self._direct.aim(goal, standing.offsets)
                self._direct_time += self._take_turn(self._direct, deadline)
            else:
                self._aim_descent(goal)
                spent = self._take_turn(self._descent, deadline)
                self._descent_time += spent
                self._stuck_for += spent

    def _direct_allowance(self) -> float:
        """A head start, then a quarter of the time, and most of it after the descent's easy gains."""
        return _HEAD_START + self._descent_time / 3 + 2 * max(self._descent_time - _EASY_GAINS, 0)

    def _aim_descent(self, goal: int) -> None:
        standing, size = self._standing, self._standing.best.size
        patience = _PATIENCE + _PATIENCE_PER_EDGE * standing.tables.edges
        if self._stuck_for > patience * 2 ** (self._setbacks // len(_STRIDES)):
            self._setbacks += 1
        elif goal < self._descent.capacity < size:
            return
        self._stuck_for = 0.0
        target = size - max(int(_STRIDES[self._setbacks % len(_STRIDES)] * (size - goal)), 1)
        target = max(target - target % standing.grain, goal + standing.grain)
        if target != self._descent.capacity:
            self._descent.aim(target, standing.offsets)

    def _take_turn(self, search: BranchAndBound, deadline: Deadline) -> float:
        """Turns are short at first, so that a quick win on one thread soon ends the others."""
        seconds = max((self._direct_time + self._descent_time) / 8, _SHORTEST_TURN)
        seconds = min(seconds, _LONGEST_TURN, deadline.remaining)
        if not COMPILED and not deadline.reproducible:
            seconds /= _UNCOMPILED_SLOWDOWN
        spent = _STEP * search.run(int(seconds / _STEP) + 1) + _TURN
        deadline.spend(spent)
        if search.fits or search.exhausted:
            self._standing.report(search)
        return spent
