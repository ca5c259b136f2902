"""Each buffer's neighbours, and the lowest offset that keeps clear of those already placed."""

import cython
import numpy as np

from allocator.native.arrays import IntArray, Ints, filled, ints
from allocator.native.heap import PairHeap


class Separations:
    """The rules between pairs of buffers. Buffer `b` has the entries from `first[b]` to `first[b + 1]`.

    For each, `b`'s offset less that of `other[entry]` must lie outside `[low[entry], high[entry])`.
    Both buffers list each rule, and its `pair` is the number of the first of those two entries.
    Once filled it is only read, so threads may share it.
    """

    def __init__(self, degrees: IntArray) -> None:
        # Most packings have no entries, and pages of zeros cost nothing until they are written.
        self.first = ints(np.append(0, degrees.cumsum())) if degrees.any() else filled(len(degrees) + 1)
        self.taken = filled(len(degrees))
        self.entries, self.most_neighbours = int(degrees.sum()), int(degrees.max(initial=0))
        self.other, self.low, self.high = filled(self.entries), filled(self.entries), filled(self.entries)
        self.pair = filled(self.entries)

    def add(self, ones: Ints, others: Ints, lows: Ints, highs: Ints) -> None:
        count = len(ones)
        with cython.nogil:
            for rule in range(count):
                one = self.append(ones[rule], others[rule], lows[rule], highs[rule])
                other = self.append(others[rule], ones[rule], 1 - highs[rule], 1 - lows[rule])
                self.pair[one] = self.pair[other] = min(one, other)

    def append(self, buffer: int, other: int, low: int, high: int) -> int:
        entry = self.first[buffer] + self.taken[buffer]
        self.taken[buffer] += 1
        self.other[entry], self.low[entry], self.high[entry] = other, low, high
        return entry


class Obstacles:
    """Ranges of offsets that one buffer must avoid. Add them all, then ask with rising offsets."""

    def __init__(self, most: int, base: int) -> None:
        self.ranges, self.base = PairHeap(most), base

    def clear(self) -> None:
        self.ranges.count = 0

    def add(self, low: int, high: int) -> None:
        self.ranges.keys[self.ranges.count], self.ranges.items[self.ranges.count] = low, high
        self.ranges.count += 1

    def lowest(self, offset: int, alignment: int) -> int:
        """The first free, aligned offset from an aligned one on. Forgets the ranges below it."""
        # A few sweeps usually settle it, and cost far less than sorting.
        for _ in range(12):
            before, kept = offset, 0
            for index in range(self.ranges.count):
                low, high = self.ranges.keys[index], self.ranges.items[index]
                offset = max(offset, high if low <= offset else 0)
                self.ranges.keys[kept], self.ranges.items[kept] = low, high
                kept += 1 if high > offset else 0
            self.ranges.count = kept
            if offset == before:
                return offset
            offset = aligned(offset, self.base, alignment)
        self.ranges.heapify()
        while self.ranges.count and self.ranges.keys[0] <= offset:
            high = self.ranges.pop()
            if high > offset:
                offset = aligned(high, self.base, alignment)
        return offset


def aligned(offset: int, base: int, alignment: int) -> int:
    """The first offset from this one on that, with the base, is a multiple of the alignment."""
    if alignment & (alignment - 1) == 0:
        return offset + (-(base + offset) & (alignment - 1))
    return offset + (alignment - (base + offset) % alignment) % alignment


def aligned_down(offset: int, base: int, alignment: int) -> int:
    """The last offset up to this one that, with the base, is a multiple of the alignment."""
    return aligned(offset + 1 - alignment, base, alignment)
