"""Branch and bound: whether buffers fit a capacity, decided by backjumping, nogoods and restarts."""

import cython

from allocator.native.arrays import IntArray, filled, ints
from allocator.packing.exact.branching import BranchingRule
from allocator.packing.exact.state import SearchState
from allocator.packing.exact.tables import SearchTables

# A restart of strength 1 undoes these placements, forgets saved offsets in these sections to each side
# of the last failure, and then allows these failures.
PLACEMENTS, SECTIONS, FAILURES = 100, 64, 100

STRONGEST = 256
"""The greatest strength of a restart. It limits the memory for nogoods, which only restarts drop."""


class BranchAndBound:
    """Repacks, one after another, the independent stretches of time that exceed a capacity.

    Once aimed, its `offsets` are valid at all times. It ends when it `fits`, or is `exhausted`.
    """

    def __init__(self, tables: SearchTables, seed: int) -> None:
        self.tables, self.state = tables, SearchState(tables)
        self.rule = BranchingRule(tables, self.state, seed)
        self.offsets, self.capacity = filled(0), -1
        self.fits = self.exhausted = self.failed = False
        self.failures_left = self.deepest = 0
        self.cycle = self.strength = 1

    def aim(self, capacity: int, offsets: IntArray) -> None:
        """Starts over from valid offsets, keeping only the branching rule's activities and saved offsets."""
        self.capacity, self.offsets = capacity, ints(offsets)
        self.fits = self.exhausted = self.failed = False
        self.open_stretch(0)

    def run(self, budget: int) -> int:
        """Goes on for about this many steps, and returns how many it took."""
        before = self.steps()
        self.state.make_room()
        with cython.nogil:
            self.advance(before + budget)
        return self.steps() - before

    def steps(self) -> int:
        return self.state.steps + self.state.nogoods.steps + self.rule.steps

    def advance(self, until: int) -> None:
        # Each turn adds to the steps, but for the closing of the last stretch.
        while not (self.fits or self.exhausted) and self.steps() < until and self.state.has_room():
            if self.failed:
                self.recover()
            elif self.state.placed == self.state.end - self.state.start:
                self.close_stretch()
            elif self.failures_left <= 0:
                self.restart()
            else:
                self.failed = not self.state.place(self.rule.choose())

    def recover(self) -> None:
        self.failures_left -= 1
        if self.state.overfull >= 0:
            self.rule.bump_activity(self.state.overfull)
            self.state.overfull = -1
        buffer = self.state.retreat()
        if buffer < 0:
            self.exhausted = True
        else:
            self.failed = not self.state.refute(buffer)

    def restart(self) -> None:
        """Undoes some placements. Strengths follow Luby's sequence, and begin again after clear progress."""
        if self.state.placed > self.deepest + PLACEMENTS // 2:
            self.deepest = self.state.placed
            self.cycle = self.strength = 1
        elif self.strength == min(self.cycle & -self.cycle, STRONGEST):
            self.cycle, self.strength = self.cycle + 1, 1
        else:
            self.strength *= 2
        self.state.unplace(PLACEMENTS * self.strength)
        self.begin_run()

    def begin_run(self) -> None:
        self.rule.reshuffle(SECTIONS * self.strength)
        self.failures_left = FAILURES * self.strength

    def close_stretch(self) -> None:
        for buffer in range(self.state.start, self.state.end):
            self.offsets[buffer] = self.state.low[buffer]
        self.open_stretch(self.state.end)

    def open_stretch(self, start: int) -> None:
        """Begins on the first stretch from this buffer on that does not fit yet."""
        while start < self.tables.buffers:
            end = self.tables.stretch_end(start)
            if self.sticks_out(start, end):
                self.exhausted = not self.state.begin(start, end, self.capacity)
                self.deepest, self.cycle, self.strength = 0, 1, 1
                self.rule.focus_on_least_slack()
                self.begin_run()
                return
            start = end
        self.fits = True

    def sticks_out(self, start: int, end: int) -> bool:
        for buffer in range(start, end):
            if self.offsets[buffer] + self.tables.size[buffer] > self.capacity:
                return True
        return False
