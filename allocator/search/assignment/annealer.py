"""Simulated annealing over the pools and offsets of live ranges, within a limit on each pool's size."""

from collections.abc import Sequence

import cython
import numpy as np
from numpy.typing import NDArray

from allocator.native.arrays import IntArray, filled, ints
from allocator.native.rng import Rng
from allocator.packing.separations.lists import Obstacles, Separations, aligned

MOST_EVICTED = 5
BARRED = 1e300


class PoolAnnealer:
    """An annealer whose move puts one buffer somewhere, and those in its way wherever is then cheapest.

    `costs` has a row for each buffer: a figure for each pool, infinite if it may not lie there, and
    then one for lying nowhere, which counts as the last pool. A limit of -1 says that a pool has
    room for everything, so that its offsets can wait.
    """

    def __init__(
        self,
        separations: Separations,
        costs: NDArray[np.float64],
        sizes: IntArray,
        alignments: IntArray,
        bases: Sequence[int],
        pins: IntArray,
        seed: int,
    ) -> None:
        self.separations, self.obstacles = separations, Obstacles(separations.most_neighbours, 0)
        self.count, self.nowhere, self.rng = len(sizes), len(bases), Rng(seed)
        self.costs, self.sizes, self.alignments = costs.flatten().data, ints(sizes), ints(alignments)
        self.bases, self.pins = ints(bases), ints(pins)
        self.pools = self.offsets = self.limits = filled(0)
        self.near = filled(separations.most_neighbours + 1)
        self.moved = filled(MOST_EVICTED + 1)
        self.old_pool, self.old_offset = filled(MOST_EVICTED + 1), filled(MOST_EVICTED + 1)
        self.thresholds = (-np.log((np.arange(256) + 0.5) / 256)).data
        self.changes = self.nearby = self.cursor = self.work = self.unplaced = 0

    def start_from(self, pools: IntArray, offsets: IntArray, limits: Sequence[int]) -> None:
        """Takes a starting point, and moves the unpinned buffers that stick out of their pools."""
        self.pools, self.offsets, self.limits = ints(pools), ints(offsets), ints([*limits, -1])
        self.unplaced = int((pools == self.nowhere).sum())
        with cython.nogil:
            for buffer in range(self.count):
                limit = self.limits[self.pools[buffer]]
                if 0 <= limit < self.offsets[buffer] + self.sizes[buffer] and self.pins[buffer] < 0:
                    self.put(buffer, self.nowhere, 0)
            for buffer in range(self.count):
                if self.pools[buffer] == self.nowhere:
                    self.settle(buffer)

    def anneal(self, budget: int, temperature: float) -> None:
        end = self.work + budget
        with cython.nogil:
            while self.work < end:
                self.work += 4
                self.cursor = self.cursor + 1 if self.cursor + 1 < self.count else 0
                pool = self.rng.below(self.nowhere)
                if self.pins[self.cursor] < 0 and self.cost(self.cursor, pool) < BARRED:
                    self.try_move(self.cursor, pool, temperature * self.thresholds[self.rng.below(256)])

    def cost(self, buffer: int, pool: int) -> float:
        return self.costs[buffer * (self.nowhere + 1) + pool]

    def put(self, buffer: int, pool: int, offset: int) -> None:
        self.unplaced += (pool == self.nowhere) - (self.pools[buffer] == self.nowhere)
        self.pools[buffer], self.offsets[buffer] = pool, offset

    def change(self, buffer: int, pool: int, offset: int) -> None:
        self.moved[self.changes] = buffer
        self.old_pool[self.changes], self.old_offset[self.changes] = self.pools[buffer], self.offsets[buffer]
        self.changes += 1
        self.put(buffer, pool, offset)

    def try_move(self, buffer: int, pool: int, allowance: float) -> None:
        rise = self.cost(buffer, pool) - self.cost(buffer, self.pools[buffer])
        if rise > allowance:
            return
        self.changes = self.nearby = 0
        offset = 0 if self.limits[pool] < 0 else self.some_offset(buffer, pool)
        if offset < 0 or not self.keep_those_in_the_way(offset):
            return
        self.change(buffer, pool, offset)
        for index in range(self.nearby):
            self.change(self.separations.other[self.near[index]], self.nowhere, 0)
        for index in range(1, self.changes):
            evicted = self.moved[index]
            self.settle(evicted)
            rise += self.cost(evicted, self.pools[evicted]) - self.cost(evicted, pool)
            if rise > allowance:
                for undone in range(self.changes):
                    self.put(self.moved[undone], self.old_pool[undone], self.old_offset[undone])
                return

    def some_offset(self, buffer: int, pool: int) -> int:
        """A random offset beside a neighbour or an end of the pool, or -1. It fills `near`."""
        first, last = self.separations.first[buffer], self.separations.first[buffer + 1]
        for entry in range(first, last):
            self.near[self.nearby] = entry
            self.nearby += self.pools[self.separations.other[entry]] == pool
        self.work += 8 + last - first
        highest = self.limits[pool] - self.sizes[buffer]
        alignment = self.alignments[pool * self.count + buffer]
        choice, above, below = self.rng.below(self.nearby + 1), 0, highest
        if choice < self.nearby:
            entry = self.near[choice]
            at = self.offsets[self.separations.other[entry]]
            above, below = max(at + self.separations.high[entry], 0), at + self.separations.low[entry] - 1
        offset = aligned(above, self.bases[pool], alignment)
        if below >= 0 and self.rng.below(2):
            offset = below - (self.bases[pool] + below) % alignment
        return offset if offset <= highest else -1

    def keep_those_in_the_way(self, offset: int) -> bool:
        """Narrows `near` to one entry for each buffer in the way. False if they cannot all be evicted."""
        kept = 0
        for index in range(self.nearby):
            entry = self.near[index]
            other = self.separations.other[entry]
            if self.separations.low[entry] <= offset - self.offsets[other] < self.separations.high[entry]:
                if self.pins[other] >= 0 or kept == MOST_EVICTED:
                    return False
                earlier = 0
                while earlier < kept and self.separations.other[self.near[earlier]] != other:
                    earlier += 1
                self.near[earlier] = entry
                kept += earlier == kept
        self.nearby = kept
        return True

    def settle(self, buffer: int) -> None:
        """Moves a buffer from nowhere to the cheapest pool that has room for it."""
        for pool in range(self.nowhere):
            if self.cost(buffer, pool) < self.cost(buffer, self.pools[buffer]):
                offset = 0 if self.limits[pool] < 0 else self.lowest(buffer, pool)
                if self.limits[pool] < 0 or offset + self.sizes[buffer] <= self.limits[pool]:
                    self.put(buffer, pool, offset)

    def lowest(self, buffer: int, pool: int) -> int:
        first, last = self.separations.first[buffer], self.separations.first[buffer + 1]
        self.obstacles.clear()
        self.obstacles.base = self.bases[pool]
        for entry in range(first, last):
            other = self.separations.other[entry]
            if self.pools[other] == pool:
                at = self.offsets[other]
                self.obstacles.add(at + self.separations.low[entry], at + self.separations.high[entry])
        self.work += 8 + 2 * (last - first)
        alignment = self.alignments[pool * self.count + buffer]
        return self.obstacles.lowest(aligned(0, self.bases[pool], alignment), alignment)
