"""Min-conflicts moves with constraint weighting: the breakout method (Morris, 1993).

All buffers lie within a target size, and some overlap. One of those moves to where its overlaps weigh
least, and an overlap that remains grows heavier. At times the others slide aside for it.
"""

import cython
import numpy as np

from allocator.native.arrays import IntArray, Ints, filled, ints
from allocator.native.rng import Rng
from allocator.packing.breakout.slack import Slack
from allocator.packing.problem import Packing
from allocator.packing.separations.lists import Separations, aligned, aligned_down

FIRST_WEIGHT, INCREMENT = 1024, 512
MOVES_BETWEEN_DECAYS, DECAY = 20_000, 128
INSERTIONS = 4  # In as many steps as there are buffers, since one visits them all.


class Breakout:
    """One thread's offsets, the pairs among them that overlap, and the weight of each pair."""

    def __init__(self, packing: Packing, separations: Separations, seed: int) -> None:
        self.separations, self.rng, self.count, self.base = separations, Rng(seed), len(packing), packing.base
        self.size, self.alignment = ints(packing.sizes), ints(packing.alignments)
        self.pin = ints(packing.pins)
        self.owner = ints(np.repeat(np.arange(len(packing)), np.diff(np.array(separations.first))))
        self.pair, self.weight = separations.pair, filled(separations.entries, FIRST_WEIGHT)
        # Each buffer's entries by where their ranges begin and end. Few move between two visits.
        self.by_low, self.by_high = ints(np.arange(separations.entries)), ints(np.arange(separations.entries))
        self.lows, self.highs = filled(separations.most_neighbours), filled(separations.most_neighbours)
        self.overlapping, self.listed_at = filled(separations.entries), filled(separations.entries, -1)
        self.offsets, self.slack = filled(len(packing)), Slack(packing, separations)
        self.overlaps = self.target = self.work = self.moves = 0

    def aim(self, target: int, offsets: IntArray) -> None:
        """Starts from these offsets, but keeps the weights. Each buffer must fit the target by itself."""
        self.target, self.offsets = target, ints(offsets)
        self.work += 100 + self.separations.entries // 2
        with cython.nogil:
            for buffer in range(self.count):
                self.offsets[buffer] = min(
                    self.offsets[buffer], self.floor(buffer, target - self.size[buffer])
                )
            for buffer in range(self.count):
                self.list_overlaps(buffer)

    def run(self, budget: int) -> bool:
        """Makes moves for about `budget` of work. True once nothing overlaps."""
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
        if self.rng.below(self.count) < INSERTIONS:
            self.insert(buffer)
        else:
            self.move(buffer)
        for entry in range(self.separations.first[buffer], self.separations.first[buffer + 1]):
            if self.listed_at[self.pair[entry]] >= 0:
                self.weight[self.pair[entry]] += INCREMENT
        self.moves += 1
        if self.moves % MOVES_BETWEEN_DECAYS == 0:
            for entry in range(self.separations.entries):
                self.weight[entry] -= (self.weight[entry] - FIRST_WEIGHT) // DECAY

    def floor(self, buffer: int, offset: int) -> int:
        """The highest aligned offset up to this one."""
        return aligned_down(offset, self.base, self.alignment[buffer])

    def move(self, buffer: int) -> None:
        offset = self.lightest(buffer, self.offsets, self.offsets)
        if offset != self.offsets[buffer]:
            self.offsets[buffer] = offset
            self.list_overlaps(buffer)

    def insert(self, buffer: int) -> None:
        """A move for which all other buffers slide down or up as far as they can, to make room."""
        self.slack.measure(self.offsets, self.target, buffer)
        offset = self.lightest(buffer, self.slack.lowest, self.slack.highest)
        for other in range(self.count):
            below = self.slack.lowest[other] + self.size[other] <= offset
            self.offsets[other] = self.slack.lowest[other] if below else self.slack.highest[other]
        self.offsets[buffer] = offset
        for other in range(self.count):
            self.list_overlaps(other)
        self.work += self.separations.entries // 2

    def lightest(self, buffer: int, lowest: Ints, highest: Ints) -> int:
        """Sweeps the offsets for the stretch where overlaps weigh least, and takes either end of it.

        Another buffer counts only if it overlaps wherever it lies from its lowest offset to its highest.
        """
        first = self.separations.first[buffer]
        count = self.separations.first[buffer + 1] - first
        self.work += 10 + count
        self.sort(first, count, lowest, highest)
        top, best = self.target - self.size[buffer], self.offsets[buffer]
        offset, least = aligned(0, self.base, self.alignment[buffer]), -1
        begun = ended = weight = ties = 0
        while offset <= top:  # Each turn passes the end of at least one more range.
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
        return best

    def sort(self, first: int, count: int, lowest: Ints, highest: Ints) -> None:
        """Orders the entries by the ends of the ranges that they forbid, some of which are empty."""
        passed = 0
        for index in range(count):
            entry = self.by_low[first + index]
            low = highest[self.separations.other[entry]] + self.separations.low[entry]
            passed += sort_in(self.lows, self.by_low, first, index, low)
        for index in range(count):
            entry = self.by_high[first + index]
            other = self.separations.other[entry]
            low = highest[other] + self.separations.low[entry]
            high = max(low, lowest[other] + self.separations.high[entry])
            passed += sort_in(self.highs, self.by_high, first, index, high)
        self.work += passed // 32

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


def sort_in(keys: Ints, entries: Ints, first: int, index: int, key: int) -> int:
    """Inserts the entry at `first + index` and its key, which goes in `keys`. Returns how many it passed."""
    entry, at = entries[first + index], index
    while at and keys[at - 1] > key:
        keys[at], entries[first + at] = keys[at - 1], entries[first + at - 1]
        at -= 1
    keys[at], entries[first + at] = key, entry
    return index - at
