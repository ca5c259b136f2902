"""Turns a packing into the tables of the branch and bound."""

import numpy as np

from allocator.native.arrays import IntArray
from allocator.packing.exact.tables import SearchTables
from allocator.packing.layout import Layout
from allocator.packing.pieces import Pieces


def tabulate(layout: Layout) -> tuple[SearchTables, IntArray]:
    """The tables, and the index in the packing of each buffer in them."""
    packing, pieces = layout.packing, layout.pieces
    idle = np.flatnonzero(np.diff(layout.first_piece) == 0)
    own = pieces.sections + np.arange(len(idle))  # A buffer that is never live gets a section to itself.
    held = np.vstack([pieces.owners, pieces.rows.T])
    rows = np.hstack([held, np.array([idle, own, own + 1, 0 * idle, packing.sizes[idle]])])
    order = np.argsort(rows[1, np.unique(rows[0], return_index=True)[1]], kind="stable")
    rows[0] = np.argsort(order)[rows[0]]
    renumbered = Pieces(*rows[:, np.argsort(rows[0], kind="stable")])
    most_edges = 2 * (pieces.count_pairs() + len(packing.conflicts))
    return SearchTables(packing.select(order), renumbered, most_edges), order
