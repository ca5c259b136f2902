"""Simulated annealing over the order of a first fit: its targets and temperatures. It lists all pairs."""

from random import Random

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray, ints, to_array
from allocator.native.batches import BATCH_SECONDS
from allocator.packing.anneal.annealer import FirstFitAnnealer
from allocator.packing.anneal.incremental_fit import IncrementalFit
from allocator.packing.best import BestPacking
from allocator.packing.problem import UNPINNED, Packing

_STAGE_PASSES = 200  # A stage ends after the work of this many whole first fits without a gain.
_RESTART_SHARE = 0.1
# A stride is a share of the way to the target, and a temperature is a share of a typical size.
_FIRST_STRIDE, _FIRST_TEMPERATURE = 0.05, 0.01
_STRIDE_EXPONENTS, _TEMPERATURE_EXPONENTS = (-2.3, 0.7), (-3.5, -0.5)


class OffsetAnnealing:
    """One thread's search, in stages that keep their target and temperature while they gain."""

    def __init__(self, best: BestPacking, seed: int) -> None:
        packing, separations = best.layout.packing, best.layout.separations
        self._best, self._rng = best, Random(seed)
        ties = _ties(packing)
        obstacles = separations.entries if len(ties) else separations.most_neighbours
        fit = IncrementalFit(separations, packing.sizes, packing.alignments, packing.base, obstacles)
        first_tie = np.searchsorted(ties[:, 0], np.arange(len(packing) + 1))
        self._kernel = FirstFitAnnealer(fit, ties, first_tie, self._rng.getrandbits(31))
        self._typical_size = float(np.average(packing.sizes, weights=packing.sizes.astype(np.float64)))
        self._stage_work = _STAGE_PASSES * (separations.entries + 10 * len(packing))
        self._left = self._start_size = 0
        self._gained = True
        self._stride, self._temperature = 1.0 if packing.sharings else _FIRST_STRIDE, _FIRST_TEMPERATURE

    def run(self, deadline: Deadline) -> None:
        kernel, best, step = self._kernel, self._best, Seconds.OFFSET_ANNEALING_STEP
        while not deadline.expired and not best.settled:
            if self._left <= 0:
                self._begin_stage()
            before, to_beat = kernel.work, kernel.best_size
            reached = kernel.run(min(self._left, int(min(BATCH_SECONDS, deadline.remaining) / step) + 1))
            deadline.spend((kernel.work - before) * step + Seconds.OFFSET_ANNEALING_BATCH)
            self._left = 0 if reached else self._left - (kernel.work - before)
            if kernel.best_size < to_beat:
                best.offer("simulated annealing", to_array(kernel.best_offsets))
                self._start_size, self._gained = kernel.best_size, True
                self._left = self._left and self._stage_work

    def _begin_stage(self) -> None:
        best, rng = self._best.packed, self._rng
        assert best.offsets is not None
        if best.size != self._start_size or rng.random() < _RESTART_SHARE:
            ranks = np.empty_like(best.offsets)
            ranks[np.argsort(best.offsets, kind="stable")] = np.arange(len(ranks))
            ranks[self._best.layout.pinned] = -1
            self._kernel.start(ints(ranks), ints(best.offsets), self._start_size == 0)
            self._start_size = best.size
        if not self._gained:
            self._stride = min(10 ** rng.uniform(*_STRIDE_EXPONENTS), 1)
            self._temperature = 10 ** rng.uniform(*_TEMPERATURE_EXPONENTS)
        target = best.size - max(int(self._stride * (best.size - self._best.target)), 1)
        self._kernel.aim(target, best.size, self._typical_size * self._temperature)
        self._left, self._gained = self._stage_work, False


def _ties(packing: Packing) -> IntArray:
    """Outputs and inputs that may lie at one offset, where the larger alignment serves for both."""
    rows = sorted({(each.output, each.input) for each in packing.sharings if each.lead is None})
    ties = np.array(rows, dtype=np.int64).reshape(-1, 2)
    alignments = packing.alignments[ties]
    nested = (alignments[:, 0] == alignments[:, 1]) | (alignments & (alignments - 1) == 0).all(axis=1)
    usable: IntArray = ties[nested & (packing.pins[ties] == UNPINNED).all(axis=1)]
    return usable
