"""The sizes at which the breakout search aims."""

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray, to_array
from allocator.native.batches import BATCH_SECONDS
from allocator.packing.best import BestPacking
from allocator.packing.breakout.kernel import Breakout
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED
from allocator.packing.separations.lists import Separations

_MOST_BUFFERS, _MOST_PAIRS = 4000, 300_000
_STRIDE = 0.03
"""A share of the way from the best size to the target."""


def suits_breakout(layout: Layout) -> bool:
    pairs = layout.pieces.count_pairs() + len(layout.packing.conflicts)
    return len(layout.packing) <= _MOST_BUFFERS and pairs <= _MOST_PAIRS and not layout.packing.sharings


class BreakoutSearch:
    """One thread's search. With pins or an even seed it aims straight at a capacity that is not met yet."""

    def __init__(self, best: BestPacking, seed: int) -> None:
        packing, separations = best.layout.packing, best.layout.separations
        self._best, self._direct = best, seed % 2 == 0 or len(best.layout.pinned) > 0
        self._kernel = Breakout(packing, separations, _pairs(separations), seed)
        lowest = np.where(packing.pins == UNPINNED, -packing.base % packing.alignments, packing.pins)
        self._least = packing.size(lowest)

    def run(self, deadline: Deadline) -> None:
        kernel, best, step = self._kernel, self._best, Seconds.BREAKOUT_STEP
        while not deadline.expired and best.size > max(self._least, best.target) and not best.settled:
            before = kernel.work
            if not 0 < kernel.target < best.size:
                self._aim()
            done = kernel.run(int(min(BATCH_SECONDS, deadline.remaining) / step) + 1)
            deadline.spend((kernel.work - before + best.layout.separations.entries) * step)
            if done:
                best.offer("breakout local search", to_array(kernel.offsets))

    def _aim(self) -> None:
        offsets, size = self._best.offsets, self._best.size
        packing, least = self._best.layout.packing, max(self._least, self._best.target)
        target = size - max(int(_STRIDE * (size - least)), packing.grain)
        if self._direct and packing.capacity is not None:
            target = min(target, packing.capacity)
        self._kernel.aim(max(target, least), offsets)


def _pairs(separations: Separations) -> IntArray:
    """For each entry, the lower of its own number and that of the other buffer's entry for the same rule."""
    first, other, low, high = map(
        to_array, (separations.first, separations.other, separations.low, separations.high)
    )
    owner = np.repeat(np.arange(len(first) - 1), np.diff(first))
    own, mirrored = np.lexsort((high, low, other, owner)), np.lexsort((-low, -high, owner, other))
    pairs = np.empty_like(own)
    pairs[own] = np.minimum(own, mirrored)
    return pairs
