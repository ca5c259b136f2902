"""Best fit: each buffer takes the smallest gap that holds it."""

import numpy as np

from allocator.native.arrays import IntArray, filled, ints
from allocator.packing.layout import Layout
from allocator.packing.problem import Packing
from allocator.packing.separations.lists import aligned

NEVER = 1 << 62


class BestGap:
    """Offers the smallest gap that holds the whole buffer, or else the top. Ask in order of start.

    It keeps blocks sorted by address: the pieces that have not ended, and the whole of each buffer
    that has listed conflicts. From a buffer on, none that is asked for starts before its `horizon`.
    """

    def __init__(self, layout: Layout, horizons: IntArray, packing: Packing) -> None:
        pieces, sizes, self.conflicts = layout.pieces.rows, packing.sizes, layout.conflicts
        self.pieces, self.first_piece = ints(pieces), ints(layout.first_piece)
        self.by_low = ints(np.lexsort((layout.pieces.lows, layout.pieces.owners)))
        self.sizes, self.alignments, self.base = ints(sizes), ints(packing.alignments), packing.base
        self.blocks = filled(5 * (len(pieces) + len(sizes)))  # Low, high, start, end and owner.
        self.conflicts_with = filled(len(sizes) + 1, -1)
        self.horizons, self.nobody = ints(horizons), len(sizes)
        self.count = self.sweep_at = self.work = 0

    def offset_for(self, buffer: int) -> int:
        if self.count >= self.sweep_at:
            self.forget_before(self.horizons[buffer])
        for entry in range(self.conflicts.first[buffer], self.conflicts.first[buffer + 1]):
            self.conflicts_with[self.conflicts.other[entry]] = buffer
        first, last = self.first_piece[buffer], self.first_piece[buffer + 1]
        best, least_spare, top = -1, NEVER, 0
        for index in range(self.count):
            at = 5 * index
            conflicts = self.conflicts_with[self.blocks[at + 4]] == buffer
            if conflicts or self.meets(first, last, self.blocks[at + 2], self.blocks[at + 3]):
                if self.blocks[at] - top >= self.sizes[buffer]:
                    offset = aligned(top, self.base, self.alignments[buffer])
                    if offset + self.sizes[buffer] <= self.blocks[at] and self.blocks[at] - top < least_spare:
                        best, least_spare = offset, self.blocks[at] - top
                top = max(top, self.blocks[at + 1])
        self.work += 4 + (self.count >> 1)
        return best if best >= 0 else aligned(top, self.base, self.alignments[buffer])

    def meets(self, first: int, last: int, start: int, end: int) -> bool:
        """Whether any of the pieces `first:last`, which are in order of time, is live in these sections."""
        while last - first > 1:
            middle = (first + last) >> 1
            if self.pieces[4 * middle] < end:
                first = middle
            else:
                last = middle
        return first < last and self.pieces[4 * first] < end and start < self.pieces[4 * first + 1]

    def take(self, buffer: int, offset: int) -> None:
        """Merges a buffer's pieces into the blocks from the top down, so that no block moves for each."""
        if self.conflicts.first[buffer] < self.conflicts.first[buffer + 1]:
            self.write(
                self.lift(self.count, offset, 1), offset, offset + self.sizes[buffer], NEVER, NEVER, buffer
            )
            self.count += 1
        first, last = self.first_piece[buffer], self.first_piece[buffer + 1]
        unmoved = self.count
        for below in range(last - first - 1, -1, -1):
            at = 4 * self.by_low[first + below]
            low, high = offset + self.pieces[at + 2], offset + self.pieces[at + 3]
            unmoved = self.lift(unmoved, low, below + 1)
            self.write(unmoved + below, low, high, self.pieces[at], self.pieces[at + 1], self.nobody)
        self.count += last - first

    def forget_before(self, section: int) -> None:
        kept = 0
        for index in range(self.count):
            if self.blocks[5 * index + 3] > section:
                for field in range(5):
                    self.blocks[5 * kept + field] = self.blocks[5 * index + field]
                kept += 1
        self.count, self.sweep_at = kept, kept + 16

    def lift(self, count: int, low: int, places: int) -> int:
        """Moves up those of the first `count` blocks that lie above `low`, and returns how many stay."""
        while count > 0 and self.blocks[5 * count - 5] > low:
            count -= 1
            for field in range(5):
                self.blocks[5 * (count + places) + field] = self.blocks[5 * count + field]
        return count

    def write(self, index: int, low: int, high: int, start: int, end: int, owner: int) -> None:
        at = 5 * index
        self.blocks[at], self.blocks[at + 1], self.blocks[at + 4] = low, high, owner
        self.blocks[at + 2], self.blocks[at + 3] = start, end
