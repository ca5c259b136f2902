"""Large neighbourhood search: branch and bound in one window of time, with all else held fixed."""

import numpy as np

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray
from allocator.packing.best import BestPacking
from allocator.packing.bounds.load import layout_bound
from allocator.packing.exact.search import ExactSearch, suits
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED, Packing

_FIRST_MARGIN, _WIDEST = 32, 2500
_SHORTEST_STRIDE, _STRIDE_GROWTH = 0.02, 1.25
_FIRST_SECONDS_PER_BUFFER = 5e-5


class TimeWindowSearch:
    """Repacks one time window after another, for a packing with `only_ranges`.

    Each window lies around the highest buffer. After a failure, the next is wider and asks for less.
    """

    def __init__(self, best: BestPacking) -> None:
        self._layout, self._best, self._offsets = best.layout, best, best.offsets
        self._stride, self._margin, self._seconds_per_buffer = 1.0, _FIRST_MARGIN, _FIRST_SECONDS_PER_BUFFER

    def run(self, budget: Budget) -> bool:
        """Searches within the budget. True if time windows are of no more use."""
        packing, best = self._layout.packing, self._best
        if packing.size(self._offsets) > best.size:
            self._offsets = best.offsets
        while not budget.deadline.expired and not best.settled:
            budget.deadline.spend(Seconds.TIME_WINDOW + Seconds.TIME_WINDOW_BUFFER * len(packing))
            target = best.size - max(int(self._stride * (best.size - best.target)), 1)
            members, window = self._window((self._offsets + packing.sizes).argmax(), target)
            if not suits(window):
                return True
            inner = BestPacking(window, self._offsets[members], layout_bound(window), target)
            ExactSearch(inner).run(budget.share(1, self._seconds_per_buffer * len(members)))
            if inner.size <= target:
                self._offsets = self._offsets.copy()
                self._offsets[members] = inner.offsets
                best.offer("branch and bound in windows", self._offsets)
                self._stride = min(_STRIDE_GROWTH * self._stride, 1)
            elif self._stride < _SHORTEST_STRIDE:
                self._stride, self._margin = 0.5, _FIRST_MARGIN
                self._seconds_per_buffer *= 2
            else:
                self._stride /= 2
                if len(members) < _WIDEST:
                    self._margin *= 2
        return False

    def _window(self, around: np.intp, target: int) -> tuple[IntArray, Layout]:
        """The buffers of the time window around one, and their packing.

        Those that reach outside it are pinned, and count only up to the target.
        """
        packing, offsets = self._layout.packing, self._offsets
        starts, ends = self._layout.hulls
        start, end = starts[around] - self._margin, ends[around] + self._margin
        free = (start <= starts) & (ends <= end) & (packing.pins == UNPINNED)
        members = np.flatnonzero((starts < end) & (start < ends) & (free | (offsets < target)))
        free, sizes, offsets = free[members], packing.sizes[members], offsets[members]
        window = Packing(
            sizes=np.where(free, sizes, np.minimum(sizes, target - offsets)),
            starts=starts[members],
            ends=ends[members],
            alignments=packing.alignments[members],
            pins=np.where(free, UNPINNED, offsets),
            base=packing.base,
            capacity=target,
        )
        return members, Layout(window)
