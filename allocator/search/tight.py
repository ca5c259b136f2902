"""Exact packing of one pool: asks the valley search for ever smaller sizes."""

import threading
from collections.abc import Callable

import numpy as np

from allocator.deadline import Deadline, Effort
from allocator.graph.packing import Packed, Packing
from allocator.kernels.arrays import IntArray, to_array
from allocator.kernels.dice import COMPILED
from allocator.kernels.valley import ValleySearch
from allocator.search.tight_tables import grain, holdings, tabulate

_MOST_BUFFERS = 20_000
_MOST_EDGES = 2_000_000 if COMPILED else 50_000
_MOST_BYTES = 2**60

# In nominal seconds.
_STEP = 1.5e-9
_SET_UP, _SET_UP_PER_EDGE = 3e-4, 2e-8
_SHORTEST_TURN, _LONGEST_TURN = 5e-4, 1e-2
_HEAD_START = 0.02
_PATIENCE = 0.02

_UNCOMPILED_SLOWDOWN = 200


def suits(packing: Packing) -> bool:
    """Whether `tighten` can take the packing, and is likely to be of use."""
    if packing.sharings or not 0 < len(packing) <= _MOST_BUFFERS:
        return False
    if packing.sizes.sum(dtype=np.float64) + packing.alignments.sum(dtype=np.float64) > _MOST_BYTES:
        return False
    return holdings(packing).meetings + 2 * len(packing.conflicts) <= _MOST_EDGES


def tighten(
    packing: Packing,
    effort: Effort,
    start: Packed,
    *,
    good_enough: int = 0,
    on_better: Callable[[Packed], None] | None = None,
) -> Packed:
    """Improves the size and the bound of valid offsets, for a packing that `suits`.

    It ends when the size meets the bound or is `good_enough`, when the bound exceeds the capacity,
    or at the deadline. `on_better` hears of each gain, from any thread but from one at a time.
    """
    if start.offsets is None or _is_settled(packing, start, good_enough) or effort.deadline.expired:
        return start
    race = _Race(packing, start, start.offsets, good_enough, on_better)
    effort.deadline.spend(_SET_UP + _SET_UP_PER_EDGE * race.tables.edges)
    effort.side_by_side([race.run] * effort.workers)
    return race.best


def _is_settled(packing: Packing, packed: Packed, good_enough: int) -> bool:
    hopeless = packing.capacity is not None and packed.bound > packing.capacity
    return hopeless or packed.size <= max(packed.bound, good_enough)


class _Race:
    """The best size and bound, which every thread works on with two searches in turn.

    One aims straight at the goal, since a tight capacity prunes so well that it is often the easier.
    The other descends from the best size, in strides that shorten when it is stuck.
    """

    def __init__(
        self,
        packing: Packing,
        start: Packed,
        offsets: IntArray,
        good_enough: int,
        on_better: Callable[[Packed], None] | None,
    ) -> None:
        self.best = start
        self.tables, self._order = tabulate(packing)
        self._packing, self._good_enough, self._on_better = packing, good_enough, on_better
        self._offsets = offsets[self._order]
        self._grain = grain(packing)
        self._futile = 0  # No smaller size is in the tables. Only if they are exact is that a bound.
        self._lock = threading.Lock()

    def run(self, effort: Effort) -> None:
        deadline = effort.deadline
        direct = ValleySearch(self.tables, 2 * effort.seed)
        descent = ValleySearch(self.tables, 2 * effort.seed + 1)
        spent = stuck = 0.0
        patience, stride = _PATIENCE, 0.5
        while not deadline.expired and not self._is_over():
            turn = min(max(spent / 8, _SHORTEST_TURN), _LONGEST_TURN)
            goal = self._goal()
            if direct.capacity != goal or not spent:
                direct.aim(goal, self._offsets)
            spent += self._take_turn(direct, turn, deadline)
            if spent < _HEAD_START or self._is_over() or self.best.size - goal <= self._grain:
                continue
            if stuck > patience:
                patience, stride = (patience, stride / 2) if stride > 0.1 else (2 * patience, 0.5)
            if stuck > patience or not goal < descent.capacity < self.best.size:
                target = self.best.size - max(int(stride * (self.best.size - goal)), 1)
                descent.aim(target - target % self._grain, self._offsets)
                stuck = 0.0
            stuck += self._take_turn(descent, turn, deadline)

    def _lowest(self) -> int:
        """The smallest size that may yet be found."""
        return -(-max(self.best.bound, self._futile) // self._grain) * self._grain

    def _is_over(self) -> bool:
        return _is_settled(self._packing, self.best, self._good_enough) or self.best.size <= self._futile

    def _goal(self) -> int:
        capacity = self._packing.capacity
        wanted = capacity if capacity is not None and capacity < self.best.size else 0
        goal = max(wanted, self._good_enough)
        return min(max(goal - goal % self._grain, self._lowest()), self.best.size - 1)

    def _take_turn(self, search: ValleySearch, seconds: float, deadline: Deadline) -> float:
        seconds = min(seconds, deadline.remaining)
        if not COMPILED and not deadline.reproducible:
            seconds /= _UNCOMPILED_SLOWDOWN
        spent = _STEP * (search.run(int(seconds / _STEP) + 1) + 1)
        deadline.spend(spent)
        if search.fits or search.exhausted:
            self._report(search)
        return spent

    def _report(self, search: ValleySearch) -> None:
        with self._lock:
            offsets, size, bound = self.best.offsets, self.best.size, self.best.bound
            if search.exhausted:
                self._futile = max(self._futile, (search.capacity // self._grain + 1) * self._grain)
                bound = max(bound, self._futile) if self.tables.exact else bound
            found = to_array(search.offsets)
            unsorted = np.empty_like(found)
            unsorted[self._order] = found
            if self._packing.size(unsorted) < size:
                self._offsets, offsets, size = found, unsorted, self._packing.size(unsorted)
            if (size, bound) != (self.best.size, self.best.bound):
                self.best = Packed(offsets, size, bound)
                if self._on_better:
                    self._on_better(self.best)
