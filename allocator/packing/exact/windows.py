"""Lowers a long pool one stretch of time after another, by the exact search with all else held still."""

import numpy as np

from allocator.base.budget import Budget
from allocator.native.arrays import IntArray
from allocator.packing.bounds.load import size_bound
from allocator.packing.exact.search import suits, tighten
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED, Packed, Packing
from allocator.packing.record import Record

_FIRST_MARGIN, _WIDEST = 32, 2500
_SHORTEST_STRIDE = 0.02


class WindowSearch:
    """For a packing with no conflicts, gaps or sharings.

    Each window lies around the highest buffer. After a failure, the next is wider and asks for less.
    """

    def __init__(self, layout: Layout, record: Record) -> None:
        self._layout, self._record, self._offsets = layout, record, record.offsets
        self._stride, self._margin, self._seconds_per_buffer = 1.0, _FIRST_MARGIN, 5e-5

    def run(self, budget: Budget) -> bool:
        """True if windows are of no more use."""
        packing, record, (starts, ends) = self._layout.packing, self._record, self._layout.hulls
        if packing.size(self._offsets) > record.size:
            self._offsets = record.offsets
        while not budget.deadline.expired and not record.settled:
            budget.deadline.spend(1e-3 + 2e-8 * len(packing))
            target = record.size - max(int(self._stride * (record.size - record.goal)), 1)
            highest = (self._offsets + packing.sizes).argmax()
            members, window = self._window(
                starts[highest] - self._margin, ends[highest] + self._margin, target
            )
            if not suits(window):
                return True
            start = Packed(self._offsets[members], window.size(self._offsets[members]), size_bound(window))
            turn = budget.share(1, self._seconds_per_buffer * len(window))
            packed = tighten(window, turn, start, good_enough=target)
            if packed.offsets is not None and packed.size <= target:
                self._offsets = self._offsets.copy()
                self._offsets[members] = packed.offsets
                record.offer(self._offsets)
                self._stride = min(1.25 * self._stride, 1)
            elif self._stride < _SHORTEST_STRIDE:
                self._stride, self._margin = 0.5, _FIRST_MARGIN
                self._seconds_per_buffer *= 2
            else:
                self._stride /= 2
                self._margin *= 2 if len(window) < _WIDEST else 1
        return False

    def _window(self, start: int, end: int, target: int) -> tuple[IntArray, Packing]:
        """Buffers that reach outside it are pinned, and count only up to the target."""
        packing, offsets, (starts, ends) = self._layout.packing, self._offsets, self._layout.hulls
        free = (start <= starts) & (ends <= end) & (packing.pins == UNPINNED)
        members = np.flatnonzero((starts < end) & (start < ends) & (free | (offsets < target)))
        free, sizes, offsets = free[members], packing.sizes[members], offsets[members]
        return members, Packing(
            sizes=np.where(free, sizes, np.minimum(sizes, target - offsets)),
            starts=starts[members],
            ends=ends[members],
            alignments=packing.alignments[members],
            pins=np.where(free, UNPINNED, offsets),
            base=packing.base,
            capacity=target,
        )
