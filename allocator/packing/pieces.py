"""A packing's live ranges as rectangles, on the shortest time axis that keeps who meets whom."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.problem.holdings import holdings


@dataclass(frozen=True, eq=False)
class Pieces:
    """Rectangles: `owners[i]` holds its bytes `[lows[i], highs[i])` in sections `[starts[i], ends[i])`.

    A buffer has one piece unless it has gaps or no live range. Pieces are sorted by owner, then time.
    """

    owners: IntArray
    starts: IntArray
    ends: IntArray
    lows: IntArray
    highs: IntArray

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, which: IntArray | slice) -> "Pieces":
        return Pieces(
            self.owners[which], self.starts[which], self.ends[which], self.lows[which], self.highs[which]
        )

    @cached_property
    def sections(self) -> int:
        return int(self.ends.max(initial=0))

    @cached_property
    def rows(self) -> IntArray:
        """Each piece's start, end, low and high, as kernels read them."""
        return np.column_stack([self.starts, self.ends, self.lows, self.highs])

    def loads(self, weights: IntArray) -> IntArray:
        """For each section, the total weight of the pieces in it."""
        changes = np.zeros(self.sections + 1, dtype=np.int64)
        np.add.at(changes, self.starts, weights)
        np.subtract.at(changes, self.ends, weights)
        return changes[:-1].cumsum()

    def count_pairs(self) -> int:
        """How many pairs are live together."""
        return int(self._later_meetings[1].sum())

    def pairs(self) -> tuple[IntArray, IntArray]:
        """The pairs that are live together. Count them first: they grow with the square."""
        by_start, counts = self._later_meetings
        earlier = np.repeat(np.arange(len(self)), counts)
        later = earlier + 1 + np.arange(len(earlier)) - np.repeat(counts.cumsum() - counts, counts)
        return by_start[earlier], by_start[later]

    @cached_property
    def _later_meetings(self) -> tuple[IntArray, IntArray]:
        by_start = np.argsort(self.starts, kind="stable")
        reach = np.searchsorted(self.starts[by_start], self.ends[by_start])
        return by_start, reach - np.arange(1, len(self) + 1)


def pieces_of(packing: Packing) -> Pieces:
    owners, starts, ends, lows, highs = holdings(packing.starts, packing.ends, packing.sizes, packing.gaps)
    return Pieces(owners, *_in_sections(starts, ends), lows, highs)


def _in_sections(starts: IntArray, ends: IntArray) -> tuple[IntArray, IntArray]:
    """Renumbers times as sections, the moments between a start and an end. Any other has fewer live."""
    events = np.argsort(np.concatenate([ends, starts]), kind="stable")
    opens = events >= len(ends)
    sections = np.zeros(len(events), dtype=np.int64)
    sections[events[1:]] = (opens[:-1] & ~opens[1:]).cumsum()
    return sections[len(ends) :], sections[: len(ends)]
