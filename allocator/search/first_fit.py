"""First fit in a given order, which every search of a pool's offsets comes down to."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from allocator.deadline import Deadline
from allocator.graph.layout import Layout
from allocator.graph.packing import UNPINNED, Packing
from allocator.graph.separations import separations_of
from allocator.kernels.arrays import IntArray, to_array
from allocator.kernels.dice import COMPILED
from allocator.kernels.first_fit import FirstFit

BATCH = 3_000_000 if COMPILED else 30_000
"""Steps of work between looks at the deadline."""

_STEP_SECONDS = 3e-9
_BUFFER_SECONDS = 2e-7
_CALL_SECONDS = 1e-4


def first_fit(packing: Packing, order: IntArray, deadline: Deadline | None = None) -> IntArray | None:
    """Puts the pinned buffers in place, and then each other one in `order` at its lowest free offset.

    It takes no sharing and ignores the capacity. `None` if the pins cannot hold or time runs out.
    """
    if not Fitter(Layout(packing)).pins_hold():
        return None
    return Fitter(Layout(replace(packing, sharings=()))).fit(order, deadline)


def by_size(sizes: IntArray) -> IntArray:
    """Largest first, and ties to the higher index, as TFLite Micro has it."""
    return np.argsort(sizes, kind="stable")[::-1]


class Fitter:
    """Many first fits of one packing, from any thread. It takes sharings if the pairs can be listed."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._packing = layout, layout.packing
        if layout.packing.sharings and layout.listable:
            self._separations, self._pieces = layout.separations, np.zeros((0, 4), dtype=np.int64)
            self._first_piece = np.zeros(len(layout.packing) + 1, dtype=np.int64)
        else:
            pieces = layout.pieces
            self._separations, self._first_piece = layout.conflicts, layout.first_piece
            self._pieces = np.column_stack([pieces.starts, pieces.ends, pieces.lows, pieces.highs])

    def fit(
        self,
        order: IntArray,
        deadline: Deadline | None = None,
        *,
        floors: IntArray | None = None,
        too_slow: Callable[[int, int], bool] | None = None,
    ) -> IntArray | None:
        """Offsets no lower than `floors`, with -1 for buffers not in `order`.

        `None` if time runs out, or once `too_slow` says so of the buffers placed and the work done.
        """
        pins, pinned = self._packing.pins, self.layout.pinned
        floors = np.zeros_like(pins) if floors is None else floors
        if len(pinned):
            order = np.concatenate([pinned, order[pins[order] == UNPINNED]])
            floors = np.where(pins == UNPINNED, floors, pins)
        kernel = self._kernel()
        kernel.begin(order, floors, len(pinned))
        if deadline:
            deadline.spend(_CALL_SECONDS + _BUFFER_SECONDS * len(pins))
        while not (deadline and deadline.expired) and not (too_slow and too_slow(kernel.placed, kernel.work)):
            before, done = kernel.work, kernel.run(BATCH)
            if deadline:
                deadline.spend((kernel.work - before) * _STEP_SECONDS)
            if done:
                return to_array(kernel.offsets)
        return None

    def complete(self, order: IntArray, floors: IntArray | None = None) -> IntArray:
        """`fit`, however long it takes."""
        offsets = self.fit(order, floors=floors)
        assert offsets is not None
        return offsets

    def pins_hold(self) -> bool:
        """Whether the pins are aligned and clear of each other."""
        packing, pinned = self._packing, self.layout.pinned
        if not len(pinned):
            return True
        if packing.sharings and not self.layout.listable:
            pieces = self.layout.pieces[np.flatnonzero(packing.pins[self.layout.pieces.owners] != UNPINNED)]
            separations = separations_of(packing, pieces)
            nothing = np.zeros_like(self._first_piece)
            kernel = FirstFit(self._pieces[:0], nothing, separations, packing.alignments, packing.base)
        else:
            kernel = self._kernel()
        kernel.begin(pinned[np.argsort(packing.pins[pinned], kind="stable")], packing.pins, 0)
        while not kernel.run(BATCH):
            pass
        return bool((to_array(kernel.offsets) == packing.pins).all())

    def _kernel(self) -> FirstFit:
        packing = self._packing
        return FirstFit(self._pieces, self._first_piece, self._separations, packing.alignments, packing.base)
