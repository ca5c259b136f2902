"""The valley search: whether buffers fit a capacity, decided by backjumping, nogoods and restarts."""

from allocator.kernels.arrays import IntArray, ints
from allocator.kernels.valley_choice import Chooser
from allocator.kernels.valley_skyline import Skyline
from allocator.kernels.valley_tables import ValleyTables

try:
    import cython
except ImportError:
    from allocator.kernels import uncompiled as cython  # type: ignore[no-redef]

LONGEST_RUN = 512
"""Caps the Luby sequence, and so the memory for nogoods, which are dropped only between runs."""


class ValleySearch:
    """Repacks, one after another, the independent stretches of time that exceed a capacity.

    `offsets` are valid at all times. The search ends when they `fit`, or when it is `exhausted`.
    """

    def __init__(self, tables: ValleyTables, seed: int) -> None:
        self.tables, self.skyline = tables, Skyline(tables)
        self.chooser = Chooser(tables, self.skyline, seed)
        self.fits = self.exhausted = self.failed = False
        self.capacity = self.failures_left = self.placements = 0
        self.luby_index = self.luby = 1

    def aim(self, capacity: int, offsets: IntArray) -> None:
        """Starts over from valid offsets, keeping only its sense of where the trouble lies."""
        self.capacity, self.offsets = capacity, ints(offsets)
        self.fits = self.exhausted = self.failed = False
        if self.chooser.k[12]:
            self.chooser.hint[:] = self.offsets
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
                self.placements += 1
                self.failed = not self.skyline.place(self.chooser.choose())

    def recover(self) -> None:
        buffer = self.skyline.retreat()
        if buffer < 0:
            self.exhausted = True
            return
        self.failures_left -= 1
        self.chooser.note_failure(buffer)
        self.failed = not self.skyline.refute(buffer)

    def restart(self) -> None:
        """Runs last 1, 1, 2, 1, 1, 2, 4, ... units (Luby, Sinclair and Zuckerman, 1993)."""
        if self.luby_index & -self.luby_index == self.luby or self.luby == LONGEST_RUN:
            self.luby_index, self.luby = self.luby_index + 1, 1
        else:
            self.luby *= 2
        self.failures_left = cython.cast(cython.long, self.chooser.k[9]) * self.luby
        self.skyline.unplace(cython.cast(cython.long, self.chooser.k[10]) * self.luby)
        self.chooser.reshuffle()

    def close_stretch(self) -> None:
        for buffer in range(self.skyline.start, self.skyline.end):
            self.offsets[buffer] = self.skyline.low[buffer]
        self.open_stretch(self.skyline.end)

    def open_stretch(self, start: int) -> None:
        """Begins on the next stretch that does not fit yet."""
        while start < self.tables.buffers:
            end = self.tables.stretch_end(start)
            for buffer in range(start, end):
                if self.offsets[buffer] + self.tables.size[buffer] > self.capacity:
                    self.exhausted = not self.skyline.begin(start, end, self.capacity)
                    self.chooser.begin()
                    self.luby_index = self.luby = 1
                    self.failures_left = cython.cast(cython.long, self.chooser.k[9])
                    return
            start = end
        self.fits = True
