"""Tables derived from one packing, which its bounds and searches share. Each is built at most once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from allocator.native.arrays import IntArray
from allocator.packing.pieces import Pieces, pieces_of
from allocator.packing.problem import UNPINNED, Packing
from allocator.packing.separations.build import separations_of
from allocator.packing.separations.lists import Separations

MOST_PAIRS = 2_000_000
"""The most pairs of live ranges that are ever listed."""


@dataclass(frozen=True, eq=False)
class Layout:
    packing: Packing

    @cached_property
    def pieces(self) -> Pieces:
        return pieces_of(self.packing)

    @cached_property
    def first_piece(self) -> IntArray:
        """Where each buffer's pieces begin, and then where the last one's end."""
        return np.bincount(self.pieces.owners + 1, minlength=len(self.packing) + 1).cumsum()

    @cached_property
    def hulls(self) -> tuple[IntArray, IntArray]:
        """Each buffer's first section and the one after its last; both are 0 if it has no pieces."""
        starts, ends = np.zeros((2, len(self.packing)), dtype=np.int64)
        live = np.flatnonzero(self.first_piece[:-1] < self.first_piece[1:])
        starts[live] = self.pieces.starts[self.first_piece[live]]
        ends[live] = self.pieces.ends[self.first_piece[live + 1] - 1]
        return starts, ends

    @cached_property
    def loads(self) -> IntArray:
        """The bytes live in each section, if none were shared."""
        return self.pieces.loads(self.pieces.highs - self.pieces.lows)

    @cached_property
    def pinned(self) -> IntArray:
        return np.flatnonzero(self.packing.pins != UNPINNED)

    @property
    def only_ranges(self) -> bool:
        """Whether there are no conflicts, gaps or in-place pairs."""
        return not (len(self.packing.conflicts) or self.packing.gaps or self.packing.sharings)

    @property
    def plain(self) -> bool:
        """Whether there is nothing to it but whole live ranges and alignment."""
        return self.only_ranges and not len(self.pinned) and len(self.pieces) == len(self.packing)

    @cached_property
    def conflicts(self) -> Separations:
        """The listed conflicts alone."""
        return separations_of(self.packing, None)

    @cached_property
    def listable(self) -> bool:
        return self.pieces.count_pairs() <= MOST_PAIRS

    @cached_property
    def separations(self) -> Separations:
        """Every rule between two buffers. Ask only if they are `listable`."""
        return separations_of(self.packing, self.pieces) if len(self.pieces) else self.conflicts
