"""The constant tables of the branch and bound. Its threads share one copy.

Time is cut into *sections*. A *piece* is the bytes `bottom:top` of a buffer, which it holds in the
sections `first:end`. A buffer without gaps is one piece.
"""

import cython
import numpy as np

from allocator.native.arrays import filled, ints, unfilled
from allocator.native.heap import PairHeap
from allocator.packing.pieces import Pieces
from allocator.packing.problem import Packing
from allocator.packing.separations.lists import aligned


class SearchTables:
    """Each section's members, and each buffer's neighbours.

    An *edge* from a buffer says that its `neighbour` lies at least `above` bytes higher or at least
    `below` bytes lower. Windows can also let two buffers interlock, which no edge can say. Such
    plans are left out, and the tables are then not `exact`.

    A buffer is `restricted` if it has an alignment or *holes*: offsets that a pinned neighbour denies it.
    """

    def __init__(self, packing: Packing, pieces: Pieces, most_edges: int) -> None:
        """Builds the tables. Each buffer must have a piece, and they must be numbered by first section."""
        self.buffers, self.sections, self.base = len(packing), pieces.sections, packing.base
        self.size, self.alignment = ints(packing.sizes), ints(packing.alignments)
        self.pin, self.owner = ints(packing.pins), ints(pieces.owners)
        self.piece_first, self.piece_end = ints(pieces.starts), ints(pieces.ends)
        self.bottom, self.top = ints(pieces.lows), ints(pieces.highs)
        # Offsets differ by whole blocks, so whoever holds a block's first byte has it all. A piece's
        # `weight` is the bytes that it so denies to others, and `padding` how far that passes its end.
        block, padding = np.gcd.reduce(packing.alignments), np.zeros_like(packing.sizes)
        np.maximum.at(padding, pieces.owners, -pieces.highs % block)
        self.weight = ints((-pieces.lows // block - -pieces.highs // block) * block)
        self.padding = ints(padding)
        conflicts = np.concatenate([packing.conflicts, np.fliplr(packing.conflicts)])
        conflicts = conflicts[np.argsort(conflicts[:, 0], kind="stable")]

        numbers, times = np.arange(self.buffers + 1), np.arange(self.sections + 1)
        pieces_at = np.searchsorted(pieces.owners, numbers)
        first = pieces.starts[pieces_at[: self.buffers]]
        self.pieces_at, self.first = ints(pieces_at), ints(first)
        self.end = ints(np.maximum.reduceat(pieces.ends, pieces_at[: self.buffers]))
        self.starters_at = ints(np.searchsorted(first, times))
        by_start = np.argsort(pieces.starts, kind="stable")
        self.by_start = ints(by_start)
        self.by_start_at = ints(np.searchsorted(pieces.starts[by_start], times))
        self.conflicts_at = ints(np.searchsorted(conflicts[:, 0], numbers))
        self.conflict = ints(conflicts[:, 1])

        heights = np.diff(np.array(self.by_start_at)) - np.bincount(pieces.ends)[: self.sections]
        self.members_at = ints(np.concatenate([[0], heights.cumsum().cumsum()]))
        self.member = unfilled(self.members_at[self.sections])
        self.member_piece = unfilled(len(self.member))
        self.load, self.largest_load = filled(self.sections), 0

        self.edges, self.exact = 0, True
        self.edges_at, self.edge_to = filled(self.buffers + 1), filled(self.buffers, -1)
        self.neighbour = unfilled(most_edges)
        self.above, self.below = unfilled(most_edges), unfilled(most_edges)
        self.solid_above, self.solid_below = filled(self.buffers), filled(self.buffers)
        self.cursor = ints(self.members_at)
        self.holes_at, self.restricted = filled(self.buffers + 1), filled(self.buffers)
        self.hole_start, self.hole_end = unfilled(most_edges), unfilled(most_edges)
        self.unsorted = PairHeap(self.buffers)
        with cython.nogil:
            self.list_members()
            for buffer in range(self.buffers):
                self.list_edges(buffer)
                self.list_holes(buffer)

    def allowed_from(self, buffer: int, offset: int) -> int:
        """The lowest offset from this one on that is aligned and clear of pinned neighbours."""
        alignment = self.alignment[buffer]
        offset = aligned(offset, self.base, alignment)
        for index in range(self.holes_at[buffer], self.holes_at[buffer + 1]):
            if offset < self.hole_start[index]:
                break
            if offset < self.hole_end[index]:
                offset = aligned(self.hole_end[index], self.base, alignment)
        return offset

    def allowed_up_to(self, buffer: int, offset: int) -> int:
        """The highest allowed offset that is no higher than this one, or a negative number."""
        alignment = self.alignment[buffer]
        offset -= (self.base + offset) % alignment
        for index in range(self.holes_at[buffer + 1] - 1, self.holes_at[buffer] - 1, -1):
            if offset < 0 or offset >= self.hole_end[index]:
                break
            if offset >= self.hole_start[index]:
                below = self.hole_start[index] - 1
                offset = below if below < 0 else below - (self.base + below) % alignment
        return offset

    def stretch_end(self, start: int) -> int:
        """The first buffer after `start` from which on none shares a section or an edge with one before."""
        buffer, end = start, start + 1
        while buffer < end:
            end = max(end, self.starters_at[self.end[buffer]])
            for index in range(self.conflicts_at[buffer], self.conflicts_at[buffer + 1]):
                end = max(end, self.conflict[index] + 1)
            buffer += 1
        return end

    def list_members(self) -> None:
        for piece in range(self.pieces_at[self.buffers]):
            for section in range(self.piece_first[piece], self.piece_end[piece]):
                self.member[self.cursor[section]] = self.owner[piece]
                self.member_piece[self.cursor[section]] = piece
                self.cursor[section] += 1
                self.load[section] += self.weight[piece]
        for section in range(self.sections):
            padding = 0
            for index in range(self.members_at[section], self.members_at[section + 1]):
                padding = max(padding, self.padding[self.member[index]])
            self.load[section] -= padding  # Whichever lies on top needs none.
            self.largest_load = max(self.largest_load, self.load[section])

    def list_edges(self, buffer: int) -> None:
        for piece in range(self.pieces_at[buffer], self.pieces_at[buffer + 1]):
            first = self.piece_first[piece]
            for index in range(self.members_at[first], self.members_at[first + 1]):
                self.part_pieces(piece, self.member_piece[index])
            for index in range(self.by_start_at[first + 1], self.by_start_at[self.piece_end[piece]]):
                self.part_pieces(piece, self.by_start[index])
        for index in range(self.conflicts_at[buffer], self.conflicts_at[buffer + 1]):
            self.part(buffer, self.conflict[index], self.size[buffer], self.size[self.conflict[index]])
        self.edges_at[buffer + 1] = self.edges
        for edge in range(self.edges_at[buffer], self.edges):
            other = self.neighbour[edge]
            if self.above[edge] != self.solid_above[other] or self.below[edge] != self.solid_below[other]:
                self.exact = False

    def list_holes(self, buffer: int) -> None:
        """Lists a buffer's holes in order, and merges those that touch."""
        for edge in range(self.edges_at[buffer], self.edges_at[buffer + 1]):
            pin = self.pin[self.neighbour[edge]]
            if pin >= 0 and self.pin[buffer] < 0:
                self.unsorted.push(pin - self.above[edge] + 1, pin + self.below[edge])
        first = kept = self.holes_at[buffer]
        while self.unsorted.count:
            start = self.unsorted.keys[0]
            end = self.unsorted.pop()
            if kept > first and start <= self.hole_end[kept - 1]:
                self.hole_end[kept - 1] = max(self.hole_end[kept - 1], end)
            else:
                self.hole_start[kept], self.hole_end[kept] = start, end
                kept += 1
        self.holes_at[buffer + 1] = kept
        self.restricted[buffer] = kept > first or self.alignment[buffer] > 1

    def part_pieces(self, piece: int, other: int) -> None:
        above, below = self.top[piece] - self.bottom[other], self.top[other] - self.bottom[piece]
        self.part(self.owner[piece], self.owner[other], above, below)

    def part(self, buffer: int, other: int, above: int, below: int) -> None:
        """Forbids `other` every distance from the buffer between `-below` and `above`."""
        if other == buffer:
            return
        edge = self.edge_to[other]
        if edge < self.edges_at[buffer]:
            edge = self.edge_to[other] = self.edges
            self.edges += 1
            self.neighbour[edge] = other
            self.above[edge] = self.below[edge] = 1
            self.solid_above[other] = self.solid_below[other] = 0
        self.above[edge] = max(self.above[edge], above)
        self.below[edge] = max(self.below[edge], below)
        if above > 0 and below > 0:  # Intervals that all contain 0 leave no hole between them.
            self.solid_above[other] = max(self.solid_above[other], above)
            self.solid_below[other] = max(self.solid_below[other], below)
