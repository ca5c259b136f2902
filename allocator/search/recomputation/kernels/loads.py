"""The load at each place of a sequence, and what a set of changes would do to its excess over a limit.

Places are grouped in blocks, each with its highest load and an amount that is added to all of its own.
So a long range costs one step for each block, unless the block is over the limit.
"""

import numpy as np

from allocator.native.arrays import IntArray, filled

BLOCK_BITS = 5
BLOCK = 32
VACANT = 1 << 42
"""What is taken off the load of a place where nothing runs, so that it is never over a limit."""


class Loads:
    def __init__(self, most_places: int) -> None:
        blocks = (most_places >> BLOCK_BITS) + 1
        self.load, self.lift, self.top = filled(blocks * BLOCK), filled(blocks), filled(blocks)
        # The pending changes, as the jumps between one place and the next.
        self.jump, self.is_edge = filled(blocks * BLOCK), filled(blocks * BLOCK)
        self.edges = filled(blocks * BLOCK)
        self.edge_count = self.blocks = self.limit = self.excess = self.steps = 0

    def at_runs(self) -> IntArray:
        """The loads of the places that are not vacant."""
        loads = np.asarray(self.load[: self.blocks * BLOCK]) + np.repeat(self.lift[: self.blocks], BLOCK)
        occupied: IntArray = loads[loads > -VACANT // 2]
        return occupied

    def change(self, low: int, high: int, amount: int) -> None:
        """Adds to the pending change of the places `[low, high)`."""
        self.add_jump(low, amount)
        self.add_jump(high, -amount)

    def add_jump(self, place: int, amount: int) -> None:
        self.jump[place] += amount
        if not self.is_edge[place]:
            self.is_edge[place] = 1
            self.edges[self.edge_count] = place
            self.edge_count += 1

    def discard(self) -> None:
        for index in range(self.edge_count):
            self.jump[self.edges[index]] = 0
            self.is_edge[self.edges[index]] = 0
        self.edge_count = 0

    def rebuild(self, places: int) -> None:
        """Makes the loads what the pending changes give on so many vacant places."""
        self.blocks, load = (places >> BLOCK_BITS) + 1, -VACANT
        for place in range(self.blocks * BLOCK):
            load += self.jump[place]
            self.load[place] = load
        for block in range(self.blocks):
            self.lift[block] = 0
            self.find_top(block)
        self.discard()
        self.set_limit(self.limit)

    def set_limit(self, limit: int) -> None:
        self.limit, self.excess = limit, 0
        for place in range(self.blocks * BLOCK):
            self.excess += max(self.load[place] + self.lift[place >> BLOCK_BITS] - limit, 0)
        self.steps += self.blocks * BLOCK // 4

    def find_top(self, block: int) -> None:
        top = self.load[block * BLOCK]
        for place in range(block * BLOCK + 1, (block + 1) * BLOCK):
            top = max(top, self.load[place])
        self.top[block] = top
        self.steps += BLOCK // 4

    def peak(self) -> int:
        peak = 0
        for block in range(self.blocks):
            peak = max(peak, self.top[block] + self.lift[block])
        self.steps += self.blocks // 2
        return peak

    def sort_edges(self) -> None:
        """Sorts the edges by insertion, since they are few, and drops those whose jumps have cancelled."""
        kept = 0
        for index in range(self.edge_count):
            place = self.edges[index]
            if not self.jump[place]:
                self.is_edge[place] = 0
                continue
            at = kept
            while at and self.edges[at - 1] > place:
                self.edges[at] = self.edges[at - 1]
                at -= 1
            self.edges[at] = place
            self.steps += 2 + (kept - at) // 2
            kept += 1
        self.edge_count = kept

    def rise(self, most: float) -> int:
        """How much the pending changes add to the excess. Once that is over `most`, it stops counting."""
        self.sort_edges()
        rise = 0
        for growing in range(2):  # What falls comes first, so that the sum then only grows.
            amount = 0
            for index in range(self.edge_count - 1):
                amount += self.jump[self.edges[index]]
                if growing and rise > most:
                    return rise
                if amount > 0 if growing else amount < 0 and self.excess > 0:
                    rise += self.rise_of(self.edges[index], self.edges[index + 1], amount, most - rise)
        return rise

    def rise_of(self, low: int, high: int, amount: int, most: float) -> int:
        rise = 0
        for block in range(low >> BLOCK_BITS, ((high - 1) >> BLOCK_BITS) + 1):
            room = self.limit - self.lift[block]
            self.steps += 1
            if self.top[block] + max(amount, 0) <= room:
                continue
            first, end = max(low, block * BLOCK), min(high, (block + 1) * BLOCK)
            for place in range(first, end):
                rise += max(self.load[place] + amount - room, 0) - max(self.load[place] - room, 0)
            self.steps += (end - first) // 2
            if amount > 0 and rise > most:
                break
        return rise

    def commit(self, rise: int) -> None:
        """Makes the pending changes, which `rise` has weighed."""
        amount, stale = 0, -1
        for index in range(self.edge_count - 1):
            low, high = self.edges[index], self.edges[index + 1]
            amount += self.jump[low]
            if not amount:
                continue
            for block in range(low >> BLOCK_BITS, ((high - 1) >> BLOCK_BITS) + 1):
                first, end = max(low, block * BLOCK), min(high, (block + 1) * BLOCK)
                self.steps += 1
                if end - first == BLOCK:
                    self.lift[block] += amount
                    continue
                if stale >= 0 and stale != block:
                    self.find_top(stale)
                stale = block
                for place in range(first, end):
                    self.load[place] += amount
        if stale >= 0:
            self.find_top(stale)
        self.excess += rise
        self.discard()
