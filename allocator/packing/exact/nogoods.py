"""Nogood learning for the branch and bound.

A *claim* says that a buffer lies at or above a level. A *nogood* is a set of claims that no plan
within the capacity satisfies, wherever the other buffers lie.
"""

import numpy as np

from allocator.native.arrays import Ints, filled
from allocator.packing.exact.tables import SearchTables

# A stored nogood is these words, then a buffer and a level for each claim, then the edge of each cause.
NEXT, WATCHED_LEVEL, CLAIMS, CAUSES, HEADER = 0, 1, 2, 3, 4

RECENT_WORDS = 1 << 17
"""How many words of the latest nogoods are watched. Older ones cost more to watch than they save."""


def doubled(words: Ints) -> Ints:
    larger = np.empty(2 * len(words), dtype=np.int64)
    larger[: len(words)] = words
    return larger.data


class Nogoods:
    """The stored nogoods, and the *draft*: the one that explains the current failure.

    Each stored nogood watches one claim that is not yet forced, and is looked at only when it is.
    """

    def __init__(self, tables: SearchTables, low: Ints) -> None:
        self.tables, self.low = tables, low
        self.draft, self.drafted, self.draft_size = filled(tables.buffers), filled(tables.buffers), 0
        self.first_watcher = filled(tables.buffers, -1)
        self.longest = HEADER + 3 * tables.buffers
        self.words = np.empty(RECENT_WORDS + self.longest, dtype=np.int64).data
        self.used = self.steps = 0

    def has_room(self) -> bool:
        return self.used + self.longest <= len(self.words)

    def make_room(self) -> None:
        if not self.has_room():
            self.words = doubled(self.words)

    def is_full(self) -> bool:
        return self.used > 8 * RECENT_WORDS

    def forget(self, start: int, end: int) -> None:
        """Drops everything, given that it concerns only the buffers `start:end`."""
        self.used = self.draft_size = 0
        for buffer in range(start, end):
            self.first_watcher[buffer] = -1
            self.draft[buffer] = 0

    def claim(self, buffer: int, level: int) -> None:
        """Adds to the draft, at the lowest level that alignment and pins make equivalent."""
        if level <= self.draft[buffer]:
            return
        if self.tables.restricted[buffer]:
            level = self.tables.allowed_up_to(buffer, level - 1) + 1
            self.steps += (self.tables.holes_at[buffer + 1] - self.tables.holes_at[buffer]) >> 1
            if level <= 0:
                return
        if not self.draft[buffer]:
            self.drafted[self.draft_size] = buffer
            self.draft_size += 1
        self.draft[buffer] = level

    def store(self, placed: int) -> int:
        """Stores the draft, just after a placement that it depends on was undone.

        Its *causes* come first: the claims that only this placement forced, all on neighbours.
        """
        nogood = self.used
        at = nogood + HEADER
        edges_at = at + 2 * self.draft_size
        self.used = edges_at
        for edge in range(self.tables.edges_at[placed], self.tables.edges_at[placed + 1]):
            buffer = self.tables.neighbour[edge]
            if self.draft[buffer] > self.low[buffer]:
                self.words[self.used] = edge
                self.used += 1
                at = self.move_claim(buffer, at)
        for index in range(self.draft_size):
            if self.draft[self.drafted[index]]:
                at = self.move_claim(self.drafted[index], at)
        self.words[nogood + CLAIMS] = self.draft_size
        self.words[nogood + CAUSES] = self.used - edges_at
        self.steps += 2 * self.draft_size
        self.draft_size = 0
        self.watch(nogood, nogood + HEADER)
        return nogood

    def move_claim(self, buffer: int, at: int) -> int:
        self.words[at] = buffer
        self.words[at + 1] = self.draft[buffer]
        self.draft[buffer] = 0
        return at + 2

    def edges_of(self, nogood: int) -> int:
        return nogood + HEADER + 2 * self.words[nogood + CLAIMS]

    def escape(self, nogood: int) -> int:
        """The lowest offset at which the buffer whose placement failed lies above one of the causes."""
        at = self.edges_of(nogood)
        lowest = -1
        for index in range(at, at + self.words[nogood + CAUSES]):
            edge = self.words[index]
            offset = self.low[self.tables.neighbour[edge]] + self.tables.below[edge]
            if lowest < 0 or offset < lowest:
                lowest = offset
        return lowest

    def resolve(self, buffer: int, nogood: int) -> None:
        """Replaces the draft's claim on a buffer by the reasons why it had to escape this nogood.

        Below all the causes it would force them all, so it lies above one.
        """
        level = self.draft[buffer]
        self.withdraw(buffer)
        edges_at, causes = self.edges_of(nogood), self.words[nogood + CAUSES]
        for index in range(self.words[nogood + CLAIMS]):
            at = nogood + HEADER + 2 * index
            if index < causes:
                edge = self.words[edges_at + index]
                self.claim(self.words[at], level - self.tables.below[edge])
                self.claim(buffer, self.words[at + 1] - self.tables.above[edge])
            else:
                self.claim(self.words[at], self.words[at + 1])
        self.steps += 2 * self.words[nogood + CLAIMS]

    def withdraw(self, buffer: int) -> None:
        self.draft[buffer] = 0
        self.draft_size -= 1
        for index in range(self.draft_size):
            if self.drafted[index] == buffer:
                self.drafted[index] = self.drafted[self.draft_size]
                return

    def watch(self, nogood: int, at: int) -> None:
        buffer = self.words[at]
        self.words[nogood + WATCHED_LEVEL] = self.words[at + 1]
        self.words[nogood + NEXT] = self.first_watcher[buffer]
        self.first_watcher[buffer] = nogood

    def allow(self, buffer: int) -> bool:
        """Whether every nogood survives this buffer's rise. If not, the one that fails is the draft."""
        previous, nogood = -1, self.first_watcher[buffer]
        while nogood >= 0:  # A nogood that moves joins another buffer's list, so this one only shortens.
            self.steps += 2
            following = self.words[nogood + NEXT]
            if nogood + RECENT_WORDS >= self.used:
                if self.words[nogood + WATCHED_LEVEL] > self.low[buffer]:
                    previous, nogood = nogood, following
                    continue
                if not self.watch_another(nogood):
                    return False
            if previous < 0:
                self.first_watcher[buffer] = following
            else:
                self.words[previous + NEXT] = following
            nogood = following
        return True

    def watch_another(self, nogood: int) -> bool:
        for at in range(nogood + HEADER, self.edges_of(nogood), 2):
            self.steps += 1
            if self.low[self.words[at]] < self.words[at + 1]:
                self.watch(nogood, at)
                return True
        for at in range(nogood + HEADER, self.edges_of(nogood), 2):
            self.claim(self.words[at], self.words[at + 1])
        return False
