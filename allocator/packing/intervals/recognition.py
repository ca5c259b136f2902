"""Interval graph recognition. Most conflict lists were made from live ranges, which pack far better.

A few lexicographic sweeps, each breaking ties against the last, put an interval graph in an order in
which a buffer's earlier non-neighbours are just those that end before it starts. So their number serves
as its start. The result is checked, and nothing rests on the sweeps succeeding.
"""

from dataclasses import replace

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray, to_array
from allocator.native.batches import run_to_end
from allocator.packing.intervals.lex_bfs import LexBfs
from allocator.packing.layout import Layout

_SWEEPS, _SAMPLES = 8, 32


def as_live_ranges(layout: Layout, deadline: Deadline) -> Layout | None:
    """The same problem with no conflicts, if one is found in time."""
    packing = layout.packing
    if packing.gaps or packing.sharings or not layout.listable:
        return None
    graph, order = layout.separations, np.arange(len(packing))
    first, others = np.asarray(graph.first), np.asarray(graph.other)
    linked = np.flatnonzero(np.diff(first))
    for _ in range(_SWEEPS):
        kernel = LexBfs(graph, order)
        if not run_to_end(kernel, Seconds.LEX_BFS_STEP, deadline):
            break
        position, earlier = to_array(kernel.position), to_array(kernel.earlier_neighbours)
        starts = position - earlier
        # Each lasts until its last neighbour starts, so no conflict is lost. A count shows if any is new.
        ends = starts + 1
        ends[linked] = np.maximum(ends[linked], np.maximum.reduceat(starts[others], first[linked]) + 1)
        ranges = Layout(replace(packing, starts=starts, ends=ends, conflicts=packing.conflicts[:0]))
        if ranges.pieces.count_pairs() == earlier.sum():
            return ranges
        order = np.argsort(-position)
        if not _may_be_chordal(first, others, position, order[:: len(order) // _SAMPLES + 1]):
            break
    return None


def _may_be_chordal(first: IntArray, others: IntArray, position: IntArray, samples: IntArray) -> bool:
    """Whether each sample's earlier neighbours all conflict with their latest, as in an interval graph."""
    for buffer in samples:
        neighbours = others[first[buffer] : first[buffer + 1]]
        earlier = neighbours[position[neighbours] < position[buffer]]
        if len(earlier):
            latest = earlier[position[earlier].argmax()]
            if not np.isin(earlier[earlier != latest], others[first[latest] : first[latest + 1]]).all():
                return False
    return True
