"""The sizes at which the breakout search aims."""

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import to_array
from allocator.native.batches import BATCH_SECONDS
from allocator.packing.best import BestPacking
from allocator.packing.breakout.kernel import Breakout
from allocator.packing.problem import UNPINNED, Packing

_MOST_NEIGHBOURS = 20_000
"""The most neighbours that a buffer may have, since one move may sort them by insertion."""
_STRIDE = 0.03
"""How far below the best size it aims, as a share of the way to the target."""


def suits_breakout(best: BestPacking) -> bool:
    """Whether the search can take a listable packing, and has a size left to aim at."""
    layout = best.layout
    return layout.separations.most_neighbours <= _MOST_NEIGHBOURS and best.size > _least_size(layout.packing)


def _least_size(packing: Packing) -> int:
    """The size that holds each buffer by itself."""
    return packing.size(np.where(packing.pins == UNPINNED, -packing.base % packing.alignments, packing.pins))


class BreakoutSearch:
    """One thread's search. With pins or an even seed it aims straight at a capacity that is not met yet."""

    def __init__(self, best: BestPacking, seed: int) -> None:
        packing, separations = best.layout.packing, best.layout.separations
        self._best = best
        self._direct = seed % 2 == 0 or len(best.layout.pinned) > 0
        self._kernel, self._least = Breakout(packing, separations, seed), _least_size(packing)

    def run(self, deadline: Deadline) -> None:
        kernel, best, step = self._kernel, self._best, Seconds.BREAKOUT_STEP
        while not deadline.expired and best.size > max(self._least, best.target) and not best.settled:
            before = kernel.work
            if not 0 < kernel.target < best.size:
                self._aim()
            done = kernel.run(int(min(BATCH_SECONDS, deadline.remaining) / step) + 1)
            deadline.spend((kernel.work - before) * step)
            if done:
                best.offer("breakout local search", to_array(kernel.offsets))

    def _aim(self) -> None:
        offsets, size = self._best.offsets, self._best.size
        packing, least = self._best.layout.packing, max(self._least, self._best.target)
        target = size - max(int(_STRIDE * (size - least)), packing.grain)
        if self._direct and packing.capacity is not None:
            target = min(target, packing.capacity)
        self._kernel.aim(max(target, least), offsets)
