"""Gives each buffer in turn the lowest offset that is free."""

import cython

from allocator.native.arrays import IntArray, filled
from allocator.packing.first_fit.segment_tree import SegmentTree
from allocator.packing.separations.lists import Obstacles, Separations, aligned

AHEAD = 32
CACHED = 100_000
"""The most buffers whose tables stay in the cache."""


class FirstFit:
    """One pass. Buffers keep clear of each other's pieces, and obey the separations.

    `pieces` has a row of start, end, low and high for each, and `first_piece` says whose they are.
    """

    def __init__(
        self,
        pieces: IntArray,
        first_piece: IntArray,
        separations: Separations,
        alignments: IntArray,
        base: int,
    ) -> None:
        self.pieces, self.first_piece = pieces.ravel().data, first_piece.data
        self.separations, self.alignments, self.base = separations, alignments.data, base
        self.tree = SegmentTree(pieces[:, 0], pieces[:, 1], base)
        self.obstacles = Obstacles(separations.most_neighbours, base)
        self.offsets = filled(len(alignments), -1)
        self.order = self.at_least = filled(0)
        self.placed = self.count = self.forced = self.piece = self.last_piece = self.offset = 0

    def begin(self, order: IntArray, at_least: IntArray, forced: int) -> None:
        """Starts a pass. No buffer goes below `at_least`, and the first `forced` go there, free or not."""
        self.order, self.at_least, self.count, self.forced = order.data, at_least.data, len(order), forced

    @property
    def work(self) -> int:
        return self.tree.sets.work

    def run(self, budget: int) -> bool:
        """Places buffers for about `budget` of work. True once all are placed."""
        while not self.tree.has_room():
            self.tree.sets.grow()
        limit = self.tree.sets.work + budget
        with cython.nogil:
            while self.tree.sets.work < limit and self.tree.has_room():
                if self.piece < self.last_piece:
                    self.occupy_piece()
                elif self.placed < self.count:
                    self.place(self.order[self.placed])
                else:
                    break
        return self.placed == self.count

    def offset_for(self, buffer: int) -> int:
        """The lowest free offset, for a caller that places buffers itself, with `take`."""
        self.piece, self.last_piece = self.first_piece[buffer], self.first_piece[buffer + 1]
        return self.lowest(buffer)

    def take(self, buffer: int, offset: int) -> None:
        self.piece, self.last_piece = self.first_piece[buffer], self.first_piece[buffer + 1]
        self.offsets[buffer] = self.offset = offset
        while self.piece < self.last_piece:
            while not self.tree.has_room():
                self.tree.sets.grow()
            self.occupy_piece()

    def occupy_piece(self) -> None:
        at = 4 * self.piece
        low, high = self.offset + self.pieces[at + 2], self.offset + self.pieces[at + 3]
        self.tree.occupy(self.pieces[at], self.pieces[at + 1], low, high)
        self.piece += 1

    def look_ahead(self) -> None:
        """Reads what the next few buffers will need. Cache misses overlap here, as nothing waits on them."""
        end, total = min(self.placed + AHEAD, self.count), self.offset
        for index in range(self.placed, end):
            buffer = self.order[index]
            total ^= self.at_least[buffer] ^ self.alignments[buffer] ^ self.offsets[buffer]
            total ^= self.separations.first[buffer]
            if self.first_piece[buffer] < self.first_piece[buffer + 1]:
                at = 4 * self.first_piece[buffer]
                total ^= self.tree.leaf_of[self.pieces[at]] ^ self.tree.leaf_of[self.pieces[at + 1] - 1]
        for index in range(self.placed, end):
            buffer = self.order[index]
            if self.first_piece[buffer] < self.first_piece[buffer + 1]:
                at = 4 * self.first_piece[buffer]
                total ^= self.tree.touch(self.pieces[at]) ^ self.tree.touch(self.pieces[at + 1] - 1)
        self.offset = total  # Stored only so that the compiler keeps the reads.

    def place(self, buffer: int) -> None:
        if self.count > CACHED and self.placed % AHEAD == 0:
            self.look_ahead()
        self.piece, self.last_piece = self.first_piece[buffer], self.first_piece[buffer + 1]
        self.offset = self.at_least[buffer] if self.placed < self.forced else self.lowest(buffer)
        self.offsets[buffer] = self.offset
        self.placed += 1

    def lowest(self, buffer: int) -> int:
        self.obstacles.clear()
        for entry in range(self.separations.first[buffer], self.separations.first[buffer + 1]):
            other = self.offsets[self.separations.other[entry]]
            if other >= 0:
                self.obstacles.add(other + self.separations.low[entry], other + self.separations.high[entry])
        self.tree.sets.work += 8 + 12 * self.obstacles.ranges.count
        alignment = self.alignments[buffer]
        offset = aligned(self.at_least[buffer], self.base, alignment)
        # The pieces and the obstacles push it up in turn, until none does. Each push passes a range.
        piece, clear = self.piece, 0
        while clear <= self.last_piece - self.piece:
            if piece < self.last_piece:
                at = 4 * piece
                start, end = self.pieces[at], self.pieces[at + 1]
                low, high = self.pieces[at + 2], self.pieces[at + 3]
                free = self.tree.lowest(start, end, low, high, offset, alignment)
            else:
                free = self.obstacles.lowest(offset, alignment)
            clear = clear + 1 if free == offset else 1
            offset = free
            piece = piece + 1 if piece < self.last_piece else self.piece
        return offset
