"""Improves a pool's offsets by annealing the order of a first fit. It needs the pairs listed."""

from random import Random

import numpy as np

from allocator.base.budget import Deadline
from allocator.native.arrays import IntArray, ints, to_array
from allocator.native.batches import BATCH_SECONDS
from allocator.packing.anneal.annealer import FirstFitAnnealer
from allocator.packing.anneal.incremental_fit import IncrementalFit
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED, Packing
from allocator.packing.record import Record

_STEP_SECONDS = 4e-9
_LEG_PASSES = 200
"""A leg ends after the work of this many whole first fits without a gain."""


class Annealing:
    """One thread's search, in legs that keep their target and temperature while they gain."""

    def __init__(self, layout: Layout, record: Record, seed: int) -> None:
        packing, separations = layout.packing, layout.separations
        self._layout, self._record, self._dice = layout, record, Random(seed)
        ties = _ties(packing)
        obstacles = separations.entries if len(ties) else separations.most_neighbours
        fit = IncrementalFit(separations, packing.sizes, packing.alignments, packing.base, obstacles)
        first_tie = np.searchsorted(ties[:, 0], np.arange(len(packing) + 1))
        self._kernel = FirstFitAnnealer(fit, ties, first_tie, self._dice.getrandbits(31))
        self._typical_size = float(np.average(packing.sizes, weights=packing.sizes.astype(np.float64)))
        self._leg_work = _LEG_PASSES * (separations.entries + 10 * len(packing))
        self._left = self._start_size = 0
        self._stride, self._temperature, self._gained = 1.0 if packing.sharings else 0.05, 0.01, True

    def run(self, deadline: Deadline) -> None:
        kernel, record = self._kernel, self._record
        while not deadline.expired and not record.settled:
            if self._left <= 0:
                self._begin_leg()
            before, to_beat = kernel.work, kernel.best_size
            reached = kernel.run(
                min(self._left, int(min(BATCH_SECONDS, deadline.remaining) / _STEP_SECONDS) + 1)
            )
            deadline.spend((kernel.work - before) * _STEP_SECONDS + 1e-5)
            self._left = 0 if reached else self._left - (kernel.work - before)
            if kernel.best_size < to_beat:
                record.offer(to_array(kernel.best_offsets))
                self._start_size, self._gained = kernel.best_size, True
                self._left = self._left and self._leg_work

    def _begin_leg(self) -> None:
        best, rng = self._record.packed, self._dice
        assert best.offsets is not None
        if best.size != self._start_size or rng.random() < 0.1:
            ranks = np.empty_like(best.offsets)
            ranks[np.argsort(best.offsets, kind="stable")] = np.arange(len(ranks))
            ranks[self._layout.pinned] = -1
            self._kernel.start(ints(ranks), ints(best.offsets), self._start_size == 0)
            self._start_size = best.size
        if not self._gained:
            self._stride, self._temperature = (
                min(10 ** rng.uniform(-2.3, 0.7), 1),
                10 ** rng.uniform(-3.5, -0.5),
            )
        target = best.size - max(int(self._stride * (best.size - self._record.goal)), 1)
        self._kernel.aim(target, best.size, self._typical_size * self._temperature)
        self._left, self._gained = self._leg_work, False


def _ties(packing: Packing) -> IntArray:
    """Outputs and inputs that may lie at one offset, where the larger alignment serves for both."""
    rows = sorted({(each.output, each.input) for each in packing.sharings if each.lead is None})
    ties = np.array(rows, dtype=np.int64).reshape(-1, 2)
    alignments = packing.alignments[ties]
    nested = (alignments[:, 0] == alignments[:, 1]) | (alignments & (alignments - 1) == 0).all(axis=1)
    usable: IntArray = ties[nested & (packing.pins[ties] == UNPINNED).all(axis=1)]
    return usable
