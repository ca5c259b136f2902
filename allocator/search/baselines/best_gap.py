"""Best fit: each buffer takes the smallest gap that holds it."""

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
        self.sizes, self.alignments, self.base = ints(sizes), ints(packing.alignments), packing.base
        self.blocks = filled(5 * (len(pieces) + len(sizes)))  # Low, high, start, end and owner.
        self.conflicts_with = filled(len(sizes) + 1, -1)
        self.horizons, self.nobody, self.count, self.sweep_at, self.work = ints(horizons), len(sizes), 0, 0, 0

    def offset_for(self, buffer: int) -> int:
        if self.count >= self.sweep_at:
            self.forget_before(self.horizons[buffer])
        for entry in range(self.conflicts.first[buffer], self.conflicts.first[buffer + 1]):
            self.conflicts_with[self.conflicts.other[entry]] = buffer
        first, last = self.first_piece[buffer], self.first_piece[buffer + 1]
        best, least_spare, top = -1, NEVER, 0
        for index in range(self.count):
            at = 5 * index
            clashes = self.conflicts_with[self.blocks[at + 4]] == buffer
            for piece in range(first, last):
                start, end = self.pieces[4 * piece], self.pieces[4 * piece + 1]
                if start < self.blocks[at + 3] and self.blocks[at + 2] < end:
                    clashes = True
            if clashes:
                if self.blocks[at] - top >= self.sizes[buffer]:
                    offset = aligned(top, self.base, self.alignments[buffer])
                    if offset + self.sizes[buffer] <= self.blocks[at] and self.blocks[at] - top < least_spare:
                        best, least_spare = offset, self.blocks[at] - top
                top = max(top, self.blocks[at + 1])
        self.work += 4 + (self.count >> 1)
        return best if best >= 0 else aligned(top, self.base, self.alignments[buffer])

    def take(self, buffer: int, offset: int) -> None:
        if self.conflicts.first[buffer] < self.conflicts.first[buffer + 1]:
            self.insert(offset, offset + self.sizes[buffer], NEVER, NEVER, buffer)
        for piece in range(self.first_piece[buffer], self.first_piece[buffer + 1]):
            at = 4 * piece
            low, high = offset + self.pieces[at + 2], offset + self.pieces[at + 3]
            self.insert(low, high, self.pieces[at], self.pieces[at + 1], self.nobody)

    def forget_before(self, section: int) -> None:
        kept = 0
        for index in range(self.count):
            if self.blocks[5 * index + 3] > section:
                for field in range(5):
                    self.blocks[5 * kept + field] = self.blocks[5 * index + field]
                kept += 1
        self.count, self.sweep_at = kept, kept + 16

    def insert(self, low: int, high: int, start: int, end: int, owner: int) -> None:
        at = 5 * self.count
        self.count += 1
        while at > 0 and self.blocks[at - 5] > low:
            for field in range(5):
                self.blocks[at + field] = self.blocks[at + field - 5]
            at -= 5
        self.blocks[at], self.blocks[at + 1], self.blocks[at + 4] = low, high, owner
        self.blocks[at + 2], self.blocks[at + 3] = start, end
