"""The best-fit skyline heuristic: each valley takes the best-ranked buffer that lies within it.

A valley that none fits rises to its lower neighbour (Burke, Kendall and Whitwell, 2004). Valleys do
not affect each other, so the leftmost is taken, which needs no heap and stays in the cache.
"""

import cython
import numpy as np

from allocator.native.arrays import IntArray, filled, ints
from allocator.packing.separations.lists import aligned

NONE = 1 << 62


class Skyline:
    """One pass. Buffers are numbered by rank, and `nearby` lists them so that neighbours have like ranges."""

    def __init__(
        self,
        starts: IntArray,
        ends: IntArray,
        sizes: IntArray,
        alignments: IntArray,
        base: int,
        nearby: IntArray,
    ) -> None:
        count, self.sections = len(starts), int(ends.max(initial=0))
        self.sizes, self.alignments, self.base = ints(sizes), ints(alignments), base
        self.offsets, self.unplaced, self.work = filled(count), count, 0
        # A segment is named by its first section. `before` finds it from the section after its last.
        self.height, self.after = filled(self.sections + 1), filled(self.sections + 1, self.sections)
        self.before, self.segment = filled(self.sections + 1), 0
        self.height[self.sections] = NONE
        # A tree over the unplaced: each node has its best rank, latest start, earliest end and best leaf.
        self.width = 1 << count.bit_length()
        tree = np.full((2 * self.width, 4), [NONE, -1, NONE, 0], dtype=np.int64)
        leaves = np.arange(self.width, self.width + count)
        tree[self.width : self.width + count] = np.column_stack(
            [nearby, starts[nearby], ends[nearby], leaves]
        )
        self.tree, self.stack = tree.ravel().data, filled(128)
        with cython.nogil:
            for node in range(self.width - 1, 0, -1):
                self.refresh(node)

    def run(self, budget: int) -> bool:
        """Places buffers for about `budget` of work. True once all are placed."""
        limit = self.work + budget
        with cython.nogil:
            while self.unplaced and self.work < limit:
                self.step()
        return self.unplaced == 0

    def step(self) -> None:
        """Places a buffer, or joins two segments. All to the left of `segment` goes downhill toward it."""
        start = self.segment
        while self.height[self.after[start]] < self.height[start]:  # The wall past the last section ends it.
            start = self.after[start]
        end, height = self.after[start], self.height[start]
        leaf = self.best_within(start, end)
        if leaf:
            buffer, first, past = self.tree[4 * leaf], self.tree[4 * leaf + 1], self.tree[4 * leaf + 2]
            self.remove(leaf)
            self.offsets[buffer] = aligned(height, self.base, self.alignments[buffer])
            if start < first:
                self.link(start, first)
            self.link(first, past)
            if past < end:
                self.link(past, end)
                self.height[past] = height
            self.height[first] = self.offsets[buffer] + self.sizes[buffer]
        else:
            self.height[start] = min(self.height[self.before[start]] if start else NONE, self.height[end])
        self.segment = self.before[start] if start else 0
        self.join_if_level(end)
        self.join_if_level(start)

    def link(self, start: int, end: int) -> None:
        self.after[start], self.before[end] = end, start

    def join_if_level(self, border: int) -> None:
        if 0 < border < self.sections and self.height[self.before[border]] == self.height[border]:
            self.link(self.before[border], self.after[border])

    def best_within(self, start: int, end: int) -> int:
        """The leaf of the best unplaced buffer inside these sections, or 0."""
        best, found = NONE, 0
        self.stack[0], depth = 1, 1
        while depth:
            depth -= 1
            self.work += 1
            node = self.stack[depth]
            at = 4 * node
            if self.tree[at] >= best or self.tree[at + 1] < start or self.tree[at + 2] > end:
                continue
            leaf = self.tree[at + 3]
            if self.tree[4 * leaf + 1] >= start and self.tree[4 * leaf + 2] <= end:
                best, found = self.tree[at], leaf
            else:
                better = 2 * node + (1 if self.tree[8 * node + 4] < self.tree[8 * node] else 0)
                self.stack[depth], self.stack[depth + 1] = better ^ 1, better
                depth += 2
        return found

    def remove(self, leaf: int) -> None:
        self.tree[4 * leaf], self.tree[4 * leaf + 1], self.tree[4 * leaf + 2] = NONE, -1, NONE
        self.unplaced -= 1
        node = leaf >> 1
        while node:
            self.refresh(node)
            self.work += 1
            node >>= 1

    def refresh(self, node: int) -> None:
        at, left, right = 4 * node, 8 * node, 8 * node + 4
        better = left if self.tree[left] < self.tree[right] else right
        self.tree[at], self.tree[at + 3] = self.tree[better], self.tree[better + 3]
        self.tree[at + 1] = max(self.tree[left + 1], self.tree[right + 1])
        self.tree[at + 2] = min(self.tree[left + 2], self.tree[right + 2])
