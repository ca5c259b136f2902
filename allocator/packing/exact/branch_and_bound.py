"""Branch and bound: whether buffers fit a capacity, decided by backjumping, nogoods and restarts."""

import cython

from allocator.native.arrays import IntArray, filled, ints
from allocator.packing.exact.branching import BranchingRule
from allocator.packing.exact.state import SearchState
from allocator.packing.exact.tables import SearchTables

# A restart of strength 1 undoes these placements, breaks habits in these sections to each side of the
# trouble, and then allows these failures.
PLACEMENTS, SECTIONS, FAILURES = 100, 64, 100

STRONGEST = 256
"""This limits the memory for nogoods, which are dropped only at restarts."""


class BranchAndBound:
    """Repacks, one after another, the independent stretches of time that exceed a capacity.

    Once aimed, its `offsets` are valid at all times. It ends when it `fits`, or is `exhausted`.
    """

    def __init__(self, tables: SearchTables, seed: int) -> None:
        self.tables, self.skyline = tables, SearchState(tables)
        self.chooser = BranchingRule(tables, self.skyline, seed)
        self.offsets, self.capacity = filled(0), -1
        self.fits = self.exhausted = self.failed = False
        self.failures_left = self.deepest = 0
        self.cycle = self.strength = 1

    def aim(self, capacity: int, offsets: IntArray) -> None:
        """Starts over from valid offsets, keeping only its habits and its sense of where the trouble lies."""
        self.capacity, self.offsets = capacity, ints(offsets)
        self.fits = self.exhausted = self.failed = False
        self.open_stretch(0)

    def run(self, budget: int) -> int:
        """Goes on for about this many steps, and returns how many it took."""
        before = self.steps()
        self.skyline.make_room()
        with cython.nogil:
            self.advance(before + budget)
        return self.steps() - before

    def steps(self) -> int:
        return self.skyline.steps + self.skyline.nogoods.steps + self.chooser.steps

    def advance(self, until: int) -> None:
        while not (self.fits or self.exhausted) and self.steps() < until and self.skyline.has_room():
            if self.failed:
                self.recover()
            elif self.skyline.placed == self.skyline.end - self.skyline.start:
                self.close_stretch()
            elif self.failures_left <= 0:
                self.restart()
            else:
                self.failed = not self.skyline.place(self.chooser.choose())

    def recover(self) -> None:
        self.failures_left -= 1
        if self.skyline.overfull >= 0:
            self.chooser.note_trouble(self.skyline.overfull)
            self.skyline.overfull = -1
        buffer = self.skyline.retreat()
        if buffer < 0:
            self.exhausted = True
        else:
            self.failed = not self.skyline.refute(buffer)

    def restart(self) -> None:
        """Strengths run 1, 1, 2, 1, 1, 2, 4, ... (Luby's sequence), and begin again after clear progress."""
        if self.skyline.placed > self.deepest + PLACEMENTS // 2:
            self.deepest = self.skyline.placed
            self.cycle = self.strength = 1
        elif self.strength == min(self.cycle & -self.cycle, STRONGEST):
            self.cycle, self.strength = self.cycle + 1, 1
        else:
            self.strength *= 2
        self.skyline.unplace(PLACEMENTS * self.strength)
        self.begin_run()

    def begin_run(self) -> None:
        self.chooser.reshuffle(SECTIONS * self.strength)
        self.failures_left = FAILURES * self.strength

    def close_stretch(self) -> None:
        for buffer in range(self.skyline.start, self.skyline.end):
            self.offsets[buffer] = self.skyline.low[buffer]
        self.open_stretch(self.skyline.end)

    def open_stretch(self, start: int) -> None:
        """Begins on the first stretch from this buffer on that does not fit yet."""
        while start < self.tables.buffers:
            end = self.tables.stretch_end(start)
            if self.sticks_out(start, end):
                self.exhausted = not self.skyline.begin(start, end, self.capacity)
                self.deepest, self.cycle, self.strength = 0, 1, 1
                self.chooser.focus_on_tightest()
                self.begin_run()
                return
            start = end
        self.fits = True

    def sticks_out(self, start: int, end: int) -> bool:
        for buffer in range(start, end):
            if self.offsets[buffer] + self.tables.size[buffer] > self.capacity:
                return True
        return False
