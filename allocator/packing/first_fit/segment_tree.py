"""A segment tree on time, whose nodes hold the merged address ranges that are taken.

A leaf is a short run of sections. A piece is kept in the few nodes that it covers whole, and as it is
in the leaves, at most two, that it covers in part. No query ever meets the pairs that are live together.
"""

import numpy as np

from allocator.native.arrays import IntArray, filled, ints, unfilled
from allocator.packing.separations.lists import aligned

LEAF_ENDPOINTS = 64
SCRATCH = 4 * LEAF_ENDPOINTS
"""The words of the arena that hold the ranges gathered from one leaf."""
NOWHERE = 1 << 62


class RangeSets:
    """Sets of addresses, each a sorted run of (low, high) pairs that do not touch, in one arena."""

    def __init__(self, sets: int, reserved: int) -> None:
        self.begin, self.end, self.limit = filled(sets), filled(sets), filled(sets)
        self.used, self.longest, self.work = reserved, 8, 0
        self.room = reserved + 16 * sets + 4096
        self.arena = np.empty(self.room, dtype=np.int64).data

    def grow(self) -> None:
        self.room *= 2
        arena = np.empty(self.room, dtype=np.int64)
        arena[: self.used] = np.asarray(self.arena)[: self.used]
        self.arena = arena.data

    def first_above(self, begin: int, end: int, address: int) -> int:
        """Where the first range that ends above an address lies, or `end`."""
        count = (end - begin) >> 1
        while count > 0:
            half = count >> 1
            passed = 1 if self.arena[begin + 2 * half + 1] <= address else 0
            begin += (2 * half + 2) * passed
            count = count - half - 1 if passed else half
        return begin

    def add(self, which: int, low: int, high: int) -> bool:
        """Adds a range to a set. False if the set held all of it already."""
        self.work += 8
        if self.end[which] == self.limit[which]:
            self.relocate(which)
        end = self.end[which]
        at = past = self.first_above(self.begin[which], end, low - 1)
        if at < end and self.arena[at] <= low and high <= self.arena[at + 1]:
            return False
        while past < end and self.arena[past] <= high:
            low, high = min(low, self.arena[past]), max(high, self.arena[past + 1])
            past += 2
        self.move(past, at + 2, end - past)
        self.arena[at], self.arena[at + 1] = low, high
        self.end[which] = end + at + 2 - past
        return True

    def relocate(self, which: int) -> None:
        length = self.end[which] - self.begin[which]
        self.move(self.begin[which], self.used, length)
        self.begin[which], self.end[which] = self.used, self.used + length
        self.used += max(2 * length, 4)
        self.limit[which] = self.used
        self.longest = max(self.longest, 2 * length)

    def move(self, source: int, target: int, length: int) -> None:
        if target < source:
            for index in range(length):
                self.arena[target + index] = self.arena[source + index]
        elif target > source:
            for index in range(length - 1, -1, -1):
                self.arena[target + index] = self.arena[source + index]
        self.work += length >> 4 if target != source else 0


class SegmentTree:
    """The addresses taken at each time.

    Node `n` has set `2n` for the pieces that cover it, and `2n + 1` for those at or below it.
    """

    def __init__(self, starts: IntArray, ends: IntArray, base: int) -> None:
        sections = int(ends.max(initial=0))
        endpoints = np.bincount(np.concatenate([starts, ends - 1]), minlength=sections)
        # A section with many endpoints is a leaf of its own, which no piece can cover in part.
        cuts = endpoints >= LEAF_ENDPOINTS
        cuts[1:] |= cuts[: sections - 1] | (np.diff(endpoints.cumsum() // LEAF_ENDPOINTS) > 0)
        cuts[:1] = True
        self.leaf_of = ints(cuts.cumsum() - 1)
        leaf_starts = np.append(np.flatnonzero(cuts), sections)
        self.leaf_start, leaves = ints(leaf_starts), len(leaf_starts) - 1
        self.depth = leaves.bit_length()
        self.width, self.base = 1 << self.depth, base
        # By leaf, the pieces that cover part of it, as (low, high, start, end) sorted by address.
        firsts, lasts = np.asarray(self.leaf_of)[starts], np.asarray(self.leaf_of)[ends - 1]
        room = 4 * np.bincount(np.append(firsts, lasts[firsts < lasts]), minlength=leaves)
        self.parts_begin, self.parts_end = ints(room.cumsum() - room), ints(room.cumsum() - room)
        self.parts = unfilled(room.sum())
        self.sets = RangeSets(4 * self.width, 2 * SCRATCH)
        runs = 4 * self.depth + 8
        self.cursor, self.run_end, self.next_low, self.runs = filled(runs), filled(runs), filled(runs), 0

    def has_room(self) -> bool:
        """Whether one more piece is sure to fit in the arena. If not, its `sets` must `grow`."""
        return self.sets.used + (6 * self.depth + 6) * 2 * self.sets.longest <= self.sets.room

    def touch(self, section: int) -> int:
        """Brings a section's leaf and the nodes just above it into the cache. The result means nothing."""
        leaf = self.leaf_of[section]
        total = self.leaf_start[leaf]
        for at in range(self.parts_begin[leaf], self.parts_end[leaf], 8):
            total ^= self.parts[at]
        for level in range(min(self.depth, 4)):
            which = 2 * ((leaf + self.width) >> level)
            total ^= self.sets.arena[self.sets.begin[which]] ^ self.sets.arena[self.sets.begin[which + 1]]
            total ^= self.sets.end[which] ^ self.sets.limit[which]
        return total

    def occupy(self, start: int, end: int, low: int, high: int) -> None:
        first, last = self.leaf_of[start], self.leaf_of[end - 1]
        left = first if start == self.leaf_start[first] else first + 1
        right = last + 1 if end == self.leaf_start[last + 1] else last
        if first < left or first >= right:
            self.add_part(first, start, end, low, high)
        if first < last and last >= right:
            self.add_part(last, start, end, low, high)
        self.add_above(first, low, high)
        if first < last:
            self.add_above(last, low, high)
        left, right = left + self.width, right + self.width
        while left < right:
            if left & 1:
                self.cover(left, low, high)
            if right & 1:
                self.cover(right - 1, low, high)
            left, right = (left + 1) >> 1, right >> 1

    def cover(self, node: int, low: int, high: int) -> None:
        self.sets.add(2 * node, low, high)
        self.sets.add(2 * node + 1, low, high)

    def add_above(self, leaf: int, low: int, high: int) -> None:
        node = leaf + self.width
        while node and self.sets.add(2 * node + 1, low, high):
            node >>= 1

    def add_part(self, leaf: int, start: int, end: int, low: int, high: int) -> None:
        begin, at = self.parts_begin[leaf], self.parts_end[leaf]
        self.parts_end[leaf] = at + 4
        while at > begin and self.parts[at - 4] > low:
            for field in range(4):
                self.parts[at + field] = self.parts[at + field - 4]
            at -= 4
        self.parts[at], self.parts[at + 1], self.parts[at + 2], self.parts[at + 3] = low, high, start, end

    def lowest(self, start: int, end: int, low: int, high: int, offset: int, alignment: int) -> int:
        """The first aligned offset, from an aligned one on, at which these bytes of a buffer are free."""
        self.gather(start, end)
        run, clear, steps = 0, 0, 0
        while clear < self.runs:  # `clear` starts again only when a cursor advances.
            clear += 1
            if self.next_low[run] < offset + high:
                at, run_end = self.cursor[run], self.run_end[run]
                if at + 8 < run_end and self.sets.arena[at + 9] <= offset + low:
                    at = self.sets.first_above(at + 10, run_end, offset + low)
                    steps += 8
                while at < run_end and self.sets.arena[at] < offset + high:
                    if self.sets.arena[at + 1] > offset + low:
                        offset, clear = self.sets.arena[at + 1] - low, 1
                        if alignment > 1:
                            offset = aligned(offset, self.base, alignment)
                    at += 2
                    steps += 1
                self.cursor[run] = at
                self.next_low[run] = self.sets.arena[at] if at < run_end else NOWHERE
                steps += 3
            run = run + 1 if run + 1 < self.runs else 0
        self.sets.work += steps + 40
        return offset

    def gather(self, start: int, end: int) -> None:
        """Finds the sorted runs of ranges that together hold all that is taken in these sections."""
        self.runs = 0
        first, last = self.leaf_of[start], self.leaf_of[end - 1]
        left = first if start == self.leaf_start[first] else first + 1
        right = last + 1 if end == self.leaf_start[last + 1] else last
        if first < left or first >= right:
            self.gather_parts(first, start, end, 0)
        if first < last and last >= right:
            self.gather_parts(last, start, end, SCRATCH)
        left, right = left + self.width, right + self.width
        first, last = first + self.width, last + self.width
        while first:
            self.gather_set(2 * first)
            if first < last:
                self.gather_set(2 * last)
            if left < right and left & 1:
                self.gather_set(2 * left + 1)
            if left < right and right & 1:
                self.gather_set(2 * right - 1)
            first, last, left, right = first >> 1, last >> 1, (left + 1) >> 1, right >> 1

    def gather_set(self, which: int) -> None:
        self.gather_run(self.sets.begin[which], self.sets.end[which])

    def gather_run(self, begin: int, end: int) -> None:
        if begin < end:
            self.cursor[self.runs], self.run_end[self.runs] = begin, end
            self.next_low[self.runs] = self.sets.arena[begin]
            self.runs += 1

    def gather_parts(self, leaf: int, start: int, end: int, scratch: int) -> None:
        """Gathers the pieces that cover part of a leaf and meet these sections, as one run.

        Pieces that are not live together may overlap, so each range reaches as high as all before it.
        """
        past, top = scratch, 0
        for at in range(self.parts_begin[leaf], self.parts_end[leaf], 4):
            meets = (1 if self.parts[at + 2] < end else 0) & (1 if start < self.parts[at + 3] else 0)
            top = max(top, self.parts[at + 1] * meets)
            self.sets.arena[past], self.sets.arena[past + 1] = self.parts[at], top
            past += 2 * meets
        self.gather_run(scratch, past)
