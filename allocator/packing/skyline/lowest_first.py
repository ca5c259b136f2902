"""A skyline without a time axis: always the buffer that can lie lowest, and of those the best ranked."""

import cython

from allocator.native.arrays import IntArray, filled, ints
from allocator.native.heap import PairHeap
from allocator.packing.separations.lists import Separations, aligned


class LowestFirst:
    """One pass, which puts each buffer above its placed neighbours. Till then `offsets` holds its floor."""

    def __init__(self, separations: Separations, ranking: IntArray, alignments: IntArray, base: int) -> None:
        self.separations, self.ranking = separations, ints(ranking)
        self.alignments, self.base = ints(alignments), base
        self.offsets, self.placed, self.work = filled(len(alignments)), filled(len(alignments)), 0
        count = len(ranking)
        self.waiting = PairHeap(count)
        with cython.nogil:
            for rank in range(count):
                self.waiting.push(0, rank)

    def run(self, budget: int) -> bool:
        """Places buffers for about `budget` of work. True once all are placed."""
        limit = self.work + budget
        with cython.nogil:
            while self.waiting.count and self.work < limit:
                rank = self.waiting.items[0]
                buffer = self.ranking[rank]
                floor = aligned(self.offsets[buffer], self.base, self.alignments[buffer])
                self.work += 20
                if floor > self.waiting.keys[0]:
                    self.waiting.sink(0, floor, rank)
                else:
                    self.waiting.pop()
                    self.place(buffer, floor)
        return self.waiting.count == 0

    def place(self, buffer: int, offset: int) -> None:
        self.offsets[buffer], self.placed[buffer] = offset, 1
        for entry in range(self.separations.first[buffer], self.separations.first[buffer + 1]):
            other = self.separations.other[entry]
            floor = (offset + 1 - self.separations.low[entry]) * (1 - self.placed[other])
            self.offsets[other] = max(self.offsets[other], floor)
        self.work += (self.separations.first[buffer + 1] - self.separations.first[buffer]) >> 1
