"""Finds rectangles of time and addresses that overlap, by walking through time with the bytes in use.

It shares no code with the solvers' kernels.
"""

import cython
import numpy as np

from allocator.problem.columns import IntArray

NOTHING = -1


class Sweep:
    """A sweep over some rectangles, none of which may be empty.

    Each address at which one begins is a *slot*, numbered upward from 1. Slot 0 is always in use, by nothing.
    The rectangles in use never overlap, so a new one can meet only those of the nearest slots in use.
    `below` and `above` link those slots, and a node of the binary tree `used` says whether one is under it.
    """

    def __init__(
        self, chosen: IntArray, starts: IntArray, ends: IntArray, lows: IntArray, highs: IntArray
    ) -> None:
        self.count, self.starts, self.ends = len(chosen), starts.data, ends.data
        self.lows, self.highs = lows.data, highs.data
        slots = np.zeros(len(lows), dtype=np.int32)
        by_low = chosen[np.argsort(lows[chosen])]
        slots[by_low] = (np.diff(lows[by_low], prepend=-1) > 0).cumsum(dtype=np.int32)
        self.slots, self.width = slots.data, 1 << int(slots.max(initial=0)).bit_length()
        self.opening = chosen[np.argsort(starts[chosen], kind="stable")].data
        self.closing = chosen[np.argsort(ends[chosen])].data
        self.holder = np.full(self.width, NOTHING, dtype=np.int64).data
        self.below = np.zeros(self.width, dtype=np.int64).data
        self.above = np.zeros(self.width, dtype=np.int64).data
        self.used = np.zeros(2 * self.width, dtype=np.uint8).data
        self.opened = self.closed = 0
        self.occupant = self.intruder = NOTHING
        self.link(0, 0)

    def run(self, budget: int) -> bool:
        """Opens up to `budget` more rectangles, and says whether it stopped at an overlap.

        `intruder` is then the rectangle that it left out, and `occupant` the lowest in its way.
        """
        last = min(self.opened + budget, self.count)
        self.occupant = NOTHING
        with cython.nogil:
            while self.opened < last and self.occupant == NOTHING:
                self.intruder = self.opening[self.opened]
                # This ends at the intruder itself, if not before.
                while self.ends[self.closing[self.closed]] <= self.starts[self.intruder]:
                    self.close(self.closing[self.closed])
                    self.closed += 1
                self.open(self.intruder)
                self.opened += 1
        return self.occupant != NOTHING

    def open(self, rectangle: int) -> None:
        slot = self.slots[rectangle]
        below = self.nearest_below(slot)
        above = self.above[below]
        if below and self.highs[self.holder[below]] > self.lows[rectangle]:
            self.occupant = self.holder[below]
        elif above and self.lows[self.holder[above]] < self.highs[rectangle]:
            self.occupant = self.holder[above]
        else:
            self.holder[slot] = rectangle
            self.link(below, slot)

    def nearest_below(self, slot: int) -> int:
        """The highest slot in use below this one. The climb ends since slot 0 is in use."""
        node = self.width + slot
        while not (node & 1) & self.used[node - 1]:
            node >>= 1
        node -= 1
        while node < self.width:
            node = 2 * node + self.used[2 * node + 1]
        return node - self.width

    def link(self, below: int, slot: int) -> None:
        above = self.above[below]
        self.below[slot], self.above[slot] = below, above
        self.above[below] = self.below[above] = slot
        node = self.width + slot
        while node and not self.used[node]:
            self.used[node] = 1
            node >>= 1

    def close(self, rectangle: int) -> None:
        slot = self.slots[rectangle]
        if self.holder[slot] != rectangle:  # It was left out.
            return
        self.above[self.below[slot]] = self.above[slot]
        self.below[self.above[slot]] = self.below[slot]
        node = self.width + slot
        self.used[node] = 0
        while not self.used[node ^ 1]:  # This climb too ends beside an ancestor of slot 0.
            node >>= 1
            self.used[node] = 0
