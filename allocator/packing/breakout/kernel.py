"""Min-conflicts moves with constraint weighting: the breakout method (Morris, 1993).

All buffers lie within a target size, and some overlap. One of those moves to where its overlaps weigh
least, and an overlap that remains grows heavier.
"""

import cython
import numpy as np

from allocator.native.arrays import IntArray, filled, ints
from allocator.native.rng import Rng
from allocator.packing.problem import Packing
from allocator.packing.separations.lists import Separations, aligned

FIRST_WEIGHT, INCREMENT = 1024, 100
MOVES_BETWEEN_DECAYS, DECAY = 20_000, 128


class Breakout:
    """A *pair* is the lower number of the two entries in which both buffers list one separation."""

    def __init__(self, packing: Packing, separations: Separations, pairs: IntArray, seed: int) -> None:
        self.separations, self.rng, self.count, self.base = separations, Rng(seed), len(packing), packing.base
        self.size, self.alignment, self.pin = (
            ints(packing.sizes),
            ints(packing.alignments),
            ints(packing.pins),
        )
        self.owner = ints(np.repeat(np.arange(len(packing)), np.diff(np.array(separations.first))))
        self.pair, self.weight = ints(pairs), filled(separations.entries, FIRST_WEIGHT)
        # Each buffer's entries by where their ranges begin and end. Few move between two visits.
        self.by_low, self.by_high = ints(np.arange(len(pairs))), ints(np.arange(len(pairs)))
        self.lows, self.highs = filled(separations.most_neighbours), filled(separations.most_neighbours)
        self.overlapping, self.listed_at = filled(separations.entries), filled(separations.entries, -1)
        self.offsets = filled(len(packing))
        self.overlaps = self.target = self.work = self.moves = 0

    def aim(self, target: int, offsets: IntArray) -> None:
        """Each buffer must be able to lie within the target by itself. The weights stay."""
        self.target, self.offsets = target, ints(offsets)
        with cython.nogil:
            for buffer in range(self.count):
                self.offsets[buffer] = min(
                    self.offsets[buffer], self.floor(buffer, target - self.size[buffer])
                )
            for buffer in range(self.count):
                self.list_overlaps(buffer)

    def run(self, budget: int) -> bool:
        """True once nothing overlaps."""
        limit = self.work + budget
        with cython.nogil:
            while self.overlaps and self.work < limit:
                self.step()
        return self.overlaps == 0

    def step(self) -> None:
        entry = self.overlapping[self.rng.below(self.overlaps)]
        buffer, other = self.owner[entry], self.separations.other[entry]
        if self.pin[buffer] >= 0 or (self.pin[other] < 0 and self.rng.below(2)):
            buffer = other
        self.move(buffer)
        first, end = self.separations.first[buffer], self.separations.first[buffer + 1]
        for entry in range(first, end):
            if self.listed_at[self.pair[entry]] >= 0:
                self.weight[self.pair[entry]] += INCREMENT
        # A neighbour moves too, mostly at no cost, which shifts the free space about.
        self.move(self.separations.other[first + self.rng.below(end - first)])
        self.moves += 1
        for entry in range(self.separations.entries if self.moves % MOVES_BETWEEN_DECAYS == 0 else 0):
            self.weight[entry] -= (self.weight[entry] - FIRST_WEIGHT) // DECAY

    def floor(self, buffer: int, offset: int) -> int:
        """The highest aligned offset up to this one."""
        return aligned(offset + 1 - self.alignment[buffer], self.base, self.alignment[buffer])

    def move(self, buffer: int) -> None:
        """Sweeps the offsets for the lightest stretch, and takes either end of it."""
        first = self.separations.first[buffer]
        count = self.separations.first[buffer + 1] - first
        self.work += 10 + count
        if self.pin[buffer] >= 0:
            return
        self.sort(first, count, False)
        self.sort(first, count, True)
        top, best = self.target - self.size[buffer], self.offsets[buffer]
        offset, least = aligned(0, self.base, self.alignment[buffer]), -1
        begun = ended = weight = ties = 0
        while offset <= top:
            while begun < count and self.lows[begun] <= offset:
                weight += self.weight[self.pair[self.by_low[first + begun]]]
                begun += 1
            while ended < count and self.highs[ended] <= offset:
                weight -= self.weight[self.pair[self.by_high[first + ended]]]
                ended += 1
            last = min(top, self.lows[begun] - 1) if begun < count else top
            if least < 0 or weight <= least:
                ties = ties + 1 if weight == least else 1
                least = weight
                if ties == 1 or self.rng.below(ties) == 0:
                    best = offset if self.rng.below(2) else self.floor(buffer, last)
            if ended == count:
                break
            offset = aligned(self.highs[ended], self.base, self.alignment[buffer])
        if best != self.offsets[buffer]:
            self.offsets[buffer] = best
            self.list_overlaps(buffer)

    def sort(self, first: int, count: int, by_high: bool) -> None:
        """Insertion sort, of the entries and of the ends of the ranges that they forbid."""
        for index in range(count):
            at = index
            if by_high:
                entry = self.by_high[first + index]
                key = self.offsets[self.separations.other[entry]] + self.separations.high[entry]
                while at and self.highs[at - 1] > key:
                    self.highs[at], self.by_high[first + at] = (
                        self.highs[at - 1],
                        self.by_high[first + at - 1],
                    )
                    at -= 1
                self.highs[at], self.by_high[first + at] = key, entry
            else:
                entry = self.by_low[first + index]
                key = self.offsets[self.separations.other[entry]] + self.separations.low[entry]
                while at and self.lows[at - 1] > key:
                    self.lows[at], self.by_low[first + at] = self.lows[at - 1], self.by_low[first + at - 1]
                    at -= 1
                self.lows[at], self.by_low[first + at] = key, entry

    def list_overlaps(self, buffer: int) -> None:
        for entry in range(self.separations.first[buffer], self.separations.first[buffer + 1]):
            rise, pair = self.offsets[buffer] - self.offsets[self.separations.other[entry]], self.pair[entry]
            if self.separations.low[entry] <= rise < self.separations.high[entry]:
                if self.listed_at[pair] < 0:
                    self.overlapping[self.overlaps], self.listed_at[pair] = pair, self.overlaps
                    self.overlaps += 1
            elif self.listed_at[pair] >= 0:
                self.overlaps -= 1
                last = self.overlapping[self.overlaps]
                self.overlapping[self.listed_at[pair]], self.listed_at[last] = last, self.listed_at[pair]
                self.listed_at[pair] = -1
