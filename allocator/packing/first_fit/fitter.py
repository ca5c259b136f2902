"""First fit in a given order, with pins, conflicts and in-place pairs."""

from dataclasses import replace

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray, to_array
from allocator.native.batches import cache_penalty, run_to_end
from allocator.packing.first_fit.kernel import FirstFit
from allocator.packing.layout import Layout
from allocator.packing.pieces import Pieces
from allocator.packing.problem import UNPINNED, Packing
from allocator.packing.separations.build import separations_of
from allocator.problem.columns import constant

_MOST_HANDED_OVER = 256
"""The most outputs that may take over inputs in one section, since their pairs are listed."""
_LINEAR_STEPS, _LINEAR_STEPS_EACH = 300_000_000, 600


def by_size(sizes: IntArray) -> IntArray:
    """The order by size: largest first, and ties to the higher index, as TFLite Micro has it."""
    return np.argsort(sizes, kind="stable")[::-1]


class Fitter:
    """Many first fits of one packing, from any thread."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._packing = layout, layout.packing
        pieces, self._first_piece = layout.pieces, layout.first_piece
        if not self._packing.sharings:
            self._separations = layout.conflicts
        elif layout.listable:
            self._separations, pieces = layout.separations, pieces[:0]
            self._first_piece = np.zeros_like(self._first_piece)
        else:
            pieces, handovers = _handed_over(layout)
            self._separations = separations_of(self._packing, handovers)
        self._pieces = pieces.rows

    def fit(
        self,
        order: IntArray,
        deadline: Deadline | None = None,
        *,
        at_least: IntArray | None = None,
        linear: bool = False,
    ) -> IntArray | None:
        """Gives each buffer in this order the lowest free offset that is no lower than `at_least`.

        `None` if time runs out, or if it must be `linear` and the work for each buffer grows too large.
        """
        if deadline and deadline.expired:
            return None
        pins, pinned = self._packing.pins, self.layout.pinned
        at_least = constant(0, len(pins)) if at_least is None else at_least
        if len(pinned):
            order = np.concatenate([pinned, order[pins[order] == UNPINNED]])
            at_least = np.where(pins == UNPINNED, at_least, pins)
        kernel = self._kernel()
        kernel.begin(order, at_least, len(pinned))
        if deadline:
            deadline.spend(Seconds.FIRST_FIT_CALL + Seconds.FIRST_FIT_BUFFER * len(pins))
        allowance = _LINEAR_STEPS + 12 * self._separations.entries

        def too_slow() -> bool:
            return linear and kernel.work > allowance + _LINEAR_STEPS_EACH * kernel.placed

        done = run_to_end(kernel, Seconds.FIRST_FIT_STEP * cache_penalty(len(pins)), deadline, too_slow)
        return np.asarray(kernel.offsets) if done else None

    def pins_hold(self) -> bool:
        """Whether the pins are aligned and clear of each other."""
        packing, pinned = self._packing, self.layout.pinned
        if not len(pinned):
            return True
        if packing.sharings and not self.layout.listable:
            pieces = self.layout.pieces
            overlapping = np.flatnonzero(np.isin(pieces.owners, _overlapping_pins(packing, pinned)))
            separations = separations_of(packing, pieces[overlapping])
            nothing = np.zeros_like(self._first_piece)
            kernel = FirstFit(self._pieces[:0], nothing, separations, packing.alignments, packing.base)
        else:
            kernel = self._kernel()
        kernel.begin(pinned[np.argsort(packing.pins[pinned], kind="stable")], packing.pins, 0)
        run_to_end(kernel, Seconds.FIRST_FIT_STEP, None)
        return bool((to_array(kernel.offsets) == packing.pins).all())

    def _kernel(self) -> FirstFit:
        packing = self._packing
        return FirstFit(self._pieces, self._first_piece, self._separations, packing.alignments, packing.base)


def _overlapping_pins(packing: Packing, pinned: IntArray) -> IntArray:
    """The pinned buffers that have an address in common with another, whatever their times."""
    lows = packing.pins[pinned]
    highs = lows + packing.sizes[pinned]
    met = np.searchsorted(np.sort(lows), highs) - np.searchsorted(np.sort(highs), lows, side="right")
    return pinned[np.flatnonzero(met != 1)]


def _handed_over(layout: Layout) -> tuple[Pieces, Pieces]:
    """Lets an output and its input share without listing all pairs, where they meet in one section only.

    That section is halved: the input has the first half, the output the second, and others both. Returns
    those pieces, and the ones that were cut, whose rules among themselves must now be listed.
    """
    pieces = layout.pieces
    starts, ends = layout.hulls
    outputs, inputs = np.array([sharing[:2] for sharing in layout.packing.sharings], dtype=np.int64).T
    brief = (starts[outputs] == ends[inputs] - 1) & (starts[outputs] < ends[outputs])
    brief &= np.bincount(starts[outputs])[starts[outputs]] <= _MOST_HANDED_OVER
    late, early = np.zeros((2, len(pieces)), dtype=np.int64)
    late[layout.first_piece[outputs[brief]]] = early[layout.first_piece[inputs[brief] + 1] - 1] = 1
    early[(late == 1) & (pieces.ends - pieces.starts == 1)] = 0
    cut = np.concatenate([np.flatnonzero(late), np.flatnonzero(early)])
    sections = np.concatenate([pieces.starts[late == 1], pieces.ends[early == 1] - 1])
    return (
        replace(pieces, starts=2 * pieces.starts + late, ends=2 * pieces.ends - early),
        replace(pieces[cut], starts=sections, ends=sections + 1),
    )
