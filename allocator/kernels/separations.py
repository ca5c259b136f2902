"""Each buffer's neighbours, and the lowest offset that keeps clear of those already placed."""

import numpy as np

from allocator.kernels.arrays import IntArray, Ints, filled, ints

try:
    import cython
except ImportError:
    from allocator.kernels import uncompiled as cython  # type: ignore[no-redef]


class Separations:
    """Buffer `b` has the entries from `first[b]` to `first[b + 1]`.

    For each, `b`'s offset less that of `other[entry]` must lie outside `[low[entry], high[entry])`.
    Once filled it is only read, so threads may share it.
    """

    def __init__(self, degrees: IntArray) -> None:
        self.first = ints(np.concatenate([[0], degrees.cumsum()]))
        self.free = ints(self.first)
        self.entries, self.most_neighbours = int(degrees.sum()), int(degrees.max(initial=0))
        self.other, self.low, self.high = filled(self.entries), filled(self.entries), filled(self.entries)

    def add(self, ones: Ints, others: Ints, lows: Ints, highs: Ints) -> None:
        count = len(ones)
        with cython.nogil:
            for pair in range(count):
                self.append(ones[pair], others[pair], lows[pair], highs[pair])
                self.append(others[pair], ones[pair], 1 - highs[pair], 1 - lows[pair])

    def append(self, buffer: int, other: int, low: int, high: int) -> None:
        entry = self.free[buffer]
        self.free[buffer] = entry + 1
        self.other[entry], self.low[entry], self.high[entry] = other, low, high


class Obstacles:
    """Ranges of offsets that one buffer must avoid. Add them all, then ask with rising offsets."""

    def __init__(self, most: int, base: int) -> None:
        self.lows, self.highs = filled(most + 1), filled(most + 1)
        self.count, self.base = 0, base

    def add(self, low: int, high: int) -> None:
        self.lows[self.count], self.highs[self.count] = low, high
        self.count += 1

    def lowest(self, offset: int, alignment: int) -> int:
        """The first free, aligned offset from an aligned one on. Forgets the ranges below it."""
        # A few sweeps usually settle it, and cost far less than sorting.
        for _ in range(6):
            before, kept = offset, 0
            for index in range(self.count):
                low, high = self.lows[index], self.highs[index]
                if low <= offset < high:
                    offset = aligned(high, self.base, alignment)
                self.lows[kept], self.highs[kept] = low, high
                kept += 1 if high > offset else 0
            self.count = kept
            if offset == before:
                return offset
        return self.lowest_by_heap(offset, alignment)

    def lowest_by_heap(self, offset: int, alignment: int) -> int:
        for index in range(self.count // 2 - 1, -1, -1):
            self.sink(index, self.lows[index], self.highs[index])
        while self.count and self.lows[0] <= offset:
            if self.highs[0] > offset:
                offset = aligned(self.highs[0], self.base, alignment)
            self.count -= 1
            self.sink(0, self.lows[self.count], self.highs[self.count])
        return offset

    def sink(self, at: int, low: int, high: int) -> None:
        child = 2 * at + 1
        while child < self.count:
            child += 1 if child + 1 < self.count and self.lows[child + 1] < self.lows[child] else 0
            if self.lows[child] >= low:
                break
            self.lows[at], self.highs[at] = self.lows[child], self.highs[child]
            at, child = child, 2 * child + 1
        self.lows[at], self.highs[at] = low, high


def aligned(offset: int, base: int, alignment: int) -> int:
    """The first offset from this one on that, with the base, is a multiple of the alignment."""
    if alignment & (alignment - 1) == 0:
        return offset + (-(base + offset) & (alignment - 1))
    return offset + (alignment - (base + offset) % alignment) % alignment
