"""Turns a packing into the tables of the branch and bound."""

import numpy as np

from allocator.native.arrays import IntArray
from allocator.packing.exact.tables import BufferColumns, PieceColumns, SearchTables
from allocator.packing.pieces import pieces_of
from allocator.packing.problem import Packing


def _rows(packing: Packing) -> tuple[IntArray, int]:
    """Each piece's owner, sections and bytes, and how many pairs meet. Idle buffers get a section each."""
    pieces = pieces_of(packing)
    idle = np.flatnonzero(np.bincount(pieces.owners, minlength=len(packing)) == 0)
    own = pieces.sections + np.arange(len(idle))
    held = np.array([pieces.owners, pieces.starts, pieces.ends, pieces.lows, pieces.highs])
    return np.hstack(
        [held, np.array([idle, own, own + 1, 0 * idle, packing.sizes[idle]])]
    ), pieces.count_pairs()


def tabulate(packing: Packing) -> tuple[SearchTables, IntArray]:
    """The tables, and the index in the packing of each buffer in them."""
    rows, meetings = _rows(packing)
    order = np.argsort(rows[1, np.unique(rows[0], return_index=True)[1]], kind="stable")
    number = np.argsort(order)
    rows[0] = number[rows[0]]
    owner, first, end, bottom, top = rows[:, np.argsort(rows[0], kind="stable")]

    # All offsets differ by multiples of this, so whoever holds the first byte of such a block has it all.
    block = int(np.gcd.reduce(packing.alignments))
    weight = (-bottom // block - -top // block) * block
    padding = np.zeros(len(packing), dtype=np.int64)
    np.maximum.at(padding, owner, -top % block)

    pairs = number[np.concatenate([packing.conflicts, packing.conflicts[:, ::-1]])]
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    buffers = BufferColumns(
        packing.sizes[order], packing.alignments[order], packing.pins[order], padding, packing.base
    )
    pieces = PieceColumns(owner, first, end, bottom, top, weight)
    return SearchTables(buffers, pieces, pairs, 2 * (meetings + len(packing.conflicts))), order
